//! What is proved only on narrow words or for some factors is run on samples of whole ones.

use fastrand::Rng;
use planish_check::{Integer, Interval, Operation};

use crate::word::sample;

pub fn contains<W: Integer>(set: Interval<W>, word: W) -> bool {
    word.minus(set.low) <= set.span && word & !set.ones == W::ZERO
}

/// A set that has the word, often at or near an end.
fn around<W: Integer>(word: W, rng: &mut Rng) -> Interval<W> {
    let (span, other): (W, W) = (sample(rng), sample(rng));
    let place = if rng.bool() { other.min(span) } else { span.minus(other.min(span)) };
    Interval { low: word.minus(place), span, ones: word | sample(rng) }
}

fn sample_products<W: Integer>() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..300_000 {
        let (x, y): (W, W) = (sample(rng), sample(rng));
        let (a, b, products, tops) =
            (around(x, rng), around(y, rng), around(x.times(y), rng), around(x.shift_left(y), rng));
        let checks = [
            (Some(a.times(y)), x.times(y)),
            (a.given_product(y, products), x),
            (a.given_top(y, tops), x),
            (Some(Operation::Multiply.range(a, b)), x.times(y)),
            (Some(Operation::MultiplyHigh.range(a, b)), x.high_product(y)),
            (Some(Operation::Divide.range(a, b)), if y == W::ZERO { y } else { x / y }),
        ];
        let wrong = checks.into_iter().position(|(set, word)| !set.is_some_and(|set| contains(set, word)));
        assert_eq!(wrong, None, "{x:x?} in {a:x?}, {y:x?} in {b:x?}, {products:x?}, {tops:x?}");
    }
}

#[test]
fn products_and_quotients_keep_their_members() {
    sample_products::<u32>();
    sample_products::<u64>();
}
