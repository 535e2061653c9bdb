//! The bytes and the text of the instructions on vectors.

use planish_mach::Reg;

use super::format::{EncodeError, Encoded, Map, Prefix, Result, Vex, digit, float, float_rm, general, general_rm};
use super::print::{Printer, letter, name};
use crate::inst::Size::{Dword, Qword};
use crate::inst::{Operand, Precision, Shape, Simd, Size, VectorInst};

/// Picks the FMA form that overwrites the addend, or else the first factor. Returns the digits of its mnemonic, its
/// opcode, and its second operand.
fn mul_add_form(dst: Reg, a: Reg, addend: Reg) -> (&'static str, u8, Reg) {
    if dst == a && dst != addend { ("132", 0x98, addend) } else { ("231", 0xb8, a) }
}

impl Encoded {
    pub(super) fn vector(&mut self, inst: VectorInst) -> Result {
        let (op, imm) = match inst {
            VectorInst::Binary { op, imm, .. }
            | VectorInst::Unary { op, imm, .. }
            | VectorInst::Out { op, imm, .. } => (op, imm),
            VectorInst::Blend { op, dst, mask, then, otherwise } if op.shape() == Shape::Blend => {
                self.vex(op.vex(), false, float(dst)?, float(otherwise)?, float_rm(then)?)?;
                return self.imm_register(float(mask)?);
            }
            VectorInst::Blend { .. } => return Err(EncodeError::Operand),
            VectorInst::MulAdd { dst, a, addend, .. } if dst != a && dst != addend => return Err(EncodeError::Untied),
            VectorInst::MulAdd { negated, precision, dst, a, b, addend } => {
                let (_, opcode, second) = mul_add_form(dst, a, addend);
                let vex = Vex(Prefix::X66, Map::X0F38, opcode + 4 * u8::from(negated));
                return self.vex(vex, precision == Precision::Double, float(dst)?, float(second)?, float_rm(b)?);
            }
            VectorInst::Test { a, b } => {
                return self.vex(Vex(Prefix::X66, Map::X0F38, 0x17), false, float(a)?, digit(0), float_rm(b)?);
            }
            VectorInst::Ones(dst) => {
                return self.vex(Simd::Pcmpeqd.vex(), false, float(dst)?, float(dst)?, float_rm(dst)?);
            }
            VectorInst::Recast { .. } => return Err(EncodeError::Abstract),
        };
        self.tabled(op, inst)?;
        match (op.shape().has_immediate(), imm) {
            (true, _) => self.put(&[imm]),
            (false, 0) => Ok(()),
            (false, _) => Err(EncodeError::Operand),
        }
    }

    /// Encodes an operation of the [`Simd`] table, without its immediate.
    fn tabled(&mut self, op: Simd, inst: VectorInst) -> Result {
        use Operand::{Mem, Reg};
        use VectorInst::{Binary, Out, Unary};
        let (vex, none, is_wide) = (op.vex(), digit(0), op.bytes() == 8);
        match (op.shape(), inst) {
            (Shape::Binary | Shape::Commutative | Shape::BinaryImm, Binary { dst, a, b, .. })
            | (Shape::Merge, Binary { dst, a, b: b @ Mem(_), .. }) => {
                self.vex(vex, false, float(dst)?, float(a)?, float_rm(b)?)
            }
            (Shape::Insert, Binary { dst, a, b, .. }) => {
                self.vex(vex, is_wide, float(dst)?, float(a)?, general_rm(b, Dword)?)
            }
            (Shape::Unary | Shape::UnaryImm, Unary { dst: reg, src: rm, .. })
            | (Shape::Narrow, Out { to: rm, src: reg, .. })
            | (Shape::Store, Out { to: rm @ Mem(_), src: reg, .. }) => {
                self.vex(vex, false, float(reg)?, none, float_rm(rm)?)
            }
            (Shape::Shift(extension), Unary { dst, src: Reg(src), .. }) => {
                self.vex(vex, false, digit(extension), float(dst)?, float_rm(src)?)
            }
            (Shape::Signs, Unary { dst, src: Reg(src), .. }) => {
                self.vex(vex, false, general(dst, Dword)?, none, float_rm(src)?)
            }
            // This older encoding is the shorter, and cannot write memory.
            (Shape::Extract, Out { op: Simd::Pextrw, to: Reg(dst), src, .. }) => {
                self.vex(Vex(Prefix::X66, Map::X0F, 0xc5), false, general(dst, Dword)?, none, float_rm(src)?)
            }
            (Shape::Extract, Out { to, src, .. }) => self.vex(vex, is_wide, float(src)?, none, general_rm(to, Dword)?),
            _ => Err(EncodeError::Operand),
        }
    }
}

impl Printer<'_> {
    /// `bytes` is the width of an operand in memory.
    fn vector_line(&self, mnemonic: &str, bytes: u8, operands: &[Operand]) -> String {
        let text = |&operand: &Operand| match (operand, Size::from_bytes(bytes)) {
            (Operand::Mem(mem), None) => format!("xmmword ptr {}", self.address(mem)),
            (Operand::Mem(_), Some(size)) => self.operand(operand, size),
            (Operand::Reg(_) | Operand::Imm(_), _) => self.operand(operand, if bytes == 8 { Qword } else { Dword }),
        };
        format!("{mnemonic} {}", operands.iter().map(text).collect::<Vec<_>>().join(", "))
    }

    pub(super) fn vector(&self, inst: VectorInst) -> String {
        use Operand::Reg as R;
        let tabled = |op: Simd, operands: &[Operand], imm: u8| {
            let mnemonic = format!("v{}", name(op).trim_end_matches("imm").trim_end_matches("store"));
            let line = self.vector_line(&mnemonic, op.bytes(), operands);
            if op.shape().has_immediate() { format!("{line}, {imm}") } else { line }
        };
        match inst {
            VectorInst::Binary { op, dst, a, b, imm } => tabled(op, &[R(dst), R(a), b], imm),
            VectorInst::Unary { op, dst, src, imm } => tabled(op, &[R(dst), src], imm),
            VectorInst::Out { op, to, src, imm } => tabled(op, &[to, R(src)], imm),
            VectorInst::Blend { op, dst, mask, then, otherwise } => {
                tabled(op, &[R(dst), R(otherwise), then, R(mask)], 0)
            }
            VectorInst::MulAdd { negated, precision, dst, a, b, addend } => {
                let (digits, _, second) = mul_add_form(dst, a, addend);
                let mnemonic = format!("vf{}madd{digits}p{}", if negated { "n" } else { "" }, letter(precision));
                let operands = [R(dst), R(addend), R(second), b];
                match dst == a || dst == addend {
                    true => self.vector_line(&mnemonic, 16, &[R(dst), R(second), b]),
                    false => self.vector_line(&mnemonic, 16, &operands),
                }
            }
            VectorInst::Test { a, b } => self.vector_line("vptest", 16, &[R(a), b]),
            VectorInst::Ones(dst) => tabled(Simd::Pcmpeqd, &[R(dst); 3], 0),
            VectorInst::Recast { dst, src } => self.vector_line("recast", 16, &[R(dst), R(src)]),
        }
    }
}
