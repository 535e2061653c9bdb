//! Instructions as text, in the assembler's syntax where they are the machine's own.

use std::fmt::{Display, Formatter, Result};

use crate::inst::{Arm, CallOperands, Callee, Inst};
use crate::op::{Alu, Cond, FloatBinary, FloatUnary, Op, Test, Width};
use crate::regs::{RA, ZERO, name};

fn lower(item: impl std::fmt::Debug) -> String {
    format!("{item:?}").to_lowercase()
}

fn suffix(width: Width) -> &'static str {
    match width {
        Width::I8 => "b",
        Width::I16 => "h",
        Width::Word | Width::Float => "w",
        Width::U8 => "bu",
        Width::U16 => "hu",
    }
}

/// A branch without its target.
impl Display for Test {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match (self.cond, self.rs2) {
            (Cond::Eq | Cond::Ne | Cond::Lt | Cond::Ge, ZERO) => write!(f, "b{}z {}", lower(self.cond), name(self.rs1)),
            _ => write!(f, "b{} {}, {}", lower(self.cond), name(self.rs1), name(self.rs2)),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let bank = |width| if width == Width::Float { "f" } else { "" };
        match *self {
            Op::Reg { op, rd, rs1, rs2 } => write!(f, "{} {}, {}, {}", lower(op), name(rd), name(rs1), name(rs2)),
            Op::Imm { op: Alu::Add, rd, rs1: ZERO, imm } => write!(f, "li {}, {imm}", name(rd)),
            Op::Imm { op: Alu::Add, rd, rs1, imm: 0 } => write!(f, "mv {}, {}", name(rd), name(rs1)),
            Op::Imm { op: Alu::Sltu, rd, rs1, imm } => write!(f, "sltiu {}, {}, {imm}", name(rd), name(rs1)),
            Op::Imm { op, rd, rs1, imm } => write!(f, "{}i {}, {}, {imm}", lower(op), name(rd), name(rs1)),
            Op::Lui { rd, upper } => write!(f, "lui {}, {:#x}", name(rd), upper as u32 >> 12),
            Op::Auipc { rd, upper } => write!(f, "auipc {}, {:#x}", name(rd), upper as u32 >> 12),
            Op::Load { width, rd, base, offset } => {
                write!(f, "{}l{} {}, {offset}({})", bank(width), suffix(width), name(rd), name(base))
            }
            Op::Store { width, rs, base, offset } => {
                write!(f, "{}s{} {}, {offset}({})", bank(width), suffix(width), name(rs), name(base))
            }
            Op::FloatBinary { op, rd, rs1, rs2 } => {
                let rounds = matches!(op, FloatBinary::Add | FloatBinary::Sub | FloatBinary::Mul | FloatBinary::Div);
                let mode = if rounds { ", rne" } else { "" };
                write!(f, "f{}.s {}, {}, {}{mode}", lower(op), name(rd), name(rs1), name(rs2))
            }
            Op::FloatUnary { op, rd, rs } => {
                let (mnemonic, mode) = match op {
                    FloatUnary::Sqrt => ("fsqrt.s", ", rne"),
                    FloatUnary::ToSigned => ("fcvt.w.s", ", rtz"),
                    FloatUnary::ToUnsigned => ("fcvt.wu.s", ", rtz"),
                    FloatUnary::FromSigned => ("fcvt.s.w", ", rne"),
                    FloatUnary::FromUnsigned => ("fcvt.s.wu", ", rne"),
                    FloatUnary::ToBits => ("fmv.x.w", ""),
                    FloatUnary::FromBits => ("fmv.w.x", ""),
                };
                write!(f, "{mnemonic} {}, {}{mode}", name(rd), name(rs))
            }
            Op::Branch { test, distance } => write!(f, "{test}, . + {distance}"),
            Op::Jal { rd, distance } => write!(f, "jal {}, . + {distance}", name(rd)),
            Op::Jalr { rd: ZERO, base: RA, offset: 0 } => f.write_str("ret"),
            Op::Jalr { rd: ZERO, base, offset: 0 } => write!(f, "jr {}", name(base)),
            Op::Jalr { rd: RA, base, offset: 0 } => write!(f, "jalr {}", name(base)),
            Op::Jalr { rd, base, offset } => write!(f, "jalr {}, {offset}({})", name(rd), name(base)),
            Op::Unimp => f.write_str("unimp"),
        }
    }
}

fn bindings(operands: &CallOperands) -> String {
    let all = operands.uses.iter().map(|it| format!(" {}={}", name(it.at), name(it.value)));
    all.chain(operands.defs.iter().map(|it| format!(" {}:={}", name(it.value), name(it.at)))).collect()
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let callee = |callee: Callee| match callee {
            Callee::Direct(id) => id.to_string(),
            Callee::Indirect(reg) => name(reg),
        };
        let arm = |arm: Arm| match arm {
            Arm::Reg(reg) => name(reg),
            Arm::Imm(imm) => imm.to_string(),
        };
        match *self {
            Inst::Op(op) => op.fmt(f),
            Inst::Constant { rd, value } | Inst::TableLength { rd, value } => write!(f, "li {}, {value:#x}", name(rd)),
            Inst::FloatConstant { rd, bits } => write!(f, "fli {}, {bits:#x}", name(rd)),
            Inst::Anchor { rd, offset } => write!(f, "anchor {}, {offset}", name(rd)),
            Inst::ZeroExtend { rd, rs, bits } => write!(f, "zext {}, {}, {bits}", name(rd), name(rs)),
            Inst::Select { test, rd, then, otherwise, .. } => {
                write!(f, "select {}, {}, {} if {test}", name(rd), arm(then), arm(otherwise))
            }
            Inst::MoveStack(bytes) => write!(f, "addi sp, sp, {bytes}"),
            Inst::Locate { rd, symbol, addend } => write!(f, "la {}, {symbol:?} + {addend}", name(rd)),
            Inst::Check { rs, offset, beyond } => write!(f, "check {offset}({}), {beyond:?}", name(rs)),
            Inst::Label(block) => write!(f, "{block}:"),
            Inst::Jump(to) => write!(f, "j {to}"),
            Inst::JumpIf(test, to) => write!(f, "{test}, {to}"),
            Inst::JumpTable { index, ref targets } => write!(f, "jump {}, {targets:?}", name(index)),
            Inst::Trap(Some(test), trap) => write!(f, "{test}, trap {}", trap.name()),
            Inst::Trap(None, trap) => write!(f, "trap {}", trap.name()),
            Inst::Call(to, ref operands) => write!(f, "call {}{}", callee(to), bindings(operands)),
            Inst::Millicode(routine, ref operands) => write!(f, "jal t0, {}{}", routine.name(), bindings(operands)),
            Inst::Outlined(id) => write!(f, "outlined {id}"),
            Inst::TailCall(to) => write!(f, "tail {}", callee(to)),
            Inst::Ret(link) => Op::jr(link).fmt(f),
            Inst::RetPointer(_) => Op::jr(RA).fmt(f),
            Inst::Framed(area, op) => write!(f, "{op} in {}", lower(area)),
            Inst::Access(ref access, ref operands) => write!(f, "{access:?}{}", bindings(operands)),
            Inst::Entry(ref operands) => write!(f, "entry{}", bindings(operands)),
            Inst::Return(ref operands) => write!(f, "return{}", bindings(operands)),
            Inst::ReturnCall(to, ref operands) => write!(f, "return_call {}{}", callee(to), bindings(operands)),
            Inst::Raise(ref operands) => write!(f, "raise{}", bindings(operands)),
            Inst::Branch(test) => test.fmt(f),
            Inst::Switch { index, ref table } => write!(f, "switch {}, {table:?}", name(index)),
        }
    }
}
