//! The nest of natural loops.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use smallvec::SmallVec;

use crate::{Block, Cfg};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LoopId(u32);
entity_impl!(LoopId, "loop");

pub struct Loop {
    pub header: Block,
    pub parent: Option<LoopId>,
    /// 1 for an outermost loop.
    pub depth: u32,
    /// The blocks that are in no inner loop, in reverse postorder: the header is first.
    pub own_blocks: SmallVec<[Block; 4]>,
    pub children: SmallVec<[LoopId; 4]>,
    /// This loop and those inside it are `first..first + size` in a preorder of the nest.
    first: u32,
    size: u32,
}

pub struct Loops {
    /// An inner loop comes before the loops around it.
    pub all: PrimaryMap<LoopId, Loop>,
    innermost: SecondaryMap<Block, PackedOption<LoopId>>,
}

impl Loops {
    /// The graph must be reducible, so that an edge to an earlier block is a back edge.
    pub fn new(cfg: &Cfg) -> Loops {
        let mut loops = Loops { all: PrimaryMap::new(), innermost: SecondaryMap::new() };
        // A union-find forest: the root of each loop's tree is the outermost loop found so far that contains it.
        let mut enclosing: PrimaryMap<LoopId, LoopId> = PrimaryMap::new();
        let mut pending: Vec<Block> = Vec::new();
        for &header in cfg.order.iter().rev() {
            // Predecessors are in order, so the latches come last.
            let is_latch = |pred: &Block| cfg.position(*pred) >= cfg.position(header);
            if !cfg.preds(header).last().is_some_and(is_latch) {
                continue;
            }
            pending.extend(cfg.preds(header).iter().copied().filter(is_latch));
            loops.innermost.resize(cfg.block_count());
            let (own_blocks, children) = Default::default();
            let id = loops.all.push(Loop { header, parent: None, depth: 1, own_blocks, children, first: 0, size: 1 });
            enclosing.push(id);
            loops.innermost[header] = id.into();
            while let Some(block) = pending.pop() {
                let Some(mut inner) = loops.innermost(block) else {
                    loops.innermost[block] = id.into();
                    cfg.preds(block).iter().for_each(|&pred| pending.push(pred));
                    continue;
                };
                while enclosing[inner] != inner {
                    enclosing[inner] = enclosing[enclosing[inner]];
                    inner = enclosing[inner];
                }
                if inner != id {
                    enclosing[inner] = id;
                    loops.all[inner].parent = Some(id);
                    loops.all[inner].first = loops.all[id].size;
                    loops.all[id].size += loops.all[inner].size;
                    loops.all[id].children.push(inner);
                    pending.extend(cfg.preds(loops.all[inner].header));
                }
            }
        }
        loops.number();
        for &block in &cfg.order {
            if let Some(id) = loops.innermost(block) {
                loops.all[id].own_blocks.push(block);
            }
        }
        loops
    }

    /// Sets the depths, and turns each `first` from relative to the parent into absolute.
    fn number(&mut self) {
        let mut next = 0;
        for id in self.all.keys().rev() {
            if let Some(parent) = self.all[id].parent {
                self.all[id].depth = self.all[parent].depth + 1;
                self.all[id].first += self.all[parent].first;
            } else {
                self.all[id].first = next;
                next += self.all[id].size;
            }
        }
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<LoopId> {
        self.innermost[block].expand()
    }

    /// The loop whose header is `block`.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<LoopId> {
        self.innermost(block).filter(|&id| self.all[id].header == block)
    }

    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self.all[id].depth)
    }

    /// Whether `block` is in the loop or in one inside it.
    #[inline]
    pub fn contains(&self, id: LoopId, block: Block) -> bool {
        let outer = &self.all[id];
        self.innermost(block).is_some_and(|inner| self.all[inner].first.wrapping_sub(outer.first) < outer.size)
    }

    /// Every block of the loop and of those inside it, in reverse postorder.
    pub fn blocks(&self, id: LoopId, cfg: &Cfg) -> Vec<Block> {
        let (mut blocks, mut pending) = (Vec::new(), vec![id]);
        while let Some(id) = pending.pop() {
            blocks.extend(&self.all[id].own_blocks);
            pending.extend(&self.all[id].children);
        }
        blocks.sort_unstable_by_key(|&block| cfg.position(block));
        blocks
    }
}
