//! Where arguments and results lie, under System V and under the private convention.
//!
//! The private convention has the same callee-saved registers, but eight integer and sixteen float or vector registers
//! for arguments and for results. It keeps the upper 32 bits of an i32's register zero.

use planish_ir::{Convention, Signature, Type};
use planish_mach::convention::{self, CallLayout, place_in_order};
use planish_mach::{Reg, RegSet};

use crate::regs::{FLOAT, GENERAL, PRESERVED, RAX, RCX, RDI, RDX, RSI, RSP, SCRATCH, r};

/// The caller-saved registers.
pub const CLOBBERED: RegSet = RegSet((GENERAL.0 | FLOAT.0) & !(PRESERVED.0 | RegSet::of(RSP).0));

const ARGUMENTS: [Reg; 8] = [RDI, RSI, RDX, RCX, r(8), r(9), RAX, r(10)];
const RESULTS: [Reg; 8] = [RAX, RDX, RCX, RSI, RDI, r(8), r(9), r(10)];

pub struct Abi;

impl convention::Abi for Abi {
    const CALL_TARGET: Reg = SCRATCH;
    const TAIL_CALL_TARGET: Reg = SCRATCH;
    const RETURN_ADDRESS: Option<Reg> = None;
    const TRAP_CODE: Reg = RAX;

    fn layout(&self, signature: &Signature) -> CallLayout {
        let (ints, floats) = if signature.convention == Convention::Private { (8, 16) } else { (6, 8) };
        let mut stack_bytes = 0;
        let [params, results] = [(&signature.params, ARGUMENTS), (&signature.results, RESULTS)].map(|(types, regs)| {
            place_in_order(types, regs.into_iter().take(ints), FLOAT.iter().take(floats), |ty: Type| {
                stack_bytes += ty.bytes().max(8);
                stack_bytes - ty.bytes().max(8)
            })
        });
        CallLayout { params, results, stack_bytes, clobbers: CLOBBERED }
    }
}
