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
    /// For each incoming edge, its index among its source's edges.
    indices: Vec<u32>,
}

impl Cfg {
    pub fn new(function: &Function) -> Cfg {
        Cfg::from_edges(function.blocks.values().map(|block| block.term.edges.iter().map(|edge| edge.to)))
    }

    /// As [`Cfg::new`], but a block's edges end at the first whose target does not exist.
    pub(crate) fn of_unverified(function: &Function) -> Cfg {
        let exists = |&to: &Block| function.blocks.is_valid(to);
        let blocks = function.blocks.values();
        Cfg::from_edges(blocks.map(|block| block.term.edges.iter().map(|edge| edge.to).take_while(exists)))
    }

    /// Takes the successors of each block. Blocks are large, so each is read only once, in memory order.
    pub fn from_edges(blocks: impl ExactSizeIterator<Item = impl Iterator<Item = Block>>) -> Cfg {
        let (mut firsts, mut targets) = (Vec::with_capacity(blocks.len() + 1), Vec::with_capacity(2 * blocks.len()));
        for edges in blocks {
            firsts.push(targets.len() as u32);
            edges.for_each(|to| targets.push(to));
        }
        firsts.push(targets.len() as u32);
        Cfg::from_targets(&firsts, &targets)
    }

    /// The edges out of block `n` are those from `firsts[n]` up to `firsts[n + 1]`.
    fn from_targets(firsts: &[u32], targets: &[Block]) -> Cfg {
        let blocks = firsts.len() - 1;
        let mut position = vec![UNREACHED; blocks];
        let mut order = Vec::with_capacity(blocks);
        let mut starts = vec![0u32; blocks + 2];
        let mut stack = Vec::with_capacity(blocks);
        let (mut block, mut next) = (Function::ENTRY, 0);
        position[block.index()] = 0;
        loop {
            if next == firsts[block.index() + 1] {
                order.push(block);
                let Some(outer) = stack.pop() else { break };
                (block, next) = outer;
                continue;
            }
            let to = targets[next as usize];
            next += 1;
            starts[to.index() + 2] += 1;
            if position[to.index()] == UNREACHED {
                position[to.index()] = 0;
                stack.push((block, next));
                (block, next) = (to, firsts[to.index()]);
            }
        }
        order.reverse();
        let mut edges = 0;
        for start in &mut starts {
            edges += *start;
            *start = edges;
        }
        let (mut sources, mut indices) = (vec![Function::ENTRY; edges as usize], vec![0; edges as usize]);
        for (at, &block) in (0..).zip(&order) {
            position[block.index()] = at;
            let own = firsts[block.index()] as usize..firsts[block.index() + 1] as usize;
            for (index, to) in (0..).zip(&targets[own]) {
                // `starts[to + 1]` is the cursor for `to`. It ends up at the start of the next block's edges.
                let next = &mut starts[to.index() + 1];
                (sources[*next as usize], indices[*next as usize]) = (block, index);
                *next += 1;
            }
        }
        Cfg { order, position, starts, sources, indices }
    }

    /// How many blocks there are, reached or not.
    pub fn block_count(&self) -> usize {
        self.position.len()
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

#[derive(Clone, Copy)]
struct Node {
    /// At depth 0 this is the entry, as is `skip`.
    parent: Block,
    /// A further ancestor, spaced so that walking up takes logarithmic time (Myers's skew-binary lists).
    skip: Block,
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
        let root = Node { parent: Function::ENTRY, skip: Function::ENTRY, depth: 0, first: 0, size: 0 };
        let mut tree =
            Dominators { nodes: SecondaryMap::with_default(root), preorder: vec![Function::ENTRY; cfg.order.len()] };
        tree.nodes.resize(cfg.block_count());
        for &block in &cfg.order[1..] {
            let earlier = cfg.preds(block).iter().copied().filter(|&pred| cfg.position(pred) < cfg.position(block));
            let parent = earlier.reduce(|a, b| tree.common(a, b)).expect("a reached block has an earlier predecessor");
            let Node { depth, skip: up, .. } = tree.nodes[parent];
            let further = tree.nodes[up].skip;
            let evenly_spaced = depth - tree.depth(up) == tree.depth(up) - tree.depth(further);
            let skip = if evenly_spaced { further } else { parent };
            tree.nodes[block] = Node { parent, skip, depth: depth + 1, first: 0, size: 1 };
        }
        // After this backward pass, `first` holds the total size of the subtrees of the block's later siblings.
        tree.nodes[Function::ENTRY].size = 1;
        for &block in cfg.order[1..].iter().rev() {
            let Node { parent, size, .. } = tree.nodes[block];
            tree.nodes[block].first = tree.nodes[parent].size - 1;
            tree.nodes[parent].size += size;
        }
        for &block in &cfg.order[1..] {
            let Node { parent, size, first: following, .. } = tree.nodes[block];
            let first = tree.dominated(parent).end - following - size;
            tree.nodes[block].first = first;
            tree.preorder[first as usize] = block;
        }
        tree
    }

    /// The immediate dominator.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        Some(&self.nodes[block]).filter(|node| node.depth > 0).map(|node| node.parent)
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
    #[inline]
    pub fn dominated(&self, block: Block) -> std::ops::Range<u32> {
        let node = &self.nodes[block];
        node.first..node.first + node.size
    }

    /// The nearest block that dominates both.
    pub fn common(&self, mut a: Block, mut b: Block) -> Block {
        if self.depth(a) < self.depth(b) {
            std::mem::swap(&mut a, &mut b);
        }
        let (up, skip) = (|block| self.nodes[block].parent, |block| self.nodes[block].skip);
        while self.depth(a) > self.depth(b) {
            a = if self.depth(skip(a)) >= self.depth(b) { skip(a) } else { up(a) };
        }
        while a != b {
            (a, b) = if skip(a) == skip(b) { (up(a), up(b)) } else { (skip(a), skip(b)) };
        }
        a
    }
}
