//! Logic, choices, and the moving of bits. Masks and shifts by constants become slices that are joined.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use crate::term::{Kind, Term, ones};

/// A mask with more runs of equal bits than this is not split into slices.
const MOST_RUNS: usize = 6;

impl Not for Term {
    type Output = Term;

    fn not(self) -> Term {
        let node = self.node();
        if node.kind == Kind::Not { node.args[0] } else { Term::make(Kind::Not, node.width, &[self]) }
    }
}

impl BitAnd for Term {
    type Output = Term;

    fn bitand(self, other: Term) -> Term {
        for (value, mask) in [(self, other), (other, self)] {
            // Rounding down a sum whose low bits are known leaves a sum.
            let Some(low) = mask.as_constant().map(|bits| !bits & ones(mask.width())) else { continue };
            if low != 0
                && low & low.wrapping_add(1) == 0
                && let Some(excess) = value.slice(0, low.count_ones()).as_constant()
            {
                return value - mask.like(excess);
            }
        }
        bitwise(Kind::And, self, other)
    }
}

impl BitOr for Term {
    type Output = Term;

    fn bitor(self, other: Term) -> Term {
        bitwise(Kind::Or, self, other)
    }
}

impl BitXor for Term {
    type Output = Term;

    fn bitxor(self, other: Term) -> Term {
        for (outer, common) in [(self.node(), other), (other.node(), self)] {
            if let (Kind::Xor, Some(at)) = (&outer.kind, outer.args.iter().position(|&arg| arg == common)) {
                return outer.args[usize::from(at == 0)];
            }
        }
        bitwise(Kind::Xor, self, other)
    }
}

fn bitwise(kind: Kind, a: Term, b: Term) -> Term {
    let width = a.common_width(b);
    let whole = || Term::make(kind.clone(), width, &[a.min(b), a.max(b)]);
    if a.as_constant().is_some() && b.as_constant().is_some() {
        return whole();
    }
    if let Some(simple) = trivially(&kind, a, b) {
        return simple;
    }
    let mut cuts: Vec<u32> = [a, b].into_iter().flat_map(Term::cuts).chain([0, width]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let piece = |ends: &[u32]| {
        let [a, b] = [a, b].map(|term| term.slice(ends[0], ends[1] - ends[0]));
        trivially(&kind, a, b)
    };
    let pieces: Option<Vec<Term>> = if cuts.len() > 2 { cuts.windows(2).map(piece).collect() } else { None };
    pieces.map_or_else(whole, |pieces| Term::join(&pieces))
}

fn trivially(kind: &Kind, a: Term, b: Term) -> Option<Term> {
    let (zero, full) = (a.like(0u8), a.like(u128::MAX));
    [(a, b), (b, a)].into_iter().find_map(|(a, b)| {
        let is_opposite = b.node().kind == Kind::Not && b.node().args[0] == a;
        match kind {
            Kind::And if b == zero || is_opposite => Some(zero),
            Kind::And => (b == full || a == b).then_some(a),
            Kind::Or if b == full || is_opposite => Some(full),
            Kind::Or => (b == zero || a == b).then_some(a),
            _ if b == full => Some(!a),
            _ if a == b => Some(zero),
            _ => (b == zero).then_some(a),
        }
    })
}

impl Term {
    /// Where the parts of a joined term, or the runs of a simple mask, meet.
    fn cuts(self) -> Vec<u32> {
        let node = self.node();
        match node.kind {
            Kind::Constant(bits) => {
                let cuts: Vec<u32> = (1..node.width).filter(|at| (bits >> at ^ bits >> (at - 1)) & 1 == 1).collect();
                if cuts.len() < MOST_RUNS { cuts } else { Vec::new() }
            }
            Kind::Join => {
                let ends = node.args.iter().scan(0, |end, part| {
                    *end += part.width();
                    Some(*end)
                });
                ends.collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn all(conditions: impl IntoIterator<Item = Term>) -> Term {
        conditions.into_iter().fold(Term::truth(true), Term::bitand)
    }

    pub fn any(conditions: impl IntoIterator<Item = Term>) -> Term {
        conditions.into_iter().fold(Term::truth(false), Term::bitor)
    }

    pub fn implies(self, other: Term) -> Term {
        !self | other
    }

    /// `then` if this condition holds, and `otherwise` if not.
    pub fn choose(self, then: Term, otherwise: Term) -> Term {
        let (width, node) = (then.common_width(otherwise), self.node());
        assert_eq!(node.width, 1, "a condition has one bit");
        if node.kind == Kind::Not {
            return node.args[0].choose(otherwise, then);
        }
        let arm = |term: Term, at: usize| term.as_choice().filter(|own| own[0] == self).map_or(term, |own| own[at]);
        let (then, otherwise) = (arm(then, 1), arm(otherwise, 2));
        match (self.as_constant(), then.as_constant(), otherwise.as_constant()) {
            (Some(1), ..) => then,
            (Some(_), ..) => otherwise,
            _ if then == otherwise => then,
            (_, Some(1), Some(0)) => self.zero_extend(width),
            (_, Some(0), Some(1)) => (!self).zero_extend(width),
            _ => Term::make(Kind::Choose, width, &[self, then, otherwise]),
        }
    }

    /// `width` bits, from bit `from` up.
    pub fn slice(self, from: u32, width: u32) -> Term {
        let (node, end) = (self.node(), from + width);
        assert!(end <= node.width, "bits {from}..{end} are not among {}", node.width);
        match &node.kind {
            _ if width == node.width => self,
            Kind::Slice(inner) => node.args[0].slice(inner + from, width),
            Kind::Join => {
                let (mut start, mut parts) = (0, Vec::new());
                for part in &node.args {
                    let (low, high) = (from.max(start), end.min(start + part.width()));
                    parts.extend((low < high).then(|| part.slice(low - start, high - low)));
                    start += part.width();
                }
                Term::join(&parts)
            }
            Kind::SignExtend => {
                let own = node.args[0].width();
                let from = from.min(own - 1);
                node.args[0].slice(from, end.min(own).min(from + width) - from).sign_extend(width)
            }
            Kind::Sum(factors, constant) if factors.iter().all(|factor| factor.trailing_zeros() >= end) => {
                Term::constant(width, constant >> from)
            }
            Kind::Sum(factors, constant) if (from, width, node.width) == (0, 32, 64) => {
                Term::sum(&node.args.iter().map(|arg| arg.slice(0, width)).collect::<Vec<_>>(), factors, *constant)
            }
            _ => Term::make(Kind::Slice(from), width, &[self]),
        }
    }

    pub fn bit(self, at: u32) -> Term {
        self.slice(at, 1)
    }

    pub fn sign(self) -> Term {
        self.bit(self.width() - 1)
    }

    /// The parts side by side, the lowest first.
    pub fn join(parts: &[Term]) -> Term {
        let mut merged: Vec<Term> = Vec::new();
        for &part in parts {
            let node = part.node();
            for mut part in if node.kind == Kind::Join { node.args.clone() } else { vec![part] } {
                while let Some(both) = merged.last().and_then(|&low| continued(low, part)) {
                    merged.pop();
                    part = both;
                }
                merged.push(part);
            }
        }
        match merged[..] {
            [only] => only,
            _ => Term::make(Kind::Join, merged.iter().map(|part| part.width()).sum(), &merged),
        }
    }

    pub fn zero_extend(self, width: u32) -> Term {
        if width == self.width() { self } else { Term::join(&[self, Term::constant(width - self.width(), 0u8)]) }
    }

    pub fn sign_extend(self, width: u32) -> Term {
        let node = self.node();
        assert!(width >= node.width, "{} bits do not extend to {width}", node.width);
        match node.kind {
            _ if width == node.width => self,
            Kind::SignExtend => node.args[0].sign_extend(width),
            Kind::Join if node.args[node.args.len() - 1].as_constant() == Some(0) => self.zero_extend(width),
            _ => Term::make(Kind::SignExtend, width, &[self]),
        }
    }

    pub(crate) fn shl_by(self, count: u32) -> Term {
        match self.width().saturating_sub(count) {
            0 => self.like(0u8),
            _ if count == 0 => self,
            kept => Term::join(&[Term::constant(count, 0u8), self.slice(0, kept)]),
        }
    }

    /// The count of a shift, if it is a constant: at most the width.
    fn fixed_count(self, count: Term) -> Option<u32> {
        let width = self.common_width(count);
        count.as_constant().map(|count| count.min(width.into()) as u32)
    }

    /// A count of the width or more shifts every bit out, here and to the right.
    pub fn shift_left(self, count: Term) -> Term {
        match self.fixed_count(count) {
            Some(count) => self.shl_by(count),
            None => Term::make(Kind::Shl, self.width(), &[self, count]),
        }
    }

    pub fn shr_u(self, count: Term) -> Term {
        let width = self.width();
        match self.fixed_count(count) {
            Some(count) if count == width => self.like(0u8),
            Some(count) => self.slice(count, width - count).zero_extend(width),
            None => Term::make(Kind::ShrU, width, &[self, count]),
        }
    }

    pub fn shr_s(self, count: Term) -> Term {
        let width = self.width();
        match self.fixed_count(count).map(|count| count.min(width - 1)) {
            Some(count) => self.slice(count, width - count).sign_extend(width),
            None => Term::make(Kind::ShrS, width, &[self, count]),
        }
    }

    /// The count is taken modulo the width, which is a power of two.
    pub fn rotate_right(self, count: Term) -> Term {
        let count = count & self.like(self.width() - 1);
        self.shr_u(count) | self.shift_left(self.like(self.width()) - count)
    }

    /// The groups of so many bits in the opposite order.
    pub fn reverse(self, group: u32) -> Term {
        Term::join(&(0..self.width() / group).rev().map(|at| self.slice(at * group, group)).collect::<Vec<_>>())
    }

    pub fn leading_zeros(self) -> Term {
        let width = self.width();
        (0..width).fold(self.like(width), |lower, at| self.bit(at).choose(self.like(width - 1 - at), lower))
    }

    pub fn trailing_zeros(self) -> Term {
        self.reverse(1).leading_zeros()
    }

    /// Adds in a tree of short sums, which a solver follows far better than a chain.
    pub fn count_ones(self) -> Term {
        let mut counts: Vec<Term> = (0..self.width()).map(|at| self.bit(at)).collect();
        while counts.len() > 1 {
            let width = counts[0].width() + 1;
            let sum = |pair: &[Term]| pair.iter().map(|count| count.zero_extend(width)).reduce(|a, b| a + b);
            counts = counts.chunks(2).filter_map(sum).collect();
        }
        counts[0].zero_extend(self.width())
    }
}

/// Merges two adjacent parts of a joined term into one, if that is possible.
fn continued(low: Term, high: Term) -> Option<Term> {
    let (node, below) = (high.node(), low.width());
    match node.kind {
        Kind::Constant(bits) => low.as_constant().map(|low| Term::constant(below + node.width, bits << below | low)),
        Kind::Slice(from) if from >= below && node.args[0].slice(from - below, below) == low => {
            Some(node.args[0].slice(from - below, below + node.width))
        }
        Kind::SignExtend if node.args[0] == low.sign() => Some(low.sign_extend(below + node.width)),
        _ => None,
    }
}
