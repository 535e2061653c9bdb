//! How a trap leaves: the frames of catching functions, and the stubs that checks branch to.
//!
//! A catching function saves all callee-saved registers and the instance's unwind and stack limit fields, and points
//! the unwind field at them. Returns and traps both leave through one shared routine, which restores all that and
//! returns the result in r0. Before a call of an import, the host's r9 is reloaded from that frame.
//!
//! Where a trap calls a handler, entries catch only if the program changes any of [`HOST_REGISTERS`]. A trap then
//! unwinds to the entry, and goes to the handler from there.

use cranelift_entity::SecondaryMap;
use planish_ir::{ContextSource, FuncId, Function, Program, Trap, TrapExit};
use planish_mach::stubs::Exits;
use planish_mach::{Class, Reg, RegSet, Requirements, Routine, stubs};

use crate::backend::Thumb;
use crate::frame::{add_in_steps, saved_doubles};
use crate::fuel::FuelRegister;
use crate::inst::{Address, Alu, Flags, FuelOp, Inst, Op, Operand, Width};
use crate::regs::{CONTEXT, FUEL, IP, LR, PC, PLATFORM, SP, r, s};

/// Registers that the host needs while our frames are still on the stack: r9 in any host code, and d8 to d15 after a
/// `longjmp`, since newlib's does not restore them.
pub const HOST_REGISTERS: RegSet = RegSet::of(PLATFORM).union(RegSet::range(s(16), s(31)));

const SCRATCH_FLOATS: RegSet = RegSet::range(s(0), s(15));

/// The stub by which a catching function returns, where a trap calls a handler.
pub const RETURN_STUB: &str = "return";

pub struct Unwinder {
    /// The core registers that a catching function saves, but for lr.
    kept: RegSet,
    doubles: RegSet,
    /// Whether calls can be suspended, and any value lies in a float register.
    has_floats: bool,
    /// Each exit takes the trap code in r0.
    pub exits: Exits,
    /// The code by which a catching function returns.
    pub returns_by: FuncId,
    pub catches: SecondaryMap<FuncId, bool>,
    /// Whether the program changes r9.
    pub lends_platform_register: bool,
    pub fuel: Option<FuelRegister>,
}

/// The functions that may, directly or not, run host code: an import or the trap handler.
pub fn reach_the_host(program: &Program, requirements: &Requirements) -> SecondaryMap<FuncId, bool> {
    let leaves = |body: &Function| body.may_trap() || body.ops().any(|op| program.leaves_by(op));
    requirements.graph.spread_to_callers(program, leaves, |_| true)
}

/// The registers that functions write do not tell, since each call counts as writing the scratch floats.
fn has_floats(thumb: &Thumb, program: &Program) -> bool {
    let mut values = program.functions().flat_map(|(_, body)| body.values.values());
    values.any(|value| thumb.abi.cpu.class_of(value.ty) != Class::Int)
}

/// The address of a field, and the instructions that must come first. They may set `spare`.
fn field(offset: i32, spare: Reg) -> (Vec<Op>, Address) {
    match offset {
        -255..4096 => (Vec::new(), Address::Offset(CONTEXT, offset)),
        ..-255 => (add_in_steps(spare, CONTEXT, Alu::Sub, offset.unsigned_abs()), Address::Offset(spare, 0)),
        _ => (add_in_steps(spare, CONTEXT, Alu::Add, offset.unsigned_abs()), Address::Offset(spare, 0)),
    }
}

fn load_field(rt: Reg, offset: i32) -> impl Iterator<Item = Op> {
    let (before, address) = field(offset, rt);
    before.into_iter().chain([Op::Load { width: Width::Word, rt, address }])
}

fn store_field(rt: Reg, offset: i32, spare: Reg) -> impl Iterator<Item = Op> {
    let (before, address) = field(offset, spare);
    before.into_iter().chain([Op::Store { width: Width::Word, rt, address }])
}

impl Unwinder {
    pub fn new(
        thumb: &Thumb,
        program: &mut Program,
        requirements: &Requirements,
        mut exits: Exits,
        written: RegSet,
    ) -> Unwinder {
        let mut catches: SecondaryMap<_, _> = program.declarations.iter().map(|(id, it)| (id, it.catches)).collect();
        let mut returns_by = exits.leave;
        if let TrapExit::Call { frame: Some(frame), .. } = exits.exit
            && !(written & HOST_REGISTERS).is_empty()
        {
            for (id, _) in reach_the_host(program, requirements).iter().filter(|&(_, &reaches)| reaches) {
                catches[id] = program.declarations[id].context != ContextSource::Caller;
            }
            exits.fields.push(frame.offset);
            returns_by = stubs::declare(program, RETURN_STUB);
        }
        // A call may be resumed under another r9, so one that is never written must not be put back either.
        let suspends = program.runtime.suspension.is_some();
        let leaves_platform = thumb.options.reserves_platform_register || (suspends && !written.contains(PLATFORM));
        let reserved = if leaves_platform { RegSet::of(PLATFORM) } else { RegSet::EMPTY };
        Unwinder {
            kept: RegSet::range(r(4), r(11)) - reserved,
            doubles: saved_doubles(written),
            has_floats: suspends && has_floats(thumb, program),
            exits,
            returns_by,
            catches,
            lends_platform_register: written.contains(PLATFORM),
            fuel: thumb.fuel,
        }
    }

    /// The offset of r9 in a catching function's frame.
    pub fn platform_slot(&self) -> u32 {
        4 * (self.carriers().len() + self.doubles.len() + (self.kept & RegSet::range(r(0), r(8))).len()) as u32
    }

    /// The callee-saved registers that a catching function does not save, since nothing writes them.
    pub fn unsaved(&self) -> RegSet {
        HOST_REGISTERS - self.kept - self.doubles
    }

    /// What must be saved when a call is suspended. A refill of the fuel register keeps even the scratch floats.
    pub fn saved_by_suspension(&self) -> RegSet {
        let (fuel, floats) = match self.fuel {
            Some(_) => (RegSet::of(FUEL), if self.has_floats { SCRATCH_FLOATS } else { RegSet::EMPTY }),
            None => (RegSet::EMPTY, RegSet::EMPTY),
        };
        (self.kept - fuel - RegSet::of(CONTEXT)) | self.doubles | floats
    }

    /// Reloads the host's r9 from the frame of the innermost entry.
    pub fn lend_platform_register(&self) -> impl Iterator<Item = Op> {
        let address = Address::Offset(PLATFORM, self.platform_slot() as i32);
        load_field(PLATFORM, self.exits.fields[0]).chain([Op::Load { width: Width::Word, rt: PLATFORM, address }])
    }

    /// The registers that carry the fields to and from the stack: an odd number, to keep it aligned.
    fn carriers(&self) -> RegSet {
        RegSet::range(r(4), r(if self.exits.fields.len() > 1 { 6 } else { 4 }))
    }

    pub fn catch_bytes(&self) -> u32 {
        4 * (self.kept.len() + 1 + self.doubles.len() + self.carriers().len()) as u32
    }

    /// The start of a catching function, around the instructions that set its context.
    pub fn catch(&self, set_context: Vec<Op>) -> Vec<Op> {
        let mut ops = vec![Op::Push(self.kept | RegSet::of(LR))];
        ops.extend((!self.doubles.is_empty()).then_some(Op::Push(self.doubles)));
        ops.extend(set_context);
        ops.extend(self.carriers().iter().zip(&self.exits.fields).flat_map(|(reg, &offset)| load_field(reg, offset)));
        ops.extend([Op::Push(self.carriers()), Op::mov(r(4), SP)]);
        ops.extend(self.exits.fields.iter().take(1).flat_map(|&unwind| store_field(r(4), unwind, r(5))));
        ops
    }

    /// Gives up every frame of the innermost call from the host, and pops its return address into `link`.
    fn unwind(&self, scratch: Reg, link: Reg) -> Vec<Op> {
        let mut ops: Vec<Op> = load_field(scratch, self.exits.fields[0]).collect();
        ops.extend([Op::mov(SP, scratch), Op::Pop(self.carriers())]);
        let carried = self.carriers().iter().zip(&self.exits.fields);
        ops.extend(carried.flat_map(|(reg, &offset)| store_field(reg, offset, scratch)));
        ops.extend((!self.doubles.is_empty()).then_some(Op::Pop(self.doubles)));
        ops.push(Op::Pop(self.kept | RegSet::of(link)));
        ops
    }

    fn leave_code(&self) -> Vec<Op> {
        match self.exits.exit {
            TrapExit::Call { handler, .. } if self.exits.fields.is_empty() => {
                let align = Op::alu(Alu::Bic, r(1), r(1), Operand::Imm(7));
                vec![Op::mov(r(1), SP), align, Op::mov(SP, r(1)), Op::TailCall(handler)]
            }
            TrapExit::Call { handler, .. } => {
                self.unwind(r(1), LR).into_iter().chain([Op::TailCall(handler)]).collect()
            }
            TrapExit::Unwind { .. } => self.unwind(r(1), PC),
        }
    }

    pub fn trap_stub(&self, trap: Trap) -> Vec<Inst> {
        let set_code = Op::Mov { flags: Flags::Any, rd: r(0), src: Operand::Imm(trap.code()) };
        vec![set_code.into(), Op::TailCall(self.exits.trap).into()]
    }

    pub fn routines(&self, leaves: bool) -> Vec<Routine<Inst>> {
        let store_fuel = || self.fuel.into_iter().flat_map(|fuel| fuel.expand(FuelOp::Store));
        let exit = |id, ops: Vec<Op>| (id, store_fuel().chain(ops).map(Inst::from).collect());
        let shim = self.fuel.map(|fuel| fuel.shim(self.exits.trap));
        let leave = (leaves || shim.is_some()).then(|| exit(self.exits.leave, self.leave_code()));
        // The scratch register is ip, because r1 may hold the high word of a result.
        let returns = (self.returns_by != self.exits.leave).then(|| exit(self.returns_by, self.unwind(IP, PC)));
        [shim, leave, returns].into_iter().flatten().collect()
    }
}
