//! Takes the first address off each guest pointer only once.
//!
//! The front end takes it off each address, together with the access's offset. The analyses are best served by such flat
//! sums, but the machine needs two instructions for each. Here the sums of one pointer come to share its *distance* from the
//! first address, and each adds only its small offset to that.

use planish_ir::{Block, Builder, Cfg, Dominators, Function, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::alias::split_last_constant;
use crate::edit::Replacements;
use crate::{Context, Level};

/// How many of a pointer's distances are looked at for one that dominates.
const MAX_CANDIDATES: usize = 8;

/// How many additions of constants are looked through.
const MAX_CHAIN: usize = 4;

/// A pointer less the first address.
#[derive(Clone, Copy)]
struct Distance {
    value: Value,
    home: Block,
}

pub fn rebase(function: &mut Function, context: &Context) {
    let (first @ 1.., Some(offsets)) = (context.runtime.memories.first_address, &context.target.memory.short_offsets)
    else {
        return;
    };
    let split = |function: &Function, sum: Value| {
        let (Op::Add, Type::I32) = (function.op(sum), function.ty(sum)) else { return None };
        let step = |&(pointer, total): &(Value, u32)| match split_last_constant(function, pointer) {
            (Some(inner), constant) if inner != pointer => Some((inner, total.wrapping_add(constant as u32))),
            _ => None,
        };
        let is_address = |&(pointer, total): &(Value, u32)| {
            offsets.contains(&(total.wrapping_add(first) as i32))
                && !offsets.contains(&(total as i32))
                && !function.op(pointer).is_floating()
        };
        let (pointer, total) =
            std::iter::successors(step(&(sum, 0)), step).take(MAX_CHAIN).filter(is_address).last()?;
        Some((pointer, total.wrapping_add(first) as i32))
    };
    let cfg = Cfg::new(function);
    let (mut splits, mut only_offsets) = (FxHashMap::default(), FxHashMap::<Value, Option<i32>>::default());
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        if let Some((pointer, offset)) = split(function, inst) {
            splits.insert(inst, (pointer, offset));
            let only = only_offsets.entry(pointer).or_insert(Some(offset));
            *only = only.filter(|&only| only == offset);
        }
    }
    let (dominators, mut replacements) = (Dominators::new(&cfg), Replacements::default());
    let mut distances: FxHashMap<Value, SmallVec<[Distance; 2]>> = FxHashMap::default();
    let is_free = context.target.tuning.pins_first_address;
    let mut rebased: FxHashMap<Value, (Value, i32)> = FxHashMap::default();
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            if let Some((pointer, offset)) =
                splits.get(&inst).copied().filter(|it| is_free || only_offsets[&it.0].is_none())
            {
                let known = distances.entry(pointer).or_default();
                let found = known.iter().rev().take(MAX_CANDIDATES).find(|it| dominators.dominates(it.home, block));
                let distance = found.map(|it| it.value).unwrap_or_else(|| {
                    let value =
                        Builder::new(function, block).binary_with(Op::Add, pointer, first.wrapping_neg().into());
                    known.push(Distance { value, home: block });
                    value
                });
                let constant = function.constant(Type::I32, (offset as u32).into());
                function.values[inst].args = [distance, constant][..].into();
                rebased.insert(inst, (distance, offset));
                if offset == 0 {
                    replacements.insert(inst, distance);
                }
            }
            function.blocks[block].insts.push(inst);
        }
    }
    if context.level == Level::Speed {
        share_native_pointers(function, &cfg, &dominators, &rebased);
    }
    replacements.apply(function);
}

/// A check can test the distance itself, so the sum is not needed if the access takes the offset.
fn share_native_pointers(
    function: &mut Function,
    cfg: &Cfg,
    dominators: &Dominators,
    rebased: &FxHashMap<Value, (Value, i32)>,
) {
    let mut pointers: FxHashMap<Value, SmallVec<[(Value, Block); 2]>> = FxHashMap::default();
    let context = function.floating(Op::Context, Type::I32);
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            if let Op::Load(access) | Op::Store(access) = function.op(inst)
                && let (Op::Add, &[a, b]) = (function.op(function.args(inst)[0]), function.args(function.args(inst)[0]))
                && let Some(address) = (a == context).then_some(b).or((b == context).then_some(a))
                && let Some(&(distance, offset)) = rebased.get(&address)
                && let known = pointers.entry(distance).or_default()
                && let found = known.iter().rev().take(MAX_CANDIDATES).find(|it| dominators.dominates(it.1, block))
                // A load with no offset can take the distance as an index.
                && (found.is_some() || offset != 0 || access.offset != 0 || function.ty(inst) == Type::Void)
            {
                let pointer = found.map(|it| it.0).unwrap_or_else(|| {
                    let pointer = Builder::new(function, block).binary(Op::Add, context, distance);
                    known.push((pointer, block));
                    pointer
                });
                let data = &mut function.values[inst];
                data.args[0] = pointer;
                if let Op::Load(moved) | Op::Store(moved) = &mut data.op {
                    moved.offset = access.offset.wrapping_add(offset);
                }
            }
            function.blocks[block].insts.push(inst);
        }
    }
}
