//! Proves each rule, from its text and at each of its types, for all operands, all constants and all facts that hold.

use planish_ir::{Op, Type, Value};
use planish_smt::{Answer, Model, Solver, Term as Bits, Theory, with_fresh_terms};

use super::apply::Scope;
use super::tests::{Instance, Typing, WRONG_RULES, all_typings, shipped_rules};
use super::{NAMES, Query, Rewriter, Rule, Term, parse};
use crate::facts::{Facts, Unsigned};
use crate::proofs::numbers::{Int, Operand};
use crate::proofs::words::compute;

/// The starts of the rules that z3 cannot finish at the full width. They are proved for all values with an i32 of
/// four bits and an i64 of eight. Any other rule that it cannot finish fails.
const NARROW: &[&str] =
    &["(mul.i64 x y) => (pair", "(mul_high_u x y) => (add", "(div_u.i64 x y) if", "(rem_u.i64 x y) if"];

/// The first is only for a rule whose constants have been given values.
const ATTEMPTS: [(Theory, u32); 3] =
    [(Theory::Integers, 100_000), (Theory::Shapes, 3_000_000), (Theory::Bits, 3_000_000)];

/// A rule at one typing, in terms. An i64 has `BITS` bits.
struct Claim<'a, const BITS: u32, const WIDE: u32> {
    rule: &'a Rule,
    typing: &'a Typing,
    /// The values of the rule's constants, if the proof goes by cases.
    case: &'a [u64],
    constants: Vec<Bits>,
    names: [Option<Operand<BITS, WIDE>>; NAMES],
}

impl<'a, const BITS: u32, const WIDE: u32> Claim<'a, BITS, WIDE> {
    fn width(ty: Type) -> u32 {
        Int::<BITS, false, WIDE>::bits(ty)
    }

    fn literal(number: i64, ty: Type) -> Bits {
        // The one literal of the narrowed rules that depends on the width.
        let number = if number == u32::MAX.into() { (1 << Self::width(Type::I32)) - 1 } else { number };
        Bits::constant(Self::width(ty), number as u128)
    }

    fn name(&self, name: usize) -> Operand<BITS, WIDE> {
        self.names[name].expect("the pattern binds it")
    }

    /// The pattern's value. A name that is bound twice adds to what is `given`.
    fn matched(&mut self, term: &Term, types: &mut impl Iterator<Item = Type>, given: &mut Bits) -> Bits {
        let ty = types.next().expect("each term has a type");
        let unknown = |name: usize| Operand::new(&format!("name{name}"), ty);
        match *term {
            Term::Literal(number) => Self::literal(number, ty),
            Term::Width => Self::literal(Self::width(ty).into(), ty),
            Term::Name(name) | Term::Constant(name) if let Some(bound) = self.names[name] => bound.value,
            Term::Name(name) => self.names[name].insert(unknown(name)).value,
            Term::Constant(name) => {
                let case = self.case.get(self.constants.len());
                let value = case.map_or_else(|| unknown(name).value, |&bits| Bits::constant(Self::width(ty), bits));
                self.constants.push(value);
                self.names[name].insert(Operand::exactly(ty, value)).value
            }
            Term::Apply { op, name, ref args, .. } => {
                let args: Vec<Bits> = args.iter().map(|arg| self.matched(arg, types, given)).collect();
                let value = compute(op, Self::width(ty), &args);
                if let Some(name) = name {
                    *given =
                        *given & self.names[name].get_or_insert(Operand { value, ..unknown(name) }).value.equals(value);
                }
                value
            }
            Term::Query(..) => unreachable!("only a guard has queries"),
        }
    }

    /// The value of a guard or a result. Its types are those that the optimizer's own `scope` gives it.
    fn value(&self, scope: &Scope, term: &Term, place: Type, given: &mut Bits) -> Result<Bits, String> {
        let value = match *term {
            Term::Literal(number) => Self::literal(number, place),
            Term::Width => Self::literal(Self::width(place).into(), place),
            Term::Name(name) | Term::Constant(name) => self.name(name).value,
            Term::Query(query, name) => {
                *given = *given & self.name(name).is_within_facts();
                self.query(query, name)
            }
            Term::Apply { op, ref args, .. } => {
                let (ty, types) = scope.types(op, args, place);
                if !op.accepts(ty, &types[..args.len()]) || ty != place {
                    return Err(format!("is ill typed at {op:?}"));
                }
                let args = args.iter().zip(types).map(|(arg, ty)| self.value(scope, arg, ty, given));
                compute(op, Self::width(ty), &args.collect::<Result<Vec<Bits>, String>>()?)
            }
        };
        if value.width() == Self::width(place) { Ok(value) } else { Err(format!("is ill typed at {term:?}")) }
    }

    fn query(&self, query: Query, name: usize) -> Bits {
        let [value, umin, umax, smin, smax, zeros] = self.name(name).parts();
        let (own, i32) = (|bound: Bits| bound.slice(0, value.width()), Self::width(Type::I32));
        let fits_i32 = |bound: Bits| bound.slice(0, i32).sign_extend(BITS).equals(bound);
        match query {
            Query::UnsignedMin => own(umin),
            Query::UnsignedMax => own(umax),
            Query::SignedMin => own(smin),
            Query::SignedMax => own(smax),
            Query::Zeros => own(zeros),
            Query::FitsI32 => (fits_i32(smin) & fits_i32(smax)).zero_extend(i32),
            Query::IsI32 => Bits::constant(i32, self.typing.names[name] == Some(Type::I32)),
            Query::Once | Query::Varies => profit(query, name).zero_extend(i32),
        }
    }

    /// When the rule applies, and when its two sides differ.
    fn state(rule: &'a Rule, typing: &'a Typing, case: &'a [u64]) -> Result<(Self, Bits, Bits), String> {
        let mut claim = Claim { rule, typing, case, constants: Vec::new(), names: [None; NAMES] };
        let mut applies = Bits::truth(true);
        let before = claim.matched(&rule.pattern, &mut typing.terms.iter().copied(), &mut applies);
        let mut function = Instance::new().function;
        let bindings = typing.names.map(|ty| ty.map(|ty| function.create(Op::Param, ty, &[])));
        let scope = Scope { function: &function, bindings };
        for guard in &rule.guards {
            let holds = !claim.value(&scope, guard, Type::I32, &mut applies)?.is_zero();
            applies = applies & holds;
        }
        if applies.is_false() {
            return Ok((claim, applies, applies));
        }
        let after = claim.value(&scope, &rule.result, typing.terms[0], &mut applies)?;
        Ok((claim, applies, !before.equals(after)))
    }
}

/// The result of a query that affects only profitability, and so is unconstrained.
fn profit(query: Query, name: usize) -> Bits {
    Bits::variable(1, &format!("{query:?}{name}"))
}

impl Claim<'_, 64, 128> {
    fn instantiate(
        &self,
        into: &mut Instance,
        model: &mut Model,
        term: &Term,
        types: &mut impl Iterator<Item = Type>,
    ) -> Value {
        let ty = types.next().expect("each term has a type");
        let value = match *term {
            Term::Literal(number) => return into.constant(ty, number as u64),
            Term::Width => return into.constant(ty, ty.bits().into()),
            Term::Name(name) | Term::Constant(name) if let Some(value) = into.names[name] => return value,
            Term::Name(_) => into.function.create(Op::Param, ty, &[]),
            Term::Constant(name) => into.constant(ty, model.value(self.name(name).value) as u64),
            Term::Apply { op, ref args, .. } => {
                let args: Vec<Value> = args.iter().map(|arg| self.instantiate(into, model, arg, types)).collect();
                into.build(op, ty, &args)
            }
            Term::Query(..) => unreachable!("only a guard has queries"),
        };
        if let Term::Name(name) | Term::Constant(name) | Term::Apply { name: Some(name), .. } = *term {
            let operand = self.name(name);
            let facts =
                if model.holds(operand.is_within_facts()) { operand.facts_in(model) } else { Facts::unknown(ty) };
            into.names[name] = Some(value);
            into.params.insert(value, model.value(operand.value) as u64);
            into.facts.insert(value, facts);
        }
        value
    }

    /// Has the optimizer's own matcher apply the rule to a model. Gives the names' values, and both sides'.
    fn replay(&self, model: &mut Model) -> Option<(Vec<u64>, [u64; 2])> {
        let mut instance = Instance::new();
        let root = self.instantiate(&mut instance, model, &self.rule.pattern, &mut self.typing.terms.iter().copied());
        let inst = instance.function.values[root].clone();
        let result = self.rule.apply(&mut instance, inst.ty, &inst.args)?;
        let names = instance.names.iter().flatten().map(|&value| instance.value_of(value)).collect();
        Some((names, [root, result].map(|value| instance.value_of(value))))
    }
}

/// Values of a rule's constants to prove case by case, because they make its products or shifts trivial for the solver.
/// Also returns the formula that the constants are among those values.
fn cases(rule: &Rule, constants: &[Bits]) -> (Vec<Vec<u64>>, Bits) {
    match (&rule.pattern, constants) {
        (Term::Apply { op: Op::Mul | Op::DivS | Op::DivU | Op::RemS | Op::RemU, .. }, &[factor])
            if !rule.guards.is_empty() =>
        {
            let powers = (0..factor.width()).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
            let values = powers.chain([u64::MAX]);
            (
                values.clone().map(|bits| vec![bits]).collect(),
                Bits::any(values.map(|bits| factor.equals(factor.like(bits)))),
            )
        }
        (Term::Apply { op: Op::Shl | Op::ShrS | Op::ShrU | Op::Rotr, .. }, &[a, b]) => {
            let counts = 0..u64::from(a.width());
            let pairs = counts.clone().flat_map(|first| counts.clone().map(move |second| vec![first, second]));
            (pairs.collect(), a.below(a.like(a.width())) & b.below(b.like(a.width())))
        }
        _ => (Vec::new(), Bits::truth(false)),
    }
}

/// Whether the rule can apply at this typing, if it is right there.
fn prove_at(solver: &mut Solver, rule: &Rule, typing: &Typing, is_narrow: bool) -> Result<bool, String> {
    let mut check = |truth, is_case: bool| match solver.check(truth, &ATTEMPTS[usize::from(!is_case)..]).unwrap() {
        Answer::Never => Ok(None),
        Answer::When(model) => Ok(Some(model)),
        Answer::Unknown => Err(format!("is not decided at {:?}", typing.terms[0])),
    };
    let (claim, applies, differs) = Claim::<64, 128>::state(rule, typing, &[])?;
    let pays = Bits::all((0..NAMES).map(|name| profit(Query::Once, name) & profit(Query::Varies, name)));
    let Some(mut witness) = check(applies & pays, false)? else {
        return check(applies, false)?.map_or(Ok(false), |_| Err("applies only where it cannot pay".to_owned()));
    };
    claim.replay(&mut witness).ok_or("does not apply where its guards hold")?;
    if is_narrow {
        let (claim, applies, differs) = Claim::<8, 16>::state(rule, typing, &[])?;
        check(applies, false)?.ok_or("never applies at the narrow width")?;
        let values: Vec<Bits> = claim.names.iter().flatten().map(|name| name.value).collect();
        // With no facts to range over, trying every value is quicker than z3.
        let found = match values[..] {
            [x, y] if applies.is_true() => (0..1 << 16)
                .map(|both| Box::new(Model::new([(x, both >> 8), (y, both)])))
                .find_map(|mut model| model.holds(differs).then_some(model)),
            _ => check(applies & differs, false)?,
        };
        let Some(mut model) = found else { return Ok(true) };
        let names: Vec<u128> = values.iter().map(|&value| model.value(value)).collect();
        return Err(format!("is wrong at the narrow width where its names are {names:x?}"));
    }
    let (values, covered) = cases(rule, &claim.constants);
    let mut claims =
        values.iter().map(|case| Claim::<64, 128>::state(rule, typing, case)).collect::<Result<Vec<_>, _>>()?;
    if claims.is_empty() || check(applies & !covered, false)?.is_some() {
        claims.push((claim, applies & !covered, differs));
    }
    for (claim, applies, differs) in claims {
        let Some(mut model) = check(applies & differs, !claim.case.is_empty())? else { continue };
        return Err(match claim.replay(&mut model) {
            Some((names, [before, after])) if before != after => {
                format!("is wrong: {before:#x} becomes {after:#x} where its names are {names:x?}")
            }
            _ => "is not proved, though the solver's counterexample does not bear that out".to_owned(),
        });
    }
    Ok(true)
}

fn prove(solver: &mut Solver, text: &'static str) -> Result<(), String> {
    let (rule, is_narrow) = (parse::rule(text)?, NARROW.iter().any(|start| text.starts_with(start)));
    let mut applies = false;
    for typing in all_typings(&rule) {
        applies |= with_fresh_terms(|| prove_at(solver, &rule, &typing, is_narrow))?;
    }
    if applies { Ok(()) } else { Err("can never apply".to_owned()) }
}

#[test]
fn every_rule_is_proved() {
    let (solver, rules) = (&mut Solver::start().unwrap(), shipped_rules());
    for start in NARROW {
        assert_eq!(rules.iter().filter(|rule| rule.starts_with(start)).count(), 1, "{start}");
    }
    let failures: Vec<String> =
        rules.iter().filter_map(|rule| Some(format!("{rule} {}", prove(solver, rule).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn planted_wrong_rules_are_refuted() {
    let solver = &mut Solver::start().unwrap();
    // Each of these is wrong for too few values for random trials to find.
    let subtle = [
        "(eq.i32 (xor x (shr_u x 7)) 0x12345678) => 0",
        "(lt_u.i64 (add x 0x123456789) 0x123456789) if (le_u (umax x) -4886718345) => 0",
        "(mul.i32 x #a) if (eq (popcnt (xor a 0x5a5a0000)) 0) => (shl x 16)",
    ];
    for rule in WRONG_RULES.into_iter().chain(subtle) {
        let outcome = prove(solver, rule);
        assert!(outcome.as_ref().is_err_and(|why| why.starts_with("is wrong: ")), "{rule}: {outcome:?}");
    }
    let narrowed = prove(solver, "(mul.i64 x y) => (pair (mul (low x) (low y)) (mul (high x) (high y)))");
    assert!(narrowed.is_err_and(|why| why.starts_with("is wrong at the narrow width")));
}

#[test]
fn a_rule_that_cannot_apply_or_be_decided_fails() {
    let solver = &mut Solver::start().unwrap();
    for (rule, why) in [
        ("(low (low x)) => x", "can never apply"),
        ("(low x) if (lt_u (umax x) (umin x)) => 0", "can never apply"),
        ("(add x #a) if (eq (and a 1) 2) => x", "can never apply"),
        ("(ne c 0) if (le_u (umax c) 1) => c", "is ill typed"),
        ("(lt_u.i32 (rem_u x y) y) => (ne y 0)", "is not decided"),
    ] {
        let outcome = prove(solver, rule);
        assert!(outcome.as_ref().is_err_and(|error| error.starts_with(why)), "{rule}: {outcome:?}");
    }
}
