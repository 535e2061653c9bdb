//! The functions through which an object meets its host, and what the proof assumes of their arguments.

use std::fmt;
use std::sync::Arc;

use planish_check::Certificate;
use planish_check::certificate::{Clause, Contract, NONE, clause, flag, sort};
use planish_wasm::Interface;
use planish_wasm::fixed::Routine;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CheckError;
use super::architecture::Architecture;
use super::elf::{Export, Import, Object};
use super::routines::Judge;

/// An entry or an import. Its text is what the host's declaration of it must agree with.
#[derive(Clone, Debug)]
pub struct Crossing {
    pub name: String,
    architecture: Architecture,
    contract: Contract,
    /// An entry's aliases share these.
    pointers: Arc<[Clause]>,
}

pub fn crossing(name: &str, contract: Contract, certificate: &Certificate, architecture: Architecture) -> Crossing {
    let clauses = certificate.clauses_of(&contract).flatten().map(|(_, clause)| clause);
    let pointers =
        clauses.filter(|it| (clause::ADDRESS..clause::GAP).contains(&it.kind) || it.sort == sort::REFERENCE).collect();
    Crossing { name: name.to_owned(), architecture, contract, pointers }
}

pub fn entries(object: &Object, judge: &Judge) -> Result<Vec<Crossing>, CheckError> {
    let mut by_offset = FxHashMap::<u32, Crossing>::default();
    let entry = |&Export { name, offset, is_weak }: &Export| {
        // A default may stand in for its import, so it must do no more than callers expect of that.
        let is_idle = |it: &Contract| {
            it.has(flag::RETURNS) == (name != Interface::TRAP_HANDLER)
                && !it.has(flag::BARE | flag::RESUMES)
                && (it.clauses, it.stack_arguments) == (0, 0)
                && it.stack <= 4 * judge.architecture.word()
        };
        let is_fit = |it: &Contract| it.has(flag::ENTRY) && (!is_weak || is_idle(it));
        match judge.certificate.function(offset).map(|(_, contract)| contract).filter(is_fit) {
            Some(contract) => {
                let first = by_offset
                    .entry(offset)
                    .or_insert_with(|| crossing("", contract, judge.certificate, judge.architecture));
                Ok(Crossing { name: name.to_owned(), ..first.clone() })
            }
            None => Err(CheckError::Refused(format!("the host could call {name:?}, which is no entry"))),
        }
    };
    let entries: Vec<Crossing> = object.exports.iter().map(entry).collect::<Result<_, _>>()?;
    let has_initializer = entries.iter().any(|it| it.contract.has(flag::INIT));
    if has_initializer {
        Ok(entries)
    } else {
        Err(CheckError::Refused("the host cannot call its initializer".to_owned()))
    }
}

/// Those of the runtime are checked here, and left out.
pub fn imports(object: &Object, judge: &Judge) -> Result<Vec<Crossing>, CheckError> {
    // Judging this routine takes time for each record.
    if object.imports.iter().filter(|it| matches!(it.routine, Some((Routine::Share, _)))).count() > 1 {
        return Err(CheckError::Refused("it shares its functions twice".to_owned()));
    }
    let defaults = FxHashSet::from_iter(object.exports.iter().filter(|it| it.is_weak).map(|it| it.name));
    let import = |(number, &Import { name, routine }): (u32, &Import)| {
        let is_fit = |it: &Contract| {
            it.has(flag::RETURNS) == (name != Interface::TRAP_HANDLER || routine.is_some())
                && routine.map_or_else(
                    || judge.suits_import(name, defaults.contains(name), it),
                    |(routine, stack)| judge.suits_routine(routine, stack, it),
                )
        };
        match judge.certificate.import(number).map(|(_, contract)| contract).filter(is_fit) {
            Some(contract) => {
                Ok(routine.is_none().then(|| crossing(name, contract, judge.certificate, judge.architecture)))
            }
            None => Err(CheckError::Refused(format!("{name:?} would not keep the contract that it is called under"))),
        }
    };
    (0..).zip(&object.imports).map(import).filter_map(Result::transpose).collect()
}

impl fmt::Display for Crossing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = |place| self.architecture.place_name(place);
        let pointer = |it: &Clause| {
            let verb = if it.kind == clause::WRITES { "writes" } else { "reads" };
            let counted = match it.sort {
                _ if it.target == NONE => String::new(),
                sort::WORD => format!(" + {} * {}", it.span, place(it.target)),
                _ => format!(" + {} * the low 32 bits of {}", it.span, place(it.target)),
            };
            let references =
                if it.ones == 0 { String::new() } else { format!(" ({} of funcrefs)", it.ones.min(it.low)) };
            match it.kind {
                clause::ARGUMENT => format!("funcref in {}", place(it.place)),
                clause::RESULT => format!("gives a funcref in {}", place(it.place)),
                clause::ADDRESS if (it.target, it.low) == (0, 0) => format!("instance in {}", place(it.place)),
                clause::ADDRESS => format!("an address in {}", place(it.place)),
                _ => format!("{verb} {}{counted} bytes{references} at {}", it.low, place(it.place)),
            }
        };
        let (stack, roles) = (
            self.contract.stack_arguments,
            [(flag::INIT, "initializer"), (flag::DEINIT, "finalizer"), (flag::RESUMES, "resumer")],
        );
        let facts = (roles.into_iter().filter(|&(flag, _)| self.contract.has(flag)).map(|(_, role)| role.to_owned()))
            .chain(self.pointers.iter().map(pointer))
            .chain((stack > 0).then(|| format!("{stack} bytes of arguments on the stack")));
        write!(f, "{}({})", self.name, Vec::from_iter(facts).join(", "))
    }
}
