//! Writes an image as a relocatable ELF.
//!
//! An object for bare metal has no `.note.GNU-stack`. GNU ld warns if only some objects have one, and those of
//! gcc, libgcc and newlib have none.
//!
//! In an object for Linux, a reference to what the object defines names the section or a local function, and global
//! data is hidden. So nothing can take their place, and a shared library needs no relocations in its code.

use std::ops::Range;

use object::write::{self, Object, SectionId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, FileFlags, SectionFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
    elf,
};
use rustc_hash::FxHashSet;

use crate::{Binding, Contents, DebugSection, Definition, ElfMachine, Image, Relocation, RelocationKind, Symbol};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("two symbols are named {0:?}")]
    DuplicateName(String),
    #[error("{0:?} cannot be the name of a symbol that other objects see")]
    InvalidName(String),
    #[error("the machine has no relocation {0:?}")]
    Relocation(RelocationKind),
    #[error("cannot write the object: {0}")]
    Format(#[from] write::Error),
}

pub fn write_elf(image: &Image) -> Result<Vec<u8>, Error> {
    write_elf_with(image, &[], &[])
}

/// `notes` are the names and contents of sections that the linker is to drop.
pub fn write_elf_with(image: &Image, notes: &[(&str, &[u8])], debug: &[DebugSection]) -> Result<Vec<u8>, Error> {
    check_names(&image.symbols)?;
    let (architecture, arm) = match &image.machine {
        ElfMachine::Arm(target) => (Architecture::Arm, Some(target)),
        ElfMachine::Aarch64 => (Architecture::Aarch64, None),
        ElfMachine::Riscv(_) => (Architecture::Riscv32, None),
        ElfMachine::X86_64 => (Architecture::X86_64, None),
    };
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);

    let mut sections = Vec::new();
    for section in &image.sections {
        let kind = match section.contents {
            Contents::Code { .. } => SectionKind::Text,
            Contents::ReadOnly(_) => SectionKind::ReadOnlyData,
            Contents::Reserved(_) => SectionKind::UninitializedData,
        };
        let id = object.add_section(Vec::new(), section.name.clone().into_bytes(), kind);
        match &section.contents {
            Contents::Code { bytes, data } => {
                object.set_section_data(id, bytes, section.align);
                match image.machine {
                    ElfMachine::Arm(_) => add_mapping_symbols(&mut object, id, b"$t", bytes.len() as u64, data),
                    ElfMachine::Aarch64 | ElfMachine::Riscv(_) => {
                        add_mapping_symbols(&mut object, id, b"$x", bytes.len() as u64, data)
                    }
                    ElfMachine::X86_64 => {}
                }
            }
            Contents::ReadOnly(bytes) => object.set_section_data(id, bytes, section.align),
            Contents::Reserved(size) => _ = object.append_section_bss(id, *size, section.align),
        }
        sections.push(id);
    }
    let attributes = match &image.machine {
        ElfMachine::Arm(it) => {
            Some((elf::EF_ARM_EABI_VER5, ".ARM.attributes", elf::SHT_ARM_ATTRIBUTES, it.attributes_section()))
        }
        ElfMachine::Riscv(it) => {
            Some((it.flags(), ".riscv.attributes", elf::SHT_RISCV_ATTRIBUTES, it.attributes_section()))
        }
        ElfMachine::Aarch64 | ElfMachine::X86_64 => None,
    };
    if let Some((e_flags, name, sh_type, contents)) = attributes {
        object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };
        let attributes = object.add_section(Vec::new(), name.into(), SectionKind::Other);
        object.set_section_data(attributes, contents, 1);
        object.section_mut(attributes).flags = SectionFlags::Elf { sh_type, sh_flags: elf::SectionFlags(0) };
    } else {
        object.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    }
    if let Some((property, value)) = image.machine.branch_protection() {
        object.add_elf_gnu_property_u32(property, value);
    }
    for &(name, contents) in notes {
        let section = object.add_section(Vec::new(), name.into(), SectionKind::Other);
        object.set_section_data(section, contents, 1);
        object.section_mut(section).flags =
            SectionFlags::Elf { sh_type: elf::SHT_PROGBITS, sh_flags: elf::SHF_EXCLUDE };
    }

    let add = |symbol| object.add_symbol(convert(symbol, &sections, arm.is_some()));
    let symbols: Vec<_> = image.symbols.iter().map(add).collect();
    for (section, &id) in image.sections.iter().zip(&sections) {
        for &Relocation { offset, symbol, kind } in &section.relocations {
            let flags = kind.elf_flags(&image.machine).ok_or(Error::Relocation(kind))?;
            let is_by_section = |own: &Definition| arm.is_none() && own.binding != Binding::Weak && !kind.is_branch();
            let own = image.symbols[symbol].definition.filter(is_by_section);
            let addend = i64::from(kind.addend());
            let (symbol, addend) = match (kind, own) {
                // The psABI has this name the `auipc`, and not the target.
                (RelocationKind::RiscvLow { .. }, _) => (add_label(&mut object, id, b".Lpcrel", offset - 4), 0),
                (_, Some(own)) => (object.section_symbol(sections[own.section]), own.offset as i64 + addend),
                (_, None) => (symbols[symbol], addend),
            };
            object.add_relocation(id, write::Relocation { offset, symbol, addend, flags })?;
        }
    }
    let named = image.sections.iter().map(|section| section.name.as_str()).zip(sections);
    crate::debug::add_sections(&mut object, named.collect(), debug)?;
    Ok(object.write()?)
}

/// A section of build attributes, with one vendor's tags for the whole file. Each length counts its own header.
pub(crate) fn attributes_section(vendor: &str, file_tag: u8, tags: &[u8]) -> Vec<u8> {
    let file = [&[file_tag][..], &(5 + tags.len() as u32).to_le_bytes(), tags].concat();
    let vendor = [vendor.as_bytes(), &[0], &file].concat();
    [b"A", &(4 + vendor.len() as u32).to_le_bytes()[..], &vendor].concat()
}

fn add_label(object: &mut Object, section: SectionId, name: &[u8], value: u64) -> write::SymbolId {
    object.add_symbol(write::Symbol {
        name: name.to_vec(),
        value,
        size: 0,
        kind: SymbolKind::Label,
        scope: SymbolScope::Compilation,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    })
}

fn is_local(symbol: &Symbol) -> bool {
    symbol.definition.is_some_and(|definition| definition.binding == Binding::Local)
}

/// Whether tools would take the name for a section's symbol or for a mapping symbol.
fn is_reserved(name: &str) -> bool {
    name.is_empty() || name.starts_with('$')
}

fn check_names(symbols: &[Symbol]) -> Result<(), Error> {
    let mut seen = FxHashSet::default();
    for Symbol { name, .. } in symbols.iter().filter(|symbol| !is_local(symbol)) {
        if is_reserved(name) || name.contains('\0') {
            return Err(Error::InvalidName(name.clone()));
        }
        if !seen.insert(name) {
            return Err(Error::DuplicateName(name.clone()));
        }
    }
    Ok(())
}

fn convert(symbol: &Symbol, sections: &[SectionId], is_thumb: bool) -> write::Symbol {
    let mut name = symbol.name.replace('\0', "");
    if is_reserved(&name) {
        name.insert(0, '_');
    }
    let undefined = write::Symbol {
        name: name.into_bytes(),
        value: 0,
        size: 0,
        kind: SymbolKind::Unknown,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Undefined,
        flags: SymbolFlags::None,
    };
    let Some(definition) = symbol.definition else { return undefined };
    write::Symbol {
        // The low bit marks Thumb code.
        value: definition.offset | u64::from(is_thumb && definition.is_function),
        size: definition.size,
        kind: if definition.is_function { SymbolKind::Text } else { SymbolKind::Data },
        scope: match definition.binding {
            Binding::Local => SymbolScope::Compilation,
            Binding::Global if !is_thumb && !definition.is_function => SymbolScope::Linkage,
            Binding::Global | Binding::Weak => SymbolScope::Dynamic,
        },
        weak: definition.binding == Binding::Weak,
        section: SymbolSection::Section(sections[definition.section]),
        ..undefined
    }
}

/// Marks where each run of instructions (`code`) and of data (`$d`) starts.
fn add_mapping_symbols(object: &mut Object, section: SectionId, code: &[u8], size: u64, data: &[Range<u64>]) {
    let mut mark = |name: &[u8], value| _ = add_label(object, section, name, value);
    let mut end = 0;
    for range in data.iter().filter(|range| !range.is_empty()) {
        if range.start > end {
            mark(code, end);
        }
        if range.start > end || end == 0 {
            mark(b"$d", range.start);
        }
        end = range.end;
    }
    if size > end {
        mark(code, end);
    }
}
