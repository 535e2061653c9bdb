//! Recognizes a guest's stack pointer, and bounds it.
//!
//! A private global is one if every function only lowers it, by a bounded amount, and has put it back by
//! the time it returns. It then never exceeds its first value, so an address in a frame is in memory unless it
//! is negative: one test of the sign serves the whole frame, and every function that is given a pointer into it.
//!
//! That needs the global never to wrap. A call lowers it only so far, but a trap leaves it lowered, so each
//! entry refuses, as stack exhaustion, to start with it below [`LOWEST_AT_ENTRY`]. A guest gets there only by
//! trapping again and again, long after its frames have left memory.

use cranelift_entity::SecondaryMap;
use planish_ir::{
    Access, Block, CallGraph, Cfg, Convention, Exit, FuncId, Function, Op, Program, Space, Trap, Type, Value,
};

use crate::facts::Facts;

const LOWEST_AT_ENTRY: i64 = -(1 << 29);
/// The most that all the frames in progress may take.
const DEEPEST: i64 = 1 << 29;
/// The least native stack that a level of recursion takes.
const LEAST_FRAME: u32 = 4;
/// How many globals are tried. Toolchains put the stack pointer first.
const CANDIDATES: usize = 2;

/// The functions that give the private globals their first values. Until the guest's functions are inlined
/// into its entries, no others of the C convention store to them.
pub fn initializers(program: &Program) -> Vec<FuncId> {
    let candidates = || program.private_globals.iter().take(CANDIDATES);
    let stores =
        |op: Op| candidates().any(|&(offset, _)| op == Op::Store(Access::whole(Space::Field, Type::I32, offset)));
    let is_c = |id: FuncId| program.declarations[id].signature.convention == Convention::C;
    program.functions().filter(|&(id, body)| is_c(id) && body.ops().any(stores)).map(|(id, _)| id).collect()
}

/// Returns the offset of the stack pointer's field, and its facts. `recursion` is the stack limit.
/// Nothing may be inlined afterward, since the limit bounds only the number of native frames.
pub fn bound_stack_pointer(
    program: &mut Program,
    graph: &CallGraph,
    initializers: &[FuncId],
    recursion: u32,
) -> Option<(i32, Facts)> {
    let candidates = program.private_globals.iter().take(CANDIDATES).copied();
    let (access, first) = candidates
        .map(|(offset, first)| (Access::whole(Space::Field, Type::I32, offset), first))
        .find(|&(access, first)| {
            first > 0 && depth(program, graph, initializers, access, recursion).is_some_and(|depth| depth <= DEEPEST)
        })?;

    let reads = graph.spread_to_callers(program, |body| body.ops().any(|op| op == Op::Load(access)), |_| true);
    for (id, body) in program.bodies.iter_mut().filter(|&(id, _)| reads[id]) {
        if let (Some(body), Convention::C) = (body, program.declarations[id].signature.convention)
            && !initializers.contains(&id)
        {
            check_at_entry(body, access, program.pointer);
        }
    }
    // An import may call back and trap, which leaves a second call's worth of frames behind.
    Some((access.offset, Facts::signed(Type::I32, LOWEST_AT_ENTRY - 2 * DEEPEST, first.into())))
}

fn check_at_entry(body: &mut Function, access: Access, pointer: Type) {
    let (context, lowest) = (body.floating(Op::Context, pointer), body.constant(Type::I32, LOWEST_AT_ENTRY as u64));
    let current = body.create(Op::Load(access), Type::I32, &[context]);
    let below = body.create(Op::LtS, Type::I32, &[current, lowest]);
    let check = body.create(Op::TrapIf(Trap::StackExhausted), Type::Void, &[below]);
    body.values[check].origin = body.sites.start();
    body.blocks[Function::ENTRY].insts.splice(0..0, [current, below, check]);
}

/// How far one call from the host can lower the global, if it is a stack pointer.
fn depth(program: &Program, graph: &CallGraph, initializers: &[FuncId], access: Access, recursion: u32) -> Option<i64> {
    let mut frames: SecondaryMap<FuncId, u32> = SecondaryMap::new();
    for (id, body) in program.functions().filter(|(_, body)| body.ops().any(|op| op == Op::Store(access))) {
        if !initializers.contains(&id) {
            frames[id] = u32::try_from(frame_size(body, access)?).ok()?;
        }
    }
    let mut breaks_cycle: SecondaryMap<FuncId, bool> = SecondaryMap::new();
    let breakers = graph.cycle_breakers();
    breakers.iter().for_each(|&id| breaks_cycle[id] = true);
    let chains = graph.longest_chains(|id| frames[id], |id| breaks_cycle[id]);
    let longest = chains.values().map(|chain| chain.weight).max().filter(|&bytes| bytes > 0)?;
    let repeated = if program.stack_limit.is_some() { longest } else { 0 };
    Some(i64::from(longest) + i64::from(repeated) * i64::from(recursion / LEAST_FRAME + 1))
}

/// How far below its value at the function's start something is: at least and at most.
type Below = (i64, i64);

/// The most that a function lowers the global, if it keeps a stack pointer's discipline and its callees do.
fn frame_size(body: &Function, access: Access) -> Option<i64> {
    let cfg = Cfg::new(body);
    let mut at_start: SecondaryMap<Block, Option<Below>> = SecondaryMap::new();
    at_start[Function::ENTRY] = Some((0, 0));
    let mut values: SecondaryMap<Value, Option<Below>> = SecondaryMap::new();
    let mut deepest = 0;
    for &block in &cfg.order {
        let mut global = at_start[block]?;
        for &inst in &body.blocks[block].insts {
            let args = body.args(inst);
            let constant = args.get(1).and_then(|&arg| body.as_constant(arg)).map(|bits| Type::I32.signed(bits));
            let moved = |least: i64, most: i64| values[args[0]].map(|below| (below.0 + least, below.1 + most));
            values[inst] = match (body.op(inst), constant) {
                (op, _) if op == Op::Load(access) => Some(global),
                (op, _) if op == Op::Store(access) => {
                    global = values[args[1]].filter(|below| below.0 >= 0)?;
                    deepest = deepest.max(global.1);
                    None
                }
                (Op::Add, Some(amount)) => moved(-amount, -amount),
                (Op::Sub, Some(amount)) => moved(amount, amount),
                (Op::And, Some(mask @ -4096..0)) => moved(0, !mask),
                _ => None,
            };
        }
        let term = &body.blocks[block].term;
        if matches!(term.exit, Exit::Return | Exit::TailCall) && global != (0, 0) {
            return None;
        }
        for edge in &term.edges {
            let hull = at_start[edge.to].map_or(global, |other| (other.0.min(global.0), other.1.max(global.1)));
            let is_back_edge = cfg.position(edge.to) <= cfg.position(block);
            if at_start[edge.to].replace(hull) != Some(hull) && is_back_edge {
                return None;
            }
        }
    }
    Some(deepest)
}
