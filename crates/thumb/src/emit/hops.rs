//! Keeps Thumb-1's conditional branches narrow, by way of an unconditional one in a gap that control does not fall through.
//!
//! The long form skips a jump, so it takes a branch where the code would have fallen through. Layout makes that the likely
//! way, unless the branch closes a loop. Branches to one label share their hop.

use std::collections::BTreeMap;

use super::body::{Body, Form, Gap, Label, Piece};
use super::encode::relative::Reach;

/// Room for what is yet to be inserted between a branch and its hop. Relaxation lengthens a branch that loses its reach.
const SLACK: i64 = 24;

/// Whether anything changed.
pub fn add(body: &mut Body) -> bool {
    let gaps = Vec::from_iter((0..=body.slots.len()).filter(|&index| body.gap(index) == Some(Gap::Free)));
    let mut hops: BTreeMap<(u32, usize), Label> = BTreeMap::new();
    for index in 0..body.slots.len() {
        let Piece::Branch { cond: cond @ Some(_), to, form: Form::Wide | Form::Far } = body.slots[index].piece else {
            continue;
        };
        let distance = |gap: usize| i64::from(body.offsets[gap]) - i64::from(body.offsets[index]);
        let reaches = |gap: &usize| Reach::NARROW_IF.covers_with_slack(distance(*gap), SLACK);
        let shared = hops.range((to.0, 0)..=(to.0, usize::MAX)).next_back().map(|(&(_, gap), _)| gap);
        let next = gaps.partition_point(|&gap| gap <= index);
        let nearest = [gaps.get(next), next.checked_sub(1).map(|before| &gaps[before])].into_iter().flatten().copied();
        let Some(gap) =
            shared.into_iter().chain(nearest).find(reaches).filter(|_| body.offset_of(to) > body.offsets[index])
        else {
            continue;
        };
        let hop = *hops.entry((to.0, gap)).or_insert_with(|| body.new_label());
        body.slots[index].piece = Piece::Branch { cond, to: hop, form: Form::Narrow };
    }
    let pieces = |(&(to, gap), &hop): (&(u32, usize), &Label)| {
        (gap, vec![Piece::Label(hop), Piece::Branch { cond: None, to: Label(to), form: Form::Narrow }])
    };
    body.insert(hops.iter().map(pieces).collect());
    !hops.is_empty()
}
