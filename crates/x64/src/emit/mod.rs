//! From finished instructions to bytes and to text.

mod assemble;
mod encode;
pub(crate) mod format;
mod listing;
mod print;
mod vector;

use std::collections::BTreeMap;

use planish_ir::{FuncId, Landmark, Symbol, Trap};
use planish_mach::link;

use crate::inst::Target;
pub use assemble::assemble;
pub use encode::encode;
pub use format::{EncodeError, Encoded, Field};
pub(crate) use listing::listing;

/// `int3`, which lies between functions.
const PADDING: u8 = 0xcc;
pub(crate) const STYLE: link::Style = link::Style::position_independent(&[PADDING]);

/// The stub of each trap that the code refers to.
pub type TrapStubs = BTreeMap<Trap, FuncId>;

/// What the linker knows a target as, unless it lies in the function itself.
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
