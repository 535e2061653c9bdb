//! The memory that `harness.c` gives a case, and what is noted of its accesses.

use std::ops::Range;

use planish_check::{Fault, Section};

use crate::case::{ARENA, ARENA_BYTES, State, WINDOW_BYTES};
use crate::common::machine::{self, Harness};

pub type Value = machine::Value<u64>;
pub type Concrete = machine::Concrete<u64, Process>;

#[derive(Clone, Default)]
pub struct Process {
    window: u64,
    sp: Option<u64>,
    /// From the start of the first access outside the arena to the end of the last.
    pub accessed: Option<Range<u64>>,
    /// The offsets in the code that were last read.
    pub literal: Option<Range<u64>>,
    /// Whether an access was below sp as it then stood.
    pub was_below_stack: bool,
}

pub fn machine(before: &State, window: u64) -> Concrete {
    let process = Process { window, sp: Some(before.registers[31]), ..Process::default() };
    Concrete::new(&before.registers, before.nzcv, &before.window, process)
}

impl Harness for Process {
    type Word = u64;

    fn section_start(section: Section) -> u64 {
        ARENA + u64::from(ARENA_BYTES) * section as u64
    }

    fn locate(&mut self, address: Value, bytes: u32, writes: bool) -> Result<Option<usize>, Fault> {
        let start = address.known().expect("the address is unknown");
        let (offset, index) = (start.wrapping_sub(ARENA), start.wrapping_sub(self.window) as usize);
        if !writes && offset < ARENA_BYTES.into() {
            self.literal = Some(offset..offset + u64::from(bytes));
            return Ok(None);
        }
        self.was_below_stack |= self.sp.is_some_and(|sp| start < sp);
        self.accessed.get_or_insert(start..start).end = start.wrapping_add(bytes.into());
        Ok((index <= WINDOW_BYTES - bytes as usize).then_some(index))
    }

    fn before_set(&mut self, register: u32, value: Value) -> Result<(), Fault> {
        assert_ne!(register, 18);
        if register == 31 {
            self.sp = value.known();
        }
        Ok(())
    }
}
