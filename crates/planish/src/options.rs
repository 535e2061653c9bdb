//! What shapes a compile.

use std::collections::BTreeMap;

use planish_thumb::Fpu;
use planish_wasm::{Architecture, Config, FloatModes};

use crate::target::BackEnd;
use crate::{Features, FloatAbi, OptionError, Target};

/// Which passes run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OptLevel {
    /// `-O0`: as few as will do.
    None,
    /// `-O2`: the fastest code.
    #[default]
    Speed,
    /// `-Os`: the smallest code.
    Size,
}

/// How C calls the module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Abi {
    /// Every function takes an instance, which holds all state, and returns a trap code.
    #[default]
    Instance,
    /// One static instance. Exports and imports are plain C functions, and a trap calls a handler.
    Direct,
}

/// Whether accesses to linear memory are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bounds {
    /// Exactly the standard's behaviour, by instructions.
    #[default]
    Checked,
    /// The same behaviour on Linux, and faster, by 8 GiB of guard pages and a handler for `SIGSEGV`. It is for a
    /// process whose signals are yours to arrange.
    Guard,
    /// For trusted code: an access out of bounds reaches the firmware's own memory.
    None,
}

/// What a trap does to the stack that a C or Rust guest keeps in its linear memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TrapStack {
    /// Its pointer gets the value that it had when the host made the call, so no frame is lost.
    #[default]
    Restore,
    /// Its pointer stays where it was, as the standard has it.
    Keep,
}

/// The form of [`Artifacts::code`](crate::Artifacts::code).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Output {
    /// A relocatable ELF object.
    #[default]
    Object,
    /// The machine code as text.
    Assembly,
    /// The optimized SSA form as text. Its syntax may change in any release.
    Ir,
}

/// A target, and everything else that shapes a compile. Each method changes one default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) target: Target,
    pub(crate) name: String,
    pub(crate) opt_level: OptLevel,
    pub(crate) abi: Abi,
    pub(crate) bounds: Bounds,
    trap_stack: TrapStack,
    pub(crate) features: Features,
    pub(crate) memory: Option<u64>,
    pub(crate) table: Option<u32>,
    pub(crate) stack_limit: u32,
    pub(crate) fixed_r9: bool,
    guest_stack: Option<u32>,
    fuel: Option<u64>,
    pub(crate) debug: bool,
    locates_traps: bool,
    pub(crate) measures_usage: bool,
    pub(crate) source_path: String,
    pub(crate) output: Output,
    boxed_calls: bool,
    pub(crate) progress: Option<crate::Progress>,
    pub(crate) keep_software_halves: bool,
}

impl Options {
    /// The defaults for a target.
    pub fn new(target: Target) -> Options {
        Options {
            target,
            name: "app".to_owned(),
            opt_level: OptLevel::default(),
            abi: Abi::default(),
            bounds: Bounds::default(),
            trap_stack: TrapStack::default(),
            features: Features::default(),
            memory: None,
            table: None,
            stack_limit: front_end_defaults(target, "app").stack_limit,
            fixed_r9: false,
            guest_stack: None,
            fuel: None,
            debug: false,
            locates_traps: false,
            measures_usage: false,
            source_path: "module.wat".to_owned(),
            output: Output::default(),
            boxed_calls: false,
            progress: None,
            keep_software_halves: false,
        }
    }

    /// The target that [`Options::new`] was given.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The prefix of every symbol: a C identifier. The default is `app`.
    pub fn name(self, name: impl Into<String>) -> Options {
        Options { name: name.into(), ..self }
    }

    /// Which passes run. The default is [`OptLevel::Speed`].
    pub fn opt_level(self, opt_level: OptLevel) -> Options {
        Options { opt_level, ..self }
    }

    /// Has each compile with these options show in `progress` how far it has come.
    pub fn progress(self, progress: &crate::Progress) -> Options {
        Options { progress: Some(progress.clone()), ..self }
    }

    /// Leaves software conversions of half-floats as they are, so that the benchmark can measure their rewriting.
    #[doc(hidden)]
    pub fn keep_software_halves(self, keep_software_halves: bool) -> Options {
        Options { keep_software_halves, ..self }
    }

    /// How C calls the module. The default is [`Abi::Instance`].
    pub fn abi(self, abi: Abi) -> Options {
        Options { abi, ..self }
    }

    /// Whether accesses to linear memory are checked. They are by default.
    pub fn bounds(self, bounds: Bounds) -> Options {
        Options { bounds, ..self }
    }

    /// What a trap does to the guest's own stack. The default is [`TrapStack::Restore`].
    pub fn trap_stack(self, trap_stack: TrapStack) -> Options {
        Options { trap_stack, ..self }
    }

    /// The proposals that the module may use. The default is all that are supported.
    pub fn features(self, features: Features) -> Options {
        Options { features, ..self }
    }

    /// Bytes of RAM reserved for each linear memory. The default is the declared minimum, and on Linux the declared
    /// maximum up to 64 GiB, whose pages take RAM only once they are used.
    ///
    /// More is room for `memory.grow`. With less, `memory.size` stays as declared, growth fails, and
    /// addresses that do not fit trap.
    pub fn memory(self, bytes: u64) -> Options {
        Options { memory: Some(bytes), ..self }
    }

    /// Keeps only the top `bytes` of a guest's stack that lies below its data, as Rust's does. Lower addresses take no
    /// RAM and trap, and [`Options::memory`] counts from the lowest that is kept.
    pub fn guest_stack(self, bytes: u32) -> Options {
        Options { guest_stack: Some(bytes), ..self }
    }

    /// Makes each call, each trip of a loop and each 64 bytes of a copy or a fill take a unit of fuel, and lets the host
    /// stop a running guest. An instance has `initial` units until the host gives it others; `u64::MAX` never runs out.
    pub fn fuel(self, initial: u64) -> Options {
        Options { fuel: Some(initial), ..self }
    }

    /// Whether the object has DWARF line tables and unwind information, and an instance keeps the address of its last
    /// trap. The default is neither.
    pub fn debug(self, debug: bool) -> Options {
        Options { debug, ..self }
    }

    /// The input's path, by which DWARF names a module in the text format.
    #[doc(hidden)]
    pub fn source_path(self, source_path: String) -> Options {
        let source_path = source_path.replace('\0', "?");
        if source_path.is_empty() { self } else { Options { source_path, ..self } }
    }

    /// Makes the code that [`Options::debug`] does, but no DWARF, for `planish run`. Under [`Options::guest_stack`]
    /// it also tells an overflow of that stack from other accesses out of bounds.
    #[doc(hidden)]
    pub fn locate_traps(self) -> Options {
        Options { locates_traps: true, ..self }
    }

    pub(crate) fn locates_traps(&self) -> bool {
        self.locates_traps || self.debug
    }

    /// Gathers what `planish report` shows. The code is the same.
    #[doc(hidden)]
    pub fn measure_usage(self) -> Options {
        Options { measures_usage: true, ..self }
    }

    /// Elements reserved for each table, as room for `table.grow`. The default is the declared minimum, and on
    /// Linux 4096 more.
    pub fn table(self, elements: u32) -> Options {
        Options { table: Some(elements), ..self }
    }

    /// Bytes of native stack that recursion may use before it traps. The default is 16 KiB. On Linux it is 512 KiB,
    /// and recursion traps sooner on a thread that has less.
    pub fn stack_limit(self, bytes: u32) -> Options {
        Options { stack_limit: bytes, ..self }
    }

    /// Whether Cortex-M code never touches r9, for firmware whose interrupt handlers rely on it. By default the guest
    /// uses r9, and only imports and the caller get the host's.
    pub fn fixed_r9(self, fixed_r9: bool) -> Options {
        Options { fixed_r9, ..self }
    }

    /// The form of the code. The default is [`Output::Object`].
    pub fn output(self, output: Output) -> Options {
        Options { output, ..self }
    }

    /// Passes every call into and out of the module through slots, for planish's own loader. The header does not
    /// describe such an object.
    #[doc(hidden)]
    pub fn boxed_calls(self) -> Options {
        Options { boxed_calls: true, ..self }
    }

    /// The flags of the command line that give these options, as an object records them. For planish's own tools.
    #[doc(hidden)]
    pub fn flags(&self) -> BTreeMap<String, String> {
        // Every option is named, so that a new one cannot be left out: `verify` attempts nothing under a flag that
        // it does not know.
        let Options {
            target,
            name,
            opt_level,
            abi,
            bounds,
            trap_stack,
            features,
            memory,
            table,
            stack_limit,
            fixed_r9,
            guest_stack,
            fuel,
            debug: _,
            locates_traps: _,
            measures_usage: _,
            source_path: _,
            output: _,
            boxed_calls,
            progress: _,
            keep_software_halves: _,
        } = self;
        let level = match opt_level {
            OptLevel::None => "0",
            OptLevel::Speed => "2",
            OptLevel::Size => "s",
        };
        let flags = [
            ("target", Some(target.to_string())),
            ("float-abi", Some(target.float_abi().to_string())),
            ("name", Some(name.clone())),
            ("O", Some(level.to_owned())),
            ("abi", Some(format!("{abi:?}").to_lowercase())),
            ("bounds", Some(format!("{bounds:?}").to_lowercase())),
            ("trap-stack", Some(format!("{trap_stack:?}").to_lowercase())),
            ("features", Some(features.names().collect::<Vec<_>>().join(","))),
            ("memory", memory.map(|bytes| bytes.to_string())),
            ("table", table.map(|elements| elements.to_string())),
            ("stack-limit", Some(stack_limit.to_string())),
            ("fixed-r9", fixed_r9.then(String::new)),
            ("guest-stack", guest_stack.map(|bytes| bytes.to_string())),
            ("fuel", fuel.map(|units| units.to_string())),
            ("g", self.locates_traps().then(String::new)),
            ("boxed-calls", boxed_calls.then(String::new)),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some((flag.to_owned(), value?))).collect()
    }

    /// Refuses what the target does not have.
    pub(crate) fn check(&self) -> Result<(), OptionError> {
        let refuse =
            |flag, whose| Err(OptionError(format!("{flag} is for the {whose} targets, not for {}", self.target)));
        match self.target.is_linux() {
            true if self.fixed_r9 => refuse("--fixed-r9", "Cortex-M"),
            false if self.bounds == Bounds::Guard => refuse("--bounds guard", "Linux"),
            true | false => Ok(()),
        }
    }

    pub(crate) fn front_end(&self) -> Config {
        Config {
            abi: match self.abi {
                Abi::Instance => planish_wasm::Abi::Instance,
                Abi::Direct => planish_wasm::Abi::Direct,
            },
            bounds: match self.bounds {
                Bounds::Checked => planish_wasm::Bounds::Checked,
                Bounds::Guard => planish_wasm::Bounds::Guard,
                Bounds::None => planish_wasm::Bounds::None,
            },
            trap_stack: match self.trap_stack {
                TrapStack::Restore => planish_wasm::TrapStack::Restore,
                TrapStack::Keep => planish_wasm::TrapStack::Keep,
            },
            memory: self.memory,
            table: self.table,
            stack_limit: self.stack_limit,
            guest_stack: self.guest_stack,
            fuel: self.fuel,
            origins: self.locates_traps() || self.measures_usage || self.output == Output::Assembly,
            locates_traps: self.locates_traps(),
            explains_cut_stack: self.locates_traps && self.bounds != Bounds::None,
            advises: self.measures_usage,
            features: self.features.0,
            boxed_calls: self.boxed_calls,
            ..front_end_defaults(self.target, &self.name)
        }
    }
}

fn front_end_defaults(target: Target, name: &str) -> Config {
    match target.back_end() {
        BackEnd::Thumb(cpu) => Config {
            hard_float: target.float_abi() == FloatAbi::Hard,
            float_modes: (cpu.fpu != Fpu::None).then_some(FloatModes::FPSCR),
            ..Config::new(name)
        },
        BackEnd::Aarch64 => Config::linux(name, Architecture::Aarch64),
        BackEnd::X64 => Config::linux(name, Architecture::X64),
    }
}
