//! An i32 as a linear combination of a loop's counters and of loop-invariant values.

use std::ops::RangeInclusive;

use planish_ir::{Access, Builder, Function, Op, Type, Value};
use smallvec::SmallVec;

use super::nest::{InnerLoop, Nest};

const DEPTH: u32 = 6;

/// Values with their factors, sorted.
pub type Terms = SmallVec<[(Value, u32); 4]>;

/// The sum of the terms and the constant, modulo 2^32.
#[derive(Clone, Default)]
pub struct Affine {
    pub terms: Terms,
    pub constant: u32,
}

/// The range of a byte or of a few masked bits. A whole half is left out: a table is seldom that large.
fn index_range(function: &Function, value: Value) -> Option<RangeInclusive<i64>> {
    let constant = || function.as_constant(function.args(value)[1]).map(|bits| bits as i64);
    match function.op(value) {
        _ if function.ty(value) != Type::I32 => None,
        Op::Load(Access { bytes: 1, signed: false, .. }) => Some(0..=255),
        Op::Load(Access { bytes: 1, signed: true, .. }) | Op::Extend8 => Some(-128..=127),
        Op::And => constant().filter(|&mask| mask < 0xffff).map(|mask| 0..=mask),
        Op::ShrU => constant().filter(|count| (17..32).contains(count)).map(|count| 0..=0xffff_ffff >> count),
        _ => None,
    }
}

impl Affine {
    pub fn of(function: &Function, nest: &Nest, inner: &InnerLoop, value: Value) -> Option<Affine> {
        let is_leaf = |value| nest.is_invariant(inner, value) || inner.step(value).is_some();
        Affine::expand(function, &[(value, 1)], is_leaf, is_leaf)
    }

    /// Like [`Affine::of`], but a term may also vary within a short range, as an index into a table does. Such terms are left
    /// out, and the least and the greatest that they add up to are returned too.
    pub fn with_indices(
        function: &Function,
        nest: &Nest,
        inner: &InnerLoop,
        value: Value,
    ) -> Option<(Affine, RangeInclusive<i64>)> {
        let is_regular = |value| nest.is_invariant(inner, value) || inner.step(value).is_some();
        let may_be_term = |value| is_regular(value) || index_range(function, value).is_some();
        let mut sum = Affine::expand(function, &[(value, 1)], is_regular, may_be_term)?;
        let (mut least, mut greatest) = (0, 0);
        for &(index, factor) in sum.terms.iter().filter(|&&(term, _)| !is_regular(term)) {
            let (range, factor) = (index_range(function, index)?, i64::from(factor as i32));
            let ends = [range.start() * factor, range.end() * factor];
            (least, greatest) = (least + ends[0].min(ends[1]), greatest + ends[0].max(ends[1]));
        }
        sum.terms.retain(|&mut (term, _)| is_regular(term));
        Some((sum, least..=greatest))
    }

    /// `a - b`, if that is plainly a constant.
    pub fn constant_difference(function: &Function, a: Value, b: Value) -> Option<u32> {
        let sum = Affine::expand(function, &[(a, 1), (b, u32::MAX)], |_| false, |_| true)?;
        sum.terms.is_empty().then_some(sum.constant)
    }

    /// Takes sums apart as far as the values for which `is_leaf` holds. Any other that cannot be taken apart must pass
    /// `may_be_term`.
    pub fn expand(
        function: &Function,
        terms: &[(Value, u32)],
        is_leaf: impl Fn(Value) -> bool,
        may_be_term: impl Fn(Value) -> bool,
    ) -> Option<Affine> {
        let mut sum = Affine::default();
        let mut pending: SmallVec<[(Value, u32, u32); 8]> =
            terms.iter().map(|&(value, factor)| (value, factor, 0)).collect();
        while let Some((value, factor, depth)) = pending.pop() {
            let (op, args) = (function.op(value), function.args(value));
            let constant = args.get(1).and_then(|&arg| function.as_constant(arg)).map(|bits| bits as u32);
            let is_leaf = is_leaf(value) || depth >= DEPTH;
            let mut part =
                |index: usize, scale: u32| pending.push((args[index], factor.wrapping_mul(scale), depth + 1));
            match (op, constant) {
                (Op::Const(bits), _) => sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(bits as u32)),
                (Op::Add, _) if depth < DEPTH && (constant.is_some() || !is_leaf) => {
                    [0, 1].into_iter().for_each(|index| part(index, 1))
                }
                (Op::Sub, _) if !is_leaf => {
                    [(0, 1), (1, u32::MAX)].into_iter().for_each(|(index, sign)| part(index, sign))
                }
                (Op::Mul, Some(scale)) if !is_leaf => part(0, scale),
                (Op::Shl, Some(count)) if !is_leaf => part(0, 1 << (count % 32)),
                _ if may_be_term(value) => sum.add(value, factor),
                _ => return None,
            }
        }
        sum.terms.retain(|&mut (_, factor)| factor != 0);
        sum.terms.sort_unstable();
        Some(sum)
    }

    fn add(&mut self, value: Value, factor: u32) {
        match self.terms.iter_mut().find(|(term, _)| *term == value) {
            Some((_, sum)) => *sum = sum.wrapping_add(factor),
            None => self.terms.push((value, factor)),
        }
    }

    /// The change in value per iteration.
    pub fn stride(&self, inner: &InnerLoop) -> i32 {
        let steps =
            self.terms.iter().filter_map(|&(term, factor)| Some((inner.step(term)? as u32).wrapping_mul(factor)));
        steps.fold(0, u32::wrapping_add) as i32
    }

    /// Emits code that computes the value in the first iteration.
    pub fn at_start(&self, builder: &mut Builder, inner: &InnerLoop) -> Value {
        let starts = self.terms.iter().map(|&(term, factor)| (inner.at_start(builder.function, term), factor));
        // Terms are not taken apart to cancel them, or the isolation check might not see two such values as related.
        let start = Affine::expand(builder.function, &Terms::from_iter(starts), |_| true, |_| true)
            .expect("any value may be a term");
        let (mut terms, constant) = (start.terms, start.constant.wrapping_add(self.constant));
        terms.sort_by_key(|&(_, factor)| (factor as i32) < 0);
        let mut sum = None;
        for (term, factor) in terms {
            let subtracts = sum.is_some() && (factor as i32) < 0;
            let part = match if subtracts { factor.wrapping_neg() } else { factor } {
                1 => term,
                size if size.is_power_of_two() => builder.binary_with(Op::Shl, term, size.ilog2().into()),
                size => builder.binary_with(Op::Mul, term, size.into()),
            };
            sum = Some(sum.map_or(part, |sum| builder.binary(if subtracts { Op::Sub } else { Op::Add }, sum, part)));
        }
        match sum {
            Some(sum) if constant == 0 => sum,
            Some(sum) => builder.binary_with(Op::Add, sum, constant.into()),
            None => builder.constant(Type::I32, constant.into()),
        }
    }
}
