//! How a trap leaves: the frames of catching functions, the stubs that checks branch to, and the refill of the fuel.
//!
//! It is as in [`crate::unwind`] and [`crate::fuel`], but r9 is never borrowed. Only low registers can be pushed and
//! popped, so they carry the high ones.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Fuel, FuelCounter, FuncId, Program, Trap, TrapExit};
use planish_mach::convention::Abi as _;
use planish_mach::stubs::{self, Exits};
use planish_mach::{Reg, RegSet, Routine};

use super::abi::Abi;
use super::expand::sum;
use super::inst::{Inst, alu, movs};
use crate::inst::{Address, Alu, Callee, Cond, Op, Operand, Width};
use crate::regs::{CONTEXT, FUEL, LOW, LR, PC, SP, r};

const CALLEE_SAVED_LOW: RegSet = RegSet::range(r(4), r(7));

/// So many consecutive registers.
fn run(first: u8, count: usize) -> RegSet {
    (first..).take(count).map(r).collect()
}

/// The registers that [`push_high`] needs to be saved already.
pub fn carriers_of(high: RegSet) -> RegSet {
    run(4, high.len())
}

pub fn push_high(high: RegSet) -> Vec<Op> {
    let moves = carriers_of(high).iter().zip(high.iter()).map(|(low, high)| Op::mov(low, high));
    moves.chain((!high.is_empty()).then(|| Op::Push(carriers_of(high)))).collect()
}

/// Goes by way of r2 and r3, which hold no result of a function that saves a high register.
pub fn pop_high(high: RegSet) -> Vec<Op> {
    let carriers = run(2, high.len());
    let moves = carriers.iter().zip(high.iter()).map(|(low, high)| Op::mov(high, low));
    (!high.is_empty()).then_some(Op::Pop(carriers)).into_iter().chain(moves).collect()
}

/// Points `base` at the fields with these offsets, as often as that takes, and accesses each.
fn access_fields(base: Reg, fields: &[i32], mut access: impl FnMut(usize, Address) -> Op) -> Vec<Op> {
    let (mut ops, mut held) = (Vec::new(), None);
    for (index, &offset) in fields.iter().enumerate() {
        let serves = |start: &i32| (0..128).contains(&(offset - start));
        let start = held.filter(serves).unwrap_or_else(|| {
            let start = fields[index..].iter().copied().filter(serves).min().unwrap_or(offset);
            ops.extend(sum(base, CONTEXT, start as u32));
            start
        });
        held = Some(start);
        ops.push(access(index, Address::Offset(base, offset - start)));
    }
    ops
}

fn load(rt: Reg, address: Address) -> Op {
    Op::Load { width: Width::Word, rt, address }
}

fn store(rt: Reg, address: Address) -> Op {
    Op::Store { width: Width::Word, rt, address }
}

#[derive(Clone, Copy)]
pub struct FuelRegister {
    pub fuel: Fuel,
    /// Calls [`Fuel::refill`], and keeps every low register.
    pub shim: FuncId,
    saved: RegSet,
}

impl FuelRegister {
    pub fn declare(program: &mut Program, abi: &Abi) -> Option<FuelRegister> {
        let fuel = program.runtime.fuel_in(FuelCounter::Register)?;
        let saved = abi.layout(&program.declarations[fuel.refill].signature).clobbers & LOW;
        Some(FuelRegister { fuel, shim: stubs::declare(program, "refill"), saved })
    }

    /// What the shim pushes.
    pub fn stack_bytes(self) -> u32 {
        4 * (1 + self.saved.len() as u32)
    }

    pub fn load(self, spare: Reg) -> Vec<Op> {
        [access_fields(spare, &[self.fuel.slice.offset], |_, at| load(spare, at)), vec![Op::mov(FUEL, spare)]].concat()
    }

    /// For the way back to C, where r2 and r3 are free.
    pub fn store(self) -> Vec<Op> {
        [vec![Op::mov(r(3), FUEL)], access_fields(r(2), &[self.fuel.slice.offset], |_, at| store(r(3), at))].concat()
    }

    fn shim_code(self, trap: FuncId) -> Vec<Op> {
        let filled = Block::new(0);
        vec![
            Op::Push(self.saved | RegSet::of(LR)),
            Op::Call(Callee::Direct(self.fuel.refill), Box::default()),
            Op::cmp(r(0), Operand::Imm(0)),
            Op::JumpIf(Cond::Eq, filled),
            Op::TailCall(trap),
            Op::Label(filled),
            Op::Pop(self.saved | RegSet::of(PC)),
        ]
    }
}

pub struct Unwinder {
    /// The callee-saved high registers that the program writes.
    pub high: RegSet,
    /// Each exit takes the trap code in r0.
    pub exits: Exits,
    pub fuel: Option<FuelRegister>,
}

impl Unwinder {
    /// The registers that carry the fields to and from the stack, with one more if that keeps it aligned.
    fn carriers(&self) -> RegSet {
        let fields = self.exits.fields.len();
        run(4, fields + (CALLEE_SAVED_LOW.len() + 1 + self.high.len() + fields) % 2)
    }

    pub fn catch_bytes(&self) -> u32 {
        4 * (CALLEE_SAVED_LOW.len() + 1 + self.high.len() + self.carriers().len()) as u32
    }

    /// The start of a catching function, around the instructions that set its context.
    pub fn catch(&self, set_context: Vec<Op>) -> Vec<Op> {
        let (fields, base) = (&self.exits.fields[..], r(6));
        let mut ops = [vec![Op::Push(CALLEE_SAVED_LOW | RegSet::of(LR))], push_high(self.high), set_context].concat();
        // The first field is accessed again at the end, so that the base is set only once if it can be.
        let accesses = access_fields(base, &[fields, &fields[..1]].concat(), |index, at| match index < fields.len() {
            true => load(r(4 + index as u8), at),
            false => store(r(4), at),
        });
        let (arm, loads) = accesses.split_last().expect("a catching function records its frame");
        ops.extend_from_slice(loads);
        ops.extend([Op::Push(self.carriers()), Op::mov(r(4), SP), arm.clone()]);
        ops
    }

    /// Gives up every frame of the innermost call from the host, and returns from it.
    fn unwind(&self) -> Vec<Op> {
        let fields = &self.exits.fields[..];
        let mut ops = access_fields(r(2), &[&fields[..1], fields].concat(), |index, at| match index {
            0 => load(r(3), at),
            _ => store(r(3 + index as u8), at),
        });
        let loaded =
            ops.iter().position(|op| matches!(op, Op::Load { rt, .. } if *rt == r(3))).expect("it is there") + 1;
        ops.splice(loaded..loaded, [Op::mov(SP, r(3)), Op::Pop(self.carriers())]);
        [ops, pop_high(self.high), vec![Op::Pop(CALLEE_SAVED_LOW | RegSet::of(PC))]].concat()
    }

    fn leave_code(&self) -> Vec<Op> {
        let leave = match self.exits.exit {
            TrapExit::Call { handler, .. } => vec![
                Op::mov(r(1), SP),
                movs(r(2), Operand::Imm(7)),
                alu(Alu::Bic, r(1), r(1), Operand::Reg(r(2))),
                Op::mov(SP, r(1)),
                Op::TailCall(handler),
            ],
            TrapExit::Unwind { .. } => self.unwind(),
        };
        [self.fuel.map(FuelRegister::store).unwrap_or_default(), leave].concat()
    }

    pub fn trap_stub(&self, trap: Trap) -> Vec<Inst> {
        vec![movs(r(0), Operand::Imm(trap.code())).into(), Op::TailCall(self.exits.trap).into()]
    }

    pub fn routines(&self, leaves: bool) -> impl Iterator<Item = Routine<Inst>> {
        let shim = self.fuel.map(|fuel| (fuel.shim, fuel.shim_code(self.exits.trap)));
        let leave = (leaves || shim.is_some()).then(|| (self.exits.leave, self.leave_code()));
        shim.into_iter().chain(leave).map(|(id, ops)| (id, ops.into_iter().map(Inst::from).collect()))
    }
}
