//! What `harness.s` needs of a case, and how a state that does not suit it is steered to one that does.

use fastrand::Rng;
use planish_check::{Fault, Section};

use crate::code::{ARENA, ARENA_BYTES, Code};
use crate::common::machine::{self, Harness};
use crate::snapshot::{self, PC, SP, Snapshot, WINDOW, WINDOW_BYTES};

pub type Value = machine::Value<u32>;
pub type Concrete = machine::Concrete<u32, Board>;

#[derive(Clone)]
pub struct Board {
    pub code: Code,
    /// The next accesses fault unless they are aligned.
    pub needs_alignment: bool,
    /// After a failure, what to add to which word of the first snapshot to get further.
    pub advice: Option<(usize, u32)>,
    pub rng: Rng,
}

pub fn machine(before: &Snapshot, code: Code, rng: Rng) -> Concrete {
    let board = Board { code, needs_alignment: false, advice: None, rng };
    let mut machine =
        Concrete::new(&snapshot::registers(before), snapshot::nzcv(before), &snapshot::window(before), board);
    for (value, register) in machine.registers.iter_mut().zip(0..).filter(|it| it.1 != PC) {
        value.origin = Some((snapshot::place(register), 1));
    }
    machine
}

impl Board {
    /// The value, if it suits the harness. If not, this advises how to bring it close to `wanted`.
    pub fn steer(&mut self, value: Value, suits: impl Fn(u32) -> bool, wanted: u32) -> Option<u32> {
        let bits = value.known()?;
        if !suits(bits) {
            self.advice = value.origin.and_then(|(at, rate)| Some((at, wanted.wrapping_sub(bits).checked_div(rate)?)));
        }
        suits(bits).then_some(bits)
    }
}

impl Harness for Board {
    type Word = u32;

    fn section_start(section: Section) -> u32 {
        ARENA + ARENA_BYTES * section as u32
    }

    fn locate(&mut self, address: Value, bytes: u32, _: bool) -> Result<Option<usize>, Fault> {
        let (last, alignment) = (WINDOW_BYTES as u32 - bytes, if self.needs_alignment { 4 } else { 1 });
        let suits = |bits: u32| bits.wrapping_sub(WINDOW) <= last && bits.is_multiple_of(alignment);
        let wanted = WINDOW + (self.rng.u32(16..128) & if self.needs_alignment || self.rng.bool() { !3 } else { !0 });
        self.steer(address, suits, wanted).map(|bits| Some((bits - WINDOW) as usize)).ok_or(Fault::WildAccess)
    }

    fn before_get(register: u32) {
        assert_ne!(register, PC);
    }

    fn before_set(&mut self, register: u32, value: Value) -> Result<(), Fault> {
        assert_ne!(register, PC);
        // The processor drops the low bits of sp. It is the check's job to see that they are 0.
        if register == SP {
            self.steer(value, |bits| bits.is_multiple_of(4), WINDOW + 128).ok_or(Fault::Frame)?;
        }
        Ok(())
    }

    fn word_at(index: usize, bytes: u32) -> Option<usize> {
        (bytes == 4 && index.is_multiple_of(4)).then_some(index / 4)
    }
}
