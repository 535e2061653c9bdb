//! Joins loads, and stores, of neighbouring addresses into `ldp` and `stp`, on virtual or physical registers.
//!
//! The later load moves up to the earlier, but never past a check. The pair faults only if one of the loads would have,
//! with the same trap. The earlier store moves down to the later, if neither they nor anything between can fault.

use planish_mach::{At, Flow, Reg};
use smallvec::SmallVec;

use crate::immediate::is_pair_offset;
use crate::inst::{Address, Direction, Inst, Transfer, Width};
use crate::regs::ZR;

/// The greatest distance, in instructions, between two accesses that are paired.
const WINDOW: usize = 10;

/// Without `shares_code`, a load that may fault is not paired, so that the faulting pc identifies it.
pub fn pair(insts: &mut Vec<At<Inst>>, shares_code: bool) {
    for inst in std::mem::take(insts) {
        let Some((at, joined)) = partner(insts, &inst).filter(|(_, joined)| shares_code || !joined.guarded) else {
            insts.push(inst);
            continue;
        };
        if joined.direction == Direction::Load {
            insts[at].inst = Inst::Transfer(joined);
        } else {
            insts.remove(at);
            insts.push(At::new(Inst::Transfer(joined), inst.origin));
        }
    }
}

/// The position of an earlier instruction that `inst` can be paired with, and the pair.
fn partner(earlier: &[At<Inst>], inst: &Inst) -> Option<(usize, Transfer)> {
    let Inst::Transfer(late) = inst else { return None };
    let mut candidates = earlier.iter().enumerate().rev().take(WINDOW);
    let (at, early, joined) = candidates.find_map(|(at, other)| match &other.inst {
        Inst::Transfer(early) => Some((at, early, join(early, late)?)),
        _ => None,
    })?;
    let moving = if late.direction == Direction::Load { late } else { early };
    earlier[at + 1..].iter().all(|other| can_pass(moving, other)).then_some((at, joined))
}

fn join(early: &Transfer, late: &Transfer) -> Option<Transfer> {
    let (Address::Offset(base, first), Address::Offset(other, second)) = (early.address, late.address) else {
        return None;
    };
    let (low, high, offset) = if first < second { (early, late, first) } else { (late, early, second) };
    let width = low.width;
    let is_alike = (base, early.direction, early.width) == (other, late.direction, late.width);
    let are_single = early.second.is_none() && late.second.is_none();
    let fits =
        matches!(width, Width::Int(_) | Width::Float(_) | Width::Vector | Width::S32) && is_pair_offset(width, offset);
    let guarded = early.guarded || late.guarded;
    let is_safe = match early.direction {
        Direction::Load => {
            early.rt != base && early.rt != late.rt && (late.guarded || !early.guarded || first < second)
        }
        Direction::Store => !guarded,
    };
    (is_alike && are_single && fits && is_safe && first.abs_diff(second) == width.bytes() as u32).then_some(Transfer {
        second: Some(high.rt),
        guarded,
        ..*low
    })
}

/// Whether `moving` may trade places with `other`.
fn can_pass(moving: &Transfer, other: &Inst) -> bool {
    let is_free = match other {
        Inst::Transfer(Transfer { address: Address::Push(_) | Address::Pop(_), .. }) => false,
        Inst::Transfer(other) if (moving.direction, other.direction) == (Direction::Load, Direction::Load) => {
            moving.guarded || !other.guarded
        }
        Inst::Transfer(other) => !moving.guarded && !other.guarded && are_apart(moving, other),
        Inst::LaneTransfer(_) | Inst::Call(..) | Inst::Entry(_) | Inst::Trap(..) | Inst::Probe(_) => false,
        _ => other.ending().is_none(),
    };
    let (own, theirs) = (registers(Inst::Transfer(*moving)), registers(other.clone()));
    is_free && !own.iter().any(|&(reg, writes)| theirs.iter().any(|&(their, also)| reg == their && (writes || also)))
}

fn are_apart(a: &Transfer, b: &Transfer) -> bool {
    let end = |transfer: &Transfer, start: i32| start + (transfer.width.bytes() << u8::from(transfer.second.is_some()));
    match (a.address, b.address) {
        (Address::Offset(base, first), Address::Offset(other, second)) => {
            base == other && (end(a, first) <= second || end(b, second) <= first)
        }
        _ => false,
    }
}

/// Each register of an instruction, and whether it is written.
fn registers(mut inst: Inst) -> SmallVec<[(Reg, bool); 4]> {
    let mut found = SmallVec::new();
    inst.visit(|&mut reg, role, _| found.extend((reg != ZR).then_some((reg, role.is_def()))));
    found
}
