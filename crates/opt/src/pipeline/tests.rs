//! The file tests in `tests/passes`. After `run:` come the passes, in order, and any settings.

mod growth;

use planish_ir::{FuncId, Function, Program};

use super::run::{Run, Which};
use crate::legalize::{self, Routines};
use crate::{
    Context, Level, Machine, dead, demanded, flow, loops, merge_checks, recompute, shadow_stack, simplify, sink, whole,
};

impl Run<'_> {
    fn all(&mut self, pass: impl Fn(&mut Function, &Context) + Sync) {
        let ids: Vec<FuncId> = self.program.functions().map(|(id, _)| id).collect();
        self.each(&ids, |_, function, context, _| pass(function, context));
    }

    fn obey(&mut self, word: &str) -> Result<(), String> {
        self.references = self.program.references();
        let graph = self.call_graph();
        let machine = &mut self.machine;
        match word {
            "-Os" => self.level = Level::Size,
            "+wide" => (machine.wide, machine.single, machine.double) = (true, true, true),
            "+charges" => machine.charges = true,
            "+single" => machine.single = true,
            "+remainder" => machine.remainder = true,
            "+division_faults" => machine.division_faults = true,
            "+zero_divisor_may_fault" => machine.zero_divisor_may_fault = true,
            "+extends_indices" => machine.extends_indices = true,
            "+stores_tear" => machine.stores_tear = true,

            "simplify" => self.all(|function, context| _ = simplify::simplify(function, context, &[])),
            "lower" => self.all(|function, context| _ = simplify::simplify_for_machine(function, context, &[])),
            "finally" => self.all(|function, context| _ = simplify::simplify_finally(function, context, &[])),
            "flow" => self.all(|function, _| flow::clean_up(function)),
            "dead" => self.all(|function, _| dead::remove_dead_code(function)),
            "demanded" => self.all(|function, _| _ = demanded::drop_unused_bits(function)),
            "recompute" => self.all(|function, _| recompute::recompute_after_calls(function)),
            "sink" => self.all(|function, _| sink::sink(function)),
            "merge_checks" => self.all(merge_checks::merge_checks),
            "halves" => self.all(|function, _| _ = crate::halves::recognize_conversions(function)),
            "pack" => self.all(|function, _| _ = crate::halves::pack_conversions(function)),
            "join_lanes" => self.all(|function, context| crate::join_lanes::join_lanes(function, context.large_memory)),
            "hoist" => self.all(|function, context| _ = loops::hoist_invariants(function, context)),
            "version" => self.all(|function, _| loops::version_for_checks(function)),
            "pointers" => self.all(|function, _| _ = loops::step_pointers(function)),
            "retire" => self.all(|function, _| _ = loops::retire_counters(function)),

            "addresses" => self.all(|function, _| legalize::shape_addresses(function)),
            "bulk" => self.all(legalize::inline_short_copies),
            "checks" => self.all(|function, _| legalize::lower_checks(function)),
            "division" => self.all(|function, context| legalize::multiply_by_reciprocals(function, context.machine)),
            "parameters" => self.all(|function, context| legalize::split_parameters(function, context.machine)),
            "switches" => self.all(|function, context| legalize::lower_switches(function, context.level)),
            "traps" => super::lower_traps(self.program, self.machine),
            "guards" => {
                let base = self.program.guarded.ok_or("the program is not guarded")?;
                self.all(|function, context| legalize::leave_checks_to_guards(function, context.machine, base));
            }
            "operations" => {
                let first = self.program.declarations.next_key();
                let routines = Routines::link(self.program, self.level, self.machine);
                // The routines' bodies have tests of their own.
                self.program.bodies.iter_mut().filter(|&(id, _)| id >= first).for_each(|(_, body)| *body = None);
                self.all(|function, _| _ = legalize::replace_missing_operations(function, &routines));
            }

            "scalarize" => crate::scalarize::split_vectors(self.program),
            "tail_calls" => crate::tail_calls::prepare_tail_calls(self.program, self.machine),
            "callees_first" => self.callees_first(Which::All),
            "shadow_stack" => self.stack_pointer = shadow_stack::bound_stack_pointer(self.program, &graph, &[], 1024),
            "callers_first" => _ = self.callers_first(),
            "unreferenced" => whole::remove_unreferenced(self.program, &self.references),
            "unused_parameters" => {
                _ = whole::remove_unused_parameters(self.program, &self.references, &mut self.summaries)
            }
            "stack_checks" => whole::check_stack_in_cycles(self.program, &graph),
            "catching" => whole::stop_needless_catching(self.program, &graph),
            _ => return Err(format!("`{word}` is neither a pass nor a setting")),
        }
        Ok(())
    }
}

fn after_passes(words: &[&str], input: &str) -> Result<Program, String> {
    let verify = |program: &Program, when: &str| planish_ir::verify(program).map_err(|why| format!("{when}: {why}"));
    let mut program = planish_ir::parse(input).map_err(|error| error.to_string())?;
    verify(&program, "in the input")?;
    let mut run = Run::new(&mut program, Level::Speed, Machine::default());
    for word in words {
        run.obey(word)?;
        verify(run.program, &format!("after {word}"))?;
    }
    Ok(program)
}

fn run_case(words: &[&str], input: &str) -> Result<String, String> {
    let (before, after) = (after_passes(&[], input)?.to_string(), after_passes(words, input)?.to_string());
    Ok(if after == before { "unchanged".to_owned() } else { after })
}

#[test]
fn file_tests() {
    planish_filetest::check_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/passes"), run_case);
}
