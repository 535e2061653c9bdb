//! What the runtime that the front end generates promises to the optimizer and the back ends.

use crate::{Access, Builder, DataId, FuncId, Function, Op, Space, SparseMemory, Type, Value};

/// A part of the instance's state, at a fixed offset from [`Op::Context`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub offset: i32,
    pub ty: Type,
}

impl Field {
    pub fn new(offset: i32, ty: Type) -> Field {
        Field { offset, ty }
    }

    pub fn access(self) -> Access {
        Access::whole(Space::Field, self.ty, self.offset)
    }

    /// For a field that never changes while a call runs.
    pub fn constant_access(self) -> Access {
        Access::whole(Space::Constant, self.ty, self.offset)
    }

    /// `pointer` is the type of the context.
    pub fn load(self, builder: &mut Builder, pointer: Type) -> Value {
        let context = builder.function.floating(Op::Context, pointer);
        builder.load(self.ty, self.access(), context)
    }

    pub fn store(self, builder: &mut Builder, pointer: Type, value: Value) {
        let context = builder.function.floating(Op::Context, pointer);
        builder.store(self.access(), context, value);
    }
}

#[derive(Clone, Debug)]
pub struct Runtime {
    pub traps: Traps,
    pub stack: NativeStack,
    pub guest_stack: Option<GuestStack>,
    pub memories: Memories,
    pub fuel: Option<Fuel>,
    pub suspension: Option<Suspension>,
    /// The first of the 8-byte fields that carry what a tail call cannot pass or return in registers. It is present if
    /// the program has tail calls. There are enough for the parameters, or the results, of any private signature.
    pub overflow: Option<Field>,
    /// The first of the words that carry shared function references instead, which the isolation check follows.
    pub funcref_overflow: Option<Field>,
}

#[derive(Clone, Copy, Debug)]
pub struct Traps {
    pub exit: TrapExit,
    /// If present, every trap jumps to this private function with its code. The function restores the state that the
    /// host expects, and then raises the code again to take [`Traps::exit`].
    pub cleanup: Option<FuncId>,
    /// If present, every other function traps by calling this private one with the code, so that its return address
    /// says where the trap happened.
    pub recorder: Option<FuncId>,
}

/// How a trap ends the call from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrapExit {
    /// It returns from the innermost catching function. The back end records that function's frame in the field.
    Unwind { frame: Field },
    /// It calls the C function `handler` with the code. The handler does not return. `frame` records the innermost
    /// entry's frame, if the back end needs that to restore the host's registers.
    Call { handler: FuncId, frame: Option<Field> },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NativeStack {
    /// The bytes that recursion may use.
    pub budget: u32,
    /// Holds the lowest stack pointer that recursion may reach. It is present if the program can recurse or be
    /// re-entered.
    pub limit: Option<Field>,
    /// Whether code that the program calls can call back into it.
    pub is_reentrant: bool,
    /// A table of two i32s for the back end to fill in: the most stack that a call takes beyond the budget, and the
    /// most that it takes before its first [`Op::StackCheck`].
    pub figures: Option<DataId>,
}

/// Describes the global that is the guest's stack pointer, if a trap restores it to its value at the entry.
#[derive(Clone, Copy, Debug)]
pub struct GuestStack {
    /// Holds the global's value at the innermost entry. Only [`Traps::cleanup`] acts on it.
    pub at_entry: Field,
    pub private: Option<PrivateStackPointer>,
}

/// A guest's stack pointer that is an i32 which the host cannot write.
#[derive(Clone, Copy, Debug)]
pub struct PrivateStackPointer {
    pub field: Field,
    pub first: i32,
    /// The function that stores `first`. The only other runtime function that writes the field is [`Traps::cleanup`].
    pub initializer: Option<FuncId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Memories {
    /// If present, this holds the address of memory 0, and is read as [`Space::Constant`]. An access past that memory's
    /// size and within [`Memories::GUARDED_BYTES`] of its start faults, with the trap of a failed [`Op::Bounds`].
    pub guarded: Option<Field>,
    /// Whether a memory may be larger than 4 GiB.
    pub may_be_large: bool,
    /// What the front end has taken off each address in memory 0. This only guides the choice of code.
    pub first_address: u32,
    /// Present while the program may have accesses to [`Space::Sparse`].
    pub sparse: Option<SparseMemory>,
    pub sole: Option<SoleMemory>,
}

/// A program's only memory, if it starts at the context, and every access to it is checked.
#[derive(Clone, Copy, Debug)]
pub struct SoleMemory {
    /// The fewest and the most bytes that it ever has.
    pub least: u32,
    pub capacity: u32,
    /// Holds its size, if those differ.
    pub size: Option<Field>,
}

impl Memories {
    /// Covers any 32-bit address plus any 32-bit offset plus the widest access, in whole pages.
    pub const GUARDED_BYTES: u64 = (8 << 30) + (64 << 10);

    /// An address as a pointer plus an offset, where the pointer by itself is likely to be a valid address too.
    pub fn as_field(&self, function: &Function, address: Value) -> Option<(Value, u16)> {
        let split = |sum: Value| match (function.op(sum), function.args(sum)) {
            (Op::Add, &[term, constant]) => Some((term, function.as_constant(constant)?)),
            _ => None,
        };
        let (pointer, offset) = split(address)?;
        // Any other large constant may be the address of an array, whose index may be negative.
        let is_rebased = split(pointer).is_some_and(|it| it.1 == u64::from(self.first_address.wrapping_neg()));
        (offset < if is_rebased { 4096 } else { 256 }).then_some((pointer, offset as u16))
    }
}

/// The fuel that [`Op::Charge`] consumes.
#[derive(Clone, Copy, Debug)]
pub struct Fuel {
    /// The i32 that a charge counts down. Only C functions, and the host, load it.
    pub slice: Field,
    pub counter: FuelCounter,
    /// The private function that a charge calls when the slice goes negative. It refills the slice, and returns a trap
    /// code or 0.
    pub refill: FuncId,
}

/// Where the slice of fuel is while the instance's own code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FuelCounter {
    /// In its field. The optimizer expands each charge.
    Field,
    /// In a register. The back end lowers each charge, and stores the register wherever control passes to C.
    Register,
}

/// How a call is suspended: its native frames are copied into the instance, and later back onto whichever stack resumes it.
/// So no address of a frame may be live across a call, and a catching function may only return after its one call that
/// may be suspended.
#[derive(Clone, Debug)]
pub struct Suspension {
    /// The one caller of `capture`. It saves every register that its own callers may rely on.
    pub suspend: FuncId,
    /// `() -> word`: copies the frames below the innermost catching function's, and returns 1. It keeps no register but the
    /// context. The back end writes it.
    pub capture: FuncId,
    /// `()`: puts those frames below the innermost catching function's, and returns 0 from `capture` again. It returns at
    /// once if there are none. The back end writes it too.
    pub restore: FuncId,
    /// The functions that do the work of entries.
    pub entry_bodies: Vec<FuncId>,
    /// The fields that the host may change while a call waits for fuel. It may change memories and tables too.
    pub shared_fields: Vec<Field>,
}

impl Suspension {
    /// The offsets from the context of the three words that `capture` and `restore` use: the field of [`TrapExit::Unwind`],
    /// the length of the saved frames, and their address.
    pub fn fields(word: Type) -> [i32; 3] {
        [-1, -2, -3].map(|index| index * word.bytes() as i32)
    }
}

impl Runtime {
    /// Whether this is [`Suspension::suspend`].
    pub fn saves_all_registers(&self, function: FuncId) -> bool {
        self.suspension.as_ref().is_some_and(|it| it.suspend == function)
    }

    /// A minimal runtime, in which a trap unwinds to the frame recorded in `frame`.
    pub fn new(frame: Field) -> Runtime {
        Runtime {
            traps: Traps { exit: TrapExit::Unwind { frame }, cleanup: None, recorder: None },
            stack: NativeStack::default(),
            guest_stack: None,
            memories: Memories::default(),
            fuel: None,
            suspension: None,
            overflow: None,
            funcref_overflow: None,
        }
    }

    /// The fuel, if its slice is kept in `counter`.
    pub fn fuel_in(&self, counter: FuelCounter) -> Option<Fuel> {
        self.fuel.filter(|fuel| fuel.counter == counter)
    }

    /// The runtime functions that any function may call with no explicit call instruction.
    pub fn implicit_callees(&self) -> impl Iterator<Item = FuncId> + use<> {
        let Traps { exit, cleanup, recorder } = self.traps;
        let handler = if let TrapExit::Call { handler, .. } = exit { Some(handler) } else { None };
        let sparse = self.memories.sparse.into_iter().flat_map(|memory| memory.routines);
        [handler, cleanup, recorder, self.fuel.map(|fuel| fuel.refill)].into_iter().flatten().chain(sparse)
    }
}

impl TrapExit {
    /// The field for the innermost entry's frame.
    pub fn frame(self) -> Option<Field> {
        match self {
            TrapExit::Unwind { frame } => Some(frame),
            TrapExit::Call { frame, .. } => frame,
        }
    }
}
