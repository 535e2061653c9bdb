//! The instructions on vectors. What moves only a low lane is an instruction on floats.

use planish_mach::{Reg, Role};

use crate::effects::{Kind, Part, Parts};
use crate::inst::{Inst, Operand, Precision, Size};
use crate::simd::{Shape, Simd};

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
    /// A form whose destination is the r/m operand.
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

impl<'a, F: FnMut(Part<'a>)> Parts<F> {
    pub fn vector(&mut self, inst: &'a mut VectorInst) -> &mut Self {
        use Role::{Def, Use};
        // A result may be kept for its first lane alone.
        let (whole, result) = (Kind::Bytes(16), Kind::Bytes(1));
        match inst {
            VectorInst::Binary { op, dst, a, b, imm } => {
                let second = match (*op, op.shape()) {
                    (_, Shape::Insert) => Kind::Int,
                    (Simd::Insertps, _) if *imm >> 6 != 0 => whole,
                    _ => Kind::Bytes(op.bytes()),
                };
                self.reg(a, Use, whole).operand(b, second).reg(dst, Def, result)
            }
            VectorInst::Unary { op, dst, src, .. } => {
                let kind = if op.shape() == Shape::Signs { Kind::Sized(Size::Dword) } else { result };
                self.operand(src, Kind::Bytes(op.bytes())).reg(dst, Def, kind)
            }
            VectorInst::Out { op, to: Operand::Reg(dst), src, .. } => {
                let size = if op.bytes() == 8 { Size::Qword } else { Size::Dword };
                let kind = if op.shape() == Shape::Extract { Kind::Sized(size) } else { result };
                self.reg(src, Use, whole).reg(dst, Def, kind)
            }
            VectorInst::Out { to, src, .. } => self.operand(to, whole).reg(src, Use, whole),
            VectorInst::Blend { dst, mask: a, then: b, otherwise: c, .. }
            | VectorInst::MulAdd { dst, a, b, addend: c, .. } => {
                self.reg(a, Use, whole).operand(b, whole).reg(c, Use, whole).reg(dst, Def, whole)
            }
            VectorInst::Test { a, b } => self.reg(a, Use, whole).operand(b, whole),
            VectorInst::Ones(dst) => self.reg(dst, Def, whole),
            VectorInst::Recast { dst, src } => self.reg(src, Use, result).reg(dst, Def, result),
        }
    }
}
