//! Lends the checker storage from the heap.

use std::sync::Mutex;

use planish_check::certificate::Contract;
use planish_check::isa::Isa;
use planish_check::joins::Join;
use planish_check::proof::{Bound, Claim, Inference, Memo};
use planish_check::walk::Pending;
use planish_check::{Checker, Condition, Content, Entry, Fault, Integer, Needs, Refusal, Store, Term, Workspace};
use rayon::prelude::*;

/// A function is first lent so many items of each kind, and one more for so many bytes of its code.
const FIRST_ITEMS: usize = 64;
const BYTES_PER_ITEM: usize = 64;
const GROWTH: usize = 4;
/// No store passes a few GiB.
const MAX_ITEMS: usize = 1 << 22;

/// How many of a store's items count as one in those figures.
fn weight(store: Store) -> usize {
    match store {
        Store::Pages | Store::Lists => 32,
        Store::Sums | Store::Goals => 8,
        _ => 1,
    }
}

/// How many items each [`Store`] has, by [`weight`].
struct Sizes([usize; Store::COUNT]);

impl Sizes {
    /// Storage that an earlier function has needed is kept.
    fn fit<'a, T: Clone + Default>(&mut self, store: Store, items: &'a mut Vec<T>) -> &'a mut [T] {
        let size = &mut self.0[store as usize];
        *size = (items.len() / weight(store)).max(*size);
        items.resize(*size * weight(store), T::default());
        items
    }
}

#[derive(Default)]
pub struct Room<W> {
    symbols: Vec<Entry<W>>,
    sums: Vec<Term<W>>,
    conditions: Vec<Condition<W>>,
    pages: Vec<Content<W>>,
    lists: Vec<u32>,
    scratch: Vec<Content<W>>,
}

/// The stores that only the replay of a proof needs.
#[derive(Default)]
struct Agenda<W> {
    joins: Vec<Join>,
    pending: Vec<Pending<W>>,
    claims: Vec<Claim<W>>,
    memos: Vec<Memo<W>>,
    goals: Vec<Term<W>>,
    inferences: Vec<Inference<W>>,
    bounds: Vec<Bound<W>>,
}

impl<W: Integer> Room<W> {
    /// Runs `work` on a function with more and more of whatever room it lacks.
    pub fn lend<T>(
        &mut self,
        own: Contract,
        mut work: impl FnMut(Workspace<W>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.lend_sized(own, |room, _| work(room))
    }

    fn lend_sized<T>(
        &mut self,
        own: Contract,
        mut work: impl FnMut(Workspace<W>, &mut Sizes) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut sizes = Sizes([FIRST_ITEMS + own.size as usize / BYTES_PER_ITEM; _]);
        loop {
            let room = Workspace {
                symbols: sizes.fit(Store::Symbols, &mut self.symbols),
                sums: sizes.fit(Store::Sums, &mut self.sums),
                conditions: sizes.fit(Store::Conditions, &mut self.conditions),
                pages: sizes.fit(Store::Pages, &mut self.pages),
                lists: sizes.fit(Store::Lists, &mut self.lists),
                scratch: sizes.fit(Store::Scratch, &mut self.scratch),
                ..Workspace::default()
            };
            match work(room, &mut sizes) {
                Err(Refusal { fault: Fault::Workspace(store), .. }) if sizes.0[store as usize] < MAX_ITEMS => {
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
pub fn check_functions<I: Isa + Sync>(checker: &Checker<I>) -> Vec<(Contract, Result<Needs, Refusal>)> {
    let rooms = Pool::<(Room<I::Word>, Agenda<I::Word>)>::default();
    let check = |(room, agenda): &mut (Room<I::Word>, Agenda<I::Word>), contract: Contract| {
        room.lend_sized(contract, |room, sizes| {
            let room = &mut Workspace {
                joins: sizes.fit(Store::Joins, &mut agenda.joins),
                pending: sizes.fit(Store::Pending, &mut agenda.pending),
                claims: sizes.fit(Store::Claims, &mut agenda.claims),
                memos: sizes.fit(Store::Memos, &mut agenda.memos),
                goals: sizes.fit(Store::Goals, &mut agenda.goals),
                inferences: sizes.fit(Store::Inferences, &mut agenda.inferences),
                bounds: sizes.fit(Store::Bounds, &mut agenda.bounds),
                ..room
            };
            checker.check_function(&contract, room)
        })
    };
    let contracts = Vec::from_iter(checker.functions()).into_par_iter().with_max_len(8);
    contracts.map(|contract| (contract, rooms.with(|room| check(room, contract)))).collect()
}
