//! Shifts by constants, extensions and masks, of which one instruction often does two.

use planish_ir::{Access, Op, Value};
use planish_mach::Reg;

use super::Selector;
use crate::inst::{Inst, Shift, Size};

/// `bits` bits of `source` from bit `from` up, placed at bit `to`, with zeros below. `from` or `to` is 0.
#[derive(Clone, Copy)]
struct Field {
    source: Value,
    from: u8,
    to: u8,
    bits: u8,
    /// Whether the field is sign-extended rather than zero-extended.
    signed: bool,
}

/// The lowest bit and the length of a mask that is one run of ones.
fn run_of(mask: u64) -> Option<(u8, u8)> {
    let run = mask.checked_shr(mask.trailing_zeros())?;
    (run & run.wrapping_add(1) == 0).then_some((mask.trailing_zeros() as u8, mask.count_ones() as u8))
}

impl Selector<'_> {
    /// Matches `source & constant`.
    fn as_masked(&self, value: Value) -> Option<(Value, u64)> {
        let (Op::And, &[source, mask]) = self.def(value) else { return None };
        Some((source, self.constant_of(mask)?))
    }

    /// Matches a single shift, extension or mask as a bit field.
    fn plain_field(&self, value: Value) -> Option<Field> {
        let width = self.size(value).bits();
        let whole = |source| Field { source, from: 0, to: 0, bits: width, signed: false };
        if let Some((source, extend)) = self.as_extension(value) {
            return Some(Field { bits: extend.bits(), signed: extend.is_signed(), ..whole(source) });
        }
        match (self.as_shift(value), self.as_masked(value)) {
            (Some((source, Shift::Lsl, to)), _) => Some(Field { to, bits: width - to, ..whole(source) }),
            (Some((source, shift @ (Shift::Lsr | Shift::Asr), from)), _) => {
                Some(Field { from, bits: width - from, signed: shift == Shift::Asr, ..whole(source) })
            }
            (_, Some((source, mask))) => {
                run_of(mask).filter(|&(low, _)| low == 0).map(|(_, bits)| Field { bits, ..whole(source) })
            }
            _ => None,
        }
    }

    /// Like [`Selector::plain_field`], but also folds the operand's definition if the result is still one field.
    fn field(&self, value: Value) -> Option<Field> {
        // Folding a definition that has other uses would only lengthen its operand's live range.
        let inner = |source: Value| self.sole_def(source).and_then(|_| self.plain_field(source));
        let Some(outer) = self.plain_field(value) else {
            let (source, (low, bits)) =
                self.as_masked(value).and_then(|(source, mask)| Some((source, run_of(mask)?)))?;
            return inner(source)
                .filter(|inner| inner.to == low && inner.bits >= bits)
                .map(|inner| Field { bits, ..inner });
        };
        if let Some((source, mask)) = self.as_masked(outer.source).filter(|_| self.sole_def(outer.source).is_some())
            && outer.from > 0
            && let Some((0, bits)) = run_of(mask >> outer.from)
            && bits < outer.bits
        {
            return Some(Field { source, bits, signed: false, ..outer });
        }
        Some(inner(outer.source).and_then(|inner| compose(inner, outer, self.size(value))).unwrap_or(outer))
    }

    /// The one instruction for a value that is made of other values' bits, if there is one.
    pub(super) fn bit_field(&mut self, rd: Reg, value: Value) -> Option<Inst> {
        let size = self.size(value);
        match self.def(value) {
            (Op::Or, &[a, b]) => return [(a, b), (b, a)].into_iter().find_map(|(a, b)| self.join_fields(rd, a, b)),
            (Op::ExtendU, _) => return None,
            _ if let Some((source, Shift::Ror, lsb)) = self.as_shift(value) => {
                let rn = self.source(source);
                return Some(Inst::Extract { size, rd, rn, rm: rn, lsb });
            }
            _ => {}
        }
        let Field { source, from, to, bits, signed } = self.field(value)?;
        // A lone mask is left to the selection of `and`, which may fold more.
        if self.as_masked(value).is_some_and(|(masked, _)| masked == source) {
            return None;
        }
        let rotate = (size.bits() + from - to) % size.bits();
        Some(Inst::Field { signed, size, rd, rn: self.read_at(size, source), rotate, top: from + bits - 1 })
    }

    /// The register of an i32 or i64, for an instruction of `size` that reads only bits within the value's type.
    fn read_at(&mut self, size: Size, value: Value) -> Reg {
        if size == Size::W { self.low32(value) } else { self.source(value) }
    }

    /// `extr` or `bfi`, for `high | low`.
    fn join_fields(&mut self, rd: Reg, high: Value, low: Value) -> Option<Inst> {
        let size = self.size(high);
        self.sole_def(high).and(self.sole_def(low))?;
        if let (Some((upper, Shift::Lsl, left)), Some((lower, Shift::Lsr, lsb))) =
            (self.as_shift(high), self.as_shift(low))
            && left + lsb == size.bits()
        {
            return Some(Inst::Extract { size, rd, rn: self.source(upper), rm: self.source(lower), lsb });
        }
        let (kept, mask) = self.as_masked(low)?;
        let field = self.field(high).filter(|field| field.from == 0 && !field.signed)?;
        (run_of(!mask & size.mask()) == Some((field.to, field.bits))).then(|| {
            let (tied, rn) = (self.reg(kept), self.read_at(size, field.source));
            Inst::Insert { size, rd, tied, rn, lsb: field.to, bits: field.bits }
        })
    }

    pub(super) fn is_widenable(&self, load: Value) -> bool {
        let extends = matches!(self.function.op(load), Op::Load(Access { bytes: 4, .. } | Access { signed: true, .. }));
        extends && self.uses[load].all == 1
    }

    /// Folds the sign extension `value` into the load that is its operand, if possible.
    pub(super) fn widen_load(&mut self, value: Value) -> bool {
        let (Op::ExtendS, &[load]) = self.def(value) else { return false };
        self.widened[load] = self.is_widenable(load) && self.wanted[load].is_none();
        if self.widened[load] {
            self.wanted[load] = self.wanted[value];
        }
        self.widened[load]
    }
}

/// The single field that equals `outer` applied to `inner`, if there is one.
fn compose(inner: Field, outer: Field, size: Size) -> Option<Field> {
    let (inner_end, outer_end) = (inner.to + inner.bits, outer.from + outer.bits);
    let (start, end) = (inner.to.max(outer.from), inner_end.min(outer_end));
    // If `outer` reads above `inner`, it reads zeros or sign bits, and the result must extend in the same way.
    let signed = if outer_end <= inner_end { outer.signed } else { inner.signed };
    let adds_zeros = !outer.signed && outer.to + outer.bits < size.bits();
    if start >= end || (outer_end > inner_end && inner.signed && adds_zeros) {
        return None;
    }
    let (from, to) = (inner.from + start - inner.to, outer.to + start - outer.from);
    (from == 0 || to == 0).then_some(Field { source: inner.source, from, to, bits: end - start, signed })
}
