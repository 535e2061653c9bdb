//! Veneers, in code for size. A compressed call or jump reaches 2 KiB, and a branch 4 KiB. So those that lie near each
//! other and far from their function go by way of one jump, which is placed where control cannot fall into it.

use std::collections::BTreeMap;

use super::body::{Body, Label, Piece, Place, Reach, jump};
use crate::op::Op;
use crate::regs::{RA, ZERO};

pub const VENEER_BYTES: i64 = 4;
/// A little less than a compressed jump reaches, since the veneers themselves take room.
pub const SHORT_REACH: i64 = 2000;

/// The position of the function that holds a veneer, and its label there.
pub type Veneer = (usize, Label);

/// A piece, by its function's position and its own index, with its address.
#[derive(Clone, Copy)]
struct Spot {
    body: usize,
    piece: usize,
    address: i64,
}

/// A jump or a call that a veneer would shorten.
struct Site {
    spot: Spot,
    reach: i64,
    gain: i64,
}

/// The bodies must have been relaxed, which gave `starts`, and must be relaxed again.
pub fn add_veneers(bodies: &mut [Body], starts: &[i64]) -> Vec<Veneer> {
    let (gaps, sites) = survey(bodies, starts);
    let (mut veneers, mut added) = (Vec::new(), vec![Vec::new(); bodies.len()]);
    for (target, sites) in sites {
        let mut rest = &sites[..];
        while let Some(first) = rest.first() {
            // The isolation check would take a jump from a function to its own start for a loop.
            let before = &gaps[..gaps.partition_point(|gap| gap.address <= first.spot.address + first.reach)];
            let reaches = |gap: &Spot, site: &Site| (gap.address - site.spot.address).abs() <= site.reach;
            let gap = before.iter().rev().take_while(|gap| reaches(gap, first)).find(|gap| gap.body != target as usize);
            let served = &rest[..gap.map_or(0, |gap| rest.iter().take_while(|site| reaches(gap, site)).count())];
            let Some(gap) = gap.filter(|_| served.iter().map(|site| site.gain).sum::<i64>() > VENEER_BYTES) else {
                rest = &rest[1..];
                continue;
            };
            let (place, label) = (Place::Function((bodies.len() + veneers.len()) as u32), bodies[gap.body].new_label());
            for Site { spot, .. } in served {
                if let Piece::Jump { to, .. } = &mut bodies[spot.body].pieces[spot.piece] {
                    *to = place;
                }
            }
            added[gap.body].push((gap.piece, [Piece::Label(label), jump(None, ZERO, Place::Function(target))]));
            veneers.push((gap.body, label));
            rest = &rest[served.len()..];
        }
    }
    bodies.iter_mut().zip(added).for_each(|(body, added)| insert(body, added));
    veneers
}

/// The pieces that control does not pass, and the sites of each function, all in order.
fn survey(bodies: &[Body], starts: &[i64]) -> (Vec<Spot>, BTreeMap<u32, Vec<Site>>) {
    let (mut gaps, mut sites) = (Vec::new(), BTreeMap::<u32, Vec<Site>>::new());
    for (body, data) in bodies.iter().enumerate().filter(|(_, data)| !data.is_fixed) {
        for (piece, (&it, offset)) in data.placed().enumerate() {
            let spot = Spot { body, piece, address: starts[body] + i64::from(offset) };
            if let Piece::Jump { test: None, link: ZERO, .. } | Piece::Op(Op::Jalr { rd: ZERO, .. }, _) = it {
                gaps.push(spot);
            }
            if let Piece::Jump { test, link: ZERO | RA, to: Place::Function(to), reach: Reach::Jal | Reach::Anywhere } =
                it
            {
                // A long branch is also slower.
                let (reach, gain) = if test.is_some() { (2 * SHORT_REACH, 5) } else { (SHORT_REACH, 2) };
                sites.entry(to).or_default().push(Site { spot, reach, gain });
            }
        }
    }
    (gaps, sites)
}

/// Puts each veneer after the piece with its index, and makes every jump short again.
fn insert(body: &mut Body, mut added: Vec<(usize, [Piece; 2])>) {
    added.sort_by_key(|&(after, _)| after);
    body.firsts.iter_mut().for_each(|first| *first += 2 * added.partition_point(|it| it.0 < *first as usize) as u32);
    let mut added = added.into_iter().peekable();
    for (index, mut piece) in std::mem::take(&mut body.pieces).into_iter().enumerate() {
        if let Piece::Jump { reach, .. } = &mut piece {
            *reach = Reach::Compressed;
        }
        body.pieces.push(piece);
        while let Some((_, veneer)) = added.next_if(|&(after, _)| after == index) {
            body.pieces.extend(veneer);
        }
    }
}
