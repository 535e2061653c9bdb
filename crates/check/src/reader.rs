//! Reads a function's proof, which is a stream of bits, each byte's lowest first.
//!
//! A *number* is in the exponential Golomb code whose order its [`Code`] gives: some zeros, a one, and then as many bits
//! as the zeros and the order together. A *word* is the number of its significant bits, and then all of those but the top.

use crate::fault::ensure;
use crate::{Fault, Integer, Interval};

/// So many bytes follow the last proof, since the reader looks ahead.
pub const PADDING: usize = 3;
/// The bits that one look gives.
const WINDOW: u32 = 25;

/// What a number stands for.
#[derive(Clone, Copy, Debug)]
pub enum Code {
    /// Any count, choice or set of flags that is not listed here.
    Count,
    Command,
    Rule,
    /// These two are distances from the latest: of a symbol, and of a condition, a claim or a memo.
    Symbol,
    Fact,
    /// These three belong to a join: the bits of its description, its rank, and a location that it lists.
    Length,
    Rank,
    Position,
    /// These four are the significant bits of a word: a factor less 1, a join's distance, a range's span, and any other.
    Factor,
    Distance,
    Span,
    Constant,
}

impl Code {
    /// Each suits the numbers that real programs have.
    #[inline]
    pub const fn order(self) -> u32 {
        match self {
            Code::Count | Code::Fact | Code::Factor | Code::Constant => 0,
            Code::Rule | Code::Symbol => 1,
            Code::Command | Code::Rank | Code::Distance => 2,
            Code::Position | Code::Span => 3,
            Code::Length => 5,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub bytes: &'a [u8],
    /// In bits. There are fewer than 2^31.
    pub at: u32,
}

impl Reader<'_> {
    #[inline(always)]
    fn window(&self) -> Result<u32, Fault> {
        let bytes = self.bytes.get(self.at as usize / 8..).and_then(<[u8]>::first_chunk).ok_or(Fault::Malformed)?;
        Ok(u32::from_le_bytes(*bytes) >> (self.at % 8))
    }

    /// Reads `count` bits, and puts a one above them.
    fn below_one<W: Integer>(&mut self, count: u32) -> Result<W, Fault> {
        ensure(count < W::BITS, Fault::Malformed)?;
        let (mut number, mut done) = (W::ONE.shift_left(W::of(count)), 0);
        while done < count {
            let part = WINDOW.min(count - done);
            number = number | W::of(self.window()? & ((1 << part) - 1)).shift_left(W::of(done));
            (self.at, done) = (self.at + part, done + part);
        }
        Ok(number)
    }

    fn golomb(&mut self, order: u32) -> Result<u32, Fault> {
        let window = self.window()?;
        let zeros = window.trailing_zeros();
        let (lead, count) = (zeros + 1, zeros + order);
        let biased = if lead + count <= WINDOW {
            self.at += lead + count;
            window >> lead & ((1 << count) - 1) | 1 << count
        } else {
            ensure(lead <= WINDOW, Fault::Malformed)?;
            self.at += lead;
            self.below_one(count)?
        };
        Ok(biased - (1 << order))
    }

    #[inline(always)]
    pub fn number(&mut self, code: Code) -> Result<u32, Fault> {
        self.golomb(code.order())
    }

    pub fn count(&mut self) -> Result<u32, Fault> {
        self.number(Code::Count)
    }

    pub fn word<W: Integer>(&mut self, code: Code) -> Result<W, Fault> {
        self.number(code)?.checked_sub(1).map_or(Ok(W::ZERO), |count| self.below_one(count))
    }

    /// A word whose lowest bit holds its sign.
    pub fn signed<W: Integer>(&mut self, code: Code) -> Result<W, Fault> {
        let number: W = self.word(code)?;
        Ok(if number & W::ONE == W::ZERO { number.shift_right(W::ONE) } else { !number.shift_right(W::ONE) })
    }

    pub fn factor<W: Integer>(&mut self) -> Result<W, Fault> {
        Ok(self.signed::<W>(Code::Factor)?.plus(W::ONE))
    }

    /// Its start, its span, and the bits that are zero beyond those that its ends show.
    pub fn range<W: Integer>(&mut self) -> Result<Interval<W>, Fault> {
        let (low, span) = (self.signed(Code::Constant)?, self.word(Code::Span)?);
        Ok(Interval { low, span, ones: !self.word::<W>(Code::Constant)? }.tightened())
    }

    /// Passes over so many bits.
    pub fn skip(&mut self, bits: u32) -> Result<(), Fault> {
        self.at = self.at.checked_add(bits).filter(|&at| at as usize / 8 < self.bytes.len()).ok_or(Fault::Malformed)?;
        Ok(())
    }
}
