//! Profiles: counts of the calls of a module's functions, and of the ways that its branches go.
//!
//! They are counts of the module's own control flow, so they mean the same on every target and under all flags.

pub mod format;
mod instrument;
mod survey;
mod weigh;

use planish_ir::Block;

pub use self::survey::Survey;
pub(crate) use self::weigh::{heat_program, weigh};
use crate::{Config, Error, decode};

/// A block that ends in a branch of the module's, and the first of that branch's counters. Each edge has one, in order.
pub(crate) type CountedBranch = (Block, u32);

/// The key and the counters of a binary module's profiles.
pub fn survey(wasm: &[u8]) -> Result<Survey, Error> {
    Survey::of(&decode::decode(wasm, Config::SUPPORTED_FEATURES)?)
}
