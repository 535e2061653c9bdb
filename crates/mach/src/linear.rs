//! Lays the blocks end to end, with the branches that their order needs.

use planish_ir::Block;

use crate::{At, Code, MachInst, layout};

/// How an instruction ends its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending<'a> {
    /// Takes edge 0 if the condition holds, and otherwise edge 1.
    Branch,
    /// Takes the edge whose index the table gives.
    Switch(&'a [u32]),
    /// Returns or traps.
    Leaves,
}

/// A target's control-flow instructions, before and after linearization.
pub trait Flow: MachInst + std::fmt::Display {
    fn ending(&self) -> Option<Ending<'_>>;

    fn label(block: Block) -> Self;
    fn as_label(&self) -> Option<Block>;
    fn jump(to: Block) -> Self;

    /// Makes an [`Ending::Branch`] go to `to` if its condition equals `holds`, and otherwise fall through.
    fn branch_to(self, holds: bool, to: Block) -> Self;
    /// Gives an [`Ending::Switch`] the label of each entry.
    fn switch_to(self, targets: Vec<Block>) -> Self;
}

/// Each block starts with its label.
pub fn linearize<I: Flow>(mut code: Code<I>, for_size: bool) -> Vec<At<I>> {
    let order = layout::order(&code, for_size);
    // A block may gain a jump besides its label.
    let mut out = Vec::with_capacity(order.iter().map(|&block| code.blocks[block].insts.len() + 2).sum());
    for (position, &block) in order.iter().enumerate() {
        let data = std::mem::take(&mut code.blocks[block]);
        let (mut insts, edges, next) = (data.insts, data.edges, order.get(position + 1).copied());
        let mut onward = edges.first().map(|edge| edge.to);
        let last = insts.pop().map(|At { inst: last, origin }| At {
            origin,
            inst: match last.ending() {
                Some(Ending::Branch) => {
                    // If neither successor is next, the likelier edge gets the conditional branch, and so avoids the
                    // extra jump.
                    let flip =
                        Some(edges[0].to) == next || (Some(edges[1].to) != next && edges[1].odds > edges[0].odds);
                    onward = Some(edges[usize::from(!flip)].to);
                    last.branch_to(!flip, edges[usize::from(flip)].to)
                }
                Some(Ending::Switch(table)) => {
                    let targets = table.iter().map(|&edge| edges[edge as usize].to).collect();
                    onward = None;
                    last.switch_to(targets)
                }
                Some(Ending::Leaves) | None => last,
            },
        });
        out.push(I::label(block).into());
        out.extend(insts.into_iter().chain(last));
        out.extend(onward.filter(|&to| Some(to) != next).map(|to| I::jump(to).into()));
    }
    out
}
