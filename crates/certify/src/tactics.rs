//! The ways to go about a function's proof. The first serves nearly always, and each other is tried only if those
//! before it have failed.

/// What to make of a loop's head that several edges come back to. Nested loops share one if no code lies between their starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    OneLoop,
    /// Each edge closes a loop of its own, and the earliest closes the innermost.
    EarliestInside,
    LatestInside,
}

/// How the values at a join may be expressed by each other. A relation can hide the range that one has by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relating {
    /// As multiples of a loop's counter, too.
    Counters,
    Multiples,
    /// Only as one plus something invariant.
    Offsets,
}

#[derive(Clone, Copy)]
pub struct Tactic {
    pub nesting: Nesting,
    pub relating: Relating,
    /// Whether what a proof relies on gets as much effort as the goal itself.
    pub is_thorough: bool,
}

const USUAL: Tactic = Tactic { nesting: Nesting::OneLoop, relating: Relating::Counters, is_thorough: false };

pub const TACTICS: [Tactic; 8] = [
    USUAL,
    Tactic { nesting: Nesting::EarliestInside, ..USUAL },
    Tactic { nesting: Nesting::LatestInside, ..USUAL },
    Tactic { is_thorough: true, ..USUAL },
    Tactic { relating: Relating::Multiples, ..USUAL },
    Tactic { relating: Relating::Multiples, is_thorough: true, ..USUAL },
    Tactic { relating: Relating::Offsets, is_thorough: true, ..USUAL },
    Tactic { relating: Relating::Offsets, is_thorough: true, nesting: Nesting::EarliestInside },
];
