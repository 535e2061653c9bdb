//! What each register and each word of the frame holds, now and in the states that are saved.
//!
//! A state is a list of pages. Saving one copies the list, and a page is copied only when it is next written. So a
//! branch in a function with a huge frame costs little.

use core::ops::{Index, IndexMut, Range};

use crate::fault::ensure;
use crate::{Content, Fault, Integer, Stack, Store};

const PAGE: usize = 32;
/// The page in which nothing is known. It always counts as shared.
const BLANK: u32 = 0;

pub type Page<W> = [Content<W>; PAGE];

/// The locations of a saved state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Snapshot {
    /// Where its list starts.
    list: usize,
    /// How many pages there were, and how many of those were shared.
    pages: u32,
    shared: u32,
}

pub struct Locations<'w, W> {
    count: u32,
    pages: Stack<'w, Page<W>>,
    /// The current state's list, and then that of each snapshot.
    lists: Stack<'w, u32>,
    /// The pages before this one may belong to a snapshot. There is room for a copy of each that is current.
    shared: u32,
}

impl<'w, W: Integer> Locations<'w, W> {
    /// All are unknown.
    pub(crate) fn new(count: u32, pages: &'w mut [Page<W>], lists: &'w mut [u32]) -> Result<Self, Fault> {
        let (mut pages, mut lists) = (Stack::new(pages, Store::Pages), Stack::new(lists, Store::Lists));
        pages.push([Content::UNKNOWN; PAGE])?;
        for _ in 0..(count as usize).div_ceil(PAGE) {
            lists.push(BLANK)?;
        }
        ensure(pages.room() >= lists.len(), Fault::Workspace(Store::Pages))?;
        Ok(Locations { count, pages, lists, shared: BLANK + 1 })
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub(crate) fn pages_per_state(&self) -> usize {
        (self.count as usize).div_ceil(PAGE)
    }

    pub(crate) fn forget(&mut self, locations: Range<u32>) {
        self.copy(locations, None);
    }

    /// Gives locations what they hold in a snapshot, or else makes them unknown.
    pub(crate) fn copy(&mut self, Range { start, end }: Range<u32>, from: Option<Snapshot>) {
        let (start, end) = (start as usize, end as usize);
        assert!(end <= self.count as usize);
        for page in start / PAGE..end.div_ceil(PAGE) {
            let source = from.map_or(BLANK, |snapshot| self.lists[snapshot.list + page]);
            let part = start.max(page * PAGE)..end.min((page + 1) * PAGE);
            // A page that has been copied is kept, since there is no room to copy it again.
            if part.len() == PAGE && self.lists[page] < self.shared {
                self.lists[page] = source;
            } else if self.lists[page] != source {
                part.for_each(|location| self[location] = self.pages[source as usize][location % PAGE]);
            }
        }
    }

    /// The locations from `first` on of which anything is known.
    pub fn known(&self, first: u32) -> impl Iterator<Item = u32> {
        let pages = (0..self.count).step_by(PAGE).filter(|&start| self.lists[start as usize / PAGE] != BLANK);
        let locations = pages.flat_map(move |start| start.max(first)..self.count.min(start + PAGE as u32));
        locations.filter(|&location| self[location as usize] != Content::UNKNOWN)
    }

    pub(crate) fn save(&mut self) -> Result<Snapshot, Fault> {
        let length = self.pages_per_state();
        ensure(self.pages.room() >= length, Fault::Workspace(Store::Pages))?;
        let (list, pages) = (self.lists.push_prefix(length)? as usize, self.pages.count());
        Ok(Snapshot { list, pages, shared: core::mem::replace(&mut self.shared, pages) })
    }

    /// Drops the later snapshots, and this one too if it is its `last` use.
    pub(crate) fn restore(&mut self, snapshot: Snapshot, last: bool) {
        let (start, end) = (snapshot.list, snapshot.list + self.pages_per_state());
        self.lists.copy_within(start..end, 0);
        self.lists.truncate(if last { start } else { end } as u32);
        self.pages.truncate(snapshot.pages);
        self.shared = if last { snapshot.shared } else { snapshot.pages };
    }

    pub(crate) fn saved(&self, snapshot: Snapshot, location: u32) -> Content<W> {
        self.pages[self.lists[snapshot.list + location as usize / PAGE] as usize][location as usize % PAGE]
    }

    /// How many locations [`Locations::changes`] must compare.
    pub(crate) fn in_copied_pages(&self, since: Snapshot) -> u32 {
        let pairs = self.lists[since.list..].iter().zip(&self.lists[..self.pages_per_state()]);
        (PAGE * pairs.filter(|(then, now)| then != now).count()) as u32
    }

    /// Each location that holds something else than in the snapshot: its number, and its contents then and now.
    pub fn changes(&self, since: Snapshot) -> impl Iterator<Item = (u32, Content<W>, Content<W>)> {
        let pairs = self.lists[since.list..].iter().zip(&self.lists[..self.pages_per_state()]);
        let copied = (0..).step_by(PAGE).zip(pairs).filter(|(_, (then, now))| then != now);
        copied.flat_map(|(first, (&then, &now))| {
            let contents = self.pages[then as usize].iter().zip(&self.pages[now as usize]);
            (first..).zip(contents).filter(|(_, (then, now))| then != now).map(|(at, (&then, &now))| (at, then, now))
        })
    }
}

impl<W> Index<usize> for Locations<'_, W> {
    type Output = Content<W>;

    #[inline]
    fn index(&self, location: usize) -> &Content<W> {
        assert!(location < self.count as usize);
        &self.pages[self.lists[location / PAGE] as usize][location % PAGE]
    }
}

impl<W: Copy> IndexMut<usize> for Locations<'_, W> {
    #[inline]
    fn index_mut(&mut self, location: usize) -> &mut Content<W> {
        assert!(location < self.count as usize);
        let page = &mut self.lists[location / PAGE];
        if *page < self.shared {
            *page = self.pages.push(self.pages[*page as usize]).expect("saving has made sure of the room");
        }
        &mut self.pages[*page as usize][location % PAGE]
    }
}
