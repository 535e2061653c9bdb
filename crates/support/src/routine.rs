//! The list of routines.

use planish_ir::{Op, Pointer, Type};

macro_rules! routines {
    ($($(#[$doc:meta])* $routine:ident $name:literal $(= $op:ident($arg:ident) -> $result:ident)?,)*) => {
        /// A routine takes the arguments of the operation that it stands for, with each float as its bits.
        /// Any NaN that it gives is canonical.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Routine {
            $($(#[$doc])* $routine,)*
        }

        impl Routine {
            pub const ALL: &[Routine] = &[$(Routine::$routine),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Routine::$routine => $name,)*
                }
            }

            /// The routine for an arithmetic operation that gives a `result` from arguments of type `arg`.
            pub fn for_op(op: Op, arg: Type, result: Type) -> Option<Routine> {
                match (op, arg, result) {
                    $($((Op::$op, Type::$arg, Type::$result) => Some(Routine::$routine),)?)*
                    _ => None,
                }
            }
        }
    };
}

routines! {
    F32Add "f32_add" = FAdd(F32) -> F32,
    F32Sub "f32_sub" = FSub(F32) -> F32,
    F32Mul "f32_mul" = FMul(F32) -> F32,
    F32Div "f32_div" = FDiv(F32) -> F32,
    F32Sqrt "f32_sqrt" = FSqrt(F32) -> F32,
    F32Min "f32_min" = FMin(F32) -> F32,
    F32Max "f32_max" = FMax(F32) -> F32,
    F32Ceil "f32_ceil" = FCeil(F32) -> F32,
    F32Floor "f32_floor" = FFloor(F32) -> F32,
    F32Trunc "f32_trunc" = FTrunc(F32) -> F32,
    F32Nearest "f32_nearest" = FNearest(F32) -> F32,
    F32Eq "f32_eq" = FEq(F32) -> I32,
    F32Lt "f32_lt" = FLt(F32) -> I32,
    F32Le "f32_le" = FLe(F32) -> I32,
    F32ToI32 "f32_to_i32" = ToIntS(F32) -> I32,
    F32ToU32 "f32_to_u32" = ToIntU(F32) -> I32,
    F32ToI64 "f32_to_i64" = ToIntS(F32) -> I64,
    F32ToU64 "f32_to_u64" = ToIntU(F32) -> I64,
    I32ToF32 "i32_to_f32" = ToFloatS(I32) -> F32,
    U32ToF32 "u32_to_f32" = ToFloatU(I32) -> F32,
    I64ToF32 "i64_to_f32" = ToFloatS(I64) -> F32,
    U64ToF32 "u64_to_f32" = ToFloatU(I64) -> F32,
    F64Add "f64_add" = FAdd(F64) -> F64,
    F64Sub "f64_sub" = FSub(F64) -> F64,
    F64Mul "f64_mul" = FMul(F64) -> F64,
    F64Div "f64_div" = FDiv(F64) -> F64,
    F64Sqrt "f64_sqrt" = FSqrt(F64) -> F64,
    F64Min "f64_min" = FMin(F64) -> F64,
    F64Max "f64_max" = FMax(F64) -> F64,
    F64Ceil "f64_ceil" = FCeil(F64) -> F64,
    F64Floor "f64_floor" = FFloor(F64) -> F64,
    F64Trunc "f64_trunc" = FTrunc(F64) -> F64,
    F64Nearest "f64_nearest" = FNearest(F64) -> F64,
    F64Eq "f64_eq" = FEq(F64) -> I32,
    F64Lt "f64_lt" = FLt(F64) -> I32,
    F64Le "f64_le" = FLe(F64) -> I32,
    F64ToI32 "f64_to_i32" = ToIntS(F64) -> I32,
    F64ToU32 "f64_to_u32" = ToIntU(F64) -> I32,
    F64ToI64 "f64_to_i64" = ToIntS(F64) -> I64,
    F64ToU64 "f64_to_u64" = ToIntU(F64) -> I64,
    I32ToF64 "i32_to_f64" = ToFloatS(I32) -> F64,
    U32ToF64 "u32_to_f64" = ToFloatU(I32) -> F64,
    I64ToF64 "i64_to_f64" = ToFloatS(I64) -> F64,
    U64ToF64 "u64_to_f64" = ToFloatU(I64) -> F64,
    F32ToF64 "f32_to_f64" = Promote(F32) -> F64,
    F64ToF32 "f64_to_f32" = Demote(F64) -> F32,
    /// The divisor must not be 0, in any of these four.
    I64DivU "i64_div_u" = DivU(I64) -> I64,
    I64DivS "i64_div_s" = DivS(I64) -> I64,
    I64RemU "i64_rem_u" = RemU(I64) -> I64,
    I64RemS "i64_rem_s" = RemS(I64) -> I64,
    I32Popcnt "i32_popcnt" = Popcnt(I32) -> I32,
    /// `(to, from, bytes)`. These and the rest access [`planish_ir::Space::Linear`], so a call that passes them
    /// pointers into another space must not be inlined.
    Copy "copy",
    /// [`Routine::Copy`] in the least code that still moves words.
    CopyTiny "copy_tiny",
    /// `(to, byte, bytes)`
    Fill "fill",
    FillTiny "fill_tiny",
    /// The same four, with no misaligned access.
    CopyAligned "copy_aligned",
    CopyAlignedTiny "copy_aligned_tiny",
    FillAligned "fill_aligned",
    FillAlignedTiny "fill_aligned_tiny",
}

impl Routine {
    pub fn pointers(self) -> Vec<Pointer> {
        match self {
            Routine::Copy | Routine::CopyTiny | Routine::CopyAligned | Routine::CopyAlignedTiny => {
                vec![Pointer::writes(0, 1, Some(2)), Pointer::reads(1, 1, Some(2))]
            }
            Routine::Fill | Routine::FillTiny | Routine::FillAligned | Routine::FillAlignedTiny => {
                vec![Pointer::writes(0, 1, Some(2))]
            }
            _ => Vec::new(),
        }
    }
}
