//! Globals and constant expressions.

use planish_ir::{Space, Type, Value};

use super::Emitter;
use crate::module::{Init, Item};
use crate::plan::layout::GlobalHome;

impl Emitter<'_> {
    pub fn evaluate(&mut self, init: Init, ty: Type) -> Value {
        match init {
            Init::Bits(bits) => self.constant(ty, bits),
            Init::Func(function) => self.ref_func(function),
            Init::Global(global) => self.global_get(global),
        }
    }

    pub fn ref_func(&mut self, function: u32) -> Value {
        let funcrefs = &self.plan.funcrefs;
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
