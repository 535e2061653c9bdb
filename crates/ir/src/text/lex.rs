//! Splits a line into tokens, and reads the smallest pieces of the grammar.

use crate::Type;

/// Text that is not a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

pub(super) type Parsed<T> = Result<T, ParseError>;

/// A symbol's name, and its position from 1 among the symbols of that name.
pub(super) type Spelling = (String, u32);

pub(super) fn starts_word(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

pub(super) fn continues_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

/// The unread part of a line.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub number: usize,
    rest: &'a str,
}

impl<'a> Line<'a> {
    /// The lines that hold more than a comment.
    pub fn split(text: &'a str) -> impl Iterator<Item = Line<'a>> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        lines.map(|(number, text)| Line { number, rest: text.trim() }).filter(|line| !line.is_done())
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError { line: self.number, message: message.into() }
    }

    pub fn expected(&self, what: &str) -> ParseError {
        let found: String = self.rest.chars().take(24).collect();
        self.error(if self.is_done() { format!("expected {what}") } else { format!("expected {what} at `{found}`") })
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty() || self.at(";")
    }

    pub fn finish(&self) -> Parsed<()> {
        if self.is_done() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    pub fn at(&self, punctuation: &str) -> bool {
        self.rest.starts_with(punctuation)
    }

    pub fn at_word(&self) -> bool {
        self.rest.starts_with(starts_word)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    /// The length of the word or the unsigned number that comes next.
    fn token_len(&self) -> usize {
        self.rest.find(|c| !continues_word(c)).unwrap_or(self.rest.len())
    }

    /// Reads `token`, a word or punctuation, if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.at(token) && (!token.starts_with(starts_word) || self.token_len() == token.len());
        if found {
            self.take(token.len());
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn word(&mut self, what: &str) -> Parsed<&'a str> {
        if self.at_word() { Ok(self.take(self.token_len())) } else { Err(self.expected(what)) }
    }

    /// The one of `choices` whose name comes next.
    pub fn one_of<T: Copy>(&mut self, what: &str, choices: &[T], name: impl Fn(T) -> &'static str) -> Parsed<T> {
        choices.iter().copied().find(|&choice| self.eat(name(choice))).ok_or_else(|| self.expected(what))
    }

    pub fn ty(&mut self) -> Parsed<Type> {
        self.one_of("a type", &[Type::I32, Type::I64, Type::F32, Type::F64, Type::V128], Type::name)
    }

    /// Whether the number that comes next is negative, and its digits.
    fn digits(&mut self) -> Parsed<(bool, &'a str)> {
        let negative = !self.eat("+") && self.eat("-");
        if !self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(self.expected("a number"));
        }
        Ok((negative, self.take(self.token_len())))
    }

    pub fn integer<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        let (negative, digits) = self.digits()?;
        let value = integer(negative, digits).and_then(|value| T::try_from(value).ok());
        value.ok_or_else(|| self.error(format!("`{digits}` is no integer in range")))
    }

    /// A constant's type and bits.
    pub fn constant(&mut self, implied: Type) -> Parsed<(Type, u128)> {
        let (negative, digits) = self.digits()?;
        let ty = if self.eat(":") { self.ty()? } else { implied };
        let (decimal, sign) = (!digits.starts_with("0x"), if negative { ty.sign_bit() } else { 0 });
        let bits = match ty {
            Type::F32 if decimal => digits.parse().ok().map(|float: f32| u64::from(float.to_bits()) | sign),
            Type::F64 if decimal => digits.parse().ok().map(|float: f64| float.to_bits() | sign),
            Type::I32 | Type::I64 | Type::F32 | Type::F64 => integer(negative, digits)
                .filter(|value| (-i128::from(ty.sign_bit())..=i128::from(ty.mask())).contains(value))
                .map(|value| value as u64),
            Type::V128 | Type::Void => None,
        };
        let vector = digits.strip_prefix("0x").filter(|_| ty == Type::V128 && !negative);
        let bits = vector.map_or(bits.map(u128::from), |digits| u128::from_str_radix(digits, 16).ok());
        Ok((ty, bits.ok_or_else(|| self.error(format!("`{digits}` is no {}", ty.name())))?))
    }

    /// Quoted bytes, among which `\` is followed by two hexadecimal digits.
    pub fn bytes(&mut self) -> Parsed<Vec<u8>> {
        let inside = self.rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (inside, _) = inside.ok_or_else(|| self.expected("quoted text"))?;
        self.take(inside.len() + 2);
        let (mut bytes, mut source) = (Vec::new(), inside.bytes());
        while let Some(byte) = source.next() {
            let mut digit = || source.next().and_then(|digit| char::from(digit).to_digit(16));
            let byte = if byte == b'\\' { digit().zip(digit()).map(|(a, b)| (a * 16 + b) as u8) } else { Some(byte) };
            bytes.push(byte.ok_or_else(|| self.error("expected two hexadecimal digits after `\\`"))?);
        }
        Ok(bytes)
    }

    pub fn spelling(&mut self) -> Parsed<Spelling> {
        let name = if self.at("\"") {
            String::from_utf8(self.bytes()?).map_err(|_| self.error("the name is not UTF-8"))?
        } else {
            self.word("a name")?.into()
        };
        Ok((name, if self.eat("#") { self.integer()? } else { 1 }))
    }

    /// One item or more, with commas between.
    pub fn series<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items between a pair of brackets, such as `"()"`.
    pub fn enclosed<T>(&mut self, brackets: &str, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        let items = if self.at(close) { Vec::new() } else { self.series(item)? };
        self.expect(close)?;
        Ok(items)
    }
}

fn integer(negative: bool, digits: &str) -> Option<i128> {
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    };
    Some(if negative { -i128::from(magnitude) } else { i128::from(magnitude) })
}
