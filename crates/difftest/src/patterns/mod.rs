//! Structured programs in the shapes that the optimizer works on, with every bound close to its edge.
//!
//! All functions take the same parameters: the pointers `$p` and `$q`, the count `$n`, and the values `$x` and `$w`.
//! A loop need not end for all arguments, since only calls that end in the interpreter are made.

mod accesses;
mod arguments;
mod bounded;
mod expressions;
mod loops;
mod statements;

use anyhow::Result;
use fastrand::Rng;

use crate::{AFTER_EACH_CALL, Program};
use expressions::Int;
use loops::Counter;

pub const FUEL: u64 = 100_000;

const PAGE: i64 = 1 << 16;
const PARAMETERS: &str = "(param $p i32) (param $q i32) (param $n i32) (param $x i32) (param $w i64)";
/// The bytes at each end of memory that do not start as zeros.
const DATA_BYTES: i64 = 384;
const GLOBALS: usize = 3;

/// What a function may know of its module.
struct Setting {
    /// The memory's first size.
    bytes: i64,
    grows: bool,
    /// How many private functions there are to call, so far.
    helpers: usize,
    table_length: usize,
    /// One choice in this many is likely to trap.
    caution: u32,
}

/// Writes one function.
struct Writer<'a> {
    rng: &'a mut Rng,
    setting: &'a Setting,
    /// How many variables there are of each [`Int`].
    variables: [usize; 2],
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
    let mut setting = Setting {
        bytes: pages * PAGE,
        grows: rng.u8(..4) == 0,
        helpers: 0,
        table_length: 0,
        caution: [4, 10, 30][rng.usize(..3)],
    };
    let mut text = format!("(module\n{}", storage(rng, &setting));
    let helpers = rng.usize(..5);
    for index in 0..helpers {
        let body = Writer::function(rng, &setting, Some(index));
        text += &format!("  (func $f{index} (type $helper) {PARAMETERS} (result i32)\n{body})\n");
        setting.helpers += 1;
    }
    if helpers > 0 && rng.bool() {
        setting.table_length = rng.usize(1..=8);
        text += &table(rng, &setting);
    }
    let exports: Vec<String> = (0..rng.usize(2..=4)).map(|index| format!("e{index}")).collect();
    for name in &exports {
        let body = Writer::function(rng, &setting, None);
        text += &format!("  (func (export {name:?}) {PARAMETERS} (result i32)\n{body})\n");
    }
    text += ")\n";
    let wasm = planish::to_binary(text.as_bytes())?.into_owned();
    Ok(Program { calls: arguments::choose(rng, &wasm, &exports, setting.bytes)?, text, wasm })
}

/// The memory and the globals.
fn storage(rng: &mut Rng, setting: &Setting) -> String {
    let pages = setting.bytes / PAGE;
    let export = if rng.u8(..4) == 0 { " (export \"memory\")" } else { "" };
    let mut text = format!("  (memory{export} {pages} {})\n", pages + i64::from(setting.grows));
    for start in [0, setting.bytes - DATA_BYTES] {
        let byte = |_| format!("\\{:02x}", [0, 0x7f, 0x80, 0xff, rng.u8(..16), rng.u8(..), rng.u8(..)][rng.usize(..7)]);
        text += &format!("  (data (i32.const {start}) \"{}\")\n", (0..DATA_BYTES).map(byte).collect::<String>());
    }
    let stack = [64, 256, 4096, 4096, setting.bytes, setting.bytes][rng.usize(..6)];
    text += &format!("  (global $sp (mut i32) (i32.const {stack}))\n  (global $wide (mut i64) (i64.const -1))\n");
    text.extend((0..GLOBALS).map(|index| format!("  (global $g{index} (mut i32) (i32.const {index}))\n")));
    let reads: String = (0..GLOBALS).map(|index| format!(" (global.get $g{index})")).collect();
    // Otherwise each trap leaves its frames on the stack for good.
    let reset = if rng.u8(..4) == 0 { format!(" (global.set $sp (i32.const {stack}))") } else { String::new() };
    text + &format!(
        "  (type $helper (func (param i32 i32 i32 i32 i64) (result i32)))\n  (func $observe (export {AFTER_EACH_CALL:?}) \
         (result i32 i64{})\n    (global.get $sp) (global.get $wide){reads}{reset})\n",
        " i32".repeat(GLOBALS)
    )
}

/// A table that never changes. A few of its elements are null or of the wrong type.
fn table(rng: &mut Rng, setting: &Setting) -> String {
    let element = |_| match rng.u32(..2 * setting.caution) {
        0 => " (ref.null func)".to_owned(),
        1 => " (ref.func $observe)".to_owned(),
        _ => format!(" (ref.func $f{})", rng.usize(..setting.helpers)),
    };
    format!("  (table funcref (elem{}))\n", (0..setting.table_length).map(element).collect::<String>())
}

impl Writer<'_> {
    /// The locals and the body of a private function with this index, or of an export.
    fn function(rng: &mut Rng, setting: &Setting, helper: Option<usize>) -> String {
        let crowded = rng.u8(..6) == 0;
        let variables = if crowded { [rng.usize(6..16), rng.usize(1..6)] } else { [rng.usize(1..4), 1] };
        let mut writer = Writer {
            rng,
            setting,
            variables,
            locals: String::new(),
            fresh: 0,
            counters: Vec::new(),
            exits: Vec::new(),
            pointers: vec!["$p".to_owned(), "$q".to_owned()],
        };
        let mut body = String::new();
        let mut result = "(i32.const 0)".to_owned();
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
        self.one_in(self.setting.caution)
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
