//! Plans the tail calls that may go to another instance. [`crate::fixed::Routine::Trampoline`] makes those, one after another.
//!
//! A trampoline that enters an instance *offers* to make its next tail call. The offer holds for the function that was entered,
//! and for those that it goes on to by tail calls. Such a function leaves its call in the instance's mailbox, and returns. Any
//! other starts a trampoline of its own, so it keeps one frame for the whole chain.

use std::collections::BTreeSet;

use super::constant_table::ConstantTables;
use crate::module::{Module, TypeId};
use crate::uses::Use;
use crate::{Config, Slots};

/// A trampoline has room for so many bytes of slots, even if its own calls need fewer.
const LEAST_CAPACITY: u32 = 64;

pub struct ForeignTailCalls {
    pub types: BTreeSet<TypeId>,
    /// The bytes of the largest of their slots.
    pub slot_bytes: u32,
    /// By function, whether it can come to such a call by tail calls alone. Any other call of it must withhold the offer.
    pub heeds_offer: Vec<bool>,
}

/// The fields of an instance that makes such calls.
#[derive(Clone, Copy)]
pub struct TrampolineFields {
    /// An i32: the capacity of the trampoline whose offer holds for the running function, or 0.
    pub offer: i32,
    /// See [`super::descriptor::mailbox`].
    pub mailbox: i32,
    pub mailbox_bytes: u32,
    /// That of its own trampolines.
    pub capacity: u32,
}

impl ForeignTailCalls {
    pub fn find(module: &Module, config: &Config, tables: &ConstantTables, shares_funcrefs: bool) -> Option<Self> {
        let foreign = |&used: &Use| match used {
            Use::TailCallThrough { table, ty } if table.is_none_or(|table| !tables.contains_key(&table)) => Some(ty),
            _ => None,
        };
        let types = BTreeSet::from_iter(module.uses.iter().filter(|_| shares_funcrefs).filter_map(foreign));
        let slot_bytes = types.iter().map(|&ty| Slots::new(module.ty(ty), config.target.word.bytes()).bytes).max()?;

        let (mut callers, mut pending) = (vec![Vec::new(); module.functions.len()], Vec::new());
        for (caller, &used) in module.code.iter().flat_map(|code| code.uses.iter().map(|used| (code.index, used))) {
            match used {
                Use::TailCallOf(callee) => callers[callee as usize].push(caller),
                Use::TailCallThrough { .. } => pending.push(caller),
                _ => {}
            }
        }
        let mut heeds_offer = vec![false; module.functions.len()];
        while let Some(function) = pending.pop() {
            if !std::mem::replace(&mut heeds_offer[function as usize], true) {
                pending.extend(&callers[function as usize]);
            }
        }
        Some(ForeignTailCalls { types, slot_bytes, heeds_offer })
    }

    pub fn capacity(&self) -> u32 {
        self.slot_bytes.max(LEAST_CAPACITY)
    }
}
