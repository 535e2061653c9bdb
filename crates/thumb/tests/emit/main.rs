//! The encoder, the assembler and the objects, against LLVM's and GNU's tools.

mod encoder;
mod follow;
mod forms;
mod linking;
mod module;
mod pools;
mod random;
mod ranges;
mod refusals;
mod tools;
mod traps;
