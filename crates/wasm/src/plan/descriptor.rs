//! The layouts of the header's `planish_memory`, `planish_table` and `planish_global`, and of the record
//! behind a funcref. Separately compiled modules share these, so they never change.

use planish_ir::Type;

/// The position of a field, in pointer-sized words.
#[derive(Clone, Copy)]
pub struct WordIndex(u32);

impl WordIndex {
    pub fn offset(self, pointer: Type) -> i32 {
        (self.0 * pointer.bytes()) as i32
    }
}

pub mod memory {
    use super::WordIndex;
    use crate::{AddressType, MemoryType};

    pub const DATA: WordIndex = WordIndex(0);
    pub const SIZE: WordIndex = WordIndex(1);
    pub const CAPACITY: WordIndex = WordIndex(2);
    pub const PAGES: WordIndex = WordIndex(3);
    pub const MAXIMUM: WordIndex = WordIndex(4);
    /// 32 bits wide.
    pub const FLAGS: WordIndex = WordIndex(5);
    pub const END: WordIndex = WordIndex(6);

    /// `PLANISH_MEMORY_MAPPED`: the bytes past the size are zero, and cannot be accessed until `mprotect` allows it.
    pub const MAPPED: u32 = 1;
    /// `PLANISH_MEMORY_64`
    pub const WIDE: u32 = 2;
    /// `PLANISH_MEMORY_BYTE_PAGES`
    pub const BYTE_PAGES: u32 = 4;
    /// `PLANISH_MEMORY_CUT`: its lowest addresses have no bytes, so no other module can import it.
    pub const CUT: u32 = 8;
    /// `PLANISH_MEMORY_UNRESERVED`: it is mapped only up to its size, and grows in place by `mremap`.
    pub const UNRESERVED: u32 = 16;

    /// The flags that state a memory's type.
    pub fn flags(ty: MemoryType) -> u32 {
        let address = if ty.address == AddressType::I64 { WIDE } else { 0 };
        address | if ty.page_shift == 0 { BYTE_PAGES } else { 0 }
    }
}

/// The record of a memory that the fixed runtime has mapped: its [`memory`] descriptor, and then this private tail. Only
/// the runtime writes the tail, `DATA`, `SIZE`, `CAPACITY` and `FLAGS`. It never reads `PAGES` or `MAXIMUM`.
pub mod mapping {
    use super::WordIndex;

    /// A check word that is valid while the record owns a mapping.
    pub const SEAL: WordIndex = WordIndex(6);
    /// How far below `DATA` the mapping starts, so that the host's pages align with the guest's.
    pub const FIRST: WordIndex = WordIndex(7);
    /// The length of the whole mapping, unless that is `UNRESERVED`.
    pub const RESERVED: WordIndex = WordIndex(8);
    pub const END: WordIndex = WordIndex(9);

    /// The rest exists only for a guarded memory. A fault of the code in this range resumes at the stub.
    pub const CODE_START: WordIndex = WordIndex(9);
    pub const CODE_END: WordIndex = WordIndex(10);
    pub const STUB: WordIndex = WordIndex(11);
    /// The address of the word that receives the address of the faulting instruction, or 0.
    pub const TRAP_ADDRESS: WordIndex = WordIndex(12);
    pub const GUARDED_END: WordIndex = WordIndex(13);
}

/// What an instance remembers of the last thread that called it, in bytes. Any contents are safe.
pub mod thread {
    /// The thread's `pthread_t` and its i32 CPU clock id. A later thread may reuse the `pthread_t`, but not both.
    pub const HANDLE: i32 = 0;
    pub const CLOCK: i32 = 8;
    /// The lowest address of its stack, or 0 if that is unknown.
    pub const STACK_FLOOR: i32 = 16;
    pub const END: u32 = 24;
}

pub mod table {
    use super::WordIndex;
    use crate::{AddressType, TableType};

    pub const ELEMENTS: WordIndex = WordIndex(0);
    /// What `table.size` gives. It exceeds the capacity of a table that was given less than its minimum.
    pub const SIZE: WordIndex = WordIndex(1);
    pub const CAPACITY: WordIndex = WordIndex(2);
    pub const MAXIMUM: WordIndex = WordIndex(3);
    /// 32 bits wide.
    pub const TYPE: WordIndex = WordIndex(4);
    pub const END: WordIndex = WordIndex(5);

    /// `PLANISH_TABLE_64`
    const WIDE: u32 = 0x100;

    pub fn type_code(ty: TableType) -> u32 {
        ty.element.code() | super::refined::flags(ty.refinement) | if ty.address == AddressType::I64 { WIDE } else { 0 }
    }
}

/// In bytes. The value comes first.
pub mod global {
    pub const TYPE: i32 = 16;
    pub const IS_MUTABLE: i32 = 20;
    pub const END: i32 = 24;

    pub fn type_code(ty: crate::GlobalType) -> u32 {
        ty.value.code() | super::refined::flags(ty.refinement)
    }
}

/// What the type of a table or of a global says of a [`crate::Refinement`].
pub mod refined {
    use crate::{Heap, Refinement};

    /// `PLANISH_NON_NULL`
    pub const NON_NULL: u32 = 0x200;
    pub const BOTTOM: u32 = 0x400;
    /// The descriptor has a private tail, which holds a [`crate::plan::funcrefs::TypeTag`].
    pub const DEFINED: u32 = 0x800;
    /// The bytes from the descriptor's type to that tag, and the most by which it lengthens the descriptor.
    pub const TAG: i32 = 8;
    pub const TAIL_BYTES: i32 = 8;

    pub fn flags(Refinement { is_non_null, heap }: Refinement) -> u32 {
        let of_heap = match heap {
            Heap::Top => 0,
            Heap::Defined(_) => DEFINED,
            Heap::Bottom => BOTTOM,
        };
        of_heap | if is_non_null { NON_NULL } else { 0 }
    }
}

/// `planish_fuel`, in bytes.
pub mod fuel {
    pub const RESERVE: i32 = 0;
    pub const SLICE: i32 = 8;
    pub const STOP: i32 = 12;
    /// Holds `instance address ^ Interface::SEAL` from when the host sets the fuel until any of it is used.
    pub const SEAL: i32 = 16;
    pub const END: i32 = 24;

    /// This and the next two fields exist only in an instance that shares function references. During a call from
    /// another instance, this points to that call's [`loan`](super::loan). Otherwise it is 0.
    pub const LOAN: i32 = 24;
    /// The units that are left of the loan, beyond the slice.
    pub const ALLOWANCE: i32 = 32;
    /// The units that the instance has used on loans, modulo 2^64. It has paid for those from its own reserve too.
    pub const PREPAID: i32 = 40;
    pub const LINKED_END: i32 = 48;

    /// In an instance that shares function references, the word after the host's context pointer and its seal holds the
    /// address of the fuel, or 0 if none is counted. It is sealed, since older objects have other data there.
    pub const ADDRESS: super::WordIndex = super::SEALED_END;
    pub const ADDRESS_SEAL: super::WordIndex = super::WordIndex(3);
}

/// In an instance that uses exceptions and shares function references, the two words after [`fuel::ADDRESS_SEAL`] hold the
/// sealed address of the host's `planish_exception`. Only the fixed runtime reads them.
pub mod channel {
    use super::WordIndex;

    pub const ADDRESS: WordIndex = WordIndex(4);
    pub const SEAL: WordIndex = WordIndex(5);
    pub const END: WordIndex = WordIndex(6);
}

/// The record in the frame of [`crate::fixed::Routine::CallForeign`], if the caller counts fuel. In bytes.
pub mod loan {
    /// The lender's fuel.
    pub const LENDER: i32 = 0;
    /// The loan under which the lender itself is running, or 0.
    pub const OUTER: i32 = 8;
    pub const UNITS: i32 = 16;
    /// The lender's `PREPAID` before the call.
    pub const LENDER_PREPAID: i32 = 24;
    /// The borrower's `LOAN`, `ALLOWANCE` and `PREPAID` before the call.
    pub const FORMER_LOAN: i32 = 32;
    pub const FORMER_ALLOWANCE: i32 = 40;
    pub const FORMER_PREPAID: i32 = 48;
    /// An i32: under the direct ABI, how many calls of imports the borrower has under way on this loan.
    pub const HOST_CALLS: i32 = 56;
    pub const END: u32 = 64;
}

/// What a shared funcref points to. Only the fixed runtime reads or writes it.
pub mod record {
    use super::WordIndex;

    /// See [`crate::plan::funcrefs::TypeTag`].
    pub const TYPE: WordIndex = WordIndex(0);
    /// The address of the instance's [`mailbox`](super::mailbox), or 0.
    pub const MAILBOX: WordIndex = WordIndex(1);
    pub const INSTANCE: WordIndex = WordIndex(2);
    /// `planish_trap entry(instance *, void *slots)`: see [`crate::Slots`].
    pub const BOXED_ENTRY: WordIndex = WordIndex(3);
    pub const END: WordIndex = WordIndex(4);
}

/// Where an instance leaves a tail call for a trampoline, in bytes. Only the fixed runtime writes it, but for the offer.
pub mod mailbox {
    /// An i32: the capacity of the trampoline that is about to enter the instance, until the entry takes it. Otherwise 0.
    pub const OFFER: i32 = -8;
    /// The reference to call, or 0.
    pub const CALLEE: i32 = 0;
    /// The address of the call's [`tail_site`](super::tail_site).
    pub const SITE: i32 = 8;
    pub const SLOTS: u32 = 16;
}

/// The constant table that describes the [`crate::Slots`] of a tail call to another instance. In bytes. Each member is a
/// little-endian 32-bit word.
pub mod tail_site {
    /// A packed type, or the distance from the start of this table to an unpacked one.
    pub const TAG: i32 = 0;
    /// Where the funcrefs among the results start, and where they end.
    pub const RESULTS: i32 = 4;
    pub const REFERENCES: i32 = 8;
    pub const BYTES: i32 = 12;
    /// The bytes of slots that a trampoline which starts here has room for.
    pub const CAPACITY: i32 = 16;
    pub const END: u32 = 20;

    /// A trampoline's buffer has so many bytes of null references, the first call's slots, and then its capacity. Since it mixes
    /// references and numbers, the isolation check makes sure that it lies in a frame.
    pub const LEAD: u32 = 8;
}

/// The constant table from which [`crate::fixed::Routine::Share`] fills an instance's records. In bytes. Each member is a
/// little-endian 32-bit word.
pub mod spec {
    /// The offset of the records from the start of the instance, and their count.
    pub const RECORDS: i32 = 0;
    pub const COUNT: i32 = 4;
    /// The offset of the elements of the instance's own funcref tables, and their length in bytes.
    pub const ELEMENTS: i32 = 8;
    pub const ELEMENT_BYTES: i32 = 12;
    /// A word for each record. An odd one is a packed type. An even one is the distance from the start of this table to
    /// an unpacked type. Those follow the tags, each padded to whole words.
    pub const TAGS: i32 = 16;
}

/// The seal of a binding follows its pointer.
pub const SEAL: WordIndex = WordIndex(1);
pub const SEALED_END: WordIndex = WordIndex(2);

/// The word that states a maximum. `PLANISH_NO_MAXIMUM` is the largest, and any other saturates below it.
pub fn maximum_word(maximum: Option<u64>, pointer: Type) -> u64 {
    maximum.map_or(pointer.mask(), |maximum| maximum.min(pointer.mask() - 1))
}
