//! Turns a script's directives into a batch of modules and commands, and settles those that need no run.

use std::collections::HashMap;

use planish::Options;
use planish_ir::Trap;
use planish_run::{Command, Error, Module};
use planish_wasm::ItemType;
use rayon::prelude::*;
use wast::token::Id;
use wast::{QuoteWat, QuoteWatTest, WastDirective, WastExecute, WastInvoke, Wat};

use crate::expectation::{Expectation, argument};
use crate::lacking::{Lacking, lacking_feature};
use crate::linking::resolve;
use crate::{MEMORY_HASH, Report};

/// The directive that a command came from, and the outcome that it expects.
pub struct Check {
    pub line: usize,
    pub action: String,
    pub expectation: Expectation,
    /// Only assertions count when they pass.
    pub is_assertion: bool,
}

#[derive(Default)]
pub struct Plan {
    pub modules: Vec<Module>,
    pub commands: Vec<Command>,
    /// One for each command.
    pub checks: Vec<Check>,
    pub report: Report,
}

/// Each directive comes with its line. The names of the modules start with `prefix`.
pub fn plan(mut directives: Vec<(usize, WastDirective)>, options: &Options, prefix: &str) -> Plan {
    let mut definitions = Definitions::new();
    let sources: Vec<_> = directives.iter_mut().map(|(_, directive)| source(directive, &mut definitions)).collect();
    let compile = |(index, source): (usize, Option<Source>)| {
        Some(match source? {
            Ok(input) => {
                Module::compile(&input, options.clone().name(format!("{prefix}{index}"))).map_err(Refusal::Compiler)
            }
            Err(message) => Err(Refusal::Text(message)),
        })
    };
    let modules: Vec<_> = sources.into_par_iter().enumerate().map(compile).collect();

    let (mut planner, mut lacking) = (Planner::default(), Lacking::new(options));
    for ((line, directive), module) in directives.into_iter().zip(modules) {
        planner.line = line;
        let own_lack = match &module {
            Some(Err(Refusal::Compiler(error))) => lacking_feature(error),
            Some(_) | None => None,
        };
        if let Some(feature) = lacking.follow(&directive, own_lack, module.as_ref().and_then(|it| it.as_ref().ok())) {
            if !matches!(
                directive,
                WastDirective::Register { .. } | WastDirective::Invoke(_) | WastDirective::Wait { .. }
            ) {
                planner.plan.report.skip(line, format!("it needs the feature {feature}"));
            }
        } else if let Err(why) = planner.directive(directive, module) {
            planner.plan.report.fail(line, why);
        }
    }
    planner.plan
}

/// A module's input, or why its text has none.
type Source = Result<Vec<u8>, String>;

/// The modules that can be instantiated by name. The latest has no name too.
type Definitions<'a> = HashMap<Option<&'a str>, Source>;

/// The input of the module that a directive holds or names. Quoted text stays text, for our own parser to judge.
fn source<'a>(directive: &mut WastDirective<'a>, definitions: &mut Definitions<'a>) -> Option<Source> {
    let input = |module: &mut QuoteWat| match module.to_test() {
        Ok(QuoteWatTest::Binary(input) | QuoteWatTest::Text(input)) => Ok(input),
        Err(error) => Err(error.message()),
    };
    match directive {
        WastDirective::Module(module) | WastDirective::ModuleDefinition(module) => {
            let (name, source) = (module.name().map(|id| id.name()), input(module));
            definitions.extend([None, name].map(|name| (name, source.clone())));
            Some(source)
        }
        // An object has one instance in a batch, so each instance is compiled afresh.
        WastDirective::ModuleInstance { module, .. } => {
            let source = definitions.get(&module.map(|id| id.name())).cloned();
            Some(source.unwrap_or_else(|| Err("no such module is defined".to_owned())))
        }
        WastDirective::AssertMalformed { module, .. } | WastDirective::AssertInvalid { module, .. } => {
            Some(input(module))
        }
        WastDirective::AssertUnlinkable { module, .. }
        | WastDirective::AssertTrap { exec: WastExecute::Wat(module), .. }
        | WastDirective::AssertException { exec: WastExecute::Wat(module), .. }
        | WastDirective::AssertReturn { exec: WastExecute::Wat(module), .. } => {
            Some(Wat::encode(module).map_err(|error| error.message()))
        }
        _ => None,
    }
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the module's text is malformed: {0}")]
    Text(String),
    #[error("the module did not compile: {0}")]
    Compiler(Error),
}

/// `None` for a directive that holds no module.
type Compiled = Option<Result<Module, Refusal>>;

fn held(compiled: Compiled) -> Result<Module, Refusal> {
    compiled.expect("`source` covers each directive that holds a module")
}

#[derive(Default)]
struct Planner<'a> {
    plan: Plan,
    line: usize,
    /// The latest module, unless it failed.
    current: Option<usize>,
    named: HashMap<&'a str, usize>,
    registered: HashMap<&'a str, usize>,
}

impl<'a> Planner<'a> {
    fn directive(&mut self, directive: WastDirective<'a>, compiled: Compiled) -> Result<(), String> {
        match directive {
            WastDirective::Module(text) => self.define(text.name(), compiled)?,
            WastDirective::ModuleInstance { instance, .. } => self.define(instance, compiled)?,
            // A definition is only validated and never instantiated, so being too large for the target is no failure.
            WastDirective::ModuleDefinition(_) => match held(compiled) {
                Ok(_) | Err(Refusal::Compiler(Error::Compile(planish::Error::TooLarge { .. }))) => {}
                Err(refusal) => return Err(refusal.to_string()),
            },
            WastDirective::Register { name, module, .. } => {
                self.registered.insert(name, self.instance(module)?);
            }
            WastDirective::Invoke(invoke) => self.expect(self.invocation(&invoke)?, Expectation::Success, false),
            WastDirective::AssertReturn { exec, results, .. } => {
                let action = self.execution(&exec, compiled)?;
                self.expect(action, Expectation::results(&results)?, true);
            }
            WastDirective::AssertTrap { exec, message, .. } => {
                let action = self.execution(&exec, compiled)?;
                self.expect(action, Expectation::trap(message)?, true);
            }
            WastDirective::AssertException { exec, .. } => {
                let action = self.execution(&exec, compiled)?;
                self.expect(action, Expectation::Trap(Trap::Exception), true);
            }
            WastDirective::AssertExhaustion { call, .. } => {
                self.expect(self.invocation(&call)?, Expectation::Trap(Trap::StackExhausted), true);
            }
            WastDirective::AssertUnlinkable { .. } => {
                match self.instantiation(held(compiled).map_err(|refusal| refusal.to_string())?) {
                    Ok(action) => self.expect(action, Expectation::Trap(Trap::Unlinkable), true),
                    Err(_unresolved) => self.plan.report.passed += 1,
                }
            }
            WastDirective::AssertMalformed { message, .. } | WastDirective::AssertInvalid { message, .. } => {
                use planish::Error::{Invalid, Unsupported};
                let is_about_syntax = matches!(directive, WastDirective::AssertMalformed { .. });
                match held(compiled) {
                    Err(Refusal::Compiler(Error::Compile(Invalid { .. } | Unsupported { .. }))) => {}
                    Err(Refusal::Text(_)) if is_about_syntax => {}
                    Err(other) => return Err(format!("expected the refusal {message:?}, but {other}")),
                    Ok(_) => return Err(format!("expected the refusal {message:?}, but the module compiled")),
                }
                self.plan.report.passed += 1;
            }
            _ => return Err("this directive is not supported".to_owned()),
        }
        Ok(())
    }

    fn define(&mut self, name: Option<Id<'a>>, compiled: Compiled) -> Result<(), String> {
        let name = name.map(|id| id.name());
        self.current = None;
        self.named.retain(|&known, _| Some(known) != name);
        let action = self.instantiation(held(compiled).map_err(|refusal| refusal.to_string())?)?;
        self.current = Some(action.0.module());
        self.named.extend(name.zip(self.current));
        self.expect(action, Expectation::Success, false);
        Ok(())
    }

    fn expect(&mut self, (command, action): (Command, String), expectation: Expectation, is_assertion: bool) {
        self.plan.commands.push(command);
        self.plan.checks.push(Check { line: self.line, action, expectation, is_assertion });
    }

    fn execution(&mut self, execution: &WastExecute, compiled: Compiled) -> Result<(Command, String), String> {
        match *execution {
            WastExecute::Invoke(ref invoke) => self.invocation(invoke),
            WastExecute::Wat(_) => self.instantiation(held(compiled).map_err(|refusal| refusal.to_string())?),
            WastExecute::Get { module, global, .. } => {
                let module = self.instance(module)?;
                let exports = &self.plan.modules[module].interface.exports;
                let export = exports.iter().position(|it| it.name == global && matches!(it.ty, ItemType::Global(_)));
                let export = export.ok_or_else(|| format!("the module exports no global {global:?}"))?;
                Ok((Command::ReadGlobal { module, export }, format!("get {global:?}")))
            }
        }
    }

    /// Adds the module to the batch, if its imports can be found.
    fn instantiation(&mut self, module: Module) -> Result<(Command, String), String> {
        let imports =
            module.interface.imports.iter().map(|import| resolve(import, &self.registered, &self.plan.modules));
        let command =
            Command::Instantiate { module: self.plan.modules.len(), imports: imports.collect::<Result<_, _>>()? };
        let action = format!("instantiate {}", module.interface.name);
        self.plan.modules.push(module);
        Ok((command, action))
    }

    fn invocation(&self, invoke: &WastInvoke) -> Result<(Command, String), String> {
        let (module, name) = (self.instance(invoke.module)?, invoke.name);
        let arguments = invoke.args.iter().map(argument).collect::<Result<Vec<_>, _>>()?;
        let action = arguments.iter().fold(format!("invoke {name:?}"), |text, value| text + " " + &value.to_wast());
        let compiled = &self.plan.modules[module];
        match compiled.function(name) {
            Some((export, ty)) if arguments.iter().map(|value| value.ty()).eq(ty.params.iter().copied()) => {
                Ok((Command::Call { module, export, arguments }, action))
            }
            Some(_) => Err(format!("{action}: the arguments do not have the function's types")),
            None if name == MEMORY_HASH && !compiled.interface.memories.is_empty() => {
                Ok((Command::HashMemory { module }, action))
            }
            None => Err(format!("the module exports no function {name:?}")),
        }
    }

    fn instance(&self, id: Option<Id>) -> Result<usize, String> {
        let found = id.map_or(self.current, |id| self.named.get(id.name()).copied());
        found.ok_or_else(|| "its module is missing or has failed".to_owned())
    }
}
