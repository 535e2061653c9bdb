//! What the optimizer knows of a sparse memory, whose accesses it turns into look-ups and calls.

use crate::{DataId, FuncId};

/// A memory of which only the written parts have RAM. That RAM starts at the context, with a cache of translations.
///
/// An address plus the word in its slot of the cache is an offset in that RAM. If the offset is at most
/// [`SparseMemory::highest_hit`], then [`SparseMemory::TAIL`] bytes past the address's granule are in bounds too, and all
/// can be read and written there. That holds until the next call that may write to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SparseMemory {
    /// A power of two. Granule `n` has the slot `n % slots`.
    pub slots: u32,
    pub ram_bytes: u32,
    /// By [`SparseRoutine`].
    pub routines: [FuncId; SparseRoutine::ALL.len()],
    pub constants: Option<SparseConstants>,
}

/// Addresses that are likely to be read from flash, where they lie together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SparseConstants {
    pub start: u32,
    pub end: u32,
    /// What they hold at first lies in this data, from this offset on.
    pub flash: DataId,
    pub offset: u32,
    /// The offset of two fields, an address and a count. The word at each of so many addresses is as it was at first.
    pub window: i32,
}

impl SparseMemory {
    pub const GRANULE: u32 = 256;
    pub const TAIL: u32 = 256;

    pub fn routine(&self, routine: SparseRoutine) -> FuncId {
        self.routines[routine as usize]
    }

    /// It leaves room for a tail.
    pub fn highest_hit(ram_bytes: u32) -> u32 {
        SparseMemory::eight_bits_of(ram_bytes - SparseMemory::TAIL)
    }

    /// Rounds a number down to eight significant bits, so that a comparison takes it as an immediate.
    pub fn eight_bits_of(limit: u32) -> u32 {
        limit & (0xff00_0000 >> limit.leading_zeros())
    }
}

macro_rules! routines {
    ($($(#[$doc:meta])* $routine:ident $name:literal,)*) => {
        /// A private function of a sparse memory's runtime. None traps, and all their values are i32s.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum SparseRoutine {
            $($(#[$doc])* $routine,)*
        }

        impl SparseRoutine {
            pub const ALL: [SparseRoutine; [$($name),*].len()] = [$(SparseRoutine::$routine),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

routines! {
    /// `()`: makes the memory what it is at first.
    Init "init",
    /// `(address) -> value`, zero-extended. Unless a routine says otherwise, what it accesses must be in bounds.
    Load8 "load8",
    Load16 "load16",
    Load32 "load32",
    /// `(base, distance, value) -> written`: stores at the sum, which must end within the tail of the base's granule.
    /// This and all that give `written` give 0 if they find no RAM, and have then changed nothing.
    Store8 "store8",
    Store16 "store16",
    Store32 "store32",
    /// `(base, distance, low, high) -> written`
    Store64 "store64",
    /// `(address, four words) -> written`
    Store128 "store128",
    /// `(to, from, length) -> written`
    Copy "copy",
    /// `(to, byte, length) -> written`
    Fill "fill",
    /// `(address, length) -> offset`: gives the range RAM, or gives 0.
    Place "place",
    /// `(address, length) -> offset`, for any range: -1 unless all of it is in bounds and has RAM.
    Resident "resident",
    /// `(address, wanted) -> pointer, length`, for any address: native bytes that read as those of the guest, which are
    /// in bounds. There is at least one if the address is in bounds.
    View "view",
}
