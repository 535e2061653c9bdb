//! How much of its own stack a guest needs: the heaviest chain of frames in its call graph.
//!
//! Functions are peeled off the graph from its leaves, and then from its roots. What remains lies on a cycle or between
//! two, and each call there is taken to have the largest of those frames.

use super::frames::frame_bytes;
use crate::module::{Init, Item, Module};
use crate::uses::Use;

/// The nested calls for which a guest that can recurse is given room.
pub const RECURSION_DEPTH: u64 = 100;

/// For one call from the host. An import that calls back starts another.
#[derive(Clone, Copy)]
pub struct StackNeed {
    pub bytes: u64,
    /// Whether the guest can recurse. If so, `bytes` allows for [`RECURSION_DEPTH`] nested calls.
    pub recurses: bool,
}

/// `None` if a function that the host can reach has a frame of dynamic size.
pub fn find(module: &Module, stack_pointer: u32) -> Option<StackNeed> {
    let callees = reachable_calls(module);
    let mut frames = vec![0; callees.len()];
    for code in module.code.iter().filter(|code| callees[code.index as usize].is_some()) {
        frames[code.index as usize] = frame_bytes(module, code, stack_pointer)?;
    }
    let calls = callees.iter().enumerate().flat_map(|(from, to)| to.iter().flatten().map(move |&to| (from, to)));
    let below = heaviest_chains(&frames, calls.clone());
    let reaches_cycle = |node: usize| below[node].is_none();
    let above = heaviest_chains(&frames, calls.filter(|&(_, to)| reaches_cycle(to)).map(|(from, to)| (to, from)));

    let (mut last, mut first, mut level) = (0, 0, 0);
    for (node, &frame) in frames.iter().enumerate() {
        match (below[node], above[node]) {
            (Some(chain), _) => last = chain.max(last),
            (None, Some(chain)) => first = chain.max(first),
            (None, None) => level = frame.max(level),
        }
    }
    let bytes = level.saturating_mul(RECURSION_DEPTH).saturating_add(first).saturating_add(last);
    Some(StackNeed { bytes, recurses: level > 0 })
}

/// The callees of each node that the host can reach. The nodes are the functions, and then one for each type, which
/// calls every function of that type whose address is taken.
fn reachable_calls(module: &Module) -> Vec<Option<Vec<usize>>> {
    let functions = module.functions.len();
    let mut callees = vec![Vec::new(); functions + module.types.len()];
    let items = module.elements.iter().flat_map(|segment| &segment.items);
    let inits = items.chain(module.globals.iter().flat_map(|global| &global.init)).chain(module.table_inits.values());
    let in_tables = inits.filter_map(|&init| if let Init::Func(function) = init { Some(function) } else { None });
    let in_code = module.uses.iter().filter_map(|&used| if let Use::RefFunc(f) = used { Some(f) } else { None });
    for function in in_tables.chain(in_code) {
        for ty in module.ancestry(module.functions[function as usize]) {
            callees[functions + ty.0 as usize].push(function as usize);
        }
    }
    for code in &module.code {
        callees[code.index as usize].extend(code.uses.iter().filter_map(|&used| match used {
            Use::Call(callee) => Some(callee as usize),
            Use::CallIndirect { ty, .. } | Use::CallRef(ty) => Some(functions + ty.0 as usize),
            _ => None,
        }));
    }

    let is_root = |&node: &usize| {
        if node < functions {
            module.start == Some(node as u32) || module.exported.contains(&Item::Function(node as u32))
        } else {
            (0..module.tables.len() as u32).any(|table| module.is_shared(Item::Table(table)))
        }
    };
    let mut pending: Vec<usize> = (0..callees.len()).filter(is_root).collect();
    let mut reached = vec![None; callees.len()];
    while let Some(node) = pending.pop() {
        if reached[node].is_none() {
            pending.extend(&callees[node]);
            reached[node] = Some(std::mem::take(&mut callees[node]));
        }
    }
    reached
}

/// The weight of the heaviest path from each node, unless a path from it leads to a cycle.
fn heaviest_chains(weights: &[u64], edges: impl Iterator<Item = (usize, usize)>) -> Vec<Option<u64>> {
    let (mut sources, mut open_edges) = (vec![Vec::new(); weights.len()], vec![0; weights.len()]);
    for (from, to) in edges {
        sources[to].push(from);
        open_edges[from] += 1;
    }
    let mut chains = weights.to_vec();
    let mut ready: Vec<usize> = (0..weights.len()).filter(|&node| open_edges[node] == 0).collect();
    while let Some(node) = ready.pop() {
        for &source in &sources[node] {
            chains[source] = chains[source].max(chains[node].saturating_add(weights[source]));
            open_edges[source] -= 1;
            ready.extend((open_edges[source] == 0).then_some(source));
        }
    }
    chains.into_iter().zip(open_edges).map(|(chain, open)| (open == 0).then_some(chain)).collect()
}
