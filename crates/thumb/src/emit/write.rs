//! Makes the bytes of a function whose pieces have all found their length.

use planish_ir::{FuncId, Symbol};
use planish_mach::link::{Assembled, Reference, Style, Target};
use planish_object::RelocationKind;

use super::body::{Body, Exit, Form, Label, Literal, Piece};
use super::dialect::Dialect;
use super::encode::relative::{self, Reach};
use super::{Cause, EncodeError, Encoding, encode};
use crate::inst::{Cond, Op, Operand, Test};

/// Functions are padded with `nop`, and their addresses have the Thumb bit.
pub fn style(dialect: Dialect) -> Style {
    Style { padding: dialect.nop(), code_bit: 1, may_be_shared: false, fill }
}

/// Like [`RelocationKind::fill`], but for branches too.
pub fn fill(kind: RelocationKind, word: u32, distance: i64) -> Option<u32> {
    let branch = match kind {
        RelocationKind::ThumbCall => relative::call(distance),
        RelocationKind::ThumbJump => relative::wide_branch(None, distance),
        RelocationKind::ThumbJumpIf => relative::wide_branch_if(word >> 6 & 15, distance),
        RelocationKind::ThumbNearJump => {
            return relative::narrow_branch(None, distance).ok().map(|branch| word & !0xffff | branch.word() & 0xffff);
        }
        _ => return kind.fill(word, distance),
    };
    branch.ok().map(Encoding::word)
}

fn empty(id: FuncId, capacity: usize) -> Assembled {
    Assembled {
        id,
        bytes: Vec::with_capacity(capacity),
        align: 2,
        data: Vec::new(),
        references: Vec::new(),
        trace: None,
    }
}

/// Appends four bytes that refer to something outside the function. A branch goes to itself for now.
fn refer(out: &mut Assembled, symbol: Symbol, kind: RelocationKind, cond: Option<Cond>) {
    let word = match kind.is_branch() {
        true => fill(kind, cond.map_or(0, |cond| (cond as u32) << 6), 0).expect("a branch reaches itself"),
        false => 0,
    };
    out.references.push(Reference { offset: out.bytes.len() as u32, target: Target::Symbol(symbol), kind });
    out.bytes.extend(word.to_le_bytes());
}

/// A function that only jumps to another.
pub fn jump(id: FuncId, to: FuncId) -> Assembled {
    let mut out = empty(id, 4);
    refer(&mut out, Symbol::Func(to), RelocationKind::ThumbJump, None);
    out
}

pub fn write(id: FuncId, body: &Body) -> Result<Assembled, Cause> {
    let mut writer = Writer { body, out: empty(id, body.size() as usize) };
    for index in 0..body.slots.len() {
        // Lowering checked the registers, and relaxation every distance but that of a `b.w`.
        writer.piece(index).map_err(|_| Cause::OutOfReach)?;
        assert_eq!(writer.offset(), body.offsets[index + 1], "a piece has another size than was measured");
    }
    Ok(writer.out)
}

struct Writer<'a> {
    body: &'a Body,
    out: Assembled,
}

impl Writer<'_> {
    fn offset(&self) -> u32 {
        self.out.bytes.len() as u32
    }

    fn distance(&self, from: u32, to: Label) -> i64 {
        i64::from(self.body.offset_of(to)) - i64::from(from)
    }

    fn put(&mut self, encoding: Encoding) {
        self.out.bytes.extend(encoding.bytes());
    }

    fn piece(&mut self, index: usize) -> Result<(), EncodeError> {
        let offset = self.offset();
        match self.body.slots[index].piece {
            Piece::Fixed(encoding) => self.put(encoding),
            Piece::It => self.put(relative::it(self.body.it_block(index))),
            Piece::Label(_) => {}
            Piece::Branch { cond, to, form } => self.branch(cond, to, form)?,
            Piece::BranchIfZero { zero, rn, to, form: None } => {
                self.put(relative::branch_if_zero(zero, rn, self.distance(offset, to))?);
            }
            Piece::BranchIfZero { zero, rn, to, form: Some(form) } => {
                self.put(encode(&Op::Test { op: Test::Cmp, rn, src: Operand::Imm(0) }, false)?);
                self.branch(Some(if zero { Cond::Eq } else { Cond::Ne }), to, form)?;
            }
            Piece::Table { index, ref targets, halfwords, dialect } => {
                dialect.table_head(halfwords, index)?.into_iter().for_each(|encoding| self.put(encoding));
                let (reach, width) = if halfwords { (Reach::HALFWORD_TABLE, 2) } else { (Reach::BYTE_TABLE, 1) };
                let table = self.offset();
                for &to in targets {
                    let entry = reach.halfwords(self.distance(table - 4, to))?;
                    self.out.bytes.extend(&entry.to_le_bytes()[..width]);
                }
                self.out.bytes.resize(self.out.bytes.len().next_multiple_of(2), 0);
                self.out.data.push(table..self.offset());
            }
            Piece::Call(callee) => refer(&mut self.out, Symbol::Func(callee), RelocationKind::ThumbCall, None),
            Piece::NearJump(to) => {
                refer(&mut self.out, Symbol::Func(to), RelocationKind::ThumbNearJump, None);
                self.out.bytes.truncate(offset as usize + 2);
            }
            Piece::Exit(Exit { cond, via: Some(via), .. }) => self.branch(cond, via, Form::Narrow)?,
            Piece::Exit(Exit { cond: cond @ Some(_), to, far: false, .. }) => {
                refer(&mut self.out, Symbol::Func(to), RelocationKind::ThumbJumpIf, cond)
            }
            Piece::Exit(Exit { cond, to, .. }) => {
                cond.into_iter().try_for_each(|cond| self.guard(cond, 4))?;
                refer(&mut self.out, Symbol::Func(to), self.body.dialect.long_jump().0, None);
            }
            Piece::Load { rt, literal, entry, wide } => {
                let entry = entry.expect("every load is given an entry");
                let distance = self.distance(relative::literal_base(offset), entry);
                self.put(relative::load_literal(rt, literal.precision(), wide, distance)?);
            }
            Piece::AddPc { rd, .. } => self.put(relative::add_pc(rd)?),
            Piece::Align => {
                self.out.align = 4;
                if !offset.is_multiple_of(4) {
                    self.out.bytes.extend(self.body.dialect.nop());
                }
            }
            Piece::Entry { literal, .. } => {
                self.literal(literal);
                self.out.data.push(offset..self.offset());
            }
        }
        Ok(())
    }

    /// Makes the unconditional branch that follows, of so many bytes, depend on the condition.
    fn guard(&mut self, cond: Cond, bytes: i64) -> Result<(), EncodeError> {
        let skips = self.body.dialect.is_thumb1();
        self.put(if skips { relative::narrow_branch(Some(cond.inverse()), 2 + bytes)? } else { relative::it([cond]) });
        Ok(())
    }

    fn branch(&mut self, cond: Option<Cond>, to: Label, form: Form) -> Result<(), EncodeError> {
        let (distance, dialect) = (self.distance(self.offset(), to), self.body.dialect);
        self.put(match (cond, form) {
            (_, Form::Narrow) => relative::narrow_branch(cond, distance)?,
            (None, _) => dialect.encode_long_jump(distance)?,
            (Some(_), Form::Wide) if !dialect.is_thumb1() => relative::wide_branch(cond, distance)?,
            (Some(cond), Form::Wide) => return self.guard(cond, 2).and_then(|()| self.branch(None, to, Form::Narrow)),
            (Some(cond), Form::Far) => return self.guard(cond, 4).and_then(|()| self.branch(None, to, Form::Wide)),
        });
        Ok(())
    }

    fn literal(&mut self, literal: Literal) {
        match literal {
            Literal::Word(bits) => self.out.bytes.extend(bits.to_le_bytes()),
            Literal::Double(bits) => self.out.bytes.extend(bits.to_le_bytes()),
            Literal::Relative { symbol, offset, add } => {
                let pc = self.body.offset_of(add) + 4;
                let addend = offset.wrapping_add(self.offset()).wrapping_sub(pc) as i32;
                refer(&mut self.out, symbol, RelocationKind::Relative32 { addend }, None);
            }
            Literal::Absolute { data, offset } => {
                refer(&mut self.out, Symbol::Data(data), RelocationKind::Absolute32 { addend: offset as i32 }, None)
            }
        }
    }
}
