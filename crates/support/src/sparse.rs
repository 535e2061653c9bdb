//! The runtime of a sparse memory, from `sparse/`. Its text names three memories and some globals, which become parts of
//! one instance here.
//!
//! Every access is checked, so isolation does not depend on the runtime being right. A check can fail only if the host
//! has written over the instance. The function then returns zeros, since a routine has no frame to trap to.

use std::sync::LazyLock;

use planish_ir::{
    Access, Block, Builder, Convention, DataId, Declaration, Edge, Field, FuncId, Op, Pointee, Pointer, Program, Space,
    SparseMemory, SparseRoutine, Symbol, Terminator, Type, Value,
};
use wasmparser::{MemArg, Operator};

use crate::Dialect;
use crate::module::{self, Source, WELL_FORMED};
use crate::operator::pop;
use crate::translate::translate;

/// The runtime as a module, for an independent engine to test.
pub const MODULE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sparse.wasm"));

static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| module::read(MODULE).expect(WELL_FORMED));

/// The bytes of the runtime's own globals. The first is the instance's peak of RAM.
pub const STATE_BYTES: u32 = 44;
/// Where the start and the length of the window on flash lie among them.
pub const FLASH_WINDOW: i32 = 12;

/// A record of an extent or of a piece.
const RECORD_BYTES: u32 = 16;
/// Where the records of the pieces start in flash.
const ZEROS: u32 = 64;
/// The start of the last record, which lies above all addresses.
const ABOVE_ALL: u32 = 0xe000_0000;
const LEAST_SLOTS: u32 = 64;
/// A word and a byte.
const SLOT_BYTES: u32 = 5;
/// The most RAM for each slot. With two slots for each granule that fits, few granules share one.
const RAM_PER_SLOT: u32 = SparseMemory::GRANULE / 2;
/// What lies above the last granule, at the least.
const TOP_BYTES: u32 = SparseMemory::TAIL + 3 * RECORD_BYTES;

/// How the RAM of a sparse memory is divided.
#[derive(Clone, Copy, Debug)]
pub struct Ram {
    pub slots: u32,
    pub bytes: u32,
}

impl Ram {
    /// The cache, one extent and three records.
    pub const LEAST: u32 = LEAST_SLOTS * SLOT_BYTES + SparseMemory::GRANULE + TOP_BYTES;
    pub const MOST: u32 = 1 << 30;

    /// The division of at most so many bytes that holds the most extents. A few bytes over a power of two are left
    /// unused, as they would not pay for a cache of twice the size. So more bytes never hold less.
    pub fn within(bytes: u32) -> Ram {
        let choices = (LEAST_SLOTS.ilog2()..=(Ram::MOST / RAM_PER_SLOT).ilog2()).rev().map(|shift| {
            let slots = 1 << shift;
            // The highest hit is an immediate, and no granule may lie above it.
            let granules_end = (bytes - bytes % RECORD_BYTES).min(slots * RAM_PER_SLOT) - TOP_BYTES;
            Ram { slots, bytes: SparseMemory::eight_bits_of(granules_end) + TOP_BYTES }
        });
        choices.max_by_key(|ram| ram.bytes.saturating_sub(ram.slots * SLOT_BYTES)).expect("there are several")
    }
}

/// What a memory holds at first, in the form that the runtime reads.
pub struct Flash {
    pub bytes: Vec<u8>,
    pub pieces_end: u32,
    /// The address and the offset of each piece.
    starts: Vec<(u32, u32)>,
}

impl Flash {
    /// Each piece has its address. They ascend, do not touch, and end below 2 GiB.
    pub fn new(pieces: &[(u32, Vec<u8>)]) -> Flash {
        let pieces_end = ZEROS + RECORD_BYTES * (pieces.len() as u32 + 2);
        let (mut records, mut bytes) = (vec![[0; 4]], vec![0; pieces_end as usize]);
        let mut starts = Vec::new();
        for (start, contents) in pieces {
            // A byte is aligned in flash as it is for the guest.
            bytes.resize(bytes.len().next_multiple_of(4) + *start as usize % 4, 0);
            records.push([*start, start + contents.len() as u32, (bytes.len() as u32).wrapping_sub(*start), 0]);
            starts.push((*start, bytes.len() as u32));
            bytes.extend(contents);
        }
        records.push([ABOVE_ALL, ABOVE_ALL, 0, 0]);
        bytes.splice(ZEROS as usize..pieces_end as usize, records.into_iter().flatten().flat_map(u32::to_le_bytes));
        bytes.extend([0; 4]);
        Flash { bytes, pieces_end, starts }
    }

    /// The offset of an address that lies in a piece.
    pub fn offset_of(&self, address: u32) -> u32 {
        let (start, offset) = self.starts[self.starts.partition_point(|&(start, _)| start <= address) - 1];
        offset + (address - start)
    }
}

/// A memory's size in bytes.
#[derive(Clone, Copy)]
pub enum Size {
    Fixed(u32),
    InField(i32),
}

/// Where the runtime finds what it is given. Its RAM starts at the context.
#[derive(Clone, Copy)]
pub struct Layout {
    pub ram: Ram,
    /// The bytes of the instance besides that RAM.
    pub other_bytes: u32,
    /// The offset from the context of [`STATE_BYTES`].
    pub state: i32,
    pub size: Size,
    /// The [`Flash::bytes`], and their number.
    pub flash: (DataId, u32),
    pub pieces_end: u32,
}

/// Adds the runtime to a program. Its functions are named `planish.sparse_load8` and so on.
pub fn link(program: &mut Program, layout: &Layout) -> SparseMemory {
    let declare = |source: &Source| {
        let name = format!("planish.sparse_{}", source.name);
        let mut declaration = Declaration::private(name, source.params.clone(), source.results.clone());
        if source.name.starts_with("load") || source.name.starts_with("store") {
            declaration.signature.convention = Convention::Preserving;
        }
        (!source.name.ends_with('!')).then(|| program.declarations.push(declaration))
    };
    let ids: Vec<Option<FuncId>> = SOURCES.iter().map(declare).collect();
    for (source, id) in SOURCES.iter().zip(&ids).filter_map(|(source, id)| Some((source, (*id)?))) {
        let confined = &mut Confined { layout, results: source.results.len(), refusal: None };
        let mut body = translate(source, &SOURCES, Some(confined), &mut |callee| ids[callee].expect("it has code"));
        // These loops take no fuel, and each loop in a guest's function must.
        body.is_never_inlined = true;
        program.bodies[id] = Some(body);
    }
    let routines = SparseRoutine::ALL.map(|routine| {
        SOURCES.iter().position(|source| source.name == routine.name()).and_then(|at| ids[at]).expect("it has a source")
    });
    let memory = SparseMemory { slots: layout.ram.slots, ram_bytes: layout.ram.bytes, routines, constants: None };
    program.pointers[memory.routine(SparseRoutine::View)] =
        vec![Pointer { param: 0, to: Pointee::Readable { length: 1 } }];
    memory
}

/// Translates what one function does with memories and globals.
struct Confined<'a> {
    layout: &'a Layout,
    results: usize,
    /// Where a check that fails goes.
    refusal: Option<Block>,
}

/// The indices of the memories.
const RAM: u32 = 0;
const MAP: u32 = 1;
const FLASH: u32 = 2;
/// How many globals are imported.
const IMPORTED: u32 = 7;

fn space(memory: u32) -> Space {
    if memory == MAP { Space::Indirect } else { Space::Linear }
}

impl Confined<'_> {
    fn refuse_above(&mut self, builder: &mut Builder, limit: Value, value: Value) {
        let refusal = *self.refusal.get_or_insert_with(|| {
            let (block, zero) = (builder.function.add_block(&[]), builder.constant(Type::I32, 0));
            Builder::new(builder.function, block).ret(&vec![zero; self.results]);
            block
        });
        let (is_above, onward) = (builder.binary(Op::LtU, limit, value), builder.function.add_block(&[]));
        builder.end(Terminator::branch(is_above, Edge::cold(refusal, &[]), Edge::new(onward, &[])));
        builder.block = onward;
    }

    /// The native address of so many bytes of a memory.
    fn pointer(&mut self, builder: &mut Builder, memory: u32, offset: Value, length: Value) -> Value {
        let (base, bytes) = match memory {
            FLASH => (Op::Address(Symbol::Data(self.layout.flash.0)), self.layout.flash.1),
            _ => (Op::Context, self.layout.ram.bytes),
        };
        let size = builder.constant(Type::I32, bytes.into());
        let limit = match builder.function.as_constant(length) {
            Some(length) => builder.constant(Type::I32, u64::from(bytes) - length),
            None => {
                self.refuse_above(builder, size, length);
                builder.binary(Op::Sub, size, length)
            }
        };
        self.refuse_above(builder, limit, offset);
        let base = builder.function.floating(base, Type::I32);
        builder.binary(Op::Add, base, offset)
    }

    fn access(&mut self, builder: &mut Builder, memarg: MemArg, offset: Value) -> (Access, Value) {
        let wasmparser::MemArgTarget::Memory(memory) = memarg.target else { unreachable!("{WELL_FORMED}") };
        let access = Access::new(space(memory), 1 << memarg.max_align, memarg.offset as i32);
        let length = builder.constant(Type::I32, memarg.offset + u64::from(access.bytes));
        (access, self.pointer(builder, memory, offset, length))
    }

    /// A global's value, or else its field.
    fn global(&self, index: u32) -> Result<u32, Field> {
        let Layout { ram, other_bytes, state, size, pieces_end, .. } = *self.layout;
        let given =
            [ram.slots, ram.bytes, SparseMemory::highest_hit(ram.bytes), other_bytes, SparseMemory::TAIL, pieces_end];
        match (given.get(index as usize), index.checked_sub(IMPORTED), size) {
            (Some(&value), ..) | (None, None, Size::Fixed(value)) => Ok(value),
            (None, None, Size::InField(offset)) => Err(Field::new(offset, Type::I32)),
            (None, Some(own), _) => {
                assert!(4 * own < STATE_BYTES, "each global has its field");
                Err(Field::new(state + 4 * own as i32, Type::I32))
            }
        }
    }
}

impl Dialect for Confined<'_> {
    /// Returns whether the operator is one on memories or globals.
    fn operator(&mut self, operator: &Operator, builder: &mut Builder, stack: &mut Vec<Value>) -> bool {
        match *operator {
            Operator::GlobalGet { global_index } => stack.push(match self.global(global_index) {
                Ok(value) => builder.constant(Type::I32, value.into()),
                Err(field) => field.load(builder, Type::I32),
            }),
            Operator::GlobalSet { global_index } => {
                self.global(global_index).expect_err("it is mutable").store(builder, Type::I32, pop(stack));
            }
            Operator::I32Load { memarg } | Operator::I32Load8U { memarg } | Operator::I32Load16U { memarg } => {
                let (access, pointer) = self.access(builder, memarg, pop(stack));
                stack.push(builder.load(Type::I32, access, pointer));
            }
            Operator::I32Store { memarg } | Operator::I32Store8 { memarg } | Operator::I32Store16 { memarg } => {
                let value = pop(stack);
                let (access, pointer) = self.access(builder, memarg, pop(stack));
                builder.store(access, pointer, value);
            }
            Operator::MemoryCopy { dst_mem, src_mem } => {
                let (length, from, to) = (pop(stack), pop(stack), pop(stack));
                let [to, from] = [(dst_mem, to), (src_mem, from)].map(|it| self.pointer(builder, it.0, it.1, length));
                builder.inst(Op::Copy(space(dst_mem)), Type::Void, &[to, from, length]);
            }
            Operator::MemoryFill { mem } => {
                let (length, byte, to) = (pop(stack), pop(stack), pop(stack));
                let to = self.pointer(builder, mem, to, length);
                builder.inst(Op::Fill(space(mem)), Type::Void, &[to, byte, length]);
            }
            _ => return false,
        }
        true
    }

    /// Returns whether the function is one that gives a native pointer. If so, its arguments become its results.
    fn primitive(&mut self, name: &str, builder: &mut Builder, values: &mut Vec<Value>) -> bool {
        let memory = match name {
            "ram_pointer!" => RAM,
            "flash_pointer!" => FLASH,
            _ => return false,
        };
        values[0] = self.pointer(builder, memory, values[0], values[1]);
        true
    }
}
