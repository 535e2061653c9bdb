//! The lifter for Thumb-2, after the Armv7-M Architecture Reference Manual.
//!
//! It refuses every encoding that is unpredictable, and all instructions for the system, exclusive access, and
//! coprocessors other than the FPU. Registers 0 to 14 are the core's, and 16 to 31 are s16 to s31, which calls preserve.
//! The other units are s0 to s15, and then the flags.

mod arithmetic;
mod branches;
mod cpu;
mod float;
mod memory;
mod narrow;
mod sequences;
mod suspension;

use core::ops::Range;

use self::cpu::Cpu;

use crate::fault::ensure;
use crate::isa::{Flow, Idle, Isa, Machine, Pc, Target};
use crate::{Fault, Image, Reference};

const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;

/// The units of the flags. N and Z always change together, as do the four in the FPSCR.
pub const NZ: u64 = 1 << 48;
pub const CARRY: u64 = 1 << 49;
pub const OVERFLOW: u64 = 1 << 50;
pub const FLOAT_FLAGS: u64 = 1 << 51;
const NZCV: u64 = NZ | CARRY | OVERFLOW;

/// Within an `it` block, [`Pc::mode`] has a bit for each instruction that is left, which says whether it runs. The next
/// instruction's is the lowest, and a 1 lies above the last.
#[derive(Default)]
pub struct Thumb {
    /// Code that is known to have no relocation.
    plain: Range<u32>,
}

impl Isa for Thumb {
    type Word = u32;
    const ID: u32 = 1;
    const REGISTERS: u32 = 32;
    const STACK: u32 = SP;
    const LINK: u32 = LR;
    const RETURN_BYTES: u32 = 0;
    const RED_ZONE: u32 = 0;
    const RESULT: u32 = 0;
    const CONTEXT: u32 = 7;
    const MEMORY: u32 = 10;
    const PLATFORM: u32 = 9;
    const FUEL: u32 = 8;
    const C_CLOBBERS: u64 = 0b1111 | 1 << 12 | 1 << LR | 1 << PC;
    const SCRATCH: u64 = 0xffff << 32;
    const INSTRUCTION_ALIGNMENT: u32 = 2;
    const CODE_BIT: u32 = 1;
    const CAPTURE: &[u8] = suspension::CAPTURE;
    const RESTORE: &[u8] = suspension::RESTORE;

    #[inline]
    fn step<M: Machine<Word = u32>>(
        &mut self,
        image: &Image,
        pc: Pc,
        machine: &mut M,
    ) -> Result<Flow<M::Value>, Fault> {
        let (bits, size, reference) = self.fetch(image, pc.offset)?;
        let next = Pc { offset: pc.offset + size, mode: if pc.mode < 4 { 0 } else { pc.mode >> 1 } };
        // An instruction that is skipped must be allowed too, since some ignore their condition.
        if pc.mode != 0 && pc.mode & 1 == 0 {
            Cpu::new(&mut Idle::<_, false>::default(), image, pc, next).execute(bits, reference)?;
            return Ok(Flow::To(Target::Next(next)));
        }
        Cpu::new(machine, image, pc, next).execute(bits, reference)
    }

    fn table_target(table: u32, entry: u32) -> u32 {
        table.wrapping_add(2 * entry)
    }

    fn register_name(register: u32) -> &'static str {
        "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc s16 s17 s18 s19 s20 s21 s22 s23 s24 s25 s26 s27 s28 s29 s30 s31"
            .split(' ').nth(register as usize).unwrap_or_default()
    }
}

impl Thumb {
    /// An instruction's bits, with the first halfword on top if it has two; its size; and its relocation.
    #[inline]
    fn fetch(&mut self, image: &Image, offset: u32) -> Result<(u32, u32, Option<Reference>), Fault> {
        let (bits, size) = bits_at(image.code, offset).ok_or(Fault::WildJump)?;
        if self.plain.start <= offset && offset + size <= self.plain.end {
            return Ok((bits, size, None));
        }
        match image.next_relocation(offset) {
            Some(relocation) if relocation.offset < offset + size => {
                ensure(relocation.offset == offset && size == 4, Fault::Relocation)?;
                Ok((bits, size, Some(relocation.reference)))
            }
            next => {
                self.plain = offset..next.map_or(u32::MAX, |relocation| relocation.offset);
                Ok((bits, size, None))
            }
        }
    }
}

#[inline]
fn bits_at(code: &[u8], offset: u32) -> Option<(u32, u32)> {
    let halfword = |at: usize| Some(u32::from(u16::from_le_bytes(*code.get(at..)?.first_chunk()?)));
    let first = halfword(offset as usize).filter(|_| offset.is_multiple_of(2))?;
    Some(if first < 0xe800 { (first, 2) } else { (first << 16 | halfword(offset as usize + 2)?, 4) })
}

/// The `count` bits from bit `lowest` up.
const fn field(bits: u32, lowest: u32, count: u32) -> u32 {
    bits >> lowest & ((1 << count) - 1)
}

const fn bit(bits: u32, position: u32) -> bool {
    field(bits, position, 1) == 1
}

fn allow(is_allowed: bool) -> Result<(), Fault> {
    ensure(is_allowed, Fault::Instruction)
}

/// A register that is neither sp nor pc.
fn general(register: u32) -> Result<u32, Fault> {
    allow(register != SP && register != PC).map(|()| register)
}
