//! The interface to whatever executes a target's code: this machine, qemu-user or a QEMU board.

use std::path::PathBuf;
use std::time::Duration;

use planish::Target;

use crate::{Command, Error, Module, Outcome, linux, qemu};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How long one command may take before it counts as a hang.
    pub timeout: Option<Duration>,
    /// Where to leave the work folders, which are otherwise temporary.
    pub keep: Option<PathBuf>,
    /// Whether a misaligned access on RISC-V stops the run. QEMU itself allows one, so this takes a plugin.
    pub watches_alignment: bool,
}

/// What a WASI program is started with.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The first is the program's name.
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
}

/// Something that executes one target's code.
pub trait Executor: Sync {
    /// The most bytes that one linear memory can have.
    fn memory_limit(&self) -> u64;

    /// Gives an outcome for each command, up to the first that is [`Outcome::Stopped`].
    /// The modules have one ABI and distinct names. The label names the work folder.
    fn execute(&self, label: &str, modules: &[Module], commands: &[Command]) -> Result<Vec<Outcome>, Error>;
}

/// Fails at once if a tool that the executor needs is missing.
pub fn executor_for(target: Target, settings: Settings) -> Result<Box<dyn Executor>, Error> {
    executor_with(target, settings, None)
}

/// With a program, the executor defines WASI's hooks on our own standard streams, and a batch must be one module.
pub fn executor_with(target: Target, settings: Settings, program: Option<Program>) -> Result<Box<dyn Executor>, Error> {
    Ok(if target.is_linux() {
        Box::new(linux::Linux::new(target, settings, program)?)
    } else {
        Box::new(qemu::Emulator::new(target, settings, program)?)
    })
}
