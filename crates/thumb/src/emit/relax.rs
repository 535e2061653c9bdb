//! Relaxation: lengthens whatever does not reach, and measures again, until all does.
//!
//! Nothing shrinks, so this ends. To end soon even where each growth causes just one more, the later rounds also
//! lengthen what only barely reaches, by a margin that doubles.

use super::body::{Body, Form, Label, Piece};
use super::encode::relative::{Reach, literal_base};
use crate::inst::Cond;

const EXACT_ROUNDS: u32 = 10;

/// In a function up to this size, a `b<cond>.w` reaches the veneers that may be put in front of it, which
/// together are no larger.
const NEAR_FUNCTION_BYTES: u32 = 500_000;

pub fn relax(body: &mut Body) {
    for round in 0u32.. {
        body.measure();
        let slack = round.checked_sub(EXACT_ROUNDS).map_or(0, |late| 4 << late.min(32));
        if !lengthen(body, slack) {
            break;
        }
    }
}

/// Whether anything changed.
fn lengthen(body: &mut Body, slack: i64) -> bool {
    let is_huge = body.size() > NEAR_FUNCTION_BYTES;
    let &mut Body { dialect, ref mut slots, ref offsets, ref labels } = body;
    let reaches = |reach: Reach, from: u32, to: Label| {
        reach.covers_with_slack(i64::from(labels[to.0 as usize]) - i64::from(from), slack)
    };
    let next_form = |form: Form, cond: Option<Cond>, from: u32, to: Label| match form {
        Form::Narrow if !reaches(Reach::narrow(cond), from, to) => Form::Wide,
        Form::Wide if cond.is_some() && !reaches(dialect.wide_if(), from, to) => Form::Far,
        Form::Narrow | Form::Wide | Form::Far => form,
    };
    let mut changed = false;
    for (slot, span) in slots.iter_mut().zip(offsets.windows(2)) {
        let (offset, end) = (span[0], span[1]);
        match &mut slot.piece {
            Piece::Branch { cond, to, form } => *form = next_form(*form, *cond, offset, *to),
            Piece::BranchIfZero { to, form: Some(form), .. } => {
                *form = next_form(*form, Some(Cond::Eq), end - form.size(), *to);
            }
            Piece::BranchIfZero { to, form, .. } => {
                *form = (!reaches(Reach::IF_ZERO, offset, *to)).then_some(Form::Narrow);
            }
            Piece::Table { targets, halfwords: halfwords @ false, .. } => {
                *halfwords = !targets.iter().all(|&to| reaches(dialect.table(false), offset, to));
            }
            Piece::Exit(exit) => {
                exit.far |= is_huge;
                exit.via = exit.via.filter(|&via| reaches(Reach::narrow(exit.cond), offset, via));
            }
            Piece::Load { entry: Some(entry), wide, .. } => {
                *wide |= !dialect.is_thumb1() && !reaches(Reach::NARROW_LOAD, literal_base(offset), *entry);
            }
            Piece::Fixed(_)
            | Piece::It
            | Piece::Label(_)
            | Piece::Table { .. }
            | Piece::Call(_)
            | Piece::NearJump(_)
            | Piece::Load { .. }
            | Piece::AddPc { .. }
            | Piece::Align
            | Piece::Entry { .. } => {}
        }
        changed |= slot.piece.size(offset) != end - offset;
    }
    changed
}
