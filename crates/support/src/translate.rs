//! Turns a routine's control flow, locals and calls into SSA.
//!
//! The source is this crate's own, and the tests translate all of it, so only a subset is handled: blocks
//! take and give no values, and nothing follows a `br` or a `return` in its block.

use std::collections::BTreeSet;

use planish_ir::{Access, Block, Builder, Edge, FuncId, Function, Op, Space, Terminator, Type, Value};
use wasmparser::{BlockType, Operator};

use crate::Dialect;
use crate::module::{Source, WELL_FORMED, value_type};
use crate::operator::{self, pop};

const ALIGNED_WORD: Access =
    Access { space: Space::Linear, bytes: 4, signed: false, offset: 0, align: 4, is_packed: false };

/// `sources` are the module's functions, and `link` gives the function for an index among them.
pub fn translate(
    source: &Source,
    sources: &[Source],
    dialect: Option<&mut dyn Dialect>,
    link: &mut dyn FnMut(usize) -> FuncId,
) -> Function {
    let mut function = Function::new(&source.params);
    let args = function.blocks[Function::ENTRY].params.clone();
    let builder = Builder::new(&mut function, Function::ENTRY);
    let mut translator =
        Translator { builder, sources, dialect: dialect.map(|it| it as _), link, cold: BTreeSet::new() };
    for Path { block, values } in translator.body(source, args) {
        Builder::new(translator.builder.function, block).ret(&values);
    }
    translator.builder.function.make_cold(translator.cold);
    function
}

/// A block that is not terminated yet, and the locals or the results that it passes to its successor.
struct Path {
    block: Block,
    values: Vec<Value>,
}

enum Label {
    /// `skipped` is the false path of an `if`, until an `else` takes it.
    Forward { arrivals: Vec<Path>, skipped: Option<Path> },
    /// `carried` are the locals that the loop sets, which are its header's parameters.
    Loop { header: Block, carried: Vec<usize> },
}

/// The state of one function, or of one expansion of a `!` function.
struct Frame {
    /// `None` in unreachable code.
    locals: Option<Vec<Value>>,
    stack: Vec<Value>,
    labels: Vec<Label>,
}

impl Frame {
    fn locals(&mut self) -> &mut Vec<Value> {
        self.locals.as_mut().expect("a routine has no unreachable code")
    }

    fn pop_many(&mut self, count: usize) -> Vec<Value> {
        self.stack.split_off(self.stack.len() - count)
    }
}

struct Translator<'a> {
    builder: Builder<'a>,
    sources: &'a [Source<'a>],
    dialect: Option<&'a mut dyn Dialect>,
    link: &'a mut dyn FnMut(usize) -> FuncId,
    /// The blocks that are not expected to run.
    cold: BTreeSet<Block>,
}

impl Translator<'_> {
    /// Translates a function from the current block on, and gives each path that returns.
    fn body(&mut self, source: &Source, mut locals: Vec<Value>) -> Vec<Path> {
        for group in source.body.get_locals_reader().expect(WELL_FORMED) {
            let (count, ty) = group.expect(WELL_FORMED);
            locals.extend(std::iter::repeat_n(self.builder.constant(value_type(ty), 0), count as usize));
        }
        let operators = source.body.get_operators_reader().and_then(|reader| reader.into_iter().collect());
        let operators: Vec<Operator> = operators.expect(WELL_FORMED);
        let mut frame = Frame { locals: Some(locals), stack: Vec::new(), labels: Vec::new() };
        let mut returns = Vec::new();
        for (at, operator) in operators.iter().enumerate() {
            if *operator != Operator::Return && at + 1 < operators.len() {
                self.operator(&mut frame, operator, &operators[at + 1..]);
            } else if frame.locals.take().is_some() {
                returns.push(Path { block: self.builder.block, values: frame.pop_many(source.results.len()) });
            }
        }
        returns
    }

    fn operator(&mut self, frame: &mut Frame, operator: &Operator, following: &[Operator]) {
        match *operator {
            Operator::LocalGet { local_index } => {
                let value = frame.locals()[local_index as usize];
                frame.stack.push(value);
            }
            Operator::LocalSet { local_index } => frame.locals()[local_index as usize] = pop(&mut frame.stack),
            Operator::LocalTee { local_index } => {
                frame.locals()[local_index as usize] = frame.stack[frame.stack.len() - 1];
            }
            Operator::Call { function_index } => {
                let args = frame.pop_many(self.sources[function_index as usize].params.len());
                frame.stack.extend(self.call(function_index as usize, args));
            }
            Operator::Block { blockty: BlockType::Empty } => {
                frame.labels.push(Label::Forward { arrivals: Vec::new(), skipped: None });
            }
            Operator::Loop { blockty: BlockType::Empty } => self.begin_loop(frame, locals_set_in_loop(following)),
            Operator::If { blockty: BlockType::Empty } => {
                let block = self.fork(pop(&mut frame.stack));
                let skipped = Some(Path { block, values: frame.locals().clone() });
                frame.labels.push(Label::Forward { arrivals: Vec::new(), skipped });
            }
            Operator::Else => {
                self.leave(frame, 0);
                let Some(Label::Forward { skipped, .. }) = frame.labels.last_mut() else { panic!("{WELL_FORMED}") };
                frame.locals = self.join(skipped.take().into_iter().collect());
            }
            Operator::End => {
                if let Some(Label::Forward { mut arrivals, skipped }) = frame.labels.pop() {
                    arrivals.extend(frame.locals.take().map(|values| Path { block: self.builder.block, values }));
                    arrivals.extend(skipped);
                    frame.locals = self.join(arrivals);
                }
            }
            Operator::Br { relative_depth } => self.leave(frame, relative_depth),
            Operator::BrIf { relative_depth } => {
                let (onward, locals) = (self.fork(pop(&mut frame.stack)), frame.locals.clone());
                self.leave(frame, relative_depth);
                (self.builder.block, frame.locals) = (onward, locals);
            }
            _ if self.ask_dialect(|dialect, builder| dialect.operator(operator, builder, &mut frame.stack)) => {}
            _ => operator::translate(operator, &mut self.builder, &mut frame.stack),
        }
    }

    fn call(&mut self, index: usize, args: Vec<Value>) -> Vec<Value> {
        let callee = &self.sources[index];
        let mut results = args.clone();
        if self.ask_dialect(|dialect, builder| dialect.primitive(callee.name, builder, &mut results)) {
            return results;
        }
        match callee.name.strip_suffix('!') {
            None => self.builder.call(Op::Call((self.link)(index)), &args, &callee.results).to_vec(),
            Some("cold") => {
                self.cold.insert(self.builder.block);
                Vec::new()
            }
            Some("load_word") => vec![self.builder.load(Type::I32, ALIGNED_WORD, args[0])],
            Some("store_word") => {
                self.builder.store(ALIGNED_WORD, args[0], args[1]);
                Vec::new()
            }
            Some(name) if let Some(op) = Op::from_arithmetic_name(name) => {
                vec![self.builder.inst(op, callee.results[0], &args)]
            }
            Some(_) => {
                let returns = self.body(callee, args);
                self.join(returns).expect("a routine returns")
            }
        }
    }

    /// Returns whether `emit` has handled the operator. The blocks that its checks add are as cold as this one.
    fn ask_dialect(&mut self, emit: impl FnOnce(&mut dyn Dialect, &mut Builder) -> bool) -> bool {
        let (is_cold, first_new) = (self.is_cold(self.builder.block), self.builder.function.blocks.len());
        let is_handled = self.dialect.as_mut().is_some_and(|dialect| emit(*dialect, &mut self.builder));
        self.cold.extend(self.builder.function.blocks.keys().skip(first_new).filter(|_| is_cold));
        is_handled
    }

    fn is_cold(&self, block: Block) -> bool {
        self.cold.contains(&block)
    }

    fn add_block(&mut self, cold: bool) -> Block {
        let block = self.builder.function.add_block(&[]);
        self.cold.extend(cold.then_some(block));
        block
    }

    /// Continues in the block where `condition` holds, and returns the block where it does not.
    fn fork(&mut self, condition: Value) -> Block {
        let cold = self.is_cold(self.builder.block);
        let (then, otherwise) = (self.add_block(cold), self.add_block(cold));
        self.builder.end(Terminator::branch(condition, Edge::new(then, &[]), Edge::new(otherwise, &[])));
        self.builder.block = then;
        otherwise
    }

    /// Continues in the block where the paths merge, with a parameter for each value on which they differ.
    fn join(&mut self, mut paths: Vec<Path>) -> Option<Vec<Value>> {
        if paths.len() <= 1 {
            let path = paths.pop()?;
            self.builder.block = path.block;
            return Some(path.values);
        }
        let block = self.add_block(paths.iter().all(|path| self.is_cold(path.block)));
        let mut values = paths[0].values.clone();
        let differs = |&slot: &usize| paths.iter().any(|path| path.values[slot] != values[slot]);
        let slots: Vec<usize> = (0..values.len()).filter(differs).collect();
        for path in &paths {
            self.jump(path, block, &slots);
        }
        self.enter(block, &mut values, &slots);
        Some(values)
    }

    fn jump(&mut self, path: &Path, to: Block, slots: &[usize]) {
        let args: Vec<Value> = slots.iter().map(|&slot| path.values[slot]).collect();
        Builder::new(self.builder.function, path.block).jump(to, &args);
    }

    /// Continues in `block`, whose new parameters replace the `values` at `slots`.
    fn enter(&mut self, block: Block, values: &mut [Value], slots: &[usize]) {
        for &slot in slots {
            values[slot] = self.builder.function.add_param(block, self.builder.function.ty(values[slot]));
        }
        self.builder.block = block;
    }

    fn begin_loop(&mut self, frame: &mut Frame, carried: Vec<usize>) {
        let header = self.add_block(self.is_cold(self.builder.block));
        self.jump(&Path { block: self.builder.block, values: frame.locals().clone() }, header, &carried);
        self.enter(header, frame.locals(), &carried);
        frame.labels.push(Label::Loop { header, carried });
    }

    /// Branches to a label, unless the code is unreachable.
    fn leave(&mut self, frame: &mut Frame, depth: u32) {
        let Some(values) = frame.locals.take() else { return };
        let path = Path { block: self.builder.block, values };
        match frame.labels.iter_mut().nth_back(depth as usize).expect("a routine leaves by `return`") {
            Label::Forward { arrivals, .. } => arrivals.push(path),
            Label::Loop { header, carried } => self.jump(&path, *header, carried),
        }
    }
}

/// `operators` start just inside the loop.
fn locals_set_in_loop(operators: &[Operator]) -> Vec<usize> {
    let (mut depth, mut locals) = (0, Vec::new());
    for operator in operators {
        match *operator {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => depth += 1,
            Operator::End if depth == 0 => break,
            Operator::End => depth -= 1,
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                locals.push(local_index as usize)
            }
            _ => {}
        }
    }
    locals.sort_unstable();
    locals.dedup();
    locals
}
