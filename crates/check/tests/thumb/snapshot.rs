//! The state before or after a case, laid out as `harness.s` has it.

use fastrand::Rng;

pub const SP: u32 = 13;
pub const LR: u32 = 14;
pub const PC: u32 = 15;

/// The memory that cases may use.
pub const WINDOW: u32 = 0x2000_0100;
pub const WINDOW_BYTES: usize = 256;

pub const SINGLES: usize = WINDOW_BYTES / 4;
pub const FLAGS: usize = SINGLES + 32;
pub const ENTRY: usize = FLAGS + 16;
pub const WORDS: usize = ENTRY + 1;

/// The window, s0 to s31, the flags, sp, lr, r0 to r12, and the case's address.
pub type Snapshot = [u32; WORDS];

/// The registers, by the lifter's numbers. It does not follow pc, which is given as 0.
pub fn registers(snapshot: &Snapshot) -> [u32; 32] {
    std::array::from_fn(|register| if register as u32 == PC { 0 } else { snapshot[place(register as u32)] })
}

pub fn nzcv(snapshot: &Snapshot) -> u64 {
    (snapshot[FLAGS] >> 28).into()
}

pub fn place(register: u32) -> usize {
    match register {
        0..SP => FLAGS + 3 + register as usize,
        SP => FLAGS + 1,
        LR => FLAGS + 2,
        16..32 => SINGLES + register as usize,
        _ => panic!("there is no register {register}"),
    }
}

pub fn window(snapshot: &Snapshot) -> [u8; WINDOW_BYTES] {
    std::array::from_fn(|index| snapshot[index / 4].to_le_bytes()[index % 4])
}

pub fn random(rng: &mut Rng) -> Snapshot {
    let mut snapshot = std::array::from_fn(|_| rng.u32(..));
    // Chance alone would seldom give equal operands, short shifts or the edges of overflow.
    let common = rng.u32(..);
    for register in 0..15 {
        snapshot[place(register)] = match rng.u32(..12) {
            0 => 0,
            1 => common,
            2 => rng.u32(..40),
            3 => rng.u32(..300),
            4 => !rng.u32(..300),
            5 => (1u32 << rng.u32(..32)).wrapping_add_signed(rng.i32(-1..=1)),
            6 => [0x7fff_ffff, 0x8000_0000, u32::MAX][rng.usize(..3)],
            7 => WINDOW + 4 * rng.u32(..64),
            _ => rng.u32(..),
        };
    }
    snapshot[place(SP)] = WINDOW + 4 * rng.u32(16..48);
    snapshot
}
