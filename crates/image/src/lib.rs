//! The format of a loadable image, `.pli`. `docs/images.md` gives it byte by byte.
//!
//! An image is its [`Header`], code, imports, exports, certificate and signature, and a CRC-32 of all those. Each part
//! starts at a multiple of 4, and every number is little-endian. The signature covers all that comes before it.
//!
//! The crate needs no allocator, and no input makes it panic.

#![no_std]

mod header;
pub mod names;
mod read;
mod refusal;

pub use header::{Header, at, flag, isa, prefix, scheme};
pub use read::{Image, checksum};
pub use refusal::Refusal;

/// The first four bytes. They, the length after them and the checksum at the end keep their places in every version.
pub const MAGIC: u32 = u32::from_le_bytes(*b"\x7fPLI");
pub const VERSION: u32 = 1;
/// An image's address is a multiple of this.
pub const ALIGNMENT: u32 = 4;
/// An instance's address and size are multiples of this.
pub const INSTANCE_ALIGNMENT: u32 = 8;
pub const CHECKSUM_BYTES: u32 = 4;
/// What an image's figures for the stack allow for the loader's own frame, besides what its code takes.
pub const LOADER_STACK_BYTES: u32 = 48;
/// The most stack that the entries [`Header::place`] and [`Header::peek`] take. An import may come to call them.
pub const MEMORY_STACK_BYTES: u32 = 288;
/// The size of a `planish_global`, which starts with [`GLOBAL_VALUE_BYTES`] for its value.
pub const GLOBAL_BYTES: u32 = 24;
pub const GLOBAL_VALUE_BYTES: u32 = 16;
/// The room that the entry [`Header::peek`] is given.
pub const PEEK_BYTES: u32 = 64;
