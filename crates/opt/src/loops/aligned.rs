//! The accesses of a loop that are aligned in every trip if they are in the first, so that its guard can test them.

use planish_ir::{Function, Op, Type, Value};
use rustc_hash::FxHashSet;

use super::affine::Affine;
use super::nest::{InnerLoop, Nest};
use super::version::Guard;
use crate::alignment::root_of;

#[derive(Default)]
pub struct AlignedAccesses {
    /// The part of an address that decides its alignment, and the mask of the bits that must be zero.
    tests: Vec<(Affine, u32)>,
    accesses: Vec<Value>,
}

impl AlignedAccesses {
    /// `tested` are the values that the loop branches on.
    pub fn of(function: &Function, nest: &Nest, inner: &InnerLoop, tested: &FxHashSet<Value>) -> AlignedAccesses {
        let mut found = AlignedAccesses::default();
        let is_regular = |value| nest.is_invariant(inner, value) || inner.step(value).is_some();
        for &inst in inner.blocks.iter().flat_map(|&block| &function.blocks[block].insts) {
            let (Op::Load(access) | Op::Store(access)) = function.op(inst) else { continue };
            let (mask, pointer) = (u32::from(access.bytes.min(4)) - 1, function.args(inst)[0]);
            if u32::from(access.align) > mask || access.is_packed {
                continue;
            }
            let mut address =
                Affine::expand(function, &[(pointer, 1)], is_regular, |_| true).expect("any value may be a term");
            // Pointers that were made before the loop may still be fields of one structure.
            let parts = address.terms.iter().map(|&(term, factor)| {
                let (root, skew) =
                    if is_regular(term) && inner.step(term).is_none() { root_of(function, term) } else { (term, 0) };
                address.constant = address.constant.wrapping_add(factor.wrapping_mul(skew as u32));
                (root, factor)
            });
            let parts = Vec::from_iter(parts);
            let rooted = Affine::expand(function, &parts, |_| true, |_| true).expect("any value may be a term");
            address = Affine { constant: address.constant.wrapping_add(rooted.constant), ..rooted };
            address.terms.retain(|&mut (term, factor)| factor & mask != 0 && function.op(term) != Op::Context);
            address.constant = address.constant.wrapping_add(access.offset as u32) & mask;
            // A value that the loop tests may be a tag or a marker when it is no pointer.
            let is_fit =
                |&(term, _): &(Value, u32)| is_regular(term) && (inner.step(term).is_some() || !tested.contains(&term));
            if address.terms.is_empty() || !address.terms.iter().all(is_fit) || address.stride(inner) as u32 & mask != 0
            {
                continue;
            }
            let is_alike = |(other, own): &&mut (Affine, u32)| {
                other.terms == address.terms && (other.constant ^ address.constant) & mask.min(*own) == 0
            };
            let is_at_odds = found.tests.iter().any(|(other, _)| other.terms == address.terms);
            match found.tests.iter_mut().find(is_alike) {
                Some(test) if test.1 < mask => *test = (address, mask),
                Some(_) => {}
                // Both cannot be aligned.
                None if is_at_odds => continue,
                None => found.tests.push((address, mask)),
            }
            found.accesses.push(inst);
        }
        found
    }

    pub fn count(&self) -> usize {
        self.accesses.len()
    }

    /// Emits the tests, and notes the alignment in the accesses. The loop must have been copied.
    pub(super) fn guard(self, guard: &mut Guard, inner: &InnerLoop) {
        for mask in [3, 1] {
            let builder = &mut guard.builder;
            let starts =
                Vec::from_iter(self.tests.iter().filter(|it| it.1 == mask).map(|it| it.0.at_start(builder, inner)));
            if let Some(all) = starts.into_iter().reduce(|a, b| builder.binary(Op::Or, a, b)) {
                let (low_bits, zero) = (builder.binary_with(Op::And, all, mask.into()), builder.constant(Type::I32, 0));
                guard.fall_back_if(Op::Ne, low_bits, zero);
            }
        }
        for inst in self.accesses {
            if let Op::Load(access) | Op::Store(access) = &mut guard.builder.function.values[inst].op {
                access.align = access.bytes.min(4);
            }
        }
    }
}
