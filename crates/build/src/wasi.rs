//! The hooks of `--wasi`, as methods of `Imports`. A hook gets no `Caller`, so its slice is the only one of the memory.

use planish_wasm::wasi::{HOOK_ERRORS, Hook, Param, SUSPENDED};

use crate::bindings::Boundary;
use crate::functions::ImportsText;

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
            "host.METHOD(fd, shown(bytes, length))",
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

/// How a hook that may wait is called, where calls can be suspended.
struct Waiting {
    /// The variant of `Transfer`, and the guest's buffer.
    transfer: &'static str,
    /// The fields of its `Request`, and their types. `count` is the length of a piece.
    fields: (&'static str, &'static str),
    /// An expression that awaits `host.METHOD` with those fields, for a `Result<usize, Errno>`.
    call: &'static str,
}

fn waiting(hook: Hook) -> Option<Waiting> {
    let (stream, with_piece) = (("fd, count", "i32, usize"), "host.METHOD(fd, unsafe { storage.piece(count) }).await");
    let (transfer, fields, call) = match hook {
        Hook::Write => ("Write, (bytes, length)", stream, with_piece),
        Hook::Read => ("Read, (bytes.cast_const(), length)", stream, with_piece),
        Hook::Random => (
            "Fill, (bytes.cast_const(), length)",
            ("count", "usize"),
            "host.METHOD(unsafe { storage.piece(count) }).await.and(Ok(count))",
        ),
        Hook::Sleep => {
            ("None, (core::ptr::null(), 0)", ("nanoseconds", "u64"), "host.METHOD(nanoseconds).await.and(Ok(0))")
        }
        Hook::Clock | Hook::Argument | Hook::Variable | Hook::IsTerminal | Hook::Poll | Hook::Resolution => {
            return None;
        }
    };
    Some(Waiting { transfer, fields, call })
}

pub fn may_wait(hook: Hook) -> bool {
    waiting(hook).is_some()
}

/// Adds each hook's method and its C function.
pub fn write(text: &mut ImportsText, boundary: &Boundary) {
    let Some(hooks) = &boundary.hooks else { return };
    let constant = |(name, number)| format!("    /// `E{name}`\n    pub const {name}: Errno = Errno({number});");
    text.definitions += &include_str!("../templates/wasi.rs.in")
        .replace("$ERRNOS", &HOOK_ERRORS.map(constant).join("\n"))
        .replace("$NOT_YET", &SUSPENDED.to_string());
    if boundary.suspends && hooks.iter().any(|&hook| may_wait(hook)) {
        text.definitions += include_str!("../templates/suspend/wasi.rs.in");
        put!(text.replies, "    Hook(Result<usize, Errno>),");
    }
    for &hook in hooks {
        let (Method { summary, signature, default, call }, name) = (method(hook), format!("wasi_{}", hook.name()));
        put!(text.methods, "    /// {summary}");
        let call = if let Some(Waiting { transfer, fields, call }) = waiting(hook).filter(|_| boundary.suspends) {
            let request = format!("Request::{name}({})", fields.0);
            put!(text.methods, "    async fn {name}(&mut self, {signature}\n    where\n        Self: Sized;");
            put!(text.requests, "    {name}({}),", fields.1);
            if call.contains("unsafe") {
                put!(text.arms, "        // SAFETY: one hook is under way at a time.");
            }
            put!(text.arms, "        {request} => Ok(Reply::Hook({})),", call.replace("METHOD", &name));
            format!("transfer(instance, Transfer::{transfer}, |count| {request})")
        } else {
            let body = default.map_or(";".to_owned(), |body| format!(" {{ {body} }}"));
            put!(text.methods, "    fn {name}(&mut self, {signature}{body}");
            format!("hook(instance, |host| {})", call.replace("METHOD", &name))
        };

        let params = String::from_iter(hook.params().iter().map(|&(ty, name)| format!(", {name}: {}", rust_type(ty))));
        put!(text.definitions, "\n#[unsafe(export_name = \"{}\")]", hook.c_name(boundary.name));
        put!(text.definitions, "unsafe extern \"C\" fn {name}(instance: *const c_void{params}) -> i32 {{");
        put!(text.definitions, "    // SAFETY: only the guest calls this, and it has checked each pointer.");
        put!(text.definitions, "    unsafe {{ {call} }}\n}}");
    }
}
