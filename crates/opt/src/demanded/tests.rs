//! A bit that is not demanded may be anything.

use fastrand::Rng;
use planish_ir::{Builder, Function, Op, Type, Value};

use super::{demands_on, drop_unused_bits};
use crate::testing::{INTEGERS, boundary_value, call, pick, signatures};

#[test]
fn flipping_other_bits_changes_no_demanded_one() {
    let rng = &mut Rng::with_seed(1);
    for &op in Op::ARITHMETIC {
        for (ty, types) in signatures(op) {
            for _ in 0..2000 {
                let mut function = Function::new(&types);
                let bits: Vec<u64> = types.iter().map(|&ty| boundary_value(rng, ty)).collect();
                let mut args = function.blocks[Function::ENTRY].params.clone();
                if let (Some(second), true) = (args.get_mut(1), rng.bool()) {
                    *second = function.constant(types[1], bits[1]);
                }
                let (inst, demanded) = (function.create(op, ty, &args), boundary_value(rng, ty).max(1));
                let flip = |at: usize| match function.as_constant(args[at]) {
                    Some(bits) => bits,
                    None => {
                        bits[at]
                            ^ (rng.u64(..)
                                & !demands_on(&function, inst, demanded).nth(at).unwrap().1
                                & types[at].mask())
                    }
                };
                let flipped: Vec<u64> = (0..args.len()).map(flip).collect();
                let [before, after] = [&bits, &flipped].map(|args| op.evaluate(ty, types[0], args).unwrap() & demanded);
                assert_eq!(before, after, "{op:?} {ty:?} under {demanded:#x} of {bits:x?} and {flipped:x?}");
            }
        }
    }
}

/// Each rewrite is correct alone, and the rewrites must also be correct in combination.
#[test]
fn the_pass_keeps_the_value_of_random_expressions() {
    use Op::*;
    let ops = [And, And, Or, Add, Sub, Mul, Shl, ShrS, ShrU, Extend8, Extend16, ExtendS, Low, High, Pair, MulWideS];
    let ops: Vec<_> = ops.into_iter().flat_map(|op| signatures(op).into_iter().map(move |types| (op, types))).collect();
    let (rng, mut changed) = (&mut Rng::with_seed(2), 0);
    for _ in 0..20_000 {
        let mut function = Function::new(&INTEGERS);
        let mut pools: Vec<Vec<Value>> = function.blocks[Function::ENTRY].params.iter().map(|&x| vec![x]).collect();
        let mut builder = Builder::new(&mut function, Function::ENTRY);
        let mut last = pools[0][0];
        for _ in 0..6 {
            let (op, (ty, types)) = pick(rng, &ops);
            let operand = |(at, &ty): (usize, &Type)| match at == 1 && rng.bool() {
                true => builder.constant(ty, boundary_value(rng, ty)),
                false => pick(rng, &pools[usize::from(ty == Type::I64)]),
            };
            let args: Vec<Value> = types.iter().enumerate().map(operand).collect();
            last = builder.inst(op, ty, &args);
            pools[usize::from(ty == Type::I64)].push(last);
        }
        let result = builder.binary_with(And, last, boundary_value(rng, Type::I64));
        builder.ret(&[result]);
        crate::dead::remove_dead_code(&mut function);
        let original = function.clone();
        changed += usize::from(drop_unused_bits(&mut function));
        for _ in 0..4 {
            let args = INTEGERS.map(|ty| boundary_value(rng, ty));
            assert_eq!(call(&function, &args), call(&original, &args), "{args:x?} in {original:?}");
        }
    }
    assert!(changed > 2000, "only {changed} expressions changed");
}
