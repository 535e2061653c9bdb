//! The options of a translation.

use std::collections::BTreeSet;
use std::sync::Arc;

use planish_target::{Os, TargetSpec};
use wasmparser::WasmFeatures;

use crate::Abi;

/// Whether accesses to linear memory are checked. Every other check is always made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bounds {
    #[default]
    Checked,
    /// On Linux, by guard pages for a memory that they can serve.
    Guard,
    None,
}

/// What a trap does to the stack that a guest keeps in its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TrapStack {
    /// Its pointer gets the value that it had when the host made the call.
    #[default]
    Restore,
    Keep,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The prefix of every symbol: a C identifier.
    pub name: String,
    pub target: TargetSpec,
    pub os: Os,
    pub abi: Abi,
    /// Whether exports and imported functions take their values in slots, for a host that knows no signature
    /// beforehand. See [`crate::Interface::BOXED_IMPORT`].
    pub boxed_calls: bool,
    /// Whether the code is for a loadable image. Its instance then has the loader's prefix, it shares no memory or table,
    /// and a funcref that leaves it is only a number.
    pub is_loadable: bool,
    /// The modules whose functions are bound to references before `NAME_init`, and not defined by the host.
    pub links: BTreeSet<String>,
    /// Whether each exported function has a descriptor, to which such an import can be bound.
    pub is_linkable: bool,
    pub bounds: Bounds,
    pub trap_stack: TrapStack,
    /// Bytes reserved for each of the module's own memories. The default is the declared minimum, and on Linux the
    /// declared maximum, up to [`Config::LINUX_MEMORY_ROOM`].
    pub memory: Option<u64>,
    /// Elements reserved for each of the module's own tables. The default is the declared minimum, and on Linux
    /// [`Config::LINUX_TABLE_ROOM`] more.
    pub table: Option<u32>,
    /// How many exceptions an instance can hold references to at once. The default is 16, and on Linux 256.
    pub exnrefs: Option<u32>,
    /// If the guest's stack lies below its data, how many bytes of it get RAM. Lower addresses trap.
    pub guest_stack: Option<u32>,
    /// If present, the instance takes at most so many bytes, and its memory has RAM only where it is written. It is for
    /// bare metal with checked bounds, and excludes [`Config::memory`] and [`Config::guest_stack`].
    pub sparse: Option<u32>,
    /// The initial fuel of an instance, or `None` if fuel is not counted.
    pub fuel: Option<u64>,
    /// Whether a call can be suspended and resumed. It needs [`Abi::Instance`].
    pub suspends: bool,
    /// The bytes that the caller will add to the instance for the frames of such a call. [`Config::sparse`] allows for them.
    pub frames_room: u32,
    /// Whether the object serves the imports of WASI preview 1 itself.
    pub wasi: bool,
    /// Whether the code counts its calls and branches, in a profile file that the instance holds.
    pub instruments: bool,
    /// The file whose counts weigh the module's branches.
    pub profile: Option<Arc<[u8]>>,
    /// Whether instructions say where in the module they came from.
    pub origins: bool,
    /// Whether the instance keeps the address of its last trap.
    pub locates_traps: bool,
    /// Whether a trap in the part of a guest's stack that is not kept has [`crate::Interface::CUT_STACK_CODE`].
    pub explains_cut_stack: bool,
    /// Whether to look for a [`crate::Saving`], which takes more passes over all the code.
    pub advises: bool,
    /// Bytes of native stack that recursion may use.
    pub stack_limit: u32,
    /// The proposals that the module may use. Those outside [`Config::SUPPORTED_FEATURES`] stay off.
    pub features: WasmFeatures,
}

impl Config {
    pub const SUPPORTED_FEATURES: WasmFeatures = WasmFeatures::WASM2
        .union(WasmFeatures::RELAXED_SIMD)
        .union(WasmFeatures::TAIL_CALL)
        .union(WasmFeatures::EXCEPTIONS)
        .union(WasmFeatures::LEGACY_EXCEPTIONS)
        .union(WasmFeatures::FUNCTION_REFERENCES)
        // This is for recursion groups and subtypes. The front end itself refuses the objects.
        .union(WasmFeatures::GC)
        .union(WasmFeatures::MEMORY64)
        .union(WasmFeatures::MULTI_MEMORY)
        .union(WasmFeatures::CUSTOM_PAGE_SIZES)
        .union(WasmFeatures::EXTENDED_CONST)
        .union(WasmFeatures::WIDE_ARITHMETIC);

    /// The bytes to which a memory can grow on Linux, unless [`Config::memory`] says otherwise.
    pub const LINUX_MEMORY_ROOM: u64 = 64 << 30;

    /// The elements by which a table can grow on Linux, unless [`Config::table`] says otherwise.
    pub const LINUX_TABLE_ROOM: u32 = 4096;

    pub fn default_stack_limit(os: Os) -> u32 {
        if os.is_linux() { 512 << 10 } else { 16 << 10 }
    }

    /// The defaults for a target.
    pub fn new(name: &str, target: TargetSpec, os: Os) -> Config {
        Config {
            name: name.to_owned(),
            target,
            os,
            abi: Abi::Instance,
            boxed_calls: false,
            is_loadable: false,
            links: BTreeSet::new(),
            is_linkable: false,
            bounds: Bounds::Checked,
            trap_stack: TrapStack::Restore,
            memory: None,
            table: None,
            exnrefs: None,
            guest_stack: None,
            sparse: None,
            fuel: None,
            suspends: false,
            frames_room: 0,
            wasi: false,
            instruments: false,
            profile: None,
            origins: false,
            locates_traps: false,
            explains_cut_stack: false,
            advises: false,
            stack_limit: Config::default_stack_limit(os),
            features: Config::SUPPORTED_FEATURES,
        }
    }
}
