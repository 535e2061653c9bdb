//! The text format: encoding it, and finding the line that a byte of the encoding came from.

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
    if is_binary(input) {
        return None;
    }
    let text = decode(input).ok()?;
    let mut tokens = tokens(text).ok()?;
    tokens.track_instr_spans(true);
    let Wat::Module(mut module) = parse(&tokens).ok()? else { return None };
    let (body, instruction) = instruction_at(&module.encode().ok()?, offset)?;
    let ModuleKind::Text(fields) = &module.kind else { return None };
    let mut bodies = fields.iter().filter_map(|field| match field {
        ModuleField::Func(wast::core::Func { span, kind: FuncKind::Inline { expression, .. }, .. }) => {
            Some((span, expression))
        }
        _ => None,
    });
    let (function, expression) = bodies.nth(body)?;
    // A function's locals and its closing `end` have no place of their own.
    let span = instruction.and_then(|index| expression.instr_spans.as_ref()?.get(index)).unwrap_or(function);
    Some(end_of(&text[..span.offset()]))
}

/// The index of the body that holds `offset`, and of the instruction in it.
fn instruction_at(binary: &[u8], offset: u64) -> Option<(usize, Option<usize>)> {
    let bodies = Parser::new(0).parse_all(binary).filter_map(|payload| match payload {
        Ok(Payload::CodeSectionEntry(body)) => Some(body),
        _ => None,
    });
    let (index, body) = bodies.enumerate().find(|(_, body)| body.range().contains(&offset))?;
    let starts = body.get_operators_reader().ok()?.into_iter_with_offsets().map_while(Result::ok);
    Some((index, starts.take_while(|&(_, start)| start <= offset).count().checked_sub(1)))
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
