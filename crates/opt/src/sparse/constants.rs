//! Tries flash first for the loads that seem to be of constants, since the cache holds only what has RAM.
//!
//! The guess decides only the order of two tests. A load reads flash if the runtime's window shows that its bytes have no
//! RAM, so that they have never been written. Otherwise it goes on as any other load does.

use planish_ir::{
    Access, Builder, Edge, Field, Function, Op, Program, Space, SparseConstants, SparseMemory, Symbol, Terminator,
    Type, Value, Weight,
};

use super::{Pointer, displaced, pointers};
use crate::alias::split_constant;
use crate::edit::{Expansion, expand};

/// How often a test fails, and passes.
const ODDS: [u32; 2] = [1, 16];

/// The constant part of an address, and whether that is all of it.
fn constant_part(function: &Function, pointer: Pointer) -> (u32, bool) {
    let (base, constant) = split_constant(function, pointer.address);
    ((constant as u32).wrapping_add_signed(pointer.offset), base.is_none())
}

/// Ends the likely constants where the program has a variable.
pub fn leave_out_variables(program: &mut Program) {
    let Some(SparseMemory { constants: Some(SparseConstants { start, end, .. }), .. }) =
        program.runtime.memories.sparse
    else {
        return;
    };
    let written = program.functions().flat_map(|(_, body)| {
        let insts = body.blocks.values().flat_map(|block| &block.insts);
        let stores = insts.filter(|&&inst| matches!(body.op(inst), Op::Store(_)));
        stores.flat_map(|&store| pointers(body, store)).map(|pointer| constant_part(body, pointer))
    });
    let lowest = written.filter(|&(address, is_whole)| is_whole && (start..end).contains(&address)).min();
    if let (Some((lowest, _)), Some(memory)) = (lowest, &mut program.runtime.memories.sparse) {
        let end = lowest - lowest % SparseMemory::GRANULE;
        memory.constants = memory.constants.filter(|_| end > start).map(|it| SparseConstants { end, ..it });
    }
}

pub fn try_flash_first(function: &mut Function, memory: &SparseMemory) {
    let Some(constants @ SparseConstants { start, end, .. }) = memory.constants else { return };
    let rare = function.rare_blocks();
    let likely = function.blocks.iter().filter(|&(block, _)| !rare[block]).flat_map(|(_, data)| &data.insts);
    let mut loads = Vec::from_iter(likely.copied().filter(|&inst| {
        let is_inside = |pointer: Pointer| {
            let (address, _) = constant_part(function, pointer);
            address >= start && u64::from(address) + pointer.bytes <= end.into()
        };
        matches!(function.op(inst), Op::Load(_)) && pointers(function, inst).any(is_inside)
    }));
    loads.sort_unstable();
    expand(function, |builder, inst| match builder.function.op(inst) {
        Op::Load(access) if loads.binary_search(&inst).is_ok() => {
            Expansion::Into(load(builder, constants, inst, access))
        }
        _ => Expansion::Keep,
    });
}

fn load(builder: &mut Builder, constants: SparseConstants, inst: Value, access: Access) -> Value {
    let (ty, pointer) = (builder.function.ty(inst), builder.function.args(inst)[0]);
    let (elsewhere, join) = (builder.function.add_block(&[]), builder.function.add_block(&[ty]));
    let require = |builder: &mut Builder, op: Op, left: Value, right: Value| {
        let (holds, onward) = (builder.binary(op, left, right), builder.function.add_block(&[]));
        let [fails, passes] = ODDS.map(Weight::of_count);
        builder.end(Terminator::branch(
            holds,
            Edge::weighted(onward, &[], passes),
            Edge::weighted(elsewhere, &[], fails),
        ));
        builder.block = onward;
    };
    let [start, length] = [0, 4].map(|at| Field::new(constants.window + at, Type::I32).load(builder, Type::I32));
    // The window has a word at each of its addresses.
    for word in (0..i32::from(access.bytes)).step_by(4) {
        let address = displaced(builder, pointer, access.offset.wrapping_add(word));
        let distance = builder.binary(Op::Sub, address, start);
        require(builder, Op::LtU, distance, length);
    }
    // The window may be on another piece. This test is also the one that the isolation check needs.
    let index = displaced(builder, pointer, access.offset.wrapping_sub_unsigned(constants.start));
    let index = builder.inst(Op::Opaque, Type::I32, &[index]);
    let last = builder.constant(Type::I32, (constants.end - constants.start - u32::from(access.bytes)).into());
    require(builder, Op::LeU, index, last);
    let flash = builder.function.floating(Op::Address(Symbol::Data(constants.flash)), Type::I32);
    let address = builder.binary(Op::Add, flash, index);
    let value = builder.load(ty, Access { space: Space::Constant, offset: constants.offset as i32, ..access }, address);
    builder.jump(join, &[value]);

    builder.block = elsewhere;
    let value = builder.load(ty, access, pointer);
    builder.jump(join, &[value]);
    builder.block = join;
    builder.function.blocks[join].params[0]
}
