//! Pins the exnrefs that are live across a call, so that a collection beneath the call keeps their slots.
//!
//! It works on finished SSA, where an exnref is live only from where it was made to where it is last used. So the path on
//! which nothing has been caught has no pin, and a local that is never read again holds no slot.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Function, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::emit::Emitter;
use crate::plan::Helper;
use crate::plan::exceptions::ExnrefHelper;
use crate::{Error, limits};

/// Counts the work of one function, which could otherwise come to its exnrefs times its size.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, steps: usize) -> Result<(), Error> {
        let refusal = || Error::past_limit("exnrefs that are live through blocks and calls", limits::LIVE_EXNREFS);
        self.0 = self.0.checked_sub(steps).ok_or_else(refusal)?;
        Ok(())
    }
}

/// `sources` are the function's exnrefs, but for the parameters of blocks and the choices that copy others.
pub fn pin_across_calls(emit: &mut Emitter, sources: &[Value]) -> Result<(), Error> {
    let Some(store) = emit.plan.exnref_store().filter(|_| !sources.is_empty()) else { return Ok(()) };
    let (cfg, mut budget) = (Cfg::new(emit.function), Budget(limits::LIVE_EXNREFS));
    let exnrefs = with_copies(emit.function, &cfg, sources);
    // A local that SSA construction has left in the frame cannot be followed.
    let function = &*emit.function;
    let is_kept_in_frame = |&inst: &Value| matches!((function.op(inst), function.args(inst)), (Op::Store(_), &[to, value]) if function.op(to) == Op::Frame && exnrefs.contains(&value));
    if cfg.order.iter().flat_map(|&block| &function.blocks[block].insts).any(is_kept_in_frame) {
        return Err(Error::TooLarge {
            message: "too many exnref locals that are live through its branches".to_owned(),
        });
    }
    let live_out = live_out(emit.function, &cfg, &exnrefs, &mut budget)?;
    let reload = Op::Call(emit.plan.helpers[&Helper::Exnref(ExnrefHelper::Reload)]);
    for &block in &cfg.order {
        let mut pins = live_across_calls(emit.function, block, &exnrefs, &live_out[block], reload, &mut budget)?;
        if pins.is_empty() {
            continue;
        }
        emit.block = block;
        let mut insts = std::mem::take(&mut emit.function.blocks[block].insts).into_iter().peekable();
        while let Some(inst) = insts.next() {
            let Some((_, live)) = pins.pop_if(|(call, _)| *call == inst) else {
                emit.function.blocks[block].insts.push(inst);
                continue;
            };
            emit.function.origin = emit.function.values[inst].origin;
            let before = emit.load_field(Type::I32, store.pins);
            live.into_iter().for_each(|exnref| _ = emit.call_exnref_helper(ExnrefHelper::Pin, &[exnref]));
            emit.function.blocks[block].insts.push(inst);
            while let Some(result) = insts.next_if(|&next| matches!(emit.function.op(next), Op::Result(_))) {
                emit.function.blocks[block].insts.push(result);
            }
            emit.store_field(store.pins, before);
        }
    }
    emit.function.origin = planish_ir::Origin::NONE;
    Ok(())
}

/// The sources, and whatever may be a copy of one. A constant is null, and is left out.
fn with_copies(function: &Function, cfg: &Cfg, sources: &[Value]) -> FxHashSet<Value> {
    let mut copies: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for data in cfg.order.iter().map(|&block| &function.blocks[block]) {
        let choices = data.insts.iter().filter(|&&inst| function.op(inst) == Op::Select);
        let chosen = choices.flat_map(|choice| function.args(*choice)[1..].iter().map(move |arg| (arg, choice)));
        let passed = data.term.edges.iter().flat_map(|edge| edge.args.iter().zip(&function.blocks[edge.to].params));
        chosen.chain(passed).for_each(|(&from, &to)| copies.entry(from).or_default().push(to));
    }
    let mut exnrefs = FxHashSet::default();
    let mut pending = Vec::from_iter(sources.iter().copied().filter(|&it| function.as_constant(it).is_none()));
    while let Some(value) = pending.pop() {
        if exnrefs.insert(value) {
            pending.extend(copies.remove(&value).into_iter().flatten());
        }
    }
    exnrefs
}

/// For each block, the exnrefs that a later block uses. Each is followed back from its uses to its definition.
fn live_out(
    function: &Function,
    cfg: &Cfg,
    exnrefs: &FxHashSet<Value>,
    budget: &mut Budget,
) -> Result<SecondaryMap<Block, Vec<Value>>, Error> {
    let (mut homes, mut pending) = (FxHashMap::default(), Vec::new());
    for &block in &cfg.order {
        let data = &function.blocks[block];
        homes.extend(data.params.iter().chain(&data.insts).filter(|it| exnrefs.contains(it)).map(|&it| (it, block)));
        let used = data.insts.iter().flat_map(|&inst| function.args(inst)).copied().chain(data.term.uses());
        pending.extend(used.filter(|it| exnrefs.contains(it)).map(|it| (it, block)));
    }
    let (mut live_in, mut live_out) = (FxHashSet::default(), SecondaryMap::<Block, Vec<Value>>::new());
    while let Some((value, block)) = pending.pop() {
        if homes[&value] != block && live_in.insert((value, block)) {
            budget.spend(cfg.preds(block).len())?;
            for &pred in cfg.preds(block) {
                live_out[pred].push(value);
                pending.push((value, pred));
            }
        }
    }
    Ok(live_out)
}

/// The block's calls that have exnrefs live across them, last first, each with those. The call `reload` cannot collect.
fn live_across_calls(
    function: &Function,
    block: Block,
    exnrefs: &FxHashSet<Value>,
    live_out: &[Value],
    reload: Op,
    budget: &mut Budget,
) -> Result<Vec<(Value, Vec<Value>)>, Error> {
    let data = &function.blocks[block];
    let mut live = std::collections::BTreeSet::from_iter(live_out.iter().copied());
    live.extend(data.term.uses().filter(|it| exnrefs.contains(it)));
    let mut calls = Vec::new();
    for &inst in data.insts.iter().rev() {
        live.remove(&inst);
        if function.op(inst).is_call() && function.op(inst) != reload && !live.is_empty() {
            budget.spend(live.len())?;
            calls.push((inst, Vec::from_iter(live.iter().copied())));
        }
        live.extend(function.args(inst).iter().filter(|it| exnrefs.contains(it)));
    }
    Ok(calls)
}
