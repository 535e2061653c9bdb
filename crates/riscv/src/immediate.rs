//! Constants and offsets that no immediate holds.

use planish_mach::Reg;
use smallvec::{SmallVec, smallvec};

use crate::op::{Alu, Op};
use crate::regs::T1;

pub type Steps = SmallVec<[Op; 4]>;

pub fn fits(value: i32) -> bool {
    (-2048..2048).contains(&value)
}

/// A multiple of 4096, and an immediate to add to it.
pub fn split(value: i32) -> (i32, i32) {
    let low = value << 20 >> 20;
    (value.wrapping_sub(low), low)
}

pub fn constant(rd: Reg, value: i32) -> Steps {
    match split(value) {
        (0, low) => smallvec![Op::li(rd, low)],
        (upper, 0) => smallvec![Op::Lui { rd, upper }],
        (upper, low) => smallvec![Op::Lui { rd, upper }, Op::imm(Alu::Add, rd, rd, low)],
    }
}

/// `rd = base + amount`. The amount is built in `rd`, or in [`T1`] if that is the base.
pub fn add(rd: Reg, base: Reg, amount: i32) -> Steps {
    let spare = if rd == base { T1 } else { rd };
    match amount {
        0 if rd == base => Steps::new(),
        _ if fits(amount) => smallvec![Op::imm(Alu::Add, rd, base, amount)],
        _ => constant(spare, amount).into_iter().chain([Op::reg(Alu::Add, rd, base, spare)]).collect(),
    }
}

/// A load, a store or an addition whose offset may be of any size, by way of [`T1`] if need be.
pub fn at_any_offset(mut op: Op) -> Steps {
    match &mut op {
        &mut Op::Imm { op: Alu::Add, rd, rs1, imm } => add(rd, rs1, imm),
        Op::Load { base, offset, .. } | Op::Store { base, offset, .. } if !fits(*offset) => {
            let (upper, low) = split(*offset);
            let mut steps = add(T1, *base, upper);
            (*base, *offset) = (T1, low);
            steps.push(op);
            steps
        }
        _ => smallvec![op],
    }
}
