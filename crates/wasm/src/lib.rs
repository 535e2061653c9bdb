//! The front end: validates a WebAssembly module, and turns it and its run-time support into SSA.

mod config;
mod error;
mod interface;

pub use config::{Bounds, Config};
pub use error::Error;
pub use interface::{
    Abi, Descriptor, Export, FuncType, GlobalType, Import, Interface, ItemType, Limits, Memory, MemoryPlace, Table,
    TableType, ValueType,
};
pub use wasmparser::WasmFeatures;
