//! Runs the lifter on a program, in search of a state from which it stays within what the harness has.

use fastrand::Rng;
use planish_check::Fault;
use planish_check::isa::{Flow, Isa, Pc, Target};
use planish_check::thumb::Thumb;

use crate::case::{Case, Program};
use crate::code::{ARENA, ARENA_BYTES, Code, UDF, literal_offset};
use crate::common::image;
use crate::machine::{Concrete, Value, machine};
use crate::snapshot::{self, ENTRY, FLAGS};

const STATES: u32 = 24;
const ADJUSTMENTS: u32 = 6;
const MAX_STEPS: usize = 12;

pub struct Predictor {
    pub rng: Rng,
    arena: Vec<u8>,
}

impl Predictor {
    pub fn new(seed: u64) -> Predictor {
        Predictor { rng: Rng::with_seed(seed), arena: vec![UDF; ARENA_BYTES as usize] }
    }

    /// Some programs have no case: they loop, run into their own data, or branch on what the lifter does not know.
    pub fn case(&mut self, program: &Program, nzcv: Option<u32>) -> Option<Case> {
        (0..STATES).find_map(|_| {
            // A long branch needs the whole arena on one side.
            let start = [0x2000, ARENA_BYTES / 2, ARENA_BYTES - 0x2000][self.rng.usize(..3)] + 2 * self.rng.u32(..8);
            let mut code = Code::default();
            program.iter().try_for_each(|&(distance, bits)| code.put(start.wrapping_add_signed(distance), bits))?;
            // The rest of the arena is all alike, so only a literal of its own shows that the right word is read.
            for &(distance, bits) in program {
                if let Some(offset) = literal_offset(start.wrapping_add_signed(distance), bits) {
                    code.data(offset, 4, self.rng.u32(..))?;
                }
            }
            self.fill(&code, |half| half.to_le_bytes());
            let case = self.case_at(program, start, &code, nzcv);
            self.fill(&code, |_| [UDF; 2]);
            case
        })
    }

    fn fill(&mut self, code: &Code, bytes: impl Fn(u16) -> [u8; 2]) {
        code.0.iter().for_each(|(&at, &half)| self.arena[at as usize..][..2].copy_from_slice(&bytes(half)));
    }

    fn case_at(&mut self, program: &Program, start: u32, code: &Code, nzcv: Option<u32>) -> Option<Case> {
        let mut before = snapshot::random(&mut self.rng);
        before[ENTRY] = ARENA + start + Thumb::CODE_BIT;
        before[FLAGS] = nzcv.unwrap_or(self.rng.u32(..16)) << 28;
        for _ in 0..ADJUSTMENTS {
            let mut after = machine(&before, code.clone(), self.rng.fork());
            if let Some(path) = self.run(program, start, &mut after) {
                return Some(Case { program: program.clone(), before, after, path });
            }
            let (at, change) = after.harness.advice?;
            before[at] = before[at].wrapping_add(change);
            before[snapshot::place(snapshot::SP)] &= !3;
        }
        None
    }

    /// Puts the exit where the lifter leaves the program, and returns its path.
    fn run(&self, program: &Program, start: u32, machine: &mut Concrete) -> Option<Vec<i32>> {
        let (image, mut thumb, mut pc) = (image(&self.arena, &[]), Thumb::default(), Pc::at(start));
        let mut path = Vec::new();
        while path.len() < MAX_STEPS {
            let distance = pc.offset.wrapping_sub(start) as i32;
            path.push(distance);
            let Some(&(_, bits)) = program.iter().find(|it| it.0 == distance) else {
                return machine.harness.code.exit_at(pc.offset).filter(|()| pc.mode == 0).map(|()| path);
            };
            // push, pop, ldrd, strd and the FPU's accesses; and a load of pc
            machine.harness.needs_alignment =
                matches!(bits, 0xb000..0xc000 | 0xe800_0000..0xf000_0000) || bits & 0xff70_f000 == 0xf850_f000;
            let flow = match thumb.step(&image, pc, machine) {
                Err(Fault::WildAccess | Fault::Frame | Fault::Instruction) => return None,
                flow => flow.unwrap(),
            };
            pc = follow(flow, machine)?;
        }
        None
    }
}

fn follow(flow: Flow<Value>, machine: &mut Concrete) -> Option<Pc> {
    let target = match flow {
        Flow::To(target) => target,
        Flow::Branch { test, wanted, then, otherwise } => {
            if machine.outcome(test)? == wanted {
                then
            } else {
                Target::Next(otherwise)
            }
        }
        Flow::Table { index, table, bytes } => {
            let wanted = machine.harness.rng.u32(..600);
            let index = machine.harness.steer(index, |index| index < 600, wanted)?;
            let entry = machine.harness.code.data(table + index * bytes, bytes, machine.harness.rng.u32(..))?;
            Target::Jump(Thumb::table_target(table, entry))
        }
    };
    match target {
        Target::Next(pc) => Some(pc),
        Target::Jump(offset) | Target::Call(offset) => Some(Pc::at(offset)),
        Target::Computed(address) => {
            let first = ARENA + Thumb::CODE_BIT;
            let wanted = first + 2 * machine.harness.rng.u32(..ARENA_BYTES / 2);
            let suits = |bits: u32| bits.wrapping_sub(first) < ARENA_BYTES && bits % 2 == 1;
            Some(Pc::at(machine.harness.steer(address, suits, wanted)? - first))
        }
        Target::Import(_) => panic!("there are no relocations"),
    }
}
