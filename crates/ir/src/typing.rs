//! The typing rule of the arithmetic operations.

use crate::Op::{self, *};
use crate::Type::{self, F32, F64, I32, I64, Void};

impl Op {
    /// Whether this is an arithmetic operation that can give a `result` from arguments of these types.
    pub fn accepts(self, result: Type, args: &[Type]) -> bool {
        let is = |params: &[Type], gives: Type| args == params && result == gives;
        match self {
            Add | Sub | Mul | DivS | DivU | RemS | RemU | And | Or | Xor | Shl | ShrS | ShrU | Rotr => {
                result.is_int() && args == [result, result]
            }
            Clz | Ctz | Popcnt | Bswap | Extend8 | Extend16 => result.is_int() && args == [result],
            ExtendS | ExtendU => is(&[I32], I64),
            Low | High => is(&[I64], I32),
            Pair | MulWideS | MulWideU => is(&[I32, I32], I64),
            MulHighS | MulHighU => is(&[I64, I64], I64),
            ShlSat | ShrSatS | ShrSatU => is(&[I32, I32], I32),
            Eq | Ne | LtS | LeS | LtU | LeU => is(&[I32, I32], I32) || is(&[I64, I64], I32),
            Select => result != Void && args == [I32, result, result],
            FAdd | FSub | FMul | FDiv | FMin | FMax | FCopysign => result.is_float() && args == [result, result],
            FAbs | FNeg | FSqrt | FCeil | FFloor | FTrunc | FNearest => result.is_float() && args == [result],
            FEq | FNe | FLt | FLe => is(&[F32, F32], I32) || is(&[F64, F64], I32),
            ToIntS | ToIntU => result.is_int() && matches!(args, [F32 | F64]),
            ToFloatS | ToFloatU => result.is_float() && matches!(args, [I32 | I64]),
            Promote => is(&[F32], F64),
            Demote => is(&[F64], F32),
            ToF16 => is(&[F32], I32),
            FromF16 => is(&[I32], F32),
            Vector(op, lanes) => op.accepts(lanes, result, args),
            Bitcast => is(&[I32], F32) || is(&[F32], I32) || is(&[I64], F64) || is(&[F64], I64),
            Const(_) | VectorConst(_) | Context | Address(_) | Frame | Param | StackPointer | StackCheck
            | TableEntry(_) => false,
            Load(_) | Store(_) | Copy(_) | Fill(_) | Bounds { .. } | TrapIf(_) | Charge => false,
            Call(_) | CallIndirect(_) | Result(_) | Landmark(_) | CpuIsSupported | ReturnAddress => false,
            FloatModes | SetFloatModes | Opaque | Packed(_) => false,
        }
    }
}
