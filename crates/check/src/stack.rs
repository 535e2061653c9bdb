//! A vector in borrowed storage.

use core::ops::{Deref, DerefMut};

use crate::Fault;

/// The parts of the storage that a check is lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Symbols,
    Sums,
    Conditions,
    Pages,
    Lists,
    Scratch,
    Claims,
    Joins,
    Pending,
}

pub struct Stack<'w, T> {
    storage: &'w mut [T],
    length: usize,
    store: Store,
}

impl<'w, T: Copy> Stack<'w, T> {
    pub fn new(storage: &'w mut [T], store: Store) -> Stack<'w, T> {
        Stack { storage, length: 0, store }
    }

    /// Returns the item's index.
    pub fn push(&mut self, item: T) -> Result<u32, Fault> {
        *self.storage.get_mut(self.length).ok_or(Fault::Workspace(self.store))? = item;
        self.length += 1;
        Ok(self.length as u32 - 1)
    }

    /// Appends a copy of the first `count` items, and returns where the copy starts.
    pub fn push_prefix(&mut self, count: usize) -> Result<u32, Fault> {
        let start = self.length;
        if self.room() < count {
            return Err(Fault::Workspace(self.store));
        }
        self.storage.copy_within(..count, start);
        self.length += count;
        Ok(start as u32)
    }

    pub fn room(&self) -> usize {
        self.storage.len() - self.length
    }

    pub fn truncate(&mut self, length: u32) {
        self.length = self.length.min(length as usize);
    }

    pub fn count(&self) -> u32 {
        self.length as u32
    }

    /// The item that is `distance` below the last, and its index.
    pub fn back(&self, distance: u32) -> Result<(u32, T), Fault> {
        let index = self.count().checked_sub(distance).and_then(|end| end.checked_sub(1)).ok_or(Fault::Malformed)?;
        Ok((index, self[index as usize]))
    }
}

impl<T> Deref for Stack<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[..self.length]
    }
}

impl<T> DerefMut for Stack<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[..self.length]
    }
}
