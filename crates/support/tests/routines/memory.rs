//! Copies and fills, at every small size, alignment and overlap.

use planish_support::Routine;

use crate::engine::{Engine, Wasmi};
use crate::inputs::Random;
use crate::interpreter::Interpreter;

fn sizes() -> impl Iterator<Item = usize> {
    (0..170).chain(1020..1030)
}

/// Compares `run` with `model` on `span` bytes at each end of memory, where any access outside them traps
/// or is seen. `run` is given the address of the first.
fn compare<E: Engine>(engine: &mut E, span: usize, model: impl Fn(&mut [u8]), run: impl Fn(&mut E, u64), case: &str) {
    const MARGIN: usize = 40;
    let mut random = Random(span as u64);
    let before: Vec<u8> = (0..span + MARGIN).map(|_| random.bits() as u8).collect();
    for (window, skip) in [(0, 0), (engine.memory().len() - before.len(), MARGIN)] {
        let (window, mut expected) = (window..window + before.len(), before.clone());
        engine.memory()[window.clone()].copy_from_slice(&before);
        model(&mut expected[skip..]);
        run(engine, (window.start + skip) as u64);
        assert!(engine.memory()[window] == expected, "{case}");
    }
}

fn copies<E: Engine>(routine: Routine) {
    let mut engine = E::new(routine);
    for n in sizes() {
        for distance in (0..9).chain([15, 16, 17, 31, 32, 33]).chain(n.saturating_sub(2)..n + 4) {
            for (to, from) in (0..4).flat_map(|low| [(low, low + distance), (low + distance, low)]) {
                let model = |bytes: &mut [u8]| bytes.copy_within(from..from + n, to);
                let run = |engine: &mut E, at| _ = engine.call(&[at + to as u64, at + from as u64, n as u64]);
                compare(&mut engine, to.max(from) + n, model, run, &format!("{routine:?}({to}, {from}, {n})"));
            }
        }
    }
}

fn fills<E: Engine>(routine: Routine) {
    let mut engine = E::new(routine);
    for n in sizes() {
        for (to, byte) in (0..4).flat_map(|to| [(to, 0), (to, 0x1234_56a7)]) {
            let model = |bytes: &mut [u8]| bytes[to..to + n].fill(byte as u8);
            let run = |engine: &mut E, at| _ = engine.call(&[at + to as u64, byte, n as u64]);
            compare(&mut engine, to + n, model, run, &format!("{routine:?}({to}, {byte}, {n})"));
        }
    }
}

#[test]
fn copy() {
    for routine in [Routine::Copy, Routine::CopyTiny, Routine::CopyAligned, Routine::CopyAlignedTiny] {
        copies::<Wasmi>(routine);
        copies::<Interpreter>(routine);
    }
}

#[test]
fn fill() {
    for routine in [Routine::Fill, Routine::FillTiny, Routine::FillAligned, Routine::FillAlignedTiny] {
        fills::<Wasmi>(routine);
        fills::<Interpreter>(routine);
    }
}
