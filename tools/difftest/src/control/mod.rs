//! Modules that call through typed references, and that throw and catch in both forms of exceptions.
//!
//! Each call and each trip of a loop takes from a budget, and a function that finds none left returns at once.

mod body;
mod handlers;

use std::fmt::{self, Write};

use anyhow::Result;
use fastrand::Rng;
use planish_run::Value;

use self::body::Body;
use crate::{AFTER_EACH_CALL, Call, Program};

const BUDGET: u32 = 20;
/// A frame holds at most one exnref for each local and each open handler, and the globals and the table hold a few more.
pub const EXNREFS: u32 = (BUDGET + 1) * (body::LOCALS + body::MOST_NESTING) + 8;
const CALLS_PER_EXPORT: usize = 8;
/// The elements of each table but `$all`.
const ELEMENTS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ty {
    I32,
    I64,
    F64,
    Exn,
    /// A nullable reference to the root of this family.
    Func(usize),
}

/// Function types with the same parameters and results: a root, and perhaps subtypes of it.
struct Family {
    params: Vec<Ty>,
    results: Vec<Ty>,
    /// For each type, the position of its supertype. The first is the root, and has none.
    supertypes: Vec<Option<usize>>,
}

#[derive(Clone, Copy)]
struct Function {
    family: usize,
    member: usize,
}

/// All that a body can name.
struct Shape {
    /// The first is that of the exports.
    families: Vec<Family>,
    functions: Vec<Function>,
    tags: Vec<Vec<Ty>>,
    /// Whether bodies use `try_table`, and whether they use `try`.
    has_exnrefs: bool,
    has_legacy: bool,
    has_tail_calls: bool,
}

impl Ty {
    /// What the names of its locals, its global and its table start with.
    fn stem(self) -> String {
        match self {
            Ty::Func(family) => format!("$ref{family}"),
            _ => format!("${self}"),
        }
    }

    fn zero(self) -> String {
        match self {
            Ty::I32 | Ty::I64 | Ty::F64 => format!("({self}.const 0)"),
            Ty::Exn => "(ref.null exn)".to_owned(),
            Ty::Func(family) => format!("(ref.null $t{family}_0)"),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Ty::I32 => f.write_str("i32"),
            Ty::I64 => f.write_str("i64"),
            Ty::F64 => f.write_str("f64"),
            Ty::Exn => f.write_str("exnref"),
            Ty::Func(family) => write!(f, "(ref null $t{family}_0)"),
        }
    }
}

fn list(keyword: &str, types: &[Ty]) -> String {
    format!("({keyword}{})", String::from_iter(types.iter().map(|ty| format!(" {ty}"))))
}

impl Shape {
    fn new(rng: &mut Rng) -> Shape {
        let (has_exnrefs, has_legacy) = [(false, false), (true, false), (false, true), (true, true)][rng.usize(..4)];
        let values = |rng: &mut Rng, most: usize, families: usize| {
            let value = |rng: &mut Rng| match rng.u8(..10) {
                0 | 1 => Ty::Func(rng.usize(..families)),
                2 if has_exnrefs => Ty::Exn,
                3 => Ty::F64,
                4..=6 => Ty::I64,
                _ => Ty::I32,
            };
            Vec::from_iter((0..rng.usize(..=most)).map(|_| value(rng)))
        };
        let (params, results) = (vec![Ty::I32, Ty::I32, Ty::I64], vec![Ty::I32, Ty::I64]);
        let mut families = vec![Family { params, results, supertypes: vec![None] }];
        for family in 1..rng.usize(2..=5) {
            let most = [2, 4, 10][rng.usize(..3)];
            let params = values(rng, most, family + 1);
            // A tail call needs the same results.
            let results =
                if rng.bool() { families[rng.usize(..family)].results.clone() } else { values(rng, 3, family + 1) };
            let subtypes = if rng.bool() { rng.usize(1..=3) } else { 0 };
            let supertypes = (0..=subtypes).map(|member| (member > 0).then(|| rng.usize(..member))).collect();
            families.push(Family { params, results, supertypes });
        }
        let function = |index: usize| {
            let family = if index < 2 { 0 } else { rng.usize(..families.len()) };
            Function { family, member: rng.usize(..families[family].supertypes.len()) }
        };
        let functions = (0..12).map(function).collect::<Vec<_>>()[..rng.usize(4..=12)].to_vec();
        let tags = if has_exnrefs || has_legacy { rng.usize(1..=3) } else { 0 };
        let mut tags = Vec::from_iter((0..tags).map(|_| values(rng, 4, families.len())));
        // A chain of exceptions that hold each other would have no bound.
        tags.iter_mut().for_each(|tag| tag.retain(|&ty| ty != Ty::Exn));
        Shape { families, functions, tags, has_exnrefs, has_legacy, has_tail_calls: rng.bool() }
    }

    /// The types that have locals and a global.
    fn types(&self) -> Vec<Ty> {
        let references = (0..self.families.len()).map(Ty::Func).chain(self.has_exnrefs.then_some(Ty::Exn));
        [Ty::I32, Ty::I64, Ty::F64].into_iter().chain(references).collect()
    }

    /// The functions whose type is this one, or a subtype of it.
    fn functions_of(&self, wanted: Function) -> Vec<usize> {
        let supertypes = &self.families[wanted.family].supertypes;
        let suits = |it: &Function| {
            it.family == wanted.family
                && std::iter::successors(Some(it.member), |&it| supertypes[it]).any(|it| it == wanted.member)
        };
        (0..self.functions.len()).filter(|&index| suits(&self.functions[index])).collect()
    }

    fn write_types(&self, rng: &mut Rng, out: &mut String) -> fmt::Result {
        for (index, Family { params, results, supertypes }) in self.families.iter().enumerate() {
            let (signature, mut types) =
                (format!("(func {} {})", list("param", params), list("result", results)), String::new());
            for (member, supertype) in supertypes.iter().enumerate() {
                let ty = match supertype {
                    None if supertypes.len() == 1 => signature.clone(),
                    None => format!("(sub {signature})"),
                    Some(supertype) => format!("(sub $t{index}_{supertype} {signature})"),
                };
                write!(types, " (type $t{index}_{member} {ty})")?;
            }
            if rng.u8(..3) == 0 { writeln!(out, "  (rec{types})")? } else { writeln!(out, " {types}")? }
        }
        Ok(())
    }

    fn write_state(&self, rng: &mut Rng, out: &mut String) -> fmt::Result {
        let (count, exported) = (self.functions.len(), if rng.u8(..3) == 0 { "(export \"all\")" } else { "" });
        writeln!(out, "  (memory (export \"memory\") 1 1)\n  (global $budget (mut i32) (i32.const {BUDGET}))")?;
        writeln!(out, "  (table $all {exported} {count} {count} (ref func) (ref.func $f0))")?;
        let others = String::from_iter((1..count).map(|index| format!(" (ref.func $f{index})")));
        writeln!(out, "  (elem (table $all) (i32.const 1) (ref func){others})")?;
        for ty in self.types() {
            let functions =
                if let Ty::Func(family) = ty { self.functions_of(Function { family, member: 0 }) } else { vec![] };
            let first = rng.choice(functions).map_or(ty.zero(), |function| format!("(ref.func $f{function})"));
            writeln!(out, "  (global {} (mut {ty}) {first})", ty.stem())?;
            if let Ty::Func(_) | Ty::Exn = ty {
                writeln!(out, "  (table {} {ELEMENTS} {ELEMENTS} {ty} {first})", ty.stem())?;
            }
        }
        for (index, tag) in self.tags.iter().enumerate() {
            writeln!(out, "  (type $tag{index} (func {})) (tag $tag{index} (type $tag{index}))", list("param", tag))?;
        }
        writeln!(
            out,
            "  (func (export {AFTER_EACH_CALL:?}) (result i32 i32 i64 i64)\n    (global.get $budget) (global.get $i32) (global.get $i64) \
             (i64.reinterpret_f64 (global.get $f64)) (global.set $budget (i32.const {BUDGET})))"
        )
    }
}

pub fn generate(rng: &mut Rng) -> Result<Program> {
    let (shape, mut text, mut calls) = (Shape::new(rng), "(module\n".to_owned(), Vec::new());
    shape.write_types(rng, &mut text)?;
    shape.write_state(rng, &mut text)?;
    for (index, function) in shape.functions.iter().enumerate() {
        text += &Body::function(&shape, rng, index);
        if function.family == 0 {
            writeln!(text, "  (export \"f{index}\" (func $f{index}))")?;
            for _ in 0..CALLS_PER_EXPORT {
                let arguments = vec![Value::I32(rng.i32(0..8)), Value::I32(rng.i32(..)), Value::I64(rng.i64(..))];
                calls.push(Call { export: format!("f{index}"), arguments });
            }
        }
    }
    text += ")\n";
    rng.shuffle(&mut calls);
    Ok(Program { wasm: wat::parse_str(&text)?, text, calls })
}
