//! The lifter for A64, after the Arm Architecture Reference Manual for A-profile, chapter C4.
//!
//! It refuses every encoding that is unpredictable, any write of x18, and all instructions for the system, exclusive or
//! atomic access, pointer authentication and SVE. Registers 0 to 30 are x0 to x30, 31 is sp, and 32 to 39 are d8 to
//! d15, which calls preserve.

mod arithmetic;
mod branches;
mod conditions;
mod cpu;
mod float;
mod memory;
mod sequences;
mod suspension;

use core::ops::Range;

use self::cpu::Cpu;
use crate::certificate::NONE;
use crate::fault::ensure;
use crate::isa::{Flow, Isa, Machine, Pc};
use crate::{Fault, Image, Reference};

const LR: u32 = 30;
/// An encoding's register 31 is one or the other of these.
const SP: u32 = 31;
const ZR: u32 = 31;

/// [`Pc::mode`] holds what a path knows of the condition of the instruction that it has reached.
#[derive(Default)]
pub struct Aarch64 {
    /// Code that is known to have no relocation.
    plain: Range<u32>,
}

impl Isa for Aarch64 {
    type Word = u64;
    const ID: u32 = 2;
    const REGISTERS: u32 = 40;
    const STACK: u32 = SP;
    const LINK: u32 = LR;
    const RETURN_BYTES: u32 = 0;
    const RED_ZONE: u32 = 0;
    const RESULT: u32 = 0;
    const CONTEXT: u32 = 28;
    const MEMORY: u32 = 27;
    const PLATFORM: u32 = NONE;
    const FUEL: u32 = NONE;
    const C_CLOBBERS: u64 = ((1 << 18) - 1) | 1 << LR;
    const INSTRUCTION_ALIGNMENT: u32 = 4;
    const CODE_BIT: u32 = 0;
    const CAPTURE: &[u8] = suspension::CAPTURE;
    const RESTORE: &[u8] = suspension::RESTORE;

    #[inline]
    fn step<M: Machine<Word = u64>>(
        &mut self,
        image: &Image,
        pc: Pc,
        machine: &mut M,
    ) -> Result<Flow<M::Value>, Fault> {
        let (bits, reference) = self.fetch(image, pc.offset)?;
        Cpu::new(machine, image, pc).execute(bits, reference)
    }

    /// Entries are signed. One that leads out of range gives an offset at which no instruction can be.
    fn table_target(table: u32, entry: u32) -> u32 {
        table.checked_add_signed(entry as i32).unwrap_or(u32::MAX)
    }

    fn register_name(register: u32) -> &'static str {
        "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 \
         x30 sp d8 d9 d10 d11 d12 d13 d14 d15"
            .split(' ')
            .nth(register as usize)
            .unwrap_or_default()
    }
}

impl Aarch64 {
    /// An instruction's bits, and its relocation.
    #[inline]
    fn fetch(&mut self, image: &Image, offset: u32) -> Result<(u32, Option<Reference>), Fault> {
        allow(image.is_word_aligned)?;
        let bits = bits_at(image.code, offset).ok_or(Fault::WildJump)?;
        if self.plain.start <= offset && offset + 4 <= self.plain.end {
            return Ok((bits, None));
        }
        match image.next_relocation(offset) {
            Some(relocation) if relocation.offset < offset + 4 => {
                ensure(relocation.offset == offset, Fault::Relocation).map(|()| (bits, Some(relocation.reference)))
            }
            next => {
                self.plain = offset..next.map_or(u32::MAX, |relocation| relocation.offset);
                Ok((bits, None))
            }
        }
    }
}

/// Only the lower half of the offsets hold instructions, so a step forward from one cannot overflow.
#[inline]
fn bits_at(code: &[u8], offset: u32) -> Option<u32> {
    let bytes = code.get(offset as usize..)?.first_chunk()?;
    (offset.is_multiple_of(4) && offset < 1 << 31).then_some(u32::from_le_bytes(*bytes))
}

/// The `count` bits from bit `lowest` up.
const fn field(bits: u32, lowest: u32, count: u32) -> u32 {
    bits >> lowest & ((1 << count) - 1)
}

const fn signed_field(bits: u32, lowest: u32, count: u32) -> i32 {
    (bits << (32 - lowest - count)) as i32 >> (32 - count)
}

const fn bit(bits: u32, position: u32) -> bool {
    field(bits, position, 1) == 1
}

/// Rd or Rt, Rn, and Rm.
const fn registers(bits: u32) -> (u32, u32, u32) {
    (field(bits, 0, 5), field(bits, 5, 5), field(bits, 16, 5))
}

/// The operation's size in bits, by the `sf` bit.
const fn size_of(bits: u32) -> u32 {
    if bit(bits, 31) { 64 } else { 32 }
}

/// A mask of 1 to 64 bits.
const fn ones(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

fn allow(is_allowed: bool) -> Result<(), Fault> {
    ensure(is_allowed, Fault::Instruction)
}
