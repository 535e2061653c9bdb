//! A module's memories and globals, and the function that shows them.

use fastrand::Rng;

use super::expressions::Int;
use super::{DATA_BYTES, GLOBALS, ModuleShape};
use crate::{AFTER_EACH_CALL, vectors};

/// The export that does to the state what [`AFTER_EACH_CALL`] does, and has the same type in every module.
pub const RENEW: &str = "renew";

pub fn declare(rng: &mut Rng, module: &ModuleShape) -> String {
    let mut text: String = (0..module.memories.len()).map(|index| memory(rng, module, index)).collect();
    let stack = [64, 256, 4096, 4096, module.bytes, module.bytes][rng.usize(..6)];
    text += &format!("  (global $sp (mut i32) {})\n", constant(rng, Int::I32, stack));
    text += &format!("  (global $wide (mut i64) {})\n", constant(rng, Int::I64, -1));
    text.extend((0..GLOBALS).map(|index| format!("  (global $g{index} (mut i32) (i32.const {index}))\n")));
    let mut results = format!("i32 i64{}", " i32".repeat(GLOBALS));
    let mut reads = "(global.get $sp) (global.get $wide)".to_owned();
    reads.extend((0..GLOBALS).map(|index| format!(" (global.get $g{index})")));
    if module.has_vectors {
        text += &format!("  (global $vector (mut v128) {})\n", vectors::constant(vectors::edge(rng)));
        results += " v128";
        reads += " (global.get $vector)";
    }
    // Otherwise each trap leaves its frames on the stack for good.
    let reset = if rng.u8(..4) == 0 { format!(" (global.set $sp (i32.const {stack}))") } else { String::new() };
    text + &format!(
        "  (type $helper (func (param i32 i32 i32 i32 i64) (result i32)))
  (func (export {RENEW:?}){reset})
  (func $observe (export {AFTER_EACH_CALL:?}) (result {results})\n    {reads}{reset})\n"
    )
}

fn memory(rng: &mut Rng, module: &ModuleShape, index: usize) -> String {
    let (ty, page_bytes) = (module.memories[index], module.page_bytes);
    let pages = module.bytes / page_bytes;
    let most = pages + i64::from(module.grows) * if page_bytes == 1 { 5 } else { 1 };
    let export = if rng.u8(..4) == 0 { format!(" (export \"memory{index}\")") } else { String::new() };
    let page_size = if page_bytes == 1 { " (pagesize 1)" } else { "" };
    let mut text = format!("  (memory $m{index}{export} {ty} {pages} {most}{page_size})\n");
    for start in [0, module.bytes - DATA_BYTES] {
        let start = constant(rng, ty, start);
        let byte = |_| format!("\\{:02x}", [0, 0x7f, 0x80, 0xff, rng.u8(..16), rng.u8(..), rng.u8(..)][rng.usize(..7)]);
        let bytes: String = (0..DATA_BYTES).map(byte).collect();
        text += &format!("  (data (memory $m{index}) (offset {start}) \"{bytes}\")\n");
    }
    text
}

/// A constant expression, which may get to its value by arithmetic that wraps.
fn constant(rng: &mut Rng, ty: Int, value: i64) -> String {
    if rng.u8(..6) > 0 {
        return ty.constant(value);
    }
    let (a, b) = (rng.i64(..), rng.i64(..));
    let product = format!("({ty}.mul {} {})", ty.constant(a), ty.constant(b));
    match rng.bool() {
        true => format!("({ty}.add {product} {})", ty.constant(value.wrapping_sub(a.wrapping_mul(b)))),
        false => format!("({ty}.sub {} {product})", ty.constant(value.wrapping_add(a.wrapping_mul(b)))),
    }
}
