//! Proves a range for the guest's stack pointer, to make the bounds checks of stack accesses cheaper.
//!
//! If every function only lowers the pointer, by a bounded amount, and restores it before returning, then the pointer
//! never exceeds its initial value. An address in a frame is then in bounds unless it is negative, so one sign test
//! covers the whole frame, and every function that is passed a pointer into the frame.
//!
//! This requires that the pointer never wraps. A trap restores it too, so a call of an import leaves it unchanged, and
//! only the active frames lower it. The native stack limit bounds their total size by [`MAX_STACK_BYTES`].
//!
//! A host may abandon a call, for example by ending its thread, which leaks that call's frames. So an entry traps if
//! the pointer is more than [`MAX_STACK_BYTES`] below zero, which no sequence of calls that return or trap can cause.

use cranelift_entity::SecondaryMap;
use planish_ir::{
    Access, Block, Builder, CallGraph, Cfg, Convention, Exit, Field, FuncId, Function, Op, PrivateStackPointer,
    Program, References, Trap, Type, Value,
};

use crate::Assumptions;
use crate::edit::use_counts;
use crate::facts::Facts;

/// The maximum total size of the guest's active frames.
const MAX_STACK_BYTES: i64 = 1 << 29;

/// Notes the stack pointer's facts, if it has any. Nothing may be inlined afterward, since the limit on the native
/// stack bounds only the number of native frames.
pub fn bound_stack_pointer(
    program: &mut Program,
    references: &References,
    assumptions: &mut Assumptions,
) -> Option<()> {
    // Guard pages make the checks free already.
    let stack = program.runtime.guest_stack.filter(|_| program.runtime.memories.guarded.is_none())?;
    let PrivateStackPointer { field, first, initializer } =
        stack.private.filter(|pointer| (1..MAX_STACK_BYTES).contains(&pointer.first.into()))?;
    // These functions may set the pointer freely: to its initial value, and to the value saved at an entry.
    let setters: Vec<FuncId> = [initializer, program.runtime.traps.cleanup].into_iter().flatten().collect();
    let (access, at_entry, graph) = (field.access(), stack.at_entry.access(), CallGraph::of(program, references));
    depth(program, &graph, &setters, access).filter(|&depth| depth <= MAX_STACK_BYTES)?;

    // What suspends a call only puts the pointer back.
    let counts = |id| !program.runtime.saves_all_registers(id);
    let mut relies = graph.spread_to_callers(program, |body| uses_stack_pointer(body, access, at_entry), counts);
    relies.iter_mut().for_each(|(id, relies)| *relies &= counts(id));
    for (id, body) in program.bodies.iter_mut().filter(|&(id, _)| relies[id] && !setters.contains(&id)) {
        if let (Some(body), Convention::C) = (body, program.declarations[id].signature.convention) {
            check_at_entry(body, access, at_entry);
        }
    }
    let mut bodies = std::mem::take(&mut program.bodies);
    bodies.values_mut().flatten().for_each(|body| restore_after_host(body, program, field));
    program.bodies = bodies;
    assumptions.stack_pointer = Some((field, Facts::signed(Type::I32, -2 * MAX_STACK_BYTES, first.into())));
    assumptions.use_stack_pointer = relies;
    Some(())
}

/// The host leaves the pointer as it was, unless it abandons a call that it has made. Putting the pointer back covers
/// that too, and lets the isolation check assume nothing of the host.
fn restore_after_host(body: &mut Function, program: &Program, field: Field) {
    if !body.ops().any(|op| program.leaves_by(op)) {
        return;
    }
    for block in body.blocks.keys() {
        let (mut insts, mut builder) =
            (std::mem::take(&mut body.blocks[block].insts).into_iter().peekable(), Builder::new(body, block));
        while let Some(inst) = insts.next() {
            let saved = program.leaves_by(builder.function.op(inst)).then(|| field.load(&mut builder, program.pointer));
            builder.function.blocks[block].insts.push(inst);
            let Some(saved) = saved else { continue };
            while let Some(result) = insts.next_if(|&next| matches!(builder.function.op(next), Op::Result(_))) {
                builder.function.blocks[block].insts.push(result);
            }
            field.store(&mut builder, program.pointer, saved);
        }
    }
}

/// Whether the function uses the stack pointer for anything but saving it for a trap to restore.
fn uses_stack_pointer(body: &Function, access: Access, at_entry: Access) -> bool {
    if !body.ops().any(|op| op == Op::Load(access)) {
        return false;
    }
    let insts = || body.blocks.values().flat_map(|block| &block.insts).copied();
    let mut uses = use_counts(body);
    insts().filter(|&inst| body.op(inst) == Op::Store(at_entry)).for_each(|save| uses[body.args(save)[1]] -= 1);
    insts().any(|inst| body.op(inst) == Op::Load(access) && uses[inst] > 0)
}

/// The check follows the store that saves the stack pointer, since the check's trap restores the saved value.
fn check_at_entry(body: &mut Function, access: Access, at_entry: Access) {
    let insts = &body.blocks[Function::ENTRY].insts;
    let after_save = insts.iter().position(|&inst| body.op(inst) == Op::Store(at_entry)).map(|at| at + 1);
    let position = after_save.expect("an entry notes the stack pointer before it does anything else");
    let context = body.args(insts[position - 1])[0];
    let lowest = body.constant(Type::I32, -MAX_STACK_BYTES as u64);
    let current = body.create(Op::Load(access), Type::I32, &[context]);
    let below = body.create(Op::LtS, Type::I32, &[current, lowest]);
    let check = body.create(Op::TrapIf(Trap::StackExhausted), Type::Void, &[below]);
    body.values[check].origin = body.sites.start();
    body.blocks[Function::ENTRY].insts.splice(position..position, [current, below, check]);
}

/// How far one call from the host can lower the global, or `None` if the global is not used as a stack pointer.
fn depth(program: &Program, graph: &CallGraph, setters: &[FuncId], access: Access) -> Option<i64> {
    let mut frames: SecondaryMap<FuncId, u32> = SecondaryMap::new();
    for (id, body) in program.functions().filter(|(_, body)| body.ops().any(|op| op == Op::Store(access))) {
        if !setters.contains(&id) {
            frames[id] = u32::try_from(frame_size(body, access)?).ok()?;
        }
    }
    let mut breaks_cycle: SecondaryMap<FuncId, bool> = SecondaryMap::new();
    let breakers = graph.cycle_breakers();
    breakers.iter().for_each(|&id| breaks_cycle[id] = true);
    let chains = graph.longest_chains(|id| frames[id], |id| breaks_cycle[id]);
    let longest = chains.values().map(|chain| chain.weight).max().filter(|&bytes| bytes > 0)?;
    let repeated = if program.runtime.stack.limit.is_some() { longest } else { 0 };
    // A level of recursion takes at least a return address of the native stack.
    Some(
        i64::from(longest)
            + i64::from(repeated) * i64::from(program.runtime.stack.budget / program.pointer.bytes() + 1),
    )
}

/// The minimum and maximum distance of a value below the stack pointer at the function's entry.
type Below = (i64, i64);

/// The most by which a function lowers the global, or `None` if the function may raise it or fail to restore it.
/// Assumes that callees restore it.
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
