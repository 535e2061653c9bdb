//! A [`Machine`] of numbers. What the lifter leaves unknown is a range.

use std::ops::Range;

use planish_check::isa::{Flags, Machine};
use planish_check::{Fault, Interval, Operation, Section};

use crate::case::{ARENA, ARENA_BYTES, State, WINDOW_BYTES};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub range: Interval<u64>,
    /// Tells copies of an unknown value from others in the same range.
    pub id: u32,
}

impl Value {
    pub fn known(self) -> Option<u64> {
        (self.range.span == 0).then_some(self.range.low)
    }

    pub fn admits(self, bits: u64) -> bool {
        bits.wrapping_sub(self.range.low) <= self.range.span && bits & !self.range.ones == 0
    }
}

#[derive(Clone)]
pub struct Concrete {
    pub registers: [Value; 40],
    /// `None` until the lifter sets them.
    pub flags: Option<Flags<Value>>,
    pub memory: [Option<u8>; WINDOW_BYTES],
    window: u64,
    /// From the start of the first access outside the arena to the end of the last.
    pub accessed: Option<Range<u64>>,
    /// The offsets in the code that were last read into a vector register.
    pub literal: Option<Range<u64>>,
    /// Whether an access was below sp as it then stood.
    pub was_below_stack: bool,
    values: u32,
}

impl Concrete {
    pub fn new(before: &State, window: u64) -> Concrete {
        let registers =
            std::array::from_fn(|at| Value { range: Interval::exactly(before.registers[at]), id: at as u32 });
        let memory = before.window.map(Some);
        Concrete {
            registers,
            flags: None,
            memory,
            window,
            accessed: None,
            literal: None,
            was_below_stack: false,
            values: 40,
        }
    }

    /// The bytes, or none if they are outside the window.
    fn access(&mut self, address: Value, bytes: u32) -> &mut [Option<u8>] {
        let start = address.known().expect("the address is unknown");
        self.was_below_stack |= self.registers[31].known().is_some_and(|sp| start < sp);
        self.accessed.get_or_insert(start..start).end = start.wrapping_add(bytes.into());
        let from = self.memory.get_mut(start.wrapping_sub(self.window) as usize..);
        from.and_then(|it| it.get_mut(..bytes as usize)).unwrap_or_default()
    }
}

pub fn section_start(section: Section) -> u64 {
    ARENA + u64::from(ARENA_BYTES) * section as u64
}

impl Machine for Concrete {
    type Word = u64;
    type Value = Value;

    fn get(&mut self, register: u32) -> Value {
        self.registers[register as usize]
    }

    fn set(&mut self, register: u32, value: Value) -> Result<(), Fault> {
        assert_ne!(register, 18);
        self.registers[register as usize] = value;
        Ok(())
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        let value = self.any(Interval::ANY);
        self.set(register, value)
    }

    fn set_flags(&mut self, flags: Flags<Value>) {
        self.flags = Some(flags);
    }

    fn constant(&mut self, bits: u64) -> Value {
        self.any(Interval::exactly(bits))
    }

    fn code_address(&mut self, offset: u32) -> Value {
        self.constant(ARENA + u64::from(offset))
    }

    fn address(&mut self, section: Section, offset: u64) -> Result<Value, Fault> {
        Ok(self.constant(section_start(section).wrapping_add(offset)))
    }

    fn any(&mut self, range: Interval<u64>) -> Value {
        self.values += 1;
        Value { range, id: self.values }
    }

    fn sum(&mut self, a: Value, b: Value, factor: u64) -> Value {
        match (a.known(), b.known()) {
            (Some(a), Some(b)) => self.constant(a.wrapping_add(b.wrapping_mul(factor))),
            _ => self.any(a.range.plus(b.range.times(factor))),
        }
    }

    fn low_sum(&mut self, a: Value, b: Value, factor: u64) -> Value {
        let (sum, low) = (self.sum(a, b, factor), u64::from(u32::MAX));
        match sum.known() {
            Some(bits) => self.constant(bits & low),
            None if sum.range.unsigned().1 <= low => sum,
            None => self.any(Interval::masked(sum.range.ones & low)),
        }
    }

    fn apply(&mut self, operation: Operation, a: Value, b: Value) -> Value {
        let bits = a.known().zip(b.known()).and_then(|(a, b)| evaluate(operation, a, b));
        self.any(bits.map_or_else(|| operation.range(a.range, b.range), Interval::exactly))
    }

    fn load(&mut self, address: Value, bytes: u32) -> Result<Value, Fault> {
        assert!(bytes <= 8);
        let bits = self.access(address, bytes).iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(byte.unwrap()));
        Ok(self.constant(bits))
    }

    fn store(&mut self, address: Value, bytes: u32, value: Value) -> Result<(), Fault> {
        for (at, byte) in self.access(address, bytes).iter_mut().enumerate() {
            *byte = value.known().map(|bits| bits.to_le_bytes()[at]);
        }
        Ok(())
    }

    fn touch(&mut self, address: Value, bytes: u32, writes: bool) -> Result<(), Fault> {
        match address.known().map(|it| it.wrapping_sub(ARENA)) {
            _ if writes => self.access(address, bytes).fill(None),
            Some(offset) if offset < ARENA_BYTES.into() => self.literal = Some(offset..offset + u64::from(bytes)),
            _ => _ = self.access(address, bytes),
        }
        Ok(())
    }
}

fn evaluate(operation: Operation, a: u64, b: u64) -> Option<u64> {
    Some(match operation {
        Operation::And => a & b,
        Operation::Or => a | b,
        Operation::Xor => a ^ b,
        Operation::ShiftLeft => a.unbounded_shl(b.min(64) as u32),
        Operation::ShiftRight => a.unbounded_shr(b.min(64) as u32),
        Operation::Multiply => a.wrapping_mul(b),
        Operation::MultiplyHigh => ((u128::from(a) * u128::from(b)) >> 64) as u64,
        Operation::Divide => a.checked_div(b).unwrap_or(0),
        Operation::LeadingZeros => a.leading_zeros().into(),
        Operation::Permute => return None,
    })
}
