//! The sequences by which Armv6-M makes up for instructions that it lacks. Each is known by its bytes, and is one step.
//!
//! A routine of millicode is called by `bl`. It uses no stack, and changes only ip, the flags, and some of r0 to r3. The
//! other sequences stand in line.

use super::cpu::Cpu;
use super::{allow, field};
use crate::isa::{Flags, Flow, Machine, Pc, Target};
use crate::{Fault, Operation};

const IP: u32 = 12;

/// Loads r0 from the address in r0, whatever its alignment.
#[rustfmt::skip]
const LOAD: &[u16] = &[
    0x0781, 0xd101, 0x6800, 0x4770, // lsls r1, r0, #30;  bne 1f;  ldr r0, [r0];  bx lr
    0x7801, 0x468c, 0x7841, 0x0209, // 1: ldrb r1, [r0];  mov ip, r1;  ldrb r1, [r0, #1];  lsls r1, r1, #8
    0x448c, 0x7881, 0x0409, 0x448c, // add ip, r1;  ldrb r1, [r0, #2];  lsls r1, r1, #16;  add ip, r1
    0x78c0, 0x0600, 0x4460, 0x4770, // ldrb r0, [r0, #3];  lsls r0, r0, #24;  add r0, ip;  bx lr
];

/// Stores r1 likewise.
#[rustfmt::skip]
const STORE: &[u16] = &[
    0x4684, 0x0780, 0x4660, 0xd101, // mov ip, r0;  lsls r0, r0, #30;  mov r0, ip;  bne 1f
    0x6001, 0x4770, 0x7001, 0x0a09, // str r1, [r0];  bx lr;  1: strb r1, [r0];  lsrs r1, r1, #8
    0x7041, 0x0a09, 0x7081, 0x0a09, // strb r1, [r0, #1];  lsrs r1, r1, #8;  strb r1, [r0, #2];  lsrs r1, r1, #8
    0x70c1, 0x4770,                 // strb r1, [r0, #3];  bx lr
];

/// Loads r3 from the address in r3, whatever its alignment, in line.
#[rustfmt::skip]
const LOAD_IN_LINE: &[u16] = &[
    0x079a, 0xd00c, 0xb402, 0x78d9, // lsls r2, r3, #30;  beq 1f;  push {r1};  ldrb r1, [r3, #3]
    0x0209, 0x789a, 0x1889, 0x0209, // lsls r1, r1, #8;  ldrb r2, [r3, #2];  adds r1, r1, r2;  lsls r1, r1, #8
    0x785a, 0x1889, 0x0209, 0x781a, // ldrb r2, [r3, #1];  adds r1, r1, r2;  lsls r1, r1, #8;  ldrb r2, [r3]
    0x188b, 0xbc02, 0xe000, 0x681b, // adds r3, r1, r2;  pop {r1};  b 2f;  1: ldr r3, [r3];  2:
];

/// Stores ip likewise.
#[rustfmt::skip]
const STORE_IN_LINE: &[u16] = &[
    0x079a, 0x4662, 0xd007, 0x701a, // lsls r2, r3, #30;  mov r2, ip;  beq 1f;  strb r2, [r3]
    0x0a12, 0x705a, 0x0a12, 0x709a, // lsrs r2, r2, #8;  strb r2, [r3, #1];  lsrs r2, r2, #8;  strb r2, [r3, #2]
    0x0a12, 0x70da, 0xe000, 0x601a, // lsrs r2, r2, #8;  strb r2, [r3, #3];  b 2f;  1: str r2, [r3];  2:
];

/// Counts the leading zeros of r0.
#[rustfmt::skip]
const LEADING_ZEROS: &[u16] = &[
    0x2120, 0x0c02, 0xd001, 0x3910, // movs r1, #32;  lsrs r2, r0, #16;  beq 1f;  subs r1, #16
    0x4610, 0x0a02, 0xd001, 0x3908, // mov r0, r2;  1: lsrs r2, r0, #8;  beq 1f;  subs r1, #8
    0x4610, 0x0902, 0xd001, 0x3904, // mov r0, r2;  1: lsrs r2, r0, #4;  beq 1f;  subs r1, #4
    0x4610, 0x0882, 0xd001, 0x3902, // mov r0, r2;  1: lsrs r2, r0, #2;  beq 1f;  subs r1, #2
    0x4610, 0x0842, 0xd000, 0x2002, // mov r0, r2;  1: lsrs r2, r0, #1;  beq 1f;  movs r0, #2
    0x1a08, 0x4770,                 // 1: subs r0, r1, r0;  bx lr
];

/// Gives the unsigned product of r0 and r1, with its high word in r1.
#[rustfmt::skip]
const MULTIPLY_WIDE: &[u16] = &[
    0xb282, 0x0c00, 0x0c0b, 0xb289, // uxth r2, r0;  lsrs r0, r0, #16;  lsrs r3, r1, #16;  uxth r1, r1
    0x46a4, 0x4614, 0x434c, 0x4341, // mov ip, r4;  mov r4, r2;  muls r4, r1;  muls r1, r0
    0x435a, 0x4343, 0x0408, 0x0c09, // muls r2, r3;  muls r3, r0;  lsls r0, r1, #16;  lsrs r1, r1, #16
    0x1900, 0x4159, 0x0413, 0x0c12, // adds r0, r0, r4;  adcs r1, r3;  lsls r3, r2, #16;  lsrs r2, r2, #16
    0x18c0, 0x4151, 0x4664, 0x4770, // adds r0, r0, r3;  adcs r1, r2;  mov r4, ip;  bx lr
];

/// Divides r0 by r1, as `udiv` does.
#[rustfmt::skip]
const DIVIDE: &[u16] = &[
    0x2200, 0x2900, 0xd014, 0x2301, // movs r2, #0;  cmp r1, #0;  beq 3f;  movs r3, #1
    0x0902, 0xe001, 0x0109, 0x011b, // lsrs r2, r0, #4;  b 2f;  1: lsls r1, r1, #4;  lsls r3, r3, #4
    0x428a, 0xd2fb, 0x0842, 0xe001, // 2: cmp r2, r1;  bhs 1b;  lsrs r2, r0, #1;  b 2f
    0x0049, 0x005b, 0x428a, 0xd2fb, // 1: lsls r1, r1, #1;  lsls r3, r3, #1;  2: cmp r2, r1;  bhs 1b
    0x2200, 0x4288, 0xd301, 0x1a40, // movs r2, #0;  1: cmp r0, r1;  blo 2f;  subs r0, r0, r1
    0x18d2, 0x0849, 0x085b, 0xd1f8, // adds r2, r2, r3;  2: lsrs r1, r1, #1;  lsrs r3, r3, #1;  bne 1b
    0x4610, 0x4770,                 // 3: mov r0, r2;  bx lr
];

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    fn has_at(&self, offset: u32, halfwords: &[u16]) -> bool {
        let start = self.image.code.get(offset as usize..).unwrap_or_default();
        let is_plain =
            || self.image.next_relocation(offset).is_none_or(|it| it.offset >= offset + 2 * halfwords.len() as u32);
        start.len() >= 2 * halfwords.len()
            && start.as_chunks().0.iter().zip(halfwords).all(|(&bytes, &wanted)| u16::from_le_bytes(bytes) == wanted)
            && is_plain()
    }

    /// Does what the routine at the offset does, and says whether there is one.
    pub fn run_millicode(&mut self, offset: u32) -> Result<bool, Fault> {
        let all = [LOAD, STORE, LEADING_ZEROS, MULTIPLY_WIDE, DIVIDE];
        let Some(routine) = all.iter().position(|code| self.has_at(offset, code)) else { return Ok(false) };
        let a = allow(!self.in_it_block()).map(|()| self.machine.get(0))?;
        let (results, last) = match routine {
            0 => ([Some(self.machine.load(a, 4)?), None], 1),
            1 => {
                let value = self.machine.get(1);
                self.machine.store(a, 4, value).map(|()| ([None, None], 1))?
            }
            2 => ([Some(self.with(Operation::LeadingZeros, a, 0)), None], 2),
            _ => {
                let b = self.machine.get(1);
                let operations = match routine {
                    3 => [Some(Operation::Multiply), Some(Operation::MultiplyHigh)],
                    _ => [Some(Operation::Divide), None],
                };
                (operations.map(|it| it.map(|operation| self.machine.apply(operation, a, b))), 3)
            }
        };
        for register in (0..=last).chain([IP]) {
            match results.get(register as usize) {
                Some(&Some(value)) => self.machine.set(register, value),
                _ => self.machine.forget(register),
            }?;
        }
        self.machine.set_flags(Flags::Unknown);
        Ok(true)
    }

    /// If an access of a word at any alignment starts with this instruction, makes that access and says so.
    #[inline]
    pub fn access_by_alignment(&mut self, bits: u32) -> Result<bool, Fault> {
        let is_here =
            |code: &&[u16]| bits == code[0].into() && !self.in_it_block() && self.has_at(self.pc.offset, code);
        let Some(code) = [LOAD_IN_LINE, STORE_IN_LINE].into_iter().find(is_here) else { return Ok(false) };
        if code.len() == LOAD_IN_LINE.len() {
            // Only one way pushes r1, so the load must not be able to count on that slot.
            self.push(1 << 1).and_then(|()| self.pop(1 << 1))?;
            let address = self.machine.get(3);
            let value = self.machine.load(address, 4)?;
            self.machine.set(3, value)?;
        } else {
            let (address, value) = (self.machine.get(3), self.machine.get(IP));
            self.machine.store(address, 4, value)?;
        }
        self.flow = Flow::To(Target::Next(Pc::at(self.pc.offset + 2 * code.len() as u32)));
        self.machine.set_flags(Flags::Unknown);
        self.machine.forget(2).map(|()| true)
    }

    /// If a jump through a table starts with this instruction, makes that jump and says so. With entries of a byte it is
    /// `add r, pc;  ldrb r, [r, #6];  lsls r, r, #1;  add pc, r`, and the table follows after two bytes. With
    /// halfwords it has `ldrh`, and one more `lsls` first.
    #[inline]
    pub fn jump_through_table(&mut self, bits: u32) -> Result<bool, Fault> {
        let r = field(bits, 0, 3) as u16;
        let (double, add_pc, jump) = (0x0040 | r << 3 | r, 0x4478 | r, 0x4487 | r << 3);
        let (bytes, code): (_, &[u16]) = match bits as u16 {
            first if first == add_pc => (1, &[add_pc, 0x7980 | r << 3 | r, double, jump]),
            first if first == double => (2, &[double, add_pc, 0x88c0 | r << 3 | r, double, jump]),
            _ => return Ok(false),
        };
        if self.in_it_block() || !self.has_at(self.pc.offset, code) {
            return Ok(false);
        }
        let index = self.machine.get(r.into());
        self.flow = Flow::Table { index, table: self.pc.offset + 2 * code.len() as u32 + 2, bytes };
        self.machine.set_flags(Flags::Unknown);
        self.machine.forget(r.into()).map(|()| true)
    }
}
