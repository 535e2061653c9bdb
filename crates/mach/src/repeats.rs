//! Outlining: a run of instructions that the program repeats becomes a function, and each run a call.
//!
//! Repeats are found by extending shorter repeats one instruction at a time, and are chosen greedily by bytes saved.

use std::collections::BinaryHeap;
use std::ops::Range;

use planish_ir::{Declaration, FuncId, PassInfo, Program};
use rustc_hash::FxHashMap;

use crate::{At, Routine};

pub const OUTLINE: PassInfo = PassInfo::optional("outline");
/// The number of an instruction that cannot be outlined.
pub const ILLEGAL: u32 = u32::MAX;
const LONGEST: usize = 24;

/// The whole program as a string of instructions. A run is given by its start and its length.
pub trait Text {
    type Inst: Clone;

    /// A number for each instruction, which equal ones share, and then [`ILLEGAL`].
    fn numbers(&self) -> &[u32];
    /// Whether the instruction with this number must end a run.
    fn ends(&self, number: u32) -> bool;
    /// The bytes that outlining a run from so many places saves.
    fn gain(&self, start: u32, length: usize, places: usize) -> i64;
    /// The same, from these places, which ascend. It is no more than [`Text::gain`] says.
    fn gain_at(&self, starts: &[u32], length: usize) -> i64 {
        starts.first().map_or(0, |&first| self.gain(first, length, starts.len()))
    }
    /// Whether a run may be outlined from this place.
    fn allows(&self, start: u32, length: usize) -> bool;
    /// The code of the function `id` that a run becomes, and what stands in the run's place.
    fn share(&self, start: u32, length: usize, id: FuncId) -> (Vec<Self::Inst>, Self::Inst);
}

/// A run that repeats.
struct Repeat {
    length: u8,
    /// Its occurrences, as a range of the sorted positions.
    all: Range<u32>,
}

/// `text` is that of `functions`.
pub fn outline<T: Text>(
    program: &mut Program,
    mut functions: Vec<Routine<At<T::Inst>>>,
    text: &T,
) -> Vec<Routine<At<T::Inst>>> {
    let mut outlined = Vec::new();
    // For each outlined function, the length of its run and what stands in its place; and where each run starts.
    let (mut calls, mut sites) = (Vec::new(), Vec::new());
    for (length, starts) in choose(text) {
        let name = format!("planish.outlined.{}", outlined.len());
        let id = program.declarations.push(Declaration::private(name, Vec::new(), Vec::new()));
        let (insts, call) = text.share(starts[0], length, id);
        sites.extend(starts.into_iter().map(|start| (start, calls.len() as u32)));
        calls.push((length, call));
        outlined.push((id, insts.into_iter().map(At::from).collect()));
    }

    sites.sort_unstable();
    let mut sites = sites.into_iter().peekable();
    let (mut at, mut resume) = (0, 0);
    for (_, insts) in &mut functions {
        insts.retain_mut(|inst| {
            let is_kept = at >= resume;
            if let Some((_, call)) = sites.next_if(|&(start, _)| start as usize == at) {
                let (length, call) = &calls[call as usize];
                (inst.inst, resume) = (call.clone(), at + length);
            }
            at += 1;
            is_kept
        });
    }
    functions.extend(outlined);
    functions
}

/// Every repeat that would save bytes, and the positions of the text, sorted so that each repeat's are contiguous.
/// A longer run's occurrences are a subset of its prefix's, so one array serves all lengths.
fn repeats(text: &impl Text) -> (Vec<Repeat>, Vec<u32>) {
    let count = u32::try_from(text.numbers().len()).expect("a module's limits keep its code far shorter");
    let mut sorted: Vec<u32> = (0..count).collect();
    let (mut found, mut groups, mut keys) = (Vec::new(), Vec::from_iter(Some(0..count)), Vec::new());
    for length in 1..=LONGEST {
        for Range { mut start, end } in std::mem::take(&mut groups) {
            let group = &mut sorted[start as usize..end as usize];
            keys.clear();
            keys.extend(group.iter().map(|&at| (text.numbers()[at as usize + length - 1], at)));
            keys.sort_by_key(|&(last, _)| last);
            group.iter_mut().zip(&keys).for_each(|(at, key)| *at = key.1);
            for same in keys.chunk_by(|a, b| a.0 == b.0) {
                let ((last, first), all) = (same[0], start..start + same.len() as u32);
                start = all.end;
                if same.len() == 1 || last == ILLEGAL {
                    continue;
                }
                if text.gain(first, length, same.len()) > 0 {
                    found.push(Repeat { length: length as u8, all: all.clone() });
                }
                if !text.ends(last) {
                    groups.push(all);
                }
            }
        }
    }
    (found, sorted)
}

/// Runs that do not overlap, as their lengths and the places where they start, in order.
fn choose(text: &impl Text) -> Vec<(usize, Vec<u32>)> {
    let (repeats, sorted) = repeats(text);
    let all = |repeat: &Repeat| &sorted[repeat.all.start as usize..repeat.all.end as usize];
    let mut best: BinaryHeap<(i64, usize)> =
        repeats.iter().map(|it| text.gain(all(it)[0], it.length.into(), it.all.len())).zip(0..).collect();
    // The remaining occurrences of each repeat that was queued again with a lower gain.
    let mut left: FxHashMap<usize, Vec<u32>> = FxHashMap::default();
    let (mut taken, mut chosen) = (vec![false; text.numbers().len()], Vec::new());
    while let Some((hoped, index)) = best.pop() {
        let length = usize::from(repeats[index].length);
        let is_free = |&start: &u32| !taken[start as usize..][..length].contains(&true) && text.allows(start, length);
        let earlier = left.remove(&index);
        let candidates = earlier.as_deref().unwrap_or(all(&repeats[index]));
        let mut starts: Vec<u32> = candidates.iter().copied().filter(is_free).collect();
        starts.sort_unstable();
        starts.dedup_by(|next, kept| *next < *kept + length as u32);
        match text.gain_at(&starts, length) {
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
