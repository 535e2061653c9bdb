//! Input that is very large: past a limit, just within one, or beyond the reach of branches and literals.

use std::fmt::Write;

use crate::inputs::is_refused;
use crate::support::{Folder, PLANISH};

const ARCHITECTURES: [&str; 3] = ["cortex-m4f", "aarch64-linux", "x86_64-linux"];

fn leb128(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

/// A module that has a memory and exports one function, `f`, of no parameters and no results.
fn with_code(locals: usize, code: &[u8]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&leb128(bytes.len())[..], bytes].concat();
    let body = sized(&[&[1], &leb128(locals)[..], &[0x7f], code, &[0x0b]].concat());
    let head = b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x05\x03\x01\0\x01\x07\x05\x01\x01f\0\0\x0a";
    [&head[..], &sized(&[&[1], &body[..]].concat())].concat()
}

/// Each level is `local.get 0`, `i32.load`, `if`.
fn nested(depth: usize) -> Vec<u8> {
    with_code(1, &[[0x20, 0, 0x28, 0, 0, 0x04, 0x40].repeat(depth), [0x0b].repeat(depth)].concat())
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit() {
    is_refused(with_code(50_001, &[]), &["50000", "locals"]);
    is_refused(nested(100_001), &["100000", "nested blocks"]);
    is_refused(with_code(1, &[0x01].repeat(7_000_000)), &["7000000", "bytes"]);

    let folder = Folder::with("app.wasm", with_code(1, &[]));
    std::fs::File::options().write(true).open(folder.path("app.wasm")).unwrap().set_len((256 << 20) + 1).unwrap();
    folder.planish("compile app.wasm").exits(1).says("268435456").says("bytes in the module");
}

#[test]
fn input_at_a_limit_compiles_on_a_small_stack() {
    // A chain of 100,000 sums, each the operand of the next.
    let chain =
        [vec![0x20, 0, 0x28, 0, 0], [0x20, 0, 0x6a, 0x67].repeat(50_000), vec![0x04, 0x40, 0x00, 0x0b]].concat();
    // A lane that is read through as many replacements of another.
    let replacements = [0x20, 0, 0xfd, 0x1c, 1].repeat(50_000);
    let lanes = [vec![0x20, 0, 0xfd, 0x00, 0, 0], replacements, vec![0xfd, 0x1b, 0, 0x04, 0x40, 0x00, 0x0b]].concat();
    for (module, target) in [(nested(100_000), 0), (with_code(50_000, &chain), 1), (with_code(1, &lanes), 2)] {
        let folder = Folder::with("app.wasm", module);
        let small = format!("--stack=524288 env RUST_MIN_STACK=524288 {PLANISH}");
        folder.run("prlimit", &format!("{small} compile app.wasm -t {}", ARCHITECTURES[target])).exits(0);
    }
}

/// Each takes 16 bytes of code or more on every target, so that together they pass 1 MiB.
const FAR_STEPS: u64 = 66_000;

fn far_constant(step: u64) -> u64 {
    (step + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn far_float(step: u64) -> Option<f32> {
    step.is_multiple_of(1000).then_some(step as f32 + 0.3)
}

/// Branches forward and back, a jump table, literals and traps all have the steps between them and their targets.
fn far_module() -> String {
    let mut steps = String::new();
    for step in 0..FAR_STEPS {
        writeln!(steps, "i64.const {} i64.add i64.const 7 i64.rotl", far_constant(step)).unwrap();
        if let Some(float) = far_float(step) {
            writeln!(steps, "(local.set $f (f32.add (local.get $f) (f32.const {float})))").unwrap();
        }
    }
    format!(
        "(module (memory 1)
           (func (export \"far\") (param $trips i32) (param $way i32) (result i64 f32) (local $x i64) (local $f f32)
             (local.set $x (i64.load (local.get $way)))
             (block $done
               (br_if $done (i32.and (local.get $way) (i32.const 8)))
               (block $go (br_table $go $done $go $done $go $done $go $done $go (local.get $way)))
               (loop $again
                 local.get $x {steps} local.set $x
                 (br_if $again (local.tee $trips (i32.sub (local.get $trips) (i32.const 1))))))
             (local.get $x) (local.get $f)))"
    )
}

#[test]
fn code_beyond_the_reach_of_branches_and_literals_runs() {
    let (mut x, mut f) = (0u64, 0f32);
    for step in (0..FAR_STEPS).chain(0..FAR_STEPS) {
        x = x.wrapping_add(far_constant(step)).rotate_left(7);
        f += far_float(step).unwrap_or(0.0);
    }
    let call = |way: u32| format!("(invoke \"far\" (i32.const 2) (i32.const {way}))");
    let script = format!(
        "{}\n(assert_return {} (i64.const {x}) (f32.const {f}))
         (assert_return {} (i64.const 0) (f32.const 0))
         (assert_return {} (i64.const 0) (f32.const 0))
         (assert_trap {} \"out of bounds memory access\")",
        far_module(),
        call(2),
        call(3),
        call(8),
        call(65_530)
    );
    let folder = Folder::with("far.wast", script);
    for target in ARCHITECTURES {
        folder.planish(&format!("wast far.wast -t {target}")).counts(4, 0, 0);
    }
}

#[test]
fn a_large_input_has_a_progress_bar_only_on_a_terminal() {
    let folder = Folder::with("app.wasm", with_code(1, &[0x01].repeat(1 << 20)));
    let piped = folder.planish("compile app.wasm");
    piped.exits(0).check(!piped.stderr.contains("compiling"), "no bar");
    let mut on_terminal = folder.command("script", "--quiet --return /dev/null --command");
    crate::support::run(on_terminal.arg(format!("{PLANISH} compile app.wasm")).env("TERM", "xterm"))
        .exits(0)
        .says("compiling");
}

#[test]
fn a_compile_that_is_killed_as_it_writes_leaves_earlier_output_whole() {
    let folder = Folder::with("app.wat", "(module)");
    folder.planish("compile app.wat").exits(0);
    let earlier = ["app.o", "app.h"].map(|file| folder.read(file));
    folder.write(
        "app.wat",
        format!("(module (memory (export \"m\") 2) (data (i32.const 0) \"{}\"))", "x".repeat(100_000)),
    );
    // The kernel ends a process that writes past this size.
    let killed = folder.run("prlimit", &format!("--core=0 --fsize=50000 {PLANISH} compile app.wat"));
    killed.check(killed.stderr.is_empty() && folder.listing().contains(".planish-"), "an end in the midst of writing");
    assert!(["app.o", "app.h"].map(|file| folder.read(file)) == earlier);
}
