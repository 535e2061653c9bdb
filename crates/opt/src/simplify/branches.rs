//! Folds branches and switches, and derives facts from taking an edge.

use planish_ir::{Edge, Exit, Op, Terminator, Type, Value};

use super::Simplifier;
use crate::facts::Facts;
use crate::rules::Rewriter;

impl Simplifier<'_> {
    pub(super) fn terminator(&mut self, term: &mut Terminator) {
        let taken = match &term.exit {
            Exit::Branch => {
                let tested = self.tested(term.args[0]);
                let (condition, inverted) = self.plain_condition(tested);
                term.args[0] = condition;
                if inverted {
                    term.edges.swap(0, 1);
                }
                let known = self.knowledge.truth(self.function, condition).map(|holds| usize::from(!holds));
                let [then, otherwise] = [0, 1].map(|index| (term.edges[index].to, &term.edges[index].args));
                known.or((then == otherwise).then_some(0))
            }
            Exit::Switch(table) => {
                let facts = self.facts(term.args[0]);
                let edge_at = |index: u64| {
                    usize::try_from(index).ok().and_then(|index| table.get(index)).map_or(0, |&edge| edge as usize)
                };
                (facts.constant().is_some() || facts.umin >= table.len() as u64).then(|| edge_at(facts.umin))
            }
            Exit::Return => {
                let results = term.args.iter().enumerate().map(|(index, &result)| {
                    self.found.results.get(index).map_or(self.facts(result), |other| other.or(self.facts(result)))
                });
                self.found.results = results.collect();
                None
            }
            Exit::TailCall => {
                self.ends_in_call = true;
                None
            }
            _ => None,
        };
        if let Some(taken) = taken {
            *term = Terminator::jump(term.edges.swap_remove(taken));
        }
    }

    /// Spells out the comparison with zero of a condition for which rules may have a simpler one.
    fn tested(&mut self, condition: Value) -> Value {
        let inner = match (self.function.op(condition), self.function.args(condition)) {
            (Op::And, &[inner, _]) => inner,
            _ => condition,
        };
        if self.function.op(inner) != Op::Sub {
            return condition;
        }
        let zero = self.function.constant(Type::I32, 0);
        self.build(Op::Ne, Type::I32, &[condition, zero])
    }

    /// Strips comparisons with zero from a condition, and says whether that has inverted it.
    pub(super) fn plain_condition(&self, mut condition: Value) -> (Value, bool) {
        let mut inverted = false;
        while let (op @ (Op::Eq | Op::Ne), &[inner, zero]) =
            (self.function.op(condition), self.function.args(condition))
            && self.function.as_constant(zero) == Some(0)
            && self.function.ty(inner) == Type::I32
        {
            (condition, inverted) = (inner, inverted != (op == Op::Eq));
        }
        (condition, inverted)
    }

    pub(super) fn assume_edge(&mut self, term: &Terminator, index: usize) {
        match &term.exit {
            Exit::Branch => self.knowledge.assume(self.function, term.args[0], index == 0),
            Exit::Switch(table) if index != 0 => {
                let facts = Facts::unsigned(Type::I32, 0, table.len() as u64 - 1);
                self.knowledge.refine(self.function, term.args[0], facts);
            }
            _ => {}
        }
    }

    /// Records the facts of a forward edge's arguments, given that the edge is taken.
    pub(super) fn pass_arguments(&mut self, term: &Terminator, index: usize) {
        let Edge { to, args, .. } = &term.edges[index];
        if args.is_empty() || self.cfg.position(*to) <= self.cfg.position(self.block) {
            return;
        }
        let mark = self.knowledge.mark();
        self.assume_edge(term, index);
        for (&arg, &param) in args.iter().zip(&self.function.blocks[*to].params) {
            let facts = self.knowledge.of(self.function, arg);
            self.incoming.entry(param).and_modify(|other| *other = other.or(facts)).or_insert(facts);
        }
        self.knowledge.undo(mark);
    }
}
