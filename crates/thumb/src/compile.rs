//! The back end's pipeline.

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, ContextSource, FuncId, Function, Program, Type};
use planish_mach::regalloc::{self, CheckError, Machine};
use planish_mach::stack::StackUse;
use planish_mach::trace::Origins;
use planish_mach::{At, Class, Code, MachInst, Needs, RegSet, each_function, estimate_frequencies, fitted};
use planish_mach::{Compiled, Options};
use rayon::prelude::*;

use crate::abi::Abi;
use crate::frame::{Areas, Frame};
use crate::fuel::Gauge;
use crate::inst::Inst;
use crate::regs::{CONTEXT, FLOAT, FUEL, IP, LOW, LR, PLATFORM, r};
use crate::unwind::{LOST_TO_THE_HOST, Unwinder};
use crate::verify::VerifyError;
use crate::{Cpu, Fpu, checks, emit, linearize, outline, select, slow_paths, tidy, verify};

/// What a bounds check's slow path may push, and what aligning the stack for a trap handler may skip.
const STACK_ALLOWANCE: u32 = 8;

/// Runs for each call, above which a block is not outlined from.
const HOT_FOR_SPEED: f32 = 2e-5;
const HOT_FOR_SIZE: f32 = 2.0;

pub type Error = planish_mach::Error<Cause>;

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the core has no instruction for {0:?} of type {1:?}")]
    NotLegal(ir::Op, Type),
    #[error("the machine code is wrong: {0}")]
    Verify(#[from] VerifyError),
    #[error("the register allocation is wrong: {0}")]
    Allocation(#[from] CheckError),
    #[error(transparent)]
    Emit(emit::Cause),
}

/// A function with its registers allocated, and as yet no prologue.
struct Allocated {
    code: Code<Inst>,
    areas: Areas,
    written: RegSet,
}

/// Adds to `program` the declarations of the trap stubs and of the pieces that it outlines.
pub fn compile(program: &mut Program, cpu: &Cpu, options: Options) -> Result<Compiled, Error> {
    let abi = &Abi::new(program, *cpu);
    let gauge = Gauge::declare(program, abi);
    let needs = Needs::of(program);
    let bodies: Vec<(FuncId, &Function)> = program.functions().collect();
    let allocated = each_function(program, bodies, |id, body| allocate(program, id, body, abi, gauge, options))?;

    let written = allocated.iter().fold(RegSet::EMPTY, |all, (_, function)| all | function.written);
    let unwinder = Unwinder::declare(program, &needs, written, gauge, options);
    let finished = each_function(program, allocated, |id, function| {
        let frame = Frame::new(program, id, abi, function.areas, function.written, &needs, &unwinder);
        Ok((finish(id, function.code, &frame, options)?, frame.bytes()))
    })?;

    let mut frame_bytes = SecondaryMap::new();
    let mut functions = Vec::new();
    for (id, (function, bytes)) in finished {
        frame_bytes[id] = bytes;
        functions.push(function);
    }
    let functions = match options.optimize && options.shares_code {
        true => outline::outline(program, functions),
        false => functions.into_iter().map(|function| (function.id, function.insts)).collect(),
    };
    let expand = |(id, mut insts): (FuncId, Vec<At<Inst>>)| {
        slow_paths::expand(&mut insts, gauge);
        let (insts, origins) = At::split(insts);
        (emit::Code { id, insts: fitted(insts) }, (id, Some(origins)))
    };
    let (functions, origins): (Vec<_>, Vec<_>) = functions.into_par_iter().map(expand).unzip();
    let allowance = STACK_ALLOWANCE + gauge.map_or(0, Gauge::stack_bytes);
    let stack = StackUse::of(program, &needs.graph, &frame_bytes, options.stack_limit, allowance);

    let unit = unwinder.add_stubs(program, functions);
    let options =
        emit::Options { optimize_for_size: options.for_size, listing: options.listing, traces: options.traces };
    let output = emit::assemble(&unit, &Origins::from_iter(origins), program, cpu, options)
        .map_err(|error| Error { function: error.symbol, cause: Cause::Emit(error.cause) })?;
    Ok(Compiled { image: output.image, listing: output.listing, stack, traces: output.traces })
}

fn allocate(
    program: &Program,
    id: FuncId,
    body: &Function,
    abi: &Abi,
    gauge: Option<Gauge>,
    options: Options,
) -> Result<Allocated, Cause> {
    let layout = abi.layout(&program.declarations[id].signature);
    let mut core = (RegSet::range(r(0), IP) - RegSet::of(CONTEXT)) | RegSet::of(LR);
    if gauge.is_some() {
        core.remove(FUEL);
    }
    // An entry takes these for the host's, so a function of ours that calls one must not have changed them.
    let is_entry =
        |op| matches!(op, ir::Op::Call(callee) if program.declarations[callee].context != ContextSource::Caller);
    let untouched = if body.ops().any(is_entry) { LOST_TO_THE_HOST } else { RegSet::EMPTY };
    core = core - untouched;
    if options.reserves_platform_register {
        core.remove(PLATFORM);
    }
    loop {
        let mut selected = select::select(program, id, body, abi, gauge, options.for_size)?;
        let mut code = std::mem::take(&mut selected.code);
        if options.optimize {
            tidy::before_allocation(&mut code);
        }
        verify::selected(&code)?;
        estimate_frequencies(&mut code);

        let (floats, widest_float) = match abi.cpu.fpu {
            Fpu::None => (RegSet::EMPTY, Class::Single),
            _ if selected.has_doubles => (FLOAT.iter().step_by(2).collect(), Class::Double),
            _ => (FLOAT, Class::Single),
        };
        let machine = Machine {
            banks: [core, floats - untouched],
            cheap: LOW | FLOAT,
            saved: ((core | floats) - layout.clobbers) | RegSet::of(LR),
            int_bytes: 4,
            widest_float,
            for_size: options.for_size,
        };
        let spills = regalloc::allocate(&mut code, &machine)?;
        let mut areas = Areas::new(selected.outgoing_bytes, spills, body.frame_bytes, layout.stack_bytes);
        areas.far = areas.is_beyond_offsets(&code);
        // A frame beyond the reach of an offset needs a register for its addresses: start again without lr.
        if areas.far && core.contains(LR) {
            core.remove(LR);
            continue;
        }
        tidy::after_allocation(&mut code, options);
        let order = code.cfg().order;
        let insts = order.iter().flat_map(|&block| &code.blocks[block].insts);
        // Whether a call changes r9 is for the frame to say.
        let lent = |inst: &Inst| inst.clobbers() & RegSet::of(PLATFORM);
        let written = insts.fold(RegSet::EMPTY, |all, inst| all | (inst.touched().writes - lent(inst)));
        checks::prepare(&mut code, core & (written | (layout.clobbers - RegSet::of(LR))), options);
        code.shrink();
        return Ok(Allocated { code, areas, written });
    }
}

fn finish(id: FuncId, mut code: Code<Inst>, frame: &Frame, options: Options) -> Result<outline::Input, Cause> {
    frame.apply(&mut code);
    if options.optimize {
        tidy::with_frame(&mut code, options);
    }
    let least_hot = if options.for_size { HOT_FOR_SIZE } else { HOT_FOR_SPEED };
    let mut hot: SecondaryMap<_, _> =
        code.blocks.iter().map(|(block, data)| (block, data.frequency > least_hot)).collect();
    let mut insts = linearize::linearize(code, options.for_size);
    slow_paths::add(&mut insts).into_iter().for_each(|resumed| hot[resumed] = true);
    verify::finished(&insts, frame.promise())?;
    Ok(outline::Input { id, insts: fitted(insts), hot })
}
