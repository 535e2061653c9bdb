//! Walks every path of a function, from its start or a join to a return, a trap or a join.
//!
//! A proof is a list of commands. Each is a number, whose lowest bit is [`DECLARE`] or [`ARRIVE`], and whose other bits
//! say how many instructions to execute first. The answers that those instructions need follow the number, and then
//! the command's own part:
//!
//! - To declare joins: their count, and for each its distance from here, and the length and bytes of its description.
//! - To arrive at a join: the count of locations to [`State::prepare`], and for each twice its number, plus 1 for a
//!   reference. Then the join's distance from the latest that was declared, and the answers for the edge.
//!
//! A branch goes first to its target. A jump table needs the count of its entries. When a path ends, the walk takes up
//! the latest branch or join that is still to be done. The function has passed when there is none.

use crate::certificate::{Contract, Policy, flag};
use crate::fault::ensure;
use crate::isa::{Isa, Pc};
use crate::joins::Join;
use crate::proof::{Claim, Replay};
use crate::reader::Reader;
use crate::{
    Checker, Edge, Fault, Form, Integer, Interval, Judge, Reason, Refusal, Saved, Span, Stack, StackUse, State, Step,
};
use crate::{Store, Terms, Value, Workspace, budget};

pub const DECLARE: u32 = 0;
pub const ARRIVE: u32 = 1;

/// A function is allowed so much work for each byte of its code and its proof, which keeps the time linear. Outlined code
/// runs once for each use, and each branch copies the list of the frame's pages.
const WORK_PER_BYTE: u64 = 1 << 14;
const WORK_PER_STEP: u32 = 1 << 8;

/// Work that waits for the current path to end.
#[derive(Clone, Copy, Default)]
pub struct Pending<W> {
    saved: Saved<W>,
    claims: u32,
    work: Work<W>,
}

#[derive(Clone, Copy)]
enum Work<W> {
    Edge(Edge<W>),
    Table { table: u32, bytes: u32, next: u32, entries: u32 },
    Joins { first: u32, next: u32, end: u32 },
}

impl<W> Default for Work<W> {
    fn default() -> Self {
        Work::Joins { first: 0, next: 0, end: 0 }
    }
}

/// The storage that a walk needs besides its [`Workspace`].
pub struct Agenda<'c, 'w, W> {
    pub claims: &'w mut [Claim<W>],
    pub joins: &'w mut [Join<'c, W>],
    pub pending: &'w mut [Pending<W>],
}

impl<W: Integer> Default for Claim<W> {
    fn default() -> Self {
        Claim { value: Value::default(), range: Interval::ANY }
    }
}

/// Answers from the certificate, and believes nothing that it has not replayed.
pub(crate) struct Auditor<'c, 'w, W> {
    pub reader: Reader<'c>,
    pub claims: Stack<'w, Claim<W>>,
    policy: Policy,
    contract: Contract,
    work_left: u64,
}

impl<W: Integer> Judge<W> for Auditor<'_, '_, W> {
    fn require(&mut self, terms: &Terms<W>, form: &Form<W>, range: Interval<W>, reason: Reason) -> Result<(), Fault> {
        if range == Interval::ANY {
            return Ok(());
        }
        let mut replay = Replay { reader: &mut self.reader, terms, claims: &self.claims };
        // A constant that does not fit needs a path that cannot be taken. The proof of any symbol can show that.
        if form.as_constant().is_some_and(|it| !range.includes(Interval::exactly(it))) {
            return ensure(replay.bound(&Form::symbol(0), 0)?.is_none(), Fault::Unproved(reason));
        }
        let found = replay.bound(form, 0)?;
        ensure(found.is_none_or(|found| range.includes(found)), Fault::Unproved(reason))
    }

    fn require_one(&mut self, terms: &Terms<W>, spans: &[Span<W>]) -> Result<(), Fault> {
        let choice = if spans.len() == 1 { 0 } else { self.reader.number()? };
        for (form, range) in spans.get(choice as usize).ok_or(Fault::Malformed)?.goals() {
            self.require(terms, &form, range, Reason::Access)?;
        }
        Ok(())
    }

    fn choose(&mut self, count: u32, is_suitable: impl Fn(u32) -> bool) -> Result<u32, Fault> {
        Some(self.reader.number()?).filter(|&choice| choice < count && is_suitable(choice)).ok_or(Fault::WildJump)
    }

    fn spend(&mut self, work: u32) -> Result<(), Fault> {
        self.work_left = self.work_left.checked_sub(work.into()).ok_or(Fault::TooLong)?;
        Ok(())
    }

    fn use_stack(&mut self, used: StackUse) -> Result<(), Fault> {
        let Auditor { policy, contract, .. } = self;
        let mut needs = budget::needs(policy, contract, used);
        ensure(needs.all(|(figure, bytes)| bytes <= figure.stated(policy, contract).into()), Fault::StackBound)
    }
}

struct Walk<'c, 'w, I: Isa> {
    state: State<'c, 'w, I, Auditor<'c, 'w, I::Word>>,
    joins: Stack<'w, Join<'c, I::Word>>,
    pending: Stack<'w, Pending<I::Word>>,
    /// The instruction that was last reached.
    pc: Pc,
}

impl<'c, I: Isa> Checker<'c, I> {
    /// Checks one of [`Checker::functions`].
    pub fn check_function<'w>(
        &'c self,
        own: Contract,
        room: Workspace<'w, I::Word>,
        agenda: Agenda<'c, 'w, I::Word>,
    ) -> Result<(), Refusal> {
        if own.has(flag::MATCHED) {
            return Ok(());
        }
        let refusal = |fault| Refusal { offset: own.offset, fault };
        let proof = self.certificate.proofs.get(own.proof as usize..).and_then(|it| it.get(..own.proof_bytes as usize));
        let auditor = Auditor {
            reader: Reader(proof.ok_or(refusal(Fault::Malformed))?),
            claims: Stack::new(agenda.claims, Store::Claims),
            policy: self.certificate.policy,
            contract: own,
            work_left: WORK_PER_BYTE * (u64::from(own.size) + u64::from(own.proof_bytes)),
        };
        let mut walk = Walk {
            state: State::new(self, own, room, auditor).map_err(refusal)?,
            joins: Stack::new(agenda.joins, Store::Joins),
            pending: Stack::new(agenda.pending, Store::Pending),
            pc: Pc::at(own.offset),
        };
        // Once symbols have been lost for lack of room, the proof no longer fits, and any fault may follow.
        walk.run()
            .map_err(|fault| Refusal { offset: walk.pc.offset, fault: walk.state.terms.fitted.err().unwrap_or(fault) })
    }
}

impl<I: Isa> Walk<'_, '_, I> {
    fn run(&mut self) -> Result<(), Fault> {
        let mut has_arrived = false;
        loop {
            let command = self.state.judge.reader.number()?;
            if core::mem::take(&mut has_arrived) && !self.go_on(None)? {
                return Ok(());
            }
            for _ in 0..command / 2 {
                let next = self.step()?;
                if !self.go_on(next)? {
                    return Ok(());
                }
            }
            if command & 1 == DECLARE {
                self.declare()?;
                continue;
            }
            for _ in 0..self.state.judge.reader.number()? {
                let number = self.state.judge.reader.number()?;
                self.state.prepare(number / 2, number & 1 == 1)?;
            }
            let (_, join) = self.joins.back(self.state.judge.reader.number()?)?;
            ensure(self.pc == Pc::at(join.offset), Fault::Join)?;
            self.state.judge.spend((join.description.0.len() as u32).saturating_mul(WORK_PER_STEP / 8))?;
            self.state.arrive(&join)?;
            has_arrived = true;
        }
    }

    fn postpone(&mut self, work: Work<I::Word>) -> Result<Saved<I::Word>, Fault> {
        let saved = self.state.save()?;
        self.pending.push(Pending { saved, claims: self.state.judge.claims.count(), work }).map(|_| saved)
    }

    fn step(&mut self) -> Result<Option<Pc>, Fault> {
        self.state.judge.spend(WORK_PER_STEP)?;
        match self.state.step(self.pc)? {
            Step::To(next) => Ok(next),
            Step::Fork([then, otherwise]) => {
                self.postpone(Work::Edge(otherwise))?;
                self.state.follow(then)
            }
            Step::Table { index, table, bytes } => {
                let entries = self.state.judge.reader.number()?;
                self.state.bound_table(index, entries)?;
                self.postpone(Work::Table { table, bytes, next: 0, entries }).map(|_| None)
            }
        }
    }

    fn declare(&mut self) -> Result<(), Fault> {
        let (first, count) = (self.joins.count(), self.state.judge.reader.number()?);
        let end = first.checked_add(count).ok_or(Fault::Malformed)?;
        let saved = self.postpone(Work::Joins { first, next: first, end })?;
        for _ in 0..count {
            let reader = &mut self.state.judge.reader;
            let (offset, length) = (self.pc.offset.wrapping_add(reader.signed()?), reader.number()?);
            let description = Reader(reader.0.split_off(..length as usize).ok_or(Fault::Malformed)?);
            self.joins.push(Join { offset, description, saved })?;
        }
        Ok(())
    }

    /// Goes on at `next`, or else with the work that is pending. Returns whether there is any.
    fn go_on(&mut self, mut next: Option<Pc>) -> Result<bool, Fault> {
        loop {
            if let Some(pc) = next {
                self.pc = pc;
                return Ok(true);
            }
            let Ok((top, Pending { saved, claims, work })) = self.pending.back(0) else { return Ok(false) };
            let rest = match work {
                Work::Table { table, bytes, next, entries } if next + 1 < entries => {
                    Some(Work::Table { table, bytes, next: next + 1, entries })
                }
                Work::Joins { first, next, end } if next < end => Some(Work::Joins { first, next: next + 1, end }),
                _ => None,
            };
            self.state.judge.spend(WORK_PER_STEP + self.state.contents.pages_per_state() as u32)?;
            self.state.restore(&saved, rest.is_none());
            self.state.judge.claims.truncate(claims);
            match rest {
                Some(rest) => self.pending[top as usize].work = rest,
                None => self.pending.truncate(top),
            }
            next = match work {
                Work::Edge(edge) => self.state.follow(edge)?,
                Work::Table { table, bytes, next, .. } => {
                    self.state.follow(self.state.table_edge(table, bytes, next)?)?
                }
                Work::Joins { next, end, .. } if next < end => {
                    let join = &mut self.joins[next as usize];
                    self.pc = Pc::at(join.offset);
                    self.state.enter(join)?;
                    Some(self.pc)
                }
                Work::Joins { first, .. } => {
                    self.joins.truncate(first);
                    None
                }
            };
        }
    }
}
