//! The reasons for which generated code stops.

/// Why a call stopped. The numbers are the `PLANISH_TRAP_*` codes of the C interface, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Trap {
    Unreachable = 1,
    MemoryOutOfBounds = 2,
    TableOutOfBounds = 3,
    NullElement = 4,
    SignatureMismatch = 5,
    DivideByZero = 6,
    IntegerOverflow = 7,
    InvalidConversion = 8,
    StackExhausted = 9,
    Unlinkable = 10,
    OutOfMemory = 11,
    UnsupportedCpu = 12,
    OutOfFuel = 13,
    Stopped = 14,
    Exit = 15,
    /// An import has said "not yet". With this code, or [`Trap::OutOfFuel`], a call may wait to be resumed.
    Suspended = 16,
    Busy = 17,
    NotSuspended = 18,
    CannotSuspend = 19,
    NullReference = 20,
    /// An exception has left the instance. An import returns this code to throw one.
    Exception = 21,
    NullException = 22,
    TooManyExnrefs = 23,
    ForeignException = 24,
}

impl Trap {
    pub const ALL: [Trap; 24] = [
        Trap::Unreachable,
        Trap::MemoryOutOfBounds,
        Trap::TableOutOfBounds,
        Trap::NullElement,
        Trap::SignatureMismatch,
        Trap::DivideByZero,
        Trap::IntegerOverflow,
        Trap::InvalidConversion,
        Trap::StackExhausted,
        Trap::Unlinkable,
        Trap::OutOfMemory,
        Trap::UnsupportedCpu,
        Trap::OutOfFuel,
        Trap::Stopped,
        Trap::Exit,
        Trap::Suspended,
        Trap::Busy,
        Trap::NotSuspended,
        Trap::CannotSuspend,
        Trap::NullReference,
        Trap::Exception,
        Trap::NullException,
        Trap::TooManyExnrefs,
        Trap::ForeignException,
    ];

    /// The first code that belongs to the host.
    pub const FIRST_HOST_CODE: u32 = 256;

    pub fn code(self) -> u32 {
        self as u32
    }

    pub fn from_code(code: u32) -> Option<Trap> {
        Trap::ALL.into_iter().find(|trap| trap.code() == code)
    }

    /// The name in the IR's text form and, in capitals, in the C header.
    pub fn name(self) -> &'static str {
        match self {
            Trap::Unreachable => "unreachable",
            Trap::MemoryOutOfBounds => "memory_out_of_bounds",
            Trap::TableOutOfBounds => "table_out_of_bounds",
            Trap::NullElement => "null_element",
            Trap::SignatureMismatch => "signature_mismatch",
            Trap::DivideByZero => "divide_by_zero",
            Trap::IntegerOverflow => "integer_overflow",
            Trap::InvalidConversion => "invalid_conversion",
            Trap::StackExhausted => "stack_exhausted",
            Trap::Unlinkable => "unlinkable",
            Trap::OutOfMemory => "out_of_memory",
            Trap::UnsupportedCpu => "unsupported_cpu",
            Trap::OutOfFuel => "out_of_fuel",
            Trap::Stopped => "stopped",
            Trap::Exit => "exit",
            Trap::Suspended => "suspended",
            Trap::Busy => "busy",
            Trap::NotSuspended => "not_suspended",
            Trap::CannotSuspend => "cannot_suspend",
            Trap::NullReference => "null_reference",
            Trap::Exception => "exception",
            Trap::NullException => "null_exception",
            Trap::TooManyExnrefs => "too_many_exnrefs",
            Trap::ForeignException => "foreign_exception",
        }
    }

    /// What users read, in the terms of the WebAssembly specification's tests.
    pub fn message(self) -> &'static str {
        match self {
            Trap::Unreachable => "unreachable",
            Trap::MemoryOutOfBounds => "out of bounds memory access",
            Trap::TableOutOfBounds => "out of bounds table access",
            Trap::NullElement => "uninitialized element",
            Trap::SignatureMismatch => "indirect call type mismatch",
            Trap::DivideByZero => "integer divide by zero",
            Trap::IntegerOverflow => "integer overflow",
            Trap::InvalidConversion => "invalid conversion to integer",
            Trap::StackExhausted => "call stack exhausted",
            Trap::Unlinkable => "missing or incompatible import",
            Trap::OutOfMemory => "out of memory",
            Trap::UnsupportedCpu => "unsupported processor",
            Trap::OutOfFuel => "out of fuel",
            Trap::Stopped => "stopped by the host",
            Trap::Exit => "the guest exited",
            Trap::Suspended => "the call is suspended",
            Trap::Busy => "another call is suspended",
            Trap::NotSuspended => "no call is suspended",
            Trap::CannotSuspend => "a nested call cannot be suspended",
            Trap::NullReference => "null reference",
            Trap::Exception => "uncaught exception",
            Trap::NullException => "null exception reference",
            Trap::TooManyExnrefs => "too many exception references",
            Trap::ForeignException => "this exception cannot enter the instance",
        }
    }
}
