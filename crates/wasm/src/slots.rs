//! The slots through which a boxed call passes its values.

use planish_ir::{Signature, Type};

use crate::{FuncType, ValueType};

/// Where the values of a boxed call lie, in bytes. The funcrefs come first, a word each: the arguments and then the
/// results. From the next multiple of 8, each other argument has 8 bytes, or 16 for a v128, and the other results reuse
/// those. The caller sets the funcrefs among the results to null.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slots {
    pub params: Vec<u32>,
    pub results: Vec<u32>,
    /// Where the funcrefs end.
    pub reference_bytes: u32,
    /// A multiple of 8, and not 0.
    pub bytes: u32,
}

impl Slots {
    pub fn new(ty: &FuncType, pointer_bytes: u32) -> Slots {
        let references = ty.params.iter().chain(&ty.results).filter(|&&ty| ty == ValueType::FuncRef);
        let reference_bytes = references.count() as u32 * pointer_bytes;
        let (mut next_reference, mut bytes) = (0, reference_bytes.next_multiple_of(8).max(8));
        let [params, results] = [&ty.params, &ty.results].map(|types| {
            let mut next_other = reference_bytes.next_multiple_of(8);
            let place = |ty: &ValueType| {
                let (next, size) = match ty {
                    ValueType::FuncRef => (&mut next_reference, pointer_bytes),
                    ValueType::V128 => (&mut next_other, 16),
                    _ => (&mut next_other, 8),
                };
                std::mem::replace(next, *next + size)
            };
            let offsets = types.iter().map(place).collect();
            bytes = bytes.max(next_other);
            offsets
        });
        Slots { params, results, reference_bytes, bytes }
    }

    /// The offsets of values that lie one after another, each from a multiple of 8, and where the last ends.
    pub(crate) fn in_order(types: &[Type]) -> (Vec<u32>, u32) {
        let mut end = 0;
        let place = |ty: &Type| {
            let start = end;
            end += ty.bytes().next_multiple_of(8);
            start
        };
        (types.iter().map(place).collect(), end)
    }

    /// The bytes that hold either the parameters or the results, in order.
    pub(crate) fn overlaid_bytes(signature: &Signature) -> u32 {
        Slots::in_order(&signature.params).1.max(Slots::in_order(&signature.results).1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ValueType::{ExternRef, FuncRef, I32, V128};

    #[test]
    fn funcrefs_come_first_and_are_not_overlaid() {
        let ty = FuncType::plain(vec![I32, FuncRef, ExternRef, FuncRef], vec![V128, FuncRef, I32]);
        let slots = |params: [u32; 4], results: [u32; 3], reference_bytes, bytes| Slots {
            params: params.into(),
            results: results.into(),
            reference_bytes,
            bytes,
        };
        assert_eq!(Slots::new(&ty, 4), slots([16, 0, 24, 4], [16, 8, 32], 12, 40));
        assert_eq!(Slots::new(&ty, 8), slots([24, 0, 32, 8], [24, 16, 40], 24, 48));
    }
}
