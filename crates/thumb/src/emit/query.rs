//! Questions that other passes ask about an instruction.

use planish_mach::Reg;

use super::encode::{Encoding, encode};
use crate::inst::{
    Address, Binary, Conversion, Flags, FloatUnary, FuelOp, MulAdd, Op, Operand, Precision, Unary, modified_immediate,
};
use crate::regs::{FLOAT, LOW, SP};
use crate::{Architecture, Cpu, Fpu};

fn is_in_thumb1(op: &Op, architecture: Architecture) -> bool {
    match *op {
        Op::Binary { op: Binary::Sdiv | Binary::Udiv, .. } => architecture.divides(),
        Op::JumpIfZero { rn, .. } => architecture.has_long_jumps() && LOW.contains(rn),
        Op::Literal { rd: low, .. } | Op::Address { rd: low, .. } | Op::JumpTable { index: low, .. } => {
            LOW.contains(low)
        }
        Op::Call(..) => true,
        // What cannot be encoded at all is refused for that reason.
        _ => !matches!(encode(op, false), Ok(Encoding::Wide(_))),
    }
}

/// Whether the core has the instruction.
pub fn supported(op: &Op, cpu: &Cpu) -> bool {
    if cpu.architecture.is_thumb1() && !is_in_thumb1(op, cpu.architecture) {
        return false;
    }
    let has_fpu = cpu.fpu != Fpu::None;
    let computes = |precision| match precision {
        Precision::Single => has_fpu,
        Precision::Double => cpu.fpu == Fpu::V5Double,
    };
    match *op {
        Op::MulAdd { op, .. } => matches!(op, MulAdd::Mla | MulAdd::Mls) || cpu.dsp,
        Op::Binary { op, .. } => matches!(op, Binary::Sdiv | Binary::Udiv) || cpu.dsp,
        Op::Extend { add, .. } => add.is_none() || cpu.dsp,
        Op::Umaal { .. } | Op::DotLong { .. } | Op::Unary { op: Unary::Sxtb16 | Unary::Sxtb16Odd, .. } => cpu.dsp,
        Op::FloatUnary { op, precision, .. } => match op {
            FloatUnary::Mov | FloatUnary::Abs | FloatUnary::Neg | FloatUnary::Sqrt => computes(precision),
            FloatUnary::Ceil | FloatUnary::Floor | FloatUnary::Trunc | FloatUnary::Nearest => {
                computes(precision) && cpu.fpu >= Fpu::V5Single
            }
        },
        Op::Convert { op: Conversion::Widen | Conversion::Narrow, .. } => computes(Precision::Double),
        Op::Convert { precision, .. }
        | Op::FloatBinary { precision, .. }
        | Op::FloatImm { precision, .. }
        | Op::FloatCompare { precision, .. }
        | Op::FloatSelect { precision, .. } => computes(precision),
        // A single-precision unit loads, stores and transfers doubles too.
        Op::FloatFlags
        | Op::ReadFloatModes(_)
        | Op::WriteFloatModes(_)
        | Op::Transfer { .. }
        | Op::ToDouble { .. }
        | Op::FromDouble { .. }
        | Op::FloatLoad { .. }
        | Op::FloatStore { .. }
        | Op::DoubleLiteral { .. }
        | Op::JoinSingles { .. }
        | Op::SplitDouble { .. } => has_fpu,
        Op::Push(list) | Op::Pop(list) => has_fpu || (list & FLOAT).is_empty(),
        Op::Literal { rd, .. } => has_fpu || !FLOAT.contains(rd),
        Op::Alu { .. }
        | Op::Mov { .. }
        | Op::Mvn { .. }
        | Op::Movt { .. }
        | Op::ShiftBy { .. }
        | Op::Test { .. }
        | Op::Mul { .. }
        | Op::MulLong { .. }
        | Op::Unary { .. }
        | Op::Extract { .. }
        | Op::Insert { .. }
        | Op::Saturate { .. }
        | Op::Load { .. }
        | Op::Store { .. }
        | Op::LoadPair { .. }
        | Op::StorePair { .. }
        | Op::Call(..)
        | Op::JumpTo(_)
        | Op::Undefined
        | Op::Address { .. }
        | Op::Label(_)
        | Op::Jump(_)
        | Op::JumpIf(..)
        | Op::JumpIfZero { .. }
        | Op::JumpTable { .. }
        | Op::TailCall(_)
        | Op::NearJump(_)
        | Op::Trap(..)
        | Op::Entry(_)
        | Op::Return(_)
        | Op::ReturnCall(..)
        | Op::Raise(_)
        | Op::Branch(_)
        | Op::Switch { .. }
        | Op::Select { .. }
        | Op::Constant { .. }
        | Op::Anchor { .. }
        | Op::StackAddress { .. }
        | Op::Fuel(_)
        | Op::Check { .. } => true,
    }
}

/// About how many bytes an instruction takes, with its literal but without the `it` that a condition needs.
///
/// It is exact for whatever [`encode`] accepts. Branches count as near, each area of the frame as starting at sp,
/// and an instruction with a virtual register as wide.
pub fn size(op: &Op, in_it_block: bool) -> u32 {
    let by_register = |reg: Reg| if LOW.contains(reg) { 2 } else { 4 };
    match *op {
        Op::Label(_) | Op::Entry(_) => 0,
        Op::Jump(_) | Op::NearJump(_) | Op::JumpIf(..) | Op::Branch(_) | Op::Return(_) | Op::Trap(Some(_), _) => 2,
        Op::JumpIfZero { rn, .. } => 2 * by_register(rn) - 2,
        Op::JumpTable { ref targets, .. } => 4 + targets.len().next_multiple_of(2) as u32,
        Op::Switch { ref table, .. } => 4 + table.len().next_multiple_of(2) as u32,
        Op::Literal { rd, .. } => by_register(rd) + 4,
        Op::DoubleLiteral { .. } => 12,
        Op::Address { rd, .. } => by_register(rd) + 6,
        Op::Select { rd, then, otherwise, .. } => {
            let moves = [then, otherwise].into_iter().filter(|&src| src != Operand::Reg(rd));
            2 + moves.map(|src| size(&Op::Mov { flags: Flags::Keep, rd, src }, true)).sum::<u32>()
        }
        Op::FloatSelect { rd, then, otherwise, .. } => 2 + 4 * (u32::from(then != rd) + u32::from(otherwise != rd)),
        Op::Constant { rd, bits: 0..256 } | Op::StackAddress { rd, offset: 0..1024, .. } => by_register(rd),
        Op::Constant { rd, bits }
            if bits > 0xffff && modified_immediate(bits).or(modified_immediate(!bits)).is_none() =>
        {
            by_register(rd) + 4
        }
        Op::Check { .. } => 10,
        Op::Fuel(FuelOp::Charge) => 6,
        Op::Load { width, rt, address: Address::Stack(_, offset) }
        | Op::Store { width, rt, address: Address::Stack(_, offset) } => {
            size(&Op::Load { width, rt, address: Address::Offset(SP, offset as i32) }, in_it_block)
        }
        _ => encode(op, in_it_block).map_or(4, |encoding| encoding.size()),
    }
}
