//! Proofs, by z3, of the analyses' own code. Those of the rules are in `rules/proofs.rs`.

mod demanded;
mod facts;
pub mod numbers;
pub mod paths;
pub mod words;
