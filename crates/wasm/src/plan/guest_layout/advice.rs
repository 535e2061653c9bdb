//! What users are told of fitting a guest into less RAM.
//!
//! A flag is suggested with a value only if the module shows that the value is enough. So a stack is cut no shorter
//! than its frames need, and memory is cut only where the statics are known to end and no heap follows them.

use std::ops::Range;

use wasmparser::Operator;

use super::stack_need::{self, RECURSION_DEPTH, StackNeed};
use super::{GuestLayout, LOWEST_STATIC, STACK_ALIGNMENT, find_in_code, loaded_offset};
use crate::module::Module;
use crate::uses::Use;
use crate::{Config, Error, Saving};

/// Sizes are suggested in multiples of this.
const STEP: u64 = 4 << 10;
/// The default stack size of wasm-ld.
const LINKERS_STACK: u64 = 64 << 10;
/// How far past the start of the heap a constant is still taken for an address in it.
const FOLDED_OFFSET: u64 = 256;
const PAGE: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Heap {
    /// No heap, or a heap in a static array.
    None,
    /// It starts after the statics, and the guest never asks where it ends.
    Unmeasured,
    /// The guest asks for the memory's size, which stays as declared.
    Declared,
    Grows,
}

/// One of the module's own memories, of which only the `kept` addresses have RAM.
pub struct MemoryFit<'a> {
    module: &'a Module<'a>,
    layout: GuestLayout,
    memory: u32,
    kept: Range<u64>,
    declared: u64,
}

impl<'a> MemoryFit<'a> {
    pub fn new(module: &'a Module<'a>, config: &Config, memory: u32, kept: Range<u64>) -> MemoryFit<'a> {
        let ty = module.memories[memory as usize];
        MemoryFit {
            module,
            layout: GuestLayout::find(module, config, memory),
            memory,
            kept,
            declared: ty.bytes(ty.limits.minimum),
        }
    }

    fn bytes(&self) -> u64 {
        self.kept.end - self.kept.start
    }

    /// The end of the stack and all statics, if the module shows it.
    fn heap_start(&self) -> Option<u64> {
        let layout = &self.layout;
        let shown = layout.heap_base.max(layout.stack_above_data()).max(layout.data_end)?;
        Some(shown).max(layout.stack_top).max(layout.statics_end())
    }

    fn heap(&self) -> Heap {
        let asks_size =
            |[.., last]: &[Operator; 3]| matches!(*last, Operator::MemorySize { mem } if mem == self.memory);
        if self.module.uses.contains(&Use::MemoryGrow(self.memory)) {
            Heap::Grows
        } else if find_in_code(self.module, |window| asks_size(window).then_some(())).is_some() {
            Heap::Declared
        } else if self.heap_start().is_some_and(|start| start < self.declared && self.refers_to_heap(start)) {
            Heap::Unmeasured
        } else {
            Heap::None
        }
    }

    /// Whether the heap's address is in the code or the data, perhaps with a small offset folded in.
    fn refers_to_heap(&self, start: u64) -> bool {
        let word = (start.next_multiple_of(STACK_ALIGNMENT) as u32).to_le_bytes();
        // An optimizer trims the zeros off a segment's end.
        let trimmed = &word[..word.iter().rposition(|&byte| byte != 0).map_or(4, |last| last + 1)];
        let holds_word = |bytes: &[u8]| bytes.ends_with(trimmed) || bytes.array_windows().any(|it| *it == word);
        self.module.data.iter().any(|segment| holds_word(segment.bytes))
            || self.has_number(constant, start..start.saturating_add(FOLDED_OFFSET))
            || self.has_number(access_offset, start..self.declared)
    }

    fn has_number(&self, number_in: fn(&Operator) -> Option<u64>, range: Range<u64>) -> bool {
        find_in_code(self.module, |[.., last]| number_in(last).filter(|number| range.contains(number))).is_some()
    }

    /// The lowest end of RAM at which the guest is known to run, if that is below its declared size.
    fn short_end(&self, heap: Heap) -> Option<u64> {
        self.heap_start().filter(|&end| heap == Heap::None && end <= self.declared)
    }

    fn stack_need(&self) -> Option<StackNeed> {
        let unused = StackNeed { bytes: 0, recurses: false };
        let need = self.layout.stack_pointer.map_or(Some(unused), |global| stack_need::find(self.module, global));
        need.filter(|need| need.bytes < self.declared)
    }

    /// The top of a stack that `--guest-stack` can cut.
    fn stack_below_data(&self) -> Option<u64> {
        let layout = &self.layout;
        let is_linked = layout.stack_top.or(layout.heap_base).is_some() || self.module.is_linked;
        let top = layout.first_address(self.module, 0).ok().filter(|_| is_linked && self.memory == 0)?;
        // Zeroed statics below a stack show only as constants in the code. With them, the top is seldom a power of two.
        let is_plain = top.is_power_of_two() || layout.statics_end().max(layout.heap_base) > Some(top);
        let has_static = |number_in| self.has_number(number_in, LOWEST_STATIC..top);
        (is_plain || !(has_static(constant) || has_static(access_offset))).then_some(top)
    }

    /// Refuses a memory in which the guest cannot start.
    pub fn check(&self) -> Result<(), Error> {
        let (layout, Range { start, end }) = (&self.layout, &self.kept);
        // Ignore addresses past the declared size, which would not fit in any engine.
        let beyond = |mark: Option<u64>| mark.filter(|at| end < at && *at <= self.declared);
        let stack_top = beyond(layout.stack_top);
        let misfit = match (beyond(layout.statics_end()), stack_top, layout.stack_above_data()) {
            (Some(data_end), Some(top), None) => {
                format!("its stack pointer starts at {top}, and its data ends at {data_end}")
            }
            (Some(data_end), _, _) => format!("its data ends at {data_end}"),
            (None, Some(top), Some(_)) if self.statics_below_stack(top).is_none_or(|statics| statics > *end) => {
                format!("its zeroed statics and the stack above them end at {top}")
            }
            (None, Some(top), _) => format!("its stack pointer starts at {top}"),
            (None, None, _) => match beyond(layout.heap_base) {
                Some(base) => format!("its __heap_base is {base}"),
                None => return Ok(()),
            },
        };
        let heap = self.heap();
        let more = match heap {
            Heap::Grows => whole_pages(self.declared - start),
            Heap::None | Heap::Unmeasured | Heap::Declared => {
                format!("pass --memory {} or more", kib(self.short_end(heap).unwrap_or(self.declared) - start))
            }
        };
        let less = self.shrink_to_fit(heap).map(|how| format!(", or {how}")).unwrap_or_default();
        Err(Error::Layout {
            message: format!(
                "the module does not fit in {} bytes of memory, which hold the addresses from {start} up to \
                 {end}: {misfit}; {more}{less}",
                self.bytes()
            ),
        })
    }

    /// Where the statics end below a stack. If the module does not show it, the stack is taken to be the linker's.
    fn statics_below_stack(&self, top: u64) -> Option<u64> {
        let data_end = self.layout.statics_end().unwrap_or(LOWEST_STATIC);
        self.layout.data_end.or(top.checked_sub(LINKERS_STACK).filter(|&end| end >= data_end))
    }

    /// How the guest could need less than it does.
    fn shrink_to_fit(&self, heap: Heap) -> Option<String> {
        let stack_beside = |rest: u64, need: StackNeed| {
            let room = self.bytes().checked_sub(rest)? / STACK_ALIGNMENT * STACK_ALIGNMENT;
            (need.bytes.max(1) <= room).then(|| room.min(rounded(need.bytes)))
        };
        if let Some(top) = self.layout.stack_above_data() {
            self.short_end(heap)?;
            let need = self.stack_need()?;
            let stack = stack_beside(self.statics_below_stack(top)?.next_multiple_of(STACK_ALIGNMENT), need)?;
            let doubt = if self.layout.data_end.is_none() { "if its stack is the linker's 64K, " } else { "" };
            return Some(format!("{doubt}{}{}", relink(stack), proviso(need)));
        }
        if let Some(top) = self.stack_below_data().filter(|_| heap != Heap::Grows) {
            let (need, above) = (self.stack_need()?, self.short_end(heap).unwrap_or(self.declared).saturating_sub(top));
            let (stack, memory) = match stack_beside(above, need) {
                Some(stack) => (stack.to_string(), String::new()),
                // The data does not fit either way, so do not suggest cutting a stack that is small already.
                None if top - self.kept.start < rounded(need.bytes) + LINKERS_STACK / 2 => return None,
                None => (kib(rounded(need.bytes)), format!(" --memory {}", kib(rounded(need.bytes) + above))),
            };
            return Some(format!("keep less of its stack with --guest-stack {stack}{memory}{}", proviso(need)));
        }
        let data = self.layout.data.as_ref().filter(|_| self.layout.stack_top.is_none() && heap == Heap::None)?;
        let moved_end = LOWEST_STATIC.saturating_add(self.heap_start().unwrap_or(data.end) - data.start);
        (moved_end <= self.bytes()).then(|| format!("link its data lower with `--global-base={LOWEST_STATIC}`"))
    }

    /// The warnings for a memory whose RAM ends below its declared size.
    pub fn warnings(&self) -> Vec<String> {
        let (end, whole) = (self.kept.end, self.declared - self.kept.start);
        match (self.heap(), self.heap_start()) {
            (Heap::Grows, _) => vec![format!(
                "the module's allocator needs memory.grow, which fails while --memory is less than the module \
                 declares; give the guest a heap in a static array, or {}",
                room_for_pages(whole)
            )],
            (Heap::Declared, _) => vec![format!(
                "memory.size tells the module of all the memory that it declares, and addresses from {end} up will \
                 trap; --memory {} holds them all",
                kib(whole)
            )],
            (Heap::None | Heap::Unmeasured, None) => vec![format!(
                "the module does not show where its zeroed statics end, and any from address {end} up will trap; \
                 link it with `--export=__heap_base` to have that checked"
            )],
            (Heap::None | Heap::Unmeasured, Some(_)) => Vec::new(),
        }
    }

    /// How the guest could run as it does now, in less RAM.
    pub fn saving(&self, config: &Config) -> Option<Saving> {
        let (heap, need) = (self.heap(), self.stack_need());
        let short_end = self.short_end(heap);
        if let Some(top) = self.stack_below_data() {
            let kept_stack = top - self.kept.start;
            match need.map(|need| (rounded(need.bytes), proviso(need))) {
                Some((stack, proviso)) if stack < kept_stack => {
                    let saving = |advice, end: u64| Saving { bytes: kept_stack - stack + self.kept.end - end, advice };
                    if heap == Heap::Grows && self.kept.end <= self.declared {
                        let advice = format!(
                            "{}; --guest-stack need keep only {} of its stack{proviso}, which takes {} off that",
                            whole_pages(self.declared - self.kept.start),
                            kib(stack),
                            kib(kept_stack - stack)
                        );
                        return Some(saving(advice, self.kept.end));
                    }
                    let first = top - stack;
                    let end = short_end.map_or(self.kept.end, |end| self.kept.end.min(first + rounded(end - first)));
                    let is_default = end == self.kept.end && config.memory.is_none();
                    let memory = if is_default { String::new() } else { format!(" --memory {}", kib(end - first)) };
                    return Some(saving(format!("try --guest-stack {}{memory}{proviso}", kib(stack)), end));
                }
                None if config.guest_stack.is_none() && kept_stack > LINKERS_STACK => {
                    let advice = format!(
                        "the guest's stack takes {}, and only a run shows how little of it --guest-stack may keep",
                        kib(kept_stack)
                    );
                    return Some(Saving { bytes: 0, advice });
                }
                Some(_) | None => {}
            }
        }
        let end = short_end?;
        let ending_at = |end: u64| {
            let memory = rounded(end - self.kept.start);
            (self.bytes().saturating_sub(memory), format!("try --memory {}", kib(memory)))
        };
        let (bytes, advice) = ending_at(end);
        let as_linked = (bytes > 0).then_some(Saving { bytes, advice });
        let Some((top, need)) = self.layout.stack_above_data().zip(need) else { return as_linked };
        let (stack, proviso) = (rounded(need.bytes), proviso(need));
        match self.statics_below_stack(top).map(|statics| statics.next_multiple_of(STACK_ALIGNMENT) + stack) {
            Some(new_top) if new_top + STEP < top => {
                let (bytes, smaller) = ending_at(end - (top - new_top));
                let advice = match self.layout.data_end {
                    Some(_) => format!("link the guest with `-z stack-size={stack}`, and {smaller}{proviso}"),
                    None => format!(
                        "the guest's zeroed statics and stack take {} together, and a stack of {} is enough{proviso}; \
                         link it with `-z stack-size={stack} --export=__data_end`, and ask again",
                        kib(top.saturating_sub(self.layout.statics_end().unwrap_or(LOWEST_STATIC))),
                        kib(stack)
                    ),
                };
                Some(Saving { bytes, advice })
            }
            Some(_) | None => as_linked,
        }
    }
}

fn constant(operator: &Operator) -> Option<u64> {
    match *operator {
        Operator::I32Const { value } => Some(value.cast_unsigned().into()),
        Operator::I64Const { value } => Some(value.cast_unsigned()),
        _ => None,
    }
}

fn access_offset(operator: &Operator) -> Option<u64> {
    use Operator::{F32Store, F64Store, I32Store, I32Store8, I32Store16, I64Store};
    match operator {
        I32Store { memarg }
        | I32Store8 { memarg }
        | I32Store16 { memarg }
        | I64Store { memarg }
        | F32Store { memarg }
        | F64Store { memarg } => Some(memarg.offset),
        _ => loaded_offset(operator),
    }
}

fn rounded(bytes: u64) -> u64 {
    bytes.div_ceil(STEP).max(1).saturating_mul(STEP)
}

fn kib(bytes: u64) -> String {
    format!("{}K", bytes.div_ceil(1 << 10))
}

fn proviso(need: StackNeed) -> String {
    if need.recurses { format!(" (for recursion up to {RECURSION_DEPTH} calls deep)") } else { String::new() }
}

fn relink(stack: u64) -> String {
    format!(
        "link it with `-z stack-size={stack}` (clang: -Wl,-z,stack-size={stack}; \
         rustc: -C link-arg=-zstack-size={stack})"
    )
}

/// How much a guest allocates is not in the module, so this names no size for the flag.
fn room_for_pages(declared: u64) -> String {
    format!("give --memory the declared {}, and {} more for each page that the heap takes", kib(declared), kib(PAGE))
}

fn whole_pages(declared: u64) -> String {
    format!("the guest's allocator grows its memory, so {}", room_for_pages(declared))
}
