//! Proofs, by z3, that the checker's arithmetic on sets of words loses no member and never divides by 0.
//!
//! They run the code that ships on unknown words. The operands are arbitrary: they need not be tightened.
//! Each `proofs!` states the widths, and each width is a test.

mod definitions;
mod forms;
mod halves;
mod intervals;
mod number;
mod operations;
mod prove;
mod samples;
mod word;
