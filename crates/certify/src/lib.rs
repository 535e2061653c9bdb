//! Finds the certificate for an object's code. Nothing here is trusted: `planish-check` replays all that it finds.
//!
//! Each function takes four steps:
//!
//! 1. `flow` decodes its control flow, and `dominators` finds where each join is declared.
//! 2. `explore` runs the checker's own execution along it, until `shapes` has settled what each join's locations hold.
//!    That gives a `graph` of symbols and conditions, and the goals that must be proved.
//! 3. `solve` proves each goal, and finds the claims at joins that the proofs need.
//! 4. `write` gives the `bits`, and `memos` spares it the proofs that would be repeated.
//!
//! `function` takes those steps. If they fail, `tactics` lists other ways to go about it, and `reshape` makes their graphs.
//! `contracts` orders the functions and drops the clauses that cannot be proved, and `figures` sums the stack.

mod bits;
mod contracts;
mod dominators;
mod explore;
mod figures;
mod flow;
mod function;
mod graph;
mod memos;
mod reshape;
mod room;
mod shapes;
mod solve;
mod tactics;
mod write;

use planish_check::certificate::{Area, Clause, Contract, Field, Policy, Record, Table, VERSION};
use planish_check::isa::Isa;
use planish_check::reader::PADDING;
use planish_check::{Certificate, Checker, Fault, Image, Needs, Refusal};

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

/// Writes a table as [`planish_check::certificate::Records`] reads it.
fn pack<R: Record>(records: &[R], bytes: &mut Vec<u8>) {
    bytes.extend((records.len() as u32).to_le_bytes());
    if records.is_empty() {
        return;
    }
    let mut words = Vec::new();
    records.iter().for_each(|record| record.write(&mut |word| words.push(word)));
    let width = |word: u32| {
        if word == 0 {
            0
        } else {
            (word ^ (word as i32 >> 31) as u32).checked_ilog2().map_or(1, |top| (top + 1) / 8 + 1)
        }
    };
    let column = |first: usize| words[first..].iter().step_by(R::WORDS).map(|&word| width(word) as u8).max();
    let mut widths = Vec::from_iter((0..R::WORDS).filter_map(column));
    widths[0] = widths[0].max(1);
    bytes.extend(widths.iter().scan(0, |end, width| {
        *end += width;
        Some(*end)
    }));
    for (word, &width) in words.iter().zip(widths.iter().cycle()) {
        bytes.extend(&word.to_le_bytes()[..width.into()]);
    }
}

impl Draft {
    fn to_bytes(&self, room: &[u32], proofs: &[u8]) -> Vec<u8> {
        let mut bytes = VERSION.to_le_bytes().to_vec();
        pack(&[self.policy], &mut bytes);
        pack(room, &mut bytes);
        pack(&self.areas, &mut bytes);
        pack(&self.fields, &mut bytes);
        pack(&self.contracts, &mut bytes);
        pack(&self.clauses, &mut bytes);
        pack(&self.tables, &mut bytes);
        bytes.extend(proofs.iter().chain(&[0; PADDING]));
        bytes
    }
}

/// `data` are the ranges of the code that hold no instructions, ascending. The certificate has yet to be checked.
pub fn certify<I: Isa + Sync>(
    image: Image,
    data: &[std::ops::Range<u64>],
    mut draft: Draft,
) -> Result<Vec<u8>, Vec<Failure>> {
    let bytes = draft.to_bytes(&[], &[]);
    let certificate = Certificate::parse(&bytes).expect("it has just been written");
    let checker = Checker::<I>::new(image, certificate).map_err(Failure::of_object)?;
    let proved = contracts::prove_all(&checker, data, &mut draft.clauses)?;
    figures::fill_in(&checker, &proved, &mut draft).map_err(Failure::of_object)?;
    let mut proofs = Vec::new();
    for (contract, function) in draft.contracts.iter_mut().zip(proved) {
        (contract.proof, contract.proof_bytes) = (proofs.len() as u32, function.bytes.len() as u32);
        proofs.extend(function.bytes);
    }
    let bytes = draft.to_bytes(&[], &proofs);
    // Only a loadable image may be checked where there is no heap.
    if image.veneers.is_none() {
        return Ok(bytes);
    }
    let certificate = Certificate::parse(&bytes).expect("it has just been written");
    let checked = check_functions(&Checker::<I>::new(image, certificate).map_err(Failure::of_object)?);
    let most = |a: Needs, b: Needs| std::array::from_fn(|store| a[store].max(b[store]));
    Ok(draft.to_bytes(&checked.into_iter().filter_map(|(_, needs)| needs.ok()).fold(Needs::default(), most), &proofs))
}
