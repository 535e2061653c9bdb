//! What a back end tells the isolation check of the code that it has made.

use cranelift_entity::SecondaryMap;
use planish_ir::{FuncId, Signature, Trap, Type};

use crate::convention::{Abi, Location};
use crate::stubs::{Exits, TrapStubs};
use crate::{RegSet, Unit};

/// Registers are numbered as in the lifter, and a set of them is a mask.
#[derive(Default)]
pub struct Outline {
    /// For each function that is declared.
    pub calls: SecondaryMap<FuncId, Calling>,
    /// The functions that raise a trap. The back end has written them.
    pub stubs: Vec<FuncId>,
    /// The one that a fault in guard pages leads to.
    pub out_of_bounds: Option<FuncId>,
    /// The function through which charges refill the fuel, if the back end has written one.
    pub refill: Option<FuncId>,
    /// The routine that returns from the innermost catching function, if traps do so.
    pub unwinds_by: Option<FuncId>,
    /// Where a catching function's frame has the host's platform register, if code changes that.
    pub platform_slot: Option<u32>,
    /// The depth of the frame that a catching function records, with any return address that its caller has pushed.
    pub catch_bytes: u32,
    /// The registers that no code writes.
    pub unchanged: u64,
    /// What any function may push below its frame.
    pub allowance: u32,
    /// Whether private functions pass an i32 with zeros above it.
    pub extends_i32: bool,
    /// The number that a register holds for bounds checks, in the functions that say [`Calling::needs_base`].
    pub limit: Option<u32>,
    /// Unless it is 0, the number that a second register holds there.
    pub bias: u32,
}

#[derive(Clone, Default)]
pub struct Calling {
    pub clobbers: u64,
    pub stack_arguments: u32,
    pub frame: u32,
    pub needs_context: bool,
    /// See [`crate::Requirements::base`].
    pub needs_base: bool,
    /// Where each word of each integer lies, as in a certificate's clause.
    pub params: Vec<Vec<u32>>,
    pub results: Vec<Vec<u32>>,
    /// The rest is only for a target that has images. These two are all the registers of those, as the lifter's units.
    pub param_units: u64,
    pub result_units: u64,
    /// The last of the bytes on the stack, which are results.
    pub stack_results: u32,
    /// The places on the stack that only align an argument.
    pub gaps: Vec<u32>,
    /// Whether it keeps the float registers that a call may change.
    pub keeps_scratch: bool,
}

/// How a lifter numbers registers.
pub struct Numbering {
    /// The number of the first word on the stack. A general register has its own index.
    pub first_stack_place: u32,
    pub mask: fn(RegSet) -> u64,
    /// What any call changes, whatever its convention says.
    pub always_clobbered: u64,
    /// Like `mask`, with the registers that the lifter does not follow. A target has this if it has images.
    pub units: Option<fn(RegSet) -> u64>,
}

impl Numbering {
    fn calling(&self, abi: &impl Abi, signature: &Signature, word: Type) -> Calling {
        let words = |(&location, ty): (&Location, &Type)| match location {
            _ if !ty.is_int() => Vec::new(),
            Location::Reg(reg) => vec![reg.index() as u32],
            Location::Pair(low, high) => vec![low.index() as u32, high.index() as u32],
            Location::Split(low, high) => vec![low.index() as u32, self.first_stack_place + high / word.bytes()],
            Location::Stack(offset) => {
                let words = offset / word.bytes()..(offset + ty.bytes()).div_ceil(word.bytes());
                words.map(|word| self.first_stack_place + word).collect()
            }
        };
        let layout = abi.layout(signature);
        let units = |locations: &[Location], types: &[Type]| {
            let registers = locations.iter().zip(types).map(|(&location, ty)| match location {
                Location::Reg(first) => RegSet(((1 << ty.bytes().div_ceil(word.bytes())) - 1) << first.index()),
                Location::Pair(low, high) => RegSet::from_iter([low, high]),
                Location::Split(low, _) => RegSet::of(low),
                Location::Stack(_) => RegSet::EMPTY,
            });
            self.units.map_or(0, |units| units(registers.fold(RegSet::EMPTY, |all, some| all | some)))
        };
        let (mut gaps, mut end) = (Vec::new(), 0);
        for (&location, ty) in layout.params.iter().zip(&signature.params) {
            let (start, bytes) = match location {
                Location::Stack(offset) => (offset, ty.bytes()),
                Location::Split(_, offset) => (offset, word.bytes()),
                _ => continue,
            };
            gaps.extend((end / word.bytes()..start / word.bytes()).map(|gap| self.first_stack_place + gap));
            end = (start + bytes).next_multiple_of(word.bytes());
        }
        Calling {
            param_units: units(&layout.params, &signature.params),
            result_units: units(&layout.results, &signature.results),
            stack_results: layout.stack_bytes.saturating_sub(end),
            gaps,
            clobbers: self.always_clobbered | (self.mask)(layout.clobbers),
            stack_arguments: layout.stack_bytes,
            params: layout.params.iter().zip(&signature.params).map(words).collect(),
            results: layout.results.iter().zip(&signature.results).map(words).collect(),
            ..Calling::default()
        }
    }
}

/// What the driver has made of a program, apart from its instructions.
#[derive(Clone, Copy)]
pub struct Made<'a> {
    pub unit: Unit<'a>,
    pub exits: &'a Exits,
    pub traps: &'a TrapStubs,
    /// The functions' frame sizes.
    pub frames: &'a SecondaryMap<FuncId, u32>,
    pub allowance: u32,
}

impl Made<'_> {
    /// The parts that all back ends have alike.
    pub fn outline(self, abi: &impl Abi, numbering: &Numbering) -> Outline {
        let Made { unit: Unit { program, requirements, .. }, exits, traps, frames, allowance } = self;
        let mut calls: SecondaryMap<FuncId, Calling> = (program.declarations.iter())
            .map(|(id, declaration)| {
                let calling = numbering.calling(abi, &declaration.signature, program.pointer);
                let (needs_context, needs_base) = (requirements.context[id], requirements.base[id]);
                (id, Calling { frame: frames[id], needs_context, needs_base, ..calling })
            })
            .collect();
        let unwinds = !exits.fields.is_empty();
        let stubs = Vec::from_iter(traps.values().copied().chain((!unwinds).then_some(exits.leave)));
        for &id in &stubs {
            calls[id].needs_context = unwinds || (id != exits.leave && exits.trap != exits.leave);
        }
        let out_of_bounds = traps.get(&Trap::MemoryOutOfBounds).copied();
        Outline {
            calls,
            stubs,
            out_of_bounds,
            unwinds_by: unwinds.then_some(exits.leave),
            allowance,
            ..Outline::default()
        }
    }
}
