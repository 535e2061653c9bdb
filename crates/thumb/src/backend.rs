//! Implements [`Backend`] for Thumb-2.

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Block, ContextSource, FuncId, Function, PassControl, PassInfo, Program, Trap};
use planish_mach::convention::Abi as _;
use planish_mach::outline::{Made, Outline};
use planish_mach::passes::MachinePass;
use planish_mach::regalloc::RegisterFile;

use planish_mach::stubs::Exits;
use planish_mach::verify::FrameContract;
use planish_mach::{Assembly, At, Backend, Cause, Class, Error, Finished, MachFunction, MachInst, Options, Output};
use planish_mach::{RegSet, Requirements, Routine, Unit, shrunk};
use rayon::prelude::*;

use crate::abi::Abi;
use crate::frame::{Areas, Frame};
use crate::fuel::FuelRegister;
use crate::inst::{Inst, Op};
use crate::outline::{Candidate, Temperature};
use crate::regs::{CONTEXT, CORE, FLOAT, FUEL, IP, LOW, LR, PLATFORM, r};
use crate::unwind::{HOST_REGISTERS, Unwinder};
use crate::verify::VerifyError;
use crate::{Cpu, Fpu, checks, emit, isolation, linearize, outline, select, slow_paths, suspension, tidy, verify};

/// What a bounds check's slow path may push, and what aligning the stack for a trap handler may skip.
const STACK_ALLOWANCE: u32 = 8;

pub struct Thumb {
    pub(crate) abi: Abi,
    pub(crate) fuel: Option<FuelRegister>,
    pub(crate) options: Options,
}

#[derive(Default)]
pub struct Details {
    /// Whether float registers are allocated as whole doubles.
    pub(crate) has_doubles: bool,
    pub(crate) areas: Areas,
    /// That of the code after each label.
    pub(crate) temperatures: SecondaryMap<Block, Temperature>,
}

impl Thumb {
    pub fn new(program: &mut Program, cpu: Cpu, options: Options) -> Thumb {
        let abi = Abi::new(program, cpu);
        Thumb { fuel: FuelRegister::declare(program, &abi), abi, options }
    }
}

impl Backend for Thumb {
    type Inst = Inst;
    type Details = Details;
    type Unwinder = Unwinder;
    type VerifyError = VerifyError;

    const BEFORE_ALLOCATION: &[MachinePass<Inst>] = tidy::BEFORE_ALLOCATION;
    const AFTER_ALLOCATION: &[MachinePass<Inst>] = tidy::AFTER_ALLOCATION;
    const WITH_FRAME: &[MachinePass<Inst>] = tidy::WITH_FRAME;

    fn program_passes(options: Options) -> Vec<PassInfo> {
        Vec::from_iter(outline::pass(options))
    }

    fn select(&self, unit: Unit, id: FuncId, body: &Function) -> Result<MachFunction<Thumb>, Cause> {
        select::select(self, unit.program, id, body)
    }

    fn verify_selected(function: &MachFunction<Thumb>) -> Result<(), VerifyError> {
        verify::selected(&function.code)
    }

    fn registers(
        &self,
        Unit { program, options, .. }: Unit,
        function: &MachFunction<Thumb>,
        mut reserved: RegSet,
    ) -> RegisterFile {
        // Only the loader's functions are called from C with no context.
        let own = &program.declarations[function.id];
        let context = (own.linkage != ir::Linkage::Exported || own.context != ContextSource::Caller).then_some(CONTEXT);
        reserved |= [context, self.fuel.map(|_| FUEL), options.reserves_platform_register.then_some(PLATFORM)]
            .into_iter()
            .flatten()
            .collect();
        // An entry point assumes that these hold the host's values, so its callers in the module must not use them.
        let is_entry =
            |op| matches!(op, ir::Op::Call(callee) if program.declarations[callee].context != ContextSource::Caller);
        let calls_entry = program.bodies[function.id].as_ref().is_some_and(|body| body.ops().any(is_entry));
        let untouched = if calls_entry { HOST_REGISTERS } else { RegSet::EMPTY };
        let core = (RegSet::range(r(0), IP) | RegSet::of(LR)) - reserved - untouched;
        let (floats, widest_float) = match self.abi.cpu.fpu {
            Fpu::None => (RegSet::EMPTY, Class::Single),
            _ if function.details.has_doubles => (FLOAT.iter().step_by(2).collect(), Class::Double),
            _ => (FLOAT, Class::Single),
        };
        let clobbers = self.abi.layout(&program.declarations[function.id].signature).clobbers;
        RegisterFile {
            banks: [core, floats - untouched],
            cheap: LOW | FLOAT,
            saved: ((core | floats) - clobbers) | RegSet::of(LR),
            int_bytes: 4,
            has_cheap_moves: false,
            keeps_constants: false,
            widest_float,
            for_size: options.for_size,
        }
    }

    /// A frame beyond the reach of an offset needs a register for its addresses.
    fn reserve_for_frame(&self, unit: Unit, function: &mut MachFunction<Thumb>) -> RegSet {
        let incoming = self.abi.layout(&unit.program.declarations[function.id].signature).stack_bytes;
        function.details.areas = Areas::new(function, incoming);
        if function.details.areas.far { RegSet::of(LR) } else { RegSet::EMPTY }
    }

    /// Leaves out a call's clobber of r9: frame layout decides whether the call changes it.
    fn writes(inst: &Inst) -> RegSet {
        inst.touched().writes - (inst.clobbers() & RegSet::of(PLATFORM))
    }

    fn unwinder(&self, program: &mut Program, requirements: &Requirements, exits: Exits, written: RegSet) -> Unwinder {
        Unwinder::new(self, program, requirements, exits, written)
    }

    fn add_frame(&self, unit: Unit, unwinder: &Unwinder, function: &mut MachFunction<Thumb>) -> (u32, FrameContract) {
        let clobbers = self.abi.layout(&unit.program.declarations[function.id].signature).clobbers;
        let usable = function.allocatable & CORE & (function.written | (clobbers - RegSet::of(LR)));
        checks::prepare(&mut function.code, usable, unit.options);
        let frame = Frame::new(unit, function, clobbers, unwinder);
        frame.apply(&mut function.code);
        (frame.bytes(), frame.contract())
    }

    fn lay_out(&self, Unit { options, .. }: Unit, function: MachFunction<Thumb>) -> Finished<Thumb> {
        let MachFunction { id, code, mut details, .. } = function;
        details.temperatures = outline::temperatures(&code, options);
        let mut insts = linearize::linearize(code, options.for_size);
        slow_paths::add(&mut insts).into_iter().for_each(|resumed| details.temperatures[resumed] = Temperature::Hot);
        Finished { id, insts: shrunk(insts), details }
    }

    fn verify_finished(insts: &[At<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
        verify::finished(insts, contract)
    }

    fn combine(
        &self,
        program: &mut Program,
        functions: Vec<Finished<Thumb>>,
        control: &PassControl,
    ) -> Vec<Routine<At<Inst>>> {
        let candidate = |Finished { id, insts, details }: Finished<Thumb>| Candidate {
            id,
            insts,
            temperatures: details.temperatures,
        };
        let mut functions =
            outline::run(program, functions.into_iter().map(candidate).collect(), self.options, control);
        functions.par_iter_mut().for_each(|(_, insts)| slow_paths::expand(insts, self.fuel));
        functions
    }

    fn stack_allowance(&self) -> u32 {
        STACK_ALLOWANCE + self.fuel.map_or(0, FuelRegister::stack_bytes)
    }

    fn trap_of(inst: &Inst) -> Option<Trap> {
        if let Op::Trap(_, trap) = inst.op { Some(trap) } else { None }
    }

    fn jump_target(inst: &Inst) -> Option<FuncId> {
        if let Op::TailCall(to) = inst.op { Some(to) } else { None }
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
        unwinder.routines(leaves)
    }

    /// Stubs in the middle of the code are within reach of the most conditional branches.
    fn place_of_stubs(functions: usize) -> usize {
        functions / 2
    }

    fn outline(&self, made: Made, unwinder: &Unwinder) -> Outline {
        isolation::outline(self, made, unwinder)
    }

    fn assemble(&self, program: &mut Program, assembly: Assembly<Inst>, options: Options) -> Result<Output, Error> {
        emit::assemble(&assembly, program, &self.abi.cpu, options)
            .map_err(|error| Error { function: error.symbol, cause: Cause::Assemble(error.cause.to_string()) })
    }
}
