//! Describes the code to the isolation check.

use cranelift_entity::SecondaryMap;
use planish_ir::{Convention, FuncId, Type};
use planish_mach::convention::{Abi as _, Location};
use planish_mach::outline::{Calling, Outline};
use planish_mach::stubs::TrapStubs;
use planish_mach::{Backend, RegSet, Unit};

use crate::backend::Thumb;
use crate::regs::{CORE, FUEL, LR, PC, s};
use crate::unwind::Unwinder;

/// The lifter numbers the core registers, then s16 to s31, and then the words on the stack.
const FIRST_STACK_PLACE: u32 = 32;

fn mask(regs: RegSet) -> u32 {
    (regs & CORE).0 as u32 | ((regs & RegSet::range(s(16), s(31))).0 >> 16) as u32
}

fn places(locations: &[Location], types: &[Type]) -> Vec<Vec<u32>> {
    let words = |(&location, ty): (&Location, &Type)| match location {
        _ if !ty.is_int() => Vec::new(),
        Location::Reg(reg) => vec![reg.index() as u32],
        Location::Pair(low, high) => vec![low.index() as u32, high.index() as u32],
        Location::Stack(offset) => {
            (offset / 4..(offset + ty.bytes()) / 4).map(|word| FIRST_STACK_PLACE + word).collect()
        }
    };
    locations.iter().zip(types).map(words).collect()
}

pub fn outline(
    thumb: &Thumb,
    unit: Unit,
    unwinder: &Unwinder,
    traps: &TrapStubs,
    frames: &SecondaryMap<FuncId, u32>,
) -> Outline {
    let Unit { program, requirements, .. } = unit;
    let counter = thumb.fuel.map_or(RegSet::EMPTY, |_| RegSet::of(FUEL));
    let mut calls = SecondaryMap::new();
    for (id, declaration) in
        program.declarations.iter().filter(|&(id, it)| program.bodies[id].is_some() || it.linkage.is_external())
    {
        let (signature, layout) = (&declaration.signature, thumb.abi.layout(&declaration.signature));
        calls[id] = Calling {
            clobbers: mask(RegSet::of(PC))
                | mask(if signature.convention == Convention::Private {
                    layout.clobbers | counter
                } else {
                    layout.clobbers
                }),
            stack_arguments: layout.stack_bytes,
            frame: frames[id],
            needs_context: requirements.context[id],
            params: places(&layout.params, &signature.params),
            results: places(&layout.results, &signature.results),
        };
    }
    let (exits, refill) = (&unwinder.exits, thumb.fuel.map(|fuel| fuel.shim_function()));
    let unwinds = !exits.fields.is_empty();
    let stubs = Vec::from_iter(traps.values().copied().chain((!unwinds).then_some(exits.leave)));
    for &id in stubs.iter().chain(&refill) {
        let needs_context = unwinds || thumb.fuel.is_some() || (id != exits.leave && exits.trap != exits.leave);
        let clobbers = mask(counter | RegSet::of(LR) | RegSet::of(PC));
        calls[id] = Calling { clobbers, needs_context, ..Calling::default() };
    }
    Outline {
        calls,
        stubs,
        refill,
        unwinds_by: unwinds.then_some(exits.leave),
        catches: unwinder.catches.clone(),
        platform_slot: unwinder.lends_platform_register.then(|| unwinder.platform_slot()).filter(|_| unwinds),
        allowance: thumb.stack_allowance(),
        unchanged: mask(unwinder.unsaved()),
    }
}
