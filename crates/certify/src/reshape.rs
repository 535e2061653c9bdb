//! Other graphs for the same code, in which paths meet at other places.

use planish_check::Integer;
use planish_check::isa::Inert;

use crate::dominators::Search;
use crate::flow::{Block, NOWHERE};
use crate::tactics::Reshaping;

/// The most loops that are made of one head.
const MAX_SEPARATED: usize = 3;
/// The most instructions in a block that is copied, and the most copies.
const MAX_COPIED_STEPS: u32 = 12;
const MAX_COPIES: usize = 4;

/// `uses` has what each block with instructions reads and writes.
pub fn reshape<W: Integer>(blocks: &mut Vec<Block>, uses: &mut Vec<Inert<W>>, reshaping: Reshaping) {
    match reshaping {
        Reshaping::None => {}
        Reshaping::EarliestInside => separate_loops(blocks, false),
        Reshaping::LatestInside => separate_loops(blocks, true),
        Reshaping::LateJoins => copy_joins(blocks, uses),
    }
}

fn redirect(block: &mut Block, old: u32, new: u32) {
    block.successors.iter_mut().filter(|to| **to == old).for_each(|to| *to = new);
}

/// Gives a head with several back edges an empty block for each outer loop.
fn separate_loops(blocks: &mut Vec<Block>, is_latest_inside: bool) {
    let search = Search::new(blocks);
    for &head in &search.reverse_postorder {
        let position = |block: u32| search.position[block as usize];
        let (mut back, entering): (Vec<u32>, Vec<u32>) =
            search.predecessors(head).iter().partition(|&&from| position(from) >= position(head));
        back.sort_unstable_by_key(|&from| position(from));
        back.dedup();
        if is_latest_inside {
            back.reverse();
        }
        let mut inner = head;
        // Many edges are mostly copies of the inner loop's end.
        for level in if back.len() > MAX_SEPARATED { back.len() - 1 } else { 1 }..back.len() {
            let outer = blocks.len() as u32;
            for &from in entering.iter().chain(&back[level..]) {
                redirect(&mut blocks[from as usize], inner, outer);
            }
            blocks.push(Block { pc: blocks[head as usize].pc, successors: [inner][..].into(), ..Block::default() });
            inner = outer;
        }
    }
}

/// Gives each edge into a short block its own copy of that. Later blocks come first, so that copies share their successors.
fn copy_joins<W: Integer>(blocks: &mut Vec<Block>, uses: &mut Vec<Inert<W>>) {
    let search = Search::new(blocks);
    for &join in search.reverse_postorder.iter().rev() {
        let sources = search.predecessors(join);
        let is_forward = |&from: &u32| search.position[from as usize] < search.position[join as usize];
        let Block { pc, steps, forks, ref successors, .. } = blocks[join as usize];
        // A loop may start with a check that it shares with the code before it.
        let is_check = forks && successors.contains(&NOWHERE);
        // Paths cannot meet between an instruction's condition and its effect.
        let is_plain = |&next: &u32| blocks.get(next as usize).is_none_or(|it| it.pc.mode == 0);
        let is_fit = pc.mode == 0 && successors.iter().all(is_plain) && (is_check || sources.iter().all(is_forward));
        if !is_fit || steps > MAX_COPIED_STEPS || sources.len() > MAX_COPIES {
            continue;
        }
        for pair in sources.windows(2).filter(|pair| pair[0] != pair[1]) {
            let copy = blocks.len() as u32;
            redirect(&mut blocks[pair[1] as usize], join, copy);
            blocks.push(blocks[join as usize].clone());
            uses.push(uses[join as usize].clone());
        }
    }
}
