//! Replaces software conversions between f32 and f16 with hardware conversions.
//!
//! [`recognize`] runs before a function is inlined, and produces scalar and vector conversions. [`pack`] runs after
//! inlining, on targets with vectors, and converts the lanes of one vector together.

mod bdd;
mod model;
mod pack;
mod recognize;

pub use pack::pack_conversions;
pub use recognize::{may_convert, recognize_conversions};

use planish_ir::{Builder, Function, Lanes, Op, Value, VectorOp};

/// The f16 that the software conversion produces for any NaN, apart from the sign.
const NAN: u64 = 0x7e00;
const SIGN: u64 = 0x8000;

/// [`Op::ToF16`] of each f32, in the four lowest 16-bit lanes.
///
/// The hardware's quiet NaNs have magnitudes from [`NAN`] up. A signed minimum canonicalizes the positive NaNs and an
/// unsigned minimum the negative NaNs, and neither changes any other value.
fn packed_f16s(builder: &mut Builder, floats: Value) -> Value {
    let mut f16s = builder.vector(VectorOp::ToF16, Lanes::F32, &[floats]);
    for (op, most) in [(VectorOp::MinS, NAN), (VectorOp::MinU, SIGN | NAN)] {
        let most = builder.function.vector_constant(Lanes::I16.splat(most));
        f16s = builder.vector(op, Lanes::I16, &[f16s, most]);
    }
    f16s
}

fn before_bitcast(function: &Function, mut value: Value) -> Value {
    // The simplifier leaves no cast of a cast.
    if function.op(value) == Op::Bitcast {
        value = function.args(value)[0];
    }
    value
}
