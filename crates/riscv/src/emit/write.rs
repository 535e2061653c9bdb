//! A function's body as bytes, and as the text from which an assembler makes the same bytes.

use std::fmt::{self, Formatter};

use planish_ir::{FuncId, Symbol};
use planish_mach::link::{Assembled, Names, Notes, Reference, Target};
use planish_mach::{Cause, Reg};
use planish_object::RelocationKind;

use super::body::{Body, DISPATCH_BYTES, Piece, Place, Reach, dispatch};
use super::relax::distance;
use super::veneers::Veneer;
use super::{EncodeError, compress, encode, size};
use crate::immediate::split;
use crate::op::{Alu, Op, Test};
use crate::regs::{RA, T1, ZERO, name};

/// The register in which a far jump builds its target.
fn carrier(link: Reg) -> Reg {
    if link == ZERO { T1 } else { link }
}

/// The branch that skips the jump of a long form.
fn skip(test: Test, reach: Reach) -> Op {
    let test = test.inverse();
    Op::Branch {
        test,
        distance: size(Op::Branch { test, distance: 0 }) as i32 + if reach == Reach::Jal { 4 } else { 8 },
    }
}

/// An assembler does not compress a branch to `. + 6` unless it is told to.
fn line(op: Op) -> String {
    match op {
        Op::Branch { .. } if size(op) == 2 => format!("c.{op}"),
        Op::Jal { rd: ZERO, distance } if size(op) == 2 => format!("c.j . + {distance}"),
        _ => op.to_string(),
    }
}

struct Writer(Assembled);

impl Writer {
    fn whole(&mut self, op: Op) -> Result<(), EncodeError> {
        encode(op).map(|bits| self.0.bytes.extend(bits.to_le_bytes()))
    }

    fn shortest(&mut self, op: Op) -> Result<(), EncodeError> {
        match compress(op) {
            Some(bits) => encode(op).map(|_| self.0.bytes.extend(bits.to_le_bytes())),
            None => self.whole(op),
        }
    }

    fn refer(&mut self, symbol: Symbol, kind: RelocationKind) {
        self.0.references.push(Reference { offset: self.0.bytes.len() as u32, target: Target::Symbol(symbol), kind });
    }

    fn data(&mut self, bytes: &[u8]) {
        let start = self.0.bytes.len() as u32;
        let joined = self.0.data.pop_if(|last| last.end == start);
        self.0.bytes.extend(bytes);
        self.0.data.push(joined.map_or(start, |last| last.start)..self.0.bytes.len() as u32);
    }

    fn far_jump(&mut self, link: Reg, distance: i32) -> Result<(), EncodeError> {
        let ((upper, offset), base) = (split(distance), carrier(link));
        self.whole(Op::Auipc { rd: base, upper })?;
        self.whole(Op::Jalr { rd: link, base, offset })
    }

    fn jump(&mut self, test: Option<Test>, link: Reg, reach: Reach, distance: i64) -> Result<(), EncodeError> {
        let distance = i32::try_from(distance).or(Err(EncodeError::Immediate))?;
        match (test, reach) {
            (Some(test), Reach::Compressed) => self.shortest(Op::Branch { test, distance }),
            (Some(test), Reach::Branch) => self.whole(Op::Branch { test, distance }),
            (Some(test), _) => {
                self.shortest(skip(test, reach))?;
                self.jump(None, link, reach, i64::from(distance) - i64::from(size(skip(test, reach))))
            }
            (None, Reach::Compressed) => self.shortest(Op::Jal { rd: link, distance }),
            (None, Reach::Branch | Reach::Jal) => self.whole(Op::Jal { rd: link, distance }),
            (None, Reach::Anywhere) => self.far_jump(link, distance),
        }
    }

    fn piece(&mut self, piece: Piece, labels: &[u32], position: usize, starts: &[i64]) -> Result<(), EncodeError> {
        let offset = self.0.bytes.len() as u32;
        match piece {
            Piece::Op(op, _) => self.shortest(op)?,
            Piece::Label(_) => {}
            Piece::Jump { test, link, to, reach } => {
                self.jump(test, link, reach, distance(labels, position, starts, offset, to))?
            }
            Piece::Import { link, callee } => {
                self.refer(Symbol::Func(callee), RelocationKind::RiscvCall);
                self.far_jump(link, 0)?;
            }
            Piece::Locate { rd, symbol, addend } => {
                self.refer(symbol, RelocationKind::RiscvHigh { addend });
                self.whole(Op::Auipc { rd, upper: 0 })?;
                self.refer(symbol, RelocationKind::RiscvLow { addend: addend + 4 });
                self.whole(Op::imm(Alu::Add, rd, rd, 0))?;
            }
            Piece::Dispatch { index } => {
                dispatch(index, piece.size(offset) as i32).into_iter().try_for_each(|op| self.shortest(op))?;
                self.data(&[0; 2][..(piece.size(offset) - DISPATCH_BYTES) as usize]);
            }
            Piece::Entry(table, to) => {
                self.data(&labels[to as usize].wrapping_sub(labels[table as usize]).to_le_bytes())
            }
        }
        if self.0.bytes.len() as u32 == offset + piece.size(offset) { Ok(()) } else { Err(EncodeError::Immediate) }
    }
}

pub fn bytes(id: FuncId, body: &Body, position: usize, starts: &[i64]) -> Result<Assembled, Cause> {
    let (bytes, data, references) = Default::default();
    let mut writer = Writer(Assembled { id, bytes, align: body.alignment(), data, references, trace: None });
    for &piece in &body.pieces {
        writer.piece(piece, &body.labels, position, starts).map_err(|error| match piece {
            Piece::Op(op, _) => Cause::cannot_encode(op, error),
            _ => Cause::cannot_encode(format!("{piece:?}"), error),
        })?;
    }
    Ok(writer.0)
}

/// `ids` are the functions by position, of which this is at `position`.
pub fn text(
    body: &Body,
    position: usize,
    ids: &[FuncId],
    veneers: &[Veneer],
    names: &Names,
    mut notes: Notes,
    f: &mut Formatter,
) -> fmt::Result {
    let function = |id: FuncId| names.of(Target::Symbol(Symbol::Func(id)));
    let place = |place: Place| match place {
        Place::Label(label) => names.label(position, label),
        Place::Function(other) => match (other as usize).checked_sub(ids.len()) {
            Some(veneer) => names.label(veneers[veneer].0, veneers[veneer].1),
            None => function(ids[other as usize]),
        },
    };
    let far = |link: Reg, to: String| match link {
        ZERO => format!("tail {to}"),
        RA => format!("call {to}"),
        _ => format!("call {}, {to}", name(link)),
    };
    for (index, (&piece, offset)) in body.placed().enumerate() {
        let lines = match piece {
            Piece::Op(op, _) => vec![line(op)],
            Piece::Label(label) => {
                writeln!(f, "{}:", place(Place::Label(label)))?;
                continue;
            }
            Piece::Jump { test: Some(test), to, reach: Reach::Compressed | Reach::Branch, .. } => {
                vec![format!("{test}, {}", place(to))]
            }
            Piece::Jump { test, link, to, reach } => {
                let jump = match (reach, link) {
                    (Reach::Compressed, ZERO) => format!("c.j {}", place(to)),
                    (Reach::Compressed, _) => format!("c.jal {}", place(to)),
                    (Reach::Anywhere, _) => far(link, place(to)),
                    _ => format!("jal {}, {}", name(link), place(to)),
                };
                test.map(|test| line(skip(test, reach))).into_iter().chain([jump]).collect()
            }
            Piece::Import { link, callee } => vec![far(link, function(callee))],
            Piece::Locate { rd, symbol, addend } => {
                vec![format!("lla {}, {} + {addend}", name(rd), names.of(Target::Symbol(symbol)))]
            }
            Piece::Dispatch { index } => {
                let padding = (piece.size(offset) > DISPATCH_BYTES).then(|| ".short 0".to_owned());
                dispatch(index, piece.size(offset) as i32).iter().map(Op::to_string).chain(padding).collect()
            }
            Piece::Entry(table, to) => {
                vec![format!(".long {} - {}", place(Place::Label(to)), place(Place::Label(table)))]
            }
        };
        notes.write(f, body.inst_of(index), String::from_iter(lines.iter().map(|line| format!("\t{line}\n"))))?;
    }
    Ok(())
}
