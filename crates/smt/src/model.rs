//! A model: values for the unknowns, and the evaluation of terms under them.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use crate::term::{Kind, Term, ones};

/// An unknown that has not been given a value gets one when it is first needed, and keeps it.
#[derive(Clone, Default)]
pub struct Model {
    /// The values requested for variables and lookups. If two lookups have the same key, the first to be evaluated
    /// decides both.
    requested: FxHashMap<Term, u128>,
    tables: BTreeMap<(Rc<str>, u128), u128>,
    values: FxHashMap<Term, u128>,
    /// Draws values for the other unknowns. If it is absent they are 0.
    rng: Option<Rng>,
}

impl Model {
    pub fn new(requested: impl IntoIterator<Item = (Term, u128)>) -> Model {
        Model { requested: requested.into_iter().collect(), ..Model::default() }
    }

    /// Gives the unknowns values that are often small or at an edge.
    pub fn random(seed: u64) -> Model {
        Model { rng: Some(Rng::with_seed(seed)), ..Model::default() }
    }

    pub fn value(&mut self, term: Term) -> u128 {
        for term in term.cone_within(|term| !self.values.contains_key(&term)) {
            let node = term.node();
            let args: Vec<u128> = node.args.iter().map(|arg| self.values[arg]).collect();
            let value = node.compute(&args).unwrap_or_else(|| {
                let drawn = self.rng.as_mut().map_or(0, |rng| draw(rng, node.width));
                let value = self.requested.get(&term).map_or(drawn, |&value| value) & ones(node.width);
                match &node.kind {
                    Kind::Lookup(name) => *self.tables.entry((name.clone(), args[0])).or_insert(value),
                    _ => value,
                }
            });
            self.values.insert(term, value);
        }
        self.values[&term]
    }

    pub fn holds(&mut self, condition: Term) -> bool {
        self.value(condition) == 1
    }

    /// The keys at which a function has been evaluated, in order, with its values.
    pub fn table(&self, name: &str) -> Vec<(u128, u128)> {
        let entries = self.tables.range((name.into(), 0)..=(name.into(), u128::MAX));
        entries.map(|(&(_, key), &value)| (key, value)).collect()
    }
}

fn draw(rng: &mut Rng, width: u32) -> u128 {
    let bit = 1u128 << rng.u32(..width);
    match rng.u32(..8) {
        0 => rng.u128(..4),
        1 | 2 => rng.u128(..) & (bit - 1),
        3 => bit.wrapping_add_signed(rng.i128(-1..=1)),
        4 => !(rng.u128(..) & (bit - 1)),
        _ => rng.u128(..),
    }
}
