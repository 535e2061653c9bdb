//! The checker's view of the [`Lease`]s, which it need not follow from block to block.
//!
//! Take a block that a lease's first block dominates, at a position up to its last, and a path there from the latest
//! run of that first block. Every block on the way is dominated by the first, and so lies after it. None but the final
//! one lies at `last` or beyond, if no back edge from there leads into the lease. So the value is still in its slot if
//! nothing writes there in the blocks strictly between, or on the edges into those and the last.

use planish_ir::Block;

use super::problem::Problem;
use super::{CheckError, Lease};

pub struct Leases<'a> {
    problem: &'a Problem,
    /// Each word of each lease, with the position of its first block, sorted. Those of one word do not overlap.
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

    /// The lease on a word when `block` starts, which no edge into that may break.
    #[inline]
    pub fn at_start(&self, word: u32, block: Block) -> Option<&'a Lease> {
        let position = self.problem.cfg.position(block);
        let before = self.words.partition_point(|&(own, first, _)| (own, first) < (word, position));
        let &(own, _, lease) = self.words[..before].last()?;
        (own == word && position <= lease.last).then_some(lease)
    }

    /// The lease on a word that goes on past `block`, which that may not break.
    #[inline]
    pub fn through(&self, word: u32, block: Block) -> Option<&'a Lease> {
        self.at_start(word, block).filter(|lease| self.problem.cfg.position(block) < lease.last)
    }
}

/// For each position, and the one past the end, the latest up to it that an edge from it or beyond leads to, or 0.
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
