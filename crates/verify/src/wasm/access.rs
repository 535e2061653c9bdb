//! The steps that work on memories, tables and segments.

use planish_smt::Term;

use super::run::{BEYOND_TABLE, OUT_OF_BOUNDS, State, WasmExecutor, evaluate, join};
use super::{Array, Segment, Step};
use crate::instance::Cell;
use crate::world::{Fixed, Obstacle, View, word};

/// The low word of an address or a count, and the condition that its high word is zero.
pub fn narrow(value: Term) -> (Term, Term) {
    (value.slice(0, 32), if value.width() == 64 { value.slice(32, 32).is_zero() } else { Term::truth(true) })
}

/// The condition that so many bytes or elements are all in an array.
fn fits(view: &View, start: Term, count: Term) -> Term {
    let ((start, is_near), (count, is_few)) = (narrow(start), narrow(count));
    is_near & is_few & view.contains(start, count)
}

impl WasmExecutor<'_> {
    fn view(&self, state: &State, array: Array) -> View {
        state.store.view(self.subject, array)
    }

    fn check(&mut self, state: State, array: Array, holds: Term) -> Option<State> {
        self.trap_if(state, !holds, word(if let Array::Memory(_) = array { OUT_OF_BOUNDS } else { BEYOND_TABLE }))
    }

    /// Checks an access, and gives its key.
    fn reach(&mut self, state: State, array: Array, address: Term, offset: u64, bytes: u32) -> Option<(State, Term)> {
        let view = self.view(&state, array);
        let (address, is_near) = narrow(address);
        let inside = view.reaches(address, offset, bytes / array.unit());
        Some((self.check(state, array, is_near & inside)?, view.key(address.plus(offset as i64))))
    }

    /// Pops an address, and pushes the bytes there.
    pub(super) fn load(&mut self, mut state: State, array: Array, offset: u64, bytes: u32) -> Option<State> {
        let [address] = state.pop();
        let (mut state, key) = self.reach(state, array, address, offset, bytes)?;
        state.values.push(self.trace.load(&state.store, self.view(&state, array).space, key, bytes));
        Some(state)
    }

    pub(super) fn access(&mut self, step: &Step, mut state: State) -> Result<Option<State>, Obstacle> {
        Ok(match *step {
            Step::Load { array, width, bytes, signed, offset } => {
                let Some(mut state) = self.load(state, array, offset, bytes) else { return Ok(None) };
                let [value] = state.pop();
                state.values.push(if signed { value.sign_extend(width) } else { value.zero_extend(width) });
                Some(state)
            }
            Step::Store { array, bytes, offset } => {
                let ([address, value], space) = (state.pop(), self.view(&state, array).space);
                let Some((mut state, key)) = self.reach(state, array, address, offset, bytes) else { return Ok(None) };
                self.trace.store(&mut state.store, space, key, value.slice(0, 8 * bytes));
                Some(state)
            }
            Step::Fill(array) => {
                let ([to, value, count], view) = (state.pop(), self.view(&state, array));
                let Some(mut state) = self.check(state, array, fits(&view, to, count)) else { return Ok(None) };
                self.fill(&mut state, &view, narrow(to).0, value, narrow(count).0);
                Some(state)
            }
            Step::Copy { to: target, from: source } => {
                let ([to, from, count], views) = (state.pop(), [target, source].map(|it| self.view(&state, it)));
                let inside = fits(&views[0], to, count) & fits(&views[1], from, count);
                let Some(mut state) = self.check(state, target, inside) else { return Ok(None) };
                let [to, from] = [(&views[0], to), (&views[1], from)].map(|(it, at)| (it.space, it.key(narrow(at).0)));
                self.trace.copy(&mut state.store, to, from, narrow(count).0.times(target.unit().into()))?;
                Some(state)
            }
            Step::Init(array, segment) => self.init(state, array, segment),
            Step::DropSegment(segment) => {
                if self.subject.instance.cells.contains_key(&Cell::Length(segment)) {
                    state.store.set(self.subject, Cell::Length(segment), word(0));
                }
                Some(state)
            }
            Step::Size(array) => {
                state.values.push(self.size(&state, array));
                Some(state)
            }
            Step::Grow(array) => self.grow(state, array),
            _ => unreachable!("the other steps have been taken"),
        })
    }

    /// The code writes a range of a table in a loop, with a trip for each element.
    fn note_trips(&mut self, view: &View, count: Term, most: u32) {
        let bounds = [count, view.capacity].into_iter().filter_map(Term::as_constant);
        if view.unit > 1 {
            self.facts.trips = self.facts.trips.saturating_add(bounds.fold(most, |most, it| most.min(it as u32)));
        }
    }

    fn fill(&mut self, state: &mut State, view: &View, to: Term, value: Term, count: Term) {
        self.note_trips(view, count, u32::MAX);
        let (value, bytes) = (value.slice(0, 8 * view.unit), count.times(view.unit.into()));
        self.trace.fill(&mut state.store, view.space, view.key(to), value, bytes);
    }

    fn init(&mut self, mut state: State, array: Array, segment: Segment) -> Option<State> {
        let (subject, [to, from, count], view) = (self.subject, state.pop(), self.view(&state, array));
        let length = match subject.instance.cells.contains_key(&Cell::Length(segment)) {
            true => state.store.get(Cell::Length(segment)),
            false => word(subject.module.length(segment)),
        };
        let inside = count.at_most(length) & from.at_most(length - count) & fits(&view, to, count);
        let mut state = self.check(state, array, inside)?;
        let contents: Vec<Term> = match segment {
            Segment::Data(index) => {
                subject.module.data[index as usize].iter().map(|&it| Term::constant(8, it)).collect()
            }
            Segment::Elements(index) => {
                let items =
                    subject.module.elements[index as usize].iter().map(|it| evaluate(subject, &state.store, it));
                items.flat_map(|item| [0, 8, 16, 24].map(|from| item.slice(from, 8))).collect()
            }
        };
        self.note_trips(&view, count, subject.module.length(segment));
        let [from, bytes] = [from, count].map(|units| units.times(view.unit.into()));
        self.trace.copy_segment(&mut state.store, view.space, view.key(narrow(to).0), contents, from, bytes);
        Some(state)
    }

    /// In pages or elements.
    fn size(&self, state: &State, array: Array) -> Term {
        let limits = self.subject.module.limits(array);
        let size = match array {
            _ if !self.subject.instance.cells.contains_key(&Cell::Size(array)) => {
                return Term::constant(limits.width, limits.least);
            }
            Array::Memory(memory) if limits.is_imported => state.store.get(Cell::Pages(memory)),
            Array::Memory(_) => self.view(state, array).end().shr_u(word(limits.page_bits)),
            Array::Table(_) => state.store.get(Cell::Size(array)),
        };
        size.zero_extend(limits.width)
    }

    /// Growth succeeds exactly when it fits the capacity. The specification allows it to fail otherwise.
    fn grow(&mut self, mut state: State, array: Array) -> Option<State> {
        let (subject, [more], before) = (self.subject, state.pop(), self.size(&state, array));
        let value = if let Array::Table(_) = array { state.pop::<1>()[0] } else { word(0) };
        let mut refused = state.clone();
        refused.values.push(more.is_zero().choose(before, before.like(u64::MAX)));
        if !subject.instance.cells.contains_key(&Cell::Size(array)) {
            return Some(refused);
        }
        let (view, (size, _), (more, is_few)) = (self.view(&state, array), narrow(before), narrow(more));
        let page_bits = word(subject.module.limits(array).page_bits);
        let units = |pages: Term| pages.shift_left(page_bits);
        let fits = |size: Term, more: Term, most: Term| more.at_most(most) & size.at_most(most - more);
        // An imported memory states its size both in pages and in bytes, and the solver is slow to relate the two.
        let (has_room, start, end) = match array {
            Array::Memory(_) if subject.module.limits(array).is_imported => {
                let has_pages =
                    [Fixed::Maximum.of(array), word(u32::MAX).shr_u(page_bits)].map(|it| fits(size, more, it));
                (Term::all(has_pages) & fits(view.size, units(more), view.capacity), view.size, view.size + units(more))
            }
            _ => (fits(size, more, view.most), units(size), units(size + more)),
        };
        let mut result = refused.given(!(is_few & has_room));
        if let Some(mut state) = state.given(is_few & has_room) {
            self.fill(&mut state, &view, start, value, units(more));
            state.store.set(subject, Cell::Size(array), end - word(view.first));
            if let Array::Memory(memory) = array
                && subject.instance.cells.contains_key(&Cell::Pages(memory))
            {
                state.store.set(subject, Cell::Pages(memory), size + more);
            }
            state.values.push(before);
            join(&mut result, Some(state));
        }
        result
    }
}
