//! As much of the calling conventions as matters before instruction selection.

/// The back end passes only scalars, so the front end must know where C would put a `planish_v128`.
#[derive(Clone, Copy, Debug)]
pub struct CConvention {
    /// How many integer registers take arguments.
    pub integer_registers: u32,
    /// Whether a pair of words starts at an even register.
    pub aligns_pairs: bool,
    /// Whether floats are passed in registers of their own.
    pub hard_float: bool,
    pub structs: StructPassing,
}

/// How a structure of 16 bytes is passed by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StructPassing {
    /// The structure fills the remaining integer registers, and its tail goes on the stack. Once float arguments exceed
    /// `float_words` words and so use the stack, [`StructPassing::WholeOrStack`] applies instead.
    Split { float_words: u32 },
    /// In integer registers if the whole structure fits, and otherwise on the stack. Later integer arguments then go on
    /// the stack too, except that with `backfills` the next one takes the unused register.
    WholeOrStack { backfills: bool },
    /// As a pointer to a copy.
    ByReference,
}

/// How many words and floats the private convention always passes in registers, as arguments and as results. A tail
/// call passes the rest through fields of the instance.
#[derive(Clone, Copy, Debug)]
pub struct PrivateConvention {
    pub words: u32,
    pub floats: u32,
}
