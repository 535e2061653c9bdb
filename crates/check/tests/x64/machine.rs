//! The memory that `harness.c` gives a case, and what is noted of its accesses.

use planish_check::{Fault, Section};

use crate::case::{CODE, DATA, EDGE_BYTES, PAGE, Snapshot};
use crate::common::machine::{self, Harness, Value};

pub type Concrete = machine::Concrete<u64, Process>;

#[derive(Default)]
pub struct Process {
    /// The address and the size of each. One outside the edges does nothing.
    pub accesses: Vec<(u64, u32)>,
}

pub fn machine(before: &Snapshot) -> Concrete {
    Concrete::new(&before.registers, before.nzcv(), &before.edges, Process::default())
}

/// Where in the edges an access starts, if it lies within one.
pub fn place((address, bytes): (u64, u32)) -> Option<usize> {
    let within = |start: u64| usize::try_from(address.wrapping_sub(start)).ok();
    let within = |start| within(start).filter(|&at| at <= EDGE_BYTES - bytes as usize);
    within(DATA).or(within(DATA + PAGE - EDGE_BYTES as u64).map(|at| at + EDGE_BYTES))
}

impl Harness for Process {
    type Word = u64;

    fn section_start(section: Section) -> u64 {
        match section {
            Section::Code => CODE,
            Section::Constants => 0x2000_0000,
            Section::Instance => 0x0800_0000,
        }
    }

    fn locate(&mut self, address: Value<u64>, bytes: u32, _: bool) -> Result<Option<usize>, Fault> {
        let access = (address.known().expect("the address is unknown"), bytes);
        self.accesses.push(access);
        Ok(place(access))
    }
}
