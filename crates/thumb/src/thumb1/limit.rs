//! The limit register, which holds one constant for the bounds checks of a whole program. Each entry sets it.
//!
//! For size it is the limit that most checks have. For speed it is a little less, and a hot check with a higher limit
//! goes to an exact, cold stub for the last few addresses.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, FuncId, Function, Op, Program, Trap, Type, Value};
use planish_mach::Reg;

use super::accessors::{Accessor, Accessors};
use super::routes::Routes;
use crate::regs::r;

pub const LIMIT: Reg = r(10);

/// Limits are rounded down to so many significant bits.
pub const LIMIT_BITS: u32 = 8;

/// For speed, the register also serves checks that reach so many bytes further than the most common one.
const SLACK: u32 = 60;

/// With fewer checks than this, the register does not pay for setting it.
const LEAST_CHECKS: usize = 3;

/// An accessor is quicker with the register, but no smaller. So many calls of one count as a check does.
const LOADS_PER_CHECK: usize = 32;

/// The limit and the address, if the instruction is a bounds check against a constant that is no immediate.
pub fn as_check(function: &Function, inst: Value) -> Option<(u32, Value)> {
    let (Op::TrapIf(Trap::MemoryOutOfBounds), &[condition]) = (function.op(inst), function.args(inst)) else {
        return None;
    };
    let (Op::LtU, &[limit, address]) = (function.op(condition), function.args(condition)) else { return None };
    let limit = function.as_constant(limit).filter(|&bits| bits >= 256 && function.ty(limit) == Type::I32)?;
    Some((limit as u32, address))
}

pub fn has_bounds_check(body: &Function) -> bool {
    body.ops().any(|op| op == Op::TrapIf(Trap::MemoryOutOfBounds))
}

/// Those of the checks that stay in line.
fn limits(body: &Function, routes: &Routes) -> impl Iterator<Item = u32> {
    let insts = body.blocks.values().flat_map(|block| &block.insts);
    insts.filter(|inst| !routes.idle_checks.contains(inst)).filter_map(|&inst| Some(as_check(body, inst)?.0))
}

/// What the register holds, if the program has one.
pub fn choose(program: &Program, accessors: &Accessors, for_size: bool) -> Option<u32> {
    let mut counts: BTreeMap<u32, usize> = BTreeMap::new();
    for limit in program.functions().flat_map(|(id, body)| limits(body, &accessors.routes[id])) {
        *counts.entry(limit).or_default() += 1;
    }
    if let Some(memory) = program.runtime.memories.sole.filter(|it| it.size.is_none() && it.capacity >= 260 && for_size)
    {
        let routes = accessors.routes.values().flat_map(|it| it.accesses.values());
        let loads = routes.filter(|route| route.accessor == Accessor::LOAD_WORD).count();
        *counts.entry(memory.capacity - 4).or_default() += loads / LOADS_PER_CHECK;
    }
    let all = counts.values().sum();
    let (common, count) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    let lower = common - SLACK;
    match for_size {
        true => (count >= LEAST_CHECKS).then_some(common),
        false => (LEAST_CHECKS <= all).then_some(lower & !(u32::MAX >> LIMIT_BITS >> lower.leading_zeros())),
    }
}

/// Whether a check may try the register first: few addresses lie between that and its own limit.
pub fn is_near(held: u32, limit: u32) -> bool {
    limit.checked_sub(held).is_some_and(|beyond| beyond <= 2 * SLACK + (held >> (LIMIT_BITS - 2)))
}

/// The functions that use the register, or call one that expects it.
pub fn users(
    program: &Program,
    accessors: &Accessors,
    held: Option<u32>,
    graph: &CallGraph,
) -> SecondaryMap<FuncId, bool> {
    let inherits = |id: FuncId| program.declarations[id].signature.convention != Convention::C;
    let uses = |id, body| {
        let routes = &accessors.routes[id];
        held.is_some() && (!routes.accesses.is_empty() || limits(body, routes).next().is_some())
    };
    graph.spread_from(program, program.functions().filter(|&(id, body)| uses(id, body)).map(|it| it.0), inherits)
}
