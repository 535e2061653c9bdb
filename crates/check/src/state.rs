//! The state of one path through a function, and the execution of an instruction on it.

use crate::certificate::{Contract, Field, flag};
use crate::fault::ensure;
use crate::isa::{Comparison, Flags, Flow, Isa, Machine, Pc, Target, Test};
use crate::{Checker, Condition, Definition, Fault, Form, Judge, Operation, Range, Reason, Relation, Stack};
use crate::{StackUse, Terms, Value};

// The symbols that every function has. Those that follow them are the registers' values at its start.
pub(crate) const CONTEXT: Value = Value::symbol(0);
/// The stack pointer at the function's start.
pub(crate) const STACK: Value = Value::symbol(1);
pub(crate) const CODE: Value = Value::symbol(2);
pub(crate) const CONSTANTS: Value = Value::symbol(3);
/// This and the next two are what the fields of those kinds hold at the function's start.
pub(crate) const FIRST_UNWIND: Value = Value::symbol(4);
pub(crate) const FIRST_LIMIT: Value = Value::symbol(5);
pub(crate) const FIRST_GUEST_STACK: Value = Value::symbol(6);
/// What the innermost entry has saved of the platform register.
pub(crate) const HOST_PLATFORM: Value = Value::symbol(7);
const FIXED_SYMBOLS: u32 = 8;

pub(crate) const fn first_value(register: u32) -> Value {
    Value::symbol(FIXED_SYMBOLS + register)
}

/// The locations after the registers. Then come one for each field in an initializer, and the words of the frame.
#[derive(Clone, Copy)]
pub(crate) enum Special {
    Unwind,
    Limit,
    GuestStack,
    Fuel,
    /// Holds a constant once the function has checked the stack limit: its depth there.
    CheckedAt,
    End,
}

/// The storage that a check works in.
pub struct Workspace<'w> {
    pub symbols: &'w mut [Definition],
    pub sums: &'w mut [Form],
    pub conditions: &'w mut [Condition],
    pub values: &'w mut [Value],
}

/// What a path knows besides the values of its locations.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub flags: Flags<Value>,
    /// Whether the path has passed a condition that is plainly false, so that it needs no proofs.
    pub is_dead: bool,
    /// The fuel, if it was last changed by taking one unit.
    pub(crate) debited: Option<Value>,
    /// One more than how many joins had been entered at the path's latest charge of fuel, or 0 if it has had none.
    pub charged: u32,
}

/// A state to come back to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Saved {
    values: u32,
    pub symbols: u32,
    sums: u32,
    conditions: u32,
    pub status: Status,
}

/// One way on from a branch.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    condition: Option<Condition>,
    from: u32,
    target: Target<Value>,
}

pub enum Step {
    /// `None` ends the path.
    To(Option<Pc>),
    Fork([Edge; 2]),
    Table {
        index: Value,
        table: u32,
        bytes: u32,
    },
}

pub struct State<'a, 'w, I, J> {
    pub(crate) checker: &'a Checker<'a, I>,
    pub(crate) contract: Contract,
    lifter: I,
    pub judge: J,
    pub terms: Terms<'w>,
    /// The locations' values, and then those of each saved state.
    pub(crate) values: Stack<'w, Value>,
    locations: u32,
    pub(crate) first_slot: u32,
    pub status: Status,
    pub(crate) joins_entered: u32,
    /// Whether the current instruction has recorded the frame for traps to return from.
    pub(crate) has_armed: bool,
}

impl<'a, 'w, I: Isa, J: Judge> State<'a, 'w, I, J> {
    /// The state at the start of the function that has the contract.
    pub fn new(checker: &'a Checker<'a, I>, contract: Contract, room: Workspace<'w>, judge: J) -> Result<Self, Fault> {
        let fields = if contract.has(flag::INIT) { checker.certificate.fields.count() } else { 0 };
        let first_slot = I::REGISTERS + Special::End as u32 + fields;
        let mut state = State {
            checker,
            contract,
            lifter: I::default(),
            judge,
            terms: Terms::new(room.symbols, room.sums, room.conditions),
            values: Stack::new(room.values),
            locations: first_slot + (contract.stack_arguments + contract.frame) / 4,
            first_slot,
            status: Status::default(),
            joins_entered: 1,
            has_armed: false,
        };
        state.judge.spend(state.locations.saturating_add(contract.clauses))?;
        for symbol in 0..FIXED_SYMBOLS + I::REGISTERS {
            state.terms.symbols.push(match Value::symbol(symbol) {
                CONTEXT | STACK | CODE | CONSTANTS | FIRST_UNWIND => Definition::Base,
                FIRST_GUEST_STACK => Definition::Within(state.guest_stack_at_start()),
                _ => Definition::Any,
            })?;
        }
        for location in 0..state.locations {
            let is_kept = location < I::REGISTERS && (contract.clobbers >> location & 1 == 0 || location == I::LINK);
            state.values.push(if is_kept { first_value(location) } else { Value::UNKNOWN })?;
        }
        state.values[I::STACK as usize] = STACK;
        *state.special(Special::Unwind) = FIRST_UNWIND;
        *state.special(Special::Limit) = FIRST_LIMIT;
        *state.special(Special::GuestStack) = FIRST_GUEST_STACK;
        state.assume_contract()?;
        Ok(state)
    }

    pub fn locations(&self) -> &[Value] {
        &self.values[..self.locations as usize]
    }

    pub(crate) fn saved_locations(&self, saved: &Saved) -> &[Value] {
        &self.values[saved.values as usize..][..self.locations as usize]
    }

    /// The locations now and in a saved state, for a judge to look at.
    pub fn compare(&mut self, saved: &Saved) -> (&[Value], &[Value], &Terms<'w>, &mut J) {
        let count = self.locations as usize;
        (&self.values[..count], &self.values[saved.values as usize..][..count], &self.terms, &mut self.judge)
    }

    /// Counts a join, on all of whose edges fuel was last charged no earlier than `charged`.
    pub fn begin_join(&mut self, charged: u32) {
        (self.status.charged, self.status.debited) = (charged.min(self.joins_entered), None);
        self.joins_entered += 1;
    }

    /// Only a join may give a location a value other than by an instruction.
    pub fn set_at_join(&mut self, location: u32, value: Value) {
        self.values[location as usize] = value;
    }

    pub(crate) fn special(&mut self, special: Special) -> &mut Value {
        &mut self.values[(I::REGISTERS + special as u32) as usize]
    }

    /// Gives the value a symbol if it has none.
    pub(crate) fn read(&mut self, location: u32) -> Value {
        if self.values[location as usize] == Value::UNKNOWN {
            self.values[location as usize] = self.terms.fresh(Definition::Any);
        }
        self.values[location as usize]
    }

    pub(crate) fn read_special(&mut self, special: Special) -> Value {
        self.read(I::REGISTERS + special as u32)
    }

    pub(crate) fn require(&mut self, value: Value, range: Range, reason: Reason) -> Result<(), Fault> {
        self.require_form(&self.terms.form(value), range, reason)
    }

    pub(crate) fn require_form(&mut self, form: &Form, range: Range, reason: Reason) -> Result<(), Fault> {
        if self.status.is_dead { Ok(()) } else { self.judge.require(&self.terms, form, range, reason) }
    }

    /// Requires that `a - b` is in the range.
    pub(crate) fn require_distance(&mut self, a: Value, b: Value, range: Range, reason: Reason) -> Result<(), Fault> {
        let distance = self.terms.form(a).minus(&self.terms.form(b)).ok_or(Fault::Unproved(reason))?;
        self.require_form(&distance, range, reason)
    }

    pub fn save(&mut self) -> Result<Saved, Fault> {
        self.judge.spend(self.locations)?;
        let Terms { symbols, sums, conditions, .. } = &self.terms;
        let (symbols, sums, conditions) = (symbols.count(), sums.count(), conditions.count());
        let values = self.values.push_prefix(self.locations as usize)?;
        Ok(Saved { values, symbols, sums, conditions, status: self.status })
    }

    /// Goes back to the state, and drops those that were saved after it. It stays saved unless this is its `last` use.
    pub fn restore(&mut self, saved: &Saved, last: bool) {
        self.restore_locations(saved, last);
        self.terms.symbols.truncate(saved.symbols);
        self.terms.sums.truncate(saved.sums);
        self.terms.conditions.truncate(saved.conditions);
    }

    /// Makes a location in one saved state what it is in another.
    pub(crate) fn strike(&mut self, copy: &Saved, original: &Saved, location: u32) {
        self.values[(copy.values + location) as usize] = self.values[(original.values + location) as usize];
    }

    pub(crate) fn restore_locations(&mut self, saved: &Saved, last: bool) {
        let (start, end) = (saved.values, saved.values + self.locations);
        self.values.copy_within(start as usize..end as usize, 0);
        self.values.truncate(if last { start } else { end });
        self.status = saved.status;
    }

    /// How far the stack pointer is below its first value.
    pub(crate) fn depth(&self) -> Result<u32, Fault> {
        STACK.distance_from(self.values[I::STACK as usize]).filter(|&it| it <= self.contract.frame).ok_or(Fault::Frame)
    }

    pub(crate) fn use_stack(&mut self, depth: u32, callee: Option<Contract>) -> Result<(), Fault> {
        let checked_at = self.special(Special::CheckedAt).as_constant();
        self.judge.use_stack(StackUse { depth, checked_at, callee })
    }

    pub fn step(&mut self, pc: Pc) -> Result<Step, Fault> {
        self.execute(pc).or_else(|fault| self.excuse(fault).map(Step::To))
    }

    /// A path that cannot be taken just ends where it would be refused.
    fn excuse(&self, fault: Fault) -> Result<Option<Pc>, Fault> {
        ensure(self.status.is_dead && !self.terms.is_full && fault != Fault::Workspace, fault).map(|()| None)
    }

    fn execute(&mut self, pc: Pc) -> Result<Step, Fault> {
        self.has_armed = false;
        let flow = self.lift(pc)?;
        if core::mem::take(&mut self.has_armed) {
            self.rehearse_trap()?;
        }
        let step = match flow {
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
        ensure(!self.terms.is_full, Fault::Workspace).map(|()| step)
    }

    pub(crate) fn lift(&mut self, pc: Pc) -> Result<Flow<Value>, Fault> {
        let (mut lifter, image) = (core::mem::take(&mut self.lifter), self.checker.image);
        let flow = lifter.step(&image, pc, self);
        self.lifter = lifter;
        ensure(!self.terms.is_full, Fault::Workspace).and(flow)
    }

    /// Requires that the index of a jump table is below `entries`.
    pub fn bound_table(&mut self, index: Value, entries: u32) -> Result<(), Fault> {
        self.require(index, Range::between(0, entries.checked_sub(1).ok_or(Fault::Malformed)?), Reason::Index)
    }

    pub fn table_edge(&self, table: u32, bytes: u32, index: u32) -> Result<Edge, Fault> {
        let offset = index.checked_mul(bytes).and_then(|offset| offset.checked_add(table));
        let entry = offset.and_then(|offset| self.checker.image.number(offset, bytes)).ok_or(Fault::WildJump)?;
        Ok(Edge { condition: None, from: table, target: Target::Jump(I::table_target(table, entry)) })
    }

    /// Takes the edge, and returns where the path goes on.
    pub fn follow(&mut self, edge: Edge) -> Result<Option<Pc>, Fault> {
        if let Some(condition) = edge.condition {
            self.terms.conditions.push(condition)?;
            self.status.is_dead |= condition.is_false();
            self.note_stack_check(condition);
            let is_positive = |fuel| Condition { relation: Relation::Below, left: fuel, right: Value::constant(SIGN) };
            if self.status.debited.map(is_positive) == Some(condition) {
                self.status.charged = self.joins_entered;
            }
        }
        let next = self.transfer(edge.from, edge.target).or_else(|fault| self.excuse(fault))?;
        ensure(!self.terms.is_full, Fault::Workspace).map(|()| next)
    }

    /// What holds if the test does. A signed ordering is an unsigned one of the values with their top bits flipped.
    fn condition(&mut self, test: Test<Value>) -> Option<Condition> {
        let zero = Value::constant(0);
        let (comparison, left, right) = match (test, self.status.flags) {
            (Test::IsZero(value), _) => (Comparison::Equal, value, zero),
            (Test::Flags(it @ (Comparison::Equal | Comparison::Negative)), Flags::Result(value)) => (it, value, zero),
            (Test::Flags(comparison), Flags::Compared(left, right)) => (comparison, left, right),
            (Test::Flags(_), _) => return None,
        };
        let (relation, left, right) = match comparison {
            Comparison::Equal => (Relation::Equal, left, right),
            Comparison::Negative => (Relation::AtMost, zero.plus(SIGN), self.terms.sum(left, right, u32::MAX)),
            Comparison::Below => (Relation::Below, left, right),
            Comparison::BelowOrEqual => (Relation::AtMost, left, right),
            Comparison::Less => (Relation::Below, left.plus(SIGN), right.plus(SIGN)),
            Comparison::LessOrEqual => (Relation::AtMost, left.plus(SIGN), right.plus(SIGN)),
            Comparison::Overflow => return None,
        };
        Some(Condition { relation, left, right })
    }

    pub(crate) fn set_fuel(&mut self, location: u32, value: Value) {
        let taken = self.values[location as usize].distance_from(value);
        self.status.debited = (taken == Some(1)).then_some(value);
        self.values[location as usize] = value;
    }

    /// The range of the guest's stack pointer at any time.
    pub(crate) fn guest_stack_range(&self) -> Range {
        self.checker.guest_stack.as_ref().map_or(Range::ANY, Field::range)
    }
}

pub(crate) const SIGN: u32 = 1 << 31;

impl<I: Isa, J: Judge> Machine for State<'_, '_, I, J> {
    type Value = Value;

    fn get(&mut self, register: u32) -> Value {
        self.read(register)
    }

    fn set(&mut self, register: u32, value: Value) -> Result<(), Fault> {
        ensure(self.checker.certificate.policy.unchanged >> register & 1 == 0, Fault::Register(register))?;
        match register {
            _ if register == I::STACK => return self.move_stack_pointer(value),
            _ if register == I::FUEL => self.set_fuel(register, value),
            _ => self.values[register as usize] = value,
        }
        Ok(())
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        ensure(register != I::STACK, Fault::Frame)?;
        self.set(register, Value::UNKNOWN)
    }

    fn set_flags(&mut self, flags: Flags<Value>) {
        self.status.flags = flags;
    }

    fn constant(&mut self, bits: u32) -> Value {
        Value::constant(bits)
    }

    fn code_address(&mut self, offset: u32) -> Value {
        CODE.plus(offset)
    }

    fn any(&mut self, range: Range) -> Value {
        self.terms.fresh(Definition::Within(range))
    }

    fn sum(&mut self, a: Value, b: Value, factor: u32) -> Value {
        self.terms.sum(a, b, factor)
    }

    fn apply(&mut self, operation: Operation, a: Value, b: Value) -> Value {
        self.terms.apply(operation, a, b)
    }

    fn literal(&mut self, offset: u32) -> Result<Value, Fault> {
        self.load_literal(offset)
    }

    fn load(&mut self, address: Value, bytes: u32) -> Result<Value, Fault> {
        self.load_from(address, bytes)
    }

    fn store(&mut self, address: Value, bytes: u32, value: Value) -> Result<(), Fault> {
        self.store_to(address, bytes, value)
    }
}
