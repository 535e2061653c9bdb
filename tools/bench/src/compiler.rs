//! Runs the planish that is being measured.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use crate::host::{Call, output_of};
use crate::program::Level;

/// `planish::tooling::UNCERTIFIED`. Depending on the compiler for it would make the benchmark slow to build.
const UNCERTIFIED: &str = "isolation could not be proved";

pub struct Compiler {
    pub binary: PathBuf,
    /// The user's own, which go to every compile.
    pub flags: Vec<String>,
    /// Each command that warned of a failed proof, with the warning.
    uncertified: Mutex<Vec<String>>,
}

impl Compiler {
    pub fn new(binary: PathBuf, flags: Vec<String>) -> Self {
        Self { binary, flags, uncertified: Mutex::default() }
    }

    pub fn command(&self, wasm: &Path, output: &Path, target: &str, level: Level) -> Command {
        let mut compile = Command::new(&self.binary);
        compile.arg("compile").arg(wasm).writing(output);
        compile.args(["--target", target, "--name", "app", &level.to_string()]).args(&self.flags);
        compile
    }

    /// Runs a command that is, or wraps, a compile, and gives its output. A failed proof is noted and the race goes on.
    pub fn run(&self, command: &mut Command) -> Result<String> {
        let done = output_of(command, "planish").with_context(|| format!("{command:?}"))?;
        if let Some(warning) = String::from_utf8_lossy(&done.stderr).lines().find(|line| line.contains(UNCERTIFIED)) {
            self.uncertified.lock().expect("no holder panics").push(format!("{command:?}\n    {warning}"));
        }
        Ok(String::from_utf8_lossy(&done.stdout).into_owned())
    }

    /// The size for `--sparse` that `planish run` advises, after one call of the program.
    pub fn sparse_size(&self, wasm: &Path, level: Level, seed: u32) -> Result<u32> {
        let mut run = Command::new(&self.binary);
        run.arg("run").arg(wasm).args(["--target", "cortex-m4f", "--sparse", "2M", &level.to_string()]);
        run.args(&self.flags).args(["--invoke", "run", "--", &seed.to_string()]);
        let notes = String::from_utf8_lossy(&output_of(&mut run, "planish")?.stderr).into_owned();
        let size = notes.split_once("the instance used ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        size.with_context(|| format!("{run:?} printed no size: {notes}"))
    }

    /// Fails if any proof did, since code that has had to keep its checks is not what is to be measured.
    pub fn require_certified(&self) -> Result<()> {
        let uncertified = self.uncertified.lock().expect("no holder panics");
        ensure!(uncertified.is_empty(), "some figures are of code that kept its checks:\n{}", uncertified.join("\n"));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_is_the_compilers_own() {
        let definition = format!("pub const UNCERTIFIED: &str = {UNCERTIFIED:?};");
        assert!(include_str!("../../../crates/planish/src/pipeline.rs").contains(&definition));
    }

    #[test]
    fn a_failed_proof_fails_the_race_only_at_its_end() {
        let compiler = Compiler::new(PathBuf::new(), Vec::new());
        let warn = |text: &str| compiler.run(Command::new("sh").arg("-c").arg(format!("echo warning: {text} >&2")));
        warn("something else").unwrap();
        assert!(compiler.require_certified().is_ok());
        warn(UNCERTIFIED).unwrap();
        assert!(compiler.require_certified().is_err());
    }
}
