//! Checks that every imported memory, table and global is bound to an item of a matching type.

use planish_ir::{Block, Edge, Op, Space, Trap, Type, Value};

use super::init::failure;
use crate::emit::Emitter;
use crate::plan::descriptor::{self, Word, global, memory, table};
use crate::{Interface, ItemType, Limits, Platform};

pub fn check_bindings(emit: &mut Emitter) {
    let plan = emit.plan;
    if plan.layout.bindings.is_empty() {
        return;
    }
    let mut checker = Checker { unlinkable: failure(emit, Trap::Unlinkable), emit };
    for (&item, &binding) in &plan.layout.bindings {
        let descriptor = checker.unseal(binding);
        match plan.module.item_type(item) {
            ItemType::Function(_) => unreachable!("the linker binds functions"),
            ItemType::Memory(limits) => {
                checker.require_known_flags(descriptor);
                checker.require_limits(descriptor, memory::PAGES, memory::MAXIMUM, limits);
            }
            ItemType::Table(ty) => {
                checker.require_i32(descriptor, table::TYPE.offset(plan.config.pointer), ty.element.code());
                checker.require_limits(descriptor, table::SIZE, table::MAXIMUM, ty.limits);
            }
            ItemType::Global(ty) => {
                checker.require_i32(descriptor, global::TYPE, ty.value.code());
                checker.require_i32(descriptor, global::IS_MUTABLE, ty.mutable.into());
            }
        }
    }
}

struct Checker<'a, 'e> {
    emit: &'a mut Emitter<'e>,
    unlinkable: Block,
}

impl Checker<'_, '_> {
    fn require(&mut self, comparison: Op, left: Value, right: Value) {
        let holds = self.emit.binary(comparison, left, right);
        self.emit.continue_if(holds, Edge::new(self.unlinkable, &[]));
    }

    /// The pointer of a binding, which must be sealed and not null.
    fn unseal(&mut self, binding: i32) -> Value {
        let emit = &mut *self.emit;
        let descriptor = emit.load_field(emit.pointer, binding);
        let seal = emit.load_field(emit.pointer, binding + descriptor::SEAL.offset(emit.pointer));
        let (instance, null) = (emit.instance(), emit.word(0));
        let key = emit.binary_with(Op::Xor, instance, Interface::SEAL.into());
        let expected = emit.binary(Op::Xor, descriptor, key);
        self.require(Op::Eq, seal, expected);
        self.require(Op::Ne, descriptor, null);
        descriptor
    }

    fn require_i32(&mut self, descriptor: Value, offset: i32, expected: u32) {
        let (found, expected) =
            (self.emit.load_at(Space::Indirect, Type::I32, descriptor, offset), self.emit.i32(expected));
        self.require(Op::Eq, found, expected);
    }

    fn require_known_flags(&mut self, descriptor: Value) {
        let known = self.emit.i32(match self.emit.plan.config.platform {
            Platform::BareMetal => 0,
            Platform::Linux(_) => memory::MAPPED,
        });
        let offset = memory::FLAGS.offset(self.emit.pointer);
        let flags = self.emit.load_at(Space::Indirect, Type::I32, descriptor, offset);
        self.require(Op::LeU, flags, known);
    }

    fn require_limits(&mut self, descriptor: Value, size: Word, maximum: Word, limits: Limits) {
        let (least, size) = (self.emit.word(limits.minimum), self.emit.load_word(Space::Indirect, descriptor, size));
        self.require(Op::LeU, least, size);
        if let Some(most) = limits.maximum {
            let (maximum, most) = (self.emit.load_word(Space::Indirect, descriptor, maximum), self.emit.word(most));
            self.require(Op::LeU, maximum, most);
        }
    }
}
