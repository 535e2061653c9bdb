//! Divides the firmware's bytes among the checker's stores.

use core::mem::MaybeUninit;

use dyn_stack::{DynArray, MemStack};
use planish_check::certificate::Contract;
use planish_check::isa::Isa;
use planish_check::walk::Agenda;
use planish_check::{Checker, Workspace};

use crate::Error;

/// Takes as many items as fit in `bytes`.
fn take<T: Default>(rest: &mut MemStack, bytes: usize) -> (DynArray<'_, T>, &mut MemStack) {
    rest.make_with(bytes.saturating_sub(align_of::<T>()) / size_of::<T>(), |_| T::default())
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
    let rest = MemStack::new(scratch);
    let (symbols, rest) = &mut take(rest, 8 * share);
    let (sums, rest) = &mut take(rest, 6 * share);
    let (conditions, rest) = &mut take(rest, share);
    let (pages, rest) = &mut take(rest, 9 * share);
    let (lists, rest) = &mut take(rest, share);
    let (scratch, rest) = &mut take(rest, share);
    let (claims, rest) = &mut take(rest, share);
    let (joins, rest) = &mut take(rest, 2 * share);
    let (pending, _) = &mut take(rest, 3 * share);
    let room = Workspace { symbols, sums, conditions, pages, lists, scratch };
    Ok(checker.check_function(function, room, Agenda { claims, joins, pending })?)
}
