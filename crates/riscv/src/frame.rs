//! The stack frame: its layout, the prologue and the epilogue.
//!
//! From the stack pointer up: outgoing arguments, spills, the IR's frame, saved registers, and then the caller's
//! outgoing arguments. The stack pointer is always a multiple of 16, since interrupt handlers may rely on that. A
//! catching function saves what [`Unwinder`] says.

use planish_ir::{ContextSource, Convention, FuncId, Symbol};
use planish_mach::trace::{StackEffect, Traced};
use planish_mach::verify::FrameContract;
use planish_mach::{At, Code, MachFunction, Reg, RegSet, Unit};

use crate::backend::Riscv;
use crate::immediate::{self, at_any_offset};
use crate::inst::{Area, Callee, Inst};
use crate::op::{Op, Width};
use crate::pinned::Pinned;
use crate::regs::{A0, CONTEXT, FLOAT, RA, SAVED, SP};
use crate::unwind::Unwinder;

pub const STACK_ALIGNMENT: u32 = 16;
/// A frame up to this size is allocated at once. Saves and restores beyond it could not be compressed.
const LONGEST_PUSH: u32 = 256;

/// Each register with its width and its offset, from the top of `bytes` down.
fn slots(regs: RegSet, bytes: u32) -> impl Iterator<Item = (Reg, Width, i32)> {
    let width = |reg| if FLOAT.contains(reg) { Width::Float } else { Width::Word };
    regs.iter().zip(1..).map(move |(reg, rank)| (reg, width(reg), bytes as i32 - 4 * rank))
}

pub fn move_stack(bytes: i64) -> Option<Inst> {
    (bytes != 0).then_some(Inst::MoveStack(bytes as i32))
}

/// Allocates `bytes` of stack, and stores `regs` at the top.
pub fn save(regs: RegSet, bytes: u32) -> impl Iterator<Item = Inst> {
    let stores = slots(regs, bytes).map(|(rs, width, offset)| Op::Store { width, rs, base: SP, offset }.into());
    move_stack(-i64::from(bytes)).into_iter().chain(stores)
}

/// Undoes [`save`]. The lowest register comes last, so that epilogues end alike.
pub fn restore(regs: RegSet, bytes: u32) -> impl Iterator<Item = Inst> {
    let loads =
        Vec::from_iter(slots(regs, bytes).map(|(rd, width, offset)| Op::Load { width, rd, base: SP, offset }.into()));
    loads.into_iter().rev().chain(move_stack(bytes.into()))
}

pub struct Frame<'a> {
    id: FuncId,
    /// What the caller expects back.
    preserved: RegSet,
    saved: RegSet,
    /// The bytes allocated before saving registers, and (`below`) the bytes allocated afterward.
    pushed: u32,
    below: u32,
    spills_at: u32,
    locals_at: u32,
    context: ContextSource,
    /// What the prologue sets.
    pinned: Pinned,
    unwinder: &'a Unwinder,
    catches: bool,
    gives_pointer: bool,
}

impl<'a> Frame<'a> {
    pub fn new(
        unit: Unit,
        function: &MachFunction<Riscv>,
        preserved: RegSet,
        pinned: Pinned,
        unwinder: &'a Unwinder,
    ) -> Frame<'a> {
        let &MachFunction { id, written, outgoing_bytes: spills_at, spill_bytes, local_bytes, .. } = function;
        let catches = unit.program.declarations[id].catches;
        let context = unit.requirements.context_source(unit.program, id, catches);
        let mut saved = written & preserved;
        if unit.program.runtime.saves_all_registers(id) {
            saved |= unwinder.kept;
        }
        if context != ContextSource::Caller {
            saved.insert(CONTEXT);
        }
        let is_entry = unit.program.declarations[id].signature.convention == Convention::C;
        let pinned = pinned.only_if(is_entry && unit.requirements.base[id]);
        saved |= pinned.registers();
        let locals_at = (spills_at + spill_bytes).next_multiple_of(if local_bytes > 0 { 8 } else { 4 });
        let (own, saves) = (locals_at + local_bytes, 4 * saved.len() as u32);
        let aligned = |bytes: u32| bytes.next_multiple_of(STACK_ALIGNMENT);
        let (pushed, below) = match catches {
            true => (unwinder.catch_bytes(), aligned(own)),
            false if own + saves <= LONGEST_PUSH => (aligned(own + saves), 0),
            false => (aligned(saves), aligned(own)),
        };
        let gives_pointer =
            unit.program.pointers[id].iter().any(|pointer| matches!(pointer.to, planish_ir::Pointee::Readable { .. }));
        Frame {
            id,
            preserved,
            saved,
            pushed,
            below,
            spills_at,
            locals_at,
            context,
            pinned,
            unwinder,
            catches,
            gives_pointer,
        }
    }

    /// All the stack that the function takes.
    pub fn bytes(&self) -> u32 {
        self.pushed + self.below
    }

    pub fn contract(&self) -> FrameContract {
        let exits = &self.unwinder.exits;
        FrameContract {
            preserved: self.preserved,
            stack_bytes: self.bytes(),
            unwinds_by: [exits.leave, exits.raised_by(self.id)],
        }
    }

    fn prologue(&self) -> Vec<Inst> {
        let set_context: Vec<Inst> = match self.context {
            ContextSource::Caller => Vec::new(),
            ContextSource::Param(offset) => {
                immediate::add(CONTEXT, A0, offset as i32).into_iter().map(Inst::Op).collect()
            }
            ContextSource::Static(data, offset) => {
                vec![Inst::Locate { rd: CONTEXT, symbol: Symbol::Data(data), addend: offset as i32 }]
            }
        };
        let mut insts = match self.catches {
            true => self.unwinder.catch(set_context),
            false => save(self.saved, self.pushed).chain(set_context).collect(),
        };
        insts.extend(self.pinned.iter().map(|(rd, value)| Inst::Constant { rd, value }));
        insts.extend(move_stack(-i64::from(self.below)));
        insts
    }

    /// `last` is the return or the tail call.
    fn epilogue(&self, last: Inst) -> Vec<Inst> {
        if self.catches {
            return vec![Inst::TailCall(Callee::Direct(self.unwinder.exits.leave))];
        }
        move_stack(self.below.into()).into_iter().chain(restore(self.saved, self.pushed)).chain([last]).collect()
    }

    fn place(&self, area: Area, mut op: Op) -> impl Iterator<Item = Inst> {
        let start = match area {
            Area::Outgoing => 0,
            Area::Spills => self.spills_at,
            Area::Locals => self.locals_at,
            Area::Incoming => self.bytes(),
        };
        if let Op::Load { offset, .. } | Op::Store { offset, .. } | Op::Imm { imm: offset, .. } = &mut op {
            *offset += start as i32;
        }
        at_any_offset(op).into_iter().map(Inst::Op)
    }

    pub fn apply(&self, code: &mut Code<Inst>) {
        let mut insts = Vec::new();
        for (block, data) in code.blocks.iter_mut() {
            for At { mut inst, origin } in std::mem::take(&mut data.insts) {
                match inst {
                    Inst::Entry(_) => insts.extend(self.prologue()),
                    Inst::Return(_) if self.gives_pointer => insts.extend(self.epilogue(Inst::RetPointer(block))),
                    Inst::Return(_) => insts.extend(self.epilogue(Inst::Ret(RA))),
                    Inst::ReturnCall(callee, _) => insts.extend(self.epilogue(Inst::TailCall(callee))),
                    Inst::Raise(_) => {
                        insts.push(Inst::TailCall(Callee::Direct(self.unwinder.exits.raised_by(self.id))))
                    }
                    Inst::Framed(area, op) => insts.extend(self.place(area, op)),
                    Inst::Call(_, ref mut operands)
                    | Inst::Millicode(_, ref mut operands)
                    | Inst::Access(_, ref mut operands) => {
                        operands.forget_bindings();
                        insts.push(inst);
                    }
                    _ => insts.push(inst),
                }
                data.insts.extend(At::all(insts.drain(..), origin));
            }
        }
    }
}

impl Traced for Inst {
    /// DWARF numbers the registers as we do.
    fn stack_effect(&self) -> StackEffect {
        match *self {
            Inst::MoveStack(bytes) => StackEffect { growth: -i64::from(bytes), saves: Vec::new() },
            Inst::Op(Op::Store { rs, base: SP, offset, .. }) if rs == RA || SAVED.contains(rs) => {
                StackEffect { growth: 0, saves: vec![(rs.index() as u16, offset.into())] }
            }
            _ => StackEffect::default(),
        }
    }
}
