//! The encoder. It gives each instruction its shortest encoding, and rejects invalid operands instead of fixing them.
//!
//! The layouts and the rules on registers are those of the Armv7-M Architecture Reference Manual.

pub(super) mod arithmetic;
mod float;
pub(super) mod memory;
pub(super) mod operands;
pub(super) mod relative;

use crate::inst::{Callee, Op};
use operands::general;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Narrow(u16),
    /// The first halfword is the upper one, as the manuals draw it.
    Wide(u32),
}

impl Encoding {
    pub fn size(self) -> u32 {
        match self {
            Encoding::Narrow(_) => 2,
            Encoding::Wide(_) => 4,
        }
    }

    /// The encoding as a little-endian word.
    pub fn word(self) -> u32 {
        match self {
            Encoding::Narrow(bits) => bits.into(),
            Encoding::Wide(bits) => bits.rotate_left(16),
        }
    }

    pub fn bytes(self) -> impl Iterator<Item = u8> {
        self.word().to_le_bytes().into_iter().take(self.size() as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("a register is virtual")]
    Virtual,
    #[error("a register is of the wrong bank")]
    WrongBank,
    #[error("a double starts at an odd register")]
    OddDouble,
    #[error("an immediate is out of range")]
    Immediate,
    #[error("tied registers differ")]
    Untied,
    #[error("the architecture leaves these registers unpredictable")]
    Unpredictable,
    #[error("the instruction has no such form")]
    NoSuchForm,
    #[error("the instruction takes no condition")]
    Conditional,
    #[error("only the assembler can encode it")]
    NeedsLayout,
    #[error("it is a pseudo-instruction")]
    Pseudo,
}

type Encoded = Result<Encoding, EncodeError>;

fn narrow(bits: u32) -> Encoded {
    Ok(Encoding::Narrow(bits as u16))
}

fn wide(bits: u32) -> Encoded {
    Ok(Encoding::Wide(bits))
}

fn require(holds: bool, otherwise: EncodeError) -> Result<(), EncodeError> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// A direct call is encoded as a call of itself, which is the form that its relocation expects.
pub fn encode(op: &Op, in_it_block: bool) -> Result<Encoding, EncodeError> {
    use arithmetic::FlagForms;
    let effect = |flags| FlagForms::new(flags, in_it_block);
    match *op {
        Op::Alu { op, flags, rd, rn, src } => arithmetic::alu(op, effect(flags), rd, rn, src),
        Op::Mov { flags, rd, src } => arithmetic::mov(effect(flags), rd, src),
        Op::Mvn { flags, rd, src } => arithmetic::mvn(effect(flags), rd, src),
        Op::Movt { rd, tied, imm } => arithmetic::movt(rd, tied, imm),
        Op::ShiftBy { shift, flags, rd, rn, rm } => arithmetic::shift_by(shift, effect(flags), rd, rn, rm),
        Op::Test { op, rn, src } => arithmetic::test(op, rn, src),
        Op::Mul { flags, rd, rn, rm } => arithmetic::mul(effect(flags), rd, rn, rm),
        Op::MulAdd { op, rd, rn, rm, ra } => arithmetic::mul_add(op, rd, rn, rm, ra),
        Op::MulLong { signed, lo, hi, rn, rm, tied } => arithmetic::mul_long(signed, (lo, hi), rn, rm, tied),
        Op::DotLong { crossed, lo, hi, rn, rm, tied } => arithmetic::dot_long(crossed, (lo, hi), rn, rm, tied),
        Op::Umaal { lo, hi, rn, rm, tied } => arithmetic::umaal((lo, hi), rn, rm, tied),
        Op::Unary { op, rd, rm } => arithmetic::unary(op, rd, rm),
        Op::Binary { op, rd, rn, rm } => arithmetic::binary(op, rd, rn, rm),
        Op::Extend { width, rd, rm, rotate, add } => arithmetic::extend(width, rd, rm, rotate, add),
        Op::Extract { signed, rd, rn, lsb, width } => arithmetic::extract(signed, rd, rn, lsb, width),
        Op::Insert { rd, tied, rn, lsb, width } => arithmetic::insert(rd, tied, rn, lsb, width),
        Op::Saturate { signed, rd, rn, bits } => arithmetic::saturate(signed, rd, rn, bits),
        Op::Load { width, rt, address } => memory::single(true, width, rt, address),
        Op::Store { width, rt, address } => memory::single(false, width, rt, address),
        Op::LoadPair { rt, rt2, address } => memory::pair(true, rt, rt2, address),
        Op::StorePair { rt, rt2, address } => memory::pair(false, rt, rt2, address),
        Op::Push(regs) => memory::stack(false, regs),
        Op::Pop(regs) => memory::stack(true, regs),
        Op::FloatUnary { op, precision, rd, rm } => float::unary(op, precision, rd, rm, in_it_block),
        Op::FloatBinary { op, precision, rd, rn, rm } => float::binary(op, precision, rd, rn, rm),
        Op::FloatImm { precision, rd, bits } => float::immediate(precision, rd, bits),
        Op::FloatCompare { precision, rn, rm } => float::compare(precision, rn, rm),
        Op::FloatFlags => wide(0xeef1_fa10),
        Op::ReadFloatModes(rt) => float::transfer_status(true, rt),
        Op::WriteFloatModes(rt) => float::transfer_status(false, rt),
        Op::Convert { op, precision, rd, rm } => float::convert(op, precision, rd, rm),
        Op::Transfer { rd, rm } => float::transfer(rd, rm),
        Op::ToDouble { rd, lo, hi } => float::transfer_double(false, rd, lo, hi),
        Op::FromDouble { lo, hi, rm } => float::transfer_double(true, rm, lo, hi),
        Op::FloatLoad { precision, rt, address } => memory::float(true, precision, rt, address),
        Op::FloatStore { precision, rt, address } => memory::float(false, precision, rt, address),
        Op::Call(Callee::Direct(_), _) => relative::call(0),
        Op::Call(Callee::Indirect(rm), _) => narrow(0x4780 | general(rm)? << 3),
        Op::JumpTo(rm) => narrow(0x4700 | general(rm)? << 3),
        Op::Undefined if in_it_block => Err(EncodeError::Conditional),
        Op::Undefined => narrow(0xde00),
        Op::Literal { .. }
        | Op::DoubleLiteral { .. }
        | Op::Address { .. }
        | Op::Label(_)
        | Op::Jump(_)
        | Op::JumpIf(..)
        | Op::JumpIfZero { .. }
        | Op::JumpTable { .. }
        | Op::TailCall(_)
        | Op::NearJump(_)
        | Op::Trap(..) => Err(EncodeError::NeedsLayout),
        Op::Entry(_)
        | Op::Return(_)
        | Op::ReturnCall(..)
        | Op::Raise(_)
        | Op::Branch(_)
        | Op::Switch { .. }
        | Op::Select { .. }
        | Op::FloatSelect { .. }
        | Op::Constant { .. }
        | Op::Anchor { .. }
        | Op::StackAddress { .. }
        | Op::Fuel(_)
        | Op::Check { .. }
        | Op::JoinSingles { .. }
        | Op::SplitDouble { .. } => Err(EncodeError::Pseudo),
    }
}
