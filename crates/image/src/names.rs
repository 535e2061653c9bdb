//! The tables of imports and exports.
//!
//! A *key* is its size in two bytes, a name, a NUL, a type, and one to four NULs that make the size a multiple of 4. Two
//! items match if their keys are the same bytes. An import is a key. An export is a key and a word: a function's entry,
//! or a global's offset in the instance.
//!
//! An import's name is its module's, a dot and its own. A hook of WASI's has no dot. A backslash stands before each
//! backslash, before each dot in a module's name, and with a `0` for each NUL.
//!
//! An image's tags, and its `planish_exception`, are exported as mutable globals of type v128, under names that no module's
//! can become: [`TAG`] and [`EXCEPTION`].

/// The bytes of a type. A function's is its parameters, [`RESULTS`](letter::RESULTS) and its results.
pub mod letter {
    pub const I32: u8 = b'i';
    pub const I64: u8 = b'I';
    pub const F32: u8 = b'f';
    pub const F64: u8 = b'F';
    pub const V128: u8 = b'v';
    pub const FUNCREF: u8 = b'r';
    pub const EXTERNREF: u8 = b'e';
    pub const EXNREF: u8 = b'x';

    pub const RESULTS: u8 = b':';
    /// A global's type is one of these two, and its value's.
    pub const CONSTANT: u8 = b'c';
    pub const MUTABLE: u8 = b'm';
    /// These three are a hook's pointers: to bytes that it reads or writes, which the next parameter counts, and to 8
    /// bytes that it writes.
    pub const SOURCE: u8 = b's';
    pub const DESTINATION: u8 = b'd';
    pub const TIME: u8 = b't';
}

/// What a tag's name starts with. The letters of its values, any digest in hexadecimal, a space and its own name follow.
pub const TAG: &str = "\\tag ";
pub const EXCEPTION: &str = "\\exception";
pub const EXCEPTION_BYTES: u32 = 72;

/// The bytes before a key's name.
pub const SIZE_BYTES: u32 = 2;
pub const MAX_KEY_BYTES: u32 = 0xfffc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    pub key: &'a [u8],
    /// An export's word.
    pub value: u32,
}

impl<'a> Item<'a> {
    fn text(&self, position: usize) -> &'a [u8] {
        let texts = self.key.get(SIZE_BYTES as usize..).unwrap_or_default();
        texts.split(|&byte| byte == 0).nth(position).unwrap_or_default()
    }

    pub fn name(&self) -> &'a [u8] {
        self.text(0)
    }

    pub fn ty(&self) -> &'a [u8] {
        self.text(1)
    }

    /// The letters of the parameters and of the results, if it is a function.
    pub fn signature(&self) -> Option<(&'a [u8], &'a [u8])> {
        let mut parts = self.ty().splitn(2, |&byte| byte == letter::RESULTS);
        parts.next().zip(parts.next())
    }

    pub fn is_global(&self) -> bool {
        matches!(self.ty(), [letter::CONSTANT | letter::MUTABLE, _])
    }
}

/// The items of a table. It ends early at one that is malformed.
#[derive(Clone, Debug)]
pub struct Items<'a> {
    rest: &'a [u8],
    has_values: bool,
}

impl<'a> Items<'a> {
    pub fn imports(table: &'a [u8]) -> Items<'a> {
        Items { rest: table, has_values: false }
    }

    pub fn exports(table: &'a [u8]) -> Items<'a> {
        Items { rest: table, has_values: true }
    }

    pub fn is_well_formed(mut self) -> bool {
        while self.next().is_some() {}
        self.rest.is_empty()
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        let size = u16::from_le_bytes(*self.rest.first_chunk()?);
        let (key, rest) = self.rest.split_at_checked(size.into())?;
        let (value, rest) = if self.has_values { rest.split_first_chunk()? } else { (&[0; 4], rest) };
        (size.is_multiple_of(4) && key.last() == Some(&0)).then(|| {
            self.rest = rest;
            Item { key, value: u32::from_le_bytes(*value) }
        })
    }
}
