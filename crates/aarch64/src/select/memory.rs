//! Loads, stores and their addressing modes.
//!
//! An addressing mode has an index or an offset, never both. Accesses at several offsets from a pointer share the sum
//! of base and index. A pointer's only offset is instead added to the base, which stays loop-invariant.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, DataId, Function, Op, Space, Symbol, Type, Value};
use planish_mach::Reg;

use super::operand::with_immediate;
use super::{RematKey, Selector};
use crate::immediate::{self, is_offset, split_offset};
use crate::inst::{Address, Alu, Area, Direction, Extend, Inst, Operand, Place, RegView, Shift, Size, Transfer, Width};
use crate::regs::ZR;

/// The recursion limit of [`Selector::upper_bound`].
const BOUND_DEPTH: u32 = 3;

/// The accesses that go through a pointer.
#[derive(Clone, Copy, Default)]
pub struct Accesses {
    count: u32,
    /// Their offset, if they all have the same.
    offset: Option<i32>,
}

pub fn accesses(function: &Function) -> SecondaryMap<Value, Accesses> {
    let mut pointers: SecondaryMap<Value, Accesses> = SecondaryMap::new();
    for &inst in function.blocks.values().flat_map(|block| &block.insts) {
        if let Op::Load(access) | Op::Store(access) = function.op(inst) {
            let Accesses { count, offset } = &mut pointers[function.args(inst)[0]];
            *offset = Some(access.offset).filter(|&own| *count == 0 || *offset == Some(own));
            *count += 1;
        }
    }
    pointers
}

fn width(ty: Type, access: Access) -> Width {
    let size = Size::of(ty);
    match (access.bytes, access.signed) {
        _ if ty.is_float() => Width::Float(size),
        (4, _) if ty == Type::V128 => Width::Float(Size::W),
        (8, _) if ty == Type::V128 => Width::Float(Size::X),
        (16, _) => Width::Vector,
        (1, false) => Width::U8,
        (1, true) => Width::S8(size),
        (2, false) => Width::U16,
        (2, true) => Width::S16(size),
        (4, false) => Width::Int(Size::W),
        (4, true) => Width::S32,
        _ => Width::Int(Size::X),
    }
}

impl Selector<'_> {
    pub(super) fn transfer(&mut self, direction: Direction, width: Width, rt: Reg, pointer: Value, access: Access) {
        let (address, guarded) = (self.address(pointer, access.offset.into(), width), access.space == Space::Guarded);
        self.emit(Inst::Transfer(Transfer { direction, width, rt, second: None, address, guarded }));
    }

    pub(super) fn load(&mut self, value: Value, access: Access) {
        if self.load_lanes(value, access).is_some() {
            return;
        }
        let ty = self.function.ty(value);
        let (width, rt) = match self.wanted[value] {
            Some(rt) if self.widened[value] => (width(Type::I64, Access { signed: true, ..access }), rt),
            Some(rt) => (width(ty, access), rt),
            // The result is unused, but the load must still run because it may fault.
            None if ty == Type::V128 => (width(ty, access), self.temp(RegView::Vector)),
            None => (width(ty.as_int(), access), ZR),
        };
        self.transfer(Direction::Load, width, rt, self.function.args(value)[0], access);
    }

    pub(super) fn store(&mut self, pointer: Value, mut stored: Value, access: Access) {
        if self.store_lane(pointer, stored, access).is_some() {
            return;
        }
        // Skip a bitcast, and store from the register bank that the source is in.
        if let (Op::Bitcast, &[source]) = self.def(stored)
            && u32::from(access.bytes) == self.function.ty(stored).bytes()
        {
            stored = source;
        }
        let ty = self.function.ty(stored);
        let (ty, rt) = match self.constant_of(stored) {
            Some(0) => (ty.as_int(), ZR),
            _ if ty == Type::I64 && access.bytes < 8 => (ty, self.low32(stored)),
            _ if ty == Type::V128 => (ty, self.low_bytes(stored, access.bytes)),
            _ => (ty, self.base(stored)),
        };
        self.transfer(Direction::Store, width(ty, access), rt, pointer, access);
    }

    /// A reserved register plus a constant.
    fn anchored(&mut self, base: Reg, offset: i64) -> Reg {
        if offset == 0 { base } else { self.rematerialized(RematKey::Anchor(base, offset)) }
    }

    fn address(&mut self, pointer: Value, offset: i64, width: Width) -> Address {
        if let Some((base, constant)) = self.anchor_of(pointer) {
            let (page, within) = split_offset(width, constant.wrapping_add(offset));
            return Address::Offset(self.anchored(base, page), within);
        }
        match self.def(pointer) {
            (Op::Frame, _) if offset >= 0 => return Address::Stack(Area::Locals, offset as u32),
            (Op::Add, &[a, b]) if let Some(address) = self.indexed(pointer, a, b, offset, width) => return address,
            _ => {}
        }
        let (mut base, (page, within)) = (self.base(pointer), split_offset(width, offset));
        if page != 0 {
            let fits = immediate::arithmetic(page as u64).is_some();
            let src = if fits { Operand::Imm(page as u64) } else { Operand::reg(self.constant(page as u64)) };
            base = self.computed(RegView::Int(Size::X), |rd| Inst::alu(Alu::Add, Size::X, rd, base, src));
        }
        Address::Offset(base, within)
    }

    /// The address in one register, for an access that has no other mode.
    pub(super) fn plain_address(&mut self, pointer: Value, offset: i32, width: Width) -> Reg {
        let (rn, (op, src)) = match self.address(pointer, offset.into(), width) {
            Address::Offset(base, 0) => return base,
            Address::Offset(base, offset) => {
                let bits = i64::from(offset) as u64;
                let immediate = with_immediate(Alu::Add, Size::X, bits);
                (base, immediate.unwrap_or_else(|| (Alu::Add, Operand::reg(self.constant(bits)))))
            }
            Address::Indexed { base, index, extend, scaled } => (
                base,
                (Alu::Add, Operand::Extended(index, extend, if scaled { width.bytes().ilog2() as u8 } else { 0 })),
            ),
            Address::Stack(area, offset) => {
                return self.computed(RegView::Int(Size::X), |rd| Inst::StackAddress { rd, area, offset });
            }
            Address::Push(_) | Address::Pop(_) => unreachable!("only frames push and pop"),
        };
        self.computed(RegView::Int(Size::X), |rd| Inst::alu(op, Size::X, rd, rn, src))
    }

    /// The addressing mode for `a + b`, unless the sum is better kept in a register.
    fn indexed(&mut self, pointer: Value, a: Value, b: Value, offset: i64, width: Width) -> Option<Address> {
        let (base, index) = if self.anchor_of(b).is_some() { (b, a) } else { self.commuted(Alu::Add, a, b) };
        let accesses = self.pointers[pointer];
        let is_spare = accesses.count == self.uses[pointer].all && accesses.offset.is_some();
        if let Some(constant) = self.constant_of(index) {
            let total = offset.wrapping_add(constant as i64);
            let folds = accesses.count == self.uses[pointer].all && is_offset(width, total);
            return folds.then(|| Address::Offset(self.base(base), total as i32));
        }
        let (mut index, mut extend) = self.as_index(index);
        let mut addend = 0;
        if let (Extend::Uxtw, Some(_), Some((Op::Add, &[rest, constant]))) =
            (extend, self.anchor_of(base), self.sole_def(index))
            && let Some(constant) = self.constant_of(constant)
            && self.upper_bound(rest, BOUND_DEPTH) + constant <= Size::W.mask()
        {
            (index, addend) = (rest, constant as i64);
        }
        let base = match self.anchor_of(base) {
            Some((base, constant))
                if !is_offset(width, offset) || (is_spare && (offset == 0 || self.is_near(pointer))) =>
            {
                self.anchored(base, constant.wrapping_add(offset + addend))
            }
            None if is_spare && offset == 0 && self.is_near(pointer) => self.base(base),
            _ => return None,
        };
        let scale = self
            .as_shift(index)
            .filter(|&(_, shift, count)| (shift, 1 << count) == (Shift::Lsl, i64::from(width.bytes())));
        let mut scaled = width.bytes() > 1;
        match (extend, scale) {
            (Extend::Uxtx, Some((source, ..))) => (index, extend) = self.as_index(source),
            (Extend::Uxtw, Some((source, _, count)))
                if self.upper_bound(source, BOUND_DEPTH) << count <= Size::W.mask() =>
            {
                index = source
            }
            _ => scaled = false,
        }
        Some(Address::Indexed { base, index: self.base(index), extend, scaled })
    }

    fn as_index(&self, value: Value) -> (Value, Extend) {
        match self.def(value) {
            (Op::ExtendU, &[narrow]) => (narrow, Extend::Uxtw),
            (Op::ExtendS, &[narrow]) => (narrow, Extend::Sxtw),
            _ => (value, Extend::Uxtx),
        }
    }

    /// An upper bound of an i32. Addressing modes add and shift in 64 bits, so they can fold only what cannot wrap.
    fn upper_bound(&self, value: Value, depth: u32) -> u64 {
        let of = |value| if depth == 0 { Size::W.mask() } else { self.upper_bound(value, depth - 1) };
        let bound = match (self.def(value), self.as_shift(value)) {
            (_, Some((source, Shift::Lsl, count))) => of(source) << count,
            (_, Some((source, Shift::Lsr, count))) => of(source) >> count,
            ((Op::Const(bits), _), _) => bits,
            ((Op::And, &[a, b]), _) => of(a).min(of(b)),
            ((Op::Add, &[a, b]), _) => of(a) + of(b),
            ((Op::Or | Op::Xor, &[a, b]), _) => (of(a).max(of(b)) + 1).next_power_of_two() - 1,
            ((Op::Load(Access { bytes: bytes @ ..4, signed: false, .. }), _), _) => (1 << (8 * bytes)) - 1,
            _ => u64::MAX,
        };
        bound.min(Size::W.mask())
    }

    pub(super) fn table_entry(&mut self, value: Value, table: DataId) {
        let base = self.rematerialized(RematKey::Place(Place::Symbol(Symbol::Data(table))));
        let index = self.reg(self.function.args(value)[0]);
        let entry = Address::Indexed { base, index, extend: Extend::Uxtw, scaled: true };
        let distance =
            self.computed(RegView::Int(Size::X), |rt| Inst::transfer(Direction::Load, Width::S32, rt, entry));
        let rd = self.reg(value);
        self.emit(Inst::alu(Alu::Add, Size::X, rd, base, Operand::reg(distance)));
    }
}
