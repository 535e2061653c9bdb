//! Turns a chain of insertions of lanes extracted from one vector into a shuffle, even if each is converted or shifted.
//!
//! Compilers write these where WebAssembly lacks the operation on vectors.

use planish_ir::{Lanes, Op, Type, Value, VectorOp};
use planish_mach::Reg;

use super::Selector;
use super::patterns::{self, ANY, Picks};
use super::shuffle::Input;
use crate::inst::Simd;

/// What is done to each lane between its extraction and its insertion.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    None,
    /// From an f32 to a signed i32.
    Convert,
    /// An i32 is shifted by the same lane of this vector.
    Shift(Simd, Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Source {
    vector: Value,
    step: Step,
}

impl Selector<'_> {
    /// The vector that the low `bytes` of a scalar come from, and their byte offset in it.
    fn origin(&self, scalar: Value, bytes: u8) -> Option<(Source, u8)> {
        let (lane, width, step) = match self.sole_def(scalar).filter(|_| self.ty(scalar) == Type::I32) {
            Some((Op::ToIntS, &[float])) if self.ty(float) == Type::F32 => (float, 4, Step::Convert),
            Some((op @ (Op::Shl | Op::ShrU | Op::ShrS), &[int, count])) => {
                let (counts, number) = self.as_lane(count, 4)?;
                self.as_lane(int, 4).filter(|&(_, own)| own == number)?;
                let op = match op {
                    Op::Shl => Simd::Psllvd,
                    Op::ShrU => Simd::Psrlvd,
                    _ => Simd::Psravd,
                };
                (int, 4, Step::Shift(op, counts))
            }
            _ => (scalar, bytes, Step::None),
        };
        let (vector, number) = self.as_lane(lane, width)?;
        Some((Source { vector, step }, number * width))
    }

    /// Selects the insertion `value` together with the preceding insertions that have the same source.
    pub(super) fn build(&mut self, value: Value, lanes: Lanes) -> Option<Reg> {
        let (width, mut picks): (u8, Picks) = (lanes.bits() as u8 / 8, [ANY; 16]);
        let (mut rest, mut origin, mut taken) = (value, None, 0);
        while taken < lanes.count() && (taken == 0 || self.sole_def(rest).is_some()) {
            let (before, lane, scalar) = match self.vector_def(rest) {
                Some((VectorOp::Insert, own, &[before, lane, scalar])) if own == lanes => {
                    (Some(before), Some(self.lane_number(lanes, lane)), scalar)
                }
                Some((VectorOp::Splat, own, &[scalar])) if own == lanes => (None, None, scalar),
                _ => break,
            };
            let Some((_, first)) = self.origin(scalar, width).filter(|(own, _)| origin.get_or_insert(*own) == own)
            else {
                break;
            };
            for (at, pick) in (0..).zip(&mut picks) {
                if *pick == ANY && lane.is_none_or(|lane| lane == at / width) {
                    *pick = first + at % width;
                }
            }
            taken += 1;
            let Some(before) = before else { break };
            rest = before;
        }
        let Source { vector, step } = origin.filter(|_| taken > 1)?;
        let demanded = self.demanded(value);
        let picks: Picks = std::array::from_fn(|at| match picks[at] {
            _ if demanded >> at & 1 == 0 => ANY,
            ANY => 16 + at as u8,
            pick => pick,
        });
        if !patterns::uses(&picks, 0) {
            return None;
        }
        // The extractions may have other uses, so the vector's load must not be folded.
        let needs_top = picks.iter().any(|&pick| pick < 16 && pick % 4 == 3);
        let source = match step {
            Step::None => self.reg(vector),
            Step::Convert => self.saturate_signed(Lanes::F32, vector, needs_top),
            Step::Shift(op, counts) => {
                let (ints, counts) = (self.reg(vector), self.reg(counts));
                let counts = self.op2_repeated(Simd::Pand, counts, Lanes::I32, 31);
                self.op2(op, ints, counts)
            }
        };
        Some(match patterns::uses(&picks, 1) {
            true => self.of_two([Input::Reg(source), Input::Value(rest)], picks),
            false => self.permute(source, picks),
        })
    }
}
