//! The bound on the native stack.
//!
//! Let T be the stack pointer when the host first calls. An initializer may take `lead` bytes before it calls an entry,
//! and an entry puts the limit at most `reach` below its own start. So a check that passes has found the stack pointer
//! within `lead + reach` of T, and at most `past_check` more is taken before the next check. Code that has passed no
//! check takes at most its entry's `stack`.
//!
//! An import may call an entry again, which takes at most `before_check` until it checks the limit that it has found.
//! That adds to the deepest call of an import, which `stack_to_import` and `past_check_to_import` bound likewise.
//!
//! The frames of a call that is suspended lie below its own entry's, and are bounded as that call alone is.

use crate::StackUse;
use crate::certificate::{Contract, Policy, flag};

/// The figures that bound uses of the stack. The first two are a function's, and the others the object's. A depth at a
/// call of an import counts one more, so that 0 means that there is no such call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    Stack,
    StackToImport,
    PastCheck,
    PastCheckToImport,
    BeforeCheck,
    Lead,
    Suspended,
}

impl Figure {
    pub fn stated(self, policy: &Policy, own: &Contract) -> u32 {
        match self {
            Figure::Stack => own.stack,
            Figure::StackToImport => own.stack_to_import,
            Figure::PastCheck => policy.past_check,
            Figure::PastCheckToImport => policy.past_check_to_import,
            Figure::BeforeCheck => policy.before_check,
            Figure::Lead => policy.lead,
            Figure::Suspended => policy.suspended_bytes,
        }
    }
}

/// The least that each figure must be, for a function to use the stack so.
#[inline]
pub fn needs(policy: &Policy, own: &Contract, used: StackUse) -> [(Figure, u64); 7] {
    let (depth, callee) = (u64::from(used.depth), used.callee.unwrap_or_default());
    let bytes = depth + u64::from(callee.stack);
    let to_import = if callee.is_host() { 1 + u64::from(callee.stack) } else { u64::from(callee.stack_to_import) };
    let to_import = (to_import > 0).then_some(depth + to_import);
    // A call from the host is the first or a nested one, and a check bounds only a nested one.
    let (is_entry, checked_at) = (own.has(flag::ENTRY), used.checked_at.map(u64::from));
    let may_be_nested = is_entry && policy.is_reentrant != 0 && !own.has(flag::INIT);
    let (counts_from_start, checked_at) =
        (is_entry || checked_at.is_none(), checked_at.filter(|_| may_be_nested || !is_entry));
    let is_before_check = may_be_nested && checked_at.is_none();
    let since_entry =
        if is_entry { Some(bytes) } else { checked_at.map(|at| u64::from(policy.reach) + bytes.saturating_sub(at)) };
    let saved = since_entry.map(|bytes| bytes.saturating_sub(policy.catch_bytes.into()));
    let is_unbounded = callee.is_host() || callee.has(flag::LIMITED);
    let least = |figure, bytes: Option<u64>| (figure, bytes.unwrap_or(0));
    [
        least(Figure::Stack, counts_from_start.then_some(bytes)),
        least(Figure::StackToImport, to_import.filter(|_| counts_from_start)),
        least(Figure::PastCheck, checked_at.map(|at| bytes.saturating_sub(at))),
        least(Figure::PastCheckToImport, checked_at.zip(to_import).map(|(at, bytes)| bytes.saturating_sub(at).max(1))),
        least(Figure::BeforeCheck, is_before_check.then_some(if is_unbounded { u64::MAX } else { bytes })),
        least(Figure::Lead, callee.has(flag::ENTRY).then_some(depth)),
        least(Figure::Suspended, saved.filter(|_| callee.has(flag::SUSPENDS))),
    ]
}

/// The most stack that a call of the entry takes.
pub fn most(policy: &Policy, entry: &Contract) -> u64 {
    let past_limit = |bytes: u32| u64::from(policy.lead) + u64::from(policy.reach) + u64::from(bytes);
    let alone = past_limit(policy.past_check).max(entry.stack.into());
    let at_import = past_limit(policy.past_check_to_import).max(entry.stack_to_import.into()).saturating_sub(1);
    if policy.is_reentrant == 0 { alone } else { alone.max(at_import + u64::from(policy.before_check)) }
}
