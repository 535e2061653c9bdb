//! Joins functions and data into an image. References within `.text` are filled in, and the others left to the linker.

use std::collections::BTreeMap;
use std::ops::Range;

use planish_ir::{DataContents, FuncId, Symbol};
use planish_mach::link;
use planish_object::{self as object, Binding, Contents, Definition, Image, Machine, Relocation, RelocationKind, arm};
use rustc_hash::FxHashMap;

use super::encode::relative;
use super::layout::{Item, Layout, Placement, Section};
use super::write::{Reference, Written};
use super::{Cause, Context, EncodeError, Error};
use crate::{Architecture, Cpu, FloatAbi, Fpu};

pub fn arm_target(cpu: &Cpu) -> arm::Target {
    let architecture = match cpu.architecture {
        Architecture::V7M => arm::Architecture::V7M,
        Architecture::V7EM => arm::Architecture::V7EM,
        Architecture::V8MMain => arm::Architecture::V8MMain,
        Architecture::V81MMain => arm::Architecture::V81MMain,
    };
    let fpu = match cpu.fpu {
        Fpu::None => None,
        Fpu::V4Single => Some(arm::Fpu::V4Single),
        Fpu::V5Single => Some(arm::Fpu::V5Single),
        Fpu::V5Double => Some(arm::Fpu::V5Double),
    };
    let float_arguments = cpu.float_abi == FloatAbi::Hard;
    arm::Target { cpu_name: cpu.name.into(), architecture, dsp: cpu.dsp, fpu, float_arguments }
}

/// The name and the binding of the symbol that covers an item.
pub fn symbol_of(item: &Item, context: &Context) -> (String, Binding) {
    let program = context.program;
    match *item {
        Item::Function { index, .. } => link::symbol_of(program, Symbol::Func(context.unit.functions[index].id)),
        Item::Veneer(to) => (format!("{}.veneer", program.declarations[to].name), Binding::Local),
        Item::Data(id) => link::symbol_of(program, Symbol::Data(id)),
    }
}

pub fn link(functions: &[Written], layout: &Layout, context: &Context) -> Result<Image, Error> {
    // The symbols are those of the placements, and then the imports.
    let imports = layout.imports.iter().zip(layout.placements.len()..).map(|(&id, index)| (id, index)).collect();
    let mut linker = Linker {
        context,
        layout,
        imports,
        text: Vec::with_capacity(layout.sizes[Section::Text as usize] as usize),
        data_in_text: Vec::new(),
        rodata: Vec::new(),
        relocations: Vec::new(),
    };
    let is_used = |&section: &Section| layout.placements.iter().any(|placement| placement.section == section);
    let sections: Vec<Section> = Section::ALL.into_iter().filter(is_used).collect();
    let mut symbols = Vec::new();
    for placement in &layout.placements {
        let (name, binding) = symbol_of(&placement.item, context);
        if linker.add(placement, functions).is_err() {
            return Err(Error { symbol: name, cause: Cause::OutOfReach });
        }
        let definition = Definition {
            binding,
            is_function: !matches!(placement.item, Item::Data(_)),
            section: sections.iter().take_while(|&&section| section != placement.section).count(),
            offset: placement.offset,
            size: placement.size,
        };
        symbols.push(object::Symbol { name, definition: Some(definition) });
    }
    let import =
        |&id: &FuncId| object::Symbol { name: context.program.declarations[id].name.clone(), definition: None };
    symbols.extend(layout.imports.iter().map(import));
    let sections = sections.into_iter().map(|section| linker.take(section)).collect();
    Ok(Image { machine: Machine::Arm(arm_target(context.cpu)), sections, symbols })
}

struct Linker<'a> {
    context: &'a Context<'a>,
    layout: &'a Layout,
    /// The index of each import's symbol.
    imports: FxHashMap<FuncId, usize>,
    text: Vec<u8>,
    data_in_text: Vec<Range<u64>>,
    rodata: Vec<u8>,
    /// Only `.text` has any.
    relocations: Vec<Relocation>,
}

impl Linker<'_> {
    fn take(&mut self, section: Section) -> object::Section {
        use std::mem::take;
        let (contents, relocations) = match section {
            Section::Text => {
                let contents = Contents::Code { bytes: take(&mut self.text), data: take(&mut self.data_in_text) };
                (contents, take(&mut self.relocations))
            }
            Section::Rodata => (Contents::ReadOnly(take(&mut self.rodata)), Vec::new()),
            Section::Bss => (Contents::Reserved(self.layout.sizes[section as usize]), Vec::new()),
        };
        let members = self.layout.placements.iter().filter(|placement| placement.section == section);
        let align = members.map(|placement| placement.align).fold(1, u64::max);
        object::Section { name: section.name().into(), align, contents, relocations }
    }

    fn add(&mut self, placement: &Placement, functions: &[Written]) -> Result<(), EncodeError> {
        let (start, end) = (placement.offset, placement.offset + placement.size);
        let no_veneers = BTreeMap::new();
        match placement.item {
            Item::Function { index, ref veneers } => {
                let written = &functions[index];
                if (self.text.len() as u64) < start {
                    self.text.extend(relative::NOP.bytes());
                }
                self.text.extend(&written.bytes);
                let moved = |range: &Range<u32>| start + u64::from(range.start)..start + u64::from(range.end);
                self.data_in_text.extend(written.data.iter().map(moved));
                for &(offset, reference) in &written.references {
                    self.resolve(start + u64::from(offset), reference, veneers)?;
                }
            }
            Item::Veneer(to) => {
                self.text.resize(end as usize, 0);
                self.resolve(start, Reference::Jump(to), &no_veneers)?;
            }
            Item::Data(id) => {
                if placement.section == Section::Text {
                    self.data_in_text.push(self.text.len() as u64..end);
                    self.text.resize(end as usize, 0);
                }
                match &self.context.program.data[id].contents {
                    DataContents::Guest(bytes) => {
                        self.rodata.resize(start as usize, 0);
                        self.rodata.extend(bytes);
                    }
                    DataContents::Table(bytes) => self.text[start as usize..].copy_from_slice(bytes),
                    DataContents::Functions(entries) => {
                        for (entry, offset) in entries.iter().zip((0..).step_by(4)) {
                            let Some(function) = *entry else { continue };
                            let reference = Reference::Relative { symbol: Symbol::Func(function), addend: offset };
                            self.resolve(start + offset as u64, reference, &no_veneers)?;
                        }
                    }
                    DataContents::Reserved(_) => {}
                }
            }
        }
        Ok(())
    }

    /// Fills in the four bytes at `offset`.
    fn resolve(
        &mut self,
        offset: u64,
        reference: Reference,
        veneers: &BTreeMap<FuncId, usize>,
    ) -> Result<(), EncodeError> {
        let layout = self.layout;
        let symbol = match (reference, reference.symbol()) {
            (Reference::JumpIf(..), Symbol::Func(id)) if veneers.contains_key(&id) => veneers[&id],
            (_, Symbol::Func(id)) if self.imports.contains_key(&id) => self.imports[&id],
            (_, symbol) => layout.placement_of[&symbol],
        };
        let (needs_linker, thumb_bit) = match reference.symbol() {
            Symbol::Func(id) => (self.context.needs_linker(id), 1),
            Symbol::Data(_) => (layout.placements[symbol].section != Section::Text, 0),
        };
        let distance = if needs_linker { 0 } else { layout.placements[symbol].offset as i64 - offset as i64 };
        let place = &mut self.text[offset as usize..][..4];
        let mut put =
            |bytes: &mut dyn Iterator<Item = u8>| place.iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
        let kind = match reference {
            Reference::Call(_) => {
                put(&mut relative::call(distance)?.bytes());
                RelocationKind::ThumbCall
            }
            Reference::Jump(_) => {
                put(&mut relative::wide_branch(None, distance)?.bytes());
                RelocationKind::ThumbJump
            }
            Reference::JumpIf(cond, _) => {
                assert!(!needs_linker, "such a branch is lowered to an `it` and a jump");
                put(&mut relative::wide_branch(Some(cond), distance)?.bytes());
                return Ok(());
            }
            Reference::Relative { addend, .. } if !needs_linker => {
                put(&mut (distance as i32 + thumb_bit).wrapping_add(addend).to_le_bytes().into_iter());
                return Ok(());
            }
            Reference::Relative { addend, .. } => RelocationKind::Relative32 { addend },
            Reference::Absolute { addend, .. } => RelocationKind::Absolute32 { addend },
        };
        if needs_linker {
            self.relocations.push(Relocation { offset, symbol, kind });
        }
        Ok(())
    }
}
