//! Where arguments and results lie, under the AAPCS64 and under the private convention.
//!
//! The private convention has sixteen integer and sixteen float or vector registers, for arguments and for results.
//! Under both conventions, the upper 32 bits of an i32's register are undefined.

use planish_ir::{Convention, Signature, Type};
use planish_mach::Reg;
use planish_mach::convention::{self, CallLayout, place_in_order};

use crate::regs::{CLOBBERED, LR, TAIL_TARGET, v, x};

pub struct Abi;

impl convention::Abi for Abi {
    const CALL_TARGET: Reg = LR;
    const TAIL_CALL_TARGET: Reg = TAIL_TARGET;
    const RETURN_ADDRESS: Option<Reg> = Some(LR);
    const TRAP_CODE: Reg = x(0);

    fn layout(&self, signature: &Signature) -> CallLayout {
        let count = if signature.convention == Convention::Private { 16 } else { 8 };
        let mut stack_bytes = 0u32;
        let [params, results] = [&signature.params, &signature.results].map(|types| {
            place_in_order(types, (0..count).map(x), (0..8).chain(16..24).take(count.into()).map(v), |ty: Type| {
                let bytes = ty.bytes().max(8);
                stack_bytes = stack_bytes.next_multiple_of(bytes) + bytes;
                stack_bytes - bytes
            })
        });
        CallLayout { params, results, stack_bytes, clobbers: CLOBBERED }
    }
}
