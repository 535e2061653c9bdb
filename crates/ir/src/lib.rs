//! Typed SSA: the form that the front end builds, the optimizer rewrites and the back ends read.
//!
//! Memory is reached through native pointers, and every trap is an explicit instruction, so all arithmetic is total.
//! All that the IR knows of an instance is in [`Runtime`].

mod builder;
mod calls;
mod compact;
mod eval;
mod function;
mod graph;
mod guards;
mod heat;
mod loops;
mod op;
mod origin;
mod passes;
mod program;
mod runtime;
mod scope;
mod sparse;
mod text;
mod trap;
mod types;
mod typing;
mod vector;
mod verify;
mod weight;
mod word;

pub use builder::Builder;
pub use calls::{CallGraph, Chain, References};
pub use function::{Args, Block, BlockData, Edge, Exit, Function, Inst, Terminator, Value};
pub use graph::{Cfg, Dominators};
pub use heat::Heat;
pub use loops::{Loop, LoopId, Loops};
pub use op::{Access, Landmark, Op, PackedOp, Space};
pub use origin::{Inlining, Origin, Sites, SourceFunctions};
pub use passes::{PassControl, PassInfo, PassLog, Phase, Progress};
pub use program::{
    ContextSource, Convention, Data, DataContents, DataId, Declaration, FuncId, Linkage, Pointee, Pointer, Program,
    SharedFuncrefs, SigId, Signature, Symbol,
};
pub use runtime::{
    Field, Fuel, FuelCounter, GuestStack, Memories, NativeStack, PrivateStackPointer, Runtime, SoleMemory, Suspension,
    TrapExit, Traps,
};
pub use scope::Scope;
pub use sparse::{SparseConstants, SparseMemory, SparseRoutine};
pub use text::{ParseError, Printer, parse};
pub use trap::Trap;
pub use types::Type;
pub use vector::{Form, Lanes, VectorOp};
pub use verify::{VerifyError, verify, verify_function};
pub use weight::Weight;
pub use word::Word;
