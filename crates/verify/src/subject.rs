//! A module and an object together, once the object's hints have been checked against the module.
//!
//! What is checked here is that names and conventions make sense, and in `instance` that the layout does. Whether the
//! code keeps to them is then part of each proof.

use std::collections::BTreeMap;

use planish_object::record::{self, Home, Place};
use wasmparser::{Validator, WasmFeatures};

use crate::Error;
use crate::elf::Object;
use crate::instance::{Cell, Instance};
use crate::machine::Entry;
use crate::wasm::{Callee, Discipline, Module, Signature, discipline, survey};

/// The flags whose effect on a module's meaning is modelled, or that have none.
const KNOWN_FLAGS: [&str; 16] = [
    "target",
    "float-abi",
    "O",
    "abi",
    "bounds",
    "trap-stack",
    "features",
    "memory",
    "table",
    "stack-limit",
    "fixed-r9",
    "name",
    "guest-stack",
    "fuel",
    "g",
    "use-profile",
];

/// The exports that `NAME_init` may call, after which their symbols do nothing.
const INITIALIZERS: [&str; 2] = ["_initialize", "__wasm_call_ctors"];

/// The registers in which a private function may take and give values.
const ARGUMENT_REGISTERS: u8 = 7;

pub struct Subject {
    pub module: Module,
    pub object: Object,
    /// By function index.
    pub callees: Vec<Callee>,
    pub is_direct: bool,
    pub is_checked: bool,
    pub has_dsp: bool,
    pub instance: Instance,
    /// The guest's stack pointer.
    pub stack_pointer: Option<(u32, Discipline)>,
    /// The function and the routine that starts at each place in the code.
    pub function_at: BTreeMap<u32, u32>,
    pub routine_at: BTreeMap<u32, String>,
    /// The imported function of each symbol.
    pub imports: BTreeMap<String, u32>,
    /// By function, where each of its exports starts.
    exports: BTreeMap<u32, Vec<u32>>,
}

pub fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl Subject {
    pub fn new(bytes: &[u8], object: &[u8]) -> Result<Subject, Error> {
        let is_valid = || Validator::new_with_features(WasmFeatures::all()).validate_all(bytes).is_ok();
        let mut module = Module::read(bytes)
            .map_err(|error| if is_valid() { Error::Proposal(error) } else { Error::Module(error) })?;
        let object = Object::read(object).map_err(Error::Object)?;
        let (record, layout) = (&object.record, &object.record.layout);
        let found = [
            record.imports.len(),
            record.exports.len(),
            layout.memories.len(),
            layout.tables.len(),
            layout.globals.len(),
        ];
        if found
            != [module.imports, module.exports.len(), module.memories.len(), module.tables.len(), module.globals.len()]
        {
            return Err(Error::Mismatch(
                "it has other numbers of imports, exports, memories, tables or globals".to_owned(),
            ));
        }
        // The compiler may keep a table in RAM even if it never changes. Treat such a table's contents as unknown.
        for (table, _) in (0..).zip(&layout.tables).filter(|(_, home)| **home != Home::Constant) {
            module.forget_contents(table);
        }
        let is = |flag: &str, value: &str| record.flags.get(flag).is_some_and(|own| own == value);
        let mut subject = Subject {
            callees: survey(&module, |function| record.functions.contains_key(&function)),
            is_direct: is("abi", "direct"),
            is_checked: !is("bounds", "none"),
            has_dsp: !is("target", "cortex-m3"),
            instance: Instance::default(),
            stack_pointer: layout.stack_pointer.map(|global| (global, discipline(&module, bytes, global))),
            function_at: record.functions.iter().map(|(&index, function)| (function.offset, index)).collect(),
            routine_at: record.routines.iter().map(|(name, routine)| (routine.offset, name.clone())).collect(),
            imports: BTreeMap::new(),
            exports: BTreeMap::new(),
            module,
            object,
        };
        subject.check_names().and_then(|()| subject.check_conventions()).map_err(Error::Mismatch)?;
        if subject.unknown_flag().is_none() {
            subject.check_instance().map_err(Error::Mismatch)?;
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

    /// Whether `symbol` is a name that the C interface could give to a function of this kind and name.
    fn is_c_name(&self, symbol: &str, kind: &str, name: &str) -> bool {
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
        for (function, import) in (0..).zip(&module.imported_functions) {
            let symbol = &record.imports[import.position];
            let name =
                if self.is_direct { import.field.clone() } else { format!("{}_{}", import.module, import.field) };
            let fits =
                self.is_c_name(symbol, "import", &name) && self.imports.insert(symbol.clone(), function).is_none();
            ensure(fits, || format!("{symbol:?} is not the import {:?}", import.field))?;
        }
        let mut unclaimed = self.object.entries.clone();
        for (position, (symbol, (name, function))) in (0..).zip(record.exports.iter().zip(&module.exports)) {
            let Some(function) = *function else { continue };
            let offset = unclaimed.remove(symbol).filter(|_| self.is_c_name(symbol, "call", name));
            let offset = offset.ok_or(format!("it does not export {name:?}"))?;
            if record.boundary.initializer == Some(position) {
                ensure(INITIALIZERS.contains(&name.as_str()), || format!("it takes {name:?} for a constructor"))?;
            } else {
                self.exports.entry(function).or_default().push(offset);
            }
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
                self.module.functions.get(index as usize).map(|own| &self.module.types[own.ty as usize].signature);
            let fits =
                signature.is_some_and(|signature| signature.as_ref().is_none_or(|it| is_convention(function, it)));
            ensure(fits, || format!("its record gives function {index} a convention that its type cannot have"))?;
        }
        Ok(())
    }

    fn check_instance(&mut self) -> Result<(), String> {
        let record = &self.object.record;
        self.instance = Instance::new(&self.module, record)?;
        let has_room =
            self.object.variables.get(&self.state_symbol()).is_some_and(|&it| it >= record.layout.bytes.into());
        ensure(has_room || !self.is_direct, || "its instance has another size".to_owned())?;
        let restores = record.flags.get("trap-stack").is_some_and(|action| action == "restore");
        ensure(restores || record.boundary.restored.is_none(), || "it is wrong about --trap-stack".to_owned())?;
        let is_word = |(global, _)| self.instance.cells.get(&Cell::Global(global)) == Some(&32);
        ensure(self.stack_pointer.is_none_or(is_word), || "it takes what is no i32 for a stack pointer".to_owned())
    }

    /// The entry points to verify for a function, or why it is not attempted.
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
