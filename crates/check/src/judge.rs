//! What execution asks to be shown. The checker replays the certificate's answers, and a prover finds them.

use crate::certificate::Contract;
use crate::{Fault, Form, Integer, Interval, Terms};

/// Why a range is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Access,
    Index,
    Field,
    Reference,
    /// By its index in the certificate.
    Clause(u32),
    Stack,
    GuestStack,
    Claim,
}

/// So many `bytes` at an `offset` in an area of some `length`.
#[derive(Clone, Copy, Debug)]
pub struct Span<W> {
    pub offset: Form<W>,
    pub bytes: Form<W>,
    pub length: Form<W>,
}

impl<W: Integer> Span<W> {
    /// The ranges that together show that the bytes lie in the area. One that cannot be stated cannot be met.
    pub fn goals(&self) -> impl Iterator<Item = (Form<W>, Interval<W>)> {
        let Span { offset, bytes, length } = *self;
        let most = length.as_constant().unwrap_or(W::MAX_LENGTH).min(W::MAX_LENGTH);
        let up_to = |form: Option<Form<W>>, most| Some((form?, Interval::between(W::ZERO, most)));
        let (end, size) = (offset.plus(&bytes, W::ONE), bytes.as_constant());
        let by_last_start = size.map(|size| up_to(Some(offset).filter(|_| size <= most), most.minus(size)));
        let by_parts = size.is_none().then(|| [Some(bytes), Some(offset), end].map(|part| up_to(part, most)));
        let after = length.as_constant().is_none().then(|| up_to(length.minus(&end?), most));
        let impossible = (Form::constant(W::ONE), Interval::exactly(W::ZERO));
        by_last_start
            .into_iter()
            .chain(by_parts.into_iter().flatten())
            .chain(after)
            .map(move |it| it.unwrap_or(impossible))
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
    fn require(&mut self, terms: &Terms<W>, form: &Form<W>, range: Interval<W>, reason: Reason) -> Result<(), Fault>;
    /// Requires that one of the spans lies in its area.
    fn require_one(&mut self, terms: &Terms<W>, spans: &[Span<W>]) -> Result<(), Fault>;
    /// Some number below `count` that is suitable.
    fn choose(&mut self, count: u32, is_suitable: impl Fn(u32) -> bool) -> Result<u32, Fault>;
    fn use_stack(&mut self, used: StackUse) -> Result<(), Fault>;
    /// Counts work whose amount the certificate decides, in units of one location or one record.
    fn spend(&mut self, work: u32) -> Result<(), Fault>;
}
