//! The terms in which back ends describe frames and calls.

use planish_ir::FuncId;

use crate::{Reg, RegSet};

/// A part of the stack frame, whose place is known only after allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Area {
    /// Arguments and results of the calls that this function makes.
    Outgoing,
    Spills,
    /// The IR's frame.
    Locals,
    /// The caller's outgoing area.
    Incoming,
}

/// Where a value is passed, if one register can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Reg(Reg),
    /// An offset from the caller's stack pointer.
    Stack(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Direct(FuncId),
    Indirect(Reg),
}

/// What a call, an entry or a return does with registers. It adds nothing to the encoding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linkage {
    /// Each value, and the register that must hold it.
    pub uses: Vec<(Reg, Reg)>,
    pub defs: Vec<(Reg, Reg)>,
    pub clobbers: RegSet,
}
