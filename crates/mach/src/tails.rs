//! Tail merging, which saves bytes, and tail duplication, which saves jumps.
//!
//! Neither makes paths meet between the test of a function's type and its indirect call, where the isolation check would
//! forget that test. Nor is a bounds check copied, since the copies would meet before its access.

use cranelift_entity::{EntityRef, SecondaryMap};
use planish_ir::{Block, Function, Loops};
use rustc_hash::FxHashMap;

use crate::frequency::COLD_ODDS;
use crate::{At, Code, FlagEffect, MachBlock, MachEdge, MachInst, layout};

/// How many earlier blocks with the same last instruction a block is compared with.
const MAX_CANDIDATES: usize = 16;
/// How many instructions after a branch are searched for an indirect call.
const MAX_CALL_DISTANCE: usize = 4096;
const MERGE_ROUNDS: usize = 3;
/// The longest block that is copied to save a jump, in lengths of that jump.
const MAX_DUPLICATED_SIZE: u32 = 6;

fn bytes<I: MachInst>(insts: &[At<I>]) -> u32 {
    insts.iter().map(|inst| inst.bytes()).sum()
}

/// The length of the longest common suffix of two blocks at whose start the flags are dead.
fn common_suffix<I: MachInst>(a: &[At<I>], b: &[At<I>]) -> usize {
    let (mut length, mut flags_live) = (0, false);
    for (count, (inst, _)) in
        (1..).zip(a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b && !a.calls_indirectly()))
    {
        flags_live = inst.reads_flags() || (flags_live && inst.flag_effect() == FlagEffect::Keeps);
        if !flags_live {
            length = count;
        }
    }
    length
}

fn leads_to_indirect_call<I: MachInst>(code: &Code<I>, block: Block) -> bool {
    let first_insts = |edge: &MachEdge| code.blocks[edge.to].insts.iter().take(MAX_CALL_DISTANCE);
    code.blocks[block].edges.iter().flat_map(first_insts).any(|inst| inst.calls_indirectly())
}

/// Blocks that run more often than `most_frequency` keep their own tails.
pub fn merge_tails<I: MachInst>(code: &mut Code<I>, most_frequency: f32) {
    for _ in 0..MERGE_ROUNDS {
        let mut groups: FxHashMap<(Vec<Block>, I, bool), Vec<Block>> = FxHashMap::default();
        let (mut merged, blocks) = (false, code.blocks.len());
        let is_old = |block: Block| block.index() < blocks;
        let cfg = code.cfg();
        for &block in &cfg.order {
            let data = &code.blocks[block];
            if data.frequency > most_frequency {
                continue;
            }
            let tests_type = data.edges.len() == 2 && leads_to_indirect_call(code, block);
            let Some(last) =
                data.insts.last().filter(|_| data.edges.len() <= 2 && block != Function::ENTRY && !tests_type)
            else {
                continue;
            };
            // A block that leads into a loop shares nothing with one that goes round it, which would make two loops of one.
            // If it branches, that matters only to a check, which the loop may rely on.
            let is_backward = |edge: &MachEdge| is_old(edge.to) && cfg.position(edge.to) <= cfg.position(block);
            let goes_round = data.edges.iter().any(is_backward)
                && (data.edges.len() == 1 || data.insts.iter().any(|inst| inst.calls_check()));
            let candidates = groups
                .entry((data.edges.iter().map(|edge| edge.to).collect(), last.inst.clone(), goes_round))
                .or_default();
            let shared = |at: usize| (common_suffix(&data.insts, &code.blocks[candidates[at]].insts), at);
            let best = (candidates.len().saturating_sub(MAX_CANDIDATES)..candidates.len()).map(shared).max();
            // Merging adds a jump, so the suffix must be larger than a jump, unless it is the whole block.
            let worth = |&(length, _): &(usize, usize)| {
                length == data.insts.len() || bytes(&data.insts[data.insts.len() - length..]) > I::JUMP_BYTES
            };
            match best.filter(worth) {
                Some((length, at)) => {
                    candidates[at] = share_suffix(code, block, candidates[at], length);
                    merged = true;
                }
                None => candidates.push(block),
            }
        }
        layout::skip_empty_blocks(code);
        layout::merge_blocks(code);
        if !merged {
            break;
        }
    }
}

/// Makes both blocks jump to one copy of their last `length` instructions, and returns the block of that copy.
fn share_suffix<I: MachInst>(code: &mut Code<I>, block: Block, other: Block, length: usize) -> Block {
    let mut tail = other;
    if code.blocks[other].insts.len() > length {
        tail = code.blocks.next_key();
        let data = &mut code.blocks[other];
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

/// Replaces each jump that would not become a fall-through with a copy of its target block, if that block is short.
pub fn duplicate_tails<I: MachInst>(code: &mut Code<I>, for_size: bool) {
    let order = layout::order(code, for_size);
    let mut next: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    for pair in order.windows(2) {
        next[pair[0]] = Some(pair[1]);
    }
    let cfg = code.cfg();
    let loops = Loops::new(&cfg);
    let mut preds: SecondaryMap<Block, usize> = order.iter().map(|&block| (block, cfg.preds(block).len())).collect();
    // The blocks that end in a copy of a loop's head, and so lead to what has become its head.
    let mut has_head: SecondaryMap<Block, bool> = SecondaryMap::new();
    for &block in &order {
        let [edge] = &code.blocks[block].edges[..] else { continue };
        let (to, frequency) = (edge.to, code.blocks[block].frequency);
        let target = &code.blocks[to];
        let is_switch = target.edges.len() > 2;
        if to == block || next[block] == Some(to) || is_switch || target.insts.len() > MAX_DUPLICATED_SIZE as usize {
            continue;
        }
        let is_check = target.edges.iter().any(|edge| edge.odds <= COLD_ODDS * 100.0);
        if target.edges.len() == 2 && (is_check || leads_to_indirect_call(code, to)) {
            continue;
        }
        // The isolation check cannot join the pointers that two calls have given.
        if target.insts.iter().any(|inst| inst.gives_pointer()) {
            continue;
        }
        // What is computed before a loop is computed once, so that the isolation check sees how its parts are related.
        let enters_loop = |edge: &MachEdge| loops.headed_by(edge.to).is_some_and(|id| !loops.contains(id, to));
        if has_head[to] || target.edges.iter().any(enters_loop) {
            continue;
        }
        // A loop keeps one head and one way round, so that the isolation check can count its trips.
        if let Some(id) = loops.headed_by(to) {
            let latches = cfg.preds(to).iter().filter(|&&pred| loops.contains(id, pred)).count();
            let inward = target.edges.iter().filter(|edge| loops.contains(id, edge.to)).count();
            let alike = if loops.contains(id, block) { latches } else { preds[to] - latches };
            if inward > 1 || alike > 1 {
                continue;
            }
        }
        let is_profitable = match for_size || frequency < 0.02 {
            true => target.edges.is_empty() && bytes(&target.insts) <= I::JUMP_BYTES,
            false => bytes(&target.insts) <= MAX_DUPLICATED_SIZE * I::JUMP_BYTES,
        };
        if is_profitable {
            let (insts, edges) = (target.insts.clone(), target.edges.clone());
            code.blocks[to].frequency = (code.blocks[to].frequency - frequency).max(0.0);
            edges.iter().for_each(|edge| preds[edge.to] += 1);
            code.blocks[block].insts.extend(insts);
            code.blocks[block].edges = edges;
            has_head[block] = loops.headed_by(to).is_some();
        }
    }
    layout::merge_blocks(code);
}
