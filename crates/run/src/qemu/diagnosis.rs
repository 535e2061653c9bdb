//! Says where and why an image stopped.

use std::path::Path;

use planish::Target;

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

/// RISC-V's exceptions, by the value of `mcause`.
const EXCEPTIONS: [&str; 8] = [
    "a misaligned jump",
    "executing unmapped memory",
    "an undefined instruction",
    "a breakpoint",
    "an unaligned load",
    "a load from a protected or unmapped address",
    "an unaligned store",
    "a store to a protected or unmapped address",
];

pub fn describe_fault(image: &Path, fault: Fault, target: Target) -> String {
    if target.is_riscv() {
        let cause = EXCEPTIONS
            .get(fault.status as usize)
            .map_or_else(|| format!("mcause {:#x}", fault.status), |&it| it.to_owned());
        return format!("a CPU fault ({cause}, mtval {:#x}) {}", fault.address, place(image, fault.pc, fault.lr));
    }
    let causes = CAUSES.iter().filter(|(bit, _)| fault.status >> bit & 1 == 1);
    let mut details: Vec<String> = causes.map(|(_, cause)| (*cause).to_owned()).collect();
    details.extend((fault.address != 0).then(|| format!("address {:#x}", fault.address)));
    details.push(format!("CFSR {:#x}", fault.status));
    format!("a CPU fault ({}) {}", details.join(", "), place(image, fault.pc, fault.lr))
}

/// Finds where the core stopped in a register dump, from QEMU's monitor or from its report of a lockup.
pub fn place_in_dump(image: &Path, output: &str) -> Option<String> {
    let register = |names: [&str; 2]| names.into_iter().find_map(|name| word_after(output, name));
    Some(place(image, register(["R15=", "\n pc "])?, register(["R14=", " x1/ra "])?))
}

/// What `alignment_watch.c` has reported.
pub fn misalignment(image: &Path, output: &str) -> Option<String> {
    let (address, pc) = (word_after(output, "misaligned address ")?, word_after(output, " at pc ")?);
    Some(format!("a CPU fault (an unaligned access, address {address:#x}) {}", place(image, pc, 0)))
}

fn word_after(text: &str, name: &str) -> Option<u64> {
    u64::from_str_radix(text.split_once(name)?.1.trim_start().get(..8)?, 16).ok()
}
