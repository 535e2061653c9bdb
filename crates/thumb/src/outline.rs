//! Outlining: a run of instructions that the program repeats becomes a function, and each run a call.
//!
//! Calls and returns keep the flags and the stack pointer, so any run will do that has no label or branch, and
//! lies where lr is free. Repeats are found by lengthening, one instruction at a time, the runs that repeat,
//! and are taken greedily by the bytes that they save.

use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Declaration, Program};
use planish_mach::RegSet;
use rustc_hash::FxHashMap;

use crate::emit::{self, Code};
use crate::inst::{Callee, Inst, Linkage, Op};
use crate::regs::{IP, LR, PC, SP};

const LONGEST: usize = 24;
const CALL_BYTES: i64 = 4;
/// A run must be this much longer than a call, or the cycles that it loses are not worth the bytes.
const LEAST_GAIN_PER_CALL: i64 = 2;
/// The number of an instruction that cannot be outlined.
const BARRED: u32 = u32::MAX;

/// A function, and which of its labels start code that is too hot to be slowed.
pub struct Input {
    pub code: Code,
    pub hot: SecondaryMap<Block, bool>,
}

/// One distinct instruction.
struct Kind {
    inst: Inst,
    bytes: i64,
    /// It can only be a run's last, and the outlined function then needs no return.
    ends: bool,
}

/// The whole program as a string of instructions, by their kinds.
#[derive(Default)]
struct Text {
    kinds: Vec<Kind>,
    numbers: Vec<u32>,
}

pub fn outline(program: &mut Program, functions: Vec<Input>) -> Vec<Code> {
    let text = Text::new(&functions);
    let mut outlined = Vec::new();
    // For each run that is replaced, its length and what stands in its place.
    let mut calls: FxHashMap<usize, (usize, Op)> = FxHashMap::default();
    for (length, starts) in text.choose() {
        let name = format!("planish.outlined.{}", outlined.len());
        let id = program.declarations.push(Declaration::private(name, Vec::new(), Vec::new()));
        let kinds = text.numbers[starts[0]..][..length].iter().map(|&number| &text.kinds[number as usize]);
        let mut insts: Vec<Inst> = kinds.map(|kind| kind.inst.clone()).collect();
        let mut call = Op::Call(Callee::Direct(id), Box::<Linkage>::default());
        match insts[length - 1].op {
            Op::Call(Callee::Direct(callee), _) => insts[length - 1].op = Op::TailCall(callee),
            Op::Call(Callee::Indirect(reg), _) => insts[length - 1].op = Op::JumpTo(reg),
            Op::Pop(_) => call = Op::TailCall(id),
            _ => insts.push(Op::JumpTo(LR).into()),
        }
        calls.extend(starts.into_iter().map(|start| (start, (length, call.clone()))));
        outlined.push(Code { id, insts });
    }

    let (mut at, mut resume) = (0, 0);
    let mut rewrite = |Input { mut code, .. }: Input| {
        code.insts.retain_mut(|inst| {
            let is_kept = at >= resume;
            if let Some((length, call)) = calls.remove(&at) {
                (*inst, resume) = (call.into(), at + length);
            }
            at += 1;
            is_kept
        });
        code
    };
    functions.into_iter().map(&mut rewrite).chain(outlined).collect()
}

/// The instruction as it would stand in an outlined function, if it can.
fn as_kind(inst: &Inst) -> Option<Kind> {
    let mut inst = inst.clone();
    let touched = inst.touched();
    let mut bytes = i64::from(emit::size(&inst.op, inst.when.is_some()));
    let ends = match &mut inst.op {
        Op::Label(_) | Op::Jump(_) | Op::JumpIf(..) | Op::JumpIfZero { .. } | Op::JumpTable { .. } => return None,
        Op::JumpTo(_) | Op::TailCall(_) | Op::Trap(None, _) | Op::Undefined | Op::Push(_) => return None,
        Op::Call(..) => true,
        Op::Pop(regs) => regs.contains(PC).then_some(true)?,
        _ if (touched.reads | touched.writes).contains(LR) || touched.writes.contains(SP) => return None,
        Op::Check { free, .. } => {
            bytes = if free.is_empty() { 12 } else { 8 };
            *free = *free & RegSet::of(IP);
            false
        }
        _ => false,
    };
    Some(Kind { inst, bytes, ends })
}

/// Whether lr holds something that will be read, before each instruction.
fn link_register_live(insts: &[Inst]) -> Vec<bool> {
    let (mut live, mut at_label) = (vec![false; insts.len()], SecondaryMap::<Block, bool>::new());
    let touched: Vec<_> = insts.iter().map(Inst::touched).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut after = false;
        for (at, inst) in insts.iter().enumerate().rev() {
            after = match &inst.op {
                Op::Label(label) => {
                    changed |= std::mem::replace(&mut at_label[*label], after) != after;
                    after
                }
                Op::Jump(to) => at_label[*to],
                Op::JumpIf(_, to) | Op::JumpIfZero { to, .. } => after || at_label[*to],
                Op::JumpTable { targets, .. } => targets.iter().any(|&to| at_label[to]),
                Op::TailCall(_) | Op::JumpTo(_) => true,
                Op::Trap(None, _) | Op::Undefined => false,
                _ => after && (touched[at].writes & (RegSet::of(LR) | RegSet::of(PC))).is_empty(),
            } || touched[at].reads.contains(LR);
            live[at] = after;
        }
    }
    live
}

impl Text {
    fn new(functions: &[Input]) -> Text {
        let mut text = Text::default();
        let mut known: FxHashMap<Inst, u32> = FxHashMap::default();
        for Input { code, hot } in functions {
            let mut is_hot = false;
            for (inst, is_live) in code.insts.iter().zip(link_register_live(&code.insts)) {
                if let Op::Label(label) = inst.op {
                    is_hot = hot[label];
                }
                let kind = if is_hot || is_live { None } else { as_kind(inst) };
                text.numbers.push(kind.map_or(BARRED, |kind| {
                    *known.entry(kind.inst.clone()).or_insert_with(|| {
                        text.kinds.push(kind);
                        text.kinds.len() as u32 - 1
                    })
                }));
            }
        }
        text.numbers.push(BARRED);
        text
    }

    /// The bytes that outlining a run from so many places saves.
    fn gain(&self, start: usize, length: usize, places: usize) -> i64 {
        let kinds = || self.numbers[start..][..length].iter().map(|&number| &self.kinds[number as usize]);
        let bytes: i64 = kinds().map(|kind| kind.bytes).sum();
        // Alone in a function, a check shares neither its literal nor its branch to the trap.
        let unshared = |kind: &Kind| match kind.inst.op {
            Op::Check { .. } => 7,
            Op::Trap(..) | Op::Literal { .. } => 2,
            _ => 0,
        };
        let body = bytes + kinds().map(unshared).sum::<i64>() + if kinds().any(|kind| kind.ends) { 0 } else { 2 };
        if bytes - CALL_BYTES < LEAST_GAIN_PER_CALL { 0 } else { places as i64 * (bytes - CALL_BYTES) - body }
    }

    /// Every run that repeats, as its length and the places where it starts, in order.
    fn repeats(&self) -> Vec<(usize, Vec<usize>)> {
        let mut found = Vec::new();
        let mut groups: Vec<Vec<usize>> = vec![(0..self.numbers.len()).collect()];
        for length in 1..=LONGEST {
            let last = |start: &usize| self.numbers[start + length - 1];
            for mut group in std::mem::take(&mut groups) {
                group.retain(|start| last(start) != BARRED);
                group.sort_by_key(last);
                for same in group.chunk_by(|a, b| last(a) == last(b)).filter(|same| same.len() > 1) {
                    if self.gain(same[0], length, same.len()) > 0 {
                        found.push((length, same.to_vec()));
                    }
                    if !self.kinds[last(&same[0]) as usize].ends {
                        groups.push(same.to_vec());
                    }
                }
            }
        }
        found
    }

    /// Runs that do not overlap.
    fn choose(&self) -> Vec<(usize, Vec<usize>)> {
        let mut repeats = self.repeats();
        let gain = |(length, starts): &(usize, Vec<usize>)| {
            starts.first().map_or(0, |&first| self.gain(first, *length, starts.len()))
        };
        let mut best: BinaryHeap<(i64, usize)> = repeats.iter().map(gain).zip(0..).collect();
        let (mut taken, mut chosen) = (vec![false; self.numbers.len()], Vec::new());
        while let Some((hoped, index)) = best.pop() {
            let (length, starts) = &mut repeats[index];
            let mut free_from = 0;
            starts.retain(|&start| {
                let is_free = start >= free_from && !taken[start..][..*length].contains(&true);
                free_from = if is_free { start + *length } else { free_from };
                is_free
            });
            match gain(&repeats[index]) {
                ..=0 => {}
                now if now < hoped => best.push((now, index)),
                _ => {
                    let (length, starts) = std::mem::take(&mut repeats[index]);
                    starts.iter().for_each(|&start| taken[start..][..length].fill(true));
                    chosen.push((length, starts));
                }
            }
        }
        chosen
    }
}
