//! Which constants fit in an instruction, and how the others are made.

use planish_mach::Reg;
use smallvec::{SmallVec, smallvec};

use crate::inst::{Alu, Extend, Inst, Operand, Size, Wide, Width};
use crate::neon::Elem;
use crate::regs::{IP0, SP, ZR};

/// The field of an `add` or a `sub`: 12 bits, and above them whether those are shifted by 12.
pub fn arithmetic(bits: u64) -> Option<u32> {
    match bits {
        0..0x1000 => Some(bits as u32),
        _ => (bits & !0xff_f000 == 0).then_some(0x1000 | (bits >> 12) as u32),
    }
}

/// The fields N, immr and imms of a logical immediate: a run of ones, rotated within an element that repeats.
pub fn logical(size: Size, bits: u64) -> Option<u32> {
    if bits == 0 || bits >= size.mask() {
        return None;
    }
    let bits = if size == Size::W { bits << 32 | bits } else { bits };
    let element = [2, 4, 8, 16, 32].into_iter().find(|&width| bits.rotate_right(width) == bits).unwrap_or(64);
    // A run starts at a one that has a zero below it.
    let start = (bits & !bits.rotate_left(1)).trailing_zeros();
    let run = bits.rotate_right(start) & (u64::MAX >> (64 - element));
    let length_field = (!(2 * element - 1) & 0x3f) | (run.count_ones() - 1);
    (run & (run + 1) == 0).then_some((element / 64) << 12 | ((element - start) % element) << 6 | length_field)
}

/// The field of an `fmov`: a sign, three bits of exponent and four of fraction.
pub fn float(size: Size, bits: u64) -> Option<u32> {
    let (zeros, copies) = if size == Size::W { (19, 5) } else { (48, 8) };
    let ones = (1 << copies) - 1;
    let exponent = bits >> (zeros + 6) & (2 * ones + 1);
    let fits = bits.trailing_zeros() >= zeros && bits <= size.mask() && (exponent == ones || exponent == ones + 1);
    fits.then_some((bits >> (size.bits() - 1) << 7 | bits >> zeros & 0x7f) as u32)
}

/// Whether a load or a store of one register holds the offset in its scaled form.
pub fn is_scaled_offset(width: Width, offset: i64) -> bool {
    let bytes = i64::from(width.bytes());
    offset % bytes == 0 && (0..4096).contains(&(offset / bytes))
}

/// Whether a load or a store of one register can encode the offset, scaled or unscaled.
pub fn is_offset(width: Width, offset: i64) -> bool {
    is_scaled_offset(width, offset) || (-256..256).contains(&offset)
}

/// Splits an offset into a part to add to the base, which nearby accesses share, and a part that the access encodes.
pub fn split_offset(width: Width, offset: i64) -> (i64, i32) {
    let within = [offset, offset & 0xfff].into_iter().find(|&within| is_offset(width, within)).unwrap_or(0);
    (offset - within, within as i32)
}

pub fn is_pair_offset(width: Width, offset: i32) -> bool {
    offset % width.bytes() == 0 && (-64..64).contains(&(offset / width.bytes()))
}

pub type Steps = SmallVec<[Inst; 4]>;

/// The moves that put `bits` in all of `rd`.
pub fn moves(rd: Reg, bits: u64) -> Steps {
    let size = if bits >> 32 == 0 { Size::W } else { Size::X };
    let shifts = || (0..size.bits()).step_by(16);
    let part = |bits: u64, shift: u8| (bits >> shift) as u16;
    let count = |filler: u16| shifts().filter(|&shift| part(bits, shift) != filler).count();
    let (op, filler) = if count(0xffff) < count(0) { (Wide::Movn, 0xffff) } else { (Wide::Movz, 0) };
    let patches = |from: u64| {
        let differing = shifts().filter(move |&shift| part(from, shift) != part(bits, shift));
        differing.map(move |shift| Inst::Wide { op: Wide::Movk, size, rd, imm: part(bits, shift), shift })
    };
    let orr = |pattern: u64| Inst::alu(Alu::Orr, size, rd, ZR, Operand::Imm(pattern));
    if count(filler) > 1 && logical(size, bits).is_some() {
        return smallvec![orr(bits)];
    }
    if count(filler) > 2 {
        // Look for a logical immediate that differs in only one 16-bit part, which a `movk` then patches.
        let but_for = |shift: u8| [0, 0xffff, part(bits, shift ^ 32)].map(|own| (shift, u64::from(own)));
        let mut patterns = shifts().flat_map(but_for).map(|(shift, own)| bits & !(0xffff << shift) | own << shift);
        if let Some(pattern) = patterns.find(|&pattern| logical(size, pattern).is_some()) {
            return [orr(pattern)].into_iter().chain(patches(pattern)).collect();
        }
    }
    let shift = shifts().find(|&shift| part(bits, shift) != filler).unwrap_or(0);
    let imm = part(bits, shift) ^ filler;
    let made = if op == Wide::Movn { !(u64::from(imm) << shift) } else { u64::from(imm) << shift };
    [Inst::Wide { op, size, rd, imm, shift }].into_iter().chain(patches(made)).collect()
}

/// `rd = rn + amount`, where either may be the stack pointer. It keeps the flags, and may set [`IP0`].
pub fn add(rd: Reg, mut rn: Reg, amount: i64) -> Steps {
    let (op, distance) = (if amount < 0 { Alu::Sub } else { Alu::Add }, amount.unsigned_abs());
    if distance >> 24 != 0 {
        let mut steps = moves(IP0, distance);
        steps.push(Inst::alu(op, Size::X, rd, rn, Operand::Extended(IP0, Extend::Uxtx, 0)));
        return steps;
    }
    let mut steps = Steps::new();
    for part in [distance & !0xfff, distance & 0xfff].into_iter().filter(|&part| part != 0) {
        steps.push(Inst::alu(op, Size::X, rd, std::mem::replace(&mut rn, rd), Operand::Imm(part)));
    }
    match rn {
        _ if rn == rd => {}
        _ if rn == SP || rd == SP => steps.push(Inst::alu(op, Size::X, rd, rn, Operand::Imm(0))),
        _ => steps.push(Inst::mov(Size::X, rd, rn)),
    }
    steps
}

/// How one instruction makes 64 bits of a vector from a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// `movi` or `mvni`: in each lane, shifted left.
    Shifted { elem: Elem, shift: u8, inverted: bool },
    /// `movi` or `mvni` with `msl`: in each 32-bit lane, shifted left with ones shifted in.
    Filled { shift: u8, inverted: bool },
    /// Each bit of the immediate expands to a byte.
    Mask,
    /// `fmov`
    Float(Size),
}

/// The pattern and the byte that make `bits`.
pub fn vector(bits: u64) -> Option<(Pattern, u8)> {
    let signs = bits >> 7 & 0x0101_0101_0101_0101;
    if signs * 0xff == bits {
        return Some((Pattern::Mask, (0..8).fold(0, |byte, at| byte | (signs >> (7 * at)) as u8 & 1 << at)));
    }
    let lane = |elem: Elem, inverted: bool| {
        let repeats = bits.rotate_left(elem.bits().into()) == bits;
        repeats.then_some((if inverted { !bits } else { bits }) >> (64 - elem.bits()))
    };
    let byte = |lane: u64, shift: u8, low: u64| (lane & !(0xff << shift) == low).then_some((lane >> shift) as u8);
    let integers = |inverted| {
        let shifted = [Elem::B, Elem::H, Elem::S].into_iter().find_map(|elem| {
            let (lane, mut shifts) = (lane(elem, inverted)?, (0..elem.bits()).step_by(8));
            shifts.find_map(|shift| Some((Pattern::Shifted { elem, shift, inverted }, byte(lane, shift, 0)?)))
        });
        let filled = |shift| {
            Some((Pattern::Filled { shift, inverted }, byte(lane(Elem::S, inverted)?, shift, (1 << shift) - 1)?))
        };
        shifted.or_else(|| filled(8)).or_else(|| filled(16))
    };
    let floats = |size, bits| Some((Pattern::Float(size), float(size, bits)? as u8));
    let single = || floats(Size::W, lane(Elem::S, false)?);
    integers(false).or_else(|| integers(true)).or_else(single).or_else(|| floats(Size::X, bits))
}
