//! The flags and attributes from which a linker tells whether RISC-V objects fit together, after the ELF psABI.

use object::elf;

/// What the code needs of the core and of its callers. It always needs the M and C extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub has_atomics: bool,
    pub has_fpu: bool,
    /// Whether C functions take floats in the FPU's registers: `ilp32f`, and not `ilp32`.
    pub float_arguments: bool,
}

const FILE: u8 = 1;
const STACK_ALIGN: u8 = 4;
const ARCH: u8 = 5;

/// Whether the contents of `.riscv.attributes` are those that planish writes for a core with the F extension.
pub fn demands_fpu(attributes: &[u8]) -> bool {
    let with_fpu = |has_atomics| Target { has_atomics, has_fpu: true, float_arguments: false };
    [false, true].into_iter().any(|has_atomics| with_fpu(has_atomics).attributes_section() == attributes)
}

impl Target {
    /// As `Tag_RISCV_arch` gives it, with the version of each extension.
    pub fn architecture(self) -> String {
        let only = |has: bool, extension| if has { extension } else { "" };
        let (atomics, floats) = (only(self.has_atomics, "_a2p1"), only(self.has_fpu, "_f2p2"));
        format!("rv32i2p1_m2p0{atomics}{floats}_c2p0{}", only(self.has_fpu, "_zicsr2p0"))
    }

    pub(crate) fn flags(self) -> elf::FileFlags {
        if self.float_arguments { elf::EF_RISCV_RVC.with(elf::EF_RISCV_FLOAT_ABI_SINGLE) } else { elf::EF_RISCV_RVC }
    }

    /// The contents of `.riscv.attributes`. With no `Tag_RISCV_unaligned_access`, it says that no access is unaligned.
    pub(crate) fn attributes_section(self) -> Vec<u8> {
        crate::elf::attributes_section(
            "riscv",
            FILE,
            &[&[STACK_ALIGN, 16, ARCH], self.architecture().as_bytes(), &[0]].concat(),
        )
    }
}
