//! Sequentializes parallel moves.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Move, Place, RegisterFile, Source};
use crate::{Class, Reg, RegSet};

pub struct Sequencer<'a> {
    registers: &'a RegisterFile,
    /// The size of the spill area, with the two spare slots once they are needed.
    pub spill_bytes: u32,
    spare: Option<u32>,
}

impl<'a> Sequencer<'a> {
    pub fn new(registers: &'a RegisterFile, spill_bytes: u32) -> Sequencer<'a> {
        Sequencer { registers, spill_bytes, spare: None }
    }

    /// One slot breaks a cycle, and the other holds a borrowed register.
    fn spare_slot(&mut self, which: u32) -> Place {
        let bytes = self.registers.bytes(self.registers.widest_float).max(8);
        let first = *self.spare.get_or_insert(self.spill_bytes.next_multiple_of(bytes));
        self.spill_bytes = first + 2 * bytes;
        Place::Slot(first + bytes * which)
    }

    fn free_register(&self, class: Class, busy: RegSet) -> Option<Reg> {
        let free = self.registers.bank(class) - busy;
        (free - self.registers.saved).first().or(free.first())
    }

    /// No two of `moves` may have the same destination. The registers in `kept` are live across the moves.
    pub fn sequence(&mut self, moves: &[Move], mut kept: RegSet, out: &mut Vec<Move>) {
        let mut pending: SmallVec<[Move; 8]> = SmallVec::new();
        for &step in moves {
            match step.to {
                to if step.from != Source::At(to) => pending.push(step),
                Place::Reg(reg) => kept.insert(reg),
                Place::Slot(_) => {}
            }
        }
        if pending.is_empty() {
            return;
        }
        // Stores go first and loads last, which leaves the most registers free in between.
        pending.sort_by_key(|step| match (step.from, step.to) {
            (Source::At(Place::Reg(_)), Place::Slot(_)) => 0,
            (_, Place::Slot(_)) => 1,
            (Source::At(Place::Reg(_)), _) => 2,
            _ => 3,
        });
        if are_independent(&pending) {
            return out.extend_from_slice(&pending);
        }
        let mut readers: FxHashMap<Place, u32> = FxHashMap::default();
        let mut read = RegSet::EMPTY;
        for step in &pending {
            if let Source::At(place) = step.from {
                *readers.entry(place).or_default() += 1;
                read |= register_of(place);
            }
        }
        let writers: FxHashMap<Place, usize> = pending.iter().enumerate().map(|(at, step)| (step.to, at)).collect();
        let mut done = vec![false; pending.len()];
        let mut ready: Vec<usize> =
            (0..pending.len()).rev().filter(|&at| !readers.contains_key(&pending[at].to)).collect();
        for blocked in 0..=pending.len() {
            while let Some(at) = ready.pop() {
                self.emit(pending[at], kept | read, out);
                done[at] = true;
                kept |= register_of(pending[at].to);
                let Source::At(place) = pending[at].from else { continue };
                let count = readers.get_mut(&place).expect("each source is counted");
                *count -= 1;
                if *count == 0 {
                    read -= register_of(place);
                    ready.extend(writers.get(&place).filter(|&&writer| !done[writer]));
                }
            }
            // Only cycles are left. Copying one source to a temporary breaks its cycle.
            if let Some(&Move { class, from: from @ Source::At(place), .. }) = pending.get(blocked)
                && !done[blocked]
            {
                let aside = self.free_register(class, kept | read).map_or_else(|| self.spare_slot(0), Place::Reg);
                self.emit(Move { class, from, to: aside }, kept | read, out);
                pending[blocked].from = Source::At(aside);
                readers.insert(aside, 1);
                read = (read - register_of(place)) | register_of(aside);
                ready.push(writers[&place]);
            }
        }
    }

    /// Emits a move. A store from memory or of a rematerialized value needs a scratch register: a free one, or else one
    /// that is saved and restored.
    fn emit(&mut self, step: Move, busy: RegSet, out: &mut Vec<Move>) {
        let Move { class, from, to } = step;
        if matches!(to, Place::Reg(_)) || matches!(from, Source::At(Place::Reg(_))) {
            return out.push(step);
        }
        let through =
            |reg| [Move { class, from, to: Place::Reg(reg) }, Move { class, from: Source::At(Place::Reg(reg)), to }];
        if let Some(reg) = self.free_register(class, busy) {
            return out.extend(through(reg));
        }
        let reg = self.registers.bank(class).first().expect("a class that is in use has registers");
        let (slot, class) = (self.spare_slot(1), self.registers.widest(class));
        out.push(Move { class, from: Source::At(Place::Reg(reg)), to: slot });
        out.extend(through(reg));
        out.push(Move { class, from: Source::At(slot), to: Place::Reg(reg) });
    }
}

/// Whether the moves are few, none needs a scratch register, and none writes what another reads.
fn are_independent(moves: &[Move]) -> bool {
    let is_direct = |step: &Move| matches!(step.to, Place::Reg(_)) || matches!(step.from, Source::At(Place::Reg(_)));
    let is_read = |place| moves.iter().any(|step| step.from == Source::At(place));
    moves.len() <= 8 && moves.iter().all(|step| is_direct(step) && !is_read(step.to))
}

fn register_of(place: Place) -> RegSet {
    match place {
        Place::Reg(reg) => RegSet::of(reg),
        Place::Slot(_) => RegSet::EMPTY,
    }
}
