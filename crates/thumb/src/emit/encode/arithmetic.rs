//! Integer data processing.

use planish_mach::Reg;

use super::EncodeError::{Immediate, NoSuchForm, Unpredictable};
use super::operands::{PC, SP, general, general_or_sp, tie};
use super::{EncodeError, Encoded, narrow, require, wide};
use crate::inst::{Alu, Binary, Flags, MulAdd, Operand, Shift, Test, Unary, Width, modified_immediate};

/// Which encodings have the required effect on the flags.
#[derive(Clone, Copy)]
pub struct FlagForms {
    must_set: bool,
    /// Whether the 16-bit forms on low registers are allowed. They set the flags only outside an `it` block.
    low_forms: bool,
}

impl FlagForms {
    pub fn new(flags: Flags, in_it_block: bool) -> FlagForms {
        let low_forms = match flags {
            Flags::Keep => in_it_block,
            Flags::Set => !in_it_block,
            Flags::Any => true,
        };
        FlagForms { must_set: flags == Flags::Set, low_forms }
    }

    fn s_bit(self) -> u32 {
        u32::from(self.must_set) << 20
    }
}

/// Spreads 12 bits over the fields i, imm3 and imm8.
fn spread12(bits: u32) -> u32 {
    (bits >> 11 & 1) << 26 | (bits >> 8 & 7) << 12 | bits & 0xff
}

fn spread16(bits: u32) -> u32 {
    bits >> 12 << 16 | spread12(bits)
}

/// Spreads 5 bits over the fields imm3 and imm2.
fn spread5(bits: u8) -> u32 {
    u32::from(bits >> 2) << 12 | u32::from(bits & 3) << 6
}

fn shift_type(shift: Shift) -> u32 {
    match shift {
        Shift::Lsl => 0,
        Shift::Lsr => 1,
        Shift::Asr => 2,
        Shift::Ror => 3,
    }
}

/// The 32-bit form with a flexible second operand.
fn flexible(opcode: u32, s_bit: u32, d: u32, n: u32, src: Operand) -> Encoded {
    let operand = match src {
        Operand::Imm(value) => 0xf000_0000 | spread12(modified_immediate(value).ok_or(Immediate)?.into()),
        Operand::Reg(rm) => 0xea00_0000 | general(rm)?,
        Operand::Shifted(rm, shift, amount) => {
            require((1..32).contains(&amount), Immediate)?;
            0xea00_0000 | spread5(amount) | shift_type(shift) << 4 | general(rm)?
        }
    };
    wide(operand | opcode << 21 | s_bit | n << 16 | d << 8)
}

/// The 16-bit form on two low registers.
fn two_low(opcode: u32, dn: u32, m: u32) -> Encoded {
    narrow(0x4000 | opcode << 6 | m << 3 | dn)
}

/// The 16-bit forms of `add`, `cmp` and `mov` that take any register and, but for `cmp`, keep the flags.
fn two_any(base: u32, dn: u32, m: u32) -> Encoded {
    narrow(base | (dn & 8) << 4 | m << 3 | dn & 7)
}

/// Adding -1 is subtracting 1, with the same flags, and only the latter has 16-bit forms. Likewise the reverse.
pub fn without_minus_one(op: Alu, src: Operand) -> (Alu, Operand) {
    match (op, src) {
        (Alu::Add, Operand::Imm(u32::MAX)) => (Alu::Sub, Operand::Imm(1)),
        (Alu::Sub, Operand::Imm(u32::MAX)) => (Alu::Add, Operand::Imm(1)),
        _ => (op, src),
    }
}

pub fn alu(op: Alu, effect: FlagForms, rd: Reg, rn: Reg, src: Operand) -> Encoded {
    let (op, src) = without_minus_one(op, src);
    let (opcode, low_opcode, commutes) = match op {
        Alu::Add => return add_or_sub(false, effect, rd, rn, src),
        Alu::Sub => return add_or_sub(true, effect, rd, rn, src),
        Alu::And => (0, Some(0), true),
        Alu::Bic => (1, Some(14), false),
        Alu::Orr => (2, Some(12), true),
        Alu::Orn => (3, None, false),
        Alu::Eor => (4, Some(1), true),
        Alu::Adc => (10, Some(5), true),
        Alu::Sbc => (11, Some(6), false),
        Alu::Rsb => (14, None, false),
    };
    let (d, n) = (general(rd)?, general(rn)?);
    if effect.low_forms && d | n < 8 {
        match (src, low_opcode) {
            (Operand::Imm(0), _) if op == Alu::Rsb => return two_low(9, d, n),
            (Operand::Reg(rm), Some(low)) if d == n && general(rm)? < 8 => return two_low(low, d, general(rm)?),
            (Operand::Reg(rm), Some(low)) if commutes && rd == rm => return two_low(low, d, n),
            _ => {}
        }
    }
    flexible(opcode, effect.s_bit(), d, n, src)
}

fn add_or_sub(subtract: bool, effect: FlagForms, rd: Reg, rn: Reg, src: Operand) -> Encoded {
    let n = general_or_sp(rn)?;
    let d = if n == SP { general_or_sp(rd)? } else { general(rd)? };
    let sub = u32::from(subtract);
    let low = effect.low_forms && d | n < 8;
    match src {
        Operand::Imm(imm) if low && d == n && imm < 256 => return narrow(0x3000 | sub << 11 | d << 8 | imm),
        Operand::Imm(imm) if low && imm < 8 => return narrow(0x1c00 | sub << 9 | imm << 6 | n << 3 | d),
        Operand::Imm(_) if effect.must_set => {}
        Operand::Imm(imm) if d == SP && imm & !0x1fc == 0 => return narrow(0xb000 | sub << 7 | imm >> 2),
        Operand::Imm(imm) if !subtract && n == SP && d < 8 && imm & !0x3fc == 0 => {
            return narrow(0xa800 | d << 8 | imm >> 2);
        }
        Operand::Imm(imm) if imm < 4096 && modified_immediate(imm).is_none() => {
            return wide(if subtract { 0xf2a0_0000 } else { 0xf200_0000 } | n << 16 | d << 8 | spread12(imm));
        }
        Operand::Imm(_) => {}
        Operand::Reg(rm) => {
            let m = general(rm)?;
            if low && m < 8 {
                return narrow(0x1800 | sub << 9 | m << 6 | n << 3 | d);
            }
            if !subtract && !effect.must_set && (d == n || d == m) {
                return two_any(0x4400, d, if d == n { m } else { n });
            }
        }
        Operand::Shifted(_, shift, amount) => require(d != SP || (shift == Shift::Lsl && amount <= 3), Unpredictable)?,
    }
    flexible(if subtract { 13 } else { 8 }, effect.s_bit(), d, n, src)
}

pub fn mov(effect: FlagForms, rd: Reg, src: Operand) -> Encoded {
    if let (Operand::Reg(rm), false) = (src, effect.must_set) {
        return two_any(0x4600, general_or_sp(rd)?, general_or_sp(rm)?);
    }
    let d = general(rd)?;
    let low = effect.low_forms && d < 8;
    match src {
        Operand::Imm(imm) if low && imm < 256 => narrow(0x2000 | d << 8 | imm),
        Operand::Imm(imm) if !effect.must_set && imm <= 0xffff && modified_immediate(imm).is_none() => {
            wide(0xf240_0000 | d << 8 | spread16(imm))
        }
        Operand::Reg(rm) if low && general(rm)? < 8 => narrow(general(rm)? << 3 | d),
        Operand::Shifted(rm, shift, amount @ 1..32) if low && shift != Shift::Ror && general(rm)? < 8 => {
            narrow(shift_type(shift) << 11 | u32::from(amount) << 6 | general(rm)? << 3 | d)
        }
        _ => flexible(2, effect.s_bit(), d, PC, src),
    }
}

pub fn mvn(effect: FlagForms, rd: Reg, src: Operand) -> Encoded {
    let d = general(rd)?;
    match src {
        Operand::Reg(rm) if effect.low_forms && d | general(rm)? < 8 => two_low(15, d, general(rm)?),
        _ => flexible(3, effect.s_bit(), d, PC, src),
    }
}

pub fn movt(rd: Reg, tied: Reg, imm: u16) -> Encoded {
    let d = general(rd)?;
    tie(rd, tied)?;
    wide(0xf2c0_0000 | d << 8 | spread16(imm.into()))
}

pub fn shift_by(shift: Shift, effect: FlagForms, rd: Reg, rn: Reg, rm: Reg) -> Encoded {
    let (d, n, m) = (general(rd)?, general(rn)?, general(rm)?);
    if effect.low_forms && d == n && d | m < 8 {
        return two_low([2, 3, 4, 7][shift_type(shift) as usize], d, m);
    }
    wide(0xfa00_f000 | shift_type(shift) << 21 | effect.s_bit() | n << 16 | d << 8 | m)
}

pub fn test(op: Test, rn: Reg, src: Operand) -> Encoded {
    let (n, opcode, low_opcode) = match op {
        Test::Cmp => (general_or_sp(rn)?, 13, Some(10)),
        Test::Cmn => (general_or_sp(rn)?, 8, Some(11)),
        Test::Tst => (general(rn)?, 0, Some(8)),
        Test::Teq => (general(rn)?, 4, None),
    };
    match (src, low_opcode) {
        (Operand::Imm(imm), _) if op == Test::Cmp && n < 8 && imm < 256 => narrow(0x2800 | n << 8 | imm),
        (Operand::Reg(rm), Some(low)) if n | general(rm)? < 8 => two_low(low, n, general(rm)?),
        (Operand::Reg(rm), _) if op == Test::Cmp => two_any(0x4500, n, general(rm)?),
        _ => flexible(opcode, 1 << 20, PC, n, src),
    }
}

fn three_registers(base: u32, rd: Reg, rn: Reg, rm: Reg) -> Encoded {
    wide(base | general(rd)? << 8 | general(rn)? << 16 | general(rm)?)
}

pub fn mul(effect: FlagForms, rd: Reg, rn: Reg, rm: Reg) -> Encoded {
    require(!effect.must_set, NoSuchForm)?;
    let (d, n, m) = (general(rd)?, general(rn)?, general(rm)?);
    if effect.low_forms && n | m < 8 && (d == n || d == m) {
        return two_low(13, d, if d == m { n } else { m });
    }
    three_registers(0xfb00_f000, rd, rn, rm)
}

pub fn mul_add(op: MulAdd, rd: Reg, rn: Reg, rm: Reg, ra: Reg) -> Encoded {
    let base = match op {
        MulAdd::Mla => 0xfb00_0000,
        MulAdd::Mls => 0xfb00_0010,
        MulAdd::Smlabb => 0xfb10_0000,
        MulAdd::Smlad => 0xfb20_0000,
        MulAdd::Smladx => 0xfb20_0010,
    };
    three_registers(base | general(ra)? << 12, rd, rn, rm)
}

fn long_multiply(base: u32, (lo, hi): (Reg, Reg), rn: Reg, rm: Reg, tied: Option<(Reg, Reg)>) -> Encoded {
    let encoding = three_registers(base | general(lo)? << 12, hi, rn, rm)?;
    require(lo != hi, Unpredictable)?;
    if let Some((tied_lo, tied_hi)) = tied {
        tie(lo, tied_lo)?;
        tie(hi, tied_hi)?;
    }
    Ok(encoding)
}

pub fn mul_long(signed: bool, result: (Reg, Reg), rn: Reg, rm: Reg, tied: Option<(Reg, Reg)>) -> Encoded {
    long_multiply(0xfb80_0000 | u32::from(tied.is_some()) << 22 | u32::from(!signed) << 21, result, rn, rm, tied)
}

pub fn dot_long(crossed: bool, result: (Reg, Reg), rn: Reg, rm: Reg, tied: (Reg, Reg)) -> Encoded {
    long_multiply(0xfbc0_00c0 | u32::from(crossed) << 4, result, rn, rm, Some(tied))
}

pub fn umaal(result: (Reg, Reg), rn: Reg, rm: Reg, tied: (Reg, Reg)) -> Encoded {
    long_multiply(0xfbe0_0060, result, rn, rm, Some(tied))
}

pub fn unary(op: Unary, rd: Reg, rm: Reg) -> Encoded {
    let (base, low_base) = match op {
        Unary::Clz => (0xfab0_f080, None),
        Unary::Rbit => (0xfa90_f0a0, None),
        Unary::Rev => (0xfa90_f080, Some(0xba00)),
        Unary::Rev16 => (0xfa90_f090, Some(0xba40)),
        Unary::Sxtb16 => (0xfa2f_f080, None),
        Unary::Sxtb16Odd => (0xfa2f_f090, None),
    };
    let (d, m) = (general(rd)?, general(rm)?);
    match low_base {
        Some(low_base) if d | m < 8 => narrow(low_base | m << 3 | d),
        _ => three_registers(base, rd, rm, rm),
    }
}

pub fn binary(op: Binary, rd: Reg, rn: Reg, rm: Reg) -> Encoded {
    let base = match op {
        Binary::Sdiv => 0xfb90_f0f0,
        Binary::Udiv => 0xfbb0_f0f0,
        Binary::Smulbb => 0xfb10_f000,
        Binary::Smuad => 0xfb20_f000,
        Binary::Smuadx => 0xfb20_f010,
    };
    three_registers(base, rd, rn, rm)
}

pub fn extend(width: Width, rd: Reg, rm: Reg, rotate: u8, add: Option<Reg>) -> Encoded {
    let (base, low_base) = match width {
        Width::S16 => (0xfa00_f080, 0xb200),
        Width::S8 => (0xfa40_f080, 0xb240),
        Width::U16 => (0xfa10_f080, 0xb280),
        Width::U8 => (0xfa50_f080, 0xb2c0),
        Width::Word => return Err(NoSuchForm),
    };
    let (d, n, m) = (general(rd)?, add.map_or(Ok(PC), general)?, general(rm)?);
    require(rotate & !24 == 0, Immediate)?;
    if add.is_none() && rotate == 0 && d | m < 8 {
        return narrow(low_base | m << 3 | d);
    }
    wide(base | n << 16 | d << 8 | u32::from(rotate) << 1 | m)
}

/// The highest bit of a field.
fn field_msb(lsb: u8, width: u8) -> Result<u32, EncodeError> {
    let end = u32::from(lsb) + u32::from(width);
    require(width > 0 && end <= 32, Immediate)?;
    Ok(end - 1)
}

pub fn extract(signed: bool, rd: Reg, rn: Reg, lsb: u8, width: u8) -> Encoded {
    field_msb(lsb, width)?;
    let base = if signed { 0xf340_0000 } else { 0xf3c0_0000 };
    wide(base | general(rn)? << 16 | general(rd)? << 8 | spread5(lsb) | u32::from(width - 1))
}

pub fn insert(rd: Reg, tied: Reg, rn: Option<Reg>, lsb: u8, width: u8) -> Encoded {
    let (d, n) = (general(rd)?, rn.map_or(Ok(PC), general)?);
    tie(rd, tied)?;
    wide(0xf360_0000 | n << 16 | d << 8 | spread5(lsb) | field_msb(lsb, width)?)
}

pub fn saturate(signed: bool, rd: Reg, rn: Reg, bits: u8) -> Encoded {
    let field = bits.checked_sub(signed.into()).filter(|&field| field < 32).ok_or(Immediate)?;
    let base = if signed { 0xf300_0000 } else { 0xf380_0000 };
    wide(base | general(rn)? << 16 | general(rd)? << 8 | u32::from(field))
}
