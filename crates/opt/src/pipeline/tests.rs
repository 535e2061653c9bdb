//! The file tests in `tests/passes`. After `run:` come any settings, and then the passes or the walks, in order.

mod growth;

use planish_ir::{PassControl, Program};
use planish_target::{Os, TargetSpec, Unaligned};
use planish_thumb::Fpu;

use super::conditions::Situation;
use super::passes::{FLOW, FunctionPass, ProgramPass};
use super::run::Run;
use super::table::{Order, PIPELINE, Stage};
use super::{PassError, Settings, passes};
use crate::Level;
use crate::testing::cortex_m;

fn run_word(run: &mut Run, word: &str) -> Result<Result<(), PassError>, String> {
    run.references = run.program.references();
    let Settings { level, target, .. } = run.settings;
    let situation = Situation { level, target, runtime: None, function: None, worked: &[] };
    let order = [("callees-first", Order::CalleesFirst), ("callers-first", Order::CallersFirst)];
    if let Some(&(_, wanted)) = order.iter().find(|(name, _)| *name == word) {
        let is_wanted = |stage: &&Stage| match **stage {
            Stage::Walk(when, order, ..) => order == wanted && situation.allows(when),
            Stage::Program(..) => false,
        };
        return Ok(run.stage(PIPELINE.iter().find(is_wanted).unwrap()));
    }
    for stage in PIPELINE {
        match *stage {
            Stage::Program(_, passes) => {
                if let Some(&pass) = passes.iter().find(|pass| pass.info.name == word) {
                    return Ok(run.program_pass(pass));
                }
            }
            Stage::Walk(.., steps) => {
                let mut passes = steps.iter().flat_map(|&(_, passes)| passes);
                if let Some(pass) = passes.find(|pass| pass.info.name == word) {
                    return Ok(run.walk(Order::Unordered, 0, &[(&[], std::slice::from_ref(pass))]));
                }
            }
        }
    }
    Err(format!("`{word}` is neither a pass nor a setting"))
}

/// The default is a Cortex-M3 at `-O2`.
fn settings(words: &mut Vec<&str>) -> (Level, TargetSpec, Os) {
    let (mut level, mut target, mut os) = (Level::Speed, cortex_m(Fpu::None), Os::BareMetal);
    words.retain(|&word| {
        match word {
            "-Os" => level = Level::Size,
            "cortex-m4f" => target = cortex_m(Fpu::V4Single),
            "aarch64" => (target, os) = (planish_aarch64::SPEC, Os::Linux(planish_aarch64::LINUX)),
            "x86-64" => (target, os) = (planish_x64::SPEC, Os::Linux(planish_x64::LINUX)),
            "+strict-alignment" => target.memory.unaligned = Unaligned::None,
            _ => return true,
        }
        false
    });
    (level, target, os)
}

fn after_passes(words: &[&str], input: &str) -> Result<Program, String> {
    let mut program = planish_ir::parse(input).map_err(|error| error.to_string())?;
    planish_ir::verify(&program).map_err(|why| format!("in the input: {why}"))?;
    let (mut words, control) = (words.to_vec(), PassControl { verifies_each: true, ..PassControl::default() });
    let (level, target, os) = settings(&mut words);
    let mut run =
        Run::new(&mut program, Settings { level, target: &target, os, takes_census: false, control: &control });
    for word in words {
        run_word(&mut run, word)?.map_err(|PassError { pass, error }| format!("after {pass}: {error}"))?;
        // The routines' bodies have tests of their own.
        run.program.bodies.iter_mut().filter(|&(id, _)| run.routines.has(id)).for_each(|(_, body)| *body = None);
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

#[test]
fn verifying_each_pass_names_the_one_that_broke_the_code() {
    const BREAKS_FUNCTION: FunctionPass = FunctionPass {
        info: planish_ir::PassInfo::optional("planted"),
        run: |job, _| job.function.blocks[planish_ir::Function::ENTRY].term.args.pop().is_some(),
    };
    let breaks_program = ProgramPass { info: BREAKS_FUNCTION.info, run: |run| run.program.bodies.clear() };
    let (target, input) = (cortex_m(Fpu::None), "func f(x: i32) -> i32 exported {\nreturn x\n}");
    for verifies_each in [true, false] {
        let (control, mut program) =
            (PassControl { verifies_each, ..Default::default() }, planish_ir::parse(input).unwrap());
        let settings = Settings {
            level: Level::Speed,
            target: &target,
            os: Os::BareMetal,
            takes_census: false,
            control: &control,
        };
        let mut run = Run::new(&mut program, settings);
        let results =
            [run.walk(Order::Unordered, 0, &[(&[], &[FLOW, BREAKS_FUNCTION])]), run.program_pass(breaks_program)];
        assert_eq!(results.map(|result| result.err().map(|error| error.pass)), [verifies_each.then_some("planted"); 2]);
    }
}

#[test]
fn the_passes_that_isolation_rests_on_run_at_every_level_and_cannot_be_disabled() {
    for target in [cortex_m(Fpu::None), planish_aarch64::SPEC, planish_x64::SPEC] {
        for level in [Level::None, Level::Speed, Level::Size] {
            let passes = passes(level, &target);
            for name in ["checks", "stack-checks", "charges", "tail-calls"] {
                assert!(passes.iter().any(|pass| pass.name == name && pass.is_required), "{name}");
            }
        }
    }
}
