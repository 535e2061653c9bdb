//! Writes the numbers that `planish_check::reader` reads.

use planish_check::reader::Code;
use planish_check::{Form, Integer, Symbol};

#[derive(Default)]
pub struct Bits {
    bytes: Vec<u8>,
    /// The bits that do not yet fill a byte, and how many those are.
    last: u8,
    in_last: u32,
}

impl Bits {
    pub fn count(&self) -> u32 {
        8 * self.bytes.len() as u32 + self.in_last
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.extend((self.in_last > 0).then_some(self.last));
        self.bytes
    }

    /// Puts the lowest `count` bits, up to 63.
    fn put(&mut self, bits: u64, count: u32) {
        let all = u128::from(bits & ((1 << count) - 1)) << self.in_last | u128::from(self.last);
        let whole = (self.in_last + count) as usize / 8;
        self.bytes.extend_from_slice(&all.to_le_bytes()[..whole]);
        (self.last, self.in_last) = ((all >> (8 * whole)) as u8, (self.in_last + count) % 8);
    }

    /// Leaves the other empty.
    pub fn append(&mut self, other: &mut Bits) {
        other.bytes.drain(..).for_each(|byte| self.put(byte.into(), 8));
        self.put(std::mem::take(&mut other.last).into(), std::mem::take(&mut other.in_last));
    }

    pub fn number(&mut self, code: Code, number: u32) {
        let biased = u64::from(number) + (1 << code.order());
        let zeros = biased.ilog2() - code.order();
        self.put(1 << zeros, zeros + 1);
        self.put(biased, biased.ilog2());
    }

    pub fn word(&mut self, code: Code, word: impl Into<u64>) {
        let word = word.into();
        let significant = u64::BITS - word.leading_zeros();
        self.number(code, significant);
        self.put(word, significant.saturating_sub(1));
    }

    pub fn signed(&mut self, code: Code, word: impl Integer) {
        self.word(code, (word.signed() << 1 ^ word.signed() >> 63) as u64);
    }

    pub fn factor<W: Integer>(&mut self, factor: W) {
        self.signed(Code::Factor, factor.minus(W::ONE));
    }

    pub fn form<W: Integer>(&mut self, form: &Form<W>, symbols: u32, local: impl Fn(Symbol) -> Symbol) {
        self.number(Code::Count, form.terms().len() as u32);
        for term in form.terms() {
            self.number(Code::Symbol, symbols - 1 - local(term.symbol));
            self.factor(term.factor);
        }
        self.signed(Code::Constant, form.constant);
    }
}
