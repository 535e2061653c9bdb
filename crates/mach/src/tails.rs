//! Merges the identical ends of blocks to save bytes, and copies short blocks to save jumps.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Function};
use rustc_hash::FxHashMap;

use crate::{At, Code, FlagEffect, MachBlock, MachEdge, MachInst, layout};

/// How many earlier blocks with the same last instruction a block is compared with.
const RIVALS: usize = 16;
const MERGE_ROUNDS: usize = 3;
/// The longest block that is copied to save a jump, in lengths of that jump.
const LONGEST_COPY: u32 = 6;

fn bytes<I: MachInst>(insts: &[At<I>]) -> u32 {
    insts.iter().map(|inst| inst.bytes()).sum()
}

/// The length of the longest common end of two blocks that does not start with the flags live.
fn common_end<I: MachInst>(a: &[At<I>], b: &[At<I>]) -> usize {
    let (mut length, mut flags_live) = (0, false);
    for (count, (inst, _)) in (1..).zip(a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b)) {
        flags_live = inst.reads_flags() || (flags_live && inst.flag_effect() == FlagEffect::Keeps);
        if !flags_live {
            length = count;
        }
    }
    length
}

pub fn merge_tails<I: MachInst>(code: &mut Code<I>) {
    for _ in 0..MERGE_ROUNDS {
        let mut groups: FxHashMap<(Vec<Block>, I), Vec<Block>> = FxHashMap::default();
        let mut merged = false;
        for block in code.cfg().order {
            let data = &code.blocks[block];
            let Some(last) = data.insts.last().filter(|_| data.edges.len() <= 2 && block != Function::ENTRY) else {
                continue;
            };
            let rivals =
                groups.entry((data.edges.iter().map(|edge| edge.to).collect(), last.inst.clone())).or_default();
            let shared = |at: usize| (common_end(&data.insts, &code.blocks[rivals[at]].insts), at);
            let best = (rivals.len().saturating_sub(RIVALS)..rivals.len()).map(shared).max();
            // A block that is left with instructions needs one more jump, unless it had one already.
            let worth = |&(length, _): &(usize, usize)| {
                length == data.insts.len() || bytes(&data.insts[data.insts.len() - length..]) > I::JUMP_BYTES
            };
            match best.filter(worth) {
                Some((length, at)) => {
                    rivals[at] = share_end(code, block, rivals[at], length);
                    merged = true;
                }
                None => rivals.push(block),
            }
        }
        layout::skip_empty_blocks(code);
        layout::merge_blocks(code);
        if !merged {
            break;
        }
    }
}

/// Makes both blocks end in a jump to one copy of their last `length` instructions, and returns its block.
fn share_end<I: MachInst>(code: &mut Code<I>, block: Block, rival: Block, length: usize) -> Block {
    let mut tail = rival;
    if code.blocks[rival].insts.len() > length {
        tail = code.blocks.next_key();
        let data = &mut code.blocks[rival];
        let insts = data.insts.split_off(data.insts.len() - length);
        let (edges, frequency) = (std::mem::replace(&mut data.edges, vec![MachEdge::plain(tail)]), data.frequency);
        code.blocks.push(MachBlock { params: Vec::new(), insts, edges, frequency });
    }
    code.blocks[tail].frequency += code.blocks[block].frequency;
    let data = &mut code.blocks[block];
    data.insts.truncate(data.insts.len() - length);
    data.edges = vec![MachEdge::plain(tail)];
    tail
}

/// Replaces a jump that the layout would leave with a copy of its target, if that is short.
pub fn duplicate_tails<I: MachInst>(code: &mut Code<I>, for_size: bool) {
    let order = layout::order(code, for_size);
    let mut next: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    for pair in order.windows(2) {
        next[pair[0]] = Some(pair[1]);
    }
    for &block in &order {
        let [edge] = &code.blocks[block].edges[..] else { continue };
        let (to, frequency) = (edge.to, code.blocks[block].frequency);
        let target = &code.blocks[to];
        let is_switch = target.edges.len() > 2;
        if to == block || next[block] == Some(to) || is_switch || target.insts.len() > LONGEST_COPY as usize {
            continue;
        }
        let pays = match for_size || frequency < 0.02 {
            true => target.edges.is_empty() && bytes(&target.insts) <= I::JUMP_BYTES,
            false => bytes(&target.insts) <= LONGEST_COPY * I::JUMP_BYTES,
        };
        if pays {
            let (insts, edges) = (target.insts.clone(), target.edges.clone());
            code.blocks[to].frequency = (code.blocks[to].frequency - frequency).max(0.0);
            code.blocks[block].insts.extend(insts);
            code.blocks[block].edges = edges;
        }
    }
    layout::merge_blocks(code);
}
