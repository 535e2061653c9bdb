//! Divides the firmware's bytes among the checker's stores.

use core::mem::MaybeUninit;

use planish_check::certificate::Contract;
use planish_check::isa::Isa;
use planish_check::walk::Agenda;
use planish_check::{Checker, Workspace};
use without_alloc::{FixedVec, Uninit};

use crate::Error;

/// Takes as many items as fit in `bytes`.
fn take<'a, T: Default>(rest: &mut &'a mut [MaybeUninit<u8>], bytes: usize) -> FixedVec<'a, T> {
    let part = rest.split_off_mut(..bytes).expect("the shares add up to the whole");
    let part = part.split_at_mut(part.as_ptr().addr().wrapping_neg() % align_of::<T>()).1;
    let items = Uninit::from_maybe_uninit_slice(part).as_memory().cast_slice();
    let mut items = FixedVec::new(items.unwrap_or_else(|_| Uninit::empty()));
    _ = items.fill(core::iter::repeat_with(T::default));
    items
}

pub fn check_function<I: Isa>(
    checker: &Checker<I>,
    function: Contract,
    scratch: &mut [MaybeUninit<u8>],
) -> Result<(), Error> {
    let share = scratch.len() / 32;
    if share < 16 {
        return Err(Error::TooLittleScratch);
    }
    let rest = &mut &mut *scratch;
    let symbols = &mut take(rest, 8 * share);
    let sums = &mut take(rest, 6 * share);
    let conditions = &mut take(rest, share);
    let pages = &mut take(rest, 9 * share);
    let lists = &mut take(rest, share);
    let scratch = &mut take(rest, share);
    let claims = &mut take(rest, share);
    let joins = &mut take(rest, 2 * share);
    let pending = &mut take(rest, 3 * share);
    let room = Workspace { symbols, sums, conditions, pages, lists, scratch };
    Ok(checker.check_function(function, room, Agenda { claims, joins, pending })?)
}
