//! The encoding of each instruction, after the Arm Architecture Reference Manual for A-profile, chapter C4.

use planish_mach::{Class, Reg};

use super::encode_neon;
use crate::immediate;
use crate::inst::{
    Address, Alu, Binary, Convert, Direction, Extend, Inst, Operand, RegView, Shift, Size, Test, Transfer, Unary, Width,
};
use crate::regs::{FLOAT, GENERAL, SP, ZR};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("the register {0:?} cannot stand there")]
    Register(Reg),
    #[error("a constant does not fit")]
    Immediate,
    #[error("the machine has no such form")]
    Form,
    #[error("its target is missing, or out of reach")]
    Target,
}

pub(super) type Encoded = Result<u32, EncodeError>;

/// The number of a general register. `special` is what 31 means in this field: sp or the zero register.
pub(super) fn general(reg: Reg, special: Reg) -> Encoded {
    match reg {
        _ if reg == special => Ok(31),
        _ if GENERAL.contains(reg) => Ok(reg.index() as u32),
        _ => Err(EncodeError::Register(reg)),
    }
}

pub(super) fn int(reg: Reg) -> Encoded {
    general(reg, ZR)
}

pub(super) fn float(reg: Reg) -> Encoded {
    if FLOAT.contains(reg) { Ok(reg.index() as u32 - 32) } else { Err(EncodeError::Register(reg)) }
}

fn viewed(reg: Reg, view: RegView) -> Encoded {
    if view.class() == Class::Int { int(reg) } else { float(reg) }
}

pub(super) fn below(value: impl Into<u64>, limit: u8) -> Encoded {
    let value = value.into();
    if value < limit.into() { Ok(value as u32) } else { Err(EncodeError::Immediate) }
}

/// `value / scale`, as a signed field of so many bits.
fn signed(value: i64, scale: i64, bits: u32) -> Option<u32> {
    let fits = value % scale == 0 && (-1 << (bits - 1)..1 << (bits - 1)).contains(&(value / scale));
    fits.then_some((value / scale) as u32 & ((1 << bits) - 1))
}

pub(super) fn require(holds: bool) -> Result<(), EncodeError> {
    if holds { Ok(()) } else { Err(EncodeError::Form) }
}

fn sf(size: Size) -> u32 {
    u32::from(size == Size::X) << 31
}

/// Bit 22: the precision of a float instruction, or the N bit of a bit-field instruction.
fn wide(size: Size) -> u32 {
    u32::from(size == Size::X) << 22
}

/// Encodes an instruction that is a single word and does not depend on the layout.
pub fn encode(inst: &Inst) -> Encoded {
    let ints = |rd, rn, rm| Ok(int(rm)? << 16 | int(rn)? << 5 | int(rd)?);
    let floats = |rd, rn| Ok(float(rn)? << 5 | float(rd)?);
    let field = |size: Size, rotate: u8, top: u8| {
        Ok(sf(size) | wide(size) | below(rotate, size.bits())? << 16 | below(top, size.bits())? << 10)
    };
    Ok(match *inst {
        Inst::Alu { op, size, rd, rn, src } => sf(size) | alu(op, size, rd, rn, src)?,
        Inst::Binary { op, size, rd, rn, rm } => {
            require(size == Size::X || !matches!(op, Binary::Smulh | Binary::Umulh))?;
            op.code() | sf(size) | ints(rd, rn, rm)?
        }
        Inst::Unary { op, size, rd, rn } => {
            op.code() | sf(size) | u32::from((op, size) == (Unary::Rev, Size::X)) << 10 | int(rn)? << 5 | int(rd)?
        }
        Inst::Multiply { op, size, rd, rn, rm, ra } => {
            require(size == Size::X || !op.is_long())?;
            op.code() | sf(size) | int(ra)? << 10 | ints(rd, rn, rm)?
        }
        Inst::Field { signed, size, rd, rn, rotate, top } => {
            (if signed { 0x1300_0000 } else { 0x5300_0000 }) | field(size, rotate, top)? | int(rn)? << 5 | int(rd)?
        }
        Inst::Insert { size, rd, tied, rn, lsb, bits } => {
            require(rd == tied && bits > 0 && lsb.saturating_add(bits) <= size.bits())?;
            0x3300_0000 | field(size, (size.bits() - lsb) % size.bits(), bits - 1)? | int(rn)? << 5 | int(rd)?
        }
        Inst::Extract { size, rd, rn, rm, lsb } => 0x1380_0000 | field(size, 0, lsb)? | ints(rd, rn, rm)?,
        Inst::Choose { op, size, cond, rd, rn, rm } => op.code() | sf(size) | cond.code() << 12 | ints(rd, rn, rm)?,
        Inst::CompareIf { negated, size, rn, src, otherwise, cond } => {
            let src = match src {
                Operand::Imm(bits) => below(bits, 32)? << 16 | 1 << 11,
                Operand::Shifted(rm, Shift::Lsl, 0) => int(rm)? << 16,
                Operand::Shifted(..) | Operand::Extended(..) => return Err(EncodeError::Form),
            };
            let op = if negated { 0x3a40_0000 } else { 0x7a40_0000 };
            op | sf(size) | src | cond.code() << 12 | int(rn)? << 5 | below(otherwise, 16)?
        }
        Inst::Wide { op, size, rd, imm, shift } => {
            require(shift % 16 == 0)?;
            op.code() | sf(size) | (below(shift, size.bits())? / 16) << 21 | u32::from(imm) << 5 | int(rd)?
        }
        Inst::FloatBinary { op, size, rd, rn, rm } => op.code() | wide(size) | float(rm)? << 16 | floats(rd, rn)?,
        Inst::FloatUnary { op, size, rd, rn } => op.code() | wide(size) | floats(rd, rn)?,
        Inst::Resize { to, rd, rn } => (if to == Size::X { 0x1e22_c000 } else { 0x1e62_4000 }) | floats(rd, rn)?,
        Inst::Convert { op, int: int_size, float: float_size, rd, rn } => {
            require(int_size == float_size || !matches!(op, Convert::FromBits | Convert::ToBits))?;
            let regs = if op.gives_float() { int(rn)? << 5 | float(rd)? } else { float(rn)? << 5 | int(rd)? };
            op.code() | sf(int_size) | wide(float_size) | regs
        }
        Inst::Bytes { op, rd, rn } => op.code() | floats(rd, rn)?,
        Inst::FloatCompare { size, rn, rm } => {
            0x1e20_2000 | wide(size) | rm.map_or(Ok(8), |rm| Ok(float(rm)? << 16))? | float(rn)? << 5
        }
        Inst::FloatChoose { size, cond, rd, rn, rm } => {
            0x1e20_0c00 | wide(size) | float(rm)? << 16 | cond.code() << 12 | floats(rd, rn)?
        }
        Inst::FloatImm { rd, bits: 0, .. } => 0x2f00_e400 | float(rd)?,
        Inst::FloatImm { size, rd, bits } => {
            0x1e20_1000 | wide(size) | immediate::float(size, bits).ok_or(EncodeError::Immediate)? << 13 | float(rd)?
        }
        Inst::Transfer(transfer @ Transfer { second: None, .. }) => single(transfer)?,
        Inst::Transfer(transfer @ Transfer { second: Some(second), .. }) => pair(transfer, second)?,
        Inst::Neon(ref neon) => encode_neon::neon(neon)?,
        Inst::VectorImm { rd, bits, both } => encode_neon::vector_imm(rd, bits, both)?,
        Inst::LaneTransfer(ref transfer) => encode_neon::lane_transfer(transfer)?,
        Inst::TailCallTo(rn) => jump_to(rn)?,
        Inst::VectorLiteral { .. } | Inst::Blend { .. } | Inst::ReturnCall(..) => return Err(EncodeError::Form),
        Inst::Call(None, _) => 0xd63f_03c0,
        Inst::Ret => 0xd65f_03c0,
        Inst::Undefined => 0,
        Inst::LandingPad { calls, jumps } => 0xd503_241f | u32::from(calls) << 6 | u32::from(jumps) << 7,
        Inst::ReadFloatModes(rt) => 0xd53b_4400 | int(rt)?,
        Inst::WriteFloatModes(rt) => 0xd51b_4400 | int(rt)?,
        Inst::Call(Some(_), _) | Inst::Literal { .. } | Inst::Locate { .. } | Inst::Label(_) | Inst::Jump(_) => {
            return Err(EncodeError::Form);
        }
        Inst::JumpIf(..) | Inst::JumpTable { .. } | Inst::Trap(..) | Inst::TailCall(_) | Inst::Probe(_) => {
            return Err(EncodeError::Form);
        }
        Inst::Constant { .. } | Inst::Anchor { .. } | Inst::StackAddress { .. } => return Err(EncodeError::Form),
        Inst::Entry(_) | Inst::Return(_) | Inst::Raise(_) | Inst::Branch(_) | Inst::Switch { .. } => {
            return Err(EncodeError::Form);
        }
    })
}

fn alu(op: Alu, size: Size, rd: Reg, rn: Reg, src: Operand) -> Encoded {
    let opc = op.code() & 0x6000_0000;
    let result = || general(rd, if op.sets_flags() { ZR } else { SP });
    Ok(match src {
        Operand::Imm(bits) if op.is_arithmetic() => {
            let imm = immediate::arithmetic(bits).ok_or(EncodeError::Immediate)?;
            opc | 0x1100_0000 | imm << 10 | general(rn, SP)? << 5 | result()?
        }
        Operand::Imm(bits) => {
            require(matches!(op, Alu::And | Alu::Orr | Alu::Eor | Alu::Ands))?;
            let imm = immediate::logical(size, bits).ok_or(EncodeError::Immediate)?;
            opc | 0x1200_0000 | imm << 10 | int(rn)? << 5 | result()?
        }
        Operand::Shifted(rm, shift, count) => {
            require(shift != Shift::Ror || !op.is_arithmetic())?;
            op.code()
                | shift.code() << 22
                | int(rm)? << 16
                | below(count, size.bits())? << 10
                | int(rn)? << 5
                | int(rd)?
        }
        Operand::Extended(rm, extend, count) => {
            require(op.is_arithmetic() && extend.bits() <= size.bits())?;
            let src = int(rm)? << 16 | extend.code() << 13 | below(count, 5)? << 10;
            op.code() | 0x0020_0000 | src | general(rn, SP)? << 5 | result()?
        }
    })
}

fn single(Transfer { direction, width, rt, address, .. }: Transfer) -> Encoded {
    let opc = match (direction, width) {
        (Direction::Store, Width::U8 | Width::U16 | Width::Int(_) | Width::Byte | Width::Half | Width::Float(_)) => 0,
        (Direction::Load, Width::U8 | Width::U16 | Width::Int(_) | Width::Byte | Width::Half | Width::Float(_)) => 1,
        (Direction::Load, Width::S8(Size::X) | Width::S16(Size::X) | Width::S32)
        | (Direction::Store, Width::Vector) => 2,
        (Direction::Load, Width::S8(Size::W) | Width::S16(Size::W) | Width::Vector) => 3,
        (Direction::Store, Width::S8(_) | Width::S16(_) | Width::S32) => return Err(EncodeError::Form),
    };
    let unscaled = |offset: i64| Ok(signed(offset, 1, 9).ok_or(EncodeError::Immediate)? << 12);
    let (base, mode) = match address {
        Address::Offset(base, offset) if immediate::is_scaled_offset(width, offset.into()) => {
            (base, 0x0100_0000 | ((offset / width.bytes()) as u32) << 10)
        }
        Address::Offset(base, offset) => (base, unscaled(offset.into())?),
        Address::Push(bytes) => (SP, unscaled(-i64::from(bytes))? | 0xc00),
        Address::Pop(bytes) => (SP, unscaled(bytes.into())? | 0x400),
        Address::Indexed { base, index, extend, scaled } => {
            require(matches!(extend, Extend::Uxtw | Extend::Uxtx | Extend::Sxtw))?;
            (base, 0x0020_0800 | int(index)? << 16 | extend.code() << 13 | u32::from(scaled) << 12)
        }
        Address::Stack(..) => return Err(EncodeError::Form),
    };
    let kind = (width.bytes().ilog2() % 4) << 30 | u32::from(width.view().class() != Class::Int) << 26 | opc << 22;
    Ok(0x3800_0000 | kind | mode | general(base, SP)? << 5 | viewed(rt, width.view())?)
}

fn pair(Transfer { direction, width, rt, address, .. }: Transfer, second: Reg) -> Encoded {
    let loads = direction == Direction::Load;
    require(!loads || rt != second)?;
    let kind = match width {
        Width::Int(size) => sf(size),
        Width::S32 if loads => 0x4000_0000,
        Width::Float(size) => sf(size) >> 1 | 1 << 26,
        Width::Vector => 0x8400_0000,
        Width::U8 | Width::U16 | Width::S8(_) | Width::S16(_) | Width::S32 | Width::Byte | Width::Half => {
            return Err(EncodeError::Form);
        }
    };
    let (base, offset, mode) = match address {
        Address::Pop(bytes) => (SP, i64::from(bytes), 1),
        Address::Offset(base, offset) => (base, offset.into(), 2),
        Address::Push(bytes) => (SP, -i64::from(bytes), 3),
        Address::Indexed { .. } | Address::Stack(..) => return Err(EncodeError::Form),
    };
    let offset = signed(offset, width.bytes().into(), 7).ok_or(EncodeError::Immediate)?;
    let regs = viewed(second, width.view())? << 10 | general(base, SP)? << 5 | viewed(rt, width.view())?;
    Ok(0x2800_0000 | kind | mode << 23 | u32::from(loads) << 22 | offset << 15 | regs)
}

fn distance_field(distance: i64, bits: u32) -> Encoded {
    signed(distance, 4, bits).ok_or(EncodeError::Target)
}

/// `distance` is in bytes from the branch.
pub fn branch(test: Option<Test>, distance: i64) -> Encoded {
    Ok(match test {
        None => 0x1400_0000 | distance_field(distance, 26)?,
        Some(Test::Flags(cond)) => 0x5400_0000 | distance_field(distance, 19)? << 5 | cond.code(),
        Some(Test::Zero { size, rn, is_zero }) => {
            0x3400_0000 | sf(size) | u32::from(!is_zero) << 24 | distance_field(distance, 19)? << 5 | int(rn)?
        }
        Some(Test::Bit { size, rn, bit, is_zero }) => {
            let bit = below(bit, size.bits())?;
            let which = (bit / 32) << 31 | u32::from(!is_zero) << 24 | (bit % 32) << 19;
            0x3600_0000 | which | distance_field(distance, 14)? << 5 | int(rn)?
        }
    })
}

/// `distance` is in bytes from the load.
pub fn load_literal(view: RegView, rt: Reg, distance: i64) -> Encoded {
    let kind = match view {
        RegView::Int(size) => sf(size) >> 1,
        RegView::Float(size) => sf(size) >> 1 | 1 << 26,
        RegView::Vector => 0x8400_0000,
        RegView::Low32 | RegView::Byte | RegView::Half => return Err(EncodeError::Form),
    };
    Ok(0x1800_0000 | kind | distance_field(distance, 19)? << 5 | viewed(rt, view)?)
}

pub const CALL: u32 = 0x9400_0000;

/// `adr`
pub fn address(rd: Reg, distance: i64) -> Encoded {
    Ok(0x1000_0000 | distance_field(distance, 19)? << 5 | int(rd)?)
}

/// `adrp`, for the linker to fill in.
pub fn page(rd: Reg) -> Encoded {
    Ok(0x9000_0000 | int(rd)?)
}

/// `br`
pub fn jump_to(rn: Reg) -> Encoded {
    Ok(0xd61f_0000 | int(rn)? << 5)
}
