//! The lifter for RV32IMFC, after the RISC-V Unprivileged ISA manual.
//!
//! It refuses every encoding that is reserved or a hint, any write of gp or tp, and all instructions for the system,
//! fences and atomic access. Registers 0 to 31 are x0 to x31, and 32 to 43 are fs0 to fs11, which calls preserve
//! under `ilp32f`. The other units are the other float registers, in their order.

mod arithmetic;
mod compressed;
mod cpu;
mod float;
mod millicode;
mod sequences;
mod suspension;

use core::ops::Range;

use self::cpu::Cpu;
use crate::certificate::NONE;
use crate::fault::ensure;
use crate::isa::{Flow, Isa, Machine, Pc};
use crate::{Fault, Image, Reference};

const ZERO: u32 = 0;
const RA: u32 = 1;
const SP: u32 = 2;
const T0: u32 = 5;
const T1: u32 = 6;

// The major opcodes.
const LOAD: u32 = 0x03;
const LOAD_FP: u32 = 0x07;
const OP_IMM: u32 = 0x13;
const AUIPC: u32 = 0x17;
const STORE: u32 = 0x23;
const STORE_FP: u32 = 0x27;
const OP: u32 = 0x33;
const LUI: u32 = 0x37;
const OP_FP: u32 = 0x53;
const BRANCH: u32 = 0x63;
const JALR: u32 = 0x67;
const JAL: u32 = 0x6f;

#[derive(Default)]
pub struct Riscv {
    /// Code that is known to have no relocation.
    plain: Range<u32>,
}

impl Isa for Riscv {
    type Word = u32;
    const ID: u32 = 4;
    const REGISTERS: u32 = 44;
    const STACK: u32 = SP;
    const LINK: u32 = RA;
    const RETURN_BYTES: u32 = 0;
    const CALL_ALIGNMENT: u32 = 16;
    const RED_ZONE: u32 = 0;
    const RESULT: u32 = 10;
    const CONTEXT: u32 = 27;
    const MEMORY: u32 = 26;
    const BIAS: u32 = 25;
    const PLATFORM: u32 = NONE;
    const FUEL: u32 = NONE;
    /// ra, t0 to t2, a0 to a7, and t3 to t6.
    const C_CLOBBERS: u64 = 0xf003_fce2;
    const SCRATCH: u64 = u64::MAX << Self::REGISTERS;
    const INSTRUCTION_ALIGNMENT: u32 = 2;
    const CODE_BIT: u32 = 0;
    const CAPTURE: &[u8] = suspension::CAPTURE;
    const RESTORE: &[u8] = suspension::RESTORE;
    const SUSPENSION_FRAME: u32 = 16;

    #[inline]
    fn step<M: Machine<Word = u32>>(
        &mut self,
        image: &Image,
        pc: Pc,
        machine: &mut M,
    ) -> Result<Flow<M::Value>, Fault> {
        let (bits, size) = bits_at(image.code, pc.offset).ok_or(Fault::WildJump)?;
        let reference = self.reference(image, pc.offset, size)?;
        let instruction = Instruction::decode(bits, size).ok_or(Fault::Instruction)?;
        Cpu::new(machine, image, pc.offset, size).execute(instruction, reference)
    }

    /// Entries are signed. The sum wraps as the machine's does.
    fn table_target(table: u32, entry: u32) -> u32 {
        table.wrapping_add(entry)
    }

    fn register_name(register: u32) -> &'static str {
        "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6 fs0 fs1 fs2 \
         fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11"
            .split(' ')
            .nth(register as usize)
            .unwrap_or_default()
    }
}

impl Riscv {
    /// The relocation of the instruction that has this place and size.
    #[inline]
    fn reference(&mut self, image: &Image, offset: u32, size: u32) -> Result<Option<Reference>, Fault> {
        if self.plain.start <= offset && offset + size <= self.plain.end {
            return Ok(None);
        }
        match image.next_relocation(offset) {
            Some(relocation) if relocation.offset < offset + size => {
                ensure(relocation.offset == offset && size == 4, Fault::Relocation).map(|()| Some(relocation.reference))
            }
            next => {
                self.plain = offset..next.map_or(u32::MAX, |relocation| relocation.offset);
                Ok(None)
            }
        }
    }
}

/// An instruction's bits and its size. Only the lower half of the offsets hold any, so a step forward cannot overflow.
#[inline]
fn bits_at(code: &[u8], offset: u32) -> Option<(u32, u32)> {
    let halfword = |at: usize| Some(u32::from(u16::from_le_bytes(*code.get(at..)?.first_chunk()?)));
    let first = halfword(offset as usize).filter(|_| offset.is_multiple_of(2) && offset < 1 << 31)?;
    Some(if first & 3 == 3 { (halfword(offset as usize + 2)? << 16 | first, 4) } else { (first, 2) })
}

/// The fields of an instruction. Those that its format lacks are 0, and a compressed one has those of its expansion.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Instruction {
    opcode: u32,
    funct3: u32,
    funct7: u32,
    rd: u32,
    rs1: u32,
    rs2: u32,
    /// With its sign extended.
    imm: u32,
}

impl Instruction {
    #[inline]
    fn decode(bits: u32, size: u32) -> Option<Instruction> {
        if size == 2 {
            return compressed::expand(bits);
        }
        let (opcode, funct3, funct7) = (field(bits, 0, 7), field(bits, 12, 3), field(bits, 25, 7));
        let (rd, rs1, rs2) = (field(bits, 7, 5), field(bits, 15, 5), field(bits, 20, 5));
        let bare = Instruction { opcode, ..Instruction::default() };
        Some(match opcode {
            OP | OP_FP => Instruction { funct3, funct7, rd, rs1, rs2, ..bare },
            OP_IMM | LOAD | LOAD_FP | JALR => Instruction { funct3, rd, rs1, imm: extended(bits >> 20, 12), ..bare },
            STORE | STORE_FP => Instruction { funct3, rs1, rs2, imm: extended(funct7 << 5 | rd, 12), ..bare },
            BRANCH => {
                let imm = gather(bits, &[(31, 1, 12), (25, 6, 5), (8, 4, 1), (7, 1, 11)]);
                Instruction { funct3, rs1, rs2, imm: extended(imm, 13), ..bare }
            }
            LUI | AUIPC => Instruction { rd, imm: bits & !0xfff, ..bare },
            JAL => {
                let imm = gather(bits, &[(31, 1, 20), (21, 10, 1), (20, 1, 11), (12, 8, 12)]);
                Instruction { rd, imm: extended(imm, 21), ..bare }
            }
            _ => return None,
        })
    }

    fn immediate(opcode: u32, funct3: u32, rd: u32, rs1: u32, imm: u32) -> Instruction {
        Instruction { opcode, funct3, rd, rs1, imm, ..Instruction::default() }
    }

    fn registers(funct7: u32, funct3: u32, rd: u32, rs1: u32, rs2: u32) -> Instruction {
        Instruction { opcode: OP, funct3, funct7, rd, rs1, rs2, imm: 0 }
    }
}

/// The `count` bits from bit `lowest` up.
const fn field(bits: u32, lowest: u32, count: u32) -> u32 {
    bits >> lowest & ((1 << count) - 1)
}

/// Joins fields, each given as its lowest bit, its width, and its lowest bit in the result.
#[inline]
fn gather(bits: u32, fields: &[(u32, u32, u32)]) -> u32 {
    fields.iter().fold(0, |all, &(lowest, count, to)| all | field(bits, lowest, count) << to)
}

const fn extended(bits: u32, width: u32) -> u32 {
    ((bits << (32 - width)) as i32 >> (32 - width)) as u32
}

fn allow(is_allowed: bool) -> Result<(), Fault> {
    ensure(is_allowed, Fault::Instruction)
}
