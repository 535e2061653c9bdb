//! Replaces the operations that the target lacks with calls of support routines or with inline expansions, and splits
//! the accesses that the target cannot do in one instruction.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{Access, Args, Builder, Convention, Declaration, FuncId, Function, Linkage, Op, Program, Type, Value};
use planish_support::{Linked, Routine};
use planish_target::{Action, Division, Os, TargetSpec, Unaligned};

use crate::Level;
use crate::edit::{Expansion, expand};

/// The support routines that a program needs.
#[derive(Default)]
pub struct Routines {
    /// Whether to use the fast copy and fill routines rather than the small ones.
    for_speed: bool,
    linked: BTreeMap<Routine, FuncId>,
    /// The first function added for the routines. All later functions belong to them too.
    first: Option<FuncId>,
}

impl Routines {
    pub fn link(program: &mut Program, level: Level, target: &TargetSpec, os: Os) -> Routines {
        let first = Some(program.declarations.next_key());
        let mut routines = Routines { for_speed: level == Level::Speed, linked: BTreeMap::new(), first };
        let mut wanted = BTreeSet::new();
        for (_, body) in program.functions() {
            let insts = body.blocks.values().flat_map(|block| &block.insts);
            wanted.extend(insts.filter_map(|&inst| routines.needed(target, body, inst)));
        }
        let mut own = Vec::new();
        for routine in wanted {
            match os.is_linux().then(|| import_from_libc(program, routine)).flatten() {
                Some(id) => _ = routines.linked.insert(routine, id),
                None => own.push(routine),
            }
        }
        if !own.is_empty() {
            routines.linked.extend(own.iter().copied().zip(planish_support::link(
                program,
                &mut Linked::default(),
                &own,
            )));
        }
        routines
    }

    /// The routines that the program's own code may call.
    pub fn functions(&self) -> impl Iterator<Item = FuncId> {
        self.linked.values().copied()
    }

    /// Whether the function is a support routine, or a helper of one.
    pub fn has(&self, function: FuncId) -> bool {
        self.first.is_some_and(|first| function >= first)
    }

    /// The routine that `inst` must call, if any. If one is needed but none exists, the back end rejects the operation.
    fn needed(&self, target: &TargetSpec, function: &Function, inst: Value) -> Option<Routine> {
        let is_strict = target.memory.unaligned.is_strict();
        match function.op(inst) {
            Op::Copy(_) if is_strict => {
                Some(if self.for_speed { Routine::CopyAligned } else { Routine::CopyAlignedTiny })
            }
            Op::Fill(_) if is_strict => {
                Some(if self.for_speed { Routine::FillAligned } else { Routine::FillAlignedTiny })
            }
            Op::Copy(_) => Some(if self.for_speed { Routine::Copy } else { Routine::CopyTiny }),
            Op::Fill(_) => Some(if self.for_speed { Routine::Fill } else { Routine::FillTiny }),
            _ if action(target, function, inst) != Action::Routine => None,
            Op::Popcnt => Some(Routine::I32Popcnt),
            op => {
                let operand = function.ty(function.args(inst)[0]);
                Routine::for_op(if op == Op::FNe { Op::FEq } else { op }, operand, function.ty(inst))
            }
        }
    }
}

fn action(target: &TargetSpec, function: &Function, inst: Value) -> Action {
    match function.op(inst) {
        op if op.arithmetic().is_some() => target.action(op, function.ty(function.args(inst)[0]), function.ty(inst)),
        _ => Action::Native,
    }
}

fn import_from_libc(program: &mut Program, routine: Routine) -> Option<FuncId> {
    let pointer = program.pointer;
    let (name, source) = match routine {
        Routine::Copy | Routine::CopyTiny => ("memmove", pointer),
        Routine::Fill | Routine::FillTiny => ("memset", Type::I32),
        _ => return None,
    };
    let mut declaration = Declaration::private(name.to_owned(), vec![pointer, source, pointer], Vec::new());
    (declaration.linkage, declaration.signature.convention) = (Linkage::Imported, Convention::C);
    let id = program.declarations.push(declaration);
    program.pointers[id] = routine.pointers();
    Some(id)
}

/// Whether one instruction moves a value of the type. If not, it goes through integer registers, a word at a time.
fn is_direct(target: &TargetSpec, ty: Type, access: Access) -> bool {
    match ty {
        Type::I32 | Type::I64 | Type::Void => ty.bits() <= target.word.bits(),
        Type::F32 | Type::F64 | Type::V128 => {
            target.computes(ty) && (target.memory.unaligned == Unaligned::All || access.align >= 4)
        }
    }
}

/// Returns whether any arithmetic was emitted.
pub fn replace_missing_operations(function: &mut Function, target: &TargetSpec, routines: &Routines) -> bool {
    let first_new = function.values.len();
    expand(function, |builder, inst| {
        let (op, ty) = (builder.function.op(inst), builder.function.ty(inst));
        let args = Args::from_slice(builder.function.args(inst));
        if let Some(routine) = routines.needed(target, builder.function, inst) {
            return call(builder, Op::Call(routines.linked[&routine]), op, ty, &args);
        }
        Expansion::Into(match op {
            Op::Load(access) if !is_direct(target, ty, access) => load(builder, ty, access, args[0]),
            Op::Store(access) if !is_direct(target, builder.function.ty(args[1]), access) => {
                store(builder, access, args[0], args[1]);
                return Expansion::Drop;
            }
            // Dividing by 1 leaves the same remainder as dividing by -1, and cannot overflow.
            Op::RemS if target.division == Division::Faults => {
                let (is_minus_one, one) = (builder.binary_with(Op::Eq, args[1], u64::MAX), builder.constant(ty, 1));
                let divisor = builder.select(is_minus_one, one, args[1]);
                match action(target, builder.function, inst) {
                    Action::Expand => remainder(builder, op, args[0], divisor),
                    Action::Native | Action::Routine => builder.binary(op, args[0], divisor),
                }
            }
            _ if action(target, builder.function, inst) != Action::Expand => return Expansion::Keep,
            Op::RemS | Op::RemU => remainder(builder, op, args[0], args[1]),
            Op::FMin | Op::FMax => float_min_max(builder, op, args[0], args[1]),
            Op::FCopysign | Op::FAbs | Op::FNeg | Op::Select => on_bits(builder, op, ty, &args),
            _ => return Expansion::Keep,
        })
    });
    function.values.values().skip(first_new).any(|inst| inst.op.is_arithmetic())
}

fn remainder(builder: &mut Builder, op: Op, dividend: Value, divisor: Value) -> Value {
    let quotient = builder.binary(if op == Op::RemS { Op::DivS } else { Op::DivU }, dividend, divisor);
    let product = builder.binary(Op::Mul, quotient, divisor);
    builder.binary(Op::Sub, dividend, product)
}

/// The same bits as a value of type `ty`.
pub fn cast(builder: &mut Builder, value: Value, ty: Type) -> Value {
    if builder.function.ty(value) == ty { value } else { builder.inst(Op::Bitcast, ty, &[value]) }
}

pub fn bits_of(builder: &mut Builder, value: Value) -> Value {
    cast(builder, value, builder.function.ty(value).as_int())
}

/// The low and the high word of an i64.
pub fn words(builder: &mut Builder, value: Value) -> [Value; 2] {
    [Op::Low, Op::High].map(|op| builder.inst(op, Type::I32, &[value]))
}

fn call(builder: &mut Builder, routine: Op, op: Op, ty: Type, args: &[Value]) -> Expansion {
    if (op, ty) == (Op::Popcnt, Type::I64) {
        let [low, high] = words(builder, args[0]).map(|word| builder.call(routine, &[word], &[Type::I32])[0]);
        let count = builder.binary(Op::Add, low, high);
        return Expansion::Into(builder.inst(Op::ExtendU, ty, &[count]));
    }
    let args: Args = args.iter().map(|&arg| bits_of(builder, arg)).collect();
    if ty == Type::Void {
        builder.call(routine, &args, &[]);
        return Expansion::Drop;
    }
    let result = builder.call(routine, &args, &[ty.as_int()])[0];
    Expansion::Into(if op == Op::FNe { builder.binary_with(Op::Eq, result, 0) } else { cast(builder, result, ty) })
}

fn word(access: Access, index: u8) -> Access {
    let bytes = access.bytes.min(4);
    Access { signed: access.signed && bytes < 4, ..access.piece(bytes, index) }
}

fn load(builder: &mut Builder, ty: Type, access: Access, pointer: Value) -> Value {
    let low = builder.load(Type::I32, word(access, 0), pointer);
    let bits = match (ty.bits(), access.bytes) {
        (32, _) => low,
        (_, 8) => {
            let high = builder.load(Type::I32, word(access, 1), pointer);
            builder.inst(Op::Pair, Type::I64, &[low, high])
        }
        _ => builder.inst(if access.signed { Op::ExtendS } else { Op::ExtendU }, Type::I64, &[low]),
    };
    cast(builder, bits, ty)
}

fn store(builder: &mut Builder, access: Access, pointer: Value, value: Value) {
    let bits = bits_of(builder, value);
    let words = if builder.function.ty(bits) == Type::I64 { words(builder, bits) } else { [bits; 2] };
    for (index, &value) in (0..).zip(&words[..usize::from(access.bytes).div_ceil(4)]) {
        builder.store(word(access, index), pointer, value);
    }
}

fn on_bits(builder: &mut Builder, op: Op, ty: Type, args: &[Value]) -> Value {
    let bits: Args = args.iter().map(|&arg| bits_of(builder, arg)).collect();
    let result = match op {
        Op::Select => builder.select(bits[0], bits[1], bits[2]),
        Op::FNeg => builder.binary_with(Op::Xor, bits[0], ty.sign_bit()),
        Op::FAbs => builder.binary_with(Op::And, bits[0], !ty.sign_bit()),
        _ => {
            let magnitude = builder.binary_with(Op::And, bits[0], !ty.sign_bit());
            let sign = builder.binary_with(Op::And, bits[1], ty.sign_bit());
            builder.binary(Op::Or, magnitude, sign)
        }
    };
    cast(builder, result, ty)
}

/// Expands `FMin` or `FMax`. Equal operands may be zeros of different signs, so their bits are combined. Unordered
/// operands are added, which gives a quiet NaN.
fn float_min_max(builder: &mut Builder, op: Op, a: Value, b: Value) -> Value {
    let (combine, if_less, if_greater) = if op == Op::FMin { (Op::Or, a, b) } else { (Op::And, b, a) };
    let bits = [a, b].map(|value| bits_of(builder, value));
    let combined = builder.binary(combine, bits[0], bits[1]);
    let combined = cast(builder, combined, builder.function.ty(a));
    let mut result = builder.binary(Op::FAdd, a, b);
    for (comparison, left, right, chosen) in
        [(Op::FEq, a, b, combined), (Op::FLt, a, b, if_less), (Op::FLt, b, a, if_greater)]
    {
        let holds = builder.binary(comparison, left, right);
        result = builder.select(holds, chosen, result);
    }
    result
}
