//! The back end's pipeline.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, FuncId, Function, Landmark, Origin, Program, Trap, Type};
use planish_mach::link::{self, LinkError};
use planish_mach::regalloc::{self, CheckError, Machine};
use planish_mach::stack::StackUse;
use planish_mach::trace::Origins;
use planish_mach::{At, Class, Compiled, Needs, Options, RegSet, each_function, estimate_frequencies, stubs};

use crate::emit::{self, EncodeError};
use crate::frame::{Areas, Frame};
use crate::inst::{Callee, Inst};
use crate::regs::{CONTEXT, FLOAT, GENERAL, LOW, PRESERVED, RSP};
use crate::unwind::Unwinder;
use crate::verify::{self, VerifyError};
use crate::{cpu, pool, select, tidy};

/// What the test of the processor takes. That also covers the word through which the float modes move, and aligning the
/// stack for a trap handler and calling that.
const STACK_ALLOWANCE: u32 = cpu::STACK_BYTES;
const FUNCTION_ALIGNMENT: u32 = 16;

pub type Error = planish_mach::Error<Cause>;

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the machine has no instruction for {0:?} of type {1:?}")]
    NotLegal(ir::Op, Type),
    #[error("a tail call passes values on the stack, or leaves a function that sets its own context")]
    TailCall,
    #[error("the machine code is wrong: {0}")]
    Verify(#[from] VerifyError),
    #[error("the register allocation is wrong: {0}")]
    Allocation(#[from] CheckError),
    #[error("`{0}` cannot be encoded: {1}")]
    Encode(String, EncodeError),
    #[error(transparent)]
    Link(LinkError),
}

/// What all functions are compiled with.
struct Shared<'a> {
    program: &'a Program,
    options: Options,
    needs: &'a Needs,
    unwinder: &'a Unwinder,
    cpu_test: FuncId,
}

struct Finished {
    insts: Vec<Inst>,
    origins: Vec<Origin>,
    frame_bytes: u32,
    /// The constants that the instructions number.
    vectors: Vec<u128>,
}

fn has_vectors(function: &Function) -> bool {
    function.values.values().any(|value| value.ty == Type::V128)
}

/// A function with vectors needs an aligned stack too, lest a spill straddle two cache lines.
fn needs_of(program: &Program) -> Needs {
    let mut needs = Needs::of(program);
    if program.functions().any(|(_, body)| has_vectors(body)) {
        let for_vectors = needs.graph.spread_to_callers(program, has_vectors, |_| true);
        for_vectors.iter().for_each(|(id, &is_needed)| needs.alignment[id] |= is_needed);
    }
    needs
}

/// Adds to `program` the declarations of the routines that the back end writes itself, and its constants.
pub fn compile(program: &mut Program, options: Options) -> Result<Compiled, Error> {
    let needs = needs_of(program);
    let (unwinder, cpu_test) = (Unwinder::declare(program), stubs::declare(program, "cpu_is_supported"));
    let shared = Shared { program, options, needs: &needs, unwinder: &unwinder, cpu_test };
    let mut finished = each_function(program, program.functions().collect(), |id, body| shared.function(id, body))?;
    pool::share(program, finished.iter_mut().map(|(_, function)| (&mut function.insts, &function.vectors[..])));

    let (mut frame_bytes, mut origins, mut functions) = (SecondaryMap::new(), Origins::new(), Vec::new());
    for (id, function) in finished {
        (frame_bytes[id], origins[id]) = (function.frame_bytes, Some(function.origins));
        functions.push((id, function.insts));
    }
    let stack = StackUse::of(program, &needs.graph, &frame_bytes, options.stack_limit, STACK_ALLOWANCE);
    stack.publish(program, options.stack_limit);
    let trap_stubs = add_routines(program, &mut functions, &unwinder, cpu_test);

    let align = if options.for_size { 1 } else { FUNCTION_ALIGNMENT };
    let bodies = functions.iter().map(|(id, insts)| (*id, insts)).collect();
    let assembled = each_function(program, bodies, |id, insts| {
        emit::assemble(id, insts, origins[id].as_deref().filter(|_| options.traces), &trap_stubs, align)
    })?;
    let assembled: Vec<_> = assembled.into_iter().map(|(_, function)| function).collect();
    let (image, layout) = link::link(program, planish_object::Machine::X86_64, &emit::STYLE, &assembled)
        .map_err(|error| Error { function: error.function, cause: Cause::Link(error.cause) })?;
    let listing = options.listing.then(|| emit::listing(program, &layout, &functions, &origins, &trap_stubs));
    Ok(Compiled { image, listing, stack, traces: layout.traces(assembled) })
}

/// Appends the routines that `functions` refer to.
fn add_routines(
    program: &mut Program,
    functions: &mut Vec<(FuncId, Vec<Inst>)>,
    unwinder: &Unwinder,
    cpu_test: FuncId,
) -> emit::TrapStubs {
    let (mut traps, mut leaves, mut tests_cpu) = (BTreeSet::new(), false, false);
    for inst in functions.iter().flat_map(|(_, insts)| insts) {
        match *inst {
            Inst::Trap(_, trap) => _ = traps.insert(trap),
            Inst::Lea { address, .. } if address.is_from(Landmark::OutOfBoundsStub) => {
                traps.insert(Trap::MemoryOutOfBounds);
            }
            Inst::TailCall(Callee::Direct(to)) => leaves |= to == unwinder.exits.leave,
            Inst::Call(Callee::Direct(callee), _) => tests_cpu |= callee == cpu_test,
            _ => {}
        }
    }
    let trap_stubs = stubs::declare_traps(program, traps);
    functions.extend(trap_stubs.iter().map(|(&trap, &id)| (id, unwinder.stub_code(trap))));
    functions.extend((leaves || !trap_stubs.is_empty()).then(|| (unwinder.exits.leave, unwinder.leave_code())));
    functions.extend(tests_cpu.then(|| (cpu_test, cpu::test_code())));
    trap_stubs
}

impl Shared<'_> {
    fn function(&self, id: FuncId, body: &Function) -> Result<Finished, Cause> {
        let options = self.options;
        let select::Selected { mut code, widths, outgoing_bytes, vectors } =
            select::select(self.program, id, body, self.cpu_test, options.for_size)?;
        if options.optimize {
            tidy::before_allocation(&mut code);
        }
        verify::selected(&code, &widths)?;
        estimate_frequencies(&mut code);

        let has_vectors = has_vectors(body);
        let general = GENERAL - RegSet::from_iter([RSP, CONTEXT]);
        let machine = Machine {
            banks: [general, FLOAT],
            cheap: if options.for_size { LOW } else { general | FLOAT },
            saved: PRESERVED & general,
            int_bytes: 8,
            widest_float: if has_vectors { Class::Vector } else { Class::Double },
            for_size: options.for_size,
        };
        let spills = regalloc::allocate(&mut code, &machine)?;
        tidy::after_allocation(&mut code, options);

        let insts = code.blocks.values().flat_map(|block| &block.insts);
        let calls = insts.clone().any(|inst| matches!(inst.inst, Inst::Call(..)));
        let written = insts.fold(RegSet::EMPTY, |all, inst| all | inst.touched().writes);
        let areas = Areas { outgoing: outgoing_bytes, spills, locals: body.frame_bytes, has_vectors, calls };
        let frame = Frame::new(self.program, id, areas, written, self.needs, self.unwinder);
        frame.apply(&mut code);
        let mut insts = tidy::into_line(code, options);
        if self.needs.landing_pad(self.program, id) {
            let first = insts.iter().take_while(|inst| matches!(inst.inst, Inst::Label(_))).count();
            insts.insert(first, At::new(Inst::LandingPad, insts[first].origin));
        }
        let (insts, origins) = At::split(insts);
        verify::finished(&insts, frame.promise())?;
        Ok(Finished { insts, origins, frame_bytes: frame.bytes(), vectors })
    }
}
