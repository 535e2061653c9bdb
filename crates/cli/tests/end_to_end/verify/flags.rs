//! `--guest-stack`, `--fuel` and `-g`.

use planish::{Abi, OptLevel, Options};
use planish_verify::Verdict;

use super::hints::with_record;
use super::mutations::instructions;
use super::{calls, judge_one, options, sample, state, verdicts};

/// A stack below the data, in a memory that can grow.
const GUEST: &str = r#"(memory (export "memory") 1) (global (mut i32) (i32.const 32768)) (data (i32.const 32768) "data")
    (func (export "frame") (param i32) (result i32) (local i32)
      (global.set 0 (local.tee 1 (i32.sub (global.get 0) (i32.const 16))))
      (i32.store offset=12 (local.get 1) (local.get 0)) (i32.load (local.get 0))
      (global.set 0 (i32.add (local.get 1) (i32.const 16))))
    (func (export "peek") (param i32) (result i32) (i32.load8_u (local.get 0)))
    (func (export "static") (param i32) (result i64) (i64.load offset=32768 (local.get 0)))
    (func (export "null") (result i32) (i32.load (i32.const 4)))
    (func (export "move") (param i32 i32 i32) (memory.copy (local.get 0) (local.get 1) (local.get 2)))
    (func (export "clear") (param i32 i32) (memory.fill (local.get 0) (i32.const 0) (local.get 1)))
    (func (export "grow") (param i32) (result i32 i32) (memory.grow (local.get 0)) (memory.size))"#;

fn m4() -> Options {
    options("cortex-m4")
}

fn compile(text: &str, options: &Options) -> Vec<u8> {
    planish::compile(text.as_bytes(), options).unwrap().code
}

#[test]
fn the_same_functions_are_proved_under_each() {
    let unproved = |text: &str, options: &Options| {
        let mut all = verdicts(text, options);
        all.retain(|(_, verdict)| !matches!(verdict, Verdict::Proved { .. }));
        all
    };
    for (text, options) in [
        (GUEST.to_owned(), m4().guest_stack(1001)),
        (GUEST.to_owned(), m4().guest_stack(1024).memory(200_000).abi(Abi::Direct)),
        (GUEST.to_owned(), m4().guest_stack(1024).memory(4096).debug(true).fuel(9)),
        (sample(), m4().debug(true)),
        (sample(), m4().fuel(9).abi(Abi::Direct)),
        (calls(), m4().fuel(9).opt_level(OptLevel::Size)),
        (calls(), m4().debug(true).abi(Abi::Direct)),
        (state::CALLS.to_owned(), m4().fuel(9)),
    ] {
        assert_eq!(unproved(&text, &options), unproved(&text, &m4()), "{options:?}");
    }
}

#[test]
fn the_lowest_address_is_the_one_that_the_flag_gives() {
    let object = compile(GUEST, &m4().guest_stack(1024));
    let moved = with_record(&object, |record| record.layout.first_address += 8);
    assert!(judge_one(GUEST, &moved, "peek").unwrap_err().to_string().contains("cannot start at 31752"));
    // The code keeps 1024 bytes, and all that the record says fits 1016.
    let other = with_record(&moved, |record| _ = record.flags.insert("guest-stack".to_owned(), "1016".to_owned()));
    assert!(matches!(judge_one(GUEST, &other, "peek").unwrap(), Verdict::Refuted { .. }));
}

/// Each of these changes only code that runs when a slice of fuel ends, or on the way out of a trap.
#[test]
fn a_change_to_the_refill_or_to_the_recording_of_a_trap_is_refuted() {
    const CLEAR_R4: [u8; 2] = [0x00, 0x24];
    const CODE_13: [u8; 2] = [0x0d, 0x20];
    let text = r#"(func (export "f") (param i32 i32) (result i32) (i32.div_u (local.get 0) (local.get 1)))"#;
    for (options, symbol, replacement) in [
        (m4().fuel(9).abi(Abi::Direct), "app.fuel.refill", CLEAR_R4),
        (m4().fuel(9), "app.fuel.refill", CODE_13),
        (m4().debug(true), "app_trapped", CODE_13),
    ] {
        let object = compile(text, &options);
        assert!(matches!(judge_one(text, &object, "f").unwrap(), Verdict::Proved { .. }));
        let is_refuted = |&(at, length): &(usize, usize)| {
            let changed = [&object[..at], &replacement.repeat(length / 2), &object[at + length..]].concat();
            matches!(judge_one(text, &changed, "f").unwrap(), Verdict::Refuted { .. })
        };
        assert!(instructions(&object, symbol).iter().rev().any(is_refuted), "{symbol}");
    }
}
