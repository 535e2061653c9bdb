//! Multiplying by a reciprocal must give what dividing does.

use fastrand::Rng;
use planish_ir::{Builder, Function, Op, Type};
use planish_target::TargetSpec;
use planish_thumb::Fpu;

use super::multiply_by_reciprocals;
use crate::testing::{INTEGERS, boundary_value, call, cortex_m};

/// An error in the factor shows first near the greatest multiples of the divisor.
fn dividends(rng: &mut Rng, ty: Type, magnitude: u64) -> Vec<u64> {
    let limits = [0, magnitude, ty.sign_bit(), ty.mask(), boundary_value(rng, ty), rng.u64(..=ty.mask())];
    let centres = limits.into_iter().flat_map(|limit| [limit, limit - limit % magnitude.max(1)]);
    let near = centres.flat_map(|centre| [centre.wrapping_sub(1), centre, centre.wrapping_add(1)]);
    near.flat_map(|bits| [bits & ty.mask(), bits.wrapping_neg() & ty.mask()]).collect()
}

fn check(rng: &mut Rng, target: &TargetSpec, op: Op, ty: Type, divisor: u64) {
    let mut function = Function::new(&[ty]);
    let x = function.blocks[Function::ENTRY].params[0];
    let mut builder = Builder::new(&mut function, Function::ENTRY);
    let result = builder.binary_with(op, x, divisor);
    builder.ret(&[result]);
    multiply_by_reciprocals(&mut function, target);

    let magnitude = if matches!(op, Op::DivS | Op::RemS) { ty.signed(divisor).unsigned_abs() } else { divisor };
    let is_left_alone = magnitude.count_ones() < 2 || magnitude >= ty.sign_bit();
    assert_eq!(function.ops().any(|own| own == op), is_left_alone, "{op:?} {ty:?} by {divisor:#x}");
    for x in dividends(rng, ty, magnitude) {
        let expected = op.evaluate(ty, ty, &[x, divisor]);
        assert_eq!(Some(call(&function, &[x])), expected, "{op:?} {ty:?} {x:#x} by {divisor:#x} in {:?}s", target.word);
    }
}

#[test]
fn division_by_a_constant_is_exact() {
    let rng = &mut Rng::with_seed(1);
    for ty in INTEGERS {
        let mut divisors: Vec<u64> = (0..30).chain([641, 1000, 274_177, 6_700_417, 1_000_000_007]).collect();
        divisors.extend((2..ty.bits()).flat_map(|bit| [(1 << bit) - 1, (1 << bit) + 1]));
        divisors.extend((0..40).map(|_| boundary_value(rng, ty)));
        for divisor in divisors.into_iter().flat_map(|bits| [bits, bits.wrapping_neg() & ty.mask()]) {
            for op in [Op::DivU, Op::DivS, Op::RemU, Op::RemS] {
                for target in [cortex_m(Fpu::None), planish_aarch64::SPEC] {
                    check(rng, &target, op, ty, divisor);
                }
            }
        }
    }
}
