//! The text format: encoding it, and finding the line that a byte of the encoding came from.

use std::ops::Range;

use planish_debug::TextLines;
use wasmparser::{Parser, Payload};
use wast::Wat;
use wast::core::{FuncKind, ModuleField, ModuleKind};
use wast::lexer::Lexer;
use wast::parser::{ParseBuffer, parse};

use crate::{Error, Position};

/// Text never starts with a NUL, so even a binary that is cut off inside its magic number counts as one.
/// So does an empty file, which would otherwise pass for an empty module.
pub(crate) fn is_binary(input: &[u8]) -> bool {
    matches!(input.first(), None | Some(0))
}

pub(crate) fn encode(input: &[u8]) -> Result<Vec<u8>, Error> {
    let text = decode(input)?;
    let encoded = tokens(text).and_then(|tokens| parse::<Wat>(&tokens)?.encode());
    encoded.map_err(|error| invalid(error.message(), &text[..text.floor_char_boundary(error.span().offset())]))
}

/// The place in a text input of the instruction that was encoded at `offset`, if there is one.
pub(crate) fn position_of(input: &[u8], offset: u64) -> Option<Position> {
    let (text, spans) = spans(input)?;
    let (_, start) = spans.into_iter().find(|(encoded, _)| encoded.contains(&offset))?;
    Some(end_of(&text[..start]))
}

/// The line of each instruction of a text input.
pub(crate) fn lines(input: &[u8], file: &str) -> Option<TextLines> {
    let (text, spans) = spans(input)?;
    let ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line =
        |(encoded, start): (Range<u64>, usize)| (encoded.start, ends.partition_point(|&end| end < start) as u32 + 1);
    Some(TextLines { file: file.to_owned(), lines: spans.into_iter().map(line).collect() })
}

/// The bytes that an instruction was encoded as, and where in the text it starts.
type Span = (Range<u64>, usize);

/// A text input, with the spans of all its function bodies in the order of their encoding.
fn spans(input: &[u8]) -> Option<(&str, Vec<Span>)> {
    let text = decode(Some(input).filter(|input| !is_binary(input))?).ok()?;
    let mut tokens = tokens(text).ok()?;
    tokens.track_instr_spans(true);
    let Wat::Module(mut module) = parse(&tokens).ok()? else { return None };
    let binary = module.encode().ok()?;
    let ModuleKind::Text(fields) = &module.kind else { return None };
    let written = fields.iter().filter_map(|field| match field {
        ModuleField::Func(wast::core::Func { span, kind: FuncKind::Inline { expression, .. }, .. }) => {
            Some((span, expression.instr_spans.as_deref().unwrap_or_default()))
        }
        _ => None,
    });
    let bodies = Parser::new(0).parse_all(&binary).filter_map(|payload| match payload {
        Ok(Payload::CodeSectionEntry(body)) => Some(body),
        _ => None,
    });
    let mut spans = Vec::new();
    for ((function, instructions), body) in written.zip(bodies) {
        let operators = body.get_operators_reader().ok()?.into_iter_with_offsets().map_while(Result::ok);
        let starts: Vec<u64> = [body.range().start].into_iter().chain(operators.map(|(_, start)| start)).collect();
        let ends = starts.iter().copied().skip(1).chain([body.range().end]);
        // A function's locals and its closing `end` have no place of their own.
        let places = [function].into_iter().chain(instructions).chain([function]);
        spans.extend(starts.iter().zip(ends).zip(places).map(|((&start, end), place)| (start..end, place.offset())));
    }
    Some((text, spans))
}

fn decode(input: &[u8]) -> Result<&str, Error> {
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    str::from_utf8(input).map_err(|error| {
        let before = String::from_utf8_lossy(&input[..error.valid_up_to()]);
        invalid("neither a WebAssembly binary nor UTF-8 text".to_owned(), &before)
    })
}

fn tokens(text: &str) -> Result<ParseBuffer<'_>, wast::Error> {
    let mut lexer = Lexer::new(text);
    // The standard allows any character in a name, those that change the direction of text included.
    lexer.allow_confusing_unicode(true);
    ParseBuffer::new_with_lexer(lexer)
}

fn invalid(message: String, text_before: &str) -> Error {
    Error::Invalid { message, position: end_of(text_before), function: None }
}

fn end_of(text: &str) -> Position {
    let last_line = text.rsplit_once('\n').map_or(text, |(_, last)| last);
    Position::Text { line: text.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
}
