//! Removes a move that only copies a value back. The allocator makes one when it has saved a register for later, and the
//! value is then wanted where it came from, as when a function passes on its own arguments.

use planish_mach::{At, MachInst, RegSet};

use crate::inst::{Flags, Inst, Op, Operand};

pub fn drop_copies_back(insts: &mut Vec<At<Inst>>) {
    // Pairs of registers that are equal. No register is written by two of the moves, so there are few.
    let mut equal: Vec<RegSet> = Vec::new();
    insts.retain(|inst| {
        let pair = match inst.op {
            Op::Mov { flags: Flags::Keep | Flags::Any, rd, src: Operand::Reg(rm) } if inst.when.is_none() => {
                Some(RegSet::from_iter([rd, rm]))
            }
            _ => None,
        };
        if pair.is_some_and(|pair| equal.contains(&pair)) {
            return false;
        }
        let changed = inst.touched().writes | inst.clobbers();
        let is_plain = matches!(inst.op, Op::Mov { .. } | Op::Alu { .. } | Op::Load { .. } | Op::Store { .. });
        equal.retain(|&pair| is_plain && (pair & changed).is_empty());
        equal.extend(pair);
        true
    });
}
