//! Demanded bytes of vectors. All uses of a value are selected before it, and each records which bytes it reads.
//!
//! A use that records nothing demands all bytes. So do float operations that garbage in a lane could make slow.

use planish_ir::{Lanes, Op, Value, VectorOp};

use super::Selector;

const ALL: u16 = u16::MAX;

#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// A bit for each byte.
    bytes: u16,
    /// How many uses have recorded their demand.
    uses: u32,
}

/// The mask of `count` bytes starting at `first`.
pub fn span(first: u32, count: u32) -> u16 {
    (((1u32 << count) - 1) << first) as u16
}

/// Maps a byte mask over lanes of `from` bytes to the mask of the same-numbered lanes of `to` bytes.
fn lanewise(bytes: u16, from: u32, to: u32) -> u16 {
    let lanes = (0..16 / from.max(to)).filter(|lane| bytes & span(lane * from, from) != 0);
    lanes.fold(0, |all, lane| all | span(lane * to, to))
}

impl Selector<'_> {
    pub(super) fn demanded(&self, value: Value) -> u16 {
        let Demand { bytes, uses } = self.demands[value];
        if uses == self.uses[value].all { bytes } else { ALL }
    }

    /// Records the demand of one use. Recording the same use twice would hide another use's demand.
    pub(super) fn demand(&mut self, value: Value, bytes: u16) {
        let demand = &mut self.demands[value];
        *demand = Demand { bytes: demand.bytes | bytes, uses: demand.uses + 1 };
    }

    pub(super) fn note_demands(&mut self, value: Value) {
        use VectorOp::*;
        let (Op::Vector(op, lanes), args) = self.def(value) else { return };
        let (own, width) = (self.demanded(value), lanes.bits() / 8);
        let lane = |number| span(u32::from(self.lane_number(lanes, number)) * width, width);
        let (operands, bytes) = match op {
            Extract | ExtractS => (1, lane(args[1])),
            Insert => (1, own & !lane(args[1])),
            Shuffle => {
                let Some(picks) = self.bits_of(args[2]) else { return };
                let picked = (0..16).filter(|at| own >> at & 1 != 0).map(|at| Lanes::I8.lane(picks, at) % 32);
                let both = picked.fold(0u32, |all, pick| all | 1 << pick);
                self.demand(args[0], both as u16);
                return self.demand(args[1], (both >> 16) as u16);
            }
            ToF16 => (1, lanewise(own, 2, 4)),
            FromF16 | ExtendLowS | ExtendLowU => (1, lanewise(own, width, width / 2)),
            _ if own == ALL => return,
            Shl | ShrS | ShrU => (1, lanewise(own, width, width)),
            Not | And | AndNot | Or | Xor | Blend | Add | Sub | Mul | MinS | MinU | MaxS | MaxU | FAdd | PseudoMin
            | PseudoMax => (args.len(), lanewise(own, width, width)),
            _ => return,
        };
        args[..operands].iter().for_each(|&arg| self.demand(arg, bytes));
    }
}
