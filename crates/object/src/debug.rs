//! Sections of DWARF. The program itself loads only `.eh_frame`.

use object::write::{self, Object};
use object::{RelocationEncoding, RelocationFlags, RelocationKind, SectionKind};
use rustc_hash::FxHashMap;

pub(crate) const EH_FRAME: &str = ".eh_frame";

#[derive(Clone, Debug)]
pub struct DebugSection {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    pub references: Vec<DebugReference>,
}

/// A field that the linker sets to the address of a section of code, or of another debug section, plus the addend.
#[derive(Clone, Copy, Debug)]
pub struct DebugReference {
    pub offset: u64,
    pub bytes: u8,
    pub section: &'static str,
    pub addend: i64,
    /// Whether the field's own address is subtracted.
    pub is_relative: bool,
}

/// `ids` has the object's other sections, by name.
pub(crate) fn add_sections(
    object: &mut Object,
    mut ids: FxHashMap<&str, write::SectionId>,
    sections: &[DebugSection],
) -> write::Result<()> {
    for DebugSection { name, bytes, .. } in sections {
        let (kind, align) = if *name == EH_FRAME { (SectionKind::ReadOnlyData, 8) } else { (SectionKind::Debug, 1) };
        let id = object.add_section(Vec::new(), name.as_bytes().into(), kind);
        object.set_section_data(id, bytes.clone(), align);
        ids.insert(name, id);
    }
    for DebugSection { name, references, .. } in sections {
        for &DebugReference { offset, bytes, section, addend, is_relative } in references {
            let kind = if is_relative { RelocationKind::Relative } else { RelocationKind::Absolute };
            let encoding = RelocationEncoding::Generic;
            let (symbol, flags) =
                (object.section_symbol(ids[section]), RelocationFlags::Generic { kind, encoding, size: 8 * bytes });
            object.add_relocation(ids[name], write::Relocation { offset, symbol, addend, flags })?;
        }
    }
    Ok(())
}
