//! Writes the C that defines a module's WASI hooks, for `run` and for a firmware.

use planish_wasm::wasi::Hook;
use planish_wasm::{Abi, Interface};

use crate::Program;

/// The functions `planish_*_hook` of a board, which the definitions include, and those of Linux, which are linked.
pub const BOARD: (&str, &str) = ("board_hooks.h", include_str!("../c/board_hooks.h"));
pub const LINUX: (&str, &str) = ("linux_hooks.c", include_str!("../c/linux_hooks.c"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Firmware,
    /// The driver, whose streams behave as pipes, and which watches each call of a hook.
    BoardDriver,
    LinuxDriver,
}

pub fn definitions(interface: &Interface, program: &Program, host: Host) -> String {
    let needs_include = host != Host::LinuxDriver && interface.hooks().next().is_some();
    let include = if needs_include { format!("#include \"{}\"\n", BOARD.0) } else { String::new() };
    include + &String::from_iter(interface.hooks().filter_map(|hook| definition(interface, program, host, hook)))
}

/// `None` leaves the hook's default in force.
fn definition(interface: &Interface, program: &Program, host: Host, hook: Hook) -> Option<String> {
    let (params, names) = (hook.c_params().join(", "), Vec::from_iter(hook.params().iter().map(|&(_, name)| name)));
    let function = format!("planish_{}_hook", hook.name());
    let body = match (hook, host) {
        (Hook::Argument, _) => give_strings(program.arguments.iter().cloned())?,
        (Hook::Variable, _) => give_strings(program.environment.iter().map(|(name, value)| format!("{name}={value}")))?,
        (Hook::IsTerminal, Host::Firmware) | (Hook::Poll, Host::Firmware | Host::BoardDriver) => return None,
        (Hook::IsTerminal, _) => "return 0;".to_owned(),
        (_, Host::LinuxDriver) => format!("int32_t {function}({params}); return {function}({});", names.join(", ")),
        (_, Host::Firmware | Host::BoardDriver) => format!("return {function}({});", names.join(", ")),
    };
    let (instance_param, instance) = match interface.abi {
        Abi::Instance => (format!("{}_instance *instance, ", interface.name), "instance"),
        Abi::Direct => (String::new(), "NULL"),
    };
    let watch = if host == Host::Firmware { String::new() } else { format!("watch_call_of_host(0, {instance}); ") };
    Some(format!("int32_t {}({instance_param}{params}) {{ {watch}{body} }}\n", hook.c_name(&interface.name)))
}

/// The body of a hook that gives these strings, if there are any.
fn give_strings(strings: impl Iterator<Item = String>) -> Option<String> {
    let literal = |text: String| format!("\"{}\"", String::from_iter(text.bytes().map(|byte| format!("\\{byte:o}"))));
    let literals = Vec::from_iter(strings.map(literal));
    let (count, list) = (literals.len(), literals.join(", "));
    (count > 0).then(|| {
        format!(
            "static const char *const strings[] = {{{list}}}; \
             return index < {count} ? planish_copy_string(strings[index], bytes, length, offset) : 0;"
        )
    })
}
