//! What a core can do.

use planish_ir::Type;
use planish_mach::Class;
use planish_object::riscv;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatAbi {
    /// `ilp32`, and no use of the F extension.
    Soft,
    /// `ilp32`, with the F extension.
    SoftFp,
    /// `ilp32f`
    Hard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// Whether it has the A extension. Only the object's attributes depend on that.
    pub has_atomics: bool,
    pub float_abi: FloatAbi,
}

impl Cpu {
    pub fn has_fpu(self) -> bool {
        self.float_abi != FloatAbi::Soft
    }

    /// The class of the registers that hold a value of type `ty`. A 64-bit one takes two of [`Class::Int`].
    pub(crate) fn class_of(self, ty: Type) -> Class {
        if ty == Type::F32 && self.has_fpu() { Class::Single } else { Class::Int }
    }

    /// The core as the object's flags and attributes describe it.
    pub fn elf_target(self) -> riscv::Target {
        let float_arguments = self.float_abi == FloatAbi::Hard;
        riscv::Target { has_atomics: self.has_atomics, has_fpu: self.has_fpu(), float_arguments }
    }
}
