//! Where arguments and results lie, under the AAPCS64 and under the private convention.
//!
//! The private convention passes sixteen integers and sixteen floats or vectors in registers, each way. Results that
//! fit in no register follow the arguments on the stack. Under both, the upper half of an i32's register is unknown.

use planish_ir::{Convention, Signature, Type};
pub use planish_mach::convention::Location;

use crate::regs::{v, x};

#[derive(Clone, Debug)]
pub struct Layout {
    pub params: Vec<Location>,
    pub results: Vec<Location>,
    pub stack_bytes: u32,
}

pub fn layout(signature: &Signature) -> Layout {
    let count = match signature.convention {
        Convention::Private => 16,
        Convention::C => 8,
    };
    let mut stack_bytes = 0u32;
    let mut place = |types: &[Type]| {
        let (mut ints, mut floats) = ((0..count).map(x), (0..8).chain(16..24).take(count.into()).map(v));
        let locate = |ty: &Type| match if ty.is_int() { ints.next() } else { floats.next() } {
            Some(reg) => Location::Reg(reg),
            None => {
                let bytes = ty.bytes().max(8);
                stack_bytes = stack_bytes.next_multiple_of(bytes) + bytes;
                Location::Stack(stack_bytes - bytes)
            }
        };
        types.iter().map(locate).collect()
    };
    let (params, results) = (place(&signature.params), place(&signature.results));
    Layout { params, results, stack_bytes }
}
