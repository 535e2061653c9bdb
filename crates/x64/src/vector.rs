//! The instructions on vectors. What moves only a low lane is an instruction on floats.

use planish_mach::Reg;

use crate::inst::{Inst, Operand, Precision};
use crate::simd::Simd;

/// `imm` is zero where the operation has no immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorInst {
    Binary {
        op: Simd,
        dst: Reg,
        a: Reg,
        b: Operand,
        imm: u8,
    },
    Unary {
        op: Simd,
        dst: Reg,
        src: Operand,
        imm: u8,
    },
    /// Its result is the operand that may be memory.
    Out {
        op: Simd,
        to: Operand,
        src: Reg,
        imm: u8,
    },
    /// Chooses by the sign of each lane of the mask.
    Blend {
        op: Simd,
        dst: Reg,
        mask: Reg,
        then: Operand,
        otherwise: Reg,
    },
    /// `a * b + addend`, or with the product negated, rounded once. The result overwrites `addend` or `a`.
    MulAdd {
        negated: bool,
        precision: Precision,
        dst: Reg,
        a: Reg,
        b: Operand,
        addend: Reg,
    },
    /// Sets the zero flag if `a & b` is zero, and the carry flag if `!a & b` is.
    Test {
        a: Reg,
        b: Operand,
    },
    Ones(Reg),
    /// A float as a vector's first lane, or the reverse, or a plain copy. It vanishes if both get one register.
    Recast {
        dst: Reg,
        src: Reg,
    },
}

impl From<VectorInst> for Inst {
    fn from(inst: VectorInst) -> Inst {
        Inst::Vector(inst)
    }
}
