//! A toy target whose one real instruction hashes its inputs, so that any wrong value shows.

use std::hash::BuildHasher;

use planish_ir::Function;
use rustc_hash::FxBuildHasher;

use crate::regalloc::RegisterFile;
use crate::{Class, Code, FlagEffect, MachInst, Reg, RegSet, RegisterHints, Role};

/// How many `Mix`es a run follows.
const FUEL: usize = 150;
const GARBAGE: u128 = 0xdead_beef_dead_beef;

pub type Operand = (Reg, Role, Class);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Toy {
    /// At the end of a block, its hash also chooses the edge.
    Mix {
        operands: Vec<Operand>,
        clobbers: RegSet,
    },
    Constant {
        class: Class,
        to: Reg,
        bits: u64,
    },
    Copy {
        class: Class,
        to: Reg,
        from: Reg,
    },
    Spill {
        class: Class,
        from: Reg,
        offset: u32,
    },
    Reload {
        class: Class,
        to: Reg,
        offset: u32,
    },
}

impl MachInst for Toy {
    fn operands(&mut self, visit: &mut impl FnMut(&mut Reg, Role)) {
        match self {
            Toy::Mix { operands, .. } => operands.iter_mut().for_each(|(reg, role, _)| visit(reg, *role)),
            Toy::Constant { to, .. } | Toy::Reload { to, .. } => visit(to, Role::Def),
            Toy::Spill { from, .. } => visit(from, Role::Use),
            Toy::Copy { to, from, .. } => {
                visit(from, Role::Use);
                visit(to, Role::Def);
            }
        }
    }

    fn clobbers(&self) -> RegSet {
        if let Toy::Mix { clobbers, .. } = self { *clobbers } else { RegSet::EMPTY }
    }

    fn hints(&self) -> RegisterHints {
        match self {
            Toy::Mix { operands, .. } if let [(a, Role::Use, from), .., (_, Role::Def, to)] = operands[..] => {
                RegisterHints {
                    cheap: a.index() % 2 == 0,
                    reuse: [(from == to).then_some(a), None],
                    reuse_saves_inst: a.index() % 3 == 0,
                }
            }
            _ => RegisterHints::default(),
        }
    }

    fn reads_flags(&self) -> bool {
        false
    }

    fn flag_effect(&self) -> FlagEffect {
        FlagEffect::Keeps
    }

    fn bytes(&self) -> u32 {
        2
    }

    fn copy(class: Class, to: Reg, from: Reg) -> Toy {
        Toy::Copy { class, to, from }
    }

    fn spill(class: Class, from: Reg, offset: u32) -> Toy {
        Toy::Spill { class, from, offset }
    }

    fn reload(class: Class, to: Reg, offset: u32) -> Toy {
        Toy::Reload { class, to, offset }
    }
}

struct State<'a> {
    registers: &'a RegisterFile,
    regs: Vec<u128>,
    stack: Vec<u8>,
    trace: Vec<u64>,
}

/// The hashes of a run, on virtual or on physical registers. Each depends on `input` and on all before it.
pub fn run(code: &Code<Toy>, registers: &RegisterFile, spill_bytes: u32, input: u64) -> Vec<u64> {
    let (regs, stack) = (vec![GARBAGE; code.reg_count()], vec![GARBAGE as u8; spill_bytes as usize]);
    let mut state = State { registers, regs, stack, trace: vec![input] };
    (0..code.reg_count())
        .filter_map(|index| code.remat(Reg::from_index(index)))
        .for_each(|remat| state.step(&remat.inst));
    let mut block = &code.blocks[Function::ENTRY];
    loop {
        block.insts.iter().for_each(|inst| state.step(inst));
        if block.edges.is_empty() || state.trace.len() > FUEL {
            return state.trace;
        }
        let edge = &block.edges[state.last_hash() as usize % block.edges.len()];
        let args: Vec<u128> = edge.args.iter().map(|arg| state.regs[arg.index()]).collect();
        block = &code.blocks[edge.to];
        block.params.iter().zip(args).for_each(|(param, bits)| state.regs[param.index()] = bits);
    }
}

/// Fills a whole vector.
fn spread(bits: u64) -> u128 {
    u128::from(!bits) << 64 | u128::from(bits)
}

impl State<'_> {
    fn last_hash(&self) -> u64 {
        self.trace[self.trace.len() - 1]
    }

    fn mask(&self, class: Class) -> u128 {
        u128::MAX >> (128 - 8 * self.registers.bytes(class))
    }

    fn read(&self, class: Class, reg: Reg) -> u128 {
        self.regs[reg.index()] & self.mask(class)
    }

    /// A narrow write destroys the rest of the register.
    fn write(&mut self, class: Class, reg: Reg, bits: u128) {
        assert!(reg.is_virtual() || self.registers.bank(class).contains(reg), "{reg:?} cannot hold a {class:?}");
        self.regs[reg.index()] = bits & self.mask(class) | GARBAGE & !self.mask(class);
    }

    fn slot(&mut self, class: Class, offset: u32) -> &mut [u8] {
        &mut self.stack[offset as usize..][..self.registers.bytes(class) as usize]
    }

    fn step(&mut self, inst: &Toy) {
        match *inst {
            Toy::Mix { ref operands, clobbers } => self.mix(operands, clobbers),
            Toy::Constant { class, to, bits } => self.write(class, to, spread(bits)),
            Toy::Copy { class, to, from } => self.write(class, to, self.read(class, from)),
            Toy::Spill { class, from, offset } => {
                let bytes = self.read(class, from).to_le_bytes();
                self.slot(class, offset).iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte);
            }
            Toy::Reload { class, to, offset } => {
                let bits = self.slot(class, offset).iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
                self.write(class, to, bits);
            }
        }
    }

    /// Like real hardware, uses the fixed and tied registers whatever the operands say.
    fn mix(&mut self, operands: &[Operand], clobbers: RegSet) {
        let mut tied = operands.iter().filter(|operand| operand.1 == Role::TiedUse);
        let mut actual = |reg: Reg, role| match role {
            _ if reg.is_virtual() => reg,
            Role::FixedUse(fixed) | Role::FixedDef(fixed) => fixed,
            Role::TiedDef => tied.next().expect("each tie has two ends").0,
            Role::Use | Role::Def | Role::TiedUse => reg,
        };
        let (defs, uses): (Vec<Operand>, Vec<Operand>) =
            operands.iter().map(|&(reg, role, class)| (actual(reg, role), role, class)).partition(|it| it.1.is_def());
        let read: Vec<u128> = uses.iter().map(|&(reg, _, class)| self.read(class, reg)).collect();
        let hash = FxBuildHasher.hash_one((self.last_hash(), read));
        self.trace.push(hash);
        clobbers.iter().for_each(|reg| self.regs[reg.index()] = GARBAGE);
        for (rank, (reg, _, class)) in defs.into_iter().enumerate() {
            self.write(class, reg, spread(FxBuildHasher.hash_one((hash, rank))));
        }
    }
}
