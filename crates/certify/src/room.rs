//! Lends the checker storage from the heap.

use std::sync::Mutex;

use planish_check::certificate::Contract;
use planish_check::isa::Isa;
use planish_check::walk::Agenda;
use planish_check::{Checker, Condition, Content, Entry, Fault, Form, Integer, Refusal, Workspace};
use rayon::prelude::*;

/// The items of each kind that are tried first, and the most. Contents come in many more.
const FIRST_SIZE: usize = 1 << 8;
const MAX_SIZE: usize = 1 << 23;
const CONTENTS_PER_ITEM: usize = 16;

#[derive(Default)]
pub struct Room<W> {
    symbols: Vec<Entry<W>>,
    sums: Vec<Form<W>>,
    conditions: Vec<Condition<W>>,
    contents: Vec<Content<W>>,
}

impl<W: Integer> Room<W> {
    /// Runs `work` with more and more room, until that is not what it lacks. It is told how often that has doubled.
    pub fn lend<T>(&mut self, mut work: impl FnMut(Workspace<W>, u32) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let Room { symbols, sums, conditions, contents } = self;
        let mut doublings = 0;
        loop {
            let size = symbols.len().max(FIRST_SIZE << doublings);
            symbols.resize(size, Entry::default());
            sums.resize(size, Form::default());
            conditions.resize(size / 2, Condition::default());
            contents.resize(size * CONTENTS_PER_ITEM, Content::default());
            match work(Workspace { symbols, sums, conditions, contents }, doublings) {
                Err(Refusal { fault: Fault::Workspace, .. }) if FIRST_SIZE << doublings < MAX_SIZE => doublings += 1,
                result => return result,
            }
        }
    }
}

/// Storage that threads take turns with.
#[derive(Default)]
pub struct Pool<T>(Mutex<Vec<T>>);

impl<T: Default> Pool<T> {
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let spare = || self.0.lock().expect("nothing panics under the lock");
        let mut item = spare().pop().unwrap_or_default();
        let result = work(&mut item);
        spare().push(item);
        result
    }
}

/// [`Checker::check_function`] of each function, with as much storage as it needs.
pub fn check_functions<I: Isa + Sync>(checker: &Checker<I>) -> Vec<(Contract, Result<(), Refusal>)> {
    let rooms = Pool::<Room<I::Word>>::default();
    let check = |room: &mut Room<I::Word>, contract: Contract| {
        room.lend(|room, doublings| {
            let size = ((16 + contract.size as usize / 32) << doublings).min(MAX_SIZE);
            let (claims, joins) = (&mut vec![Default::default(); 2 * size], &mut vec![Default::default(); size]);
            checker.check_function(
                contract,
                room,
                Agenda { claims, joins, pending: &mut vec![Default::default(); size] },
            )
        })
    };
    let contracts = Vec::from_iter(checker.functions()).into_par_iter().with_max_len(8);
    contracts.map(|contract| (contract, rooms.with(|room| check(room, contract)))).collect()
}
