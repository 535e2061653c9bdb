//! What shapes a translation.

use planish_ir::Type;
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

/// The bits of a processor's register that change what float instructions do, and their value for the standard's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatModes {
    pub mask: u32,
    pub standard: u32,
}

impl FloatModes {
    /// Arm's M profile: the rounding mode, FZ, DN and AHP.
    pub const FPSCR: FloatModes = FloatModes { mask: 0x07c0_0000, standard: 0 };
    /// AArch64 keeps its flags elsewhere, so every bit is a mode.
    const FPCR: FloatModes = FloatModes { mask: u32::MAX, standard: 0 };
    /// DAZ, the masks of the exceptions, the rounding mode and FTZ.
    const MXCSR: FloatModes = FloatModes { mask: 0xffc0, standard: 0x1f80 };
}

/// What a trap does to the stack that a guest keeps in its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TrapStack {
    /// Its pointer gets the value that it had when the host made the call.
    #[default]
    Restore,
    Keep,
}

/// What the code runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// No operating system: linear memory lies in the instance.
    BareMetal,
    /// Linear memory is a mapping.
    Linux(Architecture),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Aarch64,
    X64,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The prefix of every symbol: a C identifier.
    pub name: String,
    /// The integer type of the target's pointers.
    pub pointer: Type,
    pub platform: Platform,
    /// Whether C passes floats in registers of their own.
    pub hard_float: bool,
    /// There are none without an FPU.
    pub float_modes: Option<FloatModes>,
    pub abi: Abi,
    /// Whether exports and imported functions take their values in slots, for a host that knows no signature
    /// beforehand. See [`crate::Interface::BOXED_IMPORT`].
    pub boxed_calls: bool,
    pub bounds: Bounds,
    pub trap_stack: TrapStack,
    /// Bytes reserved for each of the module's own memories. The default is the declared minimum, and on Linux the
    /// declared maximum, up to [`Config::LINUX_MEMORY_ROOM`].
    pub memory: Option<u64>,
    /// Elements reserved for each of the module's own tables. The default is the declared minimum, and on Linux
    /// [`Config::LINUX_TABLE_ROOM`] more.
    pub table: Option<u32>,
    /// Bytes that are kept of a guest's stack that lies below its data. The addresses below those trap.
    pub guest_stack: Option<u32>,
    /// If work is to be counted, the units that an instance has until the host gives it others.
    pub fuel: Option<u64>,
    /// Whether instructions say where in the module they came from.
    pub origins: bool,
    /// Whether the instance keeps the address of its last trap.
    pub locates_traps: bool,
    /// Whether a trap in the part of a guest's stack that is not kept has [`crate::Interface::CUT_STACK_CODE`].
    pub explains_cut_stack: bool,
    /// Whether to look for a [`crate::Saving`], which reads all code again.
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
        .union(WasmFeatures::MEMORY64)
        .union(WasmFeatures::MULTI_MEMORY)
        .union(WasmFeatures::CUSTOM_PAGE_SIZES)
        .union(WasmFeatures::EXTENDED_CONST)
        .union(WasmFeatures::WIDE_ARITHMETIC);

    /// The bytes to which a memory can grow on Linux, unless [`Config::memory`] says otherwise.
    pub const LINUX_MEMORY_ROOM: u64 = 64 << 30;

    /// The elements by which a table can grow on Linux, unless [`Config::table`] says otherwise.
    pub const LINUX_TABLE_ROOM: u32 = 4096;

    /// The defaults for a microcontroller.
    pub fn new(name: &str) -> Config {
        Config {
            name: name.to_owned(),
            pointer: Type::I32,
            platform: Platform::BareMetal,
            hard_float: false,
            float_modes: None,
            abi: Abi::Instance,
            boxed_calls: false,
            bounds: Bounds::Checked,
            trap_stack: TrapStack::Restore,
            memory: None,
            table: None,
            guest_stack: None,
            fuel: None,
            origins: false,
            locates_traps: false,
            explains_cut_stack: false,
            advises: false,
            stack_limit: 16 << 10,
            features: Config::SUPPORTED_FEATURES,
        }
    }

    /// The defaults for Linux.
    pub fn linux(name: &str, architecture: Architecture) -> Config {
        let platform = Platform::Linux(architecture);
        let float_modes = Some(match architecture {
            Architecture::Aarch64 => FloatModes::FPCR,
            Architecture::X64 => FloatModes::MXCSR,
        });
        Config {
            pointer: Type::I64,
            platform,
            hard_float: true,
            float_modes,
            stack_limit: 512 << 10,
            ..Config::new(name)
        }
    }
}
