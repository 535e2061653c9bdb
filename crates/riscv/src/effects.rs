//! The registers that each instruction reads and writes, and its effect on control flow.

use planish_ir::Block;
use planish_mach::{Class, Ending, FlagEffect, Flow, MachInst, Reg, RegSet, RegisterHints, Role};

use crate::emit::size;
use crate::inst::{self, Area, Arm, Callee, Inst};
use crate::op::{Alu, Cond, Op, Test, Width};
use crate::regs::{SP, ZERO};

type Visitor<'a> = &'a mut dyn FnMut(&mut Reg, Role, Class);

fn class_if(is_float: bool) -> Class {
    if is_float { Class::Single } else { Class::Int }
}

pub fn width_of(class: Class) -> Width {
    if class == Class::Int { Width::Word } else { Width::Float }
}

impl Test {
    fn visit(&mut self, visit: Visitor) {
        [&mut self.rs1, &mut self.rs2].into_iter().for_each(|reg| visit(reg, Role::Use, Class::Int));
    }

    fn hints(self) -> RegisterHints {
        RegisterHints { cheap: matches!(self.cond, Cond::Eq | Cond::Ne) && self.rs2 == ZERO, ..Default::default() }
    }
}

impl Op {
    fn visit(&mut self, visit: Visitor) {
        let mut plain = |rd: &mut Reg, result: Class, sources: &mut [&mut Reg], class: Class| {
            sources.iter_mut().for_each(|reg| visit(reg, Role::Use, class));
            visit(rd, Role::Def, result);
        };
        match self {
            Op::Reg { rd, rs1, rs2, .. } => plain(rd, Class::Int, &mut [rs1, rs2], Class::Int),
            Op::Imm { rd, rs1, .. } | Op::Jalr { rd, base: rs1, .. } => plain(rd, Class::Int, &mut [rs1], Class::Int),
            Op::Lui { rd, .. } | Op::Auipc { rd, .. } | Op::Jal { rd, .. } => visit(rd, Role::Def, Class::Int),
            Op::Load { width, rd, base, .. } => plain(rd, class_if(*width == Width::Float), &mut [base], Class::Int),
            Op::Store { width, rs, base, .. } => {
                visit(base, Role::Use, Class::Int);
                visit(rs, Role::Use, class_if(*width == Width::Float));
            }
            Op::FloatBinary { op, rd, rs1, rs2 } => {
                plain(rd, class_if(op.gives_float()), &mut [rs1, rs2], Class::Single)
            }
            Op::FloatUnary { op, rd, rs } => {
                plain(rd, class_if(op.gives_float()), &mut [rs], class_if(op.takes_float()))
            }
            Op::Branch { test, .. } => test.visit(visit),
            Op::Unimp => {}
        }
    }

    /// What would let it be compressed.
    fn hints(self) -> RegisterHints {
        let (cheap, reuse) = match self {
            Op::Reg { op: op @ (Alu::Add | Alu::And | Alu::Or | Alu::Xor), rs1, rs2, .. } => {
                (op != Alu::Add, [Some(rs1), Some(rs2)])
            }
            Op::Reg { op: Alu::Sub, rs1, .. } if rs1 != ZERO => (true, [Some(rs1), None]),
            Op::Imm { op: op @ (Alu::Add | Alu::Sll | Alu::And | Alu::Srl | Alu::Sra), rs1, imm: -32..32, .. } => {
                (!matches!(op, Alu::Add | Alu::Sll), [Some(rs1), None])
            }
            Op::Load { width: Width::Word | Width::Float, base, offset: 0..128, .. }
            | Op::Store { width: Width::Word | Width::Float, base, offset: 0..128, .. } => {
                (base.is_virtual(), [None; 2])
            }
            _ => (false, [None; 2]),
        };
        RegisterHints { cheap, reuse: reuse.map(|reg| reg.filter(|reg| reg.is_virtual())), reuse_saves_inst: false }
    }
}

impl Inst {
    /// Visits every register that the instruction names, with its class if the instruction fixes that.
    pub(crate) fn visit(&mut self, mut visit: impl FnMut(&mut Reg, Role, Option<Class>)) {
        let typed: Visitor = &mut |reg, role, class| visit(reg, role, Some(class));
        match self {
            Inst::Op(op) | Inst::Framed(_, op) => op.visit(typed),
            Inst::Constant { rd, .. }
            | Inst::TableLength { rd, .. }
            | Inst::Anchor { rd, .. }
            | Inst::Locate { rd, .. } => typed(rd, Role::Def, Class::Int),
            Inst::FloatConstant { rd, .. } => typed(rd, Role::Def, Class::Single),
            Inst::ZeroExtend { rd, rs, .. } => {
                typed(rs, Role::Use, Class::Int);
                typed(rd, Role::Def, Class::Int);
            }
            Inst::Select { class, test, rd, then, otherwise } => {
                test.visit(typed);
                for arm in [then, otherwise] {
                    if let Arm::Reg(rs) = arm {
                        typed(rs, Role::Use, *class);
                    }
                }
                typed(rd, Role::Def, *class);
            }
            Inst::Check { rs, .. } => typed(rs, Role::Use, Class::Int),
            Inst::Branch(test) | Inst::JumpIf(test, _) | Inst::Trap(Some(test), _) => test.visit(typed),
            Inst::Switch { index, .. } | Inst::JumpTable { index, .. } => typed(index, Role::Use, Class::Int),
            Inst::Call(_, operands)
            | Inst::Millicode(_, operands)
            | Inst::Access(_, operands)
            | Inst::Entry(operands)
            | Inst::Return(operands)
            | Inst::ReturnCall(_, operands)
            | Inst::Raise(operands) => {
                operands.uses.iter_mut().for_each(|it| visit(&mut it.value, Role::FixedUse(it.at), None));
                operands.defs.iter_mut().for_each(|it| visit(&mut it.value, Role::FixedDef(it.at), None));
            }
            Inst::MoveStack(_) | Inst::Label(_) | Inst::Jump(_) | Inst::Trap(None, _) => {}
            Inst::Outlined(_) | Inst::TailCall(_) | Inst::Ret(_) | Inst::RetPointer(_) => {}
        }
    }

    /// Valid only after allocation. Omits the scratch registers, and the stack pointer of [`Inst::MoveStack`].
    pub(crate) fn writes(&self) -> RegSet {
        let mut writes = self.clobbers();
        if !matches!(self, Inst::Entry(_)) {
            self.clone().visit(|&mut reg, role, _| {
                if role.is_def() {
                    writes.insert(reg)
                }
            });
        }
        writes - RegSet::of(ZERO)
    }
}

impl MachInst for Inst {
    fn operands(&mut self, visit: &mut impl FnMut(&mut Reg, Role)) {
        self.visit(|reg, role, _| visit(reg, role));
    }

    fn clobbers(&self) -> RegSet {
        if let Inst::Call(_, operands) | Inst::Millicode(_, operands) | Inst::Access(_, operands) = self {
            operands.clobbers
        } else {
            RegSet::EMPTY
        }
    }

    fn gives_pointer(&self) -> bool {
        matches!(self, Inst::Call(_, operands) if operands.gives_pointer)
    }

    fn is_preserving_call(&self) -> bool {
        match self {
            Inst::Call(_, operands) => !operands.clobbers.contains(crate::regs::T3),
            other => matches!(other, Inst::Millicode(..) | Inst::Access(..)),
        }
    }

    fn hints(&self) -> RegisterHints {
        match *self {
            Inst::Op(op) => op.hints(),
            Inst::ZeroExtend { rs, .. } => {
                RegisterHints { cheap: true, reuse: [Some(rs), None], reuse_saves_inst: false }
            }
            Inst::Select { then, otherwise, .. } => {
                let reuse = [then, otherwise].map(|arm| if let Arm::Reg(rs) = arm { Some(rs) } else { None });
                RegisterHints { cheap: false, reuse, reuse_saves_inst: true }
            }
            Inst::Branch(test) => test.hints(),
            _ => RegisterHints::default(),
        }
    }

    fn reads_flags(&self) -> bool {
        false
    }

    fn flag_effect(&self) -> FlagEffect {
        FlagEffect::Keeps
    }

    fn calls_indirectly(&self) -> bool {
        use Callee::Indirect;
        matches!(self, Inst::Call(Indirect(_), _) | Inst::ReturnCall(Indirect(_), _) | Inst::TailCall(Indirect(_)))
    }

    fn bytes(&self) -> u32 {
        match self {
            Inst::Label(_) => 0,
            Inst::Jump(_) | Inst::Framed(..) | Inst::Access(..) => 2,
            Inst::Locate { .. } => 8,
            &Inst::Branch(test) | &Inst::JumpIf(test, _) => size(Op::Branch { test, distance: 0 }),
            Inst::Switch { table, .. } => 20 + 4 * table.len() as u32,
            Inst::JumpTable { targets, .. } => 20 + 4 * targets.len() as u32,
            _ => self.steps().map_or(4, |steps| steps.into_iter().map(size).sum()),
        }
    }

    fn copy(class: Class, to: Reg, from: Reg) -> Inst {
        inst::copy(class, to, from).into()
    }

    fn spill(class: Class, from: Reg, offset: u32) -> Inst {
        store(class, from, Area::Spills, offset)
    }

    fn reload(class: Class, to: Reg, offset: u32) -> Inst {
        load(class, to, Area::Spills, offset)
    }
}

pub fn store(class: Class, rs: Reg, area: Area, offset: u32) -> Inst {
    Inst::Framed(area, Op::Store { width: width_of(class), rs, base: SP, offset: offset as i32 })
}

pub fn load(class: Class, rd: Reg, area: Area, offset: u32) -> Inst {
    Inst::Framed(area, Op::Load { width: width_of(class), rd, base: SP, offset: offset as i32 })
}

impl Flow for Inst {
    fn ending(&self) -> Option<Ending<'_>> {
        match self {
            Inst::Branch(_) => Some(Ending::Branch),
            Inst::Switch { table, .. } => Some(Ending::Switch(table)),
            Inst::Return(_) | Inst::ReturnCall(..) | Inst::Raise(_) | Inst::Ret(_) | Inst::TailCall(_) => {
                Some(Ending::Leaves)
            }
            Inst::RetPointer(_) | Inst::Trap(None, _) | Inst::Op(Op::Unimp) => Some(Ending::Leaves),
            _ => None,
        }
    }

    fn label(block: Block) -> Inst {
        Inst::Label(block)
    }

    fn as_label(&self) -> Option<Block> {
        if let Inst::Label(block) = *self { Some(block) } else { None }
    }

    fn jump(to: Block) -> Inst {
        Inst::Jump(to)
    }

    fn branch_to(self, holds: bool, to: Block) -> Inst {
        let Inst::Branch(test) = self else { unreachable!("nothing else ends in two ways") };
        Inst::JumpIf(if holds { test } else { test.inverse() }, to)
    }

    fn switch_to(self, targets: Vec<Block>) -> Inst {
        let Inst::Switch { index, .. } = self else { unreachable!("nothing else has a table") };
        Inst::JumpTable { index, targets }
    }
}
