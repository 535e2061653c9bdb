//! Why code is refused.

use core::fmt;

use crate::{Reason, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Malformed,
    /// Says nothing of the code: more of this may do.
    Workspace(Store),
    TooLong,
    Instruction,
    Relocation,
    Unproved(Reason),
    WildAccess,
    ReadOnly,
    Frame,
    WildJump,
    Call,
    Context,
    Register(u8),
    Return,
    Trap,
    Field,
    Limit,
    StackBound,
    Join,
    Uncharged,
    Contract,
    Suspension,
    Misaligned,
    Leak,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Fault::Malformed => "the certificate is malformed",
            Fault::Workspace(_) => "the checker has too little memory",
            Fault::TooLong => "the certificate asks for too much work",
            Fault::Instruction => "the instruction is not allowed",
            Fault::Relocation => "the linker would change the instruction",
            Fault::Unproved(Reason::Access) => "the access may be out of bounds",
            Fault::Unproved(Reason::Index) => "the index may be past the end of its table",
            Fault::Unproved(Reason::Field) => "a field may be given a value that it must not hold",
            Fault::Unproved(Reason::Reference) => "a function reference may be forged",
            Fault::Unproved(Reason::Clause) => "an argument or a result may break its function's contract",
            Fault::Unproved(Reason::Stack) => "the native stack may pass its limit",
            Fault::Unproved(Reason::GuestStack) => "the guest's stack pointer may leave its range",
            Fault::Unproved(Reason::Claim) => "what the certificate claims after the jump may not hold",
            Fault::WildAccess => "the address is not in the instance, the frame, the constants or a buffer",
            Fault::ReadOnly => "the bytes may only be read",
            Fault::Frame => "the access or the stack pointer is outside the frame",
            Fault::Misaligned => "the stack may be misaligned for a C function",
            Fault::Leak => "the code may read what the host has left in a register or on the stack",
            Fault::WildJump => "the jump may go anywhere",
            Fault::Call => "the function may not call this one",
            Fault::Context => "the context may be forged",
            Fault::Register(number) => return write!(f, "the caller's register {number} may be changed"),
            Fault::Return => "the function may not return, or not in this state",
            Fault::Trap => "a trap here would have no frame to return to",
            Fault::Field => "the function may not use the field like this",
            Fault::Limit => "the stack limit may be lowered or lost",
            Fault::StackBound => "the native stack may exceed its bound",
            Fault::Join => "the jump does not arrive as the certificate says",
            Fault::Uncharged => "the loop may take no fuel",
            Fault::Contract => "the contracts, the tables or the layout do not fit the object",
            Fault::Suspension => "the code may rely on where its frame was before the call was suspended",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The offset in the code of the instruction that was being checked.
    pub offset: u32,
    pub fault: Fault,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "at {:#x}, {}", self.offset, self.fault)
    }
}

pub(crate) fn ensure(holds: bool, fault: Fault) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(fault) }
}
