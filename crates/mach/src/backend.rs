//! What a back end supplies to the driver, and what it is given.

use std::fmt::Display;

use planish_ir::{FuncId, Function, Op, PassControl, PassInfo, Program, Symbol, Trap, Type};
use planish_object::Image;

use crate::link::LinkError;
use crate::outline::{Made, Outline};
use crate::passes::MachinePass;
use crate::regalloc::{CheckError, RegisterFile};
use crate::stack::StackUse;
use crate::stubs::{Exits, TrapStubs};
use crate::trace::{Origins, Trace};
use crate::verify::FrameContract;
use crate::{At, Code, Flow, RegSet, Requirements};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub optimize: bool,
    pub for_size: bool,
    /// Whether the function's frequencies come from a profile. [`Options::of`] sets it.
    pub is_counted: bool,
    /// Whether identical code from different source locations may be merged.
    pub shares_code: bool,
    /// Whether the register that the ABI leaves to the platform is never touched.
    pub reserves_platform_register: bool,
    pub listing: bool,
    /// Whether to make [`Output::traces`].
    pub traces: bool,
}

impl Options {
    /// Those of one function, which a profile may have marked as for size.
    pub fn of(self, program: &Program, id: FuncId) -> Options {
        let Some(heat) = program.bodies[id].as_ref().and_then(|body| body.heat) else { return self };
        Options { for_size: self.optimize && !heat.is_hot, is_counted: heat.calls > 0, ..self }
    }
}

/// The read-only context of every per-function step.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub program: &'a Program,
    pub requirements: &'a Requirements,
    pub options: Options,
}

/// A function from selection until it is laid out.
pub struct MachFunction<B: Backend> {
    pub id: FuncId,
    pub code: Code<B::Inst>,
    pub details: B::Details,
    /// The size of the frame's outgoing-argument area.
    pub outgoing_bytes: u32,
    pub local_bytes: u32,
    /// This field and the following ones are set by register allocation.
    pub spill_bytes: u32,
    pub allocatable: RegSet,
    pub written: RegSet,
}

impl<B: Backend> MachFunction<B> {
    pub fn new(view: &crate::select::View, code: Code<B::Inst>, details: B::Details) -> MachFunction<B> {
        let (id, outgoing_bytes, local_bytes) = (view.id, view.outgoing_bytes, view.function.frame_bytes);
        let (allocatable, written) = (RegSet::EMPTY, RegSet::EMPTY);
        MachFunction { id, code, details, outgoing_bytes, local_bytes, spill_bytes: 0, allocatable, written }
    }
}

/// A function that is laid out and verified.
pub struct Finished<B: Backend> {
    pub id: FuncId,
    pub insts: Vec<At<B::Inst>>,
    pub details: B::Details,
}

/// A function as it goes to the assembler.
pub type Routine<I> = (FuncId, Vec<I>);

/// All the code of an object.
pub struct Assembly<I> {
    /// In layout order.
    pub functions: Vec<Routine<I>>,
    pub origins: Origins,
    pub trap_stubs: TrapStubs,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub image: Image,
    /// Source from which the GNU assembler makes the same code.
    pub listing: Option<String>,
    /// A trace for each function that has a body in the program, in layout order.
    pub traces: Vec<Trace>,
    /// The offset and the size of everything in the code's section.
    pub places: Vec<(Symbol, u32, u32)>,
}

pub struct Compiled {
    pub output: Output,
    pub stack: StackUse,
    pub outline: Outline,
}

#[derive(Debug, thiserror::Error)]
#[error("{function}: {cause}")]
pub struct Error<C = Cause> {
    pub function: String,
    pub cause: C,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the target has no instruction for {0:?} of type {1:?}")]
    NotLegal(Op, Type),
    #[error("a tail call needs the stack, or leaves a C function")]
    TailCall,
    #[error("the machine code is wrong after {0}: {1}")]
    Verify(&'static str, String),
    #[error("the register allocation is wrong: {0}")]
    Allocation(#[from] CheckError),
    #[error("{0}")]
    Assemble(String),
    #[error(transparent)]
    Link(LinkError),
}

impl Cause {
    pub fn cannot_encode(inst: impl Display, why: impl Display) -> Cause {
        Cause::Assemble(format!("cannot encode `{inst}`: {why}"))
    }
}

impl From<Error<LinkError>> for Error {
    fn from(Error { function, cause }: Error<LinkError>) -> Error {
        Error { function, cause: Cause::Link(cause) }
    }
}

/// A back end, instantiated for one program. [`crate::compile`] calls the methods in the order of their declaration.
pub trait Backend: Sync + Sized {
    type Inst: Flow + Send + Sync + 'static;
    /// The back end's own per-function state, carried from step to step.
    type Details: Send;
    /// How catching functions save and restore the host's state.
    type Unwinder: Sync;
    type VerifyError: Display;

    const BEFORE_ALLOCATION: &[MachinePass<Self::Inst>];
    const AFTER_ALLOCATION: &[MachinePass<Self::Inst>];
    /// Passes that run after the prologue and the epilogues are inserted.
    const WITH_FRAME: &[MachinePass<Self::Inst>];
    /// The passes that [`Backend::combine`] runs with these options.
    fn program_passes(_: Options) -> Vec<PassInfo> {
        Vec::new()
    }

    fn requirements(&self, program: &Program) -> Requirements {
        Requirements::of(program)
    }

    fn select(&self, unit: Unit, id: FuncId, body: &Function) -> Result<MachFunction<Self>, Cause>;
    fn verify_selected(function: &MachFunction<Self>) -> Result<(), Self::VerifyError>;
    /// The allocatable registers, which must exclude `reserved`.
    fn registers(&self, unit: Unit, function: &MachFunction<Self>, reserved: RegSet) -> RegisterFile;
    /// The scratch registers that frame code needs, given the allocation. If any of them was allocatable, the function
    /// is selected and allocated again with those registers reserved.
    fn reserve_for_frame(&self, _: Unit, _: &mut MachFunction<Self>) -> RegSet {
        RegSet::EMPTY
    }
    /// The registers that an instruction writes, from which the prologue's saves are derived.
    fn writes(inst: &Self::Inst) -> RegSet;

    /// `written` are the registers that any function writes.
    fn unwinder(
        &self,
        program: &mut Program,
        requirements: &Requirements,
        exits: Exits,
        written: RegSet,
    ) -> Self::Unwinder;
    /// Expands the entry, the returns and the stack addresses into real instructions. Returns the function's total
    /// stack use in bytes, and the contract that [`Backend::verify_finished`] checks.
    fn add_frame(
        &self,
        unit: Unit,
        unwinder: &Self::Unwinder,
        function: &mut MachFunction<Self>,
    ) -> (u32, FrameContract);
    /// Linearizes the blocks, usually by [`crate::linearize`].
    fn lay_out(&self, unit: Unit, function: MachFunction<Self>) -> Finished<Self>;
    fn verify_finished(insts: &[At<Self::Inst>], contract: FrameContract) -> Result<(), Self::VerifyError>;

    /// Runs whole-program passes, which may add functions.
    fn combine(
        &self,
        _: &mut Program,
        functions: Vec<Finished<Self>>,
        _: &PassControl,
    ) -> Vec<Routine<At<Self::Inst>>> {
        functions.into_iter().map(|function| (function.id, function.insts)).collect()
    }
    /// The bytes of stack that code may use below its frame.
    fn stack_allowance(&self) -> u32;

    /// The trap whose stub the instruction refers to.
    fn trap_of(inst: &Self::Inst) -> Option<Trap>;
    /// The target function, if the instruction is an unconditional jump to a function.
    fn jump_target(inst: &Self::Inst) -> Option<FuncId>;
    /// The code of a stub that jumps to [`Exits::trap`] with the trap's code.
    fn trap_stub(unwinder: &Self::Unwinder, trap: Trap) -> Vec<Self::Inst>;
    /// Generates the back end's own routines, including [`Exits::leave`] if `leaves` says that it is referenced.
    fn routines(
        &self,
        unwinder: &Self::Unwinder,
        functions: &[Routine<Self::Inst>],
        leaves: bool,
    ) -> Vec<Routine<Self::Inst>>;
    /// The code of [`planish_ir::Suspension::capture`], and of its `restore`. The isolation check matches their bytes.
    fn capture() -> Vec<Self::Inst>;
    fn restore() -> Vec<Self::Inst>;
    /// The index in the list of functions at which the stubs and the routines are inserted.
    fn place_of_stubs(functions: usize) -> usize {
        functions
    }

    fn outline(&self, made: Made, unwinder: &Self::Unwinder) -> Outline;

    /// Encodes and links.
    fn assemble(
        &self,
        program: &mut Program,
        assembly: Assembly<Self::Inst>,
        options: Options,
    ) -> Result<Output, Error>;
}
