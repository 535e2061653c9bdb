//! What each location holds at a join, in terms of older symbols and of as few new ones as can be.
//!
//! Where no edge comes back, all the values are known at once. At the head of a cycle, each location is first assumed
//! never to change. After each walk, those that the back edges contradict move down the list of [`Class`]es.

use planish_check::joins::Kind;
use planish_check::{Content, Definition, Extent, Form, Integer, RECORD_WORDS, Symbol, Value};
use smallvec::SmallVec;

use crate::graph::{Arrival, Graph, Join};

/// How many other locations a location is compared with.
const MAX_PARTNERS: usize = 12;
/// How many terms a location may have besides those that it is like.
const MAX_REST: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class<W> {
    /// It has one value on all edges.
    #[default]
    Invariant,
    /// Each trip round the loop adds this.
    Stride(W),
    /// It is a sum of multiples of other locations, plus something invariant. `changes` says how often that was revised.
    Like {
        parts: Parts<W>,
        changes: u32,
    },
    /// It gets a symbol of its own, added to the base that it has on the first edge if `has_base`.
    Phi {
        has_base: bool,
    },
    /// It gets a symbol of this kind.
    Typed(Kind),
    Unknown,
}

/// Locations and their factors. The second may have the factor 0.
type Parts<W> = [(u32, W); 2];

/// How a location differs from the first edge, on the first edge where it does.
#[derive(Clone, Copy)]
struct Change<W> {
    edge: usize,
    is_whole: bool,
    by: Form<W>,
}

impl<W: Integer> Change<W> {
    /// Its latest symbol and that symbol's factor, or else its constant.
    fn lead(&self) -> (Option<Symbol>, i64) {
        let lead = self.by.terms().last();
        (lead.map(|term| term.symbol), lead.map_or(self.by.constant, |term| term.factor).signed())
    }

    /// The multiple of `other` that has the same lead.
    fn multiple_of(&self, other: &Self) -> Option<W> {
        let ((symbol, amount), (other_symbol, unit)) = (self.lead(), other.lead());
        let is_alike = (self.edge, self.is_whole, symbol) == (other.edge, other.is_whole, other_symbol);
        (is_alike && amount.checked_rem(unit)? == 0).then(|| W::wrap((amount / unit) as u64))
    }
}

fn row_at<W>(rows: &[Row<W>], location: u32) -> &Row<W> {
    &rows[rows.partition_point(|row| row.location < location)]
}

pub struct Phi<W> {
    pub location: u32,
    pub extent: Extent,
    pub kind: Kind,
    /// Its contents at the join's declaration.
    pub declared: Content<W>,
}

impl<W: Integer> Phi<W> {
    pub fn base(&self) -> Form<W> {
        if let Kind::Based(base) = self.kind { Form::symbol(base) } else { Form::default() }
    }
}

#[derive(Default)]
pub struct Shape<W> {
    /// The symbol of the first of the `phis`. The others follow, and then any counter.
    pub first_symbol: Symbol,
    pub phis: Vec<Phi<W>>,
    pub has_counter: bool,
    /// The other locations that change.
    pub others: Vec<(u32, Extent, Form<W>)>,
    pub keeps_flags: bool,
    pub is_charged: bool,
    pub is_dead: bool,
}

/// One location at a join.
#[derive(Clone, Copy)]
pub struct Row<W> {
    pub location: u32,
    pub declared: Content<W>,
    pub class: Class<W>,
    pub extent: Extent,
}

impl<W: Integer> Row<W> {
    fn reduced(&self, form: Form<W>) -> Form<W> {
        if self.extent == Extent::Whole { form } else { form.map(W::shortened) }
    }
}

/// The values at a join, by location and by edge.
pub struct Values<'a, W> {
    pub graph: &'a Graph<W>,
    pub join: &'a Join<W>,
    /// The instance's symbol, and the offsets from it at which an own reference is computed.
    pub records: (Symbol, std::ops::Range<i64>),
    /// The fields that hold sizes, with what is loaded from each.
    pub sizes: &'a [(u32, Definition<W>)],
    pub relates_only_twins: bool,
    /// Whether an edge that can be taken leads into it from before.
    pub is_reached: bool,
}

impl<W: Integer> Values<'_, W> {
    /// Those that cannot be taken are left out, if there is another way in.
    fn edges(&self) -> impl Iterator<Item = &Arrival> + Clone {
        let arrivals = self.join.arrivals.iter().map(|&arrival| &self.graph.arrivals[arrival as usize]);
        arrivals.filter(|it| !it.is_dead || !self.is_reached)
    }

    pub fn on_edges(&self, row: &Row<W>) -> impl Iterator<Item = Content<W>> + Clone {
        self.edges().map(|arrival| self.graph.on_edge(arrival, row.location, row.declared))
    }

    fn forms(&self, row: &Row<W>) -> impl Iterator<Item = Form<W>> + Clone {
        self.forms_as(row, row.extent)
    }

    fn forms_as(&self, row: &Row<W>, extent: Extent) -> impl Iterator<Item = Form<W>> + Clone {
        self.on_edges(row).map(move |content| self.graph.view(content, extent))
    }

    fn first(&self, row: &Row<W>) -> Form<W> {
        self.forms(row).next().expect("a join that is entered has an edge")
    }

    fn is_old(&self, form: &Form<W>) -> bool {
        form.terms().last().is_none_or(|term| term.symbol < self.join.old_symbols)
    }

    fn base(&self, form: &Form<W>) -> Option<Symbol> {
        let is_base = |symbol, factor| factor == W::ONE && self.graph.is_base_symbol(symbol);
        form.terms().iter().find(|term| is_base(term.symbol, term.factor)).map(|term| term.symbol)
    }

    /// How much of a location its edges so far let be followed.
    pub fn extent(&self, row: &Row<W>) -> Extent {
        let (mut is_narrow, mut was_wide, mut extent) = (W::BITS > 32, false, Extent::Whole);
        for (content, &Arrival { is_retreating, .. }) in self.on_edges(row).zip(self.edges()) {
            let is_sum = content.value().as_symbol().is_some_and(|symbol| self.graph.extended(symbol).is_some());
            match content.extent() {
                // A loop that counts in 32 bits may start from the low half of anything.
                Extent::Whole if is_sum && is_retreating && was_wide => extent = extent.max(Extent::Low),
                Extent::Whole if self.is_narrow(content.value()) => {}
                Extent::Whole => (is_narrow, was_wide) = (false, was_wide || !is_retreating),
                other => extent = extent.max(other),
            }
        }
        if extent == Extent::Whole && is_narrow { Extent::Narrow } else { extent }
    }

    pub fn is_given_reference(&self, content: Content<W>) -> bool {
        let symbol = content.value().as_symbol().filter(|_| content.extent() == Extent::Whole);
        content == Value::ZERO
            || symbol.is_some_and(|it| self.graph.symbols[it as usize].definition == Definition::Reference)
    }

    /// Whether it seems to point to one of the instance's records.
    pub fn is_own_reference(&self, content: Content<W>) -> bool {
        let ((instance, offsets), form) = (&self.records, self.graph.form(content.value()));
        let is_step = |number: i64| number % i64::from(RECORD_WORDS * W::BYTES) == 0;
        content.extent() == Extent::Whole
            && offsets.contains(&form.constant.signed())
            && self.base(&form) == Some(*instance)
            && form.terms().iter().all(|it| it.symbol == *instance || is_step(it.factor.signed()))
    }

    /// Whether the content is plainly the address of one of the instance's own records.
    fn is_record(&self, content: Content<W>) -> bool {
        let ((_, offsets), form) = (&self.records, self.graph.form(content.value()));
        let (distance, stride) = (form.constant.signed() - offsets.start, i64::from(RECORD_WORDS * W::BYTES));
        self.is_own_reference(content) && form.terms().len() == 1 && distance > 0 && distance % stride == 0
    }

    /// A range of the addresses of several records would not say that each is the start of one.
    fn holds_references(&self, row: &Row<W>) -> bool {
        let are_several = || self.on_edges(row).zip(self.on_edges(row).skip(1)).any(|(a, b)| a != b);
        row.extent == Extent::Whole
            && self.on_edges(row).all(|it| self.is_given_reference(it) || self.is_own_reference(it))
            && (self.on_edges(row).any(|it| self.is_given_reference(it))
                || (self.on_edges(row).all(|it| self.is_record(it)) && are_several()))
            && self.on_edges(row).any(|it| it != Value::ZERO)
    }

    fn size_field(&self, row: &Row<W>) -> Option<u32> {
        let is_loaded = |content: Content<W>, size: &Definition<W>| {
            content.value().as_symbol().is_some_and(|symbol| self.graph.symbols[symbol as usize].definition == *size)
        };
        let mut sizes = self.sizes.iter().filter(|_| row.extent == Extent::Whole);
        sizes.find(|(_, size)| self.on_edges(row).all(|it| is_loaded(it, size))).map(|&(field, _)| field)
    }

    /// Whether each edge has made a 32-bit address of its own, and checked it. Only one symbol for all can carry that on.
    fn is_checked_apart(&self, row: &Row<W>) -> bool {
        let symbols = self.on_edges(row).filter(|it| it.value().terms != 0).map(|it| it.value().as_symbol());
        let is_checked = |symbol: Option<Symbol>| symbol.is_some_and(|it| self.graph.symbols[it as usize].is_compared);
        // The symbols of an edge end at the join even if no other edge can be taken.
        let others = usize::from(self.edges().count() > 1 || self.join.arrivals.len() == 1);
        row.extent != Extent::Whole
            && self.on_edges(row).skip(others).any(|it| it.value().as_symbol() >= Some(self.join.old_symbols))
            && symbols.clone().count() > others
            && symbols.into_iter().all(is_checked)
    }

    fn is_twin(&self, row: &Row<W>, other: &Row<W>) -> bool {
        matches!(other.class, Class::Phi { .. })
            && other.extent != Extent::Unknown
            && self.forms(row).eq(self.forms_as(other, row.extent))
    }

    pub fn is_narrow(&self, value: Value<W>) -> bool {
        value.as_constant().is_some_and(|bits| bits.small().is_some())
            || value.as_symbol().is_some_and(|symbol| self.graph.symbols[symbol as usize].is_narrow)
    }

    fn phi(&self, row: &Row<W>) -> Class<W> {
        let base = self.base(&self.first(row)).filter(|_| row.extent == Extent::Whole);
        Class::Phi { has_base: base.is_some() && self.forms(row).all(|form| self.base(&form) == base) }
    }

    /// On each edge, the row less its parts.
    fn rests<'r>(
        &self,
        rows: &'r [Row<W>],
        row: &'r Row<W>,
        parts: Parts<W>,
    ) -> impl Iterator<Item = Option<Form<W>>> + Clone {
        let [a, b] = parts.map(|(location, _)| self.forms_as(row_at(rows, location), row.extent));
        let subtract = move |(own, (a, b)): (Form<W>, (Form<W>, Form<W>))| {
            Some(row.reduced(own.plus(&a, parts[0].1.negated())?.plus(&b, parts[1].1.negated())?))
        };
        self.forms(row).zip(a.zip(b)).map(subtract)
    }

    /// The row less its parts, if those have symbols and that is the same old form on all edges.
    fn rest(&self, rows: &[Row<W>], row: &Row<W>, parts: Parts<W>) -> Option<Form<W>> {
        let is_fit = |part: &Row<W>| matches!(part.class, Class::Phi { .. });
        parts.iter().all(|&(location, _)| is_fit(row_at(rows, location))).then_some(())?;
        let mut rests = self.rests(rows, row, parts);
        let first = rests.next()?.filter(|rest| self.is_old(rest) && rest.terms().len() <= MAX_REST)?;
        let is_twin =
            parts.map(|it| it.1) == [W::ONE, W::ZERO] && first.constant == W::ZERO && self.graph.is_base(&first);
        ((is_twin || !self.relates_only_twins) && rests.all(|rest| rest == Some(first))).then_some(first)
    }

    fn change_of(row: &Row<W>, mut forms: impl Iterator<Item = Option<Form<W>>>) -> Option<Change<W>> {
        let first = forms.next()??;
        let (edge, form) = forms.enumerate().find(|(_, form)| *form != Some(first))?;
        Some(Change { edge, is_whole: row.extent == Extent::Whole, by: row.reduced(form?.minus(&first)?) })
    }

    fn change(&self, row: &Row<W>) -> Option<Change<W>> {
        Self::change_of(row, self.forms(row).map(Some))
    }

    /// Gives each row a class that the edges bear out. `counter` is the loop's symbol in the walk that has just ended.
    pub fn classify(&self, rows: &mut [Row<W>], may_stride: bool, counter: Option<Symbol>) {
        for row in rows.iter_mut().filter(|row| row.extent == Extent::Unknown) {
            row.class = Class::Unknown;
        }
        let mut open = SmallVec::<[_; 16]>::new();
        for index in 0..rows.len() {
            let row = &rows[index];
            rows[index].class = match row.class {
                Class::Unknown | Class::Phi { has_base: false } => continue,
                _ if self.is_checked_apart(row) && !rows[..index].iter().any(|it| self.is_twin(row, it)) => {
                    Class::Phi { has_base: false }
                }
                Class::Invariant if self.stride(row, None, W::ZERO) == Some(W::ZERO) => continue,
                _ if self.holds_references(row) => Class::Typed(Kind::Reference),
                _ if let Some(field) = self.size_field(row) => Class::Typed(Kind::Size(field)),
                Class::Phi { has_base: true } | Class::Typed(_) => self.phi(row),
                Class::Like { parts, .. } if self.rest(rows, row, parts).is_some() => continue,
                Class::Stride(stride) if self.stride(row, counter, stride) == Some(stride) => continue,
                Class::Invariant if may_stride && let Some(stride) = self.stride(row, None, W::ZERO) => {
                    Class::Stride(stride)
                }
                _ => {
                    open.push((self.change(row), index));
                    continue;
                }
            };
        }
        if !open.is_empty() {
            self.relate(rows, &mut open);
        }
    }

    /// What each later edge adds to the first edge's value, after that has had `stride` times the counter added.
    fn stride(&self, row: &Row<W>, counter: Option<Symbol>, stride: W) -> Option<W> {
        let mut forms = self.forms(row);
        let first = forms.next().filter(|first| self.is_old(first))?;
        let head = first.plus(&counter.map_or(Form::default(), Form::symbol), stride)?;
        let mut steps = forms.map(|form| row.reduced(form.minus(&head)?).as_constant());
        let step = steps.next().unwrap_or(Some(stride))?;
        (first.terms().len() <= MAX_REST + 2 && steps.all(|other| other == Some(step))).then_some(step)
    }

    /// Makes each open row like others, or else gives it a symbol. Simple changes come first, as others are made of them.
    fn relate(&self, rows: &mut [Row<W>], open: &mut [(Option<Change<W>>, usize)]) {
        let is_phi = |row: &&Row<W>| matches!(row.class, Class::Phi { .. });
        // The symbol of a 32-bit location is also a whole word, which an address may be made of.
        let partner = |row: &Row<W>| {
            let whole = Row { extent: Extent::Whole, ..*row };
            let changes =
                [self.change(row), Some(whole).filter(|_| row.extent != Extent::Whole).and_then(|it| self.change(&it))];
            changes.map(|change| Some((change?, row.location))).into_iter().flatten()
        };
        let mut partners: SmallVec<[(Change<W>, u32); 8]> = rows.iter().filter(is_phi).flat_map(partner).collect();
        open.sort_by_key(|(change, _)| {
            change.map(|change| (change.is_whole, change.by.terms().len(), change.lead().1.unsigned_abs()))
        });
        for &(change, index) in &*open {
            let row = &rows[index];
            let changes = if let Class::Like { changes, .. } = row.class { changes + 1 } else { 0 };
            let multiples = |change: Change<W>| {
                let recent = partners.iter().rev().take(MAX_PARTNERS);
                recent.filter_map(move |(other, location)| Some((*location, change.multiple_of(other)?)))
            };
            let like = |first: (u32, W)| {
                // A number and a variable that happen to change by constants would only hide each other's ranges.
                let is_number = |row: &Row<W>| self.first(row).as_constant().is_some();
                let changes_by_constants = || self.forms(row).all(|it| it.terms() == self.first(row).terms());
                if change?.lead().0.is_none()
                    && changes_by_constants()
                    && is_number(row) != is_number(row_at(rows, first.0))
                {
                    return None;
                }
                // So would two that change places.
                let takes_from = |a: &Row<W>, b: &Row<W>| self.forms(a).any(|it| it == self.first(b));
                let other = row_at(rows, first.0);
                if first.1 == W::MAX && !is_number(row) && takes_from(row, other) && takes_from(other, row) {
                    return None;
                }
                let alone = [first, (first.0, W::ZERO)];
                let left = Self::change_of(row, self.rests(rows, row, alone)).filter(|left| left.lead().0.is_some());
                let mut choices =
                    [alone].into_iter().chain(left.into_iter().flat_map(multiples).map(|second| [first, second]));
                choices.find(|&parts| self.rest(rows, row, parts).is_some()).map(|parts| Class::Like { parts, changes })
            };
            let class = change
                .filter(|_| changes < 2)
                .and_then(|change| multiples(change).find_map(like))
                .unwrap_or_else(|| self.phi(row));
            if matches!(class, Class::Phi { .. }) {
                partners.extend(partner(row));
            }
            rows[index].class = class;
        }
        // A 32-bit number may be the low half of a word, as when it has been extended with its sign.
        for &(_, index) in open.iter().filter(|_| W::BITS > 32).take(MAX_PARTNERS) {
            let row = &rows[index];
            let is_part = |it: &Row<W>| matches!(it.class, Class::Like { parts, .. } if parts.iter().any(|part| part.0 == row.location));
            let is_whole = |it: &&Row<W>| it.extent == Extent::Whole && it.class == Class::Phi { has_base: false };
            if row.extent != Extent::Whole
                && matches!(row.class, Class::Phi { .. })
                && let Some(whole) = rows.iter().filter(is_whole).find(|it| self.is_twin(row, it))
                && !rows.iter().any(is_part)
            {
                rows[index].class =
                    Class::Like { parts: [(whole.location, W::ONE), (whole.location, W::ZERO)], changes: 1 };
            }
        }
    }

    /// The shape that the rows' classes give, if its symbols start at `first_symbol`. What a class needs of the first
    /// edge may not hold yet; then the location is unknown, until the next walk has a better class.
    pub fn shape(&self, rows: &[Row<W>], first_symbol: Symbol) -> Shape<W> {
        let mut shape = Shape { first_symbol, ..Shape::default() };
        let is_phi = |row: &Row<W>| match row.class {
            _ if row.extent == Extent::Unknown => false,
            Class::Phi { .. } | Class::Typed(_) => true,
            Class::Invariant => !self.is_old(&self.first(row)),
            Class::Like { parts, .. } => self.rest(rows, row, parts).is_none(),
            Class::Stride(_) | Class::Unknown => false,
        };
        let (phis, others) = rows.iter().partition::<SmallVec<[_; 16]>, _>(|row| is_phi(row));
        for &Row { location, declared, class, extent } in phis.iter().copied() {
            let has_base = extent == Extent::Whole && class != Class::Phi { has_base: false };
            let base =
                self.base(&self.first(row_at(rows, location))).filter(|&base| has_base && base < self.join.old_symbols);
            let kind = match class {
                Class::Typed(kind) if extent == Extent::Whole => kind,
                _ => base.map_or(Kind::Plain, Kind::Based),
            };
            shape.phis.push(Phi { location, extent, kind, declared });
        }
        let counter = Form::symbol(first_symbol + shape.phis.len() as Symbol);
        for row in others {
            let form = match row.class {
                _ if row.extent == Extent::Unknown => None,
                Class::Invariant => Some(self.first(row)),
                Class::Stride(stride) => {
                    shape.has_counter = true;
                    self.first(row).plus(&counter, stride)
                }
                Class::Like { parts, .. } => {
                    parts.into_iter().fold(self.rest(rows, row, parts), |sum, (location, factor)| {
                        let position = shape.phis.partition_point(|phi| phi.location < location);
                        let sum = sum?.plus(&shape.phis.get(position)?.base(), factor)?;
                        sum.plus(&Form::symbol(first_symbol + position as Symbol), factor)
                    })
                }
                Class::Phi { .. } | Class::Typed(_) | Class::Unknown => None,
            };
            match form {
                Some(form) => shape.others.push((row.location, row.extent, form)),
                None if row.declared == Content::UNKNOWN => {}
                None => shape.others.push((row.location, Extent::Unknown, Form::default())),
            }
        }
        shape
    }
}
