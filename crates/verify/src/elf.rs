//! What is read from the object: its code, its symbols and relocations, and its record.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use object::read::elf::{ElfFile32, ElfSymbol32};
use object::{Architecture, LittleEndian, Object as _, ObjectSection, ObjectSymbol, RelocationFlags, SymbolKind, elf};
use planish_object::record::{self, Record};

/// The section that holds the fixed runtime's `call_foreign`, and nothing else. A branch to that has this name.
pub const CALL_FOREIGN: &str = ".text.planish.calls";

/// What the linker will put in four bytes of the code.
pub enum Relocation {
    Branch(String),
    /// The address of the symbol, added to what is there.
    Address(String),
    /// The distance from here to this offset in the read-only data, added to what is there.
    Distance(u32),
    Other,
}

pub struct Object {
    pub record: Record,
    pub text: Vec<u8>,
    /// The read-only data, which is empty if it has relocations. `segments` maps the start of each segment in it to its
    /// end.
    pub constants: Vec<u8>,
    pub segments: BTreeMap<u32, u32>,
    /// How many low bits of the code's address are sure to be zero: 1 or 2.
    pub aligned_bits: u32,
    pub relocations: BTreeMap<u32, Relocation>,
    /// Where each function starts.
    pub starts: BTreeSet<u32>,
    /// Where each global, non-weak function starts, by name.
    pub entries: BTreeMap<String, u32>,
    /// The size of each global variable.
    pub variables: BTreeMap<String, u64>,
    /// The end of each table in the code, by its start.
    pub tables: BTreeMap<u32, u32>,
    /// The mapping symbols by offset: true where data starts, and false where instructions do.
    mapping: BTreeMap<u32, bool>,
}

impl Object {
    pub fn read(bytes: &[u8]) -> Result<Object, String> {
        let file = ElfFile32::<LittleEndian>::parse(bytes).ok().filter(|file| file.architecture() == Architecture::Arm);
        let file = file.ok_or("it is no ELF object for Cortex-M, and verify serves only Thumb-2")?;
        let section = |name| file.section_by_name(name).ok_or_else(|| format!("it has no section {name}"));
        let (text, malformed) = (section(".text")?, |error: object::Error| error.to_string());
        let record = section(record::SECTION)
            .map_err(|why| format!("{why}; verify serves only Thumb-2, which a Cortex-M0 or M23 lacks"))?;
        let record = Record::from_bytes(record.data().map_err(malformed)?);
        let constants = section(".rodata").ok().filter(|it| it.relocations().next().is_none());
        let is_constant = |symbol: &ElfSymbol32<LittleEndian>| {
            symbol.is_local() && constants.as_ref().is_some_and(|it| symbol.section_index() == Some(it.index()))
        };
        let mut object = Object {
            constants: constants.as_ref().map_or(Ok(&[][..]), |it| it.data()).map_err(malformed)?.to_vec(),
            segments: BTreeMap::new(),
            record: record.map_err(|error| error.to_string())?,
            text: text.data().map_err(malformed)?.to_vec(),
            aligned_bits: text.align().trailing_zeros().clamp(1, 2),
            relocations: BTreeMap::new(),
            starts: BTreeSet::new(),
            entries: BTreeMap::new(),
            variables: BTreeMap::new(),
            tables: BTreeMap::new(),
            mapping: BTreeMap::new(),
        };
        for symbol in file.symbols() {
            let (name, value) =
                (String::from_utf8_lossy(symbol.name_bytes().map_err(malformed)?), symbol.address() as u32);
            match (symbol.section_index() == Some(text.index()), symbol.kind()) {
                (true, SymbolKind::Text) if value % 2 == 1 => {
                    object.starts.insert(value - 1);
                    if symbol.is_global() && !symbol.is_weak() {
                        object.entries.insert(name.into_owned(), value - 1);
                    }
                }
                (true, SymbolKind::Data) => _ = object.tables.insert(value, value.saturating_add(symbol.size() as u32)),
                (true, _) if name == "$d" || name == "$t" => _ = object.mapping.insert(value, name == "$d"),
                (false, SymbolKind::Data) if is_constant(&symbol) => {
                    let end = object.segments.entry(value).or_default();
                    *end = value.saturating_add(symbol.size() as u32).max(*end);
                }
                (false, SymbolKind::Data) => _ = object.variables.insert(name.into_owned(), symbol.size()),
                _ => {}
            }
        }
        for (offset, relocation) in text.relocations() {
            let symbol = match relocation.target() {
                object::RelocationTarget::Symbol(index) => file.symbol_by_index(index).ok(),
                _ => None,
            };
            let name = symbol.as_ref().and_then(|symbol| symbol.name().ok());
            // Only an undefined or weak symbol can resolve to the host's code.
            let is_outside = symbol.as_ref().is_some_and(|it| it.is_undefined() || it.is_weak());
            let in_section = |index| file.section_by_index(index).is_ok_and(|it| it.name() == Ok(CALL_FOREIGN));
            let calls_foreign = symbol
                .as_ref()
                .is_some_and(|it| it.is_local() && it.address() == 1 && it.section_index().is_some_and(in_section));
            let relocation = match (relocation.flags(), name.map(str::to_owned)) {
                (RelocationFlags::Elf { r_type: elf::R_ARM_REL32 }, _) if let Some(to) = symbol.filter(is_constant) => {
                    Relocation::Distance(to.address() as u32)
                }
                (RelocationFlags::Elf { r_type: elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 }, Some(name))
                    if is_outside =>
                {
                    Relocation::Branch(name)
                }
                (RelocationFlags::Elf { r_type: elf::R_ARM_THM_PC22 }, _) if calls_foreign => {
                    Relocation::Branch(CALL_FOREIGN.to_owned())
                }
                (RelocationFlags::Elf { r_type: elf::R_ARM_ABS32 }, Some(name)) => Relocation::Address(name),
                _ => Relocation::Other,
            };
            if object.relocations.insert(offset as u32, relocation).is_some() {
                return Err(format!("it has two relocations at {offset:#x}"));
            }
        }
        Ok(object)
    }

    /// The little-endian number in so many bytes of the code.
    pub fn number(&self, offset: u32, bytes: u32) -> Option<u32> {
        let bytes = self.text.get(offset as usize..)?.get(..bytes as usize)?;
        Some(bytes.iter().rfold(0, |high, &byte| high << 8 | u32::from(byte)))
    }

    /// The relocations that change any of these bytes, with their offsets.
    pub fn relocations_in(&self, offset: u32, bytes: u32) -> impl Iterator<Item = (&u32, &Relocation)> {
        self.relocations.range(offset.saturating_sub(3)..offset.saturating_add(bytes))
    }

    /// The data that runs from here to the next instruction. It is empty at an instruction.
    pub fn data_from(&self, offset: u32) -> Range<u32> {
        let is_data = self.mapping.range(..=offset).next_back().is_some_and(|(_, &is_data)| is_data);
        let end = self.mapping.range(offset..).find(|&(_, &is_data)| !is_data);
        offset..if is_data { end.map_or(self.text.len() as u32, |(&end, _)| end) } else { offset }
    }
}
