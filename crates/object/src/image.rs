//! The contents of an object, apart from any file format.

use std::ops::Range;

use object::elf;
use rustc_hash::FxHashMap;

use crate::{RelocationKind, arm, riscv};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub machine: ElfMachine,
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ElfMachine {
    /// A Cortex-M core, which runs only Thumb code.
    Arm(arm::Target),
    Aarch64,
    X86_64,
    Riscv(riscv::Target),
}

impl ElfMachine {
    pub fn address_bytes(&self) -> u8 {
        if matches!(self, ElfMachine::Arm(_) | ElfMachine::Riscv(_)) { 4 } else { 8 }
    }

    /// The GNU property and value which declare that every indirect branch target has a landing pad. A linker keeps the
    /// property only if all objects have it. Shadow stack support is not declared, since a trap skips returns.
    pub(crate) fn branch_protection(&self) -> Option<(elf::GnuPropertyType, u32)> {
        match self {
            ElfMachine::Arm(_) | ElfMachine::Riscv(_) => None,
            ElfMachine::Aarch64 => {
                Some((elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND, elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI))
            }
            ElfMachine::X86_64 => Some((elf::GNU_PROPERTY_X86_FEATURE_1_AND, elf::GNU_PROPERTY_X86_FEATURE_1_IBT)),
        }
    }
}

impl Image {
    /// Adds a second name for each of these defined symbols. An alias has no size, so tools show the original name.
    pub fn add_aliases(&mut self, aliases: &[Alias]) {
        let visible =
            self.symbols.iter().filter(|symbol| symbol.definition.is_some_and(|it| it.binding == Binding::Global));
        let definitions: FxHashMap<&str, _> = visible.map(|symbol| (symbol.name.as_str(), symbol.definition)).collect();
        let define = |Alias { name, of }: &Alias| Symbol {
            name: name.clone(),
            definition: definitions[of.as_str()].map(|definition| Definition { size: 0, ..definition }),
        };
        let added: Vec<Symbol> = aliases.iter().map(define).collect();
        self.symbols.extend(added);
    }

    /// Appends the sections and the symbols of another image. What both leave undefined becomes one symbol. Returns the
    /// index of the other's first section.
    pub fn append(&mut self, other: &Image) -> usize {
        let first = self.sections.len();
        let mut add = |symbol: &Symbol| {
            let known = symbol.definition.is_none().then(|| self.symbols.iter().position(|own| own == symbol));
            known.flatten().unwrap_or_else(|| {
                let definition = symbol.definition.map(|it| Definition { section: first + it.section, ..it });
                self.symbols.push(Symbol { name: symbol.name.clone(), definition });
                self.symbols.len() - 1
            })
        };
        let indices: Vec<usize> = other.symbols.iter().map(&mut add).collect();
        for mut section in other.sections.iter().cloned() {
            section.relocations.iter_mut().for_each(|relocation| relocation.symbol = indices[relocation.symbol]);
            self.sections.push(section);
        }
        first
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias {
    pub name: String,
    pub of: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    /// A power of two.
    pub align: u64,
    pub contents: Contents,
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Instructions, but for the `data` ranges, which ascend and do not overlap.
    Code {
        bytes: Vec<u8>,
        data: Vec<Range<u64>>,
    },
    ReadOnly(Vec<u8>),
    /// So many writable bytes that take no room in the file.
    Reserved(u64),
}

impl Contents {
    pub fn size(&self) -> u64 {
        match self {
            Contents::Code { bytes, .. } | Contents::ReadOnly(bytes) => bytes.len() as u64,
            Contents::Reserved(size) => *size,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Any text if the symbol is local. Other names are unique, not empty, and free of NULs.
    pub name: String,
    /// Absent if another object defines it.
    pub definition: Option<Definition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Definition {
    pub binding: Binding,
    pub is_function: bool,
    /// An index into [`Image::sections`].
    pub section: usize,
    /// Where the first byte lies: the writer adds the Thumb bit.
    pub offset: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    /// An index into [`Image::symbols`].
    pub symbol: usize,
    pub kind: RelocationKind,
}
