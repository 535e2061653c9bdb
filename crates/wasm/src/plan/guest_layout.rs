//! Where a C or Rust guest keeps its stack, data and heap.
//!
//! The linker lays them out in one of two orders: stack, data, heap (Rust's default) or data, stack, heap (clang's).
//! The stack grows down. Zeroed statics follow the data, and only an exported symbol or a stack above them shows
//! where they end.

mod advice;
mod frames;
mod stack_need;

use std::ops::Range;

use wasmparser::Operator;

pub use self::advice::MemoryFit;
use super::stack_pointer::{self, ALIGNMENT as STACK_ALIGNMENT};
use crate::module::{Init, Item, Mode, Module};
use crate::{Config, Error, MemoryParts};

/// The linker puts no data below this address, so a lower access is through a null pointer.
pub const LOWEST_STATIC: u64 = 1024;

/// What the module shows of the layout of one memory.
#[derive(Default)]
pub struct GuestLayout {
    /// What its segments write, as far as their offsets are constants.
    data: Option<Range<u64>>,
    /// If there are no data segments, the address of some zero-initialized static.
    zeroed: Option<u64>,
    stack_pointer: Option<u32>,
    stack_top: Option<u64>,
    data_end: Option<u64>,
    heap_base: Option<u64>,
}

impl GuestLayout {
    pub fn find(module: &Module, config: &Config, memory: u32) -> GuestLayout {
        let written = module.data.iter().filter_map(|segment| match segment.mode {
            Mode::Active { into, offset: Init::Bits(start) } if into == Item::Memory(memory) => {
                Some(start..start.saturating_add(segment.bytes.len() as u64))
            }
            Mode::Active { .. } | Mode::Passive | Mode::Declared => None,
        });
        let data = written.filter(|range| !range.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        if memory != 0 {
            return GuestLayout { data, ..GuestLayout::default() };
        }
        let symbol = |name| module.named_global(name).and_then(|global| first_value(module, global));
        let first_variable = module.globals.iter().position(|global| global.ty.mutable).map(|index| index as u32);
        let is_stack_pointer = |&global: &u32| {
            config.guest_stack.is_some()
                || symbol("__heap_base").is_some()
                || module.is_linked
                || makes_frames(module, global)
        };
        let stack_pointer = module.named_global("__stack_pointer").or_else(|| stack_pointer::find(module));
        // If only leaf functions have frames, the stack pointer is never written, so the search above misses it.
        let stack_pointer = stack_pointer.or_else(|| first_variable.filter(is_stack_pointer));
        let stack_top = stack_pointer.and_then(|global| first_value(module, global)).filter(|&top| top > 0);
        GuestLayout {
            zeroed: data
                .is_none()
                .then(|| constant_address(module).or_else(|| static_below(module, stack_top?)))
                .flatten(),
            data,
            stack_pointer,
            stack_top,
            data_end: symbol("__data_end"),
            heap_base: symbol("__heap_base"),
        }
    }

    /// The top of the stack, if there is data below that.
    fn stack_above_data(&self) -> Option<u64> {
        let lowest = self.data.as_ref().map(|data| data.start).or(self.data_end).or(self.zeroed)?;
        self.stack_top.filter(|&top| lowest < top)
    }

    /// The end of the data, with the zeroed statics if their end is known.
    fn statics_end(&self) -> Option<u64> {
        self.data_end.max(self.data.as_ref().map(|data| data.end))
    }

    /// The lowest address that is kept, if only so many bytes of the stack are.
    pub fn first_address(&self, module: &Module, stack_bytes: u32) -> Result<u64, Error> {
        let refuse = |why: String| Err(Error::Layout { message: format!("--guest-stack cannot be used: {why}") });
        let varies =
            |mode| matches!(mode, Mode::Active { into: Item::Memory(0), offset } if !matches!(offset, Init::Bits(_)));
        if module.memories.is_empty() || module.imported.contains(&Item::Memory(0)) {
            return refuse("the module has no memory of its own".to_owned());
        }
        if module.data.iter().any(|segment| varies(segment.mode)) {
            return refuse("the address of the module's data depends on an import".to_owned());
        }
        if let Some(top) = self.stack_above_data() {
            return refuse(format!(
                "the module's stack ends at {top}, above its data; link it with `-z stack-size={stack_bytes}` instead, \
                 or with `--stack-first`"
            ));
        }
        // A wasm optimizer removes an unused stack pointer. The start of the data then stands in for the stack's top.
        let Some(top) = self.stack_top.or(self.data.as_ref().map(|data| data.start)) else {
            return refuse("the module has neither a stack pointer nor data".to_owned());
        };
        let ty = module.memories[0];
        let limit = ty.bytes(ty.limits.minimum).min(i32::MAX as u64);
        if top > limit {
            return refuse(format!("the module's stack ends at {top}, past the first {limit} bytes of its memory"));
        }
        Ok(top.saturating_sub(stack_bytes.into()))
    }

    pub fn parts(&self, kept: Range<u64>) -> MemoryParts {
        let clamp = |address: u64| address.clamp(kept.start, kept.end);
        let top = clamp(self.stack_top.unwrap_or(0));
        let (stack, data_end) = match self.stack_above_data() {
            Some(_) => (top.saturating_sub(clamp(self.statics_end().unwrap_or(0))), top),
            None => (top - kept.start, clamp(self.statics_end().unwrap_or(0)).max(top)),
        };
        let heap_start = data_end.max(clamp(self.heap_base.unwrap_or(0)));
        MemoryParts {
            stack,
            data: heap_start - kept.start - stack,
            heap: kept.end - heap_start,
            is_stack_first: self.stack_top.is_some() && self.stack_above_data().is_none(),
            is_data_end_known: self.data_end.or(self.heap_base.filter(|_| self.stack_above_data().is_none())).is_some(),
        }
    }
}

fn first_value(module: &Module, global: u32) -> Option<u64> {
    if let Some(Init::Bits(bits)) = module.globals.get(global as usize)?.init { Some(bits) } else { None }
}

/// The first result of `find` over each window of three consecutive operators.
fn find_in_code<T>(module: &Module, find: impl Fn(&[Operator; 3]) -> Option<T>) -> Option<T> {
    module.code.iter().filter_map(|code| code.body.get_operators_reader().ok()).find_map(|operators| {
        let mut window = [Operator::Nop, Operator::Nop, Operator::Nop];
        operators.into_iter().map_while(Result::ok).find_map(|operator| {
            window.rotate_left(1);
            window[2] = operator;
            find(&window)
        })
    })
}

fn loaded_offset(operator: &Operator) -> Option<u64> {
    use Operator::{F32Load, F64Load, I32Load, I32Load8S, I32Load8U, I32Load16S, I32Load16U, I64Load};
    match operator {
        I32Load { memarg }
        | I32Load8S { memarg }
        | I32Load8U { memarg }
        | I32Load16S { memarg }
        | I32Load16U { memarg }
        | I64Load { memarg }
        | F32Load { memarg }
        | F64Load { memarg } => Some(memarg.offset),
        _ => None,
    }
}

/// The address of some static, found as a load from a constant address.
fn constant_address(module: &Module) -> Option<u64> {
    find_in_code(module, |[_, base, load]| {
        let Operator::I32Const { value } = base else { return None };
        let address = loaded_offset(load)?.saturating_add(value.cast_unsigned().into());
        (address >= LOWEST_STATIC).then_some(address)
    })
}

/// Guesses the address of a static below the stack. If the stack comes first, its top equals its size, which is nearly
/// always round. So below a top that is not round, any plausible constant is taken for a static's address.
fn static_below(module: &Module, top: u64) -> Option<u64> {
    if !module.is_linked || top.is_power_of_two() || top.is_multiple_of(4 << 10) {
        return None;
    }
    find_in_code(module, |[.., operator]| {
        let number = match *operator {
            Operator::I32Const { value } => value.cast_unsigned().into(),
            _ => loaded_offset(operator)?,
        };
        (LOWEST_STATIC..top).contains(&number).then_some(number)
    })
}

/// Whether any function takes the size of a frame from the global, as a prologue does.
fn makes_frames(module: &Module, global: u32) -> bool {
    let frame_bytes = find_in_code(module, |window| match *window {
        [Operator::GlobalGet { global_index }, Operator::I32Const { value }, Operator::I32Sub]
            if global_index == global =>
        {
            u64::try_from(value).ok().filter(|&bytes| bytes > 0 && bytes.is_multiple_of(STACK_ALIGNMENT))
        }
        _ => None,
    });
    frame_bytes.is_some()
}
