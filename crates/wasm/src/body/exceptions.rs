//! Throwing and catching, in both forms.
//!
//! A throw sets the pending exception, and jumps to the *landing* of the innermost `try` around it, as does a call whose
//! status is set. The landing tests the tag for each handler in turn, and then jumps to the next landing outward. The last is
//! the function's own, which unwinds. A legacy `rethrow` is a `throw_ref` of an exnref that its `catch` has captured.

use std::ops::Range;

use planish_ir::{Args, Block, Edge, Function, Op, Terminator, Trap, Type, Value};
use wasmparser::{Catch, Operator};

use super::{Translator, roots, stack_resets};
use crate::decode::value_type;
use crate::emit::Emitter;
use crate::module::Code;
use crate::plan::exceptions::ExnrefHelper;
use crate::plan::unwinding::Callee;
use crate::plan::{Helper, Plan};
use crate::uses::Use;
use crate::{Error, ValueType};

/// A `try` or a `try_table` that is open.
struct Try {
    /// Its position among the frames.
    frame: usize,
    /// The position of the `Try` that gets what this one does not catch.
    outer: Option<usize>,
    /// The block that has an exception which no handler so far has matched. It is made by the first jump to it.
    landing: Option<Block>,
    /// Those of a `try_table`.
    catches: Vec<Catch>,
    /// Present once the body of a legacy `try` has ended.
    clause: Option<Clause>,
}

/// A legacy `catch` or `catch_all`.
#[derive(Clone, Copy)]
enum Clause {
    Unreached,
    /// With an empty block at its start, where the first `rethrow` puts a capture.
    Uncaptured(Block),
    Captured(Value),
}

pub struct Handlers {
    function: u32,
    tries: Vec<Try>,
    /// The function's own landing.
    exit: Option<Block>,
    /// The guest's stack pointer at the entry, if the function puts that back as it unwinds.
    stack_at_entry: Option<Value>,
    /// The stores by which handlers give the guest's stack pointer the value that it had at the throw.
    stack_resets: Vec<(Block, Value)>,
    /// The exnrefs that are not copies of others.
    exnrefs: Vec<Value>,
    /// The runs of locals that hold exnrefs, in order.
    exnref_locals: Vec<Range<u32>>,
}

impl Handlers {
    pub fn new(function: u32) -> Handlers {
        let (tries, stack_resets, exnrefs, exnref_locals) = Default::default();
        Handlers { function, tries, exit: None, stack_at_entry: None, stack_resets, exnrefs, exnref_locals }
    }

    pub fn is_exnref(&self, local: u32) -> bool {
        let next = self.exnref_locals.partition_point(|run| run.end <= local);
        self.exnref_locals.get(next).is_some_and(|run| run.contains(&local))
    }

    /// Completes a function whose locals have been resolved.
    pub fn finish(self, plan: &Plan, function: &mut Function) -> Result<(), Error> {
        let capture = plan.helpers.get(&Helper::Exnref(ExnrefHelper::Capture)).copied().map(Op::Call);
        stack_resets::remove_overwritten(function, &self.stack_resets, |call| Some(call) == capture);
        roots::pin_across_calls(&mut Emitter::new(plan, plan.config.target.word, function), &self.exnrefs)
    }

    /// The `Try` that gets what is thrown in this one, if this is the innermost.
    fn catching(&self, position: usize) -> Option<usize> {
        let open = &self.tries[position];
        if open.clause.is_none() { Some(position) } else { open.outer }
    }

    /// The `Try` that gets what is thrown directly in a frame.
    fn around(&self, frame: usize) -> Option<usize> {
        self.catching(self.tries.partition_point(|it| it.frame <= frame).checked_sub(1)?)
    }
}

impl Translator<'_> {
    /// Comes before the first operator.
    pub(super) fn start_handlers(&mut self, code: &Code) -> Result<(), Error> {
        let (plan, function) = (self.emit.plan, code.index);
        if let Some((global, _)) = self.emit.unwound_stack()
            && code.uses.contains(&Use::GlobalSet(global))
            && plan.unwinding.may_unwind(Callee::Function(function))
        {
            self.handlers.stack_at_entry = Some(self.emit.global_get(global));
        }
        let params = self.emit.function.blocks[self.emit.block].params.clone();
        let types = &plan.module.function_type(function).params;
        self.note_exnrefs(types, &params);
        let mut runs = Vec::from_iter(types.iter().map(|&ty| (1, ty)));
        for run in code.body.get_locals_reader()? {
            let (count, ty) = run?;
            runs.push((count, value_type(ty, code.body.range().start)?));
        }
        let mut end = 0;
        for (count, ty) in runs {
            self.handlers.exnref_locals.extend((ty == ValueType::ExnRef).then_some(end..end + count));
            end += count;
        }
        Ok(())
    }

    fn note_exnrefs(&mut self, types: &[ValueType], values: &[Value]) {
        let exnrefs = types.iter().zip(values).filter(|&(&ty, _)| ty == ValueType::ExnRef);
        self.handlers.exnrefs.extend(exnrefs.map(|(_, &value)| value));
    }

    /// Notes the top operand, which has come from a global or a table.
    pub(super) fn note_loaded(&mut self, ty: ValueType) {
        self.handlers.exnrefs.extend(self.stack.last().filter(|_| ty == ValueType::ExnRef));
    }

    /// Translates the operator if it is about exceptions, and says whether it was.
    pub(super) fn exception_operator(&mut self, operator: &Operator, offset: u64) -> Result<bool, Error> {
        match *operator {
            Operator::TryTable { ref try_table } => {
                self.open_block(self.block_type(try_table.ty, offset)?);
                self.open_try(try_table.catches.clone());
            }
            Operator::Try { blockty } => {
                self.open_block(self.block_type(blockty, offset)?);
                self.open_try(Vec::new());
            }
            Operator::Throw { tag_index } => {
                let module = self.emit.plan.module;
                let values = self.pop_many(module.ty(module.tags[tag_index as usize]).params.len());
                self.emit.set_pending(tag_index, &values);
                self.throw();
            }
            Operator::ThrowRef => {
                let exnref = self.pop();
                self.throw_ref(exnref);
            }
            Operator::Rethrow { relative_depth } => self.rethrow(relative_depth),
            _ => return Ok(self.end_try_part(operator)),
        }
        Ok(true)
    }

    /// Translates the operator if it ends a part of a legacy `try`, and says whether it did. The code before it need not
    /// be reachable.
    pub(super) fn end_try_part(&mut self, operator: &Operator) -> bool {
        match *operator {
            Operator::Catch { tag_index } => self.open_clause(Some(tag_index)),
            Operator::CatchAll => self.open_clause(None),
            Operator::Delegate { relative_depth } => {
                let outer = self.handlers.around(self.frames.len() - 2 - relative_depth as usize);
                self.innermost_try().outer = outer;
                self.close();
            }
            _ => return false,
        }
        true
    }

    fn innermost_try(&mut self) -> &mut Try {
        self.handlers.tries.last_mut().expect("valid code has its `try`")
    }

    fn open_try(&mut self, catches: Vec<Catch>) {
        let frame = self.frames.len() - 1;
        let outer = self.handlers.around(frame);
        self.handlers.tries.push(Try { frame, outer, landing: None, catches, clause: None });
    }

    /// The edge to the landing of a `Try`, or else of the function.
    fn landing(&mut self, catching: Option<usize>) -> Edge {
        let Translator { emit, handlers, .. } = self;
        if let Some(position) = catching {
            let landing = handlers.tries[position].landing.get_or_insert_with(|| emit.cold_block(&[], |_, _| {}));
            return Edge::new(*landing, &[]);
        }
        let callee = Callee::Function(handlers.function);
        // A shared block would hide which site let the exception out of the instance.
        let is_site = emit.plan.config.locates_traps && !emit.plan.unwinding.has_status(callee);
        let exit = handlers.exit.filter(|_| !is_site).unwrap_or_else(|| {
            emit.cold_block(&[], |emit, _| {
                if let Some(((global, _), top)) = emit.unwound_stack().zip(handlers.stack_at_entry) {
                    emit.global_set(global, top);
                }
                emit.unwind(callee);
            })
        });
        Edge::new(*handlers.exit.insert(exit), &[])
    }

    fn landing_here(&mut self) -> Edge {
        self.landing(self.handlers.around(self.frames.len() - 1))
    }

    /// Goes on after a call that has returned, with its results less any status.
    pub(super) fn check_status(&mut self, callee: Callee, results: &mut Args) {
        if let Some(status) = self.emit.take_status(callee, results) {
            let landing = self.landing_here();
            self.emit.leave_if(status, landing);
        }
        let module = self.emit.plan.module;
        self.note_exnrefs(&module.ty(callee.ty(module)).results, results);
    }

    fn throw(&mut self) {
        self.emit.note_thrown_stack();
        let landing = self.landing_here();
        self.leave(Terminator::jump(landing));
    }

    fn throw_ref(&mut self, exnref: Value) {
        if self.emit.plan.exnref_store().is_none() {
            return self.leave(Terminator::trap(Trap::NullException));
        }
        self.emit.call_exnref_helper(ExnrefHelper::Reload, &[exnref]);
        self.throw();
    }

    fn capture(&mut self) -> Value {
        let exnref = self.emit.call_exnref_helper(ExnrefHelper::Capture, &[])[0];
        self.handlers.exnrefs.push(exnref);
        exnref
    }

    fn rethrow(&mut self, depth: u32) {
        let frame = self.frames.len() - 1 - depth as usize;
        let position = self.handlers.tries.partition_point(|it| it.frame < frame);
        let exnref = match self.handlers.tries[position].clause {
            Some(Clause::Captured(exnref)) => exnref,
            Some(Clause::Uncaptured(start)) => {
                let resume = std::mem::replace(&mut self.emit.block, start);
                let exnref = self.capture();
                self.emit.block = resume;
                exnref
            }
            Some(Clause::Unreached) | None => unreachable!("a valid `rethrow` that is reached lies in its clause"),
        };
        self.handlers.tries[position].clause = Some(Clause::Captured(exnref));
        self.throw_ref(exnref);
    }

    /// Starts a handler in the current block, which is a landing. Gives the block for an exception with another tag.
    fn match_tag(&mut self, tag: Option<u32>) -> Option<Block> {
        let other = tag.map(|tag| {
            let (other, pending, wanted) =
                (self.emit.function.add_block(&[]), self.emit.pending_tag(), self.emit.tag(tag));
            let matches = self.emit.binary(Op::Eq, pending, wanted);
            self.emit.continue_if(matches, Edge::new(other, &[]));
            other
        });
        if let Some((global, field)) = self.emit.unwound_stack() {
            let top = self.emit.load_field(Type::I32, field);
            self.emit.global_set(global, top);
            let store = self.emit.function.blocks[self.emit.block].insts.last();
            self.handlers.stack_resets.extend(store.map(|&store| (self.emit.block, store)));
        }
        other
    }

    /// Ends the pending exception, after any capture of it, and pushes its values if the handler has a tag.
    fn take_pending(&mut self, tag: Option<u32>) {
        self.emit.clear_pending();
        let Some(tag) = tag else { return };
        let (module, values) = (self.emit.plan.module, self.emit.pending_values(tag));
        self.note_exnrefs(&module.ty(module.tags[tag as usize]).params, &values);
        self.stack.extend(values);
    }

    fn open_clause(&mut self, tag: Option<u32>) {
        if self.unreachable.is_none() {
            self.branch(0);
        }
        let Some(landing) = self.innermost_try().landing else {
            return self.innermost_try().clause = Some(Clause::Unreached);
        };
        let height = self.innermost().height;
        self.enter(landing, height);
        self.innermost_try().landing = self.match_tag(tag);
        let [start, rest] = [(); 2].map(|()| self.emit.function.add_block(&[]));
        for block in [start, rest] {
            self.emit.jump(block, &[]);
            self.emit.block = block;
        }
        self.innermost_try().clause = Some(Clause::Uncaptured(start));
        self.take_pending(tag);
    }

    /// Fills the landing of the innermost frame, if that is a `try` or a `try_table`. The current block stays as it is.
    pub(super) fn close_try(&mut self) -> Option<()> {
        let frame = self.frames.len() - 1;
        let Try { outer, landing, catches, .. } = self.handlers.tries.pop_if(|it| it.frame == frame)?;
        let (resume, mut landing, height) = (self.emit.block, landing, self.stack.len());
        for catch in catches {
            let Some(block) = landing else { break };
            let (tag, label, captures) = match catch {
                Catch::One { tag, label } => (Some(tag), label, false),
                Catch::OneRef { tag, label } => (Some(tag), label, true),
                Catch::All { label } => (None, label, false),
                Catch::AllRef { label } => (None, label, true),
            };
            self.emit.block = block;
            landing = self.match_tag(tag);
            let exnref = captures.then(|| self.capture());
            self.take_pending(tag);
            self.stack.extend(exnref);
            // The labels count from outside the `try_table`.
            let edge = self.edge(label + 1);
            self.emit.end(Terminator::jump(edge));
            self.stack.truncate(height);
            // One operator can have ten thousand handlers, each with a thousand values.
            if self.is_too_large() {
                break;
            }
        }
        if let Some(block) = landing {
            let edge = self.landing(outer);
            self.emit.block = block;
            self.emit.end(Terminator::jump(edge));
        }
        self.emit.block = resume;
        Some(())
    }
}
