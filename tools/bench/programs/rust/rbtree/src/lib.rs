//! A cache that finds its entries in a red-black tree, and keeps them in a list in order of use.
#![no_std]

use core::cell::Cell;

use guest_support::draw;
use intrusive_collections::{KeyAdapter, LinkedList, LinkedListLink, RBTree, RBTreeLink, intrusive_adapter};

const ENTRIES: usize = 128;

#[derive(Default)]
struct Entry {
    by_key: RBTreeLink,
    by_use: LinkedListLink,
    key: Cell<u32>,
    hits: Cell<u32>,
}

intrusive_adapter!(ByKey<'a> = &'a Entry: Entry { by_key => RBTreeLink });
intrusive_adapter!(ByUse<'a> = &'a Entry: Entry { by_use => LinkedListLink });

impl KeyAdapter<'_> for ByKey<'_> {
    type Key = u32;

    fn get_key(&self, entry: &Entry) -> u32 {
        entry.key.get()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn run(mut seed: u32) -> u32 {
    let entries: [Entry; ENTRIES] = core::array::from_fn(|_| Entry::default());
    let (mut tree, mut list) = (RBTree::new(ByKey::new()), LinkedList::new(ByUse::new()));
    entries.iter().for_each(|entry| list.push_back(entry));
    for _ in 0..4000 {
        let key = draw(&mut seed) % (2 * ENTRIES as u32);
        let entry = if let Some(entry) = tree.find(&key).clone_pointer() {
            entry.hits.set(entry.hits.get() + 1);
            // SAFETY: every entry is in the list.
            unsafe { list.cursor_mut_from_ptr(entry) }.remove();
            entry
        } else {
            let Some(oldest) = list.pop_front() else { return 0 };
            if oldest.by_key.is_linked() {
                // SAFETY: there is no other tree.
                unsafe { tree.cursor_mut_from_ptr(oldest) }.remove();
            }
            oldest.key.set(key);
            oldest.hits.set(0);
            tree.insert(oldest);
            oldest
        };
        list.push_back(entry);
    }
    tree.iter().fold(0, |hash, entry| hash.wrapping_mul(31).wrapping_add(entry.key.get() + entry.hits.get()))
}
