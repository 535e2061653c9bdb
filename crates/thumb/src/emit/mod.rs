//! From instructions to an object's contents.
//!
//! Each function is assembled on its own:
//!
//! 1. `lower` encodes what does not depend on distances, and gathers `it` blocks.
//! 2. `relax` lengthens branches and loads until all reach. It runs again after each of the next two.
//! 3. `traps` lets branches to a trap's stub go by way of each other, so that few are wide.
//! 4. `pools` places the literals.
//! 5. `write` makes the bytes.
//!
//! Then `layout` gives functions and data their places, and `link` fills in the references between them.

mod body;
mod encode;
mod layout;
mod link;
mod listing;
mod lower;
mod pools;
mod print;
mod query;
mod relax;
mod traps;
mod write;

use std::collections::BTreeMap;

use planish_ir::{Block, FuncId, Program, Symbol, Trap};
use planish_mach::trace::{Origins, Trace};
use planish_object::Image;
use rayon::prelude::*;

use crate::Cpu;
use crate::inst::Inst;
use body::Body;
pub use encode::{EncodeError, Encoding, encode};
use layout::Layout;
pub use print::as_encoded;
pub use query::{size, supported};
use write::Written;

/// The most entries that a jump table may have.
pub const MAX_TABLE_ENTRIES: usize = 4096;

/// A function after allocation and frame layout. Control must not run off its end.
#[derive(Clone, Debug)]
pub struct Code {
    pub id: FuncId,
    pub insts: Vec<Inst>,
}

#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// In the order in which they are to lie.
    pub functions: Vec<Code>,
    /// Where [`crate::inst::Op::Trap`] goes: one of the functions, for each trap that occurs.
    pub trap_stubs: BTreeMap<Trap, FuncId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub optimize_for_size: bool,
    /// Whether to make [`Output::listing`].
    pub listing: bool,
    /// Whether to make [`Output::traces`].
    pub traces: bool,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub image: Image,
    /// Source from which the GNU assembler makes the same code.
    pub listing: Option<String>,
    pub traces: Vec<Trace>,
}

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
    #[error("it refers to {0:?}, which has no code")]
    Undefined(String),
    #[error("it is imported or already has code")]
    Redefined,
    #[error("the code is too large for Thumb's branches, which reach 16 MiB")]
    OutOfReach,
    #[error("its alignment of {0} is not a power of two")]
    Alignment(u32),
    #[error("the data does not fit in 2 GiB")]
    DataTooLarge,
}

/// What every stage may read.
struct Context<'a> {
    unit: &'a Unit,
    origins: &'a Origins,
    program: &'a Program,
    cpu: &'a Cpu,
    options: Options,
}

impl Context<'_> {
    fn error(&self, function: FuncId, cause: Cause) -> Error {
        Error { symbol: self.program.declarations[function].name.clone(), cause }
    }

    /// Whether only the linker knows where a call of the function goes.
    fn needs_linker(&self, function: FuncId) -> bool {
        planish_mach::link::needs_linker(self.program, function)
    }
}

pub fn assemble(
    unit: &Unit,
    origins: &Origins,
    program: &Program,
    cpu: &Cpu,
    options: Options,
) -> Result<Output, Error> {
    let context = Context { unit, origins, program, cpu, options };
    let assemble = |code: &Code| {
        let body = arrange(code, &context)?;
        let traced = origins[code.id].as_ref().filter(|_| options.traces);
        let trace = traced.map(|origins| Trace::new(code.id, &code.insts, origins, &body.starts()));
        Ok((write::write(&body)?, options.listing.then_some(body), trace))
    };
    // Gathered first, so that which error is reported does not depend on the threads.
    let results: Vec<Result<_, Cause>> = unit.functions.par_iter().map(assemble).collect();
    let results = results.into_iter().zip(&unit.functions);
    let (functions, bodies, traces): (Vec<Written>, Vec<Option<Body>>, Vec<Option<Trace>>) = results
        .map(|(result, code)| result.map_err(|cause| context.error(code.id, cause)))
        .collect::<Result<_, _>>()?;
    let layout = Layout::new(&functions, &context)?;
    let image = link::link(&functions, &layout, &context)?;
    let bodies: Vec<Body> = bodies.into_iter().flatten().collect();
    let listing = options.listing.then(|| listing::listing(&bodies, &layout, &context));
    let placed = |trace: Trace| {
        let at = &layout.placements[layout.placement_of[&Symbol::Func(trace.id)]];
        Trace { offset: at.offset, size: at.size, ..trace }
    };
    Ok(Output { image, listing, traces: traces.into_iter().flatten().map(placed).collect() })
}

/// Settles the form and the place of everything in a function.
fn arrange(code: &Code, context: &Context) -> Result<Body, Cause> {
    let for_size = context.options.optimize_for_size;
    let mut body = lower::lower(code, context)?;
    traps::chain(&mut body);
    relax::relax(&mut body);
    if traps::share(&mut body, for_size) {
        relax::relax(&mut body);
    }
    Ok(pools::place(body, for_size))
}
