//! Runs the table's stages, processing functions in parallel, bottom-up or top-down in the call graph.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, FuncId, Function, Phase, Printer, Program, References, Scope};
use rayon::prelude::*;

use super::conditions::Situation;
use super::passes::ProgramPass;
use super::table::{Order, Stage, Step};
use super::{PassError, Settings};
use crate::alias::Writes;
use crate::alignment::Boundaries;
use crate::facts::Facts;
use crate::inline::Inliner;
use crate::legalize::Routines;
use crate::rules::Rules;
use crate::simplify::CallFacts;
use crate::{Assumptions, Census, Context, Summary, calls, edit, heat};

type Bodies = SecondaryMap<FuncId, Option<Function>>;
type ParameterFacts = SecondaryMap<FuncId, Vec<Facts>>;

/// A program on its way through the pipeline.
pub struct Run<'a> {
    pub program: &'a mut Program,
    pub settings: Settings<'a>,
    rules: Rules,
    pub routines: Routines,
    pub summaries: SecondaryMap<FuncId, Summary>,
    /// Updated after a function's steps in each walk, while its body is still in the CPU's cache.
    pub references: References,
    pub assumptions: Assumptions,
    pub low_bits: Boundaries,
    pub census: Option<Census>,
}

/// A function on its way through the steps of a walk.
pub struct Job<'a> {
    pub id: FuncId,
    pub function: &'a mut Function,
    /// The bodies of the functions outside the current batch.
    pub bodies: &'a Bodies,
    /// Present if callees come first.
    pub inliner: Option<&'a Inliner>,
    /// The facts of the parameters, if callers come first.
    pub params: &'a [Facts],
    /// What the latest simplification has learned.
    pub found: Option<CallFacts>,
    /// The callees that have been inlined at their only call.
    pub moved: Vec<FuncId>,
}

/// What the jobs of a batch share.
#[derive(Clone, Copy)]
struct Batch<'a> {
    steps: &'a [Step],
    phase: &'a Phase<'a>,
    inliner: Option<&'a Inliner>,
    params: Option<&'a ParameterFacts>,
}

impl<'a> Run<'a> {
    pub fn new(program: &'a mut Program, settings: Settings<'a>) -> Run<'a> {
        Run {
            settings,
            rules: Rules::parse(&settings.target.rules.concat()).expect("a back end's rules are well formed"),
            routines: Routines::default(),
            summaries: SecondaryMap::new(),
            references: program.references(),
            assumptions: Assumptions::default(),
            low_bits: Boundaries::default(),
            census: settings.takes_census.then(|| Census::of_checks(program.functions().map(|(_, body)| body))),
            program,
        }
    }

    pub fn call_graph(&self) -> CallGraph {
        CallGraph::of(self.program, &self.references)
    }

    pub fn stage(&mut self, stage: &Stage) -> Result<(), PassError> {
        let Settings { level, target, .. } = self.settings;
        let situation = Situation { level, target, runtime: Some(&self.program.runtime), function: None, worked: &[] };
        match *stage {
            Stage::Program(when, passes) if situation.allows(when) => {
                passes.iter().try_for_each(|&pass| self.program_pass(pass))
            }
            Stage::Walk(when, order, percent, steps)
                if situation.allows(when) && steps.iter().any(|(when, _)| situation.allows(when)) =>
            {
                self.walk(order, percent, steps)
            }
            Stage::Program(..) | Stage::Walk(..) => Ok(()),
        }
    }

    pub fn program_pass(&mut self, ProgramPass { info, run }: ProgramPass) -> Result<(), PassError> {
        let control = self.settings.control;
        if !control.is_enabled(info) {
            return Ok(());
        }
        control.phase(0, 0);
        control.timed(info.name, || run(self));
        control.print_after(info.name, None, || self.program.to_string());
        let verified = if control.verifies_each { planish_ir::verify(self.program) } else { Ok(()) };
        verified.map_err(|error| PassError { pass: info.name, error })
    }

    pub fn walk(&mut self, order: Order, percent: u64, steps: &[Step]) -> Result<(), PassError> {
        let is_walked = |id| order != Order::RoutinesOnly || self.routines.has(id);
        let ids: Vec<FuncId> = self.program.functions().map(|(id, _)| id).filter(|&id| is_walked(id)).collect();
        let batch =
            Batch { steps, phase: &self.settings.control.phase(percent, ids.len()), inliner: None, params: None };
        match order {
            _ if ids.is_empty() => Ok(()),
            Order::CalleesFirst | Order::RoutinesOnly => self.callees_first(batch, order),
            Order::CallersFirst => self.callers_first(batch),
            Order::Unordered => self.each(&ids, batch, |_, _| ()).map(drop),
        }
    }

    fn callees_first(&mut self, batch: Batch, order: Order) -> Result<(), PassError> {
        let graph = self.call_graph();
        let mut inliner = Inliner::new(self.program, &graph, &self.references);
        for mut level in graph.levels() {
            level.retain(|&id| order != Order::RoutinesOnly || self.routines.has(id));
            let results = self.each(&level, Batch { inliner: Some(&inliner), ..batch }, |job, context| {
                let writes = job.function.ops().map(|op| Writes::of(op, context)).fold(Writes::default(), Writes::or);
                let results = job.found.map_or(Vec::new(), |found| found.results);
                (Summary { writes, results }, edit::size(job.function), job.moved)
            })?;
            for (id, (summary, size, moved)) in results {
                // An inlined routine keeps its body, since legalization has yet to add calls of it.
                if order != Order::RoutinesOnly {
                    moved.into_iter().for_each(|callee| self.program.bodies[callee] = None);
                }
                // C-convention functions get no summary: one may return a trap's code, or be weak and replaced at link
                // time.
                if self.program.declarations[id].signature.convention != Convention::C {
                    self.summaries[id] = summary;
                }
                inliner.offer(id, size);
            }
        }
        if order != Order::RoutinesOnly {
            heat::cool_inlined_callees(self.program, &self.references);
        }
        // The routines that copy and fill are written for guest memory, but serve tables and fields too.
        for id in self.routines.functions() {
            if self.summaries[id].writes != Writes::default() {
                self.summaries[id].writes = Writes::ANYTHING;
            }
        }
        Ok(())
    }

    /// A function gets facts about its parameters only if all its call sites have been analysed.
    fn callers_first(&mut self, batch: Batch) -> Result<(), PassError> {
        let graph = self.call_graph();
        let mut unseen_calls = calls::count_calls(self.program, &self.references);
        let mut params = ParameterFacts::new();
        for mut level in graph.levels().into_iter().rev() {
            for &id in &level {
                if unseen_calls[id] > 0 || !calls::is_called_only_directly(self.program, &graph, id) {
                    params[id].clear();
                }
                self.assumptions.params[id] = params[id].clone();
            }
            level.retain(|&id| self.program.bodies[id].is_some());
            let callees: Vec<Vec<FuncId>> =
                level.iter().map(|&id| calls::called(&self.references[id]).collect()).collect();
            let results = self.each(&level, Batch { params: Some(&params), ..batch }, |job, _| job.found)?;
            for (found, callees) in results.into_iter().zip(callees).filter_map(|((_, found), ids)| Some((found?, ids)))
            {
                callees.into_iter().for_each(|callee| unseen_calls[callee] -= 1);
                for (callee, args) in found.calls {
                    let joined = |(at, arg)| params[callee].get(at).map_or(arg, |other: &Facts| other.or(arg));
                    params[callee] = args.into_iter().enumerate().map(joined).collect();
                }
            }
        }
        Ok(())
    }

    /// Runs the steps on these functions in parallel, and returns the result of `finish` for each.
    fn each<T: Send>(
        &mut self,
        ids: &[FuncId],
        Batch { steps, phase, inliner, params }: Batch,
        finish: impl Fn(Job, &Context) -> T + Sync,
    ) -> Result<Vec<(FuncId, T)>, PassError> {
        let Program { pointer, declarations, signatures, data, bodies, runtime, .. } = &mut *self.program;
        let Settings { level, target, control, .. } = self.settings;
        let context = Context {
            level,
            target,
            rules: &self.rules,
            runtime,
            scope: Scope { pointer: *pointer, declarations, signatures, data },
            routines: &self.routines,
            stack_pointer: self.assumptions.stack_pointer,
            summaries: &self.summaries,
            low_bits: &self.low_bits,
        };
        let printer = std::sync::LazyLock::new(|| Printer::new(context.scope));
        let take = |&id: &FuncId| Some((id, bodies[id].take()?, Vec::new()));
        let mut taken: Vec<_> = ids.iter().filter_map(take).collect();
        let run = |&mut (id, ref mut function, ref mut references): &mut (FuncId, Function, Vec<_>)| {
            let level = level.of(function);
            let context = Context { level, ..context };
            let params = params.map_or(&[][..], |params| &params[id]);
            let mut job = Job { id, function, bodies, inliner, params, found: None, moved: Vec::new() };
            let mut worked = Vec::new();
            for &(when, passes) in steps {
                let (runtime, function) = (Some(context.runtime), Some(&*job.function));
                if !(Situation { level, target, runtime, function, worked: &worked }).allows(when) {
                    continue;
                }
                for pass in passes.iter().filter(|pass| control.is_enabled(pass.info)) {
                    let name = pass.info.name;
                    worked.extend(control.timed(name, || (pass.run)(&mut job, &context)).then_some(name));
                    control.print_after(name, Some(id), || printer.function(id, job.function));
                    if control.verifies_each {
                        let verified = planish_ir::verify_function(context.scope, id, job.function);
                        verified.map_err(|error| PassError { pass: name, error })?;
                    }
                }
            }
            *references = job.function.references();
            phase.step();
            Ok((id, finish(job, &context)))
        };
        // Collect all results first, so that the reported error does not depend on scheduling.
        let results: Vec<_> = taken.par_iter_mut().with_max_len(4).map(run).collect();
        for (id, function, references) in taken {
            (bodies[id], self.references[id]) = (Some(function), references);
        }
        results.into_iter().collect()
    }
}
