//! Gives each function and each piece of data its place in a section.
//!
//! A conditional branch reaches 1 MiB. Where one to another function might not, it goes to a veneer: a `b.w`
//! that lies between two functions, and serves all that follow within reach.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{DataContents, DataId, FuncId, Linkage, Symbol};
pub use planish_mach::link::Section;
use planish_mach::link::shape_of;
use rustc_hash::FxHashMap;

use super::encode::relative::Reach;
use super::write::{Reference, Written};
use super::{Cause, Context, Error};

#[derive(Debug)]
pub enum Item {
    /// The unit's function of this index, with the index of the placement of each veneer that it uses.
    Function {
        index: usize,
        veneers: BTreeMap<FuncId, usize>,
    },
    Veneer(FuncId),
    Data(DataId),
}

#[derive(Debug)]
pub struct Placement {
    pub item: Item,
    pub section: Section,
    pub offset: u64,
    pub size: u64,
    pub align: u64,
}

#[derive(Debug, Default)]
pub struct Layout {
    /// Those of each section ascend.
    pub placements: Vec<Placement>,
    /// The index of the placement of each symbol that is defined.
    pub placement_of: FxHashMap<Symbol, usize>,
    /// The imported functions that something refers to.
    pub imports: BTreeSet<FuncId>,
    /// By section.
    pub sizes: [u64; 3],
}

impl Layout {
    pub fn new(functions: &[Written], context: &Context) -> Result<Layout, Error> {
        let mut layout = Layout::default();
        layout.place_functions(functions, context)?;
        let mut used_data = BTreeSet::new();
        for (code, written) in context.unit.functions.iter().zip(functions) {
            for (_, reference) in &written.references {
                match reference.symbol() {
                    Symbol::Func(id) => layout.refer(id, context).map_err(|cause| context.error(code.id, cause))?,
                    Symbol::Data(id) => _ = used_data.insert(id),
                }
            }
        }
        for (id, data) in context.program.data.iter().filter(|(id, data)| data.exported || used_data.contains(id)) {
            layout.place_data(id, context).map_err(|cause| Error { symbol: data.name.clone(), cause })?;
        }
        Ok(layout)
    }

    fn place(&mut self, item: Item, section: Section, size: usize, align: u64) -> usize {
        let offset = self.sizes[section as usize].next_multiple_of(align);
        self.sizes[section as usize] = offset + size as u64;
        self.placements.push(Placement { item, section, offset, size: size as u64, align });
        self.placements.len() - 1
    }

    fn refer(&mut self, function: FuncId, context: &Context) -> Result<(), Cause> {
        let declaration = &context.program.declarations[function];
        if declaration.linkage == Linkage::Imported {
            self.imports.insert(function);
        } else if !self.placement_of.contains_key(&Symbol::Func(function)) {
            return Err(Cause::Undefined(declaration.name.clone()));
        }
        Ok(())
    }

    fn place_functions(&mut self, functions: &[Written], context: &Context) -> Result<(), Error> {
        let codes = &context.unit.functions;
        let targets: Vec<BTreeSet<FuncId>> = functions.iter().map(conditional_targets).collect();
        // Where each function would start and end if all had padding, and veneers for every target.
        let mut extents = FxHashMap::default();
        let mut bound = 0;
        for ((code, written), targets) in codes.iter().zip(functions).zip(&targets) {
            let start = bound;
            bound += (4 * targets.len() + 2 + written.bytes.len()) as i64;
            let is_imported = context.program.declarations[code.id].linkage == Linkage::Imported;
            if extents.insert(code.id, (start, bound)).is_some() || is_imported {
                return Err(context.error(code.id, Cause::Redefined));
            }
        }

        let reach = Reach::WIDE_IF.backward();
        let mut latest_veneer: FxHashMap<FuncId, usize> = FxHashMap::default();
        for (index, (code, written)) in codes.iter().zip(functions).enumerate() {
            let (start, end) = extents[&code.id];
            let latest_end = self.sizes[Section::Text as usize] as i64 + end - start;
            let mut veneers = BTreeMap::new();
            for &target in &targets[index] {
                if extents.get(&target).is_some_and(|&(from, to)| end.max(to) - start.min(from) <= reach) {
                    continue;
                }
                let in_reach = |&veneer: &usize| latest_end - self.placements[veneer].offset as i64 <= reach;
                let veneer = latest_veneer.get(&target).copied().filter(in_reach);
                let veneer = veneer.unwrap_or_else(|| self.place(Item::Veneer(target), Section::Text, 4, 2));
                latest_veneer.insert(target, veneer);
                veneers.insert(target, veneer);
            }
            let align = if written.has_pool { 4 } else { 2 };
            let placement = self.place(Item::Function { index, veneers }, Section::Text, written.bytes.len(), align);
            self.placement_of.insert(Symbol::Func(code.id), placement);
        }
        Ok(())
    }

    fn place_data(&mut self, id: DataId, context: &Context) -> Result<(), Cause> {
        let data = &context.program.data[id];
        if !data.align.is_power_of_two() {
            return Err(Cause::Alignment(data.align));
        }
        if let DataContents::Functions(entries) = &data.contents {
            entries.iter().flatten().try_for_each(|&function| self.refer(function, context))?;
        }
        let (section, size, align) = shape_of(data);
        let placement = self.place(Item::Data(id), section, size, align.into());
        self.placement_of.insert(Symbol::Data(id), placement);
        if self.sizes[section as usize] > 1 << 31 { Err(Cause::DataTooLarge) } else { Ok(()) }
    }
}

fn conditional_targets(written: &Written) -> BTreeSet<FuncId> {
    let target = |&(_, reference): &(u32, Reference)| match reference {
        Reference::JumpIf(_, to) => Some(to),
        Reference::Call(_) | Reference::Jump(_) | Reference::Relative { .. } | Reference::Absolute { .. } => None,
    };
    written.references.iter().filter_map(target).collect()
}
