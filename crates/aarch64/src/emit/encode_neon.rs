//! The encoding of the Advanced SIMD instructions.

use planish_mach::Reg;

use super::encode::{EncodeError, Encoded, below, float, general, int, require};
use crate::immediate::{self, Pattern};
use crate::inst::{Direction, Size};
use crate::neon::{Elem, Form, LaneAccess, LaneTransfer, Neon};
use crate::regs::SP;

/// The Q bit: all 128 bits, or the high half.
const Q: u32 = 1 << 30;

pub fn neon(inst: &Neon) -> Encoded {
    let Neon { op, elem, high, rd, tied, rn, rm, imm, lane } = *inst;
    let form = op.form();
    require(op.elems().contains(&elem) && (form.has_half_operand() || !high) && (rd == tied || !inst.reads_result()))?;
    let size = match op.is_float() {
        true => u32::from(elem == if form.has_half_operand() { Elem::S } else { Elem::D }) << 22,
        false => (elem as u32) << 22,
    };
    let (half, bits) = (if high { Q } else { 0 }, u32::from(elem.bits()));
    let element = |lane: u8| Ok::<_, EncodeError>((2 * below(lane, elem.count())? + 1) << (elem as u32) << 16);
    let fields = match form {
        Form::Three | Form::Table | Form::Two | Form::WithZero | Form::Pairs | Form::Across => Q | size,
        Form::Window => Q | below(imm, 16)? << 11,
        Form::ByLane => {
            let word = below(imm, elem.count())? << u32::from(elem == Elem::D);
            Q | size | (word / 2) << 11 | (word % 2) << 21
        }
        Form::Long | Form::Wide | Form::Lengthen | Form::Narrow => half | size,
        Form::Left => Q | (bits + below(imm, elem.bits())?) << 16,
        Form::Right => Q | (2 * bits - 1 - below(imm.wrapping_sub(1), elem.bits())?) << 16,
        Form::LeftLong => half | (bits + below(imm, elem.bits())?) << 16,
        Form::LaneToAll | Form::LaneToScalar => Q | element(imm)?,
        Form::LaneToLane => element(lane)? | below(imm, elem.count())? << (elem as u32) << 11,
        Form::LaneToGeneral => (if elem == Elem::D { Q } else { 0 }) | element(imm)?,
        Form::GeneralToAll => Q | element(0)?,
        Form::GeneralToLane => element(lane)?,
        Form::ToF16 | Form::FromF16 => 0,
    };
    let rd = if form == Form::LaneToGeneral { int(rd) } else { float(rd) }?;
    let rn = if matches!(form, Form::GeneralToAll | Form::GeneralToLane) { int(rn) } else { float(rn) }?;
    let rm = if form.has_second_source() { float(rm)? } else { 0 };
    Ok(op.code() | fields | rm << 16 | rn << 5 | rd)
}

pub fn lane_transfer(transfer: &LaneTransfer) -> Encoded {
    let LaneTransfer { access, elem, rt, base } = *transfer;
    require(!matches!(access, LaneAccess::Load(_, tied) if tied != rt))?;
    let fields = match access {
        LaneAccess::LoadAll => Q | 0xc000 | (elem as u32) << 10,
        LaneAccess::Load(lane, _) | LaneAccess::Store(lane) => {
            let byte = below(lane, elem.count())? << elem as u32 | u32::from(elem == Elem::D);
            (byte / 8) << 30 | (elem.min(Elem::S) as u32) << 14 | (byte % 8) << 10
        }
    };
    let loads = u32::from(transfer.direction() == Direction::Load) << 22;
    Ok(0x0d00_0000 | loads | fields | general(base, SP)? << 5 | float(rt)?)
}

pub fn vector_imm(rd: Reg, bits: u64, both: bool) -> Encoded {
    let (pattern, byte) = immediate::vector(bits).ok_or(EncodeError::Immediate)?;
    require(both || pattern != Pattern::Float(Size::X))?;
    let (op, mode) = match pattern {
        Pattern::Shifted { elem: Elem::B, .. } => (false, 14),
        Pattern::Shifted { elem, shift, inverted } => (inverted, 8 * u8::from(elem == Elem::H) + shift / 4),
        Pattern::Filled { shift, inverted } => (inverted, 11 + shift / 8),
        Pattern::Mask => (true, 14),
        Pattern::Float(size) => (size == Size::X, 15),
    };
    let (kind, byte) = (u32::from(both) << 30 | u32::from(op) << 29 | u32::from(mode) << 12, u32::from(byte));
    Ok(0x0f00_0400 | kind | (byte / 32) << 16 | (byte % 32) << 5 | float(rd)?)
}
