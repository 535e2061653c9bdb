//! Short routines that stand for instructions which the cores lack.
//!
//! Each takes its operands in r0 and r1, gives its results there, and uses no stack. The isolation check knows these
//! very bytes, and takes a call of one as one step.

use cranelift_entity::EntityRef;
use planish_ir::{Block, FuncId, Program};
use planish_mach::{Reg, RegSet, Routine, stubs};

use super::inst::{Inst, alu, movs};
use crate::inst::{Address, Alu, Callee, Cond, Flags, Op, Operand, Shift, Width};
use crate::regs::{IP, LR, r};

const R0: Reg = r(0);
const R1: Reg = r(1);
const R2: Reg = r(2);
const R3: Reg = r(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Millicode {
    /// The word at an address of any alignment.
    Load,
    /// Stores r1 likewise.
    Store,
    LeadingZeros,
    /// The unsigned product, in two words.
    MultiplyWide,
    /// The unsigned quotient, or 0 for a divisor of 0.
    Divide,
}

fn shift(rd: Reg, rm: Reg, shift: Shift, count: u8) -> Op {
    movs(rd, Operand::Shifted(rm, shift, count))
}

fn with(op: Alu, rd: Reg, rm: Reg) -> Op {
    alu(op, rd, rd, Operand::Reg(rm))
}

fn load(width: Width, rt: Reg, offset: i32) -> Op {
    Op::Load { width, rt, address: Address::Offset(R0, offset) }
}

fn store(width: Width, offset: i32) -> Op {
    Op::Store { width, rt: R1, address: Address::Offset(R0, offset) }
}

impl Millicode {
    const ALL: [Millicode; 5] =
        [Millicode::Load, Millicode::Store, Millicode::LeadingZeros, Millicode::MultiplyWide, Millicode::Divide];

    fn name(self) -> &'static str {
        match self {
            Millicode::Load => "load_unaligned",
            Millicode::Store => "store_unaligned",
            Millicode::LeadingZeros => "leading_zeros",
            Millicode::MultiplyWide => "multiply_wide",
            Millicode::Divide => "divide",
        }
    }

    pub fn clobbers(self) -> RegSet {
        let last = match self {
            Millicode::Load | Millicode::Store => R1,
            Millicode::LeadingZeros => R2,
            Millicode::MultiplyWide | Millicode::Divide => R3,
        };
        RegSet::range(R0, last) | RegSet::of(IP) | RegSet::of(LR)
    }

    fn code(self) -> Vec<Inst> {
        let ops = match self {
            Millicode::Load => load_unaligned(),
            Millicode::Store => store_unaligned(),
            Millicode::LeadingZeros => leading_zeros(),
            Millicode::MultiplyWide => multiply_wide(),
            Millicode::Divide => divide(),
        };
        ops.into_iter().chain([Op::JumpTo(LR)]).map(Inst::from).collect()
    }
}

fn load_unaligned() -> Vec<Op> {
    let misaligned = Block::new(0);
    let mut ops = vec![shift(R1, R0, Shift::Lsl, 30), Op::JumpIf(Cond::Ne, misaligned)];
    ops.extend([load(Width::Word, R0, 0), Op::JumpTo(LR), Op::Label(misaligned)]);
    ops.extend([load(Width::U8, R1, 0), Op::mov(IP, R1)]);
    for (index, part, sum, addend) in [(1, R1, IP, R1), (2, R1, IP, R1), (3, R0, R0, IP)] {
        ops.extend([load(Width::U8, part, index), shift(part, part, Shift::Lsl, 8 * index as u8)]);
        ops.push(Op::alu(Alu::Add, sum, sum, Operand::Reg(addend)));
    }
    ops
}

fn store_unaligned() -> Vec<Op> {
    let misaligned = Block::new(0);
    let mut ops = vec![Op::mov(IP, R0), shift(R0, R0, Shift::Lsl, 30), Op::mov(R0, IP)];
    ops.extend([Op::JumpIf(Cond::Ne, misaligned), store(Width::Word, 0), Op::JumpTo(LR)]);
    ops.extend([Op::Label(misaligned), store(Width::U8, 0)]);
    ops.extend((1..4).flat_map(|index| [shift(R1, R1, Shift::Lsr, 8), store(Width::U8, index)]));
    ops
}

/// A binary search, which ends with at most two bits in r0, and counts down in r1.
fn leading_zeros() -> Vec<Op> {
    let mut ops = vec![movs(R1, Operand::Imm(32))];
    for bits in [16, 8, 4, 2] {
        let next = Block::new(bits.into());
        ops.extend([shift(R2, R0, Shift::Lsr, bits), Op::JumpIf(Cond::Eq, next)]);
        ops.extend([alu(Alu::Sub, R1, R1, Operand::Imm(bits.into())), Op::mov(R0, R2), Op::Label(next)]);
    }
    let done = Block::new(0);
    ops.extend([shift(R2, R0, Shift::Lsr, 1), Op::JumpIf(Cond::Eq, done), movs(R0, Operand::Imm(2))]);
    ops.extend([Op::Label(done), alu(Alu::Sub, R0, R1, Operand::Reg(R0))]);
    ops
}

/// Sums the four products of the halves.
fn multiply_wide() -> Vec<Op> {
    let low_half = |rd, rm| Op::Extend { width: Width::U16, rd, rm, rotate: 0, add: None };
    let times = |rd, rn| Op::Mul { flags: Flags::Any, rd, rn, rm: rd };
    let mut ops =
        vec![low_half(R2, R0), shift(R0, R0, Shift::Lsr, 16), shift(R3, R1, Shift::Lsr, 16), low_half(R1, R1)];
    ops.extend([Op::mov(IP, r(4)), Op::mov(r(4), R2), times(r(4), R1), times(R1, R0), times(R2, R3), times(R3, R0)]);
    ops.extend([shift(R0, R1, Shift::Lsl, 16), shift(R1, R1, Shift::Lsr, 16)]);
    ops.extend([with(Alu::Add, R0, r(4)), with(Alu::Adc, R1, R3)]);
    ops.extend([shift(R3, R2, Shift::Lsl, 16), shift(R2, R2, Shift::Lsr, 16)]);
    ops.extend([with(Alu::Add, R0, R3), with(Alu::Adc, R1, R2), Op::mov(r(4), IP)]);
    ops
}

/// Raises the divisor and a bit in r3 as far as the dividend allows, by fours and then by ones. Then it lowers both, and
/// subtracts where it can.
fn divide() -> Vec<Op> {
    let [done, lower, kept] = [0, 1, 2].map(Block::new);
    let mut ops = vec![movs(R2, Operand::Imm(0)), Op::cmp(R1, Operand::Imm(0)), Op::JumpIf(Cond::Eq, done)];
    ops.push(movs(R3, Operand::Imm(1)));
    for bits in [4, 1] {
        let [raise, test] = [3, 4].map(|label| Block::new(label + 2 * usize::from(bits)));
        ops.extend([shift(R2, R0, Shift::Lsr, bits), Op::Jump(test), Op::Label(raise)]);
        ops.extend([shift(R1, R1, Shift::Lsl, bits), shift(R3, R3, Shift::Lsl, bits), Op::Label(test)]);
        ops.extend([Op::cmp(R2, Operand::Reg(R1)), Op::JumpIf(Cond::Hs, raise)]);
    }
    ops.extend([
        movs(R2, Operand::Imm(0)),
        Op::Label(lower),
        Op::cmp(R0, Operand::Reg(R1)),
        Op::JumpIf(Cond::Lo, kept),
    ]);
    ops.extend([with(Alu::Sub, R0, R1), with(Alu::Add, R2, R3), Op::Label(kept)]);
    ops.extend([shift(R1, R1, Shift::Lsr, 1), shift(R3, R3, Shift::Lsr, 1), Op::JumpIf(Cond::Ne, lower)]);
    ops.extend([Op::Label(done), Op::mov(R0, R2)]);
    ops
}

/// The function that is declared for each routine.
#[derive(Clone, Copy)]
pub struct Library([FuncId; Millicode::ALL.len()]);

impl Library {
    pub fn declare(program: &mut Program) -> Library {
        Library(Millicode::ALL.map(|routine| stubs::declare(program, routine.name())))
    }

    pub fn function(self, routine: Millicode) -> FuncId {
        self.0[routine as usize]
    }

    pub fn functions(self) -> impl Iterator<Item = FuncId> {
        self.0.into_iter()
    }

    /// The code of the routines that the functions call.
    pub fn used_by(self, functions: &[Routine<Inst>]) -> impl Iterator<Item = Routine<Inst>> {
        let mut is_used = [false; Millicode::ALL.len()];
        for inst in functions.iter().flat_map(|(_, insts)| insts) {
            if let Op::Call(Callee::Direct(callee), _) = inst.op
                && let Some(routine) = self.0.iter().position(|&id| id == callee)
            {
                is_used[routine] = true;
            }
        }
        Millicode::ALL.into_iter().filter(move |&it| is_used[it as usize]).map(move |it| (self.function(it), it.code()))
    }
}
