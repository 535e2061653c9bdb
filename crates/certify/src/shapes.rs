//! What each location holds at a join, in terms of older symbols and of as few new ones as can be.
//!
//! Where no edge comes back, all the values are known at once. At the head of a cycle, each location is first assumed
//! never to change. After each walk, those that the back edges contradict move down the list of [`Class`]es.

use planish_check::{Form, Symbol, Value};
use smallvec::SmallVec;

use crate::graph::{Graph, Join};

/// How many other locations a location is compared with.
const MAX_PARTNERS: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    /// It has one value on all edges.
    #[default]
    Invariant,
    /// Each trip round the loop adds this.
    Stride(u32),
    /// It is a sum of multiples of other locations, plus something invariant. `changes` says how often that was revised.
    Like {
        parts: Parts,
        changes: u32,
    },
    /// It gets a symbol of its own, added to the base that it has on the first edge if `has_base`.
    Phi {
        has_base: bool,
    },
    Unknown,
}

/// Locations and their factors. The second may have the factor 0.
type Parts = [(u32, u32); 2];

/// How a location differs from the first edge, on the first edge where it does.
#[derive(Clone, Copy)]
struct Change {
    edge: usize,
    by: Form,
}

impl Change {
    /// Its latest symbol and that symbol's factor, or else its constant.
    fn lead(&self) -> (Option<Symbol>, i32) {
        let lead = self.by.terms().last();
        (lead.map(|term| term.symbol), lead.map_or(self.by.constant, |term| term.factor) as i32)
    }

    /// The multiple of `other` that has the same lead.
    fn multiple_of(&self, other: &Change) -> Option<u32> {
        let ((symbol, amount), (other_symbol, unit)) = (self.lead(), other.lead());
        ((self.edge, symbol) == (other.edge, other_symbol) && amount.checked_rem(unit)? == 0)
            .then(|| (amount / unit) as u32)
    }
}

fn row_at(rows: &[Row], location: u32) -> &Row {
    &rows[rows.partition_point(|row| row.location < location)]
}

/// The classes that are not invariant, by ascending location.
pub type Classes = Vec<(u32, Class)>;

pub struct Phi {
    pub location: u32,
    pub base: Value,
    /// Its value at the join's declaration.
    pub declared: Value,
}

#[derive(Default)]
pub struct Shape {
    /// The symbol of the first of the `phis`. The others follow, and then any counter.
    pub first_symbol: Symbol,
    pub phis: Vec<Phi>,
    pub has_counter: bool,
    /// The other locations that change, and their forms if they are known.
    pub others: Vec<(u32, Option<Form>)>,
    pub keeps_flags: bool,
    pub charged: u32,
}

/// One location at a join.
pub struct Row {
    pub location: u32,
    pub declared: Value,
    pub class: Class,
}

/// The values at a join, by location and by edge.
pub struct Values<'a> {
    pub graph: &'a Graph,
    pub join: &'a Join,
}

impl Values<'_> {
    fn on_edges(&self, row: &Row) -> impl Iterator<Item = Value> + Clone {
        let arrivals = self.join.arrivals.iter().map(|&arrival| &self.graph.arrivals[arrival as usize]);
        arrivals.map(|arrival| self.graph.on_edge(arrival, row.location, row.declared))
    }

    fn forms(&self, row: &Row) -> impl Iterator<Item = Form> + Clone {
        self.on_edges(row).map(|value| self.graph.form(value))
    }

    fn first(&self, row: &Row) -> Form {
        self.forms(row).next().expect("a join that is entered has an edge")
    }

    pub fn starts_unknown(&self, row: &Row) -> bool {
        self.on_edges(row).next() == Some(Value::UNKNOWN)
    }

    fn is_old(&self, form: &Form) -> bool {
        form.terms().last().is_none_or(|term| term.symbol < self.join.old_symbols)
    }

    fn base(&self, form: &Form) -> Option<Symbol> {
        form.terms()
            .iter()
            .find(|term| term.factor == 1 && self.graph.is_base_symbol(term.symbol))
            .map(|term| term.symbol)
    }

    fn phi(&self, row: &Row) -> Class {
        let base = self.base(&self.first(row));
        Class::Phi { has_base: base.is_some() && self.forms(row).all(|form| self.base(&form) == base) }
    }

    /// On each edge, the row less its parts.
    fn rests<'r>(&self, rows: &'r [Row], row: &'r Row, parts: Parts) -> impl Iterator<Item = Option<Form>> + Clone {
        let [a, b] = parts.map(|(location, _)| self.forms(row_at(rows, location)));
        let subtract = move |(own, (a, b)): (Form, (Form, Form))| {
            own.plus(&a, parts[0].1.wrapping_neg())?.plus(&b, parts[1].1.wrapping_neg())
        };
        self.forms(row).zip(a.zip(b)).map(subtract)
    }

    /// The row less its parts, if those have symbols and that is the same old form on all edges.
    fn rest(&self, rows: &[Row], row: &Row, parts: Parts) -> Option<Form> {
        let mut rests = self.rests(rows, row, parts);
        let first = rests.next()?.filter(|rest| self.is_old(rest) && rest.terms().len() < Form::CAPACITY - 3)?;
        let have_symbols = parts.iter().all(|&(location, _)| matches!(row_at(rows, location).class, Class::Phi { .. }));
        (have_symbols && rests.all(|rest| rest == Some(first))).then_some(first)
    }

    fn change_of(mut forms: impl Iterator<Item = Option<Form>>) -> Option<Change> {
        let first = forms.next()??;
        let (edge, form) = forms.enumerate().find(|(_, form)| *form != Some(first))?;
        Some(Change { edge, by: form?.minus(&first)? })
    }

    fn change(&self, row: &Row) -> Option<Change> {
        Self::change_of(self.forms(row).map(Some))
    }

    /// Gives each row a class that the edges bear out. `counter` is the loop's symbol in the walk that has just ended.
    /// Returns whether any class changed.
    pub fn classify(&self, rows: &mut [Row], may_stride: bool, counter: Option<Symbol>) -> bool {
        let before = SmallVec::<[Class; 16]>::from_iter(rows.iter().map(|row| row.class));
        for row in rows.iter_mut() {
            if self.on_edges(row).any(|value| value == Value::UNKNOWN) {
                row.class = Class::Unknown;
            }
        }
        let mut open = SmallVec::<[_; 16]>::new();
        for index in 0..rows.len() {
            let row = &rows[index];
            rows[index].class = match row.class {
                Class::Unknown | Class::Phi { has_base: false } => continue,
                Class::Phi { has_base: true } => self.phi(row),
                Class::Like { parts, .. } if self.rest(rows, row, parts).is_some() => continue,
                Class::Stride(stride) if self.stride(row, counter, stride) == Some(stride) => continue,
                Class::Invariant if self.stride(row, None, 0) == Some(0) => continue,
                Class::Invariant if may_stride && let Some(stride) = self.stride(row, None, 0) => Class::Stride(stride),
                _ => {
                    open.push((self.change(row), index));
                    continue;
                }
            };
        }
        if !open.is_empty() {
            self.relate(rows, &mut open);
        }
        rows.iter().zip(before).any(|(row, before)| row.class != before)
    }

    /// What each later edge adds to the first edge's value, after that has had `stride` times the counter added.
    fn stride(&self, row: &Row, counter: Option<Symbol>, stride: u32) -> Option<u32> {
        let mut forms = self.forms(row);
        let first = forms.next().filter(|first| self.is_old(first))?;
        let head = first.plus(&counter.map_or(Form::constant(0), Form::symbol), stride)?;
        let mut steps = forms.map(|form| form.minus(&head)?.as_constant());
        let step = steps.next().unwrap_or(Some(stride))?;
        (first.terms().len() < Form::CAPACITY - 1 && steps.all(|other| other == Some(step))).then_some(step)
    }

    /// Makes each open row like others, or else gives it a symbol. Simple changes come first, as others are made of them.
    fn relate(&self, rows: &mut [Row], open: &mut [(Option<Change>, usize)]) {
        let is_phi = |row: &&Row| matches!(row.class, Class::Phi { .. });
        let partner = |row: &Row| Some((self.change(row)?, row.location));
        let mut partners: SmallVec<[(Change, u32); 8]> = rows.iter().filter(is_phi).filter_map(partner).collect();
        open.sort_by_key(|(change, _)| change.map(|change| (change.by.terms().len(), change.lead().1.unsigned_abs())));
        for &(change, index) in &*open {
            let row = &rows[index];
            let changes = if let Class::Like { changes, .. } = row.class { changes + 1 } else { 0 };
            let multiples = |change: Change| {
                let recent = partners.iter().rev().take(MAX_PARTNERS);
                recent.filter_map(move |(other, location)| Some((*location, change.multiple_of(other)?)))
            };
            let like = |first: (u32, u32)| {
                // A number and a variable that happen to change by constants would only hide each other's ranges.
                let is_number = |row: &Row| self.first(row).as_constant().is_some();
                if change?.lead().0.is_none() && is_number(row) != is_number(row_at(rows, first.0)) {
                    return None;
                }
                let alone = [first, (first.0, 0)];
                let left = Self::change_of(self.rests(rows, row, alone)).filter(|left| left.lead().0.is_some());
                let mut choices =
                    [alone].into_iter().chain(left.into_iter().flat_map(multiples).map(|second| [first, second]));
                choices.find(|&parts| self.rest(rows, row, parts).is_some()).map(|parts| Class::Like { parts, changes })
            };
            let class = change
                .filter(|_| changes < 2)
                .and_then(|change| multiples(change).find_map(like))
                .unwrap_or_else(|| self.phi(row));
            partners.extend(change.filter(|_| matches!(class, Class::Phi { .. })).map(|change| (change, row.location)));
            rows[index].class = class;
        }
    }

    /// The shape that the rows' classes give, if its symbols start at `first_symbol`. What a class needs of the first
    /// edge may not hold yet; then the location is unknown, until the next walk has a better class.
    pub fn shape(&self, rows: &[Row], first_symbol: Symbol) -> Shape {
        let is_known = |row: &Row| self.on_edges(row).all(|value| value != Value::UNKNOWN);
        let mut shape = Shape { first_symbol, ..Shape::default() };
        let is_phi = |row: &Row| match row.class {
            _ if !is_known(row) => false,
            Class::Phi { .. } => true,
            Class::Invariant => !self.is_old(&self.first(row)),
            Class::Like { parts, .. } => self.rest(rows, row, parts).is_none(),
            Class::Stride(_) | Class::Unknown => false,
        };
        let (phis, others): (SmallVec<[&Row; 16]>, SmallVec<[&Row; 16]>) = rows.iter().partition(|row| is_phi(row));
        for row in phis {
            let base = self.base(&self.first(row)).filter(|_| row.class != Class::Phi { has_base: false });
            let base = base.map_or(Value::constant(0), Value::symbol);
            shape.phis.push(Phi { location: row.location, base, declared: row.declared });
        }
        let counter = Form::symbol(first_symbol + shape.phis.len() as Symbol);
        for row in others {
            let form = match row.class {
                _ if !is_known(row) => None,
                Class::Invariant => Some(self.first(row)),
                Class::Stride(stride) => {
                    shape.has_counter = true;
                    self.first(row).plus(&counter, stride)
                }
                Class::Like { parts, .. } => {
                    parts.into_iter().fold(self.rest(rows, row, parts), |sum, (location, factor)| {
                        let position = shape.phis.partition_point(|phi| phi.location < location);
                        let sum = sum?.plus(&self.graph.form(shape.phis.get(position)?.base), factor)?;
                        sum.plus(&Form::symbol(first_symbol + position as Symbol), factor)
                    })
                }
                Class::Phi { .. } | Class::Unknown => None,
            };
            if form != (row.declared != Value::UNKNOWN).then(|| self.graph.form(row.declared)) {
                shape.others.push((row.location, form));
            }
        }
        shape
    }
}
