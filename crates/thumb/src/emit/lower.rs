//! Turns a function's instructions into pieces, each in its shortest form, and gathers `it` blocks.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, DataContents, Symbol};
use planish_mach::Reg;
use rustc_hash::FxHashMap;

use super::body::{Body, Exit, Form, Label, Literal, Piece, Slot};
use super::dialect::Dialect;
use super::encode::operands::general;
use super::encode::relative::{self, Reach};
use super::{Cause, Context, EncodeError, MAX_TABLE_ENTRIES, encode, supported};
use crate::inst::{Callee, Cond, Flags, Inst, Op};
use crate::regs::{LOW, PC};

pub fn lower(insts: &[Inst], context: &Context) -> Result<Body, Cause> {
    let body = Body { dialect: Dialect::of(context.cpu.architecture), ..Body::default() };
    let mut lowering = Lowering { context, body, blocks: SecondaryMap::new(), bounds: Vec::new(), open_block: None };
    lowering.find_labels(insts)?;
    for (index, inst) in insts.iter().enumerate() {
        let first = lowering.body.slots.len();
        lowering.inst(index, inst)?;
        lowering.body.slots[first..].iter_mut().for_each(|slot| slot.inst = Some(index as u32));
    }
    Ok(lowering.body)
}

struct Lowering<'a> {
    context: &'a Context<'a>,
    body: Body,
    /// Each block's label, and the index of the instruction that defines it.
    blocks: SecondaryMap<Block, Option<(Label, usize)>>,
    /// For each instruction, an upper bound on its offset.
    bounds: Vec<i64>,
    /// The first condition and the length of the `it` block that the next instruction may join.
    open_block: Option<(Cond, u8)>,
}

/// An upper bound on the bytes of pools and islands that earlier code can still place later.
const DEFERRED_BYTES: i64 = 8192;

/// The most bytes that an instruction gives rise to, with its `it`, trampolines, literal, pool or island.
fn size_bound(inst: &Inst) -> i64 {
    match &inst.op {
        Op::Label(_) => 0,
        Op::JumpTable { targets, .. } => 12 + 6 * targets.len() as i64,
        Op::Literal { .. } | Op::DoubleLiteral { .. } | Op::Address { .. } => 20,
        Op::JumpIf(..) | Op::JumpIfZero { .. } | Op::TailCall(_) | Op::Trap(..) => 10,
        _ if inst.when.is_some() => 6,
        _ => 4,
    }
}

/// Whether the instruction, if it runs, never falls through.
fn leaves(op: &Op) -> bool {
    match *op {
        Op::Pop(list) => list.contains(PC),
        Op::Load { rt, .. } => rt == PC,
        _ => matches!(op, Op::JumpTo(_) | Op::Undefined),
    }
}

fn ends_it_block(op: &Op) -> bool {
    match *op {
        Op::Alu { flags, .. } | Op::Mov { flags, .. } | Op::Mvn { flags, .. } | Op::ShiftBy { flags, .. } => {
            flags == Flags::Set
        }
        _ => matches!(op, Op::Test { .. } | Op::FloatFlags | Op::Call(..)) || leaves(op),
    }
}

impl Lowering<'_> {
    fn find_labels(&mut self, insts: &[Inst]) -> Result<(), Cause> {
        let mut bound = 0;
        for (index, inst) in insts.iter().enumerate() {
            self.bounds.push(bound);
            bound += size_bound(inst);
            if let Op::Label(block) = inst.op
                && self.blocks[block].replace((self.body.new_label(), index)).is_some()
            {
                return Err(Cause::Label(block));
            }
        }
        // This limit is far beyond the reach of any branch, and keeps offsets from overflowing.
        if bound > i32::MAX.into() { Err(Cause::OutOfReach) } else { Ok(()) }
    }

    fn block(&self, block: Block) -> Result<(Label, usize), Cause> {
        self.blocks[block].ok_or(Cause::Label(block))
    }

    fn push(&mut self, piece: Piece, when: Option<Cond>) {
        self.open_block = when.map(|cond| match self.open_block {
            Some((first, length @ ..4)) if cond == first || cond == first.inverse() => (first, length + 1),
            _ => {
                self.body.slots.push(Piece::It.into());
                (cond, 1)
            }
        });
        self.body.slots.push(Slot { when, ..piece.into() });
    }

    fn inst(&mut self, index: usize, inst: &Inst) -> Result<(), Cause> {
        let Inst { ref op, when } = *inst;
        let Context { assembly, program, cpu, .. } = *self.context;
        let is_thumb1 = self.body.dialect.is_thumb1();
        if !supported(op, cpu) || (is_thumb1 && when.is_some()) {
            return Err(Cause::Unsupported { inst: inst.to_string(), cpu: cpu.name });
        }
        let refuse = |error| Cause::Encoding { inst: inst.to_string(), error };
        match *op {
            Op::Label(_)
            | Op::Jump(_)
            | Op::JumpIf(..)
            | Op::JumpIfZero { .. }
            | Op::JumpTable { .. }
            | Op::NearJump(_)
            | Op::Trap(..)
                if when.is_some() =>
            {
                return Err(refuse(EncodeError::Conditional));
            }
            Op::Label(block) => self.push(Piece::Label(self.block(block)?.0), None),
            Op::Jump(to) => self.branch(None, self.block(to)?.0),
            Op::JumpIf(cond, to) => self.branch(Some(cond), self.block(to)?.0),
            Op::JumpIfZero { zero, rn, to } => {
                general(rn).map_err(refuse)?;
                let form = (!LOW.contains(rn)).then_some(Form::Narrow);
                self.push(Piece::BranchIfZero { zero, rn, to: self.block(to)?.0, form }, None);
            }
            Op::JumpTable { index: rm, ref targets } => {
                general(rm).map_err(refuse)?;
                self.table(index, rm, targets)?;
            }
            Op::Call(Callee::Direct(callee), _) => self.push(Piece::Call(callee), when),
            Op::NearJump(to) => self.push(Piece::NearJump(to), None),
            Op::TailCall(to) => {
                let far = is_thumb1 || self.context.needs_linker(to);
                self.push(Piece::Exit(Exit { cond: when, to, label: None, via: None, far }), None);
            }
            Op::Trap(cond, trap) => {
                let &to = assembly.trap_stubs.get(&trap).ok_or(Cause::NoStub(trap))?;
                let (label, far) = (Some(self.body.new_label()), is_thumb1 || self.context.needs_linker(to));
                self.push(Piece::Exit(Exit { cond, to, label, via: None, far }), None);
            }
            Op::Literal { rd, bits } => self.load(rd, Literal::Word(bits), when).map_err(refuse)?,
            Op::DoubleLiteral { rd, bits } => self.load(rd, Literal::Double(bits), when).map_err(refuse)?,
            Op::Address { rd, symbol, offset } => {
                general(rd).map_err(refuse)?;
                match symbol {
                    // RAM does not move with the code.
                    Symbol::Data(data) if matches!(program.data[data].contents, DataContents::Reserved(_)) => {
                        self.load(rd, Literal::Absolute { data, offset }, when).map_err(refuse)?;
                    }
                    Symbol::Data(_) | Symbol::Func(_) => {
                        let add = self.body.new_label();
                        self.load(rd, Literal::Relative { symbol, offset, add }, when).map_err(refuse)?;
                        self.push(Piece::AddPc { rd, label: add }, when);
                    }
                }
            }
            _ => {
                let encoding = encode(op, when.is_some()).map_err(refuse)?;
                let piece = Piece::Fixed(encoding);
                if when.is_none() && leaves(op) {
                    self.body.slots.push(Slot { is_barrier: true, ..piece.into() });
                } else {
                    self.push(piece, when);
                }
            }
        }
        if ends_it_block(op) {
            self.open_block = None;
        }
        Ok(())
    }

    fn branch(&mut self, cond: Option<Cond>, to: Label) {
        self.push(Piece::Branch { cond, to, form: Form::Narrow }, None);
    }

    fn load(&mut self, rt: Reg, literal: Literal, when: Option<Cond>) -> Result<(), EncodeError> {
        relative::load_literal(rt, literal.precision(), true, 0)?;
        self.push(Piece::Load { rt, literal, entry: None, wide: !LOW.contains(rt) }, when);
        Ok(())
    }

    /// `tbb` and `tbh` reach only a limited distance forward. Other targets get a trampoline right after the table.
    fn table(&mut self, position: usize, index: Reg, blocks: &[Block]) -> Result<(), Cause> {
        if !(1..=MAX_TABLE_ENTRIES).contains(&blocks.len()) {
            return Err(Cause::TableSize(blocks.len()));
        }
        let mut trampolines = Vec::new();
        let mut trampoline_of = FxHashMap::default();
        let mut targets = Vec::new();
        for &block in blocks {
            let (label, defined_at) = self.block(block)?;
            let bound = self.bounds[defined_at] - self.bounds[position] + DEFERRED_BYTES;
            targets.push(if defined_at > position && Reach::HALFWORD_TABLE.covers(bound) {
                label
            } else {
                *trampoline_of.entry(label).or_insert_with(|| {
                    let trampoline = self.body.new_label();
                    trampolines.push((trampoline, label));
                    trampoline
                })
            });
        }
        self.push(Piece::Table { index, targets: targets.into(), halfwords: false, dialect: self.body.dialect }, None);
        for (trampoline, to) in trampolines {
            self.push(Piece::Label(trampoline), None);
            self.branch(None, to);
        }
        Ok(())
    }
}
