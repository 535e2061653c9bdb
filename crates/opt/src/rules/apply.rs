//! Matches rules against instructions, and builds their results.

use std::mem::{Discriminant, discriminant};

use planish_ir::{Args, Function, Op, Type, Value};
use smallvec::SmallVec;

use super::{NAMES, Query, Rule, Term};
use crate::facts::Facts;

type Bindings = [Option<Value>; NAMES];

/// What applying a rule needs of the pass that does it.
pub trait Rewriter {
    fn function(&self) -> &Function;
    fn facts(&self, value: Value) -> Facts;
    fn is_used_once(&self, value: Value) -> bool;
    fn constant(&mut self, ty: Type, bits: u64) -> Value;
    fn build(&mut self, op: Op, ty: Type, args: &[Value]) -> Value;
}

impl Rule {
    /// The result of the rule for an instruction of its operation, of type `ty`, if it applies.
    pub fn apply(&self, rewriter: &mut impl Rewriter, ty: Type, args: &[Value]) -> Option<Value> {
        let Term::Apply { op, operand, args: patterns, .. } = &self.pattern else { return None };
        let function = rewriter.function();
        if operand.is_some_and(|operand| function.ty(args[args.len() - 1]) != operand) {
            return None;
        }
        let bindings = orders(*op, args).find_map(|args| {
            let bindings = match_all(function, patterns, &args, [None; NAMES])?;
            let scope = Scope { function, bindings };
            self.guards.iter().all(|guard| scope.evaluate(rewriter, guard, Type::I32) != 0).then_some(bindings)
        })?;
        Some(build(rewriter, bindings, &self.result, ty))
    }
}

/// The opcodes that define an instruction's first and last arguments.
#[derive(Clone, Copy)]
pub struct Shape([Discriminant<Op>; 2]);

impl Shape {
    pub fn of(function: &Function, args: &[Value]) -> Shape {
        Shape([args[0], args[args.len() - 1]].map(|arg| discriminant(&function.values[arg].op)))
    }
}

/// The [`Shape`] that a pattern requires: a quick test that rejects most rules before matching.
pub struct Filter {
    wanted: [Option<Discriminant<Op>>; 2],
    commutes: bool,
}

impl Filter {
    pub(super) fn new(op: Op, patterns: &[Term]) -> Filter {
        let wanted = [patterns.first(), patterns.last()].map(|pattern| match pattern? {
            Term::Constant(_) | Term::Literal(_) | Term::Width => Some(discriminant(&Op::Const(0))),
            Term::Apply { op, .. } => Some(discriminant(op)),
            Term::Name(_) | Term::Query(..) => None,
        });
        Filter { wanted, commutes: op.is_commutative() }
    }

    #[inline]
    pub fn passes(&self, Shape([first, last]): Shape) -> bool {
        let fits = |at: usize, kind| self.wanted[at].is_none_or(|wanted| wanted == kind);
        (fits(0, first) & fits(1, last)) | (self.commutes & fits(0, last) & fits(1, first))
    }
}

/// The orders in which the arguments may be matched.
fn orders(op: Op, args: &[Value]) -> impl Iterator<Item = [Value; 3]> {
    let (first, last) = (args[0], args[args.len() - 1]);
    std::iter::once([first, args[args.len() / 2], last]).chain(op.is_commutative().then_some([last, first, first]))
}

fn match_all(function: &Function, patterns: &[Term], values: &[Value], bindings: Bindings) -> Option<Bindings> {
    patterns
        .iter()
        .zip(values)
        .try_fold(bindings, |bindings, (pattern, &value)| match_one(function, pattern, value, bindings))
}

fn match_one(function: &Function, pattern: &Term, value: Value, mut bindings: Bindings) -> Option<Bindings> {
    let inst = &function.values[value];
    let mut bind = |name: usize| (*bindings[name].get_or_insert(value) == value).then_some(bindings);
    match pattern {
        Term::Name(name) => bind(*name),
        Term::Constant(name) => function.as_constant(value).and_then(|_| bind(*name)),
        Term::Literal(number) => (inst.op == Op::Const(*number as u64 & inst.ty.mask())).then_some(bindings),
        Term::Width => (inst.op == Op::Const(inst.ty.bits().into())).then_some(bindings),
        Term::Apply { op, operand, name, args } if *op == inst.op => {
            let typed = operand.is_none_or(|operand| function.ty(inst.args[inst.args.len() - 1]) == operand);
            let bindings = match name {
                Some(name) => bind(*name)?,
                None => bindings,
            };
            orders(*op, &inst.args).filter(|_| typed).find_map(|values| match_all(function, args, &values, bindings))
        }
        Term::Apply { .. } | Term::Query(..) => None,
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub function: &'a Function,
    pub bindings: Bindings,
}

impl Scope<'_> {
    fn value(&self, name: usize) -> Value {
        self.bindings[name].expect("the parser saw that the pattern binds it")
    }

    /// The type of a term, or `None` if it consists of literals and so takes its type from its context.
    fn type_of(&self, term: &Term) -> Option<Type> {
        match term {
            Term::Literal(_) | Term::Width => None,
            Term::Query(Query::FitsI32 | Query::IsI32 | Query::Once | Query::Varies, _) => Some(Type::I32),
            Term::Name(name) | Term::Constant(name) | Term::Query(_, name) => Some(self.function.ty(self.value(*name))),
            Term::Apply { op, args, .. } => match fixed_types(*op) {
                (Some(result), _) => Some(result),
                _ => self.common_type(*op, args),
            },
        }
    }

    fn common_type(&self, op: Op, args: &[Term]) -> Option<Type> {
        args[usize::from(op == Op::Select)..].iter().find_map(|arg| self.type_of(arg))
    }

    /// The types of an operation's result and arguments. `place` is the type to use if the arguments imply none.
    pub fn types(&self, op: Op, args: &[Term], place: Type) -> (Type, [Type; 3]) {
        let (result, operand) = fixed_types(op);
        let operand = operand.or_else(|| self.common_type(op, args)).unwrap_or(place);
        (result.unwrap_or(operand), [if op == Op::Select { Type::I32 } else { operand }, operand, operand])
    }

    fn evaluate(&self, rewriter: &impl Rewriter, term: &Term, place: Type) -> u64 {
        match term {
            Term::Literal(number) => *number as u64 & place.mask(),
            Term::Width => place.bits().into(),
            Term::Name(name) | Term::Constant(name) => {
                self.function.as_constant(self.value(*name)).expect("a guard computes only with constants")
            }
            Term::Query(query, name) => {
                let value = self.value(*name);
                let (facts, ty) = (rewriter.facts(value), self.function.ty(value));
                match query {
                    Query::UnsignedMin => facts.umin,
                    Query::UnsignedMax => facts.umax,
                    Query::SignedMin => facts.smin as u64 & ty.mask(),
                    Query::SignedMax => facts.smax as u64 & ty.mask(),
                    Query::Zeros => facts.zeros & ty.mask(),
                    Query::FitsI32 => (i32::try_from(facts.smin).is_ok() && i32::try_from(facts.smax).is_ok()).into(),
                    Query::IsI32 => (ty == Type::I32).into(),
                    Query::Once => rewriter.is_used_once(value).into(),
                    Query::Varies => self.function.as_constant(value).is_none().into(),
                }
            }
            Term::Apply { op, args, .. } => {
                let (ty, types) = self.types(*op, args, place);
                let values: SmallVec<[u64; 3]> =
                    args.iter().zip(types).map(|(arg, ty)| self.evaluate(rewriter, arg, ty)).collect();
                op.evaluate(ty, types[0], &values).expect("rules name only arithmetic")
            }
        }
    }
}

/// The types of the result and of the arguments, where the operation fixes them.
fn fixed_types(op: Op) -> (Option<Type>, Option<Type>) {
    match op {
        Op::ExtendS | Op::ExtendU | Op::Pair | Op::MulWideS | Op::MulWideU => (Some(Type::I64), Some(Type::I32)),
        Op::Low | Op::High => (Some(Type::I32), Some(Type::I64)),
        _ if op.is_int_comparison() || op.is_float_comparison() => (Some(Type::I32), None),
        _ => (None, None),
    }
}

fn build(rewriter: &mut impl Rewriter, bindings: Bindings, term: &Term, place: Type) -> Value {
    let scope = Scope { function: rewriter.function(), bindings };
    match term {
        Term::Name(name) | Term::Constant(name) => scope.value(*name),
        Term::Literal(_) | Term::Width | Term::Query(..) => {
            let bits = scope.evaluate(rewriter, term, place);
            rewriter.constant(place, bits)
        }
        Term::Apply { op, args, .. } => {
            let (ty, types) = scope.types(*op, args, place);
            let values: Args = args.iter().zip(types).map(|(arg, ty)| build(rewriter, bindings, arg, ty)).collect();
            rewriter.build(*op, ty, &values)
        }
    }
}
