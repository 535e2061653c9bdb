//! One step of the lifter from a random state, and the same on QEMU.

use std::fs;

use fastrand::Rng;
use planish_check::isa::{Flow, Isa, Pc, Target};
use planish_check::riscv::Riscv;
use planish_check::{Fault, Relocation, Section};

use crate::common::image;
use crate::common::machine::{self, Harness};
use crate::common::tools::{assert_success, run, succeed};

pub const CODE: u32 = 0x2020_0000;
const CODE_REACH: u32 = 0x20_0000;
const PROGRAM_BYTES: usize = 128;
const WINDOW: u32 = 0x3000_0000;
const WINDOW_BYTES: usize = 32;
const REGISTERS: usize = Riscv::REGISTERS as usize;

type Value = machine::Value<u32>;
pub type Concrete = machine::Concrete<u32, Process>;

#[derive(Clone, Default)]
pub struct Process {
    /// The address of an access outside the window.
    stray: Option<u32>,
}

impl Harness for Process {
    type Word = u32;

    fn section_start(section: Section) -> u32 {
        CODE + CODE_REACH * section as u32
    }

    fn locate(&mut self, address: Value, bytes: u32, _: bool) -> Result<Option<usize>, Fault> {
        let start = address.known().expect("the address is unknown");
        let index = Some(start.wrapping_sub(WINDOW) as usize).filter(|&index| index <= WINDOW_BYTES - bytes as usize);
        self.stray = index.is_none().then_some(start);
        Ok(index)
    }
}

/// The first step of some code, and the machine after it.
pub fn step(
    code: &[u8],
    relocations: &[Relocation],
    registers: &[u32],
    window: &[u8],
) -> Result<(Flow<Value>, Concrete), Fault> {
    let mut machine = Concrete::new(registers, 0, window, Process::default());
    Ok((Riscv::default().step(&image(code, relocations), Pc::at(0), &mut machine)?, machine))
}

pub fn verdict(code: &[u8], relocations: &[Relocation]) -> Result<Flow<Value>, Fault> {
    step(code, relocations, &[0; REGISTERS], &[0; WINDOW_BYTES]).map(|(flow, _)| flow)
}

/// Semicolons separate the instructions.
pub fn assemble(source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), format!("{source}\n")).unwrap();
    succeed(folder.path(), "llvm-mc-19 -triple=riscv32 -mattr=+m,+a,+f,+d,+c,+zbb -filetype=obj code.s -o code.o");
    succeed(folder.path(), "riscv64-unknown-elf-objcopy -O binary -j .text code.o code");
    fs::read(folder.path().join("code")).unwrap()
}

pub struct Case {
    program: Vec<u8>,
    registers: [u32; REGISTERS],
    window: [u8; WINDOW_BYTES],
    after: Concrete,
    pc: u32,
}

fn number(rng: &mut Rng) -> u32 {
    match rng.u32(..6) {
        0 => rng.u32(..3).wrapping_sub(1),
        1 => rng.u32(..70),
        2 => (1u32 << rng.u32(..32)).wrapping_sub(rng.u32(..2)),
        3 => CODE + 2 * rng.u32(..CODE_REACH / 2),
        _ => rng.u32(..) >> rng.choice([0, 0, 9, 20]).unwrap(),
    }
}

impl Case {
    /// There is none if the lifter refuses the step, or if the step would leave the harness's memory or not come to zeros.
    pub fn new(program: &[u8], rng: &mut Rng, prepare: impl Fn(&mut [u32], &mut Rng)) -> Option<Case> {
        let mut registers: [u32; REGISTERS] = std::array::from_fn(|index| if index == 0 { 0 } else { number(rng) });
        prepare(&mut registers, rng);
        let window = std::array::from_fn(|_| rng.u8(..));
        let lift = |registers: &[u32]| step(program, &[], registers, &window).ok();
        // Moving the base register brings an access into the window.
        if let Some(stray) = lift(&registers)?.1.harness.stray {
            let distance = (WINDOW + rng.u32(..WINDOW_BYTES as u32 - 3)).wrapping_sub(stray);
            let moved =
                |base| std::array::from_fn(|it| registers[it].wrapping_add(if it == base { distance } else { 0 }));
            registers = (1..32).map(moved).find(|it: &[u32; REGISTERS]| lift(it).unwrap().1.harness.stray.is_none())?;
        }
        let (flow, mut after) = lift(&registers)?;
        let offset = |target| match target {
            Target::Next(Pc { offset, .. }) | Target::Jump(offset) | Target::Call(offset) => offset,
            Target::Computed(address) => Value::known(address).unwrap().wrapping_sub(CODE),
            Target::Import(_) => unreachable!("nothing is relocated"),
        };
        let offset = match flow {
            Flow::To(target) => offset(target),
            Flow::Branch { test, wanted, then, .. } if after.outcome(test).unwrap() == wanted => offset(then),
            Flow::Branch { otherwise, .. } => otherwise.offset,
            Flow::Table { index, table, bytes } => {
                let entry = program[(table + bytes * index.known().unwrap()) as usize..].first_chunk().unwrap();
                Riscv::table_target(table, u32::from_le_bytes(*entry))
            }
        };
        after.flags = None;
        let finds_zeros = program.iter().skip(offset as usize).take(2).all(|&byte| byte == 0);
        let is_mapped = offset.is_multiple_of(2) && offset.wrapping_add(CODE_REACH) < 2 * CODE_REACH;
        (finds_zeros && is_mapped).then(|| Case {
            program: program.to_vec(),
            registers,
            window,
            after,
            pc: CODE.wrapping_add(offset),
        })
    }

    pub fn is_exact(&self) -> bool {
        self.after.registers.iter().all(|value| value.known().is_some())
    }

    fn bytes(&self) -> impl Iterator<Item = u8> {
        let program = self.program.iter().copied().chain(std::iter::repeat(0)).take(PROGRAM_BYTES);
        self.registers.iter().flat_map(|it| it.to_le_bytes()).chain(self.window).chain(program)
    }

    fn disagreement(&self, found: &[u8]) -> Option<String> {
        let (registers, window) = found.split_at(4 * REGISTERS);
        let mut registers = Vec::from_iter(registers.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        let pc = std::mem::take(&mut registers[0]);
        let wrong_pc = (pc != self.pc).then(|| format!("the pc is {pc:#x}, not {:#x}", self.pc));
        let reason = wrong_pc.or_else(|| self.after.disagreement(&registers, 0, window))?;
        Some(format!("{reason} after {:02x?} from {:x?}", self.program, self.registers))
    }
}

/// What QEMU does otherwise than the lifter says.
pub fn disagreements(cases: &[Case]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("harness.c"), include_str!("harness.c")).unwrap();
    fs::write(path("in"), Vec::from_iter(cases.iter().flat_map(Case::bytes))).unwrap();
    let target =
        "--target=riscv32-unknown-elf -march=rv32imc_zifencei -mno-relax -fuse-ld=lld -nostdlib -ffreestanding";
    // A case's random sp must not point into the handler's stack, so that lies where few numbers do.
    succeed(
        folder.path(),
        &format!("clang-19 {target} -Wl,--image-base=0x5a5a0000 -O1 -Wall -Wextra -Werror harness.c -o harness"),
    );
    let qemu = "timeout 120 qemu-riscv32 harness";
    let output = run(folder.path(), qemu, fs::File::open(path("in")).unwrap().into());
    assert_success(qemu, &output);
    let found = output.stdout.chunks(4 * REGISTERS + WINDOW_BYTES);
    assert_eq!(found.len(), cases.len());
    cases.iter().zip(found).filter_map(|(case, found)| case.disagreement(found)).collect()
}

#[test]
fn a_wrong_prediction_is_noticed() {
    let case = |source| {
        Case::new(&assemble(source), &mut Rng::with_seed(1), |it, _| it[10..13].copy_from_slice(&[WINDOW, 5, 7]))
    };
    let pairs = [
        ("add a3, a1, a2", "sub a3, a1, a2"),
        ("sb a1, 0(a0)", "sb a1, 1(a0)"),
        ("bltu a1, a2, .+8", "bgeu a1, a2, .+8"),
    ];
    let cases = pairs.map(|(lifted, run)| Case { program: assemble(run), ..case(lifted).unwrap() });
    assert_eq!(disagreements(&cases).len(), cases.len());
}
