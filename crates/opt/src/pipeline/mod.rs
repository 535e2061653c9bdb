//! The order of the passes.

mod run;
#[cfg(test)]
mod tests;

use planish_ir::{FuncId, Function, Program};
use rayon::prelude::*;

use self::run::{Run, Which};
use crate::Assumptions;
use crate::alias::Writes;
use crate::dead::remove_dead_code;
use crate::facts::Facts;
use crate::flow::clean_up;
use crate::legalize::{self, Routines};
use crate::simplify::{Found, simplify, simplify_finally, simplify_for_machine};
use crate::{
    Context, Level, Machine, Summary, demanded, edit, halves, inline, join_lanes, loops, merge_checks, recompute,
};
use crate::{scalarize, shadow_stack, sink, tail_calls, whole};

/// Optimizes the program as `level` asks, and leaves it in the form that a back end for `machine` takes.
/// `stack_limit` is the native stack that recursion may use.
pub fn optimize(program: &mut Program, level: Level, machine: Machine, stack_limit: u32) -> Assumptions {
    let mut assumptions = Assumptions::default();
    let mut run = Run::new(program, level, machine);
    whole::remove_unreferenced(run.program, &run.references);
    if !machine.wide {
        scalarize::split_vectors(run.program);
    }
    if run.program.overflow.is_some() {
        tail_calls::prepare_tail_calls(run.program, machine);
        run.references = run.program.references();
    }
    if level != Level::None {
        let setters = shadow_stack::runtime_setters(run.program);
        run.start_stage(25);
        run.callees_first(Which::All);
        whole::remove_unreferenced(run.program, &run.references);
        if run.program.guarded.is_none() {
            let graph = run.call_graph();
            run.stack_pointer = shadow_stack::bound_stack_pointer(run.program, &graph, &setters, stack_limit);
        }
        run.start_stage(25);
        assumptions.params = run.callers_first();
        assumptions.kept = whole::remove_unused_parameters(run.program, &run.references, &mut run.summaries);
    }

    let first_routine = run.program.declarations.next_key();
    let routines = Routines::link(run.program, level, machine);
    for (id, body) in run.program.functions().filter(|&(id, _)| id >= first_routine) {
        run.references[id] = body.references();
    }
    run.stage = None;
    run.callees_first(Which::RoutinesFrom(first_routine));
    // The routines that copy and fill are written for guest memory, but serve tables and fields too.
    for id in routines.functions() {
        if run.summaries[id].writes != Writes::default() {
            run.summaries[id].writes = Writes::ANYTHING;
        }
    }
    if !machine.wide {
        whole::remove_unreferenced_but(run.program, &run.references, routines.functions());
    }

    let all: Vec<FuncId> = run.program.functions().map(|(id, _)| id).collect();
    run.start_stage(if machine.wide { 15 } else { 40 });
    run.each(&all, |_, function, context, _| finish(function, context, &routines));
    whole::remove_unreferenced(run.program, &run.references);
    let graph = run.call_graph();
    whole::check_stack_in_cycles(run.program, &graph);
    whole::stop_needless_catching(run.program, &graph);
    Assumptions { stack_pointer: run.stack_pointer, ..assumptions }
}

/// The last step, after [`optimize`]: adds the calls of [`Program::implicit_callees`].
pub fn lower_traps(program: &mut Program, machine: Machine) {
    // A register's refill could not say where the fuel ran out.
    let fuel = program.fuel.filter(|_| !machine.charges || program.trap_recorder.is_some());
    let (recorder, cleanup, pointer) = (program.trap_recorder, program.trap_cleanup, program.pointer);
    let bodies = program.bodies.iter_mut().filter_map(|(id, body)| Some((id, body.as_mut()?)));
    bodies
        .filter(|&(id, _)| (fuel.is_some() || recorder.is_some()) && ![recorder, cleanup].contains(&Some(id)))
        .collect::<Vec<_>>()
        .into_par_iter()
        .for_each(|(_, body)| {
            fuel.into_iter().for_each(|fuel| legalize::lower_charges(body, fuel, pointer));
            recorder.into_iter().for_each(|recorder| legalize::call_recorder_at_traps(body, recorder));
        });
}

/// For a function whose callees have been through this.
fn first_pass(function: &mut Function, context: &Context) -> Summary {
    clean_up(function);
    legalize::inline_short_copies(function, context);
    let has_halves = context.machine.halves && halves::may_convert(function);
    let mut results = Vec::new();
    // What is too large to inline has no caller waiting on it, and with 64 bits one simplification serves.
    if has_halves || !context.machine.wide || edit::size(function) <= 2 * inline::LARGEST_CALLED_ONCE {
        results = simplify(function, context, &[]).results;
        clean_up(function);
    }
    if has_halves && halves::recognize_conversions(function) {
        simplify(function, context, &[]);
        clean_up(function);
    }
    function.compact();
    Summary { writes: function.ops().map(|op| Writes::of(op, context)).fold(Writes::default(), Writes::or), results }
}

/// For a function whose callers have been through this, and have found `params` to hold.
fn second_pass(function: &mut Function, context: &Context, params: &[Facts]) -> Found {
    let found = if context.machine.wide { shape_for_64_bits } else { shape_for_32_bits }(function, context, params);
    function.compact();
    found
}

/// Nothing needs splitting, so the last simplification can come here, and see what the other passes have done.
fn shape_for_64_bits(function: &mut Function, context: &Context, params: &[Facts]) -> Found {
    if halves::pack_conversions(function) {
        simplify(function, context, params);
        clean_up(function);
        join_lanes::join_lanes(function, context.large_memory);
    }
    if context.level == Level::Speed {
        legalize::multiply_by_reciprocals(function, context.machine);
    }
    demanded::drop_unused_bits(function);
    let has_loops = context.level == Level::Speed && loops::retire_and_hoist(function, context);
    if has_loops || (context.level == Level::Size && loops::hoist_invariants(function, context)) {
        clean_up(function);
    }
    let found = if has_loops { simplify_finally } else { simplify_for_machine }(function, context, params);
    legalize::inline_short_copies(function, context);
    clean_up(function);
    found
}

fn shape_for_32_bits(function: &mut Function, context: &Context, params: &[Facts]) -> Found {
    let found = simplify(function, context, params);
    legalize::inline_short_copies(function, context);
    clean_up(function);
    if context.level == Level::Speed {
        legalize::multiply_by_reciprocals(function, context.machine);
    }
    if loops::hoist_invariants(function, context) && context.level == Level::Speed {
        loops::version_for_checks(function);
        clean_up(function);
    }
    found
}

fn finish(function: &mut Function, context: &Context, routines: &Routines) {
    if !context.machine.wide {
        split_for_32_bits(function, context, routines);
    } else if legalize::replace_missing_operations(function, routines) || context.level == Level::None {
        simplify_for_machine(function, context, &[]);
        clean_up(function);
    }
    if context.level != Level::None {
        merge_checks::merge_checks(function, context);
        if !context.machine.wide {
            remove_dead_code(function);
            legalize::shape_addresses(function);
        }
    }
    if let Some(base) = context.guarded {
        legalize::leave_checks_to_guards(function, context.machine, base);
    }
    legalize::lower_checks(function);
    legalize::lower_switches(function, context.level);
    remove_dead_code(function);
    if context.level != Level::None {
        recompute::recompute_after_calls(function);
        sink::sink(function);
    }
    if !context.machine.wide {
        function.compact();
    }
}

/// Splits each i64, and works on the loops once their words can be seen.
fn split_for_32_bits(function: &mut Function, context: &Context, routines: &Routines) {
    remove_dead_code(function);
    legalize::replace_missing_operations(function, routines);
    legalize::split_parameters(function, context.machine);
    simplify_for_machine(function, context, &[]);
    clean_up(function);
    if context.level != Level::None && demanded::drop_unused_bits(function) {
        simplify_for_machine(function, context, &[]);
        clean_up(function);
    }
    if context.level == Level::Speed && loops::step_pointers(function) {
        loops::retire_and_hoist(function, context);
        clean_up(function);
        function.compact();
        simplify_finally(function, context, &[]);
        clean_up(function);
    }
}
