//! The line table, and an entry for each function and for each call that was inlined in it, by the guest's compiler
//! or by this one. A debugger shows both kinds as frames.

use std::ops::Range;
use std::rc::Rc;

use gimli::write::{self, AttributeValue, DwarfUnit, FileId, LineProgram, LineString, RangeList, UnitEntryId};
use gimli::{Encoding, LineEncoding};
use rustc_hash::FxHashMap;

use crate::{CodeMap, Error, Frame, Mapped, Place, Source, in_text};

struct Unit {
    dwarf: DwarfUnit,
    module: Rc<str>,
    files: FxHashMap<Rc<str>, FileId>,
    /// The entry that stands for all inlined copies of a function.
    abstracts: FxHashMap<Rc<str>, UnitEntryId>,
}

/// The frames of a stretch of a function's code, the innermost first.
type CodeRange = (Range<u64>, Vec<Frame>);

pub fn unit(map: &CodeMap, name: &str, encoding: Encoding, source: &mut Source) -> Result<DwarfUnit, Error> {
    let mut unit = Unit {
        dwarf: DwarfUnit::new(encoding),
        module: name.into(),
        files: FxHashMap::default(),
        abstracts: FxHashMap::default(),
    };
    let [folder, file] = [".", name].map(|text| LineString::String(text.into()));
    unit.dwarf.unit.line_program = LineProgram::new(encoding, LineEncoding::default(), folder, None, file, None);
    let root = unit.dwarf.unit.root();
    let end = map.functions.last().map_or(0, |last| last.trace.offset + last.trace.size);
    unit.name(root, name);
    unit.cover(root, 0..end);
    unit.set(
        root,
        gimli::DW_AT_producer,
        AttributeValue::String(concat!("planish ", env!("CARGO_PKG_VERSION")).into()),
    );
    unit.set(root, gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C99));

    for function in &map.functions {
        let Mapped { trace, sites, .. } = function;
        let ends = trace.origins.iter().skip(1).map(|&(start, _)| u64::from(start)).chain([trace.size]);
        let mut stretches = Vec::new();
        for (&(start, origin), end) in
            trace.origins.iter().zip(ends).filter(|&(&(start, _), end)| u64::from(start) < end)
        {
            stretches.push((start.into()..end, source.frames(sites.offsets(origin), &map.source_functions)?));
        }
        let heading = source.frames(sites.offsets(sites.start()), &map.source_functions)?;
        unit.add_lines(function, heading.first().and_then(|frame| frame.place.as_ref()), &stretches);
        unit.add_entries(function, &stretches);
    }
    Ok(unit.dwarf)
}

impl Unit {
    fn set(&mut self, entry: UnitEntryId, attribute: gimli::DwAt, value: AttributeValue) {
        self.dwarf.unit.get_mut(entry).set(attribute, value);
    }

    fn name(&mut self, entry: UnitEntryId, name: &str) {
        let name = self.dwarf.strings.add(name.replace('\0', "?"));
        self.set(entry, gimli::DW_AT_name, AttributeValue::StringRef(name));
    }

    fn cover(&mut self, entry: UnitEntryId, code: Range<u64>) {
        self.set(entry, gimli::DW_AT_low_pc, AttributeValue::Address(in_text(code.start)));
        self.set(entry, gimli::DW_AT_high_pc, AttributeValue::Udata(code.end - code.start));
    }

    fn file(&mut self, path: &Rc<str>) -> FileId {
        let lines = &mut self.dwarf.unit.line_program;
        let add = || lines.add_file(LineString::String(path.as_bytes().into()), lines.default_directory(), None);
        *self.files.entry(path.clone()).or_insert_with(add)
    }

    /// Code with no line of its own continues the previous line. A debugger takes the first row to be the prologue, so
    /// that row always has the line of the function's `heading`, even if no code belongs to it.
    fn add_lines(&mut self, function: &Mapped, heading: Option<&Place>, stretches: &[CodeRange]) {
        let places = stretches.iter().filter_map(|(code, frames)| Some((code.start, frames[0].place.as_ref()?)));
        let (mut last, mut rows) = (None, 0);
        for (start, place) in heading.map(|place| (0, place)).into_iter().chain(places) {
            let (file, lines) = (self.file(&place.file), &mut self.dwarf.unit.line_program);
            match last.replace((file, place.line)) {
                None => lines.begin_sequence(Some(in_text(function.trace.offset))),
                Some(before) if before == (file, place.line) && (rows > 1 || Some(place) == heading) => continue,
                Some(_) => lines.row().address_offset = start,
            }
            let row = lines.row();
            (row.file, row.line, row.column, row.prologue_end) =
                (file, place.line.into(), place.column.into(), rows == 1);
            lines.generate_row();
            rows += 1;
        }
        if last.is_some() {
            self.dwarf.unit.line_program.end_sequence(function.trace.size);
        }
    }

    fn add_entries(&mut self, function: &Mapped, stretches: &[CodeRange]) {
        let start = function.trace.offset;
        let own = self.dwarf.unit.add(self.dwarf.unit.root(), gimli::DW_TAG_subprogram);
        // An entry from C has no source frame of its own, so the function that it calls appears as inlined.
        let own_frames = usize::from(function.source.is_some());
        let outermost = stretches.first().and_then(|(_, frames)| frames.last()).filter(|_| own_frames == 1);
        self.name(own, outermost.map_or(&function.name, |frame| &frame.function));
        self.cover(own, start..start + function.trace.size);

        let mut calls: Vec<(UnitEntryId, Vec<Range<u64>>)> = Vec::new();
        let mut known: FxHashMap<(UnitEntryId, &Rc<str>, Option<&Place>), usize> = FxHashMap::default();
        for (code, frames) in stretches {
            let mut caller = own;
            for (depth, frame) in frames.iter().enumerate().rev().skip(own_frames) {
                let call = frames.get(depth + 1).and_then(|outer| outer.place.as_ref());
                let index = *known.entry((caller, &frame.function, call)).or_insert_with(|| {
                    calls.push((self.add_call(caller, &frame.function, call), Vec::new()));
                    calls.len() - 1
                });
                let (entry, ranges) = &mut calls[index];
                let joined = ranges.pop_if(|last| last.end == start + code.start);
                ranges.push(joined.map_or(start + code.start, |last| last.start)..start + code.end);
                caller = *entry;
            }
        }
        for (entry, ranges) in calls {
            // These count from the start of the unit, which is that of `.text`.
            let ranges = ranges.into_iter().map(|code| write::Range::OffsetPair { begin: code.start, end: code.end });
            let list = self.dwarf.unit.ranges.add(RangeList(ranges.collect()));
            self.set(entry, gimli::DW_AT_ranges, AttributeValue::RangeListRef(list));
        }
    }

    fn add_call(&mut self, caller: UnitEntryId, callee: &Rc<str>, call: Option<&Place>) -> UnitEntryId {
        if !self.abstracts.contains_key(callee) {
            let entry = self.dwarf.unit.add(self.dwarf.unit.root(), gimli::DW_TAG_subprogram);
            self.name(entry, callee);
            self.set(entry, gimli::DW_AT_inline, AttributeValue::Inline(gimli::DW_INL_inlined));
            self.abstracts.insert(callee.clone(), entry);
        }
        let entry = self.dwarf.unit.add(caller, gimli::DW_TAG_inlined_subroutine);
        self.set(entry, gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(self.abstracts[callee]));
        // gdb shows no frame for a call that has no place, so one from C gets line 0.
        let (file, line) = call.map_or((&self.module, 0), |place| (&place.file, place.line));
        let file = self.file(&file.clone());
        self.set(entry, gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
        self.set(entry, gimli::DW_AT_call_line, AttributeValue::Udata(line.into()));
        entry
    }
}
