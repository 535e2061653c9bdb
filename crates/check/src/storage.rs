//! The storage that a check is lent. It is all that grows with the code: the checker's own stack has one bound.

use crate::joins::Join;
use crate::proof::{Bound, Claim, Inference, Memo};
use crate::walk::Pending;
use crate::{Condition, Content, Entry, Integer, Term};

macro_rules! stores {
    ($($(#[$doc:meta])* $store:ident $field:ident: $item:ty,)*) => {
        /// The parts of a [`Workspace`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Store {
            $($store,)*
        }

        #[derive(Default)]
        pub struct Workspace<'w, W> {
            $($(#[$doc])* pub $field: &'w mut [$item],)*
        }

        impl<W> Workspace<'_, W> {
            pub(crate) fn lend(&mut self) -> Workspace<'_, W> {
                Workspace { $($field: self.$field,)* }
            }
        }

        impl Store {
            pub const COUNT: usize = [$(Store::$store,)*].len();

            /// The bytes of an item of each. No item holds a pointer, so they are the same on a host as on a device.
            pub const fn item_bytes<W: Integer>() -> [u8; Store::COUNT] {
                [$(size_of::<$item>() as u8,)*]
            }
        }
    };
}

stores! {
    /// These three are [`crate::Terms`]'s.
    Symbols symbols: Entry<W>,
    Sums sums: Term<W>,
    Conditions conditions: Condition<W>,
    /// These two are [`crate::Locations`]'s.
    Pages pages: Content<W>,
    Lists lists: u32,
    Scratch scratch: Content<W>,
    /// These two are the walk's, and the rest are for replaying proofs.
    Joins joins: Join,
    Pending pending: Pending<W>,
    Claims claims: Claim<W>,
    Memos memos: Memo<W>,
    Goals goals: Term<W>,
    Inferences inferences: Inference<W>,
    Bounds bounds: Bound<W>,
}

/// How many items each [`Store`] needs.
pub type Needs = [u32; Store::COUNT];
