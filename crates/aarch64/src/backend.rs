//! Implements [`Backend`] for AArch64.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Convention, FuncId, Function, Landmark, Program, Trap};
use planish_mach::outline::{Made, Numbering, Outline};
use planish_mach::passes::MachinePass;
use planish_mach::regalloc::RegisterFile;
use planish_mach::stubs::Exits;
use planish_mach::verify::FrameContract;
use planish_mach::{Assembly, At, Backend, Cause, Class, Error, Finished, MachFunction, Options, Output, RegSet};
use planish_mach::{Requirements, Routine, Unit, linearize};

use crate::abi::Abi;
use crate::frame::Frame;
use crate::inst::{Inst, Place};
use crate::regs::{ALLOCATABLE, FLOAT, GENERAL, PLATFORM, PRESERVED};
use crate::unwind::Unwinder;
use crate::verify::{Upper, VerifyError};
use crate::{emit, select, suspension, tidy, verify};

pub struct Aarch64;

pub struct Details {
    /// By virtual register.
    pub(crate) upper_bits: Vec<Upper>,
    pub(crate) has_vectors: bool,
}

impl Backend for Aarch64 {
    type Inst = Inst;
    type Details = Details;
    type Unwinder = Unwinder;
    type VerifyError = VerifyError;

    const BEFORE_ALLOCATION: &[MachinePass<Inst>] = &[tidy::REUSE_FLAGS, tidy::PAIR_ACCESSES];
    const AFTER_ALLOCATION: &[MachinePass<Inst>] = &[tidy::EXPAND, MachinePass::JOIN_BLOCKS];
    const WITH_FRAME: &[MachinePass<Inst>] = &[tidy::PAIR_ACCESSES, MachinePass::DUPLICATE_TAILS];

    fn select(&self, unit: Unit, id: FuncId, body: &Function) -> Result<MachFunction<Self>, Cause> {
        select::select(unit.program, id, body)
    }

    fn verify_selected(function: &MachFunction<Self>) -> Result<(), VerifyError> {
        verify::selected(&function.code, &function.details.upper_bits)
    }

    fn registers(&self, unit: Unit, function: &MachFunction<Self>, _: RegSet) -> RegisterFile {
        RegisterFile {
            banks: [ALLOCATABLE, FLOAT],
            cheap: ALLOCATABLE | FLOAT,
            saved: PRESERVED,
            int_bytes: 8,
            has_cheap_moves: true,
            keeps_constants: false,
            widest_float: if function.details.has_vectors { Class::Vector } else { Class::Double },
            for_size: unit.options.for_size,
        }
    }

    fn writes(inst: &Inst) -> RegSet {
        inst.touched().writes
    }

    fn unwinder(&self, _: &mut Program, _: &Requirements, exits: Exits, written: RegSet) -> Unwinder {
        Unwinder::new(exits, written)
    }

    fn add_frame(&self, unit: Unit, unwinder: &Unwinder, function: &mut MachFunction<Self>) -> (u32, FrameContract) {
        let frame = Frame::new(unit, function, unwinder);
        frame.apply(&mut function.code);
        (frame.bytes(), frame.contract())
    }

    fn lay_out(&self, unit: Unit, MachFunction { id, code, details, .. }: MachFunction<Self>) -> Finished<Self> {
        // Only a private function is the target of an indirect tail call.
        let jumps = unit.program.declarations[id].signature.convention == Convention::Private;
        let entry_pad =
            unit.requirements.landing_pad(unit.program, id).then_some(Inst::LandingPad { calls: true, jumps });
        Finished { id, insts: with_landing_pads(linearize(code, unit.options.for_size), entry_pad), details }
    }

    fn verify_finished(insts: &[At<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
        verify::finished(insts, contract)
    }

    fn stack_allowance(&self) -> u32 {
        0
    }

    fn trap_of(inst: &Inst) -> Option<Trap> {
        match *inst {
            Inst::Trap(_, trap) => Some(trap),
            Inst::Locate { place: Place::Landmark(Landmark::OutOfBoundsStub), .. } => Some(Trap::MemoryOutOfBounds),
            _ => None,
        }
    }

    fn jump_target(inst: &Inst) -> Option<FuncId> {
        if let Inst::TailCall(to) = *inst { Some(to) } else { None }
    }

    fn trap_stub(unwinder: &Unwinder, trap: Trap) -> Vec<Inst> {
        unwinder.trap_stub(trap)
    }

    fn capture() -> Vec<Inst> {
        suspension::capture()
    }

    fn restore() -> Vec<Inst> {
        suspension::restore()
    }

    fn routines(&self, unwinder: &Unwinder, _: &[Routine<Inst>], leaves: bool) -> Vec<Routine<Inst>> {
        Vec::from_iter(leaves.then(|| (unwinder.exits.leave, unwinder.leave_code())))
    }

    /// The lifter numbers the general registers, the stack pointer, and then d8 to d15.
    fn outline(&self, made: Made, unwinder: &Unwinder) -> Outline {
        let mask = |regs: RegSet| (regs & GENERAL).0 | (regs & PRESERVED & FLOAT).0 >> 8;
        let numbering = Numbering { first_stack_place: 40, mask, always_clobbered: 0, units: None };
        let unchanged = mask(PRESERVED - unwinder.kept) | 1 << PLATFORM.index();
        Outline { unchanged, catch_bytes: unwinder.catch_bytes(), ..made.outline(&Abi, &numbering) }
    }

    fn assemble(&self, program: &mut Program, assembly: Assembly<Inst>, options: Options) -> Result<Output, Error> {
        emit::assemble(program, assembly, options)
    }
}

/// Marks the start of the function, and each case of a jump table, so that a program can enforce BTI.
fn with_landing_pads(insts: Vec<At<Inst>>, mut entry_pad: Option<Inst>) -> Vec<At<Inst>> {
    let mut is_case: SecondaryMap<Block, bool> = SecondaryMap::new();
    for inst in &insts {
        if let Inst::JumpTable { targets, .. } = &inst.inst {
            targets.iter().for_each(|&case| is_case[case] = true);
        }
    }
    let mut marked = Vec::with_capacity(insts.len() + 1);
    for inst in insts {
        if !matches!(inst.inst, Inst::Label(_)) {
            marked.extend(entry_pad.take().map(|pad| At::new(pad, inst.origin)));
        }
        let starts_case = matches!(inst.inst, Inst::Label(block) if is_case[block]);
        marked.push(inst);
        marked.extend(starts_case.then(|| At::from(Inst::LandingPad { calls: false, jumps: true })));
    }
    marked
}
