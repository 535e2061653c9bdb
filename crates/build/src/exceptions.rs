//! Reading and throwing exceptions.

use std::collections::HashMap;

use planish_wasm::{Description, Descriptor, Exceptions, Interface, ItemType, Tag, TagType};

use crate::bindings::{Boundary, rust_type};
use crate::functions::tuple;

/// The statements that bind each imported tag to one of the bindings' own. Imports of one name and type get the same.
pub fn bind_tags(interface: &Interface) -> String {
    let (mut statements, mut made) = (String::new(), HashMap::new());
    for import in &interface.imports {
        let (ItemType::Tag(ty), Some(binding)) = (&import.ty, import.binding) else { continue };
        let first = *made.entry((&import.module, &import.field, ty.words())).or_insert_with(|| {
            statements += &format!("\n        static TAG_{binding}: [u64; 3] = {:?};", ty.words());
            binding
        });
        let tag = format!("(&raw const TAG_{first}).expose_provenance()");
        let seal = format!("{tag} ^ self.storage.address().addr() ^ {}", Interface::SEAL);
        statements += &format!("\n        self.storage.write({binding}, [{tag}, {seal}]);");
    }
    statements
}

/// The methods of `Caller`, and those of `Instance`.
#[derive(Default)]
struct Methods {
    throwers: String,
    catchers: String,
}

impl Methods {
    /// `places` is an expression for an `Option` of the exception's offset and the tag's address.
    fn add(&mut self, boundary: &Boundary, ty: &TagType, [thrower, catcher]: [&str; 2], places: &str, missing: &str) {
        let values =
            Vec::from_iter(ty.offsets().0.into_iter().map(|at| format!("thrown + {}", Exceptions::VALUES + at)));
        let types = Vec::from_iter(ty.params.iter().map(|&ty| rust_type(ty).to_owned()));

        let (out, params) = (&mut self.throwers, types.iter().zip(0..).map(|(ty, index)| format!(", p{index}: {ty}")));
        put!(
            out,
            "\n    /// An import returns this as its error, to throw an exception with the tag.\n    #[must_use]"
        );
        put!(out, "    pub fn {}(&mut self{}) -> Trap {{", boundary.rust_name(thrower), String::from_iter(params));
        put!(out, "        let Some((thrown, tag)) = {places} else {{ return Trap::{missing} }};");
        put!(out, "        self.storage.write::<usize>(thrown, tag);");
        values.iter().zip(0..).for_each(|(at, index)| put!(out, "        self.storage.write({at}, p{index});"));
        put!(out, "        Trap::Exception\n    }}");

        let (out, results) = (&mut self.catchers, tuple(types.into_iter()));
        put!(out, "\n    /// After `Trap::Exception`, the values that were thrown, if they have the tag.");
        put!(out, "    pub fn {}(&self) -> Option<{results}> {{", boundary.rust_name(catcher));
        put!(out, "        let (thrown, tag) = {places}?;");
        let values = tuple(values.iter().map(|at| format!("self.storage.read({at})")));
        put!(out, "        (self.storage.read::<usize>(thrown) == tag).then_some({values})\n    }}");
    }

    fn write(self, out: &mut String, places: &str) {
        let Methods { throwers, catchers } = self;
        if !catchers.is_empty() {
            put!(
                out,
                "\nimpl Storage {{\n    /// The offset of the pending exception, and the address of a tag.\n{places}}}"
            );
            put!(out, "\nimpl Caller<'_> {{{throwers}}}\n\nimpl<H> Instance<'_, H> {{{catchers}}}");
        }
    }
}

pub fn write(out: &mut String, boundary: &Boundary, interface: &Interface) {
    let Some(Exceptions { pending, tags, .. }) = &interface.exceptions else { return };
    let mut methods = Methods::default();
    for Tag { ty, descriptor, thrower, catcher } in tags.iter().filter(|tag| tag.ty.is_portable()) {
        let (Descriptor::Own(offset) | Descriptor::Bound(offset)) = descriptor;
        let places = format!("self.storage.exception({offset}, {})", matches!(descriptor, Descriptor::Bound(_)));
        methods.add(boundary, ty, [thrower, catcher], &places, "Unlinkable");
    }
    methods.write(out, &include_str!("../templates/object/exception.rs.in").replace("$PENDING", &pending.to_string()));
}

pub fn write_for_images(out: &mut String, boundary: &Boundary, description: &Description) {
    let Some(position) = description.exception_position() else { return };
    let mut methods = Methods::default();
    for (index, export) in description.exports.iter().enumerate() {
        let Some((ty, [thrower, catcher])) = export.portable_tag(boundary.name) else { continue };
        methods.add(boundary, ty, [&thrower, &catcher], &format!("self.storage.exception({index})"), "MissingExport");
    }
    methods.write(out, &include_str!("../templates/image/exception.rs.in").replace("$POSITION", &position.to_string()));
}
