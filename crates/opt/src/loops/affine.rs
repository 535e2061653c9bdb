//! An i32 as a linear combination of a loop's counters and of loop-invariant values.

use planish_ir::{Builder, Function, Op, Type, Value};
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

impl Affine {
    pub fn of(function: &Function, nest: &Nest, inner: &InnerLoop, value: Value) -> Option<Affine> {
        let mut sum = Affine::default();
        let mut pending: SmallVec<[(Value, u32, u32); 8]> = [(value, 1, 0)][..].into();
        while let Some((value, factor, depth)) = pending.pop() {
            let (op, args) = (function.op(value), function.args(value));
            let constant = args.get(1).and_then(|&arg| function.as_constant(arg)).map(|bits| bits as u32);
            let is_leaf = nest.is_invariant(inner, value) || inner.step(value).is_some();
            let mut part =
                |index: usize, scale: u32| pending.push((args[index], factor.wrapping_mul(scale), depth + 1));
            match (op, constant) {
                (Op::Const(bits), _) => sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(bits as u32)),
                (Op::Add, _) if depth < DEPTH && (constant.is_some() || !is_leaf) => {
                    [0, 1].into_iter().for_each(|index| part(index, 1))
                }
                _ if is_leaf => sum.add(value, factor),
                _ if depth >= DEPTH => return None,
                (Op::Sub, _) => [(0, 1), (1, u32::MAX)].into_iter().for_each(|(index, sign)| part(index, sign)),
                (Op::Mul, Some(scale)) => part(0, scale),
                (Op::Shl, Some(count)) => part(0, 1 << (count % 32)),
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
        let mut constant = self.constant;
        let mut parts = Vec::new();
        for &(term, factor) in &self.terms {
            let start = inner.at_start(builder.function, term);
            match builder.function.as_constant(start) {
                Some(bits) => constant = constant.wrapping_add(factor.wrapping_mul(bits as u32)),
                None if factor == 1 => parts.push(start),
                None if factor.is_power_of_two() => {
                    parts.push(builder.binary_with(Op::Shl, start, factor.ilog2().into()))
                }
                None => parts.push(builder.binary_with(Op::Mul, start, factor.into())),
            }
        }
        if constant != 0 || parts.is_empty() {
            parts.push(builder.constant(Type::I32, constant.into()));
        }
        parts.into_iter().reduce(|sum, part| builder.binary(Op::Add, sum, part)).expect("there is a part")
    }
}
