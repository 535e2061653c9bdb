//! Finds what the lifter accepts by trying every opcode, so that no list here can leave one out.

use fastrand::Rng;
use planish_check::isa::{Inert, Isa, Pc};
use planish_check::x64::X64;
use planish_check::{Fault, Relocation};

use crate::common::image;

pub fn lift(code: &[u8], relocations: &[Relocation]) -> Result<(), Fault> {
    X64.step(&image(code, relocations), Pc::at(0), &mut Inert::default()).map(|_| ())
}

/// All of an encoding that selects an operation.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    pub is_vex: bool,
    /// For VEX, its L and pp fields. Otherwise a byte, or 0 for none.
    pub prefix: u8,
    pub map: u8,
    pub is_wide: bool,
    pub opcode: u8,
    pub extension: u8,
    pub is_memory: bool,
}

const PREFIXES: [u8; 12] = [0, 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3];
const ESCAPES: [&[u8]; 4] = [&[], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];

impl Family {
    /// The bytes up to ModRM. `more` has the bits R, X and B, then one for a needless REX or a long VEX, then `vvvv`.
    fn encode(self, mode: u8, rm: u8, more: u8) -> Vec<u8> {
        let (wide, mut bytes) = (u8::from(self.is_wide), Vec::with_capacity(16));
        let last = !more >> 4 << 3 | self.prefix;
        if !self.is_vex {
            bytes.extend((self.prefix != 0).then_some(self.prefix));
            bytes.extend((self.is_wide || more & 15 != 0).then_some(0x40 | wide << 3 | more & 7));
            bytes.extend(ESCAPES[usize::from(self.map)]);
        } else if self.map == 1 && !self.is_wide && more & 11 == 0 {
            bytes.extend([0xc5, !more << 5 & 0x80 | last]);
        } else {
            bytes.extend([0xc4, !more << 5 | self.map, wide << 7 | last]);
        }
        bytes.extend([self.opcode, if self.is_memory { mode } else { 3 } << 6 | self.extension << 3 | rm]);
        bytes
    }

    /// A member, which the lifter may yet refuse.
    pub fn draw(self, rng: &mut Rng) -> Vec<u8> {
        let more = rng.u8(..) & [0, 0x0f, 0x0d, 0xfd, 0xff][rng.usize(..5)];
        let rm = if rng.u32(..4) == 0 { rng.u8(4..6) } else { rng.u8(..8) };
        self.encode(rng.u8(..3), rm, more)
    }

    fn is_accepted(self) -> bool {
        // These reach `xgetbv` and `endbr64` too.
        [0, 2].into_iter().any(|rm| lift(&[&self.encode(0, rm, 0)[..], &[0; 12]].concat(), &[]).is_ok())
    }

    /// Bytes that begin a prefix or an escape belong to other families.
    fn is_distinct(self) -> bool {
        let is_prefix = PREFIXES[1..].contains(&self.opcode) || matches!(self.opcode, 0x0f | 0x40..=0x4f | 0xc4 | 0xc5);
        self.is_vex || !((self.map == 0 && is_prefix) || (self.map == 1 && matches!(self.opcode, 0x38 | 0x3a)))
    }
}

pub fn families() -> Vec<Family> {
    let prefixes = PREFIXES.map(|prefix| (false, prefix)).into_iter().chain((0..8).map(|prefix| (true, prefix)));
    let all = prefixes.flat_map(|(is_vex, prefix)| {
        (0..1u32 << 15).map(move |bits| Family {
            is_vex,
            prefix,
            map: (bits >> 13) as u8,
            is_wide: bits >> 12 & 1 == 1,
            opcode: (bits >> 4) as u8,
            extension: bits as u8 >> 1 & 7,
            is_memory: bits & 1 == 1,
        })
    });
    all.filter(|family| family.is_distinct() && family.is_accepted()).collect()
}
