//! Lays out one function and relaxes its branches and literal loads.
//!
//! After the instructions come a jump to the stub of each trap that is raised under a condition, and then the
//! literals. Everything starts in its long form, and takes the short one once that is sure to reach.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use planish_ir::{Block, FuncId, Landmark, Symbol, Trap};
use planish_mach::Cause;
use planish_mach::link::Target;
use planish_mach::{Flow, Reg};
use rustc_hash::FxHashMap;

use super::encode::{self, EncodeError};
use crate::immediate::{self, Steps};
use crate::inst::{
    Address, Alu, Convert, Direction, Extend, Inst, Operand, PROBE_BYTES, Place, RegView, Size, Test, Width,
};
use crate::neon::{Elem, Neon, NeonOp};
use crate::regs::{IP0, IP1, SP, ZR};

/// Each round of shortening brings more targets within reach, but further rounds gain little.
const ROUNDS: usize = 3;

/// An index into [`Body::labels`].
pub type Label = usize;

#[derive(Clone, Debug)]
pub enum Piece {
    Plain(Inst),
    Label(Label),
    /// The long form is the inverse test, which skips an unconditional jump.
    Branch {
        test: Option<Test>,
        to: Label,
        long: bool,
    },
    /// The long form builds the value with moves instead of loading it.
    Literal {
        view: RegView,
        rd: Reg,
        bits: u128,
        at: Label,
        long: bool,
    },
    Call(FuncId),
    TailCall(FuncId),
    Locate(Reg, Target),
    /// `adr`
    Address(Reg, Label),
    /// `br`
    JumpTo(Reg),
    /// A jump table entry: the distance from the first label to the second.
    Entry(Label, Label),
    Data(Size, u64),
    /// Pads to a multiple of this many bytes.
    Align(u8),
}

#[derive(Debug, Default)]
pub struct Body {
    pub pieces: Vec<Piece>,
    /// The offset of each label that is defined.
    pub labels: Vec<Option<i64>>,
    /// The index of the first piece of each instruction, and of the piece after the last.
    pub firsts: Vec<u32>,
}

/// The moves that stand for a literal that is out of reach.
pub fn far_literal(view: RegView, rd: Reg, bits: u128) -> Steps {
    let size = match view {
        RegView::Int(_) | RegView::Low32 => return immediate::moves(rd, bits as u64),
        RegView::Byte | RegView::Half | RegView::Float(Size::W) => Size::W,
        RegView::Float(Size::X) | RegView::Vector => Size::X,
    };
    let mut steps = immediate::moves(IP0, bits as u64);
    steps.push(Inst::Convert { op: Convert::FromBits, int: size, float: size, rd, rn: IP0 });
    if view == RegView::Vector {
        steps.extend(immediate::moves(IP0, (bits >> 64) as u64));
        steps.push(Inst::Neon(Neon { rd, tied: rd, lane: 1, ..Neon::unary(NeonOp::Ins, Elem::D, IP0) }));
    }
    steps
}

impl Piece {
    /// The size in bytes of the piece when placed at `offset`.
    pub fn size(&self, offset: i64) -> i64 {
        match *self {
            Piece::Label(_) => 0,
            Piece::Align(bytes) => (-offset).rem_euclid(bytes.into()),
            Piece::Literal { view, rd, bits, long: true, .. } => 4 * far_literal(view, rd, bits).len() as i64,
            Piece::Branch { long: true, .. } | Piece::Locate(..) | Piece::Data(Size::X, _) => 8,
            Piece::Plain(_) | Piece::Branch { .. } | Piece::Literal { .. } | Piece::Call(_) | Piece::TailCall(_) => 4,
            Piece::Address(..) | Piece::JumpTo(_) | Piece::Entry(..) | Piece::Data(Size::W, _) => 4,
        }
    }
}

impl Body {
    pub fn new(insts: Vec<Inst>, stubs: &BTreeMap<Trap, FuncId>) -> Result<Body, Cause> {
        let mut body = Body::default();
        let blocks: FxHashMap<Block, Label> =
            insts.iter().filter_map(Inst::as_label).map(|block| (block, body.new_label())).collect();
        let (mut exits, mut literals) = (BTreeMap::new(), BTreeMap::new());
        for inst in insts {
            body.firsts.push(body.pieces.len() as u32);
            let missing = || Cause::cannot_encode(&inst, EncodeError::Target);
            let label = |block: Block| blocks.get(&block).copied().ok_or_else(missing);
            let stub = |trap: Trap| stubs.get(&trap).copied().ok_or_else(missing);
            let mut literal = |view, rd, bytes: u8, bits: u128| {
                let at = *literals.entry((Reverse(bytes), bits)).or_insert_with(|| body.new_label());
                Piece::Literal { view, rd, bits, at, long: true }
            };
            let piece = match inst {
                Inst::Label(block) => Piece::Label(label(block)?),
                Inst::Jump(to) => Piece::Branch { test: None, to: label(to)?, long: false },
                Inst::JumpIf(test, to) => Piece::Branch { test: Some(test), to: label(to)?, long: true },
                Inst::Trap(None, trap) => Piece::TailCall(stub(trap)?),
                Inst::Trap(test, trap) => Piece::Branch {
                    test,
                    to: *exits.entry(stub(trap)?).or_insert_with(|| body.new_label()),
                    long: true,
                },
                Inst::Call(Some(callee), _) => Piece::Call(callee),
                Inst::TailCall(callee) => Piece::TailCall(callee),
                Inst::Literal { view, rd, bits } => {
                    let is_word = matches!(view, RegView::Int(Size::W) | RegView::Float(Size::W));
                    literal(view, rd, if is_word { 4 } else { 8 }, bits.into())
                }
                Inst::VectorLiteral { rd, bytes } => literal(RegView::Vector, rd, 16, u128::from_le_bytes(bytes)),
                Inst::Locate { rd, place } => {
                    let target = match place {
                        Place::Symbol(symbol) => Target::Symbol(symbol),
                        Place::Landmark(Landmark::CodeStart) => Target::CodeStart,
                        Place::Landmark(Landmark::CodeEnd) => Target::CodeEnd,
                        Place::Landmark(Landmark::OutOfBoundsStub) => {
                            Target::Symbol(Symbol::Func(stub(Trap::MemoryOutOfBounds)?))
                        }
                    };
                    Piece::Locate(rd, target)
                }
                Inst::JumpTable { index, ref targets } => {
                    body.jump_table(index, targets.iter().map(|&to| label(to)).collect::<Result<_, _>>()?);
                    continue;
                }
                Inst::Probe(pages) => {
                    body.probe(pages);
                    continue;
                }
                _ => Piece::Plain(inst),
            };
            body.pieces.push(piece);
        }
        body.firsts.push(body.pieces.len() as u32);
        body.pieces.extend(exits.into_iter().flat_map(|(stub, label)| [Piece::Label(label), Piece::TailCall(stub)]));
        body.pieces.extend(
            literals.keys().next().and_then(|&(Reverse(widest), _)| (widest > 4).then_some(Piece::Align(widest))),
        );
        for ((Reverse(bytes), bits), label) in literals {
            let size = if bytes == 4 { Size::W } else { Size::X };
            body.pieces.extend([Piece::Label(label), Piece::Data(size, bits as u64)]);
            body.pieces.extend((bytes == 16).then_some(Piece::Data(size, (bits >> 64) as u64)));
        }
        body.shorten();
        Ok(body)
    }

    /// The offset of each instruction.
    pub fn starts(&mut self) -> Vec<u32> {
        let offsets = self.place();
        self.firsts[..self.firsts.len() - 1].iter().map(|&first| offsets[first as usize] as u32).collect()
    }

    /// The index of the instruction that a piece belongs to.
    pub fn inst_of(&self, piece: usize) -> Option<usize> {
        let after = self.firsts.partition_point(|&first| first as usize <= piece);
        (after < self.firsts.len()).then(|| after - 1)
    }

    fn new_label(&mut self) -> Label {
        self.labels.push(None);
        self.labels.len() - 1
    }

    fn jump_table(&mut self, index: Reg, targets: Vec<Label>) {
        let table = self.new_label();
        let entry = Address::Indexed { base: IP0, index, extend: Extend::Uxtw, scaled: true };
        self.pieces.extend([
            Piece::Address(IP0, table),
            Piece::Plain(Inst::transfer(Direction::Load, Width::S32, IP1, entry)),
            Piece::Plain(Inst::alu(Alu::Add, Size::X, IP0, IP0, Operand::reg(IP1))),
            Piece::JumpTo(IP0),
            Piece::Label(table),
        ]);
        self.pieces.extend(targets.into_iter().map(|to| Piece::Entry(table, to)));
    }

    fn probe(&mut self, pages: u32) {
        let again = self.new_label();
        let step = [
            Inst::alu(Alu::Sub, Size::X, SP, SP, Operand::Imm(PROBE_BYTES.into())),
            Inst::transfer(Direction::Store, Width::Int(Size::X), ZR, Address::Offset(SP, 0)),
            Inst::alu(Alu::Sub, Size::W, IP0, IP0, Operand::Imm(1)),
        ];
        self.pieces.extend(immediate::moves(IP0, pages.into()).into_iter().map(Piece::Plain));
        self.pieces.push(Piece::Label(again));
        self.pieces.extend(step.map(Piece::Plain));
        let test = Some(Test::Zero { size: Size::W, rn: IP0, is_zero: false });
        self.pieces.push(Piece::Branch { test, to: again, long: false });
    }

    /// Sets the labels, and returns the offset of each piece.
    fn place(&mut self) -> Vec<i64> {
        let mut end = 0;
        let place = |piece: &Piece| {
            let offset = end;
            end += piece.size(offset);
            if let Piece::Label(label) = *piece {
                self.labels[label] = Some(offset);
            }
            offset
        };
        self.pieces.iter().map(place).collect()
    }

    fn shorten(&mut self) {
        let mut offsets = self.place();
        for _ in 0..ROUNDS {
            let mut changed = false;
            for (piece, &offset) in self.pieces.iter_mut().zip(&offsets) {
                let distance = |label: Label| self.labels[label].map(|at| at - offset);
                let (long, reaches) = match *piece {
                    Piece::Branch { test, to, long: ref mut long @ true } => {
                        (long, distance(to).is_some_and(|distance| encode::branch(test, distance).is_ok()))
                    }
                    // The pool's padding may yet grow.
                    Piece::Literal { view, rd, at, long: ref mut long @ true, .. } => {
                        (long, distance(at).is_some_and(|ahead| encode::load_literal(view, rd, ahead + 12).is_ok()))
                    }
                    _ => continue,
                };
                (*long, changed) = (!reaches, changed || reaches);
            }
            if !changed {
                break;
            }
            offsets = self.place();
        }
    }
}
