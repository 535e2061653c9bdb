//! The record of how a Cortex-M object was compiled. `planish verify` uses it as hints, and checks each of them.
//!
//! It is in postcard's format, in a section that takes no memory and that the linker drops. Objects outlive the
//! compiler that made them, so any change to these types raises [`VERSION`], and every earlier version from 2 on
//! stays readable.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub const SECTION: &str = ".planish";
pub const VERSION: u32 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// This must stay the first field, so that any reader can find it.
    pub version: u32,
    /// The flags that shape code, by their names on the command line. One that was given no value is absent.
    pub flags: BTreeMap<String, String>,
    pub layout: InstanceLayout,
    /// The symbol of each import and of each export, in the module's order.
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// By the module's index, the functions that have code of their own, and take and give only integers.
    pub functions: BTreeMap<u32, Function>,
    /// By name, the routines that the compiler adds.
    pub routines: BTreeMap<String, Function>,
    /// Serialized after the other fields, and only from version 3 on.
    #[serde(skip)]
    pub boundary: Boundary,
    /// By own table of shared function references, the field that holds the address of its elements. Serialized last,
    /// and only from version 4 on.
    #[serde(skip)]
    pub element_pointers: BTreeMap<u32, i32>,
}

/// What the code does when control passes between the host and the guest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Boundary {
    pub restored: Option<Restored>,
    /// The fields that are zero as long as the host uses WebAssembly's float modes and no other instance is calling in.
    pub zeros: Vec<i32>,
    /// The index of the export that runs constructors. `NAME_init` calls it, so its own symbol does nothing.
    pub initializer: Option<u32>,
}

/// The global that a trap puts back, and the field that holds its value at the entry.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Restored {
    pub global: u32,
    pub at_entry: i32,
}

/// Where the instance's state lies. Each field is given as an offset from the context register.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstanceLayout {
    pub bytes: u32,
    /// Where in the instance the context points.
    pub context: u32,
    /// The field that points to the frame to which a trap unwinds.
    pub unwind: Option<i32>,
    pub stack_limits: Vec<i32>,
    /// The fields that the code may use as it likes.
    pub scratch: Vec<Range<i32>>,
    /// The `planish_fuel`.
    pub fuel: Option<i32>,
    /// The lowest address of the first memory that has RAM.
    pub first_address: u32,
    pub memories: Vec<Home>,
    pub tables: Vec<Home>,
    pub globals: Vec<Home>,
    /// By segment, the field that holds its length, if that can change.
    pub data_lengths: BTreeMap<u32, i32>,
    pub element_lengths: BTreeMap<u32, i32>,
    /// By function, the field to which a reference to it points. If references stay in the instance and
    /// [`Record::calls_by_position`] holds, this is the reference itself.
    pub references: BTreeMap<u32, i32>,
    /// By type, the tag that identifies it in the target of a function reference. Empty from version 4 on.
    pub type_tags: BTreeMap<u32, u32>,
    /// The global that the code takes to be the guest's stack pointer.
    pub stack_pointer: Option<u32>,
}

/// Where a memory, a table or a global lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Home {
    /// It has no storage: its contents are compiled into the code.
    Constant,
    /// In the instance. `size` is the field that holds its size, if that can change.
    Own { start: i32, size: Option<i32> },
    /// The field points to its descriptor.
    Imported { binding: i32 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// Where it starts in `.text`.
    pub offset: u32,
    /// For each of the module's parameters, where its words are passed, the lowest first. An unused one has none.
    pub params: Vec<Vec<Place>>,
    /// Empty if no caller uses them.
    pub results: Vec<Vec<Place>>,
    /// A bit for each core register that the function may overwrite.
    pub clobbers: u16,
    pub uses_context: bool,
    pub may_trap: bool,
    /// By parameter, what the code assumes because it holds at every call.
    pub assumptions: BTreeMap<u32, Assumption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Core(u8),
    /// An offset from the caller's stack pointer.
    Stack(u32),
}

/// The range of an integer, and which of its bits are known to be zero.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Assumption {
    pub unsigned: (u64, u64),
    pub signed: (i64, i64),
    pub zeros: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its record is of version {0}, and this planish reads versions 2 to {VERSION}; compile the module again")]
    Version(u32),
    #[error("its record is malformed: {0}")]
    Malformed(postcard::Error),
}

impl Record {
    /// Whether the code calls its own function references by their position, and the others through the fixed runtime.
    /// Otherwise it reads what they point to.
    pub fn calls_by_position(&self) -> bool {
        self.version >= 4
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(&(self, &self.boundary, &self.element_pointers)).expect("every length is known")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Record, Error> {
        match postcard::from_bytes(bytes).map_err(Error::Malformed)? {
            2 => postcard::from_bytes(bytes).map_err(Error::Malformed),
            3 => {
                let (record, boundary) = postcard::from_bytes(bytes).map_err(Error::Malformed)?;
                Ok(Record { boundary, ..record })
            }
            VERSION => {
                let (record, boundary, element_pointers) = postcard::from_bytes(bytes).map_err(Error::Malformed)?;
                Ok(Record { boundary, element_pointers, ..record })
            }
            other => Err(Error::Version(other)),
        }
    }
}
