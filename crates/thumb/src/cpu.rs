//! What a core can do.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    V7M,
    V7EM,
    V8MMain,
    V81MMain,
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
    /// Whether it has the DSP extension: `sxtab`, `smulbb`, `umaal` and their kin.
    pub dsp: bool,
    /// The unit that code may use: none under [`FloatAbi::Soft`].
    pub fpu: Fpu,
    pub float_abi: FloatAbi,
}
