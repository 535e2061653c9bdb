//! The text form. Each item, label and instruction has a line to itself, and `;` starts a comment.
//!
//! ```
//! let text = r#"
//! pointer i32                  ; the default
//! trap unwind 0                ; the default
//! stack_limit 4                ; `runtime.rs` has the other lines of this kind
//! signature s0(i32) -> i32
//! data greeting guest "hi\00" align 4 exported      ; or `table "..."`, or `reserved 16`
//! data entries functions [&sum, null] align 4
//! func log(i32) c imported
//!
//! func sum(v0: i32) -> i32 {   ; also: c, exported, weak, catches, context param 8, frame 16, noinline, cold
//!   v1 = load8_u.i32 linear [v0+4]
//!   branch v1, b1(5:i64) cold, b2 weight 10
//! b1(v2: i64):
//!   store64 field [ctx-8] align 8, v2
//!   trap unreachable
//! b2:
//!   v3 = call sum(v1)
//!   v4 = result.i32 v3, 0
//!   return v4
//! }"#;
//! planish_ir::verify(&planish_ir::parse(text).unwrap()).unwrap();
//! ```
//!
//! Floating values stand in place: `8`, `ctx`, `frame`, `code_start`, `&name`.
//! A bare number is an i32, unless it is an operand that must have the type of the result. Other constants name their
//! type: `8:i64`, `1.5:f32`, or as bits `0x7fc00000:f32`, `0xff:v128`. A name that is not an identifier is quoted. The
//! second symbol with the same name is `name#2`.

mod lex;
mod parse;
mod parse_body;
mod print;
mod print_body;
mod runtime;

pub use lex::ParseError;
pub use parse::parse;
pub(crate) use print::Names;
pub use print::Printer;
pub(crate) use print_body::BodyPrinter;

use crate::{Op, Space, Type};

const SPACES: [Space; 6] =
    [Space::Linear, Space::Guarded, Space::Sparse, Space::Field, Space::Indirect, Space::Constant];

fn space_name(space: Space) -> &'static str {
    match space {
        Space::Linear => "linear",
        Space::Guarded => "guarded",
        Space::Sparse => "sparse",
        Space::Field => "field",
        Space::Indirect => "indirect",
        Space::Constant => "constant",
    }
}

/// The type of a bare number as an argument of an instruction that gives a `ty`.
fn implied_type(op: Op, ty: Type, index: usize) -> Type {
    let uniform = ty != Type::V128 && (op.accepts(ty, &[ty]) || op.accepts(ty, &[ty, ty]));
    if uniform || (op == Op::Select && index > 0) { ty } else { Type::I32 }
}
