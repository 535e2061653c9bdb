//! WASI preview 1: its functions, and the part of it that `c/wasi.h` serves in an emulator.

use planish_wasm::{Import, ItemType, ValueType};

use crate::Program;

const MODULE: &str = "wasi_snapshot_preview1";

/// The only file of [`SOURCES`] that is compiled separately. The glue includes the others.
pub const PLATFORM: &str = "wasi_platform.c";

pub const SOURCES: [(&str, &str); 3] = [
    ("wasi.h", include_str!("../../c/wasi.h")),
    ("wasi_platform.h", include_str!("../../c/wasi_platform.h")),
    (PLATFORM, include_str!("../../c/wasi_platform.c")),
];

/// How an emulator answers a call.
#[derive(Clone, Copy)]
enum Answer {
    /// With the C function of the same name.
    Served,
    /// The first argument is a descriptor, and none of the standard streams allows this.
    NotForStreams(&'static str),
    Always(&'static str),
}

use Answer::{Always, NotForStreams, Served};

/// Each function with its parameters: `i` is an i32 and `l` an i64. All but `proc_exit` give an i32.
const FUNCTIONS: [(&str, &str, Answer); 46] = [
    ("args_get", "ii", Served),
    ("args_sizes_get", "ii", Served),
    ("clock_res_get", "ii", Served),
    ("clock_time_get", "ili", Served),
    ("environ_get", "ii", Served),
    ("environ_sizes_get", "ii", Served),
    ("fd_advise", "illi", NotForStreams("SPIPE")),
    ("fd_allocate", "ill", Served),
    ("fd_close", "i", Served),
    ("fd_datasync", "i", NotForStreams("INVAL")),
    ("fd_fdstat_get", "ii", Served),
    ("fd_fdstat_set_flags", "ii", Served),
    ("fd_fdstat_set_rights", "ill", NotForStreams("NOTSUP")),
    ("fd_filestat_get", "ii", Served),
    ("fd_filestat_set_size", "il", NotForStreams("INVAL")),
    ("fd_filestat_set_times", "illi", NotForStreams("NOTSUP")),
    ("fd_pread", "iiili", NotForStreams("SPIPE")),
    ("fd_prestat_dir_name", "iii", Always("BADF")),
    ("fd_prestat_get", "ii", Always("BADF")),
    ("fd_pwrite", "iiili", NotForStreams("SPIPE")),
    ("fd_read", "iiii", Served),
    ("fd_readdir", "iiili", NotForStreams("NOTDIR")),
    ("fd_renumber", "ii", Served),
    ("fd_seek", "ilii", Served),
    ("fd_sync", "i", NotForStreams("INVAL")),
    ("fd_tell", "ii", NotForStreams("SPIPE")),
    ("fd_write", "iiii", Served),
    ("path_create_directory", "iii", NotForStreams("NOTDIR")),
    ("path_filestat_get", "iiiii", NotForStreams("NOTDIR")),
    ("path_filestat_set_times", "iiiilli", NotForStreams("NOTDIR")),
    ("path_link", "iiiiiii", NotForStreams("NOTDIR")),
    ("path_open", "iiiiillii", NotForStreams("NOTDIR")),
    ("path_readlink", "iiiiii", NotForStreams("NOTDIR")),
    ("path_remove_directory", "iii", NotForStreams("NOTDIR")),
    ("path_rename", "iiiiii", NotForStreams("NOTDIR")),
    ("path_symlink", "iiiii", Served),
    ("path_unlink_file", "iii", NotForStreams("NOTDIR")),
    ("poll_oneoff", "iiii", Served),
    ("proc_exit", "i", Served),
    ("proc_raise", "i", Served),
    ("random_get", "ii", Served),
    ("sched_yield", "", Always("SUCCESS")),
    ("sock_accept", "iii", NotForStreams("NOTSOCK")),
    ("sock_recv", "iiiiii", NotForStreams("NOTSOCK")),
    ("sock_send", "iiiii", NotForStreams("NOTSOCK")),
    ("sock_shutdown", "ii", NotForStreams("NOTSOCK")),
];

fn answer(import: &Import) -> Option<Answer> {
    let &(name, params, answer) =
        FUNCTIONS.iter().find(|(name, ..)| import.module == MODULE && import.field == *name)?;
    let ItemType::Function(ty) = &import.ty else { return None };
    let params = params.chars().map(|letter| if letter == 'l' { ValueType::I64 } else { ValueType::I32 });
    let results: &[ValueType] = if name == "proc_exit" { &[] } else { &[ValueType::I32] };
    (ty.params.iter().copied().eq(params) && ty.results == results).then_some(answer)
}

/// Whether the import is a function of WASI preview 1, with that function's type.
pub fn is_wasi(import: &Import) -> bool {
    answer(import).is_some()
}

/// The C that answers the import, from the slots `in` to the slots `out`.
pub fn statement(import: &Import) -> Option<String> {
    let errno = match answer(import)? {
        Served => format!("wasi_{}(in)", import.field),
        NotForStreams(errno) => format!("wasi_is_open(in[0].i32) ? WASI_{errno} : WASI_BADF"),
        Always(errno) => format!("WASI_{errno}"),
    };
    Some(format!("out[0].i32 = {errno};"))
}

/// The C that defines the program's arguments and environment.
pub fn strings(program: &Program) -> String {
    let define = |name: &str, strings: Vec<String>| {
        let bytes: Vec<u8> = strings.iter().flat_map(|string| string.bytes().chain([0])).collect();
        let literal: String = bytes.iter().map(|byte| format!("\\{byte:o}")).collect();
        format!("const struct wasi_strings wasi_{name} = {{{}, {}, \"{literal}\"}};\n", strings.len(), bytes.len())
    };
    let environment = program.environment.iter().map(|(name, value)| format!("{name}={value}"));
    define("arguments", program.arguments.clone()) + &define("environment", environment.collect())
}
