//! Drops a function's garbage, which otherwise spreads out every table that is indexed by its values or blocks.

use cranelift_entity::{EntityRef, PrimaryMap};

use crate::{Block, Cfg, Function, Value};

/// Room for so many items, and for the few that the next passes add, which would otherwise double it.
fn with_room<K: EntityRef, V>(items: usize) -> PrimaryMap<K, V> {
    PrimaryMap::with_capacity(items + items / 8)
}

/// The new number of each item that is kept. Their order stays, so no pass can tell the difference.
fn renumber<K: EntityRef, V>(items: &mut PrimaryMap<K, V>, is_kept: &[bool]) -> Vec<K> {
    let mut kept = with_room(is_kept.iter().filter(|&&is_kept| is_kept).count());
    let mut numbers = vec![K::new(0); is_kept.len()];
    for (old, item) in std::mem::take(items) {
        if is_kept[old.index()] {
            numbers[old.index()] = kept.push(item);
        }
    }
    *items = kept;
    numbers
}

/// Moves the items, since an allocator may keep the whole of an allocation that is told to shrink.
fn shrink<K: EntityRef, V>(items: &mut PrimaryMap<K, V>) {
    let mut moved = Vec::from(with_room::<K, V>(items.len()));
    moved.append(&mut std::mem::take(items).into());
    *items = moved.into();
}

impl Function {
    /// Gives back the room that growing has left unused.
    pub fn shrink(&mut self) {
        shrink(&mut self.values);
        shrink(&mut self.blocks);
    }

    /// Gives new numbers to the values and blocks that are in use, and forgets the rest.
    pub fn compact(&mut self) {
        let cfg = Cfg::new(self);
        let reached: Vec<bool> = self.blocks.keys().map(|block| cfg.reaches(block)).collect();
        let blocks: Vec<Block> = renumber(&mut self.blocks, &reached);
        let mut used = vec![false; self.values.len()];
        for data in self.blocks.values() {
            for &value in data.params.iter().chain(&data.insts) {
                used[value.index()] = true;
                self.args(value).iter().for_each(|arg| used[arg.index()] = true);
            }
            data.term.uses().for_each(|value| used[value.index()] = true);
        }
        let values: Vec<Value> = renumber(&mut self.values, &used);
        let rename = |value: &mut Value| *value = values[value.index()];
        self.values.values_mut().flat_map(|inst| &mut inst.args).for_each(rename);
        for data in self.blocks.values_mut() {
            data.params.iter_mut().chain(&mut data.insts).for_each(rename);
            data.term.uses_mut().for_each(rename);
            data.term.edges.iter_mut().for_each(|edge| edge.to = blocks[edge.to.index()]);
        }
        self.floating.retain(|_, value| used[value.index()]);
        self.floating.values_mut().for_each(rename);
    }
}
