//! The cycles of a Cortex-M with zero-wait-state memory. docs/performance.md states the models and their limits.

use crate::listing::Instruction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    CortexM4,
    /// With the multiplier of one cycle.
    CortexM0Plus,
}

impl Model {
    /// The pipeline's refill after a taken branch. The Cortex-M4's manual gives 1 to 3.
    pub(crate) fn refill(self) -> u64 {
        match self {
            Model::CortexM4 => 2,
            Model::CortexM0Plus => 1,
        }
    }

    /// The cycles of `now`, not counting a pipeline refill. `before` is the previous instruction, unless a jump led here.
    pub(crate) fn cycles(self, now: &Instruction, before: Option<&Instruction>) -> u64 {
        match self {
            Model::CortexM4 => on_m4(now, before),
            Model::CortexM0Plus => on_m0_plus(now),
        }
    }
}

const CONDITIONS: [&str; 17] =
    ["", "eq", "ne", "cs", "cc", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

/// Costs that do not depend on operands, by the start of the mnemonic.
const FIXED: [(&[&str], u64); 5] = [
    (&["ldrd", "strd"], 3),
    (&["sdiv", "udiv"], 7),
    (&["tbb", "tbh", "ldrex", "strex"], 2),
    (&["vdiv", "vsqrt"], 14),
    (&["vmla", "vmls", "vnmla", "vnmls", "vfma", "vfms", "vfnma", "vfnms"], 3),
];
const MULTIPLE: [&str; 8] = ["ldm", "stm", "push", "pop", "vldm", "vstm", "vpush", "vpop"];
const LOADS: [&str; 5] = ["ldr", "ldrb", "ldrh", "ldrsb", "ldrsh"];
const STORES: [&str; 3] = ["str", "strb", "strh"];

/// A Cortex-M23's division costs the most that it can.
fn on_m0_plus(now: &Instruction) -> u64 {
    match now.mnemonic() {
        name if MULTIPLE.iter().any(|prefix| name.starts_with(prefix)) => {
            1 + words_moved(&now.operands) + u64::from(now.operands.contains("pc"))
        }
        name if is_single(name, &LOADS) || is_single(name, &STORES) || name == "bl" => 2,
        "sdiv" | "udiv" => 34,
        _ => 1,
    }
}

fn on_m4(now: &Instruction, before: Option<&Instruction>) -> u64 {
    let name = now.mnemonic();
    let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let address = now.operands.split_once('[').map_or("", |(_, address)| address);
    if let Some((_, cost)) = FIXED.iter().find(|(prefixes, _)| begins(prefixes)) {
        *cost
    } else if begins(&MULTIPLE) {
        1 + words_moved(&now.operands)
    } else if is_single(name, &LOADS) {
        if is_pipelined(before, address) { 1 } else { 2 }
    } else if is_single(name, &STORES) {
        if core_registers(address).count() > 1 && !is_pipelined(before, address) { 2 } else { 1 }
    } else if begins(&["vldr", "vstr"]) {
        if now.operands.starts_with('d') { 3 } else { 2 }
    } else if begins(&["vmov"]) && core_registers(&now.operands).count() == 2 {
        2
    } else if begins(&["it"]) && before.is_some_and(|before| before.size == 2) {
        0
    } else {
        1
    }
}

/// Whether `name` is one of `accesses`, perhaps unprivileged and perhaps conditional.
fn is_single(name: &str, accesses: &[&str]) -> bool {
    let mut suffixes = accesses.iter().filter_map(|access| name.strip_prefix(access));
    suffixes.any(|suffix| CONDITIONS.contains(&suffix.strip_prefix('t').unwrap_or(suffix)))
}

/// A single load hides one cycle of the next access, unless it feeds that address.
fn is_pipelined(before: Option<&Instruction>, address: &str) -> bool {
    before.is_some_and(|before| {
        let loaded = core_registers(&before.operands).next();
        is_single(before.mnemonic(), &LOADS) && !core_registers(address).any(|used| Some(used) == loaded)
    })
}

fn core_registers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| {
        matches!(*word, "sp" | "lr" | "pc") || word.strip_prefix('r').is_some_and(|number| number.parse::<u8>().is_ok())
    })
}

/// The words in a list such as `r0!, {r4, r5}` or `{d8-d11}`.
fn words_moved(operands: &str) -> u64 {
    let list = operands.split(['{', '}']).skip(1).take(1).flat_map(|list| list.split(',')).map(str::trim);
    list.map(|item| {
        let mut numbers = item.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
        let count = match (numbers.next(), numbers.next()) {
            (Some(first), Some(last)) => first.abs_diff(last) + 1,
            _ => 1,
        };
        if item.starts_with('d') { 2 * count } else { count }
    })
    .sum()
}
