//! Functions with too many values across too many branches for SSA form or live sets to hold them all.

use std::fmt::Write;

use crate::support::Folder;

const LOCALS: usize = 400;
/// Each type, with how it is made from an i32 on the stack and turned back into one.
const TYPES: [(&str, &str, &str); 5] = [
    ("i32", "", ""),
    ("i64", "i64.extend_i32_u i64.const 20 i64.shl", "i64.const 20 i64.shr_u i32.wrap_i64"),
    ("f32", "f32.reinterpret_i32", "i32.reinterpret_f32"),
    ("f64", "f64.convert_i32_u", "i32.trunc_f64_u"),
    ("v128", "i32x4.splat", "i32x4.extract_lane 3"),
];

fn get(local: usize) -> String {
    format!("local.get $l{local} {}", TYPES[local % TYPES.len()].2)
}

/// The local that a handler reads, besides its own.
fn partner(handler: usize) -> usize {
    (7 * handler + 1) % LOCALS
}

/// An interpreter with a local and a loaded constant for each handler. It ends in a tail call.
fn interpreter() -> String {
    let mut text = String::from(
        "(module (memory 1) (data (i32.const 0) \"planish\")
           (func $finish (export \"finish\") (param i32) (result i32) (i32.rotl (local.get 0) (i32.const 1)))
           (func (export \"run\") (param $state i32) (param $steps i32) (result i32)",
    );
    for n in 0..LOCALS {
        writeln!(text, "(local $l{n} {}) (local $k{n} i32)", TYPES[n % TYPES.len()].0).unwrap();
    }
    for n in 0..LOCALS {
        writeln!(text, "(local.set $k{n} (i32.add (i32.load8_u (i32.const {})) (i32.const {n})))", n % 7).unwrap();
    }
    let labels: String = (0..LOCALS).map(|n| format!("{n} ")).collect();
    writeln!(
        text,
        "block $done loop $next {}
           (br_if $done (i32.eqz (local.tee $steps (i32.sub (local.get $steps) (i32.const 1)))))
           (i32.rem_u (local.get $state) (i32.const {LOCALS})) br_table {labels}",
        "block ".repeat(LOCALS)
    )
    .unwrap();
    for n in 0..LOCALS {
        let (own, other, make) = (get(n), get(partner(n)), TYPES[n % TYPES.len()].1);
        writeln!(
            text,
            "end {own} {other} i32.add local.get $k{n} i32.add local.get $steps i32.add
               local.get $state i32.const 31 i32.mul i32.xor local.tee $state
               i32.const 0xffffff i32.and {make} local.set $l{n}
               (br_if $next (i32.and (local.get $state) (i32.const 48)))"
        )
        .unwrap();
    }
    text += "br $next end end local.get $state\n";
    (0..LOCALS).for_each(|n| writeln!(text, "i32.const 3 i32.mul {} i32.add", get(n)).unwrap());
    text + "return_call $finish))"
}

fn expected(mut state: u32, steps: u32) -> u32 {
    let mut locals = [0u32; LOCALS];
    for steps in (1..steps).rev() {
        for n in state as usize % LOCALS..LOCALS {
            let constant = u32::from(b"planish"[n % 7]) + n as u32;
            state = (locals[n] + locals[partner(n)] + constant + steps) ^ state.wrapping_mul(31);
            locals[n] = state & 0xff_ffff;
            if state & 48 != 0 {
                break;
            }
        }
    }
    locals.iter().fold(state, |sum, &local| sum.wrapping_mul(3).wrapping_add(local)).rotate_left(1)
}

#[test]
fn locals_in_the_frame_keep_their_values() {
    let mut script = interpreter();
    for (state, steps) in [(0, 1), (5, 40), (123_456, 5000)] {
        let call = format!("(invoke \"run\" (i32.const {state}) (i32.const {steps}))");
        writeln!(script, "(assert_return {call} (i32.const {}))", expected(state, steps)).unwrap();
    }
    let folder = Folder::with("dense.wast", script);
    folder.write("dense.wat", interpreter());
    folder.planish("compile dense.wat --emit ir -o -").exits(0).says("[frame");
    passes_everywhere(&folder, 3);
    // The addresses in so large a frame take a register, and the frame moves.
    folder.planish("wast dense.wast -t cortex-m4f --suspend --fuel").counts(3, 0, 0);
}

fn passes_everywhere(folder: &Folder, assertions: usize) {
    for target in ["cortex-m4f", "aarch64-linux", "x86_64-linux"] {
        for level in ["0", "2"] {
            folder.planish(&format!("wast dense.wast -t {target} -O{level}")).counts(assertions, 0, 0);
        }
    }
}

#[test]
fn values_that_live_across_many_branches_in_a_loop_are_kept() {
    const VALUES: u32 = 1000;
    let each = |text: fn(u32) -> String| String::from_iter((0..VALUES).map(text));
    let locals = each(|n| format!("(local $v{n} i32)"));
    let loads = each(|n| format!("(local.set $v{n} (i32.add (i32.load8_u (i32.const {})) (i32.const {n})))", n % 7));
    let tests = each(|n| {
        format!(
            "(if (i32.and (i32.xor (local.get $x) (local.get $v{n})) (i32.const 4))
               (then (local.set $x (i32.add (i32.mul (local.get $x) (i32.const 31)) (local.get $v{n})))))"
        )
    });
    let trip = |x: u32| {
        let values = (0..VALUES).map(|n| u32::from(b"planish"[n as usize % 7]) + n);
        values.fold(x, |x, value| if (x ^ value) & 4 != 0 { x.wrapping_mul(31).wrapping_add(value) } else { x })
    };
    let script = format!(
        "(module (memory 1) (data (i32.const 0) \"planish\")
           (func (export \"run\") (param $x i32) (param $trips i32) (result i32) {locals} {loads}
             (loop {tests} (br_if 0 (local.tee $trips (i32.sub (local.get $trips) (i32.const 1)))))
             (local.get $x)))
         (assert_return (invoke \"run\" (i32.const 9) (i32.const 2)) (i32.const {}))",
        trip(trip(9))
    );
    passes_everywhere(&Folder::with("dense.wast", script), 1);
}
