//! The stack frame: its layout, the prologue and the epilogue.
//!
//! From the stack pointer up: outgoing arguments, spills, the IR's frame, saved registers, and then the caller's
//! outgoing arguments. A small frame has the saved registers lowest instead, so that the first store's writeback
//! allocates the whole frame. A catching function saves what [`Unwinder`] says.

use planish_ir::{ContextSource, FuncId, Symbol};
use planish_mach::trace::{StackEffect, Traced};
use planish_mach::verify::FrameContract;
use planish_mach::{At, Code, MachFunction, Reg, RegSet, Unit};

use crate::backend::Aarch64;
use crate::immediate::{self, Steps};
use crate::inst::{Address, Alu, Area, Direction, Inst, Operand, PROBE_BYTES, Place, Size, Transfer, Width};
use crate::regs::{CONTEXT, FLOAT, GENERAL, IP0, MEMORY, PRESERVED, SP, TAIL_TARGET, ZR, x};
use crate::unwind::Unwinder;

/// The largest aligned adjustment of sp that the writeback of both a single store and a single load can encode.
const LONGEST_PUSH: u32 = 240;

/// The bytes that [`save`] fills.
pub fn saved_bytes(regs: RegSet) -> u32 {
    (8 * regs.len() as u32).next_multiple_of(16)
}

/// Allocates `bytes` of stack and stores `regs` at the bottom, or loads `regs` and frees the bytes.
pub fn save(direction: Direction, regs: RegSet, bytes: u32) -> Vec<Inst> {
    let (mut insts, mut offset) = (Vec::new(), 0);
    for (bank, width) in [(GENERAL, Width::Int(Size::X)), (FLOAT, Width::Float(Size::X))] {
        for pair in (regs & bank).iter().collect::<Vec<_>>().chunks(2) {
            let address = match (offset, direction) {
                (0, Direction::Store) => Address::Push(bytes),
                (0, Direction::Load) => Address::Pop(bytes),
                _ => Address::Offset(SP, offset),
            };
            let (rt, second) = (pair[0], pair.get(1).copied());
            insts.push(Inst::Transfer(Transfer { direction, width, rt, second, address, guarded: false }));
            offset += 8 * pair.len() as i32;
        }
    }
    if direction == Direction::Load {
        insts.reverse();
    }
    insts
}

/// Makes `transfer` at any offset from `base`, by way of [`IP0`] if need be.
pub fn transfer_at(transfer: Transfer, base: Reg, offset: i64) -> Steps {
    let (page, within) = immediate::split_offset(transfer.width, offset);
    let mut steps = if page == 0 { Steps::new() } else { immediate::add(IP0, base, page) };
    let address = Address::Offset(if page == 0 { base } else { IP0 }, within);
    steps.push(Inst::Transfer(Transfer { address, ..transfer }));
    steps
}

/// Moves a pointer to or from the field at `offset` from the context.
pub fn field(direction: Direction, rt: Reg, offset: i32) -> Steps {
    let (width, address) = (Width::Int(Size::X), Address::Offset(CONTEXT, 0));
    transfer_at(Transfer { direction, width, rt, second: None, address, guarded: false }, CONTEXT, offset.into())
}

pub struct Frame<'a> {
    id: FuncId,
    saved: RegSet,
    /// The bytes allocated while saving registers, and (`below`) the bytes allocated afterward.
    pushed: u32,
    below: u32,
    spills_at: u32,
    locals_at: u32,
    context: ContextSource,
    guarded: Option<i32>,
    unwinder: &'a Unwinder,
    catches: bool,
}

impl<'a> Frame<'a> {
    pub fn new(
        Unit { program, requirements, .. }: Unit,
        function: &MachFunction<Aarch64>,
        unwinder: &'a Unwinder,
    ) -> Frame<'a> {
        let &MachFunction { id, written, spill_bytes, local_bytes, .. } = function;
        // The spill area comes next and starts with the vector slots, which need 16-byte alignment.
        let outgoing = function.outgoing_bytes.next_multiple_of(if function.details.has_vectors { 16 } else { 1 });
        let catches = program.declarations[id].catches;
        let guarded = program.runtime.memories.guarded.filter(|_| requirements.base[id]).map(|it| it.offset);
        let context = requirements.context_source(program, id, catches);
        let mut saved = written & PRESERVED;
        if program.runtime.saves_all_registers(id) {
            saved |= unwinder.kept;
        }
        if context != ContextSource::Caller {
            saved.insert(CONTEXT);
            saved |= guarded.map_or(RegSet::EMPTY, |_| RegSet::of(MEMORY));
        }
        let locals_at = (outgoing + spill_bytes).next_multiple_of(8);
        let (mut pushed, mut below) = (saved_bytes(saved), (locals_at + local_bytes).next_multiple_of(16));
        let mut start = 0;
        if catches {
            pushed = unwinder.catch_bytes();
        } else if pushed > 0 && outgoing == 0 && pushed + below <= LONGEST_PUSH {
            (start, pushed, below) = (pushed, pushed + below, 0);
        }
        let (spills_at, locals_at) = (start + outgoing, start + locals_at);
        Frame { id, saved, pushed, below, spills_at, locals_at, context, guarded, unwinder, catches }
    }

    /// All the stack that the function takes.
    pub fn bytes(&self) -> u32 {
        self.pushed + self.below
    }

    pub fn contract(&self) -> FrameContract {
        FrameContract {
            preserved: PRESERVED,
            stack_bytes: self.bytes(),
            unwinds_by: [self.unwinder.exits.leave, self.unwinder.exits.raised_by(self.id)],
        }
    }

    fn set_context(&self) -> Steps {
        let mut steps = match self.context {
            ContextSource::Caller => return Steps::new(),
            ContextSource::Param(offset) => immediate::add(CONTEXT, x(0), offset.into()),
            ContextSource::Static(data, offset) => {
                let locate = Inst::Locate { rd: CONTEXT, place: Place::Symbol(Symbol::Data(data)) };
                [locate].into_iter().chain(immediate::add(CONTEXT, CONTEXT, offset.into())).collect()
            }
        };
        steps.extend(self.guarded.into_iter().flat_map(|offset| field(Direction::Load, MEMORY, offset)));
        steps
    }

    fn prologue(&self) -> Vec<Inst> {
        let mut insts = match self.catches {
            true => self.unwinder.catch(self.set_context()),
            false => save(Direction::Store, self.saved, self.pushed).into_iter().chain(self.set_context()).collect(),
        };
        let (pages, rest) = (self.below / PROBE_BYTES, self.below % PROBE_BYTES);
        insts.extend((pages > 0).then_some(Inst::Probe(pages)));
        insts.extend(immediate::add(SP, SP, -i64::from(rest)));
        // Keeps the untouched bytes here, plus a callee's first push, smaller than a guard page.
        if rest > PROBE_BYTES / 2 {
            insts.push(Inst::transfer(Direction::Store, Width::Int(Size::X), ZR, Address::Offset(SP, 0)));
        }
        insts
    }

    /// `last` is the return or the tail call.
    fn epilogue(&self, last: Inst) -> Vec<Inst> {
        if self.catches {
            return vec![Inst::TailCall(self.unwinder.exits.leave)];
        }
        let restore = save(Direction::Load, self.saved, self.pushed);
        immediate::add(SP, SP, self.below.into()).into_iter().chain(restore).chain([last]).collect()
    }

    fn offset(&self, area: Area, offset: u32) -> i64 {
        let start = match area {
            Area::Outgoing => 0,
            Area::Spills => self.spills_at,
            Area::Locals => self.locals_at,
            Area::Incoming => self.bytes(),
        };
        i64::from(start) + i64::from(offset)
    }

    pub fn apply(&self, code: &mut Code<Inst>) {
        let mut insts = Vec::new();
        for data in code.blocks.values_mut() {
            for At { inst, origin } in std::mem::take(&mut data.insts) {
                match inst {
                    Inst::Entry(_) => insts.extend(self.prologue()),
                    Inst::Return(_) => insts.extend(self.epilogue(Inst::Ret)),
                    Inst::ReturnCall(callee, _) => {
                        insts.extend(self.epilogue(callee.map_or(Inst::TailCallTo(TAIL_TARGET), Inst::TailCall)));
                    }
                    Inst::Raise(_) => insts.push(Inst::TailCall(self.unwinder.exits.raised_by(self.id))),
                    // Dropping the operand lists lets tail merging see equal calls as equal.
                    Inst::Call(callee, _) => insts.push(Inst::Call(callee, Box::default())),
                    Inst::StackAddress { rd, area, offset } => {
                        insts.extend(immediate::add(rd, SP, self.offset(area, offset)));
                    }
                    Inst::Transfer(transfer @ Transfer { address: Address::Stack(area, offset), .. }) => {
                        insts.extend(transfer_at(transfer, SP, self.offset(area, offset)));
                    }
                    inst => insts.push(inst),
                }
                data.insts.extend(At::all(insts.drain(..), origin));
            }
        }
    }
}

impl Traced for Inst {
    fn stack_effect(&self) -> StackEffect {
        let growth = match *self {
            Inst::Transfer(Transfer { address: Address::Push(bytes), .. }) => bytes.into(),
            Inst::Transfer(Transfer { address: Address::Pop(bytes), .. }) => -i64::from(bytes),
            Inst::Probe(pages) => i64::from(pages) * i64::from(PROBE_BYTES),
            Inst::Alu { op: Alu::Sub, rd: SP, src: Operand::Imm(bytes), .. } => bytes as i64,
            Inst::Alu { op: Alu::Add, rd: SP, src: Operand::Imm(bytes), .. } => -(bytes as i64),
            _ => 0,
        };
        let (stored, offset) = match *self {
            Inst::Transfer(Transfer { direction: Direction::Store, rt, second, address, .. }) => match address {
                Address::Push(_) => ([Some(rt), second], 0),
                Address::Offset(SP, offset) => ([Some(rt), second], offset.into()),
                _ => ([None; 2], 0),
            },
            _ => ([None; 2], 0),
        };
        // DWARF numbers v0 as 64.
        let number = |reg: Reg| reg.index() as u16 + if FLOAT.contains(reg) { 32 } else { 0 };
        let saves = stored.into_iter().flatten().zip([offset, offset + 8]).filter(|&(reg, _)| PRESERVED.contains(reg));
        StackEffect { growth, saves: saves.map(|(reg, offset)| (number(reg), offset)).collect() }
    }
}
