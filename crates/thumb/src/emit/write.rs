//! Makes the bytes of a function whose pieces have all found their length.

use std::ops::Range;

use planish_ir::{DataId, FuncId, Symbol};

use super::body::{Body, Exit, Form, Label, Literal, Piece};
use super::encode::relative::{self, Reach};
use super::{Cause, EncodeError, Encoding, encode};
use crate::inst::{Cond, Op, Operand, Test};

/// Four bytes that refer to something outside the function.
#[derive(Clone, Copy, Debug)]
pub enum Reference {
    Call(FuncId),
    Jump(FuncId),
    JumpIf(Cond, FuncId),
    /// The symbol's address, plus the addend, less the word's own address.
    Relative {
        symbol: Symbol,
        addend: i32,
    },
    Absolute {
        data: DataId,
        addend: i32,
    },
}

impl Reference {
    pub fn symbol(self) -> Symbol {
        match self {
            Reference::Call(to) | Reference::Jump(to) | Reference::JumpIf(_, to) => Symbol::Func(to),
            Reference::Relative { symbol, .. } => symbol,
            Reference::Absolute { data, .. } => Symbol::Data(data),
        }
    }
}

#[derive(Debug, Default)]
pub struct Written {
    pub bytes: Vec<u8>,
    /// If so, it must start on a word.
    pub has_pool: bool,
    /// The pools and tables.
    pub data: Vec<Range<u32>>,
    pub references: Vec<(u32, Reference)>,
}

pub fn write(body: &Body) -> Result<Written, Cause> {
    let bytes = Vec::with_capacity(body.size() as usize);
    let mut writer = Writer { body, out: Written { bytes, ..Written::default() } };
    for index in 0..body.slots.len() {
        // Lowering checked the registers, and relaxation every distance but that of a `b.w`.
        writer.piece(index).map_err(|_| Cause::OutOfReach)?;
        assert_eq!(writer.offset(), body.offsets[index + 1], "a piece has another size than was measured");
    }
    Ok(writer.out)
}

struct Writer<'a> {
    body: &'a Body,
    out: Written,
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

    fn refer(&mut self, reference: Reference) {
        self.out.references.push((self.offset(), reference));
        self.out.bytes.extend([0; 4]);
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
            Piece::Table { index, ref targets, halfwords } => {
                self.put(relative::table_branch(halfwords, index)?);
                let (reach, width) = if halfwords { (Reach::HALFWORD_TABLE, 2) } else { (Reach::BYTE_TABLE, 1) };
                for &to in targets {
                    let entry = reach.halfwords(self.distance(offset, to))?;
                    self.out.bytes.extend(&entry.to_le_bytes()[..width]);
                }
                self.out.bytes.resize(self.out.bytes.len().next_multiple_of(2), 0);
                self.out.data.push(offset + 4..self.offset());
            }
            Piece::Call(callee) => self.refer(Reference::Call(callee)),
            Piece::Exit(Exit { cond, via: Some(via), .. }) => self.branch(cond, via, Form::Narrow)?,
            Piece::Exit(Exit { cond: Some(cond), to, far: false, .. }) => self.refer(Reference::JumpIf(cond, to)),
            Piece::Exit(Exit { cond, to, .. }) => {
                if cond.is_some() {
                    self.put(relative::it(cond));
                }
                self.refer(Reference::Jump(to));
            }
            Piece::Load { rt, literal, entry, wide } => {
                let entry = entry.expect("every load is given an entry");
                let distance = self.distance(relative::literal_base(offset), entry);
                self.put(relative::load_literal(rt, literal.precision(), wide, distance)?);
            }
            Piece::AddPc { rd, .. } => self.put(relative::add_pc(rd)?),
            Piece::Align => {
                self.out.has_pool = true;
                if !offset.is_multiple_of(4) {
                    self.put(relative::NOP);
                }
            }
            Piece::Entry { literal, .. } => {
                self.literal(literal);
                self.out.data.push(offset..self.offset());
            }
        }
        Ok(())
    }

    fn branch(&mut self, mut cond: Option<Cond>, to: Label, form: Form) -> Result<(), EncodeError> {
        if form == Form::Far {
            self.put(relative::it(cond.take()));
        }
        let encode = if form == Form::Narrow { relative::narrow_branch } else { relative::wide_branch };
        self.put(encode(cond, self.distance(self.offset(), to))?);
        Ok(())
    }

    fn literal(&mut self, literal: Literal) {
        match literal {
            Literal::Word(bits) => self.out.bytes.extend(bits.to_le_bytes()),
            Literal::Double(bits) => self.out.bytes.extend(bits.to_le_bytes()),
            Literal::Relative { symbol, offset, add } => {
                let pc = self.body.offset_of(add) + 4;
                let addend = offset.wrapping_add(self.offset()).wrapping_sub(pc) as i32;
                self.refer(Reference::Relative { symbol, addend });
            }
            Literal::Absolute { data, offset } => self.refer(Reference::Absolute { data, addend: offset as i32 }),
        }
    }
}
