//! What a verdict says: the inputs that refute a function, or the callees on which its proof rests.

use std::collections::BTreeSet;

use planish_smt::{Model, Term};

use super::differences::{Comparison, Difference, TRAP};
use crate::Verdict;
use crate::wasm::{Discipline, trap_name};
use crate::world::{RecordWord, Store, Target, word};

impl Comparison<'_> {
    /// Why a counterexample may be spurious, if it may. A callee that is not followed is modelled as able to do more
    /// than it really does, and the compiler may have relied on its real behaviour, or inlined it.
    pub fn doubt(&self, model: &mut Model, difference: &Difference) -> Option<String> {
        let [found, wanted] = [&self.machine.trace, &self.trace].map(|trace| {
            trace.calls.iter().filter(|call| model.holds(call.reached)).map(|call| call.target).collect::<Vec<_>>()
        });
        let is_own = |&target: &Target| match target {
            Target::Function(function) => !self.subject.module.is_imported(function),
            Target::Reference(_) => !self.subject.instance.shares_references,
        };
        let may_be_balanced = self.subject.stack_pointer.is_some_and(|(_, shown)| shown < Discipline::Balanced);
        if may_be_balanced && self.subject.object.record.boundary.restored.is_some() && !wanted.iter().all(is_own) {
            return Some(
                "may depend on calls leaving the guest's stack pointer as it was, which could not be checked".into(),
            );
        }
        let first = wanted.iter().chain(&found).position(is_own)?;
        let callee = *wanted.iter().chain(&found).nth(first)?;
        // Trust the counterexample if both sides make the same calls and none was inlined. Inlining this callee would
        // have left a gap, since its body is not modelled.
        let all_return =
            self.trace.calls.iter().all(|call| model.holds(call.reached.implies(call.returned.trap.is_zero())));
        let would_show = match callee {
            Target::Function(function) => self.subject.module.functions[function as usize].body.is_err(),
            Target::Reference(_) => true,
        };
        let comes_first = difference.call.is_some_and(|number| model.value(number) <= first as u128);
        if found == wanted && all_return && would_show && self.machine.gaps.is_empty() && comes_first {
            return None;
        }
        let name = self.name(callee);
        Some(format!("depends on more of what {name} does than its arguments show, and that is not followed"))
    }

    pub fn refutation(&self, model: &mut Model, difference: &Difference) -> Verdict {
        let mut text = difference.what.clone();
        if let Some([found, wanted]) =
            difference.values.map(|values| values.map(|value| (model.value(value), value.width())))
        {
            let show =
                |(bits, width)| if difference.what == TRAP { trap_text(bits as u32) } else { number(bits, width) };
            let at = difference.address.map_or(String::new(), |address| format!(" at {}", model.value(address)));
            text = format!("{text} is {}{at}, and should be {}", show(found), show(wanted));
        }
        let (subject, first) = (self.subject, Store::new(self.subject));
        let mut named: Vec<(String, Term)> =
            (0..).zip(&self.args).map(|(index, &arg)| (format!("parameter {index}"), arg)).collect();
        named.extend(first.cells.iter().map(|(cell, &value)| (cell.name(subject), value)));
        for &(_, callee) in
            self.facts.references.iter().filter(|&&(reached, _)| model.holds(reached)).collect::<Vec<_>>()
        {
            named.push((
                format!("type tag of reference {}", number(model.value(callee), 32)),
                RecordWord::Tag.of(callee),
            ));
        }
        for (number, call) in
            self.trace.calls.iter().filter(|call| model.holds(call.reached)).enumerate().collect::<Vec<_>>()
        {
            named.push((format!("trap of call {number}"), call.returned.trap));
            named.extend(
                (0..).zip(&call.returned.results).map(|(at, &it)| (format!("result {at} of call {number}"), it)),
            );
        }
        for &array in subject.instance.arrays.keys() {
            let view = first.view(subject, array);
            let keys = model.table(&view.space.at_first(view.start).0).into_iter().map(|(key, _)| word(key as u32));
            let indices: BTreeSet<u32> =
                keys.map(|key| view.first.wrapping_add(model.value(key - view.start) as u32 / view.unit)).collect();
            for index in indices.into_iter().filter(|&index| model.holds(view.contains(word(index), word(1)))) {
                let held = self.trace.load(&first, view.space, view.key(word(index)), view.unit);
                named.push((format!("{}[{index}]", subject.module.array_name(array)), held));
            }
        }
        named.retain(|(_, term)| term.as_constant().is_none());
        let inputs = named.into_iter().map(|(name, term)| (name, number(model.value(term), term.width()))).collect();
        Verdict::Refuted { difference: text, inputs }
    }

    /// The callees that the proof assumes are right. `itself` is left out, since recursive calls are right by induction
    /// on their depth.
    pub fn unfollowed(&self, itself: u32) -> BTreeSet<String> {
        let module = &self.subject.module;
        let callees = |target: Target| match target {
            Target::Function(function) => Vec::from_iter((!module.is_imported(function)).then_some(function)),
            Target::Reference(ty) => {
                module.referenced.iter().copied().filter(|&it| module.functions[it as usize].ty == ty).collect()
            }
        };
        let own = self.trace.calls.iter().flat_map(|call| callees(call.target)).filter(|&callee| callee != itself);
        own.map(|function| module.name(function)).chain(self.machine.routines.iter().cloned()).collect()
    }
}

fn trap_text(code: u32) -> String {
    trap_name(code)
        .map_or_else(|| if code == 0 { "none".to_owned() } else { format!("code {code}") }, |name| format!("{name:?}"))
}

/// As `planish run` reads and prints it. A byte has no sign.
fn number(bits: u128, width: u32) -> String {
    if width == 32 { (bits as i32).to_string() } else { (bits as i64).to_string() }
}
