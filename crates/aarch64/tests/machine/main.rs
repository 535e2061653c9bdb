//! The back end against LLVM's assembler, and under qemu-aarch64.

mod encoder;
mod frames;
mod ranges;
mod tools;
