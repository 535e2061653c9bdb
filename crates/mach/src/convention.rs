//! The terms in which back ends describe frames and calls.

use planish_ir::{FuncId, Signature, Type};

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

/// Where a value is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Reg(Reg),
    /// A register for each word, the low one first.
    Pair(Reg, Reg),
    /// An offset from the caller's stack pointer.
    Stack(u32),
}

/// Where the values of one signature go. Results that fit in no register follow the arguments on the stack.
#[derive(Clone, Debug)]
pub struct CallLayout {
    pub params: Vec<Location>,
    pub results: Vec<Location>,
    pub stack_bytes: u32,
    /// What a call may destroy.
    pub clobbers: RegSet,
}

/// A target's calling conventions: C's, and the private one.
pub trait Abi {
    /// Holds the target of an indirect call.
    const CALL_TARGET: Reg;
    /// The same for a tail call. No epilogue touches it.
    const TAIL_CALL_TARGET: Reg;
    /// Holds the return address at a function's entry, unless that is on the stack.
    const RETURN_ADDRESS: Option<Reg>;
    /// Where C returns an i32, and so where the exits take a trap's code.
    const TRAP_CODE: Reg;

    fn layout(&self, signature: &Signature) -> CallLayout;
}

/// Places values of one register each: integers in the next of `ints`, others in the next of `floats`, and the rest where
/// `on_stack` says.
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
    /// That of the whole value.
    pub ty: Type,
}

/// What a call, an entry or a return does with registers. It adds nothing to the encoding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallOperands {
    pub uses: Vec<Binding>,
    pub defs: Vec<Binding>,
    pub clobbers: RegSet,
}

impl CallOperands {
    /// For after allocation, when calls that differ only in their bindings are the same code.
    pub fn forget_bindings(&mut self) {
        (self.uses, self.defs) = (Vec::new(), Vec::new());
    }
}
