//! Checks that every linked function and every imported memory, table, global and tag is bound to an item of a matching type.

use planish_ir::{Block, Edge, Op, Space, Trap, Type, Value};

use super::init::failure;
use crate::emit::Emitter;
use crate::module::Item;
use crate::plan::descriptor::{self, WordIndex, global, memory, refined, table};
use crate::plan::routines::Service;
use crate::{GlobalType, Heap, ItemType, Limits};

pub fn check_bindings(emit: &mut Emitter) {
    let plan = emit.plan;
    if plan.layout.bindings.is_empty() {
        return;
    }
    let mut checker = Checker { unlinkable: failure(emit, Trap::Unlinkable), emit };
    for (&item, &binding) in &plan.layout.bindings {
        let descriptor = checker.unseal(binding);
        match plan.module.item_type(item) {
            ItemType::Function(_) => unreachable!("a global stands for a linked function"),
            ItemType::Tag(ty) => {
                for (offset, bits) in (0..).step_by(8).zip(ty.words()) {
                    let found = checker.emit.load_at(Space::Indirect, Type::I64, descriptor, offset);
                    let expected = checker.emit.constant(Type::I64, bits);
                    checker.require(Op::Eq, found, expected);
                }
            }
            ItemType::Memory(ty) => {
                checker.require_flags(descriptor, memory::flags(ty));
                checker.require_limits(descriptor, memory::PAGES, memory::MAXIMUM, ty.limits);
            }
            ItemType::Table(ty) => {
                checker.require_i32(descriptor, table::TYPE.offset(plan.config.target.word), table::type_code(ty));
                checker.require_held_type(item);
                checker.require_limits(descriptor, table::SIZE, table::MAXIMUM, ty.limits);
            }
            ItemType::Global(ty)
                if !ty.mutable && !ty.value.is_number() && plan.config.features.function_references() =>
            {
                checker.require_i32(descriptor, global::IS_MUTABLE, 0);
                checker.require_subtype(item, descriptor, ty);
            }
            ItemType::Global(ty) => {
                checker.require_i32(descriptor, global::TYPE, global::type_code(ty));
                checker.require_i32(descriptor, global::IS_MUTABLE, ty.mutable.into());
                checker.require_held_type(item);
            }
        }
    }
    for &function in plan.module.function_globals.keys() {
        let Some(global) = plan.module.linked_import(function) else { continue };
        let (reference, ty) = (checker.emit.global_get(global), plan.module.functions[function as usize]);
        let (suits, zero) = (checker.emit.call_routine(Service::HasType(ty), &[reference]), checker.emit.word(0));
        checker.require(Op::Ne, suits, zero);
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
        let expected = emit.seal(instance, descriptor);
        self.require(Op::Eq, seal, expected);
        self.require(Op::Ne, descriptor, null);
        descriptor
    }

    fn require_i32(&mut self, descriptor: Value, offset: i32, expected: u32) {
        let (found, expected) =
            (self.emit.load_at(Space::Indirect, Type::I32, descriptor, offset), self.emit.i32(expected));
        self.require(Op::Eq, found, expected);
    }

    fn require_held_type(&mut self, item: Item) {
        if self.emit.plan.module.type_held_by(item).is_some() {
            let (suits, zero) = (self.emit.call_routine(Service::HoldsType(item), &[]), self.emit.word(0));
            self.require(Op::Ne, suits, zero);
        }
    }

    /// An immutable global may hold a narrower reference than its importer asks for.
    fn require_subtype(&mut self, item: Item, descriptor: Value, ty: GlobalType) {
        use refined::{BOTTOM, DEFINED, NON_NULL};
        let free_heap = if ty.refinement.heap == Heap::Bottom { 0 } else { BOTTOM | DEFINED };
        let free = free_heap | if ty.refinement.is_non_null { 0 } else { NON_NULL };
        let found = self.emit.load_at(Space::Indirect, Type::I32, descriptor, global::TYPE);
        let (rest, wanted) =
            (self.emit.binary_with(Op::Or, found, free.into()), self.emit.i32(global::type_code(ty) | free));
        self.require(Op::Eq, rest, wanted);
        if let Heap::Defined(_) = ty.refinement.heap {
            let (is_bottom, done) =
                (self.emit.binary_with(Op::And, found, BOTTOM.into()), self.emit.function.add_block(&[]));
            self.emit.leave_if(is_bottom, Edge::new(done, &[]));
            self.require_held_type(item);
            self.emit.jump(done, &[]);
            self.emit.block = done;
        }
    }

    /// Only on Linux may a memory be mapped as well.
    fn require_flags(&mut self, descriptor: Value, expected: u32) {
        let offset = memory::FLAGS.offset(self.emit.pointer);
        let mut flags = self.emit.load_at(Space::Indirect, Type::I32, descriptor, offset);
        if self.emit.plan.config.os.is_linux() {
            let is_mapped = self.emit.binary_with(Op::And, flags, memory::MAPPED.into());
            let without = self.emit.binary_with(Op::And, flags, (!(memory::MAPPED | memory::UNRESERVED)).into());
            flags = self.emit.select(is_mapped, without, flags);
        }
        let expected = self.emit.i32(expected);
        self.require(Op::Eq, flags, expected);
    }

    fn require_limits(&mut self, descriptor: Value, size: WordIndex, maximum: WordIndex, limits: Limits) {
        let pointer = self.emit.pointer;
        let ty = if limits.minimum > pointer.mask() { Type::I64 } else { pointer };
        let size = self.emit.load_word(Space::Indirect, descriptor, size);
        let (least, size) = (self.emit.constant(ty, limits.minimum), self.emit.resize(size, ty));
        self.require(Op::LeU, least, size);
        if limits.maximum.is_some() {
            let most = self.emit.word(descriptor::maximum_word(limits.maximum, pointer));
            let maximum = self.emit.load_word(Space::Indirect, descriptor, maximum);
            self.require(Op::LeU, maximum, most);
        }
    }
}
