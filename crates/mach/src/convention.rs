//! The types with which back ends describe frames and calling conventions.

use planish_ir::{FuncId, Signature, Type};

use crate::{Reg, RegSet};

/// A part of the stack frame, whose offset is known only after register allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Area {
    /// Arguments and results of the calls that this function makes.
    Outgoing,
    Spills,
    /// The [`planish_ir::Function::frame_bytes`] that the IR addresses.
    Locals,
    /// The caller's outgoing area.
    Incoming,
}

/// Where a value is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Reg(Reg),
    /// A register for each word, the low one first.
    Pair(Reg, Reg),
    /// The low word in a register, and the high word at an offset from the caller's stack pointer.
    Split(Reg, u32),
    /// An offset from the caller's stack pointer.
    Stack(u32),
}

/// Where the values of one signature go. Results that fit in no register follow the arguments on the stack.
#[derive(Clone, Debug)]
pub struct CallLayout {
    pub params: Vec<Location>,
    pub results: Vec<Location>,
    pub stack_bytes: u32,
    /// The registers that a call may clobber.
    pub clobbers: RegSet,
}

/// A target's calling conventions: C's, and the private one.
pub trait Abi {
    /// Holds the target of an indirect call.
    const CALL_TARGET: Reg;
    /// Holds the target of an indirect tail call. No epilogue may write it.
    const TAIL_CALL_TARGET: Reg;
    /// Holds the return address on entry, or `None` if the return address is on the stack.
    const RETURN_ADDRESS: Option<Reg>;
    /// C's return register for an i32, in which the exit routines also take a trap's code.
    const TRAP_CODE: Reg;

    fn layout(&self, signature: &Signature) -> CallLayout;
}

/// Assigns locations to single-register values: integers take the next of `ints`, other types the next of `floats`, and
/// values left without a register take the stack offset that `on_stack` returns.
pub fn place_in_order(
    types: &[Type],
    mut ints: impl Iterator<Item = Reg>,
    mut floats: impl Iterator<Item = Reg>,
    mut on_stack: impl FnMut(Type) -> u32,
) -> Vec<Location> {
    let place = |&ty: &Type| {
        let reg = if ty.is_int() { ints.next() } else { floats.next() };
        reg.map_or_else(|| Location::Stack(on_stack(ty)), Location::Reg)
    };
    types.iter().map(place).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Direct(FuncId),
    Indirect(Reg),
}

/// A value, or a part of one, that must be in a certain register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub value: Reg,
    pub at: Reg,
    /// The type of the whole value, even if this binding is for one word of a pair.
    pub ty: Type,
}

/// The register constraints of a call, an entry or a return. They do not affect the encoding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallOperands {
    pub uses: Vec<Binding>,
    pub defs: Vec<Binding>,
    pub clobbers: RegSet,
    /// Whether a result is a [`planish_ir::Pointee::Readable`].
    pub gives_pointer: bool,
}

impl CallOperands {
    /// Drops the bindings after allocation, so that calls that differ only in them compare equal.
    pub fn forget_bindings(&mut self) {
        (self.uses, self.defs) = (Vec::new(), Vec::new());
    }
}
