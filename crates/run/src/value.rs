//! The values that go into and come out of a module.

use std::fmt;

use planish_wasm::ValueType;
use wast::core::V128Const;
use wast::parser::{Parse, ParseBuffer};
use wast::token::{F32, F64};

/// Floats are kept as bits, so that equality is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    I32(i32),
    I64(i64),
    F32(u32),
    F64(u64),
    /// Lane 0 has the lowest bits.
    V128(u128),
    NullFunc,
    /// Some function. It is opaque, so it can be a result but never an argument.
    Func,
    NullExtern,
    /// A number that stands for an object of the host's.
    Extern(u32),
    NullExn,
    /// Some exception. It too can only be a result.
    Exn,
}

impl Value {
    pub fn ty(self) -> ValueType {
        match self {
            Value::I32(_) => ValueType::I32,
            Value::I64(_) => ValueType::I64,
            Value::F32(_) => ValueType::F32,
            Value::F64(_) => ValueType::F64,
            Value::V128(_) => ValueType::V128,
            Value::NullFunc | Value::Func => ValueType::FuncRef,
            Value::NullExtern | Value::Extern(_) => ValueType::ExternRef,
            Value::NullExn | Value::Exn => ValueType::ExnRef,
        }
    }

    /// The value as C holds it. The pointer of an externref is one more than its number, so never NULL.
    pub fn to_bits(self) -> u128 {
        match self {
            Value::I32(value) => value.cast_unsigned().into(),
            Value::I64(value) => value.cast_unsigned().into(),
            Value::F32(bits) => bits.into(),
            Value::F64(bits) => bits.into(),
            Value::V128(bits) => bits,
            Value::NullFunc | Value::NullExtern | Value::NullExn => 0,
            Value::Func | Value::Exn => 1,
            Value::Extern(number) => u128::from(number) + 1,
        }
    }

    /// Ignores the bits above the type's width. Pointers are 32 bits wide.
    pub fn from_bits(ty: ValueType, bits: u128) -> Value {
        let low = bits as u32;
        match ty {
            ValueType::I32 => Value::I32(low.cast_signed()),
            ValueType::I64 => Value::I64(bits as i64),
            ValueType::F32 => Value::F32(low),
            ValueType::F64 => Value::F64(bits as u64),
            ValueType::V128 => Value::V128(bits),
            ValueType::FuncRef if low == 0 => Value::NullFunc,
            ValueType::FuncRef => Value::Func,
            ValueType::ExternRef => low.checked_sub(1).map_or(Value::NullExtern, Value::Extern),
            ValueType::ExnRef if low == 0 => Value::NullExn,
            ValueType::ExnRef => Value::Exn,
        }
    }

    /// Reads a number or a shape and its lanes as the text format writes it, `null`, or the number of an externref.
    pub fn parse(ty: ValueType, text: &str) -> Option<Value> {
        fn literal<T: for<'a> Parse<'a>>(text: &str) -> Option<T> {
            wast::parser::parse(&ParseBuffer::new(text).ok()?).ok()
        }
        match ty {
            ValueType::I32 => literal(text).map(Value::I32),
            ValueType::I64 => literal(text).map(Value::I64),
            ValueType::F32 => literal(text).map(|float: F32| Value::F32(float.bits)),
            ValueType::F64 => literal(text).map(|float: F64| Value::F64(float.bits)),
            ValueType::V128 => {
                literal(text).map(|lanes: V128Const| Value::V128(u128::from_le_bytes(lanes.to_le_bytes())))
            }
            ValueType::FuncRef => (text == "null").then_some(Value::NullFunc),
            ValueType::ExnRef => (text == "null").then_some(Value::NullExn),
            ValueType::ExternRef if text == "null" => Some(Value::NullExtern),
            ValueType::ExternRef => text.parse().ok().filter(|&number| number < u32::MAX).map(Value::Extern),
        }
    }

    /// The value as a script writes it.
    pub fn to_wast(self) -> String {
        match self {
            Value::I32(_) | Value::I64(_) | Value::F32(_) | Value::F64(_) | Value::V128(_) => {
                format!("({}.const {self})", self.ty().name())
            }
            Value::NullFunc => "(ref.null func)".to_owned(),
            Value::Func => "(ref.func)".to_owned(),
            Value::NullExn => "(ref.null exn)".to_owned(),
            Value::Exn => "(ref.exn)".to_owned(),
            Value::NullExtern => "(ref.null extern)".to_owned(),
            Value::Extern(number) => format!("(ref.extern {number})"),
        }
    }
}

/// A number is written so that [`Value::parse`] gives back the same bits.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut nan = |negative: bool, payload: u64, canonical: u64| {
            let sign = if negative { "-" } else { "" };
            if payload == canonical { write!(f, "{sign}nan") } else { write!(f, "{sign}nan:{payload:#x}") }
        };
        match *self {
            Value::F32(bits) if f32::from_bits(bits).is_nan() => nan(bits >> 31 == 1, (bits << 9 >> 9).into(), 1 << 22),
            Value::F64(bits) if f64::from_bits(bits).is_nan() => nan(bits >> 63 == 1, bits << 12 >> 12, 1 << 51),
            Value::F32(bits) => write!(f, "{:?}", f32::from_bits(bits)),
            Value::F64(bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Value::I32(value) => write!(f, "{value}"),
            Value::I64(value) => write!(f, "{value}"),
            Value::V128(bits) => {
                f.write_str("i32x4")?;
                (0..4).try_for_each(|lane| write!(f, " {:#010x}", (bits >> (32 * lane)) as u32))
            }
            Value::NullFunc | Value::NullExtern | Value::NullExn => f.write_str("null"),
            Value::Func => f.write_str("funcref"),
            Value::Exn => f.write_str("exnref"),
            Value::Extern(number) => write!(f, "{number}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_numbers_parse_back_to_the_same_bits() {
        let singles = [0, 1, 0x8000_0000, 0x3f80_0001, 0x7f7f_ffff, 0xff80_0000, 0x7fc0_0000, 0xff80_0001];
        let doubles = [1, 1 << 63, 0x7fef_ffff_ffff_ffff, 0x7ff0 << 48, 0xfff8 << 48, 0x7ff4_0000_0000_0001];
        let integers = [Value::I32(i32::MIN), Value::I64(i64::MIN), Value::I64(-1), Value::V128(u128::MAX / 77)];
        for value in singles.map(Value::F32).into_iter().chain(doubles.map(Value::F64)).chain(integers) {
            assert_eq!(Value::parse(value.ty(), &value.to_string()), Some(value), "{value}");
        }
    }

    #[test]
    fn integers_may_be_unsigned_but_must_fit() {
        assert_eq!(Value::parse(ValueType::I32, "0xffffffff"), Some(Value::I32(-1)));
        assert_eq!(Value::parse(ValueType::I32, "4294967296"), None);
        assert_eq!(Value::parse(ValueType::I32, "1.5"), None);
    }
}
