//! How a trap leaves: the frames of catching functions, and the stubs that checks branch to.
//!
//! A catching function saves every register that its caller keeps, with the instance's unwind and stack limit
//! fields, and points the unwind field at them. It returns, and a trap leaves, by the same shared code, which
//! restores all that with the result in r0.

use planish_ir::{FuncId, Program, Trap, TrapExit};
use planish_mach::stubs::Exits;
use planish_mach::{Reg, RegSet, stubs};

use crate::emit::{Code, Unit};
use crate::frame::{add_in_steps, saved_doubles};
use crate::fuel::Gauge;
use crate::inst::{Address, Alu, Flags, FuelOp, Inst, Op, Operand, Width};
use crate::regs::{CONTEXT, LR, PC, SP, r};

const KEPT: RegSet = RegSet::range(r(4), r(11));

pub struct Unwinder {
    exit: TrapExit,
    /// The offsets of the fields that a catching function saves.
    fields: Vec<i32>,
    doubles: RegSet,
    /// They take the code in r0.
    pub exits: Exits,
    pub gauge: Option<Gauge>,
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
    /// `floats` are those that any function writes.
    pub fn declare(program: &mut Program, floats: RegSet, gauge: Option<Gauge>) -> Unwinder {
        let (fields, exits) = (stubs::caught_fields(program), Exits::declare(program));
        Unwinder { exit: program.trap_exit, fields, doubles: saved_doubles(floats), exits, gauge }
    }

    /// The registers that carry the fields to and from the stack: an odd number, to keep it aligned.
    fn carriers(&self) -> RegSet {
        RegSet::range(r(4), r(if self.fields.len() > 1 { 6 } else { 4 }))
    }

    pub fn catch_bytes(&self) -> u32 {
        4 * (KEPT.len() + 1 + self.doubles.len() + self.carriers().len()) as u32
    }

    /// The start of a catching function, around the instructions that set its context.
    pub fn catch(&self, set_context: Vec<Op>) -> Vec<Op> {
        let mut ops = vec![Op::Push(KEPT | RegSet::of(LR))];
        ops.extend((!self.doubles.is_empty()).then_some(Op::Push(self.doubles)));
        ops.extend(set_context);
        ops.extend(self.carriers().iter().zip(&self.fields).flat_map(|(reg, &offset)| load_field(reg, offset)));
        ops.extend([Op::Push(self.carriers()), Op::mov(r(4), SP)]);
        ops.extend(self.fields.iter().take(1).flat_map(|&unwind| store_field(r(4), unwind, r(5))));
        ops
    }

    fn leave_code(&self) -> Vec<Op> {
        match self.exit {
            TrapExit::Call(handler) => {
                let align = Op::alu(Alu::Bic, r(1), r(1), Operand::Imm(7));
                vec![Op::mov(r(1), SP), align, Op::mov(SP, r(1)), Op::TailCall(handler)]
            }
            TrapExit::Unwind(unwind) => {
                let mut ops: Vec<Op> = load_field(r(1), unwind).collect();
                ops.extend([Op::mov(SP, r(1)), Op::Pop(self.carriers())]);
                let carried = self.carriers().iter().zip(&self.fields);
                ops.extend(carried.flat_map(|(reg, &offset)| store_field(reg, offset, r(1))));
                ops.extend((!self.doubles.is_empty()).then_some(Op::Pop(self.doubles)));
                ops.push(Op::Pop(KEPT | RegSet::of(PC)));
                ops
            }
        }
    }

    /// Puts the stubs that `functions` use in their midst, where conditional branches reach them best.
    pub fn add_stubs(&self, program: &mut Program, mut functions: Vec<Code>) -> Unit {
        let insts = || functions.iter().flat_map(|function| &function.insts);
        let trap = |inst: &Inst| if let Op::Trap(_, trap) = inst.op { Some(trap) } else { None };
        let traps = stubs::declare_traps(program, insts().filter_map(trap));
        let leaves = insts().any(|inst| inst.op == Op::TailCall(self.exits.leave));
        let code = |id, ops: Vec<Op>| Code { id, insts: ops.into_iter().map(Inst::from).collect() };
        let stub = |(trap, &id): (&Trap, &FuncId)| {
            let set_code = Op::Mov { flags: Flags::Any, rd: r(0), src: Operand::Imm(trap.code()) };
            code(id, vec![set_code, Op::TailCall(self.exits.trap)])
        };
        let store_fuel = self.gauge.into_iter().flat_map(|gauge| gauge.expand(FuelOp::Store));
        let leave = (leaves || !traps.is_empty() || self.gauge.is_some())
            .then(|| code(self.exits.leave, store_fuel.chain(self.leave_code()).collect()));
        let shim = self.gauge.map(|gauge| gauge.shim(self.exits.trap));
        let middle = functions.len() / 2;
        functions.splice(middle..middle, traps.iter().map(stub).chain(shim).chain(leave));
        Unit { functions, trap_stubs: traps }
    }
}
