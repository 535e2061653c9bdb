//! A case's code, which is scattered over an arena that is large enough for the longest branch.

use std::collections::BTreeMap;

/// These are as `harness.s` has them.
pub const ARENA: u32 = 0x6000_0000;
pub const ARENA_BYTES: u32 = 1 << 24;
pub const UDF: u8 = 0xde;
const DONE: u32 = 0x41;

/// Halfwords by their offsets in the arena.
#[derive(Clone, Default)]
pub struct Code(pub BTreeMap<u32, u16>);

/// An instruction that has two halfwords has the first on top.
pub fn halfwords(bits: u32) -> impl Iterator<Item = u16> {
    [(bits >> 16) as u16, bits as u16].into_iter().skip(usize::from(bits >> 16 == 0))
}

pub fn size(bits: u32) -> u32 {
    2 * halfwords(bits).count() as u32
}

/// Where the instruction at `offset` has its literal, if it loads one into a core register.
pub fn literal_offset(offset: u32, bits: u32) -> Option<u32> {
    let base = (offset + 4) & !3;
    match bits {
        0x4800..0x5000 => Some(base + 4 * (bits & 0xff)),
        0xf85f_0000..0xf860_0000 => Some(base - (bits & 0xfff)),
        0xf8df_0000..0xf8e0_0000 => Some(base + (bits & 0xfff)),
        _ => None,
    }
}

impl Code {
    /// Fails unless the place is free.
    pub fn put(&mut self, offset: u32, bits: u32) -> Option<()> {
        (offset < ARENA_BYTES - 4).then_some(())?;
        halfwords(bits).zip(0..).all(|(half, index)| self.0.insert(offset + 2 * index, half).is_none()).then_some(())
    }

    /// Reads a literal or an entry of a table. Where there is nothing yet, it puts some of `filler`.
    pub fn data(&mut self, offset: u32, bytes: u32, filler: u32) -> Option<u32> {
        (offset < ARENA_BYTES - 4).then_some(())?;
        Some((offset..offset + bytes).rev().fold(0, |number, at| {
            let half = *self.0.entry(at & !1).or_insert((filler >> (8 * (at & 2))) as u16);
            number << 8 | u32::from(half.to_le_bytes()[at as usize % 2])
        }))
    }

    /// Makes this the one way back to the harness. It is a short branch to a long one, so that it fits in any gap.
    pub fn exit_at(&mut self, offset: u32) -> Option<()> {
        (offset < ARENA_BYTES - 2048 && !self.0.contains_key(&offset)).then_some(())?;
        let is_free = |&at: &u32| self.0.range(at..at + 8).next().is_none();
        let far = (((offset + 600) & !3)..offset + 2000).step_by(4).find(is_free)?;
        self.put(offset, 0xe000 | ((far - offset - 4) / 2))?;
        // ldr.w pc, [pc]
        self.put(far, 0xf8df_f000)?;
        self.put(far + 4, DONE.rotate_left(16))
    }
}
