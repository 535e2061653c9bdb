//! Iterated dominance frontiers, in time that depends on the answer and not on the function's size.
//!
//! Blocks are numbered in preorder of the dominator tree, so those that a block dominates are a range. Its
//! frontier is the targets of the edges from that range that are no deeper in the tree than it is. With the
//! edges sorted by source, a tournament tree over their targets' depths finds each one in logarithmic time.

use std::ops::Range;

use planish_ir::{Block, Cfg, Dominators, Function};

const TAKEN: u32 = u32::MAX;

/// Orders edges by the depth of their targets. At one depth, back edges come last.
fn rank(depth: u32, is_back: bool) -> u32 {
    2 * depth + u32::from(is_back)
}

pub struct Frontiers {
    dominators: Dominators,
    /// The target and the [`rank`] of each edge whose source does not strictly dominate its target.
    edges: Vec<(Block, u32)>,
    /// By preorder number, the index of the block's first edge in `edges`.
    firsts: Vec<u32>,
    /// By preorder number, the last search that visited the block's frontier.
    searched: Vec<u32>,
    search: u32,
    /// Leaf `edges.len() + n` is the rank of edge `n`. Node `n` is the least of `2n` and `2n + 1`.
    least_rank: Vec<u32>,
}

impl Frontiers {
    pub fn new(function: &Function) -> Frontiers {
        let dominators = Dominators::new(&Cfg::new(function));
        let (mut edges, mut firsts) = (Vec::new(), vec![0]);
        for &block in &dominators.preorder {
            let targets = function.blocks[block].term.edges.iter().map(|edge| edge.to);
            let ranked = |to| (to, rank(dominators.depth(to), dominators.dominates(to, block)));
            edges.extend(targets.filter(|&to| dominators.parent(to) != Some(block)).map(ranked));
            firsts.push(edges.len() as u32);
        }
        let mut least_rank = vec![TAKEN; edges.len()];
        least_rank.extend(edges.iter().map(|&(_, rank)| rank));
        for node in (1..edges.len()).rev() {
            least_rank[node] = least_rank[2 * node].min(least_rank[2 * node + 1]);
        }
        Frontiers { dominators, edges, searched: vec![0; firsts.len()], firsts, search: 0, least_rank }
    }

    /// The preorder numbers of the blocks that `block` dominates, its own first.
    #[inline]
    pub fn dominated(&self, block: Block) -> Range<u32> {
        self.dominators.dominated(block)
    }

    /// The iterated frontier of the blocks, unless it takes more than `most` edges to find. A block repeats for each
    /// edge by which it was found.
    pub fn iterated(&mut self, blocks: impl Iterator<Item = Block>, most: usize) -> Option<Vec<Block>> {
        let mut pending: Vec<(Block, bool)> = blocks.map(|block| (block, false)).collect();
        let mut taken = Vec::new();
        self.search += 1;
        while let Some((block, is_found)) = pending.pop() {
            let dominated = self.dominated(block);
            if dominated.is_empty()
                || std::mem::replace(&mut self.searched[dominated.start as usize], self.search) == self.search
            {
                continue;
            }
            // The back edges to a block that is in the frontier already would only find it again.
            let highest = rank(self.dominators.depth(block), !is_found);
            let range = self.firsts[dominated.start as usize] as usize..self.firsts[dominated.end as usize] as usize;
            while taken.len() <= most
                && let Some(edge) = self.find(range.clone(), highest)
            {
                self.set_rank(edge, TAKEN);
                taken.push(edge);
                pending.push((self.edges[edge].0, true));
            }
        }
        for &edge in &taken {
            self.set_rank(edge, self.edges[edge].1);
        }
        (taken.len() <= most).then(|| taken.into_iter().map(|edge| self.edges[edge].0).collect())
    }

    /// Any edge of the range whose rank is no more than `highest`.
    fn find(&self, range: Range<usize>, highest: u32) -> Option<usize> {
        let leaves = self.edges.len();
        let has_one = |node: usize| self.least_rank[node] <= highest;
        let (mut left, mut right) = (range.start + leaves, range.end + leaves);
        let mut node = loop {
            if left >= right {
                return None;
            } else if left % 2 == 1 && has_one(left) {
                break left;
            } else if right % 2 == 1 && has_one(right - 1) {
                break right - 1;
            }
            (left, right) = (left.div_ceil(2), right / 2);
        };
        while node < leaves {
            node = if has_one(2 * node) { 2 * node } else { 2 * node + 1 };
        }
        Some(node - leaves)
    }

    fn set_rank(&mut self, edge: usize, rank: u32) {
        let mut node = self.edges.len() + edge;
        self.least_rank[node] = rank;
        while node > 1 {
            node /= 2;
            let least = self.least_rank[2 * node].min(self.least_rank[2 * node + 1]);
            if std::mem::replace(&mut self.least_rank[node], least) == least {
                break;
            }
        }
    }
}
