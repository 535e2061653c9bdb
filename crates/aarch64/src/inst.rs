//! The instructions, and the few pseudo-instructions that stand for several until late.

use planish_ir::{Block, FuncId, Landmark, Symbol, Trap, Type};
use planish_mach::{Class, Reg};

use crate::neon::{LaneTransfer, Neon};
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
pub enum View {
    Int(Size),
    Float(Size),
    /// Named as 64 bits, of which only the low 32 count.
    LowHalf,
    /// The lowest 8 and 16 bits of a float register, and all 128.
    Byte,
    Half,
    Vector,
}

impl View {
    pub fn of(ty: Type) -> View {
        match ty {
            Type::V128 => View::Vector,
            Type::F32 | Type::F64 => View::Float(Size::of(ty)),
            Type::I32 | Type::I64 | Type::Void => View::Int(Size::of(ty)),
        }
    }

    pub fn class(self) -> Class {
        match self {
            View::Int(_) | View::LowHalf => Class::Int,
            View::Byte | View::Half | View::Float(Size::W) => Class::Single,
            View::Vector => Class::Vector,
            View::Float(Size::X) => Class::Double,
        }
    }
}

/// Declares an enum whose variants have a name in assembly and a number in the encoding.
macro_rules! coded {
    ($(#[$doc:meta])* $type:ident { $($variant:ident $name:literal $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $type {
            $($variant,)*
        }

        impl $type {
            pub const ALL: &[$type] = &[$($type::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $($type::$variant => $name,)*
                }
            }

            pub(crate) fn code(self) -> u32 {
                match self {
                    $($type::$variant => $code,)*
                }
            }
        }
    };
}

coded!(Cond {
    Eq "eq" 0, Ne "ne" 1, Hs "hs" 2, Lo "lo" 3, Mi "mi" 4, Pl "pl" 5, Vs "vs" 6,
    Vc "vc" 7, Hi "hi" 8, Ls "ls" 9, Ge "ge" 10, Lt "lt" 11, Gt "gt" 12, Le "le" 13,
});
coded!(Shift { Lsl "lsl" 0, Lsr "lsr" 1, Asr "asr" 2, Ror "ror" 3, });
coded!(Extend {
    Uxtb "uxtb" 0, Uxth "uxth" 1, Uxtw "uxtw" 2, Uxtx "uxtx" 3, Sxtb "sxtb" 4, Sxth "sxth" 5, Sxtw "sxtw" 6,
});
coded!(
    /// The numbers are those of the form with a shifted register.
    Alu {
        Add "add" 0x0b00_0000, Adds "adds" 0x2b00_0000, Sub "sub" 0x4b00_0000, Subs "subs" 0x6b00_0000,
        And "and" 0x0a00_0000, Bic "bic" 0x0a20_0000, Orr "orr" 0x2a00_0000, Orn "orn" 0x2a20_0000,
        Eor "eor" 0x4a00_0000, Eon "eon" 0x4a20_0000, Ands "ands" 0x6a00_0000, Bics "bics" 0x6a20_0000,
    }
);
coded!(Binary {
    Udiv "udiv" 0x1ac0_0800, Sdiv "sdiv" 0x1ac0_0c00, Lsl "lsl" 0x1ac0_2000, Lsr "lsr" 0x1ac0_2400,
    Asr "asr" 0x1ac0_2800, Ror "ror" 0x1ac0_2c00, Smulh "smulh" 0x1b40_7c00, Umulh "umulh" 0x1bc0_7c00,
    Adc "adc" 0x1a00_0000, Sbc "sbc" 0x5a00_0000,
});
coded!(Unary { Rbit "rbit" 0x5ac0_0000, Rev "rev" 0x5ac0_0800, Clz "clz" 0x5ac0_1000, });
coded!(Multiply {
    Madd "madd" 0x1b00_0000, Msub "msub" 0x1b00_8000, Smaddl "smaddl" 0x1b20_0000,
    Smsubl "smsubl" 0x1b20_8000, Umaddl "umaddl" 0x1ba0_0000, Umsubl "umsubl" 0x1ba0_8000,
});
coded!(Choice {
    Csel "csel" 0x1a80_0000, Csinc "csinc" 0x1a80_0400, Csinv "csinv" 0x5a80_0000, Csneg "csneg" 0x5a80_0400,
});
coded!(Wide { Movn "movn" 0x1280_0000, Movz "movz" 0x5280_0000, Movk "movk" 0x7280_0000, });
coded!(FloatBinary {
    Mul "fmul" 0x1e20_0800, Div "fdiv" 0x1e20_1800, Add "fadd" 0x1e20_2800,
    Sub "fsub" 0x1e20_3800, Max "fmax" 0x1e20_4800, Min "fmin" 0x1e20_5800,
});
coded!(FloatUnary {
    Mov "fmov" 0x1e20_4000, Abs "fabs" 0x1e20_c000, Neg "fneg" 0x1e21_4000, Sqrt "fsqrt" 0x1e21_c000,
    Nearest "frintn" 0x1e24_4000, Ceil "frintp" 0x1e24_c000, Floor "frintm" 0x1e25_4000, Trunc "frintz" 0x1e25_c000,
});
coded!(
    /// Between a general register and a float register.
    Convert {
        Scvtf "scvtf" 0x1e22_0000, Ucvtf "ucvtf" 0x1e23_0000, FromBits "fmov" 0x1e27_0000,
        Fcvtzs "fcvtzs" 0x1e38_0000, Fcvtzu "fcvtzu" 0x1e39_0000, ToBits "fmov" 0x1e26_0000,
    }
);
coded!(
    /// On the eight bytes of a double register.
    Bytes { Count "cnt" 0x0e20_5800, Sum "addv" 0x0e31_b800, }
);

impl Cond {
    pub fn inverse(self) -> Cond {
        Cond::ALL[self.code() as usize ^ 1]
    }
}

impl Extend {
    /// How many bits of the source count.
    pub fn bits(self) -> u8 {
        8 << (self.code() & 3)
    }

    pub fn is_signed(self) -> bool {
        self.code() & 4 != 0
    }
}

impl Alu {
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Alu::Add | Alu::Adds | Alu::Sub | Alu::Subs)
    }

    pub fn sets_flags(self) -> bool {
        matches!(self, Alu::Adds | Alu::Subs | Alu::Ands | Alu::Bics)
    }
}

impl Multiply {
    /// Whether its factors have 32 bits and its result 64.
    pub fn is_long(self) -> bool {
        !matches!(self, Multiply::Madd | Multiply::Msub)
    }
}

impl Convert {
    pub fn gives_float(self) -> bool {
        matches!(self, Convert::Scvtf | Convert::Ucvtf | Convert::FromBits)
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
    /// These four are of a float register, the rest of which a load clears.
    Byte,
    Half,
    Float(Size),
    Vector,
}

impl Width {
    /// That of a whole register.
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

    pub fn view(self) -> View {
        match self {
            Width::U8 | Width::U16 => View::Int(Size::W),
            Width::S32 => View::Int(Size::X),
            Width::S8(size) | Width::S16(size) | Width::Int(size) => View::Int(size),
            Width::Byte => View::Byte,
            Width::Half => View::Half,
            Width::Float(size) => View::Float(size),
            Width::Vector => View::Vector,
        }
    }
}

/// A part of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Area {
    Outgoing,
    Spills,
    Locals,
    Incoming,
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
    /// Takes so many bytes of stack, and is then the stack pointer.
    Push(u32),
    /// Is the stack pointer, and then gives so many bytes back.
    Pop(u32),
    /// Until the frame is laid out.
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

/// What a conditional branch asks.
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

/// A value that the calling convention wants in a certain register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Passed {
    pub value: Reg,
    pub at: Reg,
    pub view: View,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linkage {
    pub uses: Vec<Passed>,
    pub defs: Vec<Passed>,
    /// Of a call: whether the caller has vectors, which no register keeps across it.
    pub among_vectors: bool,
}

/// Something whose address only the layout of the object settles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Symbol(Symbol),
    Landmark(Landmark),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Inst {
    Alu {
        op: Alu,
        size: Size,
        rd: Reg,
        rn: Reg,
        src: Operand,
    },
    Binary {
        op: Binary,
        size: Size,
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    Unary {
        op: Unary,
        size: Size,
        rd: Reg,
        rn: Reg,
    },
    Multiply {
        op: Multiply,
        size: Size,
        rd: Reg,
        rn: Reg,
        rm: Reg,
        ra: Reg,
    },
    /// `sbfm` or `ubfm`: the bits of `rn` up to `top`, rotated right.
    Field {
        signed: bool,
        size: Size,
        rd: Reg,
        rn: Reg,
        rotate: u8,
        top: u8,
    },
    /// `bfi`
    Insert {
        size: Size,
        rd: Reg,
        tied: Reg,
        rn: Reg,
        lsb: u8,
        bits: u8,
    },
    /// `extr`: the bits of `rn` and `rm` together, from `lsb` up.
    Extract {
        size: Size,
        rd: Reg,
        rn: Reg,
        rm: Reg,
        lsb: u8,
    },
    Choose {
        op: Choice,
        size: Size,
        cond: Cond,
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    /// `ccmp`, or `ccmn` if `negated`.
    CompareIf {
        negated: bool,
        size: Size,
        rn: Reg,
        src: Operand,
        otherwise: u8,
        cond: Cond,
    },
    Wide {
        op: Wide,
        size: Size,
        rd: Reg,
        imm: u16,
        shift: u8,
    },
    FloatBinary {
        op: FloatBinary,
        size: Size,
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    FloatUnary {
        op: FloatUnary,
        size: Size,
        rd: Reg,
        rn: Reg,
    },
    /// `fcvt`, from the other size.
    Resize {
        to: Size,
        rd: Reg,
        rn: Reg,
    },
    Convert {
        op: Convert,
        int: Size,
        float: Size,
        rd: Reg,
        rn: Reg,
    },
    Bytes {
        op: Bytes,
        rd: Reg,
        rn: Reg,
    },
    /// With zero, if there is no `rm`.
    FloatCompare {
        size: Size,
        rn: Reg,
        rm: Option<Reg>,
    },
    FloatChoose {
        size: Size,
        cond: Cond,
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    /// Zero, or one of the 256 values that `fmov` holds.
    FloatImm {
        size: Size,
        rd: Reg,
        bits: u64,
    },
    Neon(Neon),
    /// `movi`, `mvni` or `fmov`: `bits` in the low half, and in the high one too or else zero.
    VectorImm {
        rd: Reg,
        bits: u64,
        both: bool,
    },
    Transfer(Transfer),
    LaneTransfer(LaneTransfer),
    /// Without a function, it calls the address in the link register.
    Call(Option<FuncId>, Box<Linkage>),
    Ret,
    /// `br`, to another function.
    TailCallTo(Reg),
    Undefined,

    // The assembler settles these.
    /// A load from the function's pool, or moves if that is out of reach.
    Literal {
        view: View,
        rd: Reg,
        bits: u64,
    },
    VectorLiteral {
        rd: Reg,
        bytes: [u8; 16],
    },
    /// `adrp` and `add`
    Locate {
        rd: Reg,
        place: Place,
    },
    Label(Block),
    Jump(Block),
    JumpIf(Test, Block),
    JumpTable {
        index: Reg,
        targets: Vec<Block>,
    },
    Trap(Option<Test>, Trap),
    TailCall(FuncId),
    /// Takes so many times [`PROBE_BYTES`] of stack, and touches each.
    Probe(u32),

    // These are gone before assembly.
    Constant {
        rd: Reg,
        bits: u64,
    },
    /// A reserved register plus a constant.
    Anchor {
        rd: Reg,
        base: Reg,
        offset: i64,
    },
    StackAddress {
        rd: Reg,
        area: Area,
        offset: u32,
    },
    /// `bsl`, `bit` or `bif`, by which operand has the result's register.
    Blend {
        rd: Reg,
        mask: Reg,
        ones: Reg,
        zeros: Reg,
        /// Whether the mask is likely to be needed again.
        mask_lasts: bool,
    },
    Entry(Box<Linkage>),
    Return(Box<Linkage>),
    /// Gives up the frame, and goes on to a function, or else to the address in [`crate::regs::TAIL_TARGET`].
    ReturnThrough(Option<FuncId>, Box<Linkage>),
    Raise(Box<Linkage>),
    Branch(Test),
    Switch {
        index: Reg,
        table: Vec<u32>,
    },
}

/// The smallest guard that a stack may have below it.
pub const PROBE_BYTES: u32 = 4096;

impl Inst {
    pub fn alu(op: Alu, size: Size, rd: Reg, rn: Reg, src: Operand) -> Inst {
        Inst::Alu { op, size, rd, rn, src }
    }

    /// Not to or from the stack pointer.
    pub fn mov(size: Size, rd: Reg, rm: Reg) -> Inst {
        Inst::alu(Alu::Orr, size, rd, ZR, Operand::reg(rm))
    }

    /// A transfer of one register that cannot fault.
    pub fn transfer(direction: Direction, width: Width, rt: Reg, address: Address) -> Inst {
        Inst::Transfer(Transfer { direction, width, rt, second: None, address, guarded: false })
    }
}
