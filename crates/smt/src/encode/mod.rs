//! Writes a condition as an SMT-LIB query. A term is named `t` and its index, and one of a single bit is a `Bool`.

mod forms;
mod integers;
mod vectors;

use std::fmt::Write;

pub(crate) use integers::in_integers;
pub(crate) use vectors::in_vectors;

use crate::term::{Kind, Node, Term};

#[derive(Default)]
pub(crate) struct Query {
    declarations: String,
    /// Nested `let`s, of which `depth` are open.
    bindings: String,
    depth: usize,
    conditions: String,
    /// The variables and lookups, for whose values the solver can be asked.
    pub unknowns: Vec<Term>,
}

pub(crate) fn name(term: Term) -> String {
    format!("t{}", term.index())
}

impl Query {
    fn declare(&mut self, name: &str, sort: &str) {
        _ = writeln!(self.declarations, "(declare-const {name} {sort})");
    }

    /// Declares the term as an unconstrained unknown.
    fn leave_open(&mut self, term: Term, sort: &str) {
        self.declare(&name(term), if term.width() == 1 { "Bool" } else { sort });
        if matches!(term.node().kind, Kind::Variable(_) | Kind::Lookup(_)) {
            self.unknowns.push(term);
        }
    }

    fn define(&mut self, name: &str, expression: &str) {
        _ = writeln!(self.bindings, "(let (({name} {expression}))");
        self.depth += 1;
    }

    fn require(&mut self, condition: &str) {
        _ = writeln!(self.conditions, "{condition}");
    }

    pub fn text(&self) -> String {
        let Query { declarations, bindings, conditions, .. } = self;
        format!("{declarations}(assert {bindings}(and {conditions}){})\n", ")".repeat(self.depth))
    }
}

/// A condition that is made of other conditions.
fn logic(node: &Node) -> Option<String> {
    let operator = match node.kind {
        _ if node.width != 1 => return None,
        Kind::Constant(bits) => return Some((bits == 1).to_string()),
        Kind::Not => "not",
        Kind::And => "and",
        Kind::Or => "or",
        Kind::Xor => "xor",
        Kind::Choose => "ite",
        _ => return None,
    };
    Some(apply(operator, node.args.iter().map(|&arg| name(arg))))
}

fn apply(operator: &str, args: impl IntoIterator<Item = String>) -> String {
    args.into_iter().fold(format!("({operator}"), |text, arg| text + " " + &arg) + ")"
}
