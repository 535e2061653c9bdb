//! Places literal pools.
//!
//! From the first load that has no entry yet, a scan gathers literals until the pool could lie no later. The pool goes
//! in the last free gap that keeps as many loads narrow as the first free gap does. With no free gap, it goes in the
//! last gap, with a branch around it. A load reuses an entry of an earlier pool that is within reach.
//!
//! Inserting pools can lengthen branches, which moves pools away from their loads. So a plan keeps a margin, and is
//! checked after relaxation. The fallback is a plan that assumes the largest size of every piece.

use planish_mach::Reg;
use rustc_hash::FxHashMap;

use super::body::{Body, Gap, Label, Literal, Piece};
use super::encode::relative::{Reach, literal_base};
use super::relax::relax;
use crate::regs::LOW;

/// The branch around a pool and the padding before it.
const OVERHEAD: i64 = 6;

pub fn place(body: Body, for_size: bool) -> Body {
    if !body.slots.iter().any(|slot| matches!(slot.piece, Piece::Load { .. })) {
        return body;
    }
    let may_widen = !body.dialect.is_thumb1();
    let likely_size = |piece: &Piece| if may_widen && matches!(piece, Piece::Load { .. }) { 4 } else { piece.size(0) };
    let hopeful = [16, 128].into_iter().map(|margin| with_pools(body.clone(), likely_size, margin, for_size));
    let found = hopeful.into_iter().find(all_loads_reach);
    found.unwrap_or_else(|| with_pools(body, Piece::largest_size, 0, for_size))
}

fn all_loads_reach(body: &Body) -> bool {
    body.slots.iter().zip(&body.offsets).all(|(slot, &offset)| match slot.piece {
        Piece::Load { rt, entry: Some(entry), .. } => {
            body.dialect.load(rt).covers(i64::from(body.offset_of(entry)) - i64::from(literal_base(offset)))
        }
        _ => true,
    })
}

fn with_pools(mut body: Body, size: impl Fn(&Piece) -> u32, margin: i64, for_size: bool) -> Body {
    let mut bounds = vec![0];
    let mut loads = Vec::new();
    for (index, slot) in body.slots.iter().enumerate() {
        bounds.push(bounds[index] + i64::from(size(&slot.piece)));
        if let Piece::Load { rt, literal, .. } = slot.piece {
            loads.push(Load { slot: index, rt, literal, next_narrow: None });
        }
    }
    let mut next = FxHashMap::default();
    for (index, load) in loads.iter_mut().enumerate().rev().filter(|(_, load)| LOW.contains(load.rt)) {
        load.next_narrow = next.insert(load.literal, index);
    }
    let mut planner = Planner { bounds, loads, margin, for_size, inserted: 0, placed: FxHashMap::default() };
    let mut pools = Vec::new();
    let mut first = 0;
    while first < planner.loads.len() {
        let scan = planner.scan(&body, first);
        first += planner.commit(&mut body, first, scan, &mut pools);
    }
    body.insert(pools);
    relax(&mut body);
    body
}

struct Load {
    slot: usize,
    rt: Reg,
    literal: Literal,
    /// If this load could be narrow, the next load of the same literal that could be too.
    next_narrow: Option<usize>,
}

/// Where a load finds its literal.
#[derive(Clone, Copy)]
enum Source {
    Earlier(Label),
    /// At this offset in the pool that is being gathered.
    Pending(i64),
}

struct Scan {
    /// The slot before which the pool goes.
    gap: usize,
    /// For each load that the scan came to, which may be past that slot.
    sources: Vec<Source>,
}

struct Planner {
    /// For each slot, the offset that the plan must allow for, without pools.
    bounds: Vec<i64>,
    loads: Vec<Load>,
    margin: i64,
    for_size: bool,
    /// The bytes of the pools so far.
    inserted: i64,
    /// The latest entry of each literal, with its offset among the `bounds` and pools.
    placed: FxHashMap<Literal, (Label, i64)>,
}

impl Planner {
    /// An earlier entry, if it is in reach and cheaper than a new one.
    fn earlier_entry(&self, body: &Body, load: &Load) -> Option<Label> {
        let &(label, offset) = self.placed.get(&load.literal)?;
        let distance = self.bounds[load.slot] + self.inserted + 4 - offset;
        // A backward load is wide. Widening three loads costs more bytes than a new entry does.
        let third = load.next_narrow.and_then(|second| self.loads[second].next_narrow);
        let is_popular = third.is_some_and(|third| {
            Reach::NARROW_LOAD.covers((body.offsets[self.loads[third].slot] - body.offsets[load.slot]).into())
        });
        (distance + self.margin <= body.dialect.load(load.rt).backward() && !is_popular).then_some(label)
    }

    fn scan(&self, body: &Body, first: usize) -> Scan {
        let start = self.loads[first].slot;
        let mut sources = Vec::new();
        let mut pending = FxHashMap::default();
        let mut pool_size = 0;
        // The last of the `bounds` at which the pool can lie.
        let mut deadline = i64::MAX;
        // For each load, the last pool offset that keeps it narrow; and the least such offset that can still be met.
        let mut narrow_deadlines = Vec::new();
        let mut narrow_deadline = i64::MAX;
        let (mut free_gap, mut last_gap, mut last_narrow_gap) = (None, start, None);
        for index in start..=body.slots.len() {
            let offset = i64::from(body.offsets[index]);
            if self.bounds[index] > deadline || (free_gap.is_some() && offset > narrow_deadline) {
                break;
            }
            if let Some(gap) = body.gap(index).filter(|_| index > start) {
                if pool_size == 0 {
                    return Scan { gap: index, sources };
                }
                last_gap = index;
                if offset + OVERHEAD <= narrow_deadline {
                    last_narrow_gap = Some(index);
                }
                if gap == Gap::Free && free_gap.replace(index).is_none() {
                    let hopeful = narrow_deadlines.iter().copied().filter(|&deadline| deadline >= offset);
                    narrow_deadline = hopeful.min().unwrap_or(i64::MAX);
                    if self.branch_pays(&narrow_deadlines, offset)
                        && let Some(gap) = last_narrow_gap
                    {
                        return Scan { gap, sources };
                    }
                }
            }
            let Some(load) = self.loads.get(first + sources.len()).filter(|load| load.slot == index) else { continue };
            if !pending.contains_key(&load.literal)
                && let Some(label) = self.earlier_entry(body, load)
            {
                sources.push(Source::Earlier(label));
                continue;
            }
            let entry = *pending.entry(load.literal).or_insert_with(|| {
                pool_size += i64::from(load.literal.size());
                pool_size - i64::from(load.literal.size())
            });
            sources.push(Source::Pending(entry));
            // A load counts from at least 2 bytes past its own start.
            let room = body.dialect.load(load.rt).forward() + 2 - entry - OVERHEAD - self.margin;
            deadline = deadline.min(self.bounds[index] + room);
            if LOW.contains(load.rt) {
                let last = offset + Reach::NARROW_LOAD.forward() - entry - self.margin;
                narrow_deadlines.push(last);
                narrow_deadline = narrow_deadline.min(last);
            }
        }
        let early_gap = last_narrow_gap.filter(|_| self.branch_pays(&narrow_deadlines, body.offsets[last_gap].into()));
        Scan { gap: free_gap.or(early_gap).unwrap_or(last_gap), sources }
    }

    /// Whether the loads that a pool at `offset` makes wide cost more than one more pool, with a branch around it.
    fn branch_pays(&self, narrow_deadlines: &[i64], offset: i64) -> bool {
        self.for_size && 2 * narrow_deadlines.iter().filter(|&&deadline| deadline < offset).count() as i64 > OVERHEAD
    }

    /// Builds the pool and assigns entries to the loads before it. Returns the number of those loads.
    fn commit(&mut self, body: &mut Body, first: usize, scan: Scan, pools: &mut Vec<(usize, Vec<Piece>)>) -> usize {
        let start = self.bounds[scan.gap] + self.inserted + OVERHEAD;
        let mut pool = vec![Piece::Align];
        let (mut pool_size, mut count) = (0, 0);
        for (load, source) in self.loads[first..].iter().zip(scan.sources).take_while(|(load, _)| load.slot < scan.gap)
        {
            let label = match source {
                Source::Earlier(label) => label,
                Source::Pending(offset) if offset < pool_size => self.placed[&load.literal].0,
                Source::Pending(offset) => {
                    let label = body.new_label();
                    self.placed.insert(load.literal, (label, start + offset));
                    pool.push(Piece::Entry { literal: load.literal, label });
                    pool_size += i64::from(load.literal.size());
                    label
                }
            };
            if let Piece::Load { entry, .. } = &mut body.slots[load.slot].piece {
                *entry = Some(label);
            }
            count += 1;
        }
        if pool_size > 0 {
            self.inserted += OVERHEAD + pool_size;
            pools.push((scan.gap, pool));
        }
        count
    }
}
