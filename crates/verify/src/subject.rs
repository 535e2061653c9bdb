//! A module and an object together, once the object's hints have been checked against the module.
//!
//! What is checked here is that the hints make sense: that fields do not overlap, that a global without one cannot
//! change, that a symbol is its export's. Whether the code keeps to them is then part of each proof.

use std::collections::BTreeMap;

use planish_object::record::{self, Place};

use crate::Error;
use crate::elf::Object;
use crate::machine::Entry;
use crate::wasm::{Callee, Module, PAGE_BITS, Signature, survey};

/// The flags whose effect on a module's meaning is modelled, or that have none.
const KNOWN_FLAGS: [&str; 10] =
    ["target", "float-abi", "O", "abi", "bounds", "features", "memory", "table", "stack-limit", "name"];

/// The registers in which a private function may take and give values.
const ARGUMENT_REGISTERS: u8 = 7;

/// A word of the instance's state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// Of a global, from this bit up.
    Global(u32, u32),
    MemorySize,
    Unwind,
    StackLimit,
}

pub struct Subject {
    pub module: Module,
    pub object: Object,
    /// By function index.
    pub callees: Vec<Callee>,
    pub is_direct: bool,
    pub is_checked: bool,
    pub has_dsp: bool,
    /// The least and the most bytes of linear memory.
    pub memory: (u32, u32),
    pub fields: BTreeMap<i32, Field>,
    /// The function and the routine that starts at each place in the code.
    pub function_at: BTreeMap<u32, u32>,
    pub routine_at: BTreeMap<u32, String>,
    /// The imported function of each symbol.
    pub imports: BTreeMap<String, u32>,
    /// By function, where each of its exports starts.
    exports: BTreeMap<u32, Vec<u32>>,
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl Subject {
    pub fn new(module: &[u8], object: &[u8]) -> Result<Subject, Error> {
        let (module, object) = (Module::read(module)?, Object::read(object).map_err(Error::Object)?);
        let record = &object.record;
        let is = |flag: &str, value: &str| record.flags.get(flag).is_some_and(|own| own == value);
        let mut subject = Subject {
            callees: survey(&module, |function| record.functions.contains_key(&function)),
            is_direct: is("abi", "direct"),
            is_checked: !is("bounds", "none"),
            has_dsp: !is("target", "cortex-m3"),
            memory: (0, 0),
            fields: BTreeMap::new(),
            function_at: record.functions.iter().map(|(&index, function)| (function.offset, index)).collect(),
            routine_at: record.routines.iter().map(|(name, routine)| (routine.offset, name.clone())).collect(),
            imports: BTreeMap::new(),
            exports: BTreeMap::new(),
            module,
            object,
        };
        subject.check_names().and_then(|()| subject.check_conventions()).map_err(Error::Mismatch)?;
        if subject.unknown_flag().is_none() {
            subject.check_memory().and_then(|()| subject.check_fields()).map_err(Error::Mismatch)?;
        }
        Ok(subject)
    }

    pub fn state_symbol(&self) -> String {
        format!("{}_state", self.prefix())
    }

    fn prefix(&self) -> &str {
        self.object.record.flags.get("name").map_or("", String::as_str)
    }

    fn unknown_flag(&self) -> Option<&String> {
        self.object.record.flags.keys().find(|flag| !KNOWN_FLAGS.contains(&flag.as_str()))
    }

    /// Whether the C interface could give this symbol to a function of this kind and name.
    fn is_spelling(&self, symbol: &str, kind: &str, name: &str) -> bool {
        let clean: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let stems = match self.is_direct {
            true => vec![format!("{}_{clean}", self.prefix()), clean],
            false => vec![format!("{}_{kind}_{clean}", self.prefix())],
        };
        let is_count = |rest: &str| rest.strip_prefix('_').is_some_and(|count| count.parse::<u32>().is_ok());
        stems.iter().filter_map(|stem| symbol.strip_prefix(stem)).any(|rest| rest.is_empty() || is_count(rest))
    }

    fn check_names(&mut self) -> Result<(), String> {
        let (record, module) = (&self.object.record, &self.module);
        let counts = (record.imports.len(), record.exports.len(), record.layout.globals.len());
        ensure(counts == (module.imports, module.exports.len(), module.globals.len()), || {
            "it has other numbers of imports, exports or globals".to_owned()
        })?;
        for (function, import) in (0..).zip(&module.imported_functions) {
            let symbol = &record.imports[import.position];
            let name =
                if self.is_direct { import.field.clone() } else { format!("{}_{}", import.module, import.field) };
            let fits =
                self.is_spelling(symbol, "import", &name) && self.imports.insert(symbol.clone(), function).is_none();
            ensure(fits, || format!("{symbol:?} is not the import {:?}", import.field))?;
        }
        let mut unclaimed = self.object.entries.clone();
        for (symbol, (name, function)) in record.exports.iter().zip(&module.exports) {
            let Some(function) = *function else { continue };
            let offset = unclaimed.remove(symbol).filter(|_| self.is_spelling(symbol, "call", name));
            self.exports.entry(function).or_default().push(offset.ok_or(format!("it does not export {name:?}"))?);
        }
        Ok(())
    }

    fn check_conventions(&self) -> Result<(), String> {
        let record = &self.object.record;
        let starts = record.functions.values().chain(record.routines.values()).map(|function| function.offset);
        let are_distinct = starts.clone().count() == self.function_at.len() + self.routine_at.len();
        ensure(are_distinct && starts.clone().all(|start| self.object.starts.contains(&start)), || {
            "its record places a function where none of its own starts".to_owned()
        })?;
        for (&index, function) in &record.functions {
            let signature =
                self.module.functions.get(index as usize).map(|own| &self.module.signatures[own.ty as usize]);
            let fits =
                signature.is_some_and(|signature| signature.as_ref().is_none_or(|it| is_convention(function, it)));
            ensure(fits, || format!("its record gives function {index} a convention that its type cannot have"))?;
        }
        Ok(())
    }

    /// The room follows from the module and `--memory` alone.
    fn check_memory(&mut self) -> Result<(), String> {
        let record = &self.object.record;
        let Some(memory) = self.module.memory else { return Ok(()) };
        let declared = memory.least_pages << PAGE_BITS;
        let wanted = record.flags.get("memory").map_or(Ok(declared), |bytes| bytes.parse::<u64>());
        let wanted = wanted.map_err(|_| "its record has no number for --memory")?;
        let most = if wanted <= declared { wanted } else { (wanted >> PAGE_BITS).min(memory.most_pages) << PAGE_BITS };
        let layout = &record.layout;
        let fits = u64::from(layout.context) + most <= u64::from(layout.bytes) && layout.bytes < 1 << 31;
        ensure(fits && layout.memory_size.is_some() == (most > declared), || "its memory has another size".to_owned())?;
        self.memory = (declared.min(most) as u32, most as u32);
        Ok(())
    }

    fn check_fields(&mut self) -> Result<(), String> {
        let layout = &self.object.record.layout;
        let mut words: Vec<(i32, Field)> =
            layout.stack_limits.iter().map(|&offset| (offset, Field::StackLimit)).collect();
        words.extend(layout.unwind.map(|offset| (offset, Field::Unwind)));
        words.extend(
            layout.memory_size.filter(|_| self.module.memory.is_some()).map(|offset| (offset, Field::MemorySize)),
        );
        for ((index, global), &field) in (0..).zip(&self.module.globals).zip(&layout.globals) {
            let Some(global) = global else { continue };
            ensure(field.is_some() == global.can_change, || {
                format!("it is wrong about whether global {index} can change")
            })?;
            let word = |bit: u32| Some((field?.saturating_add(bit as i32 / 8), Field::Global(index, bit)));
            words.extend((0..global.width).step_by(32).filter_map(word));
        }
        for (offset, field) in words {
            let fits = offset % 4 == 0 && offset < 0 && offset.unsigned_abs() <= layout.context;
            ensure(fits && self.fields.insert(offset, field).is_none(), || format!("no field can lie at {offset}"))?;
        }
        let has_room = self.object.variables.get(&self.state_symbol()).is_some_and(|&size| size >= layout.bytes.into());
        ensure(layout.context.is_multiple_of(8) && (has_room || !self.is_direct), || {
            "its instance has another size".to_owned()
        })
    }

    /// The global that the record calls the guest's stack pointer, and what is assumed of it.
    pub fn stack_pointer(&self) -> Option<(u32, record::Assumption)> {
        let (field, assumption) = self.object.record.layout.stack_pointer?;
        let Some(&Field::Global(global, 0)) = self.fields.get(&field) else { return None };
        Some((global, assumption))
    }

    /// The pieces of code that stand for a function, or why it is not attempted.
    pub fn entries(&self, function: u32) -> Result<Vec<Entry>, String> {
        if let Some(flag) = self.unknown_flag() {
            return Err(format!("was compiled with --{flag}, which is not modelled"));
        }
        if let Err(obstacle) = self.module.functions[function as usize].body {
            return Err(obstacle.to_owned());
        }
        let own = self.object.record.functions.contains_key(&function).then_some(Entry::Private);
        let exports = self.exports.get(&function).into_iter().flatten().map(|&offset| Entry::Export(offset));
        let entries: Vec<Entry> = own.into_iter().chain(exports).collect();
        if entries.is_empty() {
            return Err("has no code of its own: it is unused, or part of its callers".to_owned());
        }
        Ok(entries)
    }
}

/// Whether each value that is passed has a place for each word, and no two share one.
pub fn is_convention(function: &record::Function, signature: &Signature) -> bool {
    let is_valid = |place: &Place| match *place {
        Place::Core(register) => register < ARGUMENT_REGISTERS,
        Place::Stack(offset) => offset % 4 == 0 && offset < 1 << 20,
    };
    let fit = |places: &[Vec<Place>], widths: &[u32]| {
        let all = places.concat();
        places.len() == widths.len()
            && places.iter().zip(widths).all(|(words, &width)| words.is_empty() || 32 * words.len() as u32 == width)
            && all.iter().enumerate().all(|(at, place)| is_valid(place) && !all[..at].contains(place))
    };
    let gives_all = fit(&function.results, &signature.results) && !function.results.iter().any(Vec::is_empty);
    fit(&function.params, &signature.params) && (function.results.is_empty() || gives_all)
}
