//! Makes a program of each family of variants, to be compared with the interpreter.

use anyhow::Result;
use fastrand::Rng;
use planish_run::Value;

use super::idioms::{Direction, LOCALS};
use super::variants::{Family, Variant, kinds};
use crate::{Call, Program};

pub const FUEL: u64 = 1_000_000;

const END: i64 = 1 << 16;
const RESULTS: i64 = 0x4000;

/// The seed chooses the family, so that any run of as many seeds as there are [`kinds`] has them all.
pub fn generate(rng: &mut Rng) -> Result<Program> {
    let kinds = kinds();
    let (family, direction) = kinds[(rng.get_seed() % kinds.len() as u64) as usize];
    let variants = family.variants(direction, rng);
    let inputs = inputs(family, direction, rng);
    let mut text = String::new();
    for (start, bytes) in [(0, &inputs[..]), (END - 16, &inputs[inputs.len() / 8 * 4..][..16])] {
        let bytes: String = bytes.iter().map(|byte| format!("\\{byte:02x}")).collect();
        text += &format!("  (data ({}.const {start}) \"{bytes}\")\n", family.addressing().ty());
    }
    let mut calls = Vec::new();
    match family {
        Family::Groups { is_memory64 } => {
            for Variant { name, .. } in &variants {
                let arguments = group_arguments(direction, is_memory64, inputs.len() as i64, rng);
                calls.extend(arguments.into_iter().map(|arguments| Call { export: name.clone(), arguments }));
            }
        }
        Family::OperandOrders | Family::ChangedConstants | Family::OtherUsers => {
            text += &sweep(direction, inputs.len());
            let call = |at: usize| Call { export: "sweep".to_owned(), arguments: vec![Value::I32(at as i32 + 2)] };
            calls.extend((0..variants.len()).map(call));
        }
    }
    let text = module(family, &variants, &text);
    Ok(Program { wasm: planish::tooling::to_binary(text.as_bytes())?.into_owned(), text, calls })
}

/// The table holds two functions with effects, and then the variants. It is exported, so that calls stay calls.
pub fn module(family: Family, variants: &[Variant], rest: &str) -> String {
    let ty = family.addressing().ty();
    let function = |(at, Variant { name, statements, .. }): (usize, &Variant)| {
        let export = if matches!(family, Family::Groups { .. }) {
            format!("(export {name:?})")
        } else {
            format!("(; {name} ;)")
        };
        format!(
            "  (func $variant{} {export} (param $from {ty}) (param $to {ty}) (param $flag i32)\n    {LOCALS}\n{statements}  )\n",
            at + 2
        )
    };
    let functions: String = variants.iter().enumerate().map(function).collect();
    let elements: String = (0..variants.len()).map(|at| format!(" $variant{}", at + 2)).collect();
    format!(
        "(module (memory {ty} 1 1)
  (global $noted (export \"noted\") (mut i32) (i32.const 0))
  (table (export \"table\") funcref (elem $note $peek{elements}))
  (func $note (param i32) (global.set $noted (i32.add (i32.mul (global.get $noted) (i32.const 31)) (local.get 0))))
  (func $peek (param {ty}) (call $note (i32.load offset=2 (local.get 0))))
{functions}{rest})\n"
    )
}

/// Applies the variant at a place in the table to each input. A widened NaN, whose bits are open, becomes -1.
fn sweep(direction: Direction, bytes: usize) -> String {
    let (from_bytes, _) = direction.widths();
    let settle = match direction {
        Direction::Narrow => "",
        Direction::Widen => {
            "(v128.store (local.get $to) (v128.or (local.tee $v (v128.load (local.get $to))) (f32x4.ne (local.get $v) (local.get $v))))"
        }
    };
    format!(
        "  (func (export \"sweep\") (param $variant i32) (local $from i32) (local $to i32) (local $v v128)
    (local.set $to (i32.const {RESULTS}))
    (loop $input
      (call_indirect (param i32 i32 i32) (local.get $from) (local.get $to) (i32.const 0) (local.get $variant))
      {settle}
      (local.set $to (i32.add (local.get $to) (i32.const 16)))
      (br_if $input (i32.lt_u (local.tee $from (i32.add (local.get $from) (i32.const {from_bytes}))) (i32.const {bytes})))))\n"
    )
}

/// Inputs that never expose NaN bits which the standard leaves open. If a near miss may expose part of a NaN, the only
/// NaNs are canonical. If it may expose all the bits, there are no NaNs.
fn inputs(family: Family, direction: Direction, rng: &mut Rng) -> Vec<u8> {
    let mut words: Vec<u32> = Vec::new();
    match direction {
        Direction::Narrow => {
            for exponent in (100..=144).chain([0, 254]) {
                let fractions = [0, 1, 0x1000, 0x1001, 0x3000, 0x7f_f000, rng.u32(..1 << 23)];
                words.extend(fractions.map(|fraction| u32::from(rng.bool()) << 31 | exponent << 23 | fraction));
            }
            words.extend([0x7f80_0000, 0xff80_0000]);
            words.extend(match family {
                Family::OtherUsers => &[][..],
                Family::ChangedConstants => &[0x7fc0_0000, 0xffc0_0000],
                Family::OperandOrders | Family::Groups { .. } => &[0x7fc0_0000, 0x7f80_0001, 0xffff_ffff, 0xffa0_2000],
            });
        }
        // A group may read across two f16 values, so neither byte may hold a NaN's exponent.
        Direction::Widen if matches!(family, Family::Groups { .. }) => {
            words.extend((0..64).map(|_| rng.u32(..) & 0xbfbf_bfbf))
        }
        Direction::Widen => {
            for exponent in 0..if family == Family::OtherUsers { 31 } else { 32 } {
                let fractions = [0, 1, 0x200, 0x3ff, rng.u32(..0x400)];
                words.extend(fractions.map(|fraction| (exponent << 10 | fraction) * 0x1_0001 + (1 << 31)));
            }
        }
    }
    rng.shuffle(&mut words);
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Addresses at which the f16 values lie well inside memory, then run off its end at each lane, and then wrap around.
fn group_arguments(direction: Direction, is_memory64: bool, input_bytes: i64, rng: &mut Rng) -> Vec<Vec<Value>> {
    let address = |at: i64| if is_memory64 { Value::I64(at) } else { Value::I32(at as i32) };
    let beyond = [END - 7, END - 6, END - 4, END - 2, END, -2, -6, if is_memory64 { 1 << 32 } else { -8 }];
    let places = [None, None, Some(END - 8)].into_iter().chain(beyond.map(Some));
    let arguments = |(at, place): (usize, Option<i64>)| {
        let (from, to) = (4 * rng.i64(0..input_bytes / 4 - 4), RESULTS + rng.i64(0..64));
        let (from, to) = match direction {
            Direction::Narrow => (from, place.unwrap_or(to)),
            Direction::Widen => (place.unwrap_or(from), to),
        };
        vec![address(from), address(to), Value::I32(at as i32 & 1)]
    };
    places.enumerate().map(arguments).collect()
}
