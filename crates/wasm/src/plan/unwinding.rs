//! Decides which functions unwind, by returning a status after their results.
//!
//! A function needs one if it can throw while a handler of this instance waits for it. Any other lets an exception leave the
//! instance at once, as a trap does. Functions that must agree on their results get one together: those that one indirect
//! call can reach, and the two ends of a tail call.

use planish_ir::{Signature, Type};
use rustc_hash::FxHashMap;

use super::constant_table::{ConstantTables, Dispatch};
use super::funcrefs::Funcrefs;
use super::{Helper, Plan};
use crate::module::{Item, Module, TypeId};
use crate::uses::Use;
use crate::wasi::Served;
use crate::{Abi, Config};

/// What a call goes to.
#[derive(Clone, Copy)]
pub enum Callee {
    Function(u32),
    /// Any function of the type that has a reference, in this instance or in another.
    OfType(TypeId),
}

/// The nodes are the functions, and then the types. It is empty for a module with no exceptions.
#[derive(Default)]
pub struct Unwinding {
    /// By type, the node of all the types that lower to the same signature.
    type_nodes: Vec<usize>,
    has_status: Vec<bool>,
    can_throw: Vec<bool>,
}

/// For each node, those that its edges lead to.
struct Graph(Vec<Vec<usize>>);

impl Graph {
    fn reached_from(&self, nodes: impl Iterator<Item = usize>) -> Vec<bool> {
        let (mut reached, mut pending) = (vec![false; self.0.len()], Vec::from_iter(nodes));
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                pending.extend(&self.0[node]);
            }
        }
        reached
    }
}

impl Unwinding {
    pub fn new(module: &Module, config: &Config, constant_tables: &ConstantTables, funcrefs: &Funcrefs) -> Unwinding {
        if !module.has_exceptions() {
            return Unwinding::default();
        }
        let (functions, mut nodes) = (module.functions.len(), FxHashMap::default());
        let node_of = |(node, ty)| *nodes.entry(config.signature(ty)).or_insert(node);
        let mut unwinding =
            Unwinding { type_nodes: (functions..).zip(&module.types).map(node_of).collect(), ..Unwinding::default() };
        let count = functions + module.types.len();
        let [calls, ties] = unwinding.edges(module, config, constant_tables, funcrefs);
        let graph = |edges: &mut dyn Iterator<Item = (usize, usize)>| {
            let mut graph = Graph(vec![Vec::new(); count]);
            edges.for_each(|(from, to)| graph.0[from].push(to));
            graph
        };
        let reversed = |&(from, to): &(usize, usize)| (to, from);
        let using = |used| module.code.iter().filter(move |it| it.uses.contains(&used)).map(|it| it.index as usize);

        // Under the direct ABI nothing outside the instance returns a code.
        let (served, gives_codes) = (Served::new(module, config), config.abi == Abi::Instance);
        let imports = (0..functions - module.code.len()).filter(|&it| !served.has(Item::Function(it as u32)));
        let outside = imports.chain((functions..count).filter(|_| funcrefs.shared)).filter(|_| gives_codes);
        let can_throw = graph(&mut calls.iter().map(reversed)).reached_from(using(Use::Throw).chain(outside));

        let callees = graph(&mut calls.iter().copied());
        let is_awaited = callees.reached_from(using(Use::Catch).flat_map(|node| callees.0[node].iter().copied()));
        let needing = (0..count).filter(|&node| can_throw[node] && is_awaited[node]);
        unwinding.has_status = graph(&mut ties.iter().copied().chain(ties.iter().map(reversed))).reached_from(needing);
        Unwinding { can_throw, ..unwinding }
    }

    /// The calls, and those among them whose two ends must agree on a status.
    fn edges(
        &self,
        module: &Module,
        config: &Config,
        constant_tables: &ConstantTables,
        funcrefs: &Funcrefs,
    ) -> [Vec<(usize, usize)>; 2] {
        let (mut calls, mut ties) = (Vec::new(), Vec::new());
        let results = Vec::from_iter(module.types.iter().map(|ty| config.lower_all(&ty.results)));
        let results_of = |callee: Callee| &results[callee.ty(module).0 as usize];
        let mut is_called = vec![false; module.functions.len() + module.types.len()];
        for code in &module.code {
            for callee in code.uses.iter().filter_map(|used| used.callee()) {
                let edge = (code.index as usize, self.node(callee));
                calls.push(edge);
                is_called[edge.1] = true;
                if code.uses.contains(&Use::TailCall) && results_of(callee) == results_of(Callee::Function(code.index))
                {
                    ties.push(edge);
                }
            }
        }
        let compared = constant_tables.values().flat_map(|table| table.dispatch.values()).flat_map(|it| match it {
            Dispatch::Compare(slots) => &slots[..],
            Dispatch::LookUp { .. } => &[],
        });
        let looked_up = constant_tables.values().flat_map(|table| &table.looked_up);
        for &function in looked_up.chain(compared.map(|(_, function)| function)).chain(&funcrefs.functions) {
            let edge = (self.node(Callee::OfType(module.functions[function as usize])), function as usize);
            if is_called[edge.0] {
                calls.push(edge);
                ties.push(edge);
            }
        }
        [calls, ties]
    }

    fn node(&self, callee: Callee) -> usize {
        match callee {
            Callee::Function(function) => function as usize,
            Callee::OfType(ty) => self.type_nodes[ty.0 as usize],
        }
    }

    /// Whether the callee's last result is an i32 that is not 0 if it has thrown. Its other results are then 0.
    pub fn has_status(&self, callee: Callee) -> bool {
        !self.has_status.is_empty() && self.has_status[self.node(callee)]
    }

    /// Whether it has a status that can be other than 0.
    pub fn may_unwind(&self, callee: Callee) -> bool {
        self.has_status(callee) && self.can_throw[self.node(callee)]
    }
}

impl Callee {
    pub fn ty(self, module: &Module) -> TypeId {
        match self {
            Callee::Function(function) => module.functions[function as usize],
            Callee::OfType(ty) => ty,
        }
    }

    /// Its private signature, with any status.
    pub fn signature(self, module: &Module, config: &Config, unwinding: &Unwinding) -> Signature {
        let mut signature = config.signature(module.ty(self.ty(module)));
        signature.results.extend(unwinding.has_status(self).then_some(Type::I32));
        signature
    }
}

impl Plan<'_> {
    pub fn signature_of(&self, callee: Callee) -> Signature {
        callee.signature(self.module, self.config, &self.unwinding)
    }

    /// The functions that stand for callees: the module's own, the imports, and those that call other instances.
    pub fn callees(&self) -> impl Iterator<Item = (planish_ir::FuncId, Callee)> {
        let functions =
            (0..self.module.functions.len() as u32).map(|it| (super::function_id(it), Callee::Function(it)));
        functions.chain(self.helpers.iter().filter_map(|(&helper, &id)| match helper {
            Helper::ForeignCall(ty) | Helper::ForeignTailCall(ty) => Some((id, Callee::OfType(ty))),
            _ => None,
        }))
    }
}
