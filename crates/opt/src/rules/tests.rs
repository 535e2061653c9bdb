//! Tries each rule alone, at each of its types, on random instances of its pattern. This tests the matcher too.

use fastrand::Rng;
use planish_ir::{Function, Op, Type, Value};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{NAMES, Rewriter, Rule, Rules, Term, parse, rule_lines};
use crate::facts::Facts;
use crate::testing::{boundary_value, evaluate, facts_around, member, signatures};

/// A rule is tried until it has fired often enough, and must fire at least a few times.
const MOST_TRIES: usize = 200_000;
const ENOUGH_FIRINGS: usize = 600;
const FEWEST_FIRINGS: usize = 20;

/// The types of a pattern's terms, in preorder, and of its names.
#[derive(Clone, Debug, Default)]
pub(super) struct Typing {
    pub terms: Vec<Type>,
    pub names: [Option<Type>; NAMES],
}

/// Every way to go on from `typing` with `term` as a `ty`.
fn typings(term: &Term, ty: Type, mut typing: Typing) -> Vec<Typing> {
    typing.terms.push(ty);
    if let Term::Name(name) | Term::Constant(name) | Term::Apply { name: Some(name), .. } = *term
        && *typing.names[name].get_or_insert(ty) != ty
    {
        return Vec::new();
    }
    let Term::Apply { op, operand, args, .. } = term else { return vec![typing] };
    let fits = |(result, types): &(Type, Vec<Type>)| *result == ty && operand.is_none_or(|ty| types.ends_with(&[ty]));
    let with_args = |(_, types): (Type, Vec<Type>)| {
        args.iter().zip(types).fold(vec![typing.clone()], |so_far, (arg, ty)| {
            so_far.into_iter().flat_map(|typing| typings(arg, ty, typing)).collect()
        })
    };
    signatures(*op).into_iter().filter(fits).flat_map(with_args).collect()
}

pub(super) fn all_typings(rule: &Rule) -> Vec<Typing> {
    let types = [Type::I32, Type::I64, Type::F32, Type::F64];
    types.into_iter().flat_map(|ty| typings(&rule.pattern, ty, Typing::default())).collect()
}

/// An expression that has a pattern's shape, with a value for each variable and facts that hold.
pub(super) struct Instance {
    pub function: Function,
    pub names: [Option<Value>; NAMES],
    pub params: FxHashMap<Value, u64>,
    pub facts: FxHashMap<Value, Facts>,
}

impl Instance {
    pub fn new() -> Instance {
        let (params, facts) = Default::default();
        Instance { function: Function::new(&[]), names: [None; NAMES], params, facts }
    }

    fn make(&mut self, rng: &mut Rng, term: &Term, types: &mut impl Iterator<Item = Type>) -> Value {
        let ty = types.next().expect("each term has a type");
        match *term {
            Term::Literal(number) => self.constant(ty, number as u64),
            Term::Width => self.constant(ty, ty.bits().into()),
            Term::Name(name) | Term::Constant(name) if let Some(value) = self.names[name] => value,
            Term::Name(name) if rng.u32(..8) != 0 => {
                let (param, bits) = (self.function.create(Op::Param, ty, &[]), boundary_value(rng, ty));
                let facts = if ty.is_int() { facts_around(rng, ty, bits) } else { Facts::unknown(ty) };
                self.params.insert(param, member(rng, facts, ty, bits));
                self.facts.insert(param, facts);
                *self.names[name].insert(param)
            }
            Term::Name(name) | Term::Constant(name) => {
                let constant = self.constant(ty, boundary_value(rng, ty));
                *self.names[name].insert(constant)
            }
            Term::Apply { op, name, ref args, .. } => {
                let mut args: Vec<Value> = args.iter().map(|arg| self.make(rng, arg, types)).collect();
                if op.is_commutative() && rng.bool() {
                    args.reverse();
                }
                let value = self.build(op, ty, &args);
                self.facts.insert(value, facts_around(rng, ty, self.value_of(value)));
                name.map_or(value, |name| *self.names[name].insert(value))
            }
            Term::Query(..) => unreachable!("only a guard has queries"),
        }
    }

    pub fn value_of(&self, value: Value) -> u64 {
        evaluate(&self.function, &self.params, value)
    }
}

impl Rewriter for Instance {
    fn function(&self) -> &Function {
        &self.function
    }

    fn facts(&self, value: Value) -> Facts {
        let exactly = |bits| Facts::exactly(self.function.ty(value), bits);
        self.function.as_constant(value).map_or_else(|| self.facts[&value], exactly)
    }

    fn is_used_once(&self, _: Value) -> bool {
        true
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    fn build(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.function.create(op, ty, args)
    }
}

/// How often the rule fires at one typing, if it is right each time.
fn firings(rule: &Rule, typing: &Typing) -> Result<usize, String> {
    let (rng, mut fired) = (&mut Rng::with_seed(1), 0);
    for _ in 0..MOST_TRIES {
        let mut instance = Instance::new();
        let root = instance.make(rng, &rule.pattern, &mut typing.terms.iter().copied());
        let inst = instance.function.values[root].clone();
        let Some(result) = rule.apply(&mut instance, inst.ty, &inst.args) else { continue };
        let [before, after] = [root, result].map(|value| (instance.function.ty(value), instance.value_of(value)));
        if before != after {
            let names: Vec<u64> = instance.names.iter().flatten().map(|&value| instance.value_of(value)).collect();
            return Err(format!("is wrong: {before:x?} becomes {after:x?} where its names are {names:x?}"));
        }
        fired += 1;
        if fired == ENOUGH_FIRINGS {
            break;
        }
    }
    Ok(fired)
}

fn check(text: &'static str) -> Result<(), String> {
    let rule = parse::rule(text)?;
    let counts =
        all_typings(&rule).iter().map(|typing| firings(&rule, typing)).collect::<Result<Vec<usize>, String>>()?;
    // A guard that asks for one type rules the others out.
    let needed = if text.contains("(is_i32 ") { 1 } else { counts.len().max(1) };
    if counts.iter().filter(|&&count| count >= FEWEST_FIRINGS).count() < needed {
        return Err(format!("hardly fires: {counts:?} times at its types"));
    }
    Ok(())
}

/// The rules of every crate, so that a back end's are covered with no change here.
pub(super) fn shipped_rules() -> Vec<&'static str> {
    let crates = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
    let folders = crates.map(|entry| entry.unwrap().path().join("rules")).filter(|folder| folder.exists());
    let files = folders.flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let texts = files.map(|file| &*std::fs::read_to_string(file.unwrap().path()).unwrap().leak());
    let rules: Vec<&str> = texts.flat_map(rule_lines).collect();
    assert!(rules.len() > 150, "only {} rules were found", rules.len());
    rules
}

#[test]
fn every_rule_fires_and_keeps_the_value() {
    let rules = shipped_rules();
    let failures: Vec<String> =
        rules.par_iter().filter_map(|rule| Some(format!("{rule} {}", check(rule).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

pub(super) const WRONG_RULES: [&str; 10] = [
    "(sub x y) => (sub y x)",
    "(shl (shl x #a) #b) if (lt_u (or a b) width) => (shl x (add a b))",
    "(div_s x #a) if (eq (popcnt a) 1) (lt_s 1 a) => (shr_s x (ctz a))",
    "(rem_u x y) if (le_u (umax x) (umin y)) => x",
    "(extend8 x) if (le_s -128 (smin x)) (le_s (smax x) 128) => x",
    "(lt_s (add x 1) x) => 0",
    "(le_u.i64 x #a) => (lt_u x (add a 1))",
    "(shr_s (shl x 24) 24) => (extend8 x)",
    "(shl_sat x y) if (le_u 32 (umin y)) => 0",
    "(eq (flt x y) 0) => (fle y x)",
];

#[test]
fn planted_wrong_rules_are_caught() {
    for rule in WRONG_RULES.into_iter().chain(["(ne c 0) if (le_u (umax c) 1) => c"]) {
        assert!(check(rule).is_err_and(|why| why.starts_with("is wrong")), "{rule}: {:?}", check(rule));
    }
}

#[test]
fn a_rule_that_cannot_fire_is_caught() {
    for rule in ["(low (low x)) => x", "(low x) if (lt_u (umax x) (umin x)) => 0"] {
        assert!(check(rule).is_err_and(|why| why.starts_with("hardly fires")), "{rule}");
    }
}

#[test]
fn malformed_rules_are_refused() {
    for (text, why) in [
        ("(add x 0)", "expected `if` or `=>`"),
        ("(add x 0) (eq 1 1) => x", "expected `if` or `=>`"),
        ("(add x 0) =>", "expected a word"),
        ("(add x 0", "expected a word"),
        ("(add x 0) if (eq 1 1)", "expected a word"),
        ("(add x 0) => x x", "text after the result"),
        ("(add x 0) => y", "the pattern does not bind `y`"),
        ("(add x #a) if (eq b 0) => x", "the pattern does not bind `b`"),
        ("(add x) => x", "no operation `add` of 1 arguments"),
        ("(plus x 0) => x", "no operation `plus`"),
        ("(add x 0) => (umax x)", "no operation `umax`"),
        ("(add.i16 x 0) => x", "unknown type"),
        ("(add (add a (add b c)) (add (add d e) (add f g))) => a", "too many names"),
        ("x => x", "no operation to match"),
        ("(add x y) if (eq y 0) => x", "a guard can only ask about `y`"),
        ("(add x 0) if => x", "expected a guard"),
        ("(add x 0xffffffffffffffffff) => x", "is no number"),
    ] {
        let error = Rules::parse(text).err();
        assert!(error.as_ref().is_some_and(|error| error.contains(why) && error.ends_with(text)), "{text}: {error:?}");
    }
}
