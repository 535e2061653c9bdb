//! Build attributes, from which a linker tells whether Arm objects fit together. The numbers are those of the
//! "Addenda to, and Errata in, the ABI for the Arm Architecture".

/// The values are those of `Tag_CPU_arch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    V7M = 10,
    /// With `svc`, as every Cortex-M0 has it.
    V6M = 12,
    V7EM = 13,
    V8MBase = 16,
    V8MMain = 17,
    V81MMain = 21,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fpu {
    V4Single,
    V5Single,
    V5Double,
}

/// What the code needs of the core and of its callers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub cpu_name: String,
    pub architecture: Architecture,
    pub dsp: bool,
    pub fpu: Option<Fpu>,
    /// Whether C functions take floats in the FPU's registers.
    pub float_arguments: bool,
    pub unaligned_access: bool,
}

const FILE: u8 = 1;
const CPU_NAME: u8 = 5;
const CPU_ARCH: u8 = 6;
const CPU_ARCH_PROFILE: u8 = 7;
const THUMB_ISA_USE: u8 = 9;
const FP_ARCH: u8 = 10;
const ABI_FP_DENORMAL: u8 = 20;
const ABI_FP_NUMBER_MODEL: u8 = 23;
const ABI_ALIGN_NEEDED: u8 = 24;
const ABI_ALIGN_PRESERVED: u8 = 25;
const ABI_HARD_FP_USE: u8 = 27;
const ABI_VFP_ARGS: u8 = 28;
const CPU_UNALIGNED_ACCESS: u8 = 34;
const DSP_EXTENSION: u8 = 46;

impl Target {
    /// Each numeric tag that is not zero, with its value. The sizes of enums and of `wchar_t` stay zero, for
    /// "not used", so that the object links with C code that has made either choice.
    pub fn attributes(&self) -> impl Iterator<Item = (u8, u8)> + use<> {
        let v8 = matches!(self.architecture, Architecture::V8MBase | Architecture::V8MMain | Architecture::V81MMain);
        let (fp_arch, single_only) = match self.fpu {
            None => (0, false),
            Some(Fpu::V4Single) => (6, true),
            Some(Fpu::V5Single) => (8, true),
            Some(Fpu::V5Double) => (8, false),
        };
        let attributes = [
            (CPU_ARCH, self.architecture as u8),
            (CPU_ARCH_PROFILE, b'M'),
            // Thumb-1, Thumb-2, or whatever the architecture has.
            (THUMB_ISA_USE, if v8 { 3 } else { 2 - u8::from(self.architecture == Architecture::V6M) }),
            (FP_ARCH, fp_arch),
            (ABI_FP_DENORMAL, 1),
            // All of IEEE 754. GNU ld checks the float ABI only of objects that state a model.
            (ABI_FP_NUMBER_MODEL, 3),
            // The code both needs and preserves 8-byte stack alignment at calls to other objects.
            (ABI_ALIGN_NEEDED, 1),
            (ABI_ALIGN_PRESERVED, 1),
            (ABI_HARD_FP_USE, single_only.into()),
            (ABI_VFP_ARGS, self.float_arguments.into()),
            (CPU_UNALIGNED_ACCESS, self.unaligned_access.into()),
            // Before Armv8-M, the architecture implies the extension.
            (DSP_EXTENSION, (v8 && self.dsp).into()),
        ];
        attributes.into_iter().filter(|&(_, value)| value != 0)
    }

    /// The contents of `.ARM.attributes`. Every tag and value is below 128, and so is its own LEB128 encoding.
    pub(crate) fn attributes_section(&self) -> Vec<u8> {
        let mut tags = [&[CPU_NAME], self.cpu_name.as_bytes(), &[0]].concat();
        tags.extend(self.attributes().flat_map(|(tag, value)| [tag, value]));
        crate::elf::attributes_section("aeabi", FILE, &tags)
    }
}
