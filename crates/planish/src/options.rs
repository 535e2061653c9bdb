//! The options of a compile.

use std::collections::BTreeSet;
use std::sync::Arc;

use planish_ir::PassControl;

use crate::{Features, OptionError, PassLog, Progress, SigningKey, Target, image, pipeline};

const MOST_SPARSE_BYTES: u32 = 1 << 30;

/// Which passes run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OptLevel {
    /// `-O0`: only the required passes, for the shortest compile.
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
    /// The same behaviour, but faster, by 8 GiB of guard pages and a handler for `SIGSEGV`. Linux only, and only for a
    /// process whose signal handlers you control.
    Guard,
    /// For trusted code: an access out of bounds reaches the firmware's own memory.
    None,
}

/// What a trap does to the stack that a C or Rust guest keeps in its linear memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TrapStack {
    /// The stack pointer is restored to its value when the host made the call, so the abandoned frames do not leak.
    #[default]
    Restore,
    /// The stack pointer keeps its value, as the standard requires.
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
    /// A file that a firmware loads while it runs, with the loader that [`host`](crate::host) makes. Not for Linux.
    Image,
}

/// A target and the other options of a compile. Each method changes one default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) target: Target,
    pub(crate) name: String,
    pub(crate) opt_level: OptLevel,
    pub(crate) abi: Abi,
    pub(crate) bounds: Bounds,
    pub(crate) trap_stack: TrapStack,
    pub(crate) features: Features,
    pub(crate) memory: Option<u64>,
    pub(crate) table: Option<u32>,
    pub(crate) exnrefs: Option<u32>,
    pub(crate) stack_limit: u32,
    pub(crate) fixed_r9: bool,
    pub(crate) strict_align: bool,
    pub(crate) guest_stack: Option<u32>,
    pub(crate) sparse: Option<u32>,
    pub(crate) fuel: Option<u64>,
    pub(crate) suspend: bool,
    pub(crate) wasi: bool,
    pub(crate) links: BTreeSet<String>,
    pub(crate) linkable: bool,
    pub(crate) debug: bool,
    pub(crate) instrument: bool,
    pub(crate) profile: Option<Arc<[u8]>>,
    pub(crate) source_path: String,
    pub(crate) output: Output,
    pub(crate) host: Option<Arc<[u8]>>,
    pub(crate) key: Option<SigningKey>,
    pub(crate) certificate: bool,
    pub(crate) passes: PassControl,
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
            exnrefs: None,
            stack_limit: planish_wasm::Config::default_stack_limit(target.back_end().os()),
            fixed_r9: false,
            strict_align: target.is_strictly_aligned(),
            guest_stack: None,
            sparse: None,
            fuel: None,
            suspend: false,
            wasi: false,
            links: BTreeSet::new(),
            linkable: false,
            debug: false,
            instrument: false,
            profile: None,
            source_path: "module.wat".to_owned(),
            output: Output::default(),
            host: None,
            key: None,
            certificate: true,
            passes: PassControl::default(),
        }
    }

    /// The target that [`Options::new`] was given, as [`Options::strict_align`] has changed it.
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

    /// Reports the progress of each compile with these options through `progress`.
    pub fn progress(mut self, progress: &Progress) -> Options {
        self.passes.progress = progress.clone();
        self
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

    /// On bare metal, gives linear memory RAM only where it is written, so that a whole instance takes at most `bytes`.
    /// The memory keeps its declared size and can grow. A write that finds no RAM traps as out of memory.
    pub fn sparse(self, bytes: u32) -> Options {
        Options { sparse: Some(bytes), ..self }
    }

    /// Charges a unit of fuel for each call, each loop iteration and each 64 bytes of a copy or a fill, and lets the
    /// host stop a running guest. An instance has `initial` units until the host sets its fuel; `u64::MAX` never runs
    /// out.
    pub fn fuel(self, initial: u64) -> Options {
        Options { fuel: Some(initial), ..self }
    }

    /// Whether an import can say "not yet", and a call that is out of fuel can go on later. The instance then has room for
    /// the call's native frames. It needs [`Abi::Instance`]. The default is not to.
    pub fn suspend(self, suspend: bool) -> Options {
        Options { suspend, ..self }
    }

    /// Whether the object serves the module's imports of WASI preview 1 itself, and asks the host only for a few hooks,
    /// such as one that writes bytes. The guest has the standard streams and no files. The default is not to.
    pub fn wasi(self, wasi: bool) -> Options {
        Options { wasi, ..self }
    }

    /// Binds the functions that are imported from this module to other instances' exports, with no C in between. The host
    /// does that before it sets up an instance. Call it once for each such module. By default the host defines each import.
    pub fn link(mut self, module: impl Into<String>) -> Options {
        self.links.insert(module.into());
        self
    }

    /// Whether the imports that [`Options::link`] names can be bound to this module's exported functions. The default is not.
    pub fn linkable(self, linkable: bool) -> Options {
        Options { linkable, ..self }
    }

    /// Whether the object has DWARF line tables and unwind information, and an instance keeps the address of its last
    /// trap. The default is neither.
    pub fn debug(self, debug: bool) -> Options {
        Options { debug, ..self }
    }

    /// Whether the code counts its calls and branches, and the header gives the counts as a file for
    /// [`Options::use_profile`]. The default is not to.
    pub fn instrument(self, instrument: bool) -> Options {
        Options { instrument, ..self }
    }

    /// Compiles the code that a profile found hot for speed, and the rest for size, under [`OptLevel::Speed`] and
    /// [`OptLevel::Size`] alike. `file` has the profile's bytes. The compile fails unless it is one of the same module.
    pub fn use_profile(self, file: impl AsRef<[u8]>) -> Options {
        Options { profile: Some(file.as_ref().into()), ..self }
    }

    /// The input's path, by which DWARF names a module in the text format. The default is `module.wat`.
    pub fn source_path(self, source_path: impl Into<String>) -> Options {
        let source_path = source_path.into().replace('\0', "?");
        if source_path.is_empty() { self } else { Options { source_path, ..self } }
    }

    /// Elements reserved for each table, as room for `table.grow`. The default is the declared minimum, and on
    /// Linux 4096 more.
    pub fn table(self, elements: u32) -> Options {
        Options { table: Some(elements), ..self }
    }

    /// How many caught exceptions an instance can hold at once, to throw them again. One more traps. The default is 16, and
    /// on Linux 256.
    pub fn exnrefs(self, count: u32) -> Options {
        Options { exnrefs: Some(count), ..self }
    }

    /// Bytes of native stack that recursion may use before it traps. The default is 16 KiB. On Linux it is 512 KiB,
    /// and recursion traps sooner on a thread that has less.
    pub fn stack_limit(self, bytes: u32) -> Options {
        Options { stack_limit: bytes, ..self }
    }

    /// Whether Cortex-M code never touches r9, for firmware whose interrupt handlers rely on it. By default the guest
    /// uses r9, and the host's value is restored for imports and on return.
    pub fn fixed_r9(self, fixed_r9: bool) -> Options {
        Options { fixed_r9, ..self }
    }

    /// Whether Cortex-M code makes only aligned accesses, for an instance in Device memory or across the Kinetis SRAM
    /// boundary, and for firmware that sets `UNALIGN_TRP`. A guest's misaligned access still works. Code for RISC-V is
    /// always so.
    pub fn strict_align(self, strict_align: bool) -> Options {
        Options { strict_align, target: self.target.with_strict_align(strict_align), ..self }
    }

    /// The form of the code. The default is [`Output::Object`].
    pub fn output(self, output: Output) -> Options {
        Options { output, ..self }
    }

    /// Makes the compile of an image fail if the firmware of this description would refuse its imports or its exports.
    /// `description` is what [`host`](crate::host) was given. It changes nothing in the image.
    pub fn host(self, description: impl AsRef<[u8]>) -> Options {
        Options { host: Some(description.as_ref().into()), ..self }
    }

    /// Signs an image. By default it has no signature.
    pub fn sign(self, key: SigningKey) -> Options {
        Options { key: Some(key), ..self }
    }

    /// Whether an image carries its certificate of isolation, so that `planish check` or the device can check it. It does
    /// by default. The compile proves isolation either way.
    pub fn certificate(self, certificate: bool) -> Options {
        Options { certificate, ..self }
    }

    /// The names of the passes that run for this target and level, in the order of their first runs. They serve work on
    /// the compiler, and may change in any release.
    pub fn passes(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for pass in pipeline::passes(self.target, self.opt_level) {
            names.extend((!names.contains(&pass.name)).then_some(pass.name));
        }
        names
    }

    /// Skips every run of one of [`Options::passes`]. The compile fails if correct or safe code requires that pass.
    pub fn disable_pass(mut self, pass: impl Into<String>) -> Options {
        self.passes.disabled.insert(pass.into());
        self
    }

    /// Whether the code is verified after every pass, so that an error names the pass that broke it.
    pub fn verify_each(mut self, verify_each: bool) -> Options {
        self.passes.verifies_each = verify_each;
        self
    }

    /// Adds the time of each pass to `log`, for each compile with these options.
    pub fn pass_log(mut self, log: &PassLog) -> Options {
        self.passes.log = Some(log.clone());
        self
    }

    /// Adds the code after each run of one of [`Options::passes`] to the log given to [`Options::pass_log`].
    pub fn print_after(mut self, pass: impl Into<String>) -> Options {
        self.passes.printed.insert(pass.into());
        self
    }

    /// Refuses options and pass names that the target does not have, and the disabling of a required pass.
    pub(crate) fn check(&self) -> Result<(), OptionError> {
        let target = self.target;
        let refuse = |flag, whose| Err(OptionError(format!("{flag} is for the {whose} targets, not for {target}")));
        if self.fixed_r9 && target.back_end().cortex_m().is_none() {
            return refuse("--fixed-r9", "Cortex-M");
        }
        if self.strict_align && target.is_linux() {
            return refuse("--strict-align", "bare-metal");
        }
        if self.bounds == Bounds::Guard && !target.is_linux() {
            return refuse("--bounds guard", "Linux");
        }
        if self.suspend && self.abi == Abi::Direct {
            return Err(OptionError("--suspend excludes --abi direct, whose functions return no code".to_owned()));
        }
        if self.exnrefs == Some(0) {
            return Err(OptionError("--exnrefs takes at least 1".to_owned()));
        }
        if self.output == Output::Image && (self.linkable || !self.links.is_empty()) {
            return Err(OptionError("--link and --linkable are for objects: an image shares no functions".to_owned()));
        }
        self.check_sparse()?;
        image::check_options(self)?;
        for name in self.passes.disabled.iter().chain(&self.passes.printed) {
            let mut passes =
                [OptLevel::Speed, OptLevel::Size].into_iter().flat_map(|level| pipeline::passes(target, level));
            let Some(pass) = passes.find(|pass| pass.name == name) else {
                return Err(OptionError(format!(
                    "{target} has no pass {name:?}; `planish passes -t {target}` lists them"
                )));
            };
            if pass.is_required && self.passes.disabled.contains(name) {
                return Err(OptionError(format!(
                    "the pass {name} cannot be disabled: right and safe code rests on it"
                )));
            }
        }
        Ok(())
    }

    fn check_sparse(&self) -> Result<(), OptionError> {
        let (Some(bytes), target) = (self.sparse, self.target) else { return Ok(()) };
        let why = if target.is_linux() {
            format!("is for the bare-metal targets, not for {target}, where memory takes RAM only where it is used")
        } else if self.memory.is_some() {
            "excludes --memory: a sparse memory has its declared size, and grows without reserved room".to_owned()
        } else if self.guest_stack.is_some() {
            "excludes --guest-stack: only what is written of the guest's stack takes RAM".to_owned()
        } else if self.bounds == Bounds::None {
            "excludes --bounds none: finding an address in a sparse memory is its bounds check".to_owned()
        } else if bytes > MOST_SPARSE_BYTES {
            "takes at most 1 GiB".to_owned()
        } else {
            return Ok(());
        };
        Err(OptionError(format!("--sparse {why}")))
    }
}
