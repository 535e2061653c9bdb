//! Typed SSA: the form that the front end builds, the optimizer rewrites and the back ends read.
//!
//! The IR knows nothing of WebAssembly's instances. Memory is reached through native pointers, and
//! every trap is an explicit instruction, so all arithmetic is total.

mod builder;
mod calls;
mod compact;
mod eval;
mod function;
mod graph;
mod guards;
mod loops;
mod op;
mod origin;
mod program;
mod progress;
mod scope;
mod text;
mod trap;
mod types;
mod typing;
mod vector;
mod verify;
mod word;

pub use builder::Builder;
pub use calls::{CallGraph, Chain, References};
pub use function::{Args, Block, BlockData, Edge, Exit, Function, Inst, Terminator, Value};
pub use graph::{Cfg, Dominators};
pub use loops::{Loop, LoopId, Loops};
pub use op::{Access, Landmark, Op, Space};
pub use origin::{Inlining, Origin, Sites, SourceFunctions};
pub use program::{
    ContextSource, Convention, Data, DataContents, DataId, Declaration, Fuel, FuncId, GuestStack, Linkage, Program,
    SigId, Signature, Symbol, TrapExit,
};
pub use progress::{Progress, Stage};
pub use scope::Scope;
pub use text::{ParseError, function_text, parse};
pub use trap::Trap;
pub use types::Type;
pub use vector::{Form, Lanes, VectorOp};
pub use verify::{VerifyError, verify, verify_function};
pub use word::Word;
