//! Implements [`Backend`] for x86-64.

use planish_ir::{FuncId, Function, Landmark, PassControl, Program, Trap, Type};
use planish_mach::outline::{Made, Numbering, Outline};
use planish_mach::passes::MachinePass;
use planish_mach::regalloc::RegisterFile;
use planish_mach::stubs::{self, Exits};
use planish_mach::verify::FrameContract;
use planish_mach::{Assembly, At, Backend, Cause, Class, Error, Finished, MachFunction, Options, Output, RegSet};
use planish_mach::{Requirements, Routine, Unit, linearize};

use crate::abi::Abi;
use crate::frame::Frame;
use crate::inst::{Callee, Inst, table_jump};
use crate::regs::{CONTEXT, FLOAT, GENERAL, LOW, PRESERVED, RSP};
use crate::unwind::Unwinder;
use crate::verify::{self, VerifyError, Widths};
use crate::{cpu, emit, pool, select, suspension, tidy};

pub struct X64 {
    /// The routine behind [`planish_ir::Op::CpuIsSupported`].
    cpu_test: FuncId,
}

pub struct Details {
    pub(crate) widths: Widths,
    pub(crate) has_vectors: bool,
    /// The constants, by the numbers of [`crate::inst::Target::Vector`].
    pub(crate) vectors: Vec<u128>,
}

pub fn has_vectors(function: &Function) -> bool {
    function.values.values().any(|value| value.ty == Type::V128)
}

impl X64 {
    pub fn new(program: &mut Program) -> X64 {
        X64 { cpu_test: stubs::declare(program, "cpu_is_supported") }
    }
}

impl Backend for X64 {
    type Inst = Inst;
    type Details = Details;
    type Unwinder = Unwinder;
    type VerifyError = VerifyError;

    const BEFORE_ALLOCATION: &[MachinePass<Inst>] = tidy::BEFORE_ALLOCATION;
    const AFTER_ALLOCATION: &[MachinePass<Inst>] = tidy::AFTER_ALLOCATION;
    const WITH_FRAME: &[MachinePass<Inst>] = &[MachinePass::DUPLICATE_TAILS];

    /// A function with vectors needs an aligned stack too, so that no spill straddles two cache lines.
    fn requirements(&self, program: &Program) -> Requirements {
        let mut requirements = Requirements::of(program);
        if program.functions().any(|(_, body)| has_vectors(body)) {
            let for_vectors = requirements.graph.spread_to_callers(program, has_vectors, |_| true);
            for_vectors.iter().for_each(|(id, &is_needed)| requirements.alignment[id] |= is_needed);
        }
        requirements
    }

    fn select(&self, unit: Unit, id: FuncId, body: &Function) -> Result<MachFunction<X64>, Cause> {
        select::select(unit.program, id, body, self.cpu_test, unit.options.for_size)
    }

    fn verify_selected(function: &MachFunction<X64>) -> Result<(), VerifyError> {
        verify::selected(&function.code, &function.details.widths)
    }

    fn registers(&self, Unit { options, .. }: Unit, function: &MachFunction<X64>, _: RegSet) -> RegisterFile {
        let general = GENERAL - RegSet::from_iter([RSP, CONTEXT]);
        RegisterFile {
            banks: [general, FLOAT],
            cheap: if options.for_size { LOW } else { general | FLOAT },
            saved: PRESERVED & general,
            int_bytes: 8,
            has_cheap_moves: true,
            keeps_constants: false,
            widest_float: if function.details.has_vectors { Class::Vector } else { Class::Double },
            for_size: options.for_size,
        }
    }

    fn writes(inst: &Inst) -> RegSet {
        inst.touched().writes
    }

    fn unwinder(&self, _: &mut Program, _: &Requirements, exits: Exits, _: RegSet) -> Unwinder {
        Unwinder { exits }
    }

    fn add_frame(&self, unit: Unit, unwinder: &Unwinder, function: &mut MachFunction<X64>) -> (u32, FrameContract) {
        let frame = Frame::new(unit, function, unwinder);
        frame.apply(&mut function.code);
        (frame.bytes(), frame.contract())
    }

    fn lay_out(&self, unit: Unit, MachFunction { id, code, details, .. }: MachFunction<X64>) -> Finished<X64> {
        let frequencies = code.blocks.iter().map(|(block, data)| (block, data.frequency)).collect();
        let mut insts = Vec::new();
        for inst in linearize(code, unit.options.for_size) {
            if let Inst::JumpTable { number, .. } = inst.inst {
                insts.extend(table_jump(number).map(|it| At::new(it, inst.origin)));
            }
            insts.push(inst);
        }
        if unit.options.optimize && !unit.options.for_size {
            insts = tidy::align_loops(insts, &frequencies);
        }
        if unit.requirements.landing_pad(unit.program, id) {
            let first = insts.iter().take_while(|inst| matches!(inst.inst, Inst::Label(_))).count();
            insts.insert(first, At::new(Inst::LandingPad, insts[first].origin));
        }
        Finished { id, insts, details }
    }

    fn verify_finished(insts: &[At<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
        verify::finished(insts, contract)
    }

    fn combine(
        &self,
        program: &mut Program,
        mut functions: Vec<Finished<X64>>,
        _: &PassControl,
    ) -> Vec<Routine<At<Inst>>> {
        pool::share(program, &mut functions);
        functions.into_iter().map(|function| (function.id, function.insts)).collect()
    }

    /// The CPU feature test uses the most stack below a frame. Its size also covers the slot that MXCSR moves through,
    /// and aligning the stack for a trap handler and calling it.
    fn stack_allowance(&self) -> u32 {
        cpu::STACK_BYTES
    }

    fn trap_of(inst: &Inst) -> Option<Trap> {
        match *inst {
            Inst::Trap(_, trap) => Some(trap),
            Inst::Lea { address, .. } if address.is_from(Landmark::OutOfBoundsStub) => Some(Trap::MemoryOutOfBounds),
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
        let is_test = |inst: &Inst| matches!(*inst, Inst::Call(Callee::Direct(callee), _) if callee == self.cpu_test);
        let tests_cpu = functions.iter().flat_map(|(_, insts)| insts).any(is_test);
        let leave = leaves.then(|| (unwinder.exits.leave, unwinder.leave_code()));
        leave.into_iter().chain(tests_cpu.then(|| (self.cpu_test, cpu::test_code()))).collect()
    }

    /// The lifter numbers the general registers, and then the return address.
    fn outline(&self, made: Made, unwinder: &Unwinder) -> Outline {
        let numbering = Numbering {
            first_stack_place: 17,
            mask: |regs| (regs & GENERAL).0,
            always_clobbered: 1 << 16,
            units: None,
        };
        Outline { extends_i32: true, catch_bytes: 8 + unwinder.catch_bytes(), ..made.outline(&Abi, &numbering) }
    }

    fn assemble(&self, program: &mut Program, assembly: Assembly<Inst>, options: Options) -> Result<Output, Error> {
        emit::assemble_all(program, &assembly, options)
    }
}
