//! Runs a back end. Functions go through their steps in parallel.
//!
//! Frames are added only after all functions are allocated, since a catching function saves every register that any
//! function writes.

use cranelift_entity::SecondaryMap;
use planish_ir::{FuncId, Function, PassControl, PassInfo, Program};
use rayon::prelude::*;

use crate::outline::Made;
use crate::passes::MachinePass;
use crate::stack::StackUse;
use crate::stubs::{self, Exits};
use crate::{Assembly, At, Backend, Cause, Compiled, Error, Finished, MachFunction, Options, RegSet, Routine, Unit};
use crate::{estimate_frequencies, regalloc, shrunk, verify};

const SELECT: &str = "select";
const ALLOCATE: &str = "allocate";
const FRAME: &str = "frame";
const LAYOUT: &str = "layout";
const ASSEMBLE: &str = "assemble";

/// The passes that [`compile`] runs with these options, in order.
pub fn passes<B: Backend>(options: Options) -> Vec<PassInfo> {
    let mut passes = Vec::new();
    for (step, own) in [(SELECT, B::BEFORE_ALLOCATION), (ALLOCATE, B::AFTER_ALLOCATION), (FRAME, B::WITH_FRAME)] {
        passes.push(PassInfo::required(step));
        passes.extend(own.iter().filter(|pass| pass.applies(options)).map(|pass| pass.info));
    }
    [passes, vec![PassInfo::required(LAYOUT)], B::program_passes(options), vec![PassInfo::required(ASSEMBLE)]].concat()
}

/// Adds to `program` the declarations of the functions that the back end writes itself, and its constants.
pub fn compile<B: Backend>(
    backend: &B,
    program: &mut Program,
    options: Options,
    control: &PassControl,
) -> Result<Compiled, Error> {
    let exits = Exits::declare(program);
    let requirements = &backend.requirements(program);
    let bodies: Vec<(FuncId, &Function)> = program.functions().collect();
    let (steps, phase) =
        (Steps { backend, unit: Unit { program, requirements, options }, control }, control.phase(75, bodies.len()));
    let allocated =
        each_function(program, bodies, |id, body| steps.of(id).allocated(id, body).inspect(|_| phase.step()))?;

    let written = allocated.iter().fold(RegSet::EMPTY, |all, (_, function)| all | function.written);
    let unwinder = backend.unwinder(program, requirements, exits.clone(), written);
    let (steps, phase) =
        (Steps { backend, unit: Unit { program, requirements, options }, control }, control.phase(50, allocated.len()));
    let finished = each_function(program, allocated, |id, function| {
        steps.of(id).finished(&unwinder, function).inspect(|_| phase.step())
    })?;

    let mut frames: SecondaryMap<FuncId, u32> = program.routine_frames.clone();
    finished.iter().for_each(|&(id, (_, bytes))| frames[id] = bytes);
    let stack = StackUse::of(program, &requirements.graph, &frames, backend.stack_allowance());
    stack.publish(program);
    control.phase(0, 0);
    let functions =
        backend.combine(program, finished.into_iter().map(|(_, (function, _))| function).collect(), control);
    control.phase(0, 0);
    let assembly = with_stubs(backend, program, &exits, &unwinder, functions);
    control.print_after(ASSEMBLE, None, || {
        assembly.functions.iter().map(|(id, insts)| listing(program, *id, insts)).collect()
    });
    let (unit, allowance) = (Unit { program, requirements, options }, backend.stack_allowance());
    let outline = backend
        .outline(Made { unit, exits: &exits, traps: &assembly.trap_stubs, frames: &frames, allowance }, &unwinder);
    let output = control.timed(ASSEMBLE, || backend.assemble(program, assembly, options))?;
    Ok(Compiled { output, stack, outline })
}

/// Runs `step` on all functions in parallel. Reports the error of the earliest function, regardless of scheduling.
pub fn each_function<In: Send, Out: Send>(
    program: &Program,
    functions: Vec<(FuncId, In)>,
    step: impl Fn(FuncId, In) -> Result<Out, Cause> + Sync,
) -> Result<Vec<(FuncId, Out)>, Error> {
    let named = |id: FuncId, cause| Error { function: program.declarations[id].name.clone(), cause };
    let run = |(id, input)| Ok((id, step(id, input).map_err(|cause| named(id, cause))?));
    functions.into_par_iter().with_max_len(4).map(run).collect::<Vec<_>>().into_iter().collect()
}

/// The text of a function that is laid out.
pub fn listing(program: &Program, id: FuncId, insts: &[impl std::fmt::Display]) -> String {
    let lines = insts.iter().map(|inst| format!("  {inst}\n"));
    [format!("{:?}:\n", program.declarations[id].name)].into_iter().chain(lines).collect()
}

/// Adds the stubs and the routines that the functions refer to.
fn with_stubs<B: Backend>(
    backend: &B,
    program: &mut Program,
    exits: &Exits,
    unwinder: &B::Unwinder,
    functions: Vec<Routine<At<B::Inst>>>,
) -> Assembly<B::Inst> {
    let split = |(id, insts)| {
        let (insts, origins) = At::split(insts);
        ((id, shrunk(insts)), (id, Some(origins)))
    };
    let (mut functions, origins): (Vec<_>, Vec<_>) = functions.into_par_iter().map(split).unzip();
    let insts = || functions.iter().flat_map(|(_, insts)| insts);
    let trap_stubs = stubs::declare_traps(program, insts().filter_map(B::trap_of));
    let leaves = !trap_stubs.is_empty() || insts().any(|inst| B::jump_target(inst) == Some(exits.leave));
    let stubs = trap_stubs.iter().map(|(&trap, &id)| (id, B::trap_stub(unwinder, trap)));
    let (routines, place) = (backend.routines(unwinder, &functions, leaves), B::place_of_stubs(functions.len()));
    functions.splice(place..place, stubs.chain(routines));
    functions.extend(
        program.runtime.suspension.iter().flat_map(|it| [(it.capture, B::capture()), (it.restore, B::restore())]),
    );
    Assembly { functions, origins: origins.into_iter().collect(), trap_stubs }
}

struct Steps<'a, B> {
    backend: &'a B,
    unit: Unit<'a>,
    control: &'a PassControl,
}

fn verified(after: &'static str, result: Result<(), impl ToString>) -> Result<(), Cause> {
    result.map_err(|error| Cause::Verify(after, error.to_string()))
}

impl<B: Backend> Steps<'_, B> {
    fn of(&self, id: FuncId) -> Self {
        Steps { unit: Unit { options: self.unit.options.of(self.unit.program, id), ..self.unit }, ..*self }
    }

    /// Selects instructions and allocates registers, with the back end's passes around allocation.
    fn allocated(&self, id: FuncId, body: &Function) -> Result<MachFunction<B>, Cause> {
        let Steps { backend, unit, control } = *self;
        let mut reserved = RegSet::EMPTY;
        loop {
            let mut function = control.timed(SELECT, || backend.select(unit, id, body))?;
            self.after(SELECT, &function, true)?;
            self.run(B::BEFORE_ALLOCATION, &mut function, true)?;
            verified(SELECT, B::verify_selected(&function))?;

            let mut registers = backend.registers(unit, &function, reserved);
            // Its call of `capture` keeps none of them.
            if unit.program.runtime.saves_all_registers(id) {
                registers.banks = registers.banks.map(|bank| bank - registers.saved);
            }
            function.allocatable = registers.banks[0] | registers.banks[1];
            function.spill_bytes = control.timed(ALLOCATE, || {
                estimate_frequencies(&mut function.code, body.heat);
                regalloc::allocate(&mut function.code, &registers)
            })?;
            let needed = backend.reserve_for_frame(unit, &mut function) & function.allocatable;
            if !needed.is_empty() {
                reserved |= needed;
                continue;
            }
            self.after(ALLOCATE, &function, false)?;
            self.run(B::AFTER_ALLOCATION, &mut function, false)?;
            let code = &mut function.code;
            let insts = code.cfg().order.into_iter().flat_map(|block| &code.blocks[block].insts);
            function.written = insts.fold(RegSet::EMPTY, |all, inst| all | B::writes(inst));
            code.shrink();
            return Ok(function);
        }
    }

    /// Adds the frame and lays the function out. Also returns the frame's size in bytes.
    fn finished(&self, unwinder: &B::Unwinder, mut function: MachFunction<B>) -> Result<(Finished<B>, u32), Cause> {
        let Steps { backend, unit, control } = *self;
        let (frame_bytes, contract) = control.timed(FRAME, || backend.add_frame(unit, unwinder, &mut function));
        self.after(FRAME, &function, false)?;
        self.run(B::WITH_FRAME, &mut function, false)?;
        let finished = control.timed(LAYOUT, || backend.lay_out(unit, function));
        control.print_after(LAYOUT, Some(finished.id), || listing(unit.program, finished.id, &finished.insts));
        verified(LAYOUT, B::verify_finished(&finished.insts, contract))?;
        Ok((finished, frame_bytes))
    }

    fn run(
        &self,
        passes: &[MachinePass<B::Inst>],
        function: &mut MachFunction<B>,
        is_virtual: bool,
    ) -> Result<(), Cause> {
        let options = self.unit.options;
        for pass in passes.iter().filter(|pass| pass.applies(options) && self.control.is_enabled(pass.info)) {
            self.control.timed(pass.info.name, || (pass.run)(&mut function.code, options));
            self.after(pass.info.name, function, is_virtual)?;
        }
        Ok(())
    }

    /// Prints and verifies the function after a pass, if requested. Between allocation and layout only the use of the
    /// flags can be verified.
    fn after(&self, pass: &'static str, function: &MachFunction<B>, is_virtual: bool) -> Result<(), Cause> {
        let MachFunction { id, code, .. } = function;
        self.control
            .print_after(pass, Some(*id), || format!("{:?}:\n{code}", self.unit.program.declarations[*id].name));
        match self.control.verifies_each {
            false => Ok(()),
            true if is_virtual => verified(pass, B::verify_selected(function)),
            true => code.blocks.values().try_for_each(|block| verified(pass, verify::flags::<B::Inst>(&block.insts))),
        }
    }
}
