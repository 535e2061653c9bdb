//! The hooks of `--wasi`, as methods of `Imports`. A hook gets no `Caller`, so its slice is the only one of the memory.

use planish_wasm::Interface;
use planish_wasm::wasi::{HOOK_ERRORS, Hook, Param};

/// How a hook looks in Rust.
struct Method {
    summary: &'static str,
    /// The parameters after `&mut self`, and the result.
    signature: &'static str,
    /// The body, if the hook is optional. It gives what the object's own default does.
    default: Option<&'static str>,
    /// An expression that calls `host.METHOD` with the C function's parameters, for a `Result<usize, Errno>`.
    call: &'static str,
}

const CLOCK_CALL: &str = "host.METHOD(clock).map(|time| nanoseconds.write_unaligned(time)).and(Ok(0))";

fn method(hook: Hook) -> Method {
    let required = |summary, signature, call| Method { summary, signature, default: None, call };
    let optional = |summary, signature, default, call| Method { summary, signature, default: Some(default), call };
    let strings = |summary| {
        let call = "Ok(copy_string(host.METHOD(index as usize), lent(bytes, length), offset))";
        optional(summary, "index: usize) -> Option<&str>", "let _ = index; None", call)
    };
    match hook {
        Hook::Write => required(
            "Writes some of the bytes to stream 1 or 2, and gives their count.",
            "fd: i32, bytes: &[u8]) -> Result<usize, Errno>",
            "host.METHOD(fd, core::slice::from_raw_parts(bytes, length as usize))",
        ),
        Hook::Read => required(
            "Waits for input on stream 0, and gives its count, or 0 at the end.",
            "fd: i32, bytes: &mut [u8]) -> Result<usize, Errno>",
            "host.METHOD(fd, lent(bytes, length))",
        ),
        Hook::Clock => required(
            "Nanoseconds: clock 0 counts from 1970, 1 is monotonic, and 2 and 3 count processor time.",
            "clock: i32) -> Result<u64, Errno>",
            CLOCK_CALL,
        ),
        Hook::Sleep => required(
            "Waits for at least so long.",
            "nanoseconds: u64) -> Result<(), Errno>",
            "host.METHOD(nanoseconds).and(Ok(0))",
        ),
        Hook::Random => required(
            "Fills the bytes unpredictably.",
            "bytes: &mut [u8]) -> Result<(), Errno>",
            "host.METHOD(lent(bytes, length)).and(Ok(0))",
        ),
        Hook::Argument => strings("An argument, or `None` after the last. The first is the program's name."),
        Hook::Variable => strings("A variable as `NAME=VALUE`, or `None` after the last."),
        Hook::IsTerminal => optional(
            "Whether the stream is a terminal. If not, the guest may buffer more than a line.",
            "fd: i32) -> bool",
            "let _ = fd; true",
            "Ok(host.METHOD(fd).into())",
        ),
        Hook::Poll => optional(
            "How many bytes can move without waiting, 0 at the stream's end, or `Errno::AGAIN`.",
            "fd: i32) -> Result<usize, Errno>",
            "let _ = fd; Err(Errno::NOSYS)",
            "host.METHOD(fd)",
        ),
        Hook::Resolution => optional(
            "The nanoseconds in a tick of the clock.",
            "clock: i32) -> Result<u64, Errno>",
            "let _ = clock; Ok(1)",
            CLOCK_CALL,
        ),
    }
}

fn rust_type(param: Param) -> &'static str {
    match param {
        Param::I32 => "i32",
        Param::U32 => "u32",
        Param::U64 => "u64",
        Param::Source => "*const u8",
        Param::Destination => "*mut u8",
        Param::Time => "*mut u64",
    }
}

/// Appends each hook's method to the trait, and its C function to the definitions.
pub fn write(methods: &mut String, definitions: &mut String, interface: &Interface) {
    if interface.wasi.is_none() {
        return;
    }
    let constant = |(name, number)| format!("    /// `E{name}`\n    pub const {name}: Errno = Errno({number});");
    *definitions += &include_str!("../templates/wasi.rs.in").replace("$ERRNOS", &HOOK_ERRORS.map(constant).join("\n"));
    for hook in interface.hooks() {
        let (Method { summary, signature, default, call }, name) = (method(hook), format!("wasi_{}", hook.name()));
        let body = default.map_or(";".to_owned(), |body| format!(" {{ {body} }}"));
        put!(methods, "    /// {summary}\n    fn {name}(&mut self, {signature}{body}");

        let params = String::from_iter(hook.params().iter().map(|&(ty, name)| format!(", {name}: {}", rust_type(ty))));
        put!(definitions, "\n#[unsafe(export_name = \"{}\")]", hook.c_name(&interface.name));
        put!(definitions, "unsafe extern \"C\" fn {name}(instance: *const c_void{params}) -> i32 {{");
        put!(
            definitions,
            "    // SAFETY: only the guest calls this, from within `enter`, and it has checked each pointer."
        );
        put!(definitions, "    answer(unsafe {{\n        let host = host(instance);");
        put!(definitions, "        {}\n    }})\n}}", call.replace("METHOD", &name));
    }
}
