//! Every form of every instruction, over all registers and the edges of its immediates.

use planish_mach::Reg;
use planish_x64::inst::Size::{Byte, Dword, Qword, Word};
use planish_x64::inst::*;
use planish_x64::regs::{FLOAT, GENERAL, RAX, RCX, RDX, RSP, r};

const WHOLE: [Size; 2] = [Dword, Qword];
const ALUS: [Alu; 5] = [Alu::Add, Alu::Or, Alu::And, Alu::Sub, Alu::Xor];
const EDGES: [i32; 11] = [0, 1, -1, 127, 128, -128, -129, 32767, -32768, i32::MAX, i32::MIN];

fn immediates(size: Size) -> impl Iterator<Item = Operand> {
    EDGES.into_iter().filter(move |&value| size.signed(value as u64) == value.into()).map(Operand::Imm)
}

fn every_address() -> Vec<Mem> {
    let indices = || GENERAL.iter().filter(|&reg| reg != RSP).flat_map(|reg| (0..4).map(move |shift| (reg, shift)));
    let mut all = Vec::new();
    for base in GENERAL.iter().map(Base::Reg).chain([Base::None]) {
        all.extend(EDGES.map(|offset| Mem { base, index: None, offset }));
        all.extend(indices().flat_map(|index| [0, -128, 128].map(|offset| Mem { base, index: Some(index), offset })));
    }
    all
}

/// An address for each combination of a prefix's extension bits. The register decides its base.
fn addresses(base: Reg) -> [Mem; 3] {
    let base = r(base.index() as u8 % 16);
    [Mem::at(base, 0), Mem::indexed(base, RCX, 2), Mem { offset: 200, ..Mem::indexed(base, r(12), 0) }]
}

/// Pairs in which each register appears on each side, against a low and against a high one.
fn pairs(first: u8) -> impl Iterator<Item = (Reg, Reg)> {
    let reg = move |number: u8| Reg::physical(first + number % 16);
    (0..16).flat_map(move |number| [0, 11].map(|step| (reg(number), reg(number + step))))
}

fn sources(reg: Reg) -> impl Iterator<Item = Operand> {
    addresses(reg).map(Operand::Mem).into_iter().chain([reg.into()])
}

pub fn all() -> Vec<Inst> {
    let mut all = vec![
        Inst::Ret,
        Inst::Undefined,
        Inst::Cpuid,
        Inst::Xgetbv,
        Inst::LandingPad,
        Inst::Probe(1),
        Inst::Probe(70_000),
    ];
    all.extend(every_address().into_iter().map(|from| Inst::move_whole(r(9), from)));
    for signed in [false, true] {
        all.push(Inst::MulHigh { signed, dst: if signed { RDX } else { RAX }, a: RDX, b: RAX });
        all.extend(WHOLE.map(|size| Inst::Divide { signed, remainder: false, size, dst: RAX, a: RAX, b: RCX }));
    }
    for dst in GENERAL.iter() {
        one_register(&mut all, dst);
    }
    for (dst, other) in pairs(0) {
        any_size(&mut all, dst, other);
        WHOLE.into_iter().for_each(|size| whole(&mut all, size, dst, other));
    }
    for (dst, other) in pairs(16) {
        [Precision::Single, Precision::Double]
            .into_iter()
            .for_each(|precision| floats(&mut all, precision, dst, other));
        all.extend(vectors(dst, other).into_iter().map(Inst::Vector));
    }
    all
}

fn one_register(all: &mut Vec<Inst>, dst: Reg) {
    let constants =
        [0, 1, 1 << 31, u32::MAX.into(), 1 << 32, u64::MAX, i32::MIN as u64, (i32::MIN as u64) - 1, 1 << 63];
    all.extend(constants.map(|bits| Inst::Constant { dst, bits }));
    all.extend([
        Inst::Zero(dst),
        Inst::Call(Callee::Indirect(dst), Box::default()),
        Inst::TailCall(Callee::Indirect(dst)),
    ]);
    all.extend([Inst::ReadFloatModes(dst), Inst::WriteFloatModes(dst)]);
    all.push(Inst::JumpTable { index: dst, number: 0, targets: Vec::new() });
    all.extend(sources(dst).flat_map(|operand| [Inst::Push(operand), Inst::Pop(operand)]));
    all.extend(Cond::ALL.map(|cond| Inst::SetIf { cond, dst, zero: dst }));
    all.extend(Cond::ALL.map(|cond| Inst::Select { cond, size: Dword, dst, then: RCX.into(), otherwise: dst }));
    for size in Size::ALL {
        let at = addresses(dst)[dst.index() % 3];
        for b in immediates(size) {
            all.extend(
                ALUS.into_iter()
                    .flat_map(|op| [Inst::in_place(op, size, dst, b), Inst::Update { op, size, at, src: b }]),
            );
            all.extend(
                [dst.into(), at.into()]
                    .into_iter()
                    .flat_map(|a| [Inst::Compare { size, a, b }, Inst::Test { size, a, b }]),
            );
            all.push(Inst::Store { size, to: at, src: b });
        }
    }
    for size in WHOLE {
        all.extend([Unary::Not, Unary::Neg, Unary::Bswap].map(|op| Inst::Unary { op, size, dst, src: dst }));
        for count in [1, 2, size.bits() as u8 - 1] {
            all.extend([Shift::Shl, Shift::Shr, Shift::Sar].map(|op| Inst::Shift { op, size, dst, src: dst, count }));
            all.push(Inst::BitTest { size, src: dst, bit: Operand::Imm(count.into()) });
        }
        all.extend(EDGES.map(|by| Inst::MulImm { size, dst, src: RDX.into(), by }));
    }
}

fn any_size(all: &mut Vec<Inst>, dst: Reg, other: Reg) {
    for size in Size::ALL {
        for operand in sources(other) {
            all.extend(ALUS.map(|op| Inst::in_place(op, size, dst, operand)));
            all.extend([
                Inst::Compare { size, a: dst.into(), b: operand },
                Inst::Compare { size, a: operand, b: dst.into() },
            ]);
            all.push(Inst::Test { size, a: operand, b: dst.into() });
        }
        for at in addresses(other) {
            all.extend(ALUS.map(|op| Inst::Update { op, size, at, src: dst.into() }));
            all.push(Inst::Store { size, to: at, src: dst.into() });
        }
    }
}

fn whole(all: &mut Vec<Inst>, size: Size, dst: Reg, other: Reg) {
    let third = r((3 * other.index() as u8 + 1) % 16);
    for src in sources(other) {
        all.extend([Inst::Move { size, dst, src }, Inst::Mul { size, dst, a: dst, b: src }]);
        for (signed, from) in [(false, Byte), (false, Word), (false, Dword), (true, Byte), (true, Word), (true, Dword)]
        {
            all.extend((!signed || from < size).then_some(Inst::Extend { signed, from, size, dst, src }));
        }
        let bits = [Bits::Lzcnt, Bits::Tzcnt, Bits::Popcnt, Bits::Blsr, Bits::Blsi];
        all.extend(bits.map(|op| Inst::Bits { op, size, dst, src }));
        all.extend([Shift::Shl, Shift::Shr, Shift::Sar].map(|op| Inst::ShiftBy { op, size, dst, src, count: third }));
        all.extend([Inst::AndNot { size, dst, inverted: third, src }, Inst::MulImm { size, dst, src, by: 1000 }]);
        all.push(Inst::RotateRight { size, dst, src, count: size.bits() as u8 - 1 });
        all.push(Inst::Select { cond: Cond::G, size, dst, then: src, otherwise: dst });
    }
    for at in addresses(other) {
        all.extend([Inst::LoadSwapped { size, dst, from: at }, Inst::StoreSwapped { size, to: at, src: dst }]);
        all.push(Inst::Lea { size, dst, address: at });
    }
    all.push(Inst::BitTest { size, src: dst, bit: other.into() });
}

fn floats(all: &mut Vec<Inst>, precision: Precision, dst: Reg, other: Reg) {
    use FloatAlu::*;
    let [a, mask] = [3, 5].map(|step| FLOAT.iter().nth((step * other.index() + 1) % 16).unwrap());
    for b in sources(other) {
        all.extend([Inst::FloatMove { precision, dst, src: b }, Inst::FloatCompare { precision, a: dst, b }]);
        all.extend([Add, Mul, Sub, Min, Div, Max].map(|op| Inst::FloatAlu { op, precision, dst, a, b }));
        let predicates = [Predicate::Eq, Predicate::Lt, Predicate::Le, Predicate::Unord, Predicate::Neq];
        all.extend(predicates.map(|predicate| Inst::FloatMask { predicate, precision, dst, a, b }));
    }
    all.extend(addresses(other).map(|to| Inst::FloatStore { precision, to, src: dst }));
    let logic = [FloatLogic::And, FloatLogic::Andn, FloatLogic::Or, FloatLogic::Xor];
    all.extend(logic.map(|op| Inst::FloatLogic { op, precision, dst, a, b: other }));
    use FloatUnary::*;
    all.extend([Sqrt, Nearest, Floor, Ceil, Trunc, Convert].map(|op| Inst::FloatUnary {
        op,
        precision,
        dst,
        src: other,
    }));
    all.extend([Inst::FloatZero { precision, dst }, Inst::Blend { precision, dst, mask, then: other, otherwise: a }]);
    all.push(Inst::FloatSelect { cond: Cond::ALL[dst.index() % 16], precision, dst, then: other, otherwise: dst });
    let int = r(other.index() as u8 % 16);
    all.extend([Inst::FloatBits { precision, dst: int, src: dst }, Inst::FloatOfBits { precision, dst, src: int }]);
    for size in WHOLE {
        all.push(Inst::ToInt { precision, size, dst: int, src: dst });
        all.push(Inst::ToFloat { precision, size, dst, lanes: a, src: int });
    }
}

fn vectors(dst: Reg, other: Reg) -> Vec<VectorInst> {
    use VectorInst::*;
    let [a, mask] = [3, 5].map(|step| FLOAT.iter().nth((step * other.index() + 1) % 16).unwrap());
    let (int, memory) = (r(other.index() as u8 % 16), Operand::Mem(addresses(other)[dst.index() % 3]));
    let (either, int_or_memory) = ([other.into(), memory], [int.into(), memory]);
    let mut all = vec![Ones(dst)];
    for &op in Simd::ALL {
        let imm = if op.shape().has_immediate() { (37 * dst.index()) as u8 } else { 0 };
        let (binary, unary) = (|b| Binary { op, dst, a, b, imm }, |src| Unary { op, dst, src, imm });
        let out = |to| Out { op, to, src: dst, imm };
        match op.shape() {
            Shape::Binary | Shape::Commutative | Shape::BinaryImm => all.extend(either.map(binary)),
            Shape::Merge => all.push(binary(memory)),
            Shape::Insert => all.extend(int_or_memory.map(binary)),
            Shape::Unary | Shape::UnaryImm => all.extend(either.map(unary)),
            Shape::Shift(_) => all.push(unary(other.into())),
            Shape::Signs => all.push(Unary { op, dst: int, src: dst.into(), imm }),
            Shape::Blend => all.extend(either.map(|then| Blend { op, dst, mask, then, otherwise: a })),
            Shape::Extract => all.extend(int_or_memory.map(out)),
            Shape::Narrow => all.extend(either.map(out)),
            Shape::Store => all.push(out(memory)),
        }
    }
    // A vector is copied by the instruction for floats, and the assembler has another way with this one.
    all.retain(|inst| !matches!(inst, Unary { op: Simd::Movups, src: Operand::Reg(_), .. }));
    for b in either {
        all.push(Test { a: dst, b });
        for (negated, precision) in
            [false, true].into_iter().flat_map(|n| [(n, Precision::Single), (n, Precision::Double)])
        {
            all.extend([(a, dst), (dst, a)].map(|(a, addend)| MulAdd { negated, precision, dst, a, b, addend }));
        }
    }
    all
}
