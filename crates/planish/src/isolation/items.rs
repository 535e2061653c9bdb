//! The areas outside an instance's fields: imported items, mapped memories, and tables of shared references.
//!
//! The core of the check assumes whatever a certificate says of them. Each must therefore be exactly as it is here.

use std::fmt;

use planish_check::Certificate;
use planish_check::certificate::{Area, Field, NONE, holds, kind, usage};

use super::architecture::Architecture;

/// No memory on Linux is longer.
pub const MAX_MAPPING: u64 = 1 << 48;
pub const MAX_ELEMENTS: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// These three are bindings, which the host fills with the address of a descriptor.
    Memory,
    Table {
        has_references: bool,
    },
    Global {
        is_reference: bool,
    },
    /// The record of a memory that the runtime maps.
    Mapping {
        least: u64,
        most: u64,
        is_guarded: bool,
    },
    /// A pointer to so many bytes of references in the instance.
    References {
        start: u32,
        bytes: u32,
    },
}

/// Something at an offset in the instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    pub offset: u32,
    pub kind: Kind,
    /// The index of the first of its areas.
    pub area: u32,
}

impl Item {
    /// Its areas and its fields.
    pub fn describe(self, architecture: Architecture) -> (Vec<Area>, Vec<Field>) {
        let (Item { offset, area, .. }, word) = (self, architecture.word());
        let longest = if architecture.is_linux() { MAX_MAPPING } else { 1 << 30 };
        let field = |area, offset, kind, usage, target| Field {
            area,
            offset,
            bytes: word,
            kind,
            usage,
            target,
            low: 0,
            span: 0,
        };
        let plain = |area, offset, bytes, usage| Field {
            bytes,
            ..field(area, offset, kind::PLAIN, usage | usage::GIVEN, NONE)
        };
        let size = |at: u32, usage, span| Field {
            span,
            ..field(area, at * word, kind::NUMBER, usage | usage::GIVEN, area + 1)
        };
        let descriptor = |bytes: u32| Area { holds: holds::FIELDS, unit: 1, least: bytes.into(), most: bytes.into() };
        let given_pointer =
            |area, offset, target| field(area, offset, kind::POINTER, usage::READ_ONLY | usage::GIVEN, target);
        let (binding, start) = (given_pointer(0, offset, area), given_pointer(area, 0, area + 1));
        match self.kind {
            Kind::Memory => {
                // On Linux only the size can be accessed, and only the runtime can raise it.
                let [size, capacity] = match architecture.is_linux() {
                    true => [
                        size(1, usage::FITS | usage::READ_ONLY, longest),
                        plain(area, 2 * word, word, usage::READ_ONLY),
                    ],
                    false => {
                        [size(1, usage::FITS | usage::GROWS, longest), size(2, usage::FITS | usage::READ_ONLY, longest)]
                    }
                };
                let rest = [plain(area, 3 * word, word, 0), plain(area, 4 * word, word + 4, usage::READ_ONLY)];
                let bytes = Area { holds: holds::BYTES, unit: 1, least: 0, most: longest };
                (vec![descriptor(6 * word), bytes], [binding, start, size, capacity].into_iter().chain(rest).collect())
            }
            Kind::Table { has_references } => {
                let longest = longest.min(MAX_ELEMENTS * u64::from(word));
                let (holds, most) =
                    (if has_references { holds::REFERENCES } else { holds::BYTES }, longest / u64::from(word));
                let sizes =
                    [size(1, usage::VOLATILE | usage::GROWS, most), size(2, usage::FITS | usage::READ_ONLY, most)];
                let fields =
                    vec![binding, start, sizes[0], sizes[1], plain(area, 3 * word, word + 4, usage::READ_ONLY)];
                (vec![descriptor(5 * word), Area { holds, unit: word, least: 0, most: longest }], fields)
            }
            Kind::Global { is_reference } => {
                let value = if is_reference {
                    field(area, 0, kind::REFERENCE, usage::GIVEN, NONE)
                } else {
                    plain(area, 0, 16, 0)
                };
                (vec![descriptor(24)], vec![binding, value, plain(area, 16, 8, usage::READ_ONLY)])
            }
            Kind::Mapping { least, most, is_guarded } => {
                let at = |words: u32| offset.saturating_add(words * word);
                let size = field(0, at(1), kind::NUMBER, usage::FITS | usage::READ_ONLY, area);
                let fields = vec![
                    field(0, offset, kind::POINTER, usage::READ_ONLY, area),
                    Field { low: least, span: most - least, ..size },
                    plain(0, at(2), word, usage::READ_ONLY),
                    plain(0, at(3), 2 * word, 0),
                    plain(0, at(5), if is_guarded { 8 } else { 4 } * word, usage::READ_ONLY),
                ];
                (vec![Area { holds: holds::BYTES, unit: 1, least, most }], fields)
            }
            Kind::References { start, bytes } => (
                vec![Area { holds: holds::REFERENCES, unit: word, least: bytes.into(), most: bytes.into() }],
                vec![Field { low: start.into(), ..field(0, offset, kind::POINTER, 0, area) }],
            ),
        }
    }

    /// What a pointer among the instance's fields seems to be.
    fn guess(pointer: &Field, certificate: &Certificate) -> Option<Kind> {
        let Area { least, most, .. } = certificate.areas.get(pointer.target).ok()?;
        if !pointer.is(usage::READ_ONLY) {
            return Some(Kind::References { start: pointer.low.try_into().ok()?, bytes: most.try_into().ok()? });
        }
        if !pointer.is(usage::GIVEN) {
            return Some(Kind::Mapping { least, most, is_guarded: pointer.target == certificate.policy.guarded });
        }
        let (_, first) = certificate.field_at(pointer.target, 0)?;
        Some(match certificate.areas.get(first.target) {
            Ok(Area { unit: 1, .. }) => Kind::Memory,
            Ok(elements) => Kind::Table { has_references: elements.holds == holds::REFERENCES },
            Err(_) => Kind::Global { is_reference: first.kind == kind::REFERENCE },
        })
    }
}

/// Whether only the runtime can give a field its first value, and no code can change it.
pub fn is_room(field: &Field) -> bool {
    (field.area, field.kind, field.usage) == (0, kind::PLAIN, usage::READ_ONLY)
}

/// The items, by offset, if all that the certificate assumes of areas comes from such.
pub fn recognize(certificate: &Certificate, architecture: Architecture) -> Option<Vec<Item>> {
    let (mut items, mut areas, mut fields) = (Vec::new(), vec![certificate.areas.get(0).ok()?], Vec::new());
    for pointer in certificate.fields.iter().filter(|it| (it.area, it.kind) == (0, kind::POINTER) && it.target != NONE)
    {
        let item = Item { offset: pointer.offset, kind: Item::guess(&pointer, certificate)?, area: areas.len() as u32 };
        if let Kind::References { start, bytes: bytes @ 1.. } = item.kind {
            let (index, room) = certificate.field_at(0, start)?;
            let is_inside = u64::from(start) + u64::from(bytes) <= (room.offset + room.bytes).into();
            let is_aligned = (start - room.offset).is_multiple_of(architecture.word());
            (is_room(&room) && index != certificate.policy.records && is_inside && is_aligned).then_some(())?;
        }
        let described = item.describe(architecture);
        areas.extend(described.0);
        fields.extend(described.1);
        items.push(item);
    }
    let assumed = certificate.fields.iter().filter(|it| it.area > 0 || it.target != NONE).count();
    let is_stated = |field: &Field| certificate.field_at(field.area, field.offset).is_some_and(|(_, it)| it == *field);
    let is_guarded = |item: &Item| matches!(item.kind, Kind::Mapping { is_guarded: true, .. });
    let is_exact = certificate.areas.iter().eq(areas)
        && fields.iter().all(is_stated)
        && fields.iter().filter(|it| it.area > 0 || it.target != NONE).count() == assumed
        && (architecture.is_linux() || !items.iter().any(|it| matches!(it.kind, Kind::Mapping { .. })))
        && (certificate.policy.guarded == NONE || items.iter().any(is_guarded))
        && certificate.fields.get(certificate.policy.records).ok().is_none_or(|records| is_room(&records));
    is_exact.then_some(items)
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "at {}, ", self.offset)?;
        match self.kind {
            Kind::Memory => write!(f, "the binding of a memory"),
            Kind::Table { has_references: true } => write!(f, "the binding of a funcref table"),
            Kind::Table { has_references: false } => write!(f, "the binding of an externref table"),
            Kind::Global { is_reference: true } => write!(f, "the binding of a funcref global"),
            Kind::Global { is_reference: false } => write!(f, "the binding of a global"),
            Kind::Mapping { least, most, .. } => write!(f, "a mapping of {least} to {most} bytes"),
            Kind::References { start, bytes } => write!(f, "the address of {bytes} bytes of funcrefs at {start}"),
        }
    }
}
