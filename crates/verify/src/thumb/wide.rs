//! Decodes the 32-bit encodings.

use super::Operation::*;
use super::{
    ALWAYS, Bits, FIRST_SINGLE, Instruction, LR, Operand, PC, Register, SHIFTS, SP, Sets, Shift, Transfer, Unary,
};
use super::{register_list, sign_extended};

/// Whether none is sp or pc, which most instructions may not name.
fn are_plain(registers: &[Register]) -> bool {
    !registers.contains(&SP) && !registers.contains(&PC)
}

fn unless_pc(register: Register) -> Option<Register> {
    (register != PC).then_some(register)
}

fn signed_offset(adds: bool, offset: u32) -> Operand {
    Operand::Number(if adds { offset } else { offset.wrapping_neg() })
}

pub(super) fn decode(code: Bits) -> Option<Instruction> {
    let is = |pattern| code.is(32, pattern);
    let twelve = code.field(26, 26) << 11 | code.field(14, 12) << 8 | code.field(7, 0);
    match () {
        _ if is("1110 1000 1101 1111  1111 0000 000") && are_plain(&[code.register(0)]) => {
            Some(Instruction::Table { index: code.register(0), bytes: 1 + code.field(4, 4) })
        }
        _ if is("1110 1000 10") || is("1110 1001 00") => multiple(code),
        _ if is("1110 1001 .1") || is("1110 1000 .11") => pair(code),
        _ if is("1110 101. .... ....  0") && are_plain(&[code.register(0)]) => {
            compute(code, Operand::shifted(code.register(0), code.field(5, 4), five_bits(code)))
        }
        _ if is("1110 1101 0010 1101  .... 1011") || is("1110 1100 1011 1101  .... 1011") => doubles(code),
        _ if is("1110 1110 1111 0001  .... 1010 0001 0000") && are_plain(&[code.register(12)]) => {
            Some(Instruction::FloatStatus(code.register(12)))
        }
        _ if is("1111 0.0. .... ....  0") => compute(code, modified_immediate(twelve)?),
        _ if is("1111 0.1. ...0 ....  0") => plain_immediate(code, twelve),
        _ if is("1111 0011 1010 1111  1000 0000 0000 0000") => Some(Instruction::Nothing),
        _ if is("1111 0111 1111 ....  1010") => Some(Instruction::Undefined),
        _ if is("1111 0... .... ....  1") => branch(code),
        _ if is("1111 100") => single(code),
        _ if is("1111 1010 .... ....  1111") => on_registers(code),
        _ if is("1111 1011 0... ....  .... .... 00") => multiply(code),
        _ if is("1111 1011 1") => multiply_long_or_divide(code),
        _ => None,
    }
}

/// Whether the encoding is in a group that is decoded completely, so that an encoding which fails to decode is
/// undefined or unpredictable.
pub(super) fn is_known_whole(code: Bits) -> bool {
    let is = |pattern| code.is(32, pattern);
    // The exceptions are `ssat16` and `usat16`; `mov` of sp, Armv8.1-M's additions and `pkh`; hints and `ldrt`'s kin.
    (is("1111 0... .... ....  0") && !is("1111 0011 .010 ....  0000 .... 00"))
        || (is("1110 101") && !is("1110 1010 0100 1111") && !is("1110 1010 0101") && !is("1110 1010 1100"))
        || (is("1111 100") && !is("1111 100. ...1 ....  1111") && !is("1111 100. 0... ....  .... 1110"))
}

fn five_bits(code: Bits) -> u32 {
    code.field(14, 12) << 2 | code.field(7, 6)
}

fn modified_immediate(twelve: u32) -> Option<Operand> {
    let byte = twelve & 0xff;
    match twelve >> 8 {
        0 => Some(Operand::Number(byte)),
        spread @ 1..=3 => {
            (byte != 0).then(|| Operand::Number(byte * [0x1_0001, 0x100_0100, 0x101_0101][spread as usize - 1]))
        }
        _ => Some(Operand::RotatedNumber((byte | 0x80).rotate_right(twelve >> 7))),
    }
}

fn compute(code: Bits, right: Operand) -> Option<Instruction> {
    let (left, to, sets_flags) = (code.register(16), code.register(8), code.bit(20));
    let operation = match (code.field(24, 21), left) {
        (0, _) => And,
        (1, _) => AndNot,
        (2, PC) => Move,
        (2, _) => Or,
        (3, PC) => MoveNot,
        (3, _) => OrNot,
        (4, _) => Xor,
        (8, _) => Add,
        (10, _) => AddCarry,
        (11, _) => SubtractCarry,
        (13, _) => Subtract,
        (14, _) => SubtractFrom,
        _ => return None,
    };
    let takes_sp = left == SP && matches!(operation, Add | Subtract);
    let is_small =
        matches!(right, Operand::Number(_) | Operand::RotatedNumber(_) | Operand::Shifted(_, Shift::Left, 0..=3));
    let left_is_valid = are_plain(&[left]) || takes_sp || matches!(operation, Move | MoveNot);
    let to_is_valid = match to {
        PC => sets_flags && matches!(operation, And | Xor | Add | Subtract),
        SP => takes_sp && is_small,
        _ => true,
    };
    let sets = if sets_flags { Sets::Always } else { Sets::Never };
    (left_is_valid && to_is_valid).then_some(Instruction::Compute { operation, sets, to: unless_pc(to), left, right })
}

fn plain_immediate(code: Bits, twelve: u32) -> Option<Instruction> {
    let (opcode, from, to) = (code.field(24, 21), code.register(16), code.register(8));
    let (sixteen, lowest, last) = (code.field(19, 16) << 12 | twelve, five_bits(code), code.field(4, 0));
    let with = |operation, bits| Instruction::Compute {
        operation,
        sets: Sets::Never,
        to: Some(to),
        left: from,
        right: Operand::Number(bits),
    };
    if !(are_plain(&[to]) || ((to, from) == (SP, SP) && matches!(opcode, 0 | 5))) {
        return None;
    }
    let signed = !code.bit(23);
    Some(match opcode {
        0 | 5 if from == PC => {
            Instruction::Address { to, offset: if opcode == 0 { twelve } else { twelve.wrapping_neg() } }
        }
        0 => with(Add, twelve),
        5 => with(Subtract, twelve),
        2 => with(Move, sixteen),
        6 => Instruction::MoveTop { to, bits: sixteen },
        _ if code.bit(26) || code.bit(5) || from == SP => return None,
        11 if last >= lowest => Instruction::Insert { to, from: unless_pc(from), lowest, bits: last + 1 - lowest },
        10 | 14 if from != PC && lowest + last < 32 => {
            Instruction::Extract { signed, to, from, lowest, bits: last + 1 }
        }
        8 | 9 | 12 | 13 if from != PC && (lowest != 0 || !code.bit(21)) => {
            let from = Operand::shifted(from, 2 * code.field(21, 21), lowest);
            Instruction::Saturate { signed, bits: last + u32::from(signed), to, from }
        }
        _ => return None,
    })
}

fn branch(code: Bits) -> Option<Instruction> {
    let [sign, first, second] = [26, 13, 11].map(|at| code.field(at, at));
    let low = 2 * code.field(10, 0);
    let far = sign << 24 | (1 ^ first ^ sign) << 23 | (1 ^ second ^ sign) << 22 | code.field(25, 16) << 12 | low;
    let near = sign << 20 | second << 19 | first << 18 | code.field(21, 16) << 12 | low;
    match (code.bit(14), code.bit(12), code.field(25, 22)) {
        (true, true, _) => Some(Instruction::Call { offset: sign_extended(far, 25) }),
        (false, true, _) => Some(Instruction::Branch { condition: ALWAYS, offset: sign_extended(far, 25) }),
        (false, false, condition @ ..ALWAYS) => {
            Some(Instruction::Branch { condition, offset: sign_extended(near, 21) })
        }
        (_, false, _) => None,
    }
}

fn multiple(code: Bits) -> Option<Instruction> {
    let (loads, writes_back, base) = (code.bit(20), code.bit(21), code.register(16));
    let registers = register_list(code.field(15, 0));
    let has = |register| registers.contains(&register);
    let is_invalid = base == PC || has(SP) || (has(PC) && (has(LR) || !loads)) || (writes_back && has(base));
    (registers.len() > 1 && !is_invalid)
        .then(|| Instruction::Transfer(Transfer::many(loads, registers, base, code.bit(24), writes_back)))
}

/// `vpush` and `vpop`.
fn doubles(code: Bits) -> Option<Instruction> {
    let (first, words, pops) = (2 * code.register(12), code.field(7, 0) as usize, code.bit(20));
    let registers = (first..first + words).map(|single| FIRST_SINGLE + single).collect();
    (words > 0 && words % 2 == 0 && first + words <= 32)
        .then(|| Instruction::Transfer(Transfer::many(pops, registers, SP, !pops, true)))
}

fn pair(code: Bits) -> Option<Instruction> {
    let (loads, writes_back, base) = (code.bit(20), code.bit(21), code.register(16));
    let registers = vec![code.register(12), code.register(8)];
    let is_invalid =
        base == PC || (loads && registers[0] == registers[1]) || (writes_back && registers.contains(&base));
    let plain = Transfer::one(loads, 0, 4, base, signed_offset(code.bit(23), 4 * code.field(7, 0)));
    (are_plain(&registers) && !is_invalid).then(|| {
        Instruction::Transfer(Transfer {
            registers,
            offset_first: code.bit(24),
            writes_back,
            needs_alignment: true,
            ..plain
        })
    })
}

fn single(code: Bits) -> Option<Instruction> {
    let (signed, bytes, loads) = (code.bit(24), 1 << code.field(22, 21), code.bit(20));
    let (base, register, index) = (code.register(16), code.register(12), code.register(0));
    let at = |offset| Transfer { signed, ..Transfer::one(loads, register, bytes, base, offset) };
    let transfer = match code.field(11, 8) {
        _ if base == PC || code.bit(23) => at(signed_offset(code.bit(23), code.field(11, 0))),
        0 if code.field(7, 6) == 0 && are_plain(&[index]) => at(Operand::Shifted(index, Shift::Left, code.field(5, 4))),
        0b1001 | 0b1011 | 0b1100 | 0b1101 | 0b1111 => Transfer {
            offset_first: code.bit(10),
            writes_back: code.bit(8),
            ..at(signed_offset(code.bit(9), code.field(7, 0)))
        },
        _ => return None,
    };
    let is_valid = match (loads, bytes) {
        (true, 4) => !signed,
        (true, 1 | 2) => are_plain(&[register]),
        (false, 1 | 2 | 4) => !signed && base != PC && (are_plain(&[register]) || (register, bytes) == (SP, 4)),
        _ => false,
    };
    let needs_alignment = register == PC;
    (is_valid && !(transfer.writes_back && base == register))
        .then_some(Instruction::Transfer(Transfer { needs_alignment, ..transfer }))
}

fn on_registers(code: Bits) -> Option<Instruction> {
    let (left, to, from) = (code.register(16), code.register(8), code.register(0));
    let unary = |operation| (left == from).then_some(Instruction::Unary { operation, to, from });
    match (code.field(23, 20), code.field(7, 4)) {
        _ if !are_plain(&[to, from]) || left == SP => None,
        (kind @ 0..=7, 0) if left != PC => {
            let sets = if code.bit(20) { Sets::Always } else { Sets::Never };
            let right = Operand::ShiftedBy(left, SHIFTS[kind as usize / 2], from);
            Some(Instruction::Compute { operation: Move, sets, to: Some(to), left, right })
        }
        (0 | 1 | 4 | 5, 8..=11) => {
            let (bits, rotation) = (if code.bit(22) { 8 } else { 16 }, 8 * code.field(5, 4));
            Some(Instruction::Extend { signed: !code.bit(20), bits, to, from, rotation, total: unless_pc(left) })
        }
        (9, 8) => unary(Unary::ReverseBytes),
        (9, 9) => unary(Unary::ReverseInHalfwords),
        (9, 10) => unary(Unary::ReverseBits),
        (9, 11) => unary(Unary::ReverseLowHalf),
        (11, 8) => unary(Unary::LeadingZeros),
        _ => None,
    }
}

fn multiply(code: Bits) -> Option<Instruction> {
    let (factors, total, to) = ([code.register(16), code.register(0)], unless_pc(code.register(12)), code.register(8));
    let whole = |total| Some(Instruction::Multiply { sets: Sets::Never, to, factors, total });
    match (code.field(22, 20), code.field(5, 4)) {
        _ if !are_plain(&[factors[0], factors[1], to]) || total == Some(SP) => None,
        (0, 0) => whole(total.map(|total| (total, false))),
        (0, 1) => whole(Some((total?, true))),
        (1, _) => Some(Instruction::MultiplyHalfwords { to, factors, tops: [code.bit(5), code.bit(4)], total }),
        _ => None,
    }
}

fn multiply_long_or_divide(code: Bits) -> Option<Instruction> {
    let (factors, to) = ([code.register(16), code.register(0)], [code.register(12), code.register(8)]);
    let signed = !code.bit(21);
    match (code.field(22, 20), code.field(7, 4)) {
        _ if !are_plain(&[factors[0], factors[1], to[1]]) => None,
        (1 | 3, 15) if to[0] == PC => {
            Some(Instruction::Divide { signed, to: to[1], dividend: factors[0], divisor: factors[1] })
        }
        _ if !are_plain(&to) || to[0] == to[1] => None,
        (0 | 2 | 4 | 6, 0) => Some(Instruction::MultiplyLong { signed, accumulates: code.bit(22), to, factors }),
        (6, 6) => Some(Instruction::MultiplyAddBoth { to, factors }),
        _ => None,
    }
}
