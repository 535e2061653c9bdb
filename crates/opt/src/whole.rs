//! Passes over the program as a whole.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, CallGraph, Convention, DataContents, Exit, FuncId, Function, Linkage, Op, Program};
use planish_ir::{Block, Cfg, Dominators, Loops, References, Space, Symbol, Trap, Type};

use crate::Summary;
use crate::dead::remove_dead_code;
use crate::edit::use_counts;

/// The target of each direct call.
pub fn callees(function: &Function) -> impl Iterator<Item = FuncId> {
    function.ops().filter_map(|op| if let Op::Call(callee) = op { Some(callee) } else { None })
}

/// The same, from a function's references.
pub fn called(references: &[Op]) -> impl Iterator<Item = FuncId> {
    references.iter().filter_map(|&op| if let Op::Call(callee) = op { Some(callee) } else { None })
}

pub fn count_calls(program: &Program, references: &References) -> SecondaryMap<FuncId, u32> {
    let mut counts = SecondaryMap::new();
    program.functions().flat_map(|(id, _)| called(&references[id])).for_each(|callee| counts[callee] += 1);
    counts
}

/// Whether every call of the function is an [`Op::Call`] in this program.
pub fn is_called_only_directly(program: &Program, graph: &CallGraph, id: FuncId) -> bool {
    let declaration = &program.declarations[id];
    declaration.linkage == Linkage::Local
        && declaration.signature.convention == Convention::Private
        && !graph.address_taken[id]
        && program.implicit_callees().all(|callee| callee != id)
}

pub fn remove_unreferenced(program: &mut Program, references: &References) {
    remove_unreferenced_but(program, references, []);
}

/// Drops the functions that neither the host nor `roots` can reach.
pub fn remove_unreferenced_but(
    program: &mut Program,
    references: &References,
    roots: impl IntoIterator<Item = FuncId>,
) {
    let exported = program.declarations.iter().filter(|(_, declaration)| declaration.linkage != Linkage::Local);
    let roots = program.implicit_callees().chain(roots);
    let mut pending: Vec<Symbol> = exported.map(|(id, _)| id).chain(roots).map(Symbol::Func).collect();
    pending.extend(program.data.iter().filter(|(_, data)| data.exported).map(|(id, _)| Symbol::Data(id)));
    let (mut functions, mut tables) = (SecondaryMap::new(), SecondaryMap::new());
    while let Some(symbol) = pending.pop() {
        match symbol {
            Symbol::Func(id) => {
                if let (false, Some(_)) = (std::mem::replace(&mut functions[id], true), &program.bodies[id]) {
                    pending.extend(references[id].iter().filter_map(|&op| match op {
                        Op::Call(callee) => Some(Symbol::Func(callee)),
                        Op::TableEntry(table) => Some(Symbol::Data(table)),
                        Op::Address(symbol) => Some(symbol),
                        _ => None,
                    }));
                }
            }
            Symbol::Data(id) => {
                if let (false, DataContents::Functions(entries)) =
                    (std::mem::replace(&mut tables[id], true), &program.data[id].contents)
                {
                    pending.extend(entries.iter().flatten().copied().map(Symbol::Func));
                }
            }
        }
    }
    for (_, body) in program.bodies.iter_mut().filter(|&(id, _)| !functions[id]) {
        *body = None;
    }
}

/// Stops passing the parameters that a function does not use, and returning the results that no caller does.
/// Gives which parameters each function keeps.
pub fn remove_unused_parameters(
    program: &mut Program,
    references: &References,
    summaries: &mut SecondaryMap<FuncId, Summary>,
) -> SecondaryMap<FuncId, Option<Vec<bool>>> {
    let graph = CallGraph::of(program, references);
    let mut gives_results: SecondaryMap<FuncId, bool> = SecondaryMap::new();
    let mut kept: SecondaryMap<FuncId, Option<Vec<bool>>> = SecondaryMap::new();
    for (id, body) in program.functions() {
        for &inst in body.blocks.values().flat_map(|block| &block.insts) {
            if let Op::Result(_) = body.op(inst)
                && let Op::Call(callee) = body.op(body.args(inst)[0])
            {
                gives_results[callee] = true;
            }
        }
        // A tail call ties the caller's results to the callee's.
        for call in body.tail_calls() {
            gives_results[id] = true;
            if let Op::Call(callee) = call {
                gives_results[callee] = true;
            }
        }
        if is_called_only_directly(program, &graph, id) {
            let uses = use_counts(body);
            kept[id] = Some(body.blocks[Function::ENTRY].params.iter().map(|&param| uses[param] > 0).collect());
        }
    }
    fn keep<T>(kept: &[bool]) -> impl FnMut(&mut T) -> bool {
        let mut kept = kept.iter();
        move |_| kept.next() == Some(&true)
    }
    let loses_any = |callee: FuncId| kept[callee].as_ref().is_some_and(|kept| kept.contains(&false));
    for (id, body) in program.bodies.iter_mut().filter_map(|(id, body)| Some((id, body.as_mut()?))) {
        if called(&references[id]).any(loses_any) {
            for &inst in body.blocks.values().flat_map(|block| &block.insts) {
                if let Op::Call(callee) = body.values[inst].op
                    && let Some(kept) = &kept[callee]
                {
                    body.values[inst].args.retain(keep(kept));
                }
            }
        }
        let Some(kept) = &kept[id] else { continue };
        let signature = &mut program.declarations[id].signature;
        signature.params.retain_mut(keep(kept));
        body.blocks[Function::ENTRY].params.retain_mut(keep(kept));
        if !gives_results[id] {
            signature.results.clear();
            summaries[id].results.clear();
            body.blocks
                .values_mut()
                .filter(|block| block.term.exit == Exit::Return)
                .for_each(|block| block.term.args.clear());
        }
    }
    kept
}

/// Makes one function of each cycle of calls compare the stack pointer with the limit before it calls anything.
pub fn check_stack_in_cycles(program: &mut Program, graph: &CallGraph) {
    let pointer = program.pointer;
    for id in graph.cycle_breakers() {
        let offset = program.stack_limit.expect("the front end sees every cycle that the optimizer does");
        let Some(body) = &mut program.bodies[id] else { continue };
        let context = body.floating(Op::Context, pointer);
        let limit = body.create(Op::Load(Access::whole(Space::Field, pointer, offset)), pointer, &[context]);
        let stack = body.create(Op::StackPointer, pointer, &[]);
        let below = body.create(Op::LtU, Type::I32, &[stack, limit]);
        let check = body.create(Op::TrapIf(Trap::StackExhausted), Type::Void, &[below]);
        body.values[check].origin = body.sites.start();
        let block = before_all_calls(body);
        body.blocks[block].insts.splice(0..0, [limit, stack, below, check]);
    }
}

/// The last block outside all loops that every path to a call passes.
fn before_all_calls(body: &Function) -> Block {
    let cfg = Cfg::new(body);
    let (dominators, loops) = (Dominators::new(&cfg), Loops::new(&cfg));
    let calls = |&block: &Block| body.blocks[block].insts.iter().any(|&inst| body.op(inst).is_call());
    let last = cfg.order.iter().copied().filter(calls).reduce(|a, b| dominators.common(a, b));
    std::iter::successors(last, |&block| dominators.parent(block))
        .find(|&block| loops.depth(block) == 0)
        .unwrap_or(Function::ENTRY)
}

/// An entry below which nothing can trap needs no frame to unwind to, and no stack pointer to put back.
pub fn stop_needless_catching(program: &mut Program, graph: &CallGraph) {
    let may_trap = graph.spread_to_callers(program, Function::may_trap, |id| !program.declarations[id].catches);
    for (id, declaration) in program.declarations.iter_mut().filter(|&(id, _)| !may_trap[id]) {
        declaration.catches = false;
        if let (Some(stack), Some(body), Convention::C) =
            (program.guest_stack, &mut program.bodies[id], declaration.signature.convention)
        {
            let is_note =
                |op| matches!(op, Op::Store(Access { space: Space::Field, offset, .. }) if offset == stack.at_entry);
            for block in body.blocks.values_mut() {
                block.insts.retain(|&inst| !is_note(body.values[inst].op));
            }
            remove_dead_code(body);
        }
    }
}
