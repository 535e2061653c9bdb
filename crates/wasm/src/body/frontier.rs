//! Iterated dominance frontiers, in time that depends on the answer and not on the function's size.
//!
//! Blocks are numbered in preorder of the dominator tree, so those that a block dominates are a range. Its
//! frontier is the targets of the edges from that range that are no deeper in the tree than it is. With the
//! edges sorted by source, a tournament tree over their targets' depths finds each one in logarithmic time.

use std::ops::Range;

use planish_ir::{Block, Cfg, Dominators, Function};

const TAKEN: u32 = u32::MAX;

pub struct Frontiers {
    dominators: Dominators,
    /// The target of each edge whose source does not strictly dominate it.
    edges: Vec<Block>,
    /// Where those from the block of each number start.
    firsts: Vec<u32>,
    /// For the block of each number, the last search that has looked at its frontier.
    searched: Vec<u32>,
    search: u32,
    /// Leaf `edges.len() + n` is the depth of the target of edge `n`. Node `n` is the least of `2n` and `2n + 1`.
    least_depth: Vec<u32>,
}

impl Frontiers {
    pub fn new(function: &Function) -> Frontiers {
        let dominators = Dominators::new(&Cfg::new(function));
        let (mut edges, mut firsts) = (Vec::new(), vec![0]);
        for &block in &dominators.preorder {
            let targets = function.blocks[block].term.edges.iter().map(|edge| edge.to);
            edges.extend(targets.filter(|&to| dominators.parent(to) != Some(block)));
            firsts.push(edges.len() as u32);
        }
        let mut least_depth = vec![TAKEN; edges.len()];
        least_depth.extend(edges.iter().map(|&to| dominators.depth(to)));
        for node in (1..edges.len()).rev() {
            least_depth[node] = least_depth[2 * node].min(least_depth[2 * node + 1]);
        }
        Frontiers { dominators, edges, searched: vec![0; firsts.len()], firsts, search: 0, least_depth }
    }

    /// The preorder numbers of the blocks that `block` dominates, its own first.
    #[inline]
    pub fn dominated(&self, block: Block) -> Range<u32> {
        self.dominators.dominated(block)
    }

    /// The iterated frontier of the blocks. A block repeats for each edge by which it was found.
    pub fn iterated(&mut self, blocks: impl Iterator<Item = Block>) -> Vec<Block> {
        let mut pending: Vec<Block> = blocks.collect();
        let mut taken = Vec::new();
        self.search += 1;
        while let Some(block) = pending.pop() {
            let (dominated, depth) = (self.dominated(block), self.dominators.depth(block));
            if dominated.is_empty()
                || std::mem::replace(&mut self.searched[dominated.start as usize], self.search) == self.search
            {
                continue;
            }
            let range = self.firsts[dominated.start as usize] as usize..self.firsts[dominated.end as usize] as usize;
            while let Some(edge) = self.find(range.clone(), depth) {
                self.set_depth(edge, TAKEN);
                taken.push(edge);
                pending.push(self.edges[edge]);
            }
        }
        for &edge in &taken {
            self.set_depth(edge, self.dominators.depth(self.edges[edge]));
        }
        taken.into_iter().map(|edge| self.edges[edge]).collect()
    }

    /// Any edge of the range whose target is no deeper than `depth`.
    fn find(&self, range: Range<usize>, depth: u32) -> Option<usize> {
        let leaves = self.edges.len();
        let has_one = |node: usize| self.least_depth[node] <= depth;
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

    fn set_depth(&mut self, edge: usize, depth: u32) {
        let mut node = self.edges.len() + edge;
        self.least_depth[node] = depth;
        while node > 1 {
            node /= 2;
            let least = self.least_depth[2 * node].min(self.least_depth[2 * node + 1]);
            if std::mem::replace(&mut self.least_depth[node], least) == least {
                break;
            }
        }
    }
}
