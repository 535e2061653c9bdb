//! Rule files that suit more than one architecture. A back end lists those that suit it, and then its own.
//!
//! The optimizer's `rules/mod.rs` describes the language, and its tests prove every file in any crate's `rules` folder.

/// Splits an i64 into a pair of i32s, except in sums, differences, ordered comparisons and shifts by a variable.
pub const PAIRS: &str = include_str!("../rules/pairs.rules");
/// For shifts that take their count modulo the width.
pub const MODULAR_SHIFTS: &str = include_str!("../rules/modular_shifts.rules");
/// For registers of 64 bits.
pub const WORD64: &str = include_str!("../rules/word64.rules");
