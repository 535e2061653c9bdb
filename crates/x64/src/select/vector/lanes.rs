//! Single lanes: between vectors and scalars, and between vectors and memory.

use planish_ir::{Access, Lanes, Op, Type, Value, VectorOp};
use planish_mach::Reg;

use super::demand::span;
use super::{Selector, by_width};
use crate::inst::Simd::*;
use crate::inst::{Inst, Mem, Operand, Precision, Size, VectorInst};

/// Where a scalar's low bits are best taken from.
#[derive(Clone, Copy)]
enum Scalar {
    Memory(Mem),
    Int(Reg),
    Float(Reg),
    Lane(Value, u8),
}

fn bytes_of(lanes: Lanes) -> u8 {
    lanes.bits() as u8 / 8
}

fn precision_of(lanes: Lanes) -> Precision {
    Precision::of(lanes.scalar())
}

impl Selector<'_> {
    pub(super) fn lane_number(&self, lanes: Lanes, number: Value) -> u8 {
        (self.function.as_constant(number).expect("a lane's number is a constant") % u64::from(lanes.count())) as u8
    }

    /// Looks through a single-use bitcast.
    fn uncast(&self, value: Value) -> Value {
        if let Some((Op::Bitcast, &[inner])) = self.sole_def(value) { inner } else { value }
    }

    /// The vector, and the number of the lane of `bytes`, that the value's low bytes are extracted from.
    pub(super) fn as_lane(&self, value: Value, bytes: u8) -> Option<(Value, u8)> {
        let (Op::Vector(VectorOp::Extract | VectorOp::ExtractS, own), &[vector, lane]) = self.def(value) else {
            return None;
        };
        (self.is_near(value) && bytes <= bytes_of(own))
            .then(|| (vector, self.lane_number(own, lane) * (bytes_of(own) / bytes)))
    }

    fn scalar(&mut self, lanes: Lanes, value: Value, takes_lane: bool) -> Scalar {
        let value = self.uncast(value);
        if let Some(mem) = self.absorb_bytes(value, bytes_of(lanes)) {
            return Scalar::Memory(mem);
        }
        match self.as_lane(value, bytes_of(lanes)) {
            Some((vector, lane)) if takes_lane => Scalar::Lane(vector, lane),
            _ if self.ty(value).is_float() => Scalar::Float(self.reg(value)),
            _ => Scalar::Int(self.source(value)),
        }
    }

    /// An integer in the first lane, with zeros above its 32 or 64 bits.
    fn first_lane(&mut self, lanes: Lanes, src: Reg) -> Reg {
        self.compute(Type::V128, |dst| Inst::FloatOfBits { precision: precision_of(lanes), dst, src })
    }

    pub(super) fn splat(&mut self, value: Value, lanes: Lanes, scalar: Value) -> Reg {
        let bytes = bytes_of(lanes);
        if let Some(bits) = self.function.as_constant(scalar) {
            return self.repeated(lanes, bits);
        }
        let is_lone = self.demanded(value) & !span(0, bytes.into()) == 0;
        let src: Operand = match self.scalar(lanes, scalar, true) {
            Scalar::Memory(mem) => mem.into(),
            Scalar::Float(reg) => reg.into(),
            Scalar::Int(reg) => self.first_lane(lanes, reg).into(),
            Scalar::Lane(vector, lane) => {
                let picks = std::array::from_fn(|at| lane * bytes + at as u8 % bytes);
                let vector = self.reg(vector);
                return self.permute(vector, picks);
            }
        };
        match (src, lanes) {
            (Operand::Reg(reg), _) if is_lone => reg,
            (_, Lanes::F32) => self.op1(Broadcastss, src),
            (_, Lanes::F64) => self.op1(Movddup, src),
            _ => self.op1(by_width(lanes, [Pbroadcastb, Pbroadcastw, Pbroadcastd, Pbroadcastq]), src),
        }
    }

    pub(super) fn extract(&mut self, signed: bool, lanes: Lanes, vector: Value, lane: u8) -> Reg {
        let (ty, src) = (lanes.scalar(), self.reg(vector));
        let bits = match (lanes, lane) {
            (Lanes::F32 | Lanes::F64, 0) => return src,
            (Lanes::F32, _) => return self.op2_imm(Shufps, src, src, lane * 0x55),
            (Lanes::F64, _) => return self.op2_imm(Shufps, src, src, 0xee),
            (_, 0) if signed || lanes.bits() >= 32 => {
                self.compute(ty, |dst| Inst::FloatBits { precision: precision_of(lanes), dst, src })
            }
            _ => {
                let op = by_width(lanes, [Pextrb, Pextrw, Pextrd, Pextrq]);
                self.compute(ty, |dst| VectorInst::Out { op, to: dst.into(), src, imm: lane }.into())
            }
        };
        if !signed {
            return bits;
        }
        let (from, size) = (by_width(lanes, Size::ALL), Size::Dword);
        self.compute(ty, |dst| Inst::Extend { signed, from, size, dst, src: bits.into() })
    }

    /// Selects `value`, a bitcast of an extracted `lane`, as one extraction of the new type.
    pub(in crate::select) fn extract_cast(&mut self, value: Value, lane: Value) -> bool {
        let ty = self.ty(value);
        let lanes = [Lanes::I32, Lanes::I64, Lanes::F32, Lanes::F64].into_iter().find(|lanes| lanes.scalar() == ty);
        let (Some(lanes), Some((vector, number))) = (lanes, self.as_lane(lane, ty.bytes() as u8)) else { return false };
        let (dst, result) = (self.reg(value), self.extract(false, lanes, vector, number));
        self.define(dst, result);
        true
    }

    pub(super) fn insert(&mut self, lanes: Lanes, vector: Value, lane: u8, scalar: Value) -> Reg {
        let (bits, precision) = (lanes.bits(), precision_of(lanes));
        let starts = lane == 0 && bits >= 32 && self.bits_of(vector) == Some(0);
        let (scalar, a) = (self.scalar(lanes, scalar, bits >= 32), self.reg(vector));
        let of_int = by_width(lanes, [Pinsrb, Pinsrw, Pinsrd, Pinsrq]);
        let (b, from) = match scalar {
            Scalar::Memory(mem) if starts => {
                return self.compute(Type::V128, |dst| Inst::FloatMove { precision, dst, src: mem.into() });
            }
            Scalar::Int(reg) if starts => return self.first_lane(lanes, reg),
            Scalar::Memory(mem) if bits == 64 => return self.op2(if lane == 0 { Movlps } else { Movhps }, a, mem),
            Scalar::Memory(mem) if lanes == Lanes::F32 => return self.op2_imm(Insertps, a, mem, lane << 4),
            Scalar::Memory(mem) => return self.op2_imm(of_int, a, mem, lane),
            Scalar::Int(reg) => return self.op2_imm(of_int, a, reg, lane),
            Scalar::Float(reg) if bits < 32 => {
                let int = self.compute(Type::I32, |dst| Inst::FloatBits { precision, dst, src: reg });
                return self.op2_imm(of_int, a, int, lane);
            }
            Scalar::Float(reg) if bits == 32 => return self.op2_imm(Insertps, a, reg, lane << 4),
            Scalar::Float(src) => (self.compute(Type::V128, |dst| VectorInst::Recast { dst, src }.into()), 0),
            Scalar::Lane(other, from) => (self.reg(other), from),
        };
        match (bits, lane, from) {
            (32, ..) if lane == from => self.op2_imm(Blendps, a, b, 1 << lane),
            (32, ..) => self.op2_imm(Insertps, a, b, from << 6 | lane << 4),
            _ if lane == from => self.op2_imm(Blendps, a, b, 0b11 << (2 * lane)),
            (_, 0, _) => self.op2_imm(Shufps, b, a, 0xee),
            _ => self.op2_imm(Shufps, a, b, 0x44),
        }
    }

    /// The store of a vector's low bytes, or of a lane. Any other value is left to the caller.
    pub(in crate::select) fn store_lane(&mut self, value: Value, access: Access, to: Mem) -> Option<Inst> {
        let (inner, bytes) = (self.uncast(value), access.bytes);
        let (vector, lane) = if self.ty(value) == Type::V128 {
            (value, 0)
        } else {
            self.as_lane(inner, bytes).filter(|_| self.uses[inner].all == 1)?
        };
        self.demand(vector, span((lane * bytes).into(), bytes.into()));
        let src = self.reg(vector);
        let out = |op, imm| VectorInst::Out { op, to: to.into(), src, imm }.into();
        Some(match (bytes, lane) {
            (1, _) => out(Pextrb, lane),
            (2, _) => out(Pextrw, lane),
            (4, 0) => Inst::FloatStore { precision: Precision::Single, to, src },
            (4, _) => out(Pextrd, lane),
            (8, 0) => Inst::FloatStore { precision: Precision::Double, to, src },
            (8, _) => out(MovhpsStore, 0),
            _ => out(MovupsStore, 0),
        })
    }
}
