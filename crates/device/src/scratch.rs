//! Divides the firmware's bytes among the checker's stores.

use core::mem::MaybeUninit;

use dyn_stack::{DynArray, MemStack};
use planish_check::isa::Isa;
use planish_check::{Checker, Store, Workspace};

use crate::Error;

struct Scratch<'a, 'c, I> {
    rest: &'a mut [MaybeUninit<u8>],
    checker: &'c Checker<'c, I>,
}

impl<'a, I> Scratch<'a, '_, I> {
    /// Takes the bytes of as many items as the certificate asks for. If they are not there, the store is empty.
    #[inline(never)]
    fn part(&mut self, store: Store, item_bytes: usize) -> &'a mut [MaybeUninit<u8>] {
        let items = self.checker.certificate.room.get(store as u32).unwrap_or(0);
        let bytes = item_bytes.checked_mul(items as usize).filter(|&bytes| bytes <= self.rest.len());
        self.rest.split_off_mut(..bytes.unwrap_or(0)).unwrap_or_default()
    }

    /// Each item is made of words, so each part is aligned as the first is.
    fn take<T: Default>(&mut self, store: Store) -> DynArray<'a, T> {
        let bytes = self.part(store, size_of::<T>());
        let items = bytes.len() / size_of::<T>();
        MemStack::new(bytes).make_with(items, |_| T::default()).0
    }
}

#[inline(never)]
pub fn check_functions<I: Isa>(checker: &Checker<I>, scratch: &mut [MaybeUninit<u8>]) -> Result<(), Error> {
    let skipped = scratch.as_ptr().addr().wrapping_neg() % size_of::<I::Word>();
    let mut scratch = Scratch { rest: scratch.get_mut(skipped..).ok_or(Error::TooLittleScratch)?, checker };
    let room = &mut Workspace {
        symbols: &mut scratch.take(Store::Symbols),
        sums: &mut scratch.take(Store::Sums),
        conditions: &mut scratch.take(Store::Conditions),
        pages: &mut scratch.take(Store::Pages),
        lists: &mut scratch.take(Store::Lists),
        scratch: &mut scratch.take(Store::Scratch),
        joins: &mut scratch.take(Store::Joins),
        pending: &mut scratch.take(Store::Pending),
        claims: &mut scratch.take(Store::Claims),
        memos: &mut scratch.take(Store::Memos),
        goals: &mut scratch.take(Store::Goals),
        inferences: &mut scratch.take(Store::Inferences),
        bounds: &mut scratch.take(Store::Bounds),
    };
    for function in checker.functions() {
        checker.check_function(&function, room)?;
    }
    Ok(())
}
