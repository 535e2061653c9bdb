//! `NAME_init` and `NAME_deinit`.
//!
//! Initialization trusts only the sealed parts of the storage: the host's pointers, which it keeps, and the mappings of
//! an earlier instance, which it unmaps. It returns its own failures as plain results, so only the start function and
//! the constructors need entries that catch traps.

use planish_ir::{
    Block, DataContents, Edge, FuncId, GuestStack, Linkage, Op, Program, Space, SparseRoutine, Trap, Type,
};

use super::{c_declaration, c_signature, entry, exceptions, fuel, instance_params, link, segments, suspension, wasi};
use crate::Abi;
use crate::emit::Emitter;
use crate::fixed::Argument;
use crate::module::Item;
use crate::plan::descriptor::{WordIndex, global, maximum_word, memory, refined, table, thread};
use crate::plan::layout::{GlobalHome, MemoryHome, MemoryStart, Room, TableHome};
use crate::plan::routines::Service;
use crate::plan::{Helper, Plan};

/// Returns both.
pub fn define(plan: &Plan, program: &mut Program) -> [FuncId; 2] {
    let params = instance_params(plan);
    let declare = |suffix, results| {
        let name = format!("{}_{suffix}", plan.config.name);
        c_declaration(plan, name, c_signature(params.clone(), results), Linkage::Exported)
    };
    let init = plan.function(&params, |emit, instance| {
        emit.is_initializing = true;
        plan.layout.trap_address.into_iter().for_each(|field| set_field(emit, field, emit.pointer, 0));
        emit.next_incarnation();
        suspension::reset(emit);
        emit.init_profile();
        check_cpu(emit);
        // This comes first, so that an earlier instance's memory is given back even if linking fails.
        map_memories(emit);
        link::check_bindings(emit);
        init_counters(emit);
        fuel::init(emit);
        init_globals(emit);
        emit.save_guest_stack();
        init_tables(emit);
        exceptions::init(emit);
        // After this call the optimizer knows no field, so it loads the addresses of shared elements, as it must.
        share(emit, program);
        plan.layout.trampoline.into_iter().for_each(|_| _ = emit.call_routine(Service::OpenMailbox, &[]));
        tag_descriptors(emit);
        (0..plan.module.memories.len() as u32).for_each(|index| init_memory(emit, index));
        // The isolation check lets a helper be called only once every field is set.
        fill_tables(emit);
        segments::write_elements(emit, program);
        segments::write_data(emit, program);
        for entry in entry::define_initializers(plan, program) {
            match plan.config.abi {
                Abi::Instance => {
                    let code = emit.call(Op::Call(entry), instance, &[Type::I32]);
                    emit.return_if(code[0], &code);
                }
                Abi::Direct => _ = emit.call(Op::Call(entry), instance, &[]),
            }
        }
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    let init = program.define(declare("init", vec![Type::I32]), init);
    if let Some(GuestStack { private: Some(pointer), .. }) = &mut program.runtime.guest_stack {
        pointer.initializer = Some(init);
    }
    let deinit = plan.function(&params, |emit, _| {
        emit.next_incarnation();
        suspension::reset(emit);
        plan.layout.mappings().for_each(|(index, ..)| _ = emit.call_routine(Service::Unmap(index), &[]));
        fuel::break_seal(emit);
        emit.ret(&[]);
    });
    [init, program.define(declare("deinit", vec![]), deinit)]
}

/// Defines `NAME_locate_state`. The static instance's own symbol is hidden, since a program that referred to it in a
/// shared library would get a copy.
pub fn define_state_locator(plan: &Plan, program: &mut Program) {
    let body = plan.function(&[], |emit, _| {
        let instance = emit.instance();
        emit.ret(&[instance]);
    });
    let (name, signature) =
        (format!("{}_locate_state", plan.config.name), c_signature(vec![], vec![plan.config.target.word]));
    program.define(c_declaration(plan, name, signature, Linkage::Exported), body);
}

/// A block that returns the trap's code from `NAME_init`.
pub fn failure(emit: &mut Emitter, trap: Trap) -> Block {
    emit.cold_block(&[], |emit, _| {
        let code = emit.i32(trap.code());
        emit.ret(&[code]);
    })
}

fn check_cpu(emit: &mut Emitter) {
    if emit.plan.config.os.is_linux() {
        let supported = emit.inst(Op::CpuIsSupported, Type::I32, &[]);
        let unsupported = failure(emit, Trap::UnsupportedCpu);
        emit.continue_if(supported, Edge::new(unsupported, &[]));
    }
}

/// `NAME_deinit` or the next `NAME_init` gives the mappings back, however initialization ends.
fn map_memories(emit: &mut Emitter) {
    let mut out_of_memory = None;
    for (index, ..) in emit.plan.layout.mappings() {
        let status = emit.call_routine(Service::Map(index), &[]);
        let failed = emit.binary_with(Op::Ne, status, 0);
        let out_of_memory = *out_of_memory.get_or_insert_with(|| failure(emit, Trap::OutOfMemory));
        emit.leave_if(failed, Edge::new(out_of_memory, &[]));
    }
}

fn set_field(emit: &mut Emitter, offset: i32, ty: Type, bits: u64) {
    let value = emit.constant(ty, bits);
    emit.store_field(offset, value);
}

fn set_words(emit: &mut Emitter, descriptor: i32, words: &[(WordIndex, u64)]) {
    for &(word, bits) in words {
        set_field(emit, descriptor + word.offset(emit.pointer), emit.pointer, bits);
    }
}

/// An image's loader has cleared all of the instance.
fn zero(emit: &mut Emitter, space: Space, offset: i32, bytes: u64) {
    if bytes > 0 && !emit.plan.config.is_loadable {
        let args = [emit.state_address(offset), emit.i32(0), emit.word(bytes)];
        emit.inst(Op::Fill(space), Type::Void, &args);
    }
}

/// Clears the fields that entries maintain, and sets the lengths of the segments that can be dropped.
fn init_counters(emit: &mut Emitter) {
    let Plan { module, layout, .. } = emit.plan;
    let [handle, clock] = [thread::HANDLE, thread::CLOCK].map(|offset| layout.thread.map(|cache| cache + offset));
    for field in [layout.stack_limit, layout.outer_stack_limit, handle].into_iter().flatten() {
        set_field(emit, field, emit.pointer, 0);
    }
    for field in [layout.float_modes, clock, layout.exit_status].into_iter().flatten() {
        set_field(emit, field, Type::I32, 0);
    }
    if let Some(field) = layout.wasi_descriptors {
        set_field(emit, field, Type::I32, wasi::FIRST_DESCRIPTORS.into());
    }
    layout.funcref_overflow.iter().for_each(|&field| set_field(emit, field, emit.pointer, 0));
    for (&segment, &field) in &layout.data_lengths {
        set_field(emit, field, Type::I32, module.data[segment as usize].bytes.len() as u64);
    }
    for (&segment, &field) in &layout.element_lengths {
        set_field(emit, field, Type::I32, module.elements[segment as usize].items.len() as u64);
    }
}

/// Has the runtime fill the records and empty the tables of shared funcrefs, if there are any.
fn share(emit: &mut Emitter, program: &mut Program) {
    let plan = emit.plan;
    let Some((_, import)) = plan.routines.get(&Service::Share) else { return };
    let Some(&Argument::Data(table)) = import.arguments.last() else { unreachable!("the entries come last") };
    let entries = plan.funcrefs.functions.iter().map(|&function| {
        let name = plan.config.local_name(&format!("{}.boxed", plan.module.function_name(function)));
        Some(entry::define_boxed(plan, program, function, name, Linkage::Local))
    });
    program.data[table].contents = DataContents::Functions(entries.collect());
    emit.call_routine(Service::Share, &[]);
}

fn init_globals(emit: &mut Emitter) {
    let Plan { module, config, layout, .. } = emit.plan;
    for ((index, declared), &home) in (0..).zip(&module.globals).zip(&layout.globals) {
        let descriptor = layout.descriptors.get(&Item::Global(index)).copied();
        let field = match home {
            GlobalHome::Field(field) => Some(field),
            GlobalHome::Constant(_) | GlobalHome::Imported => descriptor,
        };
        if let Some((field, init)) = field.zip(declared.init) {
            let value = emit.evaluate(init, config.lower(declared.ty.value));
            emit.store_field(field, value);
        }
        if let Some(descriptor) = descriptor {
            set_field(emit, descriptor + global::TYPE, Type::I32, global::type_code(declared.ty).into());
            set_field(emit, descriptor + global::IS_MUTABLE, Type::I32, declared.ty.mutable.into());
        }
    }
}

/// Sets a size that lies in no descriptor.
fn init_size(emit: &mut Emitter, room: Room) {
    if let Some(field) = room.size {
        set_field(emit, field, emit.pointer, room.initial);
    }
}

fn init_tables(emit: &mut Emitter) {
    let Plan { module, layout, .. } = emit.plan;
    for ((index, ty), &home) in (0..).zip(&module.tables).zip(&layout.tables) {
        let TableHome::Own { elements, room, pointer } = home else { continue };
        let descriptor = layout.descriptors.get(&Item::Table(index)).copied();
        if let Some(field) = pointer.or(descriptor.map(|at| at + table::ELEMENTS.offset(emit.pointer))) {
            let elements = emit.state_address(elements);
            emit.store_field(field, elements);
        }
        let Some(descriptor) = descriptor else {
            init_size(emit, room);
            continue;
        };
        let maximum = maximum_word(ty.limits.maximum, emit.pointer);
        let words = [(table::SIZE, ty.limits.minimum), (table::CAPACITY, room.capacity), (table::MAXIMUM, maximum)];
        set_words(emit, descriptor, &words);
        set_field(emit, descriptor + table::TYPE.offset(emit.pointer), Type::I32, table::type_code(*ty).into());
    }
    zero(emit, Space::Indirect, layout.elements.start, layout.elements.len() as u64);
}

/// Runs the initializers of the tables in RAM.
fn fill_tables(emit: &mut Emitter) {
    let plan = emit.plan;
    for (&table, &init) in &plan.module.table_inits {
        let TableHome::Own { room: Room { initial: count @ 1.., .. }, .. } = plan.layout.tables[table as usize] else {
            continue;
        };
        let (zero, count) = (emit.i32(0), emit.i32(count as u32));
        let args = [emit.element_address(table, zero), emit.evaluate(init, emit.pointer), count];
        emit.call_helper(Helper::FillElements(plan.element_kind(table)), &args, &[]);
    }
}

/// Says which function type each exported table or global holds, if it names one.
fn tag_descriptors(emit: &mut Emitter) {
    let plan = emit.plan;
    for (&item, &descriptor) in &plan.layout.descriptors {
        let Some(ty) = plan.module.type_held_by(item) else { continue };
        let type_word = if let Item::Global(_) = item { global::TYPE } else { table::TYPE.offset(emit.pointer) };
        // An image's references mean nothing to another module, so it gives a packed tag that no type has.
        let tag = emit.fixed_argument(plan.tags.get(&ty).copied().unwrap_or(Argument::Number(1)));
        emit.store_field(descriptor + type_word + refined::TAG, tag);
    }
}

fn init_memory(emit: &mut Emitter, index: u32) {
    let layout = &emit.plan.layout;
    let MemoryHome::Own { start, room } = layout.memories[index as usize] else { return };
    let (descriptor, ty) = (layout.descriptors.get(&Item::Memory(index)).copied(), emit.memory_type(index));
    if let Some(descriptor) = descriptor {
        let maximum = maximum_word(ty.limits.maximum, emit.pointer);
        set_words(emit, descriptor, &[(memory::PAGES, ty.limits.minimum), (memory::MAXIMUM, maximum)]);
    }
    if let MemoryStart::Sparse { .. } = start {
        init_size(emit, room);
        emit.call_sparse(SparseRoutine::Init, &[], 0);
    }
    // The runtime has done the rest for a mapping.
    let MemoryStart::Inside(offset) = start else { return };
    if let Some(descriptor) = descriptor {
        let data = emit.memory_base(index);
        emit.store_field(descriptor + memory::DATA.offset(emit.pointer), data);
        set_words(emit, descriptor, &[(memory::SIZE, room.initial), (memory::CAPACITY, room.capacity)]);
        let flags = memory::flags(ty) | if layout.first_address_of(index) > 0 { memory::CUT } else { 0 };
        set_field(emit, descriptor + memory::FLAGS.offset(emit.pointer), Type::I32, flags.into());
    } else {
        init_size(emit, room);
    }
    zero(emit, Space::Linear, offset.cast_signed(), room.initial);
}
