//! Passes over innermost loops.

mod affine;
mod aligned;
mod close;
pub mod counter;
mod hoist;
mod nest;
mod pointers;
mod retire;
mod translate;
mod unroll;
mod version;
mod widen;

use planish_ir::Function;

use crate::Context;
use crate::edit::homes;
pub use affine::Affine;
pub use hoist::hoist_invariants;
pub use pointers::step_pointers;
pub use translate::translate_loops;
pub use unroll::unroll_loops;
pub use version::version_for_checks;
pub use widen::widen_counters;

/// Eliminates counters and then hoists invariants, sharing one [`nest::Nest`] since the first changes no edge. Returns
/// whether there is any loop to work on.
pub fn retire_and_hoist(function: &mut Function, context: &Context) -> bool {
    let Some(mut nest) = retire::retire_counters(function) else { return false };
    nest.homes = homes(function);
    hoist::hoist_from(function, context, nest);
    true
}
