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

use planish_ir::Program;
use planish_mach::link::{Assembled, Notes, Style};
use planish_mach::trace::Trace;
use planish_mach::{Assembly, Error, Options, Output, each_function, link};
use planish_object::ElfMachine;

use crate::inst::Inst;
use body::Body;
pub use encode::{EncodeError, encode};

/// Four zeros are an undefined instruction.
const STYLE: Style = Style::position_independent(&[0]);

pub fn assemble(program: &Program, assembly: Assembly<Inst>, options: Options) -> Result<Output, Error> {
    let Assembly { functions, ref origins, trap_stubs: ref stubs } = assembly;
    let assembled = each_function(program, functions, |id, insts| {
        let traced = origins[id].as_ref().filter(|_| options.traces).map(|origins| (insts.clone(), origins));
        let mut body = Body::new(insts, stubs)?;
        let trace = traced.map(|(insts, origins)| Trace::new(id, &insts, origins, &body.starts()));
        Ok((
            Assembled { trace, ..write::bytes(id, &body, if options.of(program, id).for_size { 4 } else { 16 })? },
            options.listing.then_some(body),
        ))
    })?;
    let (functions, bodies): (Vec<_>, Vec<_>) = assembled.into_iter().map(|(_, both)| both).unzip();
    let (image, layout) = link::link(program, ElfMachine::Aarch64, &STYLE, &functions)?;
    let listing = bodies.into_iter().collect::<Option<Vec<Body>>>().filter(|_| options.listing).map(|bodies| {
        link::listing(program, &STYLE, &layout, "\t.arch armv8-a\n", |at, names, f| {
            write::text(&bodies[at], at, names, Notes::new(program, functions[at].id, origins, "//"), f)
        })
    });
    Ok(Output { image, listing, places: layout.places(), traces: layout.traces(functions) })
}
