//! Simplifies the CFG: removes redundant block parameters, merges blocks, threads jumps, and turns branches to a trap
//! into conditional traps.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Edge, Exit, Function, Op, Terminator, Type, Value};

use crate::dead::{remove_dead_code_in, retain_params};
use crate::edit::{Replacements, use_counts};
use crate::facts::negated;

/// One round removes all redundant parameters, except those exposed by a removal later in a loop.
const PARAMETER_ROUNDS: usize = 4;
/// Threading an edge past a block copies the block's outgoing arguments, so their number is limited.
const MAX_THREADED_ARGS: usize = 64;

pub fn clean_up(function: &mut Function) {
    let cfg = tidy(function, PARAMETER_ROUNDS).unwrap_or_else(|| Cfg::new(function));
    if thread_jumps(function, &cfg) {
        tidy(function, 1);
    }
}

/// Removes dead code and redundant parameters, and merges blocks. Returns the CFG if it is still valid.
fn tidy(function: &mut Function, rounds: usize) -> Option<Cfg> {
    let cfg = Cfg::new(function);
    remove_dead_code_in(function, &cfg);
    let mut replacements = Replacements::default();
    for _ in 0..rounds {
        if !remove_redundant_params(function, &cfg, &mut replacements) {
            break;
        }
    }
    let has_changed = merge_blocks(function, &cfg, &mut replacements);
    replacements.apply(function);
    (!has_changed).then_some(cfg)
}

/// Removes each parameter whose arguments are all one value, or itself. Returns whether there was any.
fn remove_redundant_params(function: &mut Function, cfg: &Cfg, replacements: &mut Replacements) -> bool {
    let (mut any, mut removed) = (false, Vec::new());
    for &block in &cfg.order[1..] {
        removed.clear();
        for (index, &param) in function.blocks[block].params.iter().enumerate() {
            let args = cfg.incoming(block).map(|(pred, edge)| function.blocks[pred].term.edges[edge].args[index]);
            let mut others = args.map(|arg| replacements.resolve(arg)).filter(|&arg| arg != param);
            if let Some(only) = others.next().filter(|&first| others.all(|arg| arg == first)) {
                replacements.insert(param, only);
                removed.push(param);
            }
        }
        if !removed.is_empty() {
            any = true;
            removed.sort_unstable();
            retain_params(function, cfg, block, |param| removed.binary_search(&param).is_err());
        }
    }
    any
}

/// Turns branches to a trap into conditional traps, and merges each block with a successor that has no other
/// predecessor. Returns whether anything changed.
fn merge_blocks(function: &mut Function, cfg: &Cfg, replacements: &mut Replacements) -> bool {
    let (mut any, mut cold) = (false, Vec::new());
    for &block in &cfg.order {
        loop {
            any |= fold_branch_to_trap(function, block);
            let term = &function.blocks[block].term;
            let (Exit::Jump, [edge]) = (&term.exit, &term.edges[..]) else { break };
            if cfg.preds(edge.to).len() != 1 {
                break;
            }
            let edge = edge.clone();
            // A block that always goes on to cold code is cold itself.
            cold.extend(edge.weight.is_cold().then_some(block));
            let next = std::mem::take(&mut function.blocks[edge.to]);
            next.params.iter().zip(edge.args).for_each(|(&param, arg)| replacements.insert(param, arg));
            let data = &mut function.blocks[block];
            data.insts.extend(next.insts);
            data.term = next.term;
            any = true;
        }
    }
    function.make_cold(cold);
    any
}

fn fold_branch_to_trap(function: &mut Function, block: Block) -> bool {
    let term = &function.blocks[block].term;
    let trap_at = |(index, edge): (usize, &Edge)| match &function.blocks[edge.to] {
        target if !target.insts.is_empty() => None,
        target => {
            if let Exit::Trap(trap) = target.term.exit {
                Some((index, trap))
            } else {
                None
            }
        }
    };
    let (Exit::Branch, Some((index, trap))) = (&term.exit, term.edges.iter().take(2).enumerate().find_map(trap_at))
    else {
        return false;
    };
    let (mut condition, onward) = (term.args[0], term.edges[1 - index].clone());
    let origin = function.blocks[term.edges[index].to].term.origin;
    if index == 1 {
        // No simplification may follow, and the isolation check learns nothing from a flag that is tested again.
        let (op, a, b) = match (function.op(condition), function.args(condition)) {
            (op, &[a, b]) if op.is_int_comparison() => negated(op, a, b),
            _ => (Op::Eq, condition, function.constant(Type::I32, 0)),
        };
        condition = function.append(block, op, Type::I32, &[a, b]);
    }
    let check = function.append(block, Op::TrapIf(trap), Type::Void, &[condition]);
    function.values[check].origin = origin;
    function.blocks[block].term = Terminator::jump(onward);
    true
}

/// Jump threading: redirects each edge past its target if the edge decides the target's successor. Returns whether
/// anything changed.
fn thread_jumps(function: &mut Function, cfg: &Cfg) -> bool {
    let uses = use_counts(function);
    let mut threadable: SecondaryMap<Block, bool> = SecondaryMap::new();
    let mut any = false;
    for &block in cfg.order.iter().rev() {
        // Threading past a loop's header would give the loop a second entry.
        let is_header = cfg.preds(block).iter().any(|&pred| cfg.position(pred) >= cfg.position(block));
        // This must precede the redirection below, which makes `uses` stale for this block's edges.
        threadable[block] = !is_header && is_threadable(function, block, &uses);
        for index in 0..function.blocks[block].term.edges.len() {
            let edge = &function.blocks[block].term.edges[index];
            // A cold edge would lose its weight.
            if let Some(onward) =
                (threadable[edge.to] && !edge.weight.is_cold()).then(|| threaded_edge(function, edge)).flatten()
            {
                function.blocks[block].term.edges[index] = onward;
                any = true;
            }
        }
    }
    any
}

/// Whether a block computes at most its branch condition, and no other block uses its values.
fn is_threadable(function: &Function, block: Block, uses: &SecondaryMap<Value, u32>) -> bool {
    let data = &function.blocks[block];
    if data.insts.len() > 1
        || data.params.len() > 32
        || !matches!(data.term.exit, Exit::Jump | Exit::Branch)
        || data.term.edges.iter().any(|edge| edge.args.len() > MAX_THREADED_ARGS)
    {
        return false;
    }
    let is_condition =
        |&inst: &Value| function.op(inst).is_int_comparison() && data.term.args[..] == [inst] && uses[inst] == 1;
    let own_uses = || data.insts.iter().flat_map(|&inst| function.args(inst)).copied().chain(data.term.uses());
    data.insts.iter().all(is_condition)
        && data.params.iter().all(|&param| own_uses().filter(|&used| used == param).count() == uses[param] as usize)
}

fn threaded_edge(function: &Function, edge: &Edge) -> Option<Edge> {
    let target = &function.blocks[edge.to];
    let passed =
        |value: Value| target.params.iter().position(|&param| param == value).map_or(value, |index| edge.args[index]);
    let constant = |value: Value| function.as_constant(passed(value));
    let taken = match (&target.term.args[..], &target.insts[..]) {
        ([], _) => 0,
        (&[condition], []) => usize::from(constant(condition)? == 0),
        (_, insts) => {
            let (op, args) = (function.op(insts[0]), function.args(insts[0]));
            usize::from(op.evaluate(Type::I32, function.ty(args[0]), &[constant(args[0])?, constant(args[1])?])? == 0)
        }
    };
    let onward = &target.term.edges[taken];
    // A count has meaning only beside those of the edges that leave the same block.
    let weight = if onward.weight.is_cold() { onward.weight } else { edge.weight };
    Some(Edge { to: onward.to, args: onward.args.iter().map(|&arg| passed(arg)).collect(), weight })
}
