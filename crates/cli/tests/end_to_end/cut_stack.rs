//! `--guest-stack` at the edges of the RAM that is kept. No other engine has that flag, so a model of the manual's rule is
//! the oracle: an access traps just if it has a byte below the first address or past the memory's end.

use fastrand::Rng;

use crate::support::{Folder, LINUX_TARGETS};

const TOP: u64 = 0x8000;
const END: u64 = 0x1_0000;
const FUNCTIONS: usize = 30;

struct Access {
    offset: u64,
    bytes: u64,
    stores: bool,
    /// Whether it runs only if the function's second argument is 1.
    is_optional: bool,
}

impl Access {
    fn random(rng: &mut Rng) -> Access {
        let offset = match rng.u8(..10) {
            0 => rng.u64(255..258),
            1 => rng.u64(4092..4100),
            2..5 => rng.u64(..40),
            _ => 4 * rng.u64(..12),
        };
        Access { offset, bytes: 1 << rng.u32(..3), stores: rng.bool(), is_optional: rng.u8(..4) == 0 }
    }

    fn text(&self, stored: usize) -> String {
        let (bits, place) = (8 * self.bytes, format!("offset={} (local.get $p)", self.offset));
        let text = match self.stores {
            true => format!("(i64.store{bits} {place} (i64.const {stored}))"),
            false => format!("(local.set $sum (i64.add (local.get $sum) (i64.load{bits}_u {place})))"),
        };
        if self.is_optional { format!("(if (local.get $all) (then {text}))") } else { text }
    }
}

/// What a function gives, or `None` if it traps. The stores before a trap stay.
fn model(accesses: &[Access], first: u64, pointer: u32, all: bool, memory: &mut [u8]) -> Option<u64> {
    let mut sum = 0;
    for (index, access) in accesses.iter().enumerate().filter(|(_, it)| all || !it.is_optional) {
        let start = Some(u64::from(pointer) + access.offset).filter(|&it| it >= first && it + access.bytes <= END)?;
        let bytes = &mut memory[start as usize..][..access.bytes as usize];
        match access.stores {
            true => bytes.copy_from_slice(&(index as u64 + 1).to_le_bytes()[..access.bytes as usize]),
            false => sum += bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        }
    }
    Some(sum)
}

/// Also gives how many assertions it has.
fn script(first: u64) -> (String, usize) {
    let mut rng = Rng::with_seed(first);
    let functions =
        Vec::from_iter((0..FUNCTIONS).map(|_| Vec::from_iter((0..rng.usize(2..7)).map(|_| Access::random(&mut rng)))));
    let mut text = format!(
        "(module (memory 1 1) (global $__stack_pointer (mut i32) (i32.const {TOP})) (data (i32.const {TOP}) \"\\00\")\n"
    );
    for (index, accesses) in functions.iter().enumerate() {
        let body: String = accesses.iter().enumerate().map(|(at, it)| it.text(at + 1)).collect();
        text += &format!(
            "(func (export \"f{index}\") (param $p i32) (param $all i32) (result i64) (local $sum i64) {body} (local.get $sum))\n"
        );
    }
    text += ")\n";
    let (mut memory, mut count) = (vec![0; END as usize], 0);
    for (index, accesses) in functions.iter().enumerate() {
        let edges = accesses.iter().flat_map(|it| {
            [first - it.offset - 1, first - it.offset, END - it.offset - it.bytes, END - it.offset - it.bytes + 1]
        });
        for pointer in edges.map(|it| it as u32).chain([0, first as u32, u32::MAX - 3, 1 << 31]) {
            let all = rng.bool();
            let call = format!("(invoke \"f{index}\" (i32.const {pointer}) (i32.const {}))", u8::from(all));
            text += &match model(accesses, first, pointer, all, &mut memory) {
                Some(sum) => format!("(assert_return {call} (i64.const {sum}))\n"),
                None => format!("(assert_trap {call} \"out of bounds memory access\")\n"),
            };
            count += 1;
        }
    }
    (text, count)
}

#[test]
fn an_access_traps_just_if_it_leaves_the_ram_that_is_kept() {
    // The second size makes a first address that no one instruction subtracts.
    for stack in [4096, 1040] {
        let (text, assertions) = script(TOP - stack);
        let folder = Folder::with("edges.wast", text);
        for flags in ["cortex-m4f -O2", "cortex-m4f -Os", "cortex-m3 -O0"].into_iter().chain(LINUX_TARGETS) {
            folder.planish(&format!("wast edges.wast --guest-stack {stack} -t {flags}")).counts(assertions, 0, 0);
        }
    }
}
