//! The areas and the fields.

use planish_check::certificate::{Area, Field, NONE, holds, kind, usage};
use planish_ir::FuelCounter;
use planish_wasm::Invariant;

use super::{Compiled, Drafter};
use crate::isolation::items::{Item, Kind};

impl Drafter<'_> {
    /// The offset in the instance of an offset from the context.
    pub(super) fn in_instance(&self, offset: i32) -> u32 {
        self.compiled.interface.internals.context.wrapping_add_signed(offset)
    }

    /// The index of the field that has the byte at an offset from the context.
    pub(super) fn field_at(&self, offset: i32) -> u32 {
        self.draft.fields.partition_point(|field| (field.area, field.offset) <= (0, self.in_instance(offset))) as u32
            - 1
    }

    /// Whatever lies between the typed fields is plain.
    pub(super) fn lay_out(&mut self) {
        let Compiled { interface, sandbox, .. } = self.compiled;
        let (context, bytes) = (interface.internals.context, interface.reachable_bytes().into());
        self.draft.areas.push(Area { holds: holds::FIELDS, unit: 1, least: bytes, most: bytes });
        self.draft.policy.guarded = NONE;
        let mut typed = self.followed_fields();
        for (&offset, invariant) in &sandbox.invariants {
            self.add_invariant(self.in_instance(offset), invariant, &mut typed);
        }
        typed.push(Field { offset: context, ..Field::default() });
        let gap =
            sandbox.withheld.as_ref().map(|it| Field { offset: it.start, bytes: it.len() as u32, ..Field::default() });
        typed.extend(gap);
        typed.sort_by_key(|field| (field.area, field.offset, field.bytes));
        let mut end = self.in_instance(sandbox.lowest);
        for field in typed {
            if field.area == 0 {
                let plain = Field {
                    offset: end,
                    bytes: field.offset - end,
                    usage: usage::GIVEN,
                    target: NONE,
                    ..Field::default()
                };
                self.draft.fields.push(plain);
                end = field.offset + field.bytes;
            }
            self.draft.fields.push(field);
        }
        self.draft.fields.retain(|&field| field.bytes > 0 && Some(field) != gap);
        let [elements, records] =
            [sandbox.elements, sandbox.records].map(|it| it.map_or(NONE, |offset| self.field_at(offset)));
        (self.draft.policy.context, self.draft.policy.elements, self.draft.policy.records) =
            (context, elements, records);
    }

    /// Those of the IR's runtime.
    fn followed_fields(&self) -> Vec<Field> {
        let (runtime, stack_pointer) = (&self.compiled.program.runtime, self.compiled.assumptions.stack_pointer);
        let field = |it: planish_ir::Field, kind, usage| Field {
            offset: self.in_instance(it.offset),
            bytes: it.ty.bytes(),
            kind,
            usage,
            target: NONE,
            ..Field::default()
        };
        let followed = [
            (runtime.traps.exit.frame(), kind::UNWIND),
            (runtime.stack.limit, kind::LIMIT),
            (runtime.fuel_in(FuelCounter::Field).map(|fuel| fuel.slice), kind::FUEL),
        ];
        let mut fields =
            Vec::from_iter(followed.into_iter().filter_map(|(it, kind)| Some(field(it?, kind, usage::GIVEN))));
        if let Some(((pointer, facts), stack)) = stack_pointer.zip(runtime.guest_stack) {
            let (low, span) = (1 << 31, (facts.smax - i64::from(i32::MIN)) as u64);
            let both = [(pointer, kind::GUEST_STACK), (stack.at_entry, kind::NUMBER)];
            fields.extend(both.map(|(it, kind)| Field { low, span, ..field(it, kind, 0) }));
        }
        fields
    }

    fn add_invariant(&mut self, offset: u32, invariant: &Invariant, typed: &mut Vec<Field>) {
        let (architecture, area) = (self.object.architecture, self.draft.areas.len() as u32);
        let word = Field { offset, bytes: architecture.word(), kind: kind::NUMBER, target: NONE, ..Field::default() };
        let within = |low: u64, high: u64| Field { low, span: high - low, ..word };
        let kind = match *invariant {
            Invariant::Word(ref range) => return typed.push(within(*range.start(), *range.end())),
            Invariant::I32(ref range) => {
                return typed.push(Field { bytes: 4, ..within((*range.start()).into(), (*range.end()).into()) });
            }
            Invariant::Loan => return typed.push(Field { usage: usage::VOLATILE, ..word }),
            Invariant::Suspended => return typed.push(Field { kind: kind::SUSPENDED, ..word }),
            Invariant::PointsTo(start) => {
                return typed.push(Field { kind: kind::POINTER, low: self.in_instance(start).into(), ..word });
            }
            Invariant::Funcref => return typed.push(Field { kind: kind::REFERENCE, ..word }),
            Invariant::Room(bytes) | Invariant::Mailbox(bytes) => {
                return typed.push(Field { bytes, kind: kind::PLAIN, usage: usage::READ_ONLY, ..word });
            }
            Invariant::PointsToFuncrefs(start, bytes) => Kind::References { start: self.in_instance(start), bytes },
            Invariant::Mapping { ref bytes, is_guarded } => {
                self.draft.policy.guarded = if is_guarded { area } else { self.draft.policy.guarded };
                Kind::Mapping { least: *bytes.start(), most: *bytes.end(), is_guarded }
            }
            Invariant::MemoryBinding => Kind::Memory,
            Invariant::TableBinding(has_references) => Kind::Table { has_references },
            Invariant::GlobalBinding(is_reference) => Kind::Global { is_reference },
        };
        let (areas, fields) = Item { offset, kind, area }.describe(architecture);
        self.draft.areas.extend(areas);
        typed.extend(fields);
    }
}
