//! Translates a function body, in one pass over its operators.

mod control;
mod exceptions;
mod frontier;
mod locals;
mod numeric;
mod references;
mod roots;
mod stack_resets;
mod vector;

use planish_ir::{Args, Function, Op, Origin, Type, Value};
use wasmparser::{MemArg, Operator};

use self::control::Frame;
use self::exceptions::Handlers;
use self::locals::Locals;
use crate::decode::value_type;
use crate::emit::{CallKind, Emitter};
use crate::module::Code;
use crate::plan::{Helper, Plan};
use crate::profile::{self, CountedBranch, Survey};
use crate::{Error, limits};

const MOST_RESERVED: usize = 1 << 16;
/// The budget that a function's locals share for SSA construction: steps per byte of code, clamped to `SHARED_STEPS`.
const STEPS_PER_BYTE: usize = 8;
const SHARED_STEPS: std::ops::Range<usize> = 1 << 16..1 << 21;

struct Translator<'a> {
    emit: Emitter<'a>,
    locals: Locals,
    stack: Vec<Value>,
    frames: Vec<Frame>,
    handlers: Handlers,
    /// In unreachable code, the nesting depth relative to the last reachable operator.
    unreachable: Option<u32>,
    edge_args: usize,
    call_operands: usize,
    /// The next of the profile's counters, if one is recorded or used.
    counter: Option<u32>,
    branches: Vec<CountedBranch>,
}

/// `position` is that of the code among the module's bodies.
pub fn translate(plan: &Plan, position: usize, code: &Code) -> Result<Function, Error> {
    let calls = plan.survey.as_ref().map(|survey| survey.first_counters[position]);
    let signature = plan.config.signature(plan.module.function_type(code.index));
    let mut function = Function::new(&signature.params);
    // A byte of code yields at most about one value.
    let bytes = code.body.as_bytes().len().min(MOST_RESERVED);
    function.values.reserve(bytes);
    function.blocks.reserve(bytes / 16);
    let mut locals = Locals::new(&signature.params);
    for run in code.body.get_locals_reader()? {
        let (count, ty) = run?;
        locals.declare(count, plan.config.lower(value_type(ty, code.body.range().start)?));
    }
    let mut translator = Translator {
        emit: Emitter::new(plan, plan.config.target.word, &mut function),
        locals,
        stack: Vec::new(),
        frames: vec![Frame::body(signature.results)],
        handlers: Handlers::new(code.index),
        unreachable: None,
        edge_args: 0,
        call_operands: 0,
        counter: calls.map(|counter| counter + 1),
        branches: Vec::new(),
    };
    translator.arrive_at(code.body.range().start);
    translator.start_handlers(code)?;
    calls.into_iter().for_each(|counter| translator.emit.count(counter));
    translator.emit.charge();
    let mut operators = code.body.get_operators_reader()?;
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        translator.arrive_at(offset);
        translator.note_branch(&operator)?;
        match translator.unreachable {
            None => translator.operator(operator, offset)?,
            Some(depth) => translator.skip(&operator, depth),
        }
        if translator.is_too_large() {
            return Err(Error::past_limit("values and branch arguments", limits::SSA_SIZE));
        }
        if translator.call_operands > limits::CALL_OPERANDS {
            return Err(Error::past_limit("arguments and results of long calls", limits::CALL_OPERANDS));
        }
    }
    translator.emit.function.origin = Origin::NONE;
    if let Some((counter, counts)) = calls.zip(plan.counts.as_ref()) {
        profile::weigh(translator.emit.function, counts[counter as usize], &translator.branches, counts);
    }
    translator.emit.count_edges(&translator.branches);
    translator.emit.finish();
    let steps = (STEPS_PER_BYTE * code.body.as_bytes().len()).clamp(SHARED_STEPS.start, SHARED_STEPS.end);
    let Translator { mut locals, handlers, .. } = translator;
    locals.prefer(|local| handlers.is_exnref(local));
    locals.resolve(&mut function, plan.config.target.word, steps);
    handlers.finish(plan, &mut function)?;
    function.shrink();
    Ok(function)
}

impl Translator<'_> {
    fn is_too_large(&self) -> bool {
        self.emit.function.values.len() + self.edge_args > limits::SSA_SIZE
    }

    fn arrive_at(&mut self, offset: u64) {
        if self.emit.plan.config.origins {
            self.emit.function.origin = self.emit.function.sites.add(offset as u32, Origin::NONE);
        }
    }

    /// Gives the operator its counters. If it is a branch, it is about to end the current block.
    fn note_branch(&mut self, operator: &Operator) -> Result<(), Error> {
        if let Some(first) = self.counter
            && let counters @ 1.. = Survey::counters_of(operator)?
        {
            self.branches.extend(self.unreachable.is_none().then_some((self.emit.block, first)));
            self.counter = Some(first + counters);
        }
        Ok(())
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().expect("valid code has its operands")
    }

    /// The operands in the order in which they were pushed.
    fn pop_array<const N: usize>(&mut self) -> [Value; N] {
        let mut operands = std::array::from_fn(|_| self.pop());
        operands.reverse();
        operands
    }

    fn pop_many(&mut self, count: usize) -> Args {
        self.stack.drain(self.stack.len() - count..).collect()
    }

    /// Replaces the top `N` operands by a result.
    fn apply<const N: usize>(&mut self, emit: impl FnOnce(&mut Emitter, [Value; N]) -> Value) {
        let operands = self.pop_array();
        let result = emit(&mut self.emit, operands);
        self.stack.push(result);
    }

    fn consume<const N: usize>(&mut self, emit: impl FnOnce(&mut Emitter, [Value; N])) {
        let operands = self.pop_array();
        emit(&mut self.emit, operands);
    }

    fn load(&mut self, memarg: MemArg, ty: Type, bytes: u8, signed: bool) {
        self.apply(|emit, [address]| emit.memory_load(memarg, ty, address, bytes, signed));
    }

    fn store(&mut self, memarg: MemArg, bytes: u8) {
        self.consume(|emit, [address, value]| emit.memory_store(memarg, address, bytes, value));
    }

    fn operator(&mut self, operator: Operator, offset: u64) -> Result<(), Error> {
        use Operator as O;
        use Type::{F32, F64, I32, I64};
        match operator {
            O::Nop => {}
            O::Unreachable => self.trap(),
            O::Block { blockty } => self.open_block(self.block_type(blockty, offset)?),
            O::Loop { blockty } => self.open_loop(self.block_type(blockty, offset)?),
            O::If { blockty } => self.open_if(self.block_type(blockty, offset)?),
            O::Else => self.open_else(),
            O::End => self.close(),
            O::Br { relative_depth } => self.branch(relative_depth),
            O::BrIf { relative_depth } => self.branch_if(relative_depth),
            O::BrTable { targets } => self.branch_table(&targets)?,
            O::Return => self.return_results(),
            O::Call { function_index } => self.call(CallKind::Plain, function_index),
            O::ReturnCall { function_index } => self.call(CallKind::Tail, function_index),
            O::CallIndirect { type_index, table_index } => self.call_indirect(CallKind::Plain, table_index, type_index),
            O::ReturnCallIndirect { type_index, table_index } => {
                self.call_indirect(CallKind::Tail, table_index, type_index)
            }
            O::CallRef { type_index } => self.call_ref(CallKind::Plain, type_index),
            O::ReturnCallRef { type_index } => self.call_ref(CallKind::Tail, type_index),
            O::BrOnNull { relative_depth } => self.branch_on_null(relative_depth),
            O::BrOnNonNull { relative_depth } => self.branch_on_non_null(relative_depth),

            O::Drop => _ = self.pop(),
            O::Select | O::TypedSelect { .. } => {
                self.apply(|emit, [then, otherwise, condition]| emit.select(condition, then, otherwise));
            }
            O::LocalGet { local_index } => self.stack.push(self.locals.get(&mut self.emit, local_index)),
            O::LocalSet { local_index } | O::LocalTee { local_index } => {
                let value = self.pop();
                self.locals.set(&mut self.emit, local_index, value);
                self.stack.extend(matches!(operator, O::LocalTee { .. }).then_some(value));
            }
            O::GlobalGet { global_index } => {
                self.apply(|emit, []| emit.global_get(global_index));
                self.note_loaded(self.emit.plan.module.globals[global_index as usize].ty.value);
            }
            O::GlobalSet { global_index } => self.consume(|emit, [value]| emit.global_set(global_index, value)),

            O::I32Load { memarg } => self.load(memarg, I32, 4, false),
            O::I64Load { memarg } => self.load(memarg, I64, 8, false),
            O::F32Load { memarg } => self.load(memarg, F32, 4, false),
            O::F64Load { memarg } => self.load(memarg, F64, 8, false),
            O::I32Load8S { memarg } => self.load(memarg, I32, 1, true),
            O::I32Load8U { memarg } => self.load(memarg, I32, 1, false),
            O::I32Load16S { memarg } => self.load(memarg, I32, 2, true),
            O::I32Load16U { memarg } => self.load(memarg, I32, 2, false),
            O::I64Load8S { memarg } => self.load(memarg, I64, 1, true),
            O::I64Load8U { memarg } => self.load(memarg, I64, 1, false),
            O::I64Load16S { memarg } => self.load(memarg, I64, 2, true),
            O::I64Load16U { memarg } => self.load(memarg, I64, 2, false),
            O::I64Load32S { memarg } => self.load(memarg, I64, 4, true),
            O::I64Load32U { memarg } => self.load(memarg, I64, 4, false),
            O::I32Store8 { memarg } | O::I64Store8 { memarg } => self.store(memarg, 1),
            O::I32Store16 { memarg } | O::I64Store16 { memarg } => self.store(memarg, 2),
            O::I32Store { memarg } | O::F32Store { memarg } | O::I64Store32 { memarg } => self.store(memarg, 4),
            O::I64Store { memarg } | O::F64Store { memarg } => self.store(memarg, 8),
            O::MemorySize { mem } => self.apply(|emit, []| emit.memory_size(mem)),
            O::MemoryGrow { mem } => self.apply(|emit, [pages]| {
                let ty = emit.function.ty(pages);
                emit.call_helper(Helper::MemoryGrow(mem), &[pages], &[ty])[0]
            }),
            O::MemoryFill { mem } => self.consume(|emit, [to, byte, count]| emit.memory_fill(mem, to, byte, count)),
            O::MemoryCopy { dst_mem, src_mem } => {
                self.consume(|emit, [to, from, count]| emit.memory_copy([dst_mem, src_mem], to, from, count));
            }
            O::MemoryInit { data_index, mem } => {
                self.consume(|emit, [to, from, count]| emit.memory_init(mem, data_index, to, from, count));
            }
            O::DataDrop { data_index } => self.emit.data_drop(data_index),

            O::RefNull { .. } => self.apply(|emit, []| emit.word(0)),
            O::RefIsNull => self.apply(|emit, [reference]| emit.binary_with(Op::Eq, reference, 0)),
            O::RefAsNonNull => self.ref_as_non_null(),
            O::RefFunc { function_index } => self.apply(|emit, []| emit.ref_func(function_index)),
            O::TableGet { table } => {
                self.apply(|emit, [index]| emit.table_get(table, index));
                self.note_loaded(self.emit.plan.module.tables[table as usize].element);
            }
            O::TableSet { table } => self.consume(|emit, [index, reference]| emit.table_set(table, index, reference)),
            O::TableSize { table } => self.apply(|emit, []| {
                let size = emit.table_size(table);
                emit.table_result(table, size)
            }),
            O::TableGrow { table } => self.apply(|emit, [reference, count]| emit.table_grow(table, reference, count)),
            O::TableFill { table } => {
                self.consume(|emit, [to, reference, count]| emit.table_fill(table, to, reference, count));
            }
            O::TableCopy { dst_table, src_table } => {
                self.consume(|emit, [to, from, count]| emit.table_copy([dst_table, src_table], to, from, count));
            }
            O::TableInit { elem_index, table } => {
                self.consume(|emit, [to, from, count]| emit.table_init(table, elem_index, to, from, count));
            }
            O::ElemDrop { elem_index } => self.emit.elem_drop(elem_index),

            _ if self.exception_operator(&operator, offset)? => {}
            _ => self.numeric(&operator, offset)?,
        }
        Ok(())
    }
}
