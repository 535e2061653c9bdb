//! The bounds checks against constants, for a back end that keeps one limit in a register throughout the program.

use std::collections::BTreeMap;

use planish_ir::{Convention, FuncId, Function, Op, Program, Trap, Type, Value};

use crate::Requirements;

/// With fewer checks than this, the register does not pay for setting it.
const LEAST_CHECKS: usize = 3;
/// A lower limit is as cheap to make where it is needed.
const LEAST_LIMIT: u64 = 256;

/// The limit and the address, if the instruction is a bounds check against a constant that the register may serve.
pub fn as_check(function: &Function, inst: Value) -> Option<(u32, Value)> {
    let (Op::TrapIf(Trap::MemoryOutOfBounds), &[condition]) = (function.op(inst), function.args(inst)) else {
        return None;
    };
    let (Op::LtU, &[limit, address]) = (function.op(condition), function.args(condition)) else { return None };
    let limit = function.as_constant(limit).filter(|&bits| bits >= LEAST_LIMIT && function.ty(limit) == Type::I32)?;
    Some((limit as u32, address))
}

fn limits(body: &Function) -> impl Iterator<Item = u32> {
    body.blocks.values().flat_map(|block| &block.insts).filter_map(|&inst| Some(as_check(body, inst)?.0))
}

fn all_limits(program: &Program) -> impl Iterator<Item = u32> {
    program.functions().flat_map(|(_, body)| limits(body))
}

fn pays(program: &Program) -> bool {
    all_limits(program).nth(LEAST_CHECKS - 1).is_some()
}

/// The limit that most checks have, if the program is to have the register.
pub fn most_common(program: &Program) -> Option<u32> {
    let mut counts: BTreeMap<u32, u32> = BTreeMap::new();
    all_limits(program).for_each(|limit| *counts.entry(limit).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(limit, _)| limit).filter(|_| pays(program))
}

/// [`Requirements::base`] has the functions that check or for which `wants` holds, and those that call one which expects
/// the register. The isolation check knows the register only where it knows the context.
pub fn requirements(program: &Program, wants: impl Fn(&Function) -> bool + Sync) -> Requirements {
    let (mut requirements, pays) = (Requirements::of(program), pays(program));
    let inherits = |id: FuncId| program.declarations[id].signature.convention != Convention::C;
    let uses = |body: &Function| pays && (limits(body).next().is_some() || wants(body));
    requirements.base = requirements.graph.spread_to_callers(program, uses, inherits);
    program.declarations.keys().for_each(|id| requirements.context[id] |= requirements.base[id]);
    requirements
}
