//! The routine that tells whether the processor is of level x86-64-v3. It runs on any x86-64.

use cranelift_entity::EntityRef;
use planish_ir::Block;
use planish_mach::Reg;

use crate::inst::{Alu, Cond, Inst, Operand, Size, Unary};
use crate::regs::{RAX, RBX, RCX, RSI};

/// Its return address and one saved register.
pub const STACK_BYTES: u32 = 16;

/// The levels are those of the System V psABI. In ecx of leaf 1: SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2,
/// MOVBE, POPCNT, OSXSAVE, AVX and F16C.
const BASIC: &[u32] = &[0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29];
/// In ebx of leaf 7: BMI1, AVX2 and BMI2.
const STRUCTURED: &[u32] = &[3, 5, 8];
/// In ecx of leaf 0x8000_0001: LAHF and LZCNT.
const EXTENDED: &[u32] = &[0, 5];
/// In XCR0: the system saves the SSE and AVX registers.
const SAVED_STATE: &[u32] = &[1, 2];

pub fn test_code() -> Vec<Inst> {
    let (size, done) = (Size::Dword, Block::new(0));
    let leaf = |bits| [Inst::Constant { dst: RAX, bits }, Inst::Zero(RCX), Inst::Cpuid];
    let require = |reg: Reg, bits: &[u32]| {
        let mask = Operand::Imm(bits.iter().map(|bit| 1 << bit).sum());
        let invert = Inst::Unary { op: Unary::Not, size, dst: reg, src: reg };
        [invert, Inst::Test { size, a: reg.into(), b: mask }, Inst::Jump(Some(Cond::Ne), done)]
    };
    let mut insts = vec![Inst::Push(RBX.into()), Inst::Zero(RSI)];
    insts.extend(leaf(0));
    insts.extend([Inst::Compare { size, a: RAX.into(), b: Operand::Imm(7) }, Inst::Jump(Some(Cond::B), done)]);
    // Every x86-64 has the extended leaf, which reports long mode.
    for (number, reg, bits) in [(1, RCX, BASIC), (7, RBX, STRUCTURED), (0x8000_0001, RCX, EXTENDED)] {
        insts.extend(leaf(number).into_iter().chain(require(reg, bits)));
    }
    insts.extend([Inst::Zero(RCX), Inst::Xgetbv].into_iter().chain(require(RAX, SAVED_STATE)));
    insts.extend([Inst::in_place(Alu::Or, size, RSI, Operand::Imm(1)), Inst::Label(done)]);
    insts.extend([Inst::Move { size, dst: RAX, src: RSI.into() }, Inst::Pop(RBX.into()), Inst::Ret]);
    insts
}
