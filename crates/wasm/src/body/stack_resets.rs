//! Keeps the guest's stack pointer balanced across calls that throw.
//!
//! An exception leaves that global as it was at the throw, but the optimizer and the isolation check bound it only if every
//! function returns it as it was. So a function puts it back as it unwinds, the throw notes its value, and a handler resets it
//! to that, which is exact for any module. A toolchain's handler at once sets the pointer to its own frame. The reset is then
//! removed here, and nothing is left that could unbalance the pointer.

use planish_ir::{Block, Exit, Function, Op, Value};

/// How many instructions and blocks are searched for each reset.
const MOST_STEPS: usize = 256;

/// Removes each reset that is overwritten before anything can read it. A call that `is_harmless` cannot.
pub fn remove_overwritten(function: &mut Function, resets: &[(Block, Value)], is_harmless: impl Fn(Op) -> bool) {
    for &(block, reset) in resets {
        let position = function.blocks[block].insts.iter().position(|&inst| inst == reset).expect("it is in its block");
        if is_overwritten(function, block, position, &is_harmless) {
            function.blocks[block].insts.remove(position);
        }
    }
}

/// A trap overwrites it too, with the value at the entry.
fn is_overwritten(function: &Function, block: Block, position: usize, is_harmless: impl Fn(Op) -> bool) -> bool {
    let Op::Store(pointer) = function.op(function.blocks[block].insts[position]) else { return false };
    let (mut pending, mut seen, mut steps) = (vec![(block, position + 1)], Vec::new(), 0);
    'paths: while let Some((block, start)) = pending.pop() {
        let data = &function.blocks[block];
        for op in data.insts[start..].iter().map(|&inst| function.op(inst)) {
            steps += 1;
            if op == Op::Store(pointer) {
                continue 'paths;
            }
            if op == Op::Load(pointer) || (op.is_call() && !is_harmless(op)) || steps > MOST_STEPS {
                return false;
            }
        }
        steps += data.term.edges.len();
        if matches!(data.term.exit, Exit::Return | Exit::TailCall) || steps > MOST_STEPS {
            return false;
        }
        for edge in &data.term.edges {
            if !seen.contains(&edge.to) {
                seen.push(edge.to);
                pending.push((edge.to, 0));
            }
        }
    }
    true
}
