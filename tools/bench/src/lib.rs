//! What the benchmark shares with the tests of the examples: outside programs, and the cache of what they make.

pub mod cache;
pub mod check_library;
pub mod host;
pub mod rust_toolchain;
