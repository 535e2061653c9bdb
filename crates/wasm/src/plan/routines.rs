//! The symbols by which a module calls the fixed runtime. There is one for each set of constant arguments.

use std::collections::BTreeMap;

use planish_ir::{ContextSource, Declaration, FuncId, Landmark, Linkage, Memories, Pointer, Program};

use super::Plan;
use super::descriptor::{memory, thread};
use super::layout::{Mapping, MemoryHome, MemoryStart, Room};
use crate::fixed::Argument::{Bound, Free, Number, State};
use crate::fixed::{Argument, Routine, RoutineImport};
use crate::module::Item;

/// Something that the module asks of the runtime. A number is that of a memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    StackLimit,
    Map(u32),
    Unmap(u32),
    Grow(u32),
}

pub type Routines = BTreeMap<Service, (FuncId, RoutineImport)>;

struct Declarer<'a> {
    program: &'a mut Program,
    routines: Routines,
    /// How many symbols each routine has so far.
    counts: BTreeMap<Routine, u32>,
}

/// Declares whatever the module may call.
pub fn declare(plan: &Plan, program: &mut Program) -> Routines {
    let mut declarer = Declarer { program, routines: Routines::new(), counts: BTreeMap::new() };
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
            MemoryHome::Own { start: MemoryStart::Inside(_), .. } => unreachable!("on Linux every memory is mapped"),
            MemoryHome::Imported => Bound(plan.layout.bindings[&Item::Memory(index)]),
        };
        declarer.add(Service::Grow(index), Routine::Grow, vec![descriptor, Free]);
    }
    declarer.routines
}

impl Declarer<'_> {
    fn add(&mut self, service: Service, routine: Routine, arguments: Vec<Argument>) -> FuncId {
        let number = self.counts.entry(routine).and_modify(|count| *count += 1).or_insert(1);
        let id = self.program.declarations.push(Declaration {
            name: format!("{}.{number}", routine.symbol()),
            signature: routine.signature(self.program.pointer),
            linkage: Linkage::Runtime { reenters: false },
            context: ContextSource::Caller,
            catches: false,
        });
        self.routines.insert(service, (id, RoutineImport { routine, arguments }));
        id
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
