//! Alias analysis: which accesses may touch the same bytes.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Function, LoopId, Loops, Op, Space, Value};

use crate::Context;

const MAX_CHAIN_LENGTH: usize = 16;

/// A memory location: some bytes at the sum of up to two values and a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub space: Space,
    pub terms: [Option<Value>; 2],
    pub offset: u64,
    /// Whether all 64 bits of the offset are significant, rather than the low 32.
    is_wide: bool,
    pub bytes: u8,
}

/// Splits a value into a base and a constant addend, whose sum wraps. A constant has no base.
pub fn split_last_constant(function: &Function, value: Value) -> (Option<Value>, u64) {
    match (function.op(value), function.args(value)) {
        (Op::Const(bits), _) => (None, bits),
        (Op::Add, &[base, offset]) => function.as_constant(offset).map_or((Some(value), 0), |bits| (Some(base), bits)),
        _ => (Some(value), 0),
    }
}

/// Like [`split_last_constant`], but follows a short chain of additions.
pub fn split_constant(function: &Function, value: Value) -> (Option<Value>, u64) {
    let (mut base, mut sum) = (Some(value), 0u64);
    for _ in 0..MAX_CHAIN_LENGTH {
        let Some((inner, constant)) =
            base.map(|base| split_last_constant(function, base)).filter(|&(inner, _)| inner != base)
        else {
            break;
        };
        (base, sum) = (inner, sum.wrapping_add(constant));
    }
    (base, sum & function.ty(value).mask())
}

fn wrap(offset: u64, is_wide: bool) -> u64 {
    if is_wide { offset } else { u64::from(offset as u32) }
}

impl Place {
    /// `large_memory` is [`planish_ir::Memories::may_be_large`].
    pub fn of(function: &Function, pointer: Value, access: Access, large_memory: bool) -> Place {
        // Unless a memory may be large, in-bounds addresses overlap exactly when their low 32 bits do.
        let guest_address = |part| match (function.op(part), function.args(part)) {
            (Op::ExtendU, &[address]) if access.space == Space::Linear && !large_memory => address,
            _ => part,
        };
        let (base, outer) = split_constant(function, pointer);
        let parts = match base.map(|base| (function.op(base), function.args(base))) {
            Some((Op::Add, &[a, b])) => [a, b].map(|part| split_constant(function, guest_address(part))),
            _ => [(base, 0), (None, 0)],
        };
        let mut terms = parts.map(|(term, _)| term);
        terms.sort_unstable_by(|a, b| b.cmp(a));
        let offset = [outer, parts[0].1, parts[1].1].into_iter().fold(access.offset as u64, u64::wrapping_add);
        Place {
            space: access.space,
            terms,
            offset: wrap(offset, large_memory),
            is_wide: large_memory,
            bytes: access.bytes,
        }
    }

    pub fn may_overlap(&self, other: &Place) -> bool {
        let reaches = |a: &Place, b: &Place| wrap(b.offset.wrapping_sub(a.offset), a.is_wide) < a.bytes.into();
        self.space.aliases(other.space) && (self.terms != other.terms || reaches(self, other) || reaches(other, self))
    }
}

/// What some code may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    linear: bool,
    indirect: bool,
    /// A bit for each word of the instance's fields, by its offset modulo 256.
    fields: u64,
}

fn field_bits(offset: u32, bytes: u8) -> u64 {
    let words = (offset % 4 + u32::from(bytes)).div_ceil(4);
    ((1u64 << words) - 1).rotate_left(offset / 4)
}

impl Writes {
    pub const ANYTHING: Writes = Writes { linear: true, indirect: true, fields: u64::MAX };

    pub fn of(op: Op, context: &Context) -> Writes {
        let nothing = Writes::default();
        match op {
            Op::Store(Access { space: Space::Field, offset, bytes, .. }) => {
                Writes { fields: field_bits(offset as u32, bytes), ..nothing }
            }
            Op::Store(Access { space, .. }) | Op::Copy(space) | Op::Fill(space) => match space {
                Space::Linear | Space::Guarded | Space::Sparse => nothing.with_linear(),
                Space::Indirect => Writes { indirect: true, ..nothing },
                Space::Field | Space::Constant => Writes::ANYTHING,
            },
            Op::Call(callee) => context.summaries[callee].writes,
            Op::CallIndirect(_) => Writes::ANYTHING,
            Op::Charge if let Some(suspension) = &context.runtime.suspension => {
                let fields =
                    suspension.shared_fields.iter().map(|it| field_bits(it.offset as u32, it.ty.bytes() as u8));
                Writes { linear: true, indirect: true, fields: fields.fold(0, |all, bits| all | bits) }
            }
            _ => nothing,
        }
    }

    /// For each loop, what it or a loop inside it may write.
    pub fn of_loops(function: &Function, context: &Context, loops: &Loops) -> SecondaryMap<LoopId, Writes> {
        let mut all: SecondaryMap<LoopId, Writes> = SecondaryMap::new();
        for (id, found) in &loops.all {
            let insts = found.own_blocks.iter().flat_map(|&block| &function.blocks[block].insts);
            let own = insts.map(|&inst| Writes::of(function.op(inst), context));
            all[id] = own.chain(found.children.iter().map(|&child| all[child])).fold(Writes::default(), Writes::or);
        }
        all
    }

    pub fn or(self, other: Writes) -> Writes {
        Writes {
            linear: self.linear | other.linear,
            indirect: self.indirect | other.indirect,
            fields: self.fields | other.fields,
        }
    }

    pub fn with_linear(self) -> Writes {
        Writes { linear: true, ..self }
    }

    pub fn may_change(self, place: &Place) -> bool {
        match place.space {
            Space::Linear | Space::Guarded | Space::Sparse => self.linear,
            Space::Indirect => self.indirect,
            Space::Field => self.fields & field_bits(place.offset as u32, place.bytes) != 0,
            Space::Constant => false,
        }
    }
}
