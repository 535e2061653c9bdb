//! Changes to the imports and exports of a valid module that leave its meaning alone.

use planish_wasm::Interface;
use wasm_encoder::{Encode, ExportKind, SectionId};
use wasmparser::{BinaryReader, BinaryReaderError, TypeRef};

const HEADER_BYTES: usize = 8;
const VALID: &str = "the module has been validated";

/// Renames imports and exports to `NAME_import_N` and `NAME_export_N`. The export that runs constructors and the
/// imports that are built in keep their names, since the compiler recognizes them by those.
pub fn with_numbered_names(wasm: &[u8], interface: &Interface) -> Vec<u8> {
    let wasm = rewrite(wasm, SectionId::Import, &[], |index, reader, entry| {
        reader.read_string()?.encode(entry);
        let (own, numbered) = (reader.read_string()?, format!("{}_import_{index}", interface.name));
        if interface.imports[index as usize].is_built_in { own } else { &numbered }.encode(entry);
        entry.extend(raw(reader, |reader| reader.read::<TypeRef>().map(drop))?);
        Ok(())
    });
    rewrite(&wasm, SectionId::Export, &[], |index, reader, entry| {
        let (own, numbered) = (reader.read_string()?, format!("{}_export_{index}", interface.name));
        if interface.internals.initializer == Some(index) { own } else { &numbered }.encode(entry);
        entry.extend(raw(reader, |reader| reader.read_u8().and_then(|_| reader.read_var_u32()).map(drop))?);
        Ok(())
    })
}

/// Appends exports to a valid module. Each is a name, a kind and an index.
pub fn with_added_exports(wasm: &[u8], exports: impl Iterator<Item = (String, ExportKind, usize)>) -> Vec<u8> {
    let added = exports.map(|(name, kind, index)| {
        let mut entry = Vec::new();
        name.encode(&mut entry);
        kind.encode(&mut entry);
        index.encode(&mut entry);
        entry
    });
    rewrite(wasm, SectionId::Export, &added.collect::<Vec<_>>(), |_, reader, entry| {
        entry.extend(raw(reader, |reader| reader.read::<wasmparser::Export>().map(drop))?);
        Ok(())
    })
}

type Read<T> = Result<T, BinaryReaderError>;

/// The bytes that `skip` reads.
fn raw<'a>(reader: &mut BinaryReader<'a>, skip: impl FnOnce(&mut BinaryReader<'a>) -> Read<()>) -> Read<&'a [u8]> {
    let mut start = reader.clone();
    skip(reader)?;
    start.read_bytes(reader.current_position() - start.current_position())
}

/// Passes each entry of the import or export section through `change`, and appends `added`.
fn rewrite(
    wasm: &[u8],
    section: SectionId,
    added: &[Vec<u8>],
    mut change: impl FnMut(u32, &mut BinaryReader, &mut Vec<u8>) -> Read<()>,
) -> Vec<u8> {
    let mut sections = split(wasm).expect(VALID);
    let id = u8::from(section);
    // Sections lie in the order of their ids, but for custom ones (0) and the tag section, which precedes the globals.
    let rank = |other: u8| if other == SectionId::Tag.into() { SectionId::Global.into() } else { other };
    let place = sections.iter().position(|&(other, _)| rank(other) >= id);
    let place = place.unwrap_or(sections.len());
    if sections.get(place).is_none_or(|&(other, _)| other != id) {
        sections.insert(place, (id, &[0]));
    }

    let mut reader = BinaryReader::new(sections[place].1, 0);
    let count = reader.read_var_u32().expect(VALID);
    let mut contents = Vec::new();
    (count as usize + added.len()).encode(&mut contents);
    (0..count).try_for_each(|index| change(index, &mut reader, &mut contents)).expect(VALID);
    contents.extend(added.concat());
    sections[place].1 = &contents;

    let mut rewritten = wasm[..HEADER_BYTES].to_vec();
    for (id, contents) in sections {
        rewritten.push(id);
        contents.encode(&mut rewritten);
    }
    rewritten
}

/// The id and the contents of each section.
fn split(wasm: &[u8]) -> Read<Vec<(u8, &[u8])>> {
    let mut reader = BinaryReader::new(&wasm[HEADER_BYTES..], 0);
    let mut sections = Vec::new();
    while !reader.eof() {
        let (id, length) = (reader.read_u8()?, reader.read_var_u32()?);
        sections.push((id, reader.read_bytes(length as usize)?));
    }
    Ok(sections)
}
