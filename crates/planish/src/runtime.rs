//! Compiles the parts of the fixed runtime, and merges into an object those that its module calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use planish_debug::CodeSection;
use planish_ir::{FuncId, Op, PassControl, Program};
use planish_mach::trace::Trace;
use planish_mach::{Options, Output};
use planish_object::{Definition, Image};
use planish_opt::{Level, Settings};
use planish_wasm::fixed::{Part, Routine, RoutineImport};

use crate::Target;

/// A part of the runtime as code for one target.
#[derive(Debug)]
pub struct CompiledPart {
    pub part: Part,
    /// The first section is [`Part::text_section`]. A second, if there is one, is the part's `.bss`.
    pub image: Image,
    /// The image as an object of its own.
    pub object: Vec<u8>,
    /// The offset of each routine in the first section, without the Thumb bit.
    pub routines: BTreeMap<Routine, u32>,
    /// The most stack that a routine takes, apart from what it calls outside the part.
    pub stack_bytes: u32,
    listing: String,
    traces: Vec<Trace>,
}

/// Every part that the target has. Each is compiled when it is first asked for.
pub fn parts(target: Target) -> impl Iterator<Item = Arc<CompiledPart>> {
    Part::all(target.back_end().os()).map(move |it| part(target, it))
}

/// The target must have the part.
pub fn part(target: Target, part: Part) -> Arc<CompiledPart> {
    static CACHE: Mutex<Vec<(Target, Arc<CompiledPart>)>> = Mutex::new(Vec::new());
    let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    let is_wanted = |(own, compiled): &&(Target, Arc<CompiledPart>)| (*own, compiled.part) == (target, part);
    if let Some((_, compiled)) = cache().iter().find(is_wanted) {
        return compiled.clone();
    }
    // No lock is held meanwhile: a thread that waits for the passes may take up another module's compile.
    let (compiled, mut cache) = (Arc::new(compile(target, part)), cache());
    if !cache.iter().any(|entry| is_wanted(&entry)) {
        cache.push((target, compiled.clone()));
    }
    compiled
}

fn compile(target: Target, part: Part) -> CompiledPart {
    let (back_end, control) = (target.back_end(), &PassControl::default());
    let (spec, os) = (back_end.spec(), back_end.os());
    let mut program = part.program(&spec, os);
    let settings = Settings { level: Level::Size, target: &spec, os, takes_census: false, control };
    planish_opt::optimize(&mut program, settings).unwrap_or_else(|it| panic!("{part:?}: {}", it.error));
    planish_ir::verify(&program).unwrap_or_else(|error| panic!("{part:?}: {error}"));
    let options = Options {
        optimize: true,
        for_size: true,
        is_counted: false,
        shares_code: false,
        reserves_platform_register: true,
        listing: true,
        traces: true,
    };
    let compiled = back_end.compile(&mut program, options, control).unwrap_or_else(|error| panic!("{error}"));
    let Output { image, listing, traces, .. } = compiled.output;
    let offset = |routine: Routine| {
        let symbol = image.symbols.iter().find(|symbol| symbol.name == routine.symbol());
        (routine, symbol.and_then(|it| it.definition).expect("a part defines its routines").offset as u32)
    };
    let (routines, listing) = (part.routines().map(offset).collect(), listing.expect("it was asked for"));
    CompiledPart {
        part,
        object: planish_object::write_elf(&image).expect("it is small"),
        image,
        routines,
        stack_bytes: compiled.stack.most,
        listing,
        traces,
    }
}

/// What one module needs of the runtime.
pub(crate) struct Needs {
    parts: Vec<Arc<CompiledPart>>,
    /// By the module's symbol.
    called: BTreeMap<String, Routine>,
}

impl Needs {
    /// Finds the routines that the optimized program calls, and notes in it the stack that they take.
    pub fn find(program: &mut Program, imports: &BTreeMap<FuncId, RoutineImport>, target: Target) -> Needs {
        let bodies = program.functions().filter(|_| !imports.is_empty());
        let routine = |op| if let Op::Call(id) = op { Some((id, imports.get(&id)?.routine)) } else { None };
        let called: BTreeMap<FuncId, Routine> = bodies.flat_map(|(_, body)| body.ops()).filter_map(routine).collect();
        for (&id, routine) in &called {
            program.routine_frames[id] = part(target, routine.part()).stack_bytes;
        }
        let parts: BTreeSet<Part> = called.values().map(|routine| routine.part()).collect();
        Needs {
            parts: parts.into_iter().map(|it| part(target, it)).collect(),
            called: called.into_iter().map(|(id, routine)| (program.declarations[id].name.clone(), routine)).collect(),
        }
    }

    /// Appends the parts to the module's code, and defines its symbols for their routines.
    pub fn merge_into(&self, Output { image, listing, .. }: &mut Output) {
        let mut definitions = BTreeMap::new();
        for compiled in &self.parts {
            let section = image.append(&compiled.image);
            for (&routine, &offset) in &compiled.routines {
                let binding = planish_object::Binding::Local;
                // An alias has no size, so tools show the routine's own name.
                definitions.insert(
                    routine,
                    Definition { binding, is_function: true, section, offset: offset.into(), size: 0 },
                );
            }
            listing.iter_mut().for_each(|text| *text += &compiled.listing);
        }
        for symbol in image.symbols.iter_mut().filter(|symbol| symbol.definition.is_none()) {
            let Some(routine) = self.called.get(&symbol.name) else { continue };
            symbol.definition = Some(definitions[routine]);
            if let Some(text) = listing {
                *text += &planish_object::local_alias(&image.machine, &symbol.name, &routine.symbol());
            }
        }
    }

    pub fn code_sections(&self) -> Vec<CodeSection<'_>> {
        let parts = self.parts.iter();
        parts.map(|it| CodeSection { name: it.part.text_section(), traces: it.traces.iter().collect() }).collect()
    }
}
