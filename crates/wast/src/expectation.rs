//! What a directive expects of its command.

use std::fmt;

use planish_ir::{Lanes, Trap};
use planish_run::{Outcome, Value};
use planish_wasm::ValueType;
use wast::core::{AbstractHeapType, HeapType, NanPattern, V128Pattern, WastArgCore, WastRetCore};
use wast::token::{F32, F64};
use wast::{WastArg, WastRet};

pub enum Expectation {
    /// Any results.
    Success,
    Results(Vec<Pattern>),
    Trap(Trap),
}

impl Expectation {
    pub fn results(results: &[WastRet]) -> Result<Expectation, String> {
        let patterns = results.iter().map(|result| match result {
            WastRet::Core(result) => Pattern::new(result),
            other => Err(unsupported(other)),
        });
        patterns.collect::<Result<_, _>>().map(Expectation::Results)
    }

    /// Scripts may cut a trap's message short, or add to it, as in "uninitialized element 7".
    pub fn trap(message: &str) -> Result<Expectation, String> {
        let synonyms =
            [("undefined element", Trap::TableOutOfBounds), ("null function reference", Trap::NullReference)];
        let mut known = Trap::ALL.into_iter().map(|trap| (trap.message(), trap)).chain(synonyms);
        let trap =
            known.find(|(text, _)| message.starts_with(text) || (!message.is_empty() && text.starts_with(message)));
        trap.map(|(_, trap)| Expectation::Trap(trap)).ok_or_else(|| format!("no trap has the message {message:?}"))
    }

    pub fn is_met_by(&self, outcome: &Outcome) -> bool {
        match self {
            Expectation::Success => matches!(outcome, Outcome::Returned(_)),
            Expectation::Results(patterns) => matches!(outcome, Outcome::Returned(values)
                if patterns.len() == values.len() && patterns.iter().zip(values).all(|(pattern, &value)| pattern.matches(value))),
            Expectation::Trap(trap) => *outcome == Outcome::Trapped(*trap),
        }
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Expectation::Success => f.write_str("success"),
            Expectation::Results(patterns) if patterns.is_empty() => f.write_str("no result"),
            Expectation::Results(patterns) => f.write_str(&join(patterns)),
            Expectation::Trap(trap) => Outcome::Trapped(*trap).fmt(f),
        }
    }
}

pub enum Pattern {
    Exactly(Value),
    /// Of either sign, with only the quiet bit of its payload set.
    CanonicalNan(ValueType),
    /// Any quiet NaN.
    ArithmeticNan(ValueType),
    /// A vector, lane by lane.
    Lanes(Lanes, Vec<Pattern>),
    AnyExtern,
    AnyNull,
    Either(Vec<Pattern>),
}

impl Pattern {
    fn new(result: &WastRetCore) -> Result<Pattern, String> {
        fn float<T>(pattern: &NanPattern<T>, ty: ValueType, value: impl Fn(&T) -> Value) -> Pattern {
            match pattern {
                NanPattern::CanonicalNan => Pattern::CanonicalNan(ty),
                NanPattern::ArithmeticNan => Pattern::ArithmeticNan(ty),
                NanPattern::Value(float) => Pattern::Exactly(value(float)),
            }
        }
        fn integers<T: Copy>(lanes: Lanes, values: &[T], value: impl Fn(T) -> Value) -> Pattern {
            Pattern::Lanes(lanes, values.iter().map(|&lane| Pattern::Exactly(value(lane))).collect())
        }
        let single = |pattern: &NanPattern<F32>| float(pattern, ValueType::F32, |float| Value::F32(float.bits));
        let double = |pattern: &NanPattern<F64>| float(pattern, ValueType::F64, |float| Value::F64(float.bits));
        Ok(match result {
            WastRetCore::I32(value) => Pattern::Exactly(Value::I32(*value)),
            WastRetCore::I64(value) => Pattern::Exactly(Value::I64(*value)),
            WastRetCore::F32(pattern) => single(pattern),
            WastRetCore::F64(pattern) => double(pattern),
            WastRetCore::V128(pattern) => match pattern {
                V128Pattern::I8x16(lanes) => integers(Lanes::I8, lanes, |lane| Value::I32(lane.cast_unsigned().into())),
                V128Pattern::I16x8(lanes) => {
                    integers(Lanes::I16, lanes, |lane| Value::I32(lane.cast_unsigned().into()))
                }
                V128Pattern::I32x4(lanes) => integers(Lanes::I32, lanes, Value::I32),
                V128Pattern::I64x2(lanes) => integers(Lanes::I64, lanes, Value::I64),
                V128Pattern::F32x4(lanes) => Pattern::Lanes(Lanes::F32, lanes.iter().map(single).collect()),
                V128Pattern::F64x2(lanes) => Pattern::Lanes(Lanes::F64, lanes.iter().map(double).collect()),
            },
            WastRetCore::RefNull(Some(ty)) => Pattern::Exactly(null(ty)?),
            WastRetCore::RefNull(None) => Pattern::AnyNull,
            WastRetCore::RefExtern(Some(number)) => Pattern::Exactly(Value::Extern(*number)),
            WastRetCore::RefExtern(None) => Pattern::AnyExtern,
            WastRetCore::RefFunc(None) => Pattern::Exactly(Value::Func),
            WastRetCore::Either(choices) => {
                Pattern::Either(choices.iter().map(Pattern::new).collect::<Result<_, _>>()?)
            }
            other => return Err(unsupported(other)),
        })
    }

    fn matches(&self, value: Value) -> bool {
        // The bits without the sign, and those of the canonical NaN.
        let float = match value {
            Value::F32(bits) => Some((u64::from(bits << 1 >> 1), 0x7fc0_0000)),
            Value::F64(bits) => Some((bits << 1 >> 1, 0x7ff8 << 48)),
            Value::I32(_)
            | Value::I64(_)
            | Value::V128(_)
            | Value::NullFunc
            | Value::Func
            | Value::NullExtern
            | Value::Extern(_)
            | Value::NullExn
            | Value::Exn => None,
        };
        match self {
            Pattern::Exactly(expected) => *expected == value,
            Pattern::CanonicalNan(ty) => *ty == value.ty() && float.is_some_and(|(bits, nan)| bits == nan),
            Pattern::ArithmeticNan(ty) => *ty == value.ty() && float.is_some_and(|(bits, nan)| bits & nan == nan),
            Pattern::Lanes(lanes, patterns) => {
                let lane = |index| Value::from_bits(lane_type(*lanes), lanes.lane(value.to_bits(), index).into());
                value.ty() == ValueType::V128
                    && (0..).zip(patterns).all(|(index, pattern)| pattern.matches(lane(index)))
            }
            Pattern::AnyExtern => matches!(value, Value::Extern(_)),
            Pattern::AnyNull => matches!(value, Value::NullFunc | Value::NullExtern | Value::NullExn),
            Pattern::Either(choices) => choices.iter().any(|choice| choice.matches(value)),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Pattern::Exactly(value) => f.write_str(&value.to_wast()),
            Pattern::CanonicalNan(ty) => write!(f, "({}.const nan:canonical)", ty.name()),
            Pattern::ArithmeticNan(ty) => write!(f, "({}.const nan:arithmetic)", ty.name()),
            Pattern::Lanes(lanes, patterns) => write!(f, "({} {})", lanes.name(), join(patterns)),
            Pattern::AnyExtern => f.write_str("(ref.extern)"),
            Pattern::AnyNull => f.write_str("(ref.null)"),
            Pattern::Either(choices) => write!(f, "(either {})", join(choices)),
        }
    }
}

fn lane_type(lanes: Lanes) -> ValueType {
    match lanes {
        Lanes::I8 | Lanes::I16 | Lanes::I32 => ValueType::I32,
        Lanes::I64 => ValueType::I64,
        Lanes::F32 => ValueType::F32,
        Lanes::F64 => ValueType::F64,
    }
}

fn join(patterns: &[Pattern]) -> String {
    patterns.iter().map(Pattern::to_string).collect::<Vec<_>>().join(" ")
}

pub fn argument(argument: &WastArg) -> Result<Value, String> {
    match argument {
        WastArg::Core(WastArgCore::I32(value)) => Ok(Value::I32(*value)),
        WastArg::Core(WastArgCore::I64(value)) => Ok(Value::I64(*value)),
        WastArg::Core(WastArgCore::F32(value)) => Ok(Value::F32(value.bits)),
        WastArg::Core(WastArgCore::F64(value)) => Ok(Value::F64(value.bits)),
        WastArg::Core(WastArgCore::V128(lanes)) => Ok(Value::V128(u128::from_le_bytes(lanes.to_le_bytes()))),
        WastArg::Core(WastArgCore::RefNull(ty)) => null(ty),
        WastArg::Core(WastArgCore::RefExtern(number)) if *number < u32::MAX => Ok(Value::Extern(*number)),
        other => Err(unsupported(other)),
    }
}

fn null(ty: &HeapType) -> Result<Value, String> {
    match ty {
        HeapType::Abstract { shared: false, ty: AbstractHeapType::Func | AbstractHeapType::NoFunc }
        | HeapType::Concrete(_) => Ok(Value::NullFunc),
        HeapType::Abstract { shared: false, ty: AbstractHeapType::Exn | AbstractHeapType::NoExn } => Ok(Value::NullExn),
        HeapType::Abstract { shared: false, ty: AbstractHeapType::Extern | AbstractHeapType::NoExtern } => {
            Ok(Value::NullExtern)
        }
        other => Err(unsupported(other)),
    }
}

fn unsupported(value: impl fmt::Debug) -> String {
    format!("the value {value:?} is not supported")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nan_patterns_ignore_the_sign_and_demand_the_quiet_bit() {
        let (canonical, arithmetic) = (Pattern::CanonicalNan(ValueType::F32), Pattern::ArithmeticNan(ValueType::F32));
        let verdicts = |value| (canonical.matches(value), arithmetic.matches(value));
        assert_eq!(verdicts(Value::F32(0xffc0_0000)), (true, true));
        assert_eq!(verdicts(Value::F32(0x7fc0_0001)), (false, true));
        assert_eq!(verdicts(Value::F32(0x7fa0_0000)), (false, false));
        assert_eq!(verdicts(Value::F32(0x7f80_0000)), (false, false));
        assert_eq!(verdicts(Value::F64(0x7ff8 << 48)), (false, false));
    }

    #[test]
    fn each_lane_of_a_vector_has_its_own_pattern() {
        let lanes = vec![Pattern::CanonicalNan(ValueType::F64), Pattern::Exactly(Value::F64(7))];
        let pattern = Pattern::Lanes(Lanes::F64, lanes);
        assert!(pattern.matches(Value::V128(7 << 64 | 0xfff8 << 48)));
        assert!(!pattern.matches(Value::V128(6 << 64 | 0xfff8 << 48)));
        assert!(!pattern.matches(Value::V128(7 << 64 | 0xfff9 << 48)));
    }
}
