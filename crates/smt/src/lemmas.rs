//! Lemmas about the terms that the solver sees only as uninterpreted unknowns.

use crate::term::{Kind, Term};

/// Whether the term is so costly to solve that the first attempt leaves it uninterpreted.
pub(crate) fn is_hard(term: Term) -> bool {
    matches!(term.node().kind, Kind::Mul | Kind::Div)
}

/// The lemma that the same operation on equal operands gives equal results. Returns `None` if it would take more than
/// `most` pairs.
pub(crate) fn congruence(terms: &[Term], most: usize) -> Option<Term> {
    let mut lemmas = Vec::new();
    for (at, &first) in terms.iter().enumerate() {
        for &second in &terms[..at] {
            let (a, b) = (first.node(), second.node());
            if (&a.kind, a.width) != (&b.kind, b.width) {
                continue;
            }
            let straight = Term::all(a.args.iter().zip(&b.args).map(|(&a, &b)| a.equals(b)));
            let crossed = || Term::all(a.args.iter().zip(b.args.iter().rev()).map(|(&a, &b)| a.equals(b)));
            let same = if a.kind == Kind::Mul { straight | crossed() } else { straight };
            lemmas.extend((!same.is_false()).then(|| same.implies(first.equals(second))));
        }
        if lemmas.len() > most {
            return None;
        }
    }
    Some(Term::all(lemmas))
}

/// The easy cases of a product or a quotient.
pub(crate) fn easy_cases(term: Term) -> Term {
    let node = term.node();
    let (a, b) = (node.args[0], node.args[1]);
    let when = |operand: Term, bits: u128, result: Term| operand.equals(term.like(bits)).implies(term.equals(result));
    if node.kind == Kind::Mul {
        let cases = |(a, b): (Term, Term)| when(a, 0, a) & when(a, 1, b) & when(a, u128::MAX, -b);
        return Term::all([(a, b), (b, a)].map(cases));
    }
    when(b, 1, a) & a.below(b).equals(term.is_zero()) & (b.is_zero() | term.at_most(a))
}
