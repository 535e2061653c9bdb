//! What functions are made of: the machine's instructions, and pseudo-instructions that stand for several until late.

use planish_ir::{Block, FuncId, Symbol, Trap};
pub use planish_mach::convention::{Area, CallOperands, Callee};
use planish_mach::{Class, Reg};
use smallvec::smallvec;

use crate::access::SharedAccess;
use crate::emit::size;
use crate::immediate::{self, Steps};
use crate::millicode::Millicode;
use crate::op::{Alu, Cond, FloatBinary, FloatUnary, Op, Test};
use crate::regs::{CONTEXT, SP, T1, ZERO};

/// One of the values that [`Inst::Select`] chooses between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arm {
    Reg(Reg),
    Imm(i16),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Inst {
    Op(Op),

    // `Inst::steps` gives the code for these.
    Constant { rd: Reg, value: i32 },
    /// A constant that only the test of a switch's range uses, so a jump straight to a case may skip it.
    TableLength { rd: Reg, value: i32 },
    FloatConstant { rd: Reg, bits: i32 },
    /// The context plus a constant.
    Anchor { rd: Reg, offset: i32 },
    /// Keeps so many low bits, by two shifts.
    ZeroExtend { rd: Reg, rs: Reg, bits: u8 },
    /// A branch round a move.
    Select { class: Class, test: Test, rd: Reg, then: Arm, otherwise: Arm },
    /// Adds to the stack pointer.
    MoveStack(i32),

    // The assembler chooses the code for these.
    Locate { rd: Reg, symbol: Symbol, addend: i32 },
    /// Traps if `rs + offset` is more than `beyond` above the limit register, or with no `beyond` if it is negative. Only
    /// if `rs` itself is above that register does it take this test, in a cold stub.
    Check { rs: Reg, offset: u16, beyond: Option<u32> },
    Label(Block),
    Jump(Block),
    JumpIf(Test, Block),
    JumpTable { index: Reg, targets: Vec<Block> },
    Trap(Option<Test>, Trap),
    Call(Callee, Box<CallOperands>),
    Millicode(Millicode, Box<CallOperands>),
    /// A call of code that `outline` has shared, with the return address in t0.
    Outlined(FuncId),
    /// A jump to another function.
    TailCall(Callee),
    /// A jump to the return address in this register.
    Ret(Reg),
    /// A return that gives a pointer. It names its block so that it is never shared, since the isolation check cannot
    /// join pointers into different areas.
    RetPointer(Block),

    // These are gone before assembly.
    /// A load, a store or an addition whose offset counts from the start of the area, and whose base is sp.
    Framed(Area, Op),
    Access(Box<SharedAccess>, Box<CallOperands>),
    Entry(Box<CallOperands>),
    Return(Box<CallOperands>),
    ReturnCall(Callee, Box<CallOperands>),
    Raise(Box<CallOperands>),
    Branch(Test),
    Switch { index: Reg, table: Vec<u32> },
}

impl From<Op> for Inst {
    fn from(op: Op) -> Inst {
        Inst::Op(op)
    }
}

pub fn copy(class: Class, rd: Reg, rs: Reg) -> Op {
    match class {
        Class::Int => Op::mv(rd, rs),
        _ => Op::FloatBinary { op: FloatBinary::Sgnj, rd, rs1: rs, rs2: rs },
    }
}

impl Inst {
    /// The machine's instructions for one that refers to nothing outside itself. Registers must be allocated.
    pub fn steps(&self) -> Option<Steps> {
        Some(match *self {
            Inst::Op(op) => smallvec![op],
            Inst::Constant { rd, value } | Inst::TableLength { rd, value } => immediate::constant(rd, value),
            Inst::FloatConstant { rd, bits } => {
                let (mut steps, rs) =
                    if bits == 0 { (Steps::new(), ZERO) } else { (immediate::constant(T1, bits), T1) };
                steps.push(Op::FloatUnary { op: FloatUnary::FromBits, rd, rs });
                steps
            }
            Inst::Anchor { rd, offset } => immediate::add(rd, CONTEXT, offset),
            Inst::ZeroExtend { rd, rs, bits } => {
                let count = 32 - i32::from(bits);
                smallvec![Op::imm(Alu::Sll, rd, rs, count), Op::imm(Alu::Srl, rd, rd, count)]
            }
            Inst::Select { class, test, rd, then, otherwise } => select(class, test, rd, then, otherwise),
            Inst::MoveStack(bytes) => immediate::add(SP, SP, bytes),
            Inst::Call(Callee::Indirect(base), _) => smallvec![Op::Jalr { rd: crate::regs::RA, base, offset: 0 }],
            Inst::TailCall(Callee::Indirect(base)) | Inst::Ret(base) => smallvec![Op::jr(base)],
            Inst::RetPointer(_) => smallvec![Op::jr(crate::regs::RA)],
            _ => return None,
        })
    }
}

fn select(class: Class, test: Test, rd: Reg, then: Arm, otherwise: Arm) -> Steps {
    let set = |rd, arm| match arm {
        Arm::Reg(rs) => copy(class, rd, rs),
        Arm::Imm(imm) => Op::li(rd, imm.into()),
    };
    let unless = |test: Test, op: Op| {
        let is_short = size(Op::Branch { test, distance: 4 }) == 2;
        [Op::Branch { test, distance: (size(op) + if is_short { 2 } else { 4 }) as i32 }, op]
    };
    if then == Arm::Reg(rd) {
        return unless(test, set(rd, otherwise))[..].into();
    }
    if otherwise == Arm::Reg(rd) {
        return unless(test.inverse(), set(rd, then))[..].into();
    }
    let (then, otherwise) = (set(rd, then), set(rd, otherwise));
    if rd != test.rs1 && rd != test.rs2 {
        return [otherwise].into_iter().chain(unless(test.inverse(), then)).collect();
    }
    let (test, jump) = (test.inverse(), Op::Jal { rd: ZERO, distance: 2 + size(otherwise) as i32 });
    let distance = (size(Op::Branch { test, distance: 4 }) + size(then) + size(jump)) as i32;
    smallvec![Op::Branch { test, distance }, then, jump, otherwise]
}

/// The test that an i32 is not zero.
pub fn is_set(rs: Reg) -> Test {
    Test::new(Cond::Ne, rs, ZERO)
}
