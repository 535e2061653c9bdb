//! A vector in borrowed storage.

use core::ops::{Deref, DerefMut};

use crate::{Fault, Form, Integer, Store, Term};

pub struct Stack<'w, T> {
    storage: &'w mut [T],
    length: u32,
    /// The most items that it has needed room for.
    peak: u32,
    store: Store,
}

impl<'w, T: Copy> Stack<'w, T> {
    pub(crate) fn new(storage: &'w mut [T], store: Store) -> Stack<'w, T> {
        Stack { storage, length: 0, peak: 0, store }
    }

    /// Requires room for so many more items.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, count: u32) -> Result<(), Fault> {
        let end = self.length.checked_add(count).filter(|&end| end as usize <= self.storage.len());
        self.peak = self.peak.max(end.ok_or(Fault::Workspace(self.store))?);
        Ok(())
    }

    /// Returns the item's index.
    #[inline]
    pub(crate) fn push(&mut self, item: T) -> Result<u32, Fault> {
        self.reserve(1)?;
        self.storage[self.length as usize] = item;
        self.length += 1;
        Ok(self.length - 1)
    }

    /// Appends a copy of `count` items from `from` on, and returns where the copy starts.
    pub(crate) fn push_copy(&mut self, from: u32, count: u32) -> Result<u32, Fault> {
        self.reserve(count)?;
        let (start, (old, new)) = (self.length, self.storage.split_at_mut(self.length as usize));
        new[..count as usize].copy_from_slice(&old[from as usize..][..count as usize]);
        self.length += count;
        Ok(start)
    }

    #[inline(always)]
    pub(crate) fn truncate(&mut self, length: u32) {
        self.length = self.length.min(length);
    }

    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.length
    }

    /// An item whose index the checker itself has made, so that it need not be compared with the length too.
    #[inline(always)]
    pub(crate) fn item(&self, index: u32) -> &T {
        debug_assert!(index < self.length);
        &self.storage[index as usize]
    }

    #[inline(always)]
    pub(crate) fn item_mut(&mut self, index: u32) -> &mut T {
        debug_assert!(index < self.length);
        &mut self.storage[index as usize]
    }

    pub(crate) fn peak(&self) -> u32 {
        self.peak
    }

    /// The item that is `distance` below the last, and its index.
    #[inline]
    pub(crate) fn back(&self, distance: u32) -> Result<(u32, &T), Fault> {
        let index = self.length.checked_sub(distance).and_then(|end| end.checked_sub(1)).ok_or(Fault::Malformed)?;
        Ok((index, &self.storage[index as usize]))
    }
}

/// Forms lie end to end. Each is its terms and then a *tail*, whose symbol is their count and whose factor is the constant.
impl<W: Integer> Stack<'_, Term<W>> {
    /// Returns the index of its tail.
    pub(crate) fn push_form(&mut self, form: &Form<W>) -> Result<u32, Fault> {
        for &term in form.terms() {
            self.push(term)?;
        }
        self.push(Term { symbol: form.terms().len() as u32, factor: form.constant })
    }

    /// The terms of the form that has this tail.
    #[inline]
    pub(crate) fn terms(&self, tail: u32) -> &[Term<W>] {
        &self.storage[(tail - self.storage[tail as usize].symbol) as usize..tail as usize]
    }

    pub(crate) fn pop_form(&mut self, form: &mut Form<W>) -> Result<(), Fault> {
        let (tail, &Term { symbol: count, factor }) = self.back(0)?;
        form.clear(factor);
        self.length = tail - count;
        form.add(self.terms(tail), W::ONE).ok_or(Fault::Malformed)
    }
}

impl<T> Deref for Stack<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[..self.length as usize]
    }
}

impl<T> DerefMut for Stack<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[..self.length as usize]
    }
}
