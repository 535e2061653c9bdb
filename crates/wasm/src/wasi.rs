//! WASI preview 1 as an object serves it: the functions, and the hooks that each asks of the host.
//!
//! A guest has three standard streams and no files. `runtime/wasi` has the code.

use std::collections::{BTreeMap, BTreeSet};

use crate::module::{ImportEntry, Item, Module};
use crate::{Config, FuncType, ValueType};

pub const MODULE: &str = "wasi_snapshot_preview1";

/// The numbers of `errno` in the specification.
pub(crate) mod errno {
    pub const SUCCESS: u32 = 0;
    pub const TOO_BIG: u32 = 1;
    pub const AGAIN: u32 = 6;
    pub const BADF: u32 = 8;
    pub const INVAL: u32 = 28;
    pub const IO: u32 = 29;
    pub const NOSYS: u32 = 52;
    pub const NOTDIR: u32 = 54;
    pub const NOTSOCK: u32 = 57;
    pub const NOTSUP: u32 = 58;
    pub const SPIPE: u32 = 70;
    pub const LAST: u32 = 76;
}

/// What a hook that may wait returns, negated, to suspend the call. It is no errno.
pub const SUSPENDED: u32 = 4096;

/// The errors that a hook is likely to give, by their names in POSIX less the E.
pub const HOOK_ERRORS: [(&str, u32); 9] = [
    ("AGAIN", errno::AGAIN),
    ("BADF", errno::BADF),
    ("INTR", 27),
    ("INVAL", errno::INVAL),
    ("IO", errno::IO),
    ("NOSPC", 51),
    ("NOSYS", errno::NOSYS),
    ("NOTSUP", errno::NOTSUP),
    ("PIPE", 64),
];

/// A function of the host's. It returns an i32: a count or 0, or else a negated errno.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    Write,
    Read,
    Clock,
    Sleep,
    Random,
    Argument,
    Variable,
    IsTerminal,
    Poll,
    Resolution,
}

/// A parameter of a hook, after the instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    I32,
    U32,
    U64,
    /// Bytes for the hook to read. The next parameter counts them.
    Source,
    /// Bytes for the hook to write. The next parameter counts them.
    Destination,
    /// A `uint64_t` for the hook to write.
    Time,
}

impl Hook {
    pub const ALL: [Hook; 10] = [
        Hook::Write,
        Hook::Read,
        Hook::Clock,
        Hook::Sleep,
        Hook::Random,
        Hook::Argument,
        Hook::Variable,
        Hook::IsTerminal,
        Hook::Poll,
        Hook::Resolution,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Hook::Write => "write",
            Hook::Read => "read",
            Hook::Clock => "clock",
            Hook::Sleep => "sleep",
            Hook::Random => "random",
            Hook::Argument => "argument",
            Hook::Variable => "variable",
            Hook::IsTerminal => "isatty",
            Hook::Poll => "poll",
            Hook::Resolution => "resolution",
        }
    }

    pub fn c_name(self, prefix: &str) -> String {
        format!("{prefix}_wasi_{}", self.name())
    }

    pub fn params(self) -> &'static [(Param, &'static str)] {
        use Param::{Destination, I32, Source, Time, U32, U64};
        match self {
            Hook::Write => &[(I32, "fd"), (Source, "bytes"), (U32, "length")],
            Hook::Read => &[(I32, "fd"), (Destination, "bytes"), (U32, "length")],
            Hook::Clock | Hook::Resolution => &[(I32, "clock"), (Time, "nanoseconds")],
            Hook::Sleep => &[(U64, "nanoseconds")],
            Hook::Random => &[(Destination, "bytes"), (U32, "length")],
            Hook::Argument | Hook::Variable => {
                &[(U32, "index"), (Destination, "bytes"), (U32, "length"), (U32, "offset")]
            }
            Hook::IsTerminal | Hook::Poll => &[(I32, "fd")],
        }
    }

    /// The parameters as C declares them.
    pub fn c_params(self) -> Vec<String> {
        let declare = |&(param, name): &(Param, &str)| match param {
            Param::I32 => format!("int32_t {name}"),
            Param::U32 => format!("uint32_t {name}"),
            Param::U64 => format!("uint64_t {name}"),
            Param::Source => format!("const uint8_t *{name}"),
            Param::Destination => format!("uint8_t *{name}"),
            Param::Time => format!("uint64_t *{name}"),
        };
        self.params().iter().map(declare).collect()
    }

    /// Whether the host may leave it out. It is then a weak alias of [`default_hook`].
    pub fn is_optional(self) -> bool {
        match self {
            Hook::Write | Hook::Read | Hook::Clock | Hook::Sleep | Hook::Random => false,
            Hook::Argument | Hook::Variable | Hook::IsTerminal | Hook::Poll | Hook::Resolution => true,
        }
    }
}

/// The name of the weak function that takes nothing and gives `-ENOSYS`.
pub fn default_hook(prefix: &str) -> String {
    format!("{prefix}_wasi_default")
}

/// Whether the symbol is, for some prefix, [`default_hook`] or an optional hook.
pub fn may_be_weak(symbol: &str) -> bool {
    let optional = Hook::ALL.into_iter().filter(|hook| hook.is_optional()).map(|hook| hook.c_name(""));
    optional.chain([default_hook("")]).any(|suffix| symbol.ends_with(&suffix))
}

/// What a function does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    /// These two are for the strings that the hook gives.
    CountStrings(Hook),
    CopyStrings(Hook),
    Resolution,
    Time,
    Allocate,
    Close,
    DescriptorStatus,
    SetFlags,
    FileStatus,
    Read,
    Renumber,
    Seek,
    Write,
    Poll,
    Exit,
    Raise,
    Random,
    /// The argument at `position` is a descriptor, and every stream refuses the call with `errno`.
    Refuse {
        position: usize,
        errno: u32,
    },
    Always(u32),
}

const fn refuse(errno: u32) -> Call {
    Call::Refuse { position: 0, errno }
}

/// Each function with its parameters: `i` is an i32 and `l` an i64. All but `proc_exit` give an i32.
const FUNCTIONS: [(&str, &str, Call); 46] = [
    ("args_get", "ii", Call::CopyStrings(Hook::Argument)),
    ("args_sizes_get", "ii", Call::CountStrings(Hook::Argument)),
    ("clock_res_get", "ii", Call::Resolution),
    ("clock_time_get", "ili", Call::Time),
    ("environ_get", "ii", Call::CopyStrings(Hook::Variable)),
    ("environ_sizes_get", "ii", Call::CountStrings(Hook::Variable)),
    ("fd_advise", "illi", refuse(errno::SPIPE)),
    ("fd_allocate", "ill", Call::Allocate),
    ("fd_close", "i", Call::Close),
    ("fd_datasync", "i", refuse(errno::INVAL)),
    ("fd_fdstat_get", "ii", Call::DescriptorStatus),
    ("fd_fdstat_set_flags", "ii", Call::SetFlags),
    ("fd_fdstat_set_rights", "ill", refuse(errno::NOTSUP)),
    ("fd_filestat_get", "ii", Call::FileStatus),
    ("fd_filestat_set_size", "il", refuse(errno::INVAL)),
    ("fd_filestat_set_times", "illi", refuse(errno::NOTSUP)),
    ("fd_pread", "iiili", refuse(errno::SPIPE)),
    ("fd_prestat_dir_name", "iii", Call::Always(errno::BADF)),
    ("fd_prestat_get", "ii", Call::Always(errno::BADF)),
    ("fd_pwrite", "iiili", refuse(errno::SPIPE)),
    ("fd_read", "iiii", Call::Read),
    ("fd_readdir", "iiili", refuse(errno::NOTDIR)),
    ("fd_renumber", "ii", Call::Renumber),
    ("fd_seek", "ilii", Call::Seek),
    ("fd_sync", "i", refuse(errno::INVAL)),
    ("fd_tell", "ii", refuse(errno::SPIPE)),
    ("fd_write", "iiii", Call::Write),
    ("path_create_directory", "iii", refuse(errno::NOTDIR)),
    ("path_filestat_get", "iiiii", refuse(errno::NOTDIR)),
    ("path_filestat_set_times", "iiiilli", refuse(errno::NOTDIR)),
    ("path_link", "iiiiiii", refuse(errno::NOTDIR)),
    ("path_open", "iiiiillii", refuse(errno::NOTDIR)),
    ("path_readlink", "iiiiii", refuse(errno::NOTDIR)),
    ("path_remove_directory", "iii", refuse(errno::NOTDIR)),
    ("path_rename", "iiiiii", refuse(errno::NOTDIR)),
    ("path_symlink", "iiiii", Call::Refuse { position: 2, errno: errno::NOTDIR }),
    ("path_unlink_file", "iii", refuse(errno::NOTDIR)),
    ("poll_oneoff", "iiii", Call::Poll),
    ("proc_exit", "i", Call::Exit),
    ("proc_raise", "i", Call::Raise),
    ("random_get", "ii", Call::Random),
    ("sched_yield", "", Call::Always(errno::SUCCESS)),
    ("sock_accept", "iii", refuse(errno::NOTSOCK)),
    ("sock_recv", "iiiiii", refuse(errno::NOTSOCK)),
    ("sock_send", "iiiii", refuse(errno::NOTSOCK)),
    ("sock_shutdown", "ii", refuse(errno::NOTSOCK)),
];

impl Call {
    fn find(module: &str, field: &str, ty: &FuncType) -> Option<Call> {
        let &(_, params, call) = FUNCTIONS.iter().find(|(name, ..)| module == MODULE && field == *name)?;
        let params = params.chars().map(|letter| if letter == 'l' { ValueType::I64 } else { ValueType::I32 });
        let results: &[ValueType] = if call == Call::Exit { &[] } else { &[ValueType::I32] };
        (ty.params.iter().copied().eq(params) && ty.results == results).then_some(call)
    }

    fn hooks(self) -> Vec<Hook> {
        match self {
            Call::CountStrings(hook) | Call::CopyStrings(hook) => vec![hook],
            Call::Resolution => vec![Hook::Resolution],
            Call::Time => vec![Hook::Clock],
            Call::DescriptorStatus | Call::FileStatus => vec![Hook::IsTerminal],
            Call::SetFlags => vec![Hook::Poll],
            Call::Read => vec![Hook::Read],
            Call::Write => vec![Hook::Write],
            Call::Poll => vec![Hook::Clock, Hook::Sleep, Hook::Poll],
            Call::Random => vec![Hook::Random],
            Call::Allocate
            | Call::Close
            | Call::Renumber
            | Call::Seek
            | Call::Exit
            | Call::Raise
            | Call::Refuse { .. }
            | Call::Always(_) => Vec::new(),
        }
    }

    /// Whether it follows a pointer of the guest's.
    pub fn uses_memory(self) -> bool {
        self != Call::SetFlags && !self.hooks().is_empty()
    }
}

/// Whether an import is a function of preview 1, with that function's type.
pub fn is_function(module: &str, field: &str, ty: &FuncType) -> bool {
    Call::find(module, field, ty).is_some()
}

/// The imports that the object serves itself, by function index.
#[derive(Default)]
pub(crate) struct Served(pub BTreeMap<u32, Call>);

impl Served {
    pub fn new(module: &Module, config: &Config) -> Served {
        let call = |&ImportEntry { module: source, field, item }: &ImportEntry| {
            let Item::Function(function) = item else { return None };
            Some((function, Call::find(source, field, module.function_type(function))?))
        };
        Served(module.imports.iter().filter(|_| config.wasi).filter_map(call).collect())
    }

    pub fn has(&self, item: Item) -> bool {
        matches!(item, Item::Function(function) if self.0.contains_key(&function))
    }

    pub fn has_any(&self, calls: &[Call]) -> bool {
        self.0.values().any(|call| calls.contains(call))
    }

    pub fn hooks(&self) -> BTreeSet<Hook> {
        self.0.values().flat_map(|call| call.hooks()).collect()
    }
}
