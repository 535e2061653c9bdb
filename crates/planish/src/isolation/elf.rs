//! Reads all that a linker would take from an object. Whatever the check would not see is refused.

use object::read::elf::{ElfFile32, ElfSection32, ElfSymbol32, FileHeader, SectionHeader, Sym};
use object::{LittleEndian, Object as _, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use object::{SectionIndex, SymbolSection, elf};
use planish_check::{Image, Reference, Relocation};
use rustc_hash::FxHashMap;

use super::CheckError;

/// The section that holds the certificate.
pub const SECTION: &str = ".planish.certificate";

/// The sections that take no part in a running program, by the starts of their names.
const INERT: [&str; 7] = [".planish", ".debug_", ".rel.debug_", ".ARM.attributes", ".symtab", ".strtab", ".shstrtab"];

type Section<'a, 'f> = ElfSection32<'a, 'f, LittleEndian>;

#[derive(Default)]
pub struct Object<'a> {
    code: &'a [u8],
    is_word_aligned: bool,
    relocations: Vec<Relocation>,
    constant_bytes: u32,
    static_bytes: u32,
    pub certificate: Option<&'a [u8]>,
    /// By number, the functions that the linker binds.
    pub imports: Vec<String>,
    /// The code that other objects can name, with its offsets.
    pub exports: Vec<(String, u32)>,
    names: FxHashMap<u32, &'a str>,
}

fn malformed(error: object::Error) -> CheckError {
    CheckError::Format(error.to_string())
}

fn refuse<T>(why: String) -> Result<T, CheckError> {
    Err(CheckError::Refused(why))
}

/// The indices of the code, the constants and the static instance.
#[derive(Default)]
struct Parts {
    text: Option<SectionIndex>,
    rodata: Option<SectionIndex>,
    bss: Option<SectionIndex>,
}

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Object<'a>, CheckError> {
        if !matches!(object::FileKind::parse(bytes).map_err(malformed)?, object::FileKind::Elf32) {
            return Err(CheckError::NoCertificate);
        }
        let file = ElfFile32::<LittleEndian>::parse(bytes).map_err(malformed)?;
        let header = file.elf_header();
        if (header.e_type(LittleEndian), header.e_machine(LittleEndian)) != (elf::ET_REL, elf::EM_ARM) {
            return Err(CheckError::Format("it is not a relocatable object for Arm".to_owned()));
        }
        let (mut object, mut parts) = (Object::default(), Parts::default());
        file.sections().try_for_each(|section| object.add_section(&section, &mut parts))?;
        file.symbols().try_for_each(|symbol| object.add_symbol(&symbol, &parts))?;
        let mut numbers = FxHashMap::default();
        for section in file.sections() {
            for (offset, relocation) in
                section.relocations().filter(|_| [parts.text, parts.rodata, parts.bss].contains(&Some(section.index())))
            {
                let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }, true) = (
                    relocation.target(),
                    relocation.flags(),
                    Some(section.index()) == parts.text && relocation.has_implicit_addend(),
                ) else {
                    return refuse(format!("the linker would change it at {offset:#x}"));
                };
                let symbol = file.symbol_by_index(index).map_err(malformed)?;
                let word = object.code.get(offset as usize..).and_then(|rest| rest.first_chunk());
                let addend = word.map(|&word| u32::from_le_bytes(word).wrapping_add(symbol.address() as u32));
                let is_in = |part: Option<SectionIndex>| {
                    part.is_some() && symbol.section_index() == part && symbol.elf_symbol().st_type() != elf::STT_FUNC
                };
                let mut import = || {
                    *numbers.entry(index).or_insert_with(|| {
                        object.imports.push(symbol.name().unwrap_or_default().to_owned());
                        object.imports.len() as u32 - 1
                    })
                };
                // A branch to a weak symbol that nothing defines would fall through.
                let is_import = symbol.is_undefined() != symbol.is_weak();
                let reference = match (r_type, addend) {
                    (elf::R_ARM_THM_PC22, Some(_)) if is_import => Reference::Call(import()),
                    (elf::R_ARM_THM_JUMP24, Some(_)) if is_import => Reference::Jump(import()),
                    (elf::R_ARM_REL32, Some(addend)) if is_in(parts.rodata) => Reference::Constants(addend),
                    (elf::R_ARM_ABS32, Some(addend)) if is_in(parts.bss) => Reference::Instance(addend),
                    _ => return refuse(format!("the linker would change its code at {offset:#x}")),
                };
                object.relocations.push(Relocation { offset: offset as u32, reference });
            }
        }
        Ok(object)
    }

    fn add_section(&mut self, section: &Section<'a, '_>, parts: &mut Parts) -> Result<(), CheckError> {
        let (name, header) = (section.name().map_err(malformed)?, section.elf_section_header());
        let (kind, flags) = (header.sh_type(LittleEndian), header.sh_flags(LittleEndian));
        let is_first = |part: &mut Option<SectionIndex>| part.replace(section.index()).is_none();
        match name {
            ".text"
                if (kind, flags) == (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR)
                    && is_first(&mut parts.text) =>
            {
                (self.code, self.is_word_aligned) = (section.data().map_err(malformed)?, section.align() >= 4);
                if section.align() < 2 || !section.align().is_power_of_two() {
                    return refuse("its code may be misaligned".to_owned());
                }
            }
            ".rodata" if (kind, flags) == (elf::SHT_PROGBITS, elf::SHF_ALLOC) && is_first(&mut parts.rodata) => {
                self.constant_bytes = section.data().map_err(malformed)?.len() as u32;
            }
            ".bss"
                if (kind, flags) == (elf::SHT_NOBITS, elf::SHF_ALLOC | elf::SHF_WRITE) && is_first(&mut parts.bss) =>
            {
                self.static_bytes = section.size() as u32;
            }
            ".rel.text" if kind == elf::SHT_REL => {}
            _ if flags.contains(elf::SHF_ALLOC) || !INERT.iter().any(|start| name.starts_with(start)) => {
                return refuse(format!("it has a section {name:?}"));
            }
            SECTION => self.certificate = Some(section.data().map_err(malformed)?),
            _ => {}
        }
        Ok(())
    }

    fn add_symbol(&mut self, symbol: &ElfSymbol32<'a, '_, LittleEndian>, parts: &Parts) -> Result<(), CheckError> {
        let (name, value) = (symbol.name().map_err(malformed)?, symbol.elf_symbol().st_value(LittleEndian));
        let is_in = |part: Option<SectionIndex>| part.map(SymbolSection::Section) == Some(symbol.section());
        if is_in(parts.text) && symbol.elf_symbol().st_type() == elf::STT_FUNC && value & 1 == 1 {
            self.names.entry(value - 1).or_insert(name);
            self.exports.extend((!symbol.is_local()).then(|| (name.to_owned(), value - 1)));
            return Ok(());
        }
        let is_instance =
            is_in(parts.bss) && value == 0 && !symbol.is_weak() && symbol.elf_symbol().st_type() == elf::STT_OBJECT;
        match symbol.is_local() || symbol.is_undefined() || is_instance {
            true => Ok(()),
            false => refuse(format!("it defines the symbol {name:?}")),
        }
    }

    pub fn image(&self) -> Image<'_> {
        let Object { code, is_word_aligned, ref relocations, constant_bytes, static_bytes, .. } = *self;
        Image { code, is_word_aligned, relocations, constant_bytes, static_bytes }
    }

    pub fn name_at(&self, offset: u32) -> String {
        self.names.get(&offset).map_or_else(|| format!("{offset:#x}"), |&name| name.to_owned())
    }
}
