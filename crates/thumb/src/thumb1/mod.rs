//! The back end for Armv6-M and Armv8-M Baseline, whose instructions are nearly all those of 16 bits.
//!
//! It selects from the same [`crate::inst::Op`]s as Thumb-2, and shares the encoder, the assembler and the
//! verifier. Only r0 to r6 are allocated. Of the high registers r8 may hold the fuel and r10 a limit, ip keeps a low
//! register that is borrowed for a moment or a value for an accessor, and r9 and r11 are never touched.

mod abi;
mod accessors;
mod backend;
mod constants;
mod expand;
mod flags;
mod frame;
mod inst;
mod layout;
mod limit;
mod millicode;
mod near;
mod outline;
mod reloads;
mod routes;
mod select;
mod spec;
mod unwind;

pub use backend::Thumb1;
pub use spec::spec;
