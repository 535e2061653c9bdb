//! What the host computes for each operation.

use planish_ir::{Op, Type};

/// An operation at its types.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub op: Op,
    pub arg: Type,
    pub result: Type,
}

macro_rules! float_operation {
    ($operation:expr, $a:expr, $b:expr) => {{
        let (a, b) = ($a, $b);
        let nan = a.is_nan() || b.is_nan();
        match ($operation.op, $operation.result) {
            (Op::FAdd, _) => (a + b).to_bits().into(),
            (Op::FSub, _) => (a - b).to_bits().into(),
            (Op::FMul, _) => (a * b).to_bits().into(),
            (Op::FDiv, _) => (a / b).to_bits().into(),
            (Op::FMin | Op::FMax, _) if nan => (a + b).to_bits().into(),
            (Op::FMin, _) => std::cmp::min_by(a, b, |a, b| a.total_cmp(b)).to_bits().into(),
            (Op::FMax, _) => std::cmp::max_by(a, b, |a, b| a.total_cmp(b)).to_bits().into(),
            (Op::FSqrt, _) => a.sqrt().to_bits().into(),
            (Op::FCeil, _) => a.ceil().to_bits().into(),
            (Op::FFloor, _) => a.floor().to_bits().into(),
            (Op::FTrunc, _) => a.trunc().to_bits().into(),
            (Op::FNearest, _) => a.round_ties_even().to_bits().into(),
            (Op::FEq, _) => (a == b).into(),
            (Op::FLt, _) => (a < b).into(),
            (Op::FLe, _) => (a <= b).into(),
            (Op::ToIntS, Type::I32) => (a as i32 as u32).into(),
            (Op::ToIntU, Type::I32) => (a as u32).into(),
            (Op::ToIntS, Type::I64) => a as i64 as u64,
            (Op::ToIntU, Type::I64) => a as u64,
            (Op::Promote, _) => (a as f64).to_bits(),
            (Op::Demote, _) => (a as f32).to_bits().into(),
            _ => panic!("no oracle for {:?}", $operation),
        }
    }};
}

impl Operation {
    /// The bits of the result, unless the routine leaves it undefined.
    pub fn expected(self, a: u64, b: u64) -> Option<u64> {
        let signed = |bits| self.arg.signed(bits);
        Some(match (self.op, self.arg, self.result) {
            (_, Type::F32, _) => float_operation!(self, f32::from_bits(a as u32), f32::from_bits(b as u32)),
            (_, Type::F64, _) => float_operation!(self, f64::from_bits(a), f64::from_bits(b)),
            (Op::ToFloatS, _, Type::F32) => (signed(a) as f32).to_bits().into(),
            (Op::ToFloatU, _, Type::F32) => (a as f32).to_bits().into(),
            (Op::ToFloatS, _, Type::F64) => (signed(a) as f64).to_bits(),
            (Op::ToFloatU, _, Type::F64) => (a as f64).to_bits(),
            (Op::Popcnt, ..) => a.count_ones().into(),
            (Op::DivU | Op::DivS | Op::RemU | Op::RemS, ..) if b == 0 => return None,
            (Op::DivU, ..) => a / b,
            (Op::RemU, ..) => a % b,
            (Op::DivS, ..) => signed(a).wrapping_div(signed(b)) as u64,
            (Op::RemS, ..) => signed(a).wrapping_rem(signed(b)) as u64,
            _ => panic!("no oracle for {self:?}"),
        })
    }

    /// Whether `actual` is `expected` or, where that is a NaN, a canonical NaN of either sign.
    pub fn agrees(self, actual: u64, expected: u64) -> bool {
        match self.result {
            Type::F32 if f32::from_bits(expected as u32).is_nan() => actual & 0x7fff_ffff == 0x7fc0_0000,
            Type::F64 if f64::from_bits(expected).is_nan() => actual << 1 == 0x7ff8 << 49,
            _ => actual == expected,
        }
    }
}
