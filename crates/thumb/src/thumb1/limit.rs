//! The limit register, which holds one constant for the bounds checks of a whole program. Each entry sets it.
//!
//! For size it is the limit that most checks have. For speed it is a little less, and a hot check with a higher limit
//! goes to an exact, cold stub for the last few addresses.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, FuncId, Function, Op, Program, Trap, Type, Value};
use planish_mach::Reg;

use crate::regs::r;

pub const LIMIT: Reg = r(10);

/// Limits are rounded down to so many significant bits.
pub const LIMIT_BITS: u32 = 8;

/// For speed, the register also serves checks that reach so many bytes further than the most common one.
const SLACK: u32 = 60;

/// With fewer checks than this, the register does not pay for setting it.
const LEAST_CHECKS: usize = 3;

/// The limit and the address, if the instruction is a bounds check against a constant that is no immediate.
pub fn as_check(function: &Function, inst: Value) -> Option<(u32, Value)> {
    let (Op::TrapIf(Trap::MemoryOutOfBounds), &[condition]) = (function.op(inst), function.args(inst)) else {
        return None;
    };
    let (Op::LtU, &[limit, address]) = (function.op(condition), function.args(condition)) else { return None };
    let limit = function.as_constant(limit).filter(|&bits| bits >= 256 && function.ty(limit) == Type::I32)?;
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

/// What the register holds, if the program has one.
pub fn choose(program: &Program, for_size: bool) -> Option<u32> {
    let mut counts: BTreeMap<u32, u32> = BTreeMap::new();
    all_limits(program).for_each(|limit| *counts.entry(limit).or_default() += 1);
    let (common, _) = counts.into_iter().max_by_key(|&(_, count)| count).filter(|_| pays(program))?;
    let lower = common - SLACK;
    Some(if for_size { common } else { lower & !(u32::MAX >> LIMIT_BITS >> lower.leading_zeros()) })
}

/// Whether a check may try the register first: few addresses lie between that and its own limit.
pub fn is_near(held: u32, limit: u32) -> bool {
    limit.checked_sub(held).is_some_and(|beyond| beyond <= 2 * SLACK + (held >> (LIMIT_BITS - 2)))
}

/// The functions that use the register, or call one that expects it.
pub fn users(program: &Program, graph: &CallGraph) -> SecondaryMap<FuncId, bool> {
    let (pays, inherits) = (pays(program), |id: FuncId| program.declarations[id].signature.convention != Convention::C);
    graph.spread_to_callers(program, |body| pays && limits(body).next().is_some(), inherits)
}
