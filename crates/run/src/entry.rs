//! Runs one module on its own, as a program.

use planish_ir::Trap;
use planish_wasm::{FuncType, Import, Interface, ItemType, wasi};

use crate::{Binding, Command, Error, Executor, Module, Outcome, Value};

/// Which export to call. With no name it is `_start` or `main`, or failing both only the start function.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub name: Option<&'a str>,
    pub arguments: &'a [String],
}

/// One call of an export, by its index.
pub struct Call<'a> {
    pub export: usize,
    pub ty: &'a FuncType,
    pub arguments: Vec<Value>,
}

/// Fails with the name of every import that is not served.
pub(crate) fn refuse_imports(interface: &Interface, is_served: impl Fn(&Import) -> bool) -> Result<(), Error> {
    let unserved = interface.imports.iter().filter(|import| !is_served(import));
    let names: Vec<_> = unserved.map(|import| format!("{:?} {:?}", import.module, import.field)).collect();
    if names.is_empty() { Ok(()) } else { Err(Error::UnservedImports(names.join(", "))) }
}

/// Fails unless every import is a function of WASI preview 1, with that function's type.
pub fn check_imports(interface: &Interface) -> Result<(), Error> {
    refuse_imports(
        interface,
        |import| matches!(&import.ty, ItemType::Function(ty) if wasi::is_function(&import.module, &import.field, ty)),
    )
}

impl Entry<'_> {
    /// The call that follows instantiation, if there is one.
    pub fn call<'a>(&self, module: &'a Module) -> Result<Option<Call<'a>>, Error> {
        match self.name {
            Some(name) => self.named(module, name).map(Some),
            None => self.conventional(module),
        }
    }

    /// What WASI gives a program of this name. Arguments for a named export are not among them.
    pub fn program_arguments(&self, program: &str) -> Vec<String> {
        let own = self.arguments.iter().filter(|_| self.name.is_none()).cloned();
        [program.to_owned()].into_iter().chain(own).collect()
    }

    fn named<'a>(&self, module: &'a Module, name: &str) -> Result<Call<'a>, Error> {
        let Some((export, ty)) = module.function(name) else {
            let functions = module.interface.exports.iter().filter(|export| matches!(export.ty, ItemType::Function(_)));
            let names: Vec<_> = functions.map(|export| &export.name).collect();
            return Err(Error::WrongCall(format!("the module exports no function {name:?}; it has {names:?}")));
        };
        if ty.params.len() != self.arguments.len() {
            let types = ty.params.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ");
            let given = self.arguments.len();
            return Err(Error::WrongCall(format!("{name:?} takes the arguments ({types}), and was given {given}")));
        }
        let arguments = ty.params.iter().zip(self.arguments).map(|(&ty, text)| {
            Value::parse(ty, text).ok_or_else(|| Error::WrongCall(format!("{text:?} is not a valid {}", ty.name())))
        });
        Ok(Call { export, ty, arguments: arguments.collect::<Result<_, _>>()? })
    }

    /// The arguments reach `_start` through WASI. A C `main` is given no arguments: `argc` is 0 and `argv` is NULL.
    fn conventional<'a>(&self, module: &'a Module) -> Result<Option<Call<'a>>, Error> {
        if !self.arguments.is_empty() && module.function("_start").is_none() {
            return Err(Error::WrongCall("arguments need an export to go to: name it with --invoke".to_owned()));
        }
        Ok(module.function("_start").or_else(|| module.function("main")).map(|(export, ty)| Call {
            export,
            ty,
            arguments: ty.params.iter().map(|&ty| Value::from_bits(ty, 0)).collect(),
        }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The entry's results.
    Returned(Vec<Value>),
    /// There was nothing to call.
    Instantiated,
    Trapped(Trap, Option<TrapAddress>),
    /// As [`Outcome::BelowStack`].
    BelowStack(u32, Option<TrapAddress>),
    /// The program called WASI's `proc_exit`.
    Exited(u32),
    /// A function of WASI trapped, for this reason.
    Aborted(String),
}

impl Ending {
    /// Decodes a trap code. Returns `None` for a code that the host defined.
    pub fn of_code(code: u32, address: Option<TrapAddress>) -> Option<Ending> {
        let below_stack = code.checked_sub(Interface::CUT_STACK_CODE).map(|bytes| Ending::BelowStack(bytes, address));
        Trap::from_code(code).map(|trap| Ending::Trapped(trap, address)).or(below_stack)
    }
}

/// The address of the last trap, as the module recorded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrapAddress {
    pub trap: u64,
    /// The address of `NAME_init`, which tells where the code was loaded.
    pub init: u64,
}

/// How a run ended, and what it counted if the module is instrumented.
#[derive(Clone, Debug)]
pub struct Run {
    pub ending: Ending,
    pub profile: Option<Vec<u8>>,
    /// The most RAM that the instance has needed, if its memory is sparse.
    pub peak_ram: Option<u32>,
}

/// Runs the module. If it has imports, it must serve them itself, and the executor must have a program.
pub fn run(executor: &dyn Executor, module: &Module, entry: Entry) -> Result<Run, Error> {
    refuse_imports(&module.interface, |import| import.is_built_in)?;
    let calls = entry.call(module)?.into_iter();
    let imports = vec![Binding::IdleFunction; module.interface.imports.len()];
    let mut commands = vec![Command::Instantiate { module: 0, imports }];
    commands.extend(calls.map(|Call { export, arguments, .. }| Command::Call { module: 0, export, arguments }));

    let locate = module.interface.trap_address.map(|_| Command::LocateTrap { module: 0 });
    let mut commands: Vec<_> =
        commands.into_iter().flat_map(|command| [command].into_iter().chain(locate.clone())).collect();
    commands.extend(module.interface.sparse().map(|_| Command::ReadPeak { module: 0 }));
    commands.extend(module.interface.profile.map(|_| Command::ReadProfile { module: 0 }));

    let mut outcomes = executor.execute("run", std::slice::from_ref(module), &commands)?;
    let read = outcomes.pop_if(|last| matches!(last, Outcome::Profile(_)));
    let peak_ram =
        match outcomes.pop_if(|last| module.interface.sparse().is_some() && matches!(last, Outcome::Returned(_))) {
            Some(Outcome::Returned(values)) => values.first().map(|peak| peak.to_bits() as u32),
            _ => None,
        };
    let ending = ending_of(&outcomes, 1 + usize::from(locate.is_some()))?;
    match read {
        Some(Outcome::Profile(file)) => Ok(Run { ending, profile: Some(file), peak_ram }),
        _ if module.interface.profile.is_some() => Err(Error::Failed("the profile could not be read".to_owned())),
        _ => Ok(Run { ending, profile: None, peak_ram }),
    }
}

fn ending_of(outcomes: &[Outcome], per_step: usize) -> Result<Ending, Error> {
    let mut ending = Ending::Instantiated;
    for (index, step) in outcomes.chunks(per_step).enumerate() {
        let address = match step {
            [_, Outcome::Returned(values)] if let [Value::I64(trap), Value::I64(init)] = values[..] => {
                Some(TrapAddress { trap: trap as u64, init: init as u64 })
            }
            _ => None,
        };
        match step[0].clone() {
            Outcome::Returned(_) if index == 0 => {}
            Outcome::Returned(values) => ending = Ending::Returned(values),
            Outcome::Trapped(trap) => return Ok(Ending::Trapped(trap, address)),
            Outcome::BelowStack(bytes) => return Ok(Ending::BelowStack(bytes, address)),
            Outcome::Exited(status) => return Ok(Ending::Exited(status)),
            Outcome::Profile(_) => unreachable!("the profile is read last"),
            Outcome::Failed(why) | Outcome::Stopped(why) => return Err(Error::Failed(why)),
        }
    }
    Ok(ending)
}
