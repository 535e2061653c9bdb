//! Lets a look-up in the cache serve later blocks too, and takes those of a loop out of it.
//!
//! Only the sum of an address and its slot's word is kept. Each use still compares that with the highest hit, so a sum
//! that missed is harmless. One that hit is right until an extent moves, which only a call of the runtime or a write that
//! is not yet translated can cause. So no sum is kept past either. Where a rare path with one of those rejoins, or a loop
//! is entered, the sums that are needed further on are made anew.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Builder, Cfg, Function, Loops, Op, SparseMemory, Type, Value};
use rustc_hash::FxHashMap;

use super::{Key, is_sparse, translate};
use crate::edit::{Replacements, homes, split_edge};

/// A set of keys. A function reuses only so many, those that it looks up most.
type Keys = u128;
/// How many sums may be passed to a block. More would find no registers, and each rare path makes them all anew.
const MAX_LIVE: usize = 6;

#[derive(Default)]
pub struct LookUps {
    /// What each look-up is of, by its sum.
    pub sums: FxHashMap<Value, Key>,
    /// The last block of each cold copy, with the keys that may have missed. The copy has entered them in the cache.
    pub missed: Vec<(Block, Vec<Key>)>,
}

/// What a block does to the keys.
#[derive(Clone, Copy, Default)]
struct Effect {
    /// Looked up before anything in the block makes them stale.
    used: Keys,
    stale: Keys,
    /// Looked up after that.
    fresh: Keys,
}

struct Reuser<'a> {
    memory: &'a SparseMemory,
    keys: Vec<Key>,
    /// The bit of each look-up, by its sum.
    bits: FxHashMap<Value, Keys>,
    /// The keys of each base, which go stale where it gets a new value.
    of_base: FxHashMap<Value, Keys>,
    missed: SecondaryMap<Block, Keys>,
}

fn each(mut keys: Keys) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (keys != 0).then(|| keys.trailing_zeros() as usize);
        keys &= keys.wrapping_sub(1);
        lowest
    })
}

fn may_move_extents(op: Op) -> bool {
    op.is_call() || (is_sparse(op) && !matches!(op, Op::Load(_)))
}

pub fn reuse(function: &mut Function, memory: &SparseMemory, look_ups: &LookUps, rare: &SecondaryMap<Block, bool>) {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg);
    let reuser = Reuser::new(function, memory, look_ups, &cfg, &loops);
    let effects = SecondaryMap::from_iter(cfg.order.iter().map(|&block| (block, reuser.effect(function, block))));
    let invariant = reuser.invariant_keys(function, &loops, &effects, rare);

    // A key is at hand at the start of a block if it is at the end of each likely predecessor.
    let (mut at_start, mut at_end) = (SecondaryMap::<Block, Keys>::new(), SecondaryMap::with_default(Keys::MAX));
    until_settled(cfg.order.iter(), |block| {
        let preds = cfg.preds(block);
        let is_likely = |&pred: &Block| !rare[pred] && cfg.position(pred) < cfg.position(block);
        let ignores_rare = preds.iter().any(is_likely);
        let counted = preds.iter().filter(|&&pred| !(ignores_rare && rare[pred]));
        at_start[block] = counted.map(|&pred| at_end[pred]).reduce(|a, b| a & b).unwrap_or(0) | invariant[block];
        let Effect { stale, fresh, .. } = effects[block];
        let new = at_start[block] & !stale | fresh;
        std::mem::replace(&mut at_end[block], new) != new
    });
    let mut live = SecondaryMap::<Block, Keys>::new();
    until_settled(cfg.order.iter().rev(), |block| {
        let after = function.blocks[block].term.edges.iter().fold(0, |keys, edge| keys | live[edge.to]);
        let Effect { used, stale, fresh } = effects[block];
        let new = at_start[block] & (used | after & !stale & !fresh);
        std::mem::replace(&mut live[block], new) != new
    });
    live.values_mut().for_each(|keys| *keys = each(*keys).take(MAX_LIVE).fold(0, |kept, index| kept | 1 << index));
    reuser.rename(function, &cfg, &live);
}

/// Visits the blocks until `visit` reports no change.
fn until_settled<'a>(blocks: impl Iterator<Item = &'a Block> + Clone, mut visit: impl FnMut(Block) -> bool) {
    while blocks.clone().fold(false, |has_changed, &block| visit(block) | has_changed) {}
}

impl<'a> Reuser<'a> {
    fn new(function: &Function, memory: &'a SparseMemory, look_ups: &LookUps, cfg: &Cfg, loops: &Loops) -> Reuser<'a> {
        let mut weights: FxHashMap<Key, u64> = FxHashMap::default();
        for &block in &cfg.order {
            for key in function.blocks[block].insts.iter().filter_map(|inst| look_ups.sums.get(inst)) {
                *weights.entry(*key).or_default() += 1 + u64::from(loops.depth(block));
            }
        }
        let mut keys = Vec::from_iter(weights.keys().copied().filter(|key| weights[key] > 1));
        keys.sort_by_key(|key| (std::cmp::Reverse(weights[key]), *key));
        keys.truncate(Keys::BITS as usize);
        let bit: FxHashMap<Key, Keys> = (0..).zip(&keys).map(|(index, &key)| (key, 1 << index)).collect();
        let mut of_base: FxHashMap<Value, Keys> = FxHashMap::default();
        for (base, bit) in bit.iter().filter_map(|(key, &bit)| Some((key.base?, bit))) {
            *of_base.entry(base).or_default() |= bit;
        }
        let set = |keys: &[Key]| keys.iter().filter_map(|key| bit.get(key)).fold(0, |set, bit| set | bit);
        let missed = look_ups.missed.iter().map(|(block, keys)| (*block, set(keys))).collect();
        let bits = look_ups.sums.iter().filter_map(|(&sum, key)| Some((sum, *bit.get(key)?))).collect();
        Reuser { memory, keys, bits, of_base, missed }
    }

    fn stale_after(&self, function: &Function, value: Value) -> Keys {
        if may_move_extents(function.op(value)) { Keys::MAX } else { self.of_base.get(&value).copied().unwrap_or(0) }
    }

    fn effect(&self, function: &Function, block: Block) -> Effect {
        let mut effect = Effect { stale: self.missed[block], ..Effect::default() };
        for &value in function.blocks[block].params.iter().chain(&function.blocks[block].insts) {
            let (stale, bit) = (self.stale_after(function, value), self.bits.get(&value).copied().unwrap_or(0));
            effect.used |= bit & !effect.stale;
            effect.stale |= stale;
            effect.fresh = effect.fresh & !stale | bit;
        }
        effect
    }

    /// For the header of each innermost loop, the keys that it looks up and that only its rare paths make stale.
    fn invariant_keys(
        &self,
        function: &Function,
        loops: &Loops,
        effects: &SecondaryMap<Block, Effect>,
        rare: &SecondaryMap<Block, bool>,
    ) -> SecondaryMap<Block, Keys> {
        let homes = homes(function);
        let inner = loops.all.iter().filter(|(_, found)| found.children.is_empty());
        let keys = inner.map(|(id, found)| {
            let likely = found.own_blocks.iter().filter(|&&block| !rare[block]).map(|&block| effects[block]);
            let (used, stale) = likely.fold((0, 0), |(used, stale), it| (used | it.used, stale | it.stale));
            let is_outside = |base| homes[base].is_none_or(|home| !loops.contains(id, home));
            let kept = each(used & !stale).filter(|&index| self.keys[index].base.is_none_or(is_outside));
            (found.header, kept.fold(0, |keys, index| keys | 1 << index))
        });
        keys.collect()
    }

    /// Passes the sums of the `live` keys to each block.
    fn rename(&self, function: &mut Function, cfg: &Cfg, live: &SecondaryMap<Block, Keys>) {
        let mut sums: SecondaryMap<Block, FxHashMap<usize, Value>> = SecondaryMap::new();
        let mut replacements = Replacements::default();
        for &block in &cfg.order {
            let mut known: FxHashMap<usize, Value> = match cfg.preds(block) {
                &[pred] => each(live[block]).filter_map(|index| Some((index, *sums[pred].get(&index)?))).collect(),
                _ => each(live[block]).map(|index| (index, function.add_param(block, Type::I32))).collect(),
            };
            known.retain(|index, _| self.missed[block] >> index & 1 == 0);
            for &inst in &function.blocks[block].insts {
                let stale = self.stale_after(function, inst);
                if stale != 0 {
                    known.retain(|index, _| stale >> index & 1 == 0);
                }
                let Some(bit) = self.bits.get(&inst) else { continue };
                let sum = *known.entry(bit.trailing_zeros() as usize).or_insert(inst);
                if sum != inst {
                    replacements.insert(inst, sum);
                }
            }
            sums[block] = known;
        }
        for &block in cfg.order.iter().filter(|&&block| live[block] != 0 && cfg.preds(block).len() > 1) {
            for (pred, index) in cfg.incoming(block) {
                self.pass_sums(function, pred, index, live[block], &sums[pred]);
            }
        }
        replacements.apply(function);
    }

    /// Adds the sums of the `keys` to an edge, and makes those that are not `known`.
    fn pass_sums(
        &self,
        function: &mut Function,
        from: Block,
        edge: usize,
        keys: Keys,
        known: &FxHashMap<usize, Value>,
    ) {
        let (mut from, mut edge) = (from, edge);
        if function.blocks[from].term.edges.len() > 1 && each(keys).any(|index| !known.contains_key(&index)) {
            let mut split = function.blocks[from].term.edges[edge].clone();
            split_edge(function, &mut split);
            let between = split.to;
            function.blocks[from].term.edges[edge] = split;
            (from, edge) = (between, 0);
        }
        for index in each(keys) {
            let anew = || translate(&mut Builder::new(function, from), self.memory, self.keys[index]);
            let sum = known.get(&index).copied().unwrap_or_else(anew);
            function.blocks[from].term.edges[edge].args.push(sum);
        }
    }
}
