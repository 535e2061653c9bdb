//! Fuel in a register: a charge is a subtraction and a branch that is seldom taken.
//!
//! r8 holds [`Fuel::slice`] while the instance's own code runs. It is loaded on each entry or return from C, and stored
//! on each call or return to C.

use planish_ir::{Field, Fuel, FuelCounter, FuncId, Program};
use planish_mach::convention::Abi as _;
use planish_mach::{Reg, RegSet, Routine, stubs};

use crate::abi::Abi;
use crate::frame::add_in_steps;
use crate::inst::{Address, Alu, Callee, Cond, Flags, Inst, Op, Operand, Width};
use crate::regs::{CONTEXT, CORE, FUEL, LR, PC, r};

/// None of these reaches the assembler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FuelOp {
    /// Sets the N flag if the slice is spent. `slow_paths.rs` adds the branch.
    Charge,
    /// Starts the next slice, or traps. It keeps every register but the flags.
    Refill,
    Set(Reg),
    Load,
    Store,
}

#[derive(Clone, Copy)]
pub struct FuelRegister {
    fuel: Fuel,
    /// Calls [`Fuel::refill`] with its registers saved.
    shim: FuncId,
    saved: RegSet,
}

impl FuelRegister {
    pub fn declare(program: &mut Program, abi: &Abi) -> Option<FuelRegister> {
        let fuel = program.runtime.fuel_in(FuelCounter::Register)?;
        let saved = abi.layout(&program.declarations[fuel.refill].signature).clobbers & CORE;
        Some(FuelRegister { fuel, shim: stubs::declare(program, "refill"), saved })
    }

    /// The field that the register stands for.
    pub fn slice(self) -> Field {
        self.fuel.slice
    }

    pub fn shim_function(self) -> FuncId {
        self.shim
    }

    /// What [`FuelOp::Refill`] pushes on its way to the refill.
    pub fn stack_bytes(self) -> u32 {
        4 * (1 + self.saved.len() as u32)
    }

    pub fn expand(self, op: FuelOp) -> Vec<Op> {
        let link = RegSet::of(LR);
        match op {
            FuelOp::Charge => {
                vec![Op::Alu { op: Alu::Sub, flags: Flags::Set, rd: FUEL, rn: FUEL, src: Operand::Imm(1) }]
            }
            FuelOp::Refill => vec![Op::Push(link), Op::Call(Callee::Direct(self.shim), Box::default()), Op::Pop(link)],
            FuelOp::Set(from) => vec![Op::mov(FUEL, from)],
            FuelOp::Load => self.at_slice(|address| Op::Load { width: Width::Word, rt: FUEL, address }),
            FuelOp::Store => self.at_slice(|address| Op::Store { width: Width::Word, rt: FUEL, address }),
        }
    }

    /// In an image the field may be beyond the reach of an offset. No register is free, so the context moves there and back.
    fn at_slice(self, access: impl Fn(Address) -> Op) -> Vec<Op> {
        match self.fuel.slice.offset {
            offset @ -255.. => vec![access(Address::Offset(CONTEXT, offset))],
            offset => {
                let [there, back] =
                    [Alu::Sub, Alu::Add].map(|op| add_in_steps(CONTEXT, CONTEXT, op, offset.unsigned_abs()));
                [there, vec![access(Address::Offset(CONTEXT, 0))], back].concat()
            }
        }
    }

    /// `trap` takes a trap code in r0. The refill uses only integers, so the shim saves no float register.
    pub fn shim(self, trap: FuncId) -> Routine<Inst> {
        let insts = vec![
            Op::Push(self.saved).into(),
            Op::Call(Callee::Direct(self.fuel.refill), Box::default()).into(),
            Op::cmp(r(0), Operand::Imm(0)).into(),
            Inst { op: Op::TailCall(trap), when: Some(Cond::Ne) },
            Op::Pop((self.saved - RegSet::of(LR)) | RegSet::of(PC)).into(),
        ];
        (self.shim, insts)
    }
}
