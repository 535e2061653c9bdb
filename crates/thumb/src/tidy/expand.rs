//! Replaces the pseudo-instructions whose best form depends on the registers that they were given.

use planish_mach::{At, Reg};

use crate::frame::add_in_steps;
use crate::inst::{Alu, Cond, Conversion, Flags, FloatUnary, Inst, Op, Operand, Precision};
use crate::regs::CONTEXT;
use crate::select::operand::{add_immediate, is_immediate, one_move_makes};

pub fn expand(code: &mut Vec<At<Inst>>, for_size: bool) {
    let mut insts: Vec<Inst> = Vec::new();
    for At { inst, origin } in std::mem::take(code) {
        match inst.op {
            Op::Constant { rd, bits } if one_move_makes(bits) => insts.push(set(rd, Operand::Imm(bits)).into()),
            Op::Constant { rd, bits } if for_size => insts.push(Op::Literal { rd, bits }.into()),
            Op::Constant { rd, bits } => {
                let high = Op::Movt { rd, tied: rd, imm: (bits >> 16) as u16 };
                insts.extend([set(rd, Operand::Imm(bits & 0xffff)), high].map(Inst::from));
            }
            Op::Anchor { rd, offset } => {
                let steps = add_immediate(rd, CONTEXT, offset).map(|op| vec![op]);
                insts.extend(
                    steps.unwrap_or_else(|| add_in_steps(rd, CONTEXT, Alu::Add, offset)).into_iter().map(Inst::from),
                );
            }
            Op::Select { cond, rd, then, otherwise } => {
                let arms = [then, otherwise].map(|src| (src != Operand::Reg(rd)).then(|| set(rd, src)));
                insts.extend(either(cond, arms));
            }
            Op::FloatSelect { cond, precision, rd, then, otherwise } => {
                insts.extend(either(cond, [then, otherwise].map(|rm| copy_float(precision, rd, rm))));
            }
            Op::JoinSingles { rd, high, .. } => {
                insts.extend(copy_float(Precision::Single, single_of(rd, true), high).map(Inst::from));
            }
            Op::SplitDouble { rd, rm, high } => {
                insts.extend(copy_float(Precision::Single, rd, single_of(rm, high)).map(Inst::from));
            }
            // It keeps half of its register, and what that held before may be the host's.
            Op::Convert { op: op @ Conversion::ToF16, precision, rd, rm } => {
                let convert = Op::Convert { op, precision, rd, rm: rd };
                insts.extend(copy_float(Precision::Single, rd, rm).into_iter().chain([convert]).map(Inst::from));
            }
            _ => insts.push(inst),
        }
        code.extend(At::all(insts.drain(..), origin));
    }
}

fn set(rd: Reg, src: Operand) -> Op {
    match src {
        Operand::Imm(bits) if bits > 0xffff && !is_immediate(bits) => {
            Op::Mvn { flags: Flags::Keep, rd, src: Operand::Imm(!bits) }
        }
        _ => Op::Mov { flags: Flags::Keep, rd, src },
    }
}

fn copy_float(precision: Precision, rd: Reg, rm: Reg) -> Option<Op> {
    (rd != rm).then_some(Op::FloatUnary { op: FloatUnary::Mov, precision, rd, rm })
}

fn single_of(double: Reg, high: bool) -> Reg {
    Reg::from_index(double.index() + usize::from(high))
}

fn either(cond: Cond, arms: [Option<Op>; 2]) -> impl Iterator<Item = Inst> {
    arms.into_iter().zip([cond, cond.inverse()]).filter_map(|(op, cond)| Some(Inst { op: op?, when: Some(cond) }))
}
