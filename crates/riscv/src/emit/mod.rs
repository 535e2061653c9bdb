//! From instructions to an object's contents.
//!
//! 1. `body` turns each function into pieces, and places its cold stubs.
//! 2. `relax` lengthens the branches and calls of all functions together, until each reaches. For size, `veneers`
//!    then shortens many of them again.
//! 3. `write` makes bytes or text, and the shared linker joins the functions and the data.
//!
//! No relocation is marked for the linker to relax, so the bytes that are checked are the bytes that run.

mod body;
mod compress;
mod encode;
mod print;
mod relax;
pub(crate) mod veneers;
mod write;

use planish_ir::Program;
use planish_mach::link::{Assembled, Notes, Style};
use planish_mach::trace::Trace;
use planish_mach::{Assembly, Error, Options, Output, each_function, link};
use planish_object::{ElfMachine, RelocationKind};

use crate::Cpu;
use crate::inst::Inst;
use crate::millicode::Library;
use crate::op::Op;
use body::{Body, Context};
pub use compress::compress;
pub use encode::{EncodeError, encode};

/// The padding is `c.nop`, as an assembler's is.
const STYLE: Style = Style { padding: &[1, 0], code_bit: 0, may_be_shared: false, fill: RelocationKind::fill };

/// The bytes of an instruction's shortest encoding.
pub(crate) fn size(op: Op) -> u32 {
    if compress(op).is_some() { 2 } else { 4 }
}

pub(crate) fn assemble(
    program: &Program,
    assembly: Assembly<Inst>,
    cpu: Cpu,
    millicode: Library,
    options: Options,
) -> Result<Output, Error> {
    let Assembly { functions, ref origins, trap_stubs: ref stubs } = assembly;
    let positions = functions.iter().enumerate().map(|(position, &(id, _))| (id, Some(position as u32))).collect();
    let has_veneers = options.for_size && options.shares_code;
    let context = Context { program, stubs, millicode, has_veneers, positions };
    let borrowed = functions.iter().map(|(id, insts)| (*id, insts)).collect();
    let bodies = each_function(program, borrowed, |_, insts| Body::new(insts, &context))?;
    let suspension = Vec::from_iter(program.runtime.suspension.iter().flat_map(|it| [it.capture, it.restore]));
    let is_fixed = |id| millicode.has(id) || suspension.contains(&id);
    let mut bodies = Vec::from_iter(bodies.into_iter().map(|(id, body)| Body { is_fixed: is_fixed(id), ..body }));
    let (mut starts, mut veneers) = (relax::relax(&mut bodies, &[]), Vec::new());
    if has_veneers {
        veneers = veneers::add_veneers(&mut bodies, &starts);
        starts = relax::relax(&mut bodies, &veneers);
    }

    let numbered = functions.iter().enumerate().map(|(position, (id, insts))| (*id, (position, insts))).collect();
    let assembled = each_function(program, numbered, |id, (position, insts)| {
        let traced = origins[id].as_ref().filter(|_| options.traces);
        let trace = traced.map(|origins| Trace::new(id, insts, origins, &bodies[position].starts()));
        Ok(Assembled { trace, ..write::bytes(id, &bodies[position], position, &starts)? })
    })?;
    let assembled = Vec::from_iter(assembled.into_iter().map(|(_, function)| function));
    let target = cpu.elf_target();
    let (image, layout) = link::link(program, ElfMachine::Riscv(target), &STYLE, &assembled)?;
    let listing = options.listing.then(|| {
        let preamble = format!(
            "\t.attribute arch, \"{}\"\n\t.attribute stack_align, 16\n\t.option norelax\n",
            target.architecture()
        );
        let ids = Vec::from_iter(functions.iter().map(|&(id, _)| id));
        link::listing(program, &STYLE, &layout, &preamble, |at, names, f| {
            write::text(&bodies[at], at, &ids, &veneers, names, Notes::new(program, ids[at], origins, "#"), f)
        })
    });
    Ok(Output { image, listing, places: layout.places(), traces: layout.traces(assembled) })
}
