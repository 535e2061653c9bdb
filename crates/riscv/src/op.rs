//! The machine's own instructions. Each is given in its full form; the encoder compresses those that can be.

use planish_mach::Reg;

use crate::regs::ZERO;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alu {
    Add,
    Sub,
    Sll,
    Slt,
    Sltu,
    Xor,
    Srl,
    Sra,
    Or,
    And,
    Mul,
    Mulh,
    Mulhu,
    Div,
    Divu,
    Rem,
    Remu,
}

impl Alu {
    pub fn is_commutative(self) -> bool {
        matches!(self, Alu::Add | Alu::Xor | Alu::Or | Alu::And | Alu::Mul | Alu::Mulh | Alu::Mulhu)
    }
}

/// What a load or a store moves. A store takes the signed widths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    I8,
    I16,
    Word,
    U8,
    U16,
    Float,
}

/// Arithmetic rounds to nearest even, and conversions to integers toward zero, whatever `frm` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatBinary {
    Add,
    Sub,
    Mul,
    Div,
    Sgnj,
    Sgnjn,
    Sgnjx,
    Eq,
    Lt,
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatUnary {
    Sqrt,
    ToSigned,
    ToUnsigned,
    FromSigned,
    FromUnsigned,
    ToBits,
    FromBits,
}

impl FloatBinary {
    pub fn gives_float(self) -> bool {
        !matches!(self, FloatBinary::Eq | FloatBinary::Lt | FloatBinary::Le)
    }
}

impl FloatUnary {
    pub fn gives_float(self) -> bool {
        !matches!(self, FloatUnary::ToSigned | FloatUnary::ToUnsigned | FloatUnary::ToBits)
    }

    pub fn takes_float(self) -> bool {
        self == FloatUnary::Sqrt || !self.gives_float()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Eq,
    Ne,
    Lt,
    Ge,
    Ltu,
    Geu,
}

/// The condition of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub cond: Cond,
    pub rs1: Reg,
    pub rs2: Reg,
}

impl Test {
    pub fn new(cond: Cond, rs1: Reg, rs2: Reg) -> Test {
        Test { cond, rs1, rs2 }
    }

    pub fn inverse(self) -> Test {
        let cond = match self.cond {
            Cond::Eq => Cond::Ne,
            Cond::Ne => Cond::Eq,
            Cond::Lt => Cond::Ge,
            Cond::Ge => Cond::Lt,
            Cond::Ltu => Cond::Geu,
            Cond::Geu => Cond::Ltu,
        };
        Test { cond, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Op {
    Reg { op: Alu, rd: Reg, rs1: Reg, rs2: Reg },
    Imm { op: Alu, rd: Reg, rs1: Reg, imm: i32 },
    /// `upper` is the value, whose low 12 bits are zero.
    Lui { rd: Reg, upper: i32 },
    Auipc { rd: Reg, upper: i32 },
    Load { width: Width, rd: Reg, base: Reg, offset: i32 },
    Store { width: Width, rs: Reg, base: Reg, offset: i32 },
    FloatBinary { op: FloatBinary, rd: Reg, rs1: Reg, rs2: Reg },
    FloatUnary { op: FloatUnary, rd: Reg, rs: Reg },
    /// A distance counts from the instruction's start.
    Branch { test: Test, distance: i32 },
    Jal { rd: Reg, distance: i32 },
    Jalr { rd: Reg, base: Reg, offset: i32 },
    Unimp,
}

impl Op {
    pub fn reg(op: Alu, rd: Reg, rs1: Reg, rs2: Reg) -> Op {
        Op::Reg { op, rd, rs1, rs2 }
    }

    pub fn imm(op: Alu, rd: Reg, rs1: Reg, imm: i32) -> Op {
        Op::Imm { op, rd, rs1, imm }
    }

    pub fn mv(rd: Reg, rs: Reg) -> Op {
        Op::imm(Alu::Add, rd, rs, 0)
    }

    pub fn li(rd: Reg, imm: i32) -> Op {
        Op::imm(Alu::Add, rd, ZERO, imm)
    }

    pub fn jr(base: Reg) -> Op {
        Op::Jalr { rd: ZERO, base, offset: 0 }
    }
}
