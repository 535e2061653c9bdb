//! Fuel. Charges and refills are run like any other code, whatever fuel is left, so they are shown to disturb nothing.
//! Only the calls that really run out are left out of a proof. How much a call takes is not checked.

use planish_smt::Term;

use super::{State, ThumbExecutor};
use crate::world::word;

const OUT_OF_FUEL: u32 = 13;

/// More fuel than the refills on any executed path can take from the reserve.
const PLENTY: u64 = 1 << 26;

impl ThumbExecutor<'_> {
    /// Makes the reserve a fresh unknown, since code that is not followed may have set it to anything.
    pub(super) fn find_fuel(&mut self, state: &mut State) {
        let Some(fuel) = self.subject.object.record.layout.fuel else { return };
        let words = [self.unknown(), self.unknown()];
        state.fields.extend([fuel, fuel + 4].into_iter().zip(words));
        self.reserves.push(Term::join(&words));
    }

    /// Excludes from the proof the inputs on which the trap in r0 is out-of-fuel and the fuel really is spent.
    pub(super) fn assume_fuel_lasts(&mut self, state: &State) {
        let Some(fuel) = self.subject.object.record.layout.fuel else { return };
        let is_spent = Term::all([fuel, fuel + 4].map(|field| state.fields[&field].is_zero()));
        let was_low = Term::any(self.reserves.iter().map(|reserve| reserve.below(reserve.like(PLENTY))));
        let runs_out = state.cpu.registers[0].equals(word(OUT_OF_FUEL)) & is_spent & was_low;
        self.outcome.given.push(!(state.path.condition() & runs_out));
    }
}
