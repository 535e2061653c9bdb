//! The stack frame: its layout, the prologue and the epilogue.
//!
//! From the stack pointer up: outgoing arguments, spills, the IR's frame, padding, saved high registers, saved low ones
//! and lr, and then the caller's outgoing arguments. A catching function saves what [`Unwinder`] says.

use planish_ir::{ContextSource, Convention, FuncId, Symbol};
use planish_mach::convention::Abi as _;
use planish_mach::verify::FrameContract;
use planish_mach::{At, Code, MachFunction, MachInst, Reg, RegSet, Unit};

use super::abi::SPARE;
use super::backend::Thumb1;
use super::expand::{constant, sum};
use super::inst::Inst;
use super::limit::LIMIT;
use super::unwind::{Unwinder, carriers_of, pop_high, push_high};
use crate::inst::{Address, Alu, Area, Callee, Op, Operand, Width};
use crate::regs::{CONTEXT, FUEL, IP, LOW, LR, PC, SP, r};

/// The most that one instruction moves the stack pointer by.
const STEP_BYTES: u32 = 508;

/// The highest offset of a word from the stack pointer.
pub const REACH: u32 = 1020;

/// Armv6-M jumps further than 2 KiB with `bl`, so a function must save lr unless it stays shorter. Unrolling at most
/// quadruples one of this size, and stubs and long branches at most treble that.
const SHORT_FUNCTION_BYTES: u32 = 160;

pub struct Frame<'a> {
    id: FuncId,
    spills_at: u32,
    locals_at: u32,
    /// The callee-saved low registers, and lr.
    preserved: RegSet,
    saved: RegSet,
    saved_high: RegSet,
    /// The bytes below the saved registers.
    below: u32,
    /// Idle registers that are pushed and popped only to make that room, or none.
    fillers: RegSet,
    context: ContextSource,
    /// What the prologue puts in the limit register.
    limit: Option<u32>,
    unwinder: &'a Unwinder,
    catches: bool,
    has_long_jumps: bool,
}

fn move_stack(op: Alu, bytes: u32) -> impl Iterator<Item = Op> {
    (0..bytes)
        .step_by(STEP_BYTES as usize)
        .map(move |done| Op::alu(op, SP, SP, Operand::Imm(STEP_BYTES.min(bytes - done))))
}

/// Keeps the flags.
fn stack_address(rd: Reg, offset: u32) -> Vec<Op> {
    match offset <= REACH && offset.is_multiple_of(4) {
        true => vec![Op::alu(Alu::Add, rd, SP, Operand::Imm(offset))],
        false => vec![Op::Literal { rd, bits: offset }, Op::alu(Alu::Add, rd, SP, Operand::Reg(rd))],
    }
}

/// Keeps the flags. A store beyond the reach of an offset borrows a register, which `keeper` holds meanwhile.
fn stack_access(loads: bool, rt: Reg, offset: u32, keeper: Reg) -> Vec<Op> {
    let width = Width::Word;
    let access = |address| if loads { Op::Load { width, rt, address } } else { Op::Store { width, rt, address } };
    let through = |base| [stack_address(base, offset), vec![access(Address::Offset(base, 0))]].concat();
    let borrowed = if rt == r(0) { r(1) } else { r(0) };
    match offset {
        ..=REACH => vec![access(Address::Offset(SP, offset as i32))],
        _ if loads => through(rt),
        _ => [vec![Op::mov(keeper, borrowed)], through(borrowed), vec![Op::mov(borrowed, keeper)]].concat(),
    }
}

/// What stands for a `pop` of lr, which no instruction does. [`SPARE`] must be among the registers.
pub fn pop_with_link(regs: RegSet) -> Vec<Op> {
    let low = regs & LOW;
    let rest = [Op::mov(LR, SPARE), Op::Pop(low)].into_iter().chain(move_stack(Alu::Add, 4));
    stack_access(true, SPARE, 4 * low.len() as u32, IP).into_iter().chain(rest).collect()
}

impl<'a> Frame<'a> {
    pub fn new(thumb: &Thumb1, unit: Unit, function: &MachFunction<Thumb1>, unwinder: &'a Unwinder) -> Frame<'a> {
        let Unit { program, requirements, .. } = unit;
        let &MachFunction { id, outgoing_bytes, spill_bytes, local_bytes, mut written, ref code, .. } = function;
        let (declaration, has_long_jumps) = (&program.declarations[id], thumb.cpu().architecture.has_long_jumps());
        let locals_at = (outgoing_bytes + spill_bytes).next_multiple_of(if local_bytes > 0 { 8 } else { 4 });
        let below = locals_at + local_bytes.next_multiple_of(4);
        let catches = declaration.catches;
        let context = requirements.context_source(program, id, catches);
        let limit = thumb.limit.filter(|_| requirements.base[id] && declaration.signature.convention == Convention::C);

        let mut saved_high = limit.map_or(RegSet::EMPTY, |_| RegSet::of(LIMIT));
        if context != ContextSource::Caller {
            written.insert(CONTEXT);
            saved_high |= unwinder.high & RegSet::of(FUEL);
        }
        if program.runtime.saves_all_registers(id) {
            written |= RegSet::range(r(4), SPARE);
            saved_high |= unwinder.high - RegSet::of(FUEL);
        }
        let preserved = (LOW - thumb.abi.layout(&declaration.signature).clobbers) | RegSet::of(LR);
        let mut saved = (written & preserved) | carriers_of(saved_high);

        let order = code.cfg().order;
        let insts = || order.iter().flat_map(|&block| &code.blocks[block].insts);
        let is_short = below <= STEP_BYTES && insts().map(|inst| inst.bytes()).sum::<u32>() <= SHORT_FUNCTION_BYTES;
        if !saved.is_empty() || !(has_long_jumps || is_short) {
            saved.insert(LR);
        }
        let is_misaligned = |saved: RegSet| {
            requirements.alignment[id] && (below / 4 + (saved.len() + saved_high.len()) as u32) % 2 == 1
        };
        if insts().any(|inst| matches!(inst.op, Op::ReturnCall(..))) && (!saved.is_empty() || !has_long_jumps) {
            saved |= RegSet::of(SPARE) | RegSet::of(LR);
        }
        let filler =
            (RegSet::range(r(4), CONTEXT) & (preserved - saved)).first().filter(|_| below == 0 && saved.contains(LR));
        let padding = match filler {
            _ if catches => requirements.alignment[id] && !below.is_multiple_of(8),
            Some(filler) if is_misaligned(saved) => {
                saved.insert(filler);
                false
            }
            _ => is_misaligned(saved),
        };
        let below = below + 4 * u32::from(padding);
        let fillers = RegSet::from_iter((0..4).rev().take(below as usize / 4).map(r));
        let keeps = |inst: &At<Inst>| match &inst.op {
            Op::Return(operands) => operands.uses.iter().any(|it| fillers.contains(it.at)),
            op => matches!(op, Op::ReturnCall(..)),
        };
        let is_plain = !catches
            && saved_high.is_empty()
            && saved.contains(LR)
            && (preserved & RegSet::range(r(0), r(3))).is_empty();
        let fills = unit.options.for_size && is_plain && below <= 16 && !insts().any(keeps);
        Frame {
            id,
            fillers: if fills { fillers } else { RegSet::EMPTY },
            spills_at: outgoing_bytes,
            locals_at,
            preserved,
            saved,
            saved_high,
            below,
            context,
            limit,
            unwinder,
            catches,
            has_long_jumps,
        }
    }

    /// All the stack that the function takes.
    pub fn bytes(&self) -> u32 {
        let saves = 4 * (self.saved.len() + self.saved_high.len()) as u32;
        self.below + if self.catches { self.unwinder.catch_bytes() } else { saves }
    }

    pub fn contract(&self) -> FrameContract {
        let exits = &self.unwinder.exits;
        let unwinds_by = [exits.leave, exits.raised_by(self.id)];
        FrameContract { preserved: self.preserved, stack_bytes: self.bytes(), unwinds_by }
    }

    fn unfilled_bytes(&self) -> u32 {
        self.below - 4 * self.fillers.len() as u32
    }

    fn prologue(&self) -> Vec<Op> {
        let set_context = match self.context {
            ContextSource::Caller => Vec::new(),
            ContextSource::Param(offset) => sum(CONTEXT, r(0), offset),
            ContextSource::Static(data, offset) => {
                vec![Op::Address { rd: CONTEXT, symbol: Symbol::Data(data), offset }]
            }
        };
        let mut ops = match self.saved.is_empty() {
            _ if self.catches => self.unwinder.catch(set_context),
            true => Vec::new(),
            false => [vec![Op::Push(self.saved | self.fillers)], push_high(self.saved_high), set_context].concat(),
        };
        // Whatever sets a high register has saved it by way of r4.
        if let Some(limit) = self.limit {
            ops.extend(constant(r(4), limit).into_iter().chain([Op::mov(LIMIT, r(4))]));
        }
        if let Some(fuel) = self.unwinder.fuel.filter(|_| self.context != ContextSource::Caller) {
            ops.extend(fuel.load(r(4)));
        }
        ops.extend(move_stack(Alu::Sub, self.unfilled_bytes()));
        ops
    }

    /// Ends in a return, or in a tail call of `callee`.
    fn epilogue(&self, callee: Option<Callee>) -> Vec<Op> {
        if self.catches {
            return vec![Op::TailCall(self.unwinder.exits.leave)];
        }
        let fuel = self.unwinder.fuel.filter(|_| self.context != ContextSource::Caller);
        let mut ops = fuel.map(|fuel| fuel.store()).unwrap_or_default();
        ops.extend(move_stack(Alu::Add, self.unfilled_bytes()).chain(pop_high(self.saved_high)));
        let last = match callee {
            Some(Callee::Direct(id)) if self.has_long_jumps => Op::TailCall(id),
            Some(callee) => {
                if let Callee::Direct(id) = callee {
                    ops.push(Op::Address { rd: SPARE, symbol: Symbol::Func(id), offset: 0 });
                }
                ops.push(Op::mov(IP, SPARE));
                Op::JumpTo(IP)
            }
            None if self.saved.contains(LR) => Op::Pop((self.saved - RegSet::of(LR)) | self.fillers | RegSet::of(PC)),
            None => Op::JumpTo(LR),
        };
        ops.extend((callee.is_some() && !self.saved.is_empty()).then_some(Op::Pop(self.saved)));
        ops.push(last);
        ops
    }

    fn offset(&self, area: Area, offset: u32) -> u32 {
        offset
            + match area {
                Area::Outgoing => 0,
                Area::Spills => self.spills_at,
                Area::Locals => self.locals_at,
                Area::Incoming => self.bytes(),
            }
    }

    pub fn apply(&self, code: &mut Code<Inst>) {
        code.each_block(|insts| {
            // From when ip has a value for an accessor until that call, lr is free in its place.
            let mut keeper = IP;
            for At { inst, origin } in std::mem::take(insts) {
                keeper = match inst.op {
                    Op::Mov { rd: IP, .. } => LR,
                    Op::Call(..) => IP,
                    _ => keeper,
                };
                let ops = match inst.0.op {
                    Op::Entry(_) => self.prologue(),
                    Op::Return(_) => self.epilogue(None),
                    Op::ReturnCall(callee, _) => self.epilogue(Some(callee)),
                    Op::Raise(_) => vec![Op::TailCall(self.unwinder.exits.raised_by(self.id))],
                    Op::Call(callee, mut operands) => {
                        operands.forget_bindings();
                        vec![Op::Call(callee, operands)]
                    }
                    Op::StackAddress { rd, area, offset } => stack_address(rd, self.offset(area, offset)),
                    Op::Load { rt, address: Address::Stack(area, at), .. } => {
                        stack_access(true, rt, self.offset(area, at), keeper)
                    }
                    Op::Store { rt, address: Address::Stack(area, at), .. } => {
                        stack_access(false, rt, self.offset(area, at), keeper)
                    }
                    op => {
                        insts.push(At::new(op, origin));
                        continue;
                    }
                };
                insts.extend(At::all(ops, origin));
            }
        });
    }
}
