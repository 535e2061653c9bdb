//! The isolation check. `docs/trust.md` states what it proves.
//!
//! It executes each function once, on symbols. A register holds a linear [`Form`] of them, and an address must be a
//! known base plus an offset that is proved to fit. The check searches for nothing: an untrusted [`Certificate`] says
//! what holds where paths join, and gives the steps of each proof. A false one can only get code refused.
//!
//! The crate needs no allocator. Its caller lends it a [`Workspace`].

#![no_std]

pub mod budget;
mod calls;
pub mod certificate;
mod checker;
mod fault;
mod form;
mod image;
mod interval;
pub mod isa;
pub mod joins;
mod judge;
mod memory;
mod operation;
pub mod proof;
mod reader;

mod stack;
mod state;
mod terms;
pub mod thumb;
pub mod walk;

pub use certificate::Certificate;
pub use checker::Checker;
pub use fault::{Fault, Refusal};
pub use form::{Form, Symbol, Term};
pub use image::{Image, Reference, Relocation};
pub use interval::{Interval, Range, Word};
pub use judge::{Judge, MAX_LENGTH, Reason, Span, StackUse};
pub use operation::Operation;
pub use stack::Stack;
pub use state::{Edge, Saved, State, Status, Step, Workspace};
pub use terms::{Condition, Definition, Relation, Terms, Value};
