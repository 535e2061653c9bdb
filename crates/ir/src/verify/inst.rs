//! The types that each instruction and terminator takes and gives. The arguments are known to exist.

use super::{Checked, require};
use crate::Type::{I32, Void};
use crate::{
    Access, BlockData, Convention, DataContents, Exit, Form, Function, Inst, Lanes, Op, PackedOp, Scope, Signature,
};
use crate::{Space, Symbol, Type, Value, VectorOp};

const TYPES: &str = "the types must suit the operation";
const DECLARED: &str = "a symbol must be declared";

pub(super) fn types(function: &Function, values: &[Value]) -> smallvec::SmallVec<[Type; 8]> {
    values.iter().map(|&value| function.ty(value)).collect()
}

/// The signature of what `op` calls.
fn callee<'a>(scope: Scope<'a>, op: Op) -> Option<&'a Signature> {
    match op {
        Op::Call(id) => scope.declarations.get(id).map(|declaration| &declaration.signature),
        Op::CallIndirect(id) => scope.signatures.get(id),
        _ => None,
    }
}

fn aligned(Access { bytes, align, .. }: Access) -> Checked {
    require(align.is_power_of_two() && align <= bytes, "an access's alignment must be a power of two within its width")
}

pub(super) fn inst(scope: Scope, function: &Function, value: Value) -> Checked {
    let Inst { op, ty, ref args, .. } = function.values[value];
    let (given, pointer) = (&types(function, args)[..], scope.pointer);
    let is = |params: &[Type], result: Type| require(given == params && ty == result, TYPES);
    let reads = |space| {
        require(
            space != Space::Field || function.op(args[0]) == Op::Context,
            "a field must be reached from the context",
        )
    };
    let writes = |space| reads(space).and(require(space != Space::Constant, "constant memory must not be written"));
    match op {
        Op::Const(bits) => require(
            given.is_empty() && (ty.is_int() || ty.is_float()) && bits <= ty.mask(),
            "a constant must fit its type",
        ),
        Op::VectorConst(_) => is(&[], Type::V128),
        Op::Vector(vector, lanes) => {
            require(op.accepts(ty, given), TYPES).and_then(|()| lane_indices(function, vector, lanes, args))
        }
        Op::Context | Op::Frame | Op::StackPointer | Op::ReturnAddress | Op::Landmark(_) => is(&[], pointer),
        Op::Opaque | Op::Packed(PackedOp::EvenBytes | PackedOp::OddBytes) => is(&[I32], I32),
        Op::Packed(PackedOp::Dot | PackedOp::CrossDot) => require(given == [I32, I32] && ty.is_int(), TYPES),
        Op::StackCheck => is(&[pointer], I32),
        Op::CpuIsSupported | Op::FloatModes => is(&[], I32),
        Op::Address(Symbol::Func(id)) => require(scope.declarations.is_valid(id), DECLARED).and(is(&[], pointer)),
        Op::Address(Symbol::Data(id)) => require(scope.data.is_valid(id), DECLARED).and(is(&[], pointer)),
        Op::Param => require(given.is_empty() && ty != Void, TYPES),
        Op::Load(access) => {
            is(&[pointer], ty)?;
            width(access, ty, true).and(aligned(access)).and(reads(access.space))
        }
        Op::Store(access) => {
            let stored = *given.last().ok_or(TYPES)?;
            is(&[pointer, stored], Void)?;
            width(access, stored, false).and(aligned(access)).and(writes(access.space))
        }
        Op::Copy(space) => is(&[pointer; 3], Void).and_then(|()| writes(space)),
        Op::Fill(space) => is(&[pointer, I32, pointer], Void).and_then(|()| writes(space)),
        Op::Bounds { .. } => is(&[I32; 3], Void).or(is(&[Type::I64; 3], Void)),
        Op::Charge => is(&[], Void),
        Op::TrapIf(_) | Op::SetFloatModes => is(&[I32], Void),
        Op::Call(_) => is(&callee(scope, op).ok_or(DECLARED)?.params, Void),
        Op::CallIndirect(_) => is(&[&[pointer], &callee(scope, op).ok_or(DECLARED)?.params[..]].concat(), Void),
        Op::Result(index) => {
            let signature = args.first().and_then(|&call| callee(scope, function.op(call)));
            let result = signature.and_then(|signature| signature.results.get(index as usize));
            is(&[Void], *result.ok_or("a result must be one that its call gives")?)
        }
        Op::TableEntry(id) => {
            let holds_code = matches!(scope.data.get(id).ok_or(DECLARED)?.contents, DataContents::Functions(_));
            require(holds_code, "an entry must come from a table of functions").and(is(&[I32], pointer))
        }
        _ => require(op.accepts(ty, given), TYPES),
    }
}

fn lane_indices(function: &Function, op: VectorOp, lanes: Lanes, args: &[Value]) -> Checked {
    let exist = match op.form() {
        Form::Extract | Form::Insert => function.as_constant(args[1]).is_some_and(|lane| lane < lanes.count().into()),
        _ if op == VectorOp::Shuffle => {
            function.as_vector_constant(args[2]).is_some_and(|indices| indices & Lanes::I8.splat(0xe0) == 0)
        }
        _ => true,
    };
    require(exist, "lanes must be picked by constants, and exist")
}

fn width(access: Access, ty: Type, loads: bool) -> Checked {
    let narrow = ty.is_int() && access.bytes.is_power_of_two() && u32::from(access.bytes) < ty.bytes();
    let whole = ty != Void && u32::from(access.bytes) == ty.bytes();
    require(
        narrow || whole || (ty == Type::V128 && matches!(access.bytes, 4 | 8)),
        "the width of an access must suit its value",
    )?;
    require(!access.signed || (narrow && loads), "only a narrow load may be signed")
}

/// The targets of the edges and their parameters are known to exist.
pub(super) fn terminator(scope: Scope, function: &Function, results: &[Type], block: &BlockData) -> Checked {
    let term = &block.term;
    let edges = term.edges.len();
    let (params, edges_suit): (&[Type], bool) = match &term.exit {
        Exit::Jump => (&[], edges == 1),
        Exit::Branch => (&[I32], edges == 2),
        Exit::Switch(table) => (&[I32], edges > 0 && table.iter().all(|&edge| (edge as usize) < edges)),
        Exit::Return => (results, edges == 0),
        Exit::TailCall => {
            let called = block.insts.last().and_then(|&last| callee(scope, function.op(last)));
            let suits =
                called.is_some_and(|called| called.convention == Convention::Private && called.results == results);
            let is_frame = |&arg: &Value| function.op(arg) == Op::Frame;
            let passes_frame = block.insts.last().is_some_and(|&last| function.args(last).iter().any(is_frame));
            require(suits, "a tail call must end its block, and give the function's results")?;
            require(!passes_frame, "a tail call must not be passed the frame")?;
            (&[], edges == 0)
        }
        Exit::Raise => (&[I32], edges == 0),
        Exit::Trap(_) | Exit::Unreachable => (&[], edges == 0),
    };
    require(edges_suit, "the edges must suit the terminator")?;
    require(types(function, &term.args)[..] == *params, "the types must suit the terminator")?;
    term.edges.iter().try_for_each(|edge| {
        let suits = types(function, &edge.args) == types(function, &function.blocks[edge.to].params);
        require(suits, "an edge's arguments must match its target's parameters")
    })
}
