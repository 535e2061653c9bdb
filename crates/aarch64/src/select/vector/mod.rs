//! Operations on vectors.
//!
//! Each use records how many low bytes of a vector it reads, and the definition may leave the rest undefined. That
//! shortens reductions, narrowing stores and the conversion of a single f16.

mod arithmetic;
mod lanes;
mod masks;
mod shuffle;

pub(super) use lanes::LaneLoads;
use planish_ir::{Lanes, Op, Value, VectorOp};
use planish_mach::Reg;

use super::{RematKey, Selector};
use crate::immediate::{self, Pattern};
use crate::inst::{Inst, RegView, Size};
use crate::neon::{Elem, Neon, NeonOp};

/// The bytes of a vector.
pub(super) const WHOLE: u8 = 16;

/// The instruction that makes a constant, and whether it is as cheap as a copy.
pub(super) fn constant(rd: Reg, bits: u128) -> (Inst, bool) {
    let (low, high) = (bits as u64, (bits >> 64) as u64);
    match immediate::vector(low) {
        Some(_) if high == low => (Inst::VectorImm { rd, bits: low, both: true }, true),
        _ if high != 0 => (Inst::VectorLiteral { rd, bytes: bits.to_le_bytes() }, false),
        Some((Pattern::Float(Size::X), _)) => (Inst::FloatImm { size: Size::X, rd, bits: low }, true),
        Some(_) => (Inst::VectorImm { rd, bits: low, both: false }, true),
        None => (Inst::Literal { view: RegView::Float(Size::X), rd, bits: low }, false),
    }
}

/// The lanes that are half as wide.
fn halved(elem: Elem) -> Option<Elem> {
    Elem::of_bytes(elem.bytes() / 2)
}

impl<'a> Selector<'a> {
    /// Emits an instruction that writes a new vector.
    fn step(&mut self, neon: Neon) -> Reg {
        self.computed(RegView::Vector, |rd| Inst::Neon(Neon { rd, ..neon }))
    }

    fn vector_constant(&mut self, bits: u128) -> Reg {
        self.rematerialized(RematKey::Vector(bits.to_le_bytes()))
    }

    fn is_zero(&self, value: Value) -> bool {
        self.function.as_vector_constant(value) == Some(0)
    }

    fn vector_def(&self, value: Value) -> Option<(VectorOp, Elem, &'a [Value])> {
        let (Op::Vector(op, lanes), args) = self.def(value) else { return None };
        Some((op, Elem::of(lanes), args))
    }

    /// [`Selector::vector_def`], if its one user may absorb it.
    fn sole_vector(&self, value: Value) -> Option<(VectorOp, Elem, &'a [Value])> {
        self.sole_def(value).and_then(|_| self.vector_def(value))
    }

    /// The register of an operand of a lanewise operation, which reads only the lanes that `result`'s users need.
    fn lane_arg(&mut self, result: Value, elem: Elem, operand: Value) -> Reg {
        self.low_bytes(operand, self.needed[result].next_multiple_of(elem.bytes()))
    }

    /// Selects an [`Op::Vector`]. Returns the last instruction, which writes `rd`.
    pub(super) fn vector(&mut self, rd: Reg, value: Value, op: VectorOp, lanes: Lanes) -> Option<Inst> {
        use NeonOp as N;
        use VectorOp::*;
        let (elem, args) = (Elem::of(lanes), self.function.args(value));
        let unary = |this: &mut Self, op| Neon::unary(op, elem, this.lane_arg(value, elem, args[0]));
        let binary = |this: &mut Self, op| this.lanewise(value, op, elem, args[0], args[1]);
        let neon = match op {
            Splat => self.splat(elem, args[0]),
            Extract | ExtractS => return self.extract(rd, value),
            Insert => return self.insert(rd, value, elem),
            Shuffle => self.shuffle(value)?,
            Swizzle | RelaxedSwizzle => Neon::binary(N::Tbl, elem, self.reg(args[0]), self.reg(args[1])),
            Not => unary(self, N::Mvn),
            And | AndNot | Or => self.bitwise(value, op, args[0], args[1]),
            Xor => binary(self, N::Eor),
            Blend | RelaxedBlend => return Some(self.blend(rd, args[0], args[1], args[2])),
            PseudoMin | PseudoMax => return Some(self.pseudo_min_max(rd, op == PseudoMin, elem, args[0], args[1])),
            AnyTrue | AllTrue => return self.truth(rd, value),
            Bitmask => self.bitmask(elem, args[0]),
            Eq | Ne | LtS | LeS | LtU | LeU | FEq | FNe | FLt | FLe => match self.compare_lanes(value)? {
                (neon, false) => neon,
                (opposite, true) => Neon::unary(N::Mvn, Elem::B, self.step(opposite)),
            },
            Shl | ShrS | ShrU => self.shift(op, elem, args[0], args[1]),
            Add | Sub => self.sum(value, op == Sub, elem, args[0], args[1]),
            Mul | WideMulLowS | WideMulLowU | WideMulHighS | WideMulHighU => self.product(value)?,
            AddPairsS | AddPairsU | Dot | RelaxedDot => self.pairs(value)?,
            ExtendLowS | ExtendLowU | ExtendHighS | ExtendHighU => self.extension(value, 0)?,
            Neg => unary(self, N::Neg),
            Abs => unary(self, N::Abs),
            Popcnt => unary(self, N::Cnt),
            AddSatS => binary(self, N::Sqadd),
            AddSatU => binary(self, N::Uqadd),
            SubSatS => binary(self, N::Sqsub),
            SubSatU => binary(self, N::Uqsub),
            MinS => binary(self, N::Smin),
            MinU => binary(self, N::Umin),
            MaxS => binary(self, N::Smax),
            MaxU => binary(self, N::Umax),
            Average => binary(self, N::Urhadd),
            MulQ15 | RelaxedMulQ15 => binary(self, N::Sqrdmulh),
            NarrowS | NarrowU => {
                let op = if op == NarrowS { N::Sqxtn } else { N::Sqxtun };
                let low = Neon::unary(op, elem, self.reg(args[0]));
                match self.needed[value] <= WHOLE / 2 || self.is_zero(args[1]) {
                    true => low,
                    false => Neon { high: true, tied: self.step(low), rn: self.reg(args[1]), ..low },
                }
            }
            FAdd => binary(self, N::Fadd),
            FSub => binary(self, N::Fsub),
            FMul => self.float_product([N::Fmul, N::FmulLane], elem, args[0], args[1]),
            FDiv => binary(self, N::Fdiv),
            FMin | RelaxedMin => binary(self, N::Fmin),
            FMax | RelaxedMax => binary(self, N::Fmax),
            RelaxedMulAdd | RelaxedMulSub => {
                let ops = if op == RelaxedMulAdd { [N::Fmla, N::FmlaLane] } else { [N::Fmls, N::FmlsLane] };
                Neon { tied: self.reg(args[2]), ..self.float_product(ops, elem, args[0], args[1]) }
            }
            FAbs => unary(self, N::Fabs),
            FNeg => unary(self, N::Fneg),
            FSqrt => unary(self, N::Fsqrt),
            FCeil => unary(self, N::Frintp),
            FFloor => unary(self, N::Frintm),
            FTrunc => unary(self, N::Frintz),
            FNearest => unary(self, N::Frintn),
            ToIntS | RelaxedToIntS => self.lanes_to_ints([N::Fcvtzs, N::Sqxtn], elem, args[0]),
            ToIntU => self.lanes_to_ints([N::Fcvtzu, N::Uqxtn], elem, args[0]),
            ToFloatS => self.lanes_to_floats([N::Sshll, N::Scvtf], elem, args[0]),
            ToFloatU => self.lanes_to_floats([N::Ushll, N::Ucvtf], elem, args[0]),
            Promote => self.lengthen(Elem::S, args[0]),
            Demote => Neon::unary(N::Fcvtn, Elem::S, self.reg(args[0])),
            ToF16 if self.needed[value] <= 2 => Neon::unary(N::FcvtToF16, Elem::H, self.first_lane(Elem::S, args[0])),
            ToF16 => Neon::unary(N::Fcvtn, Elem::H, self.reg(args[0])),
            FromF16 if self.needed[value] <= 4 => {
                Neon::unary(N::FcvtFromF16, Elem::H, self.first_lane(Elem::H, args[0]))
            }
            FromF16 => self.lengthen(Elem::H, args[0]),
        };
        Some(Inst::Neon(Neon { rd, ..neon }))
    }

    /// An operation that makes each lane of `result` from the same lane of two others.
    fn lanewise(&mut self, result: Value, op: NeonOp, elem: Elem, a: Value, b: Value) -> Neon {
        Neon::binary(op, elem, self.lane_arg(result, elem, a), self.lane_arg(result, elem, b))
    }

    fn lanes_to_ints(&mut self, [convert, narrow]: [NeonOp; 2], elem: Elem, floats: Value) -> Neon {
        let ints = Neon::unary(convert, elem, self.reg(floats));
        if elem == Elem::D { Neon::unary(narrow, Elem::S, self.step(ints)) } else { ints }
    }

    fn lanes_to_floats(&mut self, [extend, convert]: [NeonOp; 2], elem: Elem, ints: Value) -> Neon {
        if elem == Elem::S {
            return Neon::unary(convert, elem, self.reg(ints));
        }
        let (rn, high) = self.low_or_moved_half(ints);
        Neon::unary(convert, elem, self.step(Neon { high, ..Neon::unary(extend, Elem::S, rn) }))
    }

    fn lengthen(&mut self, elem: Elem, floats: Value) -> Neon {
        let (rn, high) = self.low_or_moved_half(floats);
        Neon { high, ..Neon::unary(NeonOp::Fcvtl, elem, rn) }
    }
}
