//! Gathers what a Cortex-M object records for `planish verify`.

use std::collections::BTreeMap;

use planish_ir::{FuncId, Program, Signature, Type};
use planish_object::Image;
use planish_object::record::{self, Assumption, Boundary, InstanceLayout, Record, Restored};
use planish_opt::{Assumptions, Facts};
use planish_thumb::Cpu;
use planish_wasm::{Home, Interface};

/// What the names of the compiler's own routines start with.
const ROUTINE: &str = "planish.";

/// Holds the facts that must be captured before the optimizer changes them.
pub(crate) struct Recorder {
    flags: BTreeMap<String, String>,
    interface: Interface,
    /// The original signatures of the module's functions.
    signatures: Vec<Signature>,
}

impl Recorder {
    pub fn new(program: &Program, interface: &Interface, flags: BTreeMap<String, String>) -> Recorder {
        let own = program.declarations.values().take(interface.internals.functions as usize);
        Recorder {
            flags,
            interface: interface.clone(),
            signatures: own.map(|declaration| declaration.signature.clone()).collect(),
        }
    }

    pub fn finish(self, program: &Program, assumptions: &Assumptions, cpu: Cpu, image: &Image) -> Record {
        let (mut functions, mut routines) = (BTreeMap::new(), BTreeMap::new());
        for (id, function) in planish_thumb::conventions(program, cpu, image) {
            match program.declarations[id].name.strip_prefix(ROUTINE) {
                Some(name) if name.starts_with("outlined.") || name.starts_with("trap_") => {}
                Some(name) => _ = routines.insert(name.to_owned(), function),
                None if program.bodies[id].is_none() => {}
                None => functions.extend(self.as_declared(id, function, assumptions).map(|it| (id.as_u32(), it))),
            }
        }
        let Interface { imports, exports, internals, memories, instance_bytes, .. } = &self.interface;
        let is_stack_pointer = |home: &Home| {
            assumptions.stack_pointer.is_some_and(|(field, _)| *home == Home::Own { start: field.offset, size: None })
        };
        Record {
            version: record::VERSION,
            flags: self.flags,
            layout: InstanceLayout {
                bytes: *instance_bytes,
                context: internals.context,
                unwind: program.runtime.traps.exit.frame().map(|field| field.offset),
                stack_limits: internals.stack_limits.clone(),
                scratch: internals.scratch.clone(),
                fuel: internals.fuel,
                first_address: memories.first().map_or(0, |memory| memory.first as u32),
                memories: homes(&internals.memories),
                tables: homes(&internals.tables),
                globals: homes(&internals.globals),
                data_lengths: internals.data_lengths.clone(),
                element_lengths: internals.element_lengths.clone(),
                references: internals.references.clone(),
                type_tags: BTreeMap::new(),
                stack_pointer: internals.globals.iter().position(is_stack_pointer).map(|global| global as u32),
            },
            imports: imports.iter().map(|import| import.c_name.clone()).collect(),
            exports: exports.iter().map(|export| export.c_name.clone()).collect(),
            functions,
            routines,
            boundary: Boundary {
                restored: internals.restored.map(|(global, at_entry)| Restored { global, at_entry }),
                zeros: internals.zeros.clone(),
                initializer: internals.initializer,
            },
            element_pointers: internals.element_pointers.clone(),
        }
    }

    /// Restates `function` in terms of the parameters that the module declares. `None` if it is not one of the
    /// module's, or if its values no longer match those one to one, as when a tail call passes some through fields.
    fn as_declared(
        &self,
        id: FuncId,
        function: record::Function,
        assumptions: &Assumptions,
    ) -> Option<record::Function> {
        let Signature { params, results, .. } = self.signatures.get(id.as_u32() as usize)?;
        let kept = assumptions.kept[id].clone().unwrap_or_else(|| vec![true; function.params.len()]);
        let gives_all =
            function.results.len() == results.len() || (function.results.is_empty() && assumptions.kept[id].is_some());
        if kept.len() != params.len() || !gives_all || !params.iter().chain(results).all(|ty| ty.is_int()) {
            return None;
        }
        let mut passed = function.params.into_iter();
        let places = kept.into_iter().map(|is_kept| if is_kept { passed.next() } else { Some(Vec::new()) });
        let is_known = |(_, (facts, ty)): &(u32, (&Facts, &Type))| **facts != Facts::unknown(**ty);
        let known = (0..).zip(assumptions.params[id].iter().zip(params)).filter(is_known);
        let assumptions = known.map(|(index, (&facts, _))| (index, assumption(facts))).collect();
        Some(record::Function { params: places.collect::<Option<_>>()?, assumptions, ..function })
    }
}

fn homes(homes: &[Home]) -> Vec<record::Home> {
    let recorded = |home: &Home| match *home {
        Home::Constant => record::Home::Constant,
        Home::Own { start, size } => record::Home::Own { start, size },
        Home::Imported { binding } => record::Home::Imported { binding },
    };
    homes.iter().map(recorded).collect()
}

fn assumption(Facts { umin, umax, smin, smax, zeros }: Facts) -> Assumption {
    Assumption { unsigned: (umin, umax), signed: (smin, smax), zeros }
}
