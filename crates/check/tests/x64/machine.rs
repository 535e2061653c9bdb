//! A [`Machine`] of numbers. What the lifter leaves unknown is a range.

use planish_check::isa::{Flags, Machine};
use planish_check::{Fault, Interval, Operation, Section};

use crate::case::{CODE, DATA, EDGE_BYTES, PAGE, Snapshot, section_address};

pub type Value = Interval<u64>;

pub fn known(value: Value) -> Option<u64> {
    (value.span == 0).then_some(value.low)
}

pub fn admits(value: Value, bits: u64) -> bool {
    bits.wrapping_sub(value.low) <= value.span && bits & !value.ones == 0
}

pub struct Concrete {
    pub registers: [Value; 16],
    /// `None` until the lifter sets them.
    pub flags: Option<Flags<Value>>,
    pub edges: [Option<u8>; 2 * EDGE_BYTES],
    /// The address and the size of each. One outside the edges does nothing.
    pub accesses: Vec<(u64, u32)>,
}

/// Where in the edges an access starts, if it lies within one.
pub fn place((address, bytes): (u64, u32)) -> Option<usize> {
    let within = |start: u64| usize::try_from(address.wrapping_sub(start)).ok();
    let within = |start| within(start).filter(|&at| at <= EDGE_BYTES - bytes as usize);
    within(DATA).or(within(DATA + PAGE - EDGE_BYTES as u64).map(|at| at + EDGE_BYTES))
}

impl Concrete {
    pub fn new(before: &Snapshot) -> Concrete {
        let (registers, edges) = (before.registers.map(Value::exactly), before.edges.map(Some));
        Concrete { registers, flags: None, edges, accesses: Vec::new() }
    }

    fn access(&mut self, address: Value, bytes: u32) -> &mut [Option<u8>] {
        let access = (known(address).unwrap(), bytes);
        self.accesses.push(access);
        place(access).map_or(&mut [], |at| &mut self.edges[at..][..bytes as usize])
    }
}

impl Machine for Concrete {
    type Word = u64;
    type Value = Value;

    fn get(&mut self, register: u32) -> Value {
        self.registers[register as usize]
    }

    fn set(&mut self, register: u32, value: Value) -> Result<(), Fault> {
        self.registers[register as usize] = value;
        Ok(())
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        self.set(register, Value::ANY)
    }

    fn set_flags(&mut self, flags: Flags<Value>) {
        self.flags = Some(flags);
    }

    fn constant(&mut self, bits: u64) -> Value {
        Value::exactly(bits)
    }

    fn code_address(&mut self, offset: u32) -> Value {
        Value::exactly(CODE + u64::from(offset))
    }

    fn address(&mut self, section: Section, offset: u64) -> Result<Value, Fault> {
        Ok(Value::exactly(section_address(section).wrapping_add(offset)))
    }

    fn any(&mut self, range: Value) -> Value {
        range
    }

    fn sum(&mut self, a: Value, b: Value, factor: u64) -> Value {
        match (known(a), known(b)) {
            (Some(a), Some(b)) => Value::exactly(a.wrapping_add(b.wrapping_mul(factor))),
            _ => a.plus(b.times(factor)),
        }
    }

    fn low_sum(&mut self, a: Value, b: Value, factor: u64) -> Value {
        let sum = self.sum(a, b, factor);
        self.apply(Operation::And, sum, Value::exactly(0xffff_ffff))
    }

    fn apply(&mut self, operation: Operation, a: Value, b: Value) -> Value {
        let bits = known(a).zip(known(b)).and_then(|(a, b)| evaluate(operation, a, b));
        bits.map_or_else(|| operation.range(a, b), Value::exactly)
    }

    fn load(&mut self, address: Value, bytes: u32) -> Result<Value, Fault> {
        assert!(bytes <= 8);
        let loaded = self.access(address, bytes).iter().rev();
        Ok(Value::exactly(loaded.fold(0, |bits, byte| bits << 8 | u64::from(byte.unwrap()))))
    }

    fn store(&mut self, address: Value, bytes: u32, value: Value) -> Result<(), Fault> {
        for (at, byte) in self.access(address, bytes).iter_mut().enumerate() {
            *byte = known(value).map(|bits| bits.to_le_bytes()[at]);
        }
        Ok(())
    }

    fn touch(&mut self, address: Value, bytes: u32, writes: bool) -> Result<(), Fault> {
        let touched = self.access(address, bytes);
        if writes {
            touched.fill(None);
        }
        Ok(())
    }
}

fn evaluate(operation: Operation, a: u64, b: u64) -> Option<u64> {
    let count = b.min(64) as u32;
    Some(match operation {
        Operation::And => a & b,
        Operation::Or => a | b,
        Operation::Xor => a ^ b,
        Operation::ShiftLeft => a.unbounded_shl(count),
        Operation::ShiftRight => a.unbounded_shr(count),
        Operation::Multiply => a.wrapping_mul(b),
        Operation::MultiplyHigh => ((u128::from(a) * u128::from(b)) >> 64) as u64,
        Operation::Divide => a.checked_div(b).unwrap_or(0),
        Operation::LeadingZeros => a.leading_zeros().into(),
        Operation::Permute => return None,
    })
}
