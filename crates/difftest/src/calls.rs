//! Chooses what to call, and with which arguments.

use fastrand::Rng;
use planish_run::{Command, Module, Value};
use planish_wasm::{ItemType, ValueType};

use crate::AFTER_EACH_CALL;

const CALLS_PER_EXPORT: usize = 4;

/// Instantiates the module, which has the index `module` in its batch, and calls its exports in a random
/// order. Its state is read after each step.
pub fn commands(rng: &mut Rng, module: usize, compiled: &Module) -> Vec<Command> {
    let mut readings = Vec::from_iter(compiled.interface.memory.map(|_| Command::HashMemory { module }));
    let mut calls = Vec::new();
    for (export, item) in compiled.interface.exports.iter().enumerate() {
        match &item.ty {
            ItemType::Function(_) if item.name == AFTER_EACH_CALL => {
                readings.push(Command::Call { module, export, arguments: Vec::new() });
            }
            ItemType::Function(ty) => calls.extend((0..CALLS_PER_EXPORT).map(|_| Command::Call {
                module,
                export,
                arguments: ty.params.iter().map(|&ty| argument(rng, ty)).collect(),
            })),
            ItemType::Global(_) => readings.push(Command::ReadGlobal { module, export }),
            ItemType::Memory(_) | ItemType::Table(_) => {}
        }
    }
    rng.shuffle(&mut calls);
    let steps = [Command::Instantiate { module, imports: Vec::new() }].into_iter().chain(calls);
    steps.flat_map(|step| [step].into_iter().chain(readings.iter().cloned())).collect()
}

fn argument(rng: &mut Rng, ty: ValueType) -> Value {
    match ty {
        ValueType::I32 => Value::I32(integer(rng, 32) as i32),
        ValueType::I64 => Value::I64(integer(rng, 64)),
        ValueType::F32 if rng.u8(..4) == 0 => Value::F32(rng.u32(..)),
        ValueType::F32 => Value::F32((float(rng) as f32).to_bits().wrapping_add_signed(nudge(rng).into())),
        ValueType::F64 if rng.u8(..4) == 0 => Value::F64(rng.u64(..)),
        ValueType::F64 => Value::F64(float(rng).to_bits().wrapping_add_signed(nudge(rng).into())),
        ValueType::FuncRef => Value::NullFunc,
        ValueType::ExternRef if rng.bool() => Value::NullExtern,
        ValueType::ExternRef => Value::Extern(rng.u32(..100)),
    }
}

/// Mostly a count, an address, or the neighbour of a power of two.
fn integer(rng: &mut Rng, bits: u32) -> i64 {
    match rng.u8(..8) {
        0 => rng.i64(-2..=2),
        1 | 2 => rng.i64(0..70),
        3 => rng.i64(0..1 << 16),
        4 => (rng.i64(1..=3) << 16) - rng.i64(0..=40),
        5 => (1i64 << rng.u32(..bits)).wrapping_add(nudge(rng).into()),
        6 => (-1i64 << [31, bits - 1][rng.usize(..2)]).wrapping_add(nudge(rng).into()),
        _ => rng.i64(..),
    }
}

/// With a nudge, these give the subnormals, the signalling NaNs and both sides of each conversion's limit.
fn float(rng: &mut Rng) -> f64 {
    let magnitude = match rng.u8(..4) {
        0 => [0.0, 1.0, f64::INFINITY, f64::from_bits(0x7ff8 << 48), f64::MIN_POSITIVE][rng.usize(..5)],
        1 => (1u128 << [23, 24, 31, 32, 52, 53, 63, 64][rng.usize(..8)]) as f64,
        2 => f64::from(rng.u8(..20)) / 2.0,
        _ => rng.f64() * 1000.0,
    };
    if rng.bool() { -magnitude } else { magnitude }
}

fn nudge(rng: &mut Rng) -> i8 {
    [0, 0, 1, -1][rng.usize(..4)]
}
