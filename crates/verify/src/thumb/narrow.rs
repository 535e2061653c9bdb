//! Decodes the 16-bit encodings.

use super::Operation::*;
use super::{ALWAYS, Bits, Instruction, LR, Operand, Operation, PC, Register, SHIFTS, SP, Sets, Transfer, Unary};
use super::{register_list, sign_extended};

fn compute(operation: Operation, sets: Sets, to: Register, left: Register, right: Operand) -> Instruction {
    Instruction::Compute { operation, sets, to: Some(to), left, right }
}

fn test(operation: Operation, left: Register, right: Operand) -> Instruction {
    Instruction::Compute { operation, sets: Sets::Always, to: None, left, right }
}

pub(super) fn decode(code: Bits) -> Option<Instruction> {
    let is = |pattern| code.is(16, pattern);
    let [first, second, third, top] = [0, 3, 6, 8].map(|lowest| code.low_register(lowest));
    let (byte, five, loads) = (code.field(7, 0), code.field(10, 6), code.bit(11));
    let add_or_subtract = |subtracts| if subtracts { Subtract } else { Add };
    let transfer = |register, bytes, base, offset| {
        Instruction::Transfer(Transfer::one(loads, register, bytes, base, Operand::Number(offset)))
    };
    Some(match () {
        _ if is("00011") => {
            let right = if code.bit(10) { Operand::Number(third as u32) } else { Operand::register(third) };
            compute(add_or_subtract(code.bit(9)), Sets::OutsideIt, first, second, right)
        }
        // With no shift it is `movs`, which no `it` may govern.
        _ if is("00000 00000") => compute(Move, Sets::Always, first, first, Operand::register(second)),
        _ if is("000") => {
            compute(Move, Sets::OutsideIt, first, first, Operand::shifted(second, code.field(12, 11), five))
        }
        _ if is("00100") => compute(Move, Sets::OutsideIt, top, top, Operand::Number(byte)),
        _ if is("00101") => test(Subtract, top, Operand::Number(byte)),
        _ if is("0011") => compute(add_or_subtract(code.bit(11)), Sets::OutsideIt, top, top, Operand::Number(byte)),
        _ if is("010000") => on_low_registers(code.field(9, 6), first, second),
        _ if is("010001") => on_any_registers(code)?,
        _ if is("01001") => transfer(top, 4, PC, 4 * byte),
        _ if is("0101") => {
            let kind = code.field(11, 9) as usize;
            let plain =
                Transfer::one(kind >= 3, first, [4, 2, 1, 1, 4, 2, 1, 2][kind], second, Operand::register(third));
            Instruction::Transfer(Transfer { signed: kind % 4 == 3, ..plain })
        }
        _ if is("0110") => transfer(first, 4, second, 4 * five),
        _ if is("0111") => transfer(first, 1, second, five),
        _ if is("1000") => transfer(first, 2, second, 2 * five),
        _ if is("1001") => transfer(top, 4, SP, 4 * byte),
        _ if is("10100") => Instruction::Address { to: top, offset: 4 * byte },
        _ if is("10101") => compute(Add, Sets::Never, top, SP, Operand::Number(4 * byte)),
        _ if is("1011") => miscellaneous(code)?,
        _ if is("1100") => {
            let registers = register_list(byte);
            let has_base = registers.contains(&top);
            let is_valid = byte != 0 && (loads || !has_base);
            is_valid.then(|| Instruction::Transfer(Transfer::many(loads, registers, top, false, !has_base)))?
        }
        _ if is("1101 1110") => Instruction::Undefined,
        _ if is("1101 1111") => return None,
        _ if is("1101") => Instruction::Branch { condition: code.field(11, 8), offset: sign_extended(2 * byte, 9) },
        _ => Instruction::Branch { condition: ALWAYS, offset: sign_extended(2 * code.field(10, 0), 12) },
    })
}

fn on_low_registers(opcode: u32, to: Register, other: Register) -> Instruction {
    let right = Operand::register(other);
    let with = |operation| compute(operation, Sets::OutsideIt, to, to, right);
    let shift =
        |kind: u32| compute(Move, Sets::OutsideIt, to, to, Operand::ShiftedBy(to, SHIFTS[kind as usize], other));
    match opcode {
        0 => with(And),
        1 => with(Xor),
        2..=4 => shift(opcode - 2),
        5 => with(AddCarry),
        6 => with(SubtractCarry),
        7 => shift(3),
        8 => test(And, to, right),
        9 => compute(SubtractFrom, Sets::OutsideIt, to, other, Operand::Number(0)),
        10 => test(Subtract, to, right),
        11 => test(Add, to, right),
        12 => with(Or),
        13 => Instruction::Multiply { sets: Sets::OutsideIt, to, factors: [to, other], total: None },
        14 => with(AndNot),
        _ => with(MoveNot),
    }
}

fn on_any_registers(code: Bits) -> Option<Instruction> {
    let (to, other) = (code.low_register(0) + 8 * usize::from(code.bit(7)), code.register(3));
    let right = Operand::register(other);
    match code.field(9, 8) {
        0 => (to != PC).then(|| compute(Add, Sets::Never, to, to, right)),
        1 => (8..PC).contains(&to.max(other)).then(|| test(Subtract, to, right)),
        2 => (to != PC).then(|| compute(Move, Sets::Never, to, to, right)),
        _ => (code.field(2, 0) == 0 && other != PC).then(|| Instruction::Jump { target: other, links: code.bit(7) }),
    }
}

fn miscellaneous(code: Bits) -> Option<Instruction> {
    let is = |pattern| code.is(12, pattern);
    let (to, from, byte) = (code.low_register(0), code.low_register(3), code.field(7, 0));
    let unary = |operation| Instruction::Unary { operation, to, from };
    Some(match () {
        _ if is("0000") => {
            let operation = if code.bit(7) { Subtract } else { Add };
            compute(operation, Sets::Never, SP, SP, Operand::Number(4 * code.field(6, 0)))
        }
        _ if is(".0.1") => {
            let offset = 64 * code.field(9, 9) + 2 * code.field(7, 3);
            Instruction::BranchIfZero { if_zero: !code.bit(11), tested: to, offset: offset as i32 }
        }
        _ if is("0010") => {
            let bits = if code.bit(6) { 8 } else { 16 };
            Instruction::Extend { signed: !code.bit(7), bits, to, from, rotation: 0, total: None }
        }
        _ if is(".10") && code.field(8, 0) != 0 => {
            let pops = code.bit(11);
            let registers = register_list(byte | code.field(8, 8) << if pops { PC } else { LR });
            Instruction::Transfer(Transfer::many(pops, registers, SP, !pops, true))
        }
        _ if is("1010 00") => unary(Unary::ReverseBytes),
        _ if is("1010 01") => unary(Unary::ReverseInHalfwords),
        _ if is("1010 11") => unary(Unary::ReverseLowHalf),
        _ if is("0111") || is("1000") || is("1010 10") => Instruction::Undefined,
        _ if is("1111 0000 0000") => Instruction::Nothing,
        _ if is("1111") && code.field(3, 0) != 0 && code.field(7, 4) < ALWAYS => Instruction::It(byte),
        _ => return None,
    })
}
