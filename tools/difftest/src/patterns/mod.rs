//! Structured programs in the shapes that the optimizer works on, with every bound close to its edge.
//!
//! All functions take the same parameters: the pointers `$p` and `$q`, the count `$n`, and the values `$x` and `$w`.
//! A loop need not end for all arguments, since only calls that end in the interpreter are made.

mod accesses;
mod arguments;
mod bounded;
mod expressions;
mod firmware;
mod loops;
mod relays;
mod shuffles;
mod simd;
mod statements;
mod storage;

use anyhow::Result;
use fastrand::Rng;

use crate::Program;
use expressions::Int;
use loops::Counter;

pub const FUEL: u64 = 100_000;

const PAGE: i64 = 1 << 16;
const PARAMETERS: &str = "(param $p i32) (param $q i32) (param $n i32) (param $x i32) (param $w i64)";
/// The bytes at each end of memory that do not start as zeros.
const DATA_BYTES: i64 = 384;
const GLOBALS: usize = 3;

/// What a function may know of its module.
struct ModuleShape {
    /// The first size of each memory.
    bytes: i64,
    page_bytes: i64,
    /// The type of each memory's addresses.
    memories: Vec<Int>,
    has_vectors: bool,
    /// A module with none makes no tail call.
    relays: Vec<relays::Signature>,
    grows: bool,
    /// How many private functions there are to call, so far.
    helpers: usize,
    table_length: usize,
    /// About one random choice in this many is allowed to cause a trap.
    trap_odds: u32,
}

/// Writes one function.
struct Writer<'a> {
    rng: &'a mut Rng,
    module: &'a ModuleShape,
    /// How many variables there are of each [`Int`].
    variables: [usize; 2],
    vectors: usize,
    /// Declarations of the other locals.
    locals: String,
    fresh: usize,
    /// Those of the enclosing loops.
    counters: Vec<Counter>,
    /// The labels that a branch may leave to.
    exits: Vec<String>,
    /// Locals that hold an address which is likely to be in memory.
    pointers: Vec<String>,
}

pub fn generate(rng: &mut Rng) -> Result<Program> {
    let pages = if rng.u8(..40) == 0 { 17 } else { [1, 1, 1, 1, 1, 1, 2, 3][rng.usize(..8)] };
    let memory_count = [1, 1, 1, 1, 1, 1, 2, 3][rng.usize(..8)];
    let (bytes, page_bytes) = match rng.u8(..4) {
        0 => ([4096, 8192, 8191, 10_003][rng.usize(..4)], 1),
        // Every memory is hashed after each call.
        _ if memory_count > 1 => (PAGE, PAGE),
        _ => (pages * PAGE, PAGE),
    };
    let has_vectors = rng.bool();
    let mut module = ModuleShape {
        bytes,
        page_bytes,
        memories: (0..memory_count).map(|_| if rng.u8(..4) == 0 { Int::I64 } else { Int::I32 }).collect(),
        has_vectors,
        relays: if rng.u8(..4) == 0 { relays::signatures(rng, has_vectors) } else { Vec::new() },
        grows: rng.u8(..4) == 0,
        helpers: 0,
        table_length: 0,
        trap_odds: [4, 10, 30][rng.usize(..3)],
    };
    let mut text = format!("(module\n{}", storage::declare(rng, &module));
    let helpers = rng.usize(..5);
    for index in 0..helpers {
        let body = Writer::function(rng, &module, Some(index));
        text += &format!("  (func $f{index} (type $helper) {PARAMETERS} (result i32)\n{body})\n");
        module.helpers += 1;
    }
    if helpers > 0 && rng.bool() {
        module.table_length = rng.usize(1..=8);
        text += &table(rng, &module);
    }
    let exports: Vec<String> = (0..rng.usize(2..=4)).map(|index| format!("e{index}")).collect();
    for name in &exports {
        let body = Writer::function(rng, &module, None);
        text += &format!("  (func (export {name:?}) {PARAMETERS} (result i32)\n{body})\n");
    }
    if !module.relays.is_empty() {
        text += &relays::functions(rng, &module.relays);
    }
    text += ")\n";
    let wasm = planish::tooling::to_binary(text.as_bytes())?.into_owned();
    Ok(Program { calls: arguments::choose(rng, &wasm, &exports, module.bytes)?, text, wasm })
}

/// A table that never changes. A few of its elements are null or of the wrong type.
fn table(rng: &mut Rng, module: &ModuleShape) -> String {
    let element = |_| match rng.u32(..2 * module.trap_odds) {
        0 => " (ref.null func)".to_owned(),
        1 => " (ref.func $observe)".to_owned(),
        _ => format!(" (ref.func $f{})", rng.usize(..module.helpers)),
    };
    format!("  (table funcref (elem{}))\n", (0..module.table_length).map(element).collect::<String>())
}

impl Writer<'_> {
    /// The locals and the body of a private function with this index, or of an export.
    fn function(rng: &mut Rng, module: &ModuleShape, helper: Option<usize>) -> String {
        let crowded = rng.u8(..6) == 0;
        let variables = if crowded { [rng.usize(6..16), rng.usize(1..6)] } else { [rng.usize(1..4), 1] };
        // The largest count exceeds every target's vector registers, which forces spills.
        let most_vectors = if crowded { [8, 20, 36][rng.usize(..3)] } else { 3 };
        let vectors = if module.has_vectors { rng.usize(most_vectors / 2..=most_vectors) } else { 0 };
        let mut writer = Writer {
            rng,
            module,
            variables,
            vectors,
            locals: String::new(),
            fresh: 0,
            counters: Vec::new(),
            exits: Vec::new(),
            pointers: vec!["$p".to_owned(), "$q".to_owned()],
        };
        let mut body = String::new();
        let mut result = "(i32.const 0)".to_owned();
        if module.has_vectors {
            let (start, sum) = writer.vector_variables();
            let local = writer.local("sum", Int::I64);
            body = start;
            result = format!("(block (result i32) (local.set {local} {sum}) {})", Int::I64.folded(&get(&local)));
        }
        for ty in [Int::I32, Int::I64] {
            for index in 0..variables[ty as usize] {
                let name = format!("${ty}_{index}");
                writer.locals += &format!(" (local {name} {ty})");
                if crowded || writer.rng.bool() {
                    body += &format!("    (local.set {name} {})\n", writer.expression(ty, 1));
                }
                if crowded || writer.one_in(2) || (ty, index) == (Int::I32, 0) {
                    result = format!("(i32.add (i32.mul {result} (i32.const 31)) {})", ty.folded(&get(&name)));
                }
            }
        }
        let length = if helper.is_some() { writer.rng.usize(..3) } else { writer.rng.usize(1..=4) };
        let work = |writer: &mut Writer| {
            let recursion = helper.filter(|_| writer.one_in(10)).map(|index| writer.recursion(index));
            writer.statements(length, 2) + &recursion.unwrap_or_default()
        };
        body += &if writer.one_in(4) { writer.in_frame(work) } else { work(&mut writer) };
        let result = if helper.is_some() && writer.one_in(3) { writer.bounded(1).text } else { result };
        format!("   {}\n{body}    {result}", writer.locals)
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    fn dares(&mut self) -> bool {
        self.one_in(self.module.trap_odds)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn name(&mut self, stem: &str) -> String {
        self.fresh += 1;
        format!("${stem}{}", self.fresh)
    }

    fn local(&mut self, stem: &str, ty: Int) -> String {
        let name = self.name(stem);
        self.locals += &format!(" (local {name} {ty})");
        name
    }
}

fn get(local: &str) -> String {
    format!("(local.get {local})")
}

/// An i32, which wraps.
fn word(value: i64) -> String {
    Int::I32.constant(value)
}

fn plus(value: &str, constant: i64) -> String {
    if constant == 0 { value.to_owned() } else { format!("(i32.add {value} {})", word(constant)) }
}

fn times(value: &str, factor: i64) -> String {
    match factor {
        1 => value.to_owned(),
        2.. if factor.count_ones() == 1 => format!("(i32.shl {value} {})", word(factor.ilog2().into())),
        _ => format!("(i32.mul {value} {})", word(factor)),
    }
}
