//! Orders the blocks of allocated code so that the busiest edges fall through (Pettis and Hansen).

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Function};

use crate::Code;

/// A chain whose blocks are all less frequent than this goes to the end of the function.
const COLD: f32 = 1.0 / 4096.0;

/// Points every edge past the empty blocks that it leads to.
pub fn skip_empty_blocks<I>(code: &mut Code<I>) {
    let cfg = code.cfg();
    let mut beyond: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    for &block in cfg.order[1..].iter().rev() {
        if let ([], [edge]) = (&code.blocks[block].insts[..], &code.blocks[block].edges[..]) {
            beyond[block] = Some(beyond[edge.to].unwrap_or(edge.to));
        }
    }
    for edge in code.blocks.values_mut().flat_map(|block| &mut block.edges) {
        edge.to = beyond[edge.to].unwrap_or(edge.to);
    }
}

/// Merges each block that has one edge with its successor, if the successor has no other predecessor.
pub fn merge_blocks<I>(code: &mut Code<I>) {
    let cfg = code.cfg();
    for &block in &cfg.order {
        while let [edge] = &code.blocks[block].edges[..]
            && cfg.preds(edge.to).len() == 1
        {
            let next = edge.to;
            let next = std::mem::take(&mut code.blocks[next]);
            code.blocks[block].insts.extend(next.insts);
            code.blocks[block].edges = next.edges;
        }
    }
}

/// The reachable blocks, the entry first. Only a block with one or two edges can fall through.
pub fn order<I>(code: &Code<I>, for_size: bool) -> Vec<Block> {
    let cfg = code.cfg();
    let mut candidates = Vec::new();
    for &block in cfg.order.iter().filter(|&&block| code.blocks[block].edges.len() <= 2) {
        for (edge, frequency) in code.blocks[block].edge_frequencies() {
            // Falling through removes a jump altogether, but saves a conditional branch only the taken-branch penalty.
            let is_jump = code.blocks[block].edges.len() == 1;
            let gain = match (for_size, is_jump) {
                (true, _) if cfg.position(edge.to) <= cfg.position(block) && !is_jump => continue,
                (true, _) => 1.0 + frequency.min(1.0) / 2.0,
                (false, true) => frequency * 1.5,
                (false, false) => frequency,
            };
            candidates.push((gain, block, edge.to));
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut next: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    let mut follows: SecondaryMap<Block, bool> = SecondaryMap::new();
    // For the first and the last block of a chain, the block at its other end.
    let mut other_end: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    for (_, from, to) in candidates {
        let (head, tail) = (other_end[from].unwrap_or(from), other_end[to].unwrap_or(to));
        if next[from].is_none() && !follows[to] && head != to {
            (next[from], follows[to]) = (Some(to), true);
            (other_end[head], other_end[tail]) = (Some(tail), Some(head));
        }
    }

    let chain = |head: Block| std::iter::successors(Some(head), |&block| next[block]);
    let mut heads: Vec<Block> = cfg.order.iter().copied().filter(|&block| !follows[block]).collect();
    heads.sort_by_cached_key(|&head| {
        let cold = !for_size && head != Function::ENTRY && chain(head).all(|block| code.blocks[block].frequency < COLD);
        (cold, chain(head).map(|block| cfg.position(block)).min())
    });
    heads.into_iter().flat_map(chain).collect()
}
