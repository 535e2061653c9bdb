//! A [`Machine`] of numbers. What the lifter leaves unknown is a range.

use fastrand::Rng;
use planish_check::isa::{Flags, Machine};
use planish_check::{Fault, Operation, Range};

use crate::code::{ARENA, Code};
use crate::snapshot::{self, SP, Snapshot, WINDOW, WINDOW_BYTES};

#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub range: Range,
    /// Tells copies of an unknown value from others in the same range.
    pub id: u32,
    /// A word of the first snapshot that this grows with, and how fast.
    origin: Option<(usize, u32)>,
}

impl Value {
    pub fn known(self) -> Option<u32> {
        (self.range.span == 0).then_some(self.range.low)
    }

    pub fn admits(self, bits: u32) -> bool {
        bits.wrapping_sub(self.range.low) <= self.range.span && bits & !self.range.ones == 0
    }
}

pub struct Concrete {
    pub registers: [Value; 32],
    /// `None` until the lifter sets them.
    pub flags: Option<Flags<Value>>,
    pub memory: [Option<u8>; WINDOW_BYTES],
    pub code: Code,
    /// The next accesses fault unless they are aligned.
    pub needs_alignment: bool,
    /// After a failure, what to add to which word of the first snapshot to get further.
    pub advice: Option<(usize, u32)>,
    pub rng: Rng,
    values: u32,
}

impl Concrete {
    pub fn new(before: &Snapshot, code: Code, rng: Rng) -> Concrete {
        let registers = std::array::from_fn(|register| {
            let place = if register == 15 { snapshot::ENTRY } else { snapshot::place(register as u32) };
            Value { range: Range::exactly(before[place]), id: register as u32, origin: Some((place, 1)) }
        });
        let memory = std::array::from_fn(|index| Some(snapshot::byte(before, index)));
        Concrete { registers, flags: None, memory, code, needs_alignment: false, advice: None, rng, values: 32 }
    }

    /// The value, if it suits the harness. If not, this advises how to bring it close to `wanted`.
    pub fn steer(&mut self, value: Value, suits: impl Fn(u32) -> bool, wanted: u32) -> Option<u32> {
        let bits = value.known()?;
        if !suits(bits) {
            self.advice = value.origin.and_then(|(at, rate)| Some((at, wanted.wrapping_sub(bits).checked_div(rate)?)));
        }
        suits(bits).then_some(bits)
    }

    fn index(&mut self, address: Value, bytes: u32) -> Result<usize, Fault> {
        let (last, alignment) = (WINDOW_BYTES as u32 - bytes, if self.needs_alignment { 4 } else { 1 });
        let suits = |bits: u32| bits.wrapping_sub(WINDOW) <= last && bits.is_multiple_of(alignment);
        let wanted = WINDOW + (self.rng.u32(16..128) & if self.needs_alignment || self.rng.bool() { !3 } else { !0 });
        self.steer(address, suits, wanted).map(|bits| (bits - WINDOW) as usize).ok_or(Fault::WildAccess)
    }
}

impl Machine for Concrete {
    type Value = Value;

    fn get(&mut self, register: u32) -> Value {
        assert_ne!(register, 15);
        self.registers[register as usize]
    }

    fn set(&mut self, register: u32, value: Value) -> Result<(), Fault> {
        assert_ne!(register, 15);
        // The processor drops the low bits of sp. It is the check's job to see that they are 0.
        if register == SP {
            self.steer(value, |bits| bits.is_multiple_of(4), WINDOW + 128).ok_or(Fault::Frame)?;
        }
        self.registers[register as usize] = value;
        Ok(())
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        let value = self.any(Range::ANY);
        self.set(register, value)
    }

    fn set_flags(&mut self, flags: Flags<Value>) {
        self.flags = Some(flags);
    }

    fn constant(&mut self, bits: u32) -> Value {
        self.any(Range::exactly(bits))
    }

    fn code_address(&mut self, offset: u32) -> Value {
        self.constant(ARENA + offset)
    }

    fn any(&mut self, range: Range) -> Value {
        self.values += 1;
        Value { range, id: self.values, origin: None }
    }

    fn sum(&mut self, a: Value, b: Value, factor: u32) -> Value {
        let range = match (a.known(), b.known()) {
            (Some(a), Some(b)) => Range::exactly(a.wrapping_add(b.wrapping_mul(factor))),
            _ => a.range.plus(b.range.times(factor)),
        };
        let origin = match (a.origin, b.origin) {
            (Some((at, rate)), Some((same, more))) if at == same => {
                Some((at, rate.wrapping_add(more.wrapping_mul(factor))))
            }
            _ => a.origin,
        };
        Value { origin, ..self.any(range) }
    }

    fn apply(&mut self, operation: Operation, a: Value, b: Value) -> Value {
        let bits = a.known().zip(b.known()).and_then(|(a, b)| evaluate(operation, a, b));
        self.any(bits.map_or_else(|| operation.range(a.range, b.range), Range::exactly))
    }

    fn literal(&mut self, offset: u32) -> Result<Value, Fault> {
        let bits = self.code.data(offset, 4, self.rng.u32(..)).ok_or(Fault::WildAccess)?;
        Ok(self.constant(bits))
    }

    fn load(&mut self, address: Value, bytes: u32) -> Result<Value, Fault> {
        let index = self.index(address, bytes)?;
        let mut loaded = self.memory[index..][..bytes as usize].iter().rev();
        let bits = loaded.try_fold(0, |bits, &byte| Some(bits << 8 | u32::from(byte?)));
        let range = bits.map_or(Range::masked(u32::MAX >> (32 - 8 * bytes)), Range::exactly);
        Ok(Value { origin: (bytes == 4 && index.is_multiple_of(4)).then_some((index / 4, 1)), ..self.any(range) })
    }

    fn store(&mut self, address: Value, bytes: u32, value: Value) -> Result<(), Fault> {
        let index = self.index(address, bytes)?;
        for at in 0..bytes as usize {
            self.memory[index + at] = value.known().map(|bits| bits.to_le_bytes()[at]);
        }
        Ok(())
    }
}

fn evaluate(operation: Operation, a: u32, b: u32) -> Option<u32> {
    Some(match operation {
        Operation::And => a & b,
        Operation::Or => a | b,
        Operation::Xor => a ^ b,
        Operation::ShiftLeft => a.unbounded_shl(b),
        Operation::ShiftRight => a.unbounded_shr(b),
        Operation::Multiply => a.wrapping_mul(b),
        Operation::MultiplyHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
        Operation::Divide => a.checked_div(b).unwrap_or(0),
        Operation::LeadingZeros => a.leading_zeros(),
        Operation::Permute => return None,
    })
}
