//! Globals and constant expressions.

use planish_ir::{Space, Type, Value};

use super::Emitter;
use crate::module::{Init, Item, Step};
use crate::plan::layout::GlobalHome;

impl Emitter<'_> {
    pub fn evaluate(&mut self, init: Init, ty: Type) -> Value {
        match init {
            Init::Bits(bits) => self.constant(ty, bits),
            Init::Func(function) => self.ref_func(function),
            Init::Global(global) => self.global_get(global),
            Init::Vector(bytes) => self.function.vector_constant(u128::from_le_bytes(bytes)),
            Init::Expression(index) => self.compute(&self.plan.module.expressions[index]),
        }
    }

    fn compute(&mut self, steps: &[Step]) -> Value {
        let mut stack = Vec::new();
        for &step in steps {
            let value = match step {
                Step::Number(ty, bits) => self.constant(ty, bits),
                Step::Global(global) => self.global_get(global),
                Step::Binary(op) => {
                    let operands = stack.split_off(stack.len() - 2);
                    self.binary(op, operands[0], operands[1])
                }
            };
            stack.push(value);
        }
        stack[0]
    }

    pub fn ref_func(&mut self, function: u32) -> Value {
        if let Some(global) = self.plan.module.linked_import(function) {
            return self.global_get(global);
        }
        let funcrefs = &self.plan.funcrefs;
        if !funcrefs.shared {
            return self.word(1 + u64::from(funcrefs.position(function)));
        }
        self.state_address(self.plan.layout.records + (funcrefs.position(function) * funcrefs.record_bytes) as i32)
    }

    pub fn global_get(&mut self, global: u32) -> Value {
        let declared = self.plan.module.globals[global as usize].ty;
        let ty = self.plan.config.lower(declared.value);
        match self.plan.layout.globals[global as usize] {
            GlobalHome::Constant(init) => self.evaluate(init, ty),
            GlobalHome::Field(offset) => self.load_field(ty, offset),
            GlobalHome::Imported => {
                let descriptor = self.binding(Item::Global(global));
                self.load_at(if declared.mutable { Space::Indirect } else { Space::Constant }, ty, descriptor, 0)
            }
        }
    }

    pub fn global_set(&mut self, global: u32, value: Value) {
        match self.plan.layout.globals[global as usize] {
            GlobalHome::Constant(_) => unreachable!("a global that is written is not constant"),
            GlobalHome::Field(offset) => self.store_field(offset, value),
            GlobalHome::Imported => {
                let descriptor = self.binding(Item::Global(global));
                self.store_at(Space::Indirect, descriptor, 0, value);
            }
        }
    }
}
