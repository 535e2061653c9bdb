//! The integer instructions of Armv7-M: their encodings and what they do. Nothing is shared with the compiler's
//! encoder, and `tests.rs` holds both to QEMU.

mod execute;
mod narrow;
mod wide;

pub use execute::{Bus, Cpu, Effect, holds_of};

/// r0 to r15, and then s0 to s31.
pub type Register = usize;

pub const SP: Register = 13;
pub const LR: Register = 14;
pub const PC: Register = 15;
pub const FIRST_SINGLE: Register = 16;
pub const REGISTERS: usize = 48;

/// The condition that always holds.
pub const ALWAYS: u32 = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
    Arithmetic,
    Rotate,
}

const SHIFTS: [Shift; 4] = [Shift::Left, Shift::Right, Shift::Arithmetic, Shift::Rotate];

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Number(u32),
    /// Its top bit is the shifter's carry.
    RotatedNumber(u32),
    Shifted(Register, Shift, u32),
    ShiftedBy(Register, Shift, Register),
    ThroughCarry(Register),
}

impl Operand {
    fn register(register: Register) -> Operand {
        Operand::Shifted(register, Shift::Left, 0)
    }

    /// A register under a shift as it is encoded.
    fn shifted(register: Register, kind: u32, count: u32) -> Operand {
        match (SHIFTS[kind as usize], count) {
            (Shift::Rotate, 0) => Operand::ThroughCarry(register),
            (shift @ (Shift::Right | Shift::Arithmetic), 0) => Operand::Shifted(register, shift, 32),
            (shift, _) => Operand::Shifted(register, shift, count),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    And,
    AndNot,
    Or,
    OrNot,
    Xor,
    Move,
    MoveNot,
    Add,
    AddCarry,
    Subtract,
    SubtractCarry,
    SubtractFrom,
}

/// When an instruction sets the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sets {
    Never,
    Always,
    OutsideIt,
}

#[derive(Clone, Copy, Debug)]
pub enum Unary {
    LeadingZeros,
    ReverseBits,
    ReverseBytes,
    ReverseInHalfwords,
    ReverseLowHalf,
}

/// Loads or stores registers at ascending addresses.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub loads: bool,
    pub registers: Vec<Register>,
    pub bytes: u32,
    pub signed: bool,
    pub base: Register,
    pub offset: Operand,
    /// Whether the first address has the offset in it.
    pub offset_first: bool,
    pub writes_back: bool,
    pub needs_alignment: bool,
}

impl Transfer {
    fn one(loads: bool, register: Register, bytes: u32, base: Register, offset: Operand) -> Transfer {
        let (registers, offset_first) = (vec![register], true);
        let (signed, writes_back, needs_alignment) = (false, false, false);
        Transfer { loads, registers, bytes, signed, base, offset, offset_first, writes_back, needs_alignment }
    }

    fn many(loads: bool, registers: Vec<Register>, base: Register, descends: bool, writes_back: bool) -> Transfer {
        let size = 4 * registers.len() as u32;
        let single =
            Transfer::one(loads, 0, 4, base, Operand::Number(if descends { size.wrapping_neg() } else { size }));
        Transfer { registers, offset_first: descends, writes_back, needs_alignment: true, ..single }
    }
}

#[derive(Clone, Debug)]
#[rustfmt::skip]
pub enum Instruction {
    /// Without `to` it only sets the flags.
    Compute { operation: Operation, sets: Sets, to: Option<Register>, left: Register, right: Operand },
    /// The word-aligned pc plus an offset.
    Address { to: Register, offset: u32 },
    MoveTop { to: Register, bits: u32 },
    /// `total` says what the product is added to, and whether it is taken away instead.
    Multiply { sets: Sets, to: Register, factors: [Register; 2], total: Option<(Register, bool)> },
    MultiplyHalfwords { to: Register, factors: [Register; 2], tops: [bool; 2], total: Option<Register> },
    MultiplyLong { signed: bool, accumulates: bool, to: [Register; 2], factors: [Register; 2] },
    /// `umaal`
    MultiplyAddBoth { to: [Register; 2], factors: [Register; 2] },
    Divide { signed: bool, to: Register, dividend: Register, divisor: Register },
    Unary { operation: Unary, to: Register, from: Register },
    Extend { signed: bool, bits: u32, to: Register, from: Register, rotation: u32, total: Option<Register> },
    Extract { signed: bool, to: Register, from: Register, lowest: u32, bits: u32 },
    Insert { to: Register, from: Option<Register>, lowest: u32, bits: u32 },
    Saturate { signed: bool, bits: u32, to: Register, from: Operand },
    Transfer(Transfer),
    /// An offset counts from four bytes past the instruction's start.
    Branch { condition: u32, offset: i32 },
    BranchIfZero { if_zero: bool, tested: Register, offset: i32 },
    Call { offset: i32 },
    Jump { target: Register, links: bool },
    /// `tbb` or `tbh`, with the table right after it.
    Table { index: Register, bytes: u32 },
    /// Its state: the first condition, and the mask.
    It(u32),
    /// `vmrs`, to a core register. A proof assumes that the modes in the FPSCR are the standard's.
    FloatStatus(usize),
    Nothing,
    /// An undefined or unpredictable encoding.
    Undefined,
}

impl Instruction {
    /// Whether a halfword is the first of two.
    pub fn is_wide(first: u16) -> bool {
        first >> 11 >= 0b11101
    }

    /// Returns `None` for an instruction that is not modelled. `second` is used only if the instruction is wide.
    pub fn decode(first: u16, second: u16) -> Option<Instruction> {
        if !Instruction::is_wide(first) {
            return narrow::decode(Bits(first.into()));
        }
        let code = Bits(u32::from(first) << 16 | u32::from(second));
        wide::decode(code).or_else(|| wide::is_known_whole(code).then_some(Instruction::Undefined))
    }

    /// Whether it belongs to the DSP extension, which a Cortex-M3 lacks.
    pub fn needs_dsp(&self) -> bool {
        use Instruction::{Extend, MultiplyAddBoth, MultiplyHalfwords};
        matches!(self, MultiplyHalfwords { .. } | MultiplyAddBoth { .. } | Extend { total: Some(_), .. })
    }

    /// Whether it writes the pc.
    pub fn jumps(&self) -> bool {
        use Instruction::{Branch, BranchIfZero, Call, Jump, Table};
        match self {
            Instruction::Transfer(transfer) => transfer.loads && transfer.registers.contains(&PC),
            _ => matches!(self, Branch { .. } | BranchIfZero { .. } | Call { .. } | Jump { .. } | Table { .. }),
        }
    }
}

/// An encoding. A wide one has its first halfword on top.
#[derive(Clone, Copy)]
struct Bits(u32);

impl Bits {
    fn field(self, highest: u32, lowest: u32) -> u32 {
        self.0 >> lowest & ((2 << (highest - lowest)) - 1)
    }

    fn bit(self, at: u32) -> bool {
        self.field(at, at) == 1
    }

    fn low_register(self, lowest: u32) -> Register {
        self.field(lowest + 2, lowest) as Register
    }

    fn register(self, lowest: u32) -> Register {
        self.field(lowest + 3, lowest) as Register
    }

    /// Whether the top bits are as a pattern of `0`, `1` and `.` says. Spaces are for the reader.
    fn is(self, width: u32, pattern: &str) -> bool {
        let signs = pattern.bytes().filter(|&sign| sign != b' ');
        signs.zip((0..width).rev()).all(|(sign, at)| sign == b'.' || (sign == b'1') == self.bit(at))
    }
}

fn register_list(mask: u32) -> Vec<Register> {
    (0..16).filter(|register| mask >> register & 1 == 1).collect()
}

fn sign_extended(value: u32, bits: u32) -> i32 {
    (value << (32 - bits)) as i32 >> (32 - bits)
}

#[cfg(test)]
mod tests;
