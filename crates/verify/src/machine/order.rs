//! Fetches instructions, and orders those of a function so that paths meet before they go on together.
//! Only speed, and the finding of loops, depend on the order.

use planish_smt::Term;
use rustc_hash::FxHashMap;

use crate::elf::{Object, Relocation};
use crate::thumb::{ALWAYS, Instruction, holds_of};

/// How many branches in a row are seen through.
const MOST_HOPS: usize = 10_000;

pub struct Fetched<'a> {
    pub instruction: Instruction,
    pub bytes: u32,
    /// The symbol to which the linker makes it branch.
    pub symbol: Option<&'a str>,
}

pub fn fetch(object: &Object, offset: u32) -> Result<Fetched<'_>, String> {
    let halfword = |at: u32| object.number(at, 2).map(|bits| bits as u16);
    let first = halfword(offset).filter(|_| object.data_from(offset).is_empty()).ok_or("runs into what is not code")?;
    let (second, bytes) = if Instruction::is_wide(first) { (halfword(offset + 2), 4) } else { (Some(0), 2) };
    let instruction = second.and_then(|second| Instruction::decode(first, second));
    let instruction = instruction.ok_or_else(|| format!("has an instruction that is not modelled, at {offset:#x}"))?;
    let is_open =
        matches!(instruction, Instruction::Call { offset: -4 } | Instruction::Branch { condition: ALWAYS, offset: -4 });
    let symbol = match object.relocations_in(offset, bytes).collect::<Vec<_>>()[..] {
        [] => None,
        [(&at, Relocation::Branch(symbol))] if at == offset && bytes == 4 && is_open => Some(symbol.as_str()),
        _ => return Err(format!("has a relocation that is not modelled, at {offset:#x}")),
    };
    Ok(Fetched { instruction, bytes, symbol })
}

pub fn target(from: u32, offset: i32) -> u32 {
    (from + 4).wrapping_add_signed(offset)
}

/// Where a branch that is taken on `condition` ends up, past other branches that must then be taken too.
pub fn thread(object: &Object, condition: u32, mut to: u32) -> u32 {
    let holds =
        |condition, flags: u32| holds_of(condition, [0, 1, 2, 3].map(|at| Term::constant(1, flags >> at))).is_true();
    let follows = |next| next == condition || (0..16).all(|flags| !holds(condition, flags) || holds(next, flags));
    for _ in 0..MOST_HOPS {
        match fetch(object, to) {
            Ok(Fetched { instruction: Instruction::Branch { condition: next, offset }, symbol: None, .. })
                if !object.starts.contains(&to) && follows(next) =>
            {
                to = target(to, offset);
            }
            _ => break,
        }
    }
    to
}

/// The place of each instruction in reverse postorder.
pub type Order = FxHashMap<u32, u32>;

/// Orders the instructions that are reachable from `start` without a call, and without entering an offset where `stops`
/// holds.
pub fn order(object: &Object, start: u32, stops: impl Fn(u32) -> bool) -> Order {
    let (mut finished, mut seen) = (Vec::new(), rustc_hash::FxHashSet::from_iter([start]));
    let mut stack = vec![(start, successors(object, start, 0))];
    while let Some((offset, next)) = stack.last_mut() {
        match next.pop() {
            Some((to, it)) if !stops(to) && seen.insert(to) => stack.push((to, successors(object, to, it))),
            Some(_) => {}
            None => {
                finished.push(*offset);
                stack.pop();
            }
        }
    }
    finished.into_iter().rev().zip(0..).collect()
}

/// The successors of an instruction, each with the number of instructions that are left in its `it` block.
fn successors(object: &Object, at: u32, governed: u32) -> Vec<(u32, u32)> {
    let Ok(Fetched { instruction, bytes, symbol }) = fetch(object, at) else { return Vec::new() };
    let (targets, goes_on) = match instruction {
        Instruction::Call { .. } | Instruction::Jump { links: true, .. } => (vec![], true),
        Instruction::Branch { .. } if symbol.is_some() => (vec![], false),
        Instruction::Branch { condition, offset } => {
            (vec![thread(object, condition, target(at, offset))], condition != ALWAYS)
        }
        Instruction::BranchIfZero { offset, .. } => (vec![target(at, offset)], true),
        Instruction::Table { bytes, .. } => {
            let entries =
                object.data_from(at + 4).step_by(bytes as usize).filter_map(|entry| object.number(entry, bytes));
            (entries.map(|entry| target(at, 2 * entry as i32)).collect(), false)
        }
        _ => (vec![], !instruction.jumps() && !matches!(instruction, Instruction::Undefined)),
    };
    let still =
        if let Instruction::It(state) = instruction { 4 - state.trailing_zeros() } else { governed.saturating_sub(1) };
    let next = ((goes_on || governed > 0) && !object.starts.contains(&(at + bytes))).then_some((at + bytes, still));
    next.into_iter().chain(targets.into_iter().map(|to| (to, 0))).collect()
}
