//! Replaces each quotient by a constant with another term that is proved equal to it, such as a product with a
//! reciprocal. Terms that are built on the two, such as remainders, then become identical.

use rustc_hash::FxHashMap;

use crate::term::Kind;
use crate::{Answer, Error, Model, Solver, Term, Theory};

const MODELS: u64 = 100;
/// With more terms than this on the thread, the search takes too long.
const MOST_TERMS: usize = 5000;
const MOST_QUESTIONS: usize = 8;
const WORD: u32 = 32;

impl Term {
    fn is_quotient_by_constant(self) -> bool {
        let node = self.node();
        node.kind == Kind::Div && node.args[1].as_constant().is_some()
    }

    pub fn divides_by_constant(self) -> bool {
        self.cone().into_iter().any(Term::is_quotient_by_constant)
    }
}

impl Solver {
    /// Returns an equivalent condition. A replacement may be any term of this thread, even one outside the condition.
    pub fn replace_quotients(&mut self, condition: Term, effort: u32) -> Result<Term, Error> {
        if Term::count() > MOST_TERMS {
            return Ok(condition);
        }
        let mut models: Vec<Model> = (0..MODELS).map(Model::random).collect();
        let mut values = |term: Term| models.iter_mut().map(|model| model.value(term)).collect::<Vec<u128>>();
        let (mut divides, mut words) = (Vec::new(), FxHashMap::default());
        for term in Term::every() {
            divides
                .push(term.is_quotient_by_constant() || term.node().args.iter().any(|it| divides[it.index() as usize]));
        }
        // Among terms with the same sample values, prefer the last one that is part of the condition.
        for term in Term::every().take(divides.len()).chain(condition.cone()) {
            if term.width() == WORD && !divides[term.index() as usize] {
                words.insert(values(term), term);
            }
        }
        let mut find = |term: Term| {
            let parts = (0..term.width() / WORD).map(|at| words.get(&values(term.slice(at * WORD, WORD))).copied());
            parts.collect::<Option<Vec<Term>>>().filter(|_| term.width().is_multiple_of(WORD)).map(|it| Term::join(&it))
        };
        let (mut rebuilt, mut questions) = (FxHashMap::<Term, Term>::default(), 0);
        for old in condition.cone() {
            let args: Vec<Term> = old.node().args.iter().map(|arg| rebuilt[arg]).collect();
            let mut term = old.with_args(&args);
            // A signed quotient is a choice between an unsigned one and its negative.
            let is_quotient = old.as_choice().into_iter().flatten().chain([old]).any(Term::is_quotient_by_constant);
            if is_quotient
                && questions < MOST_QUESTIONS
                && let Some(like) = find(old).or_else(|| find(-old).map(|negative| -negative))
            {
                questions += 1;
                if let Answer::Never = self.check(!like.equals(term), &[(Theory::Fractions, effort)])? {
                    term = like;
                }
            }
            rebuilt.insert(old, term);
        }
        Ok(rebuilt[&condition])
    }
}
