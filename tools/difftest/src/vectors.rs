//! What all generators need to know of vectors: values at their edges, and how to pin results that are left open.

use fastrand::Rng;

/// Each relaxed operator, and operands made from `X`, `Y` and `Z` for which all the results that the standard allows
/// are the same, up to the bits of a NaN.
pub fn relaxed_operators() -> Vec<(String, String)> {
    let bytes = |byte: u8| constant(u128::MAX / 255 * u128::from(byte));
    let mut operators = vec![
        ("i8x16.relaxed_swizzle".to_owned(), format!("X (v128.and Y {})", bytes(0x8f))),
        ("i16x8.relaxed_q15mulr_s".to_owned(), "X (i16x8.max_s Y (i16x8.splat (i32.const -32767)))".to_owned()),
        ("i16x8.relaxed_dot_i8x16_i7x16_s".to_owned(), format!("X (v128.and Y {})", bytes(0x7f))),
        ("i32x4.relaxed_dot_i8x16_i7x16_add_s".to_owned(), format!("X (v128.and Y {}) Z", bytes(0x7f))),
    ];
    for shape in ["i8x16", "i16x8", "i32x4", "i64x2"] {
        operators.push((format!("{shape}.relaxed_laneselect"), format!("X Y ({shape}.lt_s Z {})", bytes(0))));
    }
    // Factors of half the precision and of a middling size have an exact product, so fusing changes nothing.
    let floats = [
        ("f32x4", "f32", "", 0x87ff_f000_87ff_f000_u64, 0x3800_0000_3800_0000_u64),
        ("f64x2", "f64", "_zero", 0x80ff_ffff_f800_0000, 0x3f00_0000_0000_0000),
    ];
    for (shape, ty, zero, kept, set) in floats {
        let splat = |value: &str| format!("({shape}.splat ({ty}.const {value}))");
        let [kept, set] = [kept, set].map(|half| constant(u128::from(half) << 64 | u128::from(half)));
        let short = |factor: &str| format!("(v128.or (v128.and {factor} {kept}) {set})");
        for op in ["madd", "nmadd"] {
            operators.push((format!("{shape}.relaxed_{op}"), format!("{} {} Z", short("X"), short("Y"))));
        }
        let nonzero = format!("(v128.bitselect Y {} ({shape}.gt ({shape}.abs Y) {}))", splat("1"), splat("0"));
        for op in ["min", "max"] {
            operators.push((format!("{shape}.relaxed_{op}"), format!("(v128.and X ({shape}.eq X X)) {nonzero}")));
        }
        for (sign, above, below) in [("s", "-0x1p31", "0x1p31"), ("u", "-1", "0x1p32")] {
            let fits = format!("(v128.and ({shape}.gt X {}) ({shape}.lt X {}))", splat(above), splat(below));
            operators.push((format!("i32x4.relaxed_trunc_{shape}_{sign}{zero}"), format!("(v128.and X {fits})")));
        }
    }
    operators
}

/// Sets every bit of the lanes that are NaNs, by way of a local. Integer shapes have none.
pub fn with_fixed_nans(shape: &str, value: &str, local: &str) -> String {
    match shape.starts_with('f') {
        true => format!("(v128.or (local.tee {local} {value}) ({shape}.ne (local.get {local}) (local.get {local})))"),
        false => value.to_owned(),
    }
}

pub fn constant(bits: u128) -> String {
    format!("(v128.const i64x2 {:#x} {:#x})", bits as u64, (bits >> 64) as u64)
}

/// Lanes of one width at the edges of integers or of floats, and often all alike.
pub fn edge(rng: &mut Rng) -> u128 {
    let (bits, are_floats, are_alike) = (8 << rng.u32(..4), rng.bool(), rng.u8(..3) == 0);
    let mut lane = || {
        let (top, float) = (1u64 << (bits - 1), crate::calls::float(rng));
        let integers = [0, 1, u64::MAX, top, top - 1, rng.u64(..40), (1 << rng.u32(..bits)) - 1, rng.u64(..)];
        let lane = match bits {
            32 if are_floats => (float as f32).to_bits().into(),
            64 if are_floats => float.to_bits(),
            _ => integers[rng.usize(..8)],
        };
        u128::from(lane & u64::MAX >> (64 - bits))
    };
    let first = lane();
    (1..128 / bits).fold(first, |vector, at| vector | if are_alike { first } else { lane() } << (at * bits))
}
