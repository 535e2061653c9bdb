//! The checks of machine code that are the same for every target.

use std::borrow::Borrow;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, FuncId};

use crate::{Code, Ending, FlagEffect, Flow, RegSet};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("`{0}` reads flags that nothing has set")]
    Flags(String),
    #[error("{0} does not end as its edges require")]
    Ending(Block),
    #[error("at `{0}` the stack is not as the frame has it")]
    Stack(String),
    #[error("control runs off the end, or to a label that is not there")]
    Flow,
}

/// Checks that every read of the flags sees a comparison's result. The flags are undefined at the start and at labels.
pub fn flags<I: Flow>(insts: &[impl Borrow<I>]) -> Result<(), Fault> {
    let mut set = false;
    for inst in insts.iter().map(Borrow::borrow) {
        if inst.reads_flags() && !set {
            return Err(Fault::Flags(inst.to_string()));
        }
        set = match inst.flag_effect() {
            FlagEffect::Keeps => set && inst.as_label().is_none(),
            FlagEffect::Sets => true,
            FlagEffect::Destroys => false,
        };
    }
    Ok(())
}

/// Checks that each block passes [`flags`], and has a terminator only at its end and only one that matches its edges.
pub fn blocks<I: Flow>(code: &Code<I>) -> Result<(), Fault> {
    for block in code.cfg().order {
        let data = &code.blocks[block];
        flags::<I>(&data.insts)?;
        let mut endings = data.insts.iter().rev().map(|inst| inst.ending());
        let fits = match endings.next().flatten() {
            None => data.edges.len() == 1,
            Some(Ending::Branch) => data.edges.len() == 2,
            Some(Ending::Switch(table)) => table.iter().all(|&edge| (edge as usize) < data.edges.len()),
            Some(Ending::Leaves) => data.edges.is_empty(),
        };
        if !fits || endings.any(|ending| ending.is_some()) {
            return Err(Fault::Ending(block));
        }
    }
    Ok(())
}

/// A finished function's contract with its caller.
#[derive(Clone, Copy, Debug)]
pub struct FrameContract {
    /// The callee-saved registers, and the return address register if there is one.
    pub preserved: RegSet,
    /// The most by which its instructions move the stack pointer.
    pub stack_bytes: u32,
    /// The routines that end the call from the host at any stack depth: for a return, and for a trap.
    pub unwinds_by: [FuncId; 2],
}

/// Where control goes after an instruction.
pub enum Successor {
    Next,
    Label(Block),
}

/// Follows every path of a finished function from the default stack state, and checks that all paths to an instruction
/// agree on the state. `step` lists an instruction's successors, each with its state.
pub fn paths<I: Flow, Stack: Copy + Default + Eq, Error: From<Fault>>(
    insts: &[impl Borrow<I>],
    mut step: impl FnMut(&I, Stack, &mut Vec<(Successor, Stack)>) -> Result<(), Error>,
) -> Result<(), Error> {
    let labels: SecondaryMap<Block, Option<usize>> =
        insts.iter().enumerate().filter_map(|(at, inst)| Some((inst.borrow().as_label()?, Some(at)))).collect();
    let mut seen = vec![None; insts.len()];
    let (mut pending, mut onward) = (vec![(0, Stack::default())], Vec::new());
    while let Some((at, stack)) = pending.pop() {
        let inst = insts.get(at).ok_or(Fault::Flow)?.borrow();
        match seen[at].replace(stack) {
            Some(other) if other == stack => continue,
            Some(_) => return Err(Fault::Stack(inst.to_string()).into()),
            None => step(inst, stack, &mut onward)?,
        }
        for (to, stack) in onward.drain(..) {
            pending.push(match to {
                Successor::Next => (at + 1, stack),
                Successor::Label(label) => (labels[label].ok_or(Fault::Flow)?, stack),
            });
        }
    }
    Ok(())
}
