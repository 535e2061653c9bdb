//! Finds the directives that need a feature which planish does not support, themselves or through other modules.

use std::collections::HashMap;

use planish::{Features, Options};
use planish_run::{Error, Module};
use wast::token::Id;
use wast::{WastDirective, WastExecute};

/// The feature for which a module was refused, unless `--features` could turn it on.
pub fn lacking_feature(error: &Error) -> Option<String> {
    let Error::Compile(planish::Error::Unsupported { feature, .. }) = error else { return None };
    let (name, _) = feature.split_once(':')?;
    Features::default().names().all(|supported| supported != name).then(|| name.to_owned())
}

/// The feature that each instance lacks, if any.
pub struct Lacking<'a> {
    /// A script that is older than a feature asserts that its modules are invalid, which refusing them meets.
    predates_features: bool,
    /// By name. The latest has no name too.
    instances: HashMap<Option<&'a str>, Option<String>>,
    registered: HashMap<&'a str, Option<String>>,
    has_started_thread: bool,
}

impl<'a> Lacking<'a> {
    pub fn new(options: &Options) -> Lacking<'a> {
        let flags = planish::tooling::flags(options, Default::default());
        let predates_features = flags["features"].split(',').all(|name| name != "recursive-types");
        Lacking { predates_features, instances: HashMap::new(), registered: HashMap::new(), has_started_thread: false }
    }

    /// Gives what the directive lacks. If it holds a module, that has either compiled or has its `own` lack.
    pub fn follow(
        &mut self,
        directive: &WastDirective<'a>,
        own: Option<String>,
        module: Option<&Module>,
    ) -> Option<String> {
        use WastDirective as D;
        let imports = module.into_iter().flat_map(|module| &module.interface.imports);
        let inherited = imports.filter_map(|import| self.registered.get(import.module.as_str())?.clone()).next();
        let of_module = own.clone().or(inherited);
        let mut define = |name: Option<Id<'a>>| {
            self.instances.extend([None, name.map(|id| id.name())].map(|name| (name, of_module.clone())));
            of_module.clone()
        };
        match directive {
            D::Module(module) => define(module.name()),
            D::ModuleInstance { instance, .. } => define(*instance),
            D::ModuleDefinition(_) => own,
            D::AssertInvalid { .. } | D::AssertMalformed { .. } => own.filter(|_| !self.predates_features),
            D::Register { name, module, .. } => {
                let feature = self.of_instance(*module);
                self.registered.insert(name, feature.clone());
                feature
            }
            D::Invoke(call) | D::AssertExhaustion { call, .. } => self.of_instance(call.module),
            D::AssertReturn { exec, .. } | D::AssertTrap { exec, .. } | D::AssertException { exec, .. } => match exec {
                WastExecute::Invoke(call) => self.of_instance(call.module),
                WastExecute::Get { module, .. } => self.of_instance(*module),
                WastExecute::Wat(_) => of_module,
            },
            D::Thread(_) | D::Wait { .. } => {
                self.has_started_thread = true;
                Some("threads".to_owned())
            }
            _ => of_module,
        }
    }

    /// A thread that has not run may have been meant to change any instance.
    fn of_instance(&self, id: Option<Id<'a>>) -> Option<String> {
        let own = self.instances.get(&id.map(|id| id.name())).cloned().flatten();
        own.or(self.has_started_thread.then(|| "threads".to_owned()))
    }
}
