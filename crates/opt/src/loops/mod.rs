//! Passes over innermost loops.

mod affine;
pub mod counter;
mod hoist;
mod nest;
mod pointers;
mod retire;
mod version;

pub use hoist::hoist_invariants;
pub use pointers::step_pointers;
pub use retire::retire_counters;
pub use version::version_for_checks;
