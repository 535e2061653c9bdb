//! Lays out an ELF object and applies its relocations, as a linker would.

use std::collections::HashMap;
use std::ops::Range;

use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionIndex,
    SectionKind, SymbolIndex, elf,
};

/// The largest page size of any supported host. Parts with different permissions are aligned to it.
const PAGE_BYTES: usize = 64 << 10;

/// A jump to any address, for a function that lies beyond the reach of a call.
const VENEER_BYTES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] object::Error),
    #[error("nothing defines the symbol {0:?}")]
    Undefined(String),
    #[error("the relocation {0:?} is unknown, or cannot reach its target")]
    Relocation(RelocationFlags),
    #[error("the architecture {0:?} is unknown")]
    Architecture(Architecture),
}

/// Where each part of an object goes. Offsets count from the start of the image.
pub struct ImageLayout<'a> {
    file: ElfFile64<'a, LittleEndian>,
    sections: HashMap<SectionIndex, usize>,
    /// For each symbol that the host defines, its veneer and its address.
    veneers: HashMap<SymbolIndex, (usize, usize)>,
    pub code: Range<usize>,
    pub read_only: Range<usize>,
    /// The end of the writable part, which comes last.
    pub bytes: usize,
}

impl<'a> ImageLayout<'a> {
    /// `host` gives the address of each function that it defines, which also replaces a weak one.
    pub fn new(object: &'a [u8], host: impl Fn(&str) -> Option<usize>) -> Result<ImageLayout<'a>, Error> {
        let file = ElfFile64::parse(object)?;
        let mut veneers = HashMap::new();
        for symbol in file.symbols().filter(|symbol| symbol.is_undefined() || symbol.is_weak()) {
            match host(symbol.name()?) {
                Some(address) => _ = veneers.insert(symbol.index(), (veneers.len() * VENEER_BYTES, address)),
                None if symbol.is_undefined() => return Err(Error::Undefined(symbol.name()?.to_owned())),
                None => {}
            }
        }
        let mut sections = HashMap::new();
        let mut end = veneers.len() * VENEER_BYTES;
        let ends = [SectionKind::Text, SectionKind::ReadOnlyData, SectionKind::UninitializedData].map(|kind| {
            for section in file.sections().filter(|section| section.kind() == kind) {
                let start = end.next_multiple_of(section.align().max(1) as usize);
                sections.insert(section.index(), start);
                end = start + section.size() as usize;
            }
            end = end.next_multiple_of(PAGE_BYTES);
            end
        });
        Ok(ImageLayout { file, sections, veneers, code: 0..ends[0], read_only: ends[0]..ends[1], bytes: ends[2] })
    }

    /// The offset of a symbol that the object exports.
    pub fn find(&self, name: &str) -> Result<usize, Error> {
        let symbol = self.file.symbols().find(|symbol| symbol.is_global() && symbol.name() == Ok(name));
        self.offset_of(symbol.ok_or_else(|| Error::Undefined(name.to_owned()))?.index())
    }

    fn offset_of(&self, index: SymbolIndex) -> Result<usize, Error> {
        if let Some(&(veneer, _)) = self.veneers.get(&index) {
            return Ok(veneer);
        }
        let symbol = self.file.symbol_by_index(index)?;
        match symbol.section_index().and_then(|section| self.sections.get(&section)) {
            Some(start) => Ok(start + symbol.address() as usize),
            None => Err(Error::Undefined(symbol.name()?.to_owned())),
        }
    }

    /// Fills an image of zeros. It may lie at any page, since every relocation is relative.
    pub fn write(&self, image: &mut [u8]) -> Result<(), Error> {
        let architecture = self.file.architecture();
        let jump = match architecture {
            // ldr x16, .+8; br x16
            Architecture::Aarch64 => [0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6],
            // jmp *2(%rip); ud2
            Architecture::X86_64 => [0xff, 0x25, 2, 0, 0, 0, 0x0f, 0x0b],
            other => return Err(Error::Architecture(other)),
        };
        for &(veneer, address) in self.veneers.values() {
            image[veneer..][..VENEER_BYTES].copy_from_slice([jump, (address as u64).to_le_bytes()].as_flattened());
        }
        for section in self.file.sections() {
            let Some(&start) = self.sections.get(&section.index()) else { continue };
            image[start..][..section.data()?.len()].copy_from_slice(section.data()?);
            for (offset, relocation) in section.relocations() {
                let (flags, place) = (relocation.flags(), start + offset as usize);
                let (RelocationTarget::Symbol(symbol), Some(word)) =
                    (relocation.target(), image[place..].first_chunk_mut())
                else {
                    return Err(Error::Relocation(flags));
                };
                let target = self.offset_of(symbol)? as i64 + relocation.addend();
                let patched = patch(architecture, flags, u32::from_le_bytes(*word), place as i64, target);
                *word = patched.ok_or(Error::Relocation(flags))?.to_le_bytes();
            }
        }
        Ok(())
    }
}

/// Returns the word at `place`, relocated to refer to `target`.
fn patch(architecture: Architecture, flags: RelocationFlags, word: u32, place: i64, target: i64) -> Option<u32> {
    let RelocationFlags::Elf { r_type } = flags else { return None };
    let signed =
        |value: i64, bits: u32| matches!(value >> (bits - 1), 0 | -1).then_some(value as u32 & u32::MAX >> (32 - bits));
    match (architecture, r_type) {
        (Architecture::X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32)
        | (Architecture::Aarch64, elf::R_AARCH64_PREL32) => signed(target - place, 32),
        (Architecture::Aarch64, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26) => {
            Some(word & 0xfc00_0000 | signed((target - place) >> 2, 26)?)
        }
        (Architecture::Aarch64, elf::R_AARCH64_ADR_PREL_PG_HI21) => {
            let pages = signed((target >> 12) - (place >> 12), 21)?;
            Some(word & 0x9f00_001f | (pages & 3) << 29 | (pages >> 2) << 5)
        }
        (Architecture::Aarch64, elf::R_AARCH64_ADD_ABS_LO12_NC) => {
            Some(word & 0xffc0_03ff | (target as u32 & 0xfff) << 10)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    /// Only one architecture's code can run on this host, so both are compared with a linker's output.
    #[test]
    fn the_code_is_what_a_linker_makes_of_it() {
        let module = include_bytes!("../../../tests/everything.wat");
        for target in ["aarch64-linux", "x86_64-linux"] {
            let object = planish::compile(module, &planish::Options::new(target.parse().unwrap())).unwrap().code;
            let layout = ImageLayout::new(&object, |name| (name != "planish_fault_lock").then_some(0)).unwrap();
            let mut image = vec![0; layout.bytes];
            layout.write(&mut image).unwrap();

            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("app.o"), &object).unwrap();
            let mut linker = Command::new(format!("{target}-gnu-ld"));
            linker.args(["app.o", "--entry=0", "--unique=.*.planish.*"]).current_dir(&folder);
            for section in layout.file.sections().filter(|section| layout.sections.contains_key(&section.index())) {
                linker.arg(format!(
                    "--section-start={}={:#x}",
                    section.name().unwrap(),
                    layout.sections[&section.index()]
                ));
            }
            for symbol in layout.file.symbols().filter(ObjectSymbol::is_undefined) {
                linker.arg(format!("--defsym={}={}", symbol.name().unwrap(), layout.veneers[&symbol.index()].0));
            }
            assert!(linker.status().unwrap().success());

            let linked = fs::read(folder.path().join("a.out")).unwrap();
            let linked = object::File::parse(&*linked).unwrap();
            for unlinked in layout.file.sections().filter(|section| section.kind() == SectionKind::Text) {
                let text = linked.section_by_name(unlinked.name().unwrap()).unwrap();
                let ours = &image[text.address() as usize..][..unlinked.size() as usize];
                assert!(ours == text.data().unwrap() && ours != unlinked.data().unwrap(), "{target}");
            }
        }
    }
}
