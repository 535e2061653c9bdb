//! The most native stack that a call from the host can take.
//!
//! Every cycle of calls passes a function that compares the stack pointer with the limit between making its
//! frame and any call. So the stack is at most the limit, plus the longest chain of frames from one such check to the next.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, FuncId, Linkage, Op, Program, TrapExit};

/// The bound, and the bound if no import calls back into the instance. `allowance` is what code may use below
/// its frame.
pub fn bounds(
    program: &Program,
    graph: &CallGraph,
    frames: &SecondaryMap<FuncId, u32>,
    limit: u32,
    allowance: u32,
) -> (u32, u32) {
    let reads_limit = |id: FuncId| {
        let Some(body) = &program.bodies[id] else { return false };
        body.blocks.values().flat_map(|block| &block.insts).any(|&inst| body.op(inst) == Op::StackPointer)
    };
    let mut checks: SecondaryMap<FuncId, bool> = SecondaryMap::new();
    for (id, _) in program.functions() {
        checks[id] = program.declarations[id].signature.convention == Convention::Private && reads_limit(id);
    }
    let chains = graph.longest_chains(|id| frames[id], |id| checks[id]);
    let longest = |wanted: &dyn Fn(FuncId) -> bool| {
        program.functions().map(|(id, _)| id).filter(|&id| wanted(id)).map(|id| chains[id]).max()
    };

    let handler = if let TrapExit::Call(handler) = program.trap_exit { chains[handler] } else { 0 };
    let from_host = |id: FuncId| {
        let declaration = &program.declarations[id];
        declaration.linkage != Linkage::Local || declaration.signature.convention == Convention::C
    };
    let entry = longest(&from_host).unwrap_or(0);
    // The limit is counted from below the frames of the entry.
    let entry_frames = program.functions().filter(|&(id, _)| from_host(id)).map(|(id, _)| frames[id]).max();
    let past_limit = |chain: u32| (2 * entry_frames.unwrap_or(0)).saturating_add(limit).saturating_add(chain);
    let alone = longest(&|id| checks[id]).map_or(entry, |chain| entry.max(past_limit(chain)));
    let reentered = if program.stack_limit.is_some() { alone.max(past_limit(entry)) } else { alone };
    let total = |bytes: u32| bytes.saturating_add(handler + allowance);
    (total(reentered), total(alone))
}
