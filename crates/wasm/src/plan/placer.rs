//! Makes an instance's layout. Fields are placed downwards from the context, the most used first, because short offsets
//! have the cheapest encodings.

mod exceptions;

use std::ops::Range;

use planish_target::Os;

use super::constant_table::{ConstantTables, initial_size};
use super::descriptor::{self, WordIndex, mailbox};
use super::funcrefs::{ElementKind, Funcrefs};
use super::guest_layout::{GuestLayout, MemoryFit};
use super::layout::{
    GlobalHome, InstanceLayout, Mapping, MemoryHome, MemoryStart, Restored, Room, SuspensionFields, TableHome,
    unwind_field,
};
use super::recursion::Recursion;
use super::trampoline::{ForeignTailCalls, TrampolineFields};
use super::{sparse, stack_pointer};
use crate::module::{Init, Item, Mode, Module};
use crate::profile::{Survey, format};
use crate::uses::Use;
use crate::wasi::{Call, Served};
use crate::{Abi, AddressType, Bounds, Config, Error, MemoryType, Slots, TrapStack, ValueType, limits, loadable};

struct Placer<'a> {
    module: &'a Module<'a>,
    config: &'a Config,
    layout: InstanceLayout,
    /// The bytes of state so far.
    used: u64,
    /// The bytes of the memories in the instance so far.
    memory_bytes: u64,
}

pub fn lay_out(
    module: &Module,
    config: &Config,
    constant_tables: &ConstantTables,
    funcrefs: &Funcrefs,
    recursion: &Recursion,
    survey: Option<&Survey>,
    foreign_tail_calls: Option<&ForeignTailCalls>,
) -> Result<InstanceLayout, Error> {
    config.sparse.map(|_| sparse::check(module)).transpose()?;
    let records_frame = config.abi == Abi::Instance || config.target.borrows_host_registers;
    let used = if records_frame { unwind_field(config).offset.unsigned_abs().into() } else { 0 };
    let mut placer = Placer { module, config, layout: InstanceLayout::default(), used, memory_bytes: 0 };
    if config.suspends {
        placer.layout.suspension = Some(SuspensionFields {
            length: placer.words(1)?,
            room: placer.words(1)?,
            outermost: (recursion.reentrant || funcrefs.shared).then(|| placer.words(1)).transpose()?,
            reason: config.sparse.and(config.fuel).map(|_| placer.place(4, 4)).transpose()?,
            needed_stack: (config.os.is_linux() && recursion.needs_stack_limit())
                .then(|| placer.words(1))
                .transpose()?,
        });
    }
    if recursion.needs_stack_limit() {
        placer.layout.stack_limit = Some(placer.words(1)?);
    }
    let fuel_bytes = if funcrefs.shared { descriptor::fuel::LINKED_END } else { descriptor::fuel::END };
    placer.layout.fuel =
        config.fuel.filter(|_| !config.is_loadable).map(|_| placer.place(fuel_bytes as u64, 8)).transpose()?;
    // An image's loader sets the modes for it.
    if config.abi == Abi::Instance
        && !config.is_loadable
        && config.target.float_modes.is_some()
        && module.uses.contains(&Use::FloatModes)
    {
        placer.layout.float_modes = Some(placer.place(4, 4)?);
    }
    placer.layout.trap_address = config.locates_traps.then(|| placer.words(1)).transpose()?;
    if config.trap_stack == TrapStack::Restore
        && let Some(global) = stack_pointer::find(module)
    {
        let bytes = config.lower(module.globals[global as usize].ty.value).bytes();
        placer.layout.restored = Some(Restored { global, at_entry: placer.place(bytes.into(), bytes)? });
    }
    if let Some(bytes) = config.guest_stack {
        placer.layout.first_address = GuestLayout::find(module, config, 0).first_address(module, bytes)?;
    }
    for (index, &ty) in (0..).zip(&module.memories) {
        let home = placer.place_memory(index, ty)?;
        placer.layout.memories.push(home);
    }
    placer.place_globals()?;
    placer.place_overflow(funcrefs.shared)?;
    if recursion.reentrant && config.abi == Abi::Direct {
        placer.layout.outer_stack_limit = Some(placer.words(1)?);
    }
    placer.layout.incarnation = recursion.reentrant.then(|| placer.place(4, 4)).transpose()?;
    placer.place_wasi()?;
    placer.place_table_fields(constant_tables, funcrefs)?;
    placer.place_exceptions(funcrefs.shared)?;
    placer.place_segment_lengths()?;
    for export in &module.exports {
        placer.descriptor(module.linked_item(export.item))?;
    }
    if let Some(calls) = foreign_tail_calls {
        let mailbox_bytes = mailbox::SLOTS + calls.slot_bytes;
        let below = mailbox::OFFER.unsigned_abs();
        // The instance's own offer takes the four bytes after the mailbox's.
        let start = placer.place((below + mailbox_bytes).into(), 8)?;
        let (offer, mailbox, capacity) = (start + 4, start - mailbox::OFFER, calls.capacity());
        placer.layout.trampoline = Some(TrampolineFields { offer, mailbox, mailbox_bytes, capacity });
    }
    let record_bytes = funcrefs.functions.len() as u64 * u64::from(funcrefs.record_bytes);
    placer.layout.records = placer.place(record_bytes, config.target.word.bytes())?;
    placer.layout.shared_elements = placer.place_elements(ElementKind::Shared)?;
    placer.layout.elements = placer.place_elements(ElementKind::Plain)?;
    placer.place_exnref_store(recursion.reentrant)?;
    if config.os.is_linux() && recursion.has_deep_functions() {
        placer.layout.thread = Some(placer.place(descriptor::thread::END.into(), 8)?);
    }
    if let Some(survey) = survey.filter(|_| config.instruments) {
        placer.layout.profile = Some(placer.place(format::file_bytes(survey.counters), 4)?);
    }
    placer.finish(funcrefs)
}

impl Placer<'_> {
    fn place(&mut self, bytes: u64, align: u32) -> Result<i32, Error> {
        self.used = (self.used + bytes).next_multiple_of(align.into());
        Ok(-(fit(self.used, "the instance's state", "--table")? as i32))
    }

    fn words(&mut self, count: u64) -> Result<i32, Error> {
        let word = self.config.target.word.bytes();
        self.place(count * u64::from(word), word)
    }

    fn offset(&self, word: WordIndex) -> i32 {
        word.offset(self.config.target.word)
    }

    fn bind(&mut self, item: Item) -> Result<(), Error> {
        let binding = self.place(self.offset(descriptor::SEALED_END) as u64, 8)?;
        self.layout.bindings.insert(item, binding);
        Ok(())
    }

    /// The item's descriptor, if it has one in the instance. The first call places it.
    fn descriptor(&mut self, item: Item) -> Result<Option<i32>, Error> {
        // A descriptor says that a memory lies in one piece.
        let is_sparse = matches!(item, Item::Memory(_)) && self.config.sparse.is_some();
        if !self.module.exported.contains(&item) || self.module.imported.contains(&item) || is_sparse {
            return Ok(None);
        }
        if !self.layout.descriptors.contains_key(&item) {
            let word = self.config.target.word.bytes();
            let (bytes, align) = match item {
                Item::Function(_) | Item::Tag(_) => return Ok(None),
                Item::Memory(_) => (self.offset(descriptor::memory::END), word),
                Item::Table(_) => (self.offset(descriptor::table::END), word),
                Item::Global(_) => (descriptor::global::END, 8),
            };
            let tail = self.module.type_held_by(item).map_or(0, |_| descriptor::refined::TAIL_BYTES);
            let offset = self.place((bytes + tail) as u64, align)?;
            self.layout.descriptors.insert(item, offset);
        }
        Ok(Some(self.layout.descriptors[&item]))
    }

    /// A size that can change lies in the item's descriptor, at `size`, or else in a field of its own.
    fn room(&mut self, item: Item, initial: u64, capacity: u64, size: WordIndex) -> Result<Room, Error> {
        if capacity == initial {
            return Ok(Room { initial, capacity, size: None });
        }
        let size = match self.descriptor(item)? {
            Some(descriptor) => descriptor + self.offset(size),
            None => self.words(1)?,
        };
        Ok(Room { initial, capacity, size: Some(size) })
    }

    fn place_memory(&mut self, index: u32, ty: MemoryType) -> Result<MemoryHome, Error> {
        let (module, config, item) = (self.module, self.config, Item::Memory(index));
        if module.imported.contains(&item) {
            self.bind(item)?;
            return Ok(MemoryHome::Imported);
        }
        if config.sparse.is_some() {
            return self.place_sparse_memory(ty);
        }
        let (exported, minimum) = (module.exported.contains(&item), ty.limits.minimum);
        if exported && minimum > config.target.word.mask() {
            return Err(Error::past_limit("pages in an exported memory", config.target.word.mask()));
        }
        let grows = exported || module.uses.contains(&Use::MemoryGrow(index));
        let most_pages = if grows { ty.limits.maximum.unwrap_or(ty.most_pages()) } else { minimum };
        let (declared, first) = (ty.bytes(minimum), self.layout.first_address_of(index));
        let wanted = config.memory.map(|bytes| bytes.saturating_add(first)).unwrap_or(match config.os {
            Os::BareMetal => declared,
            Os::Linux(_) => declared.max(Config::LINUX_MEMORY_ROOM),
        });
        let end = if wanted <= declared { wanted } else { ty.bytes((wanted >> ty.page_shift).min(most_pages)) };
        if end < declared {
            MemoryFit::new(module, config, index, first..end).check()?;
        }
        let capacity = end - first;
        let initial = declared.min(end) - first;
        let start = match config.os {
            Os::BareMetal => {
                let start = self.memory_bytes.next_multiple_of(8);
                self.memory_bytes = fit(start.saturating_add(capacity), "linear memory", "--memory")?.into();
                MemoryStart::Inside(start as u32)
            }
            Os::Linux(_) if capacity > limits::MEMORY_BYTES => {
                return Err(Error::past_limit("bytes in a memory; reserve less with --memory", limits::MEMORY_BYTES));
            }
            Os::Linux(port) => {
                let step = if end > declared { ty.bytes(1) } else { end };
                let is_narrow = ty.address == AddressType::I32;
                let can_guard = index == 0 && is_narrow && step.is_multiple_of(port.largest_page);
                let guarded = can_guard && config.bounds == Bounds::Guard;
                // Where nothing is checked, the guard pages at least keep a stray access from the host's data.
                let has_guards = guarded || (is_narrow && config.bounds == Bounds::None);
                let end = if guarded { descriptor::mapping::GUARDED_END } else { descriptor::mapping::END };
                let record = self.place(self.offset(end) as u64, 8)?;
                self.layout.descriptors.extend(exported.then_some((item, record)));
                let size = (capacity > initial).then(|| record + self.offset(descriptor::memory::SIZE));
                let start = MemoryStart::Mapped(Mapping { record, has_guards, guarded });
                return Ok(MemoryHome::Own { start, room: Room { initial, capacity, size } });
            }
        };
        Ok(MemoryHome::Own { start, room: self.room(item, initial, capacity, descriptor::memory::SIZE)? })
    }

    /// Only the module can grow it, since nothing can import it.
    fn place_sparse_memory(&mut self, ty: MemoryType) -> Result<MemoryHome, Error> {
        let grows = self.module.uses.contains(&Use::MemoryGrow(0));
        let most_pages = if grows { ty.limits.maximum.unwrap_or(u64::MAX) } else { ty.limits.minimum };
        let capacity = ty.bytes(most_pages.min(sparse::MOST_BYTES >> ty.page_shift));
        let room = self.room(Item::Memory(0), ty.bytes(ty.limits.minimum), capacity, descriptor::memory::SIZE)?;
        let state = self.place(planish_support::sparse::STATE_BYTES.into(), 4)?;
        Ok(MemoryHome::Own { start: MemoryStart::Sparse { state }, room })
    }

    fn place_globals(&mut self) -> Result<(), Error> {
        for (index, global) in (0..).zip(&self.module.globals) {
            let item = Item::Global(index);
            let written = self.module.exported.contains(&item) || self.module.uses.contains(&Use::GlobalSet(index));
            let home = match global.init {
                None => {
                    self.bind(item)?;
                    GlobalHome::Imported
                }
                // An expression gets a field, so that it is evaluated once and not at each use.
                Some(init) if !(global.ty.mutable && written || matches!(init, Init::Expression(_))) => {
                    GlobalHome::Constant(init)
                }
                Some(_) => {
                    let bytes = self.config.lower(global.ty.value).bytes();
                    GlobalHome::Field(match self.descriptor(item)? {
                        Some(descriptor) => descriptor,
                        None => self.place(bytes.into(), bytes.min(8))?,
                    })
                }
            };
            self.layout.globals.push(home);
        }
        Ok(())
    }

    fn place_wasi(&mut self) -> Result<(), Error> {
        let served = Served::new(self.module, self.config);
        let changes_descriptors = served.has_any(&[Call::Close, Call::Renumber, Call::SetFlags]);
        self.layout.wasi_descriptors = changes_descriptors.then(|| self.place(4, 4)).transpose()?;
        self.layout.exit_status = served.has_any(&[Call::Exit, Call::Raise]).then(|| self.place(4, 4)).transpose()?;
        Ok(())
    }

    fn place_overflow(&mut self, shares_funcrefs: bool) -> Result<(), Error> {
        if self.module.uses.contains(&Use::TailCall) {
            // A foreign call adds one pointer to its type's parameters, and no other helper has more than four values.
            let sizes = self.module.types.iter().map(|ty| Slots::overlaid_bytes(&self.config.signature(ty)) + 8);
            let bytes = sizes.fold(32, u32::max);
            let start = self.place(bytes.into(), 8)?;
            self.layout.overflow = Some(start..start + bytes as i32);
            if shares_funcrefs {
                let count = |types: &[ValueType]| types.iter().filter(|&&ty| ty == ValueType::FuncRef).count() as i32;
                let most = self
                    .module
                    .types
                    .iter()
                    .map(|ty| (count(&ty.params) + 1).max(count(&ty.results)))
                    .max()
                    .unwrap_or(1);
                let (start, word) = (self.words(most as _)?, self.config.target.word.bytes() as i32);
                self.layout.funcref_overflow = (0..most).map(|index| start + index * word).collect();
            }
        }
        Ok(())
    }

    /// Leaves the elements to [`Placer::place_elements`].
    fn place_table_fields(&mut self, constant_tables: &ConstantTables, funcrefs: &Funcrefs) -> Result<(), Error> {
        for (index, ty) in (0..).zip(&self.module.tables) {
            let item = Item::Table(index);
            let home = if self.module.imported.contains(&item) {
                self.bind(item)?;
                TableHome::Imported
            } else if constant_tables.contains_key(&index) {
                TableHome::Constant
            } else {
                let initial = initial_size(self.module, self.config, index);
                let grows = self.module.exported.contains(&item) || self.module.uses.contains(&Use::TableGrow(index));
                let default = match self.config.os {
                    Os::BareMetal => initial,
                    Os::Linux(_) => initial.saturating_add(Config::LINUX_TABLE_ROOM),
                };
                let wanted = if grows { self.config.table.unwrap_or(default) } else { initial };
                let capacity = ty.limits.maximum.unwrap_or(u64::MAX).min(wanted.into());
                let room = self.room(item, initial.into(), capacity, descriptor::table::SIZE)?;
                let is_shared = funcrefs.kind_of(ty.element) == ElementKind::Shared;
                TableHome::Own {
                    elements: 0,
                    room,
                    pointer: is_shared.then(|| self.elements_pointer(index)).transpose()?,
                }
            };
            self.layout.tables.push(home);
        }
        Ok(())
    }

    fn place_segment_lengths(&mut self) -> Result<(), Error> {
        let module = self.module;
        let changes = |mode, read, drop| {
            matches!(mode, Mode::Passive) && module.uses.contains(&read) && module.uses.contains(&drop)
        };
        for (index, segment) in (0..).zip(&module.data) {
            if changes(segment.mode, Use::MemoryInit(index), Use::DataDrop(index)) {
                let field = self.place(4, 4)?;
                self.layout.data_lengths.insert(index, field);
            }
        }
        for (index, segment) in (0..).zip(&module.elements) {
            if changes(segment.mode, Use::TableInit(index), Use::ElemDrop(index)) {
                let field = self.place(4, 4)?;
                self.layout.element_lengths.insert(index, field);
            }
        }
        Ok(())
    }

    /// The field for the address of a table's elements.
    fn elements_pointer(&mut self, table: u32) -> Result<i32, Error> {
        match self.descriptor(Item::Table(table))? {
            Some(descriptor) => Ok(descriptor + self.offset(descriptor::table::ELEMENTS)),
            None => self.words(1),
        }
    }

    /// Places the elements of the own tables of one kind side by side, and returns their range.
    fn place_elements(&mut self, kind: ElementKind) -> Result<Range<i32>, Error> {
        let (end, mut homes) = (self.words(0)?, std::mem::take(&mut self.layout.tables));
        for home in &mut homes {
            if let TableHome::Own { elements, room, pointer } = home
                && pointer.is_some() == (kind == ElementKind::Shared)
            {
                *elements = self.words(room.capacity)?;
            }
        }
        self.layout.tables = homes;
        Ok(self.words(0)?..end)
    }

    /// The host's context pointer comes last, which puts it at the start of the instance. The sealed address of the
    /// fuel follows it, if other instances can call this one. An image has its prefix there, with the fuel in it.
    fn finish(mut self, funcrefs: &Funcrefs) -> Result<InstanceLayout, Error> {
        let bytes = self.offset(descriptor::SEALED_END) as u64 * (1 + u64::from(funcrefs.shared));
        let has_channel = self.layout.exceptions.is_some_and(|it| it.has_channel);
        let bytes = if has_channel { self.offset(descriptor::channel::END) as u64 } else { bytes };
        let bytes =
            if self.config.is_loadable { loadable::prefix_bytes(self.module, self.config).into() } else { bytes };
        self.layout.context = self.place(bytes, 16)?.unsigned_abs();
        if self.config.is_loadable {
            self.layout.fuel =
                self.config.fuel.map(|_| planish_image::prefix::FUEL as i32 - self.layout.context as i32);
        }
        if let Some(size) = self.config.sparse {
            let has_memory = !self.module.memories.is_empty();
            self.layout.sparse_ram = sparse::divide(size, self.layout.context, self.config.frames_room, has_memory)?;
            self.memory_bytes = self.layout.sparse_ram.map_or(0, |ram| ram.bytes.into());
        }
        self.layout.bytes = fit((self.used + self.memory_bytes).next_multiple_of(8), "the instance", "--memory")?;
        Ok(self.layout)
    }
}

fn fit(bytes: u64, what: &str, flag: &str) -> Result<u32, Error> {
    if bytes > limits::INSTANCE_BYTES {
        let message =
            format!("{what} takes {bytes} bytes, but an instance must be under 2 GiB; reserve less with {flag}");
        return Err(Error::TooLarge { message });
    }
    Ok(bytes as u32)
}
