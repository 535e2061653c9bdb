//! The operations on 128-bit vectors. Lane 0 holds the lowest bits, and lies first in memory.

use crate::Type::{self, V128};

/// How an operation divides a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Lanes {
    pub const ALL: [Lanes; 6] = [Lanes::I8, Lanes::I16, Lanes::I32, Lanes::I64, Lanes::F32, Lanes::F64];

    /// The width of one lane.
    pub fn bits(self) -> u32 {
        match self {
            Lanes::I8 => 8,
            Lanes::I16 => 16,
            Lanes::I32 | Lanes::F32 => 32,
            Lanes::I64 | Lanes::F64 => 64,
        }
    }

    pub fn count(self) -> u32 {
        128 / self.bits()
    }

    /// All bits of one lane.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The type of a lane on its own.
    pub fn scalar(self) -> Type {
        match self {
            Lanes::I8 | Lanes::I16 | Lanes::I32 => Type::I32,
            Lanes::I64 => Type::I64,
            Lanes::F32 => Type::F32,
            Lanes::F64 => Type::F64,
        }
    }

    /// The integer lanes of a width.
    pub fn of_bits(bits: u32) -> Option<Lanes> {
        Lanes::ALL.into_iter().find(|lanes| lanes.bits() == bits)
    }

    /// The bits of one lane of a constant, zero-extended.
    pub fn lane(self, vector: u128, lane: u32) -> u64 {
        (vector >> (lane * self.bits())) as u64 & self.mask()
    }

    /// The constant that has the low bits of `bits` in every lane.
    pub fn splat(self, bits: u64) -> u128 {
        u128::MAX / u128::from(self.mask()) * u128::from(bits & self.mask())
    }

    pub fn name(self) -> &'static str {
        match self {
            Lanes::I8 => "i8x16",
            Lanes::I16 => "i16x8",
            Lanes::I32 => "i32x4",
            Lanes::I64 => "i64x2",
            Lanes::F32 => "f32x4",
            Lanes::F64 => "f64x2",
        }
    }
}

/// What an operation takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A vector from so many vectors.
    Vectors(usize),
    /// A vector from a vector and an i32 count, which is taken modulo the lanes' width.
    Shift,
    /// An i32 from a vector.
    Test,
    /// A vector from a scalar, of which a narrow lane takes the low bits.
    Splat,
    /// A scalar from a vector and the number of a lane, which is an i32 constant.
    Extract,
    /// A vector from a vector, the number of a lane and a scalar.
    Insert,
}

macro_rules! vector_operations {
    ($($(#[$doc:meta])* $op:ident $name:literal $form:ident$(($count:literal))? [$($lanes:ident)*],)*) => {
        /// Each means what WebAssembly's operator of that kind does. Where the operands' lanes are not the
        /// result's, the operation's [`Lanes`] are the result's, unless it says otherwise.
        ///
        /// A relaxed operation may give any result that the standard allows, but consistently on any one target.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum VectorOp {
            $($(#[$doc])* $op,)*
        }

        impl VectorOp {
            pub const ALL: &[VectorOp] = &[$(VectorOp::$op),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(VectorOp::$op => $name,)*
                }
            }

            pub fn form(self) -> Form {
                match self {
                    $(VectorOp::$op => Form::$form$(($count))?,)*
                }
            }

            /// The lanes for which it exists.
            pub fn lanes(self) -> &'static [Lanes] {
                match self {
                    $(VectorOp::$op => &[$(Lanes::$lanes),*],)*
                }
            }
        }
    };
}

vector_operations! {
    Splat "splat" Splat [I8 I16 I32 I64 F32 F64],
    /// A narrow lane is zero-extended.
    Extract "extract" Extract [I8 I16 I32 I64 F32 F64],
    ExtractS "extract_s" Extract [I8 I16],
    Insert "insert" Insert [I8 I16 I32 I64 F32 F64],
    /// The third operand is a constant, whose bytes are below 32 and pick among those of the first two.
    Shuffle "shuffle" Vectors(3) [I8],
    Swizzle "swizzle" Vectors(2) [I8],
    Not "not" Vectors(1) [I8],
    And "and" Vectors(2) [I8],
    /// The first operand, without the bits of the second.
    AndNot "and_not" Vectors(2) [I8],
    Or "or" Vectors(2) [I8],
    Xor "xor" Vectors(2) [I8],
    /// `[mask, ones, zeros]`: the bits of `ones` where the mask's are set, and elsewhere those of `zeros`.
    Blend "blend" Vectors(3) [I8],
    AnyTrue "any_true" Test [I8],
    AllTrue "all_true" Test [I8 I16 I32 I64],
    Bitmask "bitmask" Test [I8 I16 I32 I64],
    Shl "shl" Shift [I8 I16 I32 I64],
    ShrS "shr_s" Shift [I8 I16 I32 I64],
    ShrU "shr_u" Shift [I8 I16 I32 I64],
    Add "add" Vectors(2) [I8 I16 I32 I64],
    Sub "sub" Vectors(2) [I8 I16 I32 I64],
    Mul "mul" Vectors(2) [I16 I32 I64],
    Neg "neg" Vectors(1) [I8 I16 I32 I64],
    Abs "abs" Vectors(1) [I8 I16 I32 I64],
    Popcnt "popcnt" Vectors(1) [I8],
    AddSatS "add_sat_s" Vectors(2) [I8 I16],
    AddSatU "add_sat_u" Vectors(2) [I8 I16],
    SubSatS "sub_sat_s" Vectors(2) [I8 I16],
    SubSatU "sub_sat_u" Vectors(2) [I8 I16],
    MinS "min_s" Vectors(2) [I8 I16 I32],
    MinU "min_u" Vectors(2) [I8 I16 I32],
    MaxS "max_s" Vectors(2) [I8 I16 I32],
    MaxU "max_u" Vectors(2) [I8 I16 I32],
    /// Unsigned, and rounded up.
    Average "average" Vectors(2) [I8 I16],
    /// The product of Q15 numbers, rounded and saturated.
    MulQ15 "mul_q15" Vectors(2) [I16],
    /// A comparison sets every bit of the lanes in which it holds.
    Eq "eq" Vectors(2) [I8 I16 I32 I64],
    Ne "ne" Vectors(2) [I8 I16 I32 I64],
    LtS "lt_s" Vectors(2) [I8 I16 I32 I64],
    LeS "le_s" Vectors(2) [I8 I16 I32 I64],
    LtU "lt_u" Vectors(2) [I8 I16 I32],
    LeU "le_u" Vectors(2) [I8 I16 I32],
    ExtendLowS "extend_low_s" Vectors(1) [I16 I32 I64],
    ExtendLowU "extend_low_u" Vectors(1) [I16 I32 I64],
    ExtendHighS "extend_high_s" Vectors(1) [I16 I32 I64],
    ExtendHighU "extend_high_u" Vectors(1) [I16 I32 I64],
    /// The double-width products of the lanes in the operands' low 64 bits.
    WideMulLowS "wide_mul_low_s" Vectors(2) [I16 I32 I64],
    WideMulLowU "wide_mul_low_u" Vectors(2) [I16 I32 I64],
    WideMulHighS "wide_mul_high_s" Vectors(2) [I16 I32 I64],
    WideMulHighU "wide_mul_high_u" Vectors(2) [I16 I32 I64],
    AddPairsS "add_pairs_s" Vectors(1) [I16 I32],
    AddPairsU "add_pairs_u" Vectors(1) [I16 I32],
    /// Sums of neighbouring signed products.
    Dot "dot" Vectors(2) [I32],
    /// Saturates the signed lanes of both operands.
    NarrowS "narrow_s" Vectors(2) [I8 I16],
    NarrowU "narrow_u" Vectors(2) [I8 I16],
    FAdd "fadd" Vectors(2) [F32 F64],
    FSub "fsub" Vectors(2) [F32 F64],
    FMul "fmul" Vectors(2) [F32 F64],
    FDiv "fdiv" Vectors(2) [F32 F64],
    FMin "fmin" Vectors(2) [F32 F64],
    FMax "fmax" Vectors(2) [F32 F64],
    /// `b < a ? b : a`
    PseudoMin "pseudo_min" Vectors(2) [F32 F64],
    /// `a < b ? b : a`
    PseudoMax "pseudo_max" Vectors(2) [F32 F64],
    FAbs "fabs" Vectors(1) [F32 F64],
    FNeg "fneg" Vectors(1) [F32 F64],
    FSqrt "fsqrt" Vectors(1) [F32 F64],
    FCeil "fceil" Vectors(1) [F32 F64],
    FFloor "ffloor" Vectors(1) [F32 F64],
    FTrunc "ftrunc" Vectors(1) [F32 F64],
    FNearest "fnearest" Vectors(1) [F32 F64],
    FEq "feq" Vectors(2) [F32 F64],
    FNe "fne" Vectors(2) [F32 F64],
    FLt "flt" Vectors(2) [F32 F64],
    FLe "fle" Vectors(2) [F32 F64],
    /// Saturating conversion to i32 lanes. The [`Lanes`] are the operand's, and unused result lanes are zero.
    ToIntS "to_int_s" Vectors(1) [F32 F64],
    ToIntU "to_int_u" Vectors(1) [F32 F64],
    /// From the lowest i32s.
    ToFloatS "to_float_s" Vectors(1) [F32 F64],
    ToFloatU "to_float_u" Vectors(1) [F32 F64],
    Promote "promote" Vectors(1) [F64],
    Demote "demote" Vectors(1) [F32],
    /// Rounds each f32 to an f16, into the four lowest 16-bit lanes. The rest are zero. A NaN is made quiet, and keeps
    /// its sign and the top of its payload.
    ToF16 "to_half" Vectors(1) [F32],
    /// [`crate::Op::FromF16`] of the four lowest 16-bit lanes.
    FromF16 "from_half" Vectors(1) [F32],
    RelaxedSwizzle "relaxed_swizzle" Vectors(2) [I8],
    /// Its operands are in the order of [`VectorOp::Blend`]'s.
    RelaxedBlend "relaxed_blend" Vectors(3) [I8 I16 I32 I64],
    RelaxedMin "relaxed_min" Vectors(2) [F32 F64],
    RelaxedMax "relaxed_max" Vectors(2) [F32 F64],
    /// `a * b + c`
    RelaxedMulAdd "relaxed_mul_add" Vectors(3) [F32 F64],
    /// `-(a * b) + c`
    RelaxedMulSub "relaxed_mul_sub" Vectors(3) [F32 F64],
    /// Like [`VectorOp::ToIntS`].
    RelaxedToIntS "relaxed_to_int_s" Vectors(1) [F32 F64],
    RelaxedMulQ15 "relaxed_mul_q15" Vectors(2) [I16],
    /// Sums of neighbouring products of signed bytes with bytes of 7 bits.
    RelaxedDot "relaxed_dot" Vectors(2) [I16],
}

impl VectorOp {
    /// Whether the operation exists for these lanes, and can give a `result` from arguments of these types.
    pub fn accepts(self, lanes: Lanes, result: Type, args: &[Type]) -> bool {
        let is = |params: &[Type], gives: Type| args == params && result == gives;
        self.lanes().contains(&lanes)
            && match self.form() {
                Form::Vectors(count) => is(&[V128; 3][..count], V128),
                Form::Shift => is(&[V128, Type::I32], V128),
                Form::Test => is(&[V128], Type::I32),
                Form::Splat => is(&[lanes.scalar()], V128),
                Form::Extract => is(&[V128, Type::I32], lanes.scalar()),
                Form::Insert => is(&[V128, Type::I32, lanes.scalar()], V128),
            }
    }

    pub fn result(self, lanes: Lanes) -> Type {
        match self.form() {
            Form::Vectors(_) | Form::Shift | Form::Splat | Form::Insert => V128,
            Form::Test => Type::I32,
            Form::Extract => lanes.scalar(),
        }
    }

    pub fn is_commutative(self) -> bool {
        use VectorOp::*;
        matches!(self, And | Or | Xor | Add | Mul | AddSatS | AddSatU | MinS | MinU | MaxS | MaxU | Average | MulQ15)
            || matches!(self, Eq | Ne | WideMulLowS | WideMulLowU | WideMulHighS | WideMulHighU | Dot | FEq | FNe)
    }
}
