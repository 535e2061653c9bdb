//! Says where and why an image stopped.

use std::path::Path;

use crate::driver::{Fault, place};

/// The bits of the Configurable Fault Status Register that compiled code can set.
const CAUSES: [(u32, &str); 11] = [
    (0, "executing memory that forbids it"),
    (1, "a protected address"),
    (4, "a bad stack pointer"),
    (8, "executing unmapped memory"),
    (9, "an unmapped address"),
    (12, "a bad stack pointer"),
    (16, "an undefined instruction"),
    (17, "a branch to an address without the Thumb bit"),
    (19, "a floating-point instruction with no FPU"),
    (24, "an unaligned access"),
    (25, "a division by zero"),
];

pub fn describe_fault(image: &Path, fault: Fault) -> String {
    let causes = CAUSES.iter().filter(|(bit, _)| fault.status >> bit & 1 == 1);
    let mut details: Vec<String> = causes.map(|(_, cause)| (*cause).to_owned()).collect();
    details.extend((fault.address != 0).then(|| format!("address {:#x}", fault.address)));
    details.push(format!("CFSR {:#x}", fault.status));
    format!("a CPU fault ({}) {}", details.join(", "), place(image, fault.pc, fault.lr))
}

/// Finds where the core stopped in a register dump, from QEMU's monitor or from its report of a lockup.
pub fn place_in_dump(image: &Path, output: &str) -> Option<String> {
    let register = |name| u64::from_str_radix(output.split_once(name)?.1.get(..8)?, 16).ok();
    Some(place(image, register("R15=")?, register("R14=")?))
}
