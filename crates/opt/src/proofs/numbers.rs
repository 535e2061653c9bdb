//! Symbolic integers. A comparison forks the path, and an overflow fails the proof.

use std::cmp::Ordering;
use std::ops::{Add, BitAnd, BitOr, Div, Not, Shl, Shr, Sub};

use planish_ir::Type;
use planish_smt::paths::{decide, require};
use planish_smt::{Model, Term};

use crate::facts::{Facts, Known, Number, Unsigned};

/// `WIDE` is the width of the family's [`Number::Wide`].
#[derive(Clone, Copy, Debug)]
pub struct Int<const BITS: u32, const SIGNED: bool, const WIDE: u32>(pub Term);

impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> Int<BITS, SIGNED, WIDE> {
    fn less(self, other: Self) -> Term {
        if SIGNED { self.0.less(other.0) } else { self.0.below(other.0) }
    }

    fn extended(self, width: u32) -> Term {
        if SIGNED { self.0.sign_extend(width) } else { self.0.zero_extend(width) }
    }

    fn limits() -> (Self, Self) {
        let least = Term::constant(BITS, u128::from(SIGNED) << (BITS - 1));
        (Int(least), Int(!least))
    }

    /// The wrapped sum or difference, whether it overflowed, and the limit that it passed if so.
    fn step(self, other: Self, adds: bool) -> (Self, Term, Self) {
        let result = Int(if adds { self.0 + other.0 } else { self.0 - other.0 });
        let is_negative = other.less(Self::of(0));
        let moved_back = if adds { result.less(self) } else { self.less(result) };
        let (least, most) = Self::limits();
        (result, moved_back ^ is_negative, Int((is_negative ^ Term::truth(adds)).choose(most.0, least.0)))
    }

    fn exact_step(self, other: Self, adds: bool) -> Self {
        let (result, overflows, _) = self.step(other, adds);
        require(!overflows);
        result
    }

    fn saturating_step(self, other: Self, adds: bool) -> Self {
        let (result, overflows, limit) = self.step(other, adds);
        Int(overflows.choose(limit.0, result.0))
    }

    fn as_count(self) -> Term {
        require(self.0.below(self.0.like(BITS)));
        self.0
    }

    fn quotient(self, divisor: Self) -> Term {
        let overflows = Term::truth(SIGNED) & self.0.equals(Self::limits().0.0) & (!divisor.0).is_zero();
        require(!divisor.0.is_zero() & !overflows);
        if SIGNED { self.0.div_s(divisor.0) } else { self.0.div_u(divisor.0) }
    }

    fn product_fits(self, other: Self) -> Term {
        let whole = self.extended(2 * BITS) * other.extended(2 * BITS);
        whole.equals(Self(whole.slice(0, BITS)).extended(2 * BITS))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> $name for Int<BITS, SIGNED, WIDE> {
            type Output = Self;

            fn $method(self, $b: Self) -> Self {
                let $a = self;
                Int($result)
            }
        }
    )*};
}

operators! {
    Add add |a, b| a.exact_step(b, true).0;
    Sub sub |a, b| a.exact_step(b, false).0;
    Div div |a, b| a.quotient(b);
    BitAnd bitand |a, b| a.0 & b.0;
    BitOr bitor |a, b| a.0 | b.0;
    Shl shl |a, b| a.0.shift_left(b.as_count());
    Shr shr |a, b| if SIGNED { a.0.shr_s(b.as_count()) } else { a.0.shr_u(b.as_count()) };
}

impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> Not for Int<BITS, SIGNED, WIDE> {
    type Output = Self;

    fn not(self) -> Self {
        Int(!self.0)
    }
}

impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> PartialEq for Int<BITS, SIGNED, WIDE> {
    fn eq(&self, other: &Self) -> bool {
        decide(self.0.equals(other.0))
    }
}

impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> Eq for Int<BITS, SIGNED, WIDE> {}

impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> PartialOrd for Int<BITS, SIGNED, WIDE> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    fn lt(&self, other: &Self) -> bool {
        decide(self.less(*other))
    }

    fn le(&self, other: &Self) -> bool {
        decide(!other.less(*self))
    }

    fn gt(&self, other: &Self) -> bool {
        other.lt(self)
    }

    fn ge(&self, other: &Self) -> bool {
        other.le(self)
    }
}

impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> Ord for Int<BITS, SIGNED, WIDE> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self > other).cmp(&(self < other))
    }

    fn min(self, other: Self) -> Self {
        Int(other.less(self).choose(other.0, self.0))
    }

    fn max(self, other: Self) -> Self {
        Int(other.less(self).choose(self.0, other.0))
    }
}

impl<const BITS: u32, const SIGNED: bool, const WIDE: u32> Number for Int<BITS, SIGNED, WIDE> {
    type Wide = Int<WIDE, true, WIDE>;
    const BITS: u32 = BITS;

    fn of(number: i64) -> Self {
        Int(Term::constant(BITS, number as u128))
    }

    fn widen(self) -> Self::Wide {
        Int(self.extended(WIDE))
    }

    fn wrap(wide: Self::Wide) -> Self {
        Int(wide.0.slice(0, BITS))
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        let (result, overflows, _) = self.step(other, false);
        (!decide(overflows)).then_some(result)
    }

    fn checked_mul(self, other: Self) -> Option<Self> {
        decide(self.product_fits(other)).then(|| self.wrapping_mul(other))
    }

    fn wrapping_add(self, other: Self) -> Self {
        Int(self.0 + other.0)
    }

    fn wrapping_mul(self, other: Self) -> Self {
        Int(self.0 * other.0)
    }

    fn saturating_add(self, other: Self) -> Self {
        self.saturating_step(other, true)
    }

    fn saturating_sub(self, other: Self) -> Self {
        self.saturating_step(other, false)
    }

    fn smear(self) -> Self {
        Int((0..BITS.next_power_of_two().ilog2()).fold(self.0, |bits, step| bits | bits.shr_u(bits.like(1u32 << step))))
    }
}

impl<const BITS: u32, const WIDE: u32> Unsigned for Int<BITS, false, WIDE> {
    type Signed = Int<BITS, true, WIDE>;
}

/// Arbitrary well-formed facts, and a value of which they hold.
#[derive(Clone, Copy)]
pub struct Operand<const BITS: u32, const WIDE: u32> {
    pub facts: Known<Int<BITS, false, WIDE>>,
    pub value: Term,
}

impl<const BITS: u32, const WIDE: u32> Operand<BITS, WIDE> {
    pub fn new(name: &str, ty: Type) -> Self {
        let width = Int::<BITS, false, WIDE>::bits(ty);
        let part = |part: &str| Term::variable(width, &format!("{name}.{part}"));
        let (unsigned, signed) = (|name| Int(part(name).zero_extend(BITS)), |name| Int(part(name).sign_extend(BITS)));
        let zeros = Int(if width == BITS { part("zeros") } else { Term::join(&[part("zeros"), part("").like(!0u64)]) });
        let facts =
            Known { umin: unsigned("umin"), umax: unsigned("umax"), smin: signed("smin"), smax: signed("smax"), zeros };
        Operand { facts, value: part("value") }
    }

    pub fn exactly(ty: Type, value: Term) -> Self {
        Operand { facts: Known::exactly(ty, Int(value.zero_extend(BITS))), value }
    }

    pub fn is_within_facts(self) -> Term {
        self.facts.bounds(self.value) & self.facts.has_zeros_of(self.value)
    }

    /// The value, and then its facts.
    pub fn parts(self) -> [Term; 6] {
        let Known { umin, umax, smin, smax, zeros } = self.facts;
        [self.value, umin.0, umax.0, smin.0, smax.0, zeros.0]
    }
}

impl Operand<64, 128> {
    pub fn facts_in(self, model: &mut Model) -> Facts {
        let [_, umin, umax, smin, smax, zeros] = self.parts().map(|part| model.value(part) as u64);
        Facts { umin, umax, smin: smin as i64, smax: smax as i64, zeros }
    }
}

impl<const BITS: u32, const WIDE: u32> Known<Int<BITS, false, WIDE>> {
    pub fn bounds(self, value: Term) -> Term {
        let (unsigned, signed) = (value.zero_extend(BITS), value.sign_extend(BITS));
        self.umin.0.at_most(unsigned)
            & unsigned.at_most(self.umax.0)
            & !signed.less(self.smin.0)
            & !self.smax.0.less(signed)
    }

    pub fn has_zeros_of(self, value: Term) -> Term {
        (value & self.zeros.0.slice(0, value.width())).is_zero()
    }

    /// Whether the bounds are within the type's.
    pub fn fits(self, ty: Type) -> Term {
        let whole = Self::unknown(ty);
        self.umax.0.at_most(whole.umax.0) & !self.smin.0.less(whole.smin.0) & !whole.smax.0.less(self.smax.0)
    }

    pub fn has_high_zeros(self, ty: Type) -> Term {
        (Self::unknown(ty).zeros.0 & !self.zeros.0).is_zero()
    }
}

/// Each operation on constants, against Rust's own.
#[test]
fn these_integers_behave_as_rust_s_do() {
    use planish_smt::paths::explore;

    use crate::testing::boundary_value;

    fn results<N: Number>(a: N, b: N, count: N) -> Vec<Option<N>> {
        let plain = [
            a.min(b),
            a.max(b),
            a & b,
            a | b,
            !a,
            a << count,
            a >> count,
            a.smear(),
            N::wrap(a.widen() >> count.widen()),
        ];
        let stepped = [a.wrapping_add(b), a.wrapping_mul(b), a.saturating_add(b), a.saturating_sub(b)];
        let compared = [a < b, a <= b, a > b, a >= b, a == b].map(|holds| N::of(holds.into()));
        let checked = [a.checked_sub(b), a.checked_mul(b), (b > N::of(0)).then(|| a / b)];
        plain.into_iter().chain(stepped).chain(compared).map(Some).chain(checked).collect()
    }

    fn agree<N: Number<Wide = i128>, const SIGNED: bool>(numbers: [i64; 3]) {
        let ([a, b, count], [x, y, by]) = (numbers.map(N::of), numbers.map(Int::<64, SIGNED, 128>::of));
        let expected: Vec<_> = results(a, b, count).iter().map(|it| it.map(|it| it.widen() as u64 as u128)).collect();
        let found: Vec<_> = results(x, y, by).iter().map(|it| it.and_then(|it| it.0.as_constant())).collect();
        assert_eq!(found, expected, "{numbers:?}");
        let fits = |exact: i128| N::wrap(exact).widen() == exact;
        let is_safe = |code: fn(Int<64, SIGNED, 128>, _) -> _| explore(|| (code(x, y), Vec::new()).1).is_empty();
        assert_eq!(is_safe(Add::add), fits(a.widen() + b.widen()), "{numbers:?}");
        assert_eq!(is_safe(Sub::sub), fits(a.widen() - b.widen()), "{numbers:?}");
    }

    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let numbers = [boundary_value(rng, Type::I64) as i64, boundary_value(rng, Type::I64) as i64, rng.i64(0..64)];
        agree::<u64, false>(numbers);
        agree::<i64, true>(numbers);
    }
}
