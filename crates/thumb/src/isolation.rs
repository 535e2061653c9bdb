//! Describes the code to the isolation check.

use planish_ir::{ContextSource, Linkage};
use planish_mach::RegSet;
use planish_mach::outline::{Calling, Made, Numbering, Outline};

use crate::backend::Thumb;
use crate::regs::{CORE, FUEL, LR, PC, s};
use crate::unwind::Unwinder;

/// The lifter numbers the core registers, and then s16 to s31.
pub const fn mask(regs: RegSet) -> u64 {
    (regs.0 & CORE.0) | (regs.0 & RegSet::range(s(16), s(31)).0) >> 16
}

/// s0 to s15 come after those.
fn units(regs: RegSet) -> u64 {
    mask(regs) | (regs & RegSet::range(s(0), s(15))).0 << 16
}

pub const NUMBERING: Numbering =
    Numbering { first_stack_place: 32, mask, always_clobbered: mask(RegSet::of(PC)), units: Some(units) };

pub fn outline(thumb: &Thumb, made: Made, unwinder: &Unwinder) -> Outline {
    let mut outline = Made { exits: &unwinder.exits, ..made }.outline(&thumb.abi, &NUMBERING);
    if let Some(fuel) = thumb.fuel {
        // Only the host's functions, and those that it calls, keep the register.
        let declarations = made.unit.program.declarations.iter();
        for (id, _) in
            declarations.filter(|(_, it)| it.context == ContextSource::Caller && it.linkage == Linkage::Local)
        {
            outline.calls[id].clobbers |= mask(RegSet::of(FUEL));
        }
        outline.stubs.iter().for_each(|&id| outline.calls[id].needs_context = true);
        let clobbers = mask(RegSet::from_iter([FUEL, LR, PC]));
        outline.calls[fuel.shim_function()] = Calling { clobbers, needs_context: true, ..Calling::default() };
        outline.refill = Some(fuel.shim_function());
        let runtime = &made.unit.program.runtime;
        let (refill, suspend) = (runtime.fuel.map(|it| it.refill), runtime.suspension.as_ref().map(|it| it.suspend));
        for id in [outline.refill, refill, suspend].into_iter().flatten() {
            outline.calls[id].keeps_scratch = suspend.is_none() || unwinder.saved_by_suspension().contains(s(0));
        }
    }
    let has_slot = unwinder.lends_platform_register && outline.unwinds_by.is_some();
    Outline {
        platform_slot: has_slot.then(|| unwinder.platform_slot()),
        catch_bytes: unwinder.catch_bytes(),
        unchanged: mask(unwinder.unsaved()),
        ..outline
    }
}
