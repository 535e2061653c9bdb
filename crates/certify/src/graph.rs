//! All that one walk of a function has met. The checker forgets a path when it ends, and this remembers them all.
//!
//! Symbols and sums are numbered across the whole function here. A *scope* is the latest [`Node`] on a path, and what
//! is known there is that node and its ancestors.

use std::ops::Range as Indices;

use planish_check::proof::axiom;
use planish_check::{
    Condition, Content, Definition, Entry, Extent, Fault, Form, Integer, Interval, Judge, Metering, Operation, Reason,
    Span, StackUse, Symbol, Term, Terms, Value,
};

use crate::shapes::Shape;

pub type Scope = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Instruction,
    /// A join's symbol for one of its locations, by its position in [`Shape::phis`].
    Phi(u32, u32),
    /// How often a loop has gone round.
    Counter(u32),
}

pub struct SymbolInfo<W> {
    pub definition: Definition<W>,
    pub is_narrow: bool,
    /// Whether a condition has been on all its bits.
    pub is_compared: bool,
    pub origin: Origin,
    /// Its number in the checker.
    pub local: Symbol,
    pub scope: Scope,
}

#[derive(Clone, Copy)]
pub enum Knowledge<W> {
    Start,
    /// With its number in the checker.
    Condition(Condition<W>, u32),
    Axiom(Symbol),
    Join(u32),
}

/// Nodes are in preorder.
pub struct Node<W> {
    pub parent: Scope,
    pub knowledge: Knowledge<W>,
}

/// A point of a path: what is known there, and how many symbols and conditions the checker has.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub scope: Scope,
    pub symbols: u32,
    pub conditions: u32,
}

pub struct Goal<W> {
    pub value: Value<W>,
    /// For the end of some bytes, their start.
    pub part: Option<Value<W>>,
    pub range: Interval<W>,
    pub reason: Reason,
    /// The index of the clause, if that is the reason.
    pub clause: u32,
    pub point: Point,
    /// The instruction's offset in the code.
    pub offset: u32,
}

pub struct Arrival {
    pub point: Point,
    pub is_dead: bool,
    pub is_retreating: bool,
    pub keeps_flags: bool,
    /// The rank of a join is one more than its index here.
    pub fuel: Metering,
    /// In [`Graph::changes`], the locations that differ from the state at the join's declaration, ascending.
    pub changes: Indices<u32>,
    pub join: u32,
}

#[derive(Default)]
pub struct Join<W> {
    pub block: u32,
    pub offset: u32,
    /// The symbols before this one are those that were there at its declaration.
    pub old_symbols: Symbol,
    pub declared: Point,
    pub arrivals: Vec<u32>,
    /// Whether some edge has changed so much of the frame that only its addresses, sizes and references are noted.
    pub is_crowded: bool,
    /// Present once it has been entered, with its node.
    pub shape: Option<(Shape<W>, Scope)>,
}

/// What the checker will read, in order.
pub enum Event {
    Goals(Indices<u32>),
    /// The goals of one of the two will do.
    Either([Indices<u32>; 2]),
    Number(u32),
    /// So many instructions have run since the last of these two.
    Declare {
        steps: u32,
        offset: u32,
        joins: Indices<u32>,
    },
    Arrive {
        steps: u32,
        arrival: u32,
    },
    /// The walk goes back to where it was after so many events, perhaps to enter a join.
    Resume {
        since: u32,
        join: Option<u32>,
    },
    /// The joins from this one on are done with.
    Close(u32),
}

#[derive(Default)]
pub struct Graph<W> {
    pub symbols: Vec<SymbolInfo<W>>,
    pub sums: Vec<Form<W>>,
    pub nodes: Vec<Node<W>>,
    pub goals: Vec<Goal<W>>,
    pub joins: Vec<Join<W>>,
    pub arrivals: Vec<Arrival>,
    pub changes: Vec<(u32, Content<W>)>,
    pub events: Vec<Event>,
    pub last_steps: u32,
    pub stack_uses: Vec<StackUse>,
    /// Whether some join has forgotten most of the frame.
    pub has_forgotten: bool,
}

impl<W: Integer> Graph<W> {
    pub fn form(&self, value: Value<W>) -> Form<W> {
        value.form(|index| self.sums[index])
    }

    pub fn value(&mut self, form: Form<W>) -> Value<W> {
        match *form.terms() {
            [] => Value::constant(form.constant),
            [Term { symbol, factor }] if factor == W::ONE => Value::symbol(symbol).plus(form.constant),
            _ => {
                self.sums.push(form.without_constant());
                Value { terms: 2 * self.sums.len() as u32, offset: form.constant }
            }
        }
    }

    pub fn is_base_symbol(&self, symbol: Symbol) -> bool {
        self.symbols[symbol as usize].definition.is_base()
    }

    /// Whether the form has no symbols but those of bases.
    pub fn is_base(&self, form: &Form<W>) -> bool {
        form.terms().iter().all(|term| self.is_base_symbol(term.symbol))
    }

    /// The join that all of the form's symbols are of.
    pub fn join_of(&self, form: &Form<W>) -> Option<u32> {
        let join = |term: &Term<W>| {
            if let Origin::Phi(join, _) = self.symbols[term.symbol as usize].origin { Some(join) } else { None }
        };
        join(form.terms().first()?).filter(|&first| form.terms().last().and_then(join) == Some(first))
    }

    /// Whether the form's latest symbol is a loop's counter.
    pub fn is_counted(&self, form: &Form<W>) -> bool {
        form.terms().last().is_some_and(|it| matches!(self.symbols[it.symbol as usize].origin, Origin::Counter(_)))
    }

    pub fn is_cyclic(&self, join: u32) -> bool {
        self.joins[join as usize].arrivals.last().is_some_and(|&arrival| self.arrivals[arrival as usize].is_retreating)
    }

    pub fn is_quotient(&self, symbol: Symbol) -> bool {
        self.division(symbol).is_some()
    }

    /// The dividend and the divisor that give the symbol. A number's low bits are what a shift to the left and back leaves.
    pub fn division(&self, symbol: Symbol) -> Option<(Form<W>, W)> {
        match self.symbols[symbol as usize].definition {
            Definition::Result(Operation::And, operand, mask) if W::BITS == 32 => {
                let mask = mask.as_constant().filter(|&it| it == it.smear() && it != W::ZERO)?;
                let divisor = W::ONE.shift_left(mask.leading_zeros());
                Some((self.form(operand).times(divisor), divisor))
            }
            definition @ Definition::Result(Operation::ShiftRight | Operation::Divide, ..) => {
                axiom(definition).map(|it| (self.form(it.operand), it.factor))
            }
            _ => None,
        }
    }

    /// The operand of a symbol that extends one with zeros.
    pub fn extended(&self, symbol: Symbol) -> Option<Form<W>> {
        match self.symbols[symbol as usize].definition {
            Definition::Extended(value) => Some(self.form(value)),
            _ => None,
        }
    }

    pub fn low_half(&self, form: &Form<W>) -> Form<W> {
        form.low_half(|symbol| self.extended(symbol))
    }

    /// So much of a location's contents.
    pub fn view(&self, content: Content<W>, extent: Extent) -> Form<W> {
        let form = self.form(content.value());
        if extent == Extent::Whole { form } else { self.low_half(&form) }
    }

    pub fn changes(&self, arrival: &Arrival) -> &[(u32, Content<W>)] {
        &self.changes[arrival.changes.start as usize..arrival.changes.end as usize]
    }

    /// What a location holds on an edge, given what it held at the join's declaration.
    pub fn on_edge(&self, arrival: &Arrival, location: u32, declared: Content<W>) -> Content<W> {
        let changes = self.changes(arrival);
        changes.binary_search_by_key(&location, |&(it, _)| it).map_or(declared, |index| changes[index].1)
    }

    /// A form over a join's symbols, as it is on an edge into that join.
    pub fn before_join(&self, arrival: &Arrival, form: &Form<W>) -> Option<Form<W>> {
        let (shape, _) = self.joins[arrival.join as usize].shape.as_ref()?;
        form.substitute(|symbol| match self.symbols[symbol as usize].origin {
            Origin::Phi(join, position) if join == arrival.join => {
                let phi = &shape.phis[position as usize];
                self.form(self.on_edge(arrival, phi.location, phi.declared).value()).minus(&phi.base())
            }
            Origin::Counter(join) if join == arrival.join => {
                Some(if arrival.is_retreating { Form::symbol(symbol).offset(W::ONE) } else { Form::default() })
            }
            _ => Some(Form::symbol(symbol)),
        })
    }

    /// Empties it, and keeps its storage.
    pub fn clear(&mut self) {
        let Graph {
            symbols,
            sums,
            nodes,
            goals,
            joins,
            arrivals,
            changes,
            events,
            last_steps: _,
            stack_uses,
            has_forgotten,
        } = self;
        symbols.clear();
        sums.clear();
        nodes.clear();
        goals.clear();
        joins.clear();
        arrivals.clear();
        changes.clear();
        events.clear();
        stack_uses.clear();
        *has_forgotten = false;

        nodes.push(Node { parent: 0, knowledge: Knowledge::Start });
    }
}

/// Copies the checker's path into a graph, and takes every demand as a goal.
pub struct Recorder<'g, W> {
    pub graph: &'g mut Graph<W>,
    pub scope: Scope,
    /// The offset of the instruction that is running.
    pub offset: u32,
    /// By their numbers in the checker: the graph's symbols, and its sums or 0.
    symbols: Vec<Symbol>,
    sums: Vec<u32>,
    conditions: usize,
    clause: u32,
}

impl<'g, W: Integer> Recorder<'g, W> {
    pub fn new(graph: &'g mut Graph<W>) -> Self {
        graph.clear();
        Recorder { graph, scope: 0, offset: 0, symbols: Vec::new(), sums: Vec::new(), conditions: 0, clause: 0 }
    }

    /// Forgets what the checker has, on going back to a point in this scope.
    pub fn go_back(&mut self, terms: &Terms<W>, scope: Scope) {
        self.symbols.truncate(terms.symbols.len());
        self.sums.truncate(terms.sums.len());
        (self.conditions, self.scope) = (terms.conditions.len(), scope);
    }

    pub fn learn(&mut self, knowledge: Knowledge<W>) {
        self.graph.nodes.push(Node { parent: self.scope, knowledge });
        self.scope = self.graph.nodes.len() as Scope - 1;
    }

    /// Copies what is new.
    pub fn catch_up(&mut self, terms: &Terms<W>) -> Point {
        for local in self.symbols.len()..terms.symbols.len() {
            let mut value = |value| self.value(terms, value);
            let Entry { definition, is_narrow, .. } = terms.symbols[local];
            let definition = match definition {
                Definition::Result(operation, a, b) => Definition::Result(operation, value(a), value(b)),
                Definition::Alias(sum) => Definition::Alias(value(sum)),
                Definition::Extended(it) => Definition::Extended(value(it)),
                other => other,
            };
            let (symbol, scope) = (self.graph.symbols.len() as Symbol, self.scope);
            self.symbols.push(symbol);
            self.graph.symbols.push(SymbolInfo {
                definition,
                is_narrow,
                is_compared: false,
                origin: Origin::Instruction,
                local: local as Symbol,
                scope,
            });
            if axiom(definition).is_some() {
                self.learn(Knowledge::Axiom(symbol));
            }
        }
        for local in std::mem::replace(&mut self.conditions, terms.conditions.len())..terms.conditions.len() {
            let Condition { relation, left, right } = terms.conditions[local];
            let condition = Condition { relation, left: self.value(terms, left), right: self.value(terms, right) };
            for side in [condition.left, condition.right].into_iter().filter(|_| W::BITS > 32) {
                let form = self.graph.form(side);
                let whole = form.terms().iter().filter(|term| term.factor.shortened() != W::ZERO);
                whole.for_each(|term| self.graph.symbols[term.symbol as usize].is_compared = true);
            }
            self.learn(Knowledge::Condition(condition, local as u32));
        }
        Point { scope: self.scope, symbols: terms.symbols.count(), conditions: terms.conditions.count() }
    }

    fn form(&self, form: &Form<W>) -> Form<W> {
        form.renumbered(|symbol| self.symbols[symbol as usize])
    }

    /// The graph's value for one of the checker's, which has been caught up with.
    pub fn value(&mut self, terms: &Terms<W>, value: Value<W>) -> Value<W> {
        let index = value.terms as usize / 2;
        match value.terms {
            0 => value,
            odd if odd & 1 == 1 => Value::symbol(self.symbols[index]).plus(value.offset),
            _ => {
                self.sums.resize(self.sums.len().max(index), 0);
                if self.sums[index - 1] == 0 {
                    self.sums[index - 1] =
                        self.graph.value(self.form(&terms.form(Value { offset: W::ZERO, ..value }))).terms;
                }
                Value { terms: self.sums[index - 1], ..value }
            }
        }
    }

    pub fn content(&mut self, terms: &Terms<W>, content: Content<W>) -> Content<W> {
        Content::new(self.value(terms, content.value()), content.extent())
    }

    /// The checker's terms have been caught up with at the `point`.
    fn add_goal(&mut self, form: &Form<W>, range: Interval<W>, reason: Reason, point: Point) {
        let (value, clause) = (self.graph.value(self.form(form)), self.clause);
        self.graph.goals.push(Goal { value, part: None, range, reason, clause, point, offset: self.offset });
    }
}

impl<W: Integer> Judge<W> for Recorder<'_, W> {
    fn require(
        &mut self,
        terms: &mut Terms<W>,
        form: &Form<W>,
        range: Interval<W>,
        reason: Reason,
    ) -> Result<(), Fault> {
        let (first, point) = (self.graph.goals.len() as u32, self.catch_up(terms));
        self.add_goal(form, range, reason, point);
        self.graph.events.push(Event::Goals(first..first + 1));
        Ok(())
    }

    fn begin_clause(&mut self, index: u32) {
        self.clause = index;
    }

    fn require_one(&mut self, terms: &mut Terms<W>, spans: &[Span<W>]) -> Result<(), Fault> {
        let point = self.catch_up(terms);
        let mut add = |span: &Span<W>| {
            let first = self.graph.goals.len();
            span.goals(terms, |_, form, range| {
                self.add_goal(form, range, Reason::Access, point);
                Ok(())
            })?;
            if let [_, start, end, ..] = &mut self.graph.goals[first..] {
                end.part = Some(start.value);
            }
            Ok(first as u32..self.graph.goals.len() as u32)
        };
        let event = match spans {
            [span] => Event::Goals(add(span)?),
            _ => Event::Either([add(&spans[0])?, add(&spans[1])?]),
        };
        self.graph.events.push(event);
        Ok(())
    }

    fn choose(&mut self, count: u32, is_suitable: impl Fn(u32) -> bool) -> Result<u32, Fault> {
        let choice = (0..count).find(|&choice| is_suitable(choice)).ok_or(Fault::WildJump)?;
        self.graph.events.push(Event::Number(choice));
        Ok(choice)
    }

    fn spend(&mut self, _: u32) -> Result<(), Fault> {
        Ok(())
    }

    fn use_stack(&mut self, used: StackUse) -> Result<(), Fault> {
        let same = |other: &StackUse| {
            (other.depth, other.checked_at, other.callee) == (used.depth, used.checked_at, used.callee)
        };
        if !self.graph.stack_uses.iter().rev().take(4).any(same) {
            self.graph.stack_uses.push(used);
        }
        Ok(())
    }
}
