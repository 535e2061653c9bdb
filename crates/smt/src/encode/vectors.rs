//! Terms as bit vectors.

use super::{Query, apply, logic, name};
use crate::term::{Kind, Term, ones, signed};

fn vector(term: Term) -> String {
    if term.width() == 1 { format!("(ite {} #b1 #b0)", name(term)) } else { name(term) }
}

/// Encodes the condition in bit vectors. Lookups, and the terms that `is_open` picks, become unconstrained unknowns.
pub(crate) fn in_vectors(condition: Term, is_open: impl Fn(Term) -> bool) -> Query {
    let mut query = Query::default();
    for term in condition.cone() {
        match expression(term).filter(|_| !is_open(term)) {
            Some(expression) => query.define(&name(term), &expression),
            None => query.leave_open(term, &format!("(_ BitVec {})", term.width())),
        }
    }
    query.require(&name(condition));
    query
}

fn expression(term: Term) -> Option<String> {
    let node = term.node();
    if let Some(condition) = logic(&node) {
        return Some(condition);
    }
    let width = node.width;
    let number = |bits: u128| format!("(_ bv{} {width})", bits & ones(width));
    let of_args = |operator: &str| apply(operator, node.args.iter().map(|&arg| vector(arg)));
    let bits = match &node.kind {
        Kind::Variable(_) | Kind::Lookup(_) => return None,
        Kind::Equal => return Some(of_args("=")),
        Kind::Below => return Some(of_args("bvult")),
        Kind::Less => return Some(of_args("bvslt")),
        Kind::Constant(bits) => number(*bits),
        Kind::Sum(factors, constant) => {
            node.args.iter().zip(factors).fold(number(*constant), |sum, (&arg, &factor)| {
                let factor = signed(factor, width);
                let operator = if factor < 0 { "bvsub" } else { "bvadd" };
                format!("({operator} {sum} (bvmul {} {}))", number(factor.unsigned_abs()), vector(arg))
            })
        }
        Kind::Mul => of_args("bvmul"),
        Kind::Div => of_args("bvudiv"),
        Kind::Not => of_args("bvnot"),
        Kind::And => of_args("bvand"),
        Kind::Or => of_args("bvor"),
        Kind::Xor => of_args("bvxor"),
        Kind::Shl => of_args("bvshl"),
        Kind::ShrU => of_args("bvlshr"),
        Kind::ShrS => of_args("bvashr"),
        Kind::Choose => apply("ite", node.args.iter().map(|&arg| name(arg))),
        Kind::Slice(from) => of_args(&format!("(_ extract {} {from})", from + width - 1)),
        Kind::Join => apply("concat", node.args.iter().rev().map(|&part| vector(part))),
        Kind::SignExtend => of_args(&format!("(_ sign_extend {})", width - node.args[0].width())),
    };
    Some(if width == 1 { format!("(= {bits} #b1)") } else { bits })
}
