//! A [`Machine`] of numbers. What the lifter leaves unknown is a range.

use planish_check::isa::{Comparison, Flags, Machine, Test};
use planish_check::{Fault, Integer, Interval, Operation, Section};

use super::flags::{self, COMPARISONS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value<W> {
    pub range: Interval<W>,
    /// Tells copies of an unknown value from others in the same range.
    pub id: u32,
    /// Whether [`Machine::low_sum`] gave it, so that the check would see at once that it fits in 32 bits.
    pub is_cut: bool,
    /// A word of the first state that this grows with, and how fast, if the harness follows that.
    pub origin: Option<(usize, W)>,
}

impl<W: Integer> Value<W> {
    pub fn known(self) -> Option<W> {
        (self.range.span == W::ZERO).then_some(self.range.low)
    }

    fn admits(self, bits: W) -> bool {
        bits.minus(self.range.low) <= self.range.span && bits & !self.range.ones == W::ZERO
    }
}

/// Where one instruction set's harness has its memory, and what it notes of a case.
pub trait Harness {
    type Word: Integer;

    fn section_start(section: Section) -> Self::Word;

    /// Where in [`Concrete::memory`] an access starts. One that is elsewhere reads 0 and writes nothing.
    fn locate(&mut self, address: Value<Self::Word>, bytes: u32, writes: bool) -> Result<Option<usize>, Fault>;

    fn before_get(_register: u32) {}

    fn before_set(&mut self, _register: u32, _: Value<Self::Word>) -> Result<(), Fault> {
        Ok(())
    }

    /// The word of the first state that a load from this index reads. See [`Value::origin`].
    fn word_at(_index: usize, _bytes: u32) -> Option<usize> {
        None
    }
}

#[derive(Clone)]
pub struct Concrete<W, H> {
    pub registers: Vec<Value<W>>,
    /// `None` until the lifter sets them.
    pub flags: Option<Flags<Value<W>>>,
    pub memory: Vec<Option<u8>>,
    pub harness: H,
    /// The units that the lifter has read before it defined them, and those that it has defined.
    pub inputs: u64,
    pub defined: u64,
    first_nzcv: u64,
    values: u32,
}

impl<W: Integer, H: Harness<Word = W>> Concrete<W, H> {
    pub fn new(registers: &[W], nzcv: u64, memory: &[u8], harness: H) -> Self {
        let value = |(&bits, id)| Value { range: Interval::exactly(bits), id, is_cut: false, origin: None };
        Concrete {
            registers: registers.iter().zip(0..).map(value).collect(),
            flags: None,
            memory: memory.iter().copied().map(Some).collect(),
            harness,
            inputs: 0,
            defined: 0,
            first_nzcv: nzcv,
            values: registers.len() as u32,
        }
    }

    /// How a branch's test comes out, if the lifter has said enough.
    pub fn outcome(&self, test: Test<Value<W>>) -> Option<bool> {
        match test {
            Test::Flags(comparison) => self.compare(comparison, Value::known),
            Test::IsZero(value) => Some(value.known()? == W::ZERO),
            Test::IsNegative(value) => Some(value.known()?.signed() < 0),
        }
    }

    /// Flags that the lifter has not set are as they were at first.
    fn compare(&self, comparison: Comparison, number: impl Fn(Value<W>) -> Option<W>) -> Option<bool> {
        let (a, b) = match (self.flags, comparison) {
            (None, _) => return Some(flags::real(comparison, self.first_nzcv)),
            (Some(Flags::Compared(a, b)), _) => (number(a)?, number(b)?),
            (Some(Flags::Result(value)), Comparison::Equal | Comparison::Negative) => (number(value)?, W::ZERO),
            _ => return None,
        };
        Some(flags::compare(comparison, a, b))
    }

    /// What in a real state is not as the lifter says.
    pub fn disagreement(&self, registers: &[W], nzcv: u64, memory: &[u8]) -> Option<String> {
        assert_eq!((registers.len(), memory.len()), (self.registers.len(), self.memory.len()));
        let pairs = || self.registers.iter().copied().zip(registers.iter().copied());
        // An unknown value turns out to be what the first register that holds it has.
        let number = |value: Value<W>| value.known().or_else(|| Some(pairs().find(|it| it.0.id == value.id)?.1));
        for (register, (value, bits)) in pairs().enumerate() {
            if !value.admits(bits) || number(value) != Some(bits) {
                return Some(format!("register {register} is {bits:x?}, not {:x?}", value.range));
            }
        }
        for (index, (expected, &byte)) in self.memory.iter().zip(memory).enumerate() {
            if expected.is_some_and(|expected| expected != byte) {
                return Some(format!("byte {index} is {byte:x}, not {expected:x?}"));
            }
        }
        COMPARISONS.into_iter().find_map(|comparison| {
            let lifted = self.compare(comparison, number)?;
            (lifted != flags::real(comparison, nzcv)).then(|| format!("{comparison:?} is not {lifted}"))
        })
    }

    fn bytes(&mut self, index: Option<usize>, bytes: u32) -> &mut [Option<u8>] {
        index.map_or(&mut [], |index| &mut self.memory[index..][..bytes as usize])
    }
}

impl<W: Integer, H: Harness<Word = W>> Machine for Concrete<W, H> {
    type Word = W;
    type Value = Value<W>;

    fn get(&mut self, register: u32) -> Value<W> {
        H::before_get(register);
        self.reads(1 << register);
        self.registers[register as usize]
    }

    fn set(&mut self, register: u32, value: Value<W>) -> Result<(), Fault> {
        self.harness.before_set(register, value)?;
        self.registers[register as usize] = value;
        self.defines(1 << register);
        Ok(())
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        let value = self.any(Interval::ANY);
        self.set(register, value)?;
        self.defined &= !(1 << register);
        Ok(())
    }

    fn reads(&mut self, units: u64) {
        self.inputs |= units & !self.defined;
    }

    fn defines(&mut self, units: u64) {
        self.defined |= units;
    }

    fn get_scratch(&mut self, unit: u32) -> Value<W> {
        self.reads(1 << unit);
        self.any(Interval::ANY)
    }

    fn set_scratch(&mut self, unit: u32, _: Value<W>) {
        self.defines(1 << unit);
    }

    fn set_flags(&mut self, flags: Flags<Value<W>>) {
        self.flags = Some(flags);
    }

    fn constant(&mut self, bits: W) -> Value<W> {
        self.any(Interval::exactly(bits))
    }

    fn code_address(&mut self, offset: u32) -> Value<W> {
        self.constant(H::section_start(Section::Code).plus(W::of(offset)))
    }

    fn address(&mut self, section: Section, offset: W) -> Result<Value<W>, Fault> {
        Ok(self.constant(H::section_start(section).plus(offset)))
    }

    fn any(&mut self, range: Interval<W>) -> Value<W> {
        self.values += 1;
        Value { range, id: self.values, is_cut: false, origin: None }
    }

    fn sum(&mut self, a: Value<W>, b: Value<W>, factor: W) -> Value<W> {
        let range = match (a.known(), b.known()) {
            (Some(a), Some(b)) => Interval::exactly(a.plus(b.times(factor))),
            _ => a.range.plus(b.range.times(factor)),
        };
        let origin = match (a.origin, b.origin) {
            (Some((at, rate)), Some((same, more))) if at == same => Some((at, rate.plus(more.times(factor)))),
            _ => a.origin,
        };
        Value { origin, ..self.any(range) }
    }

    fn low_sum(&mut self, a: Value<W>, b: Value<W>, factor: W) -> Value<W> {
        let (sum, low) = (self.sum(a, b, factor), self.constant(W::of(u32::MAX)));
        let fits = sum.range.unsigned().1.small().is_some();
        Value { is_cut: true, ..if fits { sum } else { self.apply(Operation::And, sum, low) } }
    }

    fn apply(&mut self, operation: Operation, a: Value<W>, b: Value<W>) -> Value<W> {
        let bits = a.known().zip(b.known()).and_then(|(a, b)| evaluate(operation, a, b));
        self.any(bits.map_or_else(|| operation.range(a.range, b.range), Interval::exactly))
    }

    fn load(&mut self, address: Value<W>, bytes: u32) -> Result<Value<W>, Fault> {
        assert!(bytes <= W::BYTES);
        let index = self.harness.locate(address, bytes, false)?;
        let bits = self.bytes(index, bytes).iter().rev().try_fold(0, |bits, &byte| Some(bits << 8 | u64::from(byte?)));
        let unknown = Interval::masked(W::wrap(u64::MAX >> (64 - 8 * bytes)));
        let origin = index.and_then(|index| Some((H::word_at(index, bytes)?, W::ONE)));
        Ok(Value { origin, ..self.any(bits.map(W::wrap).map_or(unknown, Interval::exactly)) })
    }

    fn store(&mut self, address: Value<W>, bytes: u32, value: Value<W>) -> Result<(), Fault> {
        assert!(bytes <= W::BYTES);
        let index = self.harness.locate(address, bytes, true)?;
        for (at, byte) in self.bytes(index, bytes).iter_mut().enumerate() {
            *byte = value.known().map(|bits| bits.into().to_le_bytes()[at]);
        }
        Ok(())
    }

    fn touch(&mut self, address: Value<W>, bytes: u32, writes: bool) -> Result<(), Fault> {
        let index = self.harness.locate(address, bytes, writes)?;
        if writes {
            self.bytes(index, bytes).fill(None);
        }
        Ok(())
    }
}

fn evaluate<W: Integer>(operation: Operation, a: W, b: W) -> Option<W> {
    let (a, b) = (u128::from(a.into()), u128::from(b.into()));
    let count = b.min(W::BITS.into());
    let result = match operation {
        Operation::And => a & b,
        Operation::Or => a | b,
        Operation::Xor => a ^ b,
        Operation::ShiftLeft => a << count,
        Operation::ShiftRight => a >> count,
        Operation::Multiply => a * b,
        Operation::MultiplyHigh => (a * b) >> W::BITS,
        Operation::Divide => a.checked_div(b).unwrap_or(0),
        Operation::LeadingZeros => (a.leading_zeros() + W::BITS - u128::BITS).into(),
        Operation::Permute => return None,
    };
    Some(W::wrap(result as u64))
}
