//! Routines that stand for instructions which the cores lack. A call of one is one step.
//!
//! Each is known by its bytes. The first three return through t0, and write only t1, t2 and t3. The other two serve code
//! for size, since only a call through ra can be compressed.

use super::cpu::Cpu;
use super::{RA, T0, T1, ZERO};
use crate::isa::{Machine, Target};
use crate::{Fault, Operation, Section};

const T2: u32 = 7;
const A5: u32 = 15;
const T3: u32 = 28;

/// Loads t2 from the address in t2, whatever its alignment:
///
/// ```text
///     andi t1, t2, 3;  bnez t1, 1f;  lw t2, 0(t2);  jr t0
/// 1:  lbu t1, 0(t2)
///     lbu t3, 1(t2);  slli t3, t3, 8;   or t1, t1, t3
///     lbu t3, 2(t2);  slli t3, t3, 16;  or t1, t1, t3
///     lbu t2, 3(t2);  slli t2, t2, 24;  or t2, t1, t2;  jr t0
/// ```
const LOAD: &[u16] = &[
    0xf313, 0x0033, 0x1563, 0x0003, 0xa383, 0x0003, 0x8282, 0xc303, 0x0003, 0xce03, 0x0013, 0x0e22, 0x6333, 0x01c3,
    0xce03, 0x0023, 0x0e42, 0x6333, 0x01c3, 0xc383, 0x0033, 0x03e2, 0x63b3, 0x0073, 0x8282,
];

/// Stores t3 likewise:
///
/// ```text
///     andi t1, t2, 3;  bnez t1, 1f;  sw t3, 0(t2);  jr t0
/// 1:  sb t3, 0(t2)
///     srli t1, t3, 8;   sb t1, 1(t2)
///     srli t1, t3, 16;  sb t1, 2(t2)
///     srli t1, t3, 24;  sb t1, 3(t2);  jr t0
/// ```
const STORE: &[u16] = &[
    0xf313, 0x0033, 0x1563, 0x0003, 0xa023, 0x01c3, 0x8282, 0x8023, 0x01c3, 0x5313, 0x008e, 0x80a3, 0x0063, 0x5313,
    0x010e, 0x8123, 0x0063, 0x5313, 0x018e, 0x81a3, 0x0063, 0x8282,
];

/// Counts the leading zeros of t2:
///
/// ```text
///     li t3, 0
///     srli t1, t2, 16;  bnez t1, 1f;  slli t2, t2, 16;  addi t3, t3, 16
/// 1:  srli t1, t2, 24;  bnez t1, 1f;  slli t2, t2, 8;   addi t3, t3, 8
/// 1:  srli t1, t2, 28;  bnez t1, 1f;  slli t2, t2, 4;   addi t3, t3, 4
/// 1:  srli t1, t2, 30;  bnez t1, 1f;  slli t2, t2, 2;   addi t3, t3, 2
/// 1:  bltz t2, 1f;  addi t3, t3, 1;  bnez t2, 1f;  addi t3, t3, 1
/// 1:  mv t2, t3;  jr t0
/// ```
const LEADING_ZEROS: &[u16] = &[
    0x4e01, 0xd313, 0x0103, 0x1463, 0x0003, 0x03c2, 0x0e41, 0xd313, 0x0183, 0x1463, 0x0003, 0x03a2, 0x0e21, 0xd313,
    0x01c3, 0x1463, 0x0003, 0x0392, 0x0e11, 0xd313, 0x01e3, 0x1463, 0x0003, 0x038a, 0x0e09, 0xc663, 0x0003, 0x0e05,
    0x9363, 0x0003, 0x0e05, 0x83f2, 0x8282,
];

/// Loads a5 from the address in t2:
///
/// ```text
///     andi t1, t2, 3;  bnez t1, 1f;  lw a5, 0(t2);  ret
/// 1:  lbu a5, 3(t2)
///     slli a5, a5, 8;  lbu t1, 2(t2);  add a5, a5, t1
///     slli a5, a5, 8;  lbu t1, 1(t2);  add a5, a5, t1
///     slli a5, a5, 8;  lbu t1, 0(t2);  add a5, a5, t1;  ret
/// ```
const LOAD_A5: &[u16] = &[
    0xf313, 0x0033, 0x1563, 0x0003, 0xa783, 0x0003, 0x8082, 0xc783, 0x0033, 0x07a2, 0xc303, 0x0023, 0x979a, 0x07a2,
    0xc303, 0x0013, 0x979a, 0x07a2, 0xc303, 0x0003, 0x979a, 0x8082,
];

/// [`STORE`] with a5 for t3, and ra for t0.
const STORE_A5: &[u16] = &[
    0xf313, 0x0033, 0x1563, 0x0003, 0xa023, 0x00f3, 0x8082, 0x8023, 0x00f3, 0xd313, 0x0087, 0x80a3, 0x0063, 0xd313,
    0x0107, 0x8123, 0x0063, 0xd313, 0x0187, 0x81a3, 0x0063, 0x8082,
];

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    fn has_at(&self, offset: u32, routine: &[u16]) -> bool {
        let is_there = |(index, &halfword): (u32, &u16)| {
            offset.checked_add(2 * index).and_then(|at| self.image.number(at, 2)) == Some(halfword.into())
        };
        offset.is_multiple_of(2) && (0..).zip(routine).all(is_there)
    }

    /// Like [`Cpu::millicode`], for the routines that return through ra. Outlined code may end in a jump to one.
    pub fn word_access(&mut self, link: u32, offset: u32) -> Result<bool, Fault> {
        if self.has_at(offset, LOAD_A5) {
            let address = self.machine.get(T2);
            let word = self.machine.load(address, 4)?;
            self.machine.set(A5, word)?;
        } else if self.has_at(offset, STORE_A5) {
            let (address, word) = (self.machine.get(T2), self.machine.get(A5));
            self.machine.store(address, 4, word)?;
        } else {
            return Ok(false);
        }
        self.machine.forget(T1)?;
        if link == ZERO {
            let back = self.machine.get(RA);
            return self.go(ZERO, Target::Computed(back)).map(|()| true);
        }
        let back = self.machine.address(Section::Code, self.next)?;
        self.machine.set(RA, back).map(|()| true)
    }

    /// Does what the routine at the offset does, and says whether there is one.
    pub fn millicode(&mut self, link: u32, offset: u32) -> Result<bool, Fault> {
        let Some(routine) = [LOAD, STORE, LEADING_ZEROS].iter().position(|it| link == T0 && self.has_at(offset, it))
        else {
            return Ok(false);
        };
        let operand = self.machine.get(T2);
        let result = match routine {
            0 => self.machine.load(operand, 4)?,
            1 => {
                let value = self.machine.get(T3);
                self.machine.store(operand, 4, value).map(|()| operand)?
            }
            _ => self.machine.apply(Operation::LeadingZeros, operand, operand),
        };
        let address = self.machine.address(Section::Code, self.next)?;
        self.machine.set(T0, address)?;
        self.machine.set(T2, result)?;
        self.machine.forget(T1).and_then(|()| self.machine.forget(T3)).map(|()| true)
    }
}
