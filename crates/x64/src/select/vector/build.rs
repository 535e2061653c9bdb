//! A vector that is built lane by lane from those of another is one shuffle, even if each is converted on its way.

use planish_ir::{Lanes, Op, Type, Value, VectorOp};
use planish_mach::Reg;

use super::Selector;
use super::patterns::{self, ANY, Picks};
use super::shuffle::Input;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Origin {
    vector: Value,
    /// Whether its lanes are f32s that become signed i32s.
    converts: bool,
}

impl Selector<'_> {
    /// Where the low `bytes` of a scalar come from, and the first of them there.
    fn origin(&self, scalar: Value, bytes: u8) -> Option<(Origin, u8)> {
        let (lane, width, converts) = match self.sole_def(scalar) {
            Some((Op::ToIntS, &[float])) if (self.ty(scalar), self.ty(float)) == (Type::I32, Type::F32) => {
                (float, 4, true)
            }
            _ => (scalar, bytes, false),
        };
        let (vector, number) = self.as_lane(lane, width)?;
        Some((Origin { vector, converts }, number * width))
    }

    /// Takes the insertion `value` together with those before it, as far as they have one origin.
    pub(super) fn build(&mut self, value: Value, lanes: Lanes) -> Option<Reg> {
        let (width, mut picks): (u8, Picks) = (lanes.bits() as u8 / 8, [ANY; 16]);
        let (mut rest, mut origin, mut steps) = (value, None, 0);
        while steps < lanes.count() && (steps == 0 || self.sole_def(rest).is_some()) {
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
            steps += 1;
            let Some(before) = before else { break };
            rest = before;
        }
        let Origin { vector, converts } = origin.filter(|_| steps > 1)?;
        let demanded = self.demanded(value);
        let picks: Picks = std::array::from_fn(|at| match picks[at] {
            _ if demanded >> at & 1 == 0 => ANY,
            ANY => 16 + at as u8,
            pick => pick,
        });
        if !patterns::uses(&picks, 0) {
            return None;
        }
        // The extractions may be made as well, so the vector is not a load to absorb.
        let needs_top = picks.iter().any(|&pick| pick < 16 && pick % 4 == 3);
        let source = if converts { self.saturate_signed(Lanes::F32, vector, needs_top) } else { self.reg(vector) };
        Some(match patterns::uses(&picks, 1) {
            true => self.of_two([Input::Reg(source), Input::Value(rest)], picks),
            false => self.permute(source, picks),
        })
    }
}
