//! The bindings to a module that is linked in.

use planish::Options;
use planish::tooling::{self, Compilation, Extras};
use planish_wasm::{Abi, Interface, ItemType, Suspension};

use crate::bindings::Boundary;
use crate::functions::{self, SignatureText};
use crate::links::Links;
use crate::{exceptions, state};

const UNCHECKED: &str = "
    ///
    /// # Safety
    ///
    /// The module has no bounds checks. No call of this instance may access memory out of bounds.";

/// The text of the bindings, or why there can be none.
pub fn write(Compilation { interface, usage, .. }: &Compilation, options: &Options) -> Result<String, String> {
    if interface.abi != Abi::Instance {
        return Err("they need the instance ABI".to_owned());
    }
    let links = Links::of(interface, tooling::flags(options, Extras::default()).contains_key("linkable"))?;
    let boundary = Boundary {
        name: &interface.name,
        imports: interface
            .host_imports()
            .filter(|import| !matches!(import.ty, ItemType::Tag(_)) && !import.is_linked())
            .collect(),
        hooks: interface.wasi.as_ref().map(|wasi| wasi.hooks.clone()),
        suspends: interface.suspension.is_some(),
        fuel: interface.fuel,
        is_linux: options.target().is_linux(),
    };
    boundary.check(interface.exports.iter().map(|export| (export.name.as_str(), &export.ty)))?;

    let mut out = String::new();
    put!(
        out,
        "/// The most native stack that the guest uses in a call. The bindings, imports and interrupts are extra."
    );
    put!(out, "pub const STACK_BYTES: usize = {};\n", usage.as_ref().expect("it was asked for").stack_without_reentry);
    put!(out, "const INSTANCE_WORDS: usize = {};\n", interface.instance_bytes / 8);
    instance(&mut out, &boundary, interface, &links, options);
    boundary.write_shared(&mut out, &[]);
    if let Some(Suspension { state, .. }) = interface.suspension {
        out += &include_str!("../templates/object/suspension.rs.in")
            .replace("$STATE", &state.to_string())
            .replace("$RESUME", &Suspension::resume_name(boundary.name));
    }
    links.write(&mut out);
    exports(&mut out, &boundary, interface, &links);
    state::write(&mut out, &boundary, interface);
    exceptions::write(&mut out, &boundary, interface);
    Ok(boundary.module(&format!("The WebAssembly module `{}`.", boundary.name), &out))
}

fn instance(out: &mut String, boundary: &Boundary, interface: &Interface, links: &Links, options: &Options) {
    let flags = tooling::flags(options, Extras::default());
    let (safety, qualifier) = if flags["bounds"] == "none" { (UNCHECKED, "unsafe ") } else { ("", "") };
    let first_fuel = flags.get("fuel").map(|units| format!("\n        self.storage.give_first_fuel({units});"));
    *out += &boundary
        .with_asyncness(&links.fill(include_str!("../templates/object/instance.rs.in")))
        .replace("$SAFETY", safety)
        .replace("$UNSAFE", qualifier)
        .replace("$PREPARATION", &(first_fuel.unwrap_or_default() + &exceptions::bind_tags(interface)));
    *out += include_str!("../templates/no_float_modes.rs.in");
    out.push('\n');
}

fn exports(out: &mut String, boundary: &Boundary, interface: &Interface, links: &Links) {
    let (name, mut externs) = (boundary.name, String::new());
    put!(out, "\nimpl<H: Imports> Instance<'_, H> {{");
    for export in &interface.exports {
        let ItemType::Function(ty) = &export.ty else { continue };
        let (method, c_params) = (boundary.rust_name(&export.c_name), SignatureText::of(ty).c_params);
        put!(externs, "    #[link_name = \"{}\"]\n    fn {method}({c_params}) -> u32;", export.c_name);
        functions::export(out, boundary, (&export.name, method), ty, links.preamble(), |arguments| {
            links.around(&format!("{method}({arguments})"))
        });
    }
    put!(out, "}}\n");
    put!(
        out,
        "#[link(name = \"{}\", kind = \"static\", modifiers = \"+whole-archive\")]",
        crate::script::library(name)
    );
    put!(out, "unsafe extern \"C\" {{");
    put!(out, "    #[link_name = \"{name}_init\"]\n    fn init(instance: *const c_void) -> u32;");
    put!(out, "    #[link_name = \"{name}_deinit\"]\n    fn deinit(instance: *const c_void);");
    put!(out, "{externs}}}");
}
