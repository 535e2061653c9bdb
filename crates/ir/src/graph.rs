//! The control-flow graph and its dominator tree. Machine code uses these too.

use cranelift_entity::{EntityRef, SecondaryMap};

use crate::{Block, Function};

const UNREACHED: u32 = u32::MAX;

/// The blocks that the entry reaches, and the edges between them.
pub struct Cfg {
    /// Reverse postorder: but for the back edges of loops, a block comes after its predecessors.
    pub order: Vec<Block>,
    position: Vec<u32>,
    /// The edges into block `n` are those from `starts[n]` up to `starts[n + 1]`.
    starts: Vec<u32>,
    sources: Vec<Block>,
    /// The index of each among its source's edges.
    indices: Vec<u32>,
}

impl Cfg {
    pub fn new(function: &Function) -> Cfg {
        Cfg::from_edges(function.blocks.len(), |block, index| {
            function.blocks[block].term.edges.get(index).map(|edge| edge.to)
        })
    }

    /// As [`Cfg::new`], but a block's edges end at the first whose target does not exist.
    pub(crate) fn of_unverified(function: &Function) -> Cfg {
        Cfg::from_edges(function.blocks.len(), |block, index| {
            function.blocks[block].term.edges.get(index).map(|edge| edge.to).filter(|&to| function.blocks.is_valid(to))
        })
    }

    /// `successor(block, n)` is the target of the block's n-th edge, if it has so many.
    pub fn from_edges(blocks: usize, successor: impl Fn(Block, usize) -> Option<Block>) -> Cfg {
        let mut position = vec![UNREACHED; blocks];
        let mut order = Vec::with_capacity(blocks);
        let mut starts = vec![0u32; blocks + 2];
        let mut stack = Vec::with_capacity(blocks);
        stack.push((Function::ENTRY, 0));
        position[Function::ENTRY.index()] = 0;
        while let Some((block, next)) = stack.last_mut() {
            let Some(to) = successor(*block, *next) else {
                order.push(*block);
                stack.pop();
                continue;
            };
            *next += 1;
            starts[to.index() + 2] += 1;
            if position[to.index()] == UNREACHED {
                position[to.index()] = 0;
                stack.push((to, 0));
            }
        }
        order.reverse();
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let edges = starts[blocks + 1] as usize;
        let (mut sources, mut indices) = (vec![Function::ENTRY; edges], vec![0; edges]);
        for (at, &block) in (0..).zip(&order) {
            position[block.index()] = at;
            for (index, to) in (0..).zip((0..).map_while(|index| successor(block, index))) {
                // Counting up from a block's start leaves the next one's.
                let next = &mut starts[to.index() + 1];
                (sources[*next as usize], indices[*next as usize]) = (block, index);
                *next += 1;
            }
        }
        Cfg { order, position, starts, sources, indices }
    }

    #[inline]
    fn edges_into(&self, block: Block) -> std::ops::Range<usize> {
        self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize
    }

    /// [`Cfg::preds`], each with the index of its edge.
    #[inline]
    pub fn incoming(&self, block: Block) -> impl Iterator<Item = (Block, usize)> + Clone {
        self.edges_into(block).map(|edge| (self.sources[edge], self.indices[edge] as usize))
    }

    /// The source of each edge that leads to `block`, in [`Cfg::order`]. A source repeats for each of its edges.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Block] {
        &self.sources[self.edges_into(block)]
    }

    #[inline]
    pub fn reaches(&self, block: Block) -> bool {
        self.position[block.index()] != UNREACHED
    }

    /// The block's index in [`Cfg::order`].
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.position[block.index()]
    }
}

#[derive(Clone, Default)]
struct Node {
    parent: Option<Block>,
    /// A further ancestor, spaced so that walking up takes logarithmic time (Myers's skew-binary lists).
    skip: Option<Block>,
    depth: u32,
    /// The subtree is `first..first + size` in preorder.
    first: u32,
    size: u32,
}

pub struct Dominators {
    nodes: SecondaryMap<Block, Node>,
    /// A preorder of the tree in which siblings keep their [`Cfg::order`]. So here too a block comes after
    /// its predecessors, back edges aside.
    pub preorder: Vec<Block>,
}

impl Dominators {
    /// The graph must be reducible, as WebAssembly's are and as every pass leaves them. Then back edges
    /// change no dominator, and one pass in reverse postorder is enough.
    pub fn new(cfg: &Cfg) -> Dominators {
        let mut tree = Dominators { nodes: SecondaryMap::new(), preorder: vec![Function::ENTRY; cfg.order.len()] };
        tree.nodes.resize(cfg.position.len());
        for &block in &cfg.order[1..] {
            let earlier = cfg.preds(block).iter().copied().filter(|&pred| cfg.position(pred) < cfg.position(block));
            let parent = earlier.reduce(|a, b| tree.common(a, b)).expect("a reached block has an earlier predecessor");
            let (up, depth) = (tree.skip(parent), |block: Block| tree.nodes[block].depth);
            let evenly_spaced = depth(parent) - depth(up) == depth(up) - depth(tree.skip(up));
            let skip = Some(if evenly_spaced { tree.skip(up) } else { parent });
            tree.nodes[block] = Node { parent: Some(parent), skip, depth: depth(parent) + 1, first: 0, size: 0 };
        }
        for &block in cfg.order.iter().rev() {
            tree.nodes[block].size += 1;
            if let Some(parent) = tree.parent(block) {
                tree.nodes[parent].size += tree.nodes[block].size;
            }
        }
        let mut taken = vec![1; cfg.position.len()];
        for &block in &cfg.order {
            if let Some(parent) = tree.parent(block) {
                tree.nodes[block].first = tree.nodes[parent].first + taken[parent.index()];
                taken[parent.index()] += tree.nodes[block].size;
                tree.preorder[tree.nodes[block].first as usize] = block;
            }
        }
        tree
    }

    fn skip(&self, block: Block) -> Block {
        self.nodes[block].skip.unwrap_or(block)
    }

    /// The immediate dominator.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent
    }

    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// Whether every path to `block` passes `dominator`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let above = &self.nodes[dominator];
        self.nodes[block].first.wrapping_sub(above.first) < above.size
    }

    /// The positions in [`Dominators::preorder`] of the blocks that `block` dominates, its own first.
    pub fn dominated(&self, block: Block) -> std::ops::Range<u32> {
        let node = &self.nodes[block];
        node.first..node.first + node.size
    }

    /// The nearest block that dominates both.
    pub fn common(&self, mut a: Block, mut b: Block) -> Block {
        if self.depth(a) < self.depth(b) {
            std::mem::swap(&mut a, &mut b);
        }
        let up = |block| self.parent(block).unwrap_or(block);
        while self.depth(a) > self.depth(b) {
            a = if self.depth(self.skip(a)) >= self.depth(b) { self.skip(a) } else { up(a) };
        }
        while a != b {
            (a, b) = if self.skip(a) == self.skip(b) { (up(a), up(b)) } else { (self.skip(a), self.skip(b)) };
        }
        a
    }
}
