//! An instruction together with its origin.

use std::borrow::Borrow;
use std::fmt::{self, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use planish_ir::Origin;

/// Equality and hashing ignore the origin, so origins never change the generated code.
#[derive(Clone, Debug)]
pub struct At<I> {
    pub inst: I,
    pub origin: Origin,
}

impl<I> At<I> {
    pub fn new(inst: impl Into<I>, origin: Origin) -> At<I> {
        At { inst: inst.into(), origin }
    }

    /// Gives each of `insts` the same origin.
    pub fn all(insts: impl IntoIterator<Item = impl Into<I>>, origin: Origin) -> impl Iterator<Item = At<I>> {
        insts.into_iter().map(move |inst| At::new(inst, origin))
    }

    /// Separates the instructions from their origins. The list of origins is empty if no instruction has an origin.
    pub fn split(insts: Vec<At<I>>) -> (Vec<I>, Vec<Origin>) {
        let has_origins = insts.iter().any(|inst| inst.origin != Origin::NONE);
        let origins = if has_origins { insts.iter().map(|inst| inst.origin).collect() } else { Vec::new() };
        (insts.into_iter().map(|at| at.inst).collect(), origins)
    }
}

impl<I> From<I> for At<I> {
    fn from(inst: I) -> At<I> {
        At { inst, origin: Origin::NONE }
    }
}

impl<I> Deref for At<I> {
    type Target = I;

    fn deref(&self) -> &I {
        &self.inst
    }
}

impl<I> DerefMut for At<I> {
    fn deref_mut(&mut self) -> &mut I {
        &mut self.inst
    }
}

impl<I> Borrow<I> for At<I> {
    fn borrow(&self) -> &I {
        &self.inst
    }
}

impl<I: PartialEq> PartialEq for At<I> {
    fn eq(&self, other: &At<I>) -> bool {
        self.inst == other.inst
    }
}

impl<I: Eq> Eq for At<I> {}

impl<I: Hash> Hash for At<I> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inst.hash(state);
    }
}

impl<I: Display> Display for At<I> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.inst.fmt(f)
    }
}
