//! Addressing modes, for accesses and for `lea`.

use planish_ir::{Op, Symbol, Type, Value, VectorOp};
use planish_mach::Reg;

use super::{RematKey, Selector};
use crate::inst::{Area, Base, Mem, Target};
use crate::regs::CONTEXT;

/// The recursion limit of [`Selector::bound`].
const BOUND_DEPTH: u32 = 4;

/// `(value << shift) + offset`
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    shift: u8,
    offset: i32,
}

impl Selector<'_> {
    /// Whether folding the value into addresses leaves no use that needs it in a register.
    fn serves_only_addresses(&self, value: Value) -> bool {
        let all = self.uses[value].all;
        self.is_near(value) && (all == 1 || all == self.address_uses[value])
    }

    /// An upper bound of the value, read as unsigned.
    pub(super) fn bound(&self, value: Value, depth: u32) -> u64 {
        let ty = self.ty(value);
        let of = |value| depth.checked_sub(1).map_or(self.ty(value).mask(), |depth| self.bound(value, depth));
        let count = |value| self.function.as_constant(value).map(|count| count % u64::from(ty.bits()));
        let bound = match self.def(value) {
            (Op::Const(bits), _) => Some(bits),
            (Op::Load(access), _) if !access.signed => Some(u64::MAX >> (64 - 8 * access.bytes)),
            (Op::And, &[a, b]) => Some(of(a).min(of(b))),
            (Op::Or | Op::Xor, &[a, b]) => u64::MAX.checked_shr((of(a) | of(b)).leading_zeros()),
            (Op::Add, &[a, b]) => of(a).checked_add(of(b)),
            (Op::ShrU, &[a, b]) => Some(of(a) >> count(b).unwrap_or(0)),
            (Op::Shl, &[a, b]) => count(b).and_then(|count| of(a).checked_mul(1 << count)),
            (Op::ExtendU | Op::Low, &[a]) => Some(of(a)),
            (Op::Vector(VectorOp::Extract, lanes), _) => Some(lanes.mask()),
            (Op::Vector(VectorOp::Bitmask, lanes), _) => Some((1 << lanes.count()) - 1),
            (op, _) if op.is_int_comparison() => Some(1),
            _ => None,
        };
        bound.filter(|&bound| bound <= ty.mask()).unwrap_or(ty.mask())
    }

    /// Peels constant addends and, if `scales`, a left shift off a value. Under a zero extension, it does so only where
    /// the i32 operation is known not to wrap.
    fn term(&self, value: Value, offset: i32, scales: bool) -> Term {
        let mut term = Term { value, shift: 0, offset };
        let mut is_extended = false;
        loop {
            let is_spare = self.serves_only_addresses(term.value);
            let fits = |operand, result: &dyn Fn(u128) -> u128| {
                !is_extended || result(self.bound(operand, BOUND_DEPTH).into()) <= u32::MAX.into()
            };
            match self.def(term.value) {
                (Op::ExtendU, &[narrow]) if !is_extended => (term.value, is_extended) = (narrow, true),
                (Op::Add, &[a, b])
                    if is_spare
                        && let Some(addend) = self.immediate(b)
                        && fits(a, &|bound| bound + u128::from(addend as u32))
                        && (addend >= 0 || !is_extended)
                        && let Ok(offset) = (i64::from(term.offset) + (i64::from(addend) << term.shift)).try_into() =>
                {
                    (term.value, term.offset) = (a, offset)
                }
                (Op::Shl, &[a, b])
                    if scales
                        && is_spare
                        && let Some(count @ 1..=3) = self.immediate(b)
                        && term.shift + count as u8 <= 3
                        && fits(a, &|bound| bound << count) =>
                {
                    (term.value, term.shift) = (a, term.shift + count as u8)
                }
                _ => return term,
            }
        }
    }

    fn base(&mut self, value: Value, is_wide: bool) -> Base {
        match self.function.op(value) {
            Op::Frame => Base::Stack(Area::Locals),
            _ => Base::Reg(self.address_register(value, is_wide)),
        }
    }

    /// In a 64-bit address, an i32 needs its own register, whose upper bits are zero.
    fn address_register(&mut self, value: Value, is_wide: bool) -> Reg {
        match self.function.op(value) {
            Op::Context => CONTEXT,
            _ if is_wide && self.ty(value) == Type::I32 => self.reg(value),
            _ => self.source(value),
        }
    }

    /// `a + b + offset`, in the width of their type.
    fn sum(&mut self, a: Value, b: Value, offset: i32) -> Mem {
        let is_wide = self.ty(a) == Type::I64;
        let swaps = self.function.op(b) == Op::Frame
            || (self.function.op(a) != Op::Frame && self.term(a, 0, true).shift > self.term(b, 0, true).shift);
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let index = self.term(b, offset, true);
        let base = self.term(a, index.offset, false);
        Mem {
            base: self.base(base.value, is_wide),
            index: Some((self.address_register(index.value, is_wide), index.shift)),
            offset: base.offset,
        }
    }

    pub(super) fn address(&mut self, pointer: Value, offset: i32) -> Mem {
        let Term { value, offset, .. } = self.term(pointer, offset, false);
        let is_free = |value| matches!(self.remat_key(value), Some(RematKey::Load(_) | RematKey::Context));
        // With a rematerializable base, keeping the sum live costs a register just as keeping the index does.
        let has_only_accesses = self.uses[value].all == self.address_uses[value];
        match self.def(value) {
            (Op::Address(symbol @ Symbol::Data(_)), _) if offset.unsigned_abs() < 1 << 24 => {
                Mem { offset, ..Mem::rip(Target::Symbol(symbol)) }
            }
            (Op::Add, &[a, b])
                if self.ty(value) == Type::I64
                    && self.immediate(b).is_none()
                    && (self.serves_only_addresses(value)
                        || ((self.is_near(value) || has_only_accesses) && (is_free(a) || is_free(b)))) =>
            {
                self.sum(a, b, offset)
            }
            (Op::Add, &[a, b])
                if self.ty(value) == Type::I64
                    && is_free(a)
                    && let Some(offset) = self.immediate(b).and_then(|addend| addend.checked_add(offset)) =>
            {
                Mem { base: self.base(a, true), index: None, offset }
            }
            _ => Mem { base: self.base(value, true), index: None, offset },
        }
    }

    /// The address that is `a + b`, if `lea` makes that in fewer instructions than an addition would.
    pub(super) fn long_sum(&mut self, a: Value, b: Value) -> Option<Mem> {
        let is_wide = self.ty(a) == Type::I64;
        let has_parts = |value: Value| {
            let term = self.term(value, 0, true);
            term.shift > 0 || term.offset != 0
        };
        let Some(offset) = self.immediate(b) else {
            let is_reserved = |value| matches!(self.function.op(value), Op::Context | Op::Frame);
            return [a, b].into_iter().any(|value| has_parts(value) || is_reserved(value)).then(|| self.sum(a, b, 0));
        };
        let is_operand = |value| self.absorbable(value).is_some();
        match (self.function.op(a), self.sole_def(a)) {
            (Op::Context | Op::Frame, _) => Some(Mem { base: self.base(a, is_wide), index: None, offset }),
            (_, Some((Op::Add, &[x, y]))) if self.immediate(y).is_none() && !is_operand(x) && !is_operand(y) => {
                Some(self.sum(x, y, offset))
            }
            _ if has_parts(a) => {
                let Term { value, shift, offset } = self.term(a, offset, true);
                let reg = self.address_register(value, is_wide);
                Some(Mem { offset, ..Mem::scaled(reg, shift) })
            }
            _ => None,
        }
    }
}
