//! What each function of an image is given and gives back, so that it need read nothing else of the host's.

use planish_check::certificate::{Clause, Contract, NONE, clause, flag};
use planish_check::isa::Isa;
use planish_ir::{FuncId, Pointee};

use super::Drafter;
use crate::isolation::architecture::{Architecture, with_lifter};

impl Drafter<'_> {
    fn is_image(&self) -> bool {
        self.object.image().veneers.is_some()
    }

    /// The register that holds the fuel, as a mask.
    fn fuel(&self) -> u64 {
        self.compiled.outline.refill.map_or(0, |_| with_lifter!(self.object.architecture, I => unit(I::FUEL)))
    }

    pub(super) fn trap_arguments(&self) -> u64 {
        let always = with_lifter!(self.object.architecture, I => unit(I::RESULT) | unit(I::CONTEXT));
        if self.is_image() { always | self.fuel() } else { 0 }
    }

    pub(super) fn gaps(&self, id: FuncId) -> impl Iterator<Item = Clause> {
        let places = self.compiled.outline.calls[id].gaps.iter().filter(|_| self.is_image());
        places.map(|&place| Clause { kind: clause::GAP, place, ..Clause::default() })
    }

    pub(super) fn with_units(&self, id: FuncId, contract: Contract) -> Contract {
        if !self.is_image() {
            return contract;
        }
        let (calling, [context, memory, bias]) = (
            &self.compiled.outline.calls[id],
            with_lifter!(self.object.architecture, I => [I::CONTEXT, I::MEMORY, I::BIAS].map(unit)),
        );
        let memory = memory | if self.compiled.outline.bias != 0 { bias } else { 0 };
        let when = |flags, bits| if contract.has(flags) { bits } else { 0 };
        let fuel = contract.clobbers & self.fuel();
        // A counted buffer is where a copy or a fill goes.
        let is_counted = |to: Pointee| matches!(to, Pointee::Buffer { count: Some(_), .. });
        let is_write_only = contract.has(flag::ENTRY | flag::ENTRY_BODY)
            || (!contract.has(flag::IMPORT) && self.compiled.program.pointers[id].iter().any(|it| is_counted(it.to)));
        Contract {
            flags: contract.flags
                | if is_write_only { flag::WRITE_ONLY } else { 0 }
                | if calling.keeps_scratch { flag::KEEPS_SCRATCH } else { 0 },
            arguments: calling.param_units | fuel | when(flag::CONTEXT, context) | when(flag::MEMORY, memory),
            results: calling.result_units | fuel,
            stack_results: calling.stack_results,
            ..contract
        }
    }
}

fn unit(register: u32) -> u64 {
    if register == NONE { 0 } else { 1 << register }
}
