//! Loads and stores. A word that may be misaligned goes through millicode; any other access must be aligned.

use planish_ir::{self as ir, Access, DataId, Symbol, Value};
use planish_mach::{Class, Reg};

use super::{RematKey, Selector};
use crate::immediate::{fits, split};
use crate::inst::{Area, Inst};
use crate::millicode::Millicode;
use crate::op::{Alu, Op, Width};
use crate::regs::{CONTEXT, SP};

pub(super) fn width(class: Class, access: Access) -> Option<Width> {
    Some(match (class, access.bytes, access.signed) {
        _ if access.align < access.bytes => return None,
        (Class::Single, 4, _) => Width::Float,
        (Class::Int, 4, _) => Width::Word,
        (Class::Int, 2, true) => Width::I16,
        (Class::Int, 2, false) => Width::U16,
        (Class::Int, 1, true) => Width::I8,
        (Class::Int, 1, false) => Width::U8,
        _ => return None,
    })
}

impl Selector<'_> {
    pub(super) fn load(&mut self, value: Value, pointer: Value, access: Access) -> bool {
        let (class, rd) = (self.class(value), self.reg(value));
        match width(class, access) {
            _ if self.function.ty(value).bits() != 32 => return false,
            Some(width) => self.access(pointer, access.offset, |base, offset| Op::Load { width, rd, base, offset }),
            None if (class, access.bytes) == (Class::Int, 4) => {
                let address = self.sum(pointer, access.offset);
                self.millicode(Millicode::Load, &[address], Some(rd));
            }
            None => return false,
        }
        true
    }

    pub(super) fn store(&mut self, pointer: Value, mut stored: Value, access: Access) -> bool {
        // Skip a bitcast, and store from the bank that the source is in.
        if let (ir::Op::Bitcast, &[source], 4) = (self.function.op(stored), self.function.args(stored), access.align) {
            stored = source;
        }
        let class = if self.constant_of(stored) == Some(0) { Class::Int } else { self.class(stored) };
        match width(class, Access { signed: true, ..access }) {
            _ if self.function.ty(stored).bits() != 32 => return false,
            Some(width) => {
                let rs = self.source(stored);
                self.access(pointer, access.offset, |base, offset| Op::Store { width, rs, base, offset });
            }
            None if (self.class(stored), access.bytes) == (Class::Int, 4) => {
                let operands = [self.sum(pointer, access.offset), self.reg(stored)];
                self.millicode(Millicode::Store, &operands, None);
            }
            None => return false,
        }
        true
    }

    /// Emits the instruction that `op` makes of a base and an offset.
    fn access(&mut self, pointer: Value, offset: i32, op: impl FnOnce(Reg, i32) -> Op) {
        if self.function.op(pointer) == ir::Op::Frame && offset >= 0 {
            return self.emit(Inst::Framed(Area::Locals, op(SP, offset)));
        }
        // Only the multiple of 4096 is added to the base, so that nearby accesses share it.
        let (anchor, index) = match self.sole_def(pointer) {
            Some((ir::Op::Add, &[a, b]))
                if self.function.op(a) != ir::Op::Context
                    && let Some(anchor) = self.anchor_of(a) =>
            {
                (Some(anchor), Some(b))
            }
            _ => (self.anchor_of(pointer), None),
        };
        let (upper, low) = split(offset.wrapping_add(anchor.unwrap_or(0)));
        let base = match (anchor, upper) {
            (Some(_), 0) => CONTEXT,
            (Some(_), _) => self.rematerialized(RematKey::Anchor(upper)),
            (None, _) => self.sum(pointer, upper),
        };
        let index = index.map(|index| self.source(index));
        let base = index.map_or(base, |index| self.computed(|rd| Op::reg(Alu::Add, rd, index, base)));
        self.emit(op(base, low));
    }

    pub(super) fn sum(&mut self, pointer: Value, offset: i32) -> Reg {
        if offset == 0 {
            return self.reg(pointer);
        }
        let base = self.source(pointer);
        if fits(offset) {
            return self.computed(|rd| Op::imm(Alu::Add, rd, base, offset));
        }
        let amount = self.constant(offset);
        self.computed(|rd| Op::reg(Alu::Add, rd, base, amount))
    }

    pub(super) fn table_entry(&mut self, value: Value, table: DataId) {
        let start = self.rematerialized(RematKey::Symbol(Symbol::Data(table)));
        let (index, rd) = (self.source(self.function.args(value)[0]), self.reg(value));
        let scaled = self.computed(|rd| Op::imm(Alu::Sll, rd, index, 2));
        let base = self.computed(|rd| Op::reg(Alu::Add, rd, scaled, start));
        let distance = self.computed(|rd| Op::Load { width: Width::Word, rd, base, offset: 0 });
        self.emit(Op::reg(Alu::Add, rd, distance, start));
    }
}
