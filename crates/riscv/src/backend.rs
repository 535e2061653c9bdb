//! Implements [`Backend`] for RV32.

use planish_ir::{Block, FuncId, Function, PassControl, PassInfo, Program, Trap};
use planish_mach::convention::Abi as _;
use planish_mach::outline::{Made, Numbering, Outline};
use planish_mach::passes::MachinePass;
use planish_mach::regalloc::RegisterFile;
use planish_mach::repeats::OUTLINE;
use planish_mach::stubs::Exits;
use planish_mach::verify::FrameContract;
use planish_mach::{Assembly, At, Backend, Cause, Class, Error, Finished, MachFunction, Options, Output, RegSet};
use planish_mach::{Requirements, Routine, Unit, linearize};
use rustc_hash::FxHashSet;

use crate::abi::Abi;
use crate::frame::{Frame, STACK_ALIGNMENT};
use crate::inst::{Callee, Inst};
use crate::millicode::Library;
use crate::pinned::Pinned;
use crate::regs::{
    ALLOCATABLE, COMPRESSIBLE, CONTEXT, FLOAT, GENERAL, PLATFORM, RA, SAVED, SAVED_FLOATS, SCRATCH, ZERO,
};
use crate::unwind::Unwinder;
use crate::verify::VerifyError;
use crate::{Cpu, FloatAbi, access, dispatch, emit, outline, select, suspension, verify};

pub struct Riscv {
    abi: Abi,
    millicode: Library,
    pinned: Pinned,
    options: Options,
}

impl Riscv {
    pub fn new(program: &mut Program, cpu: Cpu, options: Options) -> Riscv {
        for id in program.runtime.suspension.iter().flat_map(|it| [it.capture, it.restore]) {
            program.routine_frames[id] = STACK_ALIGNMENT;
        }
        let pinned = Pinned::choose(program, options.for_size);
        Riscv { abi: Abi(cpu), millicode: Library::declare(program), pinned, options }
    }

    /// The registers that a function's caller expects back, and the return address.
    fn preserved(&self, program: &Program, id: FuncId) -> RegSet {
        let clobbers = self.abi.layout(&program.declarations[id].signature).clobbers;
        ((ALLOCATABLE | FLOAT | RegSet::of(CONTEXT)) - clobbers) | RegSet::of(RA)
    }
}

/// The lifter numbers the general registers, and then fs0 to fs11.
fn mask(regs: RegSet) -> u64 {
    let floats = SAVED_FLOATS.iter().zip(32..).filter(|&(reg, _)| regs.contains(reg));
    floats.fold((regs & GENERAL).0, |mask, (_, number)| mask | 1 << number)
}

/// The other float registers come after those.
fn units(regs: RegSet) -> u64 {
    let floats = (crate::regs::FLOAT - SAVED_FLOATS).iter().zip(44..).filter(|&(reg, _)| regs.contains(reg));
    floats.fold(mask(regs), |units, (_, unit)| units | 1 << unit)
}

impl Backend for Riscv {
    type Inst = Inst;
    /// The blocks that run too often to outline from.
    type Details = FxHashSet<Block>;
    type Unwinder = Unwinder;
    type VerifyError = VerifyError;

    const BEFORE_ALLOCATION: &[MachinePass<Inst>] = &[];
    const AFTER_ALLOCATION: &[MachinePass<Inst>] = &[
        MachinePass::JOIN_BLOCKS,
        MachinePass::optional("thread-switches", |code, _| dispatch::thread_switches(code)),
    ];
    const WITH_FRAME: &[MachinePass<Inst>] = &[MachinePass::MERGE_TAILS, MachinePass::DUPLICATE_TAILS];

    fn program_passes(options: Options) -> Vec<PassInfo> {
        Vec::from_iter((options.optimize && options.shares_code).then_some(OUTLINE))
    }

    fn requirements(&self, program: &Program) -> Requirements {
        Pinned::requirements(program)
    }

    fn select(&self, unit: Unit, id: FuncId, body: &Function) -> Result<MachFunction<Riscv>, Cause> {
        select::select(&self.abi, self.pinned.only_if(unit.requirements.base[id]), unit, id, body)
    }

    fn verify_selected(function: &MachFunction<Riscv>) -> Result<(), VerifyError> {
        verify::selected(&function.code)
    }

    fn registers(&self, unit: Unit, function: &MachFunction<Riscv>, _: RegSet) -> RegisterFile {
        let floats = match self.abi.0.float_abi {
            FloatAbi::Soft => RegSet::EMPTY,
            FloatAbi::SoftFp => FLOAT - SAVED_FLOATS,
            FloatAbi::Hard => FLOAT,
        };
        RegisterFile {
            banks: [ALLOCATABLE - self.pinned.registers(), floats],
            cheap: COMPRESSIBLE,
            saved: self.preserved(unit.program, function.id),
            int_bytes: 4,
            has_cheap_moves: false,
            keeps_constants: true,
            widest_float: Class::Single,
            for_size: unit.options.for_size,
        }
    }

    fn writes(inst: &Inst) -> RegSet {
        inst.writes()
    }

    fn unwinder(&self, _: &mut Program, _: &Requirements, exits: Exits, written: RegSet) -> Unwinder {
        Unwinder::new(exits, written | self.pinned.registers())
    }

    fn add_frame(&self, unit: Unit, unwinder: &Unwinder, function: &mut MachFunction<Riscv>) -> (u32, FrameContract) {
        let frame = Frame::new(unit, function, self.preserved(unit.program, function.id), self.pinned, unwinder);
        frame.apply(&mut function.code);
        (frame.bytes(), frame.contract())
    }

    fn lay_out(&self, unit: Unit, MachFunction { id, code, .. }: MachFunction<Riscv>) -> Finished<Riscv> {
        let details = code.blocks.keys().filter(|&block| outline::is_hot(&code.blocks[block], unit.options)).collect();
        Finished { id, insts: linearize(code, unit.options.for_size), details }
    }

    fn verify_finished(insts: &[At<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
        verify::finished(insts, contract)
    }

    fn combine(
        &self,
        program: &mut Program,
        mut functions: Vec<Finished<Riscv>>,
        control: &PassControl,
    ) -> Vec<Routine<At<Inst>>> {
        let (own, stubs) = (functions.len(), access::call_stubs(program, &mut functions, self.pinned, self.millicode));
        if !(Riscv::program_passes(self.options).contains(&OUTLINE) && control.is_enabled(OUTLINE)) {
            return functions.into_iter().map(|function| (function.id, function.insts)).chain(stubs).collect();
        }
        let mut outlined = control.timed(OUTLINE.name, || outline::outline(program, functions, self.options));
        outlined.extend(stubs);
        if self.options.for_size {
            outlined = outline::among_callers(outlined, own);
        }
        let text = || outlined.iter().map(|(id, insts)| planish_mach::listing(program, *id, insts)).collect();
        control.print_after(OUTLINE.name, None, text);
        outlined
    }

    fn stack_allowance(&self) -> u32 {
        0
    }

    fn trap_of(inst: &Inst) -> Option<Trap> {
        match *inst {
            Inst::Trap(_, trap) => Some(trap),
            Inst::Check { .. } => Some(Trap::MemoryOutOfBounds),
            _ => None,
        }
    }

    fn jump_target(inst: &Inst) -> Option<FuncId> {
        if let Inst::TailCall(Callee::Direct(to)) = *inst { Some(to) } else { None }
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

    fn routines(&self, unwinder: &Unwinder, functions: &[Routine<Inst>], leaves: bool) -> Vec<Routine<Inst>> {
        let leave = leaves.then(|| (unwinder.exits.leave, unwinder.leave_code()));
        leave.into_iter().chain(self.millicode.used_by(functions)).collect()
    }

    /// Stubs in the middle of the code are within reach of the most branches.
    fn place_of_stubs(functions: usize) -> usize {
        functions / 2
    }

    fn outline(&self, made: Made, unwinder: &Unwinder) -> Outline {
        let numbering = Numbering { first_stack_place: 44, mask, always_clobbered: mask(SCRATCH), units: Some(units) };
        let unchanged = mask((SAVED - unwinder.kept) | PLATFORM | RegSet::of(ZERO));
        let (limit, bias) = (self.pinned.limit, self.pinned.bias.unwrap_or(0).cast_unsigned());
        Outline { unchanged, catch_bytes: unwinder.catch_bytes(), limit, bias, ..made.outline(&self.abi, &numbering) }
    }

    fn assemble(&self, program: &mut Program, assembly: Assembly<Inst>, options: Options) -> Result<Output, Error> {
        emit::assemble(program, assembly, self.abi.0, self.millicode, options)
    }
}
