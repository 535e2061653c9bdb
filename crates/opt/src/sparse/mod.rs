//! Lowers the accesses to a sparse memory. Up to here the optimizer has treated it as a flat one at address 0.
//!
//! `calls` makes each access a call of the runtime, which is always right. Before that, `loops/translate.rs` translates
//! whole loops, `constants` tries flash, and `regions` and `ranges` give other hot code a quick path through the cache of
//! translations.

mod calls;
mod constants;
mod groups;
mod ranges;
mod regions;
mod reuse;

use planish_ir::{Access, Builder, Edge, Function, Op, Space, SparseMemory, Terminator, Trap, Type, Value};

pub use calls::call_runtime;
pub use constants::leave_out_variables;
pub use ranges::translate_short_ranges;
pub use regions::add_quick_paths;

/// Some bytes at a guest's address plus an offset, which an argument of an instruction accesses or checks.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub argument: usize,
    pub address: Value,
    pub offset: i32,
    pub bytes: u64,
}

pub fn is_sparse(op: Op) -> bool {
    matches!(op, Op::Load(Access { space, .. }) | Op::Store(Access { space, .. }) | Op::Copy(space) | Op::Fill(space)
        if space == Space::Sparse)
}

/// Those of an access to the memory. A copy or a fill has none unless its length is a constant, of at most a tail.
pub fn pointers(function: &Function, inst: Value) -> impl Iterator<Item = Pointer> {
    let args = function.args(inst);
    let short = || function.as_constant(args[2]).filter(|it| (1..=SparseMemory::TAIL.into()).contains(it));
    let (count, offset, bytes) = match function.op(inst) {
        op if !is_sparse(op) => (0, 0, None),
        Op::Load(access) | Op::Store(access) => (1, access.offset, Some(access.bytes.into())),
        Op::Copy(_) => (2, 0, short()),
        _ => (1, 0, short()),
    };
    (0..count).filter_map(move |argument| Some(Pointer { argument, address: args[argument], offset, bytes: bytes? }))
}

/// The bytes that suffice for a check to pass, if they are in bounds. A test of an address's sign needs one.
pub fn checked(function: &Function, inst: Value) -> Option<Pointer> {
    let (address, bytes) = match (function.op(inst), function.args(inst)) {
        (Op::Bounds { .. }, &[address, extent, _]) => (address, function.as_constant(extent)?),
        (Op::TrapIf(Trap::MemoryOutOfBounds), &[test]) => match (function.op(test), function.args(test)) {
            (Op::LtS, &[address, zero]) if function.as_constant(zero) == Some(0) && function.ty(zero) == Type::I32 => {
                (address, 1)
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(Pointer { argument: 0, address, offset: 0, bytes })
}

/// What is looked up in the cache: the address at an offset from a base, or from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub base: Option<Value>,
    pub offset: i32,
}

impl Key {
    pub fn of(address: Value) -> Key {
        Key { base: Some(address), offset: 0 }
    }

    fn address(self, builder: &mut Builder) -> Value {
        let base = self.base.unwrap_or_else(|| builder.constant(Type::I32, 0));
        displaced(builder, base, self.offset)
    }
}

/// The sum of an address and the word in its slot of the cache. If it is a hit, it is an offset from the context.
pub fn translate(builder: &mut Builder, memory: &SparseMemory, key: Key) -> Value {
    // What two look-ups have in common is quicker to compute again than to keep in a register.
    let key = Key { base: key.base.map(|base| builder.inst(Op::Opaque, Type::I32, &[base])), ..key };
    let (address, context) = (key.address(builder), builder.function.floating(Op::Context, Type::I32));
    let granule = builder.binary_with(Op::ShrU, address, SparseMemory::GRANULE.ilog2().into());
    let slot = builder.binary_with(Op::And, granule, u64::from(memory.slots - 1));
    let slot = builder.binary_with(Op::Shl, slot, 2);
    let slot = builder.binary(Op::Add, context, slot);
    let delta = builder.load(Type::I32, Access { align: 4, ..Access::new(Space::Linear, 4, 0) }, slot);
    let sum = builder.binary(Op::Add, address, delta);
    builder.inst(Op::Opaque, Type::I32, &[sum])
}

/// Takes `miss` unless a sum from [`translate`] is a hit, and gives its native address. The isolation check will see that
/// so many bytes there lie in the instance.
pub fn require_hit(builder: &mut Builder, memory: &SparseMemory, sum: Value, bytes: u32, miss: Edge) -> Value {
    let room = SparseMemory::eight_bits_of(memory.ram_bytes - bytes);
    leave_above(builder, room.min(SparseMemory::highest_hit(memory.ram_bytes)), sum, miss);
    let context = builder.function.floating(Op::Context, Type::I32);
    builder.binary(Op::Add, context, sum)
}

fn leave_above(builder: &mut Builder, highest: u32, value: Value, edge: Edge) {
    let highest = builder.constant(Type::I32, highest.into());
    let (is_above, onward) = (builder.binary(Op::LtU, highest, value), builder.function.add_block(&[]));
    builder.end(Terminator::branch(is_above, edge, Edge::new(onward, &[])));
    builder.block = onward;
}

/// Makes an argument of an access, which is yet to be placed, a native pointer plus a distance.
pub fn point_at(builder: &mut Builder, inst: Value, argument: usize, mut pointer: Value, distance: i32) {
    match &mut builder.function.values[inst].op {
        Op::Load(access) | Op::Store(access) => {
            (access.space, access.offset) = (Space::Linear, access.offset.wrapping_add(distance));
        }
        Op::Copy(space) | Op::Fill(space) => {
            *space = Space::Linear;
            pointer = displaced(builder, pointer, distance);
        }
        op => unreachable!("{op:?} is no access"),
    }
    builder.function.values[inst].args[argument] = pointer;
}

fn displaced(builder: &mut Builder, pointer: Value, offset: i32) -> Value {
    match builder.function.as_constant(pointer) {
        Some(bits) => builder.constant(Type::I32, bits.wrapping_add(offset as u64)),
        None if offset == 0 => pointer,
        None => builder.binary_with(Op::Add, pointer, offset as u64),
    }
}
