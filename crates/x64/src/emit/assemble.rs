//! Assembles one function: its instructions, and then its literals and jump tables.
//!
//! Every jump starts short, and becomes long for good once its label is out of reach.

use std::collections::BTreeSet;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, FuncId, Origin};
use planish_mach::Cause;
use planish_mach::link::{Assembled, Reference};
use planish_mach::trace::Trace;
use planish_object::RelocationKind;
use rustc_hash::FxHashMap;

use super::encode::{encode, short_jump};
use super::format::{Encoded, Field};
use super::{PADDING, TrapStubs, outside};
use crate::inst::{Inst, Target};

/// A round may lengthen just one jump of a chain, so after this many rounds all jumps are made long.
const MOST_ROUNDS: usize = 24;
const SHORT_JUMP_BYTES: usize = 2;

/// The recommended encodings, by length.
const NOPS: [&[u8]; 9] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

/// An instruction whose place or length is not yet known, with the plain bytes that lie before it.
struct Piece<'a> {
    before: Range<usize>,
    inst: &'a Inst,
    encoded: Encoded,
    is_short: bool,
    end: usize,
}

/// The offsets of the function's labels, literals and jump tables.
#[derive(Default)]
struct Places {
    labels: SecondaryMap<Block, Option<usize>>,
    data: FxHashMap<Target, usize>,
}

/// The literals that the instructions read, in the order in which they lie.
pub(super) fn literals(insts: &[Inst]) -> BTreeSet<u64> {
    let literal = |inst| if let Target::Literal(bits) = encode(inst).ok()?.field?.target { Some(bits) } else { None };
    insts.iter().filter_map(literal).collect()
}

pub(super) fn tables(insts: &[Inst]) -> impl Iterator<Item = (Target, &[Block])> {
    insts.iter().filter_map(|inst| match inst {
        Inst::JumpTable { number, targets, .. } => Some((Target::Table(*number), &targets[..])),
        _ => None,
    })
}

/// `align` is the least alignment of the function's start. With `origins`, the function gets a trace.
pub fn assemble(
    id: FuncId,
    insts: &[Inst],
    origins: Option<&[Origin]>,
    stubs: &TrapStubs,
    mut align: u32,
) -> Result<Assembled, Cause> {
    let (mut plain, mut pieces, mut literals) = (Vec::new(), Vec::<Piece>::new(), BTreeSet::new());
    let mut marks = Vec::new();
    for inst in insts {
        marks.extend(origins.map(|_| (pieces.len(), plain.len())));
        let encoded = encode(inst).map_err(|error| Cause::cannot_encode(inst, error))?;
        match (inst, encoded.field) {
            (Inst::Align(bytes), _) => align = align.max((*bytes).into()),
            (_, Some(Field { target: Target::Literal(bits), .. })) => _ = literals.insert(bits),
            (Inst::Label(_), _) | (_, Some(_)) => {}
            (_, None) => {
                plain.extend_from_slice(encoded.bytes());
                continue;
            }
        }
        let before = pieces.last().map_or(0, |last| last.before.end)..plain.len();
        pieces.push(Piece { before, inst, encoded, is_short: matches!(inst, Inst::Jump(..)), end: 0 });
    }
    let mut places = relax(&mut pieces)?;

    let (last, rest) = pieces.last().map_or((0, &plain[..]), |last| (last.end, &plain[last.before.end..]));
    let code_end = last + rest.len();
    let (mut data, mut starts) = (Vec::new(), vec![code_end as u32]);
    let has_data = !literals.is_empty() || tables(insts).next().is_some();
    let data_start = if has_data { code_end.next_multiple_of(8) } else { code_end };
    for bits in literals {
        places.data.insert(Target::Literal(bits), data_start + data.len());
        data.extend(bits.to_le_bytes());
    }
    for (table, targets) in tables(insts) {
        let start = data_start + data.len();
        places.data.insert(table, start);
        starts.extend((start > code_end).then_some(start as u32));
        for &to in targets {
            data.extend((distance(&places, start, Target::Block(to))? as i32).to_le_bytes());
        }
    }

    let (mut bytes, mut references) = (Vec::with_capacity(data_start + data.len()), Vec::new());
    for piece in &pieces {
        bytes.extend_from_slice(&plain[piece.before.clone()]);
        write(piece, &places, stubs, &mut bytes, &mut references)?;
    }
    bytes.extend_from_slice(rest);
    bytes.resize(data_start, PADDING);
    bytes.extend(data);
    // Each table has a range of its own, which tells the prover of isolation where it ends.
    starts.extend(has_data.then_some(bytes.len() as u32));
    let data = starts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    let start = |(pieces_before, plain_before): (usize, usize)| {
        pieces[..pieces_before].last().map_or(plain_before, |last| last.end + plain_before - last.before.end) as u32
    };
    let trace =
        origins.map(|origins| Trace::new(id, insts, origins, &marks.into_iter().map(start).collect::<Vec<_>>()));
    Ok(Assembled { id, trace, bytes, align: align.max(if has_data { 8 } else { 1 }), data, references })
}

fn distance(places: &Places, from: usize, to: Target) -> Result<i64, Cause> {
    let place = if let Target::Block(block) = to { places.labels[block] } else { places.data.get(&to).copied() };
    Ok(place.ok_or_else(|| Cause::Assemble(format!("{to:?} is not in the function")))? as i64 - from as i64)
}

/// Settles the length and the end of each piece, and returns where the labels lie.
fn relax(pieces: &mut [Piece]) -> Result<Places, Cause> {
    let mut places = Places::default();
    for round in 0.. {
        let mut end = 0;
        for piece in pieces.iter_mut() {
            end += piece.before.len();
            match *piece.inst {
                Inst::Label(block) => places.labels[block] = Some(end),
                Inst::Align(bytes) => end = end.next_multiple_of(bytes.into()),
                _ if piece.is_short => end += SHORT_JUMP_BYTES,
                _ => end += piece.encoded.bytes().len(),
            }
            piece.end = end;
        }
        let mut changed = false;
        for piece in pieces.iter_mut().filter(|piece| piece.is_short) {
            let Inst::Jump(_, to) = *piece.inst else { continue };
            piece.is_short =
                round < MOST_ROUNDS && i8::try_from(distance(&places, piece.end, Target::Block(to))?).is_ok();
            changed |= !piece.is_short;
        }
        if !changed {
            break;
        }
    }
    Ok(places)
}

fn write(
    piece: &Piece,
    places: &Places,
    stubs: &TrapStubs,
    bytes: &mut Vec<u8>,
    references: &mut Vec<Reference>,
) -> Result<(), Cause> {
    if let (true, &Inst::Jump(cond, to)) = (piece.is_short, piece.inst) {
        bytes.extend([short_jump(cond), distance(places, piece.end, Target::Block(to))? as u8]);
        return Ok(());
    }
    let Some(field) = piece.encoded.field else {
        while bytes.len() < piece.end {
            bytes.extend(NOPS[(piece.end - bytes.len()).min(NOPS.len()) - 1]);
        }
        return Ok(());
    };
    let at = bytes.len() + usize::from(field.at);
    bytes.extend(piece.encoded.bytes());
    if let Some(target) = outside(field.target, stubs) {
        let addend = field.offset - (piece.end - at) as i32;
        let kind = if field.is_branch { RelocationKind::X64Branch } else { RelocationKind::Relative32 { addend } };
        references.push(Reference { offset: at as u32, target, kind });
    } else {
        let distance = distance(places, piece.end, field.target)? + i64::from(field.offset);
        bytes[at..at + 4].copy_from_slice(&(distance as i32).to_le_bytes());
    }
    Ok(())
}
