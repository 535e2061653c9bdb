//! Divides the firmware's bytes among the checker's stores.

use core::mem::MaybeUninit;

use planish_check::isa::Isa;
use planish_check::{Checker, Store, Workspace};
use without_alloc::{FixedVec, Uninit};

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
        self.rest.split_off_mut(..item_bytes.saturating_mul(items as usize)).unwrap_or_default()
    }

    /// `Uninit` only casts the bytes. Its own ways to split them give parts that overlap, in version 0.2.2.
    fn take<T: Default>(&mut self, store: Store) -> FixedVec<'a, T> {
        let bytes = Uninit::from_maybe_uninit_slice(self.part(store, size_of::<T>()));
        let mut items = FixedVec::new(bytes.as_memory().cast_slice().unwrap_or_else(|_| Uninit::empty()));
        _ = items.fill(core::iter::repeat_with(T::default));
        items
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
