//! How far one function's frame reaches below the guest's stack pointer.
//!
//! One linear pass over the operators tracks constants and frame addresses. A leaf function may use its frame without
//! moving the stack pointer, so the size comes from the addresses and not from writes of the global.

use rustc_hash::FxHashMap;
use wasmparser::{BlockType, ContType, FrameKind, FuncType, ModuleArity, Operator, RefType, SubType};

use super::STACK_ALIGNMENT;
use crate::module::{Code, Module};

#[derive(Clone, Copy)]
enum Known {
    Constant(i64),
    /// At most so many bytes below the stack pointer that the function was entered with.
    Below(i64),
    Nothing,
}

#[derive(Default)]
struct Reader {
    operands: Vec<Known>,
    /// Each local's value, and the stretch of straight-line code that set it. A constant is valid only in that stretch.
    locals: FxHashMap<u32, (Known, u32)>,
    stretch: u32,
    /// For each open block, whether it is a loop or lies in one.
    repeats: Vec<bool>,
    frame: i64,
}

/// The size of the frame. `None` if it is dynamic, as with `alloca`, or if the function switches stacks.
pub fn frame_bytes(module: &Module, code: &Code, stack_pointer: u32) -> Option<u64> {
    let mut reader = Reader::default();
    for operator in code.body.get_operators_reader().ok()? {
        reader.read(module, stack_pointer, &operator.ok()?)?;
    }
    Some(reader.frame.unsigned_abs().next_multiple_of(STACK_ALIGNMENT))
}

impl Reader {
    fn pop(&mut self) -> Known {
        self.operands.pop().unwrap_or(Known::Nothing)
    }

    fn read(&mut self, module: &Module, stack_pointer: u32, operator: &Operator) -> Option<()> {
        use Known::{Below, Constant, Nothing};
        let result = match *operator {
            Operator::I32Const { value } => Constant(value.into()),
            Operator::I64Const { value } => Constant(value),
            Operator::GlobalGet { global_index } if global_index == stack_pointer => Below(self.frame),
            Operator::GlobalSet { global_index } if global_index == stack_pointer => {
                return matches!(self.pop(), Below(_)).then_some(());
            }
            Operator::LocalGet { local_index } => match self.locals.get(&local_index) {
                Some(&(known, stretch)) if stretch == self.stretch || matches!(known, Below(_)) => known,
                Some(_) | None => Nothing,
            },
            Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                let known = self.pop();
                self.locals.insert(local_index, (known, self.stretch));
                self.operands.extend(matches!(operator, Operator::LocalTee { .. }).then_some(known));
                return Some(());
            }
            Operator::I32Sub | Operator::I64Sub => match (self.pop(), self.pop()) {
                (Constant(bytes), Below(depth)) => self.lower(depth, bytes)?,
                (Nothing, Below(depth)) if depth == self.frame => return None,
                _ => Nothing,
            },
            Operator::I32Add | Operator::I64Add => match (self.pop(), self.pop()) {
                (Constant(bytes), Below(depth)) | (Below(depth), Constant(bytes)) => {
                    self.lower(depth, bytes.saturating_neg())?
                }
                _ => Nothing,
            },
            Operator::I32And | Operator::I64And => match (self.pop(), self.pop()) {
                (Constant(mask @ ..0), Below(depth)) => self.lower(depth, !mask & -(STACK_ALIGNMENT as i64))?,
                _ => Nothing,
            },
            // LLVM may reuse the result of `memcpy`, `memmove` or `memset`, their first argument, as the frame's base.
            Operator::Call { function_index }
                if let crate::FuncType { params, results, .. } = module.function_type(function_index)
                    && (params.len(), results.len()) == (3, 1) =>
            {
                match (self.pop(), self.pop(), self.pop()) {
                    (_, _, Below(depth)) if depth == self.frame => Below(depth),
                    _ => Nothing,
                }
            }
            _ => {
                self.skip(module, operator);
                return Some(());
            }
        };
        self.operands.push(result);
        Some(())
    }

    fn lower(&mut self, depth: i64, bytes: i64) -> Option<Known> {
        let lower = depth.saturating_add(bytes);
        // Anything but an aligned step down from the frame's base is arithmetic on a variable's address.
        if depth == self.frame && bytes > 0 && bytes.unsigned_abs().is_multiple_of(STACK_ALIGNMENT) {
            if self.repeats.last() == Some(&true) {
                return None;
            }
            self.frame = lower;
        }
        Some(Known::Below(lower))
    }

    fn skip(&mut self, module: &Module, operator: &Operator) {
        let counts = |ty: &crate::FuncType, more| Some((ty.params.len() + more, ty.results.len()));
        let arity = match *operator {
            Operator::Call { function_index } => counts(module.function_type(function_index), 0),
            Operator::CallIndirect { type_index, .. } | Operator::CallRef { type_index } => {
                counts(module.ty(module.type_ids[type_index as usize]), 1)
            }
            Operator::Block { .. }
            | Operator::If { .. }
            | Operator::Loop { .. }
            | Operator::Try { .. }
            | Operator::TryTable { .. } => {
                self.repeats.push(matches!(operator, Operator::Loop { .. }) || self.repeats.last() == Some(&true));
                None
            }
            Operator::End | Operator::Delegate { .. } => {
                self.repeats.pop();
                None
            }
            _ => operator.operator_arity(&NoModule).map(|(taken, given)| (taken as usize, given as usize)),
        };
        match arity {
            Some((taken, given)) => {
                self.operands.truncate(self.operands.len().saturating_sub(taken));
                self.operands.resize(self.operands.len() + given, Known::Nothing);
            }
            None => {
                self.operands.clear();
                self.stretch += 1;
            }
        }
    }
}

/// Gives the arity of the operators that have a fixed one, which leaves out calls and control flow.
struct NoModule;

impl ModuleArity for NoModule {
    fn sub_type_at(&self, _: u32) -> Option<&SubType> {
        None
    }

    fn tag_type_arity(&self, _: u32) -> Option<(u32, u32)> {
        None
    }

    fn type_index_of_function(&self, _: u32) -> Option<u32> {
        None
    }

    fn func_type_of_cont_type(&self, _: &ContType) -> Option<&FuncType> {
        None
    }

    fn sub_type_of_ref_type(&self, _: &RefType) -> Option<&SubType> {
        None
    }

    fn control_stack_height(&self) -> u32 {
        0
    }

    fn label_block(&self, _: u32) -> Option<(BlockType, FrameKind)> {
        None
    }
}
