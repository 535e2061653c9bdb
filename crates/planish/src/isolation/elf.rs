//! Reads all that a linker would take from an object. Whatever the check would not see is refused, and so is any layout
//! that two linkers could read differently.

use object::elf::{self, FileHeader32, SectionHeader32, Sym32};
use object::read::elf::{FileHeader, Rel, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};
use planish_check::{Image, Reference, Relocation};
use planish_wasm::Interface;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CheckError;

/// The section that holds the certificate.
pub const SECTION: &str = ".planish.certificate";

/// Names can share their bytes. All together they may be so many times as long as the file.
const MAX_NAME_SHARING: usize = 8;

type Header = FileHeader32<LE>;

#[derive(Default)]
pub struct Object<'a> {
    code: &'a [u8],
    is_word_aligned: bool,
    relocations: Vec<Relocation>,
    constant_bytes: u32,
    static_bytes: u32,
    pub certificate: Option<&'a [u8]>,
    /// By number, the functions that the linker binds.
    pub imports: Vec<&'a str>,
    /// The code that other objects can name, with its offsets.
    pub exports: Vec<(&'a str, u32)>,
    /// The name of the static instance.
    pub instance: Option<&'a str>,
    names: FxHashMap<u32, &'a str>,
}

impl From<object::Error> for CheckError {
    fn from(error: object::Error) -> CheckError {
        CheckError::Format(error.to_string())
    }
}

fn refuse<T>(why: String) -> Result<T, CheckError> {
    Err(CheckError::Refused(why))
}

struct Reader<'a> {
    bytes: &'a [u8],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    text: Option<SectionIndex>,
    rodata: Option<SectionIndex>,
    bss: Option<SectionIndex>,
    text_relocations: Option<&'a [elf::Rel32<LE>]>,
    /// By index.
    symbol_names: Vec<&'a str>,
    name_bytes_left: usize,
    object: Object<'a>,
}

impl<'a> Object<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Object<'a>, CheckError> {
        if object::FileKind::parse(bytes)? == object::FileKind::Elf64 {
            return Err(CheckError::NoCertificate);
        }
        let header = Header::parse(bytes)?;
        if (header.e_type(header.endian()?), header.e_machine(LE)) != (elf::ET_REL, elf::EM_ARM) {
            return Err(CheckError::Format("it is not a relocatable object for Arm".to_owned()));
        }
        let sections = header.sections(LE, bytes)?;
        let mut reader = Reader {
            bytes,
            sections,
            symbols: sections.symbols(LE, bytes, elf::SHT_SYMTAB)?,
            text: None,
            rodata: None,
            bss: None,
            text_relocations: None,
            symbol_names: Vec::new(),
            name_bytes_left: MAX_NAME_SHARING * bytes.len(),
            object: Object::default(),
        };
        sections.enumerate().try_for_each(|(index, section)| reader.section(index, section))?;
        reader.read_symbols()?;
        reader.read_relocations()?;
        Ok(reader.object)
    }

    pub fn image(&self) -> Image<'_> {
        let Object { code, is_word_aligned, ref relocations, constant_bytes, static_bytes, .. } = *self;
        Image { code, is_word_aligned, relocations, constant_bytes, static_bytes }
    }

    pub fn name_at(&self, offset: u32) -> String {
        self.names.get(&offset).map_or_else(|| format!("{offset:#x}"), |&name| name.to_owned())
    }
}

impl<'a> Reader<'a> {
    fn name(&mut self, bytes: &'a [u8]) -> Result<&'a str, CheckError> {
        let left = self.name_bytes_left.checked_sub(bytes.len());
        self.name_bytes_left = left.ok_or_else(|| CheckError::Refused("its names are too long".to_owned()))?;
        str::from_utf8(bytes).map_err(|error| CheckError::Format(error.to_string()))
    }

    fn section(&mut self, index: SectionIndex, header: &'a SectionHeader32<LE>) -> Result<(), CheckError> {
        const CODE: elf::SectionFlags = elf::SHF_ALLOC.with(elf::SHF_EXECINSTR);
        const VARIABLES: elf::SectionFlags = elf::SHF_ALLOC.with(elf::SHF_WRITE);
        let name = self.name(self.sections.section_name(LE, header)?)?;
        let (flags, alignment) = (header.sh_flags(LE), header.sh_addralign(LE));
        let is_inert = flags.without(elf::SHF_EXCLUDE).without(elf::SHF_INFO_LINK) == elf::SectionFlags::default();
        let is_first = |part: &mut Option<SectionIndex>| part.replace(index).is_none();
        let is_expected = match (name, header.sh_type(LE), flags) {
            (".text", elf::SHT_PROGBITS, CODE) => {
                (self.object.code, self.object.is_word_aligned) = (header.data(LE, self.bytes)?, alignment >= 4);
                is_first(&mut self.text) && alignment >= 2 && alignment.is_power_of_two()
            }
            (".rodata", elf::SHT_PROGBITS, elf::SHF_ALLOC) => {
                self.object.constant_bytes = header.data(LE, self.bytes)?.len() as u32;
                is_first(&mut self.rodata)
            }
            (".bss", elf::SHT_NOBITS, VARIABLES) => {
                self.object.static_bytes = header.sh_size(LE);
                is_first(&mut self.bss)
            }
            _ if !is_inert => false,
            (SECTION, elf::SHT_PROGBITS, _) => self.object.certificate.replace(header.data(LE, self.bytes)?).is_none(),
            (_, elf::SHT_REL, _) => {
                let (all, symbols) = header.rel(LE, self.bytes)?.expect("it has that type");
                let target = header.info_link(LE);
                let changes_code = Some(target) == self.text;
                symbols == self.symbols.section()
                    && header.sh_entsize(LE) as usize == size_of::<elf::Rel32<LE>>()
                    && match changes_code {
                        true => self.text_relocations.replace(all).is_none(),
                        false => {
                            self.sections.section_name(LE, self.sections.section(target)?)?.starts_with(b".debug_")
                        }
                    }
            }
            (".symtab", elf::SHT_SYMTAB, _) => {
                index == self.symbols.section() && header.sh_entsize(LE) as usize == size_of::<Sym32<LE>>()
            }
            ("", elf::SHT_NULL, _) => index.0 == 0,
            (".strtab" | ".shstrtab", elf::SHT_STRTAB, _) | (".ARM.attributes", elf::SHT_ARM_ATTRIBUTES, _) => true,
            (_, elf::SHT_PROGBITS, _) => name == planish_object::record::SECTION || name.starts_with(".debug_"),
            _ => false,
        };
        if is_expected { Ok(()) } else { refuse(format!("its section {name:?} is not as planish writes it")) }
    }

    fn is_in(symbol: &Sym32<LE>, part: Option<SectionIndex>) -> bool {
        symbol.st_shndx(LE).index().is_some_and(|index| Some(SectionIndex(index.into())) == part)
    }

    fn read_symbols(&mut self) -> Result<(), CheckError> {
        let first_global = self.sections.section(self.symbols.section())?.sh_info(LE) as usize;
        let mut globals = FxHashSet::default();
        for (index, symbol) in { self.symbols }.enumerate() {
            let (name, value) = (self.name(self.symbols.symbol_name(LE, symbol)?)?, symbol.st_value(LE));
            self.symbol_names.push(name);
            let is_code = Self::is_in(symbol, self.text) && symbol.st_type() == elf::STT_FUNC && value & 1 == 1;
            if is_code {
                self.object.names.entry(value - 1).or_insert(name);
            }
            // A linker reads an `@` as the start of a version, and so would know the symbol by another name.
            let is_expected = match symbol.st_bind() {
                bind if index.0 < first_global => bind == elf::STB_LOCAL,
                _ if !globals.insert(name) || name.contains('@') => false,
                elf::STB_GLOBAL if symbol.st_shndx(LE) == elf::SHN_UNDEF => true,
                elf::STB_GLOBAL if Self::is_in(symbol, self.bss) => {
                    value == 0 && symbol.st_type() == elf::STT_OBJECT && self.object.instance.replace(name).is_none()
                }
                elf::STB_GLOBAL => is_code && name != Interface::TRAP_HANDLER,
                elf::STB_WEAK => is_code && name == Interface::TRAP_HANDLER,
                _ => false,
            };
            if !is_expected {
                return refuse(format!("its symbol {name:?} is not as planish writes it"));
            }
            self.object.exports.extend((is_code && !symbol.is_local()).then(|| (name, value - 1)));
        }
        Ok(())
    }

    fn read_relocations(&mut self) -> Result<(), CheckError> {
        let mut numbers = FxHashMap::default();
        for relocation in self.text_relocations.unwrap_or_default() {
            let (offset, index) = (relocation.r_offset(LE), SymbolIndex(relocation.r_sym(LE) as usize));
            let symbol = self.symbols.symbol(index)?;
            let word = self.object.code.get(offset as usize..).and_then(|rest| rest.first_chunk());
            let addend = word.map(|&word| u32::from_le_bytes(word).wrapping_add(symbol.st_value(LE)));
            let is_data = [elf::STT_NOTYPE, elf::STT_OBJECT, elf::STT_SECTION].contains(&symbol.st_type());
            let is_import = !symbol.is_local() && (symbol.is_weak() || symbol.st_shndx(LE) == elf::SHN_UNDEF);
            let mut import = || {
                *numbers.entry(index).or_insert_with(|| {
                    self.object.imports.push(self.symbol_names[index.0]);
                    self.object.imports.len() as u32 - 1
                })
            };
            let reference = match (relocation.r_type(LE), addend) {
                (elf::R_ARM_THM_PC22, Some(_)) if is_import => Reference::Call(import()),
                (elf::R_ARM_THM_JUMP24, Some(_)) if is_import => Reference::Jump(import()),
                (elf::R_ARM_REL32, Some(addend)) if is_data && Self::is_in(symbol, self.rodata) => {
                    Reference::Constants(addend)
                }
                (elf::R_ARM_ABS32, Some(addend)) if is_data && Self::is_in(symbol, self.bss) => {
                    Reference::Instance(addend)
                }
                _ => return refuse(format!("the linker would change its code at {offset:#x}")),
            };
            self.object.relocations.push(Relocation { offset, reference });
        }
        Ok(())
    }
}
