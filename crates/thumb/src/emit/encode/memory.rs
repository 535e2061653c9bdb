//! Loads, stores, pushes and pops.

use planish_mach::{Reg, RegSet};

use super::EncodeError::{Immediate, NoSuchForm, OddDouble, Pseudo, Unpredictable, WrongBank};
use super::operands::{Float, SP, core, general, general_or_sp, precision_bit, tie};
use super::{EncodeError, Encoded, narrow, require, wide};
use crate::inst::{Address, Precision, Width};
use crate::regs::{self, CORE, FLOAT, LOW, LR, PC};

pub fn single(load: bool, width: Width, rt: Reg, address: Address) -> Encoded {
    let (log_size, signed) = match width {
        Width::U8 => (0, false),
        Width::S8 => (0, true),
        Width::U16 => (1, false),
        Width::S16 => (1, true),
        Width::Word => (2, false),
    };
    require(load || !signed, NoSuchForm)?;
    let t = match (width == Width::Word, load) {
        (true, true) => core(rt)?,
        (true, false) => general_or_sp(rt)?,
        (false, _) => general(rt)?,
    };
    let l = u32::from(load);
    let wide_base = 0xf800_0000 | u32::from(signed) << 24 | log_size << 21 | l << 20 | t << 12;
    let stepping = |base: Reg, updated: Reg, step: i32, before: bool| {
        let n = general_or_sp(base)?;
        tie(base, updated)?;
        // An interrupt can make a Cortex-M3 or M4 repeat a load of sp, and so step twice.
        require(n != t && !(load && t == SP), Unpredictable)?;
        require(step.unsigned_abs() < 256, Immediate)?;
        wide(wide_base | n << 16 | 0x900 | u32::from(before) << 10 | u32::from(step >= 0) << 9 | step.unsigned_abs())
    };
    match address {
        Address::Offset(base, offset @ 0..4096) => {
            let (n, offset) = (general_or_sp(base)?, offset as u32);
            if !signed && t | n < 8 && offset & !(31 << log_size) == 0 {
                let base = [0x7000, 0x8000, 0x6000][log_size as usize];
                narrow(base | l << 11 | offset >> log_size << 6 | n << 3 | t)
            } else if width == Width::Word && n == SP && t < 8 && offset & !0x3fc == 0 {
                narrow(0x9000 | l << 11 | t << 8 | offset >> 2)
            } else {
                wide(wide_base | 1 << 23 | n << 16 | offset)
            }
        }
        Address::Offset(base, offset @ -255..0) => {
            wide(wide_base | general_or_sp(base)? << 16 | 0xc00 | offset.unsigned_abs())
        }
        Address::Indexed(base, index, shift @ 0..4) => {
            let (n, m) = (general_or_sp(base)?, general(index)?);
            if shift == 0 && t | n | m < 8 {
                let opcode = if signed { 3 | log_size << 2 } else { l << 2 | (2 - log_size) };
                narrow(0x5000 | opcode << 9 | m << 6 | n << 3 | t)
            } else {
                wide(wide_base | n << 16 | u32::from(shift) << 4 | m)
            }
        }
        Address::Offset(..) | Address::Indexed(..) => Err(Immediate),
        Address::PreStep { base, updated, step } => stepping(base, updated, step, true),
        Address::PostStep { base, updated, step } => stepping(base, updated, step, false),
        Address::Stack(..) => Err(Pseudo),
    }
}

/// The fields U and imm8, of an offset that is counted in words.
pub fn word_offset(offset: i32) -> Result<u32, EncodeError> {
    require(offset.unsigned_abs() & !0x3fc == 0, Immediate)?;
    Ok(u32::from(offset >= 0) << 23 | offset.unsigned_abs() >> 2)
}

fn word_address(address: Address) -> Result<u32, EncodeError> {
    match address {
        Address::Offset(base, offset) => Ok(general_or_sp(base)? << 16 | word_offset(offset)?),
        Address::Indexed(..) | Address::PreStep { .. } | Address::PostStep { .. } => Err(NoSuchForm),
        Address::Stack(..) => Err(Pseudo),
    }
}

pub fn pair(load: bool, rt: Reg, rt2: Reg, address: Address) -> Encoded {
    let (t, t2) = (general(rt)?, general(rt2)?);
    require(!load || t != t2, Unpredictable)?;
    wide(0xe940_0000 | u32::from(load) << 20 | t << 12 | t2 << 8 | word_address(address)?)
}

pub fn float(load: bool, precision: Precision, rt: Reg, address: Address) -> Encoded {
    let t = Float::new(precision, rt)?.as_d();
    wide(0xed00_0a00 | u32::from(load) << 20 | precision_bit(precision) | t | word_address(address)?)
}

pub fn stack(pop: bool, list: RegSet) -> Encoded {
    let (Some(first), Some(last)) = (list.first(), list.last()) else { return Err(Unpredictable) };
    if (list - FLOAT).is_empty() {
        require(list == RegSet::range(first, last), NoSuchForm)?;
        require(list.len().is_multiple_of(2), OddDouble)?;
        let base = if pop { 0xecbd_0b00 } else { 0xed2d_0b00 };
        return wide(base | Float::new(Precision::Double, first)?.as_d() | list.len() as u32);
    }
    require((list - CORE).is_empty(), WrongBank)?;
    let bad_pc = list.contains(PC) && (!pop || list.contains(LR));
    require(!list.contains(regs::SP) && !bad_pc, Unpredictable)?;
    let (bits, extra) = (list.0 as u32, if pop { PC } else { LR });
    if (list - LOW - RegSet::of(extra)).is_empty() {
        narrow(0xb400 | u32::from(pop) << 11 | u32::from(list.contains(extra)) << 8 | bits & 0xff)
    } else if first == last {
        single(pop, Width::Word, first, lone_slot(pop))
    } else {
        wide(if pop { 0xe8bd_0000 } else { 0xe92d_0000 } | bits)
    }
}

/// How one register is pushed or popped where the 16-bit form cannot name it: a 32-bit list needs two.
pub fn lone_slot(pop: bool) -> Address {
    let (base, updated) = (regs::SP, regs::SP);
    if pop { Address::PostStep { base, updated, step: 4 } } else { Address::PreStep { base, updated, step: -4 } }
}
