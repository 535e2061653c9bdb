//! Removes a function's dead values and blocks, which would bloat every side table, and renumbers the rest in the order
//! in which passes visit them. Passes then read memory sequentially.

use std::mem::take;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};

use crate::{Block, BlockData, Cfg, Function, Inst, Value};

/// A map with some spare capacity, so that the few items which later passes add do not double the allocation.
fn with_room<K: EntityRef, V>(items: usize) -> PrimaryMap<K, V> {
    PrimaryMap::with_capacity(items + items / 8)
}

/// Moves the items to a new allocation, since an allocator may release nothing when asked to shrink in place.
fn shrink<K: EntityRef, V>(items: &mut PrimaryMap<K, V>) {
    let mut moved = Vec::from(with_room::<K, V>(items.len()));
    moved.append(&mut take(items).into());
    *items = moved.into();
}

impl Function {
    /// Frees unused capacity.
    pub fn shrink(&mut self) {
        shrink(&mut self.values);
        shrink(&mut self.blocks);
    }

    /// Numbers the values and blocks that are in use in reverse postorder, and forgets the rest.
    pub fn compact(&mut self) {
        let cfg = Cfg::new(self);
        let (mut old_values, mut old_blocks) = (take(&mut self.values), take(&mut self.blocks));
        let size = |data: &BlockData| data.params.len() + data.insts.len();
        let placed = old_blocks.iter().filter(|&(block, _)| cfg.reaches(block)).map(|(_, data)| size(data));
        self.values = with_room(placed.sum::<usize>() + self.floating.len());
        self.blocks = with_room(cfg.order.len());

        let mut numbers: Vec<PackedOption<Value>> = vec![None.into(); old_values.len()];
        for &block in &cfg.order {
            let mut data = take(&mut old_blocks[block]);
            let mut mover = Mover { old: &mut old_values, new: &mut self.values, numbers: &mut numbers };
            data.params.iter_mut().chain(&mut data.insts).for_each(|value| mover.define(value));
            data.term.uses_mut().for_each(|value| mover.rename(value));
            data.term.edges.iter_mut().for_each(|edge| edge.to = Block::from_u32(cfg.position(edge.to)));
            self.blocks.push(data);
        }
        self.floating.retain(|_, value| numbers[value.index()].map(|number| *value = number).is_some());
    }
}

struct Mover<'a> {
    old: &'a mut PrimaryMap<Value, Inst>,
    new: &'a mut PrimaryMap<Value, Inst>,
    numbers: &'a mut [PackedOption<Value>],
}

impl Mover<'_> {
    fn define(&mut self, value: &mut Value) {
        let mut args = take(&mut self.old[*value].args);
        args.iter_mut().for_each(|arg| self.rename(arg));
        let number = self.new.push(Inst { args, ..self.old[*value] });
        self.numbers[value.index()] = number.into();
        *value = number;
    }

    /// Definitions are visited before their uses, so a value with no number yet is floating.
    #[inline]
    fn rename(&mut self, value: &mut Value) {
        let number = &mut self.numbers[value.index()];
        *value = number.expand().unwrap_or_else(|| self.new.push(self.old[*value].clone()));
        *number = (*value).into();
    }
}
