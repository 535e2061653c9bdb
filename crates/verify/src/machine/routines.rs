//! Calls of the compiler's own routines that have loops. They are taken to be right, and a verdict names them.

use planish_smt::Term;

use super::{State, ThumbExecutor};
use crate::subject::is_convention;
use crate::wasm::Signature;
use crate::world::divide;

/// What a routine is taken to do.
#[derive(Clone, Copy)]
pub enum Routine {
    Divide { signed: bool, remainder: bool },
    Copy,
    Fill,
}

impl Routine {
    pub fn named(name: &str) -> Option<Routine> {
        Some(match name {
            "i64_div_u" | "i64_div_s" | "i64_rem_u" | "i64_rem_s" => {
                Routine::Divide { signed: name.ends_with('s'), remainder: name.contains("rem") }
            }
            "copy" | "copy_tiny" => Routine::Copy,
            "fill" | "fill_tiny" => Routine::Fill,
            _ => return None,
        })
    }

    fn signature(self) -> Signature {
        match self {
            Routine::Divide { .. } => Signature { params: vec![64; 2], results: vec![64] },
            Routine::Copy | Routine::Fill => Signature { params: vec![32; 3], results: vec![] },
        }
    }
}

impl ThumbExecutor<'_> {
    pub(super) fn call_routine(&mut self, mut state: State, place: u32, name: &str, routine: Routine) {
        let callee = &self.subject.object.record.routines[name];
        if !is_convention(callee, &routine.signature()) || callee.params.iter().any(Vec::is_empty) {
            return self.gap(&state.path, format!("calls the routine {name}, whose convention is not as expected"));
        }
        self.outcome.routines.insert(format!("planish.{name}"));
        let args = self.read(&mut state, &callee.params);
        let back = self.clobber_for(&mut state, callee);
        let done = match routine {
            Routine::Divide { signed, remainder } => {
                self.fault_unless(&state.path, !args[1].is_zero(), format!("passes a divisor of 0 to {name}"));
                self.write(&mut state, &callee.results, &[divide(signed, remainder, args[0], args[1])]);
                Some(())
            }
            Routine::Fill => self.access(&mut state).range(args[0], args[2], true).map(|(space, to)| {
                self.outcome.trace.fill(&mut state.store, space, to, args[1].slice(0, 8), args[2]);
            }),
            Routine::Copy => self.copy(&mut state, args[0], args[1], args[2]),
        };
        if done.is_some() {
            self.jump(state, place, back, false);
        }
    }

    /// Models the copy routine. If it cannot, it records a gap and returns `None`.
    fn copy(&mut self, state: &mut State, to: Term, from: Term, count: Term) -> Option<()> {
        let (to, constants) = (self.access(state).range(to, count, true)?, self.bases.constants);
        if from.has_addend(constants) {
            let (contents, from) = self.access(state).constants(from - constants, count)?;
            self.outcome.trace.copy_segment(&mut state.store, to.0, to.1, contents, from, count);
            return Some(());
        }
        let from = self.access(state).range(from, count, false)?;
        self.outcome.trace.copy(&mut state.store, to, from, count).map_err(|gap| self.gap(&state.path, gap)).ok()
    }
}
