//! What an opcode map is asked, and what it answers.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    None,
    X66,
    F3,
    F2,
    /// 3E, which exempts an indirect jump from branch tracking.
    NoTrack,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Map {
    OneByte,
    X0F,
    X0F38,
    X0F3A,
}

#[derive(Clone, Copy)]
pub struct Opcode {
    pub prefix: Prefix,
    pub map: Map,
    pub byte: u8,
    /// The W bit of REX or VEX.
    pub is_wide: bool,
    /// The byte that follows, whether or not it is part of the instruction.
    pub modrm: u8,
}

impl Opcode {
    /// ModRM's `reg` field, which selects within a group.
    pub fn extension(self) -> u8 {
        self.modrm >> 3 & 7
    }
}

/// Where an operand is encoded. The letters are those of the manuals' opcode maps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// In ModRM's `r/m`: a general register or memory, only the first, and only the second.
    E,
    R,
    M,
    /// In `r/m`: a vector register or memory, and only the first.
    W,
    U,
    /// Like `W`, where the memory is a constant or in the frame.
    Local,
    /// In ModRM's `reg`: a general register, and a vector register.
    G,
    V,
    /// In VEX's `vvvv`: a general register, and a vector register.
    B,
    H,
    /// A general register in the opcode's low bits.
    Z,
    Fixed(u32),
    Mxcsr,
    /// Immediates: of a byte, of the operand size up to four bytes, and of the operand size.
    Ib,
    Iz,
    Iv,
    One,
    /// The distance of a branch, in so many bytes.
    J(u32),
    /// A ModRM byte that is only more of the opcode.
    Suffix,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
    Arithmetic,
}

/// The destination is the first operand. A number is a condition, as encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Nop,
    /// Extends with zeros.
    Move,
    MoveSigned,
    MoveIf(u8),
    SetIf(u8),
    Lea,
    Push,
    Pop,
    Add,
    Subtract,
    Compare,
    Negate,
    Not,
    And,
    Or,
    Xor,
    Test,
    AndNot,
    ClearLowestBit,
    KeepLowestBit,
    Shift(Shift),
    /// `shlx` and its kin, which keep the flags.
    ShiftQuietly(Shift),
    Multiply,
    /// `mul` and `mulx`. The operands are the high half, the low half and the factors.
    MultiplyWide {
        keeps_flags: bool,
    },
    Divide,
    /// `cdq` and `cqo`.
    SpreadSign,
    LeadingZeros,
    /// `tzcnt` and `popcnt`.
    CountBits,
    /// Reads the other operands, and gives the first some value that has no bit outside this mask.
    Opaque(u64),
    /// Reads its operands, and changes only the flags.
    OpaqueTest,
    /// `idiv`, and `imul` with one operand: they change rax, rdx and the flags.
    SignedWide,
    Cpuid,
    Xgetbv,
    Jump,
    JumpIf(u8),
    Call,
    Return,
}

pub const OPAQUE: Op = Op::Opaque(u64::MAX);

#[derive(Clone, Copy)]
pub struct Form {
    pub op: Op,
    pub fields: &'static [Field],
    /// The operand size, in bytes. It must be 8 for the W bit to be allowed, and 2 for 66 as a prefix of size.
    pub size: u32,
    /// The size of the operand in `r/m` or in the opcode.
    pub rm_size: u32,
}

impl Form {
    pub fn new(op: Op, fields: &'static [Field], size: u32) -> Form {
        Form { op, fields, size, rm_size: size }
    }

    pub fn with_rm(self, rm_size: u32) -> Form {
        Form { rm_size, ..self }
    }
}
