//! Where arguments and results lie, under System V and under the private convention.
//!
//! The private convention preserves the same registers, but passes up to eight integers and sixteen floats or
//! vectors each way, and keeps the upper half of an i32's register zero. Results that fit in no register follow the
//! arguments on the stack.

use planish_ir::{Convention, Signature, Type};
pub use planish_mach::convention::Location;
use planish_mach::{Reg, RegSet};

use crate::regs::{FLOAT, GENERAL, PRESERVED, RAX, RCX, RDI, RDX, RSI, RSP, r};

/// What a call may destroy.
pub const CLOBBERED: RegSet = RegSet((GENERAL.0 | FLOAT.0) & !(PRESERVED.0 | RegSet::of(RSP).0));

const ARGUMENTS: [Reg; 8] = [RDI, RSI, RDX, RCX, r(8), r(9), RAX, r(10)];
const RESULTS: [Reg; 8] = [RAX, RDX, RCX, RSI, RDI, r(8), r(9), r(10)];

pub struct Layout {
    pub params: Vec<Location>,
    pub results: Vec<Location>,
    pub stack_bytes: u32,
    pub convention: Convention,
}

pub fn layout(signature: &Signature) -> Layout {
    let (int_count, float_count) = match signature.convention {
        Convention::Private => (8, 16),
        Convention::C => (6, 8),
    };
    let mut stack_bytes = 0;
    let mut place = |types: &[Type], ints: [Reg; 8]| {
        let (mut ints, mut floats) = (ints.into_iter().take(int_count), FLOAT.iter().take(float_count));
        let locate = |ty: &Type| match if ty.is_int() { ints.next() } else { floats.next() } {
            Some(reg) => Location::Reg(reg),
            None => {
                let at = stack_bytes;
                stack_bytes += ty.bytes().max(8);
                Location::Stack(at)
            }
        };
        types.iter().map(locate).collect()
    };
    let (params, results) = (place(&signature.params, ARGUMENTS), place(&signature.results, RESULTS));
    Layout { params, results, stack_bytes, convention: signature.convention }
}
