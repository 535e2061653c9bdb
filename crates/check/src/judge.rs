//! What execution asks to be shown. The checker replays the certificate's answers, and a prover finds them.

use crate::certificate::Contract;
use crate::{Fault, Form, Range, Terms};

/// No buffer is longer. Three such numbers cannot add up past 2^32, which lets a bound on each replace an ordering.
pub const MAX_LENGTH: u32 = 1 << 30;

/// Why a range is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Access,
    Index,
    Field,
    /// By its index in the certificate.
    Clause(u32),
    Stack,
    GuestStack,
    Claim,
}

/// So many `bytes` at an `offset` in an area of some `length`.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: Form,
    pub bytes: Form,
    pub length: Form,
}

impl Span {
    /// The ranges that together show that the bytes lie in the area. `None` stands for one that cannot be stated.
    pub fn goals(&self) -> impl Iterator<Item = Option<(Form, Range)>> {
        let Span { offset, bytes, length } = *self;
        let sizes = length.as_constant().zip(bytes.as_constant());
        let by_last_start = sizes.map(|(length, bytes)| Some((offset, Range::between(0, length.checked_sub(bytes)?))));
        let by_parts = sizes.is_none().then(|| {
            let after = length.minus(&offset).and_then(|rest| rest.minus(&bytes));
            [Some(bytes), Some(offset), after].map(|part| Some((part?, Range::between(0, MAX_LENGTH))))
        });
        by_last_start.into_iter().chain(by_parts.into_iter().flatten())
    }
}

/// The native stack at one point of a function.
#[derive(Clone, Copy, Debug)]
pub struct StackUse {
    /// How far the stack pointer is below its value at the function's start.
    pub depth: u32,
    /// The depth at which the function has found the stack pointer within the limit.
    pub checked_at: Option<u32>,
    pub callee: Option<Contract>,
}

pub trait Judge {
    fn require(&mut self, terms: &Terms, form: &Form, range: Range, reason: Reason) -> Result<(), Fault>;
    /// Requires that one of the spans lies in its area.
    fn require_one(&mut self, terms: &Terms, spans: &[Span]) -> Result<(), Fault>;
    /// Some number below `count` that is suitable.
    fn choose(&mut self, count: u32, is_suitable: impl Fn(u32) -> bool) -> Result<u32, Fault>;
    fn use_stack(&mut self, used: StackUse) -> Result<(), Fault>;
    /// Counts work whose amount the certificate decides, in units of one location or one record.
    fn spend(&mut self, work: u32) -> Result<(), Fault>;
}
