//! The language of rewrite rules, which the `rules/*.rules` of any crate are written in. Each rule is one line:
//!
//! ```text
//! PATTERN [if GUARD...] => RESULT
//! ```
//!
//! | in a | write | for |
//! |---|---|---|
//! | pattern | `(op a b)` | an operation of the IR; `op.i32` also asks that its last argument be an i32 |
//! | | `x`, `#a` | any value, or any constant; a name that repeats is the same value |
//! | | `s:(op a b)` | an operation whose value is named too |
//! | anywhere | `-1`, `0xff`, `width` | a constant, or the number of bits, of the type that its place has |
//! | guard | `(op a b)` | arithmetic on constants; every guard must give something other than 0 |
//! | | `(umin x)`, `(umax x)`, `(smin x)`, `(smax x)` | bounds that are known of `x` |
//! | | `(zeros x)` | bits that are known to be 0 in `x` |
//! | | `(fits_i32 x)`, `(is_i32 x)` | whether those bounds are a signed i32's; whether `x` has that type |
//! | | `(once x)`, `(varies x)` | whether `x` has one use, or is no constant: these bear only on profit |
//! | result | `(op a b)` | a new instruction, which is simplified in its turn |
//!
//! A guard cannot call into Rust, so a rule's text defines it completely, and `proofs.rs` proves that text.
//! A rule can name only arithmetic, which is total, so none can add or remove a trap.

mod apply;
mod parse;

use std::sync::LazyLock;

pub use apply::{Filter, Rewriter, Shape};
use planish_ir::{Op, Type};
use rustc_hash::FxHashMap;

/// The most names that a rule may bind.
const NAMES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    UnsignedMin,
    UnsignedMax,
    SignedMin,
    SignedMax,
    Zeros,
    FitsI32,
    IsI32,
    Once,
    Varies,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Name(usize),
    /// In a pattern, binds only a constant.
    Constant(usize),
    Literal(i64),
    Width,
    Query(Query, usize),
    Apply {
        op: Op,
        operand: Option<Type>,
        name: Option<usize>,
        args: Vec<Term>,
    },
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub pattern: Term,
    pub guards: Vec<Term>,
    pub result: Term,
}

fn rule_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with(";;"))
}

/// Rules by the operation that their pattern starts with.
pub struct Rules(FxHashMap<Op, Vec<(Filter, Rule)>>);

impl Rules {
    pub fn parse(text: &str) -> Result<Rules, String> {
        let mut rules: FxHashMap<Op, Vec<(Filter, Rule)>> = FxHashMap::default();
        for line in rule_lines(text) {
            let rule = parse::rule(line).map_err(|why| format!("{why}: {line}"))?;
            let Term::Apply { op, args, .. } = &rule.pattern else {
                return Err(format!("no operation to match: {line}"));
            };
            rules.entry(*op).or_default().push((Filter::new(*op, args), rule));
        }
        Ok(Rules(rules))
    }

    pub fn for_op(&self, op: Op) -> &[(Filter, Rule)] {
        self.0.get(&op).map_or(&[], Vec::as_slice)
    }
}

/// Checks that a text consists of well-formed rules. Exported for the fuzzer.
pub fn check_rules(text: &str) -> Result<(), String> {
    Rules::parse(text).map(drop)
}

pub static ALGEBRA: LazyLock<Rules> =
    LazyLock::new(|| Rules::parse(include_str!("../../rules/algebra.rules")).expect("the rules are well formed"));

#[cfg(test)]
mod proofs;
#[cfg(test)]
mod tests;
