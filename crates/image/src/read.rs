//! Reads an image. It refuses what the loader would in any firmware, with the same codes.

use crate::names::Items;
use crate::{CHECKSUM_BYTES, Header, INSTANCE_ALIGNMENT, MAGIC, Refusal, VERSION, flag, prefix};

/// The CRC-32 of zlib and Ethernet. It takes a bit at a time, and no table.
pub fn checksum(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| crc >> 1 ^ 0xedb8_8320 & (crc & 1).wrapping_neg();
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))
}

/// An image whose parts lie inside it, and whose header names no place outside its code or its instance.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub header: Header,
    /// All that the signature covers.
    pub signed: &'a [u8],
    /// Empty if there is none, or if only the signed bytes were given.
    pub signature: &'a [u8],
}

fn ensure(holds: bool, refusal: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(refusal) }
}

fn header_of(bytes: &[u8]) -> Result<Header, Refusal> {
    let header = Header::from_bytes(bytes.first_chunk().ok_or(Refusal::Truncated)?);
    ensure(header.magic == MAGIC, Refusal::NotAnImage).map(|()| header)
}

impl<'a> Image<'a> {
    /// Whether the bytes start as an image does.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC.to_le_bytes())
    }

    /// Reads a whole image, and ignores any bytes after it.
    pub fn parse(bytes: &'a [u8]) -> Result<Image<'a>, Refusal> {
        let header = header_of(bytes)?;
        let whole = bytes.get(..header.length as usize).ok_or(Refusal::Truncated)?;
        let (summed, sum) = whole.split_last_chunk().ok_or(Refusal::Damaged)?;
        let is_sized = header.length > Header::BYTES && header.length.is_multiple_of(4);
        ensure(is_sized && checksum(summed) == u32::from_le_bytes(*sum), Refusal::Damaged)?;
        let image = Image::with_header(header, summed)?;
        Ok(Image { signature: summed.get(image.signed.len()..).unwrap_or_default(), ..image })
    }

    /// Reads the bytes that the loader gives to `NAME_trusts`. They have no checksum.
    pub fn parse_signed(signed: &'a [u8]) -> Result<Image<'a>, Refusal> {
        Image::with_header(header_of(signed)?, signed)
    }

    fn with_header(header: Header, bytes: &'a [u8]) -> Result<Image<'a>, Refusal> {
        ensure(header.version() == VERSION && !header.has(flag::UNKNOWN), Refusal::NewerFormat)?;
        let Header { veneers, imports, exports, certificate, signature, ram, memory_at, .. } = header;
        let starts = [
            Header::BYTES,
            veneers,
            imports,
            exports,
            certificate,
            signature,
            header.length.saturating_sub(CHECKSUM_BYTES),
        ];
        let entries = [header.init, header.deinit, header.resume, header.place, header.peek];
        let words = [header.memory_size_at, header.exit_status_at, header.suspension_at];
        let is_valid = starts.is_sorted()
            && starts.iter().chain(&words).all(|offset| offset.is_multiple_of(4))
            && entries.iter().all(|&entry| entry < veneers)
            && words.iter().all(|&offset| offset < ram)
            && ram.is_multiple_of(INSTANCE_ALIGNMENT)
            && ram.checked_sub(memory_at).is_some_and(|room| header.memory_capacity <= room);
        let signed = bytes.get(..signature as usize).filter(|_| is_valid).ok_or(Refusal::Damaged)?;
        let image = Image { header, signed, signature: &[] };
        let is_valid =
            image.imports().is_well_formed() && image.exports().is_well_formed() && image.prefix_bytes() <= memory_at;
        ensure(is_valid, Refusal::Damaged).map(|()| image)
    }

    fn part(&self, start: u32, end: u32) -> &'a [u8] {
        self.signed.get(start as usize..end as usize).unwrap_or_default()
    }

    /// The instructions, the constants and the veneers.
    pub fn code(&self) -> &'a [u8] {
        self.part(Header::BYTES, self.header.imports)
    }

    /// Each jumps to one of the first imports, in order. The code calls no others.
    pub fn veneers(&self) -> &'a [u8] {
        self.part(self.header.veneers, self.header.imports)
    }

    pub fn imports(&self) -> Items<'a> {
        Items::imports(self.part(self.header.imports, self.header.exports))
    }

    pub fn exports(&self) -> Items<'a> {
        Items::exports(self.part(self.header.exports, self.header.certificate))
    }

    /// Empty if there is none.
    pub fn certificate(&self) -> &'a [u8] {
        self.part(self.header.certificate, self.header.signature)
    }

    /// Where the addresses of the imports end in an instance.
    pub fn prefix_bytes(&self) -> u32 {
        prefix::IMPORTS.saturating_add(4 * self.imports().count() as u32)
    }
}
