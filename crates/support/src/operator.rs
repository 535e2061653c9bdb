//! Translates the operators that work on the stack alone. Those that would need a routine are left out.

use planish_ir::{Access, Builder, Op, Space, Type, Value};
use wasmparser::{MemArg, Operator};

pub(crate) fn pop(stack: &mut Vec<Value>) -> Value {
    stack.pop().expect("valid code has its operands")
}

/// The operation of a binary operator, and whether it takes its operands in reverse.
fn binary(operator: &Operator) -> Option<(Op, bool)> {
    use Operator::*;
    Some(match operator {
        I32Add | I64Add => (Op::Add, false),
        I32Sub | I64Sub => (Op::Sub, false),
        I32Mul | I64Mul => (Op::Mul, false),
        I32DivS => (Op::DivS, false),
        I32DivU => (Op::DivU, false),
        I32RemU => (Op::RemU, false),
        I32And | I64And => (Op::And, false),
        I32Or | I64Or => (Op::Or, false),
        I32Xor | I64Xor => (Op::Xor, false),
        I32Shl | I64Shl => (Op::Shl, false),
        I32ShrS | I64ShrS => (Op::ShrS, false),
        I32ShrU | I64ShrU => (Op::ShrU, false),
        I32Eq | I64Eq => (Op::Eq, false),
        I32Ne | I64Ne => (Op::Ne, false),
        I32LtS | I64LtS => (Op::LtS, false),
        I32LtU | I64LtU => (Op::LtU, false),
        I32LeS | I64LeS => (Op::LeS, false),
        I32LeU | I64LeU => (Op::LeU, false),
        I32GtS | I64GtS => (Op::LtS, true),
        I32GtU | I64GtU => (Op::LtU, true),
        I32GeS | I64GeS => (Op::LeS, true),
        I32GeU | I64GeU => (Op::LeU, true),
        _ => return None,
    })
}

/// One space serves every access, since those of one routine may alias.
fn access(memarg: MemArg, bytes: u8) -> Access {
    Access::new(Space::Linear, bytes, memarg.offset as i32)
}

pub(crate) fn translate(operator: &Operator, builder: &mut Builder, stack: &mut Vec<Value>) {
    let mut pop = || pop(stack);
    let value = match *operator {
        Operator::I32Const { value } => builder.constant(Type::I32, value as u64),
        Operator::I64Const { value } => builder.constant(Type::I64, value as u64),
        Operator::I32Eqz | Operator::I64Eqz => builder.binary_with(Op::Eq, pop(), 0),
        Operator::I32Clz => builder.inst(Op::Clz, Type::I32, &[pop()]),
        Operator::I64ExtendI32S => builder.inst(Op::ExtendS, Type::I64, &[pop()]),
        Operator::I64ExtendI32U => builder.inst(Op::ExtendU, Type::I64, &[pop()]),
        Operator::I32Load { memarg } => builder.load(Type::I32, access(memarg, 4), pop()),
        Operator::I32Load8U { memarg } => builder.load(Type::I32, access(memarg, 1), pop()),
        Operator::I32Load16U { memarg } => builder.load(Type::I32, access(memarg, 2), pop()),
        Operator::I32Store { memarg } | Operator::I32Store8 { memarg } | Operator::I32Store16 { memarg } => {
            let bytes = 1 << memarg.max_align;
            let (value, pointer) = (pop(), pop());
            return builder.store(access(memarg, bytes), pointer, value);
        }
        Operator::Select => {
            let (condition, otherwise, then) = (pop(), pop(), pop());
            builder.select(condition, then, otherwise)
        }
        Operator::Drop => {
            pop();
            return;
        }
        _ => {
            let (op, reversed) = binary(operator).unwrap_or_else(|| panic!("a routine must not use {operator:?}"));
            let (right, left) = (pop(), pop());
            if reversed { builder.binary(op, right, left) } else { builder.binary(op, left, right) }
        }
    };
    stack.push(value);
}
