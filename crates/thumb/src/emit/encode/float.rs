//! The floating-point unit's arithmetic and moves.

use planish_mach::Reg;

use super::EncodeError::{Conditional, Immediate, Unpredictable};
use super::operands::{Float, general, precision_bit};
use super::{Encoded, require, wide};
use crate::inst::Precision::{Double, Single};
use crate::inst::{Conversion, FloatBinary, FloatUnary, Precision, float_immediate};
use crate::regs::FLOAT;

fn two_registers(base: u32, precision: Precision, rd: Reg, rm: Reg) -> Encoded {
    wide(base | precision_bit(precision) | Float::new(precision, rd)?.as_d() | Float::new(precision, rm)?.as_m())
}

pub fn unary(op: FloatUnary, precision: Precision, rd: Reg, rm: Reg, in_it_block: bool) -> Encoded {
    let (base, takes_condition) = match op {
        FloatUnary::Mov => (0xeeb0_0a40, true),
        FloatUnary::Abs => (0xeeb0_0ac0, true),
        FloatUnary::Neg => (0xeeb1_0a40, true),
        FloatUnary::Sqrt => (0xeeb1_0ac0, true),
        FloatUnary::Ceil => (0xfeba_0a40, false),
        FloatUnary::Floor => (0xfebb_0a40, false),
        FloatUnary::Trunc => (0xeeb6_0ac0, false),
        FloatUnary::Nearest => (0xfeb9_0a40, false),
    };
    require(takes_condition || !in_it_block, Conditional)?;
    two_registers(base, precision, rd, rm)
}

pub fn binary(op: FloatBinary, precision: Precision, rd: Reg, rn: Reg, rm: Reg) -> Encoded {
    let base = match op {
        FloatBinary::Add => 0xee30_0a00,
        FloatBinary::Sub => 0xee30_0a40,
        FloatBinary::Mul => 0xee20_0a00,
        FloatBinary::Div => 0xee80_0a00,
    };
    two_registers(base | Float::new(precision, rn)?.as_n(), precision, rd, rm)
}

pub fn immediate(precision: Precision, rd: Reg, bits: u64) -> Encoded {
    require(precision == Double || bits >> 32 == 0, Immediate)?;
    let imm = u32::from(float_immediate(precision, bits).ok_or(Immediate)?);
    wide(0xeeb0_0a00 | precision_bit(precision) | Float::new(precision, rd)?.as_d() | imm >> 4 << 16 | imm & 15)
}

pub fn compare(precision: Precision, rn: Reg, rm: Option<Reg>) -> Encoded {
    match rm {
        Some(rm) => two_registers(0xeeb4_0a40, precision, rn, rm),
        None => wide(0xeeb5_0a40 | precision_bit(precision) | Float::new(precision, rn)?.as_d()),
    }
}

pub fn convert(op: Conversion, precision: Precision, rd: Reg, rm: Reg) -> Encoded {
    let (base, to, from) = match op {
        Conversion::ToSigned => (0xeebd_0ac0 | precision_bit(precision), Single, precision),
        Conversion::ToUnsigned => (0xeebc_0ac0 | precision_bit(precision), Single, precision),
        Conversion::FromSigned => (0xeeb8_0ac0 | precision_bit(precision), precision, Single),
        Conversion::FromUnsigned => (0xeeb8_0a40 | precision_bit(precision), precision, Single),
        Conversion::Widen => (0xeeb7_0ac0, Double, Single),
        Conversion::ToF16 => (0xeeb3_0a40, Single, Single),
        Conversion::FromF16 => (0xeeb2_0a40, Single, Single),
        Conversion::Narrow => (0xeeb7_0bc0, Single, Double),
    };
    wide(base | Float::new(to, rd)?.as_d() | Float::new(from, rm)?.as_m())
}

pub fn transfer(rd: Reg, rm: Reg) -> Encoded {
    let (to_core, core, single) = if FLOAT.contains(rd) { (0, rm, rd) } else { (1, rd, rm) };
    wide(0xee00_0a10 | to_core << 20 | general(core)? << 12 | Float::new(Single, single)?.as_n())
}

pub fn transfer_status(to_core: bool, rt: Reg) -> Encoded {
    wide(0xeee1_0a10 | u32::from(to_core) << 20 | general(rt)? << 12)
}

pub fn transfer_double(to_core: bool, double: Reg, lo: Reg, hi: Reg) -> Encoded {
    let registers = general(hi)? << 16 | general(lo)? << 12 | Float::new(Double, double)?.as_m();
    require(!to_core || lo != hi, Unpredictable)?;
    wide(0xec40_0b10 | u32::from(to_core) << 20 | registers)
}
