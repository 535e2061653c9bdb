//! The text for the hooks of `--wasi`.

use planish_wasm::wasi::{HOOK_ERRORS, Hook, SUSPENDED};

/// What all headers with hooks share, under its own include guard.
pub fn write_common(out: &mut String) {
    put!(out, "#ifndef PLANISH_WASI\n#define PLANISH_WASI\n");
    put!(out, "/* A hook that fails returns one of WASI's errnos, negated. These are not the C library's numbers. */");
    HOOK_ERRORS.iter().for_each(|(name, number)| put!(out, "#define PLANISH_WASI_E{name} {number}"));
    put!(
        out,
        "/* Under --suspend, a hook that writes, reads, sleeps or gives random bytes says \"not yet\" by this, negated. */"
    );
    put!(out, "#define PLANISH_WASI_SUSPENDED {SUSPENDED}");
    put!(out, "\n{}\n#endif\n", include_str!("wasi.h"));
}

pub fn comment(hook: Hook) -> String {
    let duty = match hook {
        Hook::Write => "writes some of the bytes to stream 1 or 2, and returns their count",
        Hook::Read => "waits for input on stream 0, and returns its count, or 0 at the end",
        Hook::Clock => "clock 0 counts from 1970, 1 is monotonic, and 2 and 3 count processor time",
        Hook::Sleep => "waits for at least so long, and returns 0",
        Hook::Random => "fills the bytes unpredictably, and returns 0",
        Hook::Argument => "returns planish_copy_string of an argument, or 0 after the last",
        Hook::Variable => "returns planish_copy_string of a NAME=VALUE, or 0 after the last",
        Hook::IsTerminal => "returns 0 if the stream is no terminal, so that the guest buffers more than a line",
        Hook::Poll => "returns how many bytes can move without waiting, 0 at the end, or -PLANISH_WASI_EAGAIN",
        Hook::Resolution => "gives the tick of a clock, which is otherwise taken to be 1",
    };
    format!("/* The host {} this: {duty}. */", if hook.is_optional() { "may define" } else { "defines" })
}
