//! Checked access to the guest's memory. WASI says that a pointer outside it traps.

use std::io::{IoSlice, IoSliceMut};
use std::ops::Range;

use rustix::io::Errno;

use crate::Stop;
use crate::errno::{Failure, Result, ensure};

/// `IOV_MAX`, of both Linux and wasi-libc.
const MOST_BUFFERS: u32 = 1024;

/// The most that one call reads into buffers that overlap.
const MOST_COPIED_BYTES: usize = 1 << 20;

/// An address, and the number of elements that lie there.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: u32,
    pub length: u32,
}

pub struct Memory<'a>(pub &'a mut [u8]);

/// The buffers of a list of `iovec`, which are within memory and not empty.
pub struct Buffers(Vec<Range<usize>>);

impl Buffers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Memory<'_> {
    /// As in POSIX, an empty range may have any address.
    fn range(&self, address: u32, length: u64) -> Result<Range<usize>> {
        let end = u64::from(address).saturating_add(length);
        match length {
            0 => Ok(0..0),
            _ if end <= (self.0.len() as u64).min(1 << 32) => Ok(address as usize..end as usize),
            _ => Err(Failure::Stop(Stop::OutOfBounds { address, length })),
        }
    }

    pub fn bytes(&self, span: Span) -> Result<&[u8]> {
        Ok(&self.0[self.range(span.address, span.length.into())?])
    }

    pub fn bytes_mut(&mut self, span: Span) -> Result<&mut [u8]> {
        let range = self.range(span.address, span.length.into())?;
        Ok(&mut self.0[range])
    }

    /// An array whose elements have `N` bytes each.
    pub fn records<const N: usize>(&mut self, span: Span) -> Result<&mut [[u8; N]]> {
        let range = self.range(span.address, u64::from(span.length) * N as u64)?;
        Ok(self.0[range].as_chunks_mut().0)
    }

    pub fn store(&mut self, address: u32, bytes: &[u8]) -> Result {
        let range = self.range(address, bytes.len() as u64)?;
        self.0[range].copy_from_slice(bytes);
        Ok(())
    }

    pub fn store_size(&mut self, address: u32, size: usize) -> Result {
        self.store(address, &u32::try_from(size).map_err(|_| Errno::OVERFLOW)?.to_le_bytes())
    }

    /// Stores a structure as 64-bit words. A narrower field and its padding count as one word.
    pub fn store_words<const N: usize>(&mut self, address: u32, words: [u64; N]) -> Result {
        self.store(address, words.map(u64::to_le_bytes).as_flattened())
    }

    pub fn buffers(&self, list: Span) -> Result<Buffers> {
        ensure(list.length <= MOST_BUFFERS, Errno::INVAL)?;
        let (iovecs, _) = self.0[self.range(list.address, u64::from(list.length) * 8)?].as_chunks();
        let mut ranges = Vec::with_capacity(iovecs.len());
        for &iovec in iovecs {
            let iovec = u64::from_le_bytes(iovec);
            ranges.extend(Some(self.range(iovec as u32, iovec >> 32)?).filter(|range| !range.is_empty()));
        }
        Ok(Buffers(ranges))
    }

    pub fn gather(&self, Buffers(ranges): Buffers) -> Vec<IoSlice<'_>> {
        ranges.into_iter().map(|range| IoSlice::new(&self.0[range])).collect()
    }

    /// Fills the buffers with one call of `read`, and gives the count that it gave.
    pub fn scatter(
        &mut self,
        Buffers(ranges): Buffers,
        read: impl FnOnce(&mut [IoSliceMut]) -> Result<usize>,
    ) -> Result<usize> {
        if let Some(mut slices) = disjoint_slices(self.0, &ranges) {
            return read(&mut slices);
        }
        let total = ranges.iter().map(Range::len).fold(0, usize::saturating_add);
        let mut copy = vec![0; total.min(MOST_COPIED_BYTES)];
        let count = read(&mut [IoSliceMut::new(&mut copy)])?;
        let mut rest = &copy[..count];
        for range in ranges {
            let (piece, later) = rest.split_at(range.len().min(rest.len()));
            self.0[range][..piece.len()].copy_from_slice(piece);
            rest = later;
        }
        Ok(count)
    }
}

/// A slice for each range, in their order, unless two overlap.
fn disjoint_slices<'a>(mut rest: &'a mut [u8], ranges: &[Range<usize>]) -> Option<Vec<IoSliceMut<'a>>> {
    let mut by_address = Vec::from_iter(ranges.iter().enumerate());
    by_address.sort_unstable_by_key(|(_, range)| range.start);
    let mut slices = Vec::from_iter(ranges.iter().map(|_| IoSliceMut::new(&mut [])));
    let mut passed = 0;
    for (index, range) in by_address {
        let gap = range.start.checked_sub(passed)?;
        slices[index] = IoSliceMut::new(&mut rest.split_off_mut(..gap + range.len())?[gap..]);
        passed = range.end;
    }
    Some(slices)
}
