//! Short routines that stand for instructions which the cores lack.
//!
//! Each is called with its return address in t0, takes its operands in t2 and t3, gives its result in t2, and changes no
//! other register but t1. So its callers need no frame for it. The isolation check knows these very bytes.

use cranelift_entity::EntityRef;
use planish_ir::{Block, FuncId, Program};
use planish_mach::{Routine, stubs};

use crate::inst::{Inst, is_set};
use crate::op::{Alu, Cond, Op, Test, Width};
use crate::regs::{T0, T1, T2, T3, ZERO};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Millicode {
    /// The word at an address of any alignment.
    Load,
    Store,
    LeadingZeros,
}

impl Millicode {
    const ALL: [Millicode; 3] = [Millicode::Load, Millicode::Store, Millicode::LeadingZeros];

    pub fn name(self) -> &'static str {
        match self {
            Millicode::Load => "load_unaligned",
            Millicode::Store => "store_unaligned",
            Millicode::LeadingZeros => "leading_zeros",
        }
    }

    fn code(self) -> Vec<Inst> {
        let mut insts = Vec::new();
        match self {
            Millicode::Load => {
                let byte = |rd, offset| Op::Load { width: Width::U8, rd, base: T2, offset };
                insts.extend(if_aligned(Op::Load { width: Width::Word, rd: T2, base: T2, offset: 0 }));
                insts.push(byte(T1, 0).into());
                for (index, part, sum) in [(1, T3, T1), (2, T3, T1), (3, T2, T2)] {
                    let steps =
                        [byte(part, index), Op::imm(Alu::Sll, part, part, 8 * index), Op::reg(Alu::Or, sum, T1, part)];
                    insts.extend(steps.map(Inst::Op));
                }
            }
            Millicode::Store => {
                let byte = |rs, offset| Op::Store { width: Width::I8, rs, base: T2, offset };
                insts.extend(if_aligned(Op::Store { width: Width::Word, rs: T3, base: T2, offset: 0 }));
                insts.push(byte(T3, 0).into());
                insts.extend(
                    (1..4).flat_map(|index| [Op::imm(Alu::Srl, T1, T3, 8 * index), byte(T1, index)]).map(Inst::Op),
                );
            }
            // A binary search that moves the highest set bit toward the top, and counts in t3.
            Millicode::LeadingZeros => {
                let (done, count) = (Block::new(0), |bits| Inst::Op(Op::imm(Alu::Add, T3, T3, bits)));
                insts.push(Op::li(T3, 0).into());
                for bits in [16, 8, 4, 2] {
                    let next = Block::new(bits as usize);
                    insts.extend([Op::imm(Alu::Srl, T1, T2, 32 - bits).into(), Inst::JumpIf(is_set(T1), next)]);
                    insts.extend([Op::imm(Alu::Sll, T2, T2, bits).into(), count(bits), Inst::Label(next)]);
                }
                insts.extend([Inst::JumpIf(Test::new(Cond::Lt, T2, ZERO), done), count(1)]);
                insts.extend([Inst::JumpIf(is_set(T2), done), count(1), Inst::Label(done), Op::mv(T2, T3).into()]);
            }
        }
        insts.push(Inst::Ret(T0));
        insts
    }
}

fn if_aligned(access: Op) -> [Inst; 5] {
    let (low_bits, misaligned) = (Op::imm(Alu::And, T1, T2, 3), Block::new(0));
    [low_bits.into(), Inst::JumpIf(is_set(T1), misaligned), access.into(), Inst::Ret(T0), Inst::Label(misaligned)]
}

/// The function that is declared for each routine.
#[derive(Clone, Copy)]
pub struct Library([FuncId; 3]);

impl Library {
    pub fn declare(program: &mut Program) -> Library {
        Library(Millicode::ALL.map(|routine| stubs::declare(program, routine.name())))
    }

    pub fn function(self, routine: Millicode) -> FuncId {
        self.0[routine as usize]
    }

    /// The code of the routines that the functions call.
    pub fn used_by(self, functions: &[Routine<Inst>]) -> impl Iterator<Item = Routine<Inst>> {
        let mut is_used = [false; 3];
        for inst in functions.iter().flat_map(|(_, insts)| insts) {
            if let &Inst::Millicode(routine, _) = inst {
                is_used[routine as usize] = true;
            }
        }
        Millicode::ALL.into_iter().filter(move |&it| is_used[it as usize]).map(move |it| (self.function(it), it.code()))
    }
}
