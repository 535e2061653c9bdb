//! Where each machine usually keeps an instruction's immediate, registers and condition.
//!
//! A field is a guess from the common encodings. A wrong one only makes another kind of change.

use planish::Target;

#[derive(Clone, Copy)]
pub enum Machine {
    Thumb,
    Aarch64,
    X64,
}

/// Some bits of an instruction that is read as one little-endian number.
#[derive(Clone, Copy)]
pub struct Field {
    pub shift: usize,
    pub bits: usize,
}

fn fields(shifts: &[usize], bits: usize) -> Vec<Field> {
    Vec::from_iter(shifts.iter().map(|&shift| Field { shift, bits }))
}

/// The index of the last byte of an x86-64 instruction's opcode, and whether that follows an escape.
fn opcode(bytes: &[u8]) -> (usize, bool) {
    let prefixes = bytes.iter().take_while(|byte| matches!(byte, 0x40..=0x4f | 0x66 | 0xf2 | 0xf3)).count();
    match bytes[prefixes..] {
        [0xc4, ..] => (prefixes + 3, true),
        [0xc5, ..] | [0x0f, 0x38 | 0x3a, ..] => (prefixes + 2, true),
        [0x0f, ..] => (prefixes + 1, true),
        _ => (prefixes, false),
    }
}

impl Machine {
    pub fn of(target: Target) -> Machine {
        match target.name() {
            "aarch64-linux" => Machine::Aarch64,
            "x86_64-linux" => Machine::X64,
            _ => Machine::Thumb,
        }
    }

    pub fn nop(self) -> &'static [u8] {
        match self {
            Machine::Thumb => &[0x00, 0xbf],
            Machine::Aarch64 => &[0x1f, 0x20, 0x03, 0xd5],
            Machine::X64 => &[0x90],
        }
    }

    pub fn immediates(self, bytes: &[u8]) -> Vec<Field> {
        match (self, bytes.len()) {
            (Machine::Thumb, 2) => fields(&[0, 6], 5),
            (Machine::Thumb, _) => fields(&[16], 8),
            (Machine::Aarch64, _) => fields(&[5, 10, 10, 12, 15], 7),
            (Machine::X64, length) if length > opcode(bytes).0 + 4 => fields(&[8 * (length - 4)], 32),
            (Machine::X64, length) => fields(&[8 * (length - 1)], 8),
        }
    }

    pub fn registers(self, bytes: &[u8]) -> Vec<Field> {
        match (self, bytes.len()) {
            (Machine::Thumb, 2) => fields(&[0, 3, 6, 8], 3),
            (Machine::Thumb, _) => fields(&[0, 16, 24, 28], 4),
            (Machine::Aarch64, _) => fields(&[0, 5, 16], 5),
            (Machine::X64, _) => match 8 * opcode(bytes).0 {
                at if at + 8 == 8 * bytes.len() => fields(&[at], 3),
                at => fields(&[at + 8, at + 11, at + 16, at + 19], 3),
            },
        }
    }

    /// There is none unless the instruction is conditional.
    pub fn conditions(self, bytes: &[u8]) -> Vec<Field> {
        match (self, bytes) {
            (Machine::Thumb, [_, 0xd0..=0xdd]) => fields(&[8], 4),
            (Machine::Thumb, [1..=0xff, 0xbf]) => fields(&[4], 4),
            (Machine::Thumb, [_, 0xb1 | 0xb3 | 0xb9 | 0xbb]) => fields(&[11], 1),
            (Machine::Thumb, [_, 0xf0..=0xf7, _, high]) if high & 0xd0 == 0x80 => fields(&[6], 4),
            (Machine::Aarch64, [.., 0x54]) => fields(&[0], 4),
            (Machine::Aarch64, [.., high]) if high & 0x7c == 0x34 => fields(&[24], 1),
            (Machine::Aarch64, [.., next, high]) if high & 0x1f == 0x1a && next & 0xc0 != 0 => fields(&[12], 4),
            (Machine::X64, _) => {
                let (at, is_escaped) = opcode(bytes);
                match (is_escaped, bytes.get(at).map(|byte| byte >> 4)) {
                    (false, Some(7)) | (true, Some(4 | 8 | 9)) => fields(&[8 * at], 4),
                    _ => Vec::new(),
                }
            }
            _ => Vec::new(),
        }
    }
}
