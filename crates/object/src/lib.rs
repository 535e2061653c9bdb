//! Object files. A back end describes its output as an [`Image`], and [`write_elf`] writes that as a relocatable ELF.

pub mod arm;
mod debug;
mod elf;
mod image;
mod listing;
pub mod record;
mod relocation;
pub mod riscv;

pub use debug::{DebugReference, DebugSection};
pub use elf::{Error, write_elf, write_elf_with};
pub use image::{Alias, Binding, Contents, Definition, ElfMachine, Image, Relocation, Section, Symbol};
pub use listing::{end_of_listing, local_alias};
pub use relocation::RelocationKind;
