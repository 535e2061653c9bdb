//! Loads and stores, and the folding of a load into its user.

use planish_ir::{Access, DataId, Function, Op, Program, Space, Symbol, Type, Value};
use planish_mach::Reg;
use planish_mach::select::Select;

use super::{RematKey, Selector, class_of};
use crate::effects;
use crate::inst::{Alu, Inst, Mem, Operand, Precision, Size, Target};

/// Counts the side effects in a block before an instruction. Comparing two counts shows whether a load can move.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Epoch {
    guest_writes: u32,
    other_writes: u32,
    /// The instructions that a guarded load must not move past, because they rely on its bounds check.
    checks: u32,
    /// The guarded loads, counted only if traps record their location. Otherwise their order is unobservable.
    located_loads: u32,
}

impl Epoch {
    pub fn after(mut self, program: &Program, function: &Function, inst: Value) -> Epoch {
        self.checks +=
            u32::from(program.runtime.memories.guarded.is_some_and(|base| function.relies_on_checks(inst, base)));
        let op = function.op(inst);
        match op {
            Op::Load(access) if access.space == Space::Guarded && program.runtime.traps.recorder.is_some() => {
                self.located_loads += 1
            }
            Op::Load(_) | Op::TrapIf(_) => {}
            Op::Store(access) if access.space.is_guest() => self.guest_writes += 1,
            Op::Store(_) => self.other_writes += 1,
            _ if op.has_effect() => {
                self.guest_writes += 1;
                self.other_writes += 1;
            }
            _ => {}
        }
        self
    }

    /// Whether a load at this point behaves the same if it is delayed until `later`.
    fn can_delay_to(self, space: Space, later: Epoch) -> bool {
        match space {
            Space::Guarded => {
                later.located_loads <= self.located_loads + 1
                    && self == Epoch { located_loads: self.located_loads, ..later }
            }
            Space::Linear | Space::Sparse => self.guest_writes == later.guest_writes,
            Space::Field | Space::Indirect | Space::Constant => self.other_writes == later.other_writes,
        }
    }
}

pub fn alu_of(op: Op) -> Option<Alu> {
    Some(match op {
        Op::Add => Alu::Add,
        Op::Sub => Alu::Sub,
        Op::And => Alu::And,
        Op::Or => Alu::Or,
        Op::Xor => Alu::Xor,
        _ => return None,
    })
}

impl Selector<'_> {
    pub(super) fn scan_accesses(&mut self) {
        let function = self.function;
        for block in function.blocks.values() {
            let mut now = Epoch::default();
            for &value in &block.insts {
                if self.homes[value].is_none() {
                    continue;
                }
                self.epochs[value] = now;
                now = now.after(self.program, function, value);
                match function.op(value) {
                    Op::Load(_) | Op::Store(_) => self.address_uses[function.args(value)[0]] += 1,
                    Op::Vector(..) => self.count_half_uses(value),
                    _ => {}
                }
            }
        }
    }

    /// The access of a load that can be folded into the current instruction.
    pub(super) fn absorbable(&self, value: Value) -> Option<Access> {
        let Op::Load(access) = self.function.op(value) else { return None };
        // The users of a low half take the whole word's register, which must then not be loaded a second time.
        (self.uses[value].all == 1 && !self.is_wanted(value) && self.can_delay(value, access)).then_some(access)
    }

    /// Whether a load behaves the same if it is delayed until the current instruction.
    pub(super) fn can_delay(&self, load: Value, access: Access) -> bool {
        self.homes[load] == Some(self.block)
            && self.now.is_some_and(|now| self.epochs[load].can_delay_to(access.space, now))
    }

    /// The address of a load of exactly `size`, which the caller must then access.
    pub(super) fn absorb_load(&mut self, value: Value, size: Size) -> Option<Mem> {
        self.absorb_bytes(value, size as u8)
    }

    /// The current instruction takes the load's source location, since a fault there is the load's.
    fn absorb(&mut self, load: Value) {
        (self.absorbed[load], self.view.origin) = (true, self.function.values[load].origin);
    }

    pub(super) fn absorb_bytes(&mut self, value: Value, bytes: u8) -> Option<Mem> {
        let access = self.absorbable(value).filter(|access| access.bytes == bytes)?;
        self.absorb(value);
        Some(self.address(self.function.args(value)[0], access.offset))
    }

    pub(super) fn load(&mut self, value: Value, access: Access) -> bool {
        let (ty, size, dst) = (self.ty(value), self.size(value), self.reg(value));
        let src = self.address(self.function.args(value)[0], access.offset).into();
        self.emit(match (ty, Size::from_bytes(access.bytes)) {
            _ if u32::from(access.bytes) == ty.bytes() => effects::load(class_of(ty), size, dst, src),
            (Type::V128, Some(Size::Dword)) => Inst::FloatMove { precision: Precision::Single, dst, src },
            (Type::V128, Some(Size::Qword)) => Inst::FloatMove { precision: Precision::Double, dst, src },
            (Type::I32 | Type::I64, Some(from)) => Inst::Extend { signed: access.signed, from, size, dst, src },
            _ => return false,
        });
        true
    }

    /// A register or an immediate whose low `size` is that of the value.
    pub(super) fn stored(&mut self, value: Value, size: Size) -> Operand {
        match self.function.as_constant(value).and_then(|bits| size.signed(bits).try_into().ok()) {
            Some(value) => Operand::Imm(value),
            None => self.source(value).into(),
        }
    }

    pub(super) fn store(&mut self, store: Value, access: Access) -> bool {
        let &[pointer, value] = self.function.args(store) else { return false };
        let to = self.address(pointer, access.offset);
        if let Some(inst) = self.store_lane(value, access, to) {
            self.emit(inst);
            return true;
        }
        let Some(size) = Size::from_bytes(access.bytes) else { return false };
        let inst = match (self.def(value), self.sole_def(value)) {
            ((Op::Const(bits), _), _) if let Ok(value) = size.signed(bits).try_into() => {
                Inst::Store { size, to, src: Operand::Imm(value) }
            }
            (_, Some((Op::Bitcast, &[other]))) if size == self.size(value) => {
                effects::store(class_of(self.ty(other)), size, to, self.reg(other))
            }
            _ if self.ty(value).is_float() => effects::store(class_of(self.ty(value)), size, to, self.reg(value)),
            (_, Some((Op::Bswap, &[src]))) if size == self.size(value) => {
                Inst::StoreSwapped { size, to, src: self.source(src) }
            }
            (_, Some((op, &[a, b]))) if let Some((op, src)) = self.update(op, [a, b], pointer, access) => {
                Inst::Update { op, size, at: to, src: self.stored(src, size) }
            }
            _ => Inst::Store { size, to, src: self.source(value).into() },
        };
        self.emit(inst);
        true
    }

    /// Matches a read-modify-write: folds the operand that loads the stored location, and returns the other.
    fn update(&mut self, op: Op, [a, b]: [Value; 2], pointer: Value, store: Access) -> Option<(Alu, Value)> {
        let alu = alu_of(op)?;
        let is_old = |value| {
            self.absorbable(value).is_some_and(|load| (load.bytes, load.offset) == (store.bytes, store.offset))
                && self.function.args(value)[0] == pointer
        };
        let (old, other) =
            [(a, b), (b, a)].into_iter().take(1 + usize::from(alu != Alu::Sub)).find(|&(old, _)| is_old(old))?;
        self.absorb(old);
        Some((alu, other))
    }

    pub(super) fn table_entry(&mut self, value: Value, table: DataId) -> bool {
        let (dst, index) = (self.reg(value), self.reg(self.function.args(value)[0]));
        self.relative_entry(dst, Target::Symbol(Symbol::Data(table)), index);
        true
    }

    /// Reads a table of 32-bit distances from its own start.
    pub(super) fn relative_entry(&mut self, dst: Reg, table: Target, index: Reg) {
        let (start, size) = (self.rematerialized(RematKey::Address(Mem::rip(table)), Type::I64), Size::Qword);
        let src = Mem::indexed(start, index, 2).into();
        let distance = self.compute(Type::I64, |dst| Inst::Extend { signed: true, from: Size::Dword, size, dst, src });
        self.emit(Inst::Alu { op: Alu::Add, size, dst, a: distance, b: start.into() });
    }
}
