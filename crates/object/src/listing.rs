//! The end of an assembly listing: what the ELF writer adds to a back end's image.

use std::fmt::{self, Formatter};

use crate::debug::EH_FRAME;
use crate::{Alias, DebugSection, ElfMachine};

/// The listing's label for the start of a section of code is `.Lcode_start` and what follows `.text` in its name.
pub fn end_of_listing(machine: &ElfMachine, aliases: &[Alias], sections: &[DebugSection]) -> String {
    let write = |f: &mut Formatter| {
        aliases.iter().try_for_each(|Alias { name, of }| writeln!(f, "\n\t.global {name}\n\t.set {name}, {of}"))?;
        if let Some((property, value)) = machine.branch_protection() {
            writeln!(f, "\n\t.section .note.gnu.property, \"a\", %note\n\t.balign 8")?;
            writeln!(f, "\t.long 4, 16, 5\n\t.asciz \"GNU\"\n\t.long {:#x}, 4, {value}, 0", property.0)?;
        }
        sections.iter().filter(|section| section.name == EH_FRAME).try_for_each(|section| write_frames(section, f))
    };
    fmt::from_fn(write).to_string()
}

/// The directives that make `name` a local alias of the function `of`.
pub fn local_alias(machine: &ElfMachine, name: &str, of: &str) -> String {
    let set = if matches!(machine, ElfMachine::Arm(_)) { "thumb_set" } else { "set" };
    format!("\n\t.type {name}, %function\n\t.{set} {name}, {of}\n")
}

fn write_frames(section: &DebugSection, f: &mut Formatter) -> fmt::Result {
    let write_bytes = |f: &mut Formatter, bytes: &[u8]| {
        let row = |row: &[u8]| row.iter().map(u8::to_string).collect::<Vec<_>>().join(", ");
        bytes.chunks(24).try_for_each(|bytes| writeln!(f, "\t.byte {}", row(bytes)))
    };
    writeln!(f, "\n\t.section {EH_FRAME}, \"a\", %progbits\n\t.balign 8")?;
    let mut written = 0;
    for reference in &section.references {
        write_bytes(f, &section.bytes[written..reference.offset as usize])?;
        let suffix = reference.section.trim_start_matches(".text");
        writeln!(f, "\t.long .Lcode_start{suffix} + {} - .", reference.addend)?;
        written = reference.offset as usize + usize::from(reference.bytes);
    }
    write_bytes(f, &section.bytes[written..])
}
