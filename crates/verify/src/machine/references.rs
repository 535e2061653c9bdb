//! Calls through the record behind a reference: to the code of one of the instance's own functions, or to the boxed
//! entry of another's.

use planish_object::record::{self, Place};
use planish_smt::Term;

use super::calls::C_CLOBBERS;
use super::{State, ThumbExecutor};
use crate::instance::has_funcref;
use crate::thumb::Bus;
use crate::wasm::{NULL_ELEMENT, WRONG_SIGNATURE};
use crate::world::{RecordWord, Target, word};

/// A boxed call has one slot for each argument, and reuses the slots for the results.
const SLOT_BYTES: i64 = 8;

impl ThumbExecutor<'_> {
    /// Calls a word that was read from the record of `reference`.
    pub(super) fn call_record(&mut self, state: State, place: u32, reference: Term, entry: RecordWord) {
        let (subject, tag) = (self.subject, RecordWord::Tag.of(reference));
        let called = |ty: &u32| self.facts.types.contains(ty);
        let mut types: Vec<(u32, Term)> = subject
            .instance
            .tags
            .iter()
            .filter(|(ty, _)| called(ty))
            .map(|(&ty, &it)| (ty, tag.equals(word(it))))
            .collect();
        if let Some(&known) = types.iter().find(|&&(_, fits)| state.path.has(fits)) {
            types = vec![known];
        }
        let is_known = Term::any(types.iter().map(|&(_, fits)| fits));
        self.fault_unless(&state.path, is_known, "calls a function whose type it has not checked");
        for (ty, fits) in types {
            let mut state = state.clone();
            match (state.path.assume(fits), entry) {
                (false, _) => {}
                (true, RecordWord::Code) => self.call_own(state, place, reference, ty),
                (true, RecordWord::BoxedEntry) => {
                    let is_its_own = state.cpu.registers[0].equals(RecordWord::Instance.of(reference));
                    self.require_aligned_stack(&state);
                    self.fault_unless(&state.path, is_its_own, "calls in another instance");
                    self.call_boxed(state, place, reference, ty)
                }
                (true, RecordWord::Tag | RecordWord::Instance) => self.fault(&state.path, "jumps to what is not code"),
            }
        }
    }

    fn call_own(&mut self, mut state: State, place: u32, reference: Term, ty: u32) {
        let (subject, module) = (self.subject, &self.subject.module);
        let is_own = RecordWord::Instance.of(reference).equals(self.bases.instance);
        let is_own = Term::truth(!subject.instance.shares_references) | is_own;
        self.fault_unless(&state.path, is_own, "calls another instance's code as its own");
        let candidates = module.referenced.iter().filter(|&&function| module.functions[function as usize].ty == ty);
        let callees: Option<Vec<&record::Function>> =
            candidates.map(|function| subject.object.record.functions.get(function)).collect();
        let Some(callees) = callees else {
            return self.gap(&state.path, "calls through a table with more values than a tail call has registers");
        };
        let Some(first) = callees.first() else {
            // No record of this instance has that type.
            self.outcome.given.push(!(state.path.condition() & is_own));
            return;
        };
        let signature = module.types[ty as usize].signature.as_ref().expect("only integer functions are called");
        let passes_all = !first.params.iter().any(Vec::is_empty) && first.results.len() == signature.results.len();
        if !passes_all || callees.iter().any(|it| (&it.params, &it.results) != (&first.params, &first.results)) {
            return self.fault(&state.path, "calls through a table whose functions have no one convention");
        }
        let convention = record::Function {
            clobbers: callees.iter().fold(0, |all, callee| all | callee.clobbers),
            uses_context: callees.iter().any(|callee| callee.uses_context),
            ..(*first).clone()
        };
        let mut args = self.read(&mut state, &convention.params);
        args.push(reference);
        self.call_private(state, place, &convention, Target::Reference(ty), args);
    }

    /// The runtime's `call_foreign(reference, slots, tag, fuel)`, which is taken to keep its contract.
    pub(super) fn call_foreign(&mut self, state: State, place: u32) {
        let (subject, [reference, _, tag, fuel]) = (self.subject, [0, 1, 2, 3].map(|at| state.cpu.registers[at]));
        if fuel.as_constant() != Some(0) {
            return self.gap(&state.path, "lends its fuel to another instance, which is not modelled");
        }
        let mut types = subject.instance.tags.iter().filter(|(ty, _)| self.facts.types.contains(ty));
        let Some((&ty, _)) = types.find(|&(_, &it)| tag == word(it)) else {
            return self.gap(&state.path, "calls through a table with a type that the module does not");
        };
        if has_funcref(&subject.module.types[ty as usize].declared) {
            return self.gap(&state.path, "passes a funcref to another instance, which is not modelled");
        }
        self.outcome.routines.insert("planish.call_foreign".to_owned());
        let is_callable = !reference.is_zero() & RecordWord::Tag.of(reference).equals(tag);
        let [mut refused, mut state] = [state.clone(), state];
        if refused.path.assume(!is_callable) {
            let back = self.clobber_by_call(&mut refused, C_CLOBBERS, 0);
            refused.cpu.registers[0] = reference.is_zero().choose(word(NULL_ELEMENT), word(WRONG_SIGNATURE));
            self.jump(refused, place, back, false);
        }
        if state.path.assume(is_callable) {
            self.call_boxed(state, place, reference, ty);
        }
    }

    /// Calls a boxed entry, whose slots are in r1.
    fn call_boxed(&mut self, mut state: State, place: u32, reference: Term, ty: u32) {
        let signature = self.subject.module.types[ty as usize].signature.as_ref();
        let (signature, slots) = (signature.expect("only integer functions are called"), state.cpu.registers[1]);
        let slot = |index: usize| slots.plus(SLOT_BYTES * index as i64);
        let mut args = Vec::new();
        for (index, &width) in signature.params.iter().enumerate() {
            let part = |at: u32| self.access(&mut state).load(slot(index).plus((4 * at).into()), 4);
            args.push(Term::join(&(0..width / 32).map(part).collect::<Vec<_>>()));
        }
        args.push(reference);
        let returned =
            self.outcome.trace.call(self.subject, &state.path, &mut state.store, Target::Reference(ty), args);
        let back = self.clobber_by_call(&mut state, C_CLOBBERS, 0);
        for index in 0..signature.params.len().max(signature.results.len()) {
            let former = Term::join(&[self.unknown(), self.unknown()]);
            self.store_words(&mut state, slot(index), former);
        }
        for (index, &result) in returned.results.iter().enumerate() {
            self.store_words(&mut state, slot(index), result);
        }
        self.write(&mut state, &[vec![Place::Core(0)]], &[returned.trap]);
        self.jump(state, place, back, false)
    }
}
