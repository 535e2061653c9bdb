//! Places the fields of [`ExceptionFields`], and the tags.

use super::{Placer, fit};
use crate::module::Item;
use crate::plan::exceptions::{ExceptionFields, PayloadFuncrefs, Store};
use crate::plan::layout::{Room, TableHome};
use crate::tags::{exception, tag};
use crate::uses::Use;
use crate::wasi::Served;
use crate::{Abi, Error, ValueType, limits};

impl Placer<'_> {
    /// It must follow the module's own tables, and precede their elements.
    pub(super) fn place_exceptions(&mut self, shares_funcrefs: bool) -> Result<(), Error> {
        let (module, config) = (self.module, self.config);
        // Even a module that never throws could copy exnrefs from one instance to another.
        module.refuse_imported_exnrefs()?;
        if !module.has_exceptions() {
            return Ok(());
        }
        if module.tags.iter().map(|&ty| module.ty(ty).params.len()).sum::<usize>() > limits::TAG_VALUES {
            return Err(Error::past_limit("values in its tags", limits::TAG_VALUES));
        }
        let (mut value_bytes, mut most_funcrefs) = (0, 0);
        for index in 0..module.tags.len() as u32 {
            let (item, ty) = (Item::Tag(index), module.tag_type(index));
            value_bytes = ty.offsets().1.max(value_bytes);
            most_funcrefs = ty.params.iter().filter(|&&ty| ty == ValueType::FuncRef).count().max(most_funcrefs);
            if module.imported.contains(&item) {
                self.bind(item)?;
            } else {
                let descriptor = self.place(tag::END as u64, 8)?;
                self.layout.descriptors.insert(item, descriptor);
            }
        }
        // An exception from outside may have a tag that the module does not know.
        let served = Served::new(module, config);
        let calls_host = module.imports.iter().any(|it| matches!(it.item, Item::Function(_)) && !served.has(it.item));
        if config.abi == Abi::Instance && (calls_host || shares_funcrefs) {
            value_bytes = value_bytes.max(exception::VALUE_BYTES);
        }
        let pending = self.place((exception::VALUES as u32 + value_bytes).max(exception::END).into(), 8)?;

        let is_private_i32 = |global: u32| {
            module.globals[global as usize].ty.value == ValueType::I32 && !module.is_shared(Item::Global(global))
        };
        let keeps_stack = self.layout.restored.is_some_and(|it| is_private_i32(it.global));
        let thrown_stack = (keeps_stack && module.uses.contains(&Use::Catch)).then(|| self.place(4, 4)).transpose()?;

        let mut funcrefs = None;
        if shares_funcrefs && most_funcrefs > 0 {
            let row = most_funcrefs.next_power_of_two() as u32;
            let capacity = u64::from(row) * (1 + u64::from(self.exnrefs().unwrap_or(0)));
            let (room, pointer) = (Room { initial: capacity, capacity, size: None }, Some(self.words(1)?));
            funcrefs = Some(PayloadFuncrefs { table: self.layout.tables.len() as u32, row });
            self.layout.tables.push(TableHome::Own { elements: 0, room, pointer });
        }
        let has_channel = shares_funcrefs && config.abi == Abi::Instance;
        self.layout.exceptions =
            Some(ExceptionFields { pending, value_bytes, has_channel, thrown_stack, funcrefs, store: None });
        Ok(())
    }

    fn exnrefs(&self) -> Option<u32> {
        let capacity = self.config.exnrefs.unwrap_or_else(|| self.config.default_exnrefs());
        self.module.uses.contains(&Use::Capture).then_some(capacity.max(1))
    }

    /// It must follow the plain elements of tables, since the isolation check lets an index vary only in their field.
    pub(super) fn place_exnref_store(&mut self, is_reentrant: bool) -> Result<(), Error> {
        let (Some(fields), Some(capacity)) = (self.layout.exceptions, self.exnrefs()) else { return Ok(()) };
        let (word, stride) = (self.config.target.word.bytes(), fields.stride());
        fit(u64::from(capacity) * u64::from(12 + word + stride), "the store of exnrefs", "--exnrefs")?;
        let (cursor, pins) = (self.place(4, 4)?, self.place(4, 4)?);
        let outer_pins = is_reentrant.then(|| self.place(4, 4)).transpose()?;
        let mut array = |bytes: u32| self.place(u64::from(capacity) * u64::from(bytes), 8);
        let (pinned, positions, survivors, tags, values) =
            (array(4)?, array(4)?, array(4)?, array(word)?, array(stride)?);
        let store = Store { capacity, cursor, pins, outer_pins, pinned, positions, survivors, tags, values };
        self.layout.exceptions = Some(ExceptionFields { store: Some(store), ..fields });
        Ok(())
    }
}
