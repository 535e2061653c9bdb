//! Finds the certificate for an object's code. Nothing here is trusted: `planish-check` replays all that it finds.
//!
//! Each function takes four steps:
//!
//! 1. `flow` decodes its control flow, and `dominators` finds where each join is declared.
//! 2. `explore` runs the checker's own execution along it, until `shapes` has settled what each join's locations hold.
//!    That gives a `graph` of symbols and conditions, and the goals that must be proved.
//! 3. `solve` proves each goal, and finds the claims at joins that the proofs need.
//! 4. `write` gives the bytes.
//!
//! `function` takes those steps. If they fail, `tactics` lists other ways to go about it, and `reshape` makes their graphs.
//! `contracts` orders the functions and drops the clauses that cannot be proved, and `figures` sums the stack.

mod contracts;
mod dominators;
mod explore;
mod figures;
mod flow;
mod function;
mod graph;
mod reshape;
mod room;
mod shapes;
mod solve;
mod tactics;
mod write;

use planish_check::certificate::{Area, Clause, Contract, Field, Policy, Record, Table, VERSION};
use planish_check::isa::Isa;
use planish_check::{Certificate, Checker, Fault, Image, Refusal};

pub use room::check_functions;

/// A certificate without its proofs. Its clauses are only hints, and its figures for the stack are left at 0.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub policy: Policy,
    pub areas: Vec<Area>,
    pub fields: Vec<Field>,
    pub contracts: Vec<Contract>,
    pub clauses: Vec<Clause>,
    pub tables: Vec<Table>,
}

/// A function that has no proof, or the object as a whole if there is no `function`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The index of its contract.
    pub function: Option<u32>,
    pub refusal: Refusal,
}

impl Failure {
    fn of_object(fault: Fault) -> Vec<Failure> {
        vec![Failure { function: None, refusal: Refusal { offset: 0, fault } }]
    }
}

impl Draft {
    fn to_bytes(&self, proofs: &[u8]) -> Vec<u8> {
        fn counted<R: Record>(records: &[R], put: &mut impl FnMut(u32)) {
            put(records.len() as u32);
            records.iter().for_each(|record| record.write(put));
        }
        let mut bytes = VERSION.to_le_bytes().to_vec();
        let put = &mut |word: u32| bytes.extend(word.to_le_bytes());
        self.policy.write(put);
        counted(&self.areas, put);
        counted(&self.fields, put);
        counted(&self.contracts, put);
        counted(&self.clauses, put);
        counted(&self.tables, put);
        bytes.extend(proofs);
        bytes
    }
}

/// `data` are the ranges of the code that hold no instructions, ascending. The certificate has yet to be checked.
pub fn certify<I: Isa + Sync>(
    image: Image,
    data: &[std::ops::Range<u64>],
    mut draft: Draft,
) -> Result<Vec<u8>, Vec<Failure>> {
    let bytes = draft.to_bytes(&[]);
    let certificate = Certificate::parse(&bytes).expect("it has just been written");
    let checker = Checker::<I>::new(image, certificate).map_err(Failure::of_object)?;
    let proved = contracts::prove_all(&checker, data, &mut draft.clauses)?;
    figures::fill_in(&checker, &proved, &mut draft).map_err(Failure::of_object)?;
    let mut proofs = Vec::new();
    for (contract, function) in draft.contracts.iter_mut().zip(proved) {
        (contract.proof, contract.proof_bytes) = (proofs.len() as u32, function.bytes.len() as u32);
        proofs.extend(function.bytes);
    }
    Ok(draft.to_bytes(&proofs))
}
