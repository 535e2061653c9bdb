//! The cores that planish compiles for, and their names.

use std::fmt;
use std::str::FromStr;

use planish_thumb::{Architecture, Cpu, Fpu};

use crate::OptionError;
use crate::back_end::BackEnd;

/// How floats are computed and passed, as in gcc's `-mfloat-abi` for Arm. On RISC-V the first two are `ilp32`, and the
/// last is `ilp32f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FloatAbi {
    /// The FPU is never touched.
    Soft,
    /// The FPU computes, and C passes floats in core registers.
    SoftFp,
    /// The FPU computes, and C passes floats in its registers.
    Hard,
}

impl fmt::Display for FloatAbi {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            FloatAbi::Soft => "soft",
            FloatAbi::SoftFp => "softfp",
            FloatAbi::Hard => "hard",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    /// `cpu` is as gcc's `-mcpu`.
    CortexM {
        cpu: &'static str,
        architecture: Architecture,
        dsp: bool,
        fpu: Fpu,
    },
    /// RV32IMC, and perhaps the A and F extensions.
    Rv32 {
        has_atomics: bool,
        has_fpu: bool,
    },
    Aarch64Linux,
    X64Linux,
}

#[derive(Debug, PartialEq, Eq)]
struct Core {
    name: &'static str,
    family: Family,
    description: &'static str,
    /// The Rust triples whose minimum core this is.
    triples: &'static [(&'static str, FloatAbi)],
}

static CORES: [Core; 15] = [
    Core {
        name: "cortex-m0",
        family: Family::CortexM { cpu: "cortex-m0", architecture: Architecture::V6M, dsp: false, fpu: Fpu::None },
        description: "Armv6-M, also for the Cortex-M0+",
        triples: &[("thumbv6m-none-eabi", FloatAbi::Soft)],
    },
    Core {
        name: "cortex-m23",
        family: Family::CortexM { cpu: "cortex-m23", architecture: Architecture::V8MBase, dsp: false, fpu: Fpu::None },
        description: "Armv8-M Baseline",
        triples: &[("thumbv8m.base-none-eabi", FloatAbi::Soft)],
    },
    Core {
        name: "cortex-m3",
        family: Family::CortexM { cpu: "cortex-m3", architecture: Architecture::V7M, dsp: false, fpu: Fpu::None },
        description: "Armv7-M, no FPU",
        triples: &[("thumbv7m-none-eabi", FloatAbi::Soft)],
    },
    Core {
        name: "cortex-m4",
        family: Family::CortexM { cpu: "cortex-m4", architecture: Architecture::V7EM, dsp: true, fpu: Fpu::None },
        description: "Armv7E-M, no FPU",
        triples: &[("thumbv7em-none-eabi", FloatAbi::Soft)],
    },
    Core {
        name: "cortex-m4f",
        family: Family::CortexM { cpu: "cortex-m4", architecture: Architecture::V7EM, dsp: true, fpu: Fpu::V4Single },
        description: "Armv7E-M, single-precision FPU",
        triples: &[("thumbv7em-none-eabihf", FloatAbi::Hard)],
    },
    Core {
        name: "cortex-m7",
        family: Family::CortexM { cpu: "cortex-m7", architecture: Architecture::V7EM, dsp: true, fpu: Fpu::V5Single },
        description: "Armv7E-M, single-precision FPU",
        triples: &[],
    },
    Core {
        name: "cortex-m7dp",
        family: Family::CortexM { cpu: "cortex-m7", architecture: Architecture::V7EM, dsp: true, fpu: Fpu::V5Double },
        description: "Armv7E-M, double-precision FPU",
        triples: &[],
    },
    // The DSP extension is an option of the Cortex-M33. gcc and clang assume it, and Rust's triples do not.
    Core {
        name: "cortex-m33",
        family: Family::CortexM {
            cpu: "cortex-m33",
            architecture: Architecture::V8MMain,
            dsp: true,
            fpu: Fpu::V5Single,
        },
        description: "Armv8-M Mainline with DSP, single-precision FPU",
        triples: &[],
    },
    Core {
        name: "cortex-m33-nodsp",
        family: Family::CortexM {
            cpu: "cortex-m33",
            architecture: Architecture::V8MMain,
            dsp: false,
            fpu: Fpu::V5Single,
        },
        description: "Armv8-M Mainline, no DSP, single-precision FPU",
        triples: &[("thumbv8m.main-none-eabi", FloatAbi::Soft), ("thumbv8m.main-none-eabihf", FloatAbi::Hard)],
    },
    Core {
        name: "cortex-m55",
        family: Family::CortexM {
            cpu: "cortex-m55",
            architecture: Architecture::V81MMain,
            dsp: true,
            fpu: Fpu::V5Double,
        },
        description: "Armv8.1-M Mainline, double-precision FPU",
        triples: &[],
    },
    Core {
        name: "rv32imc",
        family: Family::Rv32 { has_atomics: false, has_fpu: false },
        description: "RISC-V 32, no FPU",
        triples: &[("riscv32imc-unknown-none-elf", FloatAbi::Soft), ("riscv32imc-esp-espidf", FloatAbi::Soft)],
    },
    Core {
        name: "rv32imac",
        family: Family::Rv32 { has_atomics: true, has_fpu: false },
        description: "RISC-V 32 with atomics, no FPU",
        triples: &[("riscv32imac-unknown-none-elf", FloatAbi::Soft), ("riscv32imac-esp-espidf", FloatAbi::Soft)],
    },
    Core {
        name: "rv32imafc",
        family: Family::Rv32 { has_atomics: true, has_fpu: true },
        description: "RISC-V 32 with atomics, single-precision FPU",
        triples: &[("riscv32imafc-unknown-none-elf", FloatAbi::Hard), ("riscv32imafc-esp-espidf", FloatAbi::Hard)],
    },
    Core {
        name: "aarch64-linux",
        family: Family::Aarch64Linux,
        description: "Armv8.0-A, Linux",
        triples: &[("aarch64-unknown-linux-gnu", FloatAbi::Hard), ("aarch64-unknown-linux-musl", FloatAbi::Hard)],
    },
    Core {
        name: "x86_64-linux",
        family: Family::X64Linux,
        description: "x86-64-v3, Linux",
        triples: &[("x86_64-unknown-linux-gnu", FloatAbi::Hard), ("x86_64-unknown-linux-musl", FloatAbi::Hard)],
    },
];

impl Core {
    fn has_fpu(&self) -> bool {
        !matches!(self.family, Family::CortexM { fpu: Fpu::None, .. } | Family::Rv32 { has_fpu: false, .. })
    }
}

/// A core and a float ABI. Parse one from a name such as `cortex-m4f`, or from a Rust target triple.
///
/// ```
/// use planish::{FloatAbi, Target};
///
/// let target: Target = "thumbv7em-none-eabihf".parse()?;
/// assert_eq!((target.name(), target.float_abi()), ("cortex-m4f", FloatAbi::Hard));
/// # Ok::<(), planish::OptionError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    core: &'static Core,
    float_abi: FloatAbi,
    /// Whether a Cortex-M is denied its unaligned accesses.
    strict_align: bool,
}

impl Target {
    /// Every target, with its default float ABI: hard if it has an FPU.
    pub fn all() -> impl Iterator<Item = Target> {
        let default_abi = |core: &Core| if core.has_fpu() { FloatAbi::Hard } else { FloatAbi::Soft };
        CORES.iter().map(move |core| Target { core, float_abi: default_abi(core), strict_align: false })
    }

    /// The machine that planish runs on, if it can compile for it.
    pub fn host() -> Result<Target, OptionError> {
        let name = format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS);
        name.parse().map_err(|_| refuse(format!("a target must be named, as planish does not compile for {name}")))
    }

    /// Whether the code runs under Linux, and not in a firmware.
    pub fn is_linux(self) -> bool {
        self.back_end().os().is_linux()
    }

    /// Whether the core is a Cortex-M0 or M23, which has hardly any of Thumb-2.
    pub fn is_thumb1(self) -> bool {
        matches!(self.core.family, Family::CortexM { architecture, .. } if architecture.is_thumb1())
    }

    /// Whether the core is a RISC-V.
    pub fn is_riscv(self) -> bool {
        matches!(self.core.family, Family::Rv32 { .. })
    }

    /// The core's name, whichever alias it was parsed from.
    pub fn name(self) -> &'static str {
        self.core.name
    }

    /// The architecture and the FPU, in a few words for people.
    pub fn description(self) -> &'static str {
        self.core.description
    }

    /// The Rust target triples that name this core. Each has a float ABI of its own.
    pub fn aliases(self) -> impl Iterator<Item = &'static str> {
        self.core.triples.iter().map(|&(triple, _)| triple)
    }

    /// How floats are computed and passed.
    pub fn float_abi(self) -> FloatAbi {
        self.float_abi
    }

    /// The same core with another float ABI. A core with no FPU has only [`FloatAbi::Soft`], and Linux
    /// only [`FloatAbi::Hard`].
    pub fn with_float_abi(self, float_abi: FloatAbi) -> Result<Target, OptionError> {
        if self.is_linux() && float_abi != FloatAbi::Hard {
            return Err(OptionError(format!("the float ABI of {self} is hard and cannot be {float_abi}")));
        }
        if !self.core.has_fpu() && float_abi != FloatAbi::Soft {
            return Err(OptionError(format!("{self} has no FPU, so its float ABI is soft and cannot be {float_abi}")));
        }
        Ok(Target { float_abi, ..self })
    }

    /// Whether every access that the code makes is aligned. That is always so on RISC-V.
    pub fn is_strictly_aligned(self) -> bool {
        self.back_end().spec().memory.unaligned.is_strict()
    }

    /// See [`crate::Options::strict_align`].
    pub(crate) fn with_strict_align(self, strict_align: bool) -> Target {
        Target { strict_align: strict_align && self.back_end().cortex_m().is_some() && !self.is_thumb1(), ..self }
    }

    /// The flags that make gcc or clang compile C that links with this target's objects.
    pub fn c_flags(self) -> Vec<String> {
        if let BackEnd::Riscv(cpu) = self.back_end() {
            let extensions = [(cpu.has_atomics, "a"), (cpu.has_fpu(), "f")].map(|(has, it)| if has { it } else { "" });
            let abi = if self.float_abi == FloatAbi::Hard { "ilp32f" } else { "ilp32" };
            return vec![format!("-march=rv32im{}c", extensions.concat()), format!("-mabi={abi}")];
        }
        let BackEnd::Thumb(cpu) = self.back_end() else { return Vec::new() };
        let fpu = match cpu.fpu {
            Fpu::None => None,
            Fpu::V4Single => Some("fpv4-sp-d16"),
            Fpu::V5Single => Some("fpv5-sp-d16"),
            Fpu::V5Double => Some("fpv5-d16"),
        };
        let dsp = if cpu.architecture == Architecture::V8MMain && !cpu.dsp { "+nodsp" } else { "" };
        let always =
            ["-mthumb".to_owned(), format!("-mcpu={}{dsp}", cpu.name), format!("-mfloat-abi={}", self.float_abi)];
        let strict = self.strict_align.then(|| "-mno-unaligned-access".to_owned());
        always.into_iter().chain(fpu.map(|fpu| format!("-mfpu={fpu}"))).chain(strict).collect()
    }

    pub(crate) fn back_end(self) -> BackEnd {
        let (name, architecture, dsp, fpu) = match self.core.family {
            Family::CortexM { cpu, architecture, dsp, fpu } => (cpu, architecture, dsp, fpu),
            Family::Rv32 { has_atomics, .. } => {
                let float_abi = match self.float_abi {
                    FloatAbi::Soft => planish_riscv::FloatAbi::Soft,
                    FloatAbi::SoftFp => planish_riscv::FloatAbi::SoftFp,
                    FloatAbi::Hard => planish_riscv::FloatAbi::Hard,
                };
                return BackEnd::Riscv(planish_riscv::Cpu { has_atomics, float_abi });
            }
            Family::Aarch64Linux => return BackEnd::Aarch64,
            Family::X64Linux => return BackEnd::X64,
        };
        let (fpu, float_abi) = match self.float_abi {
            FloatAbi::Soft => (Fpu::None, planish_thumb::FloatAbi::Soft),
            FloatAbi::SoftFp => (fpu, planish_thumb::FloatAbi::SoftFp),
            FloatAbi::Hard => (fpu, planish_thumb::FloatAbi::Hard),
        };
        BackEnd::Thumb(Cpu {
            name,
            architecture,
            dsp,
            fpu,
            float_abi,
            strict_align: self.strict_align || architecture.is_thumb1(),
        })
    }
}

impl FromStr for Target {
    type Err = OptionError;

    fn from_str(name: &str) -> Result<Target, OptionError> {
        for target in Target::all() {
            if target.name() == name {
                return Ok(target);
            }
            if let Some(&(_, float_abi)) = target.core.triples.iter().find(|(triple, _)| *triple == name) {
                return target.with_float_abi(float_abi);
            }
        }
        Err(refuse(format!("the target {name:?} is not supported")))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

fn refuse(why: String) -> OptionError {
    let names: Vec<_> = Target::all().map(Target::name).collect();
    OptionError(format!("{why}; the targets are {}", names.join(", ")))
}
