//! What execution asks to be shown. The checker replays the certificate's answers, and a prover finds them.

use crate::certificate::Contract;
use crate::{Fault, Form, Integer, Interval, Terms, Value};

/// Why a range is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Access,
    Index,
    Field,
    Reference,
    /// The one that was last given to [`Judge::begin_clause`].
    Clause,
    Stack,
    GuestStack,
    Claim,
}

/// So many `bytes` at an `address`, in an area of some `length` that begins at `start`.
#[derive(Clone, Copy, Debug)]
pub struct Span<W> {
    pub address: Value<W>,
    pub bytes: Value<W>,
    pub start: Value<W>,
    pub length: Value<W>,
}

impl<W: Integer> Span<W> {
    /// Gives `require` the ranges that together show that the bytes lie in the area. One that cannot be stated cannot be met.
    pub fn goals(
        &self,
        terms: &mut Terms<W>,
        mut require: impl FnMut(&mut Terms<W>, &Form<W>, Interval<W>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (Span { address, bytes, start, length }, form) = (*self, &mut Form::default());
        let mut up_to = |parts: &[(Value<W>, W)], sign: W, most: Option<W>| {
            form.clear(W::ZERO);
            let sum = parts.iter().try_for_each(|&(part, factor)| terms.add_to(form, part, factor.times(sign)));
            if sum.and(most).is_none() {
                form.clear(W::ONE);
            }
            require(terms, form, Interval::between(W::ZERO, sum.and(most).unwrap_or(W::ZERO)))
        };
        let most = length.as_constant().unwrap_or(W::MAX_LENGTH).min(W::MAX_LENGTH);
        let beyond = [(address, W::ONE), (start, W::MAX), (bytes, W::ONE), (length, W::MAX)];
        let (offset, end) = (&beyond[..2], &beyond[..3]);
        match bytes.as_constant() {
            Some(size) => up_to(offset, W::ONE, (size <= most).then(|| most.minus(size)))?,
            None => [&beyond[2..3], offset, end].into_iter().try_for_each(|part| up_to(part, W::ONE, Some(most)))?,
        }
        if length.as_constant().is_none() { up_to(&beyond, W::MAX, Some(most)) } else { Ok(()) }
    }
}

/// The native stack at one point of a function.
#[derive(Clone, Copy, Debug)]
pub struct StackUse {
    /// How far the stack pointer is below its value before the function was called.
    pub depth: u32,
    /// The depth at which the function has found the stack pointer within the limit.
    pub checked_at: Option<u32>,
    pub callee: Option<Contract>,
}

pub trait Judge<W> {
    fn require(
        &mut self,
        terms: &mut Terms<W>,
        form: &Form<W>,
        range: Interval<W>,
        reason: Reason,
    ) -> Result<(), Fault>;
    /// Requires that one of the spans lies in its area.
    fn require_one(&mut self, terms: &mut Terms<W>, spans: &[Span<W>]) -> Result<(), Fault>;
    /// Says which of the certificate's clauses is about to be required.
    fn begin_clause(&mut self, _index: u32) {}
    /// Some number below `count` that is suitable.
    fn choose(&mut self, count: u32, is_suitable: impl Fn(u32) -> bool) -> Result<u32, Fault>;
    fn use_stack(&mut self, used: StackUse) -> Result<(), Fault>;
    /// Counts work whose amount the certificate decides, in units of one location or one record.
    fn spend(&mut self, work: u32) -> Result<(), Fault>;
}
