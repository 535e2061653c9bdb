//! Decodes constant expressions, and folds those that read no global.

use planish_ir::{Op, Type};
use wasmparser::{ConstExpr, Operator};

use crate::module::{Global, Init, Module, Step};
use crate::{Error, ValueType, uses};

impl Module<'_> {
    /// The expression must be valid.
    pub(crate) fn constant(&mut self, expression: &ConstExpr) -> Result<Init, Error> {
        let mut steps = Vec::new();
        for operator in expression.get_operators_reader().into_iter_with_offsets() {
            let (operator, at) = operator?;
            uses::refuse_gc(&operator, at)?;
        }
        let mut operators = expression.get_operators_reader();
        loop {
            let (operator, at) = operators.read_with_offset()?;
            let step = match operator {
                Operator::I32Const { value } => Step::Number(Type::I32, value.cast_unsigned().into()),
                Operator::I64Const { value } => Step::Number(Type::I64, value.cast_unsigned()),
                Operator::GlobalGet { global_index } => match self.globals[global_index as usize] {
                    Global { init: None | Some(Init::Expression(_)), .. } => Step::Global(global_index),
                    Global { init: Some(Init::Global(original)), .. } => Step::Global(original),
                    Global { init: Some(Init::Bits(bits)), ty } if ty.value == ValueType::I32 => {
                        Step::Number(Type::I32, bits)
                    }
                    Global { init: Some(Init::Bits(bits)), ty } if ty.value == ValueType::I64 => {
                        Step::Number(Type::I64, bits)
                    }
                    Global { init: Some(whole), .. } => return Ok(whole),
                },
                Operator::I32Add | Operator::I64Add => combine(&mut steps, Op::Add, u64::wrapping_add),
                Operator::I32Sub | Operator::I64Sub => combine(&mut steps, Op::Sub, u64::wrapping_sub),
                Operator::I32Mul | Operator::I64Mul => combine(&mut steps, Op::Mul, u64::wrapping_mul),
                // No constant operator takes operands of these types, so each of these is the whole expression.
                Operator::F32Const { value } => return Ok(Init::Bits(value.bits().into())),
                Operator::F64Const { value } => return Ok(Init::Bits(value.bits())),
                Operator::V128Const { value } => return Ok(Init::Vector(*value.bytes())),
                Operator::RefNull { .. } => return Ok(Init::Bits(0)),
                Operator::RefFunc { function_index } => return Ok(Init::Func(function_index)),
                Operator::End => break,
                _ => return Err(Error::unsupported(format!("the constant operator {operator:?}"), at)),
            };
            steps.push(step);
        }
        Ok(match steps[..] {
            [Step::Number(_, bits)] => Init::Bits(bits),
            [Step::Global(global)] => Init::Global(global),
            _ => {
                self.expressions.push(steps);
                Init::Expression(self.expressions.len() - 1)
            }
        })
    }
}

/// The step for a binary operator. If both operands are numbers, pops them and returns the folded number.
fn combine(steps: &mut Vec<Step>, op: Op, fold: fn(u64, u64) -> u64) -> Step {
    let [.., Step::Number(ty, left), Step::Number(_, right)] = steps[..] else { return Step::Binary(op) };
    steps.truncate(steps.len() - 2);
    Step::Number(ty, fold(left, right) & ty.mask())
}
