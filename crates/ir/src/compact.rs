//! Drops a function's garbage, which otherwise spreads out every table that is indexed by its values or blocks, and
//! puts the rest in the order in which passes walk it. A function too large for the cache is then read as a stream.

use std::mem::take;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};

use crate::{Block, BlockData, Cfg, Function, Inst, Value};

/// Room for so many items, and for the few that the next passes add, which would otherwise double it.
fn with_room<K: EntityRef, V>(items: usize) -> PrimaryMap<K, V> {
    PrimaryMap::with_capacity(items + items / 8)
}

/// Moves the items, since an allocator may keep the whole of an allocation that is told to shrink.
fn shrink<K: EntityRef, V>(items: &mut PrimaryMap<K, V>) {
    let mut moved = Vec::from(with_room::<K, V>(items.len()));
    moved.append(&mut take(items).into());
    *items = moved.into();
}

impl Function {
    /// Gives back the room that growing has left unused.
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

    /// A definition comes before its uses, so what has no number yet is floating.
    #[inline]
    fn rename(&mut self, value: &mut Value) {
        let number = &mut self.numbers[value.index()];
        *value = number.expand().unwrap_or_else(|| self.new.push(self.old[*value].clone()));
        *number = (*value).into();
    }
}
