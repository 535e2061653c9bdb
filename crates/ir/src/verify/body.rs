//! The structure of a body: its graph, and where values are defined and used.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{Checked, VerifyError, inst, require, within};
use crate::text::{BodyPrinter, Names};
use crate::{Block, Cfg, Declaration, Dominators, Function, Op, Scope, Type, Value};

/// Where in a block a rule is broken.
#[derive(Clone, Copy)]
enum Site {
    Head,
    Inst(Value),
    Terminator,
}

struct Verifier<'a> {
    scope: Scope<'a>,
    declaration: &'a Declaration,
    function: &'a Function,
    cfg: Cfg,
    dominators: Dominators,
    /// Each value's block, and the index of the first instruction there that may use it.
    homes: SecondaryMap<Value, Option<(Block, usize)>>,
    floating: FxHashMap<(Op, Type), Value>,
}

pub(super) fn verify(scope: Scope, declaration: &Declaration, function: &Function) -> Result<(), VerifyError> {
    let has_entry = require(!function.blocks.is_empty(), "a body must have an entry");
    within(has_entry, || format!("function {:?}", declaration.name))?;
    let cfg = Cfg::of_unverified(function);
    let (dominators, order) = (Dominators::new(&cfg), cfg.order.clone());
    let homes = SecondaryMap::with_capacity(function.values.len());
    let mut verifier =
        Verifier { scope, declaration, function, cfg, dominators, homes, floating: FxHashMap::default() };
    for &block in &order {
        let placed = verifier.place(block);
        verifier.at(block, Site::Head, placed)?;
        verifier.at(block, Site::Terminator, verifier.edges(block))?;
    }
    let entry = inst::types(function, &function.blocks[Function::ENTRY].params);
    let suits = require(entry[..] == declaration.signature.params, "the entry's parameters must match the signature");
    verifier.at(Function::ENTRY, Site::Head, suits)?;
    order.iter().try_for_each(|&block| verifier.block(block))
}

impl Verifier<'_> {
    fn at(&self, block: Block, site: Site, checked: Checked) -> Result<(), VerifyError> {
        within(checked, || {
            let names = Names::new(self.scope);
            let printer = BodyPrinter::new(&names, self.function);
            let quote = match site {
                Site::Head => String::new(),
                Site::Inst(value) => format!(", `{}`", printer.inst(value)),
                Site::Terminator => format!(", `{}`", printer.terminator(&self.function.blocks[block].term)),
            };
            format!("function {:?}, {}{quote}", self.declaration.name, printer.label(block))
        })
    }

    fn place(&mut self, block: Block) -> Checked {
        let data = &self.function.blocks[block];
        let params = data.params.iter().map(|&param| (0, param));
        for (index, value) in params.chain((1..).zip(data.insts.iter().copied())) {
            let op = self.function.values.get(value).ok_or("a value must exist")?.op;
            require(!op.is_floating(), "a floating value must lie in no block")?;
            require((op == Op::Param) == (index == 0), "parameters and instructions must keep to their own lists")?;
            require(self.homes[value].replace((block, index)).is_none(), "a value must be placed once")?;
        }
        data.params.iter().try_for_each(|&param| inst::inst(self.scope, self.function, self.without_args(param)?))
    }

    fn without_args(&self, value: Value) -> Result<Value, &'static str> {
        require(self.function.args(value).is_empty(), "a parameter or a floating value must have no arguments")?;
        Ok(value)
    }

    /// [`Dominators`] ignores edges to earlier blocks. Its result is right, and the graph is reducible, exactly if each
    /// such edge leads to a dominator of its source.
    fn edges(&self, block: Block) -> Checked {
        self.function.blocks[block].term.edges.iter().try_for_each(|edge| {
            require(self.function.blocks.is_valid(edge.to), "an edge's target must exist")?;
            require(edge.to != Function::ENTRY, "no edge may lead to the entry")?;
            let forward = self.cfg.position(edge.to) > self.cfg.position(block);
            require(forward || self.dominators.dominates(edge.to, block), "the graph must be reducible")
        })
    }

    fn block(&mut self, block: Block) -> Result<(), VerifyError> {
        let (scope, function) = (self.scope, self.function);
        let data = &function.blocks[block];
        // The call whose results may still follow.
        let mut open_call = None;
        for (index, &value) in data.insts.iter().enumerate() {
            let args = function.args(value);
            let mut checked = args.iter().try_for_each(|&arg| self.usable(arg, block, index));
            checked = checked.and_then(|()| inst::inst(scope, function, value));
            if let Op::Result(_) = function.op(value) {
                checked = checked.and_then(|()| require(open_call == Some(args[0]), "a result must follow its call"));
            } else {
                open_call = Some(value);
            }
            self.at(block, Site::Inst(value), checked)?;
        }
        let usable = data.term.uses().try_for_each(|arg| self.usable(arg, block, data.insts.len()));
        let results = &self.declaration.signature.results;
        self.at(block, Site::Terminator, usable.and_then(|()| inst::terminator(scope, function, results, data)))
    }

    /// Whether the instruction at `index` of `block` may use `value`.
    fn usable(&mut self, value: Value, block: Block, index: usize) -> Checked {
        let definition = self.function.values.get(value).ok_or("a value must exist")?;
        if definition.op.is_floating() {
            let only = *self.floating.entry((definition.op, definition.ty)).or_insert(value);
            require(only == value, "a floating value must exist once")?;
            return inst::inst(self.scope, self.function, self.without_args(value)?);
        }
        let (home, from) = self.homes[value].ok_or("a used value must lie in a reachable block")?;
        let dominates = if home == block { from <= index } else { self.dominators.dominates(home, block) };
        require(dominates, "a definition must dominate its uses")
    }
}
