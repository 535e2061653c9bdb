//! The keys by which imports and exports are matched. `planish_image::names` describes them.

use std::collections::BTreeMap;

use planish_image::Refusal;
use planish_image::names::{EXCEPTION, MAX_KEY_BYTES, SIZE_BYTES, TAG, letter};
use planish_wasm::wasi::{Hook, Param};
use planish_wasm::{Description, FuncType, GlobalType, Import, Interface, ItemType, ValueType};

use crate::Error;

const VALUE_LETTERS: [(ValueType, u8); 8] = [
    (ValueType::I32, letter::I32),
    (ValueType::I64, letter::I64),
    (ValueType::F32, letter::F32),
    (ValueType::F64, letter::F64),
    (ValueType::V128, letter::V128),
    (ValueType::FuncRef, letter::FUNCREF),
    (ValueType::ExternRef, letter::EXTERNREF),
    (ValueType::ExnRef, letter::EXNREF),
];

pub struct Key {
    pub name: String,
    ty: Vec<u8>,
}

fn escape(name: &str) -> String {
    name.replace('\\', "\\\\").replace('\0', "\\0")
}

/// The type under which a tag or an exception is exported.
const OF_EXCEPTIONS: [u8; 2] = [letter::MUTABLE, letter::V128];

fn letter_of(ty: &ValueType) -> u8 {
    VALUE_LETTERS.iter().find(|it| it.0 == *ty).expect("each type has a letter").1
}

fn letters(ty: &ItemType) -> Vec<u8> {
    let of = letter_of;
    match ty {
        ItemType::Function(FuncType { params, results, .. }) => {
            params.iter().map(of).chain([letter::RESULTS]).chain(results.iter().map(of)).collect()
        }
        ItemType::Global(GlobalType { value, mutable, .. }) => {
            vec![if *mutable { letter::MUTABLE } else { letter::CONSTANT }, of(value)]
        }
        ItemType::Tag(_) => OF_EXCEPTIONS.into(),
        ItemType::Memory(_) | ItemType::Table(_) => unreachable!("an image shares none"),
    }
}

/// A key's name and its type, as users know them.
pub fn item_text(name: &str, ty: &[u8]) -> (String, String) {
    let Some((values, own)) = name.strip_prefix(TAG).and_then(|rest| rest.split_once(' ')) else {
        return (name.to_owned(), type_text(ty));
    };
    let params = values.bytes().take_while(|&letter| letter != b'#').chain([letter::RESULTS]);
    (own.to_owned(), type_text(&Vec::from_iter(params)).replacen("func", "tag", 1))
}

/// A key's type, much as in WebAssembly's text format.
fn type_text(ty: &[u8]) -> String {
    let name = |letter: &u8| match *letter {
        letter::SOURCE => "const-bytes",
        letter::DESTINATION => "bytes",
        letter::TIME => "time",
        _ => VALUE_LETTERS.iter().find(|it| it.1 == *letter).map_or("?", |it| it.0.name()),
    };
    let list = |keyword: &str, letters: &[u8]| match letters {
        [] => String::new(),
        _ => format!(" ({keyword} {})", Vec::from_iter(letters.iter().map(name)).join(" ")),
    };
    match (ty, ty.iter().position(|&it| it == letter::RESULTS)) {
        ([letter::CONSTANT, value], _) => format!("(global {})", name(value)),
        ([letter::MUTABLE, value], _) => format!("(global (mut {}))", name(value)),
        (_, Some(at)) => format!("(func{}{})", list("param", &ty[..at]), list("result", &ty[at + 1..])),
        (_, None) => "?".to_owned(),
    }
}

impl Key {
    pub fn of_import(Import { module, field, ty, .. }: &Import) -> Key {
        Key { name: format!("{}.{}", escape(module).replace('.', "\\."), escape(field)), ty: letters(ty) }
    }

    pub fn of_export(name: &str, ty: &ItemType) -> Key {
        let ItemType::Tag(tag) = ty else { return Key { name: escape(name), ty: letters(ty) } };
        let values = String::from_iter(tag.params.iter().map(|ty| char::from(letter_of(ty))));
        let digest = if tag.digest == 0 { String::new() } else { format!("#{:x}", tag.digest) };
        Key { name: format!("{TAG}{values}{digest} {}", escape(name)), ty: letters(ty) }
    }

    pub fn of_exception() -> Key {
        Key { name: EXCEPTION.to_owned(), ty: OF_EXCEPTIONS.into() }
    }

    /// A hook returns its result as others do their code, so its type has none.
    pub fn of_hook(hook: Hook) -> Key {
        let params = hook.params().iter().map(|(param, _)| match param {
            Param::I32 | Param::U32 => letter::I32,
            Param::U64 => letter::I64,
            Param::Source => letter::SOURCE,
            Param::Destination => letter::DESTINATION,
            Param::Time => letter::TIME,
        });
        Key { name: format!("wasi_{}", hook.name()), ty: params.chain([letter::RESULTS]).collect() }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = [&[0; SIZE_BYTES as usize], self.name.as_bytes(), &[0], &self.ty, &[0]].concat();
        let size = bytes.len().next_multiple_of(4);
        if size > MAX_KEY_BYTES as usize {
            let message =
                format!("in an image, a name and its type take at most {MAX_KEY_BYTES} bytes, and one takes {size}");
            return Err(Error::TooLarge { message });
        }
        bytes.resize(size, 0);
        bytes[..SIZE_BYTES as usize].copy_from_slice(&(size as u16).to_le_bytes());
        Ok(bytes)
    }
}

/// Refuses a module as the loader of that description would refuse its image. Whether the firmware serves WASI's hooks is
/// not in the description.
pub fn check_against_host(interface: &Interface, host: &Description) -> Result<(), Error> {
    let by_name = |keys: &mut dyn Iterator<Item = Key>| {
        let mut types = BTreeMap::<String, Vec<Vec<u8>>>::new();
        keys.for_each(|key| types.entry(key.name).or_default().push(key.ty));
        types
    };
    let refuse =
        |refusal: Refusal, name: String, why: String| Err(Error::Unmatched { code: refusal.code(), name, why });
    let served = by_name(&mut host.imports.iter().map(Key::of_import));
    for Key { name, ty } in interface.host_imports().map(Key::of_import) {
        match served.get(&name) {
            Some(types) if types.contains(&ty) => {}
            Some(types) => {
                let why = format!(
                    "the module imports it as {}, and the host serves {}",
                    type_text(&ty),
                    type_text(&types[0])
                );
                return refuse(Refusal::WrongType, name, why);
            }
            None => return refuse(Refusal::MissingImport, name, "the host does not serve this import".to_owned()),
        }
    }
    let offered = by_name(&mut interface.exports.iter().map(|export| Key::of_export(&export.name, &export.ty)));
    for export in &host.exports {
        let Key { name, ty } = Key::of_export(&export.name, &export.ty);
        match offered.get(&name) {
            Some(types) if !types.contains(&ty) => {
                let why =
                    format!("the module exports it as {}, and the host wants {}", type_text(&types[0]), type_text(&ty));
                return refuse(Refusal::WrongType, name, why);
            }
            None if export.tester.is_none() && matches!(export.ty, ItemType::Tag(_)) => {
                let (name, ty) = item_text(&name, &ty);
                return refuse(
                    Refusal::MissingExport,
                    name,
                    format!("the host needs this export as {ty}, and the module lacks that"),
                );
            }
            None if export.tester.is_none() => {
                return refuse(
                    Refusal::MissingExport,
                    name,
                    "the host needs this export, and the module lacks it".to_owned(),
                );
            }
            Some(_) | None => {}
        }
    }
    Ok(())
}
