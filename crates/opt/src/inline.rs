//! Inlines functions that are small or have one call site. Callees are optimized first, so their optimized size
//! decides, and nothing is inlined around a cycle of calls. With a profile, the hotter a call, the larger its callee may be.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, BlockData, CallGraph, Cfg, Convention, Edge, Exit, FuncId, Function, Linkage, Loops, Op};
use planish_ir::{Inlining, Program, References, Terminator, Value, Weight};

use crate::edit::size;
use crate::{Context, Level, calls};

/// Sizes are in instructions. A function with one call site is inlined unless it is so large that the call's cost is
/// negligible.
pub const LARGEST_CALLED_ONCE: usize = 600;
const LARGEST_ANYWHERE: usize = 24;
const LARGEST_IN_A_LOOP: usize = 80;
/// With a profile, a call site may take this much for each unit of its heat, up to a limit.
const SIZE_PER_HEAT: f64 = 4.0;
const LARGEST_WHEN_HOT: usize = 200;
/// A caller grows by at most its own size plus this much.
const GROWTH: usize = 2000;

/// What is known of how often a call runs.
#[derive(Clone, Copy)]
enum Site {
    Guessed {
        in_loop: bool,
    },
    /// See [`Function::block_heats`].
    Counted {
        heat: f64,
    },
}

pub struct Inliner {
    called_once: SecondaryMap<FuncId, bool>,
    /// The sizes of the functions that have been optimized, and so can be inlined.
    sizes: SecondaryMap<FuncId, Option<usize>>,
}

impl Inliner {
    pub fn new(program: &Program, graph: &CallGraph, references: &References) -> Inliner {
        let calls = calls::count_calls(program, references);
        let once = |(id, _)| (id, calls[id] == 1 && calls::is_called_only_directly(program, graph, id));
        Inliner { called_once: program.functions().map(once).collect(), sizes: SecondaryMap::new() }
    }

    pub fn offer(&mut self, id: FuncId, size: usize) {
        self.sizes[id] = Some(size);
    }

    fn inlinable_size(&self, callee: FuncId, context: &Context, site: Site) -> Option<usize> {
        let declaration = &context.scope.declarations[callee];
        let like_the_call = (declaration.signature.params.len() + 2) / 2 + 1;
        let largest = match site {
            _ if self.called_once[callee] => LARGEST_CALLED_ONCE,
            Site::Counted { heat } if heat < 1.0 => like_the_call,
            Site::Counted { heat } => ((heat * SIZE_PER_HEAT) as usize).min(LARGEST_WHEN_HOT).max(like_the_call),
            Site::Guessed { .. } if context.level != Level::Speed => like_the_call,
            Site::Guessed { in_loop: true } => LARGEST_IN_A_LOOP,
            Site::Guessed { in_loop: false } => LARGEST_ANYWHERE,
        };
        let is_private =
            declaration.linkage == Linkage::Local && declaration.signature.convention == Convention::Private;
        self.sizes[callee].filter(|&size| is_private && size <= largest)
    }

    /// Returns the callees that nothing calls any more.
    pub fn inline_calls(
        &self,
        function: &mut Function,
        context: &Context,
        bodies: &SecondaryMap<FuncId, Option<Function>>,
    ) -> Vec<FuncId> {
        let mut moved = Vec::new();
        let hottest = match function.heat {
            Some(_) => Site::Counted { heat: f64::INFINITY },
            None => Site::Guessed { in_loop: true },
        };
        if function.keeps_checks
            || !calls::callees(function).any(|callee| self.inlinable_size(callee, context, hottest).is_some())
        {
            return moved;
        }
        let cfg = Cfg::new(function);
        let (loops, cold, mut made_cold) = (Loops::new(&cfg), function.cold_blocks(), Vec::new());
        let (mut budget, heats) = (size(function) + GROWTH, function.block_heats());
        for &first in &cfg.order {
            let site = match &heats {
                Some(heats) => Site::Counted { heat: heats[first] },
                None => Site::Guessed { in_loop: loops.innermost(first).is_some() && !cold[first] },
            };
            let first_new = function.blocks.len();
            let tail_call = function.blocks[first].tail_call();
            let mut term = std::mem::take(&mut function.blocks[first].term);
            let mut insts = std::mem::take(&mut function.blocks[first].insts).into_iter().peekable();
            let mut block = first;
            while let Some(inst) = insts.next() {
                if let Op::Call(id) = function.op(inst)
                    && let Some(size) = self.inlinable_size(id, context, site).filter(|&size| size <= budget)
                    && let Some(callee) =
                        bodies[id].as_ref().filter(|callee| callee.frame_bytes == 0 && !callee.is_never_inlined)
                {
                    budget -= size;
                    moved.extend(self.called_once[id].then_some(id));
                    let weight = Weight::cold_if(callee.entry_weight.is_cold());
                    if tail_call == Some(inst) {
                        let entry = copy_body(function, callee, inst, None);
                        term = Terminator::jump(Edge::weighted(entry, function.args(inst), weight));
                        break;
                    }
                    let after = function.add_block(&context.scope.declarations[id].signature.results);
                    while let Some(result) = insts.next_if(|&next| matches!(function.op(next), Op::Result(_))) {
                        become_param(function, result, after);
                    }
                    let entry = copy_body(function, callee, inst, Some(after));
                    function.blocks[block].term = Terminator::jump(Edge::weighted(entry, function.args(inst), weight));
                    block = after;
                } else {
                    function.blocks[block].insts.push(inst);
                }
            }
            function.blocks[block].term = term;
            if cold[first] {
                made_cold.extend((first_new as u32..function.blocks.len() as u32).map(Block::from_u32));
            }
        }
        function.make_cold(made_cold);
        moved
    }
}

fn become_param(function: &mut Function, result: Value, block: Block) {
    let inst = &mut function.values[result];
    if let Op::Result(index) = std::mem::replace(&mut inst.op, Op::Param) {
        inst.args.clear();
        function.blocks[block].params[index as usize] = result;
    }
}

/// Copies `callee` into `function` for `call`, and returns the copy of its entry block. Returns become jumps to
/// `after`. Without `after`, for a tail call, they stay returns.
fn copy_body(function: &mut Function, callee: &Function, call: Value, after: Option<Block>) -> Block {
    let mut origins = Inlining::new(&callee.sites, function.values[call].origin);
    let order = Cfg::new(callee).order;
    let mut blocks: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    order.iter().for_each(|&block| blocks[block] = Some(function.add_block(&[])));
    let block_for = |block: Block| blocks[block].expect("the entry reaches it");
    let mut values: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    let used = |function: &mut Function, values: &SecondaryMap<Value, Option<Value>>, value: Value| {
        values[value].unwrap_or_else(|| function.floating(callee.op(value), callee.ty(value)))
    };
    for &block in &order {
        let BlockData { mut params, mut insts, mut term } = callee.blocks[block].clone();
        for value in params.iter_mut().chain(&mut insts) {
            let mut inst = callee.values[*value].clone();
            inst.args.iter_mut().for_each(|arg| *arg = used(function, &values, *arg));
            inst.origin = origins.carry(inst.origin, &mut function.sites);
            *value = *values[*value].insert(function.values.push(inst));
        }
        term.origin = origins.carry(term.origin, &mut function.sites);
        term.uses_mut().for_each(|value| *value = used(function, &values, *value));
        term.edges.iter_mut().for_each(|edge| edge.to = block_for(edge.to));
        if let (Some(after), Exit::Return | Exit::TailCall) = (after, &term.exit) {
            if let (Exit::TailCall, Some(&call)) = (&term.exit, insts.last()) {
                for (index, param) in (0..).zip(function.blocks[after].params.clone()) {
                    term.args.push(function.create(Op::Result(index), function.ty(param), &[call]));
                }
                insts.extend(&term.args);
            }
            term = Terminator::jump(Edge::new(after, &term.args));
        }
        function.blocks[block_for(block)] = BlockData { params, insts, term };
    }
    block_for(Function::ENTRY)
}
