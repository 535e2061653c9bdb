//! Finds the function and the line of the guest's source that an operator of the module came from.

use std::fmt;
use std::rc::Rc;

use gimli::{EndianSlice, LittleEndian};
use planish_ir::SourceFunctions;
use rustc_hash::{FxHashMap, FxHashSet};
use wasmparser::{Parser, Payload};

use crate::{Error, demangle, printable};

/// The reader of inlined calls recurses, so their depth needs a limit.
pub const DEEPEST_ENTRY: isize = 400;
/// The writer recurses too. A longer chain of inlined calls loses frames from its middle.
const MOST_FRAMES: usize = 64;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: Rc<str>,
    pub line: u32,
    /// From 1, or 0 if it is not known.
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: Rc<str>,
    pub place: Option<Place>,
    /// In the module's binary form.
    pub offset: u32,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.place {
            None => write!(f, "{} at offset {:#x}", printable(&self.function), self.offset),
            Some(Place { file, line, column: 0 }) => {
                write!(f, "{} at {}:{line}", printable(&self.function), printable(file))
            }
            Some(Place { file, line, column }) => {
                write!(f, "{} at {}:{line}:{column}", printable(&self.function), printable(file))
            }
        }
    }
}

/// The source of a module in the text format.
pub struct TextLines {
    pub file: String,
    /// The line of each operator, by its offset in the binary form, ascending.
    pub lines: Vec<(u64, u32)>,
}

pub struct Source<'a> {
    dwarf: addr2line::Context<Reader<'a>>,
    text: Option<TextLines>,
    /// The offset from which the module's DWARF counts addresses.
    code_start: u32,
    first_body: u32,
    texts: FxHashSet<Rc<str>>,
    found: FxHashMap<u32, Vec<Frame>>,
}

impl<'a> Source<'a> {
    /// The module must be valid. Unless `reads_dwarf` is set, any DWARF in it is ignored.
    pub fn new(wasm: &'a [u8], text: Option<TextLines>, reads_dwarf: bool) -> Result<Source<'a>, Error> {
        let (mut sections, mut code_start, mut first_body) = (FxHashMap::default(), 0, None);
        for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
            match payload {
                Payload::CustomSection(section) if reads_dwarf => _ = sections.insert(section.name(), section.data()),
                Payload::CodeSectionStart { unchecked_range, .. } => code_start = unchecked_range.start as u32,
                Payload::CodeSectionEntry(body) => _ = first_body.get_or_insert(body.range().start as u32),
                _ => {}
            }
        }
        let section =
            |id: gimli::SectionId| Reader::new(sections.get(id.name()).copied().unwrap_or_default(), LittleEndian);
        let dwarf = gimli::Dwarf::load(|id| Ok::<_, Error>(section(id)))?;
        check_depth(&dwarf)?;
        let (dwarf, first_body) = (addr2line::Context::from_dwarf(dwarf)?, first_body.unwrap_or(code_start));
        Ok(Source { dwarf, text, code_start, first_body, texts: FxHashSet::default(), found: FxHashMap::default() })
    }

    /// The frames of an operator and of the inlined calls that lead to it, the innermost first. The offsets may be
    /// those of a module that has the same code after other imports and exports.
    pub(crate) fn frames(
        &mut self,
        offsets: impl Iterator<Item = u32>,
        functions: &SourceFunctions,
    ) -> Result<Vec<Frame>, Error> {
        let mut frames = Vec::new();
        for offset in offsets {
            if !self.found.contains_key(&offset) {
                let own = self.look_up(offset - functions.0[0].0 + self.first_body, functions.name_at(offset))?;
                self.found.insert(offset, own);
            }
            frames.extend_from_slice(&self.found[&offset]);
        }
        if frames.len() > MOST_FRAMES {
            frames.drain(MOST_FRAMES - 1..frames.len() - 1);
        }
        Ok(frames)
    }

    /// `name` is the one that the module gives the function there.
    fn look_up(&mut self, offset: u32, name: &str) -> Result<Vec<Frame>, Error> {
        // A DWARF string cannot hold a NUL, and an empty one would end some of its lists.
        let mut shared = |text: &str| {
            let text: Rc<str> = if text.is_empty() { "?".into() } else { text.replace('\0', "?").into() };
            self.texts.get(&text).cloned().unwrap_or_else(|| {
                self.texts.insert(text.clone());
                text
            })
        };
        let mut frames = Vec::new();
        let mut found = self.dwarf.find_frames((offset - self.code_start).into()).skip_all_loads()?;
        while let Some(addr2line::Frame { function, location, .. }) = found.next()? {
            let function = function.map(|function| demangle(&function.name.to_string_lossy()));
            let place = location.and_then(|at| {
                Some(Place {
                    line: at.line.filter(|&line| line > 0)?,
                    file: shared(at.file?),
                    column: at.column.unwrap_or(0),
                })
            });
            frames.push(Frame { function: shared(function.as_deref().unwrap_or(name)), place, offset });
        }
        if frames.is_empty() {
            let place = self.text.as_ref().and_then(|TextLines { file, lines }| {
                let (_, line) = lines[..lines.partition_point(|&(start, _)| start <= offset.into())].last()?;
                Some(Place { file: shared(file), line: *line, column: 0 })
            });
            frames.push(Frame { function: shared(name), place, offset });
        }
        Ok(frames)
    }
}

fn check_depth(dwarf: &gimli::Dwarf<Reader>) -> Result<(), Error> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let abbreviations = dwarf.abbreviations(&header)?;
        let mut entries = header.entries_raw(&abbreviations, None)?;
        while !entries.is_empty() {
            if entries.next_depth() > DEEPEST_ENTRY {
                return Err(Error::TooDeep);
            }
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entries.skip_attributes(abbreviation.attributes())?;
            }
        }
    }
    Ok(())
}
