//! The code that is checked, and what the linker will do to it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Code,
    Constants,
    /// The one static instance.
    Instance,
}

/// What the linker makes of four bytes of the code. An address is given as a section and an offset in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// A call of the import with this number.
    Call(u32),
    Jump(u32),
    Absolute(Section, i32),
    /// The address, less that of these bytes.
    Relative(Section, i32),
    /// These two are for AArch64's `adrp`, and for the addition of the low 12 bits. On RISC-V that follows an `auipc`
    /// that is `Relative`, and names the `auipc`.
    Page(Section, i32),
    InPage(Section, i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    pub reference: Reference,
}

#[derive(Clone, Copy)]
pub struct Image<'a> {
    /// The instructions, and the tables among them.
    pub code: &'a [u8],
    /// Whether the code will start at a multiple of 4, as loads of literals assume.
    pub is_word_aligned: bool,
    /// They ascend, and do not overlap.
    pub relocations: &'a [Relocation],
    /// The size of the read-only data. Nothing depends on its contents.
    pub constant_bytes: u32,
    /// The size of the one static instance, or 0 if each entry is given its instance.
    pub static_bytes: u32,
    pub veneers: Option<Veneers>,
    pub floats: Floats,
}

/// What the host makes of RISC-V's float registers. On the other instruction sets that does not vary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floats {
    /// The core may give their encodings another meaning, as Zfinx does.
    Absent,
    /// A C function may change all of them.
    Temporary,
    /// It keeps fs0 to fs11.
    Preserved,
}

/// The end of the code of a loadable image: a jump to each import in turn. The caller must vouch for their bytes.
#[derive(Clone, Copy, Debug)]
pub struct Veneers {
    pub start: u32,
    /// Of each.
    pub bytes: u32,
}

impl Image<'_> {
    /// The number of the import whose veneer starts at `offset`.
    pub fn import_at(&self, offset: u32) -> Option<u32> {
        let Veneers { start, bytes } = self.veneers.filter(|_| (offset as usize) < self.code.len())?;
        offset.checked_sub(start).filter(|distance| distance.is_multiple_of(bytes))?.checked_div(bytes)
    }

    /// The first relocation that changes a byte from `offset` on.
    pub fn next_relocation(&self, offset: u32) -> Option<Relocation> {
        let before = self.relocations.partition_point(|it| u64::from(it.offset) + 4 <= offset.into());
        self.relocations.get(before).copied()
    }

    /// A little-endian number of up to eight bytes, none of which the linker changes.
    pub fn number(&self, offset: u32, bytes: u32) -> Option<u64> {
        let end =
            offset.checked_add(bytes).filter(|&end| self.next_relocation(offset).is_none_or(|it| it.offset >= end));
        let bytes = self.code.get(offset as usize..end? as usize)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}
