//! The routines that an object carries where its core lacks an instruction: floating point, 64-bit division,
//! and copying and filling memory. [`sparse`] has the runtime of a sparse memory.
//!
//! They are written in WebAssembly text, in `wat/`, so that an independent interpreter can test them. Each
//! joins the program that needs it as SSA, and is compiled with the rest. They use only integer operations,
//! and none that would need a routine in turn. Pointers must have 32 bits.

mod dialect;
mod module;
mod operator;
mod routine;
pub mod sparse;
mod translate;

use std::collections::BTreeMap;

use planish_ir::{Declaration, FuncId, Program};

pub use dialect::Dialect;
use module::SOURCES;
pub use module::{Source, read};
pub use routine::Routine;
pub use translate::translate;

/// The functions that [`link`] has added to one program.
///
/// Between calls a pass may rewrite or drop their bodies, but must keep their numbers and what they compute.
#[derive(Debug, Default)]
pub struct Linked {
    /// By index in the module.
    functions: BTreeMap<usize, FuncId>,
}

/// Adds the routines that the program lacks, and their callees, and returns the function for each of `wanted`.
/// They are local, have the private convention, and are named `planish.f64_add` and so on.
pub fn link(program: &mut Program, linked: &mut Linked, wanted: &[Routine]) -> Vec<FuncId> {
    let index = |routine: &Routine| SOURCES.iter().position(|source| source.name == routine.name());
    let add = |routine: &Routine| {
        let id = linked.add(program, index(routine).expect("each routine has a source"));
        program.pointers[id] = routine.pointers();
        id
    };
    wanted.iter().map(add).collect()
}

impl Linked {
    fn add(&mut self, program: &mut Program, index: usize) -> FuncId {
        let source = &SOURCES[index];
        let id = *self.functions.entry(index).or_insert_with(|| {
            let name = format!("planish.{}", source.name);
            program.declarations.push(Declaration::private(name, source.params.clone(), source.results.clone()))
        });
        if program.bodies[id].is_none() {
            let body = translate(source, &SOURCES, None, &mut |callee| self.add(program, callee));
            program.bodies[id] = Some(body);
        }
        id
    }
}
