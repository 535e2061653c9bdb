//! Reads an ELF file's sections, symbols and relocations. Refuses any layout that two linkers could read differently.

use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym};
use object::{FileKind, LittleEndian as LE, elf};
use planish_check::Floats;

use super::CheckError;
use super::architecture::Architecture;

/// Names and relocations can share their bytes. All together they may be so many times as long as the file.
const MAX_SHARING: usize = 8;

pub struct File<'a> {
    pub architecture: Architecture,
    pub floats: Floats,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

pub struct Section<'a> {
    pub name: &'a str,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub alignment: u64,
    pub size: u64,
    pub bytes: &'a [u8],
    /// Those that change it.
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub bind: elf::SymbolBind,
    pub kind: elf::SymbolType,
    /// An index into [`File::sections`], which is 0 if it is undefined.
    pub section: usize,
    pub value: u64,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub kind: elf::RelocationType,
    /// An index into [`File::symbols`].
    pub symbol: usize,
    /// On Arm it is in the bytes that are changed.
    pub addend: Option<i64>,
}

impl From<object::Error> for CheckError {
    fn from(error: object::Error) -> CheckError {
        CheckError::Format(error.to_string())
    }
}

pub fn odd<T>(what: &str, name: &str) -> Result<T, CheckError> {
    Err(CheckError::Refused(format!("its {what} {name:?} is not as planish writes it")))
}

/// Zfinx and Zclsd give the encodings of the F extension another meaning, so only an object that tells the linker of F
/// may use them. A linker also refuses to mix float ABIs.
fn riscv_floats(flags: elf::FileFlags, sections: &[Section]) -> Floats {
    let mut attributes = sections.iter().filter(|it| it.kind == elf::SHT_RISCV_ATTRIBUTES);
    let demands_fpu =
        |it: &Section| it.flags == elf::SectionFlags::default() && planish_object::riscv::demands_fpu(it.bytes);
    match (attributes.next().is_some_and(demands_fpu), attributes.next()) {
        (true, None) if flags.riscv_float_abi() == elf::EF_RISCV_FLOAT_ABI_SOFT => Floats::Temporary,
        (true, None) => Floats::Preserved,
        _ => Floats::Absent,
    }
}

impl<'a> File<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<File<'a>, CheckError> {
        match FileKind::parse(bytes)? {
            FileKind::Elf64 => File::read::<elf::FileHeader64<LE>>(bytes),
            _ => File::read::<elf::FileHeader32<LE>>(bytes),
        }
    }

    fn read<H: FileHeader<Endian = LE>>(bytes: &'a [u8]) -> Result<File<'a>, CheckError> {
        let header = H::parse(bytes)?;
        let architecture = Architecture::of_elf(header.e_machine(header.endian()?), header.is_type_64());
        let Some(architecture) = architecture.filter(|_| header.e_type(LE) == elf::ET_REL) else {
            return Err(CheckError::Format("it is not a relocatable object for one of its targets".to_owned()));
        };
        let table = header.sections(LE, bytes)?;
        let symbol_table = table.symbols(LE, bytes, elf::SHT_SYMTAB)?;
        let mut allowance = Some(MAX_SHARING * bytes.len());
        let mut name = |bytes: &'a [u8]| {
            allowance = allowance.and_then(|left| left.checked_sub(bytes.len()));
            let text = str::from_utf8(bytes).ok().filter(|_| allowance.is_some());
            text.ok_or_else(|| CheckError::Format("its names are too long, or no text".to_owned()))
        };

        let mut file = File { architecture, floats: Floats::Preserved, sections: Vec::new(), symbols: Vec::new() };
        for section in table.iter() {
            file.sections.push(Section {
                name: name(table.section_name(LE, section)?)?,
                kind: section.sh_type(LE),
                flags: section.sh_flags(LE),
                alignment: section.sh_addralign(LE).into(),
                size: section.sh_size(LE).into(),
                bytes: section.data(LE, bytes)?,
                relocations: Vec::new(),
            });
        }
        if architecture == Architecture::Riscv {
            file.floats = riscv_floats(header.e_flags(LE), &file.sections);
        }
        // An undefined symbol is in section 0, so that must be no part of the object.
        if file.sections.first().is_none_or(|it| (it.name, it.kind) != ("", elf::SHT_NULL)) {
            return odd("section", "0");
        }
        let first_global = table.section(symbol_table.section())?.sh_info(LE) as usize;
        for (index, symbol) in symbol_table.iter().enumerate() {
            let (name, shndx) = (name(symbol_table.symbol_name(LE, symbol)?)?, symbol.st_shndx(LE));
            let section = if shndx == elf::SHN_UNDEF { Some(0) } else { shndx.index().map(usize::from) };
            match section.filter(|&it| it < file.sections.len() && symbol.is_local() == (index < first_global)) {
                Some(section) => file.symbols.push(Symbol {
                    name,
                    bind: symbol.st_bind(),
                    kind: symbol.st_type(),
                    section,
                    value: symbol.st_value(LE).into(),
                }),
                None => return odd("symbol", name),
            }
        }
        for (index, section) in table.enumerate() {
            let (entry_bytes, relocations): (_, Vec<Relocation>) = match section.sh_type(LE) {
                elf::SHT_SYMTAB
                    if index == symbol_table.section()
                        && section.sh_entsize(LE).into() == size_of::<H::Sym>() as u64 =>
                {
                    continue;
                }
                elf::SHT_REL if architecture == Architecture::Thumb => {
                    let read = |it: &H::Rel| Relocation {
                        offset: it.r_offset(LE).into(),
                        kind: it.r_type(LE),
                        symbol: it.r_sym(LE) as usize,
                        addend: None,
                    };
                    (size_of::<H::Rel>(), section.rel(LE, bytes)?.iter().flat_map(|it| it.0).map(read).collect())
                }
                elf::SHT_RELA if architecture != Architecture::Thumb => {
                    let read = |it: &H::Rela| Relocation {
                        offset: it.r_offset(LE).into(),
                        kind: it.r_type(LE, false),
                        symbol: it.r_sym(LE, false) as usize,
                        addend: Some(it.r_addend(LE).into()),
                    };
                    (size_of::<H::Rela>(), section.rela(LE, bytes)?.iter().flat_map(|it| it.0).map(read).collect())
                }
                elf::SHT_SYMTAB | elf::SHT_REL | elf::SHT_RELA => return odd("section", file.sections[index.0].name),
                _ => continue,
            };
            allowance = allowance.and_then(|left| left.checked_sub(relocations.len()));
            // A linker may drop an excluded section, or take an empty one for all of its target's.
            let is_plain = allowance.is_some()
                && !relocations.is_empty()
                && file.sections[index.0].flags.without(elf::SHF_INFO_LINK) == elf::SectionFlags::default()
                && section.link(LE) == symbol_table.section()
                && section.sh_entsize(LE).into() == entry_bytes as u64
                && relocations.iter().all(|it| it.symbol < file.symbols.len());
            match file.sections.get_mut(section.info_link(LE).0).filter(|it| is_plain && it.relocations.is_empty()) {
                Some(target) => target.relocations = relocations,
                None => return odd("section", file.sections[index.0].name),
            }
        }
        Ok(file)
    }
}
