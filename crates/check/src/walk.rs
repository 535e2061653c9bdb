//! Walks every path of a function, from its start or a join to a return, a trap or a join.
//!
//! A proof is a list of commands. Each is a number, whose lowest bit is [`DECLARE`] or [`ARRIVE`], and whose other bits
//! say how many instructions to execute first. The answers that those instructions need follow the number, and then
//! the command's own part:
//!
//! - To declare joins: twice their count, plus 1 if no edge arrives at any once the last has been entered. Then for each its
//!   distance from here, and the length and bits of its description.
//! - To arrive at a join: the count of locations to [`State::prepare`], and for each twice its number, plus 1 for a
//!   reference. Then the join's distance from the latest that was declared, and the answers for the edge.
//!
//! A branch goes first to its target. A jump table needs the count of its entries. When a path ends, the walk takes up
//! the latest branch or join that is still to be done. The function has passed when there is none.

use core::mem::take;

use crate::certificate::{Contract, Policy, flag};
use crate::fault::ensure;
use crate::isa::{Isa, Pc};
use crate::joins::Join;
use crate::proof::Replay;
use crate::reader::{Code, PADDING, Reader};
use crate::{
    Checker, Edge, Fault, Form, Integer, Interval, Judge, Reason, Refusal, Saved, Span, Stack, StackUse, State, Step,
};
use crate::{Needs, Store, Terms, Value, Workspace, budget};

pub const DECLARE: u32 = 0;
pub const ARRIVE: u32 = 1;

/// A function is allowed so much work for each byte of its code and its proof, which keeps the time linear. Outlined code
/// runs once for each use, and each branch copies the list of the frame's pages.
const WORK_PER_BYTE: u64 = 1 << 14;
const WORK_PER_STEP: u32 = 1 << 8;
/// For reading a join's description.
pub(crate) const WORK_PER_BIT: u32 = 1 << 2;
/// So a place in a proof fits in 31 bits.
const MAX_PROOF_BYTES: u32 = 1 << 27;

/// Work that waits for the current path to end.
#[derive(Clone, Copy, Default)]
pub struct Pending<W> {
    saved: Saved<W>,
    claims: u32,
    memos: u32,
    work: Work<W>,
}

#[derive(Clone, Copy)]
enum Work<W> {
    Edge(Edge<W>),
    Table { table: u32, bytes: u32, next: u32, entries: u32 },
    Joins { first: u32, next: u32, end: u32, closes_early: bool },
}

impl<W> Default for Work<W> {
    fn default() -> Self {
        Work::Joins { first: 0, next: 0, end: 0, closes_early: false }
    }
}

/// Answers from the certificate, and believes nothing that it has not replayed.
pub(crate) struct Auditor<'c, 'w, W> {
    pub replay: Replay<'c, 'w, W>,
    forms: [Form<W>; 2],
    policy: &'c Policy,
    contract: &'c Contract,
    work_left: u64,
}

impl<W: Integer> Judge<W> for Auditor<'_, '_, W> {
    fn require(
        &mut self,
        terms: &mut Terms<W>,
        form: &Form<W>,
        range: Interval<W>,
        reason: Reason,
    ) -> Result<(), Fault> {
        let (constant, goal) = (form.as_constant(), &mut self.forms[0]);
        if range == Interval::ANY || constant.is_some_and(|it| range.includes(Interval::exactly(it))) {
            return Ok(());
        }
        // A constant that does not fit needs a path that cannot be taken. The proof of any symbol can show that.
        goal.clear(W::ZERO);
        let is_set =
            if constant.is_some() { terms.add_to(goal, Value::symbol(0), W::ONE) } else { goal.add_form(form, W::ONE) };
        is_set.ok_or(Fault::Malformed)?;
        // A proof that cites what is not there is most likely that of other code.
        let blame = |fault| if fault == Fault::Malformed { Fault::Unproved(reason) } else { fault };
        let found = self.replay.bound(terms, &mut self.forms).map_err(blame)?;
        ensure(found.is_none_or(|found| constant.is_none() && range.includes(found)), Fault::Unproved(reason))
    }

    fn require_one(&mut self, terms: &mut Terms<W>, spans: &[Span<W>]) -> Result<(), Fault> {
        let choice = if spans.len() == 1 { 0 } else { self.replay.reader.count()? };
        let span = spans.get(choice as usize).ok_or(Fault::Malformed)?;
        span.goals(terms, |terms, form, range| self.require(terms, form, range, Reason::Access))
    }

    fn choose(&mut self, count: u32, is_suitable: impl Fn(u32) -> bool) -> Result<u32, Fault> {
        Some(self.replay.reader.count()?).filter(|&choice| choice < count && is_suitable(choice)).ok_or(Fault::WildJump)
    }

    #[inline(always)]
    fn spend(&mut self, work: u32) -> Result<(), Fault> {
        self.work_left = self.work_left.checked_sub(work.into()).ok_or(Fault::TooLong)?;
        Ok(())
    }

    #[inline(always)]
    fn use_stack(&mut self, used: StackUse) -> Result<(), Fault> {
        let Auditor { policy, contract, .. } = self;
        let needs = budget::needs(policy, contract, used);
        ensure(needs.iter().all(|&(figure, bytes)| bytes <= figure.stated(policy, contract).into()), Fault::StackBound)
    }
}

struct Walk<'s, 'c, 'w, I: Isa> {
    state: &'s mut State<'c, 'w, I, Auditor<'c, 'w, I::Word>>,
    joins: Stack<'w, Join>,
    pending: Stack<'w, Pending<I::Word>>,
    /// The instruction that was last reached.
    pc: Pc,
}

impl<'c, I: Isa> Checker<'c, I> {
    /// Checks one of [`Checker::functions`], and says how much of the room that took.
    #[inline(never)]
    pub fn check_function(&'c self, own: &'c Contract, room: &mut Workspace<I::Word>) -> Result<Needs, Refusal> {
        if own.has(flag::MATCHED) {
            return Ok(Needs::default());
        }
        let refusal = |fault| Refusal { offset: own.offset, fault };
        let proof = self.certificate.proofs.get(own.proof as usize..).filter(|_| own.proof_bytes <= MAX_PROOF_BYTES);
        let bytes =
            proof.and_then(|it| it.get(..own.proof_bytes as usize + PADDING)).ok_or(refusal(Fault::Malformed))?;
        let room = &mut room.lend();
        let auditor = Auditor {
            replay: Replay {
                reader: Reader { bytes, at: 0 },
                claims: Stack::new(take(&mut room.claims), Store::Claims),
                memos: Stack::new(take(&mut room.memos), Store::Memos),
                goals: Stack::new(take(&mut room.goals), Store::Goals),
                inferences: Stack::new(take(&mut room.inferences), Store::Inferences),
                bounds: Stack::new(take(&mut room.bounds), Store::Bounds),
            },
            forms: Default::default(),
            policy: &self.certificate.policy,
            contract: own,
            work_left: WORK_PER_BYTE * (u64::from(own.size) + u64::from(own.proof_bytes)),
        };
        let state = &mut State::unbegun(self, *own, room, auditor).map_err(refusal)?;
        let (joins, pending) = (Stack::new(room.joins, Store::Joins), Stack::new(room.pending, Store::Pending));
        let mut walk = Walk { state, joins, pending, pc: Pc::at(own.offset) };
        // Once symbols have been lost for lack of room, the proof no longer fits, and any fault may follow.
        match walk.state.begin().and_then(|()| walk.run()) {
            Ok(()) => Ok(walk.needs()),
            Err(fault) => {
                Err(Refusal { offset: walk.pc.offset, fault: walk.state.terms.fitted.err().unwrap_or(fault) })
            }
        }
    }
}

impl<'c, I: Isa> Walk<'_, 'c, '_, I> {
    /// In the order of [`Store`].
    fn needs(&self) -> Needs {
        let State { terms, contents, scratch, judge: Auditor { replay, .. }, .. } = &*self.state;
        [
            terms.symbols.peak(),
            terms.sums.peak(),
            terms.conditions.peak(),
            contents.pages.peak(),
            contents.lists.peak(),
            scratch.peak(),
            self.joins.peak(),
            self.pending.peak(),
            replay.claims.peak(),
            replay.memos.peak(),
            replay.goals.peak(),
            replay.inferences.peak(),
            replay.bounds.peak(),
        ]
    }

    fn reader(&mut self) -> &mut Reader<'c> {
        &mut self.state.judge.replay.reader
    }

    fn run(&mut self) -> Result<(), Fault> {
        let mut has_arrived = false;
        loop {
            let command = self.reader().number(Code::Command)?;
            if take(&mut has_arrived) && !self.resume()? {
                return Ok(());
            }
            for _ in 0..command / 2 {
                match self.step()? {
                    Some(next) => self.pc = next,
                    None if self.resume()? => {}
                    None => return Ok(()),
                }
            }
            if command & 1 == DECLARE {
                self.declare()?;
                continue;
            }
            for _ in 0..self.reader().count()? {
                let number = self.reader().count()?;
                self.state.prepare(number / 2, number & 1 == 1)?;
            }
            let distance = self.reader().count()?;
            let (_, &join) = self.joins.back(distance)?;
            ensure(self.pc == Pc::at(join.offset), Fault::Join)?;
            self.state.judge.spend(WORK_PER_STEP)?;
            self.state.arrive(join, &self.pending[join.declared as usize].saved)?;
            has_arrived = true;
        }
    }

    /// Returns the work's index.
    #[inline(never)]
    fn postpone(&mut self, work: Work<I::Word>) -> Result<u32, Fault> {
        let (saved, replay) = (self.state.save()?, &self.state.judge.replay);
        self.pending.push(Pending { saved, claims: replay.claims.count(), memos: replay.memos.count(), work })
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
                let entries = self.reader().count()?;
                self.state.bound_table(index, entries)?;
                self.postpone(Work::Table { table, bytes, next: 0, entries }).map(|_| None)
            }
        }
    }

    fn declare(&mut self) -> Result<(), Fault> {
        let (first, number) = (self.joins.count(), self.reader().count()?);
        let end = first.checked_add(number / 2).ok_or(Fault::Malformed)?;
        let declared = self.postpone(Work::Joins { first, next: first, end, closes_early: number & 1 == 1 })?;
        for _ in first..end {
            let offset = self.pc.offset.wrapping_add(self.reader().signed(Code::Distance)?);
            let (length, description) = (self.reader().number(Code::Length)?, self.reader().at);
            self.reader().skip(length)?;
            self.joins.push(Join { offset, description, declared })?;
        }
        Ok(())
    }

    /// Goes on with the work that is pending. Returns whether there is any.
    #[inline(never)]
    fn resume(&mut self) -> Result<bool, Fault> {
        loop {
            let Some(top) = self.pending.count().checked_sub(1) else { return Ok(false) };
            let Pending { saved, claims, memos, work: rest } = &mut self.pending[top as usize];
            let work = *rest;
            let is_last = match rest {
                Work::Edge(_) => true,
                Work::Table { next, entries, .. } => {
                    *next += 1;
                    next >= entries
                }
                Work::Joins { next, end, closes_early, .. } => {
                    *next += 1;
                    *next + u32::from(*closes_early) > *end
                }
            };
            self.state.judge.spend(WORK_PER_STEP + self.state.contents.pages_per_state())?;
            self.state.restore(saved, is_last);
            self.state.judge.replay.claims.truncate(*claims);
            self.state.judge.replay.memos.truncate(*memos);
            self.pending.truncate(top + u32::from(!is_last));
            let next = match work {
                Work::Edge(edge) => self.state.follow(edge)?,
                Work::Table { table, bytes, next, .. } => {
                    self.state.follow(self.state.table_edge(table, bytes, next)?)?
                }
                Work::Joins { first, next, end, .. } => {
                    let join = (next < end).then(|| self.joins[next as usize]);
                    self.joins.truncate(if is_last { first } else { end });
                    if let Some(join) = join {
                        self.pc = Pc::at(join.offset);
                        self.state.enter(join)?;
                    }
                    join.map(|_| self.pc)
                }
            };
            if let Some(pc) = next {
                self.pc = pc;
                return Ok(true);
            }
        }
    }
}
