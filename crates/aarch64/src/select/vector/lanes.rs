//! Moves between lanes, scalars and memory.
//!
//! A float is lane 0 of its register, so moving it to or from that lane is free. An integer that is loaded only to fill
//! lanes is loaded into a float register too. An operation folded into a load runs at the load's position.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Function, Op, Value, VectorOp};
use planish_mach::{Class, Reg};

use super::Selector;
use crate::inst::{Convert, Direction, FloatUnary, Inst, RegView, Width};
use crate::neon::{Elem, LaneAccess, LaneTransfer, Neon, NeonOp};

/// Which loads feed splats and lane insertions. Empty for a function that has none.
#[derive(Default)]
pub struct LaneLoads {
    /// How many splats and insertions use each load, counting only lanes no wider than the load.
    fills: SecondaryMap<Value, u32>,
    /// The place of each instruction in its block.
    positions: SecondaryMap<Value, u32>,
}

impl LaneLoads {
    pub fn of(function: &Function) -> LaneLoads {
        let mut loads = LaneLoads::default();
        for block in function.blocks.values() {
            let mut inserts = false;
            for &inst in &block.insts {
                if let (Op::Vector(op @ (VectorOp::Splat | VectorOp::Insert), lanes), &[.., scalar]) =
                    (function.op(inst), function.args(inst))
                    && let Op::Load(access) = function.op(scalar)
                    && access.bytes >= Elem::of(lanes).bytes()
                {
                    loads.fills[scalar] += 1;
                    inserts |= op == VectorOp::Insert;
                }
            }
            if inserts {
                block.insts.iter().zip(0..).for_each(|(&inst, position)| loads.positions[inst] = position);
            }
        }
        loads
    }
}

/// Where a scalar is.
#[derive(Clone, Copy)]
enum Scalar {
    General(Reg),
    Lane(Reg, u8),
}

fn scalar_width(elem: Elem) -> Width {
    match elem {
        Elem::B => Width::Byte,
        Elem::H => Width::Half,
        Elem::S | Elem::D => Width::Float(elem.size()),
    }
}

impl Selector<'_> {
    /// Whether the value is a load that is used for nothing but to fill lanes.
    pub(in crate::select) fn only_fills(&self, value: Value) -> bool {
        self.loads.fills[value] > 0 && self.loads.fills[value] == self.uses[value].all
    }

    /// The vector and its lane of `elem` that has the low bits of a scalar.
    fn as_extracted(&self, elem: Elem, mut scalar: Value) -> Option<(Value, u8)> {
        if let (Op::Bitcast | Op::Low, &[source]) = self.def(scalar) {
            scalar = source;
        }
        let (VectorOp::Extract | VectorOp::ExtractS, own, &[vector, lane]) = self.vector_def(scalar)? else {
            return None;
        };
        (own >= elem).then_some((vector, self.constant_of(lane)? as u8 * own.bytes() / elem.bytes()))
    }

    fn lane(&mut self, elem: Elem, (vector, lane): (Value, u8)) -> (Reg, u8) {
        (self.low_bytes(vector, (lane + 1) * elem.bytes()), lane)
    }

    /// The vector's register, if the value is a float extracted from lane 0.
    pub(in crate::select) fn shared_with_vector(&mut self, value: Value) -> Option<Reg> {
        let elem = self.vector_def(value).filter(|_| self.function.ty(value).is_float())?.1;
        let first = self.as_extracted(elem, value).filter(|&(_, lane)| lane == 0)?;
        Some(self.lane(elem, first).0)
    }

    /// A register of the value's own class, as a block's parameter needs.
    pub(in crate::select) fn unshared(&mut self, value: Value) -> Reg {
        let (rn, view) = (self.reg(value), RegView::of(self.function.ty(value)));
        match view {
            RegView::Float(size) if self.code.class(rn) == Class::Vector => {
                self.computed(view, |rd| Inst::FloatUnary { op: FloatUnary::Mov, size, rd, rn })
            }
            _ => rn,
        }
    }

    fn scalar(&mut self, elem: Elem, mut scalar: Value) -> Scalar {
        if let Some(found) = self.as_extracted(elem, scalar) {
            let (reg, lane) = self.lane(elem, found);
            return Scalar::Lane(reg, lane);
        }
        if let (Op::Bitcast, &[source]) = self.def(scalar) {
            scalar = source;
        }
        let reg = self.source(scalar);
        if self.code.class(reg) == Class::Int { Scalar::General(reg) } else { Scalar::Lane(reg, 0) }
    }

    /// A register whose first lane is the vector's.
    pub(super) fn first_lane(&mut self, elem: Elem, vector: Value) -> Reg {
        let scalar = match self.vector_def(vector) {
            Some((VectorOp::Splat, own, &[scalar])) if own == elem => scalar,
            _ => return self.low_bytes(vector, elem.bytes()),
        };
        match self.scalar(elem, scalar) {
            Scalar::Lane(reg, 0) => reg,
            scalar => self.step(repeat(elem, scalar)),
        }
    }

    /// The register and the lane that the vector repeats, if nothing else needs the vector.
    pub(super) fn repeated_lane(&mut self, elem: Elem, vector: Value) -> Option<(Reg, u8)> {
        let (op, own, args) = self.vector_def(vector).filter(|_| self.uses[vector].all == 1)?;
        if (op, own) != (VectorOp::Splat, elem) {
            return self.as_repeating(elem, vector).map(|found| self.lane(elem, found));
        }
        let is_float = self.function.ty(args[0]).is_float() && self.function.op(args[0]) != Op::Bitcast;
        match (is_float || self.only_fills(args[0])).then(|| self.scalar(elem, args[0]))? {
            Scalar::Lane(reg, lane) => Some((reg, lane)),
            Scalar::General(_) => None,
        }
    }

    pub(super) fn splat(&mut self, elem: Elem, scalar: Value) -> Neon {
        repeat(elem, self.scalar(elem, scalar))
    }

    pub(super) fn extract(&mut self, rd: Reg, value: Value) -> Option<Inst> {
        let (op, elem, _) = self.vector_def(value)?;
        let op = match op {
            _ if self.function.ty(value).is_float() => NeonOp::DupScalar,
            VectorOp::ExtractS => NeonOp::Smov,
            _ => NeonOp::Umov,
        };
        let (rn, lane) = self.lane(elem, self.as_extracted(elem, value)?);
        Some(Inst::Neon(Neon { rd, ..Neon::with_imm(op, elem, rn, lane) }))
    }

    pub(super) fn insert(&mut self, rd: Reg, value: Value, elem: Elem) -> Option<Inst> {
        let &[vector, lane, scalar] = self.function.args(value) else { return None };
        let (lane, size) = (self.constant_of(lane)? as u8, elem.size());
        // A move to a float register clears the rest of it.
        let clears = lane == 0 && elem >= Elem::S && self.is_zero(vector);
        let neon = match self.scalar(elem, scalar) {
            Scalar::General(rn) if clears => {
                return Some(Inst::Convert { op: Convert::FromBits, int: size, float: size, rd, rn });
            }
            Scalar::Lane(rn, 0) if clears => return Some(Inst::FloatUnary { op: FloatUnary::Mov, size, rd, rn }),
            Scalar::General(rn) => Neon::unary(NeonOp::Ins, elem, rn),
            Scalar::Lane(rn, from) => Neon::with_imm(NeonOp::InsLane, elem, rn, from),
        };
        Some(Inst::Neon(Neon { rd, tied: self.reg(vector), lane, ..neon }))
    }

    /// Folds a splat or an insertion into the load of its scalar (`ld1r`, `ld1`), if possible.
    pub(in crate::select) fn fold_into_load(&mut self, value: Value) -> bool {
        let Some((op @ (VectorOp::Splat | VectorOp::Insert), elem, args @ &[.., load])) = self.vector_def(value) else {
            return false;
        };
        let is_whole = matches!(self.function.op(load), Op::Load(access) if access.bytes == elem.bytes());
        let is_here = |value| self.homes[value] == Some(self.block);
        let is_ready = |vector| !is_here(vector) || self.loads.positions[vector] < self.loads.positions[load];
        let absorbs = is_whole
            && self.uses[load].all == 1
            && self.wanted[load].is_none()
            && (op == VectorOp::Splat || (is_here(load) && is_ready(args[0])));
        if absorbs {
            (self.wanted[load], self.absorbed[load]) = (self.wanted[value], Some(value));
        }
        absorbs
    }

    /// Selects a load that only fills lanes. Returns `None` for any other load.
    pub(in crate::select) fn load_lanes(&mut self, load: Value, access: Access) -> Option<()> {
        let rt = self.wanted[load].filter(|_| self.only_fills(load))?;
        let (elem, pointer) = (Elem::of_bytes(access.bytes)?, self.function.args(load)[0]);
        let lanes = match self.absorbed[load].map(|user| self.function.args(user)) {
            Some(&[vector, lane, _]) => LaneAccess::Load(self.constant_of(lane)? as u8, self.reg(vector)),
            Some(_) => LaneAccess::LoadAll,
            None => {
                self.transfer(Direction::Load, scalar_width(elem), rt, pointer, access);
                return Some(());
            }
        };
        let base = self.plain_address(pointer, access.offset, scalar_width(elem));
        self.emit(Inst::LaneTransfer(LaneTransfer { access: lanes, elem, rt, base }));
        Some(())
    }

    /// Stores directly from a lane, if the store is the extraction's only use.
    pub(in crate::select) fn store_lane(&mut self, pointer: Value, stored: Value, access: Access) -> Option<()> {
        let elem = Elem::of_bytes(access.bytes).filter(|_| self.uses[stored].all == 1)?;
        match self.lane(elem, self.as_extracted(elem, stored)?) {
            (rt, 0) => self.transfer(Direction::Store, scalar_width(elem), rt, pointer, access),
            (rt, lane) => {
                let base = self.plain_address(pointer, access.offset, scalar_width(elem));
                self.emit(Inst::LaneTransfer(LaneTransfer { access: LaneAccess::Store(lane), elem, rt, base }));
            }
        }
        Some(())
    }
}

fn repeat(elem: Elem, scalar: Scalar) -> Neon {
    match scalar {
        Scalar::General(rn) => Neon::unary(NeonOp::Dup, elem, rn),
        Scalar::Lane(rn, lane) => Neon::with_imm(NeonOp::DupLane, elem, rn, lane),
    }
}
