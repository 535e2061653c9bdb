//! How the effects and the costs of an instruction differ from Thumb-2's.
//!
//! Every instruction that computes sets the flags, so it has [`crate::inst::Flags::Any`] unless they are wanted. What the
//! allocator inserts keeps them: `mov`, `ldr`, `str`, and pseudo-instructions that [`super::expand`] treats with care.

use std::borrow::Borrow;
use std::fmt::{self, Display, Formatter};
use std::ops::{Deref, DerefMut};

use planish_ir::Block;
use planish_mach::liveness::RegEffects;
use planish_mach::{At, Class, Ending, FlagEffect, Flow, MachInst, Reg, RegSet, RegisterHints, Role};

use crate::inst::{Alu, Flags, FuelOp, Inst as Shared, Op, Operand};
use crate::regs::{LR, r, s};

/// It never has a condition. [`FuelOp::Charge`] is only the branch of a charge, and a [`Op::Switch`] destroys its index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst(pub Shared);

impl From<Op> for Inst {
    fn from(op: Op) -> Inst {
        Inst(op.into())
    }
}

impl Deref for Inst {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl DerefMut for Inst {
    fn deref_mut(&mut self) -> &mut Shared {
        &mut self.0
    }
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn unwrapped(insts: &[At<Inst>]) -> Vec<impl Borrow<Shared>> {
    insts.iter().map(|inst| &inst.inst.0).collect()
}

pub fn alu(op: Alu, rd: Reg, rn: Reg, src: Operand) -> Op {
    Op::Alu { op, flags: Flags::Any, rd, rn, src }
}

pub fn movs(rd: Reg, src: Operand) -> Op {
    Op::Mov { flags: Flags::Any, rd, src }
}

impl Inst {
    pub fn touched(&self) -> RegEffects {
        let mut touched = self.0.touched();
        match self.op {
            Op::Fuel(FuelOp::Charge) => touched.writes.insert(LR),
            Op::Switch { index, .. } => touched.writes.insert(index),
            _ => {}
        }
        touched
    }
}

impl MachInst for Inst {
    /// Where the operands commute or one is an immediate, [`super::expand`] adds any move that is needed.
    fn operands(&mut self, visit: &mut impl FnMut(&mut Reg, Role)) {
        match &mut self.op {
            Op::Alu { op: Alu::Bic | Alu::Sbc, rd, rn, src: Operand::Reg(rm), .. } | Op::ShiftBy { rd, rn, rm, .. } => {
                visit(rm, Role::Use);
                visit(rn, Role::TiedUse);
                visit(rd, Role::TiedDef);
            }
            _ => self.0.operands(visit),
        }
    }

    fn clobbers(&self) -> RegSet {
        self.0.clobbers()
    }

    fn gives_pointer(&self) -> bool {
        self.0.gives_pointer()
    }

    /// Every other convention gives up r3 and the floats. Code for speed has misaligned accesses only on such rare paths, and
    /// their millicode keeps r2.
    fn is_preserving_call(&self) -> bool {
        let Op::Call(_, operands) = &self.op else { return false };
        !operands.clobbers.contains(if operands.clobbers.contains(s(0)) { r(3) } else { r(2) })
    }

    fn calls_check(&self) -> bool {
        self.clobbers() == super::accessors::CLOBBERS
    }

    fn hints(&self) -> RegisterHints {
        let reg = |operand| if let Operand::Reg(reg) = operand { Some(reg) } else { None };
        let reuse = match self.op {
            // Most of these make an address for an accessor, which must not be drawn away from its register.
            Op::Alu { op: Alu::Add | Alu::Sub, flags: Flags::Set, src, .. } => [reg(src), None],
            Op::Alu { op: Alu::Add | Alu::Sub, rn, src: Operand::Imm(8..), .. } => [Some(rn), None],
            Op::Alu { op: Alu::And | Alu::Orr | Alu::Eor | Alu::Adc, rn, src, .. } => [Some(rn), reg(src)],
            Op::Alu { op: Alu::Add | Alu::Sub, rn, src: Operand::Reg(rm), .. } => [Some(rn), Some(rm)],
            Op::Mul { rn, rm, .. } => [Some(rn), Some(rm)],
            Op::Mov { rd, src, .. } if rd.is_virtual() => [reg(src), None],
            Op::Select { then, otherwise, .. } => [reg(otherwise), reg(then)],
            _ => [None, None],
        };
        // A sum needs no such thing, but sums that are alike in it are more often outlined.
        let reuse_saves_inst = !matches!(self.op, Op::Alu { op: Alu::Add | Alu::Sub, src: Operand::Reg(_), .. });
        RegisterHints { cheap: false, reuse: reuse.map(|it| it.filter(|reg| reg.is_virtual())), reuse_saves_inst }
    }

    fn reads_flags(&self) -> bool {
        self.op == Op::Fuel(FuelOp::Charge) || self.0.reads_flags()
    }

    fn flag_effect(&self) -> FlagEffect {
        match self.op {
            Op::Fuel(FuelOp::Charge) | Op::Select { .. } | Op::Switch { .. } => FlagEffect::Destroys,
            _ => self.0.flag_effect(),
        }
    }

    fn calls_indirectly(&self) -> bool {
        self.0.calls_indirectly()
    }

    fn bytes(&self) -> u32 {
        match &self.op {
            Op::Switch { table, .. } => 10 + table.len() as u32,
            op => crate::emit::size(op, false),
        }
    }

    fn copy(class: Class, rd: Reg, rm: Reg) -> Inst {
        Inst(Shared::copy(class, rd, rm))
    }

    fn spill(class: Class, rt: Reg, offset: u32) -> Inst {
        Inst(Shared::spill(class, rt, offset))
    }

    fn reload(class: Class, rt: Reg, offset: u32) -> Inst {
        Inst(Shared::reload(class, rt, offset))
    }
}

impl Flow for Inst {
    fn ending(&self) -> Option<Ending<'_>> {
        self.0.ending()
    }

    fn label(block: Block) -> Inst {
        Inst(Shared::label(block))
    }

    fn as_label(&self) -> Option<Block> {
        self.0.as_label()
    }

    fn jump(to: Block) -> Inst {
        Inst(Shared::jump(to))
    }

    fn branch_to(self, holds: bool, to: Block) -> Inst {
        Inst(self.0.branch_to(holds, to))
    }

    fn switch_to(self, targets: Vec<Block>) -> Inst {
        Inst(self.0.switch_to(targets))
    }
}
