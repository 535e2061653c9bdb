//! What the lifter says that a case does, and how to make a case that can run.

use fastrand::Rng;
use planish_check::isa::{Comparison, Flow, Isa, Pc, Target, Test};
use planish_check::x64::X64;
use planish_check::{Reference, Relocation};

use crate::case::{CODE, Case, DATA, PAGE, START, Snapshot, import_address};
use crate::machine::{Concrete, machine, place};

const ARITHMETIC_FLAGS: u64 = 0x8d5;

pub struct Prediction {
    pub machine: Concrete,
    pub pc: u64,
}

/// `guess` is the outcome of a test that the lifter does not describe.
pub fn predict(case: &Case, guess: bool) -> Option<Prediction> {
    let (mut machine, mut pc, image) = (machine(&case.before), Pc::at(START), case.image());
    loop {
        let target = match X64.step(&image, pc, &mut machine).ok()? {
            Flow::To(target) => target,
            Flow::Branch { test, wanted, then, otherwise } => {
                let outcome =
                    if test == Test::Flags(Comparison::Other) { guess } else { machine.outcome(test).unwrap() };
                if outcome == wanted { then } else { Target::Next(otherwise) }
            }
            Flow::Table { index, table, bytes } => {
                let at = index.known()?.checked_mul(bytes.into())?.checked_add(table.into())?;
                Target::Jump(X64::table_target(table, image.number(at.try_into().ok()?, bytes)? as u32))
            }
        };
        let pc = match target {
            Target::Next(next) if next.mode != 0 => {
                pc = next;
                continue;
            }
            Target::Next(Pc { offset, .. }) | Target::Jump(offset) | Target::Call(offset) => CODE + u64::from(offset),
            Target::Import(import) => import_address(import),
            Target::Computed(address) => address.known().unwrap(),
        };
        return Some(Prediction { machine, pc });
    }
}

impl Prediction {
    pub fn disagreement(&self, case: &Case, after: &Snapshot) -> Option<String> {
        if self.pc != after.pc {
            Some(format!("rip is {:#x}, not {:#x}", after.pc, self.pc))
        } else if self.machine.flags.is_none() && (case.before.flags ^ after.flags) & ARITHMETIC_FLAGS != 0 {
            Some(format!("the flags have changed to {:#x}", after.flags))
        } else {
            self.machine.disagreement(&after.registers, after.nzcv(), &after.edges)
        }
    }
}

/// Adds to one of the numbers that an address may depend on: a register, four bytes of the code, or an addend.
fn turn(mut case: Case, knob: usize, amount: u64) -> Case {
    match (knob.checked_sub(16), &mut case.relocation) {
        (None, _) => case.before.registers[knob] = case.before.registers[knob].wrapping_add(amount),
        (_, Some(Relocation { reference: Reference::Relative(_, addend), .. })) => {
            *addend = addend.wrapping_add(amount as i32);
        }
        (Some(at), _) => {
            let bytes = case.code[START as usize + 2 + at..].first_chunk_mut().unwrap();
            *bytes = u32::from_le_bytes(*bytes).wrapping_add(amount as u32).to_le_bytes();
        }
    }
    case
}

/// Changes the case so that its access with this number is at `wanted`.
pub fn aim(case: Case, number: usize, wanted: u64) -> Option<Case> {
    let access = |case: &Case| predict(case, true)?.machine.harness.accesses.get(number).copied();
    let (address, bytes) = access(&case)?;
    (0..22).find_map(|knob| {
        let rate = access(&turn(case, knob, 1))?.0.wrapping_sub(address) as i64;
        let turned = turn(case, knob, (wanted.wrapping_sub(address) as i64).checked_div(rate)? as u64);
        (access(&turned)? == (wanted, bytes)).then_some(turned)
    })
}

/// Brings each access up against a guard, if it can.
pub fn settle(mut case: Case, rng: &mut Rng) -> Option<Case> {
    for _ in 0..6 {
        let Prediction { machine, pc } = predict(&case, true)?;
        let Some(number) = machine.harness.accesses.iter().position(|&access| place(access).is_none()) else {
            // A jump to an address that is not canonical faults before it happens.
            return (pc < 1 << 47).then_some(case);
        };
        let wanted = if rng.u32(..4) == 0 { DATA } else { DATA + PAGE - u64::from(machine.harness.accesses[number].1) };
        case = aim(case, number, wanted).unwrap_or(case);
    }
    None
}
