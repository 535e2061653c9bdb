//! Lends the checker storage from the heap.

use std::sync::Mutex;

use planish_check::certificate::Contract;
use planish_check::isa::Isa;
use planish_check::walk::Agenda;
use planish_check::{Checker, Condition, Content, Entry, Fault, Form, Integer, Page, Refusal, Store, Workspace};
use rayon::prelude::*;

/// A function is first lent so many items of each kind, and one more for so many bytes of its code.
const FIRST_ITEMS: usize = 64;
const BYTES_PER_ITEM: usize = 64;
const GROWTH: usize = 4;

/// How many items each [`Store`] has.
pub struct Sizes([usize; Store::Pending as usize + 1]);

impl Sizes {
    fn of(&self, store: Store) -> usize {
        self.0[store as usize]
    }

    /// No store passes a few GiB. A list's items are the smallest by far.
    fn may_grow(&self, store: Store) -> bool {
        self.of(store) < if store == Store::Lists { 1 << 27 } else { 1 << 22 }
    }

    /// Storage that an earlier function has needed is kept.
    fn fit<T: Clone + Default>(&mut self, store: Store, items: &mut Vec<T>) {
        self.0[store as usize] = items.len().max(self.of(store));
        items.resize(self.of(store), T::default());
    }
}

#[derive(Default)]
pub struct Room<W> {
    symbols: Vec<Entry<W>>,
    sums: Vec<Form<W>>,
    conditions: Vec<Condition<W>>,
    pages: Vec<Page<W>>,
    lists: Vec<u32>,
    scratch: Vec<Content<W>>,
}

impl<W: Integer> Room<W> {
    /// Runs `work` on a function with more and more of whatever room it lacks.
    pub fn lend<T>(
        &mut self,
        own: Contract,
        mut work: impl FnMut(Workspace<W>, &Sizes) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let Room { symbols, sums, conditions, pages, lists, scratch } = self;
        let mut sizes = Sizes([FIRST_ITEMS + own.size as usize / BYTES_PER_ITEM; _]);
        loop {
            sizes.fit(Store::Symbols, symbols);
            sizes.fit(Store::Sums, sums);
            sizes.fit(Store::Conditions, conditions);
            sizes.fit(Store::Pages, pages);
            sizes.fit(Store::Lists, lists);
            sizes.fit(Store::Scratch, scratch);
            match work(Workspace { symbols, sums, conditions, pages, lists, scratch }, &sizes) {
                Err(Refusal { fault: Fault::Workspace(store), .. }) if sizes.may_grow(store) => {
                    sizes.0[store as usize] *= GROWTH;
                }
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
        room.lend(contract, |room, sizes| {
            let agenda = Agenda {
                claims: &mut vec![Default::default(); sizes.of(Store::Claims)],
                joins: &mut vec![Default::default(); sizes.of(Store::Joins)],
                pending: &mut vec![Default::default(); sizes.of(Store::Pending)],
            };
            checker.check_function(contract, room, agenda)
        })
    };
    let contracts = Vec::from_iter(checker.functions()).into_par_iter().with_max_len(8);
    contracts.map(|contract| (contract, rooms.with(|room| check(room, contract)))).collect()
}
