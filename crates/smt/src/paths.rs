//! Runs Rust code on unknown values, once for each way that its comparisons can come out.

use std::cell::RefCell;

use crate::{Answer, Model, Solver, Term, Theory};

#[derive(Default)]
struct Path {
    /// The outcomes to give, as far as they go. After them every comparison holds.
    script: Vec<bool>,
    taken: Vec<Term>,
    /// Each holds if an operation on the path does not overflow, given the comparisons before it.
    safe: Vec<Term>,
}

thread_local! {
    static PATH: RefCell<Path> = RefCell::default();
}

/// How a comparison comes out on this path.
pub fn decide(truth: Term) -> bool {
    PATH.with_borrow_mut(|path| {
        if truth.is_true() || path.taken.contains(&truth) {
            return true;
        }
        if truth.is_false() || path.taken.contains(&!truth) {
            return false;
        }
        if path.script.len() == path.taken.len() {
            path.script.push(true);
        }
        let outcome = path.script[path.taken.len()];
        path.taken.push(if outcome { truth } else { !truth });
        outcome
    })
}

/// Records a condition without which Rust would panic.
pub fn require(truth: Term) {
    PATH.with_borrow_mut(|path| path.safe.push(Term::all(path.taken.iter().copied()).implies(truth)));
}

/// Formulas that all hold if `code` never overflows and the formulas that it returns hold on every path.
pub fn explore(code: impl Fn() -> Vec<Term>) -> Vec<Term> {
    let (mut script, mut goals, mut safe) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        PATH.set(Path { script, ..Path::default() });
        let given = code();
        let path = PATH.take();
        goals.extend(given.into_iter().map(|goal| Term::all(path.taken.iter().copied()).implies(goal)));
        safe.extend(path.safe);
        script = path.script;
        let Some(last) = script.iter().rposition(|&outcome| outcome) else { break };
        script.truncate(last);
        script.push(false);
    }
    goals.extend(safe);
    goals.retain(|goal| !goal.is_true());
    goals.sort();
    goals.dedup();
    goals
}

const EFFORT: u32 = 10_000_000;

pub struct Prover(Solver);

impl Prover {
    pub fn start() -> Prover {
        Prover(Solver::start().unwrap())
    }

    /// Whether the goals follow from what is `given`, which must be possible. If not, the values of `shown`.
    /// What is not decided in `theory` is tried bit by bit.
    pub fn check(&mut self, theory: Theory, given: Term, goals: &[Term], shown: &[Term]) -> Result<(), String> {
        let is_possible = Model::default().holds(given)
            || matches!(self.0.check(given, &[(Theory::Bits, EFFORT)]).unwrap(), Answer::When(_));
        if !is_possible {
            return Err("is vacuous".to_owned());
        }
        for &goal in goals {
            let attempts = [(Theory::Integers, EFFORT / 10), (Theory::Bits, EFFORT)];
            match self.0.check(given & !goal, &attempts[usize::from(theory == Theory::Bits)..]).unwrap() {
                Answer::Never => {}
                Answer::When(mut model) => {
                    let values: Vec<u128> = shown.iter().map(|&term| model.value(term)).collect();
                    return Err(format!("is wrong for {values:x?}"));
                }
                Answer::Unknown => return Err("is not decided".to_owned()),
            }
        }
        Ok(())
    }

    /// Whether the solver quickly proves that a formula always holds.
    pub fn is_evident(&mut self, truth: Term) -> bool {
        matches!(self.0.check(!truth, &[(Theory::Bits, EFFORT / 4)]).unwrap(), Answer::Never)
    }

    #[track_caller]
    pub fn prove(&mut self, what: &str, theory: Theory, given: Term, goals: &[Term], shown: &[Term]) {
        if let Err(why) = self.check(theory, given, goals, shown) {
            panic!("{what} {why}");
        }
    }
}
