//! What a function's arguments and results are.

use planish_check::Interval;
use planish_check::certificate::{Clause, NONE, clause, sort};
use planish_check::isa::Isa;
use planish_ir::{ContextSource, Convention, FuncId, Landmark, Linkage, Pointee, Pointer, Symbol, Type};
use planish_opt::Facts;
use planish_wasm::Invariant;
use planish_wasm::fixed::{Argument, Routine, RoutineImport};

use super::{Compiled, Drafter};
use crate::isolation::architecture::{Architecture, with_lifter};
use crate::isolation::items::MAX_ELEMENTS;

/// A clause that gives no range.
fn bare(kind: u32, place: u32, sort: u32) -> Clause {
    Clause { kind, place, sort, target: NONE, low: 0, span: u64::MAX, ones: u64::MAX }
}

fn address(place: u32, target: u32, offset: u32) -> Clause {
    Clause { kind: clause::ADDRESS, place, target, low: offset.into(), ..Clause::default() }
}

impl Drafter<'_> {
    pub(super) fn clauses(&self, id: FuncId) -> Vec<Clause> {
        let Compiled { program, outline, assumptions, routines, .. } = self.compiled;
        let (declaration, calling, funcrefs) = (&program.declarations[id], &outline.calls[id], &program.funcrefs[id]);
        let (signature, pointers, mut clauses) = (&declaration.signature, &program.pointers[id], Vec::new());
        // The defaults of the trap handler and of hooks are given nothing that they may follow.
        if declaration.linkage == Linkage::Weak {
            return clauses;
        }
        let is_private = signature.convention != Convention::C;
        let sort_of = |ty: Type, place: u32| match ty.bytes() < program.pointer.bytes() {
            true if is_private
                && outline.extends_i32
                && place < with_lifter!(self.object.architecture, I => I::REGISTERS) =>
            {
                sort::NARROW
            }
            true => sort::LOW,
            false => sort::WORD,
        };

        let kept = assumptions.kept[id].as_ref();
        let known = assumptions.params[id].iter().enumerate().filter(|&(at, _)| kept.is_none_or(|kept| kept[at]));
        let mut params = Vec::from_iter(known.map(|(_, &facts)| Some(facts).filter(|_| is_private)));
        params.resize(signature.params.len(), None);
        for pointer in pointers {
            if let Pointee::Buffer { bytes, count: Some(count), .. } = pointer.to
                && program.bodies[id].is_some()
            {
                let (ty, longest) = (signature.params[count], self.longest_area());
                let most = Facts::unsigned(
                    ty,
                    0,
                    (longest / u64::from(bytes)).min(if ty == program.pointer { u64::MAX } else { MAX_ELEMENTS }),
                );
                params[count] = Some(params[count].map_or(most, |hint| most.and(ty, hint)));
            }
        }
        let results = Vec::from_iter(assumptions.results[id].iter().map(|&facts| Some(facts).filter(|_| is_private)));
        for (kind, types, places, facts, funcrefs) in [
            (clause::ARGUMENT, &signature.params, &calling.params, &params, &funcrefs.params),
            (clause::RESULT, &signature.results, &calling.results, &results, &funcrefs.results),
        ] {
            for (index, (&ty, places)) in types.iter().zip(places).enumerate() {
                let sort = if funcrefs.get(index) == Some(&true) {
                    sort::REFERENCE
                } else {
                    sort_of(ty, places.first().copied().unwrap_or(0))
                };
                let facts = facts.get(index).copied().flatten().filter(|_| sort != sort::REFERENCE);
                let bits = ty.bits().min(program.pointer.bits());
                let words = (0..)
                    .zip(places)
                    .map(|(word, &place)| with_range(bare(kind, place, sort), facts, word * bits, bits));
                clauses.extend(words.filter(|it| it.sort != sort::WORD || it.span != u64::MAX || it.ones != u64::MAX));
            }
        }

        let instance = matches!(declaration.context, ContextSource::Param(_))
            .then_some(Pointer { param: 0, to: Pointee::Instance });
        for Pointer { param, to } in instance.into_iter().chain(pointers.iter().copied()) {
            if let Pointee::Readable { length } = to {
                let [place, target] = [param, length].map(|result| calling.results[result][0]);
                clauses.retain(|it| it.kind != clause::RESULT);
                // A caller can use a length only if it knows that sums of it do not wrap.
                clauses.push(Clause { span: self.longest_area(), ..bare(clause::RESULT, target, sort::WORD) });
                clauses.push(Clause { target, ..bare(clause::RESULT, place, sort::READABLE) });
                continue;
            }
            let place = calling.params[param][0];
            let Pointee::Buffer { bytes, count, is_written, reference_bytes } = to else {
                clauses.push(address(place, 0, 0));
                continue;
            };
            let kind = if is_written { clause::WRITES } else { clause::READS };
            let ones = if reference_bytes == u32::MAX { u64::MAX } else { reference_bytes.into() };
            clauses.push(match count {
                Some(count) => Clause {
                    kind,
                    place,
                    sort: sort_of(signature.params[count], 0),
                    target: calling.params[count][0],
                    low: 0,
                    span: bytes.into(),
                    ones,
                },
                None => Clause { kind, place, sort: sort::WORD, target: NONE, low: bytes.into(), span: 0, ones },
            });
        }
        routines.get(&id).into_iter().for_each(|routine| self.add_routine(routine, &calling.params, &mut clauses));
        clauses
    }

    fn longest_area(&self) -> u64 {
        let image = self.object.image();
        self.draft
            .areas
            .iter()
            .map(|area| area.most)
            .chain([image.code.len() as u64, image.constant_bytes.into()])
            .max()
            .unwrap_or(0)
    }

    fn add_routine(
        &self,
        RoutineImport { routine, arguments }: &RoutineImport,
        places: &[Vec<u32>],
        clauses: &mut Vec<Clause>,
    ) {
        let Compiled { sandbox, outline, .. } = self.compiled;
        for (&argument, place) in arguments.iter().zip(places.iter().map(|words| words[0])) {
            let fixed = match argument {
                Argument::Free => continue,
                _ if clauses.iter().any(|it| it.place == place && it.kind != clause::RESULT) => continue,
                Argument::Number(bits) => Clause { low: bits, span: 0, ..bare(clause::ARGUMENT, place, sort::WORD) },
                Argument::State(offset) => address(place, 0, self.in_instance(offset)),
                Argument::Bound(binding) => {
                    address(place, self.draft.fields[self.field_at(binding) as usize].target, 0)
                }
                Argument::Data(data) => address(place, NONE, self.offsets[&Symbol::Data(data)]),
                Argument::Landmark(Landmark::CodeStart) => address(place, NONE, 0),
                Argument::Landmark(Landmark::CodeEnd) => address(place, NONE, self.object.image().code.len() as u32),
                Argument::Landmark(Landmark::OutOfBoundsStub) => {
                    address(place, NONE, self.offset_of(outline.out_of_bounds))
                }
            };
            clauses.push(fixed);
        }
        let set = match (routine, arguments.first()) {
            (
                Routine::Map | Routine::MapGuarded | Routine::Unmap | Routine::UnmapGuarded,
                Some(&Argument::State(record)),
            ) => {
                vec![record, record + self.object.architecture.word() as i32]
            }
            (Routine::OpenMailbox, Some(&Argument::State(mailbox))) => {
                clauses.push(Clause { span: 0, ..bare(clause::RESULT, self.object.architecture.result(), sort::WORD) });
                vec![mailbox]
            }
            (Routine::Share, _) => {
                clauses.push(Clause { span: 0, ..bare(clause::RESULT, self.object.architecture.result(), sort::WORD) });
                sandbox.invariants.iter().filter(|it| matches!(it.1, Invariant::Room(_))).map(|it| *it.0).collect()
            }
            _ => Vec::new(),
        };
        clauses.extend(set.into_iter().map(|offset| Clause {
            kind: clause::SETS,
            target: self.field_at(offset),
            ..Clause::default()
        }));
    }
}

/// Gives a clause the narrower of the signed and the unsigned range of so many bits of a value, from the `lowest` up.
fn with_range(clause: Clause, facts: Option<Facts>, lowest: u32, bits: u32) -> Clause {
    let Some(facts) = facts else { return clause };
    let views = [(i128::from(facts.umin), i128::from(facts.umax)), (facts.smin.into(), facts.smax.into())];
    let ends = views.map(|(low, high)| (low >> lowest, high >> lowest));
    let (low, high) = ends.into_iter().min_by_key(|(low, high)| high - low).expect("there are two");
    let all = u64::MAX >> (64 - bits);
    let (low, span, ones) = (low as u64 & all, ((high - low) as u64).min(all), !(facts.zeros >> lowest) & all);
    let Interval { low, span, ones } = match bits {
        32 => {
            let it = Interval { low: low as u32, span: span as u32, ones: ones as u32 }.tightened();
            Interval { low: it.low.into(), span: it.span.into(), ones: it.ones.into() }
        }
        _ => Interval { low, span, ones }.tightened(),
    };
    if span & ones == all { clause } else { Clause { low, span, ones, ..clause } }
}
