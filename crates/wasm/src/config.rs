//! What shapes a translation.

use planish_ir::Type;
use wasmparser::WasmFeatures;

use crate::Abi;

/// Whether accesses to linear memory are checked. Every other check is always made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bounds {
    #[default]
    Checked,
    None,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The prefix of every symbol: a C identifier.
    pub name: String,
    /// The integer type of the target's pointers.
    pub pointer: Type,
    pub abi: Abi,
    pub bounds: Bounds,
    /// Bytes reserved for the module's own linear memory. The default is the declared minimum.
    pub memory: Option<u64>,
    /// Elements reserved for each of the module's own tables. The default is the declared minimum.
    pub table: Option<u32>,
    /// Bytes of native stack that recursion may use.
    pub stack_limit: u32,
    /// The proposals that the module may use. Those outside [`Config::SUPPORTED_FEATURES`] stay off.
    pub features: WasmFeatures,
}

impl Config {
    /// WebAssembly 2.0 without SIMD.
    pub const SUPPORTED_FEATURES: WasmFeatures = WasmFeatures::WASM2.difference(WasmFeatures::SIMD);

    /// The defaults for a microcontroller.
    pub fn new(name: &str) -> Config {
        Config {
            name: name.to_owned(),
            pointer: Type::I32,
            abi: Abi::Instance,
            bounds: Bounds::Checked,
            memory: None,
            table: None,
            stack_limit: 16 << 10,
            features: Config::SUPPORTED_FEATURES,
        }
    }
}
