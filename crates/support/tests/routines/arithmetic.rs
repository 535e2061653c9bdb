//! Each arithmetic routine gives the host's result, to the last bit.

use planish_ir::{Op, Type};
use planish_support::Routine;

use crate::engine::{Engine, Wasmi};
use crate::inputs::{Random, boundaries};
use crate::interpreter::Interpreter;
use crate::oracle::Operation;

/// Every operation that has a routine.
fn operations() -> Vec<(Routine, Operation)> {
    let types = [Type::I32, Type::I64, Type::F32, Type::F64];
    let at_all_types = |op| types.into_iter().flat_map(move |arg| types.map(|result| Operation { op, arg, result }));
    let with_routine = |it: Operation| Some((Routine::for_op(it.op, it.arg, it.result)?, it));
    Op::ARITHMETIC.iter().copied().flat_map(at_all_types).filter_map(with_routine).collect()
}

fn check<E: Engine>(routine: Routine, operation: Operation, inputs: impl Iterator<Item = (u64, u64)>) {
    let mut engine = E::new(routine);
    for (a, b) in inputs {
        let Some(expected) = operation.expected(a, b) else { continue };
        let actual = engine.call(&[a, b]);
        assert!(operation.agrees(actual, expected), "{routine:?}({a:#x}, {b:#x}) gave {actual:#x}, not {expected:#x}");
    }
}

fn check_random<E: Engine>(count: usize) {
    for (routine, operation) in operations() {
        let mut random = Random(routine as u64);
        check::<E>(routine, operation, (0..count).map(|_| random.operands(operation.arg)));
    }
}

#[test]
fn only_the_memory_routines_are_not_tested_here() {
    let mut others = Routine::ALL.to_vec();
    for (routine, _) in operations() {
        others.retain(|&other| other != routine);
    }
    let any = [Routine::Copy, Routine::CopyTiny, Routine::Fill, Routine::FillTiny];
    let aligned = [Routine::CopyAligned, Routine::CopyAlignedTiny, Routine::FillAligned, Routine::FillAlignedTiny];
    assert_eq!(others, [any, aligned].concat());
}

#[test]
fn boundary_operands() {
    for (routine, operation) in operations() {
        let values = boundaries(operation.arg);
        let seconds = if operation.op.arithmetic().unwrap().1 == 2 { &values[..] } else { &[0] };
        let pairs = values.iter().flat_map(|&a| seconds.iter().map(move |&b| (a, b)));
        check::<Wasmi>(routine, operation, pairs.clone());
        check::<Interpreter>(routine, operation, pairs.step_by(if seconds.len() > 1 { 7 } else { 1 }));
    }
}

/// `PLANISH_SAMPLES` sets the count for each routine, for a longer run.
#[test]
fn random_operands() {
    check_random::<Wasmi>(std::env::var("PLANISH_SAMPLES").map_or(200_000, |count| count.parse().unwrap()));
}

#[test]
fn random_operands_after_translation() {
    check_random::<Interpreter>(10_000);
}

/// libgcc misrounds this sum.
#[test]
fn a_sum_just_below_a_power_of_two() {
    let (a, b, sum) = (0x3ff0_0000_0000_00d1, 0xbde0_9a76_1bb4_afbd, 0x3fef_ffff_ffef_672c);
    let sign = Type::F64.sign_bit();
    let mut add = Wasmi::new(Routine::F64Add);
    assert_eq!([add.call(&[a, b]), add.call(&[b, a]), add.call(&[a ^ sign, b ^ sign])], [sum, sum, sum ^ sign]);
    assert_eq!(Wasmi::new(Routine::F64Sub).call(&[a, b ^ sign]), sum);
}
