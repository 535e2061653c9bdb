//! The functions through which an object meets its host, and what the proof assumes of their arguments.

use std::fmt;

use planish_check::Certificate;
use planish_check::certificate::{Clause, Contract, NONE, clause, flag};
use planish_check::isa::Isa;
use planish_check::thumb::Thumb;
use planish_wasm::Interface;

use super::CheckError;
use super::elf::Object;

/// An entry or an import. Its text is what the host's declaration of it must agree with.
#[derive(Clone, Debug)]
pub struct Crossing {
    pub name: String,
    contract: Contract,
    pointers: Vec<Clause>,
}

fn crossing(name: &str, contract: Contract, certificate: &Certificate) -> Crossing {
    let clauses = certificate.clauses_of(&contract).flatten().map(|(_, clause)| clause);
    Crossing { name: name.to_owned(), contract, pointers: clauses.filter(|it| it.kind >= clause::INSTANCE).collect() }
}

pub fn entries(object: &Object, certificate: &Certificate) -> Result<Vec<Crossing>, CheckError> {
    let entry = |&(name, offset): &(&str, u32)| {
        // The object's own handler may stand in for the import, so it must do no more than callers expect of that.
        let is_idle = |it: &Contract| !it.has(flag::RETURNS) && (it.clauses, it.stack_arguments, it.stack) == (0, 0, 0);
        let is_fit = |it: &Contract| it.has(flag::ENTRY) && (name != Interface::TRAP_HANDLER || is_idle(it));
        match certificate.function(offset).map(|(_, contract)| contract).filter(is_fit) {
            Some(contract) => Ok(crossing(name, contract, certificate)),
            None => Err(CheckError::Refused(format!("the host could call {name:?}, which is no entry"))),
        }
    };
    object.exports.iter().map(entry).collect()
}

pub fn imports(object: &Object, certificate: &Certificate) -> Result<Vec<Crossing>, CheckError> {
    let import = |(number, &name): (u32, &&str)| {
        let is_fit = |it: &Contract| it.has(flag::RETURNS) == (name != Interface::TRAP_HANDLER);
        match certificate.import(number).map(|(_, contract)| contract).filter(is_fit) {
            Some(contract) => Ok(crossing(name, contract, certificate)),
            None => Err(CheckError::Refused(format!("its import {name:?} has no contract that a C function keeps"))),
        }
    };
    (0..).zip(&object.imports).map(import).collect()
}

fn place(number: u32) -> String {
    number
        .checked_sub(Thumb::REGISTERS)
        .map_or_else(|| format!("r{number}"), |word| format!("[sp, #{}]", 4 * u64::from(word)))
}

impl fmt::Display for Crossing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pointer = |it: &Clause| {
            let verb = if it.kind == clause::WRITES { "writes" } else { "reads" };
            match (it.kind, it.ones) {
                (clause::INSTANCE, _) => format!("instance in {}", place(it.place)),
                (_, NONE) => format!("{verb} {} bytes at {}", it.low, place(it.place)),
                (_, units) => {
                    format!("{verb} {} + {} * {} bytes at {}", it.low, it.span, place(units), place(it.place))
                }
            }
        };
        let stack = self.contract.stack_arguments;
        let facts = (self.contract.has(flag::INIT).then(|| "initializer".to_owned()).into_iter())
            .chain(self.pointers.iter().map(pointer))
            .chain((stack > 0).then(|| format!("{stack} bytes of arguments on the stack")));
        write!(f, "{}({})", self.name, Vec::from_iter(facts).join(", "))
    }
}
