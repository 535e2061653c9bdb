//! The range of a counter must hold in every iteration of a simulated loop.

use cranelift_entity::EntityRef;
use fastrand::Rng;
use planish_ir::{Op, Value};

use super::counter_range;
use crate::loops::counter::ExitTest;
use crate::testing::{INTEGERS, boundary_value, facts_around, holds, member, pick};

const MAX_ITERATIONS: usize = 40;

#[test]
fn a_counter_stays_in_its_range() {
    let rng = &mut Rng::with_seed(1);
    let (mut ranges, mut reached_an_end) = (0, 0);
    for _ in 0..600_000 {
        let ty = pick(rng, &INTEGERS);
        let number =
            |rng: &mut Rng| if rng.u32(..4) == 0 { ty.signed(boundary_value(rng, ty)) } else { rng.i64(-4..=4) };
        let (step, offset) = (number(rng), number(rng));
        if step == 0 {
            continue;
        }
        // The loop starts a few steps from its limit, on either side, so that the simulation gets there.
        let narrow = pick(rng, &[None, None, Some((0, 255)), Some((-128, 127))]);
        let cut = |bits: u64| match narrow {
            Some((0, _)) => bits & 255,
            Some(_) => i64::from(bits as i8) as u64 & ty.mask(),
            None => bits & ty.mask(),
        };
        let bound = cut(boundary_value(rng, ty));
        let distance = step.wrapping_mul(rng.i64(-2..8)).wrapping_add(offset).wrapping_add(rng.i64(-1..=1));
        let first = bound.wrapping_sub(distance as u64) & ty.mask();
        let (start, limit, is_fixed) = (facts_around(rng, ty, first), facts_around(rng, ty, bound), rng.bool());
        let op = pick(rng, &[Op::Eq, Op::Ne, Op::Ne, Op::LtS, Op::LeS, Op::LtU, Op::LeU]);
        let test = ExitTest { counter: Value::new(0), offset, op, counter_is_left: rng.bool(), limit: None, narrow };
        let Some(range) = counter_range(ty, start, step, &test, limit, is_fixed) else { continue };
        ranges += 1;
        for _ in 0..4 {
            let (mut counter, mut bound) = (member(rng, start, ty, first), member(rng, limit, ty, bound));
            for iteration in 0..MAX_ITERATIONS {
                assert!(
                    holds(range, ty, counter),
                    "{counter:#x} is not in {range:x?}: {ty:?} {op:?}, step {step}, offset {offset}, \
                     {start:x?} {limit:x?}"
                );
                bound = if is_fixed { bound } else { member(rng, limit, ty, bound) };
                let sum = cut(counter.wrapping_add_signed(offset));
                if op.evaluate(ty, ty, &if test.counter_is_left { [sum, bound] } else { [bound, sum] }) == Some(0) {
                    reached_an_end += usize::from(iteration > 0 && [range.umin, range.umax].contains(&counter));
                    break;
                }
                counter = cut(counter.wrapping_add_signed(step));
            }
        }
    }
    assert!(ranges > 40_000 && reached_an_end > 10_000, "{ranges} ranges, {reached_an_end} met exactly");
}
