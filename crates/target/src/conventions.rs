//! As much of the calling conventions as matters before instruction selection.

/// The back end passes only scalars, so the front end must know where C would put a `planish_v128`.
#[derive(Clone, Copy, Debug)]
pub struct CConvention {
    /// How many integer registers take arguments. A pair of words starts at an even one.
    pub integer_registers: u32,
    /// Whether floats are passed in registers of their own.
    pub hard_float: bool,
    pub structs: StructPassing,
}

/// How a structure of 16 bytes is passed by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StructPassing {
    /// In the integer registers that are left, and the rest on the stack. Once floats have filled this many words of
    /// their own registers and gone on to the stack, it is as [`StructPassing::WholeOrStack`].
    Split { float_words: u32 },
    /// In integer registers if all of it fits. Otherwise it goes on the stack, and so do all later integers unless the
    /// next one `backfills` the register that was left.
    WholeOrStack { backfills: bool },
    /// As a pointer to a copy.
    ByReference,
}

/// What the private convention is sure to pass in registers, each way. A tail call passes the rest through fields.
#[derive(Clone, Copy, Debug)]
pub struct PrivateConvention {
    pub words: u32,
    pub floats: u32,
}
