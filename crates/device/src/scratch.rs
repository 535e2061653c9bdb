//! Divides the firmware's bytes among the checker's stores.

use core::mem::MaybeUninit;

use planish_check::certificate::Contract;
use planish_check::isa::Isa;
use planish_check::walk::Agenda;
use planish_check::{Checker, Workspace};
use without_alloc::{FixedVec, Uninit};

use crate::Error;

/// Takes as many items as fit in `bytes`.
fn take<'a, T: Default>(rest: &mut Uninit<'a, ()>, bytes: usize) -> FixedVec<'a, T> {
    let tail = rest.split_at_byte(bytes).expect("the shares add up to the whole");
    let mut items = FixedVec::from_unaligned(core::mem::replace(rest, tail));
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
    let rest = &mut Uninit::from_maybe_uninit_slice(scratch).as_memory();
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
