//! Imported state, memories that grow, tables that change, and the fields that the code keeps for itself.

use planish::{Abi, OptLevel, Options};
use planish_verify::Verdict;

use super::{judge_one, options, verdicts};

pub const IMPORTS: &str = include_str!("imports.wat");
pub const MEMORIES: &str = include_str!("memories.wat");
pub const TABLES: &str = include_str!("tables.wat");
pub const CALLS: &str = include_str!("calls.wat");

fn roomy() -> Options {
    options("cortex-m4").memory(3 << 16).table(6)
}

fn shared_tables(how: &str) -> String {
    TABLES.replace("(table $slots 4", &format!("(table $slots ({how}) 4"))
}

#[test]
fn every_function_with_no_loop_is_proved() {
    let (exported, imported) = (shared_tables(r#"export "t""#), shared_tables(r#"import "env" "t""#));
    let direct = || roomy().abi(Abi::Direct);
    for (text, options) in [
        (IMPORTS, roomy()),
        (IMPORTS, direct().opt_level(OptLevel::Size)),
        (MEMORIES, roomy()),
        (MEMORIES, direct().memory(50)),
        (TABLES, roomy()),
        (&exported, direct()),
        (&imported, roomy().opt_level(OptLevel::None)),
        (CALLS, roomy()),
        (CALLS, direct()),
    ] {
        let mut unproved = verdicts(text, &options);
        // A loop copies shared references.
        unproved.retain(|(name, _)| name != "move" || ![&*exported, &*imported].contains(&text));
        unproved.retain(|(name, verdict)| {
            !matches!(verdict, Verdict::Proved { .. }) && !["looping", "push", "pop"].contains(&name.as_str())
        });
        assert_eq!(unproved, [], "{options:?}");
    }
}

/// Each object is compiled from a module with one thing changed.
#[test]
fn a_changed_object_is_refuted() {
    let imported = shared_tables(r#"import "env" "t""#);
    for (text, function, from, to, difference) in [
        (IMPORTS, "constants", "(i32.const 3)", "(i32.const 5)", "result 0 is"),
        (IMPORTS, "one_of", "(else (global.set $b", "(else (global.set $a", "global "),
        // These two differ only if both imports are one.
        (IMPORTS, "aliases", "(global.get $b) (i32.add", "(local.get 1) (i32.add", "result 0 is"),
        (
            IMPORTS,
            "both",
            "(i32.store16 $first (local.get 0) (local.get 1)) (i32.load8_u $second (local.get 1))",
            "(i32.store16 $first (local.get 0) (i32.load16_u $first (local.get 0)))
             (i32.load8_u $second (local.get 1)) (i32.store16 $first (local.get 0) (local.get 1))",
            "",
        ),
        (
            IMPORTS,
            "after_call",
            "(call $tick) (i32.load (global.get $a))",
            "(global.get $a) (call $tick) (i32.load)",
            "",
        ),
        (IMPORTS, "read", "offset=4", "offset=5", ""),
        (IMPORTS, "move", "$first $second", "$second $first", ""),
        (IMPORTS, "grow", "(memory.grow $first", "(memory.grow $second", ""),
        (MEMORIES, "grow_and_read", "(i32.const 1))) (i32.load8_u", "(i32.const 2))) (i32.load8_u", ""),
        (
            MEMORIES,
            "far",
            "offset=6 (local.get 0)",
            "offset=6 (i64.and (local.get 0) (i64.const 0xffffffff))",
            "the trap is",
        ),
        (MEMORIES, "paste", "planish!", "planisH!", "memory 0 at the end is 72"),
        (
            MEMORIES,
            "paste_four",
            "(i32.const 1) (i32.const 4)",
            "(i32.const 0) (i32.const 4)",
            "memory 0 at the end is",
        ),
        (MEMORIES, "forget", "(data.drop $text))", "(if (i32.const 0) (then (data.drop $text))))", "data 0 length"),
        (
            TABLES,
            "through",
            "$unary) (local.get 1) (local.get 0)))\n(func (export \"through_w",
            "$unary) (local.get 0) (local.get 0)))\n(func (export \"through_w",
            "result 0 is",
        ),
        (&imported, "through_wide", "(i32.const 9)", "(i32.const 8)", "argument 1 of a function"),
        (TABLES, "set", "(ref.func $negate)))", "(ref.func $twice)))", "table 0 at the end is"),
        (
            TABLES,
            "move",
            "(table.copy $slots $slots (local.get 0) (local.get 1)",
            "(table.copy $slots $slots (local.get 1) (local.get 0)",
            "table 0 at the end is",
        ),
        (TABLES, "paste", "func $negate $twice)", "func $twice $negate)", "table 0 at the end is"),
        (TABLES, "grow", "(i32.const 2)", "(i32.const 1)", ""),
        (CALLS, "tail", "(local.get 0) (local.get 1)))", "(local.get 1) (local.get 0)))", "result 0 is"),
        (CALLS, "frame", "offset=12", "offset=8", ""),
    ] {
        assert!(text.contains(from), "{from}");
        let object = planish::compile(text.replace(from, to).as_bytes(), &roomy()).unwrap().code;
        let verdict = judge_one(text, &object, function).unwrap();
        let is_refuted = matches!(&verdict, Verdict::Refuted { difference: own, .. } if own.starts_with(difference));
        assert!(is_refuted, "{function}: {verdict:?}");
    }
}

/// Growth has no store, and no call, that could be left out.
#[test]
fn an_object_that_skips_a_part_of_growth_is_refuted() {
    const WIDE_NOP: [u8; 4] = [0xaf, 0xf3, 0x00, 0x80];
    let text =
        r#"(memory (export "memory") 1) (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))"#;
    let object = planish::compile(text.as_bytes(), &roomy().abi(Abi::Direct)).unwrap().code;
    let mut skipped = 0;
    for (at, _) in super::mutations::instructions(&object, "grow").into_iter().filter(|&(_, length)| length == 4) {
        let [first, second] = [at, at + 2].map(|at| u16::from_le_bytes([object[at], object[at + 1]]));
        let (stores, calls) =
            (first & 0xff70 == 0xf840 || first & 0xff70 == 0xe940, first >> 11 == 0x1e && second >> 14 == 3);
        if stores || calls {
            let changed = [&object[..at], &WIDE_NOP, &object[at + 4..]].concat();
            let verdict = judge_one(text, &changed, "grow").unwrap();
            assert!(matches!(verdict, Verdict::Refuted { .. }), "{first:#x}: {verdict:?}");
            skipped += 1;
        }
    }
    assert!(skipped >= 2, "{skipped}");
}
