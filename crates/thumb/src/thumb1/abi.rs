//! The conventions are those of [`crate::abi`], with a low register for the target of an indirect call.

use planish_ir::Signature;
use planish_mach::convention::{self, CallLayout};
use planish_mach::{Reg, RegSet};

use crate::regs::{IP, LR, r};

/// No convention passes a value in it, so a prologue or an epilogue may use it while it is saved.
pub const SPARE: Reg = r(6);

pub struct Abi(pub crate::abi::Abi);

impl convention::Abi for Abi {
    const CALL_TARGET: Reg = SPARE;
    /// The epilogue moves it to ip first.
    const TAIL_CALL_TARGET: Reg = SPARE;
    const RETURN_ADDRESS: Option<Reg> = Some(LR);
    const TRAP_CODE: Reg = r(0);

    fn layout(&self, signature: &Signature) -> CallLayout {
        let layout = self.0.layout(signature);
        CallLayout { clobbers: layout.clobbers | RegSet::of(IP), ..layout }
    }
}
