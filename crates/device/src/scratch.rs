//! Divides the firmware's bytes among the checker's stores.

use core::mem::MaybeUninit;

use bump_into::BumpInto;
use planish_check::isa::Isa;
use planish_check::{Checker, Store, Workspace};

use crate::Error;

struct Scratch<'a, 'c, I> {
    rest: BumpInto<'a>,
    checker: &'c Checker<'c, I>,
}

impl<'a, I> Scratch<'a, '_, I> {
    #[inline(never)]
    fn items(&self, store: Store) -> usize {
        self.checker.certificate.room.get(store as u32).unwrap_or(0) as usize
    }

    /// Takes as many items as the certificate asks for. If they are not there, the store is empty.
    fn take<T: Default>(&self, store: Store) -> &'a mut [T] {
        self.rest.alloc_n_with(self.items(store), core::iter::repeat_with(T::default)).unwrap_or_default()
    }
}

#[inline(never)]
pub fn check_functions<I: Isa>(checker: &Checker<I>, scratch: &mut [MaybeUninit<u8>]) -> Result<(), Error> {
    let scratch = Scratch { rest: BumpInto::from_slice(scratch), checker };
    let room = &mut Workspace {
        symbols: scratch.take(Store::Symbols),
        sums: scratch.take(Store::Sums),
        conditions: scratch.take(Store::Conditions),
        pages: scratch.take(Store::Pages),
        lists: scratch.take(Store::Lists),
        scratch: scratch.take(Store::Scratch),
        joins: scratch.take(Store::Joins),
        pending: scratch.take(Store::Pending),
        claims: scratch.take(Store::Claims),
        memos: scratch.take(Store::Memos),
        goals: scratch.take(Store::Goals),
        inferences: scratch.take(Store::Inferences),
        bounds: scratch.take(Store::Bounds),
    };
    for function in checker.functions() {
        checker.check_function(&function, room)?;
    }
    Ok(())
}
