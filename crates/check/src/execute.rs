//! The execution of one instruction.

use crate::certificate::flag;
use crate::fault::ensure;
use crate::isa::{Comparison, Flags, Flow, Isa, Machine, Pc, Target, Test};
use crate::{Condition, Content, Definition, Extent, Fault, Integer, Interval, Judge, Operation, Reason, Relation};
use crate::{Section, State, Value};

/// One way on from a branch.
#[derive(Clone, Copy, Debug)]
pub struct Edge<W> {
    condition: Option<Condition<W>>,
    from: u32,
    target: Target<Content<W>>,
}

pub enum Step<W> {
    /// `None` ends the path.
    To(Option<Pc>),
    Fork([Edge<W>; 2]),
    Table {
        index: Content<W>,
        table: u32,
        bytes: u32,
    },
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    pub fn step(&mut self, pc: Pc) -> Result<Step<W>, Fault> {
        self.execute(pc).or_else(|fault| self.excuse(fault).map(Step::To))
    }

    /// A path that cannot be taken just ends where it would be refused.
    fn excuse(&self, fault: Fault) -> Result<Option<Pc>, Fault> {
        self.terms.fitted?;
        ensure(self.status.is_dead && !matches!(fault, Fault::Workspace(_) | Fault::TooLong), fault).map(|()| None)
    }

    fn execute(&mut self, pc: Pc) -> Result<Step<W>, Fault> {
        self.has_armed = false;
        let flow = self.lift(pc)?;
        if core::mem::take(&mut self.has_armed) {
            self.rehearse_trap()?;
        }
        let step = match flow {
            Flow::To(Target::Next(next)) => Step::To(Some(next)),
            Flow::To(target) => Step::To(self.transfer(pc.offset, target)?),
            Flow::Branch { test, wanted, then, otherwise } => {
                let holds = self.condition(test);
                let edge = |outcome: bool, target| {
                    let condition = holds.map(|holds| if outcome { holds } else { holds.negated() });
                    Edge { condition, from: pc.offset, target }
                };
                Step::Fork([edge(wanted, then), edge(!wanted, Target::Next(otherwise))])
            }
            Flow::Table { index, table, bytes } => Step::Table { index, table, bytes },
        };
        self.terms.fitted.map(|()| step)
    }

    pub(crate) fn lift(&mut self, pc: Pc) -> Result<Flow<Content<W>>, Fault> {
        let (mut lifter, checker) = (core::mem::take(&mut self.lifter), self.checker);
        let flow = lifter.step(&checker.image, pc, self);
        self.lifter = lifter;
        let is_discreet = self.end_instruction();
        self.terms.fitted.and(flow).and_then(|flow| is_discreet.map(|()| flow))
    }

    /// Requires that the index of a jump table is below `entries`.
    pub fn bound_table(&mut self, index: Content<W>, entries: u32) -> Result<(), Fault> {
        let last = entries.checked_sub(1).ok_or(Fault::Malformed)?;
        self.require(index, Interval::between(W::ZERO, W::of(last)), Reason::Index)?;
        self.terms.fitted
    }

    pub fn table_edge(&self, table: u32, bytes: u32, index: u32) -> Result<Edge<W>, Fault> {
        let offset = index.checked_mul(bytes).and_then(|offset| offset.checked_add(table));
        let entry = offset.and_then(|offset| self.checker.image.number(offset, bytes)).ok_or(Fault::WildJump)?;
        Ok(Edge { condition: None, from: table, target: Target::Jump(I::table_target(table, entry as u32)) })
    }

    /// Takes the edge, and returns where the path goes on.
    pub fn follow(&mut self, edge: Edge<W>) -> Result<Option<Pc>, Fault> {
        if let Some(condition @ Condition { relation, left, right }) = edge.condition {
            self.terms.assume(condition)?;
            self.status.is_dead |= condition.is_false();
            self.note_stack_check(condition);
            let is_positive = (relation, right) == (Relation::Below, Value::constant(W::SIGN));
            if is_positive && self.status.debited.is_some_and(|fuel| self.terms.are_same(fuel, left)) {
                self.status.fuel = crate::Metering::CHARGED;
            }
        }
        let next = match edge.target {
            Target::Next(next) => Some(next),
            target => self.transfer(edge.from, target).or_else(|fault| self.excuse(fault))?,
        };
        self.terms.fitted.map(|()| next)
    }

    /// What holds if the test does. A signed ordering is an unsigned one of the values with their top bits flipped.
    fn condition(&mut self, test: Test<Content<W>>) -> Option<Condition<W>> {
        let zero = Value::ZERO;
        let (comparison, left, right) = match (test, self.status.flags) {
            (Test::IsZero(value), _) => {
                let factor = if value.extent() == Extent::Whole && self.terms.is_narrow(value.value()) {
                    W::LOW
                } else {
                    W::ONE
                };
                (Comparison::Equal, self.sum(zero.into(), value, factor).value(), zero)
            }
            (Test::IsNegative(value), _) => (Comparison::Negative, self.terms.whole(value), zero),
            (Test::Flags(it @ (Comparison::Equal | Comparison::Negative)), Flags::Result(value)) => (it, value, zero),
            (Test::Flags(comparison), Flags::Compared(left, right)) => (comparison, left, right),
            (Test::Flags(_), _) => return None,
        };
        let (relation, left, right) = match comparison {
            Comparison::Equal => (Relation::Equal, left, right),
            Comparison::Negative => (Relation::AtMost, zero.plus(W::SIGN), self.terms.sum(left, right, W::MAX)),
            Comparison::Below => (Relation::Below, left, right),
            Comparison::BelowOrEqual => (Relation::AtMost, left, right),
            Comparison::Less => (Relation::Below, left.plus(W::SIGN), right.plus(W::SIGN)),
            Comparison::LessOrEqual => (Relation::AtMost, left.plus(W::SIGN), right.plus(W::SIGN)),
            Comparison::Other => return None,
        };
        Some(Condition { relation, left, right })
    }

    pub(crate) fn set_fuel(&mut self, location: u32, content: Content<W>) {
        let before = core::mem::replace(&mut self.contents[location as usize], content);
        self.status.debited = None;
        if self.contract.has(flag::METERED) && before != Content::UNKNOWN && content != Content::UNKNOWN {
            let (before, after) = (self.raised(before), self.raised(content));
            self.status.debited = self.terms.are_same(before, after.plus(W::LOW)).then_some(after);
        }
    }

    /// The low 32 bits of what is known, at the top of a word.
    fn raised(&mut self, content: Content<W>) -> Value<W> {
        if W::BITS == 32 {
            return content.value();
        }
        let top = self.terms.low(content).times(W::LOW);
        self.terms.value(&top)
    }
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> Machine for State<'_, '_, I, J> {
    type Word = W;
    type Value = Content<W>;

    fn get(&mut self, register: u32) -> Content<W> {
        let content = self.read(register);
        self.pick_up_unit(register, content)
    }

    fn set(&mut self, register: u32, content: Content<W>) -> Result<(), Fault> {
        ensure(self.checker.certificate.policy.unchanged >> register & 1 == 0, Fault::Register(register as u8))?;
        let is_owned = self.put_down(content) && content != Content::UNKNOWN;
        self.own(1 << register, u64::from(is_owned) << register);
        match register {
            _ if register == I::STACK => return self.move_stack_pointer(content),
            _ if register == I::FUEL => self.set_fuel(register, content),
            _ => self.contents[register as usize] = content,
        }
        Ok(())
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        ensure(register != I::STACK, Fault::Frame)?;
        self.set(register, Content::UNKNOWN)
    }

    fn reads(&mut self, units: u64) {
        self.depend_on(units);
    }

    fn defines(&mut self, units: u64) {
        self.compute();
        self.own(units, units);
    }

    fn get_scratch(&mut self, unit: u32) -> Content<W> {
        self.read_scratch(unit)
    }

    fn set_scratch(&mut self, unit: u32, content: Content<W>) {
        self.write_scratch(unit, content);
    }

    fn set_flags(&mut self, flags: Flags<Content<W>>) {
        self.compute();
        // Like a register that is forgotten, they may have come from anything.
        if matches!(flags, Flags::Unknown) {
            self.own(u64::MAX << I::REGISTERS & !I::SCRATCH, 0);
        }
        self.status.flags = match flags {
            Flags::Unknown => Flags::Unknown,
            Flags::Result(value) => Flags::Result(self.terms.whole(value)),
            Flags::Compared(left, right) => Flags::Compared(self.terms.whole(left), self.terms.whole(right)),
        };
    }

    fn constant(&mut self, bits: W) -> Content<W> {
        Value::constant(bits).into()
    }

    fn code_address(&mut self, offset: u32) -> Content<W> {
        Self::CODE.plus(W::of(offset)).into()
    }

    fn address(&mut self, section: Section, offset: W) -> Result<Content<W>, Fault> {
        let start = match section {
            Section::Code => Self::CODE,
            Section::Constants => Self::CONSTANTS,
            Section::Instance => {
                ensure(self.checker.image.static_bytes > 0, Fault::Relocation).map(|()| Self::INSTANCE)?
            }
        };
        Ok(start.plus(offset).into())
    }

    fn any(&mut self, range: Interval<W>) -> Content<W> {
        self.compute();
        self.terms.fresh(Definition::Within(range)).into()
    }

    fn sum(&mut self, a: Content<W>, b: Content<W>, factor: W) -> Content<W> {
        self.compute();
        let b = match W::BITS > 32 && factor.shortened() == W::ZERO {
            true => {
                let low = self.terms.low(b);
                self.terms.value(&low)
            }
            false => self.terms.whole(b),
        };
        let a = self.terms.whole(a);
        self.terms.sum(a, b, factor).into()
    }

    fn low_sum(&mut self, a: Content<W>, b: Content<W>, factor: W) -> Content<W> {
        self.compute();
        self.terms.low_sum(a, b, factor)
    }

    fn apply(&mut self, operation: Operation, a: Content<W>, b: Content<W>) -> Content<W> {
        self.compute();
        let (a, b) = (self.terms.whole(a), self.terms.whole(b));
        let result = self.terms.apply(operation, a, b);
        // Rounding down gives a product, in which it would not be plain that the upper bits stay zeros.
        match operation == Operation::And && self.terms.is_narrow(a) {
            true => self.terms.low_sum(result.into(), Value::ZERO.into(), W::ONE),
            false => result.into(),
        }
    }

    fn load(&mut self, address: Content<W>, bytes: u32) -> Result<Content<W>, Fault> {
        self.compute();
        let address = self.terms.whole(address);
        let content = self.load_from(address, bytes)?;
        let is_owned = match address.distance_from(Self::STACK) {
            Some(offset) => self.owns_bytes(offset.signed(), bytes),
            None => content != Self::HOST_PLATFORM,
        };
        Ok(self.pick_up(content, is_owned))
    }

    fn store(&mut self, address: Content<W>, bytes: u32, content: Content<W>) -> Result<(), Fault> {
        let address = self.terms.whole(address);
        self.store_to(address, bytes, content)?;
        if let Some(offset) = address.distance_from(Self::STACK) {
            let is_owned = self.put_down(content);
            self.own_bytes(offset.signed(), bytes, is_owned);
        }
        Ok(())
    }

    fn touch(&mut self, address: Content<W>, bytes: u32, writes: bool) -> Result<(), Fault> {
        ensure(!self.keeps_secrets(), Fault::Instruction)?;
        let address = self.terms.whole(address);
        match address.distance_from(Self::STACK) {
            Some(offset) => self.access_frame(offset.signed(), bytes, writes).map(drop),
            None => self.access(address, Value::constant(W::of(bytes)), writes, true),
        }
    }
}
