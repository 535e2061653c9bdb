//! The back end's pipeline.

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Block, Convention, FuncId, Function, Origin, Program, Type};
use planish_mach::link::LinkError;
use planish_mach::regalloc::{self, CheckError, Machine};
use planish_mach::stack::StackUse;
use planish_mach::trace::Origins;
use planish_mach::{At, Class, Code, Compiled, Needs, Options, RegSet};
use planish_mach::{each_function, estimate_frequencies, linearize};

use crate::emit::{self, EncodeError};
use crate::frame::{Areas, Frame};
use crate::inst::Inst;
use crate::regs::{ALLOCATABLE, FLOAT, PRESERVED};
use crate::unwind::Unwinder;
use crate::verify::VerifyError;
use crate::{select, tidy, verify};

pub type Error = planish_mach::Error<Cause>;

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("AArch64 has no instruction for {0:?} of type {1:?}")]
    NotLegal(ir::Op, Type),
    #[error("a tail call needs the stack, or leaves a function that the host calls")]
    TailCall,
    #[error("the machine code is wrong: {0}")]
    Verify(#[from] VerifyError),
    #[error("the register allocation is wrong: {0}")]
    Allocation(#[from] CheckError),
    #[error("cannot encode `{0}`: {1}")]
    Encoding(String, EncodeError),
    #[error(transparent)]
    Link(LinkError),
}

/// A function with its registers allocated, and as yet no prologue.
struct Allocated {
    code: Code<Inst>,
    areas: Areas,
    written: RegSet,
}

/// Adds to `program` the declarations of the trap stubs.
pub fn compile(program: &mut Program, options: Options) -> Result<Compiled, Error> {
    let needs = Needs::of(program);
    let bodies: Vec<(FuncId, &Function)> = program.functions().collect();
    let allocated = each_function(program, bodies, |id, body| allocate(program, id, body, options))?;

    let written = allocated.iter().fold(RegSet::EMPTY, |all, (_, function)| all | function.written);
    let unwinder = Unwinder::declare(program, written);
    let finished = each_function(program, allocated, |id, function| {
        let frame = Frame::new(program, id, function.areas, function.written, &needs, &unwinder);
        // Only a private function is the target of an indirect tail call.
        let jumps = program.declarations[id].signature.convention == Convention::Private;
        let entry_pad = needs.landing_pad(program, id).then_some(Inst::LandingPad { calls: true, jumps });
        Ok((finish(function.code, &frame, entry_pad, options)?, frame.bytes()))
    })?;

    let (mut frame_bytes, mut origins, mut functions) = (SecondaryMap::new(), Origins::new(), Vec::new());
    for (id, ((insts, own_origins), bytes)) in finished {
        (frame_bytes[id], origins[id]) = (bytes, Some(own_origins));
        functions.push((id, insts));
    }
    let stack = StackUse::of(program, &needs.graph, &frame_bytes, options.stack_limit, 0);
    stack.publish(program, options.stack_limit);
    let stubs = unwinder.add_stubs(program, &mut functions);
    let (image, listing, traces) = emit::assemble(program, functions, &origins, &stubs, options)?;
    Ok(Compiled { image, listing, stack, traces })
}

fn allocate(program: &Program, id: FuncId, body: &Function, options: Options) -> Result<Allocated, Cause> {
    let select::Selected { mut code, halves, outgoing_bytes, has_vectors } = select::select(program, id, body)?;
    if options.optimize {
        tidy::before_allocation(&mut code, options);
    }
    verify::selected(&code, &halves)?;
    estimate_frequencies(&mut code);
    let machine = Machine {
        banks: [ALLOCATABLE, FLOAT],
        cheap: ALLOCATABLE | FLOAT,
        saved: PRESERVED,
        int_bytes: 8,
        widest_float: if has_vectors { Class::Vector } else { Class::Double },
        for_size: options.for_size,
    };
    let spills = regalloc::allocate(&mut code, &machine)?;
    tidy::after_allocation(&mut code);
    let order = code.cfg().order;
    let insts = order.iter().flat_map(|&block| &code.blocks[block].insts);
    let written = insts.fold(RegSet::EMPTY, |all, inst| all | inst.touched().writes);
    // The spills follow, and start with those of vectors.
    let outgoing = if has_vectors { outgoing_bytes.next_multiple_of(16) } else { outgoing_bytes };
    code.shrink();
    Ok(Allocated { code, areas: Areas { outgoing, spills, locals: body.frame_bytes }, written })
}

fn finish(
    mut code: Code<Inst>,
    frame: &Frame,
    entry_pad: Option<Inst>,
    options: Options,
) -> Result<(Vec<Inst>, Vec<Origin>), Cause> {
    frame.apply(&mut code);
    if options.optimize {
        tidy::with_frame(&mut code, options);
    }
    let (insts, origins) = At::split(with_landing_pads(linearize(code, options.for_size), entry_pad));
    verify::finished(&insts, frame.promise())?;
    Ok((insts, origins))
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
