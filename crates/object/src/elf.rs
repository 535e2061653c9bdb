//! Writes an image as a relocatable ELF.
//!
//! An object for Cortex-M has no `.note.GNU-stack`. GNU ld warns if only some objects have one, and those of
//! gcc, libgcc and newlib have none.

use std::ops::Range;

use object::write::{self, Object, SectionId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, FileFlags, RelocationFlags, SectionFlags, SectionKind, SymbolFlags,
    SymbolKind, SymbolScope, elf,
};
use rustc_hash::FxHashSet;

use crate::{Binding, Contents, Image, Machine, RelocationKind, Symbol};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("two symbols are named {0:?}")]
    DuplicateName(String),
    #[error("{0:?} cannot be the name of a symbol that other objects see")]
    InvalidName(String),
    #[error("cannot write the object: {0}")]
    Format(#[from] write::Error),
}

pub fn write_elf(image: &Image) -> Result<Vec<u8>, Error> {
    check_names(&image.symbols)?;
    let Machine::Arm(target) = &image.machine;
    let mut object = Object::new(BinaryFormat::Elf, Architecture::Arm, Endianness::Little);
    object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags: elf::EF_ARM_EABI_VER5 };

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
                add_mapping_symbols(&mut object, id, bytes.len() as u64, data);
            }
            Contents::ReadOnly(bytes) => object.set_section_data(id, bytes, section.align),
            Contents::Reserved(size) => _ = object.append_section_bss(id, *size, section.align),
        }
        sections.push(id);
    }
    let attributes = object.add_section(Vec::new(), b".ARM.attributes".to_vec(), SectionKind::Other);
    object.set_section_data(attributes, target.attributes_section(), 1);
    object.section_mut(attributes).flags =
        SectionFlags::Elf { sh_type: elf::SHT_ARM_ATTRIBUTES, sh_flags: elf::SectionFlags(0) };

    let symbols: Vec<_> = image.symbols.iter().map(|symbol| object.add_symbol(convert(symbol, &sections))).collect();
    for (section, &id) in image.sections.iter().zip(&sections) {
        for relocation in &section.relocations {
            let (r_type, addend) = match relocation.kind {
                RelocationKind::Absolute32 { addend } => (elf::R_ARM_ABS32, addend),
                RelocationKind::Relative32 { addend } => (elf::R_ARM_REL32, addend),
                // The older name of R_ARM_THM_CALL.
                RelocationKind::ThumbCall => (elf::R_ARM_THM_PC22, 0),
                RelocationKind::ThumbJump => (elf::R_ARM_THM_JUMP24, 0),
            };
            let (offset, symbol) = (relocation.offset, symbols[relocation.symbol]);
            let flags = RelocationFlags::Elf { r_type };
            object.add_relocation(id, write::Relocation { offset, symbol, addend: addend.into(), flags })?;
        }
    }
    Ok(object.write()?)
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

fn convert(symbol: &Symbol, sections: &[SectionId]) -> write::Symbol {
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
        value: definition.offset | u64::from(definition.is_function),
        size: definition.size,
        kind: if definition.is_function { SymbolKind::Text } else { SymbolKind::Data },
        scope: if is_local(symbol) { SymbolScope::Compilation } else { SymbolScope::Dynamic },
        weak: definition.binding == Binding::Weak,
        section: SymbolSection::Section(sections[definition.section]),
        ..undefined
    }
}

/// Marks where each run of instructions (`$t`) and of data (`$d`) starts.
fn add_mapping_symbols(object: &mut Object, section: SectionId, size: u64, data: &[Range<u64>]) {
    let mut mark = |name: &[u8], value| {
        object.add_symbol(write::Symbol {
            name: name.to_vec(),
            value,
            size: 0,
            kind: SymbolKind::Label,
            scope: SymbolScope::Compilation,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    };
    let mut end = 0;
    for range in data.iter().filter(|range| !range.is_empty()) {
        if range.start > end {
            mark(b"$t", end);
        }
        if range.start > end || end == 0 {
            mark(b"$d", range.start);
        }
        end = range.end;
    }
    if size > end {
        mark(b"$t", end);
    }
}
