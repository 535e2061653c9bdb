//! The instructions, and the few pseudo-instructions that stand for several until late.

use planish_ir::{Block, FuncId, Landmark, Symbol, Trap, Type};
pub use planish_mach::convention::{Area, CallOperands};
use planish_mach::{Class, Reg};

use crate::neon::{LaneTransfer, Neon};
pub use crate::opcodes::*;
use crate::regs::ZR;

/// The width of an operation: 32 or 64 bits, of an integer or of a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    W,
    X,
}

impl Size {
    pub fn of(ty: Type) -> Size {
        if ty.bits() == 64 { Size::X } else { Size::W }
    }

    pub fn bits(self) -> u8 {
        if self == Size::X { 64 } else { 32 }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }
}

/// The part of a register that an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegView {
    Int(Size),
    Float(Size),
    /// An X register of which only the low 32 bits affect the result.
    Low32,
    /// The lowest 8 and 16 bits of a float register, and all 128.
    Byte,
    Half,
    Vector,
}

impl RegView {
    pub fn of(ty: Type) -> RegView {
        match ty {
            Type::V128 => RegView::Vector,
            Type::F32 | Type::F64 => RegView::Float(Size::of(ty)),
            Type::I32 | Type::I64 | Type::Void => RegView::Int(Size::of(ty)),
        }
    }

    pub fn class(self) -> Class {
        match self {
            RegView::Int(_) | RegView::Low32 => Class::Int,
            RegView::Byte | RegView::Half | RegView::Float(Size::W) => Class::Single,
            RegView::Vector => Class::Vector,
            RegView::Float(Size::X) => Class::Double,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Imm(u64),
    Shifted(Reg, Shift, u8),
    /// Extended, and then shifted left by up to 4.
    Extended(Reg, Extend, u8),
}

impl Operand {
    pub fn reg(reg: Reg) -> Operand {
        Operand::Shifted(reg, Shift::Lsl, 0)
    }
}

/// What a load or a store moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    U8,
    U16,
    S8(Size),
    S16(Size),
    S32,
    Int(Size),
    /// This and the next three access a float register. A load clears the rest of the register.
    Byte,
    Half,
    Float(Size),
    Vector,
}

impl Width {
    /// The width of a whole register of the class.
    pub fn of(class: Class) -> Width {
        match class {
            Class::Int => Width::Int(Size::X),
            Class::Single => Width::Float(Size::W),
            Class::Double => Width::Float(Size::X),
            Class::Vector => Width::Vector,
        }
    }

    pub fn bytes(self) -> i32 {
        match self {
            Width::U8 | Width::S8(_) | Width::Byte => 1,
            Width::U16 | Width::S16(_) | Width::Half => 2,
            Width::Vector => 16,
            Width::S32 => 4,
            Width::Int(size) | Width::Float(size) => i32::from(size.bits() / 8),
        }
    }

    pub fn view(self) -> RegView {
        match self {
            Width::U8 | Width::U16 => RegView::Int(Size::W),
            Width::S32 => RegView::Int(Size::X),
            Width::S8(size) | Width::S16(size) | Width::Int(size) => RegView::Int(size),
            Width::Byte => RegView::Byte,
            Width::Half => RegView::Half,
            Width::Float(size) => RegView::Float(size),
            Width::Vector => RegView::Vector,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Offset(Reg, i32),
    /// `scaled` multiplies the extended index by the access's size.
    Indexed {
        base: Reg,
        index: Reg,
        extend: Extend,
        scaled: bool,
    },
    /// Pre-indexed: lowers sp by this many bytes, and then accesses it.
    Push(u32),
    /// Post-indexed: accesses sp, and then raises it by this many bytes.
    Pop(u32),
    /// Frame layout replaces this with an offset from sp.
    Stack(Area, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Load,
    Store,
}

/// A load or a store of one register, or of two at neighbouring addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub direction: Direction,
    pub width: Width,
    pub rt: Reg,
    pub second: Option<Reg>,
    pub address: Address,
    /// Whether it may fault, and so trap.
    pub guarded: bool,
}

/// The condition of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Flags(Cond),
    Zero { size: Size, rn: Reg, is_zero: bool },
    Bit { size: Size, rn: Reg, bit: u8, is_zero: bool },
}

impl Test {
    pub fn inverse(mut self) -> Test {
        match &mut self {
            Test::Flags(cond) => *cond = cond.inverse(),
            Test::Zero { is_zero, .. } | Test::Bit { is_zero, .. } => *is_zero = !*is_zero,
        }
        self
    }
}

/// Something whose address only the layout of the object settles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Symbol(Symbol),
    Landmark(Landmark),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Inst {
    Alu { op: Alu, size: Size, rd: Reg, rn: Reg, src: Operand },
    Binary { op: Binary, size: Size, rd: Reg, rn: Reg, rm: Reg },
    Unary { op: Unary, size: Size, rd: Reg, rn: Reg },
    Multiply { op: Multiply, size: Size, rd: Reg, rn: Reg, rm: Reg, ra: Reg },
    /// `sbfm` or `ubfm`: the bits of `rn` up to `top`, rotated right.
    Field { signed: bool, size: Size, rd: Reg, rn: Reg, rotate: u8, top: u8 },
    /// `bfi`
    Insert { size: Size, rd: Reg, tied: Reg, rn: Reg, lsb: u8, bits: u8 },
    /// `extr`: the bits of `rn` and `rm` together, from `lsb` up.
    Extract { size: Size, rd: Reg, rn: Reg, rm: Reg, lsb: u8 },
    Choose { op: Choice, size: Size, cond: Cond, rd: Reg, rn: Reg, rm: Reg },
    /// `ccmp`, or `ccmn` if `negated`.
    CompareIf { negated: bool, size: Size, rn: Reg, src: Operand, otherwise: u8, cond: Cond },
    Wide { op: Wide, size: Size, rd: Reg, imm: u16, shift: u8 },
    FloatBinary { op: FloatBinary, size: Size, rd: Reg, rn: Reg, rm: Reg },
    FloatUnary { op: FloatUnary, size: Size, rd: Reg, rn: Reg },
    /// `fcvt`, from the other size.
    Resize { to: Size, rd: Reg, rn: Reg },
    Convert { op: Convert, int: Size, float: Size, rd: Reg, rn: Reg },
    Bytes { op: Bytes, rd: Reg, rn: Reg },
    /// Without `rm`, compares with zero.
    FloatCompare { size: Size, rn: Reg, rm: Option<Reg> },
    FloatChoose { size: Size, cond: Cond, rd: Reg, rn: Reg, rm: Reg },
    /// Zero, or one of the 256 values that `fmov` holds.
    FloatImm { size: Size, rd: Reg, bits: u64 },
    Neon(Neon),
    /// `movi`, `mvni` or `fmov`: `bits` in the low 64 bits. The high 64 get the same if `both`, and otherwise zero.
    VectorImm { rd: Reg, bits: u64, both: bool },
    Transfer(Transfer),
    LaneTransfer(LaneTransfer),
    /// Without a function, it calls the address in the link register.
    Call(Option<FuncId>, Box<CallOperands>),
    Ret,
    /// `br`, to another function.
    TailCallTo(Reg),
    Undefined,
    /// `bti`: an indirect call, or an indirect jump, may arrive here.
    LandingPad { calls: bool, jumps: bool },
    /// `mrs` and `msr` of the FPCR, whose upper 32 bits are reserved.
    ReadFloatModes(Reg),
    WriteFloatModes(Reg),

    // The assembler chooses the code for these.
    /// A load from the function's pool, or moves if that is out of reach.
    Literal { view: RegView, rd: Reg, bits: u64 },
    VectorLiteral { rd: Reg, bytes: [u8; 16] },
    /// `adrp` and `add`
    Locate { rd: Reg, place: Place },
    Label(Block),
    Jump(Block),
    JumpIf(Test, Block),
    JumpTable { index: Reg, targets: Vec<Block> },
    Trap(Option<Test>, Trap),
    TailCall(FuncId),
    /// Allocates this many pages of [`PROBE_BYTES`] on the stack, and touches each page.
    Probe(u32),

    // These are gone before assembly.
    Constant { rd: Reg, bits: u64 },
    /// A reserved register plus a constant.
    Anchor { rd: Reg, base: Reg, offset: i64 },
    StackAddress { rd: Reg, area: Area, offset: u32 },
    /// Becomes `bsl`, `bit` or `bif`, depending on which operand shares the result's register.
    Blend {
        rd: Reg,
        mask: Reg,
        ones: Reg,
        zeros: Reg,
        /// Whether the mask is likely to be needed again.
        mask_lasts: bool,
    },
    Entry(Box<CallOperands>),
    Return(Box<CallOperands>),
    /// Runs the epilogue and jumps to the function, or else to the address in [`crate::regs::TAIL_TARGET`].
    ReturnCall(Option<FuncId>, Box<CallOperands>),
    Raise(Box<CallOperands>),
    Branch(Test),
    Switch { index: Reg, table: Vec<u32> },
}

/// The smallest guard that a stack may have below it.
pub const PROBE_BYTES: u32 = 4096;

impl Inst {
    pub fn alu(op: Alu, size: Size, rd: Reg, rn: Reg, src: Operand) -> Inst {
        Inst::Alu { op, size, rd, rn, src }
    }

    /// Neither register may be sp.
    pub fn mov(size: Size, rd: Reg, rm: Reg) -> Inst {
        Inst::alu(Alu::Orr, size, rd, ZR, Operand::reg(rm))
    }

    /// A transfer of one register that cannot fault.
    pub fn transfer(direction: Direction, width: Width, rt: Reg, address: Address) -> Inst {
        Inst::Transfer(Transfer { direction, width, rt, second: None, address, guarded: false })
    }
}
