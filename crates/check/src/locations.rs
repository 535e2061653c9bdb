//! What each register and each word of the frame holds, now and in the states that are saved.
//!
//! A state is a list of pages. Saving one copies the list, and a page is copied only when it is next written. So a
//! branch in a function with a huge frame costs little.

use core::ops::{Index, IndexMut, Range};

use crate::{Content, Fault, Integer, Stack, Store};

/// A page has 8 locations, or 32 if there are more than so many in all.
const FEW_LOCATIONS: u32 = 256;
/// The page in which nothing is known. It always counts as shared. A page is named by where it starts.
const BLANK: u32 = 0;

/// The locations of a saved state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Snapshot {
    /// Where its list starts.
    list: u32,
    /// Where the pages ended, and those that were shared.
    pages: u32,
    shared: u32,
}

pub struct Locations<'w, W> {
    count: u32,
    /// The logarithm of a page's size.
    shift: u32,
    pub(crate) pages: Stack<'w, Content<W>>,
    /// The current state's list, and then that of each snapshot.
    pub(crate) lists: Stack<'w, u32>,
    /// The pages before this one may belong to a snapshot. There is room for a copy of each that is current.
    shared: u32,
}

impl<'w, W: Integer> Locations<'w, W> {
    /// All are unknown.
    pub(crate) fn new(count: u32, pages: &'w mut [Content<W>], lists: &'w mut [u32]) -> Result<Self, Fault> {
        let (mut pages, mut lists) = (Stack::new(pages, Store::Pages), Stack::new(lists, Store::Lists));
        let shift = if count <= FEW_LOCATIONS { 3 } else { 5 };
        for _ in 0..1 << shift {
            pages.push(Content::UNKNOWN)?;
        }
        for _ in 0..count.div_ceil(1 << shift) {
            lists.push(BLANK)?;
        }
        pages.reserve(lists.count() << shift)?;
        Ok(Locations { count, shift, shared: pages.count(), pages, lists })
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    #[inline]
    pub(crate) fn pages_per_state(&self) -> u32 {
        (self.count + (1 << self.shift) - 1) >> self.shift
    }

    /// The page that has a location, in the list that starts at `list`.
    #[inline(always)]
    fn page(&self, list: u32, location: u32) -> u32 {
        *self.lists.item(list + (location >> self.shift))
    }

    #[inline(always)]
    fn place(&self, page: u32, location: u32) -> u32 {
        page + (location & ((1 << self.shift) - 1))
    }

    pub(crate) fn forget(&mut self, locations: Range<u32>) {
        self.copy(locations, None);
    }

    /// Gives locations what they hold in a snapshot, or else makes them unknown.
    pub(crate) fn copy(&mut self, Range { mut start, end }: Range<u32>, from: Option<&Snapshot>) {
        assert!(end <= self.count);
        while start < end {
            let (own, source) = (self.page(0, start), from.map_or(BLANK, |it| self.page(it.list, start)));
            let next = end.min(((start >> self.shift) + 1) << self.shift);
            // A page that has been copied is kept, since there is no room to copy it again.
            if next - start == 1 << self.shift && own < self.shared {
                self.lists[(start >> self.shift) as usize] = source;
            } else if own != source {
                (start..next).for_each(|at| self[at as usize] = *self.pages.item(self.place(source, at)));
            }
            start = next;
        }
    }

    /// The locations from `first` on of which anything is known.
    pub fn known(&self, first: u32) -> impl Iterator<Item = u32> {
        let starts = (first >> self.shift..self.pages_per_state()).map(|page| page << self.shift);
        let starts = starts.filter(|&start| self.page(0, start) != BLANK);
        let locations = starts.flat_map(move |start| start.max(first)..self.count.min(start + (1 << self.shift)));
        locations.filter(|&location| self[location as usize] != Content::UNKNOWN)
    }

    pub(crate) fn save(&mut self) -> Result<Snapshot, Fault> {
        let length = self.pages_per_state();
        self.pages.reserve(length << self.shift)?;
        let (list, pages) = (self.lists.push_copy(0, length)?, self.pages.count());
        Ok(Snapshot { list, pages, shared: core::mem::replace(&mut self.shared, pages) })
    }

    /// Drops the later snapshots, and this one too if it is its `last` use.
    pub(crate) fn restore(&mut self, snapshot: Snapshot, last: bool) {
        let (length, (current, saved)) = (self.pages_per_state(), self.lists.split_at_mut(snapshot.list as usize));
        current[..length as usize].copy_from_slice(&saved[..length as usize]);
        self.lists.truncate(snapshot.list + if last { 0 } else { length });
        self.pages.truncate(snapshot.pages);
        self.shared = if last { snapshot.shared } else { snapshot.pages };
    }

    pub(crate) fn saved(&self, snapshot: &Snapshot, location: u32) -> Content<W> {
        *self.pages.item(self.place(self.page(snapshot.list, location), location))
    }

    /// Gives the current state its own copy of a location's page.
    #[inline(never)]
    fn unshare(&mut self, location: u32, page: u32) -> u32 {
        let copy = self.pages.push_copy(page, 1 << self.shift).expect("saving has made sure of the room");
        *self.lists.item_mut(location >> self.shift) = copy;
        copy
    }

    /// The contents of the page with this index in the snapshot and now, or nothing if they are one page.
    #[inline(always)]
    pub(crate) fn both(&self, since: &Snapshot, index: u32) -> (&[Content<W>], &[Content<W>]) {
        let (then, now) = (*self.lists.item(since.list + index) as usize, *self.lists.item(index) as usize);
        if then == now {
            (&[], &[])
        } else {
            (&self.pages[then..][..1 << self.shift], &self.pages[now..][..1 << self.shift])
        }
    }

    /// Each location that holds something else than in the snapshot: its number, and its contents then and now.
    pub fn changes(&self, since: Snapshot) -> impl Iterator<Item = (u32, Content<W>, Content<W>)> {
        (0..self.pages_per_state()).flat_map(move |index| {
            let (first, (then, now)) = (index << self.shift, self.both(&since, index));
            let contents = (first..).zip(then.iter().zip(now));
            contents.filter(|(_, (then, now))| then != now).map(|(at, (&then, &now))| (at, then, now))
        })
    }
}

impl<W: Integer> Index<usize> for Locations<'_, W> {
    type Output = Content<W>;

    #[inline]
    fn index(&self, location: usize) -> &Content<W> {
        assert!(location < self.count as usize);
        self.pages.item(self.place(self.page(0, location as u32), location as u32))
    }
}

impl<W: Integer> IndexMut<usize> for Locations<'_, W> {
    #[inline]
    fn index_mut(&mut self, location: usize) -> &mut Content<W> {
        assert!(location < self.count as usize);
        let (location, page) = (location as u32, self.page(0, location as u32));
        let page = if page < self.shared { self.unshare(location, page) } else { page };
        self.pages.item_mut(self.place(page, location))
    }
}
