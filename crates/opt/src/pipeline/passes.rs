//! Each pass's name, whether it can be disabled, and the code that it runs.

use planish_ir::{FuelCounter, PassInfo};

use super::run::{Job, Run};
use crate::alias::Writes;
use crate::legalize::{self, Routines};
use crate::{
    Context, alignment, catching, dead, demanded, f16, flow, guest_stack, join_lanes, loops, merge_checks, recompute,
};
use crate::{scalarize, simplify, sink, sparse, stack_checks, tail_calls, unreferenced, unused_parameters};

#[derive(Clone, Copy)]
pub struct ProgramPass {
    pub info: PassInfo,
    pub run: fn(&mut Run),
}

#[derive(Clone, Copy)]
pub struct FunctionPass {
    pub info: PassInfo,
    /// Returns whether the pass found work. Only passes that a later condition asks about need report it.
    pub run: fn(&mut Job, &Context) -> bool,
}

/// Lets a pass return either `()` or whether it found work.
trait Worked {
    fn worked(self) -> bool;
}

impl Worked for () {
    fn worked(self) -> bool {
        false
    }
}

impl Worked for bool {
    fn worked(self) -> bool {
        self
    }
}

macro_rules! program_passes {
    ($($pass:ident = $need:ident $name:literal, $run:expr;)*) => {
        $(pub const $pass: ProgramPass = ProgramPass { info: PassInfo::$need($name), run: $run };)*
    };
}

macro_rules! function_passes {
    ($($pass:ident = $need:ident $name:literal, |$job:ident, $context:pat_param| $body:expr;)*) => {
        $(pub const $pass: FunctionPass =
            FunctionPass { info: PassInfo::$need($name), run: |$job, $context| Worked::worked($body) };)*
    };
}

program_passes! {
    UNREFERENCED = optional "unreferenced", |run| {
        unreferenced::remove_unreferenced(run.program, &run.references, run.routines.functions());
    };
    // The calls of the routines exist only once `operations` has run.
    UNUSED_ROUTINES = optional "unreferenced", |run| {
        unreferenced::remove_unreferenced(run.program, &run.references, []);
    };
    SCALARIZE = required "scalarize", |run| scalarize::split_vectors(run.program);
    TAIL_CALLS = required "tail-calls", |run| {
        if tail_calls::prepare_tail_calls(run.program, run.settings.target) {
            run.references = run.program.references();
        }
    };
    GUEST_STACK = optional "guest-stack", |run| {
        guest_stack::bound_stack_pointer(run.program, &run.references, &mut run.assumptions);
    };
    UNUSED_PARAMETERS = optional "unused-parameters", |run| {
        run.assumptions.kept =
            unused_parameters::remove_unused_parameters(run.program, &run.references, &mut run.summaries);
    };
    ROUTINES = required "routines", |run| {
        run.routines = Routines::link(run.program, run.settings.level, run.settings.target, run.settings.os);
        for (id, body) in run.program.functions().filter(|&(id, _)| run.routines.has(id)) {
            run.references[id] = body.references();
        }
    };
    SPARSE_VARIABLES = optional "sparse-variables", |run| sparse::leave_out_variables(run.program);
    // Whatever calls the runtime now does so by an instruction, so the rest of it can go. Any function may have gained
    // such a call, and then writes what the runtime does.
    SPARSE_LOWERED = required "sparse-routines", |run| {
        let routines = run.program.runtime.memories.sparse.take().into_iter().flat_map(|memory| memory.routines);
        let writes = routines.map(|id| run.summaries[id].writes).fold(Writes::default(), Writes::or);
        run.summaries.values_mut().for_each(|summary| summary.writes = summary.writes.or(writes));
    };
    LOW_BITS = optional "low-bits", |run| {
        let (graph, routines) = (run.call_graph(), &run.routines);
        run.low_bits = alignment::Boundaries::of(run.program, &graph, |id| routines.has(id));
    };
    STACK_CHECKS = required "stack-checks", |run| {
        let graph = run.call_graph();
        stack_checks::check_stack_in_cycles(run.program, &graph);
    };
    CATCHING = optional "catching", |run| {
        let graph = run.call_graph();
        catching::stop_needless_catching(run.program, &graph);
    };
    CENSUS = required "census", |run| {
        if let Some(census) = &mut run.census {
            run.program.functions().for_each(|(_, body)| census.find_survivors(body));
        }
    };
}

function_passes! {
    INLINE = optional "inline", |job, context| {
        job.moved = job.inliner.map_or(Vec::new(), |inliner| inliner.inline_calls(job.function, context, job.bodies));
    };
    SIMPLIFY = optional "simplify", |job, context| {
        job.found = Some(simplify::simplify(job.function, context, job.params));
    };
    LOWER = required "lower", |job, context| job.found = Some(simplify::lower(job.function, context, job.params));
    LOWER_OFFSETS = required "lower-offsets", |job, context| {
        job.found = Some(simplify::lower_offsets(job.function, context, job.params));
    };
    FLOW = optional "flow", |job, _| flow::clean_up(job.function);
    DEAD_CODE = optional "dead-code", |job, _| dead::remove_dead_code(job.function);
    COMPACT = optional "compact", |job, _| job.function.compact();
    DEMANDED_BITS = optional "demanded-bits", |job, _| demanded::drop_unused_bits(job.function);
    RECOGNIZE_F16 = optional "recognize-f16", |job, _| f16::recognize_conversions(job.function);
    JOIN_LANES = optional "join-lanes", |job, context| {
        join_lanes::join_lanes(job.function, context.runtime.memories.may_be_large);
    };
    SHORT_COPIES = optional "short-copies", |job, context| legalize::inline_short_copies(job.function, context);
    RECIPROCALS = optional "reciprocals", |job, context| {
        legalize::multiply_by_reciprocals(job.function, context.target);
    };
    WIDEN_COUNTERS = optional "widen-counters", |job, _| loops::widen_counters(job.function);
    HOIST = optional "hoist", |job, context| loops::hoist_invariants(job.function, context);
    VERSION_LOOPS = optional "version-loops", |job, context| loops::version_for_checks(job.function, context.target);
    STEP_POINTERS = optional "step-pointers", |job, context| loops::step_pointers(job.function, &context.target.tuning);
    RETIRE_COUNTERS = optional "retire-counters", |job, context| loops::retire_and_hoist(job.function, context);
    UNROLL_LOOPS = optional "unroll-loops", |job, context| loops::unroll_loops(job.function, context);
    DOT_PRODUCTS = optional "dot-products", |job, context| crate::dot_products::pack_products(job.function, context);
    SPARSE_LOOPS = optional "sparse-loops", |job, context| {
        loops::translate_loops(job.function, context.sparse(), context.target);
    };
    SPARSE_REGIONS = optional "sparse-regions", |job, context| {
        sparse::add_quick_paths(job.function, context.sparse());
        sparse::translate_short_ranges(job.function, context.sparse());
    };
    SHORT_SWITCHES = optional "short-switches", |job, _| legalize::lower_three_way_switches(job.function);
    REBASE = optional "rebase", |job, context| crate::rebase::rebase(job.function, context);
    MERGE_CHECKS = optional "merge-checks", |job, context| merge_checks::merge_checks(job.function, context);
    ADDRESSES = optional "addresses", |job, context| legalize::shape_addresses(job.function, context.target);
    SHORT_CIRCUITS = optional "short-circuits", |job, context| legalize::short_circuit(job.function, context.level);
    RECOMPUTE = optional "recompute", |job, context| recompute::recompute_after_calls(job.function, context);
    SINK = optional "sink", |job, _| sink::sink(job.function);

    SPARSE_CALLS = required "sparse-calls", |job, context| sparse::call_runtime(job.function, context.sparse());
    OPERATIONS = required "operations", |job, context| {
        legalize::replace_missing_operations(job.function, context.target, context.routines)
    };
    SPLIT_PARAMETERS = required "split-parameters", |job, context| {
        legalize::split_parameters(job.function, context.target);
    };
    // A target with vectors selects only the vector forms of what `recognize-f16` finds.
    PACK_F16 = required "pack-f16", |job, _| f16::pack_conversions(job.function);
    KNOWN_ALIGNMENT = optional "known-alignment", |job, context| {
        alignment::note_known_alignment(job.function, job.id, context.low_bits);
    };
    ALIGNMENT = required "alignment", |job, context| {
        alignment::align_accesses(job.function, context.level, context.target);
    };
    GUARDS = required "guards", |job, context| {
        if let Some(base) = context.runtime.memories.guarded {
            legalize::leave_checks_to_guards(job.function, context.target, base);
        }
    };
    CHECKS = required "checks", |job, _| legalize::lower_checks(job.function);
    SWITCHES = required "switches", |job, context| legalize::lower_switches(job.function, context);
    CHARGES = required "charges", |job, context| {
        if let Some(fuel) = context.runtime.fuel_in(FuelCounter::Field) {
            legalize::lower_charges(job.function, fuel, context.scope.pointer);
        }
    };
    TRAP_SITES = required "trap-sites", |job, context| {
        // The recorder and the cleanup function raise traps that are already recorded, and a suspension is no trap.
        let traps = context.runtime.traps;
        let is_exempt =
            [traps.recorder, traps.cleanup].contains(&Some(job.id)) || context.runtime.saves_all_registers(job.id);
        if let Some(recorder) = traps.recorder.filter(|_| !is_exempt) {
            legalize::call_recorder_at_traps(job.function, recorder);
        }
    };
}
