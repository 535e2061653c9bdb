//! Structured control flow. Only code that can be reached gets blocks.

use planish_ir::{Args, Block, Edge, Exit, Terminator, Trap, Type};
use rustc_hash::FxHashMap;
use wasmparser::{BlockType, BrTable, Operator};

use super::Translator;
use crate::decode::value_type;
use crate::emit::CallKind;
use crate::plan::unwinding::Callee;
use crate::{Error, limits};

/// The types that a block takes and gives.
type Arity = (Vec<Type>, Vec<Type>);

/// A block, loop or `if` that is open.
pub struct Frame {
    /// The types that a branch to it carries.
    label_types: Vec<Type>,
    /// Where such a branch goes. The block after a construct is made by the first branch to it.
    label: Option<Block>,
    is_loop: bool,
    /// The height of the operand stack beneath its parameters.
    pub height: usize,
    /// For an `if` before its `else`: the block whose false edge is still missing, and the `if`'s parameters.
    pending_else: Option<(Block, Args)>,
}

impl Frame {
    pub fn body(results: Vec<Type>) -> Frame {
        Frame { label_types: results, label: None, is_loop: false, height: 0, pending_else: None }
    }
}

impl Translator<'_> {
    pub(super) fn block_type(&self, ty: BlockType, offset: u64) -> Result<Arity, Error> {
        let (module, config) = (self.emit.plan.module, self.emit.plan.config);
        Ok(match ty {
            BlockType::Empty => (vec![], vec![]),
            BlockType::Type(ty) => (vec![], vec![config.lower(value_type(ty, offset)?)]),
            BlockType::FuncType(index) => {
                let signature = config.signature(module.ty(module.type_ids[index as usize]));
                (signature.params, signature.results)
            }
        })
    }

    /// Follows the nesting of code that cannot be reached.
    pub(super) fn skip(&mut self, operator: &Operator, depth: u32) {
        match operator {
            Operator::Block { .. }
            | Operator::Loop { .. }
            | Operator::If { .. }
            | Operator::Try { .. }
            | Operator::TryTable { .. } => self.unreachable = Some(depth + 1),
            Operator::Else if depth == 0 => self.open_else(),
            Operator::End if depth == 0 => self.close(),
            _ if depth == 0 => _ = self.end_try_part(operator),
            Operator::End | Operator::Delegate { .. } => self.unreachable = Some(depth - 1),
            _ => {}
        }
    }

    pub(super) fn innermost(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("valid code lies in a frame")
    }

    /// The edge of a branch to the frame at this depth. It carries the top of the operand stack.
    pub(super) fn edge(&mut self, depth: u32) -> Edge {
        let position = self.frames.len() - 1 - depth as usize;
        let frame = &mut self.frames[position];
        let label = *frame.label.get_or_insert_with(|| self.emit.function.add_block(&frame.label_types));
        self.edge_args += frame.label_types.len();
        Edge::new(label, &self.stack[self.stack.len() - frame.label_types.len()..])
    }

    pub(super) fn leave(&mut self, terminator: Terminator) {
        self.emit.end(terminator);
        self.unreachable = Some(0);
    }

    /// Continues in a block that the current one may not dominate, and pushes its parameters on the operand stack.
    pub(super) fn enter(&mut self, block: Block, height: usize) {
        self.stack.truncate(height);
        self.stack.extend(&self.emit.function.blocks[block].params);
        self.emit.block = block;
        self.unreachable = None;
        self.locals.next_epoch();
    }

    pub(super) fn open_block(&mut self, (params, results): Arity) {
        let height = self.stack.len() - params.len();
        self.frames.push(Frame { height, ..Frame::body(results) });
    }

    pub(super) fn open_loop(&mut self, (params, _): Arity) {
        let height = self.stack.len() - params.len();
        self.frames.push(Frame { label_types: params, label: None, is_loop: true, height, pending_else: None });
        let edge = self.edge(0);
        let header = edge.to;
        self.emit.end(Terminator::jump(edge));
        self.enter(header, height);
        self.emit.charge();
    }

    pub(super) fn open_if(&mut self, arity: Arity) {
        let condition = self.pop();
        let pending_else = (self.emit.block, self.stack[self.stack.len() - arity.0.len()..].into());
        self.open_block(arity);
        self.innermost().pending_else = Some(pending_else);
        let then = self.emit.function.add_block(&[]);
        self.emit.end(Terminator::new(Exit::Branch, &[condition], [Edge::new(then, &[])]));
        self.emit.block = then;
    }

    pub(super) fn open_else(&mut self) {
        if self.unreachable.is_none() {
            self.branch(0);
        }
        let frame = self.innermost();
        let (height, (test, params)) = (frame.height, frame.pending_else.take().expect("a valid `else` has an `if`"));
        let otherwise = self.emit.function.add_block(&[]);
        self.emit.function.blocks[test].term.edges.push(Edge::new(otherwise, &[]));
        self.enter(otherwise, height);
        self.stack.extend(params);
    }

    pub(super) fn close(&mut self) {
        self.close_try();
        let frame = self.innermost();
        let joins = !frame.is_loop && (frame.label.is_some() || frame.pending_else.is_some());
        if joins {
            let (height, pending_else) = (frame.height, frame.pending_else.take());
            if self.unreachable.is_none() {
                self.branch(0);
            }
            // With no `else`, the parameters are the results.
            if let Some((test, params)) = pending_else {
                self.stack.truncate(height);
                self.stack.extend(params);
                let edge = self.edge(0);
                self.emit.function.blocks[test].term.edges.push(edge);
            }
            let join = self.innermost().label.expect("an edge has made the block");
            self.enter(join, height);
        }
        if self.frames.len() == 1 && self.unreachable.is_none() {
            self.return_results();
        }
        self.frames.pop();
    }

    pub(super) fn branch(&mut self, depth: u32) {
        let edge = self.edge(depth);
        self.leave(Terminator::jump(edge));
    }

    pub(super) fn branch_if(&mut self, depth: u32) {
        let condition = self.pop();
        let edge = self.edge(depth);
        self.emit.leave_if(condition, edge);
    }

    /// Makes one edge for each distinct target.
    pub(super) fn branch_table(&mut self, targets: &BrTable) -> Result<(), Error> {
        let index = self.pop();
        let mut edges = vec![self.edge(targets.default())];
        let mut edge_of_depth = FxHashMap::from_iter([(targets.default(), 0)]);
        let mut table = Vec::new();
        for depth in targets.targets() {
            table.push(*edge_of_depth.entry(depth?).or_insert_with_key(|&depth| {
                edges.push(self.edge(depth));
                edges.len() as u32 - 1
            }));
        }
        self.leave(match edges.len() {
            1 => Terminator::new(Exit::Jump, &[], edges),
            _ => Terminator::new(Exit::Switch(table), &[index], edges),
        });
        Ok(())
    }

    pub(super) fn return_results(&mut self) {
        let results = self.pop_many(self.frames[0].label_types.len());
        self.leave(Terminator::new(Exit::Return, &results, []));
    }

    pub(super) fn call(&mut self, kind: CallKind, function: u32) {
        let (module, callee) = (self.emit.plan.module, Callee::Function(function));
        let args = self.pop_many(module.function_type(function).params.len());
        if let Some(global) = module.linked_import(function) {
            let ty = module.functions[function as usize];
            let results = self.emit.call_linked(kind, ty, global, &args);
            return self.resume(kind, Callee::OfType(ty), &args, results);
        }
        let results = self.emit.withholding_offer(kind, callee, |emit| emit.call_function(kind, function, &args));
        self.resume(kind, callee, &args, results);
    }

    pub(super) fn call_indirect(&mut self, kind: CallKind, table: u32, type_index: u32) {
        let module = self.emit.plan.module;
        let (ty, index) = (module.type_ids[type_index as usize], self.pop());
        let args = self.pop_many(module.ty(ty).params.len());
        let results = self
            .emit
            .withholding_offer(kind, Callee::OfType(ty), |emit| emit.call_indirect(kind, table, ty, index, &args));
        self.resume(kind, Callee::OfType(ty), &args, results);
    }

    pub(super) fn resume(&mut self, kind: CallKind, callee: Callee, args: &Args, mut results: Args) {
        self.call_operands += (args.len() + results.len()).saturating_sub(limits::FREE_CALL_OPERANDS);
        match kind {
            CallKind::Plain => {
                self.check_status(callee, &mut results);
                self.stack.extend(results);
            }
            CallKind::Tail => self.unreachable = Some(0),
        }
    }

    pub(super) fn trap(&mut self) {
        self.leave(Terminator::trap(Trap::Unreachable));
    }
}
