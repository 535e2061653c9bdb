//! What each instruction reads and writes.

use planish_ir::Block;
use planish_mach::liveness::RegEffects;
use planish_mach::{Class, Ending, FlagEffect, Flow, MachInst, Reg, RegSet, RegisterHints, Role};

use crate::inst::{
    Alu, Area, Base, CallOperands, Callee, Cond, FloatUnary, Inst, Mem, Operand, Precision, Shift, Simd, Size,
    TABLE_INDEX, Unary, VectorInst,
};
use crate::regs::{RAX, RBX, RCX, RDX, RSP, SCRATCH};

/// What a register operand must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An integer of either width: an instruction may read the low part of an i64, or the zeros above an i32.
    Int,
    /// An integer of exactly this width.
    Sized(Size),
    Float(Precision),
    /// A float of the precision, or a vector whose first lane stands for one.
    FirstLane(Precision),
    /// A vector, or a float of at least so many bytes.
    Bytes(u8),
    /// Any class that the operand's fixed register can hold.
    Any,
}

pub enum Part<'a> {
    Reg(&'a mut Reg, Role, Kind),
    Address(&'a mut Mem),
}

pub struct Parts<F>(F);

impl<'a, F: FnMut(Part<'a>)> Parts<F> {
    pub fn reg(&mut self, reg: &'a mut Reg, role: Role, kind: Kind) -> &mut Self {
        self.0(Part::Reg(reg, role, kind));
        self
    }

    fn at(&mut self, mem: &'a mut Mem) -> &mut Self {
        self.0(Part::Address(mem));
        self
    }

    pub fn operand(&mut self, operand: &'a mut Operand, kind: Kind) -> &mut Self {
        match operand {
            Operand::Reg(reg) => self.reg(reg, Role::Use, kind),
            Operand::Mem(mem) => self.at(mem),
            Operand::Imm(_) => self,
        }
    }

    fn int(&mut self, reg: &'a mut Reg) -> &mut Self {
        self.reg(reg, Role::Use, Kind::Int)
    }

    fn source(&mut self, operand: &'a mut Operand) -> &mut Self {
        self.operand(operand, Kind::Int)
    }

    fn def(&mut self, reg: &'a mut Reg, size: Size) -> &mut Self {
        self.reg(reg, Role::Def, Kind::Sized(size))
    }

    fn float(&mut self, reg: &'a mut Reg, precision: Precision) -> &mut Self {
        self.reg(reg, Role::Use, Kind::Float(precision))
    }

    fn float_def(&mut self, reg: &'a mut Reg, precision: Precision) -> &mut Self {
        self.reg(reg, Role::Def, Kind::Float(precision))
    }

    fn operands(&mut self, operands: &'a mut CallOperands) -> &mut Self {
        operands.uses.iter_mut().for_each(|it| _ = self.reg(&mut it.value, Role::FixedUse(it.at), Kind::Any));
        operands.defs.iter_mut().for_each(|it| _ = self.reg(&mut it.value, Role::FixedDef(it.at), Kind::Any));
        self
    }
}

impl Inst {
    pub(crate) fn parts<'a>(&'a mut self, visit: impl FnMut(Part<'a>)) {
        use Kind::{FirstLane, Float, Int, Sized};
        use Role::{Def, FixedDef, FixedUse, TiedDef, TiedUse, Use};
        let v = &mut Parts(visit);
        match self {
            Inst::Move { size, dst, src } => v.operand(src, Sized(*size)).def(dst, *size),
            Inst::Widen { dst, src } => v.reg(src, Role::Use, Sized(Size::Dword)).def(dst, Size::Qword),
            Inst::Constant { dst, bits } => {
                v.reg(dst, Role::Def, if *bits >> 32 == 0 { Int } else { Sized(Size::Qword) })
            }
            Inst::Zero(dst) => v.reg(dst, Role::Def, Int),
            Inst::Store { to, src, .. } | Inst::Update { at: to, src, .. } => v.at(to).source(src),
            Inst::StoreSwapped { to, src, .. } => v.at(to).int(src),
            Inst::LoadSwapped { size, dst, from } | Inst::Lea { size, dst, address: from } => {
                v.at(from).def(dst, *size)
            }
            // Only subtraction is tied. The other operations commute, so their result may take any register.
            Inst::Alu { op: Alu::Sub, size, dst, a, b } => {
                v.reg(a, TiedUse, Int).source(b).reg(dst, TiedDef, Sized(*size))
            }
            Inst::Alu { size, dst, a, b, .. }
            | Inst::Mul { size, dst, a, b }
            | Inst::AndNot { size, dst, inverted: a, src: b }
            | Inst::ShiftBy { size, dst, count: a, src: b, .. }
            | Inst::Select { size, dst, otherwise: a, then: b, .. } => v.int(a).source(b).def(dst, *size),
            Inst::Extend { size, dst, src, .. }
            | Inst::MulImm { size, dst, src, .. }
            | Inst::Bits { size, dst, src, .. }
            | Inst::RotateRight { size, dst, src, .. } => v.source(src).def(dst, *size),
            Inst::MulHigh { signed, dst, a, b } => (v.reg(a, FixedUse(RDX), Int).reg(b, FixedUse(RAX), Int)).reg(
                dst,
                FixedDef(if *signed { RDX } else { RAX }),
                Sized(Size::Qword),
            ),
            Inst::Divide { remainder, size, dst, a, b, .. } => {
                let result = if *remainder { RDX } else { RAX };
                v.reg(a, FixedUse(RAX), Int).reg(b, FixedUse(RCX), Int).reg(dst, FixedDef(result), Sized(*size))
            }
            Inst::Unary { size, dst, src, .. } | Inst::Shift { size, dst, src, .. } => v.int(src).def(dst, *size),
            Inst::Compare { a, b, .. } | Inst::Test { a, b, .. } => v.source(a).source(b),
            Inst::BitTest { src, bit, .. } => v.int(src).source(bit),
            Inst::SetIf { dst, zero, .. } => v.reg(zero, TiedUse, Int).reg(dst, TiedDef, Sized(Size::Dword)),

            Inst::FloatMove { precision, dst, src } => {
                v.operand(src, Float(*precision)).reg(dst, Def, FirstLane(*precision))
            }
            Inst::FloatStore { precision, to, src } => v.at(to).reg(src, Use, FirstLane(*precision)),
            Inst::FloatZero { precision, dst } => v.reg(dst, Def, FirstLane(*precision)),
            Inst::FloatAlu { precision, dst, a, b, .. } | Inst::FloatMask { precision, dst, a, b, .. } => {
                v.float(a, *precision).operand(b, Float(*precision)).float_def(dst, *precision)
            }
            Inst::FloatLogic { precision, dst, a, b, .. } => {
                v.float(a, *precision).float(b, *precision).float_def(dst, *precision)
            }
            Inst::FloatSelect { precision, dst, then, otherwise, .. } => {
                let kind = FirstLane(*precision);
                v.reg(then, Use, kind).reg(otherwise, Use, kind).reg(dst, Def, kind)
            }
            Inst::FloatUnary { op, precision, dst, src } => {
                let from = if *op == FloatUnary::Convert { precision.other() } else { *precision };
                v.float(src, from).float_def(dst, *precision)
            }
            Inst::Blend { precision, dst, mask, then, otherwise } => v
                .float(mask, *precision)
                .float(then, *precision)
                .float(otherwise, *precision)
                .float_def(dst, *precision),
            Inst::FloatCompare { precision, a, b } => v.float(a, *precision).operand(b, Float(*precision)),
            Inst::ToInt { precision, size, dst, src } => v.float(src, *precision).def(dst, *size),
            Inst::ToFloat { precision, dst, lanes, src, .. } => {
                v.float(lanes, *precision).int(src).float_def(dst, *precision)
            }
            Inst::FloatBits { precision, dst, src } => {
                v.reg(src, Use, FirstLane(*precision)).def(dst, precision.size())
            }
            Inst::FloatOfBits { precision, dst, src } => v.int(src).reg(dst, Def, FirstLane(*precision)),
            Inst::Vector(inst) => v.vector(inst),
            Inst::ReadFloatModes(dst) => v.def(dst, Size::Dword),
            Inst::WriteFloatModes(src) => v.int(src),

            Inst::Call(_, operands)
            | Inst::Entry(operands)
            | Inst::Return(operands)
            | Inst::ReturnCall(_, operands)
            | Inst::Raise(operands) => v.operands(operands),
            Inst::Switch { index, .. } | Inst::JumpTable { index, .. } => v.reg(index, FixedUse(TABLE_INDEX), Int),
            Inst::Push(operand) | Inst::Pop(operand @ Operand::Mem(_)) => v.source(operand),
            Inst::Pop(Operand::Reg(reg)) => v.def(reg, Size::Qword),
            Inst::Pop(Operand::Imm(_))
            | Inst::Trap(..)
            | Inst::Undefined
            | Inst::Branch(_)
            | Inst::Label(_)
            | Inst::Align(_)
            | Inst::Jump(..)
            | Inst::TailCall(_)
            | Inst::Ret
            | Inst::Probe(_)
            | Inst::LandingPad
            | Inst::Cpuid
            | Inst::Xgetbv => v,
        };
    }

    /// Visits every register that it names, those of its address included.
    pub(crate) fn visit(&mut self, mut visit: impl FnMut(&mut Reg, Role, Kind)) {
        self.parts(|part| match part {
            Part::Reg(reg, role, kind) => visit(reg, role, kind),
            Part::Address(mem) => {
                if let Base::Reg(base) = &mut mem.base {
                    visit(base, Role::Use, Kind::Int);
                }
                if let Some((index, _)) = &mut mem.index {
                    visit(index, Role::Use, Kind::Int);
                }
            }
        });
    }

    pub(crate) fn touched(&self) -> RegEffects {
        let mut touched = RegEffects { reads: RegSet::EMPTY, writes: self.clobbers() };
        let mut note =
            |reg: Reg, writes: bool| if writes { touched.writes.insert(reg) } else { touched.reads.insert(reg) };
        match self {
            // Cloning these would allocate.
            Inst::Call(_, operands)
            | Inst::Entry(operands)
            | Inst::Return(operands)
            | Inst::ReturnCall(_, operands)
            | Inst::Raise(operands) => {
                operands.uses.iter().for_each(|it| note(it.at, false));
                operands.defs.iter().for_each(|it| note(it.at, true));
            }
            _ => self.clone().visit(|&mut reg, role, _| note(reg, role.is_def())),
        }
        if let Inst::Call(Callee::Indirect(code), _) | Inst::TailCall(Callee::Indirect(code)) = *self {
            note(code, false);
        }
        touched
    }

    pub(crate) fn cond_mut(&mut self) -> Option<&mut Cond> {
        match self {
            Inst::SetIf { cond, .. }
            | Inst::Select { cond, .. }
            | Inst::FloatSelect { cond, .. }
            | Inst::Trap(Some(cond), _)
            | Inst::Branch(cond)
            | Inst::Jump(Some(cond), _) => Some(cond),
            _ => None,
        }
    }
}

impl MachInst for Inst {
    fn operands(&mut self, visit: &mut impl FnMut(&mut Reg, Role)) {
        self.visit(|reg, role, _| visit(reg, role));
    }

    fn clobbers(&self) -> RegSet {
        match self {
            Inst::Call(_, operands) => operands.clobbers,
            Inst::Divide { .. } | Inst::MulHigh { signed: true, .. } | Inst::Xgetbv => RegSet::from_iter([RAX, RDX]),
            Inst::Cpuid => RegSet::from_iter([RAX, RBX, RCX, RDX]),
            Inst::Probe(_) => RegSet::from_iter([SCRATCH, RSP]),
            Inst::Switch { .. } | Inst::JumpTable { .. } => RegSet::from_iter([TABLE_INDEX, SCRATCH]),
            _ => RegSet::EMPTY,
        }
    }

    fn hints(&self) -> RegisterHints {
        let reuse = |a, b, reuse_saves_inst| RegisterHints { cheap: false, reuse: [Some(a), b], reuse_saves_inst };
        match *self {
            // If the result gets another register, these become a `lea`, which needs no copy.
            Inst::Alu { op: Alu::Add, a, b, .. } if !b.is_memory() => reuse(a, b.as_reg(), false),
            Inst::Shift { op: Shift::Shl, src, count: 1..=3, .. } => reuse(src, None, false),
            Inst::Alu { op: Alu::Sub, .. } => RegisterHints::default(),
            Inst::Alu { a, b, .. } | Inst::Mul { a, b, .. } | Inst::Select { otherwise: a, then: b, .. } => {
                reuse(a, b.as_reg(), true)
            }
            Inst::FloatSelect { then, otherwise, .. } => reuse(then, Some(otherwise), true),
            Inst::Vector(VectorInst::MulAdd { a, addend, .. }) => reuse(addend, Some(a), true),
            Inst::Vector(VectorInst::Recast { src, .. })
            | Inst::Widen { src, .. }
            | Inst::Unary { src, .. }
            | Inst::Shift { src, .. } => reuse(src, None, true),
            _ => RegisterHints::default(),
        }
    }

    fn calls_indirectly(&self) -> bool {
        matches!(
            self,
            Inst::Call(Callee::Indirect(_), _)
                | Inst::ReturnCall(Callee::Indirect(_), _)
                | Inst::TailCall(Callee::Indirect(_))
        )
    }

    fn reads_flags(&self) -> bool {
        matches!(
            self,
            Inst::SetIf { .. }
                | Inst::Select { .. }
                | Inst::FloatSelect { .. }
                | Inst::Trap(Some(_), _)
                | Inst::Branch(_)
                | Inst::Jump(Some(_), _)
        )
    }

    fn flag_effect(&self) -> FlagEffect {
        match self {
            Inst::Compare { .. }
            | Inst::Test { .. }
            | Inst::BitTest { .. }
            | Inst::FloatCompare { .. }
            | Inst::Vector(VectorInst::Test { .. })
            | Inst::Alu { .. }
            | Inst::AndNot { .. }
            | Inst::Shift { .. }
            | Inst::Unary { op: Unary::Neg, .. } => FlagEffect::Sets,
            Inst::Zero(_)
            | Inst::Update { .. }
            | Inst::Mul { .. }
            | Inst::MulImm { .. }
            | Inst::MulHigh { signed: true, .. }
            | Inst::Divide { .. }
            | Inst::Bits { .. }
            | Inst::Call(..)
            | Inst::Entry(_)
            | Inst::Label(_)
            | Inst::Switch { .. }
            | Inst::JumpTable { .. }
            | Inst::Probe(_) => FlagEffect::Destroys,
            _ => FlagEffect::Keeps,
        }
    }

    fn bytes(&self) -> u32 {
        // After allocation only `Branch` and `Switch` have no encoding.
        crate::emit::encode(self).map_or(2, |encoded| encoded.bytes().len() as u32)
    }

    fn copy(class: Class, to: Reg, from: Reg) -> Inst {
        load(class, Size::Qword, to, from.into())
    }

    fn spill(class: Class, from: Reg, offset: u32) -> Inst {
        store(class, Size::Qword, Mem::stack(Area::Spills, offset), from)
    }

    fn reload(class: Class, to: Reg, offset: u32) -> Inst {
        load(class, Size::Qword, to, Mem::stack(Area::Spills, offset).into())
    }
}

impl Flow for Inst {
    fn ending(&self) -> Option<Ending<'_>> {
        match self {
            Inst::Branch(_) => Some(Ending::Branch),
            Inst::Switch { table, .. } => Some(Ending::Switch(table)),
            Inst::Return(_)
            | Inst::ReturnCall(..)
            | Inst::Raise(_)
            | Inst::Trap(None, _)
            | Inst::Undefined
            | Inst::Ret
            | Inst::TailCall(_) => Some(Ending::Leaves),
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
        Inst::Jump(None, to)
    }

    fn branch_to(self, holds: bool, to: Block) -> Inst {
        let Inst::Branch(cond) = self else { unreachable!("only this ends in a branch") };
        Inst::Jump(Some(if holds { cond } else { cond.inverse() }), to)
    }

    fn switch_to(self, targets: Vec<Block>) -> Inst {
        let Inst::Switch { index, number, .. } = self else { unreachable!("only this ends in a switch") };
        Inst::JumpTable { index, number, targets }
    }
}

/// A copy or a load into a register of the class. `size` applies only to integers.
pub fn load(class: Class, size: Size, dst: Reg, src: Operand) -> Inst {
    match class {
        Class::Int => Inst::Move { size, dst, src },
        Class::Single => Inst::FloatMove { precision: Precision::Single, dst, src },
        Class::Vector if src.is_memory() => VectorInst::Unary { op: Simd::Movups, dst, src, imm: 0 }.into(),
        Class::Double | Class::Vector => Inst::FloatMove { precision: Precision::Double, dst, src },
    }
}

pub fn store(class: Class, size: Size, to: Mem, src: Reg) -> Inst {
    match class {
        Class::Int => Inst::Store { size, to, src: src.into() },
        Class::Single => Inst::FloatStore { precision: Precision::Single, to, src },
        Class::Double => Inst::FloatStore { precision: Precision::Double, to, src },
        Class::Vector => VectorInst::Out { op: Simd::MovupsStore, to: to.into(), src, imm: 0 }.into(),
    }
}
