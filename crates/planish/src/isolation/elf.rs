//! Takes from an object all that a linker would. Whatever the check would not see is refused.

use object::elf;
use planish_check::{Image, Reference, Relocation, Section};
use planish_wasm::fixed::Routine;
use planish_wasm::{Interface, wasi};
use rustc_hash::{FxHashMap, FxHashSet};

use super::CheckError;
use super::architecture::Architecture;
use super::fixed::Fixed;
use super::sections::{self, File, odd};

/// The section that holds the certificate.
pub const SECTION: &str = ".planish.certificate";

/// A function that the linker binds.
#[derive(Clone, Copy)]
pub struct Import<'a> {
    pub name: &'a str,
    /// With the stack that it takes, if it is in the fixed runtime.
    pub routine: Option<(Routine, u32)>,
}

/// Code that other objects can name.
#[derive(Clone, Copy)]
pub struct Export<'a> {
    pub name: &'a str,
    pub offset: u32,
    /// Whether it is the default for an import.
    pub is_weak: bool,
}

pub struct Object<'a> {
    pub architecture: Architecture,
    /// Without its relocations.
    image: Image<'a>,
    relocations: Vec<Relocation>,
    pub certificate: Option<&'a [u8]>,
    /// By number.
    pub imports: Vec<Import<'a>>,
    pub exports: Vec<Export<'a>>,
    /// The name of the static instance.
    pub instance: Option<&'a str>,
    pub runtime_bytes: u64,
    names: FxHashMap<u32, &'a str>,
}

struct Reader<'a, 'f> {
    file: &'f File<'a>,
    fixed: Fixed,
    /// The indices of the code, the constants and the static instance.
    parts: Vec<(usize, Section)>,
    object: Object<'a>,
}

impl<'a> Object<'a> {
    pub fn new(file: &File<'a>) -> Result<Object<'a>, CheckError> {
        let fixed = Fixed::find(file)?;
        let image = Image {
            code: &[],
            is_word_aligned: false,
            relocations: &[],
            constant_bytes: 0,
            static_bytes: 0,
            veneers: None,
            floats: file.floats,
        };
        let object = Object { runtime_bytes: fixed.code_bytes, ..Object::bare(file.architecture, image, Vec::new()) };
        let mut reader = Reader { file, fixed, parts: Vec::new(), object };
        for (index, section) in file.sections.iter().enumerate() {
            if !reader.fixed.sections.contains(&index) && !reader.takes_section(index, section) {
                return odd("section", section.name);
            }
        }
        reader.read_symbols()?;
        reader.read_relocations()?;
        Ok(reader.object)
    }

    /// Code with no symbols, and nothing left for a linker to do.
    pub fn bare(architecture: Architecture, image: Image<'a>, imports: Vec<Import<'a>>) -> Object<'a> {
        let (relocations, certificate, exports, instance, runtime_bytes, names) = Default::default();
        Object { architecture, image, relocations, certificate, imports, exports, instance, runtime_bytes, names }
    }

    pub fn image(&self) -> Image<'_> {
        Image { relocations: &self.relocations, ..self.image }
    }

    pub fn name_at(&self, offset: u32) -> String {
        self.names.get(&offset).map_or_else(|| format!("{offset:#x}"), |&name| name.to_owned())
    }
}

impl<'a> Reader<'a, '_> {
    fn takes_section(&mut self, index: usize, section: &sections::Section<'a>) -> bool {
        const CODE: elf::SectionFlags = elf::SHF_ALLOC.with(elf::SHF_EXECINSTR);
        const VARIABLES: elf::SectionFlags = elf::SHF_ALLOC.with(elf::SHF_WRITE);
        let (&sections::Section { name, kind, flags, alignment, bytes, .. }, image) = (section, &mut self.object.image);
        let (size, is_fixed) = (u32::try_from(section.size).unwrap_or(u32::MAX), section.relocations.is_empty());
        let mut is_first = |part: Section| {
            self.parts.push((index, part));
            self.parts.iter().filter(|it| it.1 == part).count() == 1
        };
        match (name, kind, flags) {
            (".text", elf::SHT_PROGBITS, CODE) => {
                (image.code, image.is_word_aligned) = (bytes, alignment >= 4);
                let least = if self.file.architecture == Architecture::X64 { 1 } else { 2 };
                is_first(Section::Code) && alignment >= least && alignment.is_power_of_two()
            }
            (".rodata", elf::SHT_PROGBITS, elf::SHF_ALLOC) => {
                image.constant_bytes = size;
                is_first(Section::Constants) && is_fixed
            }
            (".bss", elf::SHT_NOBITS, VARIABLES) => {
                image.static_bytes = size;
                is_first(Section::Instance) && is_fixed
            }
            (".eh_frame", elf::SHT_PROGBITS, elf::SHF_ALLOC) => self.file.architecture.is_linux(),
            (".note.gnu.property", elf::SHT_NOTE, elf::SHF_ALLOC) => is_fixed,
            _ if flags.without(elf::SHF_EXCLUDE).without(elf::SHF_INFO_LINK) != elf::SectionFlags::default() => false,
            (_, elf::SHT_PROGBITS, _) if name.starts_with(".debug_") => true,
            _ if !is_fixed => false,
            (SECTION, elf::SHT_PROGBITS, _) => self.object.certificate.replace(bytes).is_none(),
            (planish_object::record::SECTION | ".note.GNU-stack", elf::SHT_PROGBITS, _) => true,
            (_, elf::SHT_REL | elf::SHT_RELA, _) => name.starts_with(".rel"),
            (".symtab", elf::SHT_SYMTAB, _) | (".strtab" | ".shstrtab", elf::SHT_STRTAB, _) => true,
            (".ARM.attributes", elf::SHT_ARM_ATTRIBUTES, _) | (".riscv.attributes", elf::SHT_RISCV_ATTRIBUTES, _) => {
                true
            }
            _ => (name, kind, index) == ("", elf::SHT_NULL, 0),
        }
    }

    fn part_of(&self, symbol: &sections::Symbol) -> Option<Section> {
        self.parts.iter().find(|it| it.0 == symbol.section).map(|it| it.1)
    }

    fn read_symbols(&mut self) -> Result<(), CheckError> {
        let (mut globals, code_bit) = (FxHashSet::default(), u64::from(self.file.architecture == Architecture::Thumb));
        for symbol @ &sections::Symbol { name, bind, kind, section, value } in &self.file.symbols {
            let is_code =
                self.part_of(symbol) == Some(Section::Code) && kind == elf::STT_FUNC && value & code_bit == code_bit;
            let offset = u32::try_from(value & !code_bit).ok().filter(|_| is_code);
            offset.into_iter().for_each(|offset| _ = self.object.names.entry(offset).or_insert(name));
            // A linker reads an `@` as the start of a version, and so would know the symbol by another name.
            let is_expected = match bind {
                elf::STB_LOCAL => continue,
                _ if !globals.insert(name) || name.contains(|it: char| it == '@' || !it.is_ascii_graphic()) => false,
                _ if self.fixed.sections.contains(&section) => true,
                elf::STB_GLOBAL if section == 0 => true,
                elf::STB_GLOBAL if self.part_of(symbol) == Some(Section::Instance) => {
                    value == 0 && kind == elf::STT_OBJECT && self.object.instance.replace(name).is_none()
                }
                elf::STB_GLOBAL => offset.is_some() && name != Interface::TRAP_HANDLER,
                elf::STB_WEAK => offset.is_some() && (name == Interface::TRAP_HANDLER || wasi::may_be_weak(name)),
                _ => false,
            };
            if !is_expected {
                return odd("symbol", name);
            }
            self.object.exports.extend(offset.map(|offset| Export { name, offset, is_weak: bind == elf::STB_WEAK }));
        }
        Ok(())
    }

    fn read_relocations(&mut self) -> Result<(), CheckError> {
        let (mut numbers, code) = (FxHashMap::default(), self.parts.iter().find(|it| it.1 == Section::Code));
        for relocation in code.into_iter().flat_map(|it| &self.file.sections[it.0].relocations) {
            let (symbol, offset) = (&self.file.symbols[relocation.symbol], relocation.offset);
            let word =
                usize::try_from(offset).ok().and_then(|offset| self.object.image.code.get(offset..)?.first_chunk());
            let addend = word.map(|&word| relocation.addend.unwrap_or(i32::from_le_bytes(word).into()));
            let is_data = [elf::STT_NOTYPE, elf::STT_OBJECT, elf::STT_SECTION].contains(&symbol.kind);
            let distance = addend.and_then(|addend| i32::try_from(addend.checked_add_unsigned(symbol.value)?).ok());
            let address = self.part_of(symbol).zip(distance).filter(|_| is_data);

            let routine = self
                .fixed
                .routines
                .get(&(symbol.section, symbol.value))
                .copied()
                .filter(|_| symbol.kind == elf::STT_FUNC);
            let is_default = symbol.bind == elf::STB_WEAK && self.part_of(symbol) == Some(Section::Code);
            let is_bound = is_default || (symbol.bind != elf::STB_LOCAL && symbol.section == 0);
            let mut import = |wanted: Option<i64>| {
                (word.is_some() && relocation.addend == wanted && (is_bound || routine.is_some())).then(|| {
                    *numbers.entry(relocation.symbol).or_insert_with(|| {
                        self.object.imports.push(Import { name: symbol.name, routine });
                        self.object.imports.len() as u32 - 1
                    })
                })
            };
            let to =
                |reference: fn(Section, i32) -> Reference| address.map(|(section, offset)| reference(section, offset));
            let reference = match (self.file.architecture, relocation.kind) {
                (Architecture::Thumb, elf::R_ARM_THM_PC22) => import(None).map(Reference::Call),
                (Architecture::Thumb, elf::R_ARM_THM_JUMP24) => import(None).map(Reference::Jump),
                (Architecture::Thumb, elf::R_ARM_ABS32) => to(Reference::Absolute),
                (Architecture::Riscv, elf::R_RISCV_CALL_PLT) => import(Some(0)).map(Reference::Call),
                (Architecture::Riscv, elf::R_RISCV_PCREL_HI20) => to(Reference::Relative),
                (Architecture::Riscv, elf::R_RISCV_PCREL_LO12_I) if relocation.addend == Some(0) => {
                    to(Reference::InPage)
                }
                (Architecture::Aarch64, elf::R_AARCH64_CALL26) => import(Some(0)).map(Reference::Call),
                (Architecture::Aarch64, elf::R_AARCH64_JUMP26) => import(Some(0)).map(Reference::Jump),
                (Architecture::Aarch64, elf::R_AARCH64_ADR_PREL_PG_HI21) => to(Reference::Page),
                (Architecture::Aarch64, elf::R_AARCH64_ADD_ABS_LO12_NC) => to(Reference::InPage),
                (Architecture::X64, elf::R_X86_64_PLT32) => import(Some(-4)).map(Reference::Call),
                (Architecture::Thumb, elf::R_ARM_REL32) | (Architecture::X64, elf::R_X86_64_PC32) => {
                    to(Reference::Relative)
                }
                _ => None,
            };
            let reference = reference
                .ok_or_else(|| CheckError::Refused(format!("the linker would change its code at {offset:#x}")))?;
            self.object.relocations.push(Relocation { offset: offset as u32, reference });
            // This one changes the next four bytes too.
            if let (Architecture::Riscv, Reference::Call(number)) = (self.file.architecture, reference) {
                if offset + 8 > self.object.image.code.len() as u64 {
                    return odd("relocation of", symbol.name);
                }
                self.object
                    .relocations
                    .push(Relocation { offset: offset as u32 + 4, reference: Reference::Jump(number) });
            }
        }
        self.object.relocations.sort_unstable_by_key(|it| it.offset);
        Ok(())
    }
}
