//! The operations.

use crate::{DataId, FuncId, Lanes, SigId, Symbol, Trap, Type, VectorOp};

/// A class of memory. Accesses to different spaces never alias, except for the three of guest memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Guest memory, whose addresses may be unaligned.
    Linear,
    /// Guest memory, where the access is its own bounds check: a fault is [`Trap::MemoryOutOfBounds`]. Even a load
    /// has an effect, so it is made exactly once, in order with the other effects, with exactly its width.
    Guarded,
    /// The memory of [`crate::Memories::sparse`], where a pointer is the guest's own address, and is in bounds. A write
    /// may trap with [`Trap::OutOfMemory`]. No back end sees this space.
    Sparse,
    /// Instance state at a fixed offset. The pointer is always [`Op::Context`].
    Field,
    /// Other mutable state, reached through a pointer: tables, imported items, result buffers.
    Indirect,
    /// Memory that nothing writes while this code may read it.
    Constant,
}

impl Space {
    pub fn is_guest(self) -> bool {
        matches!(self, Space::Linear | Space::Guarded | Space::Sparse)
    }

    pub fn aliases(self, other: Space) -> bool {
        self == other || (self.is_guest() && other.is_guest())
    }

    /// The alignment that every access of this width has in the space. A guest's alignment hints cannot be trusted.
    pub fn alignment(self, bytes: u8) -> u8 {
        if self.is_guest() { 1 } else { bytes.min(4) }
    }
}

/// A place in the object's code that only the back end knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Landmark {
    /// Every [`Space::Guarded`] access lies from here up to [`Landmark::CodeEnd`].
    CodeStart,
    CodeEnd,
    /// Raises [`Trap::MemoryOutOfBounds`] when jumped to from any point in a function's body.
    OutOfBoundsStub,
}

impl Landmark {
    pub const ALL: [Landmark; 3] = [Landmark::CodeStart, Landmark::CodeEnd, Landmark::OutOfBoundsStub];

    pub fn name(self) -> &'static str {
        match self {
            Landmark::CodeStart => "code_start",
            Landmark::CodeEnd => "code_end",
            Landmark::OutOfBoundsStub => "out_of_bounds_stub",
        }
    }
}

/// How a load or a store touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// A power of two, and at most the width of the value. A float is accessed whole, and a vector by 4 bytes or more.
    pub bytes: u8,
    /// Whether a narrow load of an integer extends the sign. False for every other access.
    pub signed: bool,
    /// Added to the pointer, wrapping at its width.
    pub offset: i32,
    /// A power of two, at most `bytes`, of which the sum of the pointer and the offset is known to be a multiple.
    pub align: u8,
    /// Whether the guest has hinted that it may well be misaligned. This only guides the choice of code.
    pub is_packed: bool,
}

impl Access {
    /// An unsigned access, with the alignment that its space promises.
    pub fn new(space: Space, bytes: u8, offset: i32) -> Access {
        Access { space, bytes, signed: false, offset, align: space.alignment(bytes), is_packed: false }
    }

    /// An access to a whole value of type `ty`.
    pub fn whole(space: Space, ty: Type, offset: i32) -> Access {
        Access::new(space, ty.bytes() as u8, offset)
    }

    /// An unsigned access to the `index`th piece of `bytes` each.
    pub fn piece(self, bytes: u8, index: u8) -> Access {
        let offset = self.offset.wrapping_add(i32::from(bytes) * i32::from(index));
        Access { bytes, signed: false, offset, align: self.align.min(bytes), ..self }
    }
}

/// Arithmetic on the signed parts of i32s, for targets that have it. It is made last, so no rule or analysis knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PackedOp {
    /// `[a, b]`: the product of their low halves plus that of their high halves, as an i32 or an i64.
    Dot,
    /// Likewise, with the halves of `b` exchanged.
    CrossDot,
    /// `[word]`: its bytes 0 and 2, each extended to a half.
    EvenBytes,
    OddBytes,
}

impl PackedOp {
    pub const ALL: [PackedOp; 4] = [PackedOp::Dot, PackedOp::CrossDot, PackedOp::EvenBytes, PackedOp::OddBytes];

    pub fn name(self) -> &'static str {
        match self {
            PackedOp::Dot => "dot",
            PackedOp::CrossDot => "cross_dot",
            PackedOp::EvenBytes => "even_bytes",
            PackedOp::OddBytes => "odd_bytes",
        }
    }
}

macro_rules! operations {
    (pure { $($(#[$doc:meta])* $pure:ident $name:literal $arity:literal,)* } other { $($other:tt)* }) => {
        /// What an instruction does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $($(#[$doc])* $pure,)*
            $($other)*
        }

        impl Op {
            /// The scalar operations whose result depends on nothing but their arguments.
            pub const ARITHMETIC: &[Op] = &[$(Op::$pure),*];

            /// The name and the argument count of one of [`Op::ARITHMETIC`].
            #[inline]
            pub fn arithmetic(self) -> Option<(&'static str, usize)> {
                match self {
                    $(Op::$pure => Some(($name, $arity)),)*
                    _ => None,
                }
            }
        }
    };
}

operations! {
    pure {
        Add "add" 2,
        Sub "sub" 2,
        Mul "mul" 2,
        /// Division is total: `x / 0` is 0, `x % 0` is `x`, and overflow wraps.
        DivS "div_s" 2,
        DivU "div_u" 2,
        RemS "rem_s" 2,
        RemU "rem_u" 2,
        And "and" 2,
        Or "or" 2,
        Xor "xor" 2,
        /// A count has the type of the shifted value, and is taken modulo its width.
        Shl "shl" 2,
        ShrS "shr_s" 2,
        ShrU "shr_u" 2,
        Rotr "rotr" 2,
        Clz "clz" 1,
        Ctz "ctz" 1,
        Popcnt "popcnt" 1,
        /// Reverses the bytes.
        Bswap "bswap" 1,
        /// Extends the sign of the low byte, within one type.
        Extend8 "extend8" 1,
        Extend16 "extend16" 1,
        /// i32 to i64.
        ExtendS "extend_s" 1,
        ExtendU "extend_u" 1,
        /// The low i32 of an i64.
        Low "low" 1,
        High "high" 1,
        /// The i64 made of a low and a high i32.
        Pair "pair" 2,
        /// The whole i64 product of two i32s.
        MulWideS "mul_wide_s" 2,
        MulWideU "mul_wide_u" 2,
        /// The upper i64 of the whole product of two i64s.
        MulHighS "mul_high_s" 2,
        MulHighU "mul_high_u" 2,
        /// An i32 shifted by the low byte of an i32 count, so that 32 to 255 shift every bit out.
        ShlSat "shl_sat" 2,
        ShrSatS "shr_sat_s" 2,
        ShrSatU "shr_sat_u" 2,
        /// A comparison gives the i32 0 or 1.
        Eq "eq" 2,
        Ne "ne" 2,
        LtS "lt_s" 2,
        LeS "le_s" 2,
        LtU "lt_u" 2,
        LeU "le_u" 2,
        /// The second argument if the first, an i32, is not zero; otherwise the third.
        Select "select" 3,
        FAdd "fadd" 2,
        FSub "fsub" 2,
        FMul "fmul" 2,
        FDiv "fdiv" 2,
        FMin "fmin" 2,
        FMax "fmax" 2,
        FCopysign "fcopysign" 2,
        FAbs "fabs" 1,
        FNeg "fneg" 1,
        FSqrt "fsqrt" 1,
        FCeil "fceil" 1,
        FFloor "ffloor" 1,
        FTrunc "ftrunc" 1,
        FNearest "fnearest" 1,
        FEq "feq" 2,
        FNe "fne" 2,
        FLt "flt" 2,
        FLe "fle" 2,
        /// Any float to any integer, saturating, with 0 for a NaN.
        ToIntS "to_int_s" 1,
        ToIntU "to_int_u" 1,
        /// Any integer to any float.
        ToFloatS "to_float_s" 1,
        ToFloatU "to_float_u" 1,
        Promote "promote" 1,
        Demote "demote" 1,
        /// Rounds an f32 to an f16, whose bits are zero-extended to an i32. A NaN gives 0x7e00 with its sign.
        ToF16 "to_half" 1,
        /// Converts the f16 in the low bits of an i32 to an f32. A NaN is made quiet, and keeps its sign and payload.
        FromF16 "from_half" 1,
        /// Between the integer and the float of one width.
        Bitcast "bitcast" 1,
    }
    other {
        /// The bits of a constant, zero-extended. Floating: see [`Op::is_floating`].
        Const(u64),
        /// The bytes of a constant vector, in the order of memory. Floating.
        VectorConst([u8; 16]),
        /// Arithmetic that takes or gives a vector.
        Vector(VectorOp, Lanes),
        Packed(PackedOp),
        /// The pointer from which the running instance's state is addressed. Floating.
        Context,
        /// The address of a function or of data. Floating.
        Address(Symbol),
        /// The address of the function's `frame_bytes` of stack, aligned to 8. Floating.
        Frame,
        /// The address of a landmark. Floating.
        Landmark(Landmark),
        /// A parameter of a block. Those of the entry block are the function's.
        Param,
        /// `[value]`: the same i32, which no rewrite looks through. So what is computed from it is computed from it in the
        /// machine code too, where the isolation check must see that. It is gone once checks are lowered.
        Opaque,
        /// `[pointer]`
        Load(Access),
        /// `[pointer, value]`
        Store(Access),
        /// `[to, from, bytes]`, unchecked. The ranges may overlap, and `from` may be in [`Space::Constant`].
        /// `bytes` has the pointer's type.
        Copy(Space),
        /// `[to, byte, bytes]`, unchecked. Only the low 8 bits of the i32 `byte` count.
        Fill(Space),
        /// `[address, extent, size]`: traps with [`Trap::MemoryOutOfBounds`] unless `address + extent <= size`,
        /// summed without wrapping. `size` is that of the numbered `memory`: it is never below `least`, and never
        /// shrinks.
        Bounds { memory: u32, least: u32 },
        /// `[condition]`: traps unless the i32 is zero.
        TrapIf(Trap),
        /// Takes a unit of [`crate::Runtime::fuel`], and traps if there is none or the host has asked for a stop.
        Charge,
        /// `[arguments..]`. Its own type is void: [`Op::Result`] gives what it returns.
        Call(FuncId),
        /// `[code, arguments..]`
        CallIndirect(SigId),
        /// `[call]`: one result of a call. Nothing but other results lies between it and the call.
        Result(u32),
        /// `[index]`: the code at an i32 index of a [`crate::DataContents::Functions`], which must hold one there.
        TableEntry(DataId),
        /// The native stack pointer.
        StackPointer,
        /// `[limit]`: the i32 1 if the native stack pointer is below the limit. The function must then trap before it
        /// calls anything. Only this operation counts as a check when the bound on stack use is computed.
        StackCheck,
        /// Where the function returns to. It lies in the entry block of a function that is never inlined.
        ReturnAddress,
        /// The i32 1 if the processor has every instruction that the back end may select, and otherwise 0.
        CpuIsSupported,
        /// The i32 in the register that holds the floating-point modes.
        FloatModes,
        /// `[modes]`: writes that register. Float arithmetic is pure, so passes may sink it past this to its first use,
        /// or hoist it out of a loop. Code that runs under the host's modes must be out of reach of such motion.
        SetFloatModes,
    }
}

impl Op {
    /// A floating value lies in no block, is usable everywhere, and exists once per function.
    #[inline]
    pub fn is_floating(self) -> bool {
        matches!(self, Op::Const(_) | Op::VectorConst(_) | Op::Context | Op::Address(_) | Op::Frame | Op::Landmark(_))
    }

    #[inline]
    pub fn is_arithmetic(self) -> bool {
        self.arithmetic().is_some() || matches!(self, Op::Vector(..))
    }

    #[inline]
    pub fn is_call(self) -> bool {
        matches!(self, Op::Call(_) | Op::CallIndirect(_))
    }

    /// Whether the instruction must run even if nothing uses its value.
    #[inline]
    pub fn has_effect(self) -> bool {
        self.is_call()
            || matches!(self, Op::Store(_) | Op::Copy(_) | Op::Fill(_) | Op::Bounds { .. } | Op::TrapIf(_) | Op::Charge)
            || matches!(self, Op::Load(Access { space: Space::Guarded, .. }) | Op::FloatModes | Op::SetFloatModes)
    }

    #[inline]
    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | And | Or | Xor | MulWideS | MulWideU | MulHighS | MulHighU | Eq | Ne | FEq | FNe)
            || matches!(self, Vector(op, _) if op.is_commutative())
    }

    #[inline]
    pub fn is_int_comparison(self) -> bool {
        matches!(self, Op::Eq | Op::Ne | Op::LtS | Op::LeS | Op::LtU | Op::LeU)
    }

    #[inline]
    pub fn is_float_comparison(self) -> bool {
        matches!(self, Op::FEq | Op::FNe | Op::FLt | Op::FLe)
    }

    pub fn from_arithmetic_name(name: &str) -> Option<Op> {
        let vector = name.split_once('_').and_then(|(lanes, op)| {
            let lanes = Lanes::ALL.into_iter().find(|known| known.name() == lanes)?;
            VectorOp::ALL.iter().find(|known| known.name() == op).map(|&op| Op::Vector(op, lanes))
        });
        vector.or_else(|| Op::ARITHMETIC.iter().copied().find(|op| op.arithmetic().is_some_and(|(own, _)| own == name)))
    }
}
