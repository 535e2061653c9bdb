//! Tables of records, each column in as few bytes as it needs.
//!
//! A table is its count of records, in four bytes. If that is not 0, a byte follows for each 32-bit word of a record, which
//! says where that word ends in it, and then the records. A word has up to four bytes, and its sign is extended.

use core::marker::PhantomData;
use core::ops::Range;

use crate::Fault;
use crate::fault::ensure;

/// A structure of words.
pub trait Record: Copy {
    const WORDS: usize;
    /// `[u32; Self::WORDS]`
    type Words: AsMut<[u32]>;
    const ZEROS: Self::Words;
    /// From the first of the words.
    fn read(words: &[u32]) -> Self;
    fn write(self, put: &mut impl FnMut(u32));
}

impl Record for u32 {
    const WORDS: usize = 1;
    type Words = [u32; 1];
    const ZEROS: Self::Words = [0; _];

    #[inline(always)]
    fn read(words: &[u32]) -> u32 {
        words[0]
    }

    fn write(self, put: &mut impl FnMut(u32)) {
        put(self);
    }
}

impl Record for u64 {
    const WORDS: usize = 2;
    type Words = [u32; 2];
    const ZEROS: Self::Words = [0; _];

    #[inline(always)]
    fn read(words: &[u32]) -> u64 {
        u64::from(words[0]) | u64::from(words[1]) << 32
    }

    fn write(self, put: &mut impl FnMut(u32)) {
        [self as u32, (self >> 32) as u32].into_iter().for_each(put);
    }
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        impl Record for $name {
            const WORDS: usize = 0 $(+ <$ty>::WORDS)*;
            type Words = [u32; Self::WORDS];
            const ZEROS: Self::Words = [0; _];

            #[inline(always)]
            fn read(words: &[u32]) -> $name {
                let mut end = 0;
                $name { $($field: {
                    end += <$ty>::WORDS;
                    <$ty>::read(&words[end - <$ty>::WORDS..])
                },)* }
            }

            fn write(self, put: &mut impl FnMut(u32)) {
                $(self.$field.write(put);)*
            }
        }
    )*};
}
pub(crate) use records;

/// A table of any kind of record.
#[derive(Clone, Copy)]
struct Rows<'a> {
    /// All of the certificate, and where the first record lies in it.
    bytes: &'a [u8],
    start: usize,
    ends: &'a [u8],
    stride: usize,
    count: u32,
}

impl<'a> Rows<'a> {
    fn take(bytes: &'a [u8], at: &mut usize, words: usize) -> Option<Rows<'a>> {
        let (count, rest) = bytes.get(*at..)?.split_first_chunk()?;
        let count = u32::from_le_bytes(*count);
        let ends = rest.get(..if count == 0 { 0 } else { words })?;
        let stride = ends.iter().try_fold(0, |from, &end| end.checked_sub(from).filter(|&it| it <= 4).map(|_| end))?;
        let (start, stride) = (*at + 4 + ends.len(), usize::from(stride));
        *at = stride.checked_mul(count as usize)?.checked_add(start)?;
        // Each record takes a byte at least, which pays for the work on it.
        (*at <= bytes.len() && (count == 0 || stride > 0)).then_some(Rows { bytes, start, ends, stride, count })
    }

    /// Gives a record's first words.
    #[inline(never)]
    fn fill(&self, index: u32, words: &mut [u32]) {
        // Each word is the top of the four bytes that end where it does.
        let (record, mut from) = (&self.bytes[self.start + index as usize * self.stride - 4..], 0);
        for (word, &end) in words.iter_mut().zip(self.ends) {
            *word = match record.get(end.into()..).and_then(<[u8]>::first_chunk) {
                Some(&bytes) if end > from => (i32::from_le_bytes(bytes) >> (32 - 8 * (end - from))) as u32,
                _ => 0,
            };
            from = end;
        }
    }

    fn last_up_to(&self, key: [u32; 2], mask: u32) -> Option<(u32, [u32; 2])> {
        let (mut start, mut end, mut found, mut words) = (0, self.count, None, [0; 2]);
        while start < end {
            let middle = start.midpoint(end);
            self.fill(middle, &mut words);
            if (words[0] & mask, words[1]) <= (key[0], key[1]) {
                (start, found) = (middle + 1, Some((middle, [words[0] & mask, words[1]])));
            } else {
                end = middle;
            }
        }
        found
    }
}

#[derive(Clone, Copy)]
pub struct Records<'a, R>(Rows<'a>, PhantomData<R>);

impl<'a, R: Record> Records<'a, R> {
    /// Reads the table that starts `at` some place in a certificate, and moves that past it.
    pub(crate) fn take(bytes: &'a [u8], at: &mut usize) -> Option<Self> {
        Some(Records(Rows::take(bytes, at, R::WORDS)?, PhantomData))
    }

    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.0.count
    }

    pub fn get(&self, index: u32) -> Result<R, Fault> {
        ensure(index < self.count(), Fault::Malformed)?;
        let mut words = R::ZEROS;
        self.0.fill(index, words.as_mut());
        Ok(R::read(words.as_mut()))
    }

    pub fn iter(&self) -> impl Iterator<Item = R> {
        (0..self.count()).map_while(|index| self.get(index).ok())
    }

    /// Where a word of a record lies in the certificate.
    pub fn place(&self, index: u32, word: usize) -> Range<usize> {
        let Rows { start, ends, stride, .. } = self.0;
        let (record, from) = (start + index as usize * stride, word.checked_sub(1).map_or(0, |it| ends[it]));
        record + usize::from(from)..record + usize::from(ends[word])
    }

    /// The index and the key of the last record whose key is at most this one. A key is a record's first word, as far as
    /// the mask goes, and its second. They must ascend.
    pub(crate) fn last_up_to(&self, key: [u32; 2], mask: u32) -> Option<(u32, [u32; 2])> {
        self.0.last_up_to(key, mask)
    }
}
