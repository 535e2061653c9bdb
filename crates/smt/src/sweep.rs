//! Makes a hard question easier by first proving its parts equal, from the leaves up.
//!
//! Two computations that differ early and agree from then on defeat a solver, which cannot see that they agree.
//! Random models suggest the pairs. Once one is proved, one term stands for both, and what is built on them merges.

use rustc_hash::FxHashMap;

use crate::term::Kind;
use crate::{Answer, Error, Model, Solver, Term, Theory};

const MODELS: u64 = 40;
/// A term with fewer different values in those models is too likely to match by chance.
const FEWEST_VALUES: usize = 8;
const MOST_QUESTIONS: usize = 30;

impl Solver {
    /// Returns an equivalent condition. Each candidate pair of subterms is checked with `attempts`.
    pub fn sweep(&mut self, condition: Term, attempts: &[(Theory, u32)]) -> Result<Term, Error> {
        let mut models: Vec<Model> = (0..MODELS).map(Model::random).collect();
        let mut values = |term: Term| models.iter_mut().map(|model| model.value(term)).collect::<Vec<u128>>();
        // A counterexample for one pair often rules out others, so keep them to try first.
        let mut witnesses: Vec<Box<Model>> = Vec::new();
        let (mut rebuilt, mut first) = (FxHashMap::<Term, Term>::default(), FxHashMap::<Vec<u128>, Term>::default());
        let mut questions = 0;
        for old in condition.cone() {
            let args: Vec<Term> = old.node().args.iter().map(|arg| rebuilt[arg]).collect();
            let (mut term, width) = (old.with_args(&args), old.width());
            let mut distinct = values(old);
            let like = *first.entry(distinct.clone()).or_insert(term);
            distinct.sort_unstable();
            distinct.dedup();
            let like = like.slice(0, width.min(like.width())).zero_extend(width);
            let is_worth_asking = like != term && distinct.len() >= FEWEST_VALUES && questions < MOST_QUESTIONS;
            if is_worth_asking && witnesses.iter_mut().all(|model| model.value(like) == model.value(term)) {
                questions += 1;
                match self.check(!like.equals(term), attempts)? {
                    Answer::Never => term = like,
                    Answer::When(model) => witnesses.push(model),
                    Answer::Unknown => questions = MOST_QUESTIONS,
                }
            }
            // 32-bit code computes the two words separately, so make each a candidate too.
            for from in [0, 32].into_iter().filter(|_| width == 64) {
                first.entry(values(old.slice(from, 32))).or_insert(term.slice(from, 32));
            }
            rebuilt.insert(old, term);
        }
        Ok(rebuilt[&condition])
    }
}

impl Term {
    /// The same operation on other operands.
    pub(crate) fn with_args(self, args: &[Term]) -> Term {
        let node = self.node();
        match &node.kind {
            _ if args == node.args => self,
            Kind::Sum(factors, constant) => Term::sum(args, factors, *constant),
            Kind::Mul => args[0] * args[1],
            Kind::Not => !args[0],
            Kind::And => args[0] & args[1],
            Kind::Or => args[0] | args[1],
            Kind::Xor => args[0] ^ args[1],
            Kind::Equal => args[0].equals(args[1]),
            Kind::Below => args[0].below(args[1]),
            Kind::Less => args[0].less(args[1]),
            Kind::Choose => args[0].choose(args[1], args[2]),
            Kind::Slice(from) => args[0].slice(*from, node.width),
            Kind::Join => Term::join(args),
            Kind::SignExtend => args[0].sign_extend(node.width),
            Kind::Constant(_)
            | Kind::Variable(_)
            | Kind::Lookup(_)
            | Kind::Div
            | Kind::Shl
            | Kind::ShrU
            | Kind::ShrS => Term::make(node.kind.clone(), node.width, args),
        }
    }
}
