//! Decides which proofs the checker keeps, so that a later goal on the same path can recall them.
//!
//! The writer goes over a function twice. The first time every proof is kept, which shows those that are recalled.

use planish_check::Integer;
use rustc_hash::FxHashMap;

use crate::solve::{Citation, NO_PROOF, Proof, ProofId, Step};

/// A proof of fewer steps is as short as its recall.
const MIN_STEPS: u32 = 2;

/// What a proof has in common with those of the same steps.
#[derive(Clone, Copy, Default)]
struct Class {
    /// The first such proof, or [`NO_PROOF`] if this one has not been seen.
    first: ProofId,
    /// Whether only one form can have these steps. A memo is of one form.
    is_closed: bool,
}

pub enum Use {
    Plain,
    /// With the ticket for [`Memos::keep`].
    Keep(u32),
    Recall {
        distance: u32,
    },
}

pub struct Memos<'a, W> {
    proofs: &'a [Proof<W>],
    classes: Vec<Class>,
    firsts: FxHashMap<Step<W>, ProofId>,
    /// What the checker has: the event at which each was kept, its first proof, and its ticket.
    kept: Vec<(u32, ProofId, u32)>,
    /// By first proof, 1 more than its position in `kept`, or 0.
    positions: Vec<u32>,
    /// By ticket. Each use of a proof that could be kept takes the next.
    is_recalled: Vec<bool>,
    tickets: u32,
    pub event: u32,
}

impl<'a, W: Integer> Memos<'a, W> {
    pub fn new(proofs: &'a [Proof<W>]) -> Self {
        let (classes, positions) = (vec![Class::default(); proofs.len()], vec![0; proofs.len()]);
        let (firsts, kept, is_recalled) = Default::default();
        Memos { proofs, classes, firsts, kept, positions, is_recalled, tickets: 0, event: 0 }
    }

    fn class(&mut self, proof: ProofId) -> Class {
        if proof == NO_PROOF {
            return Class { first: NO_PROOF, is_closed: true };
        }
        if self.classes[proof as usize].first == NO_PROOF {
            let step = self.proofs[proof as usize].step;
            let is_closed = match step {
                Step::Any => false,
                Step::Meet(own, other) => self.class(own).is_closed || self.class(other).is_closed,
                Step::Halves(own, _) | Step::Multiple { rest: own, .. } | Step::Fraction { coarse: own, .. } => {
                    self.class(own).is_closed
                }
            };
            let step = with_parts(step, |part| self.class(part).first);
            self.classes[proof as usize] = Class { first: *self.firsts.entry(step).or_insert(proof), is_closed };
        }
        self.classes[proof as usize]
    }

    /// Says how to write a proof that comes next.
    pub fn plan(&mut self, proof: ProofId) -> Use {
        let Class { first, is_closed } = self.class(proof);
        if !is_closed || self.proofs[proof as usize].steps < MIN_STEPS {
            return Use::Plain;
        }
        if let Some(position) = self.positions[first as usize].checked_sub(1) {
            self.is_recalled[self.kept[position as usize].2 as usize] = true;
            return Use::Recall { distance: self.kept.len() as u32 - 1 - position };
        }
        let ticket = self.tickets;
        self.tickets += 1;
        match self.is_recalled.get(ticket as usize) {
            Some(false) => return Use::Plain,
            Some(true) => {}
            None => self.is_recalled.push(false),
        }
        Use::Keep(ticket)
    }

    /// The proof has been written to its end.
    pub fn keep(&mut self, proof: ProofId, ticket: u32) {
        let first = self.classes[proof as usize].first;
        self.kept.push((self.event, first, ticket));
        self.positions[first as usize] = self.kept.len() as u32;
    }

    /// The checker goes back to where it was before an event.
    pub fn go_back(&mut self, event: u32) {
        while let Some((_, first, _)) = self.kept.pop_if(|(at, ..)| *at >= event) {
            self.positions[first as usize] = 0;
        }
    }

    pub fn start_again(&mut self) {
        self.go_back(0);
        self.tickets = 0;
    }
}

fn with_parts<W>(step: Step<W>, mut change: impl FnMut(ProofId) -> ProofId) -> Step<W> {
    let mut cited = |fact: Citation| Citation {
        operands: fact.operands.map(&mut change),
        narrowing: change(fact.narrowing),
        ..fact
    };
    match step {
        Step::Any => Step::Any,
        Step::Meet(a, b) => Step::Meet(change(a), change(b)),
        Step::Halves(a, b) => Step::Halves(change(a), change(b)),
        Step::Multiple { fact, factor, rest } => Step::Multiple { fact: cited(fact), factor, rest: change(rest) },
        Step::Fraction { fact, factor, coarse, rest } => {
            Step::Fraction { fact: cited(fact), factor, coarse: change(coarse), rest: change(rest) }
        }
    }
}
