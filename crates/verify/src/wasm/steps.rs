//! The operators that are modelled, with the meaning of those that only compute.

use planish_smt::Term;
use wasmparser::{BinaryReaderError, BlockType, FunctionBody, MemArg, MemArgTarget, Operator};

use super::{Array, Body, Module, Segment, width};
use crate::world::multiply;

const OTHER_TYPES: &str = "uses values other than integers";

pub enum Step {
    Constant(u32, u64),
    Unary(fn(Term) -> Term),
    Binary(fn(Term, Term) -> Term),
    /// Its condition becomes an i32.
    Compare(fn(Term, Term) -> Term),
    /// Gives 128 bits, as two i64s, from so many i64s.
    Wide(usize, fn(&[Term]) -> Term),
    Divide {
        signed: bool,
        remainder: bool,
    },
    Load {
        array: Array,
        width: u32,
        bytes: u32,
        signed: bool,
        offset: u64,
    },
    Store {
        array: Array,
        bytes: u32,
        offset: u64,
    },
    Size(Array),
    Grow(Array),
    Fill(Array),
    Copy {
        to: Array,
        from: Array,
    },
    Init(Array, Segment),
    DropSegment(Segment),
    Reference(u32),
    LocalGet(u32),
    LocalSet(u32),
    LocalTee(u32),
    GlobalGet(u32),
    GlobalSet(u32),
    Drop,
    Select,
    /// With its numbers of parameters and of results. A `loop` that nothing repeats is one too.
    Block(usize, usize),
    If(usize, usize),
    Else,
    End,
    Branch(u32),
    BranchIf(u32),
    /// The last is the default.
    BranchTable(Vec<u32>),
    Return,
    Unreachable,
    Call(u32),
    CallIndirect {
        ty: u32,
        table: u32,
    },
}

/// What a function's own code does, whether or not it is modelled.
#[derive(Default)]
pub struct Uses {
    pub calls: Vec<u32>,
    /// The table and the type of each indirect call.
    pub indirect_calls: Vec<(u32, u32)>,
    pub set_globals: Vec<u32>,
    /// Whether it writes a memory, a table or a segment.
    pub writes: bool,
    pub grown: Vec<Array>,
    /// By any step but an indirect call and `table.size`.
    pub accessed_tables: Vec<u32>,
    pub read_segments: Vec<Segment>,
    pub dropped_segments: Vec<Segment>,
    pub references: Vec<u32>,
}

impl Uses {
    fn note(&mut self, step: Option<&Step>) {
        // Whatever is not modelled is taken to write memory.
        let Some(step) = step else { return self.writes = true };
        match *step {
            Step::Call(function) => self.calls.push(function),
            Step::CallIndirect { ty, table } => self.indirect_calls.push((table, ty)),
            Step::GlobalSet(global) => self.set_globals.push(global),
            Step::Reference(function) => self.references.push(function),
            Step::Load { array, .. } => self.access(array, false),
            Step::Store { array, .. } | Step::Fill(array) => self.access(array, true),
            Step::Copy { to, from } => [from, to].into_iter().for_each(|array| self.access(array, true)),
            Step::Grow(array) => {
                self.grown.push(array);
                self.access(array, true);
            }
            Step::Init(array, segment) => {
                self.read_segments.push(segment);
                self.access(array, true);
            }
            Step::DropSegment(segment) => {
                self.dropped_segments.push(segment);
                self.writes = true;
            }
            _ => {}
        }
    }

    fn access(&mut self, array: Array, writes: bool) {
        self.writes |= writes;
        if let Array::Table(table) = array {
            self.accessed_tables.push(table);
        }
    }
}

pub fn translate(
    module: &Module,
    function: u32,
    code: &FunctionBody,
) -> Result<(Result<Body, &'static str>, Uses), BinaryReaderError> {
    let (mut body, mut uses) = (Body { locals: Vec::new(), steps: Vec::new() }, Uses::default());
    let mut obstacle = module.signature(function).is_none().then_some(OTHER_TYPES);
    for group in code.get_locals_reader()? {
        let (count, ty) = group?;
        match width(ty) {
            Some(width) => body.locals.extend((0..count).map(|_| width)),
            None => obstacle = Some(OTHER_TYPES),
        }
    }
    // For each open block, whether it is a loop.
    let mut open = vec![false];
    for operator in code.get_operators_reader()? {
        let operator = operator?;
        let step = control(module, &operator)?.or_else(|| plain(&operator));
        if operator != Operator::Nop {
            uses.note(step.as_ref());
        }
        let depths = match &step {
            Some(Step::Branch(depth) | Step::BranchIf(depth)) => std::slice::from_ref(depth),
            Some(Step::BranchTable(depths)) => depths,
            _ => &[],
        };
        if depths.iter().any(|&depth| open.iter().rev().nth(depth as usize) == Some(&true)) {
            obstacle = Some("has a loop");
        }
        match operator {
            Operator::Block { .. } | Operator::If { .. } => open.push(false),
            Operator::Loop { .. } => open.push(true),
            Operator::End => _ = open.pop(),
            _ => {}
        }
        match step {
            Some(step) if !is_of_integers(module, &step) => _ = obstacle.get_or_insert(OTHER_TYPES),
            Some(step) if obstacle.is_none() => body.steps.push(step),
            Some(_) => {}
            None if operator == Operator::Nop => {}
            None => _ = obstacle.get_or_insert(OTHER_TYPES),
        }
        if matches!(operator, Operator::ReturnCall { .. } | Operator::ReturnCallIndirect { .. }) {
            body.steps.push(Step::Return);
        }
    }
    Ok((obstacle.map_or(Ok(body), Err), uses))
}

fn is_of_integers(module: &Module, step: &Step) -> bool {
    match *step {
        Step::Call(function) => module.signature(function).is_some(),
        Step::CallIndirect { ty, .. } => module.types[ty as usize].signature.is_some(),
        Step::GlobalGet(global) | Step::GlobalSet(global) => width(module.globals[global as usize].ty).is_some(),
        _ => true,
    }
}

/// The step of an operator that does not pass control.
pub fn plain(operator: &Operator) -> Option<Step> {
    access(operator).or_else(|| arithmetic(operator))
}

fn control(module: &Module, operator: &Operator) -> Result<Option<Step>, BinaryReaderError> {
    use Operator::*;
    let arity = |ty| match ty {
        BlockType::Empty => Some((0, 0)),
        BlockType::Type(ty) => width(ty).map(|_| (0, 1)),
        BlockType::FuncType(ty) => {
            module.types[ty as usize].signature.as_ref().map(|it| (it.params.len(), it.results.len()))
        }
    };
    Ok(match *operator {
        Block { blockty } | Loop { blockty } => arity(blockty).map(|(params, results)| Step::Block(params, results)),
        If { blockty } => arity(blockty).map(|(params, results)| Step::If(params, results)),
        Else => Some(Step::Else),
        End => Some(Step::End),
        Br { relative_depth } => Some(Step::Branch(relative_depth)),
        BrIf { relative_depth } => Some(Step::BranchIf(relative_depth)),
        BrTable { ref targets } => {
            Some(Step::BranchTable(targets.targets().chain([Ok(targets.default())]).collect::<Result<_, _>>()?))
        }
        Return => Some(Step::Return),
        Unreachable => Some(Step::Unreachable),
        Call { function_index: callee } | ReturnCall { function_index: callee } => Some(Step::Call(callee)),
        CallIndirect { type_index: ty, table_index: table }
        | ReturnCallIndirect { type_index: ty, table_index: table } => {
            Some(Step::CallIndirect { ty: module.types[ty as usize].first, table })
        }
        _ => None,
    })
}

fn access(operator: &Operator) -> Option<Step> {
    use Array::{Memory, Table};
    use Operator::*;
    let memory = |memarg: MemArg| match memarg.target {
        MemArgTarget::Memory(index) => Memory(index),
        MemArgTarget::Array(_) => unreachable!("no module with arrays is valid"),
    };
    let load =
        |width, bytes, signed, at: MemArg| Step::Load { array: memory(at), width, bytes, signed, offset: at.offset };
    let store = |bytes, at: MemArg| Step::Store { array: memory(at), bytes, offset: at.offset };
    Some(match *operator {
        I32Load { memarg } => load(32, 4, false, memarg),
        I32Load8S { memarg } => load(32, 1, true, memarg),
        I32Load8U { memarg } => load(32, 1, false, memarg),
        I32Load16S { memarg } => load(32, 2, true, memarg),
        I32Load16U { memarg } => load(32, 2, false, memarg),
        I64Load { memarg } => load(64, 8, false, memarg),
        I64Load8S { memarg } => load(64, 1, true, memarg),
        I64Load8U { memarg } => load(64, 1, false, memarg),
        I64Load16S { memarg } => load(64, 2, true, memarg),
        I64Load16U { memarg } => load(64, 2, false, memarg),
        I64Load32S { memarg } => load(64, 4, true, memarg),
        I64Load32U { memarg } => load(64, 4, false, memarg),
        I32Store8 { memarg } | I64Store8 { memarg } => store(1, memarg),
        I32Store16 { memarg } | I64Store16 { memarg } => store(2, memarg),
        I32Store { memarg } | I64Store32 { memarg } => store(4, memarg),
        I64Store { memarg } => store(8, memarg),
        MemorySize { mem } => Step::Size(Memory(mem)),
        MemoryGrow { mem } => Step::Grow(Memory(mem)),
        MemoryFill { mem } => Step::Fill(Memory(mem)),
        MemoryCopy { dst_mem, src_mem } => Step::Copy { to: Memory(dst_mem), from: Memory(src_mem) },
        MemoryInit { data_index, mem } => Step::Init(Memory(mem), Segment::Data(data_index)),
        DataDrop { data_index } => Step::DropSegment(Segment::Data(data_index)),
        TableGet { table } => Step::Load { array: Table(table), width: 32, bytes: 4, signed: false, offset: 0 },
        TableSet { table } => Step::Store { array: Table(table), bytes: 4, offset: 0 },
        TableSize { table } => Step::Size(Table(table)),
        TableGrow { table } => Step::Grow(Table(table)),
        TableFill { table } => Step::Fill(Table(table)),
        TableCopy { dst_table, src_table } => Step::Copy { to: Table(dst_table), from: Table(src_table) },
        TableInit { elem_index, table } => Step::Init(Table(table), Segment::Elements(elem_index)),
        ElemDrop { elem_index } => Step::DropSegment(Segment::Elements(elem_index)),
        RefFunc { function_index } => Step::Reference(function_index),
        RefNull { .. } => Step::Constant(32, 0),
        LocalGet { local_index } => Step::LocalGet(local_index),
        LocalSet { local_index } => Step::LocalSet(local_index),
        LocalTee { local_index } => Step::LocalTee(local_index),
        GlobalGet { global_index } => Step::GlobalGet(global_index),
        GlobalSet { global_index } => Step::GlobalSet(global_index),
        Drop => Step::Drop,
        Select | TypedSelect { .. } => Step::Select,
        _ => return None,
    })
}

fn arithmetic(operator: &Operator) -> Option<Step> {
    use Operator::*;
    use Step::{Binary, Compare, Divide, Unary, Wide};
    fn count(count: Term) -> Term {
        count & count.like(count.width() - 1)
    }
    Some(match *operator {
        I32Const { value } => Step::Constant(32, value as u64),
        I64Const { value } => Step::Constant(64, value as u64),
        I32Eqz | I64Eqz | RefIsNull => Unary(|a| a.is_zero().zero_extend(32)),
        I32Eq | I64Eq => Compare(Term::equals),
        I32Ne | I64Ne => Compare(|a, b| !a.equals(b)),
        I32LtS | I64LtS => Compare(Term::less),
        I32LtU | I64LtU => Compare(Term::below),
        I32GtS | I64GtS => Compare(|a, b| b.less(a)),
        I32GtU | I64GtU => Compare(|a, b| b.below(a)),
        I32LeS | I64LeS => Compare(|a, b| !b.less(a)),
        I32LeU | I64LeU => Compare(Term::at_most),
        I32GeS | I64GeS => Compare(|a, b| !a.less(b)),
        I32GeU | I64GeU => Compare(|a, b| b.at_most(a)),
        I32Clz | I64Clz => Unary(Term::leading_zeros),
        I32Ctz | I64Ctz => Unary(Term::trailing_zeros),
        I32Popcnt | I64Popcnt => Unary(Term::count_ones),
        I32Add => Binary(|a, b| a + b),
        I64Add => Binary(Term::add_by_words),
        I32Sub => Binary(|a, b| a - b),
        I64Sub => Binary(Term::sub_by_words),
        I32Mul | I64Mul => Binary(multiply),
        I32DivS | I64DivS => Divide { signed: true, remainder: false },
        I32DivU | I64DivU => Divide { signed: false, remainder: false },
        I32RemS | I64RemS => Divide { signed: true, remainder: true },
        I32RemU | I64RemU => Divide { signed: false, remainder: true },
        I32And | I64And => Binary(|a, b| a & b),
        I32Or | I64Or => Binary(|a, b| a | b),
        I32Xor | I64Xor => Binary(|a, b| a ^ b),
        I32Shl | I64Shl => Binary(|a, b| a.shift_left(count(b))),
        I32ShrS | I64ShrS => Binary(|a, b| a.shr_s(count(b))),
        I32ShrU | I64ShrU => Binary(|a, b| a.shr_u(count(b))),
        I32Rotl | I64Rotl => Binary(|a, b| a.rotate_right(-b)),
        I32Rotr | I64Rotr => Binary(Term::rotate_right),
        I32WrapI64 => Unary(|a| a.slice(0, 32)),
        I64ExtendI32S => Unary(|a| a.sign_extend(64)),
        I64ExtendI32U => Unary(|a| a.zero_extend(64)),
        I32Extend8S | I64Extend8S => Unary(|a| a.slice(0, 8).sign_extend(a.width())),
        I32Extend16S | I64Extend16S => Unary(|a| a.slice(0, 16).sign_extend(a.width())),
        I64Extend32S => Unary(|a| a.slice(0, 32).sign_extend(64)),
        I64Add128 => Wide(4, |args| Term::join(&args[..2]) + Term::join(&args[2..])),
        I64Sub128 => Wide(4, |args| Term::join(&args[..2]) - Term::join(&args[2..])),
        I64MulWideS => Wide(2, |args| args[0].mul_wide_s(args[1])),
        I64MulWideU => Wide(2, |args| args[0].mul_wide_u(args[1])),
        _ => return None,
    })
}
