//! The flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use planish::{Features, Options, Target};
use planish_run::{Capacity, Settings};

use crate::files;
use crate::passes::PASSES_HEADING;
use crate::size::size;

/// The flags that shape code.
#[derive(Args)]
#[command(next_help_heading = "Code")]
pub struct Code {
    /// The core, such as cortex-m4f, or a Rust target triple; `planish targets` lists them [default: this machine]
    #[arg(short, long)]
    target: Option<Target>,
    /// As in gcc for Arm; on RISC-V, hard is ilp32f and the others are ilp32 [default: hard on a core with an FPU]
    #[arg(long, value_name = "ABI")]
    float_abi: Option<FloatAbi>,
    /// What to optimize for
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2")]
    level: Level,
    /// How C calls the module
    #[arg(long, default_value = "instance")]
    abi: Abi,
    /// How accesses to linear memory are checked [default: checked; for run on Linux, guard]
    #[arg(long)]
    bounds: Option<Bounds>,
    /// What a trap does to the stack in the guest's memory [default: restore; for wast, keep]
    #[arg(long, value_name = "ACTION")]
    trap_stack: Option<TrapStack>,
    /// Turn proposals on or off, as in -multi-value,+bulk-memory [default: all that are supported]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    features: Vec<String>,
    /// RAM reserved for each linear memory, such as 24K or 2M [default: the declared minimum; on Linux the maximum]
    #[arg(long, value_name = "SIZE", value_parser = size::<u64>)]
    memory: Option<u64>,
    /// Keep only the top SIZE of a guest's stack that lies below its data, as Rust's does; --memory counts from there
    #[arg(long, value_name = "SIZE", value_parser = size::<u32>)]
    guest_stack: Option<u32>,
    /// Give memory RAM only where it is written, within SIZE for the whole instance; `planish run` prints what it needs
    #[arg(long, value_name = "SIZE", value_parser = size::<u32>)]
    sparse: Option<u32>,
    /// Elements reserved for each table [default: the declared minimum; on Linux 4096 more]
    #[arg(long, value_name = "N")]
    table: Option<u32>,
    /// Caught exceptions that an instance can hold at once, to throw them again [default: 16; on Linux 256]
    #[arg(long, value_name = "N")]
    exnrefs: Option<u32>,
    /// Native stack that recursion may use before it traps [default: 16K; on Linux 512K]
    #[arg(long, value_name = "SIZE", value_parser = size::<u32>)]
    stack_limit: Option<u32>,
    /// Never touch r9, for firmware whose interrupt handlers rely on it
    #[arg(long)]
    fixed_r9: bool,
    /// Make only aligned accesses on a Cortex-M, for RAM that is Device memory or for UNALIGN_TRP [always on RISC-V]
    #[arg(long)]
    strict_align: bool,
    /// Count calls, trips of loops and bytes copied, trap when the fuel runs out, and let the host stop the guest; an
    /// instance starts with N units [default: no end of them]
    #[arg(long, value_name = "N", require_equals = true)]
    fuel: Option<Option<u64>>,
    /// Let an import say "not yet", and a call that is out of fuel go on later
    #[arg(long)]
    suspend: bool,
    /// Serve WASI preview 1 in the object, through a few hooks of the host's [default: on for a firmware, and under QEMU]
    #[arg(long)]
    pub wasi: bool,
    /// Bind the functions that are imported from MODULE to other instances' exports, with no C in between
    #[arg(long, value_name = "MODULE")]
    pub link: Vec<String>,
    /// Let other instances bind their imports to this module's exported functions
    #[arg(long)]
    linkable: bool,
    /// Add DWARF line tables and unwind information, and keep the address of the last trap
    #[arg(short = 'g')]
    debug: bool,
    /// Count calls and branches, and let the host read the counts as a file for --use-profile
    #[arg(long)]
    pub instrument: bool,
    /// Compile what this profile found hot for speed, and the rest for size; `planish run --save-profile` makes one
    #[arg(long, value_name = "FILE")]
    pub use_profile: Option<PathBuf>,
    /// Leave out a pass that `planish passes` lists; one that right and safe code rests on is refused
    #[arg(long, value_name = "PASS", value_delimiter = ',', help_heading = PASSES_HEADING)]
    disable_pass: Vec<String>,
    /// Verify the code after every pass
    #[arg(long, help_heading = PASSES_HEADING)]
    verify_each: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FloatAbi {
    Soft,
    Softfp,
    Hard,
}

/// The target with the float ABI of `--float-abi`, if that was given.
pub fn with_float_abi(target: Target, abi: Option<FloatAbi>) -> Result<Target> {
    Ok(target.with_float_abi(abi.map_or(target.float_abi(), |abi| match abi {
        FloatAbi::Soft => planish::FloatAbi::Soft,
        FloatAbi::Softfp => planish::FloatAbi::SoftFp,
        FloatAbi::Hard => planish::FloatAbi::Hard,
    }))?)
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Level {
    /// Compile time
    #[value(name = "0")]
    None,
    /// Speed
    #[value(name = "2")]
    Speed,
    /// Size
    #[value(name = "s")]
    Size,
}

impl From<Level> for planish::OptLevel {
    fn from(level: Level) -> Self {
        match level {
            Level::None => Self::None,
            Level::Speed => Self::Speed,
            Level::Size => Self::Size,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Abi {
    /// Every function takes an instance and returns a trap code
    Instance,
    /// One static instance, plain C functions, and a trap handler
    Direct,
}

#[derive(Clone, Copy, ValueEnum)]
enum Bounds {
    /// Exactly the standard's behaviour, by instructions
    Checked,
    /// The same on Linux, by guard pages and a signal handler
    Guard,
    /// For trusted code only
    None,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum TrapStack {
    /// Put its pointer back to where it was when the host made the call
    Restore,
    /// Leave its pointer where it is, as the standard has it
    Keep,
}

impl Code {
    /// The options that the flags give. `--features` is applied on top of `features`.
    pub fn options(&self, features: Features) -> Result<Options> {
        let target = self.target.map_or_else(Target::host, Ok)?;
        let options = Options::new(with_float_abi(target, self.float_abi)?)
            .features(features.changed_by(&self.features.join(","))?)
            .opt_level(self.level.into())
            .abi(match self.abi {
                Abi::Instance => planish::Abi::Instance,
                Abi::Direct => planish::Abi::Direct,
            })
            .bounds(match self.bounds {
                Some(Bounds::Checked) | None => planish::Bounds::Checked,
                Some(Bounds::Guard) => planish::Bounds::Guard,
                Some(Bounds::None) => planish::Bounds::None,
            })
            .fixed_r9(self.fixed_r9)
            .strict_align(self.strict_align)
            .trap_stack(match self.trap_stack {
                Some(TrapStack::Restore) | None => planish::TrapStack::Restore,
                Some(TrapStack::Keep) => planish::TrapStack::Keep,
            });
        let options = self.memory.into_iter().fold(options, Options::memory);
        let options = self.table.into_iter().fold(options, Options::table);
        let options = self.exnrefs.into_iter().fold(options, Options::exnrefs);
        let options = self.guest_stack.into_iter().fold(options, Options::guest_stack);
        let options = self.sparse.into_iter().fold(options, Options::sparse);
        let options = self.fuel.map(|units| units.unwrap_or(u64::MAX)).into_iter().fold(options, Options::fuel);
        let options = options.suspend(self.suspend).wasi(self.wasi);
        let options = self.link.iter().fold(options.linkable(self.linkable), Options::link);
        let options = options.debug(self.debug).instrument(self.instrument).verify_each(self.verify_each);
        let profile = self.use_profile.as_deref().map(files::read).transpose()?;
        let options = profile.into_iter().fold(options, Options::use_profile);
        let options = self.disable_pass.iter().fold(options, Options::disable_pass);
        Ok(self.stack_limit.into_iter().fold(options, Options::stack_limit))
    }

    /// Sets the target, unless `--target` was given.
    pub fn default_target(&mut self, target: Target) {
        self.target.get_or_insert(target);
    }

    /// Sets the action, unless `--trap-stack` was given.
    pub fn default_trap_stack(&mut self, action: TrapStack) {
        self.trap_stack.get_or_insert(action);
    }

    /// Uses guard pages on Linux, unless `--bounds` was given. That is safe here, since planish owns the process's
    /// signals.
    pub fn prefer_guard_pages(&mut self) {
        if self.target.is_none_or(Target::is_linux) {
            self.bounds.get_or_insert(Bounds::Guard);
        }
    }

    /// Leaves `--sparse` out of the options from now on.
    pub fn withhold_sparse(&mut self) {
        self.sparse = None;
    }

    pub fn room(&self) -> Capacity {
        Capacity { memory: self.memory, table: self.table, sparse: self.sparse }
    }
}

/// The flags of the commands that execute code.
#[derive(Args)]
#[command(next_help_heading = "Emulation")]
pub struct Emulation {
    /// Count a call as a hang after this long [default: 30 for wast, and never for run]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Leave the C sources, objects and image in this folder, with the commands that were run
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

impl Emulation {
    pub fn settings(&self, default_timeout: Option<u64>) -> Settings {
        let timeout = self.timeout.or(default_timeout).map(Duration::from_secs);
        Settings { timeout, keep: self.keep.clone(), watches_alignment: false }
    }
}
