//! From instructions to an object's contents.
//!
//! Each function is assembled on its own:
//!
//! 1. `lower` encodes what does not depend on distances, and gathers `it` blocks.
//! 2. `relax` lengthens branches and loads until all reach. It runs again after each of the next two.
//! 3. `traps` lets branches to a trap's stub go by way of each other, so that few are wide. On Thumb-1, `hops` does
//!    the like for other branches.
//! 4. `pools` places the literals.
//! 5. `write` makes the bytes.
//!
//! Then `veneers` sees that branches between functions reach, and the shared linker joins the functions and the data.

mod body;
mod dialect;
mod encode;
mod hops;
mod listing;
mod lower;
mod pools;
mod print;
mod query;
mod relax;
mod traps;
mod veneers;
mod write;

use planish_ir::{Block, FuncId, Program, Trap};
use planish_mach::link::{self, Assembled, LinkError};
use planish_mach::trace::Trace;
use planish_mach::{Assembly, Options, Output, Routine};
use planish_object::ElfMachine;
use rayon::prelude::*;

use crate::Cpu;
use crate::inst::Inst;
use body::Body;
use dialect::Dialect;
pub use encode::{EncodeError, Encoding, encode};
pub use print::as_encoded;
pub use query::{size, supported};
pub use write::fill;

/// The most entries that a jump table may have.
pub const MAX_TABLE_ENTRIES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot assemble {symbol:?}: {cause}")]
pub struct Error {
    /// The name of the function or data.
    pub symbol: String,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("`{inst}`: {error}")]
    Encoding { inst: String, error: EncodeError },
    #[error("{cpu} has no `{inst}`")]
    Unsupported { inst: String, cpu: &'static str },
    #[error("label {0} is not defined exactly once")]
    Label(Block),
    #[error("a jump table has {0} entries, but must have from 1 to {MAX_TABLE_ENTRIES}")]
    TableSize(usize),
    #[error("the trap {} has no stub", .0.name())]
    NoStub(Trap),
    #[error("the code is too large for Thumb's branches, which reach 16 MiB")]
    OutOfReach,
    #[error(transparent)]
    Link(LinkError),
}

/// What every stage may read.
struct Context<'a> {
    assembly: &'a Assembly<Inst>,
    program: &'a Program,
    cpu: &'a Cpu,
    options: Options,
}

impl Context<'_> {
    /// Whether only the linker knows where a call of the function goes.
    fn needs_linker(&self, function: FuncId) -> bool {
        link::needs_linker(self.program, function)
    }
}

/// Adds to `program` the declarations of any veneers. Control must not run off the end of a function.
pub fn assemble(
    assembly: &Assembly<Inst>,
    program: &mut Program,
    cpu: &Cpu,
    options: Options,
) -> Result<Output, Error> {
    let context = Context { assembly, program, cpu, options };
    let assemble = |(id, insts): &Routine<Inst>| {
        let body = arrange(*id, insts, &context)?;
        let traced = assembly.origins[*id].as_ref().filter(|_| options.traces);
        let trace = traced.map(|origins| Trace::new(*id, insts, origins, &body.starts()));
        Ok((Assembled { trace, ..write::write(*id, &body)? }, options.listing.then_some(body)))
    };
    // Gathered first, so that which error is reported does not depend on the threads.
    let results: Vec<Result<_, Cause>> = assembly.functions.par_iter().map(assemble).collect();
    let named = |&(id, _): &Routine<Inst>, cause| Error { symbol: program.declarations[id].name.clone(), cause };
    let results = results.into_iter().zip(&assembly.functions);
    let (functions, bodies): (Vec<Assembled>, Vec<Option<Body>>) =
        results.map(|(result, code)| result.map_err(|cause| named(code, cause))).collect::<Result<_, _>>()?;

    let (functions, items) = veneers::add(program, functions);
    let (image, layout) = link::link(
        program,
        ElfMachine::Arm(cpu.arm_target()),
        &write::style(Dialect::of(cpu.architecture)),
        &functions,
    )
    .map_err(|error| Error {
        symbol: error.function,
        cause: if error.cause == LinkError::OutOfReach { Cause::OutOfReach } else { Cause::Link(error.cause) },
    })?;
    let bodies: Vec<Body> = bodies.into_iter().flatten().collect();
    let context = Context { assembly, program, cpu, options };
    let listing = options.listing.then(|| listing::listing(&bodies, &items, &layout, &context));
    Ok(Output { image, listing, places: layout.places(), traces: layout.traces(functions) })
}

/// Decides the encoding and the position of everything in a function.
fn arrange(id: FuncId, insts: &[Inst], context: &Context) -> Result<Body, Cause> {
    let for_size = context.options.of(context.program, id).for_size;
    let mut body = lower::lower(insts, context)?;
    traps::chain(&mut body);
    relax::relax(&mut body);
    if traps::share(&mut body, for_size) {
        relax::relax(&mut body);
    }
    if body.dialect.is_thumb1() && hops::add(&mut body) {
        relax::relax(&mut body);
    }
    if body.dialect.is_thumb1() && traps::shorten_jumps(&mut body) {
        relax::relax(&mut body);
    }
    Ok(pools::place(body, for_size))
}
