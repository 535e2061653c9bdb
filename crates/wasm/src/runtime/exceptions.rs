//! What exceptions add to the runtime, besides the store of exnrefs.

use planish_ir::{Exit, Program, Type};

use crate::emit::Emitter;
use crate::module::Item;
use crate::plan::Plan;

use crate::plan::unwinding::Callee;

/// The part of `NAME_init` that sets up the tags and empties the store. It must precede the sharing of funcrefs.
pub fn init(emit: &mut Emitter) {
    let Plan { module, layout, .. } = emit.plan;
    let Some(fields) = layout.exceptions else { return };
    emit.clear_pending();
    for index in 0..module.tags.len() as u32 {
        let Some(&descriptor) = layout.descriptors.get(&Item::Tag(index)) else { continue };
        for (field, bits) in (descriptor..).step_by(8).zip(module.tag_type(index).words()) {
            let word = emit.constant(Type::I64, bits);
            emit.store_field(field, word);
        }
    }
    if let Some((field, elements, _)) = emit.plan.payload_funcrefs_home() {
        let elements = emit.state_address(elements);
        emit.store_field(field, elements);
    }
    // The first capture then collects, which needs nothing of the arrays.
    if let Some(store) = fields.store {
        let (end, zero) = (emit.i32(store.capacity), emit.i32(0));
        emit.store_field(store.cursor, end);
        [store.pins].into_iter().chain(store.outer_pins).for_each(|field| emit.store_field(field, zero));
    }
}

/// Completes the returns of the finished functions. Only one that unwinds has its status yet, and the others get a 0.
pub fn finish_returns(plan: &Plan, program: &mut Program) {
    let imports = plan.module.functions.len() - plan.module.code.len();
    for (id, callee) in plan.callees().filter(|_| plan.layout.exceptions.is_some()) {
        let Some(body) = &mut program.bodies[id] else { continue };
        let types = &plan.module.ty(callee.ty(plan.module)).results;
        let is_outside = !matches!(callee, Callee::Function(function) if function as usize >= imports);
        let mut emit = Emitter::new(plan, plan.config.target.word, body);
        for block in emit.function.blocks.keys() {
            let term = &emit.function.blocks[block].term;
            if term.exit != Exit::Return || term.args.len() != types.len() {
                continue;
            }
            if is_outside {
                let results = term.args.clone();
                emit.block = block;
                emit.refuse_exnrefs(types, &results);
            }
            if plan.unwinding.has_status(callee) {
                let status = emit.i32(0);
                emit.function.blocks[block].term.args.push(status);
            }
        }
    }
}
