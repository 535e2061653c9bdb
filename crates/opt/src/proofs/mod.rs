//! Proofs, by z3, of the analyses and the expansions that are written in Rust.
//! Those of the rules are in `rules/proofs.rs`.

mod demanded;
mod expansions;
mod facts;
pub mod numbers;
pub mod words;
