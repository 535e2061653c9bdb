//! Finds the software conversions between f32 and half-floats, and leaves them to the hardware.
//!
//! [`recognize`] runs before inlining, and gives scalar and vector conversions. [`pack`] runs after it, on a
//! machine with vectors, and converts the lanes of one vector together.

mod bdd;
mod model;
mod pack;
mod recognize;

pub use pack::pack_conversions;
pub use recognize::{may_convert, recognize_conversions};

use planish_ir::{Builder, Function, Lanes, Op, Value, VectorOp};

/// What the software gives for a NaN, besides its sign.
const NAN: u64 = 0x7e00;
const SIGN: u64 = 0x8000;

/// [`Op::ToHalf`] of each f32, in the four lowest 16-bit lanes.
///
/// The hardware's quiet NaNs are those from [`NAN`] up. So a signed minimum mends the positive ones and an
/// unsigned minimum the negative ones, and neither changes a number.
fn packed_halves(builder: &mut Builder, floats: Value) -> Value {
    let mut halves = builder.vector(VectorOp::ToHalf, Lanes::F32, &[floats]);
    for (op, most) in [(VectorOp::MinS, NAN), (VectorOp::MinU, SIGN | NAN)] {
        let most = builder.function.vector_constant(Lanes::I16.splat(most));
        halves = builder.vector(op, Lanes::I16, &[halves, most]);
    }
    halves
}

fn before_bitcast(function: &Function, mut value: Value) -> Value {
    // The simplifier leaves no cast of a cast.
    if function.op(value) == Op::Bitcast {
        value = function.args(value)[0];
    }
    value
}
