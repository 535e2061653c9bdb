//! Decides which calls are followed, and finds what the others may change.

use std::collections::BTreeSet;

use super::{MOST_SLOTS, Module};

/// A callee that takes more steps, with those that it follows in turn, is not followed.
const MOST_FOLLOWED_STEPS: usize = 1500;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Effects {
    /// Whether it may change a memory, a table or a segment.
    pub writes: bool,
    /// A bit for each global that may be set. The last stands for all the rest too.
    globals: u64,
}

impl Effects {
    pub const ANY: Effects = Effects { writes: true, globals: u64::MAX };

    pub fn sets_global(self, global: u32) -> bool {
        self.globals >> global.min(63) & 1 == 1
    }
}

pub struct Callee {
    /// Whether its calls are compared by their arguments, and not followed.
    pub is_opaque: bool,
    pub effects: Effects,
    /// The functions that call it, by name or through a table that stays as it is.
    pub callers: Vec<u32>,
}

/// The call graph. Its nodes are the functions, and then one for each table and type that is called through.
struct Graph {
    callees: Vec<Vec<usize>>,
    callers: Vec<Vec<usize>>,
    effects: Vec<Effects>,
}

impl Graph {
    fn new(module: &Module) -> Graph {
        let mut indirect: Vec<(u32, u32)> =
            module.functions.iter().flat_map(|it| &it.uses.indirect_calls).copied().collect();
        indirect.sort_unstable();
        indirect.dedup();
        let (mut callees, mut effects): (Vec<Vec<usize>>, _) = (Vec::new(), Vec::new());
        for (index, function) in (0..).zip(&module.functions) {
            let uses = &function.uses;
            let through = uses
                .indirect_calls
                .iter()
                .map(|call| module.functions.len() + indirect.partition_point(|it| it < call));
            callees.push(uses.calls.iter().map(|&callee| callee as usize).chain(through).collect());
            let globals = uses.set_globals.iter().fold(0, |bits, global| bits | 1 << global.min(&63));
            effects.push(if module.is_imported(index) {
                Effects::ANY
            } else {
                Effects { writes: uses.writes, globals }
            });
        }
        for (table, ty) in indirect {
            let functions = module.tables[table as usize].functions.as_ref();
            let fits = |&&function: &&u32| module.functions[function as usize].ty == ty;
            callees.push(functions.iter().flat_map(|it| it.values()).filter(fits).map(|&it| it as usize).collect());
            effects.push(if functions.is_some() { Effects::default() } else { Effects::ANY });
        }
        let mut callers = vec![Vec::new(); callees.len()];
        for (caller, callees) in callees.iter().enumerate() {
            callees.iter().for_each(|&callee| callers[callee].push(caller));
        }
        Graph { callees, callers, effects }
    }

    fn spread_effects(&mut self) {
        let mut pending: Vec<usize> = (0..self.callees.len()).collect();
        while let Some(callee) = pending.pop() {
            for &caller in &self.callers[callee] {
                let (own, added) = (self.effects[caller], self.effects[callee]);
                let both = Effects { writes: own.writes | added.writes, globals: own.globals | added.globals };
                if std::mem::replace(&mut self.effects[caller], both) != both {
                    pending.push(caller);
                }
            }
        }
    }
}

/// Decides which callees are followed. One that has no code of its own is always followed, as far as that is possible.
pub fn survey(module: &Module, has_code: impl Fn(u32) -> bool) -> Vec<Callee> {
    let mut graph = Graph::new(module);
    graph.spread_effects();
    let is_too_wide = |&(table, _): &(u32, u32)| {
        module.tables[table as usize].functions.as_ref().is_some_and(|it| it.len() > MOST_SLOTS)
    };
    let own_steps = |node: usize| match module.functions.get(node).map(|function| &function.body) {
        Some(Ok(body)) if !module.functions[node].uses.indirect_calls.iter().any(is_too_wide) => body.steps.len(),
        Some(_) => usize::MAX,
        None => 0,
    };
    let may_be_opaque =
        |node: usize| node < module.functions.len() && (module.is_imported(node as u32) || has_code(node as u32));
    // Nodes are settled after their callees. Those that never are reach a cycle, and stay opaque.
    let mut is_opaque: Vec<bool> = (0..graph.callees.len()).map(may_be_opaque).collect();
    let mut steps: Vec<usize> = (0..graph.callees.len()).map(own_steps).collect();
    let mut waiting: Vec<usize> =
        (0..steps.len()).map(|node| if steps[node] == usize::MAX { 0 } else { graph.callees[node].len() }).collect();
    let mut ready: Vec<usize> = (0..waiting.len()).filter(|&node| waiting[node] == 0).collect();
    while let Some(node) = ready.pop() {
        is_opaque[node] &= steps[node] > MOST_FOLLOWED_STEPS;
        for &caller in &graph.callers[node] {
            if waiting[caller] > 0 {
                steps[caller] = steps[caller].saturating_add(if is_opaque[node] { 1 } else { steps[node] });
                waiting[caller] -= 1;
                ready.extend((waiting[caller] == 0).then_some(caller));
            }
        }
    }
    let functions_of =
        |&node: &usize| if node < module.functions.len() { vec![node] } else { graph.callers[node].clone() };
    let callee = |node: usize| {
        let callers = graph.callers[node].iter().flat_map(functions_of).map(|caller| caller as u32);
        Callee {
            is_opaque: is_opaque[node],
            effects: graph.effects[node],
            callers: Vec::from_iter(BTreeSet::from_iter(callers)),
        }
    };
    (0..module.functions.len()).map(callee).collect()
}
