//! All that images need to know of an instruction set, besides its [`planish_boundary::Port`].

use planish_image::flag;
use planish_image::isa::{self, riscv, thumb};
use planish_object::RelocationKind;
use planish_thumb::{Architecture, Fpu};

use crate::back_end::BackEnd;
use crate::{FloatAbi, OptionError, Target};

/// Evaluates an expression with a type alias for the lifter of one of [`planish_image::isa`]. Gives `None` for any other.
macro_rules! with_port {
    ($isa:expr, $port:ident => $body:expr) => {
        match $isa {
            planish_image::isa::THUMB => {
                type $port = planish_check::thumb::Thumb;
                Some($body)
            }
            planish_image::isa::RISCV => {
                type $port = planish_check::riscv::Riscv;
                Some($body)
            }
            _ => None,
        }
    };
}
pub(crate) use with_port;

/// A target as an image's header states it.
#[derive(Clone, Copy)]
pub struct Core {
    pub isa: u8,
    pub features: u32,
    /// [`flag::HARD_FLOAT`], or 0.
    pub flags: u32,
    /// What [`RelocationKind::fill`] is to the instruction set.
    pub fill: fn(RelocationKind, u32, i64) -> Option<u32>,
}

pub fn bits(all: &[(bool, u32)]) -> u32 {
    all.iter().filter(|(holds, _)| *holds).fold(0, |bits, (_, bit)| bits | bit)
}

impl Core {
    pub fn of(target: Target) -> Result<Core, OptionError> {
        let flags = bits(&[(target.float_abi() == FloatAbi::Hard, flag::HARD_FLOAT)]);
        match target.back_end() {
            BackEnd::Thumb(cpu) => {
                let features = bits(&[
                    (cpu.architecture != Architecture::V6M, thumb::BASELINE),
                    (!cpu.architecture.is_thumb1(), thumb::MAINLINE),
                    (!cpu.strict_align, thumb::UNALIGNED),
                    (cpu.dsp, thumb::DSP),
                    (cpu.fpu >= Fpu::V4Single, thumb::FPV4),
                    (cpu.fpu >= Fpu::V5Single, thumb::FPV5),
                    (cpu.fpu == Fpu::V5Double, thumb::DOUBLE),
                    (matches!(cpu.architecture, Architecture::V8MMain | Architecture::V81MMain), thumb::V8),
                    (cpu.architecture == Architecture::V81MMain, thumb::V8_1),
                ]);
                Ok(Core { isa: isa::THUMB, features, flags, fill: planish_thumb::emit::fill })
            }
            BackEnd::Riscv(cpu) => {
                let features = bits(&[(cpu.float_abi != planish_riscv::FloatAbi::Soft, riscv::F)]);
                Ok(Core { isa: isa::RISCV, features, flags, fill: RelocationKind::fill })
            }
            _ => Err(OptionError(format!("images are for the Cortex-M and RISC-V targets, not for {target}"))),
        }
    }
}
