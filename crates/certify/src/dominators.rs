//! Depth-first orders and dominators of a graph that may be irreducible.

use crate::flow::{Block, NOWHERE};

/// A depth-first search from the first block, which reaches every block.
pub struct Search {
    preorder: Vec<u32>,
    /// By block, its index in `preorder`, and that of the block from which the search came to it.
    number: Vec<u32>,
    parent: Vec<u32>,
    pub reverse_postorder: Vec<u32>,
    /// By block, its index in `reverse_postorder`.
    pub position: Vec<u32>,
    /// The sources of all edges, by target, and where each target's start.
    sources: Vec<u32>,
    starts: Vec<u32>,
}

impl Search {
    pub fn new(blocks: &[Block]) -> Search {
        let count = blocks.len();
        let (mut preorder, mut postorder) = (vec![0], Vec::with_capacity(count));
        let (mut number, mut parent) = (vec![NOWHERE; count], vec![0; count]);
        let mut path = vec![(0, blocks[0].successors.iter())];
        number[0] = 0;
        while let Some((block, successors)) = path.last_mut() {
            match successors.find(|&&to| to != NOWHERE && number[to as usize] == NOWHERE) {
                Some(&to) => {
                    (number[to as usize], parent[to as usize]) = (preorder.len() as u32, number[*block as usize]);
                    preorder.push(to);
                    path.push((to, blocks[to as usize].successors.iter()));
                }
                None => postorder.extend(path.pop().map(|(block, _)| block)),
            }
        }
        postorder.reverse();
        let mut position = vec![0; count];
        (0..).zip(&postorder).for_each(|(index, &block)| position[block as usize] = index);

        let edges = || (0..).zip(blocks).flat_map(|(from, block)| block.successors.iter().map(move |&to| (from, to)));
        let edges = || edges().filter(|&(_, to)| to != NOWHERE);
        let mut starts = vec![0; count + 1];
        edges().for_each(|(_, to)| starts[to as usize] += 1);
        (0..count).for_each(|block| starts[block + 1] += starts[block]);
        let mut sources = vec![0; starts[count] as usize];
        for (from, to) in edges() {
            starts[to as usize] -= 1;
            sources[starts[to as usize] as usize] = from;
        }
        Search { preorder, number, parent, reverse_postorder: postorder, position, sources, starts }
    }

    /// A source repeats for each of its edges.
    pub fn predecessors(&self, block: u32) -> &[u32] {
        &self.sources[self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize]
    }
}

/// By block. This is Georgiadis's Semi-NCA, which works on the blocks' numbers in preorder.
pub fn immediate_dominators(search: &Search) -> Vec<u32> {
    let mut dominator = Vec::from_iter(search.preorder.iter().map(|&block| search.parent[block as usize] as usize));
    let (mut ancestor, count) = (dominator.clone(), dominator.len());
    // The semidominator, and the least of those on the path up to `ancestor`.
    let (mut semi, mut least, mut path) = (Vec::from_iter(0..count), Vec::from_iter(0..count), Vec::new());
    for node in (1..count).rev() {
        for &source in search.predecessors(search.preorder[node]) {
            let source = search.number[source as usize] as usize;
            path.extend(std::iter::successors(Some(source), |&it| Some(ancestor[it])).take_while(|&it| it > node));
            let mut above = path.pop();
            while let Some((lower, upper)) = path.pop().zip(above) {
                (least[lower], ancestor[lower]) = (least[lower].min(least[upper]), ancestor[upper]);
                above = Some(lower);
            }
            semi[node] = semi[node].min(least[source]);
        }
        least[node] = semi[node];
    }
    for node in 1..count {
        while dominator[node] > semi[node] {
            dominator[node] = dominator[dominator[node]];
        }
    }
    search.number.iter().map(|&node| search.preorder[dominator[node as usize]]).collect()
}
