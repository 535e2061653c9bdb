//! Guests with a stack in their memory, run under a host that re-enters them and ignores their traps.
//!
//! Its one import calls back in, ignores the trap, and changes a global. A call says how many levels to nest so, and
//! how deep to recurse at each, and any level may trap with its frames still in place. Others trap thousands of times
//! over. Frames are touched at their very ends, so a stack pointer that is not where the compiler believes shows at
//! once.

use std::fmt::Write;

use anyhow::Result;
use fastrand::Rng;
use planish::TrapStack;
use planish_run::{Binding, Value};

use crate::{AFTER_EACH_CALL, Call, Generator, Program};

pub const GENERATOR: Generator = Generator {
    imports: &[Binding::Reentry { export: 0, counter: 1 }],
    trap_stack: |seed| if seed.is_multiple_of(3) { TrapStack::Keep } else { TrapStack::Restore },
    ..Generator::standard("rough-host", generate, 20_000_000, 25)
};

const PAGE: u32 = 1 << 16;
/// About the most stack that one call's frames may take while the optimizer can still bound the stack pointer.
const LARGEST_FRAME: u32 = 120_000;

/// Every function takes `$levels` of re-entry, a `$depth` of recursion and the bits `$x`, and gives an i32.
const SIGNATURE: &str = "(param $levels i32) (param $depth i32) (param $x i32) (result i32)";

fn generate(rng: &mut Rng) -> Result<Program> {
    let text = module(rng)?;
    let calls = (0..rng.usize(8..14)).map(|_| call(rng)).collect();
    Ok(Program { wasm: planish::tooling::to_binary(text.as_bytes())?.into_owned(), text, calls })
}

fn call(rng: &mut Rng) -> Call {
    let x = rng.i32(..);
    let (export, arguments) = match rng.u8(..12) {
        0 => ("storm", vec![rng.i32(1000..3000), x]),
        1 => ("grow", vec![rng.i32(0..2)]),
        // Enough frames, if none is given back, to take the stack pointer round the address space.
        2..=4 => ("enter", vec![rng.i32(20..36), rng.i32(500..900), x | 1]),
        _ => ("enter", vec![rng.i32(0..6), rng.i32(0..5), x & !1]),
    };
    Call { export: export.to_owned(), arguments: arguments.into_iter().map(Value::I32).collect() }
}

fn module(rng: &mut Rng) -> Result<String> {
    let (pages, grows) = (rng.u32(1..3), rng.bool());
    let top = if rng.bool() { pages * PAGE - 16 * rng.u32(0..3) } else { 16 * rng.u32(16..PAGE / 16) };
    let maximum = pages + if grows { rng.u32(1..3) } else { 0 };
    let name = if rng.bool() { "(@name \"__stack_pointer\")" } else { "" };
    let dive = 16 * if rng.u8(..4) == 0 { rng.u32(1..64) } else { rng.u32(LARGEST_FRAME / 32..LARGEST_FRAME / 16) };
    let last_trap = trap(rng);
    let mut text = format!(
        r#"(module
(import "host" "again" (func $again (param i32 i32 i32) (result i32)))
(export "enter" (func $enter))
(export "counter" (global $counter))
(memory {pages} {maximum})
(table 2 funcref) (elem (i32.const 0) $work0)
(global $sp {name} (mut i32) (i32.const {top}))
(global $counter (mut i32) (i32.const 0))
(func (export "{AFTER_EACH_CALL}") (result i32) (global.get $sp))
(func (export "grow") (param i32) (result i32) {growth})
(func (export "storm") (param $count i32) (param $x i32) (result i32)
  (loop $more
    (local.set $x (i32.add (i32.mul (local.get $x) (i32.const 69069))
      (call $again (i32.const 0) (i32.const 1) (i32.shl (i32.shr_u (local.get $x) (i32.const 7)) (i32.const 1)))))
    (local.set $x (i32.add (local.get $x) (call $again (i32.const 0) (i32.const 2) (i32.const 1))))
    (br_if $more (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
  (local.get $x))
;; It touches no memory, so it traps only at the bottom.
(func $dive (param $depth i32) (local $x i32)
  (global.set $sp (i32.sub (global.get $sp) (i32.const {dive})))
  (if (local.get $depth) (then (call $dive (i32.sub (local.get $depth) (i32.const 1)))) (else {last_trap}))
  (global.set $sp (i32.add (global.get $sp) (i32.const {dive}))))
;; With an odd $x, each inner level dives and the outermost works. Otherwise all work.
(func $enter {SIGNATURE}
  (if (i32.and (local.get $x) (i32.const 1)) (then
    (if (local.get $levels) (then (drop (call $again (i32.sub (local.get $levels) (i32.const 1)) (local.get $depth) (i32.const 1)))))
    (if (i32.eq (local.get $x) (i32.const 1)) (then (call $dive (local.get $depth))))
    (local.set $levels (i32.const 0)) (local.set $depth (i32.const 0))))
  (call $work0 (local.get $levels) (local.get $depth) (local.get $x)))
(func $poke (param $at i32) (param $x i32) (result i32)
  (i32.load offset=12 (local.get $at)) (i32.store (local.get $at) (local.get $x)))
"#,
        growth = if grows { "(memory.grow (local.get 0))" } else { "(memory.size)" },
    );
    let count = rng.u32(1..4);
    for index in 0..count {
        Worker { rng, index, count, grows, frame: 0 }.write(&mut text)?;
    }
    Ok(text + ")\n")
}

/// A statement that traps.
fn trap(rng: &mut Rng) -> &'static str {
    let traps = [
        "unreachable",
        "(drop (i32.load offset=0x40000000 (i32.and (local.get $x) (i32.const 0xff))))",
        "(drop (i32.div_u (local.get $x) (i32.shr_u (memory.size) (i32.const 8))))",
        "(call_indirect (i32.const 1))",
        "(drop (i32.trunc_f32_s (f32.div (f32.const 0) (f32.convert_i32_u (i32.shr_u (memory.size) (i32.const 8))))))",
    ];
    traps[rng.usize(..traps.len())]
}

/// A function with a frame. It calls itself and the later ones.
struct Worker<'a> {
    rng: &'a mut Rng,
    index: u32,
    count: u32,
    grows: bool,
    frame: u32,
}

impl Worker<'_> {
    fn write(&mut self, text: &mut String) -> Result<()> {
        self.frame = 16 * if self.rng.u8(..6) == 0 { self.rng.u32(64..512) } else { self.rng.u32(1..12) };
        let Worker { index, frame, .. } = *self;
        let base = format!("(i32.sub (local.tee $old (global.get $sp)) (i32.const {frame}))");
        let (base, restored) = match self.rng.u8(..4) {
            0 => (format!("(i32.and {base} (i32.const -64))"), "(local.get $old)".to_owned()),
            1 => (base, format!("(i32.add (global.get $sp) (i32.const {frame}))")),
            _ => (base, format!("(i32.add (local.get $frame) (i32.const {frame}))")),
        };
        writeln!(text, "(func $work{index} {SIGNATURE} (local $old i32) (local $frame i32) (local $trips i32)")?;
        writeln!(text, "  (global.set $sp (local.tee $frame {base}))")?;
        // One call of each kind keeps the work within bounds.
        let mut statements = vec![self.reentry(), self.recursion(), self.access(), self.access()];
        statements.extend((0..self.rng.usize(2..7)).map(|_| self.statement()));
        self.rng.shuffle(&mut statements);
        statements.iter().try_for_each(|statement| writeln!(text, "  {statement}"))?;
        Ok(writeln!(text, "  (global.set $sp {restored}) (local.get $x))")?)
    }

    /// Stirs a value into `$x`.
    fn mix(&mut self, value: &str) -> String {
        format!("(local.set $x (i32.add (i32.rotl (local.get $x) (i32.const {})) {value}))", self.rng.u8(1..32))
    }

    fn seldom(&mut self, statement: &str) -> String {
        let mask = [3, 7, 31][self.rng.usize(..3)] << self.rng.u8(..24);
        format!("(if (i32.eqz (i32.and (local.get $x) (i32.const {mask}))) (then {statement}))")
    }

    fn reentry(&mut self) -> String {
        let levels = "(local.tee $levels (i32.sub (local.get $levels) (i32.const 1)))";
        let call = self.mix(&format!("(call $again {levels} (i32.const 1) (i32.shl (local.get $x) (i32.const 1)))"));
        format!("(if (local.get $levels) (then {call} (local.set $levels (i32.const 0))))")
    }

    fn recursion(&mut self) -> String {
        let arguments = "(i32.const 0) (i32.sub (local.get $depth) (i32.const 1)) (local.get $x)";
        let call = match self.rng.u32(self.index..self.count) {
            0 if self.rng.bool() => {
                format!("(call_indirect (param i32 i32 i32) (result i32) {arguments} (i32.const 0))")
            }
            callee => format!("(call $work{callee} {arguments})"),
        };
        format!("(if (local.get $depth) (then {}))", self.mix(&call))
    }

    fn access(&mut self) -> String {
        let offset = [0, self.frame - 4, self.rng.u32(..=self.frame - 4)][self.rng.usize(..3)];
        match self.rng.u8(..3) {
            0 => format!("(i32.store offset={offset} (local.get $frame) (local.get $x))"),
            1 => self.mix(&format!("(i32.load offset={offset} (local.get $frame))")),
            _ => self.mix(&format!(
                "(call $poke (i32.add (local.get $frame) (i32.const {})) (local.get $x))",
                self.frame - 16
            )),
        }
    }

    fn statement(&mut self) -> String {
        match self.rng.u8(..8) {
            0 | 1 => {
                let trap = trap(self.rng);
                self.seldom(trap)
            }
            2 if self.grows => {
                let growth = self.mix("(memory.grow (i32.const 1))");
                self.seldom(&growth)
            }
            3 => self.mix("(global.get $counter)"),
            // A subnormal product, and one that must be rounded. Neither can be a NaN.
            4 => {
                let bits =
                    format!("(i32.and (local.get $x) (i32.const {}))", [0x00ff_ffff, 0x3fff_ffff][self.rng.usize(..2)]);
                self.mix(&format!("(i32.reinterpret_f32 (f32.mul (f32.reinterpret_i32 {bits}) (f32.const 0.3)))"))
            }
            // The division does not change in the loop, which does not run if its divisor is zero.
            5 => {
                let step = self.mix("(i32.div_u (local.get $old) (local.get $depth))");
                format!(
                    "(local.set $trips (i32.const 0)) (block (loop (br_if 1 (i32.ge_u (local.get $trips) (local.get $depth))) \
                     {step} (local.set $trips (i32.add (local.get $trips) (i32.const 1))) (br 0)))"
                )
            }
            _ => self.access(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The interpreter restores the global that the compiler has picked, so the pick needs a check of its own.
    #[test]
    fn the_compiler_picks_the_stack_pointer() {
        for seed in 0..40 {
            let options = planish::Options::new("cortex-m3".parse().unwrap()).opt_level(planish::OptLevel::None);
            let module =
                planish_run::Module::compile(&generate(&mut Rng::with_seed(seed)).unwrap().wasm, options).unwrap();
            assert_eq!(module.interface.internals.restored.map(|(global, _)| global), Some(0), "seed {seed}");
        }
    }
}
