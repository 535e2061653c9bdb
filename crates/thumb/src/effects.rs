//! The effects of each instruction on registers and flags.

use planish_mach::liveness::RegEffects;
use planish_mach::{Class, FlagEffect, MachInst, Reg, RegSet, RegisterHints, Role};

use crate::inst::{Address, Alu, Area, CallOperands, Callee, Conversion, Flags, FloatUnary, FuelOp, Inst, Op, Operand};
use crate::inst::{Precision, Test, Unary, Width};
use crate::regs::{FLOAT, IP, SP};
use planish_mach::convention::Binding;

impl Precision {
    pub fn class(self) -> Class {
        match self {
            Precision::Single => Class::Single,
            Precision::Double => Class::Double,
        }
    }
}

/// The class of an operand, where the instruction fixes it.
type Expected = Option<Class>;

struct Visitor<F>(F);

impl<F: FnMut(&mut Reg, Role, Expected)> Visitor<F> {
    fn each<const N: usize>(&mut self, role: Role, class: Class, regs: [&mut Reg; N]) {
        for reg in regs {
            (self.0)(reg, role, Some(class));
        }
    }

    fn int<const N: usize>(&mut self, rd: &mut Reg, uses: [&mut Reg; N]) {
        self.typed(Class::Int, rd, Class::Int, uses);
    }

    fn typed<const N: usize>(&mut self, result: Class, rd: &mut Reg, class: Class, uses: [&mut Reg; N]) {
        self.each(Role::Use, class, uses);
        self.each(Role::Def, result, [rd]);
    }

    fn reads(&mut self, reg: Option<&mut Reg>) {
        if let Some(reg) = reg {
            self.each(Role::Use, Class::Int, [reg]);
        }
    }

    fn tie(&mut self, rd: &mut Reg, tied: &mut Reg) {
        self.each(Role::TiedUse, Class::Int, [tied]);
        self.each(Role::TiedDef, Class::Int, [rd]);
    }

    fn operand(&mut self, operand: &mut Operand) {
        match operand {
            Operand::Imm(_) => {}
            Operand::Reg(reg) | Operand::Shifted(reg, ..) => self.reads(Some(reg)),
        }
    }

    fn address(&mut self, address: &mut Address) {
        match address {
            Address::Offset(base, _) => self.reads(Some(base)),
            Address::Indexed(base, index, _) => self.each(Role::Use, Class::Int, [base, index]),
            Address::PreStep { base, updated, .. } | Address::PostStep { base, updated, .. } => self.tie(updated, base),
            Address::Stack(..) => {}
        }
    }

    fn operands(&mut self, operands: &mut CallOperands) {
        for Binding { value, at: reg, .. } in &mut operands.uses {
            (self.0)(value, Role::FixedUse(*reg), None);
        }
        for Binding { value, at: reg, .. } in &mut operands.defs {
            (self.0)(value, Role::FixedDef(*reg), None);
        }
    }
}

impl Op {
    #[rustfmt::skip]
    pub fn visit(&mut self, visit: impl FnMut(&mut Reg, Role, Expected)) {
        use Class::{Double, Int, Single};
        let mut v = Visitor(visit);
        match self {
            Op::Alu { rd, rn, src, .. } => { v.operand(src); v.int(rd, [rn]) }
            Op::Mov { rd, src, .. } | Op::Mvn { rd, src, .. } => { v.operand(src); v.int(rd, []) }
            Op::Movt { rd, tied, .. } => v.tie(rd, tied),
            Op::ShiftBy { rd, rn, rm, .. } | Op::Mul { rd, rn, rm, .. }
            | Op::Binary { rd, rn, rm, .. } => v.int(rd, [rn, rm]),
            Op::Test { rn, src, .. } => { v.reads(Some(rn)); v.operand(src) }
            Op::MulAdd { rd, rn, rm, ra, .. } => v.int(rd, [rn, rm, ra]),
            Op::MulLong { lo, hi, rn, rm, tied: None, .. } => { v.int(lo, [rn, rm]); v.int(hi, []) }
            Op::MulLong { lo, hi, rn, rm, tied: Some(tied), .. } | Op::Umaal { lo, hi, rn, rm, tied }
            | Op::DotLong { lo, hi, rn, rm, tied, .. } => {
                v.each(Role::Use, Int, [rn, rm]);
                v.tie(lo, &mut tied.0);
                v.tie(hi, &mut tied.1);
            }
            Op::Unary { rd, rm: rn, .. } | Op::Extract { rd, rn, .. } | Op::Saturate { rd, rn, .. } => v.int(rd, [rn]),
            Op::Extend { rd, rm, add, .. } => { v.reads(add.as_mut()); v.int(rd, [rm]) }
            Op::Insert { rd, tied, rn, .. } => { v.reads(rn.as_mut()); v.tie(rd, tied) }
            Op::Load { rt, address, .. } => { v.address(address); v.int(rt, []) }
            Op::Store { rt, address, .. } => { v.reads(Some(rt)); v.address(address) }
            Op::LoadPair { rt, rt2, address } => { v.address(address); v.each(Role::Def, Int, [rt, rt2]) }
            Op::StorePair { rt, rt2, address } => { v.each(Role::Use, Int, [rt, rt2]); v.address(address) }
            Op::Push(regs) => regs.iter().chain([SP]).for_each(|mut reg| (v.0)(&mut reg, Role::Use, None)),
            Op::Pop(regs) => regs.iter().for_each(|mut reg| (v.0)(&mut reg, Role::Def, None)),

            Op::FloatUnary { precision, rd, rm, .. } => v.typed(precision.class(), rd, precision.class(), [rm]),
            Op::FloatBinary { precision, rd, rn, rm, .. }
            | Op::FloatSelect { precision, rd, then: rn, otherwise: rm, .. } => {
                v.typed(precision.class(), rd, precision.class(), [rn, rm]);
            }
            Op::FloatImm { precision, rd, .. } => v.each(Role::Def, precision.class(), [rd]),
            Op::FloatCompare { precision, rn, rm: Some(rm) } => v.each(Role::Use, precision.class(), [rn, rm]),
            Op::FloatCompare { precision, rn, rm: None } => v.each(Role::Use, precision.class(), [rn]),
            Op::Convert { op, precision, rd, rm } => match op {
                Conversion::ToSigned | Conversion::ToUnsigned => v.typed(Single, rd, precision.class(), [rm]),
                Conversion::FromSigned | Conversion::FromUnsigned => v.typed(precision.class(), rd, Single, [rm]),
                Conversion::Widen => v.typed(Double, rd, Single, [rm]),
                Conversion::ToF16 | Conversion::FromF16 => v.typed(Single, rd, Single, [rm]),
                Conversion::Narrow => v.typed(Single, rd, Double, [rm]),
            },
            Op::Transfer { rd, rm } => { (v.0)(rm, Role::Use, None); (v.0)(rd, Role::Def, None) }
            Op::ToDouble { rd, lo, hi } => v.typed(Double, rd, Int, [lo, hi]),
            Op::FromDouble { lo, hi, rm } => { v.typed(Int, lo, Double, [rm]); v.int(hi, []) }
            Op::FloatLoad { precision, rt, address } => {
                v.address(address);
                v.each(Role::Def, precision.class(), [rt])
            }
            Op::FloatStore { precision, rt, address } => {
                v.each(Role::Use, precision.class(), [rt]);
                v.address(address)
            }
            Op::JoinSingles { rd, tied, high } => {
                v.each(Role::Use, Single, [high]);
                v.each(Role::TiedUse, Single, [tied]);
                v.each(Role::TiedDef, Double, [rd]);
            }
            Op::SplitDouble { rd, rm, .. } => v.typed(Single, rd, Double, [rm]),

            // The target register of an indirect call is among `operands`.
            Op::Call(Callee::Direct(_) | Callee::Indirect(_), operands)
            | Op::ReturnCall(_, operands) | Op::Entry(operands) | Op::Return(operands)
            | Op::Raise(operands) => v.operands(operands),
            Op::Literal { rd, .. } => (v.0)(rd, Role::Def, None),
            Op::DoubleLiteral { rd, .. } => v.each(Role::Def, Double, [rd]),
            Op::Address { rd, .. } | Op::Constant { rd, .. } | Op::Anchor { rd, .. } | Op::StackAddress { rd, .. }
            | Op::ReadFloatModes(rd) => v.int(rd, []),
            Op::Fuel(FuelOp::Set(rn)) | Op::WriteFloatModes(rn) | Op::JumpTo(rn) | Op::JumpIfZero { rn, .. }
            | Op::Check { rn, .. } | Op::JumpTable { index: rn, .. }
            | Op::Switch { index: rn, .. } => v.reads(Some(rn)),
            Op::Select { rd, then, otherwise, .. } => { v.operand(then); v.operand(otherwise); v.int(rd, []) }
            Op::FloatFlags | Op::Undefined | Op::Label(_) | Op::Jump(_) | Op::JumpIf(..) | Op::TailCall(_)
            | Op::NearJump(_)
            | Op::Trap(..) | Op::Branch(_)
            | Op::Fuel(FuelOp::Charge | FuelOp::Refill | FuelOp::Load | FuelOp::Store) => {}
        }
    }

    /// The choice of flag-setting form, for an instruction that has one.
    pub fn flags_mut(&mut self) -> Option<&mut Flags> {
        match self {
            Op::Alu { flags, .. }
            | Op::Mov { flags, .. }
            | Op::Mvn { flags, .. }
            | Op::ShiftBy { flags, .. }
            | Op::Mul { flags, .. } => Some(flags),
            _ => None,
        }
    }

    pub fn address_mut(&mut self) -> Option<&mut Address> {
        match self {
            Op::Load { address, .. }
            | Op::Store { address, .. }
            | Op::LoadPair { address, .. }
            | Op::StorePair { address, .. }
            | Op::FloatLoad { address, .. }
            | Op::FloatStore { address, .. } => Some(address),
            _ => None,
        }
    }

    pub fn mov(rd: Reg, rm: Reg) -> Op {
        Op::Mov { flags: Flags::Keep, rd, src: Operand::Reg(rm) }
    }

    pub fn alu(op: Alu, rd: Reg, rn: Reg, src: Operand) -> Op {
        Op::Alu { op, flags: Flags::Keep, rd, rn, src }
    }

    pub fn cmp(rn: Reg, src: Operand) -> Op {
        Op::Test { op: Test::Cmp, rn, src }
    }
}

impl Inst {
    pub fn touched(&self) -> RegEffects {
        let mut touched = RegEffects { reads: RegSet::EMPTY, writes: self.clobbers() };
        let mut note = |reg: Reg, role: Role, class: Expected| {
            let set = if role.is_def() { &mut touched.writes } else { &mut touched.reads };
            set.insert(reg);
            // An operand of unknown class may be a double.
            if class == Some(Class::Double) || (matches!(role, Role::FixedUse(_)) && FLOAT.contains(reg)) {
                set.insert(Reg::from_index(reg.index() | 1));
            }
        };
        match &self.op {
            Op::Call(_, operands)
            | Op::ReturnCall(_, operands)
            | Op::Entry(operands)
            | Op::Return(operands)
            | Op::Raise(operands) => {
                operands.uses.iter().for_each(|&Binding { at: reg, .. }| note(reg, Role::FixedUse(reg), None));
                operands.defs.iter().for_each(|&Binding { at: reg, .. }| note(reg, Role::FixedDef(reg), None));
            }
            op => op.clone().visit(|reg, role, class| note(*reg, role, class)),
        }
        if matches!(self.op, Op::Push(_) | Op::Pop(_)) {
            touched.reads.insert(SP);
            touched.writes.insert(SP);
        }
        if self.when.is_some() {
            touched.reads |= touched.writes;
        }
        touched
    }
}

impl MachInst for Inst {
    fn operands(&mut self, visit: &mut impl FnMut(&mut Reg, Role)) {
        self.op.visit(|reg, role, _| visit(reg, role));
    }

    fn clobbers(&self) -> RegSet {
        if let Op::Call(_, operands) = &self.op { operands.clobbers } else { RegSet::EMPTY }
    }

    fn gives_pointer(&self) -> bool {
        matches!(&self.op, Op::Call(_, operands) if operands.gives_pointer)
    }

    /// Every other convention gives up ip.
    fn is_preserving_call(&self) -> bool {
        matches!(&self.op, Op::Call(_, operands) if !operands.clobbers.is_empty() && !operands.clobbers.contains(IP))
    }

    fn hints(&self) -> RegisterHints {
        let cheap = |cheap| RegisterHints { cheap, ..RegisterHints::default() };
        let two_address = |a, b| RegisterHints { cheap: true, reuse: [Some(a), b], reuse_saves_inst: false };
        let either = |a, b| RegisterHints { cheap: false, reuse: [a, b], reuse_saves_inst: true };
        let reg = |operand| if let Operand::Reg(reg) = operand { Some(reg) } else { None };
        match self.op {
            Op::Alu { op, rn, src, .. } => match (op, src) {
                (Alu::Add | Alu::Sub, Operand::Reg(_) | Operand::Imm(0..8)) | (Alu::Rsb, Operand::Imm(0)) => {
                    cheap(true)
                }
                (Alu::Add | Alu::Sub, Operand::Imm(8..256)) | (Alu::Bic | Alu::Sbc, Operand::Reg(_)) => {
                    two_address(rn, None)
                }
                (Alu::And | Alu::Orr | Alu::Eor | Alu::Adc, Operand::Reg(rm)) => two_address(rn, Some(rm)),
                _ => cheap(false),
            },
            Op::Mov { src, .. } => cheap(matches!(src, Operand::Shifted(..) | Operand::Imm(0..256))),
            Op::Mvn { src, .. } | Op::Test { op: Test::Tst, src, .. } => cheap(matches!(src, Operand::Reg(_))),
            Op::ShiftBy { rn, .. } => two_address(rn, None),
            Op::Convert { op: Conversion::ToF16, rm, .. } => either(Some(rm), None),
            Op::Mul { rn, rm, .. } => two_address(rn, Some(rm)),
            Op::Test { op: Test::Cmp, src, .. } => cheap(matches!(src, Operand::Imm(0..256))),
            Op::Unary { op, .. } => cheap(op == Unary::Rev),
            Op::Extend { rotate, add, .. } => cheap(rotate == 0 && add.is_none()),
            Op::Load { width, address, .. } | Op::Store { width, address, .. } => cheap(match (address, width) {
                (Address::Indexed(_, _, 0) | Address::Stack(..), _) => true,
                (Address::Offset(_, offset), Width::Word) => (0..128).contains(&offset),
                (Address::Offset(_, offset), Width::U16) => (0..64).contains(&offset),
                (Address::Offset(_, offset), Width::U8) => (0..32).contains(&offset),
                _ => false,
            }),
            Op::Select { then, otherwise, .. } => either(reg(then), reg(otherwise)),
            Op::FloatSelect { then, otherwise, .. } => either(Some(then), Some(otherwise)),
            _ => cheap(false),
        }
    }

    fn calls_indirectly(&self) -> bool {
        matches!(self.op, Op::Call(Callee::Indirect(_), _) | Op::ReturnCall(Callee::Indirect(_), _) | Op::JumpTo(_))
    }

    fn reads_flags(&self) -> bool {
        self.when.is_some()
            || matches!(
                self.op,
                Op::Alu { op: Alu::Adc | Alu::Sbc, .. }
                    | Op::JumpIf(..)
                    | Op::Trap(Some(_), _)
                    | Op::Branch(_)
                    | Op::Select { .. }
                    | Op::FloatSelect { .. }
            )
    }

    fn flag_effect(&self) -> FlagEffect {
        match self.op {
            Op::Alu { flags, .. }
            | Op::Mov { flags, .. }
            | Op::Mvn { flags, .. }
            | Op::ShiftBy { flags, .. }
            | Op::Mul { flags, .. } => match flags {
                Flags::Set => FlagEffect::Sets,
                Flags::Any if self.when.is_none() => FlagEffect::Destroys,
                Flags::Any | Flags::Keep => FlagEffect::Keeps,
            },
            Op::Test { .. } | Op::FloatFlags | Op::Fuel(FuelOp::Charge) => FlagEffect::Sets,
            Op::Call(..) | Op::Check { .. } | Op::JumpIfZero { .. } | Op::Entry(_) | Op::Fuel(FuelOp::Refill) => {
                FlagEffect::Destroys
            }
            _ => FlagEffect::Keeps,
        }
    }

    fn bytes(&self) -> u32 {
        let mut op = self.op.clone();
        if let Some(flags @ Flags::Keep) = op.flags_mut() {
            *flags = Flags::Any;
        }
        crate::emit::size(&op, self.when.is_some())
    }

    fn copy(class: Class, rd: Reg, rm: Reg) -> Inst {
        Inst::from(match precision_of(class) {
            None => Op::mov(rd, rm),
            Some(precision) => Op::FloatUnary { op: FloatUnary::Mov, precision, rd, rm },
        })
    }

    fn spill(class: Class, rt: Reg, offset: u32) -> Inst {
        store(class, rt, Address::Stack(Area::Spills, offset)).into()
    }

    fn reload(class: Class, rt: Reg, offset: u32) -> Inst {
        load(class, rt, Address::Stack(Area::Spills, offset)).into()
    }
}

fn precision_of(class: Class) -> Option<Precision> {
    match class {
        Class::Int => None,
        Class::Single => Some(Precision::Single),
        Class::Double => Some(Precision::Double),
        Class::Vector => unreachable!("vectors are split into scalars"),
    }
}

/// Loads a whole register of the class.
pub fn load(class: Class, rt: Reg, address: Address) -> Op {
    match precision_of(class) {
        None => Op::Load { width: Width::Word, rt, address },
        Some(precision) => Op::FloatLoad { precision, rt, address },
    }
}

pub fn store(class: Class, rt: Reg, address: Address) -> Op {
    match precision_of(class) {
        None => Op::Store { width: Width::Word, rt, address },
        Some(precision) => Op::FloatStore { precision, rt, address },
    }
}
