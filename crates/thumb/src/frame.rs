//! The stack frame: its layout, the prologue and the epilogue.
//!
//! From the stack pointer up: outgoing arguments, spills, the IR's frame, padding, saved floats, saved core
//! registers, and then the caller's outgoing arguments. A catching function saves what [`Unwinder`] says.

use planish_ir::{ContextSource, FuncId, Function, Symbol};
use planish_mach::trace::{StackEffect, Traced};
use planish_mach::verify::FrameContract;
use planish_mach::{At, Code, MachFunction, Reg, RegSet, Unit};

use crate::backend::Thumb;
use crate::inst::{Address, Alu, Area, Callee, FuelOp, Inst, Op, Operand};
use crate::regs::{CONTEXT, CORE, FLOAT, FUEL, LR, PC, PLATFORM, SP, r, s};
use crate::unwind::Unwinder;

/// More than the prologue of any function with a large frame pushes.
const MOST_SAVED_BYTES: u32 = 128;

/// The sizes of the parts of a frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Areas {
    spills_at: u32,
    locals_at: u32,
    end: u32,
    /// Whether some offsets are too large for their instructions, so that lr is kept for addresses.
    pub far: bool,
}

impl Areas {
    /// `incoming` are the bytes of the function's own arguments and results on the stack.
    pub fn new(function: &MachFunction<Thumb>, incoming: u32) -> Areas {
        let &MachFunction { outgoing_bytes, spill_bytes, local_bytes, ref code, .. } = function;
        let locals_at = (outgoing_bytes + spill_bytes).next_multiple_of(if local_bytes > 0 { 8 } else { 4 });
        let end = locals_at + local_bytes.next_multiple_of(4);
        let highest = end + MOST_SAVED_BYTES + incoming;
        let moves_float = |inst: &At<Inst>| matches!(inst.op, Op::FloatLoad { .. } | Op::FloatStore { .. });
        let far =
            highest > 4095 || (highest > 1020 && code.blocks.values().flat_map(|block| &block.insts).any(moves_float));
        Areas { spills_at: outgoing_bytes, locals_at, end, far }
    }
}

/// The doubles from d8 up to the highest that holds one of `regs`, as singles: `vpush` takes only a run.
pub fn saved_doubles(regs: RegSet) -> RegSet {
    let highest = (regs & RegSet::range(s(16), s(31))).last();
    highest.map_or(RegSet::EMPTY, |highest| RegSet::range(s(16), Reg::from_index(highest.index() | 1)))
}

/// `rd = rn + amount`, in as many steps as that takes, with no other register and no flags.
pub fn add_in_steps(rd: Reg, mut rn: Reg, op: Alu, mut amount: u32) -> Vec<Op> {
    let mut steps = Vec::new();
    while amount != 0 || rn != rd {
        let step = if amount < 4096 { amount } else { amount & (0xff00_0000 >> amount.leading_zeros()) };
        steps.push(if step == 0 { Op::mov(rd, rn) } else { Op::alu(op, rd, rn, Operand::Imm(step)) });
        (rn, amount) = (rd, amount - step);
    }
    steps
}

pub struct Frame<'a> {
    id: FuncId,
    areas: Areas,
    /// The callee-saved registers.
    preserved: RegSet,
    saved: RegSet,
    /// The bytes below the saved registers.
    below: u32,
    context: ContextSource,
    unwinder: &'a Unwinder,
    catches: bool,
}

impl<'a> Frame<'a> {
    /// `clobbers` is what the function's signature lets it destroy.
    pub fn new(unit: Unit, function: &MachFunction<Thumb>, clobbers: RegSet, unwinder: &'a Unwinder) -> Frame<'a> {
        let Unit { program, requirements, .. } = unit;
        let (id, areas, mut written) = (function.id, function.details.areas, function.written);
        let preserved = ((CORE | FLOAT) - clobbers - RegSet::of(SP) - RegSet::of(PC)) | RegSet::of(LR);
        let catches = unwinder.catches[id];
        let context = requirements.context_source(program, id, catches);
        let calls_outside = |body: &Function| body.ops().any(|op| program.leaves_by(op));
        if unwinder.lends_platform_register && program.bodies[id].as_ref().is_some_and(calls_outside) {
            written.insert(PLATFORM);
        }
        if context != ContextSource::Caller {
            written.insert(CONTEXT);
            written |= unwinder.fuel.map_or(RegSet::EMPTY, |_| RegSet::of(FUEL));
        }
        let mut saved = (written & preserved & CORE) | saved_doubles(written);
        if program.runtime.saves_all_registers(id) {
            saved |= unwinder.saved_by_suspension();
        }
        // Popping the return address costs no more than a separate return.
        if areas.far || !(saved & CORE).is_empty() {
            saved.insert(LR);
        }
        let mut frame = Frame { id, areas, preserved, saved, below: areas.end, context, unwinder, catches };
        if requirements.alignment[id] && !frame.bytes().is_multiple_of(8) {
            let filler = (RegSet::range(r(4), r(7)) & (preserved - saved)).first();
            match filler.filter(|_| frame.below == 0 && !frame.catches) {
                Some(reg) => frame.saved.insert(reg),
                None => frame.below += 4,
            }
        }
        frame
    }

    /// All the stack that the function takes.
    pub fn bytes(&self) -> u32 {
        self.below + if self.catches { self.unwinder.catch_bytes() } else { 4 * self.saved.len() as u32 }
    }

    pub fn contract(&self) -> FrameContract {
        FrameContract {
            preserved: self.preserved,
            stack_bytes: self.bytes(),
            unwinds_by: [self.unwinder.returns_by, self.unwinder.exits.raised_by(self.id)],
        }
    }

    fn set_context(&self) -> Vec<Op> {
        match self.context {
            ContextSource::Caller => Vec::new(),
            ContextSource::Param(offset) => add_in_steps(CONTEXT, r(0), Alu::Add, offset),
            ContextSource::Static(data, offset) => {
                vec![Op::Address { rd: CONTEXT, symbol: Symbol::Data(data), offset }]
            }
        }
    }

    /// Whether the function loads the fuel register on entry and stores it on exit.
    fn holds_fuel(&self) -> bool {
        self.unwinder.fuel.is_some() && self.context != ContextSource::Caller
    }

    fn prologue(&self) -> Vec<Op> {
        let mut ops = if self.catches {
            self.unwinder.catch(self.set_context())
        } else {
            let pushes = [self.saved & CORE, self.saved & FLOAT].into_iter().filter(|regs| !regs.is_empty());
            pushes.map(Op::Push).chain(self.set_context()).collect()
        };
        ops.extend(self.holds_fuel().then_some(Op::Fuel(FuelOp::Load)));
        ops.extend(add_in_steps(SP, SP, Alu::Sub, self.below));
        ops
    }

    /// Ends in a return, or in a tail call of `callee`.
    fn epilogue(&self, callee: Option<Callee>) -> Vec<Op> {
        if self.catches {
            return vec![Op::TailCall(self.unwinder.returns_by)];
        }
        let mut ops = Vec::from_iter(self.holds_fuel().then_some(Op::Fuel(FuelOp::Store)));
        ops.extend(add_in_steps(SP, SP, Alu::Add, self.below));
        ops.extend(Some(self.saved & FLOAT).filter(|regs| !regs.is_empty()).map(Op::Pop));
        let core = self.saved & CORE;
        ops.extend((callee.is_some() && !core.is_empty()).then_some(Op::Pop(core)));
        ops.push(match callee {
            Some(Callee::Direct(id)) => Op::TailCall(id),
            Some(Callee::Indirect(code)) => Op::JumpTo(code),
            None if core.contains(LR) => Op::Pop((core - RegSet::of(LR)) | RegSet::of(PC)),
            None => Op::JumpTo(LR),
        });
        ops
    }

    fn offset(&self, area: Area, offset: u32) -> u32 {
        offset
            + match area {
                Area::Outgoing => 0,
                Area::Spills => self.areas.spills_at,
                Area::Locals => self.areas.locals_at,
                Area::Incoming => self.bytes(),
            }
    }

    pub fn apply(&self, code: &mut Code<Inst>) {
        for (block, data) in code.blocks.iter_mut() {
            let mut insts: Vec<At<Inst>> = Vec::with_capacity(data.insts.len());
            for At { inst: Inst { op, when }, origin } in std::mem::take(&mut data.insts) {
                let placed = |op| At::new(Inst { op, when }, origin);
                let mut extend = |ops: Vec<Op>| insts.extend(ops.into_iter().map(placed));
                match op {
                    Op::Entry(_) if block == Function::ENTRY => extend(self.prologue()),
                    Op::Return(_) => extend(self.epilogue(None)),
                    Op::ReturnCall(callee, _) => extend(self.epilogue(Some(callee))),
                    Op::Raise(_) => extend(vec![Op::TailCall(self.unwinder.exits.raised_by(self.id))]),
                    Op::Call(callee, mut operands) => {
                        operands.forget_bindings();
                        if operands.clobbers.contains(PLATFORM) && self.unwinder.lends_platform_register {
                            extend(self.unwinder.lend_platform_register().collect());
                        }
                        operands.clobbers.remove(PLATFORM);
                        insts.push(placed(Op::Call(callee, operands)));
                    }
                    Op::StackAddress { rd, area, offset } => {
                        extend(add_in_steps(rd, SP, Alu::Add, self.offset(area, offset)))
                    }
                    mut op => {
                        let before = self.place_address(&mut op);
                        insts.extend(before.into_iter().chain([op]).map(placed));
                    }
                }
            }
            data.insts = insts;
        }
    }

    /// Makes a stack address relative to sp, or to lr, which the returned instructions then set.
    fn place_address(&self, op: &mut Op) -> Vec<Op> {
        let reach = if matches!(op, Op::Load { .. } | Op::Store { .. }) { 4096 } else { 1024 };
        let Some(address) = op.address_mut() else { return Vec::new() };
        let Address::Stack(area, offset) = *address else { return Vec::new() };
        let offset = self.offset(area, offset);
        if offset < reach {
            *address = Address::Offset(SP, offset as i32);
            return Vec::new();
        }
        *address = Address::Offset(LR, (offset % reach) as i32);
        let page = offset - offset % reach;
        add_in_steps(LR, SP, Alu::Add, page)
    }
}

impl Traced for Inst {
    fn stack_effect(&self) -> StackEffect {
        let growth = match self.op {
            Op::Push(regs) => 4 * regs.len() as i64,
            Op::Pop(regs) => -4 * regs.len() as i64,
            Op::Alu { op: Alu::Sub, rd: SP, src: Operand::Imm(bytes), .. } => bytes.into(),
            Op::Alu { op: Alu::Add, rd: SP, src: Operand::Imm(bytes), .. } => -i64::from(bytes),
            _ => 0,
        };
        // DWARF numbers d0 as 256.
        let number = |reg: Reg| match reg.index() as u16 {
            core @ (4..=11 | 14) => Some(core),
            single @ 16.. if single % 2 == 0 => Some(256 + (single - 16) / 2),
            _ => None,
        };
        let pushed = if let Op::Push(regs) = self.op { regs } else { RegSet::EMPTY };
        let saves = pushed.iter().zip((0..).step_by(4)).filter_map(|(reg, offset)| Some((number(reg)?, offset)));
        StackEffect { growth, saves: saves.collect() }
    }
}
