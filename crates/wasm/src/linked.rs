//! Functions that link directly.
//!
//! Such an import or export is an immutable global that holds the function's reference, and a call of such an import is a call
//! of that reference. This adds those globals after the module's own, so the rest of the front end has little to know.

use std::collections::{BTreeMap, BTreeSet};

use crate::module::{Global, Init, Item, Module};
use crate::uses::Use;
use crate::wasi::Served;
use crate::{Config, Error, GlobalType, Refinement, ValueType};

pub fn add_globals(module: &mut Module, config: &Config) -> Result<(), Error> {
    let (served, mut unused) = (Served::new(module, config), BTreeSet::from_iter(&config.links));
    let mut imported = Vec::new();
    for import in module.imports.iter().filter(|import| !served.has(import.item)) {
        if let (Item::Function(function), Some(name)) = (import.item, config.links.get(import.module)) {
            imported.push(function);
            unused.remove(name);
        }
    }
    if let Some(name) = unused.first() {
        return Err(Error::Layout {
            message: format!("--link names {name:?}, but no function is left to import from that"),
        });
    }
    for function in imported {
        let global = module.add_function_global(function, None);
        module.imported.insert(global);
    }
    if !module.function_globals.is_empty() {
        module.redirect_linked_imports();
    }
    let exported = module.exports.iter().filter(|_| config.is_linkable).map(|export| export.item);
    for item in Vec::from_iter(exported) {
        if let Item::Function(function) = item
            && !module.function_globals.contains_key(&function)
        {
            let global = module.add_function_global(function, Some(Init::Func(function)));
            module.exported.insert(global);
        }
    }
    Ok(())
}

impl Module<'_> {
    fn add_function_global(&mut self, function: u32, init: Option<Init>) -> Item {
        let ty = GlobalType { value: ValueType::FuncRef, refinement: Refinement::default(), mutable: false };
        let global = self.globals.len() as u32;
        self.globals.push(Global { ty, init });
        self.function_globals.insert(function, global);
        Item::Global(global)
    }

    /// A reference to a linked import is the one that it is bound to, so it has that function's own type.
    fn redirect_linked_imports(&mut self) {
        let (globals, types): (&BTreeMap<_, _>, _) = (&self.function_globals, &self.functions);
        let in_segments = self.elements.iter_mut().flat_map(|segment| &mut segment.items);
        let in_globals = self.globals.iter_mut().flat_map(|global| &mut global.init);
        for init in in_segments.chain(in_globals).chain(self.table_inits.values_mut()) {
            if let Init::Func(function) = *init {
                *init = globals.get(&function).map_or(*init, |&global| Init::Global(global));
            }
        }
        let redirect = |&used: &Use| match used {
            Use::Call(callee) if globals.contains_key(&callee) => Some(Use::CallRef(types[callee as usize])),
            Use::TailCallOf(callee) if globals.contains_key(&callee) => {
                Some(Use::TailCallThrough { table: None, ty: types[callee as usize] })
            }
            Use::RefFunc(function) if globals.contains_key(&function) => None,
            _ => Some(used),
        };
        for uses in self.code.iter_mut().map(|code| &mut code.uses).chain([&mut self.uses]) {
            *uses = uses.iter().filter_map(redirect).collect();
        }
        // The host may call one too, as an export or as the start function.
        self.uses.extend(globals.keys().map(|&function| Use::CallRef(types[function as usize])));
    }

    /// The global that holds the reference of an imported function, if that is linked.
    pub fn linked_import(&self, function: u32) -> Option<u32> {
        self.function_globals.get(&function).copied().filter(|&global| self.globals[global as usize].init.is_none())
    }

    /// The item whose binding or descriptor stands for this one.
    pub fn linked_item(&self, item: Item) -> Item {
        let Item::Function(function) = item else { return item };
        self.function_globals.get(&function).map_or(item, |&global| Item::Global(global))
    }
}
