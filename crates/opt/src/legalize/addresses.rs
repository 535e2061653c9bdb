//! Rewrites the pointers of accesses to suit addressing modes. Runs once no check depends on their form.
//!
//! Constants move into the access's offset. A constant too large for an offset is treated either as a field far into a
//! structure, whose neighbours share a pointer to its page, or as the start of an array, to which the index is added.

use std::ops::RangeInclusive;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Builder, Cfg, Dominators, Function, Op, Space, Type, Value};
use planish_target::TargetSpec;
use rustc_hash::FxHashMap;

use crate::alias::split_last_constant;
use crate::edit::use_counts;

struct Shaper {
    offsets: RangeInclusive<i32>,
    /// A mask of the bits of a constant that do not fit in an offset.
    page: i32,
    word: Type,
    dominators: Dominators,
    uses: SecondaryMap<Value, u32>,
    /// The native pointers of each guest address plus a page, with their blocks.
    pointers: FxHashMap<(Value, i32), Vec<(Value, Block)>>,
    /// For each guest address and page, the one offset that is accessed there, or none if there are several.
    only_offsets: FxHashMap<(Value, i32), Option<i32>>,
}

/// The guest address, if `pointer` is the context plus a guest address.
fn guest_address(function: &Function, pointer: Value) -> Option<Value> {
    match (function.op(pointer), function.args(pointer)) {
        (Op::Add, &[a, b]) if function.op(a) == Op::Context => Some(b),
        (Op::Add, &[a, b]) if function.op(b) == Op::Context => Some(a),
        _ => None,
    }
}

/// The pointer and the offset of an access that is not to a field.
fn accessed(function: &Function, inst: Value) -> Option<(Value, i32)> {
    let (Op::Load(access) | Op::Store(access)) = function.op(inst) else { return None };
    (access.space != Space::Field).then(|| (function.args(inst)[0], access.offset))
}

pub fn shape_addresses(function: &mut Function, target: &TargetSpec) {
    let Some(offsets) = target.memory.short_offsets.clone() else { return };
    let cfg = Cfg::new(function);
    let (pointers, only_offsets) = Default::default();
    let (dominators, uses) = (Dominators::new(&cfg), use_counts(function));
    let mut shaper =
        Shaper { page: !offsets.end(), offsets, word: target.word, dominators, uses, pointers, only_offsets };
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        if let Some((pointer, offset)) = accessed(function, inst)
            && let Some(address) = guest_address(function, pointer)
            && let (Some(base), total) = shaper.decompose(function, address, offset)
            && !shaper.offsets.contains(&total)
        {
            let only = shaper.only_offsets.entry((base, total & shaper.page)).or_insert(Some(total));
            *only = only.filter(|&only| only == total);
        }
    }
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            if let Some(address) = guest_address(function, inst) {
                shaper.pointers.entry((address, 0)).or_default().push((inst, block));
            }
            if let Some((pointer, offset)) = accessed(function, inst) {
                let (pointer, offset) = shaper.shape(&mut Builder::new(function, block), pointer, offset);
                if let Op::Load(access) | Op::Store(access) = &mut function.values[inst].op {
                    access.offset = offset;
                }
                function.values[inst].args[0] = pointer;
            }
            function.blocks[block].insts.push(inst);
        }
    }
}

impl Shaper {
    /// Moves a constant addend from the address to the offset, unless the sum has other uses.
    fn decompose(&self, function: &Function, address: Value, offset: i32) -> (Option<Value>, i32) {
        match split_last_constant(function, address) {
            (Some(_), _) if self.uses[address] > 1 => (Some(address), offset),
            (base, constant) => (base, offset.wrapping_add(constant as i32)),
        }
    }

    fn available_pointer(&self, address: Value, page: i32, block: Block) -> Option<Value> {
        let mut recent = self.pointers.get(&(address, page))?.iter().rev().take(8);
        recent.find(|&&(_, home)| self.dominators.dominates(home, block)).map(|&(pointer, _)| pointer)
    }

    fn pointer(&mut self, builder: &mut Builder, address: Value, page: i32) -> Value {
        self.available_pointer(address, page, builder.block).unwrap_or_else(|| {
            let [a, b] = match page {
                0 => [builder.function.floating(Op::Context, self.word), address],
                _ => [self.pointer(builder, address, 0), builder.constant(self.word, page as u64)],
            };
            let pointer = builder.binary(Op::Add, a, b);
            self.pointers.entry((address, page)).or_default().push((pointer, builder.block));
            pointer
        })
    }

    fn shape(&mut self, builder: &mut Builder, pointer: Value, offset: i32) -> (Value, i32) {
        let context = builder.function.floating(Op::Context, self.word);
        let Some(address) = guest_address(builder.function, pointer) else {
            return match self.decompose(builder.function, pointer, offset) {
                (Some(base), total) if self.offsets.contains(&total) => (base, total),
                _ => (pointer, offset),
            };
        };
        if let (Some(base), constant) = split_last_constant(builder.function, address)
            && self.offsets.contains(&offset.wrapping_add(constant as i32))
            && let Some(pointer) = self.available_pointer(base, 0, builder.block)
        {
            return (pointer, offset.wrapping_add(constant as i32));
        }
        match self.decompose(builder.function, address, offset) {
            (None, total) => (context, total),
            (Some(base), total) if self.offsets.contains(&total) => (self.pointer(builder, base, 0), total),
            (Some(base), total) if self.only_offsets.get(&(base, total & self.page)) == Some(&None) => {
                (self.pointer(builder, base, total & self.page), total & !self.page)
            }
            (Some(base), total) => {
                let anchor = builder.binary_with(Op::Add, context, total as u64);
                (builder.binary(Op::Add, anchor, base), 0)
            }
        }
    }
}
