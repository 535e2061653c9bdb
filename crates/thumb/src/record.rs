//! How each private function is called, for the object's record.

use std::collections::BTreeMap;

use planish_ir::{Convention, FuelCounter, FuncId, Function, Program, Type};
use planish_mach::convention::{Abi as _, Location};
use planish_mach::{Reg, Requirements};
use planish_object::Image;
use planish_object::record::{self, Place};
use rustc_hash::FxHashMap;

use crate::Cpu;
use crate::abi::Abi;
use crate::regs::{CORE, FUEL};
use crate::unwind::{RETURN_STUB, reach_the_host};

/// The functions of a compiled program that take and give only integers, and that have a symbol to themselves.
/// Each has the parameters that its declaration does, and no assumptions.
pub fn conventions(program: &Program, cpu: Cpu, image: &Image) -> BTreeMap<FuncId, record::Function> {
    let mut offsets: FxHashMap<&str, Option<u32>> = FxHashMap::default();
    for (symbol, definition) in image.symbols.iter().filter_map(|symbol| Some((symbol, symbol.definition?))) {
        offsets.entry(&symbol.name).and_modify(|offset| *offset = None).or_insert(Some(definition.offset as u32));
    }
    let (abi, requirements) = (Abi::new(program, cpu), Requirements::of(program));
    let may_trap = requirements.graph.spread_to_callers(program, Function::may_trap, |_| true);
    // If entries catch only to restore the host's registers, code finds the saved values through the context.
    let finds_frame = offsets.contains_key(format!("planish.{RETURN_STUB}").as_str());
    let reaches_host = reach_the_host(program, &requirements);
    // Any call may change the fuel register.
    let counter = program.runtime.fuel_in(FuelCounter::Register).map(|_| FUEL);
    let describe = |id: FuncId| {
        let declaration = &program.declarations[id];
        let (signature, offset) = (&declaration.signature, (*offsets.get(declaration.name.as_str())?)?);
        let layout = (signature.convention == Convention::Private).then(|| abi.layout(signature))?;
        Some(record::Function {
            offset,
            params: places(&layout.params, &signature.params)?,
            results: places(&layout.results, &signature.results)?,
            clobbers: (layout.clobbers & CORE).iter().chain(counter).fold(0, |bits, reg| bits | 1 << reg.index()),
            uses_context: requirements.context[id] || (finds_frame && reaches_host[id]),
            may_trap: may_trap[id],
            assumptions: BTreeMap::new(),
        })
    };
    program.declarations.keys().filter_map(|id| Some((id, describe(id)?))).collect()
}

fn places(locations: &[Location], types: &[Type]) -> Option<Vec<Vec<Place>>> {
    let core = |reg: Reg| Place::Core(reg.index() as u8);
    let words = |(&location, ty): (&Location, &Type)| match location {
        _ if !ty.is_int() => None,
        Location::Reg(reg) => Some(vec![core(reg)]),
        Location::Pair(low, high) => Some(vec![core(low), core(high)]),
        Location::Split(..) => None,
        Location::Stack(offset) => Some((offset..offset + ty.bytes()).step_by(4).map(Place::Stack).collect()),
    };
    locations.iter().zip(types).map(words).collect()
}
