//! Gives each spilled value a stack slot. Values that are never live together share a slot, and a block parameter is
//! coalesced with its arguments where possible, so that the edge needs no move.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashSet;

use super::next_use::NextUses;
use super::problem::Problem;
use super::spills::{Spills, Store};
use super::{Lease, spans};
use crate::Reg;

/// How many of the newest slots are searched for a gap. An older slot is reused only after its last range ends.
const SEARCH_WIDTH: usize = 256;

pub struct Slots {
    /// For each value, unless none is spilled.
    offsets: Vec<Option<u32>>,
    pub bytes: u32,
    /// If the live sets are truncated, a lease for each value that stays in its slot beyond the block that stores it.
    pub leases: Vec<Lease>,
}

impl Slots {
    pub fn offset(&self, value: Reg) -> u32 {
        self.offsets[value.index()].expect("the value is spilled")
    }
}

/// Disjoint half-open ranges of positions, as a map from start to end.
#[derive(Default)]
struct Ranges(BTreeMap<u32, u32>);

impl Ranges {
    fn start(&self) -> u32 {
        self.0.first_key_value().map_or(0, |(&start, _)| start)
    }

    fn end(&self) -> u32 {
        self.0.last_key_value().map_or(0, |(_, &end)| end)
    }

    fn overlaps(&self, other: &Ranges) -> bool {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        few.0.iter().any(|(&start, &end)| many.0.range(..end).next_back().is_some_and(|(_, &last)| last > start))
    }

    fn absorb(&mut self, mut other: Ranges) {
        if self.0.len() < other.0.len() {
            std::mem::swap(self, &mut other);
        }
        self.0.extend(other.0);
    }
}

struct Slot {
    offset: u32,
    taken: Ranges,
    /// The slot is known to be occupied up to here. Caching this saves most searches.
    busy_until: u32,
}

/// The slots of one size. Groups of values must be placed in the order in which their ranges start.
#[derive(Default)]
struct Pool {
    slots: Vec<Slot>,
    /// The slots older than [`SEARCH_WIDTH`], ordered by the end of their last range.
    earlier: BinaryHeap<Reverse<(u32, usize)>>,
}

impl Pool {
    /// Assigns the ranges to a slot and returns its offset. If no slot has room, adds a slot at offset `fresh`.
    fn place(&mut self, ranges: Ranges, fresh: u32) -> u32 {
        let start = ranges.start();
        let fits = |slot: &mut Slot| {
            if slot.busy_until <= start {
                slot.busy_until = slot.taken.0.range(..=start).next_back().map_or(0, |(_, &end)| end);
            }
            slot.busy_until <= start && !slot.taken.overlaps(&ranges)
        };
        let recent = self.slots.len().saturating_sub(SEARCH_WIDTH);
        let index = if let Some(position) = self.slots[recent..].iter_mut().position(fits) {
            recent + position
        } else if let Some(mut first_free) = self.earlier.peek_mut().filter(|first| first.0.0 <= start) {
            first_free.0.0 = ranges.end();
            first_free.0.1
        } else {
            if self.slots.len() >= SEARCH_WIDTH {
                self.earlier.push(Reverse((self.slots[recent].taken.end(), recent)));
            }
            self.slots.push(Slot { offset: fresh, taken: Ranges::default(), busy_until: 0 });
            self.slots.len() - 1
        };
        self.slots[index].taken.absorb(ranges);
        self.slots[index].offset
    }
}

pub fn assign(problem: &Problem, next_uses: &NextUses, spills: &Spills) -> Slots {
    let all = (0..problem.value_count()).map(Reg::from_index);
    let spilled: Vec<Reg> = all.filter(|&value| spills.store(value) != Store::Never).collect();
    let mut slots = Slots { offsets: Vec::new(), bytes: 0, leases: Vec::new() };
    if spilled.is_empty() {
        return slots;
    }
    slots.offsets.resize(problem.value_count(), None);
    let spans = (!next_uses.is_complete).then(|| spans::find(problem, &spilled));
    let mut ranges = match &spans {
        Some(spans) => spilled.iter().map(|value| Ranges([spans[value.index()].points].into())).collect(),
        None => live_ranges(problem, next_uses, &spilled),
    };
    // Groups only grow, so two that overlap need not be compared again for each edge between them.
    let mut overlapping = FxHashSet::default();
    let mut leaders: Vec<u32> = (0..spilled.len() as u32).collect();
    for (_, param, arg) in coalescing_candidates(problem, spills, &spilled) {
        let (a, b) = (super::graph::leader(&mut leaders, param), super::graph::leader(&mut leaders, arg));
        if a == b || overlapping.contains(&(a, b)) {
            continue;
        }
        if ranges[a].overlaps(&ranges[b]) {
            overlapping.insert((a, b));
        } else {
            let absorbed = std::mem::take(&mut ranges[b]);
            ranges[a].absorb(absorbed);
            leaders[b] = a as u32;
        }
    }

    let bytes = |group: usize| problem.registers.bytes(problem.class(spilled[group]));
    let mut groups: Vec<usize> = (0..spilled.len()).filter(|&group| leaders[group] == group as u32).collect();
    // The widest go first, so that every slot is aligned.
    groups.sort_by_key(|&group| (u32::MAX - bytes(group), ranges[group].start()));
    for same_size in groups.chunk_by(|&a, &b| bytes(a) == bytes(b)) {
        let mut pool = Pool::default();
        for &group in same_size {
            let offset = pool.place(std::mem::take(&mut ranges[group]), slots.bytes);
            slots.bytes = slots.bytes.max(offset + bytes(group));
            slots.offsets[spilled[group].index()] = Some(offset);
        }
    }
    for (index, &value) in spilled.iter().enumerate() {
        let offset = slots.offset(spilled[super::graph::leader(&mut leaders, index)]);
        slots.offsets[value.index()] = Some(offset);
        if let Some(spans) = &spans {
            let from = match spills.store(value) {
                Store::AtStartOf(block) => block,
                _ => problem.home_block(value).expect("a spilled value has a definition"),
            };
            let last = spans[value.index()].last;
            slots.leases.extend((last > problem.cfg.position(from)).then_some(Lease { value, offset, from, last }));
        }
    }
    slots
}

/// The frequency, parameter and argument of each edge that passes a spilled value to a parameter in memory, the most
/// frequent first. Values are indices into `spilled`.
fn coalescing_candidates(problem: &Problem, spills: &Spills, spilled: &[Reg]) -> Vec<(f32, usize, usize)> {
    let mut found = Vec::new();
    for (param, &value) in spilled.iter().enumerate().filter(|&(_, &value)| spills.store(value) == Store::OnEdges) {
        for (_, edge) in problem.incoming(problem.home_block(value).expect("a parameter has a block")) {
            if let Ok(arg) = spilled.binary_search(&problem.before_edge(edge, value)) {
                found.push((edge.frequency, param, arg));
            }
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found
}

/// Each instruction has a position for its uses and one for its results, and each block one at either end.
fn live_ranges(problem: &Problem, next_uses: &NextUses, spilled: &[Reg]) -> Vec<Ranges> {
    let mut index_of = vec![None; problem.value_count()];
    for (index, value) in spilled.iter().enumerate() {
        index_of[value.index()] = Some(index as u32);
    }
    let mut ranges: Vec<Vec<(u32, u32)>> = vec![Vec::new(); spilled.len()];
    let mut at = 0;
    for &block in &problem.cfg.order {
        let mut touch = |value: Reg, at: u32, starts: bool| {
            let Some(index) = index_of[value.index()].map(|index| index as usize) else { return };
            match ranges[index].last_mut() {
                Some((_, end)) if !starts || *end == at => *end = at + 1,
                _ => ranges[index].push((at, at + 1)),
            }
        };
        for &(value, _) in &next_uses.entry[block] {
            touch(value, at, true);
        }
        for inst in problem.blocks[block].insts.clone() {
            for (_, operand) in problem.operands_of(inst) {
                touch(operand.value, at + 1 + u32::from(operand.role.is_def()), operand.role.is_def());
            }
            at += 2;
        }
        for edge in &problem.blocks[block].edges {
            for &(value, _) in &next_uses.entry[edge.to] {
                touch(problem.before_edge(edge, value), at + 1, false);
            }
        }
        at += 2;
    }
    ranges.into_iter().map(|ranges| Ranges(ranges.into_iter().collect())).collect()
}
