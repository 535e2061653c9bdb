//! The stack frame: its layout, the prologue and the epilogue.
//!
//! From the stack pointer up: outgoing arguments, spills, the IR's frame, padding, saved registers, the return
//! address, and then the caller's outgoing arguments. Nothing lasts below the stack pointer.

use planish_ir::{ContextSource, FuncId, Symbol};
use planish_mach::trace::{StackEffect, Traced};
use planish_mach::verify::FrameContract;
use planish_mach::{At, Code, MachFunction, RegSet, Unit};

use crate::X64;
use crate::inst::{Alu, Area, Base, Inst, Mem, Operand, PAGE_BYTES, Size, Target};
use crate::regs::{CONTEXT, PRESERVED, RBP, RBX, RDI, RSP};
use crate::unwind::Unwinder;

pub struct Frame<'a> {
    id: FuncId,
    spills_at: u32,
    locals_at: u32,
    saved: RegSet,
    /// The bytes below the saved registers.
    below: u32,
    context: ContextSource,
    unwinder: &'a Unwinder,
    catches: bool,
}

fn move_stack(op: Alu, bytes: u32) -> Option<Inst> {
    (bytes > 0).then(|| Inst::in_place(op, Size::Qword, RSP, Operand::Imm(bytes as i32)))
}

impl<'a> Frame<'a> {
    pub fn new(
        Unit { program, requirements, .. }: Unit,
        function: &MachFunction<X64>,
        unwinder: &'a Unwinder,
    ) -> Frame<'a> {
        let &MachFunction { id, mut written, outgoing_bytes, spill_bytes, local_bytes, ref code, .. } = function;
        let catches = program.declarations[id].catches;
        let context = requirements.context_source(program, id, catches);
        if context != ContextSource::Caller {
            written.insert(CONTEXT);
        }
        let saved = if catches || program.runtime.saves_all_registers(id) { PRESERVED } else { written & PRESERVED };
        // Vectors are best spilled at aligned addresses.
        let aligns_spills = function.details.has_vectors && spill_bytes > 0;
        let spills_at = outgoing_bytes.next_multiple_of(if aligns_spills { 16 } else { 1 });
        let locals_at = spills_at + spill_bytes.next_multiple_of(8);
        let below = locals_at + local_bytes.next_multiple_of(8);
        let mut frame = Frame { id, spills_at, locals_at, saved, below, context, unwinder, catches };
        // A tail call needs no padding: its target finds sp as this function did.
        let calls = || code.blocks.values().flat_map(|block| &block.insts).any(|it| matches!(it.inst, Inst::Call(..)));
        if requirements.alignment[id] && (local_bytes > 0 || aligns_spills || calls()) {
            frame.below += frame.bytes() % 16;
        }
        frame
    }

    /// All the stack that the function takes, its return address included.
    pub fn bytes(&self) -> u32 {
        8 + self.below + if self.catches { self.unwinder.catch_bytes() } else { 8 * self.saved.len() as u32 }
    }

    pub fn contract(&self) -> FrameContract {
        FrameContract {
            preserved: PRESERVED,
            stack_bytes: self.bytes() - 8,
            unwinds_by: [self.unwinder.exits.leave, self.unwinder.exits.raised_by(self.id)],
        }
    }

    fn prologue(&self, out: &mut Vec<Inst>) {
        out.extend(self.saved.iter().map(|reg| Inst::Push(reg.into())));
        let context = match self.context {
            ContextSource::Caller => None,
            ContextSource::Param(offset) => Some(Mem::at(RDI, offset as i32)),
            ContextSource::Static(data, offset) => {
                Some(Mem { offset: offset as i32, ..Mem::rip(Target::Symbol(Symbol::Data(data))) })
            }
        };
        out.extend(context.map(|address| Inst::Lea { size: Size::Qword, dst: CONTEXT, address }));
        if self.catches {
            out.extend(self.unwinder.catch());
        }
        // A frame of a page or more could step over the stack's guard.
        out.extend((self.below >= PAGE_BYTES).then_some(Inst::Probe(self.below / PAGE_BYTES)));
        out.extend(move_stack(Alu::Sub, self.below % PAGE_BYTES));
    }

    fn epilogue(&self, last: Inst, out: &mut Vec<Inst>) {
        out.extend(move_stack(Alu::Add, self.below));
        let first = out.len();
        out.extend(self.saved.iter().map(|reg| Inst::Pop(reg.into())));
        out[first..].reverse();
        out.push(last);
    }

    fn start_of(&self, area: Area) -> u32 {
        match area {
            Area::Outgoing => 0,
            Area::Spills => self.spills_at,
            Area::Locals => self.locals_at,
            Area::Incoming => self.bytes(),
        }
    }

    pub fn apply(&self, code: &mut Code<Inst>) {
        let mut insts = Vec::new();
        for data in code.blocks.values_mut() {
            let placed = Vec::with_capacity(data.insts.len());
            for At { mut inst, origin } in std::mem::replace(&mut data.insts, placed) {
                match inst {
                    Inst::Entry(_) => self.prologue(&mut insts),
                    Inst::Return(_) if !self.catches => self.epilogue(Inst::Ret, &mut insts),
                    Inst::ReturnCall(callee, _) => self.epilogue(Inst::TailCall(callee), &mut insts),
                    Inst::Return(_) => insts.extend(self.unwinder.jump(self.unwinder.exits.leave)),
                    Inst::Raise(_) => insts.extend(self.unwinder.jump(self.unwinder.exits.raised_by(self.id))),
                    Inst::Call(_, ref mut operands) => {
                        operands.forget_bindings();
                        insts.push(inst);
                    }
                    _ => {
                        if let Some(mem) = inst.address_mut()
                            && let Base::Stack(area) = mem.base
                        {
                            (mem.base, mem.offset) = (Base::Reg(RSP), mem.offset + self.start_of(area) as i32);
                        }
                        insts.push(inst);
                    }
                }
                data.insts.extend(At::all(insts.drain(..), origin));
            }
        }
    }
}

impl Traced for Inst {
    const CALL_BYTES: i64 = 8;

    fn stack_effect(&self) -> StackEffect {
        let growth = match *self {
            Inst::Push(_) => 8,
            Inst::Pop(_) => -8,
            Inst::Probe(pages) => i64::from(pages) * i64::from(PAGE_BYTES),
            Inst::Alu { op: Alu::Sub, dst: RSP, b: Operand::Imm(bytes), .. } => bytes.into(),
            Inst::Alu { op: Alu::Add, dst: RSP, b: Operand::Imm(bytes), .. } => -i64::from(bytes),
            _ => 0,
        };
        // DWARF numbers only the first eight registers in an order of its own.
        let saves = match *self {
            Inst::Push(Operand::Reg(RBX)) => vec![(3, 0)],
            Inst::Push(Operand::Reg(RBP)) => vec![(6, 0)],
            Inst::Push(Operand::Reg(reg)) if PRESERVED.contains(reg) => vec![(reg.index() as u16, 0)],
            _ => Vec::new(),
        };
        StackEffect { growth, saves }
    }
}
