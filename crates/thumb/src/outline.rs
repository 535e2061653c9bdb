//! Outlining: a run of instructions that the program repeats becomes a function, and each run a call.
//!
//! Calls and returns keep the flags and sp, so any run qualifies that has no label or branch and lies where lr is dead.
//! Repeats are found by extending shorter repeats one instruction at a time, and are chosen greedily by bytes saved.

use std::collections::BinaryHeap;
use std::ops::Range;

use planish_ir::{Block, Declaration, FuncId, Program};
use planish_mach::{At, Finished, RegSet};
use rustc_hash::FxHashMap;

use crate::backend::{Details, Thumb};
use crate::emit;
use crate::inst::{CallOperands, Callee, Inst, Op};
use crate::regs::{IP, LR, PC, SP};

const LONGEST: usize = 24;
const CALL_BYTES: i64 = 4;
/// In warm code a run must be this much longer than a call, or the cycles that it loses are not worth the bytes. One that
/// needs no return of its own loses half as many.
const LEAST_WARM_GAIN: i64 = 10;
const LEAST_WARM_GAIN_WITHOUT_RETURN: i64 = 6;
/// The number of an instruction that cannot be outlined.
const ILLEGAL: u32 = u32::MAX;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Temperature {
    /// Any run that saves bytes is outlined.
    #[default]
    Cold,
    /// Only long runs are.
    Warm,
    /// None is.
    Hot,
}

/// One distinct instruction.
struct Kind {
    inst: Inst,
    bytes: i64,
    /// Whether the instruction must end a run, in which case the outlined function needs no return.
    ends: bool,
}

/// The whole program as a string of instructions, by their kinds.
#[derive(Default)]
struct Text {
    kinds: Vec<Kind>,
    numbers: Vec<u32>,
    /// Whether each is conditional.
    conditional: Vec<bool>,
    warm: Vec<bool>,
}

/// A run that repeats.
struct Repeat {
    length: u8,
    /// Its occurrences, as a range of the sorted positions.
    all: Range<u32>,
}

pub fn outline(program: &mut Program, functions: Vec<Finished<Thumb>>) -> Vec<(FuncId, Vec<At<Inst>>)> {
    let text = Text::new(&functions);
    let mut outlined = Vec::new();
    // For each outlined function, the length of its run and what stands in its place; and where each run starts.
    let (mut calls, mut sites) = (Vec::new(), Vec::new());
    for (length, starts) in text.choose() {
        let name = format!("planish.outlined.{}", outlined.len());
        let id = program.declarations.push(Declaration::private(name, Vec::new(), Vec::new()));
        let mut insts: Vec<Inst> = text.kinds_of(starts[0], length).map(|kind| kind.inst.clone()).collect();
        let mut call = Op::Call(Callee::Direct(id), Box::<CallOperands>::default());
        match insts[length - 1].op {
            Op::Call(Callee::Direct(callee), _) => insts[length - 1].op = Op::TailCall(callee),
            Op::Call(Callee::Indirect(reg), _) => insts[length - 1].op = Op::JumpTo(reg),
            Op::Pop(_) => call = Op::TailCall(id),
            _ => insts.push(Op::JumpTo(LR).into()),
        }
        sites.extend(starts.into_iter().map(|start| (start, calls.len() as u32)));
        calls.push((length, call));
        outlined.push((id, insts.into_iter().map(At::from).collect()));
    }

    sites.sort_unstable();
    let mut sites = sites.into_iter().peekable();
    let (mut at, mut resume) = (0, 0);
    let mut rewrite = |Finished { id, mut insts, .. }: Finished<Thumb>| {
        insts.retain_mut(|inst| {
            let is_kept = at >= resume;
            if let Some((_, call)) = sites.next_if(|&(start, _)| start as usize == at) {
                let (length, call) = &calls[call as usize];
                (inst.inst, resume) = (call.clone().into(), at + length);
            }
            at += 1;
            is_kept
        });
        (id, insts)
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

/// Whether lr is live before each instruction.
fn link_register_live(insts: &[At<Inst>]) -> Vec<bool> {
    let touched: Vec<_> = insts.iter().map(|inst| inst.touched()).collect();
    let mut jumps: Vec<(Block, usize)> = Vec::new();
    // The worklist of positions where lr is live. Liveness spreads backward from each.
    let mut pending = Vec::new();
    for (at, inst) in insts.iter().enumerate() {
        match &inst.op {
            Op::Jump(to) | Op::JumpIf(_, to) | Op::JumpIfZero { to, .. } => jumps.push((*to, at)),
            Op::JumpTable { targets, .. } => jumps.extend(targets.iter().map(|&to| (to, at))),
            Op::TailCall(_) | Op::JumpTo(_) => pending.push(at),
            _ => {}
        }
        pending.extend(touched[at].reads.contains(LR).then_some(at));
    }
    jumps.sort_unstable();
    let passes_on = |&at: &usize| match insts[at].op {
        Op::Jump(_) | Op::JumpTable { .. } | Op::Trap(None, _) | Op::Undefined => false,
        Op::Label(_) | Op::JumpIf(..) | Op::JumpIfZero { .. } => true,
        _ => (touched[at].writes & (RegSet::of(LR) | RegSet::of(PC))).is_empty(),
    };
    let mut live = vec![false; insts.len()];
    while let Some(at) = pending.pop() {
        if std::mem::replace(&mut live[at], true) {
            continue;
        }
        if let Op::Label(label) = insts[at].op {
            let from_first = jumps[jumps.partition_point(|&(to, _)| to < label)..].iter();
            pending.extend(from_first.take_while(|&&(to, _)| to == label).map(|&(_, jump)| jump));
        }
        pending.extend(at.checked_sub(1).filter(passes_on));
    }
    live
}

impl Text {
    fn new(functions: &[Finished<Thumb>]) -> Text {
        let mut text = Text::default();
        let mut known: FxHashMap<Inst, u32> = FxHashMap::default();
        for Finished { insts, details: Details { temperatures, .. }, .. } in functions {
            let mut temperature = Temperature::Cold;
            for (inst, is_live) in insts.iter().zip(link_register_live(insts)) {
                if let Op::Label(label) = inst.op {
                    temperature = temperatures[label];
                }
                let kind = if temperature == Temperature::Hot || is_live { None } else { as_kind(inst) };
                text.warm.push(temperature == Temperature::Warm);
                text.conditional.push(inst.when.is_some());
                text.numbers.push(kind.map_or(ILLEGAL, |kind| {
                    *known.entry(kind.inst.clone()).or_insert_with(|| {
                        text.kinds.push(kind);
                        text.kinds.len() as u32 - 1
                    })
                }));
            }
        }
        text.numbers.push(ILLEGAL);
        text.conditional.push(false);
        text
    }

    /// Whether a run that starts or ends here would split an `it` block. The isolation check forgets between two blocks.
    fn splits_block(&self, at: usize) -> bool {
        at > 0 && self.conditional[at - 1] && self.conditional[at]
    }

    /// The bytes that outlining a run from so many places saves.
    fn gain(&self, start: u32, length: usize, places: usize) -> i64 {
        let kinds = || self.kinds_of(start, length);
        let bytes: i64 = kinds().map(|kind| kind.bytes).sum();
        // Alone in a function, a check shares neither its literal nor its branch to the trap.
        let unshared = |kind: &Kind| match kind.inst.op {
            Op::Check { .. } => 7,
            Op::Trap(..) | Op::Literal { .. } => 2,
            _ => 0,
        };
        let body = bytes + kinds().map(unshared).sum::<i64>() + if kinds().any(|kind| kind.ends) { 0 } else { 2 };
        places as i64 * (bytes - CALL_BYTES) - body
    }

    fn kinds_of(&self, start: u32, length: usize) -> impl Iterator<Item = &Kind> {
        self.numbers[start as usize..][..length].iter().map(|&number| &self.kinds[number as usize])
    }

    fn is_worth_cycles(&self, start: u32, length: usize) -> bool {
        let kinds = || self.kinds_of(start, length);
        let least = if kinds().any(|kind| kind.ends) { LEAST_WARM_GAIN_WITHOUT_RETURN } else { LEAST_WARM_GAIN };
        kinds().map(|kind| kind.bytes).sum::<i64>() - CALL_BYTES >= least
    }

    /// Every repeat that would save bytes, and the positions of the text, sorted so that each repeat's are contiguous.
    /// A longer run's occurrences are a subset of its prefix's, so one array serves all lengths.
    fn repeats(&self) -> (Vec<Repeat>, Vec<u32>) {
        let count = u32::try_from(self.numbers.len()).expect("a module's limits keep its code far shorter");
        let mut sorted: Vec<u32> = (0..count).collect();
        let (mut found, mut groups, mut keys) = (Vec::new(), Vec::from_iter(Some(0..count)), Vec::new());
        for length in 1..=LONGEST {
            for Range { mut start, end } in std::mem::take(&mut groups) {
                let group = &mut sorted[start as usize..end as usize];
                keys.clear();
                keys.extend(group.iter().map(|&at| (self.numbers[at as usize + length - 1], at)));
                keys.sort_by_key(|&(last, _)| last);
                group.iter_mut().zip(&keys).for_each(|(at, key)| *at = key.1);
                for same in keys.chunk_by(|a, b| a.0 == b.0) {
                    let ((last, first), all) = (same[0], start..start + same.len() as u32);
                    start = all.end;
                    if same.len() == 1 || last == ILLEGAL {
                        continue;
                    }
                    if self.gain(first, length, same.len()) > 0 {
                        found.push(Repeat { length: length as u8, all: all.clone() });
                    }
                    if !self.kinds[last as usize].ends {
                        groups.push(all);
                    }
                }
            }
        }
        (found, sorted)
    }

    /// Runs that do not overlap, as their lengths and the places where they start, in order.
    fn choose(&self) -> Vec<(usize, Vec<u32>)> {
        let (repeats, sorted) = self.repeats();
        let all = |repeat: &Repeat| &sorted[repeat.all.start as usize..repeat.all.end as usize];
        let gain = |length, starts: &[u32]| starts.first().map_or(0, |&first| self.gain(first, length, starts.len()));
        let mut best: BinaryHeap<(i64, usize)> =
            repeats.iter().map(|repeat| gain(repeat.length.into(), all(repeat))).zip(0..).collect();
        // The remaining occurrences of each repeat that was queued again with a lower gain.
        let mut left: FxHashMap<usize, Vec<u32>> = FxHashMap::default();
        let (mut taken, mut chosen) = (vec![false; self.numbers.len()], Vec::new());
        while let Some((hoped, index)) = best.pop() {
            let length = usize::from(repeats[index].length);
            let suits_warm_code = self.is_worth_cycles(all(&repeats[index])[0], length);
            let is_free = |&start: &u32| {
                let (start, end) = (start as usize, start as usize + length);
                (suits_warm_code || !self.warm[start])
                    && !taken[start..end].contains(&true)
                    && !self.splits_block(start)
                    && !self.splits_block(end)
            };
            let earlier = left.remove(&index);
            let candidates = earlier.as_deref().unwrap_or(all(&repeats[index]));
            let mut starts: Vec<u32> = candidates.iter().copied().filter(is_free).collect();
            starts.sort_unstable();
            starts.dedup_by(|next, kept| *next < *kept + length as u32);
            match gain(length, &starts) {
                ..=0 => {}
                now if now < hoped => {
                    best.push((now, index));
                    left.insert(index, starts);
                }
                _ => {
                    starts.iter().for_each(|&start| taken[start as usize..][..length].fill(true));
                    chosen.push((length, starts));
                }
            }
        }
        chosen
    }
}
