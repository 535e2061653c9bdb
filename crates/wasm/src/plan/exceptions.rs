//! Where an instance keeps its exceptions.
//!
//! The one that is being thrown is *pending*, in fields. A handler that wants a reference to it copies it to a slot of the
//! *store*, and the exnref is 1 more than that slot's index. `runtime/exnrefs.rs` says how slots are reclaimed.

use std::ops::Range;

use planish_ir::Type;

use super::descriptor::channel;
use super::layout::TableHome;
use super::{Helper, Plan};
use crate::uses::Use;

#[derive(Clone, Copy)]
pub struct ExceptionFields {
    /// A `planish_exception`, with room for the values of any of the module's tags.
    pub pending: i32,
    /// The bytes of values that an exception may have here.
    pub value_bytes: u32,
    /// Whether the instance has the words of a [`channel`].
    pub has_channel: bool,
    /// An i32, if functions put back the guest's stack pointer as they unwind: its value at the throw.
    pub thrown_stack: Option<i32>,
    pub funcrefs: Option<PayloadFuncrefs>,
    /// Present if the module can make an exnref.
    pub store: Option<Store>,
}

/// The isolation check follows shared funcrefs, so those among an exception's values are also kept in a table of their own.
/// Its first row is the pending exception's, and an exnref is the number of its own.
#[derive(Clone, Copy)]
pub struct PayloadFuncrefs {
    /// An index of [`super::layout::InstanceLayout::tables`], past the module's own.
    pub table: u32,
    /// A power of two.
    pub row: u32,
}

#[derive(Clone, Copy)]
pub struct Store {
    pub capacity: u32,
    /// An i32: the first slot that has not been tried since the last collection.
    pub cursor: i32,
    /// An i32: how many slots are pinned.
    pub pins: i32,
    /// An i32, if the module can be re-entered: how many were pinned when it last called out.
    pub outer_pins: Option<i32>,
    /// Arrays of i32s: the pinned slots in order, each slot's position among those, and whether it survived the last
    /// collection.
    pub pinned: i32,
    pub positions: i32,
    pub survivors: i32,
    /// An array of words.
    pub tags: i32,
    /// An array whose elements have [`ExceptionFields::stride`] bytes.
    pub values: i32,
}

impl ExceptionFields {
    pub fn stride(self) -> u32 {
        self.value_bytes.next_power_of_two()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExnrefHelper {
    /// `() -> exnref`: copies the pending exception to a free slot.
    Capture,
    /// `(exnref)`: makes its exception the pending one, or traps if it is null.
    Reload,
    /// `(exnref)`: keeps its slot from being reclaimed, until [`Store::pins`] is set back.
    Pin,
    /// `() -> i32`: finds the slots that are in use, and gives the first of the others, or else the capacity.
    Collect,
}

impl ExnrefHelper {
    /// Its name, its parameters and its results.
    pub fn declare(self, word: Type) -> (String, Vec<Type>, Vec<Type>) {
        let (verb, params, results) = match self {
            ExnrefHelper::Capture => ("capture", vec![], vec![word]),
            ExnrefHelper::Reload => ("reload", vec![word], vec![]),
            ExnrefHelper::Pin => ("pin", vec![word], vec![]),
            ExnrefHelper::Collect => ("collect", vec![], vec![Type::I32]),
        };
        (format!("exnref.{verb}"), params, results)
    }
}

impl Plan<'_> {
    pub fn exnref_store(&self) -> Option<Store> {
        self.layout.exceptions?.store
    }

    /// Where the words of the [`channel`] lie, counted from the instance's start.
    pub fn channel(&self) -> Option<Range<u32>> {
        let [start, end] =
            [channel::ADDRESS, channel::END].map(|it| it.offset(self.config.target.word).cast_unsigned());
        self.layout.exceptions?.has_channel.then_some(start..end)
    }

    /// The field that points to the elements of [`PayloadFuncrefs::table`], where they lie, and their count.
    pub fn payload_funcrefs_home(&self) -> Option<(i32, i32, u32)> {
        match self.layout.tables[self.layout.exceptions?.funcrefs?.table as usize] {
            TableHome::Own { elements, room, pointer } => Some((pointer?, elements, room.capacity as u32)),
            TableHome::Constant | TableHome::Imported => None,
        }
    }

    pub(super) fn exnref_helpers(&self) -> impl Iterator<Item = Helper> + use<> {
        use ExnrefHelper::{Capture, Collect, Pin, Reload};
        let captures = self.module.uses.contains(&Use::Capture);
        [Capture, Reload, Pin, Collect].into_iter().filter(move |_| captures).map(Helper::Exnref)
    }
}
