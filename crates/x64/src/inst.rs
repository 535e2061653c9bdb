//! The instructions.
//!
//! Before register allocation, a two-address instruction names its result separately from its first operand.
//! `tidy::expand` then adds any copy that is needed, and the encoder requires the two registers to be equal.
//!
//! The upper 32 bits of an i32's register are always zero, so it can serve as an index without extension.

use planish_ir::{Block, Trap};
use planish_mach::Reg;
pub use planish_mach::convention::{Area, CallOperands, Callee};

pub use crate::operand::{Base, Cond, Mem, Operand, Precision, Size, Target};
use crate::regs::{SCRATCH, r};
pub use crate::simd::{Shape, Simd};
pub use crate::vector::VectorInst;

/// The values are the opcode extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
}

/// The values are the opcode extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Shl = 4,
    Shr = 5,
    Sar = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Not,
    Neg,
    Bswap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bits {
    Lzcnt,
    Tzcnt,
    Popcnt,
    /// Clears the lowest bit that is set.
    Blsr,
    /// Keeps only that bit.
    Blsi,
}

/// The values are the opcodes. `Min` and `Max` give their second operand unless the first is strictly beyond it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatAlu {
    Add = 0x58,
    Mul = 0x59,
    Sub = 0x5c,
    Min = 0x5d,
    Div = 0x5e,
    Max = 0x5f,
}

/// The values are the opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatLogic {
    And = 0x54,
    /// It inverts its first operand.
    Andn = 0x55,
    Or = 0x56,
    Xor = 0x57,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatUnary {
    Sqrt,
    Nearest,
    Floor,
    Ceil,
    Trunc,
    /// From the other precision.
    Convert,
}

/// The values are the immediates of `vcmpss`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    Eq = 0,
    Lt = 1,
    Le = 2,
    Unord = 3,
    Neq = 4,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Inst {
    /// A copy or a load, of 32 or 64 bits.
    Move { size: Size, dst: Reg, src: Operand },
    /// Extends the low `from` of the source to `size`. If both are 32 bits, truncates an i64.
    Extend { signed: bool, from: Size, size: Size, dst: Reg, src: Operand },
    /// Zero-extends an i32. Emits nothing if `dst` and `src` get the same register.
    Widen { dst: Reg, src: Reg },
    /// `mov`, which keeps the flags.
    Constant { dst: Reg, bits: u64 },
    /// `xor`, which clobbers the flags.
    Zero(Reg),
    Store { size: Size, to: Mem, src: Operand },
    LoadSwapped { size: Size, dst: Reg, from: Mem },
    StoreSwapped { size: Size, to: Mem, src: Reg },
    Lea { size: Size, dst: Reg, address: Mem },
    Alu { op: Alu, size: Size, dst: Reg, a: Reg, b: Operand },
    /// Reads, changes and writes memory.
    Update { op: Alu, size: Size, at: Mem, src: Operand },
    Mul { size: Size, dst: Reg, a: Reg, b: Operand },
    MulImm { size: Size, dst: Reg, src: Operand, by: i32 },
    /// The high 64 bits of rdx times rax: in rdx if `signed`, and otherwise in rax.
    MulHigh { signed: bool, dst: Reg, a: Reg, b: Reg },
    /// Extends rax into rdx, and divides that by rcx.
    Divide { signed: bool, remainder: bool, size: Size, dst: Reg, a: Reg, b: Reg },
    Unary { op: Unary, size: Size, dst: Reg, src: Reg },
    Bits { op: Bits, size: Size, dst: Reg, src: Operand },
    AndNot { size: Size, dst: Reg, inverted: Reg, src: Operand },
    /// The count is above zero and below the size.
    Shift { op: Shift, size: Size, dst: Reg, src: Reg, count: u8 },
    ShiftBy { op: Shift, size: Size, dst: Reg, src: Operand, count: Reg },
    RotateRight { size: Size, dst: Reg, src: Operand, count: u8 },
    Compare { size: Size, a: Operand, b: Operand },
    Test { size: Size, a: Operand, b: Operand },
    /// Copies a bit to the carry flag. A register's count is taken modulo the size.
    BitTest { size: Size, src: Reg, bit: Operand },
    /// Sets the low byte of a register that holds zero.
    SetIf { cond: Cond, dst: Reg, zero: Reg },
    Select { cond: Cond, size: Size, dst: Reg, then: Operand, otherwise: Reg },

    /// A copy of the whole register, or a load that clears the rest of it.
    FloatMove { precision: Precision, dst: Reg, src: Operand },
    FloatStore { precision: Precision, to: Mem, src: Reg },
    FloatZero { precision: Precision, dst: Reg },
    FloatAlu { op: FloatAlu, precision: Precision, dst: Reg, a: Reg, b: Operand },
    FloatLogic { op: FloatLogic, precision: Precision, dst: Reg, a: Reg, b: Reg },
    /// The precision is the result's.
    FloatUnary { op: FloatUnary, precision: Precision, dst: Reg, src: Reg },
    /// All ones if the predicate holds, and otherwise zeros.
    FloatMask { predicate: Predicate, precision: Precision, dst: Reg, a: Reg, b: Operand },
    /// Chooses by the sign of the mask.
    Blend { precision: Precision, dst: Reg, mask: Reg, then: Reg, otherwise: Reg },
    /// Sets the flags as an unsigned comparison does. A NaN sets zero, parity and carry.
    FloatCompare { precision: Precision, a: Reg, b: Operand },
    /// A branch around a copy.
    FloatSelect { cond: Cond, precision: Precision, dst: Reg, then: Reg, otherwise: Reg },
    /// Truncates. What does not fit gives the least integer.
    ToInt { precision: Precision, size: Size, dst: Reg, src: Reg },
    /// The upper lanes are copied from `lanes`, so the instruction depends on that register.
    ToFloat { precision: Precision, size: Size, dst: Reg, lanes: Reg, src: Reg },
    FloatBits { precision: Precision, dst: Reg, src: Reg },
    FloatOfBits { precision: Precision, dst: Reg, src: Reg },
    Vector(VectorInst),
    /// These two move the MXCSR by way of the red zone.
    ReadFloatModes(Reg),
    WriteFloatModes(Reg),

    Call(Callee, Box<CallOperands>),
    /// Jumps to the trap's stub.
    Trap(Option<Cond>, Trap),
    Undefined,
    /// Jumps to `target`, which comes from the table: for each index, the distance to the edge that it names.
    Switch { index: Reg, number: u32, table: Vec<u32> },

    // Frame layout and block layout replace these five.
    Entry(Box<CallOperands>),
    Return(Box<CallOperands>),
    ReturnCall(Callee, Box<CallOperands>),
    Raise(Box<CallOperands>),
    /// Takes edge 0 if the condition holds, and otherwise edge 1.
    Branch(Cond),

    // The rest come only after allocation.
    Label(Block),
    /// Pads to a multiple of so many bytes.
    Align(u8),
    Jump(Option<Cond>, Block),
    /// See [`table_jump`].
    JumpTable { index: Reg, number: u32, targets: Vec<Block> },
    TailCall(Callee),
    Ret,
    Push(Operand),
    Pop(Operand),
    /// Lowers the stack pointer by so many pages, touching each. It destroys the scratch register.
    Probe(u32),
    /// `endbr64`: an indirect branch may arrive here. That of a jump table is exempt.
    LandingPad,
    Cpuid,
    Xgetbv,
}

/// The least size of a stack's guard.
pub const PAGE_BYTES: u32 = 4096;

impl Inst {
    /// `reg = reg op src`
    pub fn in_place(op: Alu, size: Size, reg: Reg, src: Operand) -> Inst {
        Inst::Alu { op, size, dst: reg, a: reg, b: src }
    }

    pub fn move_whole(dst: Reg, src: impl Into<Operand>) -> Inst {
        Inst::Move { size: Size::Qword, dst, src: src.into() }
    }

    pub fn test(size: Size, reg: Reg) -> Inst {
        Inst::Test { size, a: reg.into(), b: reg.into() }
    }

    /// The address that it accesses or computes.
    pub fn address_mut(&mut self) -> Option<&mut Mem> {
        let mut found = None;
        self.parts(|part| {
            if let crate::effects::Part::Address(mem) = part {
                found = Some(mem);
            }
        });
        found
    }
}

/// Holds the index of a jump through a table, and then its target.
pub const TABLE_INDEX: Reg = r(10);

/// What is laid out before an [`Inst::JumpTable`]. The isolation check knows the table only if these stay together.
pub fn table_jump(number: u32) -> [Inst; 3] {
    let (size, src) = (Size::Qword, Mem::indexed(SCRATCH, TABLE_INDEX, 2).into());
    [
        Inst::Lea { size, dst: SCRATCH, address: Mem::rip(Target::Table(number)) },
        Inst::Extend { signed: true, from: Size::Dword, size, dst: TABLE_INDEX, src },
        Inst::in_place(Alu::Add, size, TABLE_INDEX, SCRATCH.into()),
    ]
}
