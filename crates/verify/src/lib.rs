//! Proves, function by function, that a Cortex-M object does what its WebAssembly module does.
//!
//! Nothing of the compiler is trusted, or even used: `wasm` gives the module its meaning, and `thumb` the object's
//! bytes theirs. Each side is run once on unknown inputs, with its branches joined, and `compare` asks z3 for inputs
//! on which the two differ.

mod compare;
mod elf;
mod instance;
mod machine;
mod subject;
mod thumb;
mod wasm;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use planish_smt::{Solver, with_fresh_terms};

use crate::machine::Entry;
use crate::subject::Subject;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the module is invalid: {0}")]
    Module(#[from] wasmparser::BinaryReaderError),
    #[error("the module uses a proposal that verify does not model: {0}")]
    Proposal(wasmparser::BinaryReaderError),
    #[error("the object cannot be verified: {0}")]
    Object(String),
    #[error("the object does not fit the module: {0}")]
    Mismatch(String),
    #[error(transparent)]
    Solver(#[from] planish_smt::Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Proved for all inputs, provided that the functions in `given` are right. Calls of those were compared, not
    /// followed.
    Proved {
        given: BTreeSet<String>,
    },
    /// Both sides were evaluated on these inputs, each a name and a value, and they differ.
    Refuted {
        difference: String,
        inputs: Vec<(String, String)>,
    },
    NotAttempted {
        reason: String,
    },
}

/// One of the functions that a module defines.
#[derive(Clone, Debug)]
pub struct Function {
    pub index: u32,
    /// From the name section, or that of an export, or `func` and the index.
    pub name: String,
}

/// Reads an object, and counts the halfwords of its code at which an instruction could start. It is for the fuzzer.
pub fn read_object(bytes: &[u8]) -> Result<usize, Error> {
    let object = elf::Object::read(bytes).map_err(Error::Object)?;
    let offsets = (0..object.text.len() as u32).step_by(2);
    Ok(offsets.filter(|&offset| machine::order::fetch(&object, offset).is_ok()).count())
}

pub struct Verifier {
    subject: Subject,
    solver: Solver,
}

impl Verifier {
    /// Reads a binary module and an object, checks the object's hints, and starts z3.
    pub fn new(module: &[u8], object: &[u8]) -> Result<Verifier, Error> {
        Ok(Verifier { subject: Subject::new(module, object)?, solver: Solver::start()? })
    }

    /// The flags that the object says made it, by their names on the command line.
    pub fn flags(&self) -> &BTreeMap<String, String> {
        &self.subject.object.record.flags
    }

    pub fn functions(&self) -> Vec<Function> {
        let module = &self.subject.module;
        let defined = module.imported_functions.len() as u32..module.functions.len() as u32;
        defined.map(|index| Function { index, name: module.name(index) }).collect()
    }

    /// Judges the function's own code, and that of each export of it.
    pub fn verify(&mut self, function: &Function) -> Result<Verdict, Error> {
        let entries = match self.subject.entries(function.index) {
            Ok(entries) => entries,
            Err(reason) => return Ok(Verdict::NotAttempted { reason }),
        };
        let (mut all_given, mut open) = (BTreeSet::new(), None);
        for entry in entries {
            match self.judge(function.index, entry)? {
                Verdict::Proved { given } => all_given.extend(given),
                refuted @ Verdict::Refuted { .. } => return Ok(refuted),
                verdict @ Verdict::NotAttempted { .. } => _ = open.get_or_insert(verdict),
            }
        }
        Ok(open.unwrap_or(Verdict::Proved { given: all_given }))
    }

    fn judge(&mut self, function: u32, entry: Entry) -> Result<Verdict, Error> {
        let Verifier { subject, solver } = self;
        let (verdict, needs_callers) = with_fresh_terms(|| compare::judge(subject, solver, function, entry))?;
        if needs_callers && !compare::callers_keep(subject, solver, function)? {
            let reason =
                "is right only for certain arguments, and it could not be shown that its callers pass no others";
            return Ok(Verdict::NotAttempted { reason: reason.to_owned() });
        }
        Ok(verdict)
    }
}
