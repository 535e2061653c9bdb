//! The order of the passes.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, FuncId, Function, Program, References, Stage};
use rayon::prelude::*;

use crate::Assumptions;
use crate::alias::Writes;
use crate::dead::remove_dead_code;
use crate::facts::Facts;
use crate::flow::clean_up;
use crate::inline::{self, Inliner};
use crate::legalize::{self, Routines};
use crate::simplify::{Found, simplify, simplify_finally, simplify_for_machine};
use crate::{Context, Level, Machine, Summary, demanded, edit, halves, join_lanes, loops, merge_checks, recompute};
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
        let initializers = shadow_stack::initializers(run.program);
        run.start_stage(25);
        run.callees_first(None);
        whole::remove_unreferenced(run.program, &run.references);
        if run.program.guarded.is_none() {
            let graph = run.call_graph();
            run.stack_pointer = shadow_stack::bound_stack_pointer(run.program, &graph, &initializers, stack_limit);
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
    run.callees_first(Some(first_routine));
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
    let (recorder, pointer) = (program.trap_recorder, program.pointer);
    let bodies = program.bodies.iter_mut().filter_map(|(id, body)| Some((id, body.as_mut()?)));
    bodies
        .filter(|&(id, _)| (fuel.is_some() || recorder.is_some()) && Some(id) != recorder)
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

struct Run<'a> {
    program: &'a mut Program,
    level: Level,
    machine: Machine,
    stack_pointer: Option<(i32, Facts)>,
    summaries: SecondaryMap<FuncId, Summary>,
    /// Taken after each pass on a function, while its body is still in the cache.
    references: References,
    stage: Option<Stage>,
}

type Bodies = SecondaryMap<FuncId, Option<Function>>;

impl Run<'_> {
    fn new(program: &mut Program, level: Level, machine: Machine) -> Run<'_> {
        let references = program.references();
        Run { program, level, machine, stack_pointer: None, summaries: SecondaryMap::new(), references, stage: None }
    }

    fn call_graph(&self) -> CallGraph {
        CallGraph::of(self.program, &self.references)
    }

    /// What follows is about this many hundredths of what is left of the compile.
    fn start_stage(&mut self, percent: u64) {
        self.stage = Some(self.program.progress.stage(percent, self.program.functions().count()));
    }

    /// Runs a pass on these functions in parallel. It may read the bodies of the others.
    fn each<T: Send>(
        &mut self,
        ids: &[FuncId],
        pass: impl Fn(FuncId, &mut Function, &Context, &Bodies) -> T + Sync,
    ) -> Vec<(FuncId, T)> {
        let Program { declarations, signatures, data, bodies, guarded, large_memory, trap_recorder, .. } =
            &mut *self.program;
        let context = Context {
            level: self.level,
            machine: self.machine,
            guarded: *guarded,
            large_memory: *large_memory,
            locates_traps: trap_recorder.is_some(),
            stack_pointer: self.stack_pointer,
            declarations,
            signatures,
            data,
            summaries: &self.summaries,
        };
        let take = |&id: &FuncId| Some((id, bodies[id].take()?, Vec::new()));
        let mut taken: Vec<_> = ids.iter().filter_map(take).collect();
        let run = |(id, function, references): &mut (FuncId, Function, Vec<_>)| {
            let result = pass(*id, function, &context, bodies);
            *references = function.references();
            self.stage.iter().for_each(Stage::step);
            (*id, result)
        };
        let results = taken.par_iter_mut().with_max_len(4).map(run).collect();
        for (id, function, references) in taken {
            (bodies[id], self.references[id]) = (Some(function), references);
        }
        results
    }

    /// For all functions, or only for the support routines, which start at `routines` and are all needed later.
    fn callees_first(&mut self, routines: Option<FuncId>) {
        if routines.is_some_and(|first| self.program.functions().all(|(id, _)| id < first)) {
            return;
        }
        let graph = self.call_graph();
        let mut inliner = Inliner::new(self.program, &graph, &self.references);
        for mut level in graph.levels() {
            level.retain(|&id| routines.is_none_or(|first| id >= first));
            let results = self.each(&level, |_, function, context, bodies| {
                let moved = inliner.inline_calls(function, context, bodies);
                let summary = first_pass(function, context);
                (summary, edit::size(function), moved)
            });
            for (id, (summary, size, moved)) in results {
                moved.into_iter().filter(|_| routines.is_none()).for_each(|callee| self.program.bodies[callee] = None);
                // A catching function also returns traps, and a weak one may be another altogether.
                if self.program.declarations[id].signature.convention == Convention::Private {
                    self.summaries[id] = summary;
                }
                inliner.offer(id, size);
            }
        }
    }

    /// Gives what each function has been told of its parameters.
    fn callers_first(&mut self) -> SecondaryMap<FuncId, Vec<Facts>> {
        let mut told = SecondaryMap::new();
        let graph = self.call_graph();
        let mut unseen_callers = whole::count_calls(self.program, &self.references);
        let mut params: SecondaryMap<FuncId, Vec<Facts>> = SecondaryMap::new();
        for level in graph.levels().into_iter().rev() {
            for &id in &level {
                if unseen_callers[id] > 0 || !whole::is_called_only_directly(self.program, &graph, id) {
                    params[id].clear();
                }
                told[id] = params[id].clone();
            }
            for &id in level.iter().filter(|&&id| self.program.bodies[id].is_some()) {
                whole::called(&self.references[id]).for_each(|callee| unseen_callers[callee] -= 1);
            }
            let results = self.each(&level, |id, function, context, _| second_pass(function, context, &params[id]));
            for (callee, args) in results.into_iter().flat_map(|(_, found)| found.calls) {
                let known = &params[callee];
                params[callee] =
                    (0..).zip(args).map(|(at, arg)| known.get(at).map_or(arg, |other: &Facts| other.or(arg))).collect();
            }
        }
        told
    }
}

#[cfg(test)]
mod tests;
