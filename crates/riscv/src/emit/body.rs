//! One function as pieces whose sizes or bytes may still depend on distances.
//!
//! A branch reaches 4 KiB. So a conditional trap goes by way of a jump to its stub, which the branches near it share. Those
//! jumps, and the exact tests of bounds checks, are cold code. It is placed where control cannot fall into it.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, FuncId, Program, Symbol, Trap};
use planish_mach::link::needs_linker;
use planish_mach::stubs::TrapStubs;
use planish_mach::{Cause, Flow, MachInst, Reg};
use rustc_hash::FxHashMap;

use super::{EncodeError, size};
use crate::immediate;
use crate::inst::{Callee, Inst};
use crate::millicode::Library;
use crate::op::{Alu, Cond, Op, Test, Width};
use crate::regs::{LIMIT, RA, T0, T1, ZERO};

/// Cold code is placed at the first chance once its earliest branch lies so many bytes back.
const PATIENCE: u32 = 1536;
/// How far back a branch may go to a jump that has been placed, by the estimates.
const BACKWARD_REACH: u32 = 3584;
/// What a jump through a table takes, up to its padding.
pub const DISPATCH_BYTES: u32 = 20;

pub struct Context<'a> {
    pub program: &'a Program,
    pub stubs: &'a TrapStubs,
    pub millicode: Library,
    /// Whether [`super::veneers`] will run.
    pub has_veneers: bool,
    /// The position of each function that has code.
    pub positions: SecondaryMap<FuncId, Option<u32>>,
}

/// An index into [`Body::labels`].
pub type Label = u32;

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Label(Label),
    /// By its position. Veneers are numbered after the functions.
    Function(u32),
}

/// The forms of a [`Piece::Jump`], the shortest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Compressed,
    Branch,
    /// From here on, the inverse of any test skips the jump.
    Jal,
    Anywhere,
}

#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub enum Piece {
    /// With its size.
    Op(Op, u8),
    Label(Label),
    Jump { test: Option<Test>, link: Reg, to: Place, reach: Reach },
    /// A call of a function that only the linker can find, or with no link a jump to it.
    Import { link: Reg, callee: FuncId },
    Locate { rd: Reg, symbol: Symbol, addend: i32 },
    /// The jump through the table that follows at the next multiple of 4.
    Dispatch { index: Reg },
    /// The distance from the first label to the second.
    Entry(Label, Label),
}

#[derive(Debug, Default)]
pub struct Body {
    pub pieces: Vec<Piece>,
    /// The offset of each label.
    pub labels: Vec<u32>,
    /// The index of the first piece of each instruction.
    pub firsts: Vec<u32>,
    pub has_table: bool,
    /// Whether the isolation check knows it by its bytes, so that nothing may be put in it.
    pub is_fixed: bool,
}

/// The instructions of a [`Piece::Dispatch`], for a table so far from the first.
pub fn dispatch(index: Reg, table: i32) -> [Op; 6] {
    [
        Op::Auipc { rd: T0, upper: 0 },
        Op::imm(Alu::Sll, T1, index, 2),
        Op::reg(Alu::Add, T1, T1, T0),
        Op::Load { width: Width::Word, rd: T1, base: T1, offset: table },
        Op::reg(Alu::Add, T0, T0, T1),
        Op::Jalr { rd: ZERO, base: T0, offset: table },
    ]
}

impl Piece {
    /// The size in bytes of the piece when placed at `offset`.
    pub fn size(&self, offset: u32) -> u32 {
        match *self {
            Piece::Op(_, bytes) => bytes.into(),
            Piece::Label(_) => 0,
            Piece::Jump { reach: Reach::Compressed, .. } => 2,
            Piece::Jump { reach: Reach::Branch, .. } | Piece::Entry(..) => 4,
            Piece::Jump { test, reach, .. } => {
                test.map_or(0, |test| size(Op::Branch { test, distance: 0 })) + if reach == Reach::Jal { 4 } else { 8 }
            }
            Piece::Import { .. } | Piece::Locate { .. } => 8,
            Piece::Dispatch { .. } => (offset + DISPATCH_BYTES).next_multiple_of(4) - offset,
        }
    }
}

fn plain(op: Op) -> Piece {
    Piece::Op(op, size(op) as u8)
}

pub fn jump(test: Option<Test>, link: Reg, to: Place) -> Piece {
    Piece::Jump { test, link, to, reach: Reach::Compressed }
}

struct Builder<'a> {
    body: Body,
    context: &'a Context<'a>,
    blocks: FxHashMap<Block, Label>,
    /// An estimate of the bytes so far.
    offset: u32,
    /// The cold code that waits for a place, and where its earliest branch lies.
    cold: Vec<Piece>,
    waiting_since: u32,
    /// The latest jump to each trap's stub, with its offset once it has been placed.
    exits: BTreeMap<Trap, (Label, Option<u32>)>,
}

impl Body {
    pub fn new(insts: &[Inst], context: &Context) -> Result<Body, Cause> {
        let (body, blocks, cold, exits) = Default::default();
        let mut builder = Builder { body, context, blocks, offset: 0, cold, waiting_since: 0, exits };
        builder.blocks =
            insts.iter().filter_map(Inst::as_label).map(|block| (block, builder.body.new_label())).collect();
        for inst in insts {
            builder.body.firsts.push(builder.body.pieces.len() as u32);
            builder.add(inst).map_err(|error| Cause::cannot_encode(inst, error))?;
            builder.offset += inst.bytes();
            let falls_through = inst.ending().is_none() && !matches!(inst, Inst::Jump(_) | Inst::JumpTable { .. });
            if !falls_through && builder.offset - builder.waiting_since > PATIENCE {
                builder.place_cold_code();
            }
        }
        builder.place_cold_code();
        Ok(builder.body)
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(0);
        self.labels.len() as Label - 1
    }

    /// Each piece with its offset.
    pub fn placed(&self) -> impl Iterator<Item = (&Piece, u32)> {
        self.pieces.iter().scan(0, |end, piece| Some((piece, std::mem::replace(end, *end + piece.size(*end)))))
    }

    /// The offset of each instruction.
    pub fn starts(&self) -> Vec<u32> {
        let mut offsets = Vec::from_iter(self.placed().map(|(_, offset)| offset));
        offsets.push(self.placed().last().map_or(0, |(piece, offset)| offset + piece.size(offset)));
        self.firsts.iter().map(|&first| offsets[first as usize]).collect()
    }

    /// The index of the instruction that a piece belongs to. Cold code counts as part of what it follows.
    pub fn inst_of(&self, piece: usize) -> Option<usize> {
        self.firsts.partition_point(|&first| first as usize <= piece).checked_sub(1)
    }
}

impl Builder<'_> {
    fn label(&self, block: Block) -> Result<Label, EncodeError> {
        self.blocks.get(&block).copied().ok_or(EncodeError::Target)
    }

    fn call(&self, link: Reg, callee: FuncId) -> Result<Piece, EncodeError> {
        match self.context.positions[callee] {
            _ if needs_linker(self.context.program, callee) => Ok(Piece::Import { link, callee }),
            position => Ok(jump(None, link, Place::Function(position.ok_or(EncodeError::Target)?))),
        }
    }

    fn raise(&self, trap: Trap) -> Result<Piece, EncodeError> {
        self.call(ZERO, *self.context.stubs.get(&trap).ok_or(EncodeError::Target)?)
    }

    fn add_cold(&mut self, pieces: impl IntoIterator<Item = Piece>) {
        if self.cold.is_empty() {
            self.waiting_since = self.offset;
        }
        self.cold.extend(pieces);
    }

    fn place_cold_code(&mut self) {
        self.exits.values_mut().for_each(|(_, offset)| _ = offset.get_or_insert(self.offset));
        self.offset += self.cold.iter().map(|piece| piece.size(0)).sum::<u32>();
        self.body.pieces.append(&mut self.cold);
    }

    /// A branch that leads to the trap. `slack` is how much later than here it may come to lie.
    fn trap_if(&mut self, test: Test, trap: Trap, slack: u32) -> Result<Piece, EncodeError> {
        let label = match self.exits.get(&trap) {
            _ if self.context.has_veneers
                && let Piece::Jump { to, .. } = self.raise(trap)? =>
            {
                return Ok(jump(Some(test), ZERO, to));
            }
            Some(&(label, placed)) if placed.is_none_or(|at| self.offset + slack - at < BACKWARD_REACH) => label,
            _ => {
                let label = self.body.new_label();
                self.add_cold([Piece::Label(label), self.raise(trap)?]);
                self.exits.insert(trap, (label, None));
                label
            }
        };
        Ok(jump(Some(test), ZERO, Place::Label(label)))
    }

    fn add(&mut self, inst: &Inst) -> Result<(), EncodeError> {
        let piece = match *inst {
            Inst::Label(block) => Piece::Label(self.label(block)?),
            Inst::Jump(to) => jump(None, ZERO, Place::Label(self.label(to)?)),
            Inst::JumpIf(test, to) => jump(Some(test), ZERO, Place::Label(self.label(to)?)),
            Inst::Trap(None, trap) => self.raise(trap)?,
            Inst::Trap(Some(test), trap) => self.trap_if(test, trap, 0)?,
            Inst::Call(Callee::Direct(callee), _) => self.call(RA, callee)?,
            Inst::TailCall(Callee::Direct(callee)) => self.call(ZERO, callee)?,
            Inst::Millicode(routine, _) => self.call(T0, self.context.millicode.function(routine))?,
            Inst::Outlined(callee) => self.call(T0, callee)?,
            Inst::Locate { rd, symbol, addend } => Piece::Locate { rd, symbol, addend },
            Inst::Check { rs, offset, beyond } => {
                let (stub, back) = (self.body.new_label(), self.body.new_label());
                let address = if offset == 0 { rs } else { T0 };
                let bound = beyond.into_iter().flat_map(|beyond| immediate::add(T1, LIMIT, beyond as i32));
                let exact = immediate::add(address, rs, offset.into()).into_iter().chain(bound).map(plain);
                let test = beyond.map_or(Test::new(Cond::Lt, address, ZERO), |_| Test::new(Cond::Ltu, T1, address));
                let fail = self.trap_if(test, Trap::MemoryOutOfBounds, BACKWARD_REACH)?;
                self.add_cold(
                    [Piece::Label(stub)].into_iter().chain(exact).chain([fail, jump(None, ZERO, Place::Label(back))]),
                );
                self.body.pieces.push(jump(Some(Test::new(Cond::Ltu, LIMIT, rs)), ZERO, Place::Label(stub)));
                Piece::Label(back)
            }
            Inst::JumpTable { index, ref targets } => {
                let table = self.body.new_label();
                self.body.pieces.extend([Piece::Dispatch { index }, Piece::Label(table)]);
                for &to in targets {
                    self.body.pieces.push(Piece::Entry(table, self.label(to)?));
                }
                self.body.has_table = true;
                return Ok(());
            }
            _ => {
                self.body.pieces.extend(inst.steps().ok_or(EncodeError::Form)?.into_iter().map(plain));
                return Ok(());
            }
        };
        self.body.pieces.push(piece);
        Ok(())
    }
}
