//! Reads the numbers of a function's proof, in LEB128.

use crate::{Fault, Form, Range};

#[derive(Clone, Copy, Default)]
pub struct Reader<'a>(pub &'a [u8]);

impl Reader<'_> {
    pub fn number(&mut self) -> Result<u32, Fault> {
        let mut number = 0;
        for shift in (0..32).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(Fault::Malformed)?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Fault::Malformed)
    }

    /// A number whose lowest bit holds its sign.
    pub fn signed(&mut self) -> Result<u32, Fault> {
        self.number().map(|number| (number >> 1) ^ (number & 1).wrapping_neg())
    }

    /// Its start, its span, and the bits that are zero beyond those that its ends show.
    pub fn range(&mut self) -> Result<Range, Fault> {
        Ok(Range { low: self.signed()?, span: self.number()?, ones: !self.number()? }.tightened())
    }

    /// One of the first `symbols` symbols, by its distance from the last.
    pub fn symbol(&mut self, symbols: u32) -> Result<u32, Fault> {
        symbols.checked_sub(self.number()?).and_then(|end| end.checked_sub(1)).ok_or(Fault::Malformed)
    }

    /// The count of its terms, each term's symbol and factor, and its constant.
    pub fn form(&mut self, symbols: u32) -> Result<Form, Fault> {
        let mut form = Form::default();
        for _ in 0..self.number()? {
            form = form.plus(&Form::symbol(self.symbol(symbols)?), self.signed()?).ok_or(Fault::Malformed)?;
        }
        Ok(form.offset(self.signed()?))
    }
}
