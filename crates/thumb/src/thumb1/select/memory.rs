//! Loads, stores and their addressing modes: a register plus another, or plus up to 31 times the access's size.

use planish_ir::{self as ir, Access, DataId, Symbol, Trap, Type, Value};
use planish_mach::Reg;
use planish_mach::convention::Binding;

use super::{RematKey, Selector};
use crate::inst::{Address, Alu, Area, CallOperands, Callee, Cond, Flags, Op, Operand, Shift, Width};
use crate::regs::{CONTEXT, IP};
use crate::thumb1::accessors::{ADDRESS, CLOBBERS};
use crate::thumb1::inst::{alu, movs};
use crate::thumb1::millicode::Millicode;
use crate::thumb1::routes::Route;

fn unsigned_width(access: Access) -> Option<Width> {
    Some(match access.bytes {
        1 => Width::U8,
        2 => Width::U16,
        4 => Width::Word,
        _ => return None,
    })
}

fn fits(offset: i32, bytes: i32) -> bool {
    (0..32 * bytes).contains(&offset) && offset % bytes == 0
}

impl Selector<'_> {
    pub(super) fn load(&mut self, value: Value, access: Access) -> bool {
        let Some(width) = unsigned_width(access).filter(|_| self.function.ty(value) == Type::I32) else { return false };
        let (rt, pointer) = (self.reg(value), self.function.args(value)[0]);
        let op = if width == Width::Word && access.align < 4 {
            let args = [self.whole_address(pointer, access.offset)];
            self.millicode(Millicode::Load, &args, &[rt])
        } else if access.align < access.bytes {
            let [low, high] = [0, 1].map(|index| {
                let address = self.address(pointer, access.piece(1, index));
                self.define(|rt| Op::Load { width: Width::U8, rt, address })
            });
            let high = match access.signed {
                true => self.define(|rd| Op::Extend { width: Width::S8, rd, rm: high, rotate: 0, add: None }),
                false => high,
            };
            let high = self.define(|rd| movs(rd, Operand::Shifted(high, Shift::Lsl, 8)));
            alu(Alu::Add, rt, low, Operand::Reg(high))
        } else {
            let signed = if width == Width::U8 { Width::S8 } else { Width::S16 };
            match self.address(pointer, access) {
                address if !access.signed || width == Width::Word => Op::Load { width, rt, address },
                // Only this mode extends the sign.
                address @ Address::Indexed(..) => Op::Load { width: signed, rt, address },
                address => {
                    let rm = self.define(|rt| Op::Load { width, rt, address });
                    Op::Extend { width: signed, rd: rt, rm, rotate: 0, add: None }
                }
            }
        };
        self.emit(op);
        true
    }

    pub(super) fn store(&mut self, value: Value, access: Access) -> bool {
        let &[pointer, stored] = self.function.args(value) else { return false };
        let Some(width) = unsigned_width(access).filter(|_| self.function.ty(stored) == Type::I32) else {
            return false;
        };
        let rt = self.reg(stored);
        let op = if width == Width::Word && access.align < 4 {
            let args = [self.whole_address(pointer, access.offset), rt];
            self.millicode(Millicode::Store, &args, &[])
        } else if access.align < access.bytes {
            let address = self.address(pointer, access.piece(1, 0));
            self.emit(Op::Store { width: Width::U8, rt, address });
            let rt = self.define(|rd| movs(rd, Operand::Shifted(rt, Shift::Lsr, 8)));
            Op::Store { width: Width::U8, rt, address: self.address(pointer, access.piece(1, 1)) }
        } else {
            Op::Store { width, rt, address: self.address(pointer, access) }
        };
        self.emit(op);
        true
    }

    pub(super) fn call_accessor(&mut self, value: Value, access: Access, route: Route) {
        if let Some(&stored) = self.function.args(value).get(1) {
            let stored = self.reg(stored);
            self.emit(Op::mov(IP, stored));
        }
        let (base, index) = (self.reg(route.base.0), route.base.1.map(|index| self.reg(index)));
        let base = index.map_or(base, |index| self.compute(Alu::Add, base, index));
        let amount = route.offset.wrapping_add(self.program.runtime.memories.first_address);
        let address = if amount == 0 { base } else { self.temp() };
        if route.tests_carry {
            // The isolation check follows the carry of a sum only with an immediate. Subtracting the opposite is alike.
            let (op, bits) = if amount < 256 { (Alu::Add, amount) } else { (Alu::Sub, amount.wrapping_neg()) };
            let src = self.byte_or_reg(bits);
            self.emit(Op::Alu { op, flags: Flags::Set, rd: address, rn: base, src });
            self.emit(Op::Trap(Some(Cond::Hs), Trap::MemoryOutOfBounds));
        } else if amount != 0 {
            let mut op = self.add_constant(address, base, amount);
            op.flags_mut().into_iter().for_each(|flags| *flags = Flags::Set);
            self.emit(op);
        }
        let signed = [Width::S8, Width::S16].get(usize::from(access.bytes) - 1).filter(|_| access.signed);
        let loaded = (!route.accessor.stores).then(|| if signed.is_some() { self.temp() } else { self.reg(value) });
        let bind = |value| Binding { value, at: ADDRESS, ty: Type::I32 };
        let (uses, defs) = (vec![bind(address)], loaded.into_iter().map(bind).collect());
        let operands = CallOperands { uses, defs, clobbers: CLOBBERS, gives_pointer: false };
        self.emit(Op::Call(Callee::Direct(self.thumb.accessors.function(route.accessor)), Box::new(operands)));
        if let Some((rm, &width)) = loaded.zip(signed) {
            let rd = self.reg(value);
            self.emit(Op::Extend { width, rd, rm, rotate: 0, add: None });
        }
    }

    fn whole_address(&mut self, pointer: Value, offset: i32) -> Reg {
        if let Some(anchor) = self.anchor_of(pointer) {
            return self.rematerialized(RematKey::Anchor(anchor.wrapping_add(offset as u32)));
        }
        let rn = self.reg(pointer);
        if offset == 0 {
            return rn;
        }
        let rd = self.temp();
        let op = self.add_constant(rd, rn, offset as u32);
        self.emit(op);
        rd
    }

    /// The address of so many bytes at an offset from the context. Neighbours share an anchor.
    pub(super) fn field(&mut self, offset: i32, bytes: i32) -> Address {
        let page = offset & !(32 * bytes - 1);
        match page {
            0 if fits(offset, bytes) => Address::Offset(CONTEXT, offset),
            _ if fits(offset - page, bytes) && (offset < 0 || (bytes == 4 && (256..1 << 15).contains(&offset))) => {
                Address::Offset(self.rematerialized(RematKey::Anchor(page as u32)), offset - page)
            }
            _ => Address::Indexed(CONTEXT, self.constant(offset as u32), 0),
        }
    }

    fn address(&mut self, pointer: Value, Access { offset, bytes, .. }: Access) -> Address {
        let (uses, bytes) = (self.uses[pointer], i32::from(bytes));
        let is_context = |value| self.function.op(value) == ir::Op::Context;
        match self.def(pointer) {
            _ if let Some(anchor) = self.anchor_of(pointer) => self.field(offset.wrapping_add(anchor as i32), bytes),
            (ir::Op::Frame, _) if bytes == 4 && offset >= 0 && offset % 4 == 0 => {
                Address::Stack(Area::Locals, offset as u32)
            }
            // A sum with the context takes no more registers than its result.
            (ir::Op::Add, &[a, b])
                if offset == 0
                    && uses.all == uses.loads + uses.stores
                    && (self.is_near(pointer) || is_context(a) || is_context(b))
                    && [a, b].iter().all(|&it| self.constant_of(it).is_none_or(|bits| bits >= 256)) =>
            {
                Address::Indexed(self.base(a), self.base(b), 0)
            }
            _ if fits(offset, bytes) => Address::Offset(self.reg(pointer), offset),
            _ if (-255..0).contains(&offset) => Address::Offset(self.whole_address(pointer, offset), 0),
            _ => Address::Indexed(self.reg(pointer), self.constant(offset as u32), 0),
        }
    }

    pub(super) fn table_entry(&mut self, value: Value, table: DataId) {
        let (start, index) =
            (self.rematerialized(RematKey::Symbol(Symbol::Data(table))), self.reg(self.function.args(value)[0]));
        let offset = self.define(|rd| movs(rd, Operand::Shifted(index, Shift::Lsl, 2)));
        let distance =
            self.define(|rt| Op::Load { width: Width::Word, rt, address: Address::Indexed(start, offset, 0) });
        let rd = self.reg(value);
        self.emit(alu(Alu::Add, rd, distance, Operand::Reg(start)));
    }
}
