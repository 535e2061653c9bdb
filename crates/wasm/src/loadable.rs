//! What is special to a loadable image, and to the description of the firmware that loads it.

use planish_image::prefix;
use wasmparser::{Parser, Payload};

use crate::module::{Item, Module};
use crate::wasi::Served;
use crate::{Config, Error, Import, ItemType, TagType, decode, names};

/// The custom section of a description whose contents name an export that an image may lack.
pub const OPTIONAL_SECTION: &str = "planish.optional";

/// What a firmware serves to its images, and what it asks of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// Only functions.
    pub imports: Vec<Import>,
    pub exports: Vec<DescribedExport>,
}

/// A function, a global or a tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedExport {
    pub name: String,
    /// The function that calls it, or that gives its `planish_global`.
    pub c_name: String,
    pub ty: ItemType,
    /// The function that says whether an image has it, if it is optional.
    pub tester: Option<String>,
}

impl DescribedExport {
    /// For a portable tag, its type and the names of the functions that throw an exception with it, and that read one.
    pub fn portable_tag(&self, prefix: &str) -> Option<(&TagType, [String; 2])> {
        let ItemType::Tag(ty) = &self.ty else { return None };
        let stem = self.c_name.strip_prefix(&format!("{prefix}_tag_")).filter(|_| ty.is_portable())?;
        Some((ty, ["throw", "catch"].map(|verb| format!("{prefix}_{verb}_{stem}"))))
    }
}

impl Description {
    /// If any export is a tag, the loader also finds an image's `planish_exception`, as the export with this position.
    pub fn exception_position(&self) -> Option<usize> {
        self.exports.iter().any(|export| matches!(export.ty, ItemType::Tag(_))).then_some(self.exports.len())
    }

    /// How many things the loader finds in an image.
    pub fn wanted(&self) -> usize {
        self.exports.len() + self.exception_position().iter().len()
    }

    /// Of `config`, only the name, the features and whether WASI is served matter.
    pub fn read(wasm: &[u8], config: &Config) -> Result<Description, Error> {
        names::check_prefix(&config.name)?;
        let mut module = decode::decode(wasm, config.features & Config::SUPPORTED_FEATURES)?;
        close(&mut module)?;
        let optional = Vec::from_iter(Parser::new(0).parse_all(wasm).filter_map(|payload| match payload {
            Ok(Payload::CustomSection(section)) if section.name() == OPTIONAL_SECTION => Some(section.data()),
            _ => None,
        }));
        if let Some(name) = optional.iter().find(|&&name| module.exports.iter().all(|it| it.name.as_bytes() != name)) {
            let name = String::from_utf8_lossy(name);
            let message =
                format!("{OPTIONAL_SECTION} names {name:?}, but no function, global or tag is exported as that");
            return Err(Error::Layout { message });
        }

        let (mut import_names, served) = (names::c_names(&module, config), Served::new(&module, config));
        let export_names = import_names.split_off(module.imports.len());
        let imports = module.imports.iter().zip(import_names).filter(|(import, _)| !served.has(import.item));
        let imports = imports.map(|(import, c_name)| Import {
            module: import.module.to_owned(),
            field: import.field.to_owned(),
            c_name,
            ty: module.item_type(import.item),
            binding: None,
            is_built_in: false,
        });
        let testers = module.exports.iter().map(|export| format!("{}_has_{}", config.name, export.name));
        let testers = names::make_unique(testers.collect(), Default::default());
        let exports = module.exports.iter().zip(export_names).zip(testers).map(|((export, c_name), tester)| {
            let tester = optional.contains(&export.name.as_bytes()).then_some(tester);
            DescribedExport { name: export.name.to_owned(), c_name, ty: module.item_type(export.item), tester }
        });
        Ok(Description { imports: imports.collect(), exports: exports.collect() })
    }
}

/// Makes the module share no memory or table. The host reaches memory 0 without an export.
pub(crate) fn close(module: &mut Module) -> Result<(), Error> {
    for import in &module.imports {
        let kind = match import.item {
            Item::Function(_) => continue,
            Item::Memory(_) => "memory",
            Item::Table(_) => "table",
            Item::Global(_) => "global",
            Item::Tag(_) => "tag",
        };
        let (source, field) = (import.module, import.field);
        let message = format!("an image can import only functions, and {source:?} {field:?} is a {kind}");
        return Err(Error::Layout { message });
    }
    let stays = |item: &Item| matches!(item, Item::Function(_) | Item::Global(_) | Item::Tag(_));
    module.exports.retain(|export| stays(&export.item));
    module.exported.retain(stays);
    Ok(())
}

/// The bytes at the start of an image's instance, up to the end of the addresses of its imports and hooks.
pub(crate) fn prefix_bytes(module: &Module, config: &Config) -> u32 {
    let served = Served::new(module, config);
    prefix::IMPORTS + 4 * (module.imports.len() - served.0.len() + served.hooks().len()) as u32
}
