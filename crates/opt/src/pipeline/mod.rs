//! The pipeline: `table.rs` gives the order, `passes.rs` defines the passes, and `run.rs` runs them.

mod conditions;
mod passes;
mod run;
mod table;
#[cfg(test)]
mod tests;

use planish_ir::{PassControl, PassInfo, Program, VerifyError};
use planish_target::{Os, TargetSpec};

use self::conditions::Situation;
use self::run::Run;
use self::table::{PIPELINE, Stage};
use crate::{Assumptions, Census, Level};

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub level: Level,
    pub target: &'a TargetSpec,
    pub os: Os,
    /// Whether to make [`Outcome::census`].
    pub takes_census: bool,
    pub control: &'a PassControl,
}

pub struct Outcome {
    pub assumptions: Assumptions,
    pub census: Option<Census>,
}

/// The IR failed verification after a pass.
#[derive(Debug)]
pub struct PassError {
    pub pass: &'static str,
    pub error: VerifyError,
}

/// Optimizes the program as the level asks, and leaves it in the form that the target's back end takes.
pub fn optimize(program: &mut Program, settings: Settings) -> Result<Outcome, PassError> {
    let mut run = Run::new(program, settings);
    PIPELINE.iter().try_for_each(|stage| run.stage(stage))?;
    run.assumptions.results = run.summaries.iter().map(|(id, summary)| (id, summary.results.clone())).collect();
    Ok(Outcome { assumptions: run.assumptions, census: run.census })
}

/// The passes that may run at this level for this target, in order, with repeats.
pub fn passes(level: Level, target: &TargetSpec) -> Vec<PassInfo> {
    let situation = Situation { level, target, runtime: None, function: None, worked: &[] };
    let mut passes = Vec::new();
    for stage in PIPELINE {
        match *stage {
            Stage::Program(when, own) if situation.allows(when) => passes.extend(own.iter().map(|pass| pass.info)),
            Stage::Walk(when, _, _, steps) if situation.allows(when) => {
                let mut worked = Vec::new();
                for &(when, own) in steps {
                    if (Situation { worked: &worked, ..situation }).allows(when) {
                        worked.extend(own.iter().map(|pass| pass.info.name));
                        passes.extend(own.iter().map(|pass| pass.info));
                    }
                }
            }
            Stage::Program(..) | Stage::Walk(..) => {}
        }
    }
    passes
}
