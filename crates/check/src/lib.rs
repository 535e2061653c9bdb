//! The isolation check. `docs/trust.md` states what it proves.
//!
//! It executes each function once, on symbols. A register holds a linear [`Form`] of them, and an address must be a
//! known base plus an offset that is proved to fit. The check searches for nothing: an untrusted [`Certificate`] says
//! what holds where paths join, and gives the steps of each proof. A false one can only get code refused.
//!
//! The crate needs no allocator. Its caller lends it a [`Workspace`].

#![no_std]

pub mod aarch64;
pub mod budget;
mod calls;
pub mod certificate;
mod checker;
mod clauses;
mod dispatch;
mod execute;
mod fault;
mod fields;
mod form;
mod frame;
mod image;
mod interval;
pub mod isa;
pub mod joins;
mod judge;
mod locations;
mod memory;
mod operation;
pub mod proof;
pub mod reader;
mod records;
pub mod riscv;
pub mod secrecy;
mod stack;
mod state;
mod storage;
pub mod suspension;
mod terms;
pub mod thumb;
mod value;
pub mod walk;
mod word;
pub mod x64;

pub use certificate::Certificate;
pub use checker::Checker;
pub use execute::{Edge, Step};
pub use fault::{Fault, Refusal};
pub use form::{Form, Symbol, Term};
pub use image::{Floats, Image, Reference, Relocation, Section, Veneers};
pub use interval::{Interval, Range};
pub use judge::{Judge, Reason, Span, StackUse};
pub use locations::{Locations, Snapshot};
pub use memory::RECORD_WORDS;
pub use operation::Operation;
pub use stack::Stack;
pub use state::{GUEST_STACK_SYMBOL, Metering, STACK_SYMBOL, Saved, State, Status};
pub use storage::{Needs, Store, Workspace};
pub use terms::{Definition, Entry, Terms};
pub use value::{Condition, Content, Extent, Relation, Value};
pub use word::{Integer, Word};
