//! Gives each spilled value a stack slot. Values that are never live together share one, and a parameter
//! shares with its arguments where it can, so that passing it along costs nothing.

use std::collections::BTreeMap;

use super::next_use::NextUses;
use super::problem::Problem;
use super::spills::{Spills, Store};
use crate::Reg;

/// How many slots are tried before a new one is made.
const SEARCH_WIDTH: usize = 256;

pub struct Slots {
    /// For each value, unless none is spilled.
    offsets: Vec<Option<u32>>,
    pub bytes: u32,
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

pub fn assign(problem: &Problem, next_uses: &NextUses, spills: &Spills) -> Slots {
    let all = (0..problem.value_count()).map(Reg::from_index);
    let spilled: Vec<Reg> = all.filter(|&value| spills.store(value) != Store::Never).collect();
    let mut slots = Slots { offsets: Vec::new(), bytes: 0 };
    if spilled.is_empty() {
        return slots;
    }
    slots.offsets.resize(problem.value_count(), None);
    let mut ranges = live_ranges(problem, next_uses, &spilled);
    let mut leaders: Vec<u32> = (0..spilled.len() as u32).collect();
    for (_, param, arg) in passings(problem, spills, &spilled) {
        let (a, b) = (super::graph::leader(&mut leaders, param), super::graph::leader(&mut leaders, arg));
        if a != b && !ranges[a].overlaps(&ranges[b]) {
            let absorbed = std::mem::take(&mut ranges[b]);
            ranges[a].absorb(absorbed);
            leaders[b] = a as u32;
        }
    }

    let bytes = |group: usize| problem.machine.bytes(problem.class(spilled[group]));
    let mut groups: Vec<usize> = (0..spilled.len()).filter(|&group| leaders[group] == group as u32).collect();
    // The widest go first, so that every slot is aligned.
    groups.sort_by_key(|&group| (u32::MAX - bytes(group), ranges[group].0.keys().next().copied()));
    let mut made: Vec<(u32, u32, Ranges)> = Vec::new();
    for group in groups {
        let fits = |(_, size, taken): &(u32, u32, Ranges)| *size == bytes(group) && !taken.overlaps(&ranges[group]);
        let recent = made.len().saturating_sub(SEARCH_WIDTH);
        let slot = made[recent..].iter().position(fits).map_or(made.len(), |position| recent + position);
        if slot == made.len() {
            made.push((slots.bytes, bytes(group), Ranges::default()));
            slots.bytes += bytes(group);
        }
        made[slot].2.absorb(std::mem::take(&mut ranges[group]));
        slots.offsets[spilled[group].index()] = Some(made[slot].0);
    }
    for (index, &value) in spilled.iter().enumerate() {
        let offset = slots.offset(spilled[super::graph::leader(&mut leaders, index)]);
        slots.offsets[value.index()] = Some(offset);
    }
    slots
}

/// Each spilled argument of a parameter that is in memory, the busiest first, as indices into `spilled`.
fn passings(problem: &Problem, spills: &Spills, spilled: &[Reg]) -> Vec<(f32, usize, usize)> {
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
