//! Loads, stores and their addressing modes.

use planish_ir::{self as ir, Access, DataId, Symbol, Type, Value};
use planish_mach::{Class, Reg};

use super::operand::add_immediate;
use super::{RematKey, Selector};
use crate::effects;
use crate::inst::{Address, Alu, Area, Op, Operand, Shift, Width};
use crate::regs::CONTEXT;

fn width(access: Access) -> Option<Width> {
    Some(match (access.bytes, access.signed) {
        (1, false) => Width::U8,
        (1, true) => Width::S8,
        (2, false) => Width::U16,
        (2, true) => Width::S16,
        (4, _) => Width::Word,
        _ => return None,
    })
}

impl Selector<'_> {
    /// The offset of a value that is the context plus a constant.
    pub(super) fn anchor_of(&self, value: Value) -> Option<u32> {
        let (ir::Op::Add, &[base, offset]) = self.def(value) else { return None };
        self.constant_of(offset).filter(|_| self.function.op(base) == ir::Op::Context)
    }

    pub(super) fn load(&mut self, value: Value, access: Access) -> bool {
        let (class, rt, pointer) = (self.class(value), self.reg(value), self.function.args(value)[0]);
        let op = match (class, width(access)) {
            (Class::Int, Some(width)) if self.function.ty(value) == Type::I32 => {
                Op::Load { width, rt, address: self.address(pointer, access.offset) }
            }
            (Class::Single | Class::Double, _) if access.align >= 4 => {
                effects::load(class, rt, self.float_address(pointer, access.offset))
            }
            _ => return false,
        };
        self.emit(op);
        true
    }

    pub(super) fn store(&mut self, value: Value, access: Access) -> bool {
        let &[pointer, stored] = self.function.args(value) else { return false };
        let (class, rt) = (self.class(stored), self.reg(stored));
        let op = match (class, width(access)) {
            (Class::Int, Some(width)) if self.function.ty(stored) == Type::I32 => {
                Op::Store { width, rt, address: self.address(pointer, access.offset) }
            }
            (Class::Single | Class::Double, _) if access.align >= 4 => {
                effects::store(class, rt, self.float_address(pointer, access.offset))
            }
            _ => return false,
        };
        self.emit(op);
        true
    }

    fn address(&mut self, pointer: Value, offset: i32) -> Address {
        let uses = self.uses[pointer];
        // An indexed load costs no extra cycle, but an indexed store costs as much as the addition.
        let only_addresses = uses.all == uses.loads + uses.stores && uses.stores <= 1;
        match self.def(pointer) {
            (ir::Op::Frame, _) if offset >= 0 => return Address::Stack(Area::Locals, offset as u32),
            (ir::Op::Add, &[a, b])
                if offset == 0 && only_addresses && self.is_near(pointer) && self.anchor_of(pointer).is_none() =>
            {
                let scale = |value| match self.as_shift(value) {
                    Some((index, Shift::Lsl, count @ 1..=3)) if self.uses[value].all == 1 => Some((index, count)),
                    _ => None,
                };
                let (base, (index, shift)) = match (scale(a), scale(b)) {
                    (_, Some(scaled)) => (a, scaled),
                    (Some(scaled), None) => (b, scaled),
                    (None, None) => (a, (b, 0)),
                };
                return Address::Indexed(self.base(base), self.base(index), shift);
            }
            _ => {}
        }
        let base = self.base(pointer);
        if (-255..4096).contains(&offset) {
            return Address::Offset(base, offset);
        }
        // Add only the multiple of 4096 to the base, so that nearby accesses share the sum.
        let (page, within) = (offset as u32 & !0xfff, offset & 0xfff);
        Address::Offset(self.displaced(base, page), within)
    }

    fn float_address(&mut self, pointer: Value, offset: i32) -> Address {
        if self.function.op(pointer) == ir::Op::Frame && offset >= 0 {
            return Address::Stack(Area::Locals, offset as u32);
        }
        let base = self.base(pointer);
        if offset % 4 == 0 && (-1020..=1020).contains(&offset) {
            return Address::Offset(base, offset);
        }
        Address::Offset(self.displaced(base, offset as u32), 0)
    }

    fn displaced(&mut self, base: Reg, amount: u32) -> Reg {
        let rd = self.temp();
        let op = match add_immediate(rd, base, amount) {
            _ if base == CONTEXT => return self.rematerialized(RematKey::Anchor(amount)),
            Some(op) => op,
            None => Op::alu(Alu::Add, rd, base, Operand::Reg(self.constant(amount))),
        };
        self.emit(op);
        rd
    }

    pub(super) fn table_entry(&mut self, value: Value, table: DataId) -> bool {
        let (start, index) =
            (self.rematerialized(RematKey::Symbol(Symbol::Data(table))), self.reg(self.function.args(value)[0]));
        let (distance, rd) = (self.temp(), self.reg(value));
        self.emit(Op::Load { width: Width::Word, rt: distance, address: Address::Indexed(start, index, 2) });
        self.emit(Op::alu(Alu::Add, rd, distance, Operand::Reg(start)));
        true
    }
}
