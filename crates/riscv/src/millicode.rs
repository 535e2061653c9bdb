//! Short routines that stand for instructions which the cores lack.
//!
//! Each is called with its return address in t0, takes its operands in t2 and t3, gives its result in t2, and changes no
//! other register but t1. So its callers need no frame for it. Two more serve the stubs of [`crate::access`], and follow
//! their convention. The isolation check knows these very bytes.

use cranelift_entity::EntityRef;
use planish_ir::{Block, FuncId, Program};
use planish_mach::{Reg, Routine, stubs};

use crate::inst::{Callee, Inst, is_set};
use crate::op::{Alu, Cond, Op, Test, Width};
use crate::regs::{A5, RA, T0, T1, T2, T3, ZERO};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Millicode {
    /// The word at an address of any alignment.
    Load,
    Store,
    LeadingZeros,
    LoadA5,
    StoreA5,
}

impl Millicode {
    const ALL: [Millicode; 5] =
        [Millicode::Load, Millicode::Store, Millicode::LeadingZeros, Millicode::LoadA5, Millicode::StoreA5];

    pub fn name(self) -> &'static str {
        match self {
            Millicode::Load => "load_unaligned",
            Millicode::Store => "store_unaligned",
            Millicode::LeadingZeros => "leading_zeros",
            Millicode::LoadA5 => "load_word",
            Millicode::StoreA5 => "store_word",
        }
    }

    fn code(self) -> Vec<Inst> {
        let (mut insts, byte) = (Vec::new(), |rd, offset| Op::Load { width: Width::U8, rd, base: T2, offset });
        let (link, word) = if matches!(self, Millicode::LoadA5 | Millicode::StoreA5) { (RA, A5) } else { (T0, T3) };
        match self {
            Millicode::Load => {
                insts.extend(if_aligned(Op::Load { width: Width::Word, rd: T2, base: T2, offset: 0 }, link));
                insts.push(byte(T1, 0).into());
                for (index, part, sum) in [(1, T3, T1), (2, T3, T1), (3, T2, T2)] {
                    let steps =
                        [byte(part, index), Op::imm(Alu::Sll, part, part, 8 * index), Op::reg(Alu::Or, sum, T1, part)];
                    insts.extend(steps.map(Inst::Op));
                }
            }
            Millicode::LoadA5 => {
                insts.extend(if_aligned(Op::Load { width: Width::Word, rd: A5, base: T2, offset: 0 }, link));
                insts.push(byte(A5, 3).into());
                let append = |index| [Op::imm(Alu::Sll, A5, A5, 8), byte(T1, index), Op::reg(Alu::Add, A5, A5, T1)];
                insts.extend([2, 1, 0].into_iter().flat_map(append).map(Inst::Op));
            }
            Millicode::Store | Millicode::StoreA5 => {
                let byte = |rs, offset| Op::Store { width: Width::I8, rs, base: T2, offset };
                insts.extend(if_aligned(Op::Store { width: Width::Word, rs: word, base: T2, offset: 0 }, link));
                insts.push(byte(word, 0).into());
                insts.extend(
                    (1..4).flat_map(|index| [Op::imm(Alu::Srl, T1, word, 8 * index), byte(T1, index)]).map(Inst::Op),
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
        insts.push(Inst::Ret(link));
        insts
    }
}

fn if_aligned(access: Op, link: Reg) -> [Inst; 5] {
    let (low_bits, misaligned) = (Op::imm(Alu::And, T1, T2, 3), Block::new(0));
    [low_bits.into(), Inst::JumpIf(is_set(T1), misaligned), access.into(), Inst::Ret(link), Inst::Label(misaligned)]
}

/// The function that is declared for each routine.
#[derive(Clone, Copy)]
pub struct Library([FuncId; 5]);

impl Library {
    pub fn declare(program: &mut Program) -> Library {
        Library(Millicode::ALL.map(|routine| stubs::declare(program, routine.name())))
    }

    pub fn function(self, routine: Millicode) -> FuncId {
        self.0[routine as usize]
    }

    pub fn has(self, function: FuncId) -> bool {
        self.0.contains(&function)
    }

    /// The code of the routines that the functions call.
    pub fn used_by(self, functions: &[Routine<Inst>]) -> impl Iterator<Item = Routine<Inst>> {
        let mut is_used = [false; 5];
        for inst in functions.iter().flat_map(|(_, insts)| insts) {
            match *inst {
                Inst::Millicode(routine, _) => is_used[routine as usize] = true,
                Inst::Call(Callee::Direct(to), _) | Inst::TailCall(Callee::Direct(to)) => {
                    self.0.iter().zip(&mut is_used).for_each(|(&own, is_used)| *is_used |= own == to)
                }
                _ => {}
            }
        }
        Millicode::ALL.into_iter().filter(move |&it| is_used[it as usize]).map(move |it| (self.function(it), it.code()))
    }
}
