//! Gives WASI's optional hooks their default.

use planish_mach::Output;
use planish_object::Definition;
use planish_wasm::{Interface, wasi};

/// Makes each optional hook that the code calls a weak alias of the default. The compiler has taken it for any other
/// import, since the host's definition replaces it.
pub(crate) fn bind_defaults(interface: &Interface, Output { image, listing, .. }: &mut Output) {
    let default = wasi::default_hook(&interface.name);
    for name in interface.hooks().filter(|hook| hook.is_optional()).map(|hook| hook.c_name(&interface.name)) {
        let definition = image.symbols.iter().find(|symbol| symbol.name == default).and_then(|it| it.definition);
        let definition = definition.expect("a module with an optional hook has the default");
        let Some(symbol) = image.symbols.iter_mut().find(|symbol| symbol.name == name) else { continue };
        symbol.definition = Some(Definition { size: 0, ..definition });
        if let Some(text) = listing {
            *text += &format!("\n\t.weak {name}{}", planish_object::local_alias(&image.machine, &name, &default));
        }
    }
}
