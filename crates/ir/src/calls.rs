//! The call graph.

use std::collections::BinaryHeap;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::{Convention, DataContents, Exit, FuncId, Function, Op, Program, Signature, Space, Symbol, Value};

/// Which function may call which. A private indirect call has an edge to a node for its signature, which has an edge to
/// every address-taken function of that signature. This keeps the graph's size linear.
pub struct CallGraph {
    /// The successors of each node. The nodes are the functions, by number, followed by the signatures.
    callees: Vec<Vec<usize>>,
    functions: usize,
    pub address_taken: SecondaryMap<FuncId, bool>,
}

/// A chain of calls from a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chain {
    pub weight: u32,
    /// The first callee.
    pub next: Option<FuncId>,
}

impl Function {
    /// The operations by which its blocks name functions and data: calls, table entries and addresses.
    pub fn references(&self) -> Vec<Op> {
        // Few functions take an address, so the others skip the scan of operands.
        let has_addresses = self.floating.keys().any(|(op, _)| matches!(op, Op::Address(_)));
        let address = |value: Value| Some(self.op(value)).filter(|op| matches!(op, Op::Address(_)));
        let mut found = Vec::new();
        for block in self.blocks.values() {
            for inst in block.insts.iter().map(|&inst| &self.values[inst]) {
                if let Op::Call(_) | Op::CallIndirect(_) | Op::TableEntry(_) = inst.op {
                    found.push(inst.op);
                }
                if has_addresses {
                    found.extend(inst.args.iter().copied().filter_map(address));
                }
            }
            if has_addresses {
                found.extend(block.term.uses().filter_map(address));
            }
        }
        found
    }

    /// The operation of each of its tail calls.
    pub fn tail_calls(&self) -> impl Iterator<Item = Op> {
        self.blocks.values().filter_map(|block| block.tail_call()).map(|call| self.op(call))
    }

    /// Whether one of its own instructions can trap, once its bounds checks have been lowered.
    pub fn may_trap(&self) -> bool {
        let traps = |op| match op {
            Op::Load(access) | Op::Store(access) => access.space == Space::Guarded,
            _ => matches!(op, Op::TrapIf(_) | Op::Charge),
        };
        self.blocks.values().any(|block| matches!(block.term.exit, Exit::Trap(_) | Exit::Raise))
            || self.ops().any(traps)
    }

    /// Its [`Op::ReturnAddress`], if it has one.
    pub fn return_address(&self) -> Option<Value> {
        self.blocks[Function::ENTRY].insts.iter().copied().find(|&inst| self.op(inst) == Op::ReturnAddress)
    }

    /// The operation of each instruction in its blocks.
    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.blocks.values().flat_map(|block| &block.insts).map(|&inst| self.op(inst))
    }
}

/// [`Function::references`] of each function, cached so that whole-program passes need not scan every body again.
pub type References = SecondaryMap<FuncId, Vec<Op>>;

impl Program {
    pub fn references(&self) -> References {
        self.functions().map(|(id, body)| (id, body.references())).collect()
    }

    /// The functions whose calls may be suspended or may resume one, apart from entries' callers.
    pub fn suspending_functions(&self, graph: &CallGraph) -> SecondaryMap<FuncId, bool> {
        let Some(suspension) = &self.runtime.suspension else { return SecondaryMap::new() };
        let moves = |op| op == Op::Charge || [suspension.capture, suspension.restore].map(Op::Call).contains(&op);
        let is_private = |id: FuncId| self.declarations[id].signature.convention != Convention::C;
        graph.spread_to_callers(self, |body| body.ops().any(moves), is_private)
    }
}

impl CallGraph {
    pub fn new(program: &Program) -> CallGraph {
        CallGraph::of(program, &program.references())
    }

    pub fn of(program: &Program, references: &References) -> CallGraph {
        let functions = program.declarations.len();
        let mut graph =
            CallGraph { callees: vec![Vec::new(); functions], functions, address_taken: SecondaryMap::new() };
        let mut signatures: FxHashMap<&Signature, usize> = FxHashMap::default();
        let mut used_data = SecondaryMap::new();
        for (id, _) in program.functions() {
            for &op in &references[id] {
                let callee = match op {
                    Op::Call(callee) => callee.index(),
                    Op::CallIndirect(signature) if program.signatures[signature].convention == Convention::Private => {
                        let next = functions + signatures.len();
                        *signatures.entry(&program.signatures[signature]).or_insert(next)
                    }
                    Op::Address(Symbol::Func(taken)) => {
                        graph.address_taken[taken] = true;
                        continue;
                    }
                    Op::Address(Symbol::Data(data)) | Op::TableEntry(data) => {
                        used_data[data] = true;
                        continue;
                    }
                    _ => continue,
                };
                graph.callees[id.index()].push(callee);
            }
            graph.callees[id.index()].sort_unstable();
            graph.callees[id.index()].dedup();
        }
        for (_, data) in program.data.iter().filter(|&(id, data)| used_data[id] || data.exported) {
            if let DataContents::Functions(entries) = &data.contents {
                entries.iter().flatten().for_each(|&taken| graph.address_taken[taken] = true);
            }
        }
        graph.callees.resize(functions + signatures.len(), Vec::new());
        for (id, declaration) in program.declarations.iter().filter(|&(id, _)| graph.address_taken[id]) {
            if let Some(&node) = signatures.get(&declaration.signature) {
                graph.callees[node].push(id.index());
            }
        }
        graph
    }

    fn function(&self, node: usize) -> Option<FuncId> {
        (node < self.functions).then(|| FuncId::new(node))
    }

    fn callers(&self) -> Vec<Vec<usize>> {
        let mut callers = vec![Vec::new(); self.callees.len()];
        for (caller, callees) in self.callees.iter().enumerate() {
            callees.iter().for_each(|&callee| callers[callee].push(caller));
        }
        callers
    }

    /// All nodes in postorder (callees first, except on cycles), following only edges into nodes that are `open`.
    fn postorder(&self, open: impl Fn(usize) -> bool) -> Vec<usize> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.callees.len()]);
        for root in 0..self.callees.len() {
            let mut stack = if std::mem::replace(&mut seen[root], true) { Vec::new() } else { vec![(root, 0)] };
            while let Some((node, next)) = stack.pop() {
                let Some(&callee) = self.callees[node].get(next) else {
                    order.push(node);
                    continue;
                };
                stack.push((node, next + 1));
                if open(callee) && !std::mem::replace(&mut seen[callee], true) {
                    stack.push((callee, 0));
                }
            }
        }
        order
    }

    /// The functions in bottom-up levels. A direct call goes to an earlier level, except for one edge of each cycle.
    pub fn levels(&self) -> Vec<Vec<FuncId>> {
        let mut level_of: Vec<Option<usize>> = vec![None; self.callees.len()];
        let mut levels: Vec<Vec<FuncId>> = Vec::new();
        for node in self.postorder(|node| node < self.functions).into_iter().filter(|&node| node < self.functions) {
            let level =
                self.callees[node].iter().filter_map(|&callee| level_of[callee]).max().map_or(0, |last| last + 1);
            level_of[node] = Some(level);
            levels.resize(levels.len().max(level + 1), Vec::new());
            levels[level].push(FuncId::new(node));
        }
        levels
    }

    /// Propagates a property up the graph. A function has it if `own` holds of its body, or if it calls a function that
    /// has it and for which `passes` holds.
    pub fn spread_to_callers(
        &self,
        program: &Program,
        own: impl Fn(&Function) -> bool,
        passes: impl Fn(FuncId) -> bool,
    ) -> SecondaryMap<FuncId, bool> {
        self.spread_from(program, program.functions().filter(|(_, body)| own(body)).map(|(id, _)| id), passes)
    }

    /// Likewise, from a list of the functions that have the property themselves.
    pub fn spread_from(
        &self,
        program: &Program,
        own: impl Iterator<Item = FuncId>,
        passes: impl Fn(FuncId) -> bool,
    ) -> SecondaryMap<FuncId, bool> {
        let callers = self.callers();
        let mut has = vec![false; self.callees.len()];
        let mut pending: Vec<usize> = own.map(|id| id.index()).collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut has[node], true) && self.function(node).is_none_or(&passes) {
                pending.extend(&callers[node]);
            }
        }
        program.declarations.keys().map(|id| (id, has[id.index()])).collect()
    }

    /// For each function, the heaviest chain of calls from it. A chain ends at the first callee for which `stops`
    /// holds. Every cycle must contain such a function.
    pub fn longest_chains(
        &self,
        weight: impl Fn(FuncId) -> u32,
        stops: impl Fn(FuncId) -> bool,
    ) -> SecondaryMap<FuncId, Chain> {
        let own = |node| self.function(node).map_or(0, &weight);
        let open = |node| !self.function(node).is_some_and(&stops);
        let mut chains = vec![Chain::default(); self.callees.len()];
        for node in self.postorder(open) {
            let through = |&callee: &usize| Chain {
                weight: if open(callee) { chains[callee].weight } else { own(callee) },
                next: self.function(callee).or(chains[callee].next),
            };
            let below = self.callees[node].iter().map(through).max().unwrap_or_default();
            chains[node] = Chain { weight: below.weight.saturating_add(own(node)), ..below };
        }
        (0..self.functions).map(|node| (FuncId::new(node), chains[node])).collect()
    }

    /// A small feedback vertex set: every cycle contains one of these functions. Greedily removes the nodes with no
    /// callers or no callees, then takes the function with the largest product of in- and out-degree, and repeats.
    pub fn cycle_breakers(&self) -> Vec<FuncId> {
        let callers = self.callers();
        let nodes = 0..self.callees.len();
        let mut degrees: Vec<[usize; 2]> =
            nodes.clone().map(|node| [callers[node].len(), self.callees[node].len()]).collect();
        let ways = |degree: [usize; 2]| degree[0] * degree[1];
        let mut busiest: BinaryHeap<(usize, usize)> =
            (0..self.functions).map(|node| (ways(degrees[node]), node)).collect();
        let mut peeled: Vec<usize> = nodes.filter(|&node| ways(degrees[node]) == 0).collect();
        let (mut gone, mut breakers) = (vec![false; self.callees.len()], Vec::new());
        loop {
            while let Some(node) = peeled.pop() {
                if std::mem::replace(&mut gone[node], true) {
                    continue;
                }
                for (side, others) in [&self.callees[node], &callers[node]].into_iter().enumerate() {
                    for &other in others {
                        degrees[other][side] -= 1;
                        peeled.extend((degrees[other][side] == 0).then_some(other));
                    }
                }
            }
            match busiest.pop() {
                None => return breakers,
                Some((_, node)) if gone[node] => {}
                Some((old, node)) if old != ways(degrees[node]) => busiest.push((ways(degrees[node]), node)),
                Some((_, node)) => {
                    breakers.push(FuncId::new(node));
                    peeled.push(node);
                }
            }
        }
    }
}
