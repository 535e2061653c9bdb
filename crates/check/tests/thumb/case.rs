//! A program, the state that it starts from, and what the lifter says of the state that it leaves.

use std::fmt;

use crate::machine::Concrete;
use crate::snapshot::{self, FLAGS, Snapshot, place};

/// Instructions, each with its distance from the first.
pub type Program = Vec<(i32, u32)>;

pub struct Case {
    pub program: Program,
    pub before: Snapshot,
    pub after: Concrete,
    /// Where the lifter went, from the first instruction to the exit, by distance from the first.
    pub path: Vec<i32>,
}

impl Case {
    pub fn disagreement(&self, found: &Snapshot) -> Option<String> {
        self.after.disagreement(&snapshot::registers(found), snapshot::nzcv(found), &snapshot::window(found))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.program.iter().try_for_each(|(distance, bits)| write!(f, "{distance}: {bits:04x}, "))?;
        let core: Vec<u32> = (0..15).map(|register| self.before[place(register)]).collect();
        write!(f, "at {:#x} from NZCV {:04b} and {core:x?}", self.before[snapshot::ENTRY] - 1, self.before[FLAGS] >> 28)
    }
}
