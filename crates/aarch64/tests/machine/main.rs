//! The back end against LLVM's assembler, and under qemu-aarch64.

mod encoder;
mod frames;
mod neon;
mod ranges;
mod tools;
