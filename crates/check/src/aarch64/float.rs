//! Data processing on floats and vectors. Only its effect on the followed registers and the flags matters.
//!
//! A class is allowed whole if each encoding in it is undefined, or writes nothing but Vd and the FPSR.

use super::cpu::{Cpu, Done};
use super::{allow, bit, field, size_of};
use crate::isa::{Flags, Machine};
use crate::{Fault, Interval};

/// The machine's number for the low half of a vector register, if calls preserve that.
pub fn followed(vector: u32) -> Option<u32> {
    (8..16).contains(&vector).then_some(vector + 24)
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    pub fn clobber(&mut self, vector: u32) -> Done {
        followed(vector).map_or(Ok(()), |register| self.machine.forget(register))
    }

    pub fn float_or_vector(&mut self, bits: u32) -> Done {
        match bits >> 28 {
            0b0001 | 0b1001 if !bit(bits, 24) => self.scalar_float(bits),
            // The copies are the only Advanced SIMD instructions that may write a general register.
            _ if bits & 0xbfe0_8400 == 0x0e00_0400 => self.copy(bits),
            // Arithmetic on halves with one source is not needed, and its undefined encodings abort the tests' QEMU.
            _ if bits & 0x8f7e_0c00 == 0x0e78_0800 => Err(Fault::Instruction),
            // Advanced SIMD on vectors, and on scalars.
            0b0000 | 0b0010 | 0b0100 | 0b0110 | 0b0101 | 0b0111 => self.clobber(field(bits, 0, 5)),
            _ => Err(Fault::Instruction),
        }
    }

    fn scalar_float(&mut self, bits: u32) -> Done {
        let (rd, opcode) = (field(bits, 0, 5), field(bits, 10, 6));
        allow(bit(bits, 21) && (opcode == 0 || !bit(bits, 31)))?;
        match opcode {
            0 => self.convert(bits),
            // fcmp, fcmpe
            0b00_1000 if rd & 7 == 0 => {
                self.machine.set_flags(Flags::Unknown);
                Ok(())
            }
            // Two sources or fcsel, an immediate, and one source.
            _ if opcode & 0b10 == 0b10 || opcode & 0b111 == 0b100 || opcode & 0b1_1111 == 0b1_0000 => self.clobber(rd),
            _ => Err(Fault::Instruction),
        }
    }

    /// Between a general register and a single or a double.
    fn convert(&mut self, bits: u32) -> Done {
        let (rd, is_same_size) = (field(bits, 0, 5), bit(bits, 22) == bit(bits, 31));
        allow(!bit(bits, 23))?;
        match (field(bits, 16, 5), is_same_size) {
            // scvtf, ucvtf, fmov
            (0b0_0010 | 0b0_0011, _) | (0b0_0111, true) => self.clobber(rd),
            // fcvtzs, fcvtzu, fmov
            (0b1_1000 | 0b1_1001, _) | (0b0_0110, true) => {
                let value = self.unknown(size_of(bits));
                self.result(rd, value)
            }
            _ => Err(Fault::Instruction),
        }
    }

    fn copy(&mut self, bits: u32) -> Done {
        let (rd, size) = (field(bits, 0, 5), if bit(bits, 30) { 64 } else { 32 });
        let width = 8 << (field(bits, 16, 4) | 16).trailing_zeros();
        let value = match (field(bits, 11, 4), width, size) {
            // dup, ins
            (0b0000 | 0b0001 | 0b0011, ..) => return self.clobber(rd),
            // smov
            (0b0101, ..) if width < size => {
                let most = (1 << (width - 1)) - 1;
                let lane = self.machine.any(Interval::between(!most, most));
                self.cut(size, lane)
            }
            // umov
            (0b0111, 8 | 16 | 32, 32) | (0b0111, 64, 64) => self.unknown(width),
            _ => return Err(Fault::Instruction),
        };
        self.result(rd, value)
    }
}
