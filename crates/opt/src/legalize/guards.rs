//! Leaves bounds checks to the guard pages behind linear memory.
//!
//! An access that ends at a check's last byte, before anything that relies on the check, faults exactly when the check
//! would fail, and so replaces the check. If there is no such access, a load of that byte is added as a probe. A store
//! that may tear is preceded by a probe of the same bytes, which can share its addressing mode.

use planish_ir::{Access, Builder, Field, Function, Op, Origin, Space, Type, Value};
use planish_target::TargetSpec;

/// How many checks may wait for their accesses at once.
const MAX_WAITING: usize = 16;

#[derive(Clone, Copy)]
struct Check {
    address: Value,
    extent: i32,
    /// How many of the last bytes a probe loads.
    bytes: u8,
    /// The native pointer for `address`, once an access after the check has used it.
    pointer: Option<Value>,
    origin: Origin,
}

/// `base` holds the memory's address.
pub fn leave_checks_to_guards(function: &mut Function, target: &TargetSpec, base: Field) {
    let (mut waiting, mut old): (Vec<Check>, Vec<Value>) = Default::default();
    for block in function.blocks.keys() {
        old.append(&mut function.blocks[block].insts);
        for inst in old.drain(..) {
            let check = as_guardable(function, inst);
            if let Op::Load(access) | Op::Store(access) = function.op(inst)
                && access.space == Space::Linear
            {
                let pointer = function.args(inst)[0];
                let may_tear =
                    target.memory.stores_tear && access.bytes > 1 && matches!(function.op(inst), Op::Store(_));
                let (end, before) = (i64::from(access.offset) + i64::from(access.bytes), waiting.len());
                waiting.retain_mut(|check| {
                    let is_its_address = points_at(function, pointer, check.address, base);
                    check.pointer = check.pointer.or(is_its_address.then_some(pointer));
                    let covers = is_its_address && end == i64::from(check.extent);
                    if covers && access.offset >= 0 {
                        check.bytes = access.bytes.min(8);
                    }
                    may_tear || !covers
                });
                if let (true, Op::Load(access) | Op::Store(access)) =
                    (waiting.len() < before, &mut function.values[inst].op)
                {
                    access.space = Space::Guarded;
                }
            }
            if waiting.len() == MAX_WAITING || (check.is_none() && function.relies_on_checks(inst, base)) {
                waiting.drain(..).for_each(|check| probe(&mut Builder::new(function, block), check, base));
            }
            match check {
                Some(check) => waiting.push(check),
                None => function.blocks[block].insts.push(inst),
            }
        }
        waiting.drain(..).for_each(|check| probe(&mut Builder::new(function, block), check, base));
    }
}

/// A check of a constant extent at a 32-bit address, all of which the guards cover.
fn as_guardable(function: &Function, inst: Value) -> Option<Check> {
    let (Op::Bounds { memory: 0, .. }, &[address, extent, _]) = (function.op(inst), function.args(inst)) else {
        return None;
    };
    let extent = i32::try_from(function.as_constant(extent)?).ok().filter(|&extent| extent > 0)?;
    function.is_narrow(address).then_some(Check {
        address,
        extent,
        bytes: 1,
        pointer: None,
        origin: function.values[inst].origin,
    })
}

fn points_at(function: &Function, pointer: Value, address: Value, base: Field) -> bool {
    let is_base = |value| function.is_memory_base(value, base);
    match (function.op(pointer), function.args(pointer)) {
        (Op::Add, &[a, b]) => (is_base(a) && b == address) || (is_base(b) && a == address),
        _ => is_base(pointer) && function.as_constant(address) == Some(0),
    }
}

fn probe(builder: &mut Builder, check: Check, base: Field) {
    let pointer = check.pointer.unwrap_or_else(|| {
        let context = builder.function.floating(Op::Context, Type::I64);
        let memory = builder.load(Type::I64, base.constant_access(), context);
        builder.binary(Op::Add, memory, check.address)
    });
    let (bytes, offset) = (check.bytes, check.extent - i32::from(check.bytes));
    let ty = if bytes == 8 { Type::I64 } else { Type::I32 };
    let probe = builder.load(ty, Access::new(Space::Guarded, bytes, offset), pointer);
    builder.function.values[probe].origin = check.origin;
}
