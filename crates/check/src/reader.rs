//! Reads the numbers of a function's proof, in LEB128.

use crate::{Fault, Form, Integer, Interval};

#[derive(Clone, Copy, Default)]
pub struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    #[inline]
    pub fn word<W: Integer>(&mut self) -> Result<W, Fault> {
        let mut number = W::ZERO;
        for shift in (0..W::BITS).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(Fault::Malformed)?;
            number = number | W::of((byte & 0x7f).into()).shift_left(W::of(shift));
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Fault::Malformed)
    }

    pub fn number(&mut self) -> Result<u32, Fault> {
        self.word()
    }

    /// A number whose lowest bit holds its sign.
    pub fn signed<W: Integer>(&mut self) -> Result<W, Fault> {
        let number: W = self.word()?;
        Ok(if number & W::ONE == W::ZERO { number.shift_right(W::ONE) } else { !number.shift_right(W::ONE) })
    }

    /// Its start, its span, and the bits that are zero beyond those that its ends show.
    pub fn range<W: Integer>(&mut self) -> Result<Interval<W>, Fault> {
        Ok(Interval { low: self.signed()?, span: self.word()?, ones: !self.word::<W>()? }.tightened())
    }

    /// The count of its terms, each term's symbol and factor, and its constant. A symbol is given by its distance from
    /// the last of the first `symbols`.
    pub fn form<W: Integer>(&mut self, symbols: u32) -> Result<Form<W>, Fault> {
        let mut form = Form::default();
        for _ in 0..self.number()? {
            let symbol =
                symbols.checked_sub(self.number()?).and_then(|end| end.checked_sub(1)).ok_or(Fault::Malformed)?;
            form = form.plus(&Form::symbol(symbol), self.signed()?).ok_or(Fault::Malformed)?;
        }
        Ok(form.offset(self.signed()?))
    }
}
