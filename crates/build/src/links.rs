//! Functions that link directly: what an exporter lends, and what an importer borrows for each of its calls.
//!
//! An exporter lies in a `RefCell`, which its importers borrow for their whole lives, and borrow mutably for each call. No
//! funcref passes between them, so an importer holds only references to the exports of its own links, and nothing holds one
//! to the importer. The cell may be given another instance, so each call checks that the storage is the one that was bound.

use std::collections::BTreeSet;

use planish_wasm::{Descriptor, Import, Interface, ItemType};

use crate::bindings::{check_item, quote};

pub struct Links<'a> {
    interface: &'a Interface,
    imports: Vec<&'a Import>,
    /// Those that the imports come from, each of which names a Rust module too.
    modules: Vec<&'a str>,
    is_linkable: bool,
}

impl<'a> Links<'a> {
    /// Or says why there can be no bindings.
    pub fn of(interface: &'a Interface, is_linkable: bool) -> Result<Links<'a>, String> {
        let imports = Vec::from_iter(interface.imports.iter().filter(|import| import.is_linked()));
        for Import { module, field, ty, .. } in &imports {
            check_item(&format!("the import {} {}", quote(module), quote(field)), ty, true)?;
            let is_identifier = module.starts_with(|c: char| !c.is_ascii_digit())
                && module.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_identifier || ["_", "crate", "self", "Self", "super"].contains(&module.as_str()) {
                return Err(format!("the link {} cannot name a Rust module", quote(module)));
            }
        }
        if (is_linkable || !imports.is_empty()) && interface.suspension.is_some() {
            return Err("only the C interface can link the functions of a module whose calls are suspended".to_owned());
        }
        let functions = interface.exports.iter().filter(|export| matches!(export.ty, ItemType::Function(_)));
        if let Some(export) =
            functions.into_iter().find(|export| matches!(export.descriptor, Some(Descriptor::Bound(_))))
        {
            return Err(format!(
                "the export {} is a linked import, which only the C interface can pass on",
                quote(&export.name)
            ));
        }
        let modules = Vec::from_iter(BTreeSet::from_iter(imports.iter().map(|import| import.module.as_str())));
        Ok(Links { interface, imports, modules, is_linkable })
    }

    /// The text, if the module has links.
    fn if_any(&self, text: &'static str) -> &'static str {
        if self.modules.is_empty() { "" } else { text }
    }

    /// The statement that a method must start with, to use [`Links::around`].
    pub fn preamble(&self) -> &'static str {
        self.if_any("\n        let bound = self.bound;")
    }

    /// An expression that makes a call with the links borrowed.
    pub fn around(&self, call: &str) -> String {
        if self.modules.is_empty() { call.to_owned() } else { format!("bound.run(&|_| None, &mut |_| {call})") }
    }

    /// Fills in the template of `Instance`.
    pub fn fill(&self, template: &str) -> String {
        template
            .replace("$LINKS_FIELD", self.if_any("\n    bound: BoundLinks<'s>,"))
            .replace("$LINKS_PARAM", self.if_any(", links: Links<'s>"))
            .replace("$FIND_LINKS", self.if_any("\n        let bound = BoundLinks::find(links)?;"))
            .replace("$LINKS_VALUE", self.if_any(", bound"))
            .replace("$BIND_LINKS", self.if_any("\n        let bound = self.bound;\n        bound.bind(self.storage);"))
            .replace("$INIT", &self.around("init(instance)"))
    }

    pub fn write(&self, out: &mut String) {
        if self.is_linkable || !self.modules.is_empty() {
            *out += include_str!("../templates/object/lent.rs.in");
        }
        if self.is_linkable {
            self.write_exporter(out);
        }
        if !self.modules.is_empty() {
            self.write_importer(out);
        }
    }

    fn write_exporter(&self, out: &mut String) {
        let mut offsets = String::new();
        for export in &self.interface.exports {
            if let (ItemType::Function(_), Some(Descriptor::Own(offset))) = (&export.ty, export.descriptor) {
                put!(offsets, "    ({}, {offset}),", quote(&export.name));
            }
        }
        let work = match self.modules.is_empty() {
            true => "work(address, &lent)",
            false => "bound.run(&lent, &mut |lent| work(address, lent))",
        };
        // The module's own names go in last, since they may look like placeholders.
        *out += &include_str!("../templates/object/linkable.rs.in")
            .replace("$NAME", &self.interface.name)
            .replace("$PREAMBLE", self.if_any("\n        let bound = instance.bound;"))
            .replace("$WORK", work)
            .replace("$OFFSETS", &offsets);
    }

    fn write_importer(&self, out: &mut String) {
        let (mut fields, mut bindings, count) = (String::new(), String::new(), self.modules.len());
        let mut lend = format!("work([{}], lent)", Vec::from_iter((0..count).map(|at| format!("a{at}"))).join(", "));
        for (at, module) in self.modules.iter().enumerate() {
            put!(fields, "    /// The instance that serves the imports from `{module}`.");
            put!(fields, "    pub r#{module}: &'s dyn super::r#{module}::Linkable,");
            *out += &include_str!("../templates/object/linked.rs.in")
                .replace("$AT", &at.to_string())
                .replace("$MODULE", module);
            lend = format!("self.r#{module}.lend(lent, &mut |a{at}, lent| {lend})");
        }
        for Import { module, field, binding, .. } in &self.imports {
            let (at, binding) =
                (self.modules.partition_point(|other| *other < module.as_str()), binding.expect("it is linked"));
            put!(bindings, "        bind({binding}, {at}, self.links.r#{module}.function_offset({}));", quote(field));
        }
        *out += &include_str!("../templates/object/links.rs.in")
            .replace("$COUNT", &count.to_string())
            .replace("$SEAL", &Interface::SEAL.to_string())
            .replace("$FIELDS", &fields)
            .replace("$LEND", &lend)
            .replace("$BINDINGS", &bindings);
    }
}
