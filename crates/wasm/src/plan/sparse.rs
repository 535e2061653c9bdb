//! The plan of a sparse memory: what it reads from flash, and its runtime.

use std::collections::BTreeMap;

use planish_ir::{DataContents, Program, SparseConstants, SparseMemory};
use planish_support::sparse::{self, Flash, Layout, Ram, Size};

use super::layout::{InstanceLayout, MemoryHome, MemoryStart};
use crate::module::{Init, Item, Mode, Module};
use crate::{Config, Error};

/// The most bytes in a sparse memory. The optimizer takes a negative address to be out of bounds.
pub const MOST_BYTES: u64 = (1 << 31) - 1;

pub struct Sparse {
    pub memory: SparseMemory,
    /// So many of the first data segments are read from flash. `NAME_init` writes any later ones that are active.
    pub segments_in_flash: usize,
}

/// Refuses a module whose memories cannot be sparse.
pub fn check(module: &Module) -> Result<(), Error> {
    let refuse = |message: String| Err(Error::Layout { message });
    match module.memories[..] {
        [] => Ok(()),
        [_] if module.imported.contains(&Item::Memory(0)) => {
            refuse("--sparse needs a memory of the module's own, and this module imports its memory".to_owned())
        }
        [ty] if ty.bytes(ty.limits.minimum) > MOST_BYTES => {
            refuse("--sparse needs a memory of under 2 GiB, and this module declares more".to_owned())
        }
        [_] => Ok(()),
        ref all => refuse(format!("--sparse needs a module with one memory, and this one has {}", all.len())),
    }
}

/// Divides what is left of `size` bytes beside the rest of the instance.
pub fn divide(size: u32, state: u32, frames: u32, has_memory: bool) -> Result<Option<Ram>, Error> {
    let least = u64::from(state) + u64::from(frames) + if has_memory { Ram::LEAST.into() } else { 0 };
    if u64::from(size) < least {
        let mut message =
            format!("--sparse {size} is too little: an instance of this module takes at least {least} bytes");
        if frames > 0 {
            message += &format!(", {frames} of them for a suspended call's frames, which --stack-limit bounds");
        }
        return Err(Error::Layout { message });
    }
    Ok(has_memory.then(|| Ram::within(size - state - frames)))
}

impl Sparse {
    /// Adds the runtime to the program, if memory 0 is sparse.
    pub fn new(module: &Module, config: &Config, layout: &InstanceLayout, program: &mut Program) -> Option<Sparse> {
        let (&MemoryHome::Own { start: MemoryStart::Sparse { state }, room }, Some(ram)) =
            (layout.memories.first()?, layout.sparse_ram)
        else {
            return None;
        };
        // From the first segment that is placed at run time, or that does not fit, the order of writes matters.
        let fixed = module.data.iter().map_while(|segment| match segment.mode {
            Mode::Active { offset: Init::Bits(start), .. } => (start.saturating_add(segment.bytes.len() as u64)
                <= room.initial)
                .then_some((start as u32, segment.bytes)),
            Mode::Active { .. } => None,
            Mode::Passive | Mode::Declared => Some((0, &[][..])),
        });
        let fixed = Vec::from_iter(fixed);
        let contents = Flash::new(&pieces(&fixed));
        // Most toolchains give their constants a segment of their own, and that is mostly the largest.
        let largest = fixed.iter().filter(|(_, bytes)| !bytes.is_empty()).max_by_key(|(_, bytes)| bytes.len());
        let largest = largest.map(|&(start, bytes)| (start, start + bytes.len() as u32, contents.offset_of(start)));
        let Flash { bytes, pieces_end, .. } = contents;
        let length = bytes.len() as u32;
        let flash = (config.add_data(program, "memory", DataContents::Guest(bytes), 4), length);
        let size = room.size.map_or(Size::Fixed(room.initial as u32), Size::InField);
        let other_bytes = layout.context + config.frames_room;
        let mut memory = sparse::link(program, &Layout { ram, other_bytes, state, size, flash, pieces_end });
        let (flash, window) = (flash.0, state + sparse::FLASH_WINDOW);
        memory.constants = largest.map(|(start, end, offset)| SparseConstants { start, end, flash, offset, window });
        program.runtime.memories.sparse = Some(memory);
        Some(Sparse { memory, segments_in_flash: fixed.len() })
    }
}

/// What the segments leave in memory. Those that are under a granule apart are joined, since a loop reads at full speed
/// only within one piece.
fn pieces(segments: &[(u32, &[u8])]) -> Vec<(u32, Vec<u8>)> {
    let segments = || segments.iter().filter(|(_, bytes)| !bytes.is_empty());
    let mut ranges = Vec::from_iter(segments().map(|&(start, bytes)| start..start + bytes.len() as u32));
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start < last.end + SparseMemory::GRANULE;
        last.end = if is_near { last.end.max(next.end) } else { last.end };
        is_near
    });
    let mut pieces = BTreeMap::from_iter(ranges.into_iter().map(|range| (range.start, vec![0; range.len()])));
    for &(address, bytes) in segments() {
        let (start, piece) = pieces.range_mut(..=address).next_back().expect("a piece holds each segment");
        piece[(address - start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    pieces.into_iter().collect()
}
