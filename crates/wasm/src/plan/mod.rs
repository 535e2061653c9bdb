//! Every decision about the whole module, made before any code is emitted.

pub mod constant_table;
pub mod descriptor;
pub mod exceptions;
pub mod funcrefs;
pub mod guest_layout;
pub mod layout;
pub mod numbers;
mod placer;
pub mod recursion;
pub mod routines;
pub mod segments;
pub mod sparse;
pub mod stack_pointer;
pub mod trampoline;
pub mod typed_calls;
pub mod unwinding;

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{
    ContextSource, Convention, Data, DataContents, DataId, Declaration, Field, FuncId, GuestStack, Memories,
    NativeStack, Pointer, PrivateStackPointer, Program, Runtime, SharedFuncrefs, SigId, Signature, SoleMemory, Type,
};

use self::constant_table::ConstantTables;
use self::exceptions::ExnrefHelper;
use self::funcrefs::{ElementKind, Funcrefs};
use self::layout::{InstanceLayout, MemoryHome, MemoryStart};
use self::recursion::Recursion;
use self::routines::Routines;
use self::segments::Segments;
use self::sparse::Sparse;
use self::trampoline::ForeignTailCalls;
use self::unwinding::{Callee, Unwinding};
use crate::module::{Init, Item, Module, TypeId};
use crate::profile::{Survey, format};
use crate::uses::Use;
use crate::wasi::Served;
use crate::{Abi, AddressType, Bounds, Config, Error, FuncType, Slots, ValueType, limits};

/// A private function that stands in for code too long to repeat at each use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    /// `(pages) -> old pages`
    MemoryGrow(u32),
    /// `(reference, count) -> old size`
    TableGrow(u32),
    /// `(to, reference, count)`, unchecked.
    FillElements(ElementKind),
    /// `(to, from, count)`, unchecked: copies from [`Segments::items`].
    WriteElements(ElementKind),
    /// `(to, from, count)`, unchecked: copies shared funcrefs. The ranges may overlap.
    CopyElements,
    /// `(index)`: raises the trap for a `call_indirect` that found no callee in this constant table.
    TableMiss(u32),
    /// `(arguments.., reference) -> results..`: calls what is no reference of this instance's.
    ForeignCall(TypeId),
    /// The same, for a tail call.
    ForeignTailCall(TypeId),
    /// `()`: sets the float modes that WebAssembly needs.
    EnterFloatModes,
    /// `()`: restores the host's float modes.
    LeaveFloatModes,
    /// `() -> limit`: the lowest stack limit that is safe on the running thread. Traps if the stack is too small.
    ThreadStackLimit,
    /// `() -> i32`: whether this instance, or any that has lent it fuel, has been asked to stop.
    IsStopped,
    /// `(units) -> trap`. It has the C convention, so the slice is in its field. If calls can be suspended, it gives the
    /// units that were lacking instead.
    TakeFuel,
    /// `(units) -> trap`: takes the fuel, and suspends the call for as long as some is lacking.
    AwaitFuel,
    /// `(code) -> trap`: ends the host's call with the code, and returns once that has been resumed.
    Suspend,
    Exnref(ExnrefHelper),
    /// `(tag)`: traps if an exception with this tag may not enter the instance.
    RequirePortable,
}

pub struct Plan<'a> {
    pub module: &'a Module<'a>,
    pub config: &'a Config,
    pub constant_tables: ConstantTables,
    pub funcrefs: Funcrefs,
    pub segments: Segments,
    pub recursion: Recursion,
    pub foreign_tail_calls: Option<ForeignTailCalls>,
    pub unwinding: Unwinding,
    pub layout: InstanceLayout,
    /// Present if the memory is sparse.
    pub sparse: Option<Sparse>,
    pub helpers: BTreeMap<Helper, FuncId>,
    pub routines: Routines,
    /// The tag of each type that the fixed runtime is given.
    pub tags: routines::Tags,
    pub(crate) wasi: Served,
    /// The private signature of each type that is called indirectly.
    pub signatures: BTreeMap<TypeId, SigId>,
    /// Where a function that C calls finds its context.
    pub entry_context: ContextSource,
    /// Present if a profile is recorded or used.
    pub survey: Option<Survey>,
    /// Those of [`Config::profile`].
    pub counts: Option<Vec<u32>>,
}

impl<'a> Plan<'a> {
    /// Also starts the program. Its first functions are the module's, in order, and none has a body yet.
    pub fn new(module: &'a Module<'a>, config: &'a Config) -> Result<(Plan<'a>, Program), Error> {
        if module.tables.iter().any(|ty| ty.address == AddressType::I64 && ty.limits.minimum > limits::TABLE64_ELEMENTS)
        {
            return Err(Error::past_limit("elements in a table", limits::TABLE64_ELEMENTS));
        }
        let mut program = Program::new(config.target.word, Runtime::new(layout::unwind_field(config)));
        for (index, &ty) in (0..).zip(&module.functions) {
            let Signature { params, results, .. } = config.signature(module.ty(ty));
            let name = config.local_name(&module.function_name(index));
            program.declarations.push(Declaration::private(name, params, results));
        }
        let shares_funcrefs = !config.is_loadable && funcrefs::are_shared(module);
        let constant_tables = constant_table::find(module, config, shares_funcrefs, &mut program);
        let funcrefs = Funcrefs::new(module, config, shares_funcrefs, &constant_tables, &mut program);
        let segments = Segments::new(module, config, &constant_tables, &funcrefs, &mut program);
        let recursion = Recursion::new(module, config, &constant_tables, &funcrefs);
        let unwinding = Unwinding::new(module, config, &constant_tables, &funcrefs);
        for index in (0..module.functions.len() as u32).filter(|&it| unwinding.has_status(Callee::Function(it))) {
            program.declarations[function_id(index)].signature.results.push(Type::I32);
        }
        let survey = (config.instruments || config.profile.is_some()).then(|| Survey::of(module)).transpose()?;
        let counts = config.profile.as_ref().zip(survey.as_ref()).map(|(file, survey)| format::read(file, survey));
        let counts = counts.transpose()?;
        let foreign_tail_calls = ForeignTailCalls::find(module, config, &constant_tables, shares_funcrefs);
        let layout = placer::lay_out(
            module,
            config,
            &constant_tables,
            &funcrefs,
            &recursion,
            survey.as_ref(),
            foreign_tail_calls.as_ref(),
        )?;
        describe_runtime(module, config, &layout, &recursion, &mut program);
        let sparse = Sparse::new(module, config, &layout, &mut program);
        let entry_context = match config.abi {
            Abi::Instance => ContextSource::Param(layout.context),
            Abi::Direct => {
                let (name, contents) = (format!("{}_state", config.name), DataContents::Reserved(layout.bytes));
                let instance = program.data.push(Data { name, contents, align: 16, exported: true });
                ContextSource::Static(instance, layout.context)
            }
        };
        let mut signatures = BTreeMap::new();
        for ty in module.indirect_calls().map(|(_, ty)| ty).chain(module.typed_calls()) {
            let signature = || Callee::OfType(ty).signature(module, config, &unwinding);
            signatures.entry(ty).or_insert_with(|| program.signatures.push(signature()));
        }
        let mut plan = Plan {
            module,
            config,
            constant_tables,
            funcrefs,
            segments,
            recursion,
            foreign_tail_calls,
            unwinding,
            layout,
            sparse,
            helpers: BTreeMap::new(),
            routines: Routines::new(),
            tags: routines::Tags::new(),
            wasi: Served::new(module, config),
            signatures,
            entry_context,
            survey,
            counts,
        };
        for helper in plan.needed_helpers() {
            let declaration = plan.declare(helper);
            let id = *plan.helpers.entry(helper).or_insert_with(|| program.declarations.push(declaration));
            (program.pointers[id], program.funcrefs[id]) = (plan.pointers_of(helper), plan.funcrefs_of_helper(helper));
        }
        for index in 0..module.functions.len() as u32 {
            program.funcrefs[function_id(index)] = plan.funcrefs_of(Callee::Function(index));
        }
        for (&ty, &signature) in &plan.signatures {
            program.signature_funcrefs[signature] = plan.funcrefs_of(Callee::OfType(ty));
        }
        (plan.routines, plan.tags) = routines::declare(&plan, &mut program);
        Ok((plan, program))
    }

    /// The fuel's field, if other instances can call this one through references, or be called by it.
    pub fn linked_fuel(&self) -> Option<i32> {
        self.layout.fuel.filter(|_| self.funcrefs.shared)
    }

    pub fn element_kind(&self, table: u32) -> ElementKind {
        self.funcrefs.kind_of(self.module.tables[table as usize].element)
    }

    pub fn slots(&self, ty: TypeId) -> Slots {
        Slots::new(self.module.ty(ty), self.config.target.word.bytes())
    }

    /// What a function does with the slots of a boxed call, which it gets in this parameter.
    pub fn slots_pointer(&self, ty: TypeId, param: usize) -> Pointer {
        let Slots { bytes, reference_bytes, .. } = self.slots(ty);
        Pointer::writes(param, bytes, None).with_references(reference_bytes)
    }

    fn needed_helpers(&self) -> Vec<Helper> {
        let kinds = BTreeSet::from_iter((0..self.module.tables.len() as u32).map(|table| self.element_kind(table)));
        let mut helpers = Vec::from_iter(kinds.contains(&ElementKind::Shared).then_some(Helper::CopyElements));
        helpers.extend(kinds.into_iter().filter(|_| self.segments.items.is_some()).map(Helper::WriteElements));
        helpers.extend(self.module.uses.iter().filter_map(|&used| match used {
            Use::MemoryGrow(memory) => Some(Helper::MemoryGrow(memory)),
            Use::TableGrow(table) => Some(Helper::TableGrow(table)),
            Use::TableAccess(table) => Some(Helper::FillElements(self.element_kind(table))),
            Use::CallIndirect { table, .. } if self.constant_tables.contains_key(&table) => {
                Some(Helper::TableMiss(table))
            }
            Use::CallIndirect { ty, .. } | Use::CallRef(ty) => self.funcrefs.shared.then_some(Helper::ForeignCall(ty)),
            Use::Bulk => self.layout.fuel.map(|_| Helper::TakeFuel),
            Use::Call(_)
            | Use::TailCall
            | Use::TailCallOf(_)
            | Use::TailCallThrough { .. }
            | Use::FloatModes
            | Use::RefFunc(_)
            | Use::GlobalSet(_)
            | Use::MemoryInit(_)
            | Use::DataDrop(_)
            | Use::TableInit(_)
            | Use::Throw
            | Use::Catch
            | Use::Capture
            | Use::ElemDrop(_) => None,
        }));
        helpers.extend(self.foreign_tail_calls.iter().flat_map(|it| &it.types).map(|&ty| Helper::ForeignTailCall(ty)));
        let filled = self.module.table_inits.keys().filter(|table| !self.constant_tables.contains_key(table));
        helpers.extend(filled.map(|&table| Helper::FillElements(self.element_kind(table))));
        if self.layout.float_modes.is_some() {
            helpers.extend([Helper::EnterFloatModes, Helper::LeaveFloatModes]);
        }
        helpers.extend(self.layout.thread.map(|_| Helper::ThreadStackLimit));
        helpers.extend(self.linked_fuel().map(|_| Helper::IsStopped));
        helpers.extend(self.exnref_helpers());
        helpers.extend(self.module.unportable_tags().next().map(|_| Helper::RequirePortable));
        helpers.extend(self.layout.suspension.map(|_| Helper::Suspend));
        helpers
            .extend(self.layout.suspension.filter(|_| helpers.contains(&Helper::TakeFuel)).map(|_| Helper::AwaitFuel));
        helpers
    }

    fn pointers_of(&self, helper: Helper) -> Vec<Pointer> {
        let word = self.config.target.word.bytes();
        let elements = |kind| {
            Pointer::writes(0, word, Some(2)).with_references(if kind == ElementKind::Shared { u32::MAX } else { 0 })
        };
        match (helper, self.segments.items) {
            (Helper::FillElements(kind), _) => vec![elements(kind)],
            (Helper::WriteElements(kind), Some(items)) => {
                vec![elements(kind), Pointer::reads(1, items.bytes.into(), Some(2))]
            }
            (Helper::CopyElements, _) => {
                vec![elements(ElementKind::Shared), Pointer::reads(1, word, Some(2)).with_references(u32::MAX)]
            }
            _ => Vec::new(),
        }
    }

    fn funcrefs_of(&self, callee: Callee) -> SharedFuncrefs {
        let FuncType { params, results, .. } = self.module.ty(callee.ty(self.module));
        let status = self.unwinding.has_status(callee).then_some(ValueType::I32);
        let results = [results, status.as_slice()].concat();
        SharedFuncrefs { params: self.funcrefs.mask(params), results: self.funcrefs.mask(&results) }
    }

    fn funcrefs_of_helper(&self, helper: Helper) -> SharedFuncrefs {
        let params = match helper {
            Helper::TableGrow(table) if self.element_kind(table) == ElementKind::Shared => vec![true, false],
            Helper::FillElements(ElementKind::Shared) => vec![false, true, false],
            Helper::ForeignCall(ty) | Helper::ForeignTailCall(ty) => {
                let mut funcrefs = self.funcrefs_of(Callee::OfType(ty));
                funcrefs.params.push(true);
                return funcrefs;
            }
            _ => Vec::new(),
        };
        SharedFuncrefs { params, results: Vec::new() }
    }

    fn declare(&self, helper: Helper) -> Declaration {
        let pointer = self.config.target.word;
        let of_elements = |kind, verb| {
            let noun = if kind == ElementKind::Shared { "funcrefs" } else { "table" };
            (format!("{noun}.{verb}"), vec![pointer, pointer, Type::I32], vec![])
        };
        let (name, params, results) = match helper {
            Helper::MemoryGrow(memory) => {
                let pages = self.module.memories[memory as usize].address.lower();
                (format!("memory{memory}.grow"), vec![pages], vec![pages])
            }
            Helper::TableGrow(table) => (format!("table{table}.grow"), vec![pointer, Type::I32], vec![Type::I32]),
            Helper::FillElements(kind) => of_elements(kind, "fill"),
            Helper::WriteElements(kind) => of_elements(kind, "init"),
            Helper::CopyElements => of_elements(ElementKind::Shared, "copy"),
            Helper::TableMiss(table) => (format!("table{table}.miss"), vec![Type::I32], vec![]),
            Helper::ForeignCall(ty) | Helper::ForeignTailCall(ty) => {
                let kind = if helper == Helper::ForeignCall(ty) { "call" } else { "tail_call" };
                let Signature { mut params, results, .. } = self.signature_of(Callee::OfType(ty));
                params.push(pointer);
                (format!("type{}.foreign_{kind}", ty.0), params, results)
            }
            Helper::EnterFloatModes => ("float_modes.enter".to_owned(), vec![], vec![]),
            Helper::LeaveFloatModes => ("float_modes.leave".to_owned(), vec![], vec![]),
            Helper::ThreadStackLimit => ("stack.thread_limit".to_owned(), vec![], vec![pointer]),
            Helper::IsStopped => ("fuel.is_stopped".to_owned(), vec![], vec![Type::I32]),
            Helper::TakeFuel if self.config.suspends => ("fuel.take".to_owned(), vec![pointer], vec![pointer]),
            Helper::TakeFuel => ("fuel.take".to_owned(), vec![pointer], vec![Type::I32]),
            Helper::AwaitFuel => ("fuel.await".to_owned(), vec![pointer], vec![Type::I32]),
            Helper::Suspend => ("call.suspend".to_owned(), vec![Type::I32], vec![Type::I32]),
            Helper::Exnref(helper) => helper.declare(pointer),
            Helper::RequirePortable => ("exception.admit".to_owned(), vec![pointer], vec![]),
        };
        let mut declaration = Declaration::private(self.config.local_name(&name), params, results);
        if helper == Helper::TakeFuel {
            declaration.signature.convention = Convention::C;
        }
        declaration
    }
}

/// Fills in the parts of [`Runtime`] that the layout determines. Its functions are added as they are defined.
fn describe_runtime(
    module: &Module,
    config: &Config,
    layout: &InstanceLayout,
    recursion: &Recursion,
    program: &mut Program,
) {
    let pointer = |offset| Field::new(offset, config.target.word);
    let figures =
        layout.thread.map(|_| config.add_data(program, "stack.overshoot", DataContents::Table(vec![0; 8]), 4));
    let runtime = &mut program.runtime;
    let limit = layout.stack_limit.map(pointer);
    runtime.stack = NativeStack { budget: config.stack_limit, limit, is_reentrant: recursion.reentrant, figures };
    runtime.overflow = layout.overflow.as_ref().map(|fields| Field::new(fields.start, Type::I64));
    runtime.funcref_overflow = layout.funcref_overflow.first().map(|&field| pointer(field));
    runtime.guest_stack = layout.restored.map(|layout::Restored { global: index, at_entry }| {
        let global = &module.globals[index as usize];
        let ty = config.lower(global.ty.value);
        let private = match (layout.globals[index as usize], global.init, ty) {
            _ if module.is_shared(Item::Global(index)) => None,
            (layout::GlobalHome::Field(offset), Some(Init::Bits(first)), Type::I32) => {
                Some(PrivateStackPointer { field: Field::new(offset, ty), first: first as i32, initializer: None })
            }
            _ => None,
        };
        GuestStack { at_entry: Field::new(at_entry, ty), private }
    });
    runtime.memories = Memories {
        guarded: layout
            .mappings()
            .find(|(_, mapping, _)| mapping.guarded)
            .map(|(_, mapping, _)| pointer(mapping.record)),
        first_address: layout.first_address as u32,
        may_be_large: !config.target.has_pairs() && module.memories.iter().any(|it| it.address == AddressType::I64),
        sparse: None,
        sole: match layout.memories[..] {
            // A 64-bit address's high word is a condition of the guest's own, which may look like a check of the size.
            [MemoryHome::Own { room, .. }] if room.size.is_some() && module.memories[0].address == AddressType::I64 => {
                None
            }
            [MemoryHome::Own { start: MemoryStart::Inside(0), room }] if config.bounds != Bounds::None => {
                let (least, capacity) = (room.initial as u32, room.capacity as u32);
                (room.capacity < 1 << 31).then(|| SoleMemory { least, capacity, size: room.size.map(pointer) })
            }
            _ => None,
        },
    };
}

/// The IR function for a module's function index. For an import, that is the wrapper that calls the host.
pub fn function_id(index: u32) -> FuncId {
    FuncId::from_u32(index)
}

impl AddressType {
    pub(crate) fn lower(self) -> Type {
        match self {
            AddressType::I32 => Type::I32,
            AddressType::I64 => Type::I64,
        }
    }
}

impl Config {
    pub(crate) fn lower(&self, ty: ValueType) -> Type {
        match ty {
            ValueType::I32 => Type::I32,
            ValueType::I64 => Type::I64,
            ValueType::F32 => Type::F32,
            ValueType::F64 => Type::F64,
            ValueType::V128 => Type::V128,
            ValueType::FuncRef | ValueType::ExternRef | ValueType::ExnRef => self.target.word,
        }
    }

    pub(crate) fn lower_all(&self, types: &[ValueType]) -> Vec<Type> {
        types.iter().map(|&ty| self.lower(ty)).collect()
    }

    pub(crate) fn signature(&self, ty: &FuncType) -> Signature {
        let (params, results) = (self.lower_all(&ty.params), self.lower_all(&ty.results));
        Signature { params, results, convention: Convention::Private }
    }

    /// The dot keeps a local symbol apart from every C name.
    pub(crate) fn local_name(&self, name: &str) -> String {
        format!("{}.{name}", self.name)
    }

    pub(crate) fn add_data(&self, program: &mut Program, name: &str, contents: DataContents, align: u32) -> DataId {
        program.data.push(Data { name: self.local_name(name), contents, align, exported: false })
    }
}
