//! What a core can do.

use planish_object::arm;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    V6M,
    V8MBase,
    V7M,
    V7EM,
    V8MMain,
    V81MMain,
}

impl Architecture {
    /// Whether it has no `it`, and hardly any instruction of 32 bits.
    pub fn is_thumb1(self) -> bool {
        matches!(self, Architecture::V6M | Architecture::V8MBase)
    }

    /// Whether it has `b.w`, and with that `cbz`.
    pub fn has_long_jumps(self) -> bool {
        self != Architecture::V6M
    }

    pub fn divides(self) -> bool {
        self != Architecture::V6M
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fpu {
    None,
    V4Single,
    V5Single,
    V5Double,
}

/// As gcc's `-mfloat-abi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatAbi {
    Soft,
    SoftFp,
    Hard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// As gcc's `-mcpu`.
    pub name: &'static str,
    pub architecture: Architecture,
    /// Whether the core has the DSP extension, such as `sxtab`, `smulbb` and `umaal`.
    pub dsp: bool,
    /// The unit that code may use: none under [`FloatAbi::Soft`].
    pub fpu: Fpu,
    pub float_abi: FloatAbi,
    /// Whether every access must be aligned.
    pub strict_align: bool,
}

impl Cpu {
    /// The core as the object's build attributes describe it.
    pub(crate) fn arm_target(&self) -> arm::Target {
        let architecture = match self.architecture {
            Architecture::V6M => arm::Architecture::V6M,
            Architecture::V8MBase => arm::Architecture::V8MBase,
            Architecture::V7M => arm::Architecture::V7M,
            Architecture::V7EM => arm::Architecture::V7EM,
            Architecture::V8MMain => arm::Architecture::V8MMain,
            Architecture::V81MMain => arm::Architecture::V81MMain,
        };
        let fpu = match self.fpu {
            Fpu::None => None,
            Fpu::V4Single => Some(arm::Fpu::V4Single),
            Fpu::V5Single => Some(arm::Fpu::V5Single),
            Fpu::V5Double => Some(arm::Fpu::V5Double),
        };
        let float_arguments = self.float_abi == FloatAbi::Hard;
        arm::Target {
            cpu_name: self.name.into(),
            architecture,
            dsp: self.dsp,
            fpu,
            float_arguments,
            unaligned_access: !self.strict_align,
        }
    }
}
