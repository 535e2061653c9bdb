//! Addresses, and the runs of instructions that count as one step.
//!
//! A jump into the middle of a run finds single instructions, each of which is lifted or refused by itself.

use super::cpu::{Cpu, Done};
use super::{SP, ZR, bits_at, field, signed_field};
use crate::fault::ensure;
use crate::isa::{Flags, Flow, Machine, Pc, Target};
use crate::{Fault, Reference, Relocation, Section};

const IP0: u32 = 16;
const IP1: u32 = 17;

/// `adr x16, . + 16; ldrsw x17, [x16, w0, uxtw #2]; add x16, x16, x17; br x16`, with another index in place of w0.
const JUMP_TABLE: [u32; 4] = [0x1000_0090, 0xb8a0_5a11, 0x8b11_0210, 0xd61f_0200];

/// `movz w16, #0`, with the count of pages in place of 0.
const PROBE_COUNT: u32 = 0x5280_0010;
/// `sub sp, sp, #4096; str xzr, [sp]; sub w16, w16, #1; cbnz w16, . - 12`
const PROBE_LOOP: [u32; 4] = [0xd140_07ff, 0xf900_03ff, 0x5100_0610, 0x35ff_ffb0];
const PAGE_BYTES: u64 = 4096;

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    /// The instruction so many after this one, unless the linker changes it.
    fn ahead(&self, count: u32) -> Option<u32> {
        self.image.number(self.pc.offset + 4 * count, 4).map(|bits| bits as u32)
    }

    fn skip(&mut self, count: u32) {
        self.flow = Flow::To(Target::Next(Pc::at(self.pc.offset + 4 * count)));
    }

    /// `adr`, which may start a jump through a table.
    pub fn relative_address(&mut self, bits: u32) -> Done {
        if bits == JUMP_TABLE[0]
            && let Some(load) = self.ahead(1)
            && let index = field(load, 16, 5)
            && index != IP0
            && load == JUMP_TABLE[1] | index << 16
            && [self.ahead(2), self.ahead(3)] == [JUMP_TABLE[2], JUMP_TABLE[3]].map(Some)
        {
            self.flow = Flow::Table { index: self.cut_operand(32, index), table: self.pc.offset + 16, bytes: 4 };
            return self.machine.forget(IP0).and_then(|()| self.machine.forget(IP1));
        }
        let distance = signed_field(bits, 5, 19) << 2 | field(bits, 29, 2) as i32;
        let offset = u64::from(self.pc.offset).wrapping_add(distance as u64);
        let address = self.machine.address(Section::Code, offset)?;
        self.result(field(bits, 0, 5), address)
    }

    /// `adrp`, and the `add` of the same address's low bits. Both immediates must be 0 before the linker fills them in.
    pub fn page_address(&mut self, bits: u32, section: Section, addend: i32) -> Done {
        let (rd, offset) = (field(bits, 0, 5), self.pc.offset + 4);
        let low_part = Relocation { offset, reference: Reference::InPage(section, addend) };
        let is_pair = bits == 0x9000_0000 | rd && bits_at(self.image.code, offset) == Some(0x9100_0000 | rd << 5 | rd);
        ensure(is_pair && rd != ZR && self.image.next_relocation(offset) == Some(low_part), Fault::Relocation)?;
        self.skip(2);
        let address = self.machine.address(section, addend as u64)?;
        self.set(rd, address)
    }

    /// Lowers the stack pointer if a loop that probes the stack starts here, and says whether one does. The loop stores
    /// only to bytes that were below the stack pointer, of which nothing is known.
    pub fn probe(&mut self, bits: u32) -> Result<bool, Fault> {
        let pages = field(bits, 5, 16);
        let is_probe = bits == PROBE_COUNT | pages << 5
            && pages > 0
            && (1..).zip(PROBE_LOOP).all(|(count, expected)| self.ahead(count) == Some(expected));
        if is_probe {
            let old = self.machine.get(SP);
            let lowered = self.offset(64, old, (u64::from(pages) * PAGE_BYTES).wrapping_neg());
            self.set(SP, lowered)?;
            self.machine.forget(IP0)?;
            self.machine.set_flags(Flags::Unknown);
            self.skip(5);
        }
        Ok(is_probe)
    }
}
