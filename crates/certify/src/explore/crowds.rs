//! What is kept of a frame that is too large to follow.

use planish_check::isa::Isa;
use planish_check::{Content, Definition, State, Symbol, Terms};

use crate::graph::Recorder;

/// Where more locations than this change, and more than so many on all edges together, most words of the frame are
/// forgotten. Following them would take quadratic time.
pub const MAX_FOLLOWED: u32 = 512;
pub const MAX_CELLS: usize = 1 << 16;

/// Whether what has this symbol could not be checked again once it was forgotten: an address, a size, a reference, or
/// something that the function must put back.
pub fn is_precious_symbol<I: Isa>(symbol: Symbol, definition: Definition<I::Word>) -> bool {
    symbol < State::<I, Recorder<I::Word>>::INSTANCE.terms / 2
        || definition.is_base()
        || matches!(definition, Definition::Size { .. } | Definition::Reference)
}

#[inline]
pub fn is_precious<I: Isa>(terms: &Terms<I::Word>, content: Content<I::Word>) -> bool {
    let is_precious = |symbol| is_precious_symbol::<I>(symbol, terms.definition(symbol));
    match content.value() {
        value if value.as_constant().is_some() => false,
        value if let Some(symbol) = value.as_symbol() => is_precious(symbol),
        value => terms.form(value).terms().iter().any(|it| is_precious(it.symbol)),
    }
}
