//! The seam between what is run and where it runs.

use std::path::PathBuf;
use std::time::Duration;

use planish::Target;

use crate::{Command, Error, Module, Outcome, qemu};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How long one command may take before it counts as a hang.
    pub timeout: Option<Duration>,
    /// Where to leave the work folders, which are otherwise temporary.
    pub keep: Option<PathBuf>,
}

/// Something that executes one target's code.
pub trait Machine: Sync {
    /// The most bytes that one linear memory can have.
    fn memory_limit(&self) -> u64;

    /// Gives an outcome for each command, up to the first that is [`Outcome::Stopped`].
    /// The modules have one ABI and distinct names. The label names the work folder.
    fn execute(&self, label: &str, modules: &[Module], commands: &[Command]) -> Result<Vec<Outcome>, Error>;
}

/// Fails at once if a tool that the machine needs is missing.
pub fn machine_for(target: Target, settings: Settings) -> Result<Box<dyn Machine>, Error> {
    Ok(Box::new(qemu::Emulator::new(target, settings)?))
}
