//! Operations on vectors.
//!
//! Each method here returns the register of its result. A constant is rematerializable, so it stays in a register
//! across a loop while there is room, and is otherwise read from memory by its user.

mod arithmetic;
mod build;
mod demand;
mod float;
mod lanes;
mod masks;
mod patterns;
mod shift;
mod shuffle;
mod widen;

use planish_ir::{Form, Lanes, Op, Type, Value, VectorOp};
use planish_mach::Reg;

use super::{RematKey, Selector};
use crate::inst::{Inst, Operand, Precision, Shape, Simd, VectorInst};
pub use demand::Demand;

/// The recursion limit of the analyses of vectors.
const DEPTH: u32 = 3;

/// The choice for the lanes' width, among those for 8, 16, 32 and 64 bits, as far as the operation exists.
fn by_width<T: Copy, const N: usize>(lanes: Lanes, choices: [T; N]) -> T {
    choices[lanes.bits().ilog2() as usize - 3]
}

fn by_precision<T>(lanes: Lanes, single: T, double: T) -> T {
    if lanes.bits() == 64 { double } else { single }
}

impl Selector<'_> {
    pub(super) fn vector(&mut self, value: Value) -> bool {
        let dst = self.reg(value);
        let (op, lanes, args) = match self.def(value) {
            (Op::Vector(op, lanes), args) => (op, lanes, args),
            (Op::Select, &[condition, then, otherwise]) => {
                let (precision, then, otherwise) = (Precision::Double, self.reg(then), self.reg(otherwise));
                let cond = self.condition(condition);
                self.emit(Inst::FloatSelect { cond, precision, dst, then, otherwise });
                return true;
            }
            _ => return false,
        };
        self.note_demands(value);
        let result = match (op.form(), args) {
            (Form::Test, &[a]) if op == VectorOp::Bitmask => Some(self.sign_bits(lanes, a)),
            (Form::Test, _) => return self.comparison(value),
            (Form::Splat, &[scalar]) => Some(self.splat(value, lanes, scalar)),
            (Form::Extract, &[a, lane]) => {
                let lane = self.lane_number(lanes, lane);
                Some(self.extract(op == VectorOp::ExtractS, lanes, a, lane))
            }
            (Form::Insert, _) if let Some(built) = self.build(value, lanes) => Some(built),
            (Form::Insert, &[a, lane, scalar]) => Some(self.insert(lanes, a, self.lane_number(lanes, lane), scalar)),
            (Form::Shift, &[a, count]) => Some(self.shift_lanes(op, lanes, a, count)),
            (Form::Vectors(_), _) => self.of_vectors(value, op, lanes, args),
            _ => None,
        };
        result.map(|result| self.define(dst, result)).is_some()
    }

    fn of_vectors(&mut self, value: Value, op: VectorOp, lanes: Lanes, args: &[Value]) -> Option<Reg> {
        use VectorOp::*;
        Some(match (op, args) {
            (Shuffle, &[a, b, picks]) => self.shuffle(value, [a, b], self.function.as_vector_constant(picks)?),
            (Swizzle, &[a, picks]) => self.swizzle(value, a, picks),
            // The lanes' top bytes need no fixing if no use demands them.
            (ToIntS, &[a]) => self.saturate_signed(lanes, a, self.demanded(value) & 0x8888 != 0),
            (Not, &[a]) => self.not(a),
            (And | AndNot | Or | Xor, &[a, b]) => self.logic(op, a, b),
            (Blend, &[mask, ones, zeros]) => self.blend(value, mask, ones, zeros),
            (RelaxedBlend, &[mask, ones, zeros]) => self.relaxed_blend(lanes, mask, ones, zeros),
            (Eq | Ne | LtS | LeS | LtU | LeU, &[a, b]) => self.compare_lanes(op, lanes, a, b),
            (ExtendLowS | ExtendLowU | ExtendHighS | ExtendHighU, &[a]) => self.extend_half(widen::half(op)?, lanes, a),
            (WideMulLowS | WideMulLowU | WideMulHighS | WideMulHighU, &[a, b]) => {
                self.multiply_halves(widen::half(op)?, lanes, a, b)
            }
            _ if lanes.scalar().is_float() => self.float_lanes(op, lanes, args)?,
            _ => self.integer_lanes(op, lanes, args)?,
        })
    }

    /// Makes `dst` hold `result`, by renaming that if it has just been computed.
    pub(super) fn define(&mut self, dst: Reg, result: Reg) {
        let mut renamed = false;
        if let Some(last) = self.out.last_mut() {
            last.visit(|reg, role, _| {
                if role.is_def() && *reg == result {
                    (*reg, renamed) = (dst, true);
                }
            });
        }
        if !renamed {
            self.emit(VectorInst::Recast { dst, src: result }.into());
        }
    }

    fn vector_def(&self, value: Value) -> Option<(VectorOp, Lanes, &[Value])> {
        if let (Op::Vector(op, lanes), args) = self.def(value) { Some((op, lanes, args)) } else { None }
    }

    fn bits_of(&self, value: Value) -> Option<u128> {
        self.function.as_vector_constant(value)
    }

    /// Whether the value is a constant, and `test` holds of each of its lanes.
    fn all_lanes(&self, value: Value, lanes: Lanes, test: impl Fn(u64) -> bool) -> bool {
        self.bits_of(value).is_some_and(|bits| (0..lanes.count()).all(|lane| test(lanes.lane(bits, lane))))
    }

    /// Whether the value is produced in the float domain. Crossing to the integer domain may cost a cycle.
    fn is_of_floats(&self, value: Value) -> bool {
        use VectorOp::{RelaxedToIntS, ToF16, ToIntS, ToIntU};
        self.vector_def(value).is_some_and(|(op, lanes, _)| {
            lanes.scalar().is_float() && !matches!(op, ToIntS | ToIntU | RelaxedToIntS | ToF16)
        })
    }

    fn vector_constant(&mut self, bits: u128) -> Reg {
        self.rematerialized(RematKey::Vector(bits.to_le_bytes()), Type::V128)
    }

    fn repeated(&mut self, lanes: Lanes, bits: u64) -> Reg {
        self.vector_constant(lanes.splat(bits))
    }

    /// A register, or memory of exactly the width that the operation reads.
    fn vector_rm(&mut self, op: Simd, value: Value) -> Operand {
        use Simd::*;
        // A processor may fetch only the half that it unpacks, and so miss a fault in guard pages.
        let unpacks = matches!(
            op,
            Punpcklbw | Punpcklwd | Punpckldq | Punpcklqdq | Punpckhbw | Punpckhwd | Punpckhdq | Punpckhqdq
        );
        (!unpacks)
            .then(|| self.absorb_bytes(value, op.bytes()))
            .flatten()
            .map_or_else(|| self.reg(value).into(), Operand::Mem)
    }

    fn op1_imm(&mut self, op: Simd, src: impl Into<Operand>, imm: u8) -> Reg {
        self.compute(Type::V128, |dst| VectorInst::Unary { op, dst, src: src.into(), imm }.into())
    }

    fn op1(&mut self, op: Simd, src: impl Into<Operand>) -> Reg {
        self.op1_imm(op, src, 0)
    }

    fn op2_imm(&mut self, op: Simd, a: Reg, b: impl Into<Operand>, imm: u8) -> Reg {
        self.compute(Type::V128, |dst| VectorInst::Binary { op, dst, a, b: b.into(), imm }.into())
    }

    fn op2(&mut self, op: Simd, a: Reg, b: impl Into<Operand>) -> Reg {
        self.op2_imm(op, a, b, 0)
    }

    /// The second operand is the constant that has `bits` in every lane.
    fn op2_repeated(&mut self, op: Simd, a: Reg, lanes: Lanes, bits: u64) -> Reg {
        let b = self.repeated(lanes, bits);
        self.op2(op, a, b)
    }

    fn choose_lanes(&mut self, op: Simd, mask: Reg, then: impl Into<Operand>, otherwise: Reg) -> Reg {
        self.compute(Type::V128, |dst| VectorInst::Blend { op, dst, mask, then: then.into(), otherwise }.into())
    }

    /// Emits one instruction, which may fold a load. So the caller must not read the operand in any other way.
    fn apply1(&mut self, op: Simd, a: Value, imm: u8) -> Reg {
        let src = self.vector_rm(op, a);
        self.op1_imm(op, src, imm)
    }

    /// Like [`Selector::apply1`].
    fn apply2(&mut self, op: Simd, a: Value, b: Value) -> Reg {
        let (a, b) = if op.shape() == Shape::Commutative { self.load_last(a, b) } else { (a, b) };
        let a = self.reg(a);
        self.apply_to(op, a, b, 0)
    }

    /// Like [`Selector::apply1`].
    fn apply_to(&mut self, op: Simd, a: Reg, b: Value, imm: u8) -> Reg {
        let b = self.vector_rm(op, b);
        self.op2_imm(op, a, b, imm)
    }

    /// The operands of a commutative operation, the second of which is the better one to read from memory.
    fn load_last(&self, a: Value, b: Value) -> (Value, Value) {
        let is_load = |value| self.absorbable(value).is_some_and(|access| access.bytes == 16);
        if is_load(a) && !is_load(b) { (b, a) } else { (a, b) }
    }
}
