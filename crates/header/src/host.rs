//! The header of a firmware that loads images.

use planish_image::{at, flag, prefix};
use planish_wasm::wasi::Hook;
use planish_wasm::{DescribedExport, Description, FuncType, Import, ItemType};

use crate::comment::{item_type, quote};
use crate::instance::descriptor_type;
use crate::tag::TagFunction;
use crate::{Header, begin, end, wasi};

/// The offsets in a `NAME_image`. It has a word for each export of the description, in order.
pub mod image_at {
    /// The image's bytes, or 0 unless it is open.
    pub const HEADER: u32 = 0;
    /// An odd number, which each `NAME_open` steps.
    pub const STAMP: u32 = 4;
    /// The name that could not be matched, as a C string, or 0.
    pub const UNMATCHED: u32 = 8;
    /// The address of a function or the offset of a global in an instance, or 0 if the image lacks it.
    pub const EXPORTS: u32 = 12;
}

/// The offsets of the loader's own words in an instance.
pub mod instance_at {
    use planish_image::prefix::LOADER;

    /// Its `NAME_image`.
    pub const IMAGE: u32 = LOADER;
    /// The stamp that the image had at `NAME_init`, or 0 after `NAME_deinit`.
    pub const STAMP: u32 = LOADER + 4;
    /// The same, or 0 if initialization has failed. Exports may be called while it is not 0 and is still the image's.
    pub const CALLABLE: u32 = LOADER + 8;
    /// Under `--suspend`, counts the calls that are running.
    pub const CALLS: u32 = LOADER + 12;
}

/// All that the header depends on.
#[derive(Clone, Debug)]
pub struct Firmware {
    pub name: String,
    pub description: Description,
    pub hard_float: bool,
    /// Whether the core has modes that would change an image's results.
    pub has_float_modes: bool,
    pub wasi: bool,
    pub suspend: bool,
}

impl Firmware {
    /// What the loader's object defines, after the prefix and an underscore.
    pub fn functions(&self) -> impl Iterator<Item = &'static str> + use<> {
        let suspension = ["enter", "leave", "resume", "cancel", "is_suspended"];
        let always = ["open", "init", "deinit", "exit_status", "memory", "read", "write"];
        let modes = self.has_float_modes.then_some(["clear_modes", "restore_modes"]).into_iter().flatten();
        always.into_iter().chain(self.suspend.then_some(suspension).into_iter().flatten()).chain(modes)
    }

    /// The size of a `NAME_image`.
    pub fn image_bytes(&self) -> u32 {
        image_at::EXPORTS + 4 * self.description.wanted().max(1) as u32
    }
}

/// Also gives what each alias adds to its symbol.
pub fn write(firmware: &Firmware) -> (Header, String) {
    let suffix = format!("_for_header_{:08x}", crc32fast::hash(text(firmware, "").as_bytes()));
    let symbols = firmware.functions().map(|function| format!("{}_{function}", firmware.name));
    let aliases = symbols.map(|symbol| (symbol.clone(), symbol + &suffix)).collect();
    (Header { text: text(firmware, &suffix), aliases }, suffix)
}

fn text(firmware @ Firmware { name, description, .. }: &Firmware, suffix: &str) -> String {
    let mut out = String::new();
    begin(&mut out, name, firmware.wasi, Some(firmware.hard_float), suffix);
    put!(out, "#ifndef PLANISH_IMAGES\n#define PLANISH_IMAGES\n\n{}\n#endif\n", include_str!("host/prefix.h"));
    let numbers = [
        ("EXPORTS", description.wanted().max(1) as u32),
        ("IMAGE_BYTES", firmware.image_bytes()),
        ("FUEL_AT", prefix::FUEL),
        ("RAM", at::RAM / 4),
        ("STACK_NO_REENTRY", at::STACK_NO_REENTRY / 4),
        ("STACK", at::STACK / 4),
        ("FLAGS", at::FLAGS / 4),
        ("FUEL_FLAG", flag::FUEL),
    ];
    let suspension = if firmware.suspend { concat!(include_str!("host/suspend.h.in"), "\n") } else { "" };
    let modes = if firmware.has_float_modes { concat!(include_str!("host/float_modes.h.in"), "\n") } else { "" };
    let fixed = [include_str!("host/loader.h.in"), "\n", suspension, modes].concat();
    let fixed =
        numbers.iter().fold(fixed, |text, (key, number)| text.replace(&format!("@{key}@"), &number.to_string()));
    out += &fixed.replace("@NAME@", name);

    for hook in Hook::ALL.into_iter().filter(|_| firmware.wasi) {
        let refusal = if hook.is_optional() { "" } else { "\n/* Without it, an image that needs it is refused. */" };
        let params = hook.c_params().join(", ");
        put!(
            out,
            "{}{refusal}\nint32_t {}({name}_instance *instance, {params});\n",
            wasi::comment(hook),
            hook.c_name(name)
        );
    }
    for Import { module, field, c_name, ty, .. } in &description.imports {
        let ItemType::Function(signature) = ty else { unreachable!("a description imports only functions") };
        put!(out, "/* (import {} {} {}): the firmware defines this. */", quote(module), quote(field), item_type(ty));
        put!(out, "planish_trap {c_name}({});\n", c_types(name, signature).join(", "));
    }
    write_exception(&mut out, firmware);
    description.exports.iter().enumerate().for_each(|(index, export)| write_export(&mut out, firmware, index, export));
    end(&mut out);
    out
}

/// Those of the instance, the parameters and the pointers to the results.
fn c_types(prefix: &str, FuncType { params, results, .. }: &FuncType) -> Vec<String> {
    let values =
        params.iter().map(|ty| ty.c_type().to_owned()).chain(results.iter().map(|ty| format!("{} *", ty.c_type())));
    [format!("{prefix}_instance *")].into_iter().chain(values).collect()
}

/// All but the closing brace of a function that gives the address of what the loader has found at a position.
fn start_accessor(out: &mut String, name: &str, ty: &str, c_name: &str, position: usize) {
    let place = format!("{name}_image_of(instance)->exports[{position}]");
    put!(out, "static inline {ty} *{c_name}({name}_instance *instance) {{");
    put!(out, "    if (!{name}_is_callable(instance) || !{place}) return NULL;");
    put!(out, "    return ({ty} *)(void *)((uint8_t *)instance + {place});");
}

fn write_exception(out: &mut String, Firmware { name, description, .. }: &Firmware) {
    let Some(position) = description.exception_position() else { return };
    put!(
        out,
        "/* What was thrown, or NULL if the image uses no exceptions. Compare its tag, but never follow that pointer. */"
    );
    start_accessor(out, name, "planish_exception", &format!("{name}_exception"), position);
    put!(out, "}}\n");
}

fn write_export(
    out: &mut String,
    Firmware { name, suspend, has_float_modes, .. }: &Firmware,
    index: usize,
    export: &DescribedExport,
) {
    let (DescribedExport { c_name, ty, tester, .. }, place) =
        (export, format!("{name}_image_of(instance)->exports[{index}]"));
    put!(
        out,
        "/* (export {} {}){} */",
        quote(&export.name),
        item_type(ty),
        tester.as_ref().map_or("", |_| ", optional")
    );
    if let ItemType::Function(signature) = ty {
        let types = c_types(name, signature);
        let names =
            Vec::from_iter((0..types.len()).map(|at| if at == 0 { "instance".to_owned() } else { format!("a{at}") }));
        let declare =
            |(ty, name): (&String, &String)| format!("{ty}{}{name}", if ty.ends_with('*') { "" } else { " " });
        let params = Vec::from_iter(types.iter().zip(&names).map(declare)).join(", ");
        let call = format!("((planish_trap (*)({})){place})({})", types.join(", "), names.join(", "));
        put!(out, "static inline planish_trap {c_name}({params}) {{");
        put!(out, "    planish_trap trap;{}", if *has_float_modes { "\n    uint32_t modes;" } else { "" });
        if *suspend {
            put!(out, "    if ((trap = {name}_enter(instance, {})) != 0) return trap;", index + 1);
        } else {
            put!(out, "    if (!{name}_is_callable(instance)) return PLANISH_TRAP_NOT_INITIALIZED;");
            tester.iter().for_each(|_| put!(out, "    if (!{place}) return PLANISH_TRAP_MISSING_EXPORT;"));
        }
        if *has_float_modes {
            put!(out, "    modes = {name}_clear_modes({name}_image_of(instance)->header);");
            put!(out, "    trap = {call};\n    if (modes) {name}_restore_modes(modes);");
        } else {
            put!(out, "    trap = {call};");
        }
        put!(out, "    return {};", if *suspend { format!("{name}_leave(instance, trap)") } else { "trap".to_owned() });
    } else {
        start_accessor(out, name, descriptor_type(ty), c_name, index);
    }
    put!(out, "}}\n");
    if let Some((ty, [thrower, catcher])) = export.portable_tag(name) {
        let instance = format!("{name}_instance *instance");
        let find = format!("planish_exception *thrown = {name}_exception(instance)");
        let (tag, lacks) = (format!("{c_name}(instance)"), format!("!thrown || !{c_name}(instance)"));
        let guards = [format!("if ({lacks}) return PLANISH_TRAP_MISSING_EXPORT"), format!("if ({lacks}) return 0")];
        for (function, guard) in TagFunction::both(ty, [&thrower, &catcher], "thrown->", &tag).into_iter().zip(guards) {
            let TagFunction { comment, head, params, statements } = function;
            put!(
                out,
                "/* {comment} */\nstatic inline {head}({}) {{",
                [vec![instance.clone()], params].concat().join(", ")
            );
            [find.clone(), guard].iter().chain(&statements).for_each(|statement| put!(out, "    {statement};"));
            put!(out, "}}\n");
        }
    }
    if let Some(tester) = tester {
        put!(out, "static inline int {tester}(const {name}_image *image) {{");
        put!(out, "    return image->header && image->exports[{index}];\n}}\n");
    }
}
