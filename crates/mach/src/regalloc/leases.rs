//! The checker's view of the [`Lease`]s, which it need not follow from block to block.
//!
//! Why this is sound: take a block B that `from` dominates, at a position up to `last`, and a path to B from the latest
//! execution of `from`. `from` dominates every block on that path, so all of them come after `from`. Provided that no
//! back edge enters the lease from `last` or beyond, only B can be at `last` or beyond. So the value is still in its
//! slot if the slot is written neither in the blocks strictly between `from` and `last`, nor on the edges into those
//! blocks and into `last`.

use planish_ir::Block;

use super::problem::Problem;
use super::{CheckError, Lease};

pub struct Leases<'a> {
    problem: &'a Problem,
    /// The spill word, the position of `from` and the lease, sorted. Leases of the same word do not overlap.
    words: Vec<(u32, u32, &'a Lease)>,
}

impl<'a> Leases<'a> {
    /// Refuses leases that overlap, or that a back edge leads into.
    pub fn new(problem: &'a Problem, leases: &'a [Lease]) -> Result<Leases<'a>, CheckError> {
        let headers = if leases.is_empty() { Vec::new() } else { latest_open_headers(problem) };
        let mut words = Vec::new();
        for lease in leases {
            let first = problem.cfg.position(lease.from);
            if first >= lease.last || headers.get(lease.last as usize).is_none_or(|&header| header > first) {
                return Err(CheckError::WrongLease(lease.value));
            }
            let end = lease.offset + problem.registers.bytes(problem.class(lease.value));
            words.extend((lease.offset / 4..end / 4).map(|word| (word, first, lease)));
        }
        words.sort_unstable_by_key(|&(word, first, _)| (word, first));
        match words.windows(2).find(|pair| pair[0].0 == pair[1].0 && pair[0].2.last > pair[1].1) {
            Some(pair) => Err(CheckError::WrongLease(pair[1].2.value)),
            None => Ok(Leases { problem, words }),
        }
    }

    /// The lease on a word at the start of `block`. No edge into `block` may write such a word.
    #[inline]
    pub fn at_start(&self, word: u32, block: Block) -> Option<&'a Lease> {
        let position = self.problem.cfg.position(block);
        let before = self.words.partition_point(|&(own, first, _)| (own, first) < (word, position));
        let &(own, _, lease) = self.words[..before].last()?;
        (own == word && position <= lease.last).then_some(lease)
    }

    /// The lease on a word that extends past `block`. The block may not write such a word.
    #[inline]
    pub fn through(&self, word: u32, block: Block) -> Option<&'a Lease> {
        self.at_start(word, block).filter(|lease| self.problem.cfg.position(block) < lease.last)
    }
}

/// For each position p, up to one past the last block: the greatest position up to p that is the target of an edge from
/// p or beyond, or 0 if there is none.
fn latest_open_headers(problem: &Problem) -> Vec<u32> {
    let cfg = &problem.cfg;
    let (mut open, mut latest) = (Vec::new(), Vec::new());
    for (position, &block) in (0..).zip(&cfg.order) {
        open.extend(cfg.preds(block).iter().map(|&pred| (position, cfg.position(pred))));
        while open.pop_if(|(_, source)| *source < position).is_some() {}
        latest.push(open.last().map_or(0, |&(header, _)| header));
    }
    latest.push(0);
    latest
}
