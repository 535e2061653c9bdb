//! A function's body as bytes, and as the text from which an assembler makes the same bytes.

use std::fmt::{self, Formatter};

use planish_ir::{FuncId, Symbol};
use planish_mach::Cause;
use planish_mach::link::{Assembled, Names, Notes, Reference, Target};
use planish_object::RelocationKind;

use super::body::{Body, Label, Piece, far_literal};
use super::encode::{self, EncodeError, encode};
use super::print::{branch, name};
use crate::inst::{Alu, Inst, Operand, RegView, Size, Test};

pub fn bytes(id: FuncId, body: &Body, align: u32) -> Result<Assembled, Cause> {
    let mut out = Assembled { id, bytes: Vec::new(), align, data: Vec::new(), references: Vec::new(), trace: None };
    for piece in &body.pieces {
        let start = out.bytes.len() as u32;
        write_piece(piece, body, &mut out).map_err(|error| match piece {
            Piece::Plain(inst) => Cause::cannot_encode(inst, error),
            _ => Cause::cannot_encode(format!("{piece:?}"), error),
        })?;
        if matches!(piece, Piece::Entry(..) | Piece::Data(..) | Piece::Align(_)) {
            let joined = out.data.pop_if(|last| last.end == start);
            out.data.push(joined.map_or(start, |last| last.start)..out.bytes.len() as u32);
        }
    }
    Ok(out)
}

fn write_piece(piece: &Piece, body: &Body, out: &mut Assembled) -> Result<(), EncodeError> {
    let offset = out.bytes.len() as i64;
    let distance = |label: Label| Ok(body.labels[label].ok_or(EncodeError::Target)? - offset);
    let mut put = |word: u32| out.bytes.extend(word.to_le_bytes());
    let mut refer = |at: i64, target, kind| out.references.push(Reference { offset: at as u32, target, kind });
    match *piece {
        Piece::Plain(ref inst) => put(encode(inst)?),
        Piece::Label(_) => {}
        Piece::Branch { test, to, long: false } => put(encode::branch(test, distance(to)?)?),
        Piece::Branch { test, to, long: true } => {
            put(encode::branch(test.map(Test::inverse), 8)?);
            put(encode::branch(None, distance(to)? - 4)?);
        }
        Piece::Literal { view, rd, at, long: false, .. } => put(encode::load_literal(view, rd, distance(at)?)?),
        Piece::Literal { view, rd, bits, long: true, .. } => {
            far_literal(view, rd, bits).iter().try_for_each(|inst| encode(inst).map(&mut put))?;
        }
        Piece::Call(callee) => {
            refer(offset, Target::Symbol(Symbol::Func(callee)), RelocationKind::Aarch64Call);
            put(encode::CALL);
        }
        Piece::TailCall(callee) => {
            refer(offset, Target::Symbol(Symbol::Func(callee)), RelocationKind::Aarch64Jump);
            put(encode::branch(None, 0)?);
        }
        Piece::Locate(rd, target) => {
            refer(offset, target, RelocationKind::Aarch64Page { addend: 0 });
            refer(offset + 4, target, RelocationKind::Aarch64PageOffset { addend: 0 });
            put(encode::page(rd)?);
            put(encode(&Inst::alu(Alu::Add, Size::X, rd, rd, Operand::Imm(0)))?);
        }
        Piece::Address(rd, label) => put(encode::address(rd, distance(label)?)?),
        Piece::JumpTo(rn) => put(encode::jump_to(rn)?),
        Piece::Entry(table, to) => put((distance(to)? - distance(table)?) as u32),
        Piece::Data(size, bits) => out.bytes.extend(&bits.to_le_bytes()[..usize::from(size.bits() / 8)]),
        Piece::Align(bytes) => {
            out.align = out.align.max(bytes.into());
            out.bytes.resize((offset + piece.size(offset)) as usize, 0);
        }
    }
    Ok(())
}

/// `number` keeps the function's labels apart from those of the others.
pub fn text(body: &Body, number: usize, names: &Names, mut notes: Notes, f: &mut Formatter) -> fmt::Result {
    body.pieces.iter().enumerate().try_for_each(|(index, piece)| {
        notes.write(f, body.inst_of(index), fmt::from_fn(|f| piece_text(piece, number, names, f)))
    })
}

fn piece_text(piece: &Piece, number: usize, names: &Names, f: &mut Formatter) -> fmt::Result {
    let label = |label: Label| names.label(number, label);
    let function = |id: FuncId| names.of(Target::Symbol(Symbol::Func(id)));
    let x = |reg| name(reg, RegView::Int(Size::X));
    match *piece {
        Piece::Plain(ref inst) => writeln!(f, "\t{inst}"),
        Piece::Label(own) => writeln!(f, "{}:", label(own)),
        Piece::Branch { test, to, long: false } => writeln!(f, "\t{} {}", branch(test), label(to)),
        Piece::Branch { test, to, long: true } => {
            writeln!(f, "\t{} . + 8\n\tb {}", branch(test.map(Test::inverse)), label(to))
        }
        Piece::Literal { view, rd, bits, at, long: false } => {
            writeln!(f, "\tldr {}, {} // {bits:#x}", name(rd, view), label(at))
        }
        Piece::Literal { view, rd, bits, long: true, .. } => {
            far_literal(view, rd, bits).iter().try_for_each(|inst| writeln!(f, "\t{inst}"))
        }
        Piece::Call(callee) => writeln!(f, "\tbl {}", function(callee)),
        Piece::TailCall(callee) => writeln!(f, "\tb {}", function(callee)),
        Piece::Locate(rd, target) => {
            writeln!(f, "\tadrp {0}, {1}\n\tadd {0}, {0}, :lo12:{1}", x(rd), names.of(target))
        }
        Piece::Address(rd, at) => writeln!(f, "\tadr {}, {}", x(rd), label(at)),
        Piece::JumpTo(rn) => writeln!(f, "\tbr {}", x(rn)),
        Piece::Entry(table, to) => writeln!(f, "\t.long {} - {}", label(to), label(table)),
        Piece::Data(Size::W, bits) => writeln!(f, "\t.long {bits:#x}"),
        Piece::Data(Size::X, bits) => writeln!(f, "\t.quad {bits:#x}"),
        Piece::Align(bytes) => writeln!(f, "\t.balign {bytes}, 0"),
    }
}
