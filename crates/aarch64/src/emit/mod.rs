//! From instructions to an object's contents.
//!
//! Each function is assembled on its own: `body` turns it into words, `write` makes bytes or text of those, and the
//! shared linker joins the functions and the data.

mod body;
pub mod encode;
mod encode_neon;
mod print;
mod print_neon;
mod write;

use std::collections::BTreeMap;

use planish_ir::{FuncId, Program, Trap};
use planish_mach::link::{Assembled, Notes, Style};
use planish_mach::trace::{Origins, Trace};
use planish_mach::{Options, each_function, link};
use planish_object::{Image, Machine};

use crate::inst::Inst;
use crate::{Cause, Error};
use body::Body;
pub use encode::{EncodeError, encode};

/// Four zeros are an undefined instruction.
const STYLE: Style = Style::position_independent(&[0]);

/// `stubs` has the function that [`Inst::Trap`] goes to, for each trap that occurs. Gives the listing and the
/// traces if asked to.
pub fn assemble(
    program: &Program,
    functions: Vec<(FuncId, Vec<Inst>)>,
    origins: &Origins,
    stubs: &BTreeMap<Trap, FuncId>,
    options: Options,
) -> Result<(Image, Option<String>, Vec<Trace>), Error> {
    let assembled = each_function(program, functions, |id, insts| {
        let traced = origins[id].as_ref().filter(|_| options.traces).map(|origins| (insts.clone(), origins));
        let mut body = Body::new(insts, stubs)?;
        let trace = traced.map(|(insts, origins)| Trace::new(id, &insts, origins, &body.starts()));
        Ok((
            Assembled { trace, ..write::bytes(id, &body, if options.for_size { 4 } else { 16 })? },
            options.listing.then_some(body),
        ))
    })?;
    let (functions, bodies): (Vec<_>, Vec<_>) = assembled.into_iter().map(|(_, both)| both).unzip();
    let (image, layout) = link::link(program, Machine::Aarch64, &STYLE, &functions)
        .map_err(|error| Error { function: error.function, cause: Cause::Link(error.cause) })?;
    let listing = bodies.into_iter().collect::<Option<Vec<Body>>>().filter(|_| options.listing).map(|bodies| {
        link::listing(program, &STYLE, &layout, "\t.arch armv8-a\n", |at, names, f| {
            write::text(&bodies[at], at, names, Notes::new(program, functions[at].id, origins, "//"), f)
        })
    });
    Ok((image, listing, layout.traces(functions)))
}
