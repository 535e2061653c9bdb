//! How questions are put to the solver.

use planish_smt::{Answer, Solver, Term, Theory};

use crate::Error;

/// Limits of work, in z3's units.
const QUICK: u32 = 300_000;
const STEADY: u32 = 1_000_000;
const THOROUGH: u32 = 4_000_000;

/// The largest query, in terms, for each strategy. z3's limit of work does not cover reading a query.
const MOST_IN_FRACTIONS: usize = 250;
const MOST_THOROUGH: usize = 600;
const MOST_STEADY: usize = 1200;
pub const MOST_AT_ALL: usize = 3000;

/// Tries each strategy in turn, the cheapest first. The costly ones run only if the query `may_prove` the function.
pub fn check(solver: &mut Solver, condition: Term, may_prove: bool) -> Result<Answer, Error> {
    let mut answer = solver.check(condition, &[])?;
    let (size, divides, mut simpler) = (condition.size(), condition.divides_by_constant(), condition);
    let is_open = |answer: &Answer, most: usize| matches!(answer, Answer::Unknown) && size <= most;
    let blasted = |effort| [(Theory::Shapes, effort), (Theory::Bits, effort)];
    if is_open(&answer, MOST_THOROUGH) && divides {
        simpler = solver.replace_quotients(condition, STEADY)?;
    }
    if is_open(&answer, MOST_IN_FRACTIONS) && (divides || condition.has_product()) {
        answer = solver.check(simpler, &[(Theory::Fractions, QUICK)])?;
    }
    if is_open(&answer, if may_prove { MOST_AT_ALL } else { MOST_STEADY }) {
        let effort = if may_prove && size <= MOST_STEADY { STEADY } else { QUICK };
        answer = solver.check(simpler, &[(Theory::LazyBits, effort)])?;
    }
    if is_open(&answer, MOST_THOROUGH) {
        answer = solver.check(simpler, &blasted(QUICK))?;
    }
    if is_open(&answer, MOST_THOROUGH) && may_prove {
        let swept = solver.sweep(simpler, &blasted(THOROUGH))?;
        answer = solver.check(swept, &blasted(THOROUGH))?;
    }
    if let Answer::When(model) = &mut answer {
        assert!(model.holds(condition), "only equal terms have been exchanged");
    }
    Ok(answer)
}

pub struct Search<'a> {
    pub solver: &'a mut Solver,
    pub given: Term,
    /// What the code assumes of the guest's stack pointer, of its arguments, and of imported memories.
    pub assumptions: [Term; 3],
    /// Whether each has been needed to rule something out.
    pub needed: [bool; 3],
}

impl Search<'_> {
    /// Looks for inputs that satisfy the assumptions and the condition. An assumption is added to the query only after
    /// a model violates it, which shows whether the proof needs it.
    pub fn find(&mut self, condition: Term, may_prove: bool) -> Result<Answer, Error> {
        loop {
            let mut answer = check(self.solver, self.given & condition, may_prove)?;
            let Answer::When(model) = &mut answer else { return Ok(answer) };
            let Some(broken) = self.assumptions.iter().position(|&assumed| !model.holds(assumed)) else {
                return Ok(answer);
            };
            (self.given, self.needed[broken]) = (self.given & self.assumptions[broken], true);
        }
    }
}
