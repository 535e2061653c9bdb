//! A compiled module as C sees it: plain data for the header writer and for tools that call the module.
//!
//! Every `c_name` is a whole C identifier, prefix included, and no two are the same. Every offset counts
//! bytes from the start of the instance.

use std::sync::Arc;

use crate::internals::Internals;
use crate::wasi::Hook;
use crate::{Error, Exceptions, RefinedFunc, Refinement, TagType, limits};

/// How C calls the module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Abi {
    /// Every function takes the instance and returns a trap code.
    #[default]
    Instance,
    /// One static instance, plain C functions, and a trap handler.
    Direct,
}

impl Abi {
    /// The result that the C function returns, if there is one, and those that go through pointers.
    pub fn split_results(self, ty: &FuncType) -> (Option<ValueType>, &[ValueType]) {
        match (self, ty.results.as_slice()) {
            (Abi::Direct, &[only]) if only != ValueType::V128 => (Some(only), &[]),
            (Abi::Direct | Abi::Instance, results) => (None, results),
        }
    }
}

/// The type of a WebAssembly value, or for a reference its hierarchy. The numbers are the header's `PLANISH_I32` and its kin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ValueType {
    I32 = 1,
    I64 = 2,
    F32 = 3,
    F64 = 4,
    V128 = 5,
    FuncRef = 6,
    ExternRef = 7,
    ExnRef = 8,
}

impl ValueType {
    pub fn code(self) -> u32 {
        self as u32
    }

    pub fn is_number(self) -> bool {
        self <= ValueType::V128
    }

    /// The name in WebAssembly's text format.
    pub fn name(self) -> &'static str {
        match self {
            ValueType::I32 => "i32",
            ValueType::I64 => "i64",
            ValueType::F32 => "f32",
            ValueType::F64 => "f64",
            ValueType::V128 => "v128",
            ValueType::FuncRef => "funcref",
            ValueType::ExternRef => "externref",
            ValueType::ExnRef => "exnref",
        }
    }

    pub fn c_type(self) -> &'static str {
        match self {
            ValueType::I32 => "int32_t",
            ValueType::I64 => "int64_t",
            ValueType::F32 => "float",
            ValueType::F64 => "double",
            ValueType::V128 => "planish_v128",
            ValueType::FuncRef | ValueType::ExternRef | ValueType::ExnRef => "planish_ref",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FuncType {
    pub params: Vec<ValueType>,
    pub results: Vec<ValueType>,
    pub refined: Option<Arc<RefinedFunc>>,
}

/// Declared limits: in pages for a memory, and in elements for a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub minimum: u64,
    pub maximum: Option<u64>,
}

/// The type of a memory's addresses, or of a table's indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressType {
    I32,
    I64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryType {
    pub address: AddressType,
    pub limits: Limits,
    /// A page has `1 << page_shift` bytes: the usual 64 KiB, or one.
    pub page_shift: u32,
}

impl MemoryType {
    pub const USUAL_PAGE_SHIFT: u32 = 16;

    /// The most pages that addresses can reach and `memory.size` can count.
    pub fn most_pages(self) -> u64 {
        let mask = self.address.lower().mask();
        (mask >> self.page_shift).saturating_add(1).min(mask)
    }

    /// The bytes of so many pages, saturated.
    pub fn bytes(self, pages: u64) -> u64 {
        pages.saturating_mul(1 << self.page_shift)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableType {
    pub address: AddressType,
    pub element: ValueType,
    pub refinement: Refinement,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalType {
    pub value: ValueType,
    pub refinement: Refinement,
    pub mutable: bool,
}

/// The type of an import or of an export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ItemType {
    Function(FuncType),
    Memory(MemoryType),
    Table(TableType),
    Global(GlobalType),
    Tag(TagType),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub module: String,
    pub field: String,
    /// The function that the host defines, or the binder of a linked function or of any other item.
    pub c_name: String,
    pub ty: ItemType,
    /// The offset at which the binder stores the pointer and its seal. `None` for a function that the host defines.
    pub binding: Option<u32>,
    /// Whether the object serves it, so that the host has nothing to define.
    pub is_built_in: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    pub name: String,
    /// The function that the host calls, or the accessor of any other item.
    pub c_name: String,
    pub ty: ItemType,
    /// What the accessor returns. A sparse memory has none, and nor has a function unless it is linkable.
    pub descriptor: Option<Descriptor>,
    /// The accessor of a linkable function.
    pub function_accessor: Option<String>,
}

impl Import {
    /// Whether it is a function that is bound to a reference.
    pub fn is_linked(&self) -> bool {
        matches!(self.ty, ItemType::Function(_)) && self.binding.is_some()
    }
}

/// Where a `planish_memory`, `planish_table`, `planish_global` or `planish_tag` lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descriptor {
    /// In the instance, at this offset.
    Own(u32),
    /// Wherever the binding at this offset points.
    Bound(u32),
}

/// Where the bytes of linear memory are, and how many can be accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryPlace {
    /// In the instance, and never growing.
    Fixed {
        offset: u32,
        bytes: u32,
    },
    /// In the instance, with the present size in the `size_t` at the offset `size`.
    Growable {
        offset: u32,
        capacity: u32,
        size: u32,
    },
    /// In a mapping, to which the pointer at the offset `data` points. If the memory can grow past its `initial`
    /// bytes, the present size is in the `size_t` at the offset `size`.
    Mapped {
        data: u32,
        initial: u64,
        size: Option<u32>,
    },
    /// Described by the `planish_memory` to which the binding at this offset points.
    Imported {
        binding: u32,
    },
    Sparse(SparsePlace),
}

/// A memory that has RAM only where it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SparsePlace {
    /// Where that RAM lies, and its bytes.
    pub offset: u32,
    pub bytes: u32,
    /// If the memory can grow past its `initial` bytes, the present size is in the `size_t` at the offset `size`.
    pub initial: u32,
    pub size: Option<u32>,
    /// The offset of the `size_t` that says in how few bytes an instance could have made the same writes.
    pub peak: u32,
}

impl SparsePlace {
    /// The names of two functions of the object. Each takes the instance, an address and a length, and gives 0 for a
    /// range that is out of bounds.
    ///
    /// The first gives the range RAM, and returns its offset in [`SparsePlace::bytes`], or 0. The second also takes
    /// [`Interface::PEEK_BYTES`] of room, copies the start of the range there, and returns how much it has copied.
    pub fn entries(prefix: &str) -> [String; 2] {
        ["place", "peek"].map(|verb| format!("{prefix}_sparse_{verb}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memory {
    pub ty: MemoryType,
    /// The function that gives a range of its bytes.
    pub c_name: String,
    /// The functions that copy bytes from it, and to it.
    pub reader: String,
    pub writer: String,
    /// Where its `planish_memory` lies, if it is the module's own and exported.
    pub descriptor: Option<u32>,
    pub place: MemoryPlace,
    /// The guest address of the first byte that has RAM. A mapping still extends down to guest address 0.
    pub first: u64,
}

/// How the RAM of a guest's memory is divided, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryParts {
    pub stack: u64,
    pub data: u64,
    /// All that lies above the other two.
    pub heap: u64,
    pub is_stack_first: bool,
    /// If not, the zeroed statics are counted with whatever follows the data.
    pub is_data_end_known: bool,
}

/// Advice on how the guest could run unchanged in less RAM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saving {
    /// About how many bytes it saves, or 0 if the module does not show that.
    pub bytes: u64,
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table {
    pub ty: TableType,
    /// How many elements it has room for. An imported table has its owner's room.
    pub capacity: Option<u32>,
}

/// Where an instrumented instance keeps its profile. The last word is for a checksum, which the host must write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileFile {
    pub offset: u32,
    pub bytes: u32,
}

/// What an object that serves WASI asks of the host, and tells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wasi {
    pub hooks: Vec<Hook>,
    /// Where the i32 lies that the guest last exited with, if it can exit.
    pub exit_status: Option<u32>,
}

/// How a host sees a suspended call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suspension {
    /// The offset of a word that is not 0 exactly while a call is suspended. Storing 0 there cancels the call.
    pub state: u32,
    /// The bytes at the instance's end that hold its frames. See [`Interface::add_room_for_frames`].
    pub frames_bytes: u32,
}

impl Suspension {
    /// The entry that takes the instance, goes on with the call, and returns a trap's code.
    pub fn resume_name(prefix: &str) -> String {
        format!("{prefix}_resume")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The prefix of the symbols: `NAME_instance`, `NAME_init`, `NAME_deinit`,
    /// `NAME_context`, `NAME_set_context` and, under [`Abi::Direct`], the static instance `NAME_state`.
    pub name: String,
    pub abi: Abi,
    pub pointer_bytes: u32,
    /// In the module's order.
    pub imports: Vec<Import>,
    /// In the module's order.
    pub exports: Vec<Export>,
    /// By memory index.
    pub memories: Vec<Memory>,
    /// By table index.
    pub tables: Vec<Table>,
    /// The size of the instance, linear memory included if it lies there: a multiple of 8.
    pub instance_bytes: u32,
    /// Where the host's context pointer lies, and then its seal.
    pub host_context: u32,
    /// Where the `planish_fuel` lies, if work is counted.
    pub fuel: Option<u32>,
    /// Where the address of the last trap lies, if that is kept.
    pub trap_address: Option<u32>,
    pub suspension: Option<Suspension>,
    pub exceptions: Option<Exceptions>,
    pub profile: Option<ProfileFile>,
    pub wasi: Option<Wasi>,
    /// Whether C finds the static instance through the function `NAME_locate_state`.
    pub locates_state: bool,
    /// Whether code that the module calls can call back into it.
    pub reentrant: bool,
    /// Whether its code grows any memory or table.
    pub grows: bool,
    /// Whether its results would depend on the FPU's modes, if nothing set those.
    pub obeys_float_modes: bool,
    pub internals: Internals,
    /// What the user should know about this compile.
    pub notes: Vec<String>,
    /// What may keep the guest from running as it would with all its memory.
    pub warnings: Vec<String>,
    /// Describes memory 0, if it is the module's own and [`crate::Config::origins`] is set.
    pub memory_parts: Option<MemoryParts>,
    /// Advice for memory 0, if [`crate::Config::advises`] is set.
    pub saving: Option<Saving>,
}

impl Interface {
    /// The imports that the host serves.
    pub fn host_imports(&self) -> impl Iterator<Item = &Import> {
        self.imports.iter().filter(|import| !import.is_built_in)
    }

    /// Ends the instance with room for the frames of a suspended call, whose size only the back end knows.
    pub fn add_room_for_frames(&mut self, bytes: u32) -> Result<(), Error> {
        let Some(suspension) = &mut self.suspension else { return Ok(()) };
        let total = u64::from(self.instance_bytes) + u64::from(bytes).next_multiple_of(8);
        if total > limits::INSTANCE_BYTES {
            return Err(Error::past_limit("bytes in an instance; lower --stack-limit", limits::INSTANCE_BYTES));
        }
        (suspension.frames_bytes, self.instance_bytes) = (total as u32 - self.instance_bytes, total as u32);
        Ok(())
    }

    /// The bytes of the instance that the guest's code may reach.
    pub fn reachable_bytes(&self) -> u32 {
        self.instance_bytes - self.suspension.map_or(0, |it| it.frames_bytes)
    }

    pub fn hooks(&self) -> impl Iterator<Item = Hook> {
        self.wasi.iter().flat_map(|wasi| &wasi.hooks).copied()
    }

    pub fn sparse(&self) -> Option<SparsePlace> {
        if let MemoryPlace::Sparse(place) = self.memories.first()?.place { Some(place) } else { None }
    }

    /// The key of seals. A stored pointer is valid only if the next word is `pointer ^ instance address ^ SEAL`.
    pub const SEAL: u32 = 0x9e37_79b1;

    /// Under [`crate::Config::explains_cut_stack`], an access to the part of a guest's stack that has no RAM traps with
    /// this code plus its distance below the first address that has.
    pub const CUT_STACK_CODE: u32 = 1 << 31;

    /// See [`SparsePlace::entries`].
    pub const PEEK_BYTES: u32 = 64;

    /// The weak function that a trap calls under [`Abi::Direct`].
    pub const TRAP_HANDLER: &str = "planish_trap_handler";

    /// With [`crate::Config::boxed_calls`], the name of an imported function is this and its position among the imports.
    /// It is `planish_trap (void *slots, uint32_t import)`, and an export is `planish_trap (instance *, void *slots)`.
    /// See [`crate::Slots`].
    pub const BOXED_IMPORT: &str = "planish_boxed_import_";
}
