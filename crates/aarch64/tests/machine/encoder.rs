//! Every form, over the registers and the edges of its immediates.

use std::collections::BTreeSet;

use planish_aarch64::emit::{EncodeError, encode};
use planish_aarch64::immediate;
use planish_aarch64::inst::*;
use planish_aarch64::regs::{SP, ZR, v, x};
use planish_mach::{Class, Reg};

use crate::tools::assemble;

const SIZES: [Size; 2] = [Size::W, Size::X];

/// Four different registers, so that each comes to stand in each place.
fn rotations(all: Vec<Reg>) -> Vec<[Reg; 4]> {
    (0..all.len()).map(|first| [0, 7, 13, 22].map(|step| all[(first + step) % all.len()])).collect()
}

pub fn ints(special: Reg) -> Vec<[Reg; 4]> {
    rotations((0..31).map(x).chain([special]).collect())
}

pub fn floats() -> Vec<[Reg; 4]> {
    rotations((0..31).map(v).collect())
}

pub fn agree(insts: &[Inst]) {
    let theirs = assemble(&insts.iter().map(|inst| format!("{inst}\n")).collect::<String>());
    assert_eq!(theirs.len(), 4 * insts.len());
    for (inst, word) in insts.iter().zip(theirs.as_chunks().0) {
        assert_eq!(encode(inst), Ok(u32::from_le_bytes(*word)), "{inst}");
    }
}

/// Every logical immediate, built as the architecture defines them.
fn patterns(size: Size) -> BTreeSet<u64> {
    let mut all = BTreeSet::new();
    for element in [2, 4, 8, 16, 32, 64].into_iter().filter(|&element| element <= u32::from(size.bits())) {
        for (ones, rotation) in (1..element).flat_map(|ones| (0..element).map(move |rotation| (ones, rotation))) {
            let repeated = (0..64).step_by(element as usize).fold(0u64, |bits, at| bits | ((1 << ones) - 1) << at);
            all.insert(repeated.rotate_right(rotation) & size.mask());
        }
    }
    all
}

#[test]
fn arithmetic_and_logic() {
    let mut insts = Vec::new();
    for (&op, size) in Alu::ALL.iter().flat_map(|op| SIZES.map(|size| (op, size))) {
        for [rd, rn, rm, _] in ints(ZR) {
            let shifts = Shift::ALL.iter().filter(|&&shift| shift != Shift::Ror || !op.is_arithmetic());
            let sources = shifts.flat_map(|&shift| [0, 1, size.bits() - 1].map(|by| Operand::Shifted(rm, shift, by)));
            insts.extend(sources.map(|src| Inst::alu(op, size, rd, rn, src)));
        }
        for [rd, rn, rm, _] in ints(SP).into_iter().filter(|_| op.is_arithmetic()) {
            let (rd, rm) = (if rd == SP && op.sets_flags() { ZR } else { rd }, if rm == SP { ZR } else { rm });
            let extends = Extend::ALL.iter().filter(|extend| extend.bits() <= size.bits());
            let extended = extends.flat_map(|&extend| [0, 1, 4].map(|by| Operand::Extended(rm, extend, by)));
            let sources = extended.chain([0, 1, 0xfff, 0x1000, 0xff_f000].map(Operand::Imm));
            insts.extend(sources.map(|src| Inst::alu(op, size, rd, rn, src)));
        }
        if matches!(op, Alu::And | Alu::Orr | Alu::Eor | Alu::Ands) {
            let operands = patterns(size).into_iter().zip(ints(x(18)).into_iter().cycle());
            insts.extend(operands.map(|(bits, [rd, rn, ..])| Inst::alu(op, size, rd, rn, Operand::Imm(bits))));
        }
    }
    agree(&insts);
}

#[test]
fn other_integer_forms() {
    let mut insts = vec![Inst::Ret, Inst::TailCallTo(x(15)), Inst::Undefined, Inst::Call(None, Box::default())];
    for ([rd, rn, rm, ra], size) in ints(ZR).into_iter().flat_map(|regs| SIZES.map(|size| (regs, size))) {
        let (is_wide, last) = (size == Size::X, size.bits() - 1);
        let binary = Binary::ALL.iter().filter(|op| is_wide || !matches!(op, Binary::Smulh | Binary::Umulh));
        insts.extend(binary.map(|&op| Inst::Binary { op, size, rd, rn, rm }));
        insts.extend(Unary::ALL.iter().map(|&op| Inst::Unary { op, size, rd, rn }));
        let multiply = Multiply::ALL.iter().filter(|op| is_wide || !op.is_long());
        insts.extend(multiply.map(|&op| Inst::Multiply { op, size, rd, rn, rm, ra }));
        for (a, b) in [0, 1, 7, last - 1, last].into_iter().flat_map(|a| [0, 6, 7, last - 1, last].map(|b| (a, b))) {
            insts.extend([false, true].map(|signed| Inst::Field { signed, size, rd, rn, rotate: a, top: b }));
            insts.extend([rn, rm].map(|rm| Inst::Extract { size, rd, rn, rm, lsb: a }));
            insts.extend((a + b <= last).then_some(Inst::Insert { size, rd, tied: rd, rn, lsb: a, bits: b + 1 }));
        }
        for (&cond, otherwise) in Cond::ALL.iter().zip((0..16).rev()) {
            insts.extend(Choice::ALL.iter().map(|&op| Inst::Choose { op, size, cond, rd, rn, rm }));
            insts.push(Inst::Choose { op: Choice::Csinc, size, cond, rd, rn: ZR, rm: ZR });
            for src in [Operand::Imm(0), Operand::Imm(31), Operand::reg(rm)] {
                insts.extend([false, true].map(|negated| Inst::CompareIf { negated, size, rn, src, otherwise, cond }));
            }
        }
        for (&op, shift) in Wide::ALL.iter().flat_map(|op| (0..last).step_by(16).map(move |shift| (op, shift))) {
            insts.extend([0, 1, 0xffff].map(|imm| Inst::Wide { op, size, rd, imm, shift }));
        }
    }
    agree(&insts);
}

#[test]
fn float_forms() {
    let mut insts = Vec::new();
    for (([rd, rn, rm, _], [general, ..]), size) in
        floats().into_iter().cycle().zip(ints(ZR)).flat_map(|regs| SIZES.map(|size| (regs, size)))
    {
        insts.extend(FloatBinary::ALL.iter().map(|&op| Inst::FloatBinary { op, size, rd, rn, rm }));
        insts.extend(FloatUnary::ALL.iter().map(|&op| Inst::FloatUnary { op, size, rd, rn }));
        insts.extend(Bytes::ALL.iter().map(|&op| Inst::Bytes { op, rd, rn }));
        insts.extend(Cond::ALL.iter().map(|&cond| Inst::FloatChoose { size, cond, rd, rn, rm }));
        insts.extend([None, Some(rm)].map(|rm| Inst::FloatCompare { size, rn, rm }));
        insts.extend([Inst::Resize { to: size, rd, rn }, Inst::FloatImm { size, rd, bits: 0 }]);
        for (&op, int) in Convert::ALL.iter().flat_map(|op| SIZES.map(|int| (op, int))) {
            let (rd, rn) = if op.gives_float() { (rd, general) } else { (general, rn) };
            let exists = int == size || !matches!(op, Convert::FromBits | Convert::ToBits);
            insts.extend(exists.then_some(Inst::Convert { op, int, float: size, rd, rn }));
        }
    }
    for size in SIZES {
        let candidates = (0..1 << 17).map(|top: u64| top << (size.bits() - 17));
        let fitting: Vec<u64> = candidates.filter(|&bits| immediate::float(size, bits).is_some()).collect();
        assert_eq!(fitting.len(), 256);
        insts.extend(fitting.into_iter().map(|bits| Inst::FloatImm { size, rd: v(3), bits }));
    }
    agree(&insts);
}

#[test]
fn loads_and_stores() {
    let mut widths = vec![Width::U8, Width::U16, Width::S32, Width::Byte, Width::Half, Width::Vector];
    widths.extend(SIZES.iter().flat_map(|&size| [Width::S8, Width::S16, Width::Int, Width::Float].map(|of| of(size))));
    let mut insts = Vec::new();
    for (width, direction) in widths.into_iter().flat_map(|width| [(width, Direction::Load), (width, Direction::Store)])
    {
        if direction == Direction::Store && matches!(width, Width::S8(_) | Width::S16(_) | Width::S32) {
            continue;
        }
        let (bytes, data) = (width.bytes(), if width.view().class() == Class::Int { ints(ZR) } else { floats() });
        for (([rt, second, ..], [_, _, base, _]), [.., index]) in data.into_iter().cycle().zip(ints(SP)).zip(ints(ZR)) {
            let offsets = [-256, -1, 0, 1, bytes, 255, 4095 * bytes].map(|offset| Address::Offset(base, offset));
            let indexed = [Extend::Uxtw, Extend::Uxtx, Extend::Sxtw]
                .map(|extend| [false, true].map(|scaled| Address::Indexed { base, index, extend, scaled }));
            let addresses = offsets.into_iter().chain(indexed.into_iter().flatten());
            let addresses = addresses.chain([Address::Push(16), Address::Push(256), Address::Pop(255)]);
            insts.extend(addresses.map(|address| Inst::transfer(direction, width, rt, address)));
            let offsets = [-64, -1, 0, 63].map(|steps| Address::Offset(base, steps * bytes));
            let addresses = offsets.into_iter().chain([Address::Push(64 * bytes as u32), Address::Pop(16)]);
            let pair = |address| Transfer { direction, width, rt, second: Some(second), address, guarded: false };
            insts.extend(addresses.filter(|_| bytes >= 4).map(pair).map(Inst::Transfer));
        }
    }
    agree(&insts);
}

#[test]
fn only_patterns_are_logical_immediates() {
    for (size, count) in [(Size::W, 1302), (Size::X, 5334)] {
        let patterns = patterns(size);
        assert_eq!(patterns.len(), count);
        for bits in patterns.iter().flat_map(|&bits| (0..64).map(move |bit| bits ^ 1 << bit)) {
            assert_eq!(immediate::logical(size, bits).is_some(), patterns.contains(&bits), "{bits:#x}");
        }
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    let add = |rd, rn, src| Inst::alu(Alu::Add, Size::W, rd, rn, src);
    let load = |rt, second, offset| {
        let (direction, width, address) = (Direction::Load, Width::Int(Size::X), Address::Offset(x(1), offset));
        Inst::Transfer(Transfer { direction, width, rt, second, address, guarded: false })
    };
    let unplaced = Reg::from_index(Reg::PHYSICAL);
    for (inst, error) in [
        (add(x(0), x(1), Operand::Imm(0x1001)), EncodeError::Immediate),
        (add(x(0), x(1), Operand::Shifted(x(2), Shift::Lsl, 32)), EncodeError::Immediate),
        (add(x(0), x(1), Operand::Extended(x(2), Extend::Uxtb, 5)), EncodeError::Immediate),
        (add(x(0), x(1), Operand::Shifted(x(2), Shift::Ror, 1)), EncodeError::Form),
        (add(x(0), ZR, Operand::Imm(1)), EncodeError::Register(ZR)),
        (add(x(0), SP, Operand::reg(x(2))), EncodeError::Register(SP)),
        (add(v(0), x(1), Operand::Imm(1)), EncodeError::Register(v(0))),
        (add(unplaced, x(1), Operand::Imm(1)), EncodeError::Register(unplaced)),
        (load(x(0), None, 257), EncodeError::Immediate),
        (load(x(0), None, -257), EncodeError::Immediate),
        (load(x(0), None, 32768), EncodeError::Immediate),
        (load(x(0), Some(x(2)), 512), EncodeError::Immediate),
        (load(x(0), Some(x(0)), 0), EncodeError::Form),
        (Inst::Constant { rd: x(0), bits: 0 }, EncodeError::Form),
    ] {
        assert_eq!(encode(&inst), Err(error), "{inst}");
    }
}
