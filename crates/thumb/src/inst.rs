//! The instructions. The same type holds them before and after register allocation.

use planish_ir::{Block, FuncId, Symbol, Trap};
pub use planish_mach::convention::{Area, CallOperands, Callee};
use planish_mach::{At, Reg, RegSet};

pub use crate::fuel::FuelOp;

/// A condition on the flags, numbered as in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Eq,
    Ne,
    Hs,
    Lo,
    Mi,
    Pl,
    Vs,
    Vc,
    Hi,
    Ls,
    Ge,
    Lt,
    Gt,
    Le,
}

impl Cond {
    pub const ALL: [Cond; 14] = {
        use Cond::*;
        [Eq, Ne, Hs, Lo, Mi, Pl, Vs, Vc, Hi, Ls, Ge, Lt, Gt, Le]
    };

    pub fn inverse(self) -> Cond {
        Cond::ALL[self as usize ^ 1]
    }
}

/// What an instruction that has a flag-setting form must do to the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flags {
    Keep,
    Set,
    /// The flags are dead, so the shortest encoding is allowed. In an `it` block this means `Keep`.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
}

/// The flexible second operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A modified immediate. Unless flags must be set, `add` and `sub` also take 12 bits, and `mov` 16.
    Imm(u32),
    Reg(Reg),
    /// By 1 to 31.
    Shifted(Reg, Shift, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alu {
    And,
    Bic,
    Orr,
    Orn,
    Eor,
    Add,
    Adc,
    Sub,
    Sbc,
    Rsb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Cmp,
    Cmn,
    Tst,
    Teq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Clz,
    Rbit,
    Rev,
    Rev16,
    Sxtb16,
    /// `sxtb16` of the register rotated right by 8.
    Sxtb16Odd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Sdiv,
    Udiv,
    Smulbb,
    Smuad,
    Smuadx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MulAdd {
    Mla,
    Mls,
    Smlabb,
    Smlad,
    Smladx,
}

/// The width of an access or of an extension. Stores take the unsigned ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    U8,
    S8,
    U16,
    S16,
    Word,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// From -255 to 4095; for floats and pairs, a multiple of 4 from -1020 to 1020.
    Offset(Reg, i32),
    /// A base plus an index shifted left by 0 to 3. Not for floats or pairs, nor are the next two.
    Indexed(Reg, Reg, u8),
    /// Accesses `base + step`, and leaves that in `updated`, which is tied to `base`. From -255 to 255.
    PreStep { base: Reg, updated: Reg, step: i32 },
    /// Accesses `base`, and leaves `base + step` in `updated`.
    PostStep { base: Reg, updated: Reg, step: i32 },
    /// Frame layout replaces it.
    Stack(Area, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatUnary {
    Mov,
    Abs,
    Neg,
    Sqrt,
    /// `vrintp`. The roundings need FPv5, and take no condition.
    Ceil,
    /// `vrintm`
    Floor,
    /// `vrintz`
    Trunc,
    /// `vrintn`
    Nearest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatBinary {
    Add,
    Sub,
    Mul,
    Div,
}

/// A `vcvt` between a float of the instruction's precision and something in a single register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// Rounds toward zero and saturates.
    ToSigned,
    ToUnsigned,
    FromSigned,
    FromUnsigned,
    /// From single to double.
    Widen,
    Narrow,
    /// `vcvtb`, between an f32 and an f16 in the low 16 bits of a single. `ToF16` keeps the upper 16 bits.
    ToF16,
    FromF16,
}

/// Registers are named as in the Arm manuals. An operand called `tied` is the old value of the destination:
/// after allocation it is the same register.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Op {
    /// `add` and `sub` may have sp as `rn`, and then as `rd` too.
    Alu { op: Alu, flags: Flags, rd: Reg, rn: Reg, src: Operand },
    /// A plain register may be sp, on either side.
    Mov { flags: Flags, rd: Reg, src: Operand },
    Mvn { flags: Flags, rd: Reg, src: Operand },
    Movt { rd: Reg, tied: Reg, imm: u16 },
    ShiftBy { shift: Shift, flags: Flags, rd: Reg, rn: Reg, rm: Reg },
    /// `cmp` with a plain register may have sp as `rn`.
    Test { op: Test, rn: Reg, src: Operand },
    /// `flags` is never `Set`.
    Mul { flags: Flags, rd: Reg, rn: Reg, rm: Reg },
    MulAdd { op: MulAdd, rd: Reg, rn: Reg, rm: Reg, ra: Reg },
    /// `smull` and `umull`; with `tied`, `smlal` and `umlal`.
    MulLong { signed: bool, lo: Reg, hi: Reg, rn: Reg, rm: Reg, tied: Option<(Reg, Reg)> },
    /// `smlald`, or `smlaldx` if `crossed`.
    DotLong { crossed: bool, lo: Reg, hi: Reg, rn: Reg, rm: Reg, tied: (Reg, Reg) },
    Umaal { lo: Reg, hi: Reg, rn: Reg, rm: Reg, tied: (Reg, Reg) },
    Unary { op: Unary, rd: Reg, rm: Reg },
    Binary { op: Binary, rd: Reg, rn: Reg, rm: Reg },
    /// `sxtb`, `uxth` and so on, of `rm` rotated right by 0, 8, 16 or 24; with `add`, `sxtab` and so on.
    Extend { width: Width, rd: Reg, rm: Reg, rotate: u8, add: Option<Reg> },
    /// `sbfx` and `ubfx`
    Extract { signed: bool, rd: Reg, rn: Reg, lsb: u8, width: u8 },
    /// `bfi`; without `rn`, `bfc`.
    Insert { rd: Reg, tied: Reg, rn: Option<Reg>, lsb: u8, width: u8 },
    /// `ssat` and `usat`
    Saturate { signed: bool, rd: Reg, rn: Reg, bits: u8 },
    Load { width: Width, rt: Reg, address: Address },
    Store { width: Width, rt: Reg, address: Address },
    /// `ldrd`
    LoadPair { rt: Reg, rt2: Reg, address: Address },
    StorePair { rt: Reg, rt2: Reg, address: Address },
    /// Core registers, or consecutive doubles given as both of their singles.
    Push(RegSet),
    Pop(RegSet),

    FloatUnary { op: FloatUnary, precision: Precision, rd: Reg, rm: Reg },
    FloatBinary { op: FloatBinary, precision: Precision, rd: Reg, rn: Reg, rm: Reg },
    /// `vmov` of a float that has an 8-bit encoding.
    FloatImm { precision: Precision, rd: Reg, bits: u64 },
    /// `vcmp`; without `rm`, against zero.
    FloatCompare { precision: Precision, rn: Reg, rm: Option<Reg> },
    /// `vmrs APSR_nzcv, fpscr`
    FloatFlags,
    /// `vmrs` and `vmsr`, of the FPSCR.
    ReadFloatModes(Reg),
    WriteFloatModes(Reg),
    Convert { op: Conversion, precision: Precision, rd: Reg, rm: Reg },
    /// `vmov` between a core register and a single, in either direction.
    Transfer { rd: Reg, rm: Reg },
    ToDouble { rd: Reg, lo: Reg, hi: Reg },
    FromDouble { lo: Reg, hi: Reg, rm: Reg },
    FloatLoad { precision: Precision, rt: Reg, address: Address },
    FloatStore { precision: Precision, rt: Reg, address: Address },

    Call(Callee, Box<CallOperands>),
    /// `bx`
    JumpTo(Reg),
    /// `udf`
    Undefined,

    // The assembler chooses the code for these from the distances involved. Of them, only the loads of
    // literals and `TailCall` may carry a condition of an `it` block.
    /// Loads a core register or a single from a literal pool.
    Literal { rd: Reg, bits: u32 },
    DoubleLiteral { rd: Reg, bits: u64 },
    /// The address of a symbol plus an offset, with the Thumb bit if it is code. It keeps the flags.
    Address { rd: Reg, symbol: Symbol, offset: u32 },
    Label(Block),
    Jump(Block),
    JumpIf(Cond, Block),
    /// `cbz` or `cbnz` where those reach, and otherwise a comparison: the flags are lost.
    JumpIfZero { zero: bool, rn: Reg, to: Block },
    /// `tbb` or `tbh`. The index is in range, and is kept, as are the flags.
    JumpTable { index: Reg, targets: Vec<Block> },
    /// `b` to another function.
    TailCall(FuncId),
    /// A narrow `b` to a local function, which must lie in reach.
    NearJump(FuncId),
    /// A branch to the trap's stub, if there is no condition or it holds.
    Trap(Option<Cond>, Trap),

    // None of these reaches the assembler.
    /// Defines the parameters that arrive in registers.
    Entry(Box<CallOperands>),
    /// Frame layout turns it into the epilogue.
    Return(Box<CallOperands>),
    /// Frame layout turns it into the epilogue, with a branch to the callee in place of the return.
    ReturnCall(Callee, Box<CallOperands>),
    /// Traps with the code in r0.
    Raise(Box<CallOperands>),
    /// Ends a block: edge 0 if the condition holds, and otherwise edge 1.
    Branch(Cond),
    /// Ends a block: the edge that the table names at `index`, which is in range.
    Switch { index: Reg, table: Vec<u32> },
    /// Moves under opposite conditions. An immediate is anything that one `mov` or `mvn` makes.
    Select { cond: Cond, rd: Reg, then: Operand, otherwise: Operand },
    FloatSelect { cond: Cond, precision: Precision, rd: Reg, then: Reg, otherwise: Reg },
    /// Materializes a constant in a core register, for size or for speed as the options say.
    Constant { rd: Reg, bits: u32 },
    /// The context plus any offset.
    Anchor { rd: Reg, offset: u32 },
    StackAddress { rd: Reg, area: Area, offset: u32 },
    /// Traps as out of bounds if `rn + offset` is above `limit`, and no one comparison can tell. The flags are lost.
    /// `free` are registers that it may destroy, and `hot` says that speed matters more than size.
    Check { rn: Reg, offset: u16, limit: u32, free: RegSet, hot: bool },
    Fuel(FuelOp),
    /// Joins two singles into the double register that the C convention passes them in.
    JoinSingles { rd: Reg, tied: Reg, high: Reg },
    SplitDouble { rd: Reg, rm: Reg, high: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub op: Op,
    /// The assembler gathers instructions that have a condition into `it` blocks.
    pub when: Option<Cond>,
}

impl From<Op> for Inst {
    fn from(op: Op) -> Inst {
        Inst { op, when: None }
    }
}

impl From<Op> for At<Inst> {
    fn from(op: Op) -> At<Inst> {
        Inst::from(op).into()
    }
}

/// The 12-bit encoding of `value` as a modified immediate, if it has one.
pub fn modified_immediate(value: u32) -> Option<u16> {
    let (byte, second) = (value & 0xff, value >> 8 & 0xff);
    let encoding = if value == byte {
        byte
    } else if value == byte * 0x0001_0001 {
        0x100 | byte
    } else if value == second * 0x0100_0100 {
        0x200 | second
    } else if value == byte * 0x0101_0101 {
        0x300 | byte
    } else {
        let rotation = value.leading_zeros() + 8;
        let unrotated = value.rotate_left(rotation);
        (unrotated <= 0xff).then_some(rotation << 7 | unrotated & 0x7f)?
    };
    Some(encoding as u16)
}

/// The 8-bit encoding of a float for [`Op::FloatImm`], if it has one: ±(16 to 31)/16 × 2^(-3 to 4).
pub fn float_immediate(precision: Precision, bits: u64) -> Option<u8> {
    let (fraction_bits, exponent_bits) = match precision {
        Precision::Single => (23, 8),
        Precision::Double => (52, 11),
    };
    let exponent = (bits >> fraction_bits & ((1 << exponent_bits) - 1)) as i32 - ((1 << (exponent_bits - 1)) - 1);
    let fits = bits.trailing_zeros() >= fraction_bits - 4 && (-3..=4).contains(&exponent);
    let sign = bits >> (fraction_bits + exponent_bits) & 1;
    fits.then_some((sign << 7 | bits >> (fraction_bits - 4) & 0x7f) as u8)
}
