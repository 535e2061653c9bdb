//! From finished instructions to bytes and to text.

mod assemble;
mod encode;
pub(crate) mod format;
mod listing;
mod print;
mod vector;

use planish_ir::{Landmark, Program, Symbol, Trap};
pub use planish_mach::stubs::TrapStubs;
use planish_mach::{Assembly, Error, Options, Output, each_function, link};
use planish_object::ElfMachine;

use crate::inst::{Inst, Target};
pub use assemble::assemble;
pub use encode::encode;
pub use format::{EncodeError, Encoded, Field};

/// `int3`, which lies between functions.
const PADDING: u8 = 0xcc;
const STYLE: link::Style = link::Style::position_independent(&[PADDING]);

const FUNCTION_ALIGNMENT: u32 = 16;

pub(crate) fn assemble_all(program: &Program, assembly: &Assembly<Inst>, options: Options) -> Result<Output, Error> {
    let Assembly { functions, origins, trap_stubs } = assembly;
    let align = |id| if options.of(program, id).for_size { 1 } else { FUNCTION_ALIGNMENT };
    let assembled = each_function(program, functions.iter().map(|(id, insts)| (*id, insts)).collect(), |id, insts| {
        assemble(id, insts, origins[id].as_deref().filter(|_| options.traces), trap_stubs, align(id))
    })?;
    let assembled: Vec<_> = assembled.into_iter().map(|(_, function)| function).collect();
    let (image, layout) = link::link(program, ElfMachine::X86_64, &STYLE, &assembled)?;
    let listing = options.listing.then(|| listing::listing(program, &layout, functions, origins, trap_stubs));
    Ok(Output { image, listing, places: layout.places(), traces: layout.traces(assembled) })
}

/// The linker's name for a target, or `None` if the target is inside the function.
fn outside(target: Target, stubs: &TrapStubs) -> Option<link::Target> {
    let stub = |trap| link::Target::Symbol(Symbol::Func(stubs[&trap]));
    Some(match target {
        Target::Symbol(symbol) => link::Target::Symbol(symbol),
        Target::Trap(trap) => stub(trap),
        Target::Landmark(Landmark::OutOfBoundsStub) => stub(Trap::MemoryOutOfBounds),
        Target::Landmark(Landmark::CodeStart) => link::Target::CodeStart,
        Target::Landmark(Landmark::CodeEnd) => link::Target::CodeEnd,
        Target::Block(_) | Target::Literal(_) | Target::Vector(_) | Target::Table(_) => return None,
    })
}
