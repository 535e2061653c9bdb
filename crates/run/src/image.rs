//! Runs a module as an image, in a firmware whose description is the module itself.

use planish::{HostOptions, Options, Output};
use planish_wasm::ItemType;

use crate::{Error, Module};

/// For the header's functions at `-O0` and for `NAME_open`, besides the arguments that they pass on.
const WRAPPER_STACK_BYTES: u32 = 192;

/// Gives the module the loader as its object, and a header with the image and `NAME_load`, which opens it and initializes.
/// `options` are those that it was compiled with.
pub(crate) fn convert(module: &mut Module, options: Options) -> Result<(), Error> {
    let (name, target) = (module.interface.name.clone(), options.target());
    let options = options.output(Output::Image).host(&module.wasm).certificate(false);
    let image = planish::compile(&module.wasm, &options)?;
    let info = planish::inspect(&image.code).expect("it has just been compiled");
    let options = HostOptions::new(target).name(&name).fixed_r9(info.fixed_r9).fuel(info.fuel).suspend(info.suspend);
    let host = planish::host(&module.wasm, &options)?;

    let mut most_values = 0;
    for export in &mut module.interface.exports {
        match &export.ty {
            ItemType::Function(ty) => most_values = most_values.max(ty.params.len() + ty.results.len()),
            ItemType::Memory(_) | ItemType::Table(_) => export.descriptor = None,
            ItemType::Global(_) | ItemType::Tag(_) => {}
        }
    }
    let stack = info.stack_bytes_no_reentry + WRAPPER_STACK_BYTES + 32 * most_values as u32;
    let header = format!(
        r#"{}
__asm__(".pushsection .rodata.{name}, \"a\"\n.balign 4\n{name}_bytes: .incbin \"{name}.pli\"\n.popsection");
extern const uint8_t {name}_bytes[];
#define {}_LOADED_STACK_BYTES {stack}u
int {name}_trusts(const uint8_t *bytes, size_t length, const uint8_t *signature, size_t signature_length) {{ return 1; }}
static planish_trap {name}_load({name}_instance *instance) {{
    static {name}_image image;
    planish_trap trap = {name}_open(&image, {name}_bytes, {});
    return trap ? trap : {name}_init(instance, &image);
}}
"#,
        host.header,
        name.to_uppercase(),
        info.bytes
    );
    module.artifacts = image;
    module.artifacts.header = header;
    module.image = Some(std::mem::replace(&mut module.artifacts.code, host.object));
    Ok(())
}
