//! Runs scripts in the format of the WebAssembly specification's tests.
//!
//! A script becomes a list of commands for `planish_run`. [`interpret`] runs the same list in wasmi, which shows how
//! far memories and tables grow, and gives differential tests their expected results.

mod batch;
mod expectation;
mod interpreter;
mod lacking;
mod linking;
mod plan;
mod storage;
mod suites;

use std::cell::LazyCell;
use std::path::Path;

use planish::{Options, Target};
use planish_run::{Capacity, Error, Executor, Outcome};
use rayon::prelude::*;
use wast::Wast;
use wast::lexer::Lexer;
use wast::parser::{ParseBuffer, parse};

pub use interpreter::{InterpreterRun, interpret, interpret_with_fuel};
use plan::{Check, Plan};
pub use suites::features_for;

/// A script may invoke this on any module that has a memory, for the bytes of all its memories and a hash of them.
pub const MEMORY_HASH: &str = "planish:memory-hash";

/// The most that a 32-bit memory can hold.
const UNLIMITED: u64 = 1 << 32;

/// The result of one script. A directive other than an assertion is counted only if it fails, or if it is a
/// module that is skipped.
#[derive(Debug, Default)]
pub struct Report {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// Under [`Capacity::sparse`], how many modules had a sparse memory, and how many had others.
    pub sparse_modules: usize,
    pub flat_modules: usize,
    /// Under [`Script::as_images`], how many modules ran as images, and how many could not.
    pub images: usize,
    pub objects: usize,
    /// A line of the script and what happened there, for each failure and skip, in the script's order.
    pub findings: Vec<(usize, String)>,
}

impl Report {
    fn fail(&mut self, line: usize, why: String) {
        self.failed += 1;
        self.findings.push((line, format!("failed: {why}")));
    }

    fn skip(&mut self, line: usize, why: String) {
        self.skipped += 1;
        self.findings.push((line, format!("skipped: {why}")));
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

pub struct Script<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub options: &'a Options,
    /// Whether each module that can runs as an image, through the loader.
    pub as_images: bool,
}

/// [`run_scripts`] for one script.
pub fn run_script(executor: &dyn Executor, path: &Path, text: &str, options: &Options, fixed: Capacity) -> Report {
    run_scripts(executor, &[Script { path, text, options, as_images: false }], fixed).remove(0)
}

/// Runs scripts of one target and ABI, in as few images as possible. Each module gets just the capacity that its growth
/// needs, unless `fixed` sets one for all.
pub fn run_scripts(executor: &dyn Executor, scripts: &[Script], fixed: Capacity) -> Vec<Report> {
    let prepare = |(position, script): (usize, &Script)| {
        let mut plan = read(script, &if position == 0 { "m".to_owned() } else { format!("s{position}m") });
        if let Err(error) = linking::link_functions(&mut plan.modules, &plan.commands, script.as_images) {
            plan.abandon(&error);
        }
        let interpreted = reserve(executor, script.options.target(), &mut plan, fixed).unwrap_or_else(|error| {
            plan.abandon(&error);
            None
        });
        if script.as_images
            && let Err(error) = make_images(&mut plan)
        {
            plan.abandon(&error);
        }
        (plan, interpreted)
    };
    let prepared: Vec<_> = scripts.par_iter().enumerate().map(prepare).collect();
    let labels: Vec<_> =
        scripts.iter().map(|script| script.path.file_stem().unwrap_or_default().to_string_lossy()).collect();
    let jobs: Vec<_> = labels.iter().zip(&prepared).map(|(label, (plan, _))| (&**label, plan)).collect();
    let results = batch::execute(executor, &jobs);
    let report = |(((mut plan, interpreted), result), script): (((Plan, _), Result<Vec<_>, _>), &Script)| {
        match result {
            Ok(outcomes) => judge(executor, script.options.target(), &mut plan, interpreted, &outcomes),
            Err(error) => plan.abandon(&error),
        }
        plan.report.findings.sort_by_key(|&(line, _)| line);
        plan.report
    };
    prepared.into_iter().zip(results).zip(scripts).map(report).collect()
}

/// The names of the modules start with `prefix`.
fn read(script: &Script, prefix: &str) -> Plan {
    let text = script.text.strip_prefix('\u{feff}').unwrap_or(script.text);
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line = |span: wast::token::Span| line_ends.partition_point(|&end| end < span.offset()) + 1;

    let mut lexer = Lexer::new(text);
    lexer.allow_confusing_unicode(true);
    let planned = ParseBuffer::new_with_lexer(lexer).and_then(|tokens| {
        let directives = parse::<Wast>(&tokens)?.directives.into_iter();
        Ok(plan::plan(
            directives.map(|directive| (line(directive.span()), directive)).collect(),
            script.options,
            prefix,
        ))
    });
    planned.unwrap_or_else(|error| {
        let mut plan = Plan::default();
        plan.report.fail(line(error.span()), format!("the script is malformed: {}", error.message()));
        plan
    })
}

impl Plan {
    /// Fails all that was to be run, and leaves nothing to run.
    fn abandon(&mut self, error: &Error) {
        self.report.fail(1, error.to_string());
        self.report.fail_all(&self.checks, "the script could not be run");
        *self = Plan { report: std::mem::take(&mut self.report), ..Plan::default() };
    }
}

/// Recompiles each module with the capacity that its growth needs. If anything can grow, the script is interpreted to
/// find that, and the run is returned. On Linux a memory keeps its default capacity.
fn reserve(
    executor: &dyn Executor,
    target: Target,
    plan: &mut Plan,
    fixed: Capacity,
) -> Result<Option<InterpreterRun>, Error> {
    let grows = plan.modules.iter().any(|module| module.interface.grows);
    let interpreted = grows.then(|| interpret(&plan.modules, &plan.commands, executor.memory_limit()));
    let may_be_sparse = linking::private_memories(&plan.modules, &plan.commands);
    for (index, module) in plan.modules.iter_mut().enumerate() {
        let capacity = interpreted.as_ref().map_or(Capacity::default(), |interpreted| interpreted.capacities[index]);
        let sparse = fixed.sparse.filter(|_| may_be_sparse[index]);
        let memory = capacity.memory.filter(|_| !target.is_linux() && sparse.is_none());
        module.reserve(Capacity { memory: fixed.memory.or(memory), table: fixed.table.or(capacity.table), sparse })?;
        plan.report.sparse_modules += usize::from(sparse.is_some());
        plan.report.flat_modules += usize::from(fixed.sparse != sparse && !module.interface.memories.is_empty());
    }
    Ok(interpreted)
}

/// A module that cannot be an image stays an object, and gets a finding.
fn make_images(Plan { modules, commands, checks, report }: &mut Plan) -> Result<(), Error> {
    let bars = linking::bars_to_images(modules, commands);
    for (command, check) in commands.iter().zip(checks) {
        let planish_run::Command::Instantiate { module, .. } = *command else { continue };
        report.findings.extend(bars[module].map(|why| (check.line, format!("ran as an object: {why}"))));
    }
    report.objects = bars.iter().flatten().count();
    report.images = bars.len() - report.objects;
    modules.par_iter_mut().zip(bars).filter(|(_, bar)| bar.is_none()).try_for_each(|(module, _)| module.make_image())
}

/// An assertion is skipped only if the interpreter meets it with unlimited RAM and misses it with the board's.
/// On Linux none is.
fn judge(
    executor: &dyn Executor,
    target: Target,
    plan: &mut Plan,
    limited: Option<InterpreterRun>,
    outcomes: &[Outcome],
) {
    let Plan { modules, commands, checks, report } = plan;
    let limited = LazyCell::new(|| limited.unwrap_or_else(|| interpret(modules, commands, executor.memory_limit())));
    let unlimited = LazyCell::new(|| interpret(modules, commands, UNLIMITED));
    for (index, (check, outcome)) in checks.iter().zip(outcomes).enumerate() {
        let holds_in = |interpreted: &InterpreterRun| check.expectation.is_met_by(&interpreted.outcomes[index]);
        let needs_ram = || !target.is_linux() && !holds_in(&limited) && holds_in(&unlimited);
        let Check { line, action, expectation, is_assertion } = check;
        if expectation.is_met_by(outcome) {
            report.passed += usize::from(*is_assertion);
        } else if !matches!(outcome, Outcome::Stopped(_)) && needs_ram() {
            if *is_assertion {
                report.skip(*line, format!("{action} needs more RAM than the board has"));
            }
        } else {
            report.fail(*line, format!("{action}: expected {expectation}, got {outcome}"));
        }
    }
    report.fail_all(&checks[outcomes.len()..], "the machine had stopped");
}
