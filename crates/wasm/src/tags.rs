//! Tags and exceptions as the host and other instances see them. Separately compiled modules share these layouts, so they
//! never change.

use planish_ir::Type;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use crate::module::{Item, Module};
use crate::plan::Plan;
use crate::uses::Use;
use crate::{Config, Descriptor, Error, FuncType, Slots, ValueType, names};

/// A `planish_tag`, in bytes. Its address is the tag's identity.
pub mod tag {
    /// The codes of the first values' types, a byte each, and then zeros.
    pub const SPELLED_TYPES: usize = 16;
    pub const END: i32 = 24;
}

/// A `planish_exception`, in bytes. Each value takes 8, or 16 for a v128.
pub mod exception {
    /// The address of a tag, or 0.
    pub const TAG: i32 = 0;
    pub const VALUES: i32 = 8;
    pub const VALUE_BYTES: u32 = 64;
    pub const END: u32 = VALUES as u32 + VALUE_BYTES;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagType {
    pub params: Vec<ValueType>,
    /// 0 if the codes in a `planish_tag` spell the whole type, and otherwise a hash of it.
    pub digest: u64,
    /// Whether a value has a narrower type than `params` says, such as one that excludes null.
    pub has_refined_value: bool,
}

impl TagType {
    /// The contents of a `planish_tag` of this type.
    pub fn words(&self) -> [u64; 3] {
        let spell = |skipped| {
            let codes = self.params.iter().skip(skipped).take(8);
            codes.rfold(0, |word, ty| word << 8 | u64::from(ty.code()))
        };
        [spell(0), spell(8), self.digest]
    }

    /// The offset of each value among an exception's, and where the last ends.
    pub fn offsets(&self) -> (Vec<u32>, u32) {
        let lower = |&ty: &ValueType| if ty == ValueType::V128 { Type::V128 } else { Type::I64 };
        Slots::in_order(&Vec::from_iter(self.params.iter().map(lower)))
    }

    /// Whether an exception of this type means the same in any instance, is valid with any bits, and fits in a `planish_exception`. No other may
    /// enter an instance.
    pub fn is_portable(&self) -> bool {
        let is_bound = |ty: &ValueType| matches!(ty, ValueType::FuncRef | ValueType::ExnRef);
        self.offsets().1 <= exception::VALUE_BYTES && !self.params.iter().any(is_bound) && !self.has_refined_value
    }
}

/// One of a module's tags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub ty: TagType,
    pub descriptor: Descriptor,
    /// The functions that throw an exception with it, and that read one. Only a portable tag has them.
    pub thrower: String,
    pub catcher: String,
}

/// What the host sees of a module that uses exceptions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exceptions {
    /// Where the `planish_exception` lies that is being thrown, or was last.
    pub pending: u32,
    /// If the module shares funcrefs: where the sealed pointer lies to the `planish_exception` that such calls go through.
    pub channel: Option<u32>,
    /// By tag index.
    pub tags: Vec<Tag>,
}

impl Exceptions {
    /// The size of a `planish_exception`, and where its values start.
    pub const BYTES: u32 = exception::END;
    pub const VALUES: u32 = exception::VALUES as u32;

    /// `taken` has the C names of the imports and the exports. A tag is named after its first export, its import or its index.
    pub(crate) fn of(plan @ Plan { module, config, layout, .. }: &Plan, taken: &[String]) -> Option<Exceptions> {
        let offset = |field: i32| layout.context.wrapping_add_signed(field);
        let pending = offset(layout.exceptions?.pending);
        let imported = module.imports.iter().map(|it| (it.item, format!("{}_{}", it.module, it.field)));
        let exported = module.exports.iter().rev().map(|it| (it.item, it.name.to_owned()));
        let stems = FxHashMap::from_iter(imported.chain(exported).filter(|(item, _)| matches!(item, Item::Tag(_))));
        let indices = 0..module.tags.len() as u32;
        let wanted = indices.clone().flat_map(|index| {
            let stem = stems.get(&Item::Tag(index)).cloned().unwrap_or_else(|| format!("tag{index}"));
            ["throw", "catch"].map(|verb| format!("{}_{verb}_{stem}", config.name))
        });
        let names = names::make_unique(wanted.collect(), taken.iter().cloned().collect());
        let tags = indices.zip(names.as_chunks().0).map(|(index, [thrower, catcher])| {
            let descriptor = match layout.descriptors.get(&Item::Tag(index)) {
                Some(&field) => Descriptor::Own(offset(field)),
                None => Descriptor::Bound(offset(layout.bindings[&Item::Tag(index)])),
            };
            Tag { ty: module.tag_type(index), descriptor, thrower: thrower.clone(), catcher: catcher.clone() }
        });
        Some(Exceptions { pending, channel: plan.channel().map(|words| words.start), tags: tags.collect() })
    }
}

impl Module<'_> {
    pub(crate) fn has_exceptions(&self) -> bool {
        !self.tags.is_empty() || [Use::Throw, Use::Catch].iter().any(|used| self.uses.contains(used))
    }

    pub(crate) fn tag_type(&self, tag: u32) -> TagType {
        let FuncType { params, refined, .. } = self.ty(self.tags[tag as usize]);
        let codes = Vec::from_iter(params.iter().map(|ty| ty.code() as u8));
        let spelling = match refined {
            Some(refined) => refined.lineage.as_flattened(),
            None if codes.len() > tag::SPELLED_TYPES => &codes,
            None => return TagType { params: params.clone(), digest: 0, has_refined_value: false },
        };
        let hash = Sha256::digest(spelling);
        let digest = u64::from_le_bytes(std::array::from_fn(|at| hash[at])) | 1;
        let has_refined_value = refined.iter().flat_map(|it| &it.params).any(|it| !it.is_plain());
        TagType { params: params.clone(), digest, has_refined_value }
    }

    pub(crate) fn unportable_tags(&self) -> impl Iterator<Item = u32> {
        (0..self.tags.len() as u32).filter(|&tag| !self.tag_type(tag).is_portable())
    }

    /// An exnref is a position in its instance's store, so another instance could only misread one.
    pub(crate) fn refuse_imported_exnrefs(&self) -> Result<(), Error> {
        for import in &self.imports {
            let (kind, ty) = match import.item {
                Item::Table(index) => ("table", self.tables[index as usize].element),
                Item::Global(index) => ("global", self.globals[index as usize].ty.value),
                Item::Function(_) | Item::Memory(_) | Item::Tag(_) => continue,
            };
            if ty == ValueType::ExnRef {
                let (source, field) = (import.module, import.field);
                let message =
                    format!("an exnref cannot enter an instance, and {source:?} {field:?} is a {kind} of them");
                return Err(Error::Layout { message });
            }
        }
        Ok(())
    }
}

impl Config {
    /// How many exceptions an instance can hold references to at once, unless [`Config::exnrefs`] says otherwise.
    pub(crate) fn default_exnrefs(&self) -> u32 {
        if self.os.is_linux() { 256 } else { 16 }
    }
}
