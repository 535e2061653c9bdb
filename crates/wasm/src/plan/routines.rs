//! The symbols by which a module calls the fixed runtime. There is one for each set of constant arguments.

mod trampoline;

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{
    ContextSource, DataContents, Declaration, FuncId, Landmark, Linkage, Memories, Pointee, Pointer, Program,
};

use super::descriptor::{global, memory, spec, table, thread};
use super::funcrefs::TypeTag;
use super::layout::{Mapping, MemoryHome, MemoryStart, Room};
use super::{Helper, Plan};
use crate::Abi;
use crate::fixed::Argument::{Bound, Data, Free, Number, State};
use crate::fixed::{Argument, Routine, RoutineImport};
use crate::module::{Item, TypeId};

/// Something that the module asks of the runtime. A number is that of a memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    StackLimit,
    Map(u32),
    Unmap(u32),
    Grow(u32),
    Share,
    CallForeign(TypeId),
    OpenMailbox,
    PostCall(TypeId),
    Trampoline(TypeId),
    HasType(TypeId),
    /// For an imported table or global.
    HoldsType(Item),
    IsStopped,
    EnterHost,
    LeaveHost,
    SettleLoans,
    SendException,
    ReceiveException,
}

pub type Routines = BTreeMap<Service, (FuncId, RoutineImport)>;
pub type Tags = BTreeMap<TypeId, Argument>;

struct Declarer<'a> {
    program: &'a mut Program,
    routines: Routines,
    tags: Tags,
    /// How many symbols each routine has so far.
    counts: BTreeMap<Routine, u32>,
}

/// Declares whatever the module may call.
pub fn declare(plan: &Plan, program: &mut Program) -> (Routines, Tags) {
    let mut declarer = Declarer { program, routines: Routines::new(), tags: Tags::new(), counts: BTreeMap::new() };
    if let Some(cache) = plan.layout.thread {
        let id = declarer.add(Service::StackLimit, Routine::StackLimit, vec![State(cache), Free, Free]);
        declarer.program.pointers[id] = vec![Pointer::writes(0, thread::END, None)];
    }
    for (index, &home) in (0..).zip(&plan.layout.memories).filter(|_| plan.config.os.is_linux()) {
        let descriptor = match home {
            MemoryHome::Own { start: MemoryStart::Mapped(mapping), room } => {
                declarer.add_mapping(plan, index, mapping, room);
                State(mapping.record)
            }
            MemoryHome::Own { start: MemoryStart::Inside(_) | MemoryStart::Sparse { .. }, .. } => {
                unreachable!("on Linux every memory is mapped")
            }
            MemoryHome::Imported => Bound(plan.layout.bindings[&Item::Memory(index)]),
        };
        declarer.add(Service::Grow(index), Routine::Grow, vec![descriptor, Free]);
    }
    if plan.funcrefs.shared {
        declarer.add_sharing(plan);
        declarer.add_type_tests(plan);
        declarer.add_trampolines(plan);
    }
    if let Some(fields) = plan.layout.exceptions.filter(|it| it.has_channel) {
        let ends =
            [(Service::SendException, Routine::SendException), (Service::ReceiveException, Routine::ReceiveException)];
        for (service, routine) in ends {
            let id = declarer.add(service, routine, vec![State(-(plan.layout.context as i32)), State(fields.pending)]);
            let instance = Pointer { param: 0, to: Pointee::Instance };
            declarer.program.pointers[id] = vec![instance, Pointer::writes(1, crate::Exceptions::BYTES, None)];
        }
    }
    if let Some(fuel) = plan.linked_fuel() {
        declarer.add(Service::IsStopped, Routine::IsStopped, vec![State(fuel)]);
        if plan.config.abi == Abi::Direct {
            declarer.add(Service::EnterHost, Routine::EnterHost, vec![State(fuel)]);
            declarer.add(Service::LeaveHost, Routine::LeaveHost, vec![State(fuel)]);
            declarer.add(Service::SettleLoans, Routine::SettleLoans, vec![State(fuel)]);
        }
    }
    (declarer.routines, declarer.tags)
}

/// The contents of the module's [`spec`].
fn spec_of(Plan { module, funcrefs, layout, .. }: &Plan) -> Vec<u8> {
    let (in_instance, count) =
        (|offset: i32| layout.context.wrapping_add_signed(offset), funcrefs.functions.len() as u32);
    let elements = &layout.shared_elements;
    let mut words = vec![in_instance(layout.records), count, in_instance(elements.start), elements.len() as u32];
    let (mut tags, mut unpacked) = (BTreeMap::new(), Vec::new());
    for &function in &funcrefs.functions {
        let ty = module.functions[function as usize];
        words.push(*tags.entry(ty).or_insert_with(|| match TypeTag::of(module.ty(ty)) {
            TypeTag::Packed(tag) => tag,
            TypeTag::Unpacked(bytes) => {
                let distance = spec::TAGS as u32 + 4 * count + unpacked.len() as u32;
                unpacked.extend(bytes);
                unpacked.resize(unpacked.len().next_multiple_of(4), 0);
                distance
            }
        }));
    }
    words.into_iter().flat_map(u32::to_le_bytes).chain(unpacked).collect()
}

impl Declarer<'_> {
    fn add(&mut self, service: Service, routine: Routine, arguments: Vec<Argument>) -> FuncId {
        let number = self.counts.entry(routine).and_modify(|count| *count += 1).or_insert(1);
        let id = self.program.declarations.push(Declaration {
            name: format!("{}.{number}", routine.symbol()),
            signature: routine.signature(self.program.pointer),
            linkage: Linkage::Runtime { reenters: matches!(routine, Routine::CallForeign | Routine::Trampoline) },
            context: ContextSource::Caller,
            catches: false,
        });
        self.routines.insert(service, (id, RoutineImport { routine, arguments }));
        id
    }

    fn add_sharing(&mut self, plan: &Plan) {
        let Plan { config, funcrefs, layout, .. } = plan;
        if !funcrefs.functions.is_empty() || !layout.shared_elements.is_empty() {
            let spec = config.add_data(self.program, "funcrefs.spec", DataContents::Table(spec_of(plan)), 4);
            // The entries are filled in once they are defined.
            let entries = config.add_data(self.program, "funcrefs.boxed", DataContents::Functions(Vec::new()), 4);
            let id = self.add(
                Service::Share,
                Routine::Share,
                vec![State(-(layout.context as i32)), Data(spec), Data(entries)],
            );
            self.program.pointers[id] = vec![Pointer { param: 0, to: Pointee::Instance }];
        }
        for &helper in plan.helpers.keys() {
            let Helper::ForeignCall(ty) = helper else { continue };
            let arguments = vec![Free, Free, self.tag(plan, ty), layout.fuel.map_or(Number(0), State)];
            let id = self.add(Service::CallForeign(ty), Routine::CallForeign, arguments);
            self.program.pointers[id] = vec![plan.slots_pointer(ty, 1)];
            self.program.funcrefs[id].params = vec![true, false, false, false];
        }
    }

    fn tag(&mut self, Plan { module, config, .. }: &Plan, ty: TypeId) -> Argument {
        *self.tags.entry(ty).or_insert_with(|| match TypeTag::of(module.ty(ty)) {
            TypeTag::Packed(tag) => Number(tag.into()),
            TypeTag::Unpacked(bytes) => {
                Data(config.add_data(self.program, &format!("type{}", ty.0), DataContents::Table(bytes), 4))
            }
        })
    }

    fn add_type_tests(&mut self, plan @ Plan { module, config, layout, .. }: &Plan) {
        let refined = module.indirect_calls().map(|(_, ty)| ty).filter(|&ty| module.ty(ty).refined.is_some());
        let linked = module.function_globals.keys().filter(|&&function| module.linked_import(function).is_some());
        for ty in BTreeSet::from_iter(refined.chain(linked.map(|&function| module.functions[function as usize]))) {
            let arguments = vec![Free, self.tag(plan, ty)];
            let id = self.add(Service::HasType(ty), Routine::HasType, arguments);
            self.program.funcrefs[id].params = vec![true, false];
        }
        for &item in layout.bindings.keys().chain(layout.descriptors.keys()) {
            let Some(tag) = module.type_held_by(item).map(|ty| self.tag(plan, ty)) else { continue };
            let Some(&binding) = layout.bindings.get(&item) else { continue };
            let (offset, is_exact) = match item {
                Item::Global(index) => (global::TYPE, module.globals[index as usize].ty.mutable),
                _ => (table::TYPE.offset(config.target.word), true),
            };
            let arguments = vec![Bound(binding), Number(offset as u64), tag, Number(is_exact.into())];
            self.add(Service::HoldsType(item), Routine::HoldsType, arguments);
        }
    }

    fn add_mapping(&mut self, plan: &Plan, index: u32, mapping: Mapping, room: Room) {
        let (first, flags) = (plan.layout.first_address_of(index), memory::flags(plan.module.memories[index as usize]));
        let mut arguments = vec![State(mapping.record)];
        arguments.extend([first, room.initial, room.capacity, flags.into()].map(Number));
        let (map, unmap) = if mapping.guarded {
            arguments.push(State(0));
            arguments.extend(Landmark::ALL.map(Argument::Landmark));
            arguments.push(plan.layout.trap_address.map_or(Number(0), State));
            (Routine::MapGuarded, Routine::UnmapGuarded)
        } else {
            arguments.push(Number(if mapping.has_guards { Memories::GUARDED_BYTES } else { 0 }));
            (Routine::Map, Routine::Unmap)
        };
        self.add(Service::Map(index), map, arguments);
        self.add(Service::Unmap(index), unmap, vec![State(mapping.record)]);
    }
}
