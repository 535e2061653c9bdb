//! Every form of instruction, over its registers and the edges of its immediates.

use planish_mach::{Reg, RegSet};
use planish_thumb::inst::*;
use planish_thumb::regs::{LR, PC, SP, r, s};

const FLAGS: [Flags; 3] = [Flags::Keep, Flags::Set, Flags::Any];
const SHIFTS: [Shift; 4] = [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror];
const PRECISIONS: [Precision; 2] = [Precision::Single, Precision::Double];
const WIDTHS: [Width; 5] = [Width::U8, Width::S8, Width::U16, Width::S16, Width::Word];
const MODIFIED: [u32; 18] = [
    0,
    1,
    4,
    7,
    8,
    255,
    256,
    508,
    512,
    1020,
    1024,
    0xff00,
    0x00ab_00ab,
    0xab00_ab00,
    0xabab_abab,
    0x8000_0000,
    0x7f80_0000,
    u32::MAX,
];

fn general() -> Vec<Reg> {
    (0..13).map(r).chain([LR]).collect()
}

fn floats(precision: Precision) -> Vec<Reg> {
    (0..32).step_by(if precision == Precision::Single { 1 } else { 2 }).map(s).collect()
}

/// Each register of `all` in each set of positions, with low and with high registers in the others.
fn tuples<const N: usize>(all: &[Reg]) -> Vec<[Reg; N]> {
    let mut tuples = Vec::new();
    for &reg in all {
        for positions in 1..1 << N {
            for others in [&all[4..], &all[8..]] {
                tuples.push(std::array::from_fn(|i| if positions >> i & 1 == 1 { reg } else { others[i] }));
            }
        }
    }
    tuples.sort();
    tuples.dedup();
    tuples
}

fn few_pairs() -> [[Reg; 2]; 6] {
    [[0, 0], [7, 7], [2, 7], [8, 8], [7, 8], [14, 1]].map(|pair| pair.map(r))
}

/// Two registers and a flexible operand.
fn flexible() -> Vec<(Reg, Reg, Operand)> {
    let mut forms = Vec::new();
    for [a, b, c] in tuples(&general()) {
        forms.extend([(a, b, Operand::Reg(c)), (a, b, Operand::Shifted(c, Shift::Lsl, 2))]);
    }
    for [a, b] in tuples(&general()) {
        forms.extend([0, 5].map(|imm| (a, b, Operand::Imm(imm))));
    }
    for [a, b] in few_pairs() {
        forms.extend(MODIFIED.map(|imm| (a, b, Operand::Imm(imm))));
        for shift in SHIFTS {
            forms.extend([1, 3, 4, 31].map(|amount| (a, b, Operand::Shifted(b, shift, amount))));
        }
    }
    forms
}

fn data_processing(ops: &mut Vec<Op>) {
    use Alu::*;
    for (rd, rn, src) in flexible() {
        for flags in FLAGS {
            ops.extend([And, Bic, Orr, Orn, Eor, Add, Adc, Sub, Sbc, Rsb].map(|op| Op::Alu { op, flags, rd, rn, src }));
            ops.extend([Op::Mov { flags, rd, src }, Op::Mvn { flags, rd, src }]);
            ops.extend([Add, Sub].map(|op| Op::Alu { op, flags, rd, rn: SP, src }));
            if !matches!(src, Operand::Shifted(_, shift, amount) if shift != Shift::Lsl || amount > 3) {
                ops.extend([Add, Sub].map(|op| Op::Alu { op, flags, rd: SP, rn: SP, src }));
            }
        }
        ops.extend([Test::Cmp, Test::Cmn, Test::Tst, Test::Teq].map(|op| Op::Test { op, rn, src }));
        ops.extend([Test::Cmp, Test::Cmn].map(|op| Op::Test { op, rn: SP, src }));
    }
    for flags in [Flags::Keep, Flags::Any] {
        for [rd, rn] in tuples(&general()).into_iter().chain([[r(0), SP], [r(8), SP], [SP, SP]]) {
            for src in [257, 0x555, 0xaaa, 4095].map(Operand::Imm) {
                ops.extend([Add, Sub].map(|op| Op::Alu { op, flags, rd, rn, src }));
            }
        }
        for rd in general() {
            ops.extend([257, 0x5555, 0xaaaa, 0xffff].map(|imm| Op::Mov { flags, rd, src: Operand::Imm(imm) }));
            ops.extend([(rd, SP), (SP, rd)].map(|(rd, rm)| Op::Mov { flags, rd, src: Operand::Reg(rm) }));
        }
    }
    for imm in (0..=24).flat_map(|shift| [0x80, 0xa5, 0xda, 0xff].map(|byte| byte << shift)) {
        ops.push(Op::Mvn { flags: Flags::Keep, rd: r(1), src: Operand::Imm(imm) });
    }
    for rd in general() {
        ops.extend([0, 0x5555, 0xaaaa, 0xffff].map(|imm| Op::Movt { rd, tied: rd, imm }));
    }
}

fn other_integer(ops: &mut Vec<Op>) {
    for [rd, rn, rm] in tuples(&general()) {
        for flags in FLAGS {
            ops.extend(SHIFTS.map(|shift| Op::ShiftBy { shift, flags, rd, rn, rm }));
        }
        ops.extend([Flags::Keep, Flags::Any].map(|flags| Op::Mul { flags, rd, rn, rm }));
        ops.extend([Binary::Sdiv, Binary::Udiv, Binary::Smulbb, Binary::Smuad, Binary::Smuadx].map(|op| Op::Binary {
            op,
            rd,
            rn,
            rm,
        }));
        ops.extend(
            [Unary::Clz, Unary::Rbit, Unary::Rev, Unary::Rev16, Unary::Sxtb16, Unary::Sxtb16Odd].map(|op| Op::Unary {
                op,
                rd,
                rm,
            }),
        );
        for &width in &WIDTHS[..4] {
            for rotate in [0, 8, 16, 24] {
                ops.extend([None, Some(rn)].map(|add| Op::Extend { width, rd, rm, rotate, add }));
            }
        }
    }
    for [a, b, rn, rm] in tuples(&general()) {
        ops.extend([MulAdd::Mla, MulAdd::Mls, MulAdd::Smlabb, MulAdd::Smlad, MulAdd::Smladx].map(|op| Op::MulAdd {
            op,
            rd: a,
            rn,
            rm,
            ra: b,
        }));
        if a != b {
            for tied in [None, Some((a, b))] {
                ops.extend([false, true].map(|signed| Op::MulLong { signed, lo: a, hi: b, rn, rm, tied }));
            }
            ops.extend([false, true].map(|crossed| Op::DotLong { crossed, lo: a, hi: b, rn, rm, tied: (a, b) }));
            ops.push(Op::Umaal { lo: a, hi: b, rn, rm, tied: (a, b) });
        }
    }
    for [rd, rn] in tuples(&general()) {
        for (lsb, width) in [(0, 1), (0, 32), (31, 1), (10, 21), (21, 11)] {
            ops.extend([false, true].map(|signed| Op::Extract { signed, rd, rn, lsb, width }));
            ops.extend([None, Some(rn)].map(|rn| Op::Insert { rd, tied: rd, rn, lsb, width }));
        }
        let limits = [(true, 1), (true, 32), (false, 0), (false, 31)];
        ops.extend(limits.map(|(signed, bits)| Op::Saturate { signed, rd, rn, bits }));
    }
    for rm in general() {
        ops.extend([Op::JumpTo(rm), Op::Call(Callee::Indirect(rm), Box::default())]);
    }
    ops.push(Op::Undefined);
}

fn accesses(ops: &mut Vec<Op>) {
    let mut forms = Vec::new();
    for [rt, base, index] in tuples(&general()) {
        forms
            .extend([(base, 0), (base, 3), (SP, 0), (SP, 1)].map(|(base, by)| (rt, Address::Indexed(base, index, by))));
    }
    let with_sp = general().into_iter().map(|rt| [rt, SP]).chain([[SP, r(7)], [PC, r(7)], [PC, SP]]);
    for [rt, base] in tuples(&general()).into_iter().chain(with_sp) {
        let offsets = [-255, -1, 0, 1, 2, 4, 31, 32, 62, 64, 124, 128, 1020, 1024, 4095];
        forms.extend(offsets.map(|offset| (rt, Address::Offset(base, offset))));
        for step in [-255, -1, 0, 4, 255].into_iter().filter(|_| rt != base && rt != SP) {
            forms.push((rt, Address::PreStep { base, updated: base, step }));
            forms.push((rt, Address::PostStep { base, updated: base, step }));
        }
    }
    for (rt, address) in forms {
        for width in WIDTHS.into_iter().filter(|&width| width == Width::Word || (rt != SP && rt != PC)) {
            ops.push(Op::Load { width, rt, address });
            if rt != PC && !matches!(width, Width::S8 | Width::S16) {
                ops.push(Op::Store { width, rt, address });
            }
        }
    }
    let word_offsets = |base| [(base, -1020), (base, -4), (base, 0), (base, 1020), (SP, 4)];
    for [rt, rt2, base] in tuples(&general()) {
        for address in word_offsets(base).map(|(base, offset)| Address::Offset(base, offset)) {
            ops.push(Op::StorePair { rt, rt2, address });
            ops.extend((rt != rt2).then_some(Op::LoadPair { rt, rt2, address }));
        }
    }
    for precision in PRECISIONS {
        for (rt, base) in floats(precision).into_iter().zip(general().into_iter().cycle()) {
            for address in word_offsets(base).map(|(base, offset)| Address::Offset(base, offset)) {
                ops.extend([Op::FloatLoad { precision, rt, address }, Op::FloatStore { precision, rt, address }]);
            }
        }
    }
    let lists = tuples::<3>(&general()).into_iter().map(RegSet::from_iter).chain([RegSet(0xff), RegSet(0x5fff)]);
    for list in lists {
        ops.extend([Op::Push(list), Op::Pop(list), Op::Pop((list - RegSet::of(LR)) | RegSet::of(PC))]);
    }
    for first in 0..16 {
        for list in (first..16).map(|last| RegSet::range(s(2 * first), s(2 * last + 1))) {
            ops.extend([Op::Push(list), Op::Pop(list)]);
        }
    }
}

fn floating_point(ops: &mut Vec<Op>) {
    use {Conversion::*, FloatBinary::*, FloatUnary::*};
    for precision in PRECISIONS {
        for [rd, rn, rm] in tuples(&floats(precision)) {
            ops.extend([Mov, Abs, Neg, Sqrt, Ceil, Floor, Trunc, Nearest].map(|op| Op::FloatUnary {
                op,
                precision,
                rd,
                rm,
            }));
            ops.extend([Add, Sub, Mul, Div].map(|op| Op::FloatBinary { op, precision, rd, rn, rm }));
            ops.extend([None, Some(rm)].map(|rm| Op::FloatCompare { precision, rn, rm }));
        }
        for (index, rd) in (0..256).zip(floats(precision).into_iter().cycle()) {
            let magnitude = f64::from(16 + index % 16) / 16.0 * 2f64.powi(index / 16 % 8 - 3);
            let value = if index < 128 { magnitude } else { -magnitude };
            let bits = if precision == Precision::Single { (value as f32).to_bits().into() } else { value.to_bits() };
            ops.push(Op::FloatImm { precision, rd, bits });
        }
        for float in floats(precision) {
            for single in floats(Precision::Single) {
                ops.extend([ToSigned, ToUnsigned].map(|op| Op::Convert { op, precision, rd: single, rm: float }));
                ops.extend([FromSigned, FromUnsigned].map(|op| Op::Convert { op, precision, rd: float, rm: single }));
                if precision == Precision::Double {
                    ops.push(Op::Convert { op: Widen, precision, rd: float, rm: single });
                    ops.push(Op::Convert { op: Narrow, precision, rd: single, rm: float });
                } else {
                    ops.extend([ToF16, FromF16].map(|op| Op::Convert { op, precision, rd: single, rm: float }));
                }
            }
        }
    }
    for core in general() {
        for single in floats(Precision::Single) {
            ops.extend([Op::Transfer { rd: core, rm: single }, Op::Transfer { rd: single, rm: core }]);
        }
    }
    for ([lo, hi], double) in tuples(&general()).into_iter().zip(floats(Precision::Double).into_iter().cycle()) {
        ops.push(Op::ToDouble { rd: double, lo, hi });
        ops.extend((lo != hi).then_some(Op::FromDouble { lo, hi, rm: double }));
    }
    ops.push(Op::FloatFlags);
    ops.extend([r(0), r(12)].into_iter().flat_map(|rt| [Op::ReadFloatModes(rt), Op::WriteFloatModes(rt)]));
}

/// Each form without a condition and, if it takes one, with one.
pub fn all() -> Vec<Inst> {
    let mut ops = Vec::new();
    for add in [data_processing, other_integer, accesses, floating_point] {
        add(&mut ops);
    }
    let mut seen = std::collections::HashSet::new();
    ops.retain(|op| seen.insert(op.clone()));
    let mut insts = Vec::new();
    for (op, cond) in ops.into_iter().zip(Cond::ALL.into_iter().cycle()) {
        use FloatUnary::{Ceil, Floor, Nearest, Trunc};
        if !matches!(op, Op::FloatUnary { op: Ceil | Floor | Trunc | Nearest, .. } | Op::Undefined) {
            insts.push(Inst { op: op.clone(), when: Some(cond) });
        }
        insts.push(op.into());
    }
    insts
}
