//! Gives each branch, jump and call the shortest form that reaches. All start compressed, and only ever grow.

use planish_mach::Reg;
use rayon::prelude::*;

use super::body::{Body, Piece, Place, Reach};
use super::compress;
use super::veneers::Veneer;
use crate::op::{Op, Test};

/// One growth can force the next, round after round. After so many, each round doubles the margin, which bounds them.
const EXACT_ROUNDS: u32 = 12;

impl Body {
    pub fn alignment(&self) -> u32 {
        if self.has_table { 4 } else { 2 }
    }

    /// Sets the labels, and returns the size.
    fn place(&mut self) -> u32 {
        self.pieces.iter().fold(0, |offset, piece| {
            if let Piece::Label(label) = *piece {
                self.labels[label as usize] = offset;
            }
            offset + piece.size(offset)
        })
    }
}

/// The distance from an offset in the function at `position`. `starts` has the offset of each function.
pub fn distance(labels: &[u32], position: usize, starts: &[i64], from: u32, to: Place) -> i64 {
    let to = match to {
        Place::Label(label) => labels[label as usize].into(),
        Place::Function(other) => starts[other as usize] - starts[position],
    };
    to - i64::from(from)
}

fn shortest(test: Option<Test>, link: Reg, distance: i64) -> Reach {
    let within = |limit: i64| (-limit..limit).contains(&distance);
    let op = match (test, distance as i32) {
        (Some(test), distance) => Op::Branch { test, distance },
        (None, distance) => Op::Jal { rd: link, distance },
    };
    match test {
        _ if within(1 << 11) && compress(op).is_some() => Reach::Compressed,
        Some(_) if within(1 << 12) => Reach::Branch,
        // The jump may follow a branch.
        _ if within((1 << 20) - 4) => Reach::Jal,
        _ => Reach::Anywhere,
    }
}

/// Returns the offset of each function, as the linker will place them, and then of each veneer.
pub fn relax(bodies: &mut [Body], veneers: &[Veneer]) -> Vec<i64> {
    for round in 0u32.. {
        let sizes = Vec::from_par_iter(bodies.par_iter_mut().map(Body::place));
        let mut end = 0u64;
        let mut starts = Vec::from_iter(bodies.iter().zip(sizes).map(|(body, size)| {
            end = end.next_multiple_of(body.alignment().into()) + u64::from(size);
            (end - u64::from(size)) as i64
        }));
        for &(position, label) in veneers {
            starts.push(starts[position] + i64::from(bodies[position].labels[label as usize]));
        }
        let margin = round.saturating_sub(EXACT_ROUNDS).min(24);
        let grow = |(position, Body { pieces, labels, .. }): (usize, &mut Body)| {
            let (mut offset, mut has_grown) = (0, false);
            for piece in pieces {
                let size = piece.size(offset);
                if let Piece::Jump { test, link, to, reach } = piece {
                    let distance = distance(labels, position, &starts, offset, *to);
                    if shortest(*test, *link, distance) > *reach {
                        has_grown = true;
                    }
                    *reach = shortest(*test, *link, distance << margin).max(*reach);
                    has_grown |= piece.size(offset) != size;
                }
                offset += size;
            }
            has_grown
        };
        if !bodies.par_iter_mut().enumerate().map(grow).reduce(|| false, |a, b| a | b) {
            return starts;
        }
    }
    unreachable!("every jump reaches anywhere in the end")
}
