//! The IR's operations on the solver's terms.

use planish_ir::{Op, Word};
use planish_smt::Term;

#[derive(Clone, Copy)]
struct Symbolic(Term);

/// What [`Op::compute`] gives. An operation that rounds is an unknown function of its arguments.
pub fn compute(op: Op, width: u32, args: &[Term]) -> Term {
    let words = [0, 1, 2].map(|at| Symbolic(args[at.min(args.len() - 1)]));
    let unknown = || Term::lookup(width, &format!("{op:?} {width} {}", args[0].width()), Term::join(args));
    op.compute(width, words).map_or_else(unknown, |word| word.0)
}

macro_rules! forward {
    ($($name:ident($($arg:ident),*) => $method:path,)*) => {$(
        fn $name(self $(, $arg: Self)*) -> Self {
            Symbolic($method(self.0 $(, $arg.0)*))
        }
    )*};
}

impl Word for Symbolic {
    forward! {
        add(other) => std::ops::Add::add,
        sub(other) => std::ops::Sub::sub,
        mul(other) => std::ops::Mul::mul,
        div(divisor) => Term::div_u,
        and(other) => std::ops::BitAnd::bitand,
        or(other) => std::ops::BitOr::bitor,
        xor(other) => std::ops::BitXor::bitxor,
        shl(count) => Term::shift_left,
        shr_u(count) => Term::shr_u,
        shr_s(count) => Term::shr_s,
        leading_zeros() => Term::leading_zeros,
        trailing_zeros() => Term::trailing_zeros,
        count_ones() => Term::count_ones,
        equals(other) => Term::equals,
        below(other) => Term::below,
        choose(then, otherwise) => Term::choose,
    }

    fn constant(width: u32, bits: u64) -> Self {
        Symbolic(Term::constant(width, bits))
    }

    fn width(self) -> u32 {
        self.0.width()
    }

    fn mul_high(self, other: Self) -> Self {
        let width = self.width();
        Symbolic((self.0.zero_extend(2 * width) * other.0.zero_extend(2 * width)).slice(width, width))
    }

    fn swap_bytes(self) -> Self {
        Symbolic(self.0.reverse(8))
    }

    fn resize(self, width: u32) -> Self {
        Symbolic(self.0.slice(0, width.min(self.width())).zero_extend(width))
    }

    fn sign_extend(self, width: u32) -> Self {
        Symbolic(self.0.sign_extend(width))
    }
}

#[test]
fn terms_and_constants_give_the_same() {
    use crate::testing::{boundary_value, signatures};

    let rng = &mut fastrand::Rng::with_seed(1);
    for (op, (ty, types)) in Op::ARITHMETIC.iter().flat_map(|&op| signatures(op).into_iter().map(move |it| (op, it))) {
        let args: Vec<Term> = (0..).zip(&types).map(|(at, ty)| Term::variable(ty.bits(), &format!("{at}"))).collect();
        let Some(Symbolic(result)) = op.compute(ty.bits(), [0, 1, 2].map(|at| Symbolic(args[at % args.len()]))) else {
            continue;
        };
        for _ in 0..300 {
            let bits: Vec<u64> = types.iter().map(|&ty| boundary_value(rng, ty)).collect();
            let value =
                planish_smt::Model::new(args.iter().copied().zip(bits.iter().map(|&bits| bits.into()))).value(result);
            assert_eq!(Some(value as u64), op.evaluate(ty, types[0], &bits), "{op:?} {ty:?} of {bits:x?}");
        }
    }
}
