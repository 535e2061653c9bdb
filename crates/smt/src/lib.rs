//! Bit-vector terms, and a z3 process that decides them.
//!
//! Terms are shared and simplified as they are built, so that two computations of one thing are often one term, and
//! the solver is not asked. A condition is a term of one bit. Every model that is reported has been evaluated here.

mod arithmetic;
mod bits;
mod encode;
mod lemmas;
mod model;
pub mod paths;
mod quotients;
mod solver;
mod sweep;
mod term;

pub use model::Model;
pub use solver::{Answer, Error, Solver, Theory};
pub use term::{Term, with_fresh_terms};
