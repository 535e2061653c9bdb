//! Loads and stores. Only sp may be written back, so the base that changes is never a transferred register.

use super::cpu::{Cpu, Done};
use super::float::followed;
use super::{SP, allow, bit, field, registers, signed_field};
use crate::isa::Machine;
use crate::{Fault, Section};

// How an immediate offset is used, by its number in an encoding.
const POST_INDEX: u32 = 1;
const PRE_INDEX: u32 = 3;

#[derive(Clone, Copy)]
struct Access {
    /// For each register.
    bytes: u32,
    loads: bool,
    is_vector: bool,
    /// The size to which a load extends the sign, if it does.
    signed_to: Option<u32>,
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    pub fn load_or_store(&mut self, bits: u32) -> Done {
        match field(bits, 28, 2) {
            0b00 => self.single_lane(bits),
            0b01 if !bit(bits, 24) => self.literal(bits),
            0b10 => self.pair(bits),
            0b11 => self.single(bits),
            _ => Err(Fault::Instruction),
        }
    }

    fn transfer(&mut self, access: Access, rt: u32, address: M::Value) -> Done {
        let Access { bytes, loads, is_vector, signed_to } = access;
        match (is_vector, followed(rt).filter(|_| bytes == 8), loads) {
            (true, None, _) => {
                self.machine.touch(address, bytes, !loads)?;
                if loads { self.clobber(rt) } else { Ok(()) }
            }
            (true, Some(register), true) => {
                let value = self.machine.load(address, bytes)?;
                self.machine.set(register, value)
            }
            (true, Some(register), false) => {
                let value = self.machine.get(register);
                self.machine.store(address, bytes, value)
            }
            (false, _, true) => {
                let mut value = self.machine.load(address, bytes)?;
                if let Some(size) = signed_to {
                    let extended = self.extract(value, 0, 8 * bytes, true);
                    value = self.cut(size, extended);
                }
                self.result(rt, value)
            }
            (false, _, false) => {
                let value = self.operand(rt);
                self.machine.store(address, bytes, value)
            }
        }
    }

    /// Transfers registers at an immediate offset. The order keeps what is pushed or popped above the stack pointer.
    fn indexed(&mut self, access: Access, transferred: &[u32], rn: u32, offset: i32, indexing: u32) -> Done {
        allow(rn == SP || !matches!(indexing, PRE_INDEX | POST_INDEX))?;
        let base = self.machine.get(rn);
        let stepped = self.offset(64, base, offset as u64);
        if indexing == PRE_INDEX {
            self.set(SP, stepped)?;
        }
        let first = if indexing == POST_INDEX { base } else { stepped };
        for (&rt, distance) in transferred.iter().zip([0, access.bytes]) {
            let address = self.offset(64, first, distance.into());
            self.transfer(access, rt, address)?;
        }
        if indexing == POST_INDEX { self.set(SP, stepped) } else { Ok(()) }
    }

    fn single(&mut self, bits: u32) -> Done {
        let (is_vector, (rt, rn, rm)) = (bit(bits, 26), registers(bits));
        let (scale, loads, signed_to) = match (is_vector, field(bits, 30, 2), field(bits, 22, 2)) {
            (_, scale, opc @ (0 | 1)) => (scale, opc == 1, None),
            (true, 0, opc) => (4, opc == 3, None),
            (false, scale @ 0..=2, 2) => (scale, true, Some(64)),
            (false, scale @ 0..=1, 3) => (scale, true, Some(32)),
            _ => return Err(Fault::Instruction),
        };
        let access = Access { bytes: 1 << scale, loads, is_vector, signed_to };
        match (bit(bits, 24), bit(bits, 21), field(bits, 10, 2)) {
            (true, ..) => self.indexed(access, &[rt], rn, (field(bits, 10, 12) << scale) as i32, 0),
            (false, false, indexing @ (0 | POST_INDEX | PRE_INDEX)) => {
                self.indexed(access, &[rt], rn, signed_field(bits, 12, 9), indexing)
            }
            (false, true, 0b10) if bit(bits, 14) => {
                let (base, index) = (self.machine.get(rn), self.extended(64, rm, field(bits, 13, 3)));
                let address = self.machine.sum(base, index, if bit(bits, 12) { 1 << scale } else { 1 });
                self.transfer(access, rt, address)
            }
            _ => Err(Fault::Instruction),
        }
    }

    fn pair(&mut self, bits: u32) -> Done {
        let (is_vector, indexing, loads) = (bit(bits, 26), field(bits, 23, 2), bit(bits, 22));
        let ((rt, rn, _), second) = (registers(bits), field(bits, 10, 5));
        allow(indexing != 0 && !(loads && rt == second))?;
        let (bytes, signed_to) = match (is_vector, field(bits, 30, 2)) {
            (true, opc @ 0..=2) => (4 << opc, None),
            (false, 0) => (4, None),
            (false, 1) if loads => (4, Some(64)),
            (false, 2) => (8, None),
            _ => return Err(Fault::Instruction),
        };
        let offset = signed_field(bits, 15, 7) * bytes as i32;
        self.indexed(Access { bytes, loads, is_vector, signed_to }, &[rt, second], rn, offset, indexing)
    }

    fn literal(&mut self, bits: u32) -> Done {
        let (is_vector, opc, rt) = (bit(bits, 26), field(bits, 30, 2), field(bits, 0, 5));
        allow(opc <= 1 || (is_vector && opc == 2))?;
        let offset = self.relative(bits, 5, 19).or(Err(Fault::WildAccess))?;
        if is_vector {
            let address = self.machine.address(Section::Code, offset.into())?;
            return self.machine.touch(address, 4 << opc, false).and_then(|()| self.clobber(rt));
        }
        let number = self.image.number(offset, if opc == 1 { 8 } else { 4 }).ok_or(Fault::WildAccess)?;
        let value = self.constant(number);
        self.result(rt, value)
    }

    /// `ld1` and `st1` of one lane, and `ld1r`, with no writeback.
    fn single_lane(&mut self, bits: u32) -> Done {
        let (loads, (rt, rn, _)) = (bit(bits, 22), registers(bits));
        allow(bits & 0xbfbf_0000 == 0x0d00_0000)?;
        let bytes = match (field(bits, 13, 3), bit(bits, 12), field(bits, 10, 2)) {
            (0b000, ..) => 1,
            (0b010, _, 0 | 2) => 2,
            (0b100, _, 0) => 4,
            (0b100, false, 1) => 8,
            (0b110, false, size) if loads => 1 << size,
            _ => return Err(Fault::Instruction),
        };
        let address = self.machine.get(rn);
        self.machine.touch(address, bytes, !loads)?;
        if loads { self.clobber(rt) } else { Ok(()) }
    }
}
