//! A whole program: its functions, its data and how it leaves on a trap.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use crate::{Function, Op, Progress, SourceFunctions, Type};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(u32);
entity_impl!(FuncId, "f");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DataId(u32);
entity_impl!(DataId, "d");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SigId(u32);
entity_impl!(SigId, "s");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    Func(FuncId),
    Data(DataId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Convention {
    /// The back end's own. Such a call never leaves the running instance.
    Private,
    /// The platform's C convention, with one result at most.
    C,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub params: Vec<Type>,
    pub results: Vec<Type>,
    pub convention: Convention,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// Seen only in this object, and dropped if nothing refers to it.
    Local,
    Exported,
    /// Exported, unless the firmware has its own definition. Never inlined.
    Weak,
    /// Defined by the host: it has no body.
    Imported,
}

/// Where a function's [`crate::Op::Context`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContextSource {
    /// The caller's. Every function of the private convention has this source.
    Caller,
    /// The first parameter plus an offset.
    Param(u32),
    /// The address of data plus an offset.
    Static(DataId, u32),
}

#[derive(Clone, Debug)]
pub struct Declaration {
    /// The symbol. A local one may be any text, and need not be unique.
    pub name: String,
    pub signature: Signature,
    pub linkage: Linkage,
    pub context: ContextSource,
    /// Whether a trap in or below this function makes it return the trap's code. Such a function has the
    /// C convention and an i32 result. However it ends, it leaves the unwind and stack limit fields as it
    /// found them.
    pub catches: bool,
}

impl Declaration {
    /// A local function of the private convention.
    pub fn private(name: String, params: Vec<Type>, results: Vec<Type>) -> Declaration {
        let signature = Signature { params, results, convention: Convention::Private };
        Declaration { name, signature, linkage: Linkage::Local, context: ContextSource::Caller, catches: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataContents {
    /// The guest's own bytes, read-only.
    Guest(Vec<u8>),
    /// A read-only table that the compiler made. It lies with the code.
    Table(Vec<u8>),
    /// What [`crate::Op::TableEntry`] reads: 32-bit distances from the table's start. It lies with the code.
    Functions(Vec<Option<FuncId>>),
    /// So many writable bytes, which the program does not expect to hold anything at first.
    Reserved(u32),
}

#[derive(Clone, Debug)]
pub struct Data {
    pub name: String,
    pub contents: DataContents,
    pub align: u32,
    /// Whether the header refers to it. Other data is dropped if no code does.
    pub exported: bool,
}

/// What a trap does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrapExit {
    /// Returns from the innermost catching function, whose frame the back end records in the
    /// pointer-sized field at this offset from the context.
    Unwind(i32),
    /// Calls this function, of the C convention, with the code. It does not return.
    Call(FuncId),
}

/// What [`Op::Charge`] draws on.
#[derive(Clone, Copy, Debug)]
pub struct Fuel {
    /// The offset from the context of the i32 that a charge counts down. No instruction loads it, so a back end may
    /// hold it in a register while the instance's own code runs.
    pub slice: i32,
    /// The private function that a charge calls if it has left the count negative. It sets the count, and gives the
    /// code of a trap or 0.
    pub refill: FuncId,
}

/// The global in which a guest keeps the top of its own stack, where a trap puts that back to its value at the entry.
#[derive(Clone, Copy, Debug)]
pub struct GuestStack {
    /// The offset of the field that holds the global's value at the innermost entry. Only
    /// [`Program::trap_cleanup`] acts on it.
    pub at_entry: i32,
    /// The offset and the first value of the global, if it is an i32 field that the host cannot write.
    pub private: Option<(i32, i32)>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub pointer: Type,
    pub declarations: PrimaryMap<FuncId, Declaration>,
    /// Apart from the declarations, so that passes can change bodies in parallel while they read those.
    pub bodies: SecondaryMap<FuncId, Option<Function>>,
    pub signatures: PrimaryMap<SigId, Signature>,
    pub data: PrimaryMap<DataId, Data>,
    pub trap_exit: TrapExit,
    /// The offset from the context of the field that holds the lowest stack pointer that recursion may
    /// reach. Present if the program can recurse or be re-entered.
    pub stack_limit: Option<i32>,
    /// Whether code that the program calls can call back into it.
    pub reentrant: bool,
    /// A table of two i32s, in which the back end writes the most stack that a call takes beyond the limit, and the most
    /// that it takes before it first looks at the limit.
    pub stack_overshoot: Option<DataId>,
    /// Under [`TrapExit::Call`], the offset of a field in which a back end may record the innermost entry's frame, to
    /// give the host its registers back.
    pub entry_frame: Option<i32>,
    /// If present, every trap jumps to this private function with its code, and that takes the [`TrapExit`] by
    /// raising the code again. It leaves the instance as the host must find it.
    pub trap_cleanup: Option<FuncId>,
    pub guest_stack: Option<GuestStack>,
    /// Whether an access to memory 0 faults, with the trap of a failed [`crate::Op::Bounds`], if it lies past the memory's size
    /// and less than [`Program::GUARDED_BYTES`] from its start. If so, the offset from the context of the pointer
    /// to the memory, which is read as [`crate::Space::Constant`].
    pub guarded: Option<i32>,
    /// Whether a memory may be larger than 4 GiB.
    pub large_memory: bool,
    /// The offset from the context, aligned to 8, of fields that carry what a tail call cannot pass or return in
    /// registers. Present if the program has tail calls. There is room for the parameters, or the results, of any
    /// private signature, with the size of each rounded up to 8.
    pub overflow: Option<i32>,
    pub fuel: Option<Fuel>,
    /// If present, the optimizer makes every other function trap by calling this private one with the code.
    pub trap_recorder: Option<FuncId>,
    /// Empty unless instructions have origins.
    pub source_functions: SourceFunctions,
    /// Each pass over all functions advances it.
    pub progress: Progress,
}

impl Program {
    /// Covers any 32-bit address plus any 32-bit offset plus the widest access, in whole pages.
    pub const GUARDED_BYTES: u64 = (8 << 30) + (64 << 10);

    pub fn new(pointer: Type, trap_exit: TrapExit) -> Program {
        Program {
            pointer,
            declarations: PrimaryMap::new(),
            bodies: SecondaryMap::new(),
            signatures: PrimaryMap::new(),
            data: PrimaryMap::new(),
            trap_exit,
            stack_limit: None,
            reentrant: false,
            stack_overshoot: None,
            entry_frame: None,
            trap_cleanup: None,
            guest_stack: None,
            guarded: None,
            large_memory: false,
            overflow: None,
            fuel: None,
            trap_recorder: None,
            source_functions: SourceFunctions::default(),
            progress: Progress::default(),
        }
    }

    pub fn define(&mut self, declaration: Declaration, body: Function) -> FuncId {
        let id = self.declarations.push(declaration);
        self.bodies[id] = Some(body);
        id
    }

    /// The signature of what an [`Op::Call`] or an [`Op::CallIndirect`] calls.
    pub fn signature_of(&self, call: Op) -> &Signature {
        match call {
            Op::Call(callee) => &self.declarations[callee].signature,
            Op::CallIndirect(signature) => &self.signatures[signature],
            _ => unreachable!("{call:?} is no call"),
        }
    }

    /// Whether a call goes to code that is not in this program.
    pub fn leaves_by(&self, call: Op) -> bool {
        match call {
            Op::Call(callee) => self.declarations[callee].linkage == Linkage::Imported,
            Op::CallIndirect(signature) => self.signatures[signature].convention == Convention::C,
            _ => false,
        }
    }

    /// The functions that any other may call without an instruction of the front end's that says so.
    pub fn implicit_callees(&self) -> impl Iterator<Item = FuncId> + use<> {
        let handler = if let TrapExit::Call(handler) = self.trap_exit { Some(handler) } else { None };
        [handler, self.trap_cleanup, self.trap_recorder, self.fuel.map(|fuel| fuel.refill)].into_iter().flatten()
    }

    /// The functions that have a body, in order.
    pub fn functions(&self) -> impl Iterator<Item = (FuncId, &Function)> {
        self.bodies.iter().filter_map(|(id, body)| Some((id, body.as_ref()?)))
    }
}
