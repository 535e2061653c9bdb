//! Runs commands in the wasmi interpreter, which shares no code with the compiler.

use planish_ir::Trap;
use planish_run::{Binding, Capacity, Command, Module, Outcome, Value};
use planish_wasm::{Interface, ItemType, MemoryPlace};
use wasmi::errors::{ErrorKind, InstantiationError, MemoryError, TableError};
use wasmi::{
    AsContextMut, Caller, Engine, Extern, ExternRef, ExternType, Func, Global, Instance, Memory, MemoryType,
    Mutability, Nullable, Ref, RefType, Store, StoreLimits, StoreLimitsBuilder, Table, TableType, TrapCode, Val,
};

use crate::storage::{STACK_POINTER_EXPORT, memory_export, table_export, with_storage_exported};

/// Far more than any test needs. It only keeps an endless loop from hanging the interpreter.
const FUEL_PER_COMMAND: u64 = 1_000_000_000;

/// The limit in WebAssembly's JavaScript API. Scripts rely on growth past it to fail.
const MAX_TABLE_ELEMENTS: u64 = 10_000_000;

pub struct InterpreterRun {
    /// One for each command.
    pub outcomes: Vec<Outcome>,
    /// For each module, a capacity that lets compiled code grow as far as the interpreter did.
    pub capacities: Vec<Capacity>,
}

/// No memory or table may take more than `memory_limit` bytes.
pub fn interpret(modules: &[Module], commands: &[Command], memory_limit: u64) -> InterpreterRun {
    interpret_with_fuel(modules, commands, memory_limit, FUEL_PER_COMMAND)
}

/// A command that takes more than `fuel`, about one for each instruction, gives [`Outcome::out_of_fuel`].
pub fn interpret_with_fuel(modules: &[Module], commands: &[Command], memory_limit: u64, fuel: u64) -> InterpreterRun {
    let mut interpreter = Interpreter::new(modules, memory_limit);
    let outcomes = commands.iter().map(|command| interpreter.run(command, fuel).unwrap_or_else(outcome_of)).collect();
    InterpreterRun { outcomes, capacities: (0..modules.len()).map(|module| interpreter.capacity(module)).collect() }
}

struct Interpreter<'a> {
    modules: &'a [Module],
    instances: Vec<Option<Instance>>,
    store: Store<StoreLimits>,
    host_memory: Memory,
    host_table: Table,
    host_table64: Table,
    /// By module, whether it has a feature that wasmi lacks.
    is_unreadable: Vec<bool>,
}

impl Interpreter<'_> {
    fn new(modules: &[Module], memory_limit: u64) -> Interpreter<'_> {
        let mut config = wasmi::Config::default();
        config.consume_fuel(true).set_max_recursion_depth(20_000).set_max_stack_height(64 << 20);
        config.wasm_custom_page_sizes(true).wasm_wide_arithmetic(true);
        let limits = StoreLimitsBuilder::new()
            .memory_size(memory_limit.try_into().unwrap_or(usize::MAX))
            .table_elements(MAX_TABLE_ELEMENTS.min(memory_limit / 4) as usize)
            .build();
        let mut store = Store::new(&Engine::new(&config), limits);
        let host_memory = Memory::new(&mut store, MemoryType::new(1, Some(2))).expect("one page fits");
        let [host_table, host_table64] =
            [TableType::new(RefType::Func, 10, Some(20)), TableType::new64(RefType::Func, 10, Some(20))]
                .map(|ty| Table::new(&mut store, ty, Ref::null(RefType::Func)).expect("ten elements fit"));
        store.limiter(|limits| limits);
        let (instances, is_unreadable) = (vec![None; modules.len()], vec![false; modules.len()]);
        Interpreter { modules, instances, store, host_memory, host_table, host_table64, is_unreadable }
    }

    fn run(&mut self, command: &Command, fuel: u64) -> Result<Outcome, wasmi::Error> {
        self.store.set_fuel(fuel)?;
        let values = match *command {
            Command::Instantiate { module, ref imports } => {
                self.instances[module] = Some(self.instantiate(module, imports)?);
                Vec::new()
            }
            Command::Call { module, export, ref arguments } => {
                let function = self.export(module, export)?.into_func().expect("the export is a function");
                let arguments: Vec<Val> = arguments.iter().map(|&value| self.lower(value)).collect();
                let mut results = vec![Val::I32(0); function.ty(&self.store).results().len()];
                let stack_pointer = self.named(module, STACK_POINTER_EXPORT).ok().and_then(Extern::into_global);
                enter(&mut self.store, function, stack_pointer, &arguments, &mut results)?;
                results.iter().map(|result| self.lift(result)).collect()
            }
            Command::ReadGlobal { module, export } => {
                let global = self.export(module, export)?.into_global().expect("the export is a global");
                vec![self.lift(&global.get(&self.store))]
            }
            Command::LocateTrap { .. }
            | Command::CountSuspensions { .. }
            | Command::ReadPeak { .. }
            | Command::ReadProfile { .. } => {
                unreachable!("these are asked only of compiled code")
            }
            Command::HashMemory { module } => {
                let (mut size, mut hash) = (0, 0);
                for index in 0..self.modules[module].interface.memories.len() {
                    let memory = self.named(module, &memory_export(index))?.into_memory().expect("it is a memory");
                    let bytes = memory.data(&self.store);
                    (size, hash) = (size + bytes.len(), hashed(hash, bytes));
                }
                vec![Value::I32(size as i32), Value::I32(hash.cast_signed())]
            }
        };
        Ok(Outcome::Returned(values))
    }

    fn instantiate(&mut self, module: usize, bindings: &[Binding]) -> Result<Instance, wasmi::Error> {
        let Module { wasm, interface, .. } = &self.modules[module];
        let compiled = wasmi::Module::new(self.store.engine(), with_storage_exported(wasm, interface))
            .inspect_err(|_| self.is_unreadable[module] = true)?;
        // wasmi lists imports by kind, and keeps their order only within a kind.
        let mut unused: Vec<_> = interface.imports.iter().zip(bindings).collect();
        let mut imports = Vec::new();
        for wanted in compiled.imports() {
            let next = unused.iter().position(|(import, _)| is_same_kind(&import.ty, wanted.ty()));
            let (_, &binding) = unused.remove(next.expect("there is a binding for each import"));
            imports.push(match binding {
                Binding::Export { module, export } => self.export(module, export)?,
                Binding::IdleFunction => {
                    let ty = wanted.ty().func().expect("a binding is of its import's kind").clone();
                    Func::new(&mut self.store, ty, |_, _, _| Ok(())).into()
                }
                Binding::Constant(value) => {
                    let value = self.lower(value);
                    Global::new(&mut self.store, value, Mutability::Const).into()
                }
                Binding::Reentry { export, counter } => {
                    let ty = wanted.ty().func().expect("a binding is of its import's kind").clone();
                    let names = [export, counter].map(|index| interface.exports[index].name.clone());
                    Func::new(&mut self.store, ty, move |caller, args, results| reenter(caller, &names, args, results))
                        .into()
                }
                Binding::HostMemory => self.host_memory.into(),
                Binding::HostTable => self.host_table.into(),
                Binding::HostTable64 => self.host_table64.into(),
            });
        }
        Instance::new(&mut self.store, &compiled, &imports)
    }

    fn export(&self, module: usize, export: usize) -> Result<Extern, wasmi::Error> {
        self.named(module, &self.modules[module].interface.exports[export].name)
    }

    fn named(&self, module: usize, name: &str) -> Result<Extern, wasmi::Error> {
        let export = self.instances[module].and_then(|instance| instance.get_export(&self.store, name));
        export.ok_or_else(|| wasmi::Error::new(Outcome::no_instance().to_string()))
    }

    /// The capacity that the module needed. Memories and tables never shrink, so their final sizes are their largest.
    fn capacity(&self, module: usize) -> Capacity {
        let interface = &self.modules[module].interface;
        if self.is_unreadable[module] {
            return guessed_capacity(interface);
        }
        let memories = interface.memories.iter().enumerate();
        let memories: Vec<(u64, bool)> = memories
            .filter(|(_, declared)| !matches!(declared.place, MemoryPlace::Imported { .. }))
            .filter_map(|(index, declared)| {
                let memory = self.named(module, &memory_export(index)).ok()?.into_memory()?;
                // A mapped memory can grow by default. Cap it too, or it could grow where the interpreter refused.
                let has_room = matches!(declared.place, MemoryPlace::Mapped { size: Some(_), .. });
                let grew = memory.size(&self.store) > declared.ty.limits.minimum;
                Some((memory.data_size(&self.store) as u64, has_room || grew))
            })
            .collect();
        let memory =
            memories.iter().map(|&(bytes, _)| bytes).max().filter(|_| memories.iter().any(|&(_, needs)| needs));
        let own_tables = interface.tables.iter().enumerate().filter(|(_, table)| table.capacity.is_some());
        let sizes: Vec<(u64, u64)> = own_tables
            .filter_map(|(index, declared)| {
                let table = self.named(module, &table_export(index)).ok()?.into_table()?;
                Some((table.size(&self.store), declared.ty.limits.minimum))
            })
            .collect();
        // One capacity serves all tables, as one does all memories, so it must hold those that did not grow too.
        let any_grew = sizes.iter().any(|(size, minimum)| size > minimum);
        let any_has_room =
            interface.tables.iter().any(|table| table.capacity.map(u64::from) > Some(table.ty.limits.minimum));
        Capacity {
            memory,
            table: sizes.iter().map(|&(size, _)| size as u32).max().filter(|_| any_grew || any_has_room),
            sparse: None,
        }
    }

    fn lower(&mut self, value: Value) -> Val {
        match value {
            Value::I32(value) => Val::I32(value),
            Value::I64(value) => Val::I64(value),
            Value::F32(bits) => Val::F32(wasmi::F32::from_bits(bits)),
            Value::F64(bits) => Val::F64(wasmi::F64::from_bits(bits)),
            Value::V128(bits) => Val::V128(bits.into()),
            Value::NullFunc => Val::FuncRef(Nullable::Null),
            Value::Func => unreachable!("a function is never an argument"),
            Value::NullExn | Value::Exn => unreachable!("wasmi instantiates no module that has exnrefs"),
            Value::NullExtern => Val::ExternRef(Nullable::Null),
            Value::Extern(number) => Val::ExternRef(ExternRef::new(&mut self.store, number).into()),
        }
    }

    fn lift(&self, value: &Val) -> Value {
        match value {
            Val::I32(value) => Value::I32(*value),
            Val::I64(value) => Value::I64(*value),
            Val::F32(value) => Value::F32(value.to_bits()),
            Val::F64(value) => Value::F64(value.to_bits()),
            Val::V128(value) => Value::V128(value.as_u128()),
            Val::FuncRef(Nullable::Null) => Value::NullFunc,
            Val::FuncRef(Nullable::Val(_)) => Value::Func,
            Val::ExternRef(Nullable::Null) => Value::NullExtern,
            Val::ExternRef(Nullable::Val(object)) => {
                Value::Extern(*object.data(&self.store).downcast_ref().expect("every externref holds a number"))
            }
        }
    }
}

/// Some room to grow, for a module whose growth the interpreter cannot show.
fn guessed_capacity(interface: &Interface) -> Capacity {
    const MORE_BYTES: u64 = 1 << 20;
    const MORE_ELEMENTS: u32 = 4096;
    let memory = interface.memories.iter().map(|it| it.ty.bytes(it.ty.limits.minimum).saturating_add(MORE_BYTES)).max();
    let table = interface.tables.iter().map(|it| (it.ty.limits.minimum as u32).saturating_add(MORE_ELEMENTS)).max();
    Capacity { memory, table, sparse: None }
}

/// Calls an export. A trap puts back the stack pointer, if the module was compiled so.
fn enter(
    mut store: impl AsContextMut,
    function: Func,
    stack_pointer: Option<Global>,
    arguments: &[Val],
    results: &mut [Val],
) -> Result<(), wasmi::Error> {
    let saved = stack_pointer.map(|global| (global, global.get(&store)));
    let outcome = function.call(&mut store, arguments, results);
    if let (Err(_), Some((global, top))) = (&outcome, saved) {
        global.set(&mut store, top)?;
    }
    outcome
}

/// [`Binding::Reentry`], with the names of its two exports.
fn reenter(
    mut caller: Caller<StoreLimits>,
    [export, counter]: &[String; 2],
    arguments: &[Val],
    results: &mut [Val],
) -> Result<(), wasmi::Error> {
    let function = caller.get_export(export).and_then(Extern::into_func).expect("the export is a function");
    let stack_pointer = caller.get_export(STACK_POINTER_EXPORT).and_then(Extern::into_global);
    if let Err(error) = enter(&mut caller, function, stack_pointer, arguments, results) {
        let trap = trap_of(&error).filter(|&trap| trap != Trap::StackExhausted).ok_or(error)?;
        results[0] = Val::I32(trap.code().cast_signed());
    }
    let counter = caller.get_export(counter).and_then(Extern::into_global).expect("the export is a global");
    let count = counter.get(&caller).i32().expect("it is an i32");
    Ok(counter.set(&mut caller, Val::I32(count.wrapping_add(1)))?)
}

fn is_same_kind(ours: &ItemType, theirs: &ExternType) -> bool {
    match ours {
        ItemType::Function(_) => theirs.func().is_some(),
        ItemType::Memory(_) => theirs.memory().is_some(),
        ItemType::Table(_) => theirs.table().is_some(),
        ItemType::Global(_) => theirs.global().is_some(),
        ItemType::Tag(_) => false,
    }
}

fn outcome_of(error: wasmi::Error) -> Outcome {
    match (trap_of(&error), error.as_trap_code()) {
        (Some(trap), _) => Outcome::Trapped(trap),
        (None, Some(TrapCode::OutOfFuel)) => Outcome::out_of_fuel(),
        (None, _) => Outcome::Failed(error.to_string()),
    }
}

fn trap_of(error: &wasmi::Error) -> Option<Trap> {
    use InstantiationError as Refusal;
    Some(match (error.kind(), error.as_trap_code()) {
        (ErrorKind::Instantiation(Refusal::ElementSegmentDoesNotFit { .. }), _)
        | (ErrorKind::Table(TableError::InitOutOfBounds), _)
        | (_, Some(TrapCode::TableOutOfBounds)) => Trap::TableOutOfBounds,
        (ErrorKind::Memory(MemoryError::OutOfBoundsAccess), _) | (_, Some(TrapCode::MemoryOutOfBounds)) => {
            Trap::MemoryOutOfBounds
        }
        (_, Some(TrapCode::UnreachableCodeReached)) => Trap::Unreachable,
        (_, Some(TrapCode::IndirectCallToNull)) => Trap::NullElement,
        (_, Some(TrapCode::BadSignature)) => Trap::SignatureMismatch,
        (_, Some(TrapCode::IntegerDivisionByZero)) => Trap::DivideByZero,
        (_, Some(TrapCode::IntegerOverflow)) => Trap::IntegerOverflow,
        (_, Some(TrapCode::BadConversionToInteger)) => Trap::InvalidConversion,
        (_, Some(TrapCode::StackOverflow)) => Trap::StackExhausted,
        _ => return None,
    })
}

/// Adds bytes to a hash, exactly as `hash_memory` does in the C driver.
fn hashed(hash: u32, bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().copied().map(u32::from_le_bytes).chain(rest.iter().copied().map(u32::from));
    words.fold(hash, |hash, word| (hash ^ word).rotate_left(13).wrapping_mul(0x9e37_79b1))
}
