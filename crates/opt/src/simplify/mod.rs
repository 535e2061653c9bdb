//! The main scalar pass: one walk down the dominator tree that folds constants, applies the rewrite rules, numbers
//! values, and forwards stores to loads. It tracks what the dominating branches and checks imply, and uses that to
//! remove checks and branches whose outcome is known.

mod branches;
mod checks;
mod floats;
mod induction;
mod knowledge;
mod memory;
mod offsets;
mod vector;

use std::cell::OnceCell;

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use planish_ir::{
    Args, Block, BlockData, Cfg, Dominators, Exit, FuncId, Function, Loops, Op, Origin, Terminator, Trap, Type, Value,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::Context;
use crate::edit::use_counts;
use crate::facts::Facts;
use crate::rules::{ALGEBRA, Filter, Rewriter, Rule, Rules, Shape};
use knowledge::Knowledge;
use memory::Memory;

/// How deep the results of optional rules may in turn be rewritten.
const MAX_REWRITE_DEPTH: u32 = 24;

type Key = (Op, Type, [PackedOption<Value>; 3]);

fn key(op: Op, ty: Type, args: &[Value]) -> Key {
    let mut slots = [0, 1, 2].map(|index| args.get(index).copied());
    if op.is_commutative() && slots[0] > slots[1] {
        slots.swap(0, 1);
    }
    (op, ty, slots.map(PackedOption::from))
}

struct Simplifier<'a> {
    function: &'a mut Function,
    context: &'a Context<'a>,
    lowering: Option<&'a Rules>,
    folds_offsets: bool,
    /// The addresses of the bounds checks that were kept.
    checked: SecondaryMap<Value, bool>,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    loops: &'a Loops,
    uses: SecondaryMap<Value, u32>,
    /// The block and the index of each parameter that is in a loop.
    loop_params: SecondaryMap<Value, (PackedOption<Block>, u32)>,
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    /// The value-numbering table: each computed expression with its block, for reuse in the blocks that it dominates.
    numbered: FxHashMap<Key, (Value, Block)>,
    knowledge: Knowledge,
    float_ranges: FxHashMap<Value, floats::FloatRange>,
    memory: Memory,
    /// The feasible edges into each block, among the edges visited so far.
    live_edges: SecondaryMap<Block, SmallVec<[(Block, u32); 2]>>,
    /// For each parameter, what holds of its arguments on those edges.
    incoming: FxHashMap<Value, Facts>,
    block: Block,
    insts: Vec<Value>,
    depth: u32,
    ends_in_call: bool,
    found: CallFacts,
}

/// The interprocedural facts that the pass has found.
#[derive(Default)]
pub struct CallFacts {
    /// The facts of the arguments of each direct call.
    pub calls: Vec<(FuncId, Vec<Facts>)>,
    /// The facts of the results, if the function returns.
    pub results: Vec<Facts>,
}

/// `params` are the facts of the function's parameters. A missing entry means that nothing is known.
pub fn simplify(function: &mut Function, context: &Context, params: &[Facts]) -> CallFacts {
    run(function, context, params, None, false)
}

/// Like [`simplify`], but also applies the target's rules, which rewrite operations that the target lacks.
pub fn lower(function: &mut Function, context: &Context, params: &[Facts]) -> CallFacts {
    run(function, context, params, Some(context.rules), false)
}

/// Like [`lower`], but also moves constants from indices into offsets, if the target benefits. Other passes analyse
/// such accesses less precisely, so this runs after them.
pub fn lower_offsets(function: &mut Function, context: &Context, params: &[Facts]) -> CallFacts {
    run(function, context, params, Some(context.rules), context.target.memory.extended_index_offsets.is_some())
}

fn run(
    function: &mut Function,
    context: &Context,
    params: &[Facts],
    lowering: Option<&Rules>,
    folds_offsets: bool,
) -> CallFacts {
    let cfg = Cfg::new(function);
    let (dominators, loops) = (Dominators::new(&cfg), Loops::new(&cfg));
    let mut loop_params = SecondaryMap::new();
    for &block in loops.all.values().flat_map(|found| &found.own_blocks) {
        for (index, &param) in (0..).zip(&function.blocks[block].params) {
            loop_params[param] = (block.into(), index);
        }
    }
    let mut simplifier = Simplifier {
        uses: use_counts(function),
        loop_params,
        memory: Memory::new(function, context, &loops),
        knowledge: Knowledge::new(function, context.target.has_pairs()),
        numbered: FxHashMap::with_capacity_and_hasher(function.values.len() / 2, FxBuildHasher),
        function,
        context,
        lowering,
        folds_offsets,
        checked: SecondaryMap::new(),
        cfg: &cfg,
        dominators: &dominators,
        loops: &loops,
        replacements: SecondaryMap::new(),
        live_edges: SecondaryMap::new(),
        incoming: FxHashMap::default(),
        float_ranges: FxHashMap::default(),
        block: Function::ENTRY,
        insts: Vec::new(),
        depth: 0,
        ends_in_call: false,
        found: CallFacts::default(),
    };
    simplifier.live_edges.resize(simplifier.function.blocks.len());
    simplifier.replacements.resize(simplifier.function.values.len());
    for (&param, &facts) in simplifier.function.blocks[Function::ENTRY].params.iter().zip(params) {
        simplifier.incoming.insert(param, facts);
    }
    for &block in &dominators.preorder {
        simplifier.visit(block);
    }
    simplifier.function.origin = Origin::NONE;
    if simplifier.ends_in_call {
        simplifier.found.results.clear();
    }
    simplifier.found
}

impl Simplifier<'_> {
    fn resolve(&mut self, value: Value) -> Value {
        let value = self.replacements[value].expand().unwrap_or(value);
        let ty = self.function.ty(value);
        // Use only facts from the definition: a value that a branch has shown constant is already in a register.
        match self.knowledge.at_definition(value).and_then(|facts| facts.constant()) {
            Some(bits) if ty.is_int() => self.function.constant(ty, bits),
            _ => value,
        }
    }

    fn visit(&mut self, block: Block) {
        self.block = block;
        self.knowledge.enter(self.dominators.depth(block));
        if block != Function::ENTRY && self.live_edges[block].is_empty() {
            self.function.blocks[block] = BlockData::default();
            return;
        }
        self.enter(block);
        let mut insts = std::mem::take(&mut self.function.blocks[block].insts);
        let mut term = std::mem::take(&mut self.function.blocks[block].term);
        if let Some(trap) = insts.drain(..).find_map(|value| self.inst(value)) {
            term = Terminator { origin: self.function.origin, ..Terminator::trap(trap) };
        }
        for value in term.uses_mut() {
            *value = self.resolve(*value);
        }
        self.terminator(&mut term);
        for (index, edge) in term.edges.iter().enumerate() {
            self.live_edges[edge.to].push((block, index as u32));
            self.pass_arguments(&term, index);
        }
        let onward = term.edges.iter().filter(|edge| self.cfg.position(edge.to) > self.cfg.position(block));
        self.memory.leave(block, onward.count());
        self.function.blocks[block].term = term;
        insts.append(&mut self.insts);
        self.function.blocks[block].insts = insts;
    }

    fn enter(&mut self, block: Block) {
        let header = self.loops.headed_by(block);
        if let [(pred, index)] = self.live_edges[block][..] {
            let term = std::mem::take(&mut self.function.blocks[pred].term);
            self.assume_edge(&term, index as usize);
            if (&term.exit, index) == (&Exit::Branch, 0) {
                self.assume_of_floats(term.args[0]);
            }
            self.function.blocks[pred].term = term;
        }
        self.memory.enter(self.live_edges[block].iter().map(|&(pred, _)| pred), header);
        let tests = OnceCell::new();
        for index in 0..self.function.blocks[block].params.len() {
            let param = self.function.blocks[block].params[index];
            let mut facts = self.incoming.remove(&param).unwrap_or_else(|| Facts::unknown(self.function.ty(param)));
            if let Some(id) = header {
                facts = self.loop_facts(id, index, facts, &tests);
            }
            self.knowledge.define(param, facts);
        }
    }

    /// Simplifies one instruction, and returns the trap that it is sure to raise, if there is one.
    fn inst(&mut self, value: Value) -> Option<Trap> {
        let (op, ty) = (self.function.op(value), self.function.ty(value));
        self.function.origin = self.function.values[value].origin;
        let mut args = std::mem::take(&mut self.function.values[value].args);
        // Arithmetic has at most three operands.
        let (mut first, count) = ([value; 3], args.len());
        for (index, arg) in args.iter_mut().enumerate() {
            *arg = self.resolve(*arg);
            first[index % 3] = *arg;
        }
        self.function.values[value].args = args;
        let result = match op {
            Op::TrapIf(trap) => return self.trap_if(value, trap),
            Op::Bounds { memory, least } => return self.bounds(value, memory, least),
            Op::Load(access) => self.load(value, access),
            Op::TableEntry(table) => self.table_entry(value, table),
            Op::Opaque => self.opaque(value, first[0]),
            _ if op.is_arithmetic() => self.arithmetic(op, ty, &first[..count], Some(value)),
            _ => {
                self.effect(value);
                value
            }
        };
        if self.folds_offsets && self.insts.last() == Some(&value) {
            self.insts.pop();
            self.fold_offset(value);
            self.insts.push(value);
        }
        if result != value {
            self.replacements[value] = result.into();
            self.uses[result] += self.uses[value].saturating_sub(1);
        }
        None
    }

    /// Only a constant shows through, and what is known of the operand.
    fn opaque(&mut self, inst: Value, operand: Value) -> Value {
        if self.function.as_constant(operand).is_some() {
            return operand;
        }
        self.knowledge.define(inst, self.knowledge.of(self.function, operand));
        self.insts.push(inst);
        inst
    }

    /// The simplest value for an operation. If it needs an instruction, that is `original` or a new one.
    fn arithmetic(&mut self, op: Op, ty: Type, args: &[Value], original: Option<Value>) -> Value {
        let mut args = Args::from_buf_and_len([0, 1, 2, 2].map(|index| args[index.min(args.len() - 1)]), args.len());
        if args.iter().all(|&arg| self.function.as_constant(arg).is_some()) {
            let constants: SmallVec<[u64; 3]> = args.iter().filter_map(|&arg| self.function.as_constant(arg)).collect();
            if let Some(bits) = op.evaluate(ty, self.function.ty(args[0]), &constants) {
                return self.function.constant(ty, bits);
            }
        }
        if op.is_commutative() && self.function.as_constant(args[0]).is_some() {
            args.swap(0, 1);
        }
        let facts = self.knowledge.of_op(self.function, op, ty, &args);
        if let Some(bits) = facts.constant().or_else(|| self.knowledge.outcome(op, &args).map(u64::from)) {
            return self.function.constant(ty, bits);
        }
        let key = key(op, ty, &args);
        // A comparison is cheaper to repeat than to keep live across blocks.
        let is_comparison = op.is_int_comparison() || op.is_float_comparison();
        let reaches =
            |home: Block| if is_comparison { home == self.block } else { self.dominators.dominates(home, self.block) };
        if let Some(&(value, _)) = self.numbered.get(&key).filter(|&&(_, home)| reaches(home)) {
            self.uses[value] += 1;
            self.knowledge.refine(self.function, value, facts);
            return value;
        }
        if let Some(value) = self.rewrite(op, ty, &args) {
            self.knowledge.refine(self.function, value, facts);
            return value;
        }
        let value = original.unwrap_or_else(|| self.function.create(op, ty, &[]));
        self.function.values[value].args = args;
        self.numbered.insert(key, (value, self.block));
        self.knowledge.define(value, facts);
        self.insts.push(value);
        value
    }

    fn rewrite(&mut self, op: Op, ty: Type, args: &[Value]) -> Option<Value> {
        let may_rewrite = self.depth < MAX_REWRITE_DEPTH;
        let optional = if may_rewrite { ALGEBRA.for_op(op) } else { &[] };
        let required = self.lowering.map_or(&[][..], |rules| rules.for_op(op));
        self.depth += 1;
        let result = match op {
            Op::Vector(op, lanes) if may_rewrite => self.vector(op, lanes, args),
            _ => {
                let shape = Shape::of(self.function, args);
                let mut apply = |rules: &[(Filter, Rule)]| {
                    let mut likely = rules.iter().filter(|(filter, _)| filter.passes(shape));
                    likely.find_map(|(_, rule)| rule.apply(self, ty, args))
                };
                apply(optional).or_else(|| apply(required))
            }
        };
        self.depth -= 1;
        result
    }
}

impl Rewriter for Simplifier<'_> {
    fn function(&self) -> &Function {
        self.function
    }

    fn facts(&self, value: Value) -> Facts {
        self.knowledge.of(self.function, value)
    }

    fn is_used_once(&self, value: Value) -> bool {
        self.uses[value] <= 1
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    fn build(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.arithmetic(op, ty, args, None)
    }
}
