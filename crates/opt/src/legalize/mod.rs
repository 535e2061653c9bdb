//! Replaces operations that the target lacks, or does slowly, with operations that it has.
//! Arithmetic is rewritten by the target's rules, in `simplify`.

mod addresses;
mod bulk;
mod checks;
mod conditions;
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
pub use conditions::short_circuit;
pub use division::multiply_by_reciprocals;
pub use fuel::lower_charges;
pub use guards::leave_checks_to_guards;
pub use operations::{Routines, bits_of, cast, replace_missing_operations, words};
pub use parameters::split_parameters;
pub use switches::{lower_switches, lower_three_way_switches};
pub use trap_sites::call_recorder_at_traps;
