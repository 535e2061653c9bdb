//! Every form of instruction against llvm-mc: the same text must give the same bytes, compressed and not.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSection};
use planish_riscv::emit::{compress, encode};
use planish_riscv::op::{Alu, Cond, FloatBinary, FloatUnary, Op, Test, Width};
use planish_riscv::regs::{ZERO, f, x};

/// Each side of each limit that a compressed form has, and each bit of a register's number.
const REGISTERS: [u8; 10] = [0, 1, 2, 4, 7, 8, 10, 15, 16, 31];

/// Each power of two, its neighbours, and their negatives.
fn numbers(bits: u32) -> Vec<i32> {
    let near = (0..=bits).flat_map(|bit| [-4, -2, -1, 0, 1].map(|more| (1i32 << bit) + more));
    let mut all = Vec::from_iter(near.flat_map(|it| [it, -it]).chain([496, 0x154, 0x2aa]));
    all.sort_unstable();
    all.dedup();
    all
}

fn every_form() -> Vec<Op> {
    use Alu::*;
    let (mut ops, bank) = (vec![Op::Unimp], |is_float, number| if is_float { f(number) } else { x(number) });
    let alu = [Add, Sub, Sll, Slt, Sltu, Xor, Srl, Sra, Or, And, Mul, Mulh, Mulhu, Div, Divu, Rem, Remu];
    for (a, b) in REGISTERS.into_iter().flat_map(|a| REGISTERS.map(|b| (a, b))) {
        for c in REGISTERS {
            use FloatBinary::*;
            ops.extend(alu.map(|op| Op::reg(op, x(a), x(b), x(c))));
            let binary = |op: FloatBinary| Op::FloatBinary { op, rd: bank(op.gives_float(), a), rs1: f(b), rs2: f(c) };
            ops.extend([Add, Sub, Mul, Div, Sgnj, Sgnjn, Sgnjx, Eq, Lt, Le].map(binary));
        }
        use FloatUnary::*;
        let unary =
            |op: FloatUnary| Op::FloatUnary { op, rd: bank(op.gives_float(), a), rs: bank(op.takes_float(), b) };
        ops.extend([Sqrt, ToSigned, ToUnsigned, FromSigned, FromUnsigned, ToBits, FromBits].map(unary));
        for offset in numbers(12) {
            ops.extend(alu.map(|op| Op::imm(op, x(a), x(b), offset)));
            for width in [Width::I8, Width::I16, Width::Word, Width::U8, Width::U16, Width::Float] {
                let (reg, base) = (bank(width == Width::Float, a), x(b));
                ops.extend([Op::Load { width, rd: reg, base, offset }, Op::Store { width, rs: reg, base, offset }]);
            }
            let branch = |cond| Op::Branch { test: Test::new(cond, x(a), x(b)), distance: offset };
            ops.extend([Cond::Eq, Cond::Ne, Cond::Lt, Cond::Ge, Cond::Ltu, Cond::Geu].map(branch));
            ops.push(Op::Jalr { rd: x(a), base: x(b), offset });
        }
    }
    for (rd, number) in numbers(20).into_iter().flat_map(|number| REGISTERS.map(|rd| (x(rd), number))) {
        let upper = number << 12;
        ops.extend([Op::Lui { rd, upper }, Op::Auipc { rd, upper }, Op::Jal { rd, distance: number }]);
    }
    ops.retain(|&op| encode(op).is_ok());
    ops
}

fn assert_same(features: &str, ops: &[Op], bytes_of: impl Fn(Op) -> Vec<u8>) {
    // llvm-mc compresses a branch only if its distance is a plain number.
    let (folder, line) = (tempfile::tempdir().unwrap(), |op| format!("{op}\n").replace(". + ", ""));
    fs::write(folder.path().join("all.s"), String::from_iter(ops.iter().map(line))).unwrap();
    let arguments = ["-triple=riscv32", &format!("-mattr={features}"), "-filetype=obj", "all.s", "-o", "all.o"];
    let output = Command::new("llvm-mc-19").args(arguments).current_dir(&folder).output().expect("./test installs it");
    assert!(output.status.success(), "{:.2000}", String::from_utf8_lossy(&output.stderr));
    let object = fs::read(folder.path().join("all.o")).unwrap();
    let mut text = object::File::parse(&*object).unwrap().section_by_name(".text").unwrap().data().unwrap();
    let mut wrong = Vec::new();
    for &op in ops {
        let theirs = text.split_off(..if text[0] & 3 == 3 { 4 } else { 2 }).unwrap();
        if bytes_of(op) != theirs {
            wrong.push(format!("{op}: {:02x?}, not {theirs:02x?}", bytes_of(op)));
        }
    }
    assert!(wrong.is_empty() && text.is_empty(), "{} differ: {:#?}", wrong.len(), &wrong[..wrong.len().min(20)]);
}

fn whole(op: Op) -> Vec<u8> {
    encode(op).unwrap().to_le_bytes().into()
}

#[test]
fn full_forms_are_those_of_llvm() {
    let ops = every_form();
    assert!(ops.len() > 150_000, "{}", ops.len());
    assert_same("+m,+f", &ops, whole);
}

#[test]
fn compressed_forms_are_those_of_llvm() {
    let mut ops = every_form();
    // The first are hints. llvm-mc swaps the operands of the others, and the encoder does not.
    ops.retain(|op| !matches!(op, Op::Imm { rd: ZERO, .. } | Op::Branch { test: Test { rs1: ZERO, .. }, .. }));
    assert_same("+m,+f,+c", &ops, |op| compress(op).map_or_else(|| whole(op), |bits| bits.to_le_bytes().into()));
}

#[test]
fn what_does_not_fit_is_refused() {
    let (rd, test) = (x(10), Test::new(Cond::Eq, x(10), ZERO));
    let refused = [
        Op::li(rd, 2048),
        Op::li(rd, -2049),
        Op::li(f(1), 0),
        Op::imm(Alu::Sll, rd, rd, 32),
        Op::imm(Alu::Mul, rd, rd, 2),
        Op::Lui { rd, upper: 1 },
        Op::Branch { test, distance: 4096 },
        Op::Branch { test, distance: 3 },
        Op::Jal { rd, distance: 1 << 20 },
        Op::Store { width: Width::U8, rs: rd, base: rd, offset: 0 },
    ];
    refused.iter().for_each(|&op| assert!(encode(op).is_err(), "{op}"));
}
