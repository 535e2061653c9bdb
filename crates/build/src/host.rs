//! The bindings to the loader, for a firmware that runs images.

use planish::tooling::Firmware;
use planish_image::{Refusal, at, flag, prefix};
use planish_wasm::wasi::Hook;
use planish_wasm::{DescribedExport, ItemType};

use crate::bindings::{Boundary, Variant, quote, rust_type, setter_type};
use crate::exceptions;
use crate::functions::{self, SignatureText};

const YIELD_EVERY: &str = "

    /// Makes the future of a call yield to its executor at least once in so many units of fuel, or with 0 never. The
    /// count goes on from one call to the next. It holds for every call that starts here later, `Instance::new` too.
    pub fn yield_every(&mut self, units: u32) {
        self.storage.into_iter().for_each(|storage| storage.yield_every(units));
    }";

/// The text of the bindings, or why there can be none. If it `checks` images on the device, it needs `planish-device`.
pub fn write(firmware: &Firmware, checks: bool) -> Result<String, String> {
    let exports = &firmware.description.exports;
    let boundary = Boundary {
        name: &firmware.name,
        imports: firmware.description.imports.iter().collect(),
        hooks: firmware.wasi.then(|| Hook::ALL.into()),
        suspends: firmware.suspend,
        fuel: Some(prefix::FUEL),
        is_linux: false,
    };
    boundary.check(exports.iter().map(|export| (export.name.as_str(), &export.ty)))?;

    let templates = [
        include_str!("../templates/image/image.rs.in"),
        if checks { include_str!("../templates/image/checked.rs.in") } else { "" },
        include_str!("../templates/image/instance.rs.in"),
        match firmware.has_float_modes {
            true => include_str!("../templates/image/float_modes.rs.in"),
            false => include_str!("../templates/no_float_modes.rs.in"),
        },
        if firmware.suspend { include_str!("../templates/image/suspension.rs.in") } else { "" },
    ];
    let mut out = fill(&boundary, &templates.concat(), firmware.description.wanted());
    refusal(&mut out, checks);
    out.push('\n');
    boundary.write_shared(&mut out, &[variant(Refusal::MissingExport)]);

    let (mut testers, mut calls) = (String::new(), String::new());
    let mut shared =
        [include_str!("../templates/image/methods.rs.in"), include_str!("../templates/fuel_methods.rs.in")].concat();
    for (index, export) in exports.iter().enumerate() {
        if let Some(tester) = &export.tester {
            put!(testers, "    /// Whether it has the optional export `{}`.", quote(&export.name));
            put!(testers, "    pub fn {}(&self) -> bool {{", boundary.rust_name(tester));
            put!(testers, "        !self.opened.exports[{index}].is_null()\n    }}\n");
        }
        function(&mut calls, &boundary, index, export);
        global(&mut shared, &boundary, index, export);
    }
    put!(out, "\nimpl Image<'_> {{\n{testers}}}\n\nimpl<H: Imports> Instance<'_, H> {{\n{calls}}}");
    put!(out, "\nimpl Caller<'_> {{{shared}}}");
    if firmware.wasi {
        put!(shared, "\n    /// What the guest gave `proc_exit`, after `Trap::Exit`. It starts as 0.");
        put!(shared, "    pub fn exit_status(&self) -> i32 {{");
        put!(shared, "        // SAFETY: the instance is set up, and the loader only reads it.");
        put!(shared, "        unsafe {{ exit_status(self.storage.address()) }}\n    }}");
    }
    put!(out, "\nimpl<H> Instance<'_, H> {{{shared}}}");
    exceptions::write_for_images(&mut out, &boundary, &firmware.description);
    Ok(boundary.module(&format!("The loader of images that are like `{}`.", boundary.name), &out))
}

fn fill(boundary: &Boundary, template: &str, exports: usize) -> String {
    let numbers = [
        ("$MEMORY_STACK_BYTES", planish_image::MEMORY_STACK_BYTES),
        ("$EXPORTS", exports.max(1) as u32),
        ("$PREFIX_BYTES", prefix::IMPORTS),
        ("$FUEL_FLAG", flag::FUEL),
        ("$AT_FLAGS", at::FLAGS),
        ("$AT_LENGTH", at::LENGTH),
        ("$AT_PLACE", at::PLACE),
        ("$AT_RAM", at::RAM),
        ("$AT_SIGNATURE", at::SIGNATURE),
        ("$AT_STACK_NO_REENTRY", at::STACK_NO_REENTRY),
    ];
    let text = boundary.with_asyncness(template);
    (numbers.iter().fold(text, |text, (key, number)| text.replace(key, &number.to_string())))
        .replace("$YIELD_EVERY", if boundary.suspends { YIELD_EVERY } else { "" })
        .replace("$LIBRARY", &crate::script::library(boundary.name))
        .replace("$PREFIX", boundary.name)
}

fn variant(refusal: Refusal) -> Variant {
    Variant::new(refusal.name(), refusal.code(), refusal.message())
}

fn refusal(out: &mut String, checks: bool) {
    let [mut variants, mut codes, mut refusals, mut messages] = [const { String::new() }; 4];
    for &refusal in Refusal::ALL {
        let Variant { name, code, message } = variant(refusal);
        let (field, ignored, bound) = match refusal {
            // The types rule these out.
            Refusal::NotOpen | Refusal::NotInitialized => continue,
            Refusal::MissingImport | Refusal::MissingExport | Refusal::WrongType => ("(&'b str)", "(_)", "(name)"),
            _ => ("", "", ""),
        };
        let text = match field {
            "" => format!("\"{message}\""),
            _ => format!("return core::write!(f, \"{message}: {{name:?}}\")"),
        };
        put!(variants, "    /// \"{message}\"\n    {name}{field},");
        put!(codes, "            Refusal::{name}{ignored} => {code},");
        put!(refusals, "            {code} => Refusal::{name}{bound},");
        put!(messages, "            Refusal::{name}{bound} => {text},");
    }
    if checks {
        put!(variants, "    /// The isolation check has refused it.\n    NotIsolated(::planish_device::Error),");
        put!(codes, "            Refusal::NotIsolated(_) => {},", Refusal::Untrusted.code());
        put!(messages, "            Refusal::NotIsolated(why) => return core::write!(f, \"not isolated: {{why}}\"),");
    }
    *out += &include_str!("../templates/image/refusal.rs.in")
        .replace("$VARIANTS\n", &variants)
        .replace("$CODES\n", &codes)
        .replace("$REFUSALS\n", &refusals)
        .replace("$MESSAGES\n", &messages);
}

fn function(out: &mut String, boundary: &Boundary, index: usize, export: &DescribedExport) {
    let ItemType::Function(ty) = &export.ty else { return };
    let mut preamble = String::from("\n");
    put!(preamble, "        type Entry = unsafe extern \"C\" fn({}) -> u32;", SignatureText::of(ty).c_params);
    put!(preamble, "        // SAFETY: the loader has matched the export's type with this one.");
    put!(
        preamble,
        "        let entry = unsafe {{ core::mem::transmute::<*const c_void, Entry>(self.storage.export({index})?) }};"
    );
    let call = |arguments: &str| match boundary.suspends {
        true => format!("counted(instance, {index}, || entry({arguments}))"),
        false => format!("entry({arguments})"),
    };
    functions::export(out, boundary, (&export.name, boundary.rust_name(&export.c_name)), ty, preamble.trim_end(), call);
}

/// The methods of an optional global can fail. The value is the first member of its `planish_global`.
fn global(out: &mut String, boundary: &Boundary, index: usize, export: &DescribedExport) {
    let ItemType::Global(global) = &export.ty else { return };
    let (method, ty, name) = (boundary.rust_name(&export.c_name), rust_type(global.value), quote(&export.name));
    let mut write = |summary: &str, declaration: String, result: &str, access: &str| {
        put!(out, "\n    /// {summary} the exported global `{name}`.");
        if export.tester.is_some() {
            put!(out, "    pub fn {declaration} -> Result<{result}, Trap> {{");
            put!(out, "        self.storage.export({index}).map(|offset| self.storage.{access})\n    }}");
        } else {
            put!(
                out,
                "    pub fn {declaration}{} {{",
                if result == "()" { String::new() } else { format!(" -> {result}") }
            );
            put!(out, "        let offset = self.storage.image().opened.exports[{index}];");
            put!(out, "        self.storage.{access}\n    }}");
        }
    };
    write("The value of", format!("{method}(&self)"), ty, "read(offset.addr())");
    if global.mutable {
        write(
            "Sets",
            format!("set_{method}(&mut self, value: {})", setter_type(global)),
            "()",
            "write(offset.addr(), value)",
        );
    }
}
