//! From native addresses back to the guest's source.
//!
//! A back end traces each address to an operator of the module, and to the calls that were inlined on the way.
//! `source` finds each of those in the guest's source. `info` and `frames` write the result as DWARF.

mod demangle;
mod frames;
mod info;
mod printable;
mod source;

use gimli::write::{Address, EhFrame, EndianVec, RelocateWriter, Relocation, RelocationTarget, Section as _, Sections};
use gimli::{Encoding, Format, LittleEndian};
use planish_ir::{Sites, SourceFunctions};
use planish_mach::trace::Trace;
use planish_object::{DebugReference, DebugSection, ElfMachine};

pub use demangle::demangle;
pub use printable::{is_unprintable, printable};
pub use source::{Frame, Place, Source, TextLines};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the module's DWARF is malformed: {0}")]
    Read(#[from] gimli::Error),
    #[error("the module's DWARF nests more than {} entries deep", source::DEEPEST_ENTRY)]
    TooDeep,
    #[error("cannot write DWARF: {0}")]
    Write(#[from] gimli::write::Error),
}

/// Where the code of an object came from.
#[derive(Clone, Debug)]
pub struct CodeMap {
    /// In order of address.
    pub functions: Vec<Mapped>,
    pub source_functions: SourceFunctions,
}

#[derive(Clone, Debug)]
pub struct Mapped {
    pub name: String,
    /// Its position among the source functions, if it is one of the module's.
    pub source: Option<usize>,
    pub trace: Trace,
    pub sites: Sites,
}

/// A section of code, and those of its functions that have call frame information.
#[derive(Clone)]
pub struct CodeSection<'a> {
    pub name: &'static str,
    pub traces: Vec<&'a Trace>,
}

impl CodeMap {
    /// The function at an offset in `.text`, and then each that it was inlined into. Code that the compiler added has
    /// no frames.
    pub fn frames_at(&self, offset: u64, source: &mut Source) -> Result<Vec<Frame>, Error> {
        let holds =
            |function: &&Mapped| (function.trace.offset..function.trace.offset + function.trace.size).contains(&offset);
        let Some(Mapped { trace, sites, .. }) = self.functions.iter().find(holds) else { return Ok(Vec::new()) };
        source.frames(sites.offsets(trace.origin_at((offset - trace.offset) as u32)), &self.source_functions)
    }

    /// The sections that describe the code's lines, functions and stack frames. Of `others`, only the frames are
    /// described.
    pub fn dwarf(
        &self,
        name: &str,
        machine: &ElfMachine,
        source: &mut Source,
        others: &[CodeSection],
    ) -> Result<Vec<DebugSection>, Error> {
        let address_size = machine.address_bytes();
        // Every debugger of the last ten years reads version 4.
        let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size };
        let own = CodeSection { name: ".text", traces: self.functions.iter().map(|it| &it.trace).collect() };
        let code = [&[own], others].concat();
        let mut sections = Sections::new(Section::new(&code));
        info::unit(self, name, encoding, source)?.write(&mut sections)?;
        frames::table(&code, machine, encoding, gimli::DW_EH_PE_absptr).write_debug_frame(&mut sections.debug_frame)?;

        let mut written = Vec::new();
        sections.for_each_mut(|id, section| {
            let (bytes, references) = (section.bytes.take(), std::mem::take(&mut section.references));
            written.extend((!bytes.is_empty()).then(|| DebugSection { name: id.name(), bytes, references }));
            Ok::<(), Error>(())
        })?;
        Ok(written)
    }
}

/// Writes `.eh_frame`, which lets backtraces, profilers, exceptions and thread cancellation unwind through these
/// functions.
pub fn eh_frame(code: &[CodeSection], machine: &ElfMachine) -> Result<DebugSection, Error> {
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 8 };
    let mut section = EhFrame(Section::new(code));
    frames::table(code, machine, encoding, gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4)
        .write_eh_frame(&mut section)?;
    let name = section.id().name();
    let Section { bytes, references, .. } = section.0;
    Ok(DebugSection { name, bytes: bytes.into_vec(), references })
}

fn in_text(offset: u64) -> Address {
    Address::Symbol { symbol: 0, addend: offset as i64 }
}

#[derive(Clone)]
struct Section {
    bytes: EndianVec<LittleEndian>,
    references: Vec<DebugReference>,
    /// The names of the sections of code, by their symbols.
    code: Vec<&'static str>,
}

impl Section {
    fn new(code: &[CodeSection]) -> Section {
        let code = code.iter().map(|section| section.name).collect();
        Section { bytes: EndianVec::new(LittleEndian), references: Vec::new(), code }
    }
}

impl RelocateWriter for Section {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, Relocation { offset, size, target, addend, eh_pe }: Relocation) {
        let section = match target {
            RelocationTarget::Symbol(symbol) => self.code[symbol],
            RelocationTarget::Section(id) => id.name(),
        };
        let is_relative = eh_pe.is_some_and(|encoding| encoding.application() == gimli::DW_EH_PE_pcrel);
        self.references.push(DebugReference { offset: offset as u64, bytes: size, section, addend, is_relative });
    }
}
