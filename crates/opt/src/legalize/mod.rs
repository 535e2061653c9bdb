//! Replaces what the machine cannot do, or cannot do well, with what it can.
//! The arithmetic on i64 is split by `rules/narrow.rules`.

mod addresses;
mod bulk;
mod checks;
mod division;
mod fuel;
mod guards;
mod operations;
mod parameters;
mod switches;
mod trap_sites;

pub use addresses::shape_addresses;
pub use bulk::inline_short_copies;
pub use checks::lower_checks;
pub use division::multiply_by_reciprocals;
pub use fuel::lower_charges;
pub use guards::leave_checks_to_guards;
pub use operations::{Routines, bits_of, cast, halves, replace_missing_operations};
pub use parameters::split_parameters;
pub use switches::lower_switches;
pub use trap_sites::call_recorder_at_traps;
