//! Sets of machine words, and arithmetic on them. Everything here wraps round, as the machine does.

use crate::word::{Integer, Word, min, trailing_zeros};

/// The words from `low` to `low + span` that have no bit outside `ones`. The set may pass from the largest word to 0,
/// so it can stand for a signed range. Where an `Option` of one is `None`, the set is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval<W> {
    pub low: W,
    pub span: W,
    pub ones: W,
}

pub type Range = Interval<u32>;

impl<W: Integer> Interval<W> {
    pub const ANY: Self = Interval { low: W::ZERO, span: W::MAX, ones: W::MAX };

    /// For a set of 32-bit numbers: a set in which each is the low half of some member.
    pub fn widened(self) -> Self {
        Interval { ones: self.ones | !W::of(u32::MAX), ..self }
    }

    /// For a set of 32-bit numbers: exactly their multiples by [`Integer::LOW`].
    pub fn raised(self) -> Self {
        Interval { low: self.low.times(W::LOW), span: self.span.times(W::LOW), ones: self.ones.times(W::LOW) }
    }
}

impl<W: Word> Interval<W> {
    pub fn exactly(bits: W) -> Self {
        Interval { low: bits, span: W::of(0), ones: bits }
    }

    pub fn between(low: W, high: W) -> Self {
        Interval { low, span: high.minus(low), ones: !W::of(0) }.tightened()
    }

    pub fn masked(ones: W) -> Self {
        Interval { low: W::of(0), span: ones, ones }
    }

    pub fn high(self) -> W {
        self.low.plus(self.span)
    }

    /// The least and the greatest member, as unsigned numbers.
    pub fn unsigned(self) -> (W, W) {
        if self.high() < self.low { (W::of(0), self.ones) } else { (self.low, min(self.high(), self.ones)) }
    }

    fn reaches(self, bits: W) -> bool {
        bits.minus(self.low) <= self.span
    }

    /// Whether every member of `other` is a member of this.
    pub fn includes(self, other: Self) -> bool {
        let is_whole = self.low == W::of(0) && self.ones <= self.span;
        let is_within = self.reaches(other.low) && other.span <= self.span.minus(other.low.minus(self.low));
        other.ones & !self.ones == W::of(0) && (is_whole || is_within)
    }

    /// Moves the ends in to suit the bits, and cuts the bits down to suit the ends. It keeps every member, but may fill
    /// the gap in a set that passes through 0.
    pub fn tightened(self) -> Self {
        if let Some(stand_in) = W::stand_in_for_tightened(self) {
            return stand_in;
        }
        let zeros = trailing_zeros(self.ones);
        let skipped = W::of(0).minus(self.low) & zeros;
        if self.span < skipped {
            return self;
        }
        let aligned = Interval { low: self.low.plus(skipped), span: self.span.minus(skipped) & !zeros, ..self };
        let (by_bits, low_half) = (Interval::masked(self.ones), (!W::of(0)).shift_right(W::of(W::BITS / 2)));
        let mut tight = match by_bits.clip(aligned) {
            // A set of every word, or of every low half, has one form. Any other keeps its ends, which may have been chosen.
            _ if aligned.span | zeros == !W::of(0) && (zeros == W::of(0) || zeros == low_half) => by_bits,
            Some((from, to)) if to.minus(from) < aligned.span => Interval { low: from, span: to.minus(from), ..self },
            _ => aligned,
        };
        if tight.span == W::of(0) {
            tight.ones = tight.ones & tight.low;
        } else if tight.low <= tight.high() {
            tight.ones = tight.ones & tight.high().smear();
        }
        tight
    }

    /// The distances from `low` of the first and the last word that lies between the ends of both sets.
    fn clip(self, other: Self) -> Option<(W, W)> {
        let from = if other.reaches(self.low) { W::of(0) } else { other.low.minus(self.low) };
        let to = if other.reaches(self.high()) { self.span } else { other.high().minus(self.low) };
        (from <= self.span).then_some((from, to))
    }

    /// A set that has the words that are in both.
    pub fn meet(self, other: Self) -> Option<Self> {
        let (narrow, wide) = if self.span <= other.span { (self, other) } else { (other, self) };
        let (from, to) = narrow.clip(wide)?;
        Some(Interval { low: narrow.low.plus(from), span: to.minus(from), ones: self.ones & other.ones }.tightened())
    }

    pub fn plus(self, other: Self) -> Self {
        let (span, ones) = (self.span.plus(other.span), !(trailing_zeros(self.ones) & trailing_zeros(other.ones)));
        match self {
            _ if other.ones == W::of(0) => self,
            _ if self.ones == W::of(0) => other,
            _ if span < self.span => Interval::masked(ones),
            _ => Interval { low: self.low.plus(other.low), span, ones }.tightened(),
        }
    }

    pub fn negated(self) -> Self {
        Interval { low: W::of(0).minus(self.high()), span: self.span, ones: !trailing_zeros(self.ones) }.tightened()
    }

    pub fn times(self, factor: W) -> Self {
        let opposite = W::of(0).minus(factor);
        if opposite < factor { self.scaled(opposite).negated() } else { self.scaled(factor) }
    }

    fn scaled(self, factor: W) -> Self {
        if factor == W::of(1) {
            return self;
        }
        let lowest_bit = trailing_zeros(factor).plus(W::of(1));
        let ones = if factor == lowest_bit { self.ones } else { !trailing_zeros(self.ones) }.times(lowest_bit);
        match self.span.high_product(factor) == W::of(0) {
            true => Interval { low: self.low.times(factor), span: self.span.times(factor), ones }.tightened(),
            false => Interval::masked(ones),
        }
    }

    /// A set that has the members whose product with `factor` is in `products`.
    pub fn given_product(self, factor: W, products: Self) -> Option<Self> {
        let opposite = W::of(0).minus(factor);
        let (factor, products) = if opposite < factor { (opposite, products.negated()) } else { (factor, products) };
        if factor == W::of(0) {
            return Some(self);
        }
        let mut kept = self;
        if factor == trailing_zeros(factor).plus(W::of(1)) {
            kept.ones = self.ones & !(!products.ones / factor);
        }
        if self.span.high_product(factor) == W::of(0) {
            let scaled = Interval { low: self.low.times(factor), span: self.span.times(factor), ..self };
            let (from, to) = scaled.clip(products)?;
            let first = if from == W::of(0) { from } else { (from.minus(W::of(1)) / factor).plus(W::of(1)) };
            let last = to / factor;
            (kept.low, kept.span) = (first <= last).then(|| (self.low.plus(first), last.minus(first)))?;
        }
        Some(kept.tightened())
    }

    /// A set that has the members which, shifted left by `count`, are in `tops`.
    pub fn given_top(self, count: W, tops: Self) -> Option<Self> {
        let steps = |end: W, gap: W| match tops.reaches(end) {
            true => W::of(0),
            false => gap.minus(W::of(1)).shift_right(count).plus(W::of(1)),
        };
        let (first, last) = (self.low.shift_left(count), self.high().shift_left(count));
        let (up, down) = (steps(first, tops.low.minus(first)), steps(last, last.minus(tops.high())));
        let (span, ones) = (self.span.minus(up).minus(down), self.ones & !(!tops.ones).shift_right(count));
        (up <= self.span && down <= self.span.minus(up))
            .then(|| Interval { low: self.low.plus(up), span, ones }.tightened())
    }

    pub fn without_zero(self) -> Option<Self> {
        let (zero, one) = (W::of(0), W::of(1));
        match self {
            _ if self.low == zero && self.span == zero => None,
            _ if self.low == zero => Some(Interval { low: one, span: self.span.minus(one), ..self }.tightened()),
            _ if self.high() == zero => Some(Interval { span: self.span.minus(one), ..self }.tightened()),
            _ => Some(self),
        }
    }

    /// The words that, as unsigned numbers, are at least `gap` below some member.
    pub fn below(self, gap: W) -> Option<Self> {
        let (_, most) = self.unsigned();
        (gap <= most).then(|| Interval::between(W::of(0), most.minus(gap)))
    }

    /// The words that are at least `gap` above some member.
    pub fn above(self, gap: W) -> Option<Self> {
        let (least, _) = self.unsigned();
        (least <= least.plus(gap)).then(|| Interval::between(least.plus(gap), !W::of(0)))
    }

    /// How far a member of `upper` can lie above a member of this, if it does so by at least `gap`.
    pub fn distance_to(self, upper: Self, gap: W) -> Option<Self> {
        let ((least, _), (_, most)) = (self.unsigned(), upper.unsigned());
        (least <= most && gap <= most.minus(least)).then(|| Interval::between(gap, most.minus(least)))
    }
}
