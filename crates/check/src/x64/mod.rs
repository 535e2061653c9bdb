//! The lifter for x86-64, after volume 2 of Intel's manual and volumes 3 and 4 of AMD's.
//!
//! It assumes a processor of level x86-64-v3: an older one takes `lzcnt` and `tzcnt` for other instructions. Registers
//! 0 to 15 are the general ones, by their encodings. Vector registers are not followed.

mod arithmetic;
mod cpu;
mod decode;
mod execute;
mod form;
mod idioms;
mod opcodes;
mod suspension;
mod vex;

use self::cpu::Cpu;
use crate::certificate::NONE;
use crate::fault::ensure;
use crate::isa::{Flow, Isa, Machine, Pc};
use crate::{Fault, Image};

const RAX: u32 = 0;
const RCX: u32 = 1;
const RDX: u32 = 2;
const RBX: u32 = 3;
const RSP: u32 = 4;
const R11: u32 = 11;

/// A `cmov` takes two steps. The first forks, and [`Pc::mode`] tells the second whether to move.
#[derive(Default)]
pub struct X64;

impl Isa for X64 {
    type Word = u64;
    const ID: u32 = 3;
    const REGISTERS: u32 = 17;
    const STACK: u32 = RSP;
    const LINK: u32 = 16;
    const RETURN_BYTES: u32 = 8;
    const RED_ZONE: u32 = 128;
    const RESULT: u32 = RAX;
    const CONTEXT: u32 = 15;
    const MEMORY: u32 = NONE;
    const PLATFORM: u32 = NONE;
    const FUEL: u32 = NONE;
    /// rax, rcx, rdx, rsi, rdi, and r8 to r11.
    const C_CLOBBERS: u64 = 0b1111_1100_0111 | 1 << Self::LINK;
    const INSTRUCTION_ALIGNMENT: u32 = 1;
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
        let instruction = decode::decode(image, pc.offset)?;
        allow(pc.mode == 0 || matches!(instruction.op, form::Op::MoveIf(_)))?;
        let mut cpu = Cpu { machine, image };
        match cpu.idiom(&instruction)? {
            Some(flow) => Ok(flow),
            None => cpu.execute(&instruction, pc),
        }
    }

    fn table_target(table: u32, entry: u32) -> u32 {
        table.wrapping_add(entry)
    }

    fn register_name(register: u32) -> &'static str {
        let names = "rax rcx rdx rbx rsp rbp rsi rdi r8 r9 r10 r11 r12 r13 r14 r15 link";
        names.split(' ').nth(register as usize).unwrap_or_default()
    }
}

fn allow(is_allowed: bool) -> Result<(), Fault> {
    ensure(is_allowed, Fault::Instruction)
}
