//! If arguments agree in their demanded bits, the results agree in the demanded bits of the result.

use planish_ir::{Op, Type};
use planish_smt::paths::{Prover, explore};
use planish_smt::{Term, Theory};

use super::numbers::Int;
use super::words::compute;
use crate::demanded::demand_of;
use crate::facts::Unsigned;
use crate::testing::signatures;

/// z3 cannot finish these at the full width, so they are proved with an i32 of four bits and an i64 of eight.
const NARROW: [Op; 3] = [Op::Mul, Op::MulWideS, Op::MulWideU];

fn prove<const BITS: u32, const WIDE: u32>(
    prover: &mut Prover,
    op: Op,
    (ty, types): &(Type, Vec<Type>),
    is_fixed: bool,
) {
    let variable = |ty: Type, name: &str| Term::variable(Int::<BITS, false, WIDE>::bits(ty), name);
    let number = |term: Term| Int::<BITS, false, WIDE>(term.zero_extend(BITS));
    let args: Vec<Term> = (0..).zip(types).map(|(at, &ty)| variable(ty, &format!("arg{at}"))).collect();
    let (demanded, constant) = (variable(*ty, "demanded"), is_fixed.then(|| number(args[1])));
    let goals = explore(|| {
        let changed = |at: usize| {
            let kept = demand_of(op, *ty, at, constant, number(demanded)).0.slice(0, args[at].width());
            if is_fixed && at == 1 { args[at] } else { args[at] ^ (variable(types[at], &format!("flips{at}")) & !kept) }
        };
        let others: Vec<Term> = (0..args.len()).map(changed).collect();
        let [before, after] = [&args, &others].map(|args| compute(op, demanded.width(), args));
        vec![((before ^ after) & demanded).is_zero()]
    });
    let shown = [&[demanded], &args[..]].concat();
    prover.prove(&format!("what {op:?} {types:?} demands"), Theory::Bits, Term::truth(true), &goals, &shown);
}

#[test]
fn no_other_bit_changes_a_demanded_one() {
    let prover = &mut Prover::start();
    for &op in Op::ARITHMETIC {
        for signature in signatures(op) {
            for is_fixed in [false, true].into_iter().take(signature.1.len()) {
                let prove = if NARROW.contains(&op) { prove::<8, 16> } else { prove::<64, 128> };
                prove(prover, op, &signature, is_fixed);
            }
        }
    }
}
