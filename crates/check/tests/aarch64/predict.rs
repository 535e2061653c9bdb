//! Runs the lifter on a program, in search of a state from which it stays within what the harness has.

use fastrand::Rng;
use planish_check::aarch64::Aarch64;
use planish_check::isa::{Flow, Isa, Pc, Target};

use crate::case::{ARENA, ARENA_BYTES, CODE, CODE_WORDS, Case, DATA, State, WINDOW_BYTES};
use crate::common::image;
use crate::machine::{Concrete, machine};

const LITERAL_WORDS: usize = 8;
const START: u32 = CODE + 4 * LITERAL_WORDS as u32;
const STATES: u32 = 8;
const MAX_STEPS: u32 = 24;

/// Favours the values at which carries, signs and comparisons change.
fn number(rng: &mut Rng) -> u64 {
    let small = rng.i64(-2..3) as u64;
    match rng.u32(..8) {
        0 => small,
        1 => rng.i64(-32..65) as u64,
        2 => small.wrapping_add(1 << rng.choice([7, 15, 31, 32, 63]).unwrap()),
        3 => rng.u64(..) << 32 | u64::from(small.wrapping_add(rng.u64(..2) << 31) as u32),
        4 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    }
}

pub fn random_state(rng: &mut Rng) -> State {
    let common = number(rng);
    let registers = std::array::from_fn(|_| if rng.u32(..4) == 0 { common } else { number(rng) });
    State { registers, pc: ARENA + u64::from(START), nzcv: rng.u64(..16), window: std::array::from_fn(|_| rng.u8(..)) }
}

pub struct Predictor {
    pub rng: Rng,
    arena: Vec<u8>,
}

impl Predictor {
    pub fn new(seed: u64) -> Predictor {
        Predictor { rng: Rng::with_seed(seed), arena: vec![0; ARENA_BYTES as usize] }
    }

    /// Some programs have no case: they are refused, loop, run into their literals, or have no address to steer.
    pub fn case(&mut self, program: &[u32], prepare: impl Fn(&mut State, &mut Rng)) -> Option<Case> {
        let mut code = std::array::from_fn(|at| if at < LITERAL_WORDS { self.rng.u32(1..) } else { 0 });
        code[LITERAL_WORDS..][..program.len()].copy_from_slice(program);
        self.arena[CODE as usize..][..4 * CODE_WORDS].copy_from_slice(code.map(u32::to_le_bytes).as_flattened());
        for _ in 0..STATES {
            let (mut before, is_at_end) = (random_state(&mut self.rng), self.rng.bool());
            prepare(&mut before, &mut self.rng);
            let window = if is_at_end { DATA + 4096 - WINDOW_BYTES as u64 } else { DATA };
            let mut case = Case { program: program.to_vec(), code, window, before, outcomes: Vec::new() };
            for _ in 0..2 {
                let machine = machine(&case.before, window);
                case.outcomes.clear();
                self.explore(&mut case, machine, Pc::at(START), MAX_STEPS)?;
                let Some(accessed) = case.outcomes[0].0.harness.accessed.clone() else { return Some(case) };
                let slack = WINDOW_BYTES as u64 - accessed.end.wrapping_sub(accessed.start);
                if accessed.start.wrapping_sub(window) <= slack {
                    return Some(case);
                }
                // An access at the edge of the page faults if it is any wider than the lifter says.
                let place = if self.rng.bool() { self.rng.u64(..=slack) } else { slack * u64::from(is_at_end) };
                let base = &mut case.before.registers[program[0] as usize >> 5 & 31];
                *base = base.wrapping_add(window + place).wrapping_sub(accessed.start);
            }
        }
        None
    }

    /// Follows each path until it comes to a zero, which is undefined and so ends the case.
    fn explore(&self, case: &mut Case, mut machine: Concrete, pc: Pc, steps: u32) -> Option<()> {
        let image = image(&self.arena, &[]);
        if image.number(pc.offset, 4)? == 0 {
            assert_eq!(pc.mode, 0, "after {case}");
            case.outcomes.push((machine, ARENA + u64::from(pc.offset)));
            return Some(());
        }
        (pc.offset >= START && steps > 0).then_some(())?;
        let targets = match Aarch64::default().step(&image, pc, &mut machine).ok()? {
            Flow::To(target) => vec![target],
            Flow::Branch { test, wanted, then, otherwise } => {
                let outcome = machine.outcome(test);
                let ways = [(wanted, then), (!wanted, Target::Next(otherwise))];
                ways.into_iter().filter(|way| outcome.is_none_or(|it| it == way.0)).map(|way| way.1).collect()
            }
            Flow::Table { index, table, bytes } => {
                let entry = image.number(table + u32::try_from(index.known()?).ok()? * bytes, bytes)?;
                vec![Target::Jump(Aarch64::table_target(table, entry as u32))]
            }
        };
        targets.into_iter().try_for_each(|target| {
            let next = match target {
                Target::Next(pc) => pc,
                Target::Jump(offset) | Target::Call(offset) => Pc::at(offset),
                Target::Computed(address) => Pc::at(address.known()?.checked_sub(ARENA)?.try_into().ok()?),
                Target::Import(_) => panic!("there are no relocations"),
            };
            self.explore(case, machine.clone(), next, steps - 1)
        })
    }
}
