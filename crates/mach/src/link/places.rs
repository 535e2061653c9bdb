//! Gives each function and each piece of data its place in a section.

use std::collections::BTreeSet;

use planish_ir::{Data, DataContents, FuncId, Linkage, Program, Symbol};
use planish_object::Binding;
use rustc_hash::FxHashMap;

use super::{Assembled, LinkError, Target};
use crate::Error;
use crate::trace::Trace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Text,
    Rodata,
    Bss,
}

impl Section {
    pub const ALL: [Section; 3] = [Section::Text, Section::Rodata, Section::Bss];

    pub fn name(self, program: &Program) -> String {
        let kind = match self {
            Section::Text => ".text",
            Section::Rodata => ".rodata",
            Section::Bss => ".bss",
        };
        format!("{kind}{}", program.section_suffix)
    }
}

/// Whether only the linker knows where a call of the function goes.
pub fn needs_linker(program: &Program, function: FuncId) -> bool {
    match program.declarations[function].linkage {
        Linkage::Local | Linkage::Exported => false,
        Linkage::Weak | Linkage::Imported | Linkage::Runtime { .. } => true,
    }
}

/// The name and the binding that a symbol has in the object.
pub fn symbol_of(program: &Program, symbol: Symbol) -> (String, Binding) {
    match symbol {
        Symbol::Func(id) => {
            let binding = match program.declarations[id].linkage {
                Linkage::Local => Binding::Local,
                Linkage::Exported if !program.section_suffix.is_empty() => Binding::Local,
                Linkage::Exported | Linkage::Imported | Linkage::Runtime { .. } => Binding::Global,
                Linkage::Weak => Binding::Weak,
            };
            (program.declarations[id].name.clone(), binding)
        }
        Symbol::Data(id) => {
            let data = &program.data[id];
            (data.name.clone(), if data.exported { Binding::Global } else { Binding::Local })
        }
    }
}

/// The section, the size and the alignment of data.
fn shape_of(data: &Data) -> (Section, usize, u32) {
    match &data.contents {
        DataContents::Guest(bytes) => (Section::Rodata, bytes.len(), data.align),
        DataContents::Table(bytes) => (Section::Text, bytes.len(), data.align),
        DataContents::Functions(entries) => (Section::Text, 4 * entries.len(), data.align.max(4)),
        DataContents::Reserved(size) => (Section::Bss, *size as usize, data.align),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub symbol: Symbol,
    pub section: Section,
    pub offset: u64,
    pub size: u64,
    pub align: u64,
}

#[derive(Debug, Default)]
pub struct SectionLayout {
    /// The functions in their order, and then the data.
    pub(super) placements: Vec<Placement>,
    /// The imported functions that something refers to.
    pub(super) imports: Vec<FuncId>,
    /// The index of each symbol among the placements followed by the imports.
    pub(super) index_of: FxHashMap<Symbol, usize>,
    pub(super) code_end: u64,
    /// By section.
    pub(super) sizes: [u64; 3],
}

impl SectionLayout {
    pub(super) fn new(program: &Program, functions: &[Assembled]) -> Result<SectionLayout, Error<LinkError>> {
        let named = |symbol| move |cause| Error { function: symbol_of(program, symbol).0, cause };
        let is_imported = |id: FuncId| program.declarations[id].linkage.is_external();
        let mut layout = SectionLayout::default();
        let (mut used_data, mut used_functions) = (BTreeSet::new(), Vec::new());
        for function in functions {
            let user = Symbol::Func(function.id);
            if is_imported(function.id) || layout.index_of.contains_key(&user) {
                return Err(named(user)(LinkError::Redefined));
            }
            layout.place(user, (Section::Text, function.bytes.len(), function.align)).map_err(named(user))?;
            for reference in &function.references {
                match reference.target {
                    Target::Symbol(Symbol::Func(id)) => used_functions.push((user, id)),
                    Target::Symbol(Symbol::Data(id)) => _ = used_data.insert(id),
                    Target::CodeStart | Target::CodeEnd => {}
                }
            }
        }
        layout.code_end = layout.sizes[Section::Text as usize];
        for (id, data) in program.data.iter().filter(|(id, data)| data.exported || used_data.contains(id)) {
            let user = Symbol::Data(id);
            layout.place(user, shape_of(data)).map_err(named(user))?;
            if let DataContents::Functions(entries) = &data.contents {
                used_functions.extend(entries.iter().flatten().map(|&function| (user, function)));
            }
        }
        for (user, id) in used_functions {
            if layout.index_of.contains_key(&Symbol::Func(id)) {
                continue;
            }
            if !is_imported(id) {
                return Err(named(user)(LinkError::Undefined(program.declarations[id].name.clone())));
            }
            layout.index_of.insert(Symbol::Func(id), layout.placements.len() + layout.imports.len());
            layout.imports.push(id);
        }
        Ok(layout)
    }

    pub(super) fn text_end(&self) -> u64 {
        self.sizes[Section::Text as usize]
    }

    /// See [`crate::Output::places`].
    pub fn places(&self) -> Vec<(Symbol, u32, u32)> {
        let in_code = self.placements.iter().filter(|placement| placement.section == Section::Text);
        in_code.map(|placement| (placement.symbol, placement.offset as u32, placement.size as u32)).collect()
    }

    /// The traces of `functions`, from which this layout was made, with their offsets and sizes filled in.
    pub fn traces(&self, functions: Vec<Assembled>) -> Vec<Trace> {
        let placed = |(function, at): (Assembled, &Placement)| {
            Some(Trace { offset: at.offset, size: at.size, ..function.trace? })
        };
        functions.into_iter().zip(&self.placements).filter_map(placed).collect()
    }

    fn place(&mut self, symbol: Symbol, (section, size, align): (Section, usize, u32)) -> Result<(), LinkError> {
        if !align.is_power_of_two() {
            return Err(LinkError::Alignment(align));
        }
        let (size, align) = (size as u64, u64::from(align));
        let offset = self.sizes[section as usize].next_multiple_of(align);
        self.sizes[section as usize] = offset + size;
        self.index_of.insert(symbol, self.placements.len());
        self.placements.push(Placement { symbol, section, offset, size, align });
        if offset + size < 1 << 31 { Ok(()) } else { Err(LinkError::TooLarge) }
    }
}
