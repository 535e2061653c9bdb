//! Some code and the state in which it starts.

use fastrand::Rng;
use planish_check::{Image, Reference, Relocation};

use crate::common::image;
use crate::common::machine::Harness;
use crate::machine::Process;

// These match harness.c.
pub const CODE: u64 = 0x1000_0000;
pub const DATA: u64 = 0x1000_2000;
pub const STACK_TOP: u64 = 0x1001_8000;
pub const PAGE: u64 = 4096;
pub const CODE_BYTES: usize = 64;
/// Only so many bytes at each end of the page at [`DATA`] are used, so an access is never far from a guard.
pub const EDGE_BYTES: usize = 32;

/// The offset in the code of the instruction under test.
pub const START: u32 = 8;

pub fn import_address(import: u32) -> u64 {
    0x3000_0000 + 16 * u64::from(import)
}

#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub registers: [u64; 16],
    pub flags: u64,
    pub pc: u64,
    pub edges: [u8; 2 * EDGE_BYTES],
}

impl Snapshot {
    /// The flags as Arm would have them.
    pub fn nzcv(&self) -> u64 {
        let [carry, zero, sign, overflow] = [0, 6, 7, 11].map(|position| self.flags >> position & 1);
        sign << 3 | zero << 2 | (carry ^ 1) << 1 | overflow
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub code: [u8; CODE_BYTES],
    pub relocation: Option<Relocation>,
    pub before: Snapshot,
    /// How many instructions the processor runs.
    pub steps: u64,
}

/// Favours the numbers at which carries and signs change.
fn number(rng: &mut Rng) -> u64 {
    let boundary = [0u64, 0, 1 << 7, 1 << 8, 1 << 15, 1 << 16, 1 << 31, 1 << 32, 1 << 63][rng.usize(..9)];
    let near = boundary.wrapping_add_signed(rng.i64(-1..=1));
    [rng.u64(..), rng.u64(..), rng.u64(..) >> rng.u32(..64), near, near ^ rng.u64(..) << 32][rng.usize(..5)]
}

impl Case {
    /// All that follows the given bytes is random.
    pub fn new(bytes: &[u8], rng: &mut Rng) -> Case {
        let (mut code, mut edges) = ([0; CODE_BYTES], [0; 2 * EDGE_BYTES]);
        let rest = START as usize + bytes.len();
        code[START as usize..rest].copy_from_slice(bytes);
        for chunk in code[rest..].chunks_mut(8).chain(edges.chunks_mut(8)) {
            chunk.copy_from_slice(&number(rng).to_le_bytes()[..chunk.len()]);
        }
        let common = number(rng);
        let registers = std::array::from_fn(|_| if rng.u32(..4) == 0 { common } else { number(rng) });
        let before = Snapshot { registers, flags: rng.u64(..), pc: CODE + u64::from(START), edges };
        Case { code, relocation: None, before, steps: 1 }
    }

    pub fn image(&self) -> Image<'_> {
        image(&self.code, self.relocation.as_slice())
    }

    /// The code as the linker would leave it.
    pub fn linked(&self) -> [u8; CODE_BYTES] {
        let mut code = self.code;
        if let Some(Relocation { offset, reference }) = self.relocation {
            let target = match reference {
                Reference::Call(import) | Reference::Jump(import) => import_address(import) - 4,
                Reference::Relative(section, addend) => {
                    Process::section_start(section).wrapping_add_signed(addend.into())
                }
                _ => panic!("{reference:?} is not for x86-64"),
            };
            let distance = target.wrapping_sub(CODE + u64::from(offset)) as u32;
            code[offset as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        }
        code
    }
}
