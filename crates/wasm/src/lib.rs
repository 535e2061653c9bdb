//! The front end: validates a WebAssembly module, and turns it and its run-time support into SSA.
//!
//! `decode` validates the module and notes what its code uses. `plan` decides from that where everything
//! lives. `body` translates each function and `runtime` generates the rest, both through `emit`. `fixed` has
//! the routines that depend on no module. `profile` counts branches, and weighs them by such counts.
//!
//! Nothing is optimized here but what needs facts about the whole module. Every graph is reducible.

mod body;
mod config;
mod constant;
mod decode;
mod describe;
mod emit;
mod error;
pub mod fixed;
mod interface;
mod internals;
mod limits;
mod linked;
pub mod linux;
mod loadable;
mod module;
mod names;
mod plan;
pub mod profile;
mod refinement;
mod runtime;
mod sandbox;
mod slots;
mod tags;
mod types;
mod uses;
pub mod wasi;

use std::collections::BTreeMap;

use planish_ir::{FuncId, Program};
use rayon::prelude::*;

pub use config::{Bounds, Config, TrapStack};
pub use error::Error;
pub use interface::{
    Abi, AddressType, Descriptor, Export, FuncType, GlobalType, Import, Interface, ItemType, Limits, Memory,
    MemoryParts, MemoryPlace, MemoryType, ProfileFile, Saving, SparsePlace, Suspension, Table, TableType, ValueType,
    Wasi,
};
pub use internals::{Home, Internals};
pub use loadable::{DescribedExport, Description, OPTIONAL_SECTION};
pub use refinement::{Heap, RefinedFunc, Refinement};
pub use sandbox::{Dispatcher, Invariant, Sandbox};
pub use slots::Slots;
pub use tags::{Exceptions, Tag, TagType};
pub use wasmparser::WasmFeatures;

/// A module as a program, and how C calls that program.
#[derive(Clone, Debug)]
pub struct Translation {
    pub program: Program,
    pub interface: Interface,
    pub sandbox: Sandbox,
    /// What each function of [`planish_ir::Linkage::Runtime`] stands for.
    pub routines: BTreeMap<FuncId, fixed::RoutineImport>,
}

/// Translates a binary module. The result, or the error, is the same every time.
pub fn translate(wasm: &[u8], config: &Config) -> Result<Translation, Error> {
    names::check_prefix(&config.name)?;
    let mut module = decode::decode(wasm, config.features & Config::SUPPORTED_FEATURES)?;
    config.is_loadable.then(|| loadable::close(&mut module)).transpose()?;
    linked::add_globals(&mut module, config)?;
    let (plan, mut program) = plan::Plan::new(&module, config)?;
    let bodies: Vec<_> =
        module.code.par_iter().enumerate().map(|(position, code)| body::translate(&plan, position, code)).collect();
    for (code, body) in module.code.iter().zip(bodies) {
        let body = body.map_err(|error| error.in_function(module.function_name(code.index)))?;
        program.bodies[plan::function_id(code.index)] = Some(body);
    }
    if config.origins {
        let named = |code: &module::Code| (code.body.range().start as u32, module.function_name(code.index));
        program.source_functions.0 = module.code.iter().map(named).collect();
    }
    let interface = describe::interface(&plan);
    let ends = runtime::generate(&plan, &interface, &mut program);
    if plan.counts.is_some() {
        profile::heat_program(&mut program, ends);
    }
    let routines = plan.routines.values().cloned().collect();
    Ok(Translation { program, interface, sandbox: Sandbox::new(&plan, ends), routines })
}
