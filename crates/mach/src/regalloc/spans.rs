//! Conservative live intervals of spilled values, computed without live sets. Each runs from the definition to the last
//! use in reverse postorder, and on to the end of any loop that starts in between.

use std::cmp::Reverse;

use super::problem::Problem;
use crate::Reg;

#[derive(Clone, Copy, Default)]
pub struct Span {
    /// Half-open. Each instruction has a point for its uses and one for its results, and each block one at either end.
    pub points: (u32, u32),
    /// The position of the last block whose start the span covers. No back edge enters the span from there or beyond.
    pub last: u32,
}

/// The spans, indexed by value. Only those of the `wanted` values are valid.
pub fn find(problem: &Problem, wanted: &[Reg]) -> Vec<Span> {
    let cfg = &problem.cfg;
    let (mut spans, mut block_starts, mut at) = (vec![Span::default(); problem.value_count()], Vec::new(), 0);
    for (position, &block) in (0..).zip(&cfg.order) {
        let mut touch = |value: Reg, at: u32, defines: bool| {
            let span = &mut spans[value.index()];
            *span = Span { points: (if defines { at } else { span.points.0 }, at + 1), last: position };
        };
        let info = &problem.blocks[block];
        block_starts.push(at);
        info.params.iter().for_each(|&param| touch(param, at, true));
        for inst in info.insts.clone() {
            for (_, operand) in problem.operands_of(inst) {
                touch(operand.value, at + 1 + u32::from(operand.role.is_def()), operand.role.is_def());
            }
            at += 2;
        }
        info.edges.iter().flat_map(|edge| &edge.args).for_each(|&arg| touch(arg, at + 1, false));
        at += 2;
    }
    block_starts.push(at);

    let home = |value| cfg.position(problem.home_block(value).expect("a spilled value has a definition"));
    let mut values = wanted.to_vec();
    values.sort_unstable_by_key(|&value| Reverse(home(value)));
    // The loops that start after the current value's definition, each from its header to just past its last latch.
    // Overlapping or adjacent loops are merged, and the earliest is on top of the stack.
    let mut stretches: Vec<(u32, u32)> = Vec::new();
    let mut headers = (0..cfg.order.len() as u32).rev().peekable();
    for &value in &values {
        while let Some(header) = headers.next_if(|&header| header > home(value)) {
            let latest = cfg.preds(cfg.order[header as usize]).last().map(|&pred| cfg.position(pred));
            let Some(mut end) = latest.filter(|&latch| latch >= header).map(|latch| latch + 1) else { continue };
            while let Some((_, other)) = stretches.pop_if(|(start, _)| *start <= end) {
                end = end.max(other);
            }
            stretches.push((header, end));
        }
        let span = &mut spans[value.index()];
        let around = stretches.get(stretches.partition_point(|&(start, _)| start > span.last));
        if let Some(&(_, end)) = around.filter(|&&(_, end)| end > span.last) {
            *span = Span { points: (span.points.0, block_starts[end as usize] + 1), last: end };
        }
    }
    spans
}
