//! Where everything lies in an instance: its state, and then its linear memories unless those are mappings.
//! The context points between the two, so a field has a negative offset.

use std::collections::BTreeMap;

use planish_ir::Field;
use planish_support::sparse::Ram;

use super::exceptions::ExceptionFields;
use crate::Config;
use crate::module::{Init, Item};

/// The room of an own memory, in bytes, or of an own table, in elements.
#[derive(Clone, Copy)]
pub struct Room {
    /// How much can be accessed at first. It is the capacity unless there is room to grow.
    pub initial: u64,
    pub capacity: u64,
    /// The pointer-sized field that says how much can be accessed now, if there is room to grow.
    pub size: Option<i32>,
}

#[derive(Clone, Copy)]
pub enum MemoryHome {
    Own { start: MemoryStart, room: Room },
    Imported,
}

#[derive(Clone, Copy)]
pub enum MemoryStart {
    /// In the instance, this far past the context.
    Inside(u32),
    Mapped(Mapping),
    /// Wherever its runtime puts each part, in [`InstanceLayout::sparse_ram`]. That runtime's own fields lie at `state`.
    Sparse {
        state: i32,
    },
}

/// The address space that `NAME_init` reserves for an own memory on Linux.
#[derive(Clone, Copy)]
pub struct Mapping {
    /// Its [`super::descriptor::mapping`] record, whose first word is its address, or 0 after `NAME_deinit`.
    pub record: i32,
    /// Whether inaccessible pages follow it as far as any access can reach.
    pub has_guards: bool,
    /// Whether faults in those pages stand in for bounds checks.
    pub guarded: bool,
}

#[derive(Clone, Copy)]
pub enum TableHome {
    Constant,
    /// A table of shared funcrefs has a field, `pointer`, that holds the address of its elements. Code reaches them only
    /// through that.
    Own {
        elements: i32,
        room: Room,
        pointer: Option<i32>,
    },
    Imported,
}

#[derive(Clone, Copy)]
pub enum GlobalHome {
    Constant(Init),
    Field(i32),
    Imported,
}

/// The guest's stack pointer, if a trap puts it back.
#[derive(Clone, Copy)]
pub struct Restored {
    pub global: u32,
    /// The field that holds its value at the innermost entry.
    pub at_entry: i32,
}

/// The fields of an instance whose calls can be suspended.
#[derive(Clone, Copy)]
pub struct SuspensionFields {
    /// These two are those of [`planish_ir::Suspension::fields`].
    pub length: i32,
    pub room: i32,
    /// If not every call can be suspended: the frame of the entry whose call can be, or else 0.
    pub outermost: Option<i32>,
    /// An i32, if a sparse memory must stay in place while a call waits for fuel: the code with which it was suspended.
    pub reason: Option<i32>,
    /// On Linux, if the call may recurse: the bytes that a thread must have above its limit to resume it.
    pub needed_stack: Option<i32>,
}

#[derive(Default)]
pub struct InstanceLayout {
    pub bytes: u32,
    /// The offset of the context in the instance. Every other offset here counts from the context.
    pub context: u32,
    pub suspension: Option<SuspensionFields>,
    pub exceptions: Option<ExceptionFields>,
    pub stack_limit: Option<i32>,
    /// Under the direct ABI, the stack limit that a trap restores: the one in force before the innermost entry.
    pub outer_stack_limit: Option<i32>,
    pub restored: Option<Restored>,
    /// See [`super::descriptor::thread`].
    pub thread: Option<i32>,
    /// An i32: while the guest runs, the xor of the host's float modes and the guest's. Otherwise it is 0.
    pub float_modes: Option<i32>,
    /// An i32 that each `NAME_init` and `NAME_deinit` increments, so that a call can detect that an import ran either.
    /// It exists only if the module can be re-entered.
    pub incarnation: Option<i32>,
    /// See [`planish_ir::Runtime::overflow`].
    pub overflow: Option<std::ops::Range<i32>>,
    pub funcref_overflow: Vec<i32>,
    pub trampoline: Option<super::trampoline::TrampolineFields>,
    /// The `planish_fuel`. It lies near the context, in reach of the shortest offsets, except in an image.
    pub fuel: Option<i32>,
    pub trap_address: Option<i32>,
    /// Two i32s of WASI's: the guest's descriptors, if it can change them, and its status, if it can exit.
    pub wasi_descriptors: Option<i32>,
    pub exit_status: Option<i32>,
    /// The profile file, if the code is instrumented.
    pub profile: Option<i32>,
    /// The lowest guest address of memory 0 that has RAM. That memory's [`Room`] and its bounds checks count from here.
    pub first_address: u64,
    pub memories: Vec<MemoryHome>,
    /// What lies from the context on, if the memory is sparse.
    pub sparse_ram: Option<Ram>,
    pub tables: Vec<TableHome>,
    pub globals: Vec<GlobalHome>,
    /// The sealed pointer to each imported memory, table, global and tag.
    pub bindings: BTreeMap<Item, i32>,
    /// The descriptor of each own memory, table and global that is exported, and of each own tag.
    pub descriptors: BTreeMap<Item, i32>,
    /// The i32 length of each passive data segment that is both read and dropped.
    pub data_lengths: BTreeMap<u32, i32>,
    pub element_lengths: BTreeMap<u32, i32>,
    /// The records behind shared funcrefs.
    pub records: i32,
    /// The elements of the own tables of shared funcrefs.
    pub shared_elements: std::ops::Range<i32>,
    /// The elements of all other tables in RAM.
    pub elements: std::ops::Range<i32>,
}

/// The field in which the back end records the innermost entry's frame. It is the first, where there is one.
pub fn unwind_field(config: &Config) -> Field {
    Field::new(-(config.target.word.bytes() as i32), config.target.word)
}

impl InstanceLayout {
    pub fn first_address_of(&self, memory: u32) -> u64 {
        if memory == 0 { self.first_address } else { 0 }
    }

    /// The index, the mapping and the room of each memory that is mapped.
    pub fn mappings(&self) -> impl Iterator<Item = (u32, Mapping, Room)> {
        (0..).zip(&self.memories).filter_map(|(index, &home)| match home {
            MemoryHome::Own { start: MemoryStart::Mapped(mapping), room } => Some((index, mapping, room)),
            MemoryHome::Own { start: MemoryStart::Inside(_) | MemoryStart::Sparse { .. }, .. }
            | MemoryHome::Imported => None,
        })
    }
}
