//! Runs short programs of random encodings from random states, here and on QEMU's Cortex-M4, which must agree.
//! Here they run on unknown registers, as in a proof, and what comes out is then evaluated.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use fastrand::Rng;
use planish_smt::{Model, Term, with_fresh_terms};

use super::{Bus, Cpu, Effect, FIRST_SINGLE, Instruction, LR, REGISTERS, Register, SP};

const CASES: u32 = 5000;

/// These are as `harness.s` has them.
const DONE: u32 = 0x40;
const CODE: u32 = 0x1000;
const MEMORY: u32 = 0x2000_0100;
const MEMORY_BYTES: usize = 128;
const SNAPSHOT_BYTES: usize = 324;

/// A case's slot has room for its instructions, `nop`s to end any `it`, a branch to the harness, and literals.
const ROOM: u32 = 52;
const LITERALS: u32 = ROOM + 12;
const SLOT: u32 = 128;

/// An `x` is a random digit. The first few are there because chance would seldom give them.
const TEMPLATES: [&str; 16] = [
    "e8dff0xx", "ed2dxb0x", "ecbdxb0x", "f000x8xx", "f000x0xx", "f0x0800x", "f3af8000", "fbxxfxfx", "faxxfx8x",
    "f8dfx0xx", "fxxxxxxx", "faxxfxxx", "fbxxxxxx", "exxxxxxx", "xxxx0000", "bxxx0000",
];

/// Encodings by their form, which is all that is decoded of them but for the numbers.
fn forms(rng: &mut Rng) -> BTreeMap<String, Vec<[u16; 2]>> {
    let mut forms: BTreeMap<String, Vec<[u16; 2]>> = BTreeMap::new();
    for _ in 0..250_000 {
        let template = TEMPLATES[rng.usize(..TEMPLATES.len()).max(rng.usize(..TEMPLATES.len()))];
        let digit = |sign: char| {
            sign.to_digit(16).unwrap_or_else(|| [0, rng.u32(..16), rng.u32(..16), rng.u32(..16)][rng.usize(..4)])
        };
        let bits = template.chars().map(digit).fold(0, |bits, digit| bits << 4 | digit);
        let halfwords = [(bits >> 16) as u16, bits as u16];
        if let Some(instruction) =
            Instruction::decode(halfwords[0], halfwords[1]).filter(|it| !matches!(it, Instruction::Undefined))
        {
            let words: String = format!("{instruction:?}").chars().filter(char::is_ascii_alphabetic).collect();
            let form = format!("{words} wide {} jumps {}", Instruction::is_wide(halfwords[0]), instruction.jumps());
            forms.entry(form).or_default().push(halfwords);
        }
    }
    forms
}

#[derive(Clone)]
struct Case {
    slot: u32,
    code: [u8; SLOT as usize],
    /// The offset of the next instruction, and the least that one may have.
    next: u32,
    free: u32,
    cpu: Cpu,
    memory: Vec<Term>,
    /// Whether all of the case's accesses have stayed in bounds.
    is_sound: bool,
}

struct TestBus<'a> {
    case: &'a mut Case,
    model: &'a mut Model,
}

impl TestBus<'_> {
    fn index(&mut self, address: Term, bytes: u32) -> usize {
        let index = (self.model.value(address) as u32).wrapping_sub(MEMORY) as usize;
        self.case.is_sound &= index <= MEMORY_BYTES - bytes as usize;
        index.min(MEMORY_BYTES - bytes as usize)
    }
}

impl Bus for TestBus<'_> {
    fn load(&mut self, address: Term, bytes: u32) -> Term {
        let offset = (self.model.value(address) as u32).wrapping_sub(self.case.slot);
        if (LITERALS..=SLOT - bytes).contains(&offset) {
            let literal = &self.case.code[offset as usize..][..bytes as usize];
            return Term::join(&literal.iter().map(|&byte| Term::constant(8, byte)).collect::<Vec<_>>());
        }
        let index = self.index(address, bytes);
        Term::join(&self.case.memory[index..][..bytes as usize])
    }

    fn store(&mut self, _: &Cpu, address: Term, value: Term) {
        let index = self.index(address, value.width() / 8);
        (0..value.width() / 8).for_each(|byte| self.case.memory[index + byte as usize] = value.slice(8 * byte, 8));
    }

    fn entry(&mut self, table: Term, index: Term, bytes: u32) -> Term {
        let (table, index) = (self.model.value(table) as u32 - self.case.slot, self.model.value(index) as u32);
        let (at, entry) = (table + index.min(8) * bytes, index.min(8) + 2);
        self.case.is_sound &= index <= 8;
        self.case.code[at as usize..][..bytes as usize].copy_from_slice(&entry.to_le_bytes()[..bytes as usize]);
        self.case.free = at + bytes;
        Term::constant(8 * bytes, entry)
    }

    fn require_aligned(&mut self, address: Term) {
        self.case.is_sound &= self.model.value(address).is_multiple_of(4);
    }
}

/// The registers in a snapshot's order, where the flags come between the singles and the rest.
fn snapshot_registers() -> [Vec<Register>; 2] {
    [(FIRST_SINGLE..REGISTERS).collect(), [SP, LR].into_iter().chain(0..13).collect()]
}

impl Case {
    fn new(rng: &mut Rng, slot: u32) -> (Case, Model) {
        let value = |rng: &mut Rng| match rng.u32(..12) {
            0..4 => MEMORY + (rng.u32(32..96) & if rng.bool() { !3 } else { !0 }),
            4 | 5 => rng.u32(..9),
            6 => slot + 2 * rng.u32(4..ROOM / 2) + 1,
            7 => rng.u32(..70),
            8 => (1u32 << rng.u32(..32)).wrapping_add_signed(rng.i32(-1..=1)),
            9 => [0x7fff_ffff, 0x8000_0000, u32::MAX, !rng.u32(..70)][rng.usize(..4)],
            _ => rng.u32(..),
        };
        let cpu = Cpu::unknown("");
        let mut requested: Vec<_> =
            cpu.registers.iter().chain(&cpu.flags).map(|&term| (term, value(rng).into())).collect();
        requested[SP].1 = (MEMORY + 4 * rng.u32(8..24)).into();
        let memory = (0..MEMORY_BYTES / 4).flat_map(|_| value(rng).to_le_bytes()).map(|byte| Term::constant(8, byte));
        let (memory, mut code) = (memory.collect(), [0; SLOT as usize]);
        rng.fill(&mut code);
        (Case { slot, code, next: 0, free: 0, cpu, memory, is_sound: true }, Model::new(requested))
    }

    fn put(&mut self, halfwords: &[u16]) {
        let bytes: Vec<u8> = halfwords.iter().flat_map(|half| half.to_le_bytes()).collect();
        self.code[self.next as usize..][..bytes.len()].copy_from_slice(&bytes);
        self.next += bytes.len() as u32;
        self.free = self.next;
    }

    /// The case with one more instruction and whether that takes effect, unless it strays.
    fn with(&self, halfwords: [u16; 2], model: &mut Model) -> Option<(Case, bool)> {
        let (mut case, instruction) = (self.clone(), Instruction::decode(halfwords[0], halfwords[1])?);
        let (mut cpu, address) = (case.cpu.clone(), Term::constant(32, case.slot + case.next));
        let length = 1 + usize::from(Instruction::is_wide(halfwords[0]));
        case.put(&halfwords[..length]);
        let runs = model.holds(cpu.guard(&instruction)?);
        if !runs {
            cpu.skip();
        } else if let Effect::Jump(target) | Effect::Call(target) =
            cpu.execute(&instruction, address, 2 * length as u32, &mut TestBus { case: &mut case, model })
        {
            case.next = (model.value(target) as u32).wrapping_sub(case.slot + 1);
        }
        let is_sound = case.is_sound && case.next % 2 == 0 && (case.free..=ROOM).contains(&case.next);
        (is_sound && model.value(cpu.registers[SP]).is_multiple_of(4)).then_some((Case { cpu, ..case }, runs))
    }

    fn end(&mut self) {
        while self.next < LITERALS - 4 {
            self.put(&[0xbf00]);
        }
        let distance = DONE.wrapping_sub(self.slot + LITERALS) / 2;
        self.put(&[0xf400 | (distance >> 11 & 0x3ff) as u16, 0xb800 | (distance & 0x7ff) as u16]);
    }

    fn snapshot(&self, model: &mut Model) -> Vec<u8> {
        let [singles, core] =
            snapshot_registers().map(|all| all.into_iter().map(|register| self.cpu.registers[register]));
        let [negative, zero, carry, overflow] = self.cpu.flags;
        let flags = Term::join(&[Term::constant(28, 0u8), overflow, carry, zero, negative]);
        let terms = self
            .memory
            .iter()
            .copied()
            .chain(singles)
            .chain([flags])
            .chain(core)
            .chain([Term::constant(32, self.slot + 1)]);
        terms.flat_map(|term| model.value(term).to_le_bytes().into_iter().take(term.width() as usize / 8)).collect()
    }
}

fn run_on_qemu(code: &[u8], snapshots: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in
        [("harness.s", include_bytes!("harness.s").as_slice()), ("code", code), ("snapshots", snapshots)]
    {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    for command in [
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -nostdlib -Wl,-Ttext=0,--entry=0 harness.s -o image",
        "timeout 120 qemu-system-arm -M mps2-an386 -display none -serial none -monitor none -nic none \
         -semihosting-config enable=on,target=native -kernel image",
    ] {
        let words: Vec<&str> = command.split_whitespace().collect();
        let ran =
            Command::new(words[0]).args(&words[1..]).current_dir(&folder).output().expect("./test installs the tools");
        let done = fs::metadata(folder.path().join("out")).map_or(0, |file| file.len() as usize / SNAPSHOT_BYTES);
        assert!(ran.status.success(), "{command}, after {done} cases: {}", String::from_utf8_lossy(&ran.stderr));
    }
    fs::read(folder.path().join("out")).unwrap()
}

#[test]
fn random_programs_do_what_they_do_on_qemu() {
    let rng = &mut Rng::with_seed(1);
    let forms: Vec<(String, Vec<[u16; 2]>)> = forms(rng).into_iter().collect();
    let named = |start: &str| forms.iter().filter(|(form, _)| form.starts_with(start)).collect::<Vec<_>>();
    let (all, blocks) = (named(""), named("It"));
    let subtractions =
        [named("ComputeoperationSubtractsetsAlways"), named("ComputeoperationSubtractCarrysetsAlways")].concat();
    let (mut code, mut snapshots, mut expected, mut ran) = (Vec::new(), Vec::new(), Vec::new(), BTreeSet::new());
    for index in 0..CASES {
        with_fresh_terms(|| {
            let (mut case, mut model) = Case::new(rng, CODE + index * SLOT);
            snapshots.extend(case.snapshot(&mut model));
            let mut listing = Vec::new();
            // A quarter of the cases test the conditions after a comparison.
            for choices in if index % 4 == 0 { [&subtractions, &blocks, &all, &all] } else { [&all; 4] } {
                let (form, encodings) = choices[rng.usize(..choices.len())];
                let mut tries = (0..20).map(|_| encodings[rng.usize(..encodings.len())]);
                let Some((halfwords, (longer, runs))) = tries.find_map(|it| Some((it, case.with(it, &mut model)?)))
                else {
                    continue;
                };
                ran.extend(runs.then_some(form));
                listing.push(halfwords);
                case = longer;
            }
            case.end();
            code.extend(case.code);
            expected.push((listing, case.snapshot(&mut model)));
        });
    }
    let found = run_on_qemu(&code, &snapshots);
    assert_eq!(found.len(), snapshots.len());
    for ((listing, expected), found) in expected.iter().zip(found.chunks(SNAPSHOT_BYTES)) {
        let word = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[4 * at..][..4].try_into().unwrap());
        // The harness takes s0, and the saturation flag is not modelled.
        for (at, mask) in (0..SNAPSHOT_BYTES / 4).map(|at| {
            (
                at,
                if at == 32 {
                    0
                } else if at == 64 {
                    0xf << 28
                } else {
                    !0
                },
            )
        }) {
            let decoded =
                || listing.iter().map(|&[first, second]| Instruction::decode(first, second)).collect::<Vec<_>>();
            assert_eq!(
                word(expected, at) & mask,
                word(found, at) & mask,
                "word {at} after {listing:04x?}: {:?}",
                decoded()
            );
        }
    }
    let idle: Vec<&String> = forms.iter().map(|(form, _)| form).filter(|form| !ran.contains(form)).collect();
    assert!(ran.len() > 250 && idle.len() * 20 < forms.len(), "{} forms ran, and these did not: {idle:#?}", ran.len());
}
