//! A whole program: its functions, its data and its runtime.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};

use crate::{Function, Op, Runtime, SourceFunctions, Type};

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
    /// Like `Private`, but the callee saves the integer registers that it uses. It is for calls that are seldom made from
    /// the middle of hot code.
    Preserving,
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
    /// A local symbol for a routine of the fixed runtime, which is compiled apart: it has no body. Only one that
    /// `reenters` can run code of the host's or of another instance's.
    Runtime {
        reenters: bool,
    },
}

impl Linkage {
    /// Whether the function's code lies outside the program.
    pub fn is_external(self) -> bool {
        matches!(self, Linkage::Imported | Linkage::Runtime { .. })
    }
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

/// A parameter that is a native pointer, and what its function may do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub param: usize,
    pub to: Pointee,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    Instance,
    /// This is the result with the number `param`, and not a parameter. As many bytes can be read there as the result
    /// `length` says.
    Readable {
        length: usize,
    },
    /// So many bytes, or that many for each unit of the parameter `count`.
    Buffer {
        bytes: u32,
        count: Option<usize>,
        is_written: bool,
        /// How many of its first bytes hold shared function references. `u32::MAX` means all.
        reference_bytes: u32,
    },
}

impl Pointer {
    pub fn writes(param: usize, bytes: u32, count: Option<usize>) -> Pointer {
        Pointer { param, to: Pointee::Buffer { bytes, count, is_written: true, reference_bytes: 0 } }
    }

    pub fn reads(param: usize, bytes: u32, count: Option<usize>) -> Pointer {
        Pointer { param, to: Pointee::Buffer { bytes, count, is_written: false, reference_bytes: 0 } }
    }

    /// The same buffer, with shared function references in so many of its first bytes.
    pub fn with_references(mut self, bytes: u32) -> Pointer {
        if let Pointee::Buffer { reference_bytes, .. } = &mut self.to {
            *reference_bytes = bytes;
        }
        self
    }
}

/// For each parameter and result of a signature, whether it is a function reference that other instances may see. A list
/// may be empty if none is. A pass that changes a signature changes this with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SharedFuncrefs {
    pub params: Vec<bool>,
    pub results: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataContents {
    /// The guest's own bytes, read-only.
    Guest(Vec<u8>),
    /// A read-only table that the compiler made. It is placed with the code.
    Table(Vec<u8>),
    /// The table that [`crate::Op::TableEntry`] reads: 32-bit offsets from its start. It is placed with the code.
    Functions(Vec<Option<FuncId>>),
    /// This many writable bytes, whose initial contents the program does not rely on.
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

#[derive(Clone, Debug)]
pub struct Program {
    pub pointer: Type,
    pub declarations: PrimaryMap<FuncId, Declaration>,
    /// Separate from the declarations, so that passes can change bodies in parallel while they read declarations.
    pub bodies: SecondaryMap<FuncId, Option<Function>>,
    /// For the isolation check. A function that has any keeps all its parameters.
    pub pointers: SecondaryMap<FuncId, Vec<Pointer>>,
    /// These two are for the isolation check too.
    pub funcrefs: SecondaryMap<FuncId, SharedFuncrefs>,
    pub signature_funcrefs: SecondaryMap<SigId, SharedFuncrefs>,
    pub signatures: PrimaryMap<SigId, Signature>,
    pub data: PrimaryMap<DataId, Data>,
    pub runtime: Runtime,
    /// The bytes of stack that each function of [`Linkage::Runtime`] takes.
    pub routine_frames: SecondaryMap<FuncId, u32>,
    /// Empty, unless this is a part of the fixed runtime. A part's sections and labels then carry this suffix, and what
    /// it exports is local to the object.
    pub section_suffix: &'static str,
    /// Empty unless instructions have origins.
    pub source_functions: SourceFunctions,
}

impl Program {
    pub fn new(pointer: Type, runtime: Runtime) -> Program {
        let (declarations, bodies, pointers, signatures, data, source_functions) = Default::default();
        let (funcrefs, signature_funcrefs, routine_frames, section_suffix) = Default::default();
        Program {
            pointer,
            declarations,
            bodies,
            pointers,
            funcrefs,
            signature_funcrefs,
            signatures,
            data,
            runtime,
            routine_frames,
            section_suffix,
            source_functions,
        }
    }

    pub fn define(&mut self, declaration: Declaration, body: Function) -> FuncId {
        let id = self.declarations.push(declaration);
        self.bodies[id] = Some(body);
        id
    }

    /// Gives `change` the signature of each function and of each kind of indirect call.
    pub fn change_signatures(&mut self, mut change: impl FnMut(&mut Signature, &mut SharedFuncrefs)) {
        self.declarations.iter_mut().for_each(|(id, it)| change(&mut it.signature, &mut self.funcrefs[id]));
        self.signatures.iter_mut().for_each(|(id, it)| change(it, &mut self.signature_funcrefs[id]));
    }

    /// The signature of what an [`Op::Call`] or an [`Op::CallIndirect`] calls.
    pub fn signature_of(&self, call: Op) -> &Signature {
        match call {
            Op::Call(callee) => &self.declarations[callee].signature,
            Op::CallIndirect(signature) => &self.signatures[signature],
            _ => unreachable!("{call:?} is no call"),
        }
    }

    /// Whether a call may run code that is not in this object.
    pub fn leaves_by(&self, call: Op) -> bool {
        match call {
            Op::Call(callee) => {
                matches!(self.declarations[callee].linkage, Linkage::Imported | Linkage::Runtime { reenters: true })
            }
            Op::CallIndirect(signature) => self.signatures[signature].convention == Convention::C,
            _ => false,
        }
    }

    /// The functions that have a body, in order.
    pub fn functions(&self) -> impl Iterator<Item = (FuncId, &Function)> {
        self.bodies.iter().filter_map(|(id, body)| Some((id, body.as_ref()?)))
    }
}
