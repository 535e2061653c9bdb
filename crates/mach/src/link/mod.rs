//! Joins assembled functions and the program's data into an image.
//!
//! A reference within `.text` is filled in here if its kind allows, and any other is left to the linker.

mod listing;
mod notes;
mod places;

use std::ops::Range;

use planish_ir::{DataContents, FuncId, Program, Symbol};
use planish_object::{self as object, Contents, Definition, ElfMachine, Image, Relocation, RelocationKind};

use crate::Error;
use crate::trace::Trace;
pub use listing::{Names, listing};
pub use notes::Notes;
use places::{Placement, Section, symbol_of};
pub use places::{SectionLayout, needs_linker};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("it refers to {0:?}, which has no code")]
    Undefined(String),
    #[error("it is imported or already has code")]
    Redefined,
    #[error("it takes the address of {0:?}, which another object may define")]
    Foreign(String),
    #[error("the code is too large for the machine's branches")]
    OutOfReach,
    #[error("its alignment of {0} is not a power of two")]
    Alignment(u32),
    #[error("the code or the data does not fit in 2 GiB")]
    TooLarge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Symbol(Symbol),
    /// The first byte of the first function.
    CodeStart,
    /// The end of the code's section.
    CodeEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// From the start of the function. The field to patch holds what `kind` prescribes, or else zero.
    pub offset: u32,
    pub target: Target,
    pub kind: RelocationKind,
}

#[derive(Clone, Debug)]
pub struct Assembled {
    pub id: FuncId,
    pub bytes: Vec<u8>,
    /// A power of two.
    pub align: u32,
    /// The ranges of `bytes` that hold no instructions, ascending.
    pub data: Vec<Range<u32>>,
    pub references: Vec<Reference>,
    pub trace: Option<Trace>,
}

/// What linking needs to know of a target.
pub struct Style {
    /// The padding pattern between functions.
    pub padding: &'static [u8],
    /// Added to a function's offset to form its address, such as the Thumb bit.
    pub code_bit: u8,
    /// Whether the object may become part of a shared library.
    pub may_be_shared: bool,
    /// See [`RelocationKind::fill`].
    pub fill: fn(RelocationKind, u32, i64) -> Option<u32>,
}

impl Style {
    pub const fn position_independent(padding: &'static [u8]) -> Style {
        Style { padding, code_bit: 0, may_be_shared: true, fill: RelocationKind::fill }
    }
}

/// Places the functions in the order given.
pub fn link(
    program: &Program,
    machine: ElfMachine,
    style: &Style,
    functions: &[Assembled],
) -> Result<(Image, SectionLayout), Error<LinkError>> {
    let layout = SectionLayout::new(program, functions)?;
    let mut text = style.padding.repeat(layout.sizes[Section::Text as usize] as usize);
    text.truncate(layout.sizes[Section::Text as usize] as usize);
    let mut linker = Linker { program, style, layout: &layout, text, relocations: Vec::new() };
    let (mut rodata, mut data_in_text) = (vec![0; layout.sizes[Section::Rodata as usize] as usize], Vec::new());
    let mut data_end = layout.code_end;
    for (index, placement) in layout.placements.iter().enumerate() {
        let named = |cause| Error { function: symbol_of(program, placement.symbol).0, cause };
        let (start, end) = (placement.offset, placement.offset + placement.size);
        let range = start as usize..end as usize;
        let Symbol::Data(id) = placement.symbol else {
            let function = &functions[index];
            linker.text[range].copy_from_slice(&function.bytes);
            let moved = |range: &Range<u32>| start + u64::from(range.start)..start + u64::from(range.end);
            data_in_text.extend(function.data.iter().map(moved));
            function.references.iter().try_for_each(|&reference| linker.resolve(start, reference)).map_err(named)?;
            continue;
        };
        if placement.section == Section::Text {
            linker.text[data_end as usize..end as usize].fill(0);
            data_in_text.push(std::mem::replace(&mut data_end, end)..end);
        }
        match &program.data[id].contents {
            DataContents::Guest(bytes) => rodata[range].copy_from_slice(bytes),
            DataContents::Table(bytes) => linker.text[range].copy_from_slice(bytes),
            DataContents::Functions(entries) => {
                for (entry, offset) in entries.iter().zip((0..).step_by(4)) {
                    let Some(target) = entry.map(|id| Target::Symbol(Symbol::Func(id))) else { continue };
                    let kind = RelocationKind::Relative32 { addend: offset as i32 };
                    linker.resolve(start, Reference { offset, target, kind }).map_err(named)?;
                }
            }
            DataContents::Reserved(_) => {}
        }
    }

    let contents = [
        (Contents::Code { bytes: linker.text, data: data_in_text }, linker.relocations),
        (Contents::ReadOnly(rodata), Vec::new()),
        (Contents::Reserved(layout.sizes[Section::Bss as usize]), Vec::new()),
    ];
    let (mut sections, mut numbers) = (Vec::new(), Vec::new());
    for (section, (contents, relocations)) in Section::ALL.into_iter().zip(contents) {
        numbers.push(sections.len());
        let members = layout.placements.iter().filter(|placement| placement.section == section);
        let align = members.map(|placement| placement.align).max();
        sections.extend(align.map(|align| object::Section {
            name: section.name(program),
            align,
            contents,
            relocations,
        }));
    }
    let defined = layout.placements.iter().map(|&Placement { symbol, section, offset, size, .. }| {
        let ((name, binding), is_function) = (symbol_of(program, symbol), matches!(symbol, Symbol::Func(_)));
        let section = numbers[section as usize];
        object::Symbol { name, definition: Some(Definition { binding, is_function, section, offset, size }) }
    });
    let import = |&id: &FuncId| object::Symbol { name: program.declarations[id].name.clone(), definition: None };
    let symbols = defined.chain(layout.imports.iter().map(import)).collect();
    Ok((Image { machine, sections, symbols }, layout))
}

struct Linker<'a> {
    program: &'a Program,
    style: &'a Style,
    layout: &'a SectionLayout,
    text: Vec<u8>,
    relocations: Vec<Relocation>,
}

impl Linker<'_> {
    fn resolve(&mut self, start: u64, Reference { offset, target, mut kind }: Reference) -> Result<(), LinkError> {
        let (layout, offset) = (self.layout, start + u64::from(offset));
        let symbol = match target {
            Target::Symbol(symbol) => layout.index_of[&symbol],
            // These are relative to a local function, since the linker may preempt any other symbol.
            Target::CodeStart | Target::CodeEnd => {
                let is_local = |placement: &Placement| {
                    placement.section == Section::Text
                        && symbol_of(self.program, placement.symbol).1 == object::Binding::Local
                };
                let anchor =
                    layout.placements.iter().position(is_local).expect("landmarks come with a local trap stub");
                let place = if target == Target::CodeEnd { layout.text_end() } else { 0 };
                *kind.addend_mut().ok_or(LinkError::OutOfReach)? +=
                    place as i32 - layout.placements[anchor].offset as i32;
                anchor
            }
        };
        match target {
            Target::Symbol(Symbol::Func(id)) if needs_linker(self.program, id) => {
                let is_bindable = kind.is_branch() || !self.style.may_be_shared;
                is_bindable
                    .then_some(())
                    .ok_or_else(|| LinkError::Foreign(self.program.declarations[id].name.clone()))?;
            }
            _ if layout.placements[symbol].section == Section::Text && kind.is_relative() => {
                let is_address = matches!(target, Target::Symbol(Symbol::Func(_))) && !kind.is_branch();
                let code_bit = if is_address { self.style.code_bit.into() } else { 0 };
                let distance = layout.placements[symbol].offset as i64 + code_bit - offset as i64;
                let field = self.text[offset as usize..].first_chunk_mut().expect("a field lies in its function");
                let filled =
                    (self.style.fill)(kind, u32::from_le_bytes(*field), distance).ok_or(LinkError::OutOfReach)?;
                *field = filled.to_le_bytes();
                return Ok(());
            }
            _ => {}
        }
        self.relocations.push(Relocation { offset, symbol, kind });
        Ok(())
    }
}
