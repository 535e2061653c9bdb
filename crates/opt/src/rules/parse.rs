//! Reads one rule.

use planish_ir::{Op, Type};

use super::{NAMES, Query, Rule, Term};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Pattern,
    Guard,
    Result,
}

struct Parser<'a> {
    rest: &'a str,
    names: Vec<&'a str>,
    part: Part,
}

pub fn rule(text: &str) -> Result<Rule, String> {
    let mut parser = Parser { rest: text, names: Vec::new(), part: Part::Pattern };
    let pattern = parser.term()?;
    parser.part = Part::Guard;
    let mut guards = Vec::new();
    let guarded = parser.eat("if");
    while !parser.eat("=>") {
        guards.push(if guarded { parser.term()? } else { return Err("expected `if` or `=>`".into()) });
    }
    if guarded && guards.is_empty() {
        return Err("expected a guard".into());
    }
    if let Some(name) = guards.iter().find_map(|guard| variable_in(guard, &pattern)) {
        return Err(format!("a guard can only ask about `{}`, which is no constant", parser.names[name]));
    }
    parser.part = Part::Result;
    let result = parser.term()?;
    if parser.rest.trim().is_empty() {
        Ok(Rule { pattern, guards, result })
    } else {
        Err("text after the result".into())
    }
}

/// A name that a guard computes with, although the pattern does not bind it to a constant.
fn variable_in(guard: &Term, pattern: &Term) -> Option<usize> {
    match guard {
        Term::Name(name) => (!binds_constant(pattern, *name)).then_some(*name),
        Term::Apply { args, .. } => args.iter().find_map(|arg| variable_in(arg, pattern)),
        Term::Constant(_) | Term::Literal(_) | Term::Width | Term::Query(..) => None,
    }
}

fn binds_constant(pattern: &Term, name: usize) -> bool {
    match pattern {
        Term::Apply { args, .. } => args.iter().any(|arg| binds_constant(arg, name)),
        _ => *pattern == Term::Constant(name),
    }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> Result<&'a str, String> {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(rest.find([' ', '(', ')', ':']).unwrap_or(rest.len()));
        if word.is_empty() { Err("expected a word".into()) } else { Ok(word) }
    }

    fn name(&mut self, word: &'a str) -> Result<usize, String> {
        match self.names.iter().position(|&name| name == word) {
            Some(index) => Ok(index),
            None if self.part != Part::Pattern => Err(format!("the pattern does not bind `{word}`")),
            None if self.names.len() == NAMES => Err("too many names".into()),
            None => {
                self.names.push(word);
                Ok(self.names.len() - 1)
            }
        }
    }

    fn term(&mut self) -> Result<Term, String> {
        if self.eat("(") {
            return self.application(None);
        }
        let word = self.word()?;
        let number = word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| i64::from_str_radix(hex, 16));
        Ok(match (number, word.strip_prefix('#')) {
            (Ok(number), _) => Term::Literal(number),
            _ if word.starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
                return Err(format!("`{word}` is no number"));
            }
            (_, Some(name)) if self.part == Part::Pattern => Term::Constant(self.name(name)?),
            _ if word == "width" => Term::Width,
            _ if self.part == Part::Pattern && self.eat(":(") => {
                let name = self.name(word)?;
                self.application(Some(name))?
            }
            _ => Term::Name(self.name(word)?),
        })
    }

    fn application(&mut self, name: Option<usize>) -> Result<Term, String> {
        let head = self.word()?;
        let mut args = Vec::new();
        while !self.eat(")") {
            args.push(self.term()?);
        }
        if let (Some(query), [Term::Name(subject)], Part::Guard) = (query(head), &args[..], self.part) {
            return Ok(Term::Query(query, *subject));
        }
        let (head, operand) = match head.split_once('.') {
            Some((head, ty)) => (head, Some(Type::from_name(ty).ok_or("unknown type")?)),
            None => (head, None),
        };
        match Op::from_arithmetic_name(head) {
            Some(op) if op.arithmetic() == Some((head, args.len())) => Ok(Term::Apply { op, operand, name, args }),
            _ => Err(format!("no operation `{head}` of {} arguments", args.len())),
        }
    }
}

fn query(name: &str) -> Option<Query> {
    Some(match name {
        "umin" => Query::UnsignedMin,
        "umax" => Query::UnsignedMax,
        "smin" => Query::SignedMin,
        "smax" => Query::SignedMax,
        "zeros" => Query::Zeros,
        "fits_i32" => Query::FitsI32,
        "is_i32" => Query::IsI32,
        "once" => Query::Once,
        "varies" => Query::Varies,
        _ => return None,
    })
}
