//! What a back end tells the isolation check of the code that it has made.

use cranelift_entity::SecondaryMap;
use planish_ir::FuncId;

/// Registers are numbered as in the lifter, and a set of them is a mask.
#[derive(Default)]
pub struct Outline {
    /// For each function that has a body or is imported, and for each of the `stubs`.
    pub calls: SecondaryMap<FuncId, Calling>,
    /// The functions that raise a trap. The back end has written them.
    pub stubs: Vec<FuncId>,
    /// The function through which charges refill the fuel, if the back end has written one.
    pub refill: Option<FuncId>,
    /// The routine that returns from the innermost catching function, if traps do so, and which functions catch.
    pub unwinds_by: Option<FuncId>,
    pub catches: SecondaryMap<FuncId, bool>,
    /// Where a catching function's frame has the host's platform register, if code changes that.
    pub platform_slot: Option<u32>,
    /// The registers that no code writes.
    pub unchanged: u32,
    /// What any function may push below its frame.
    pub allowance: u32,
}

#[derive(Clone, Default)]
pub struct Calling {
    pub clobbers: u32,
    pub stack_arguments: u32,
    pub frame: u32,
    pub needs_context: bool,
    /// Where each word of each integer lies, as in a certificate's clause.
    pub params: Vec<Vec<u32>>,
    pub results: Vec<Vec<u32>>,
}
