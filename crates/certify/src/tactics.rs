//! The ways to go about a function's proof. The first serves nearly always, and each other is tried only if those
//! before it have failed.

/// How the control flow is reshaped. The code stays as it is: the checker only walks it in another way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reshaping {
    None,
    /// Nested loops share a head if no code lies between their starts. Each edge that comes back to one is taken to close
    /// a loop of its own, and the earliest the innermost.
    EarliestInside,
    LatestInside,
    /// Paths that were merged for their equal last instructions meet only after those.
    LateJoins,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tactic {
    pub reshaping: Reshaping,
    /// Whether values that step round a loop are expressed by its counter.
    pub counts_trips: bool,
    /// Whether a join's values are expressed as multiples of each other, or only as the same number with or without a base.
    /// A relation can hide the range that a value has by itself.
    pub relates_multiples: bool,
    /// Whether what a proof relies on gets as much effort as the goal itself.
    pub is_thorough: bool,
    /// Whether most of a huge frame is forgotten where much of it changes. That keeps the work about linear, and loses
    /// what a proof may need, such as that a number has only 32 bits.
    pub may_forget: bool,
}

pub const USUAL: Tactic = Tactic {
    reshaping: Reshaping::None,
    counts_trips: true,
    relates_multiples: true,
    is_thorough: false,
    may_forget: false,
};
const THOROUGH: Tactic = Tactic { is_thorough: true, ..USUAL };
const TWINS: Tactic = Tactic { counts_trips: false, relates_multiples: false, ..THOROUGH };

pub const TACTICS: [Tactic; 12] = [
    Tactic { may_forget: true, ..USUAL },
    USUAL,
    Tactic { reshaping: Reshaping::EarliestInside, ..USUAL },
    Tactic { reshaping: Reshaping::LatestInside, ..USUAL },
    Tactic { reshaping: Reshaping::LateJoins, ..USUAL },
    THOROUGH,
    Tactic { counts_trips: false, ..USUAL },
    Tactic { counts_trips: false, ..THOROUGH },
    Tactic { relates_multiples: false, ..THOROUGH },
    TWINS,
    Tactic { reshaping: Reshaping::EarliestInside, ..TWINS },
    Tactic { reshaping: Reshaping::LateJoins, ..THOROUGH },
];
