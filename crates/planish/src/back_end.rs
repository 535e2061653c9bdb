//! The one place that names each back end.

use planish_aarch64::Aarch64;
use planish_ir::{PassControl, PassInfo, Program};
use planish_mach::{Compiled, Error, Options, compile, passes};
use planish_riscv::Riscv;
use planish_target::{Os, TargetSpec};
use planish_thumb::{Cpu, Thumb, Thumb1};
use planish_x64::X64;

#[derive(Clone, Copy)]
pub(crate) enum BackEnd {
    Thumb(Cpu),
    Riscv(planish_riscv::Cpu),
    Aarch64,
    X64,
}

impl BackEnd {
    pub fn spec(self) -> TargetSpec {
        match self {
            BackEnd::Thumb(cpu) => planish_thumb::spec(&cpu),
            BackEnd::Riscv(cpu) => planish_riscv::spec(cpu),
            BackEnd::Aarch64 => planish_aarch64::SPEC,
            BackEnd::X64 => planish_x64::SPEC,
        }
    }

    pub fn os(self) -> Os {
        match self {
            BackEnd::Thumb(_) | BackEnd::Riscv(_) => Os::BareMetal,
            BackEnd::Aarch64 => Os::Linux(planish_aarch64::LINUX),
            BackEnd::X64 => Os::Linux(planish_x64::LINUX),
        }
    }

    pub fn passes(self, options: Options) -> Vec<PassInfo> {
        match self {
            BackEnd::Thumb(cpu) if cpu.architecture.is_thumb1() => passes::<Thumb1>(options),
            BackEnd::Thumb(_) => passes::<Thumb>(options),
            BackEnd::Riscv(_) => passes::<Riscv>(options),
            BackEnd::Aarch64 => passes::<Aarch64>(options),
            BackEnd::X64 => passes::<X64>(options),
        }
    }

    pub fn compile(self, program: &mut Program, options: Options, control: &PassControl) -> Result<Compiled, Error> {
        match self {
            BackEnd::Thumb(cpu) if cpu.architecture.is_thumb1() => {
                compile(&Thumb1::new(program, cpu, options), program, options, control)
            }
            BackEnd::Thumb(cpu) => compile(&Thumb::new(program, cpu, options), program, options, control),
            BackEnd::Riscv(cpu) => compile(&Riscv::new(program, cpu, options), program, options, control),
            BackEnd::Aarch64 => compile(&Aarch64, program, options, control),
            BackEnd::X64 => compile(&X64::new(program), program, options, control),
        }
    }

    /// The core, if it is a Cortex-M. Only those have r9, and a record for `planish verify`.
    pub fn cortex_m(self) -> Option<Cpu> {
        if let BackEnd::Thumb(cpu) = self { Some(cpu) } else { None }
    }
}
