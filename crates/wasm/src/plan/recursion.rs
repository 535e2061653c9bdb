//! Finds the functions whose use of the native stack has no static bound.
//!
//! Functions are peeled off the call graph, leaves first. What remains can reach a cycle, or a call that
//! leaves the instance and so may come back into it. The same graph shows which functions can reach float arithmetic.

use planish_ir::{Signature, Type};
use rustc_hash::FxHashMap;

use super::constant_table::{ConstantTables, Dispatch};
use super::funcrefs::Funcrefs;
use crate::Config;
use crate::module::{Module, TypeId};
use crate::uses::Use;

/// A chain of calls through less code than this is assumed to fit in any thread's stack.
const SHALLOW_CODE_BYTES: usize = 4 << 10;

pub struct Recursion {
    /// Whether the module calls code that can call back into it.
    pub reentrant: bool,
    /// By function index.
    unbounded: Vec<bool>,
    deep: Vec<bool>,
    reaches_floats: Vec<bool>,
}

/// The nodes are the functions, then one for each signature, which calls every address-taken function of that
/// signature. Signatures share a node if lowering could make them equal.
struct CallGraph {
    callers: Vec<Vec<usize>>,
    /// For each node, how many of its calls have not been peeled off. A call that leaves the instance is never peeled.
    calls: Vec<u32>,
}

impl CallGraph {
    fn add_call(&mut self, caller: usize, callee: usize) {
        self.callers[callee].push(caller);
        self.calls[caller] += 1;
    }

    /// Which nodes are among these, or lead to one of them.
    fn leading_to(&self, nodes: impl Iterator<Item = usize>) -> Vec<bool> {
        let (mut leads, mut pending) = (vec![false; self.calls.len()], Vec::from_iter(nodes));
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut leads[node], true) {
                pending.extend(&self.callers[node]);
            }
        }
        leads
    }

    /// Gives for each node that is peeled off the greatest sum of `weights` along a chain of calls from it.
    fn peel(&mut self, weights: &[usize]) -> Vec<usize> {
        let mut chains = weights.to_vec();
        let mut leaves: Vec<usize> = (0..self.calls.len()).filter(|&node| self.calls[node] == 0).collect();
        while let Some(leaf) = leaves.pop() {
            for &caller in &self.callers[leaf] {
                chains[caller] = chains[caller].max(weights[caller] + chains[leaf]);
                self.calls[caller] -= 1;
                if self.calls[caller] == 0 {
                    leaves.push(caller);
                }
            }
        }
        chains
    }
}

/// A key that is equal for any two signatures which lowering could make equal. Vectors are split on a target that has
/// none. With tail calls, only the prefix that is sure to stay in registers is kept. With exceptions, any last i32 may be a status.
fn signature_key(mut signature: Signature, module: &Module, config: &Config, has_tail_calls: bool) -> Signature {
    const LONGEST_PREFIX: u32 = 3;
    let (target, private) = (&config.target, config.target.private);
    let sure_of_registers = LONGEST_PREFIX.min(private.words / 2).min(private.floats) as usize;
    let parts = |ty| if ty == Type::V128 && !target.has_vectors() { vec![Type::I32; 4] } else { vec![ty] };
    let kept = if has_tail_calls { sure_of_registers } else { usize::MAX };
    for types in [&mut signature.params, &mut signature.results] {
        *types = types.iter().copied().flat_map(parts).take(kept).collect();
    }
    while signature.results.pop_if(|ty| *ty == Type::I32 && module.has_exceptions()).is_some() {}
    signature
}

impl Recursion {
    pub fn new(module: &Module, config: &Config, constant_tables: &ConstantTables, funcrefs: &Funcrefs) -> Recursion {
        let functions = module.functions.len();
        let mut nodes: FxHashMap<Signature, usize> = FxHashMap::default();
        let has_tail_calls = module.uses.contains(&Use::TailCall);
        let type_nodes: Vec<usize> = (functions..)
            .zip(&module.types)
            .map(|(node, ty)| {
                *nodes.entry(signature_key(config.signature(ty), module, config, has_tail_calls)).or_insert(node)
            })
            .collect();
        let type_node = |ty: TypeId| type_nodes[ty.0 as usize];
        let count = functions + module.types.len();
        let mut graph = CallGraph { callers: vec![Vec::new(); count], calls: vec![0; count] };

        let imports = functions - module.code.len();
        graph.calls[..imports].fill(1);
        let mut reentrant = imports > 0;
        for &function in constant_tables.values().flat_map(|table| &table.looked_up).chain(&funcrefs.functions) {
            graph.add_call(type_node(module.functions[function as usize]), function as usize);
        }
        for code in &module.code {
            let caller = code.index as usize;
            for &used in &code.uses {
                if let Use::Call(callee) = used {
                    graph.add_call(caller, callee as usize);
                }
                let (table, ty) = match used {
                    Use::CallIndirect { table, ty } => (constant_tables.get(&table), ty),
                    Use::CallRef(ty) => (None, ty),
                    _ => continue,
                };
                match table.map(|table| &table.dispatch[&ty]) {
                    Some(Dispatch::Compare(slots)) => {
                        slots.iter().for_each(|&(_, callee)| graph.add_call(caller, callee as usize));
                    }
                    None if funcrefs.shared => {
                        graph.calls[caller] += 1;
                        reentrant = true;
                    }
                    Some(Dispatch::LookUp { .. }) | None => graph.add_call(caller, type_node(ty)),
                }
            }
        }
        let mut code_bytes = vec![0; count];
        module.code.iter().for_each(|code| code_bytes[code.index as usize] = code.body.as_bytes().len());
        let chains = graph.peel(&code_bytes);
        let computing = module.code.iter().filter(|code| code.uses.contains(&Use::FloatModes));
        Recursion {
            reentrant,
            unbounded: graph.calls[..functions].iter().map(|&calls| calls > 0).collect(),
            deep: (0..functions).map(|node| graph.calls[node] > 0 || chains[node] > SHALLOW_CODE_BYTES).collect(),
            reaches_floats: graph.leading_to(computing.map(|code| code.index as usize)),
        }
    }

    /// Whether a call of the function can come to compute with floats, or to leave the instance.
    pub fn needs_float_modes(&self, function: u32) -> bool {
        self.reaches_floats[function as usize] || (self.reentrant && self.is_unbounded(function))
    }

    pub fn is_unbounded(&self, function: u32) -> bool {
        self.unbounded[function as usize]
    }

    /// Whether a call of the function may take more stack than a small thread has.
    pub fn is_deep(&self, function: u32) -> bool {
        self.deep[function as usize]
    }

    pub fn has_deep_functions(&self) -> bool {
        self.deep.contains(&true)
    }

    pub fn needs_stack_limit(&self) -> bool {
        self.unbounded.contains(&true)
    }
}
