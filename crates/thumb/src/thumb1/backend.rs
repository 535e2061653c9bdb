//! Implements [`Backend`] for Thumb-1.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, ContextSource, FuncId, Function, Linkage, PassControl, PassInfo, Program, Trap};
use planish_mach::convention::Abi as _;
use planish_mach::outline::{Calling, Made, Outline};
use planish_mach::passes::MachinePass;
use planish_mach::regalloc::RegisterFile;
use planish_mach::stubs::Exits;
use planish_mach::verify::FrameContract;
use planish_mach::{Assembly, At, Backend, Cause, Class, Error, Finished, MachFunction, Options, Output};
use planish_mach::{RegSet, Requirements, Routine, Unit, shrunk};

use super::abi::{Abi, SPARE};
use super::accessors::{self, Accessors};
use super::frame::{Frame, pop_with_link};
use super::inst::{Inst, unwrapped};
use super::layout::{Layout, prepare_checks};
use super::limit::{self, LIMIT};
use super::millicode::Library;
use super::outline::Callable;
use super::unwind::{FuelRegister, Unwinder};
use super::{constants, expand, flags, near, outline, reloads, select};
use crate::inst::Op;
use crate::isolation::{NUMBERING, mask};
use crate::outline::{Candidate, Temperature};
use crate::regs::{FUEL, IP, LOW, LR, PC, r, s};
use crate::verify::{self, VerifyError};
use crate::{Cpu, Thumb, emit, suspension};

/// What aligning the stack for a trap handler may skip, and what shared code may push.
const STACK_ALLOWANCE: u32 = 8 + accessors::STACK_BYTES + outline::STACK_BYTES;

pub struct Thumb1 {
    pub(super) abi: Abi,
    pub(super) fuel: Option<FuelRegister>,
    /// What [`LIMIT`] holds.
    pub(super) limit: Option<u32>,
    pub(super) library: Library,
    pub(super) accessors: Accessors,
    options: Options,
}

impl Thumb1 {
    pub fn new(program: &mut Program, cpu: Cpu, options: Options) -> Thumb1 {
        let abi = Abi(crate::abi::Abi::new(program, cpu));
        let (fuel, library) = (FuelRegister::declare(program, &abi), Library::declare(program));
        let accessors = Accessors::declare(program, options);
        Thumb1 { abi, fuel, limit: limit::choose(program, &accessors, options.for_size), library, accessors, options }
    }

    pub(super) fn cpu(&self) -> &Cpu {
        &self.abi.0.cpu
    }
}

type Pass = MachinePass<Inst>;

impl Backend for Thumb1 {
    type Inst = Inst;
    /// That of the code after each label.
    type Details = SecondaryMap<Block, Temperature>;
    type Unwinder = Unwinder;
    type VerifyError = VerifyError;

    const BEFORE_ALLOCATION: &[Pass] = &[];
    const AFTER_ALLOCATION: &[Pass] = &[
        Pass::optional("remove-reloads", |code, _| reloads::remove_reloads(code)),
        Pass::required("expand", |code, options| code.each_block(|insts| expand::expand(insts, options.for_size))),
        Pass::JOIN_BLOCKS,
        Pass::optional("reuse-flags", |code, _| code.each_block(flags::reuse_flags)),
    ];
    const WITH_FRAME: &[Pass] = &[Pass::UNROLL, Pass::MERGE_TAILS, Pass::DUPLICATE_TAILS];

    fn program_passes(options: Options) -> Vec<PassInfo> {
        Thumb::program_passes(options)
    }

    /// The isolation check knows the limit register only where it knows the context.
    fn requirements(&self, program: &Program) -> Requirements {
        let mut requirements = Requirements::of(program);
        requirements.base = limit::users(program, &self.accessors, self.limit, &requirements.graph);
        program.declarations.keys().for_each(|id| requirements.context[id] |= requirements.base[id]);
        requirements
    }

    fn select(&self, unit: Unit, id: FuncId, body: &Function) -> Result<MachFunction<Thumb1>, Cause> {
        select::select(self, unit, id, body)
    }

    fn verify_selected(function: &MachFunction<Thumb1>) -> Result<(), VerifyError> {
        Ok(planish_mach::verify::blocks(&function.code)?)
    }

    fn registers(&self, unit: Unit, function: &MachFunction<Thumb1>, reserved: RegSet) -> RegisterFile {
        let core = RegSet::range(r(0), SPARE) - reserved;
        RegisterFile {
            banks: [core, RegSet::EMPTY],
            cheap: LOW,
            saved: core - self.abi.layout(&unit.program.declarations[function.id].signature).clobbers,
            int_bytes: 4,
            has_cheap_moves: false,
            keeps_constants: false,
            widest_float: Class::Single,
            for_size: unit.options.for_size,
        }
    }

    fn writes(inst: &Inst) -> RegSet {
        inst.touched().writes
    }

    fn unwinder(&self, _: &mut Program, _: &Requirements, exits: Exits, _: RegSet) -> Unwinder {
        let high = self.fuel.map(|_| FUEL).into_iter().chain(self.limit.map(|_| LIMIT)).collect();
        Unwinder { high, exits, fuel: self.fuel }
    }

    fn add_frame(&self, unit: Unit, unwinder: &Unwinder, function: &mut MachFunction<Thumb1>) -> (u32, FrameContract) {
        let clobbers = self.abi.layout(&unit.program.declarations[function.id].signature).clobbers;
        prepare_checks(&mut function.code, function.allocatable & (function.written | clobbers), unit.options);
        let frame = Frame::new(self, unit, function, unwinder);
        frame.apply(&mut function.code);
        (frame.bytes(), frame.contract())
    }

    fn lay_out(&self, Unit { options, .. }: Unit, function: MachFunction<Thumb1>) -> Finished<Thumb1> {
        let MachFunction { id, code, .. } = function;
        let mut details = outline::temperatures(&code, options);
        let layout = Layout {
            for_size: options.for_size,
            has_branch_on_zero: self.cpu().architecture.has_long_jumps(),
            refill: self.fuel.map(|fuel| fuel.shim),
        };
        Finished { id, insts: shrunk(layout.run(code, &mut details)), details }
    }

    fn verify_finished(insts: &[At<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
        verify::finished(&unwrapped(insts), contract)
    }

    fn combine(
        &self,
        program: &mut Program,
        functions: Vec<Finished<Thumb1>>,
        control: &PassControl,
    ) -> Vec<Routine<At<Inst>>> {
        let shared = |Finished { id, insts, details }: Finished<Thumb1>| {
            let insts = insts.into_iter().map(|At { inst, origin }| At::new(inst.0, origin)).collect();
            Candidate { id, insts, temperatures: details }
        };
        let millicode = self.library.functions().map(|id| (id, Callable::WithLinkSaved));
        let callables = millicode.chain(self.accessors.functions().map(|id| (id, Callable::Anywhere))).collect();
        let mut functions =
            outline::run(program, functions.into_iter().map(shared).collect(), callables, self.options, control);
        functions.extend(self.accessors.code(program, self.limit));
        let expand = |(id, mut shared): Routine<At<crate::inst::Inst>>| {
            constants::lower(&mut shared);
            let mut insts = Vec::with_capacity(shared.len());
            for At { inst, origin } in shared {
                match inst.op {
                    Op::Pop(regs) if regs.contains(LR) => insts.extend(At::all(pop_with_link(regs), origin)),
                    op => insts.push(At::new(op, origin)),
                }
            }
            (id, insts)
        };
        functions.into_iter().map(expand).collect()
    }

    fn stack_allowance(&self) -> u32 {
        STACK_ALLOWANCE + self.fuel.map_or(0, FuelRegister::stack_bytes)
    }

    fn trap_of(inst: &Inst) -> Option<Trap> {
        Thumb::trap_of(inst)
    }

    fn jump_target(inst: &Inst) -> Option<FuncId> {
        Thumb::jump_target(inst)
    }

    fn trap_stub(unwinder: &Unwinder, trap: Trap) -> Vec<Inst> {
        unwinder.trap_stub(trap)
    }

    fn routines(&self, unwinder: &Unwinder, functions: &[Routine<Inst>], leaves: bool) -> Vec<Routine<Inst>> {
        unwinder.routines(leaves).chain(self.library.used_by(functions)).collect()
    }

    fn capture() -> Vec<Inst> {
        suspension::capture().into_iter().map(Inst).collect()
    }

    fn restore() -> Vec<Inst> {
        suspension::restore().into_iter().map(Inst).collect()
    }

    fn outline(&self, made: Made, unwinder: &Unwinder) -> Outline {
        let mut outline = made.outline(&self.abi, &NUMBERING);
        if let Some(fuel) = self.fuel {
            // Only the host's functions, and those that it calls, keep the register.
            let declarations = made.unit.program.declarations.iter();
            for (id, _) in
                declarations.filter(|(_, it)| it.context == ContextSource::Caller && it.linkage == Linkage::Local)
            {
                outline.calls[id].clobbers |= mask(RegSet::of(FUEL));
            }
            outline.stubs.iter().for_each(|&id| outline.calls[id].needs_context = true);
            let clobbers = mask(RegSet::from_iter([FUEL, IP, LR, PC]));
            outline.calls[fuel.shim] = Calling { clobbers, needs_context: true, ..Calling::default() };
            outline.refill = Some(fuel.shim);
        }
        let unchanged = mask((RegSet::range(r(8), r(11)) - unwinder.high) | RegSet::range(s(16), s(31)));
        Outline { catch_bytes: unwinder.catch_bytes(), unchanged, limit: self.limit, ..outline }
    }

    fn assemble(&self, program: &mut Program, assembly: Assembly<Inst>, options: Options) -> Result<Output, Error> {
        let Assembly { functions, origins, trap_stubs } = assembly;
        let shared = |(id, insts): Routine<Inst>| (id, insts.into_iter().map(|inst| inst.0).collect());
        let functions = near::place(program, functions.into_iter().map(shared).collect());
        let assembly = Assembly { functions, origins, trap_stubs };
        emit::assemble(&assembly, program, self.cpu(), options)
            .map_err(|error| Error { function: error.symbol, cause: Cause::Assemble(error.cause.to_string()) })
    }
}
