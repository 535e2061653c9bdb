//! Extensions and widening products, which read half of a vector.

use planish_ir::{Lanes, Op, Space, Value, VectorOp};
use planish_mach::Reg;

use super::{Selector, by_width};
use crate::inst::Mem;
use crate::inst::Simd::{self, *};

#[derive(Clone, Copy)]
pub struct Half {
    signed: bool,
    high: bool,
}

pub fn half(op: VectorOp) -> Option<Half> {
    use VectorOp::*;
    Some(match op {
        ExtendLowS | WideMulLowS => Half { signed: true, high: false },
        ExtendLowU | WideMulLowU => Half { signed: false, high: false },
        ExtendHighS | WideMulHighS => Half { signed: true, high: true },
        ExtendHighU | WideMulHighU => Half { signed: false, high: true },
        _ => return None,
    })
}

/// The instruction that extends the lowest lanes of `from` bytes to `to` bytes.
pub fn extension(signed: bool, from: u32, to: u32) -> Option<Simd> {
    let pair = match (from, to) {
        (1, 2) => [Pmovzxbw, Pmovsxbw],
        (1, 4) => [Pmovzxbd, Pmovsxbd],
        (1, 8) => [Pmovzxbq, Pmovsxbq],
        (2, 4) => [Pmovzxwd, Pmovsxwd],
        (2, 8) => [Pmovzxwq, Pmovsxwq],
        (4, 8) => [Pmovzxdq, Pmovsxdq],
        _ => return None,
    };
    Some(pair[usize::from(signed)])
}

impl Selector<'_> {
    /// Counts the uses of a load by an operation that can read half of it from memory.
    pub(in crate::select) fn count_half_uses(&mut self, value: Value) {
        let (Op::Vector(op, lanes), args) = self.def(value) else { return };
        if half(op).is_some() && (args.len() == 1 || lanes != Lanes::I32) {
            args.iter().for_each(|&arg| self.half_uses[arg] += 1);
        }
    }

    /// Folds the load of one 64-bit half of a vector, and returns its address, which the caller must access. A vector
    /// that is only read by halves is never loaded whole, which saves shuffling the high half down.
    fn absorb_half(&mut self, value: Value, high: bool) -> Option<Mem> {
        let Op::Load(access) = self.function.op(value) else { return None };
        if access.bytes < 16 {
            return if high { None } else { self.absorb_bytes(value, 8) };
        }
        let is_split = self.half_uses[value] == self.uses[value].all && self.uses[value].all <= 2;
        let offset = access.offset.checked_add(if high { 8 } else { 0 })?;
        if !is_split || self.wanted[value].is_some() || !self.can_delay(value, access) {
            return None;
        }
        // Reading the high half faults whenever the whole load would. Otherwise a guarded load must still run.
        self.absorbed[value] |= high;
        let stands_in = self.absorbed[value] || access.space != Space::Guarded || self.uses[value].all == 2;
        stands_in.then(|| {
            self.view.origin = self.function.values[value].origin;
            self.address(self.function.args(value)[0], offset)
        })
    }

    pub(super) fn extend_half(&mut self, Half { signed, high }: Half, lanes: Lanes, a: Value) -> Reg {
        let bytes = lanes.bits() / 8;
        let op = extension(signed, bytes / 2, bytes).expect("only the lanes that have halves are extended");
        if let Some(mem) = self.absorb_half(a, high) {
            return self.op1(op, mem);
        }
        if !high {
            let (op, a) = self.longest_extension(signed, bytes / 2, bytes, a).unwrap_or((op, a));
            return self.apply1(op, a, 0);
        }
        if signed {
            let upper = self.apply1(Pshufd, a, 0xee);
            return self.op1(op, upper);
        }
        let (a, zero) = (self.reg(a), self.vector_constant(0));
        self.op2(by_width(lanes, [Punpckhbw, Punpckhbw, Punpckhwd, Punpckhdq]), a, zero)
    }

    /// One instruction, and its operand, for an extension of what is itself only an extension.
    fn longest_extension(&self, signed: bool, from: u32, to: u32, a: Value) -> Option<(Simd, Value)> {
        let (Op::Vector(op @ (VectorOp::ExtendLowS | VectorOp::ExtendLowU), lanes), &[inner]) = self.sole_def(a)?
        else {
            return None;
        };
        let is_signed = op == VectorOp::ExtendLowS;
        if lanes.bits() != 8 * from || (is_signed && !signed) {
            return None;
        }
        self.longest_extension(is_signed, from / 2, to, inner).or(Some((extension(is_signed, from / 2, to)?, inner)))
    }

    pub(super) fn multiply_halves(&mut self, half: Half, lanes: Lanes, a: Value, b: Value) -> Reg {
        if lanes == Lanes::I32 {
            let (a, b) = (self.reg(a), self.reg(b));
            let (low, high) = (self.op2(Pmullw, a, b), self.op2(if half.signed { Pmulhw } else { Pmulhuw }, a, b));
            return self.op2(if half.high { Punpckhwd } else { Punpcklwd }, low, high);
        }
        let mut widen = |factor| match lanes {
            Lanes::I16 => self.extend_half(half, lanes, factor),
            // The multiplication reads the lower half of each lane, and extends that itself.
            _ => match self.absorb_half(factor, half.high) {
                Some(mem) => self.op1(Pmovzxdq, mem),
                None => self.apply1(Pshufd, factor, if half.high { 0xfa } else { 0x50 }),
            },
        };
        let first = widen(a);
        let second = if a == b { first } else { widen(b) };
        let op = match (lanes, half.signed) {
            (Lanes::I16, _) => Pmullw,
            (_, true) => Pmuldq,
            (_, false) => Pmuludq,
        };
        self.op2(op, first, second)
    }
}
