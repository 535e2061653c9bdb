//! The encoder and the assembler against GNU's, and the verifier's refusals.

mod assembler;
mod encoder;
mod forms;
mod refusals;
