//! Runs scripts in the format of the WebAssembly specification's tests.

mod expectation;
mod linking;
mod plan;
mod suites;

use std::cell::LazyCell;
use std::path::Path;

use planish::{Options, Target};
use wast::Wast;
use wast::lexer::Lexer;
use wast::parser::{ParseBuffer, parse};

use plan::{Check, Plan};
pub use suites::features_for;

use crate::{Error, Machine, Outcome, Rehearsal, Room, rehearse};

/// A script may invoke this on any module that has a memory, for the bytes of all its memories and a hash of them.
pub const MEMORY_HASH: &str = "planish:memory-hash";

/// The most that a 32-bit memory can hold.
const UNLIMITED: u64 = 1 << 32;

/// What came of one script. A directive that is no assertion counts only if it fails.
#[derive(Debug, Default)]
pub struct Report {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// A line of the script and what happened there, for each failure and skip, in the script's order.
    pub findings: Vec<(usize, String)>,
}

impl Report {
    fn fail(&mut self, line: usize, why: String) {
        self.failed += 1;
        self.findings.push((line, format!("failed: {why}")));
    }

    /// Fails all the assertions among `checks`, under one finding.
    fn fail_all(&mut self, checks: &[Check], why: &str) {
        let count = checks.iter().filter(|check| check.is_assertion).count();
        if let Some(first) = checks.first() {
            self.failed += count;
            self.findings
                .push((first.line, format!("failed: {count} assertions from here on were not reached: {why}")));
        }
    }
}

/// Each module gets just the room that its growth needs, but for a capacity that `fixed` gives to all.
pub fn run_script(machine: &dyn Machine, path: &Path, text: &str, options: &Options, fixed: Room) -> Report {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line = |span: wast::token::Span| line_ends.partition_point(|&end| end < span.offset()) + 1;

    let mut lexer = Lexer::new(text);
    lexer.allow_confusing_unicode(true);
    let planned = ParseBuffer::new_with_lexer(lexer).and_then(|tokens| {
        let directives = parse::<Wast>(&tokens)?.directives.into_iter();
        Ok(plan::plan(directives.map(|directive| (line(directive.span()), directive)).collect(), options))
    });
    let mut plan = planned.unwrap_or_else(|error| {
        let mut plan = Plan::default();
        plan.report.fail(line(error.span()), format!("the script is malformed: {}", error.message()));
        plan
    });

    let label = path.file_stem().unwrap_or_default().to_string_lossy();
    if let Err(error) = carry_out(machine, options.target(), &label, &mut plan, fixed) {
        plan.report.fail(1, error.to_string());
        plan.report.fail_all(&plan.checks, "the script could not be run");
    }
    plan.report.findings.sort_by_key(|&(line, _)| line);
    plan.report
}

/// An assertion is skipped only if the interpreter meets it with unlimited RAM and misses it with the board's.
/// On Linux none is, and a memory keeps its default room, which is all that it declares.
fn carry_out(machine: &dyn Machine, target: Target, label: &str, plan: &mut Plan, fixed: Room) -> Result<(), Error> {
    let Plan { modules, commands, checks, report } = plan;
    let grows = modules.iter().any(|module| module.interface.grows);
    let limited = grows.then(|| rehearse(modules, commands, machine.memory_limit()));
    for (index, module) in modules.iter_mut().enumerate() {
        let room = limited.as_ref().map_or(Room::default(), |limited| limited.rooms[index]);
        let memory = room.memory.filter(|_| !target.is_linux());
        module.give_room(Room { memory: fixed.memory.or(memory), table: fixed.table.or(room.table) })?;
    }

    let outcomes = machine.execute(label, modules, commands)?;
    let limited = LazyCell::new(|| limited.unwrap_or_else(|| rehearse(modules, commands, machine.memory_limit())));
    let unlimited = LazyCell::new(|| rehearse(modules, commands, UNLIMITED));
    for (index, (check, outcome)) in checks.iter().zip(&outcomes).enumerate() {
        let holds_in = |rehearsal: &Rehearsal| check.expectation.is_met_by(&rehearsal.outcomes[index]);
        let needs_ram = || !target.is_linux() && !holds_in(&limited) && holds_in(&unlimited);
        let Check { line, action, expectation, is_assertion } = check;
        if expectation.is_met_by(outcome) {
            report.passed += usize::from(*is_assertion);
        } else if !matches!(outcome, Outcome::Stopped(_)) && needs_ram() {
            if *is_assertion {
                report.skipped += 1;
                report.findings.push((*line, format!("skipped: {action} needs more RAM than the board has")));
            }
        } else {
            report.fail(*line, format!("{action}: expected {expectation}, got {outcome}"));
        }
    }
    report.fail_all(&checks[outcomes.len()..], "the machine had stopped");
    Ok(())
}
