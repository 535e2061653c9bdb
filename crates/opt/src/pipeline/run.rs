//! Takes a pass over many functions: in parallel, and up or down the call graph.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, FuncId, Function, Program, References, Stage};
use rayon::prelude::*;

use super::{first_pass, second_pass};
use crate::facts::Facts;
use crate::inline::Inliner;
use crate::{Context, Level, Machine, Summary, edit, whole};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Which {
    All,
    /// The support routines, which come last. They keep their bodies when they are inlined, for later calls.
    RoutinesFrom(FuncId),
}

impl Which {
    fn has(self, id: FuncId) -> bool {
        match self {
            Which::All => true,
            Which::RoutinesFrom(first) => id >= first,
        }
    }
}

pub struct Run<'a> {
    pub program: &'a mut Program,
    pub level: Level,
    pub machine: Machine,
    pub stack_pointer: Option<(i32, Facts)>,
    pub summaries: SecondaryMap<FuncId, Summary>,
    /// Taken after each pass on a function, while its body is still in the cache.
    pub references: References,
    pub stage: Option<Stage>,
}

pub type Bodies = SecondaryMap<FuncId, Option<Function>>;

impl Run<'_> {
    pub fn new(program: &mut Program, level: Level, machine: Machine) -> Run<'_> {
        let references = program.references();
        Run { program, level, machine, stack_pointer: None, summaries: SecondaryMap::new(), references, stage: None }
    }

    pub fn call_graph(&self) -> CallGraph {
        CallGraph::of(self.program, &self.references)
    }

    /// What follows is about this many hundredths of what is left of the compile.
    pub fn start_stage(&mut self, percent: u64) {
        self.stage = Some(self.program.progress.stage(percent, self.program.functions().count()));
    }

    /// Runs a pass on these functions in parallel. It may read the bodies of the others.
    pub fn each<T: Send>(
        &mut self,
        ids: &[FuncId],
        pass: impl Fn(FuncId, &mut Function, &Context, &Bodies) -> T + Sync,
    ) -> Vec<(FuncId, T)> {
        let Program { declarations, signatures, data, bodies, guarded, large_memory, trap_recorder, .. } =
            &mut *self.program;
        let context = Context {
            level: self.level,
            machine: self.machine,
            guarded: *guarded,
            large_memory: *large_memory,
            locates_traps: trap_recorder.is_some(),
            stack_pointer: self.stack_pointer,
            declarations,
            signatures,
            data,
            summaries: &self.summaries,
        };
        let take = |&id: &FuncId| Some((id, bodies[id].take()?, Vec::new()));
        let mut taken: Vec<_> = ids.iter().filter_map(take).collect();
        let run = |(id, function, references): &mut (FuncId, Function, Vec<_>)| {
            let result = pass(*id, function, &context, bodies);
            *references = function.references();
            self.stage.iter().for_each(Stage::step);
            (*id, result)
        };
        let results = taken.par_iter_mut().with_max_len(4).map(run).collect();
        for (id, function, references) in taken {
            (bodies[id], self.references[id]) = (Some(function), references);
        }
        results
    }

    /// Inlines, and runs the first pass.
    pub fn callees_first(&mut self, which: Which) {
        if !self.program.functions().any(|(id, _)| which.has(id)) {
            return;
        }
        let graph = self.call_graph();
        let mut inliner = Inliner::new(self.program, &graph, &self.references);
        for mut level in graph.levels() {
            level.retain(|&id| which.has(id));
            let results = self.each(&level, |_, function, context, bodies| {
                let moved = inliner.inline_calls(function, context, bodies);
                let summary = first_pass(function, context);
                (summary, edit::size(function), moved)
            });
            for (id, (summary, size, moved)) in results {
                moved.into_iter().filter(|_| which == Which::All).for_each(|callee| self.program.bodies[callee] = None);
                // A catching function also returns traps, and a weak one may be another altogether.
                if self.program.declarations[id].signature.convention == Convention::Private {
                    self.summaries[id] = summary;
                }
                inliner.offer(id, size);
            }
        }
    }

    /// Runs the second pass, and gives what each function has been told of its parameters.
    pub fn callers_first(&mut self) -> SecondaryMap<FuncId, Vec<Facts>> {
        let mut told = SecondaryMap::new();
        let graph = self.call_graph();
        let mut unseen_callers = whole::count_calls(self.program, &self.references);
        let mut params: SecondaryMap<FuncId, Vec<Facts>> = SecondaryMap::new();
        for level in graph.levels().into_iter().rev() {
            for &id in &level {
                if unseen_callers[id] > 0 || !whole::is_called_only_directly(self.program, &graph, id) {
                    params[id].clear();
                }
                told[id] = params[id].clone();
            }
            for &id in level.iter().filter(|&&id| self.program.bodies[id].is_some()) {
                whole::called(&self.references[id]).for_each(|callee| unseen_callers[callee] -= 1);
            }
            let results = self.each(&level, |id, function, context, _| second_pass(function, context, &params[id]));
            for (callee, args) in results.into_iter().flat_map(|(_, found)| found.calls) {
                let known = &params[callee];
                params[callee] =
                    (0..).zip(args).map(|(at, arg)| known.get(at).map_or(arg, |other: &Facts| other.or(arg))).collect();
            }
        }
        told
    }
}
