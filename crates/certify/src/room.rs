//! Lends the checker storage from the heap.

use std::cell::RefCell;

use planish_check::certificate::Contract;
use planish_check::isa::Isa;
use planish_check::walk::Agenda;
use planish_check::{Checker, Condition, Definition, Fault, Form, Refusal, Value, Workspace};

/// The items of each kind that are tried first, and the most. Values come in many more.
const FIRST_SIZE: usize = 1 << 9;
const MAX_SIZE: usize = 1 << 23;
const VALUES_PER_ITEM: usize = 16;

#[derive(Default)]
struct Room {
    symbols: Vec<Definition>,
    sums: Vec<Form>,
    conditions: Vec<Condition>,
    values: Vec<Value>,
}

thread_local! {
    static ROOM: RefCell<Room> = RefCell::default();
}

/// Runs `work` with more and more room, until that is not what it lacks. It is told the size.
pub(crate) fn with_room<T>(mut work: impl FnMut(Workspace, usize) -> Result<T, Refusal>) -> Result<T, Refusal> {
    ROOM.with_borrow_mut(|Room { symbols, sums, conditions, values }| {
        let mut size = symbols.len().max(FIRST_SIZE);
        loop {
            symbols.resize(size, Definition::default());
            sums.resize(size, Form::default());
            conditions.resize(size / 2, Condition::default());
            values.resize(size * VALUES_PER_ITEM, Value::default());
            match work(Workspace { symbols, sums, conditions, values }, size) {
                Err(Refusal { fault: Fault::Workspace, .. }) if size < MAX_SIZE => size *= 2,
                result => return result,
            }
        }
    })
}

/// [`Checker::check_function`], with as much storage as it needs.
pub fn check_function<I: Isa>(checker: &Checker<I>, contract: Contract) -> Result<(), Refusal> {
    let mut size = 4 + contract.size as usize / 64;
    with_room(|room, _| {
        size = (size * 2).min(MAX_SIZE);
        let (claims, joins) = (&mut vec![Default::default(); 4 * size], &mut vec![Default::default(); size]);
        checker.check_function(contract, room, Agenda { claims, joins, pending: &mut vec![Default::default(); size] })
    })
}
