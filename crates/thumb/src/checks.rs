//! Bounds checks against a limit that no immediate holds.
//!
//! A hot check compares with the nearest immediate below the limit, which costs two cycles and no register.
//! The few addresses above that go to a cold stub, which compares exactly and comes back. Any other check
//! loads its limit into a free register.

use planish_mach::{Code, Reg, RegSet, liveness};

use crate::Options;
use crate::inst::{Flags, Inst, Op, Operand};
use crate::regs::{LOW, LR, r};

/// A check that runs more often than this per call is hot.
const HOT: f32 = 0.03;

/// Tells each check whether it is hot, and which of the `usable` registers are free there.
pub fn prepare(code: &mut Code<Inst>, usable: RegSet, options: Options) {
    let exits = liveness::at_exits(code, Inst::touched);
    for (block, data) in code.blocks.iter_mut() {
        let mut live = exits[block];
        for inst in data.insts.iter_mut().rev() {
            live = inst.touched().live_before(live);
            if let Op::Check { free, hot, .. } = &mut inst.op {
                *free = usable - live - RegSet::of(LR);
                *hot = options.optimize && data.frequency > HOT && !options.for_size;
            }
        }
    }
}

/// Sets the flags as `cmp rn, limit` would.
pub fn compare_exactly(rn: Reg, limit: u32, free: RegSet) -> Vec<Op> {
    let compare = |rd: Reg| {
        let load = match limit {
            ..=0xffff => Op::Mov { flags: Flags::Any, rd, src: Operand::Imm(limit) },
            _ => Op::Literal { rd, bits: limit },
        };
        [load, Op::cmp(rn, Operand::Reg(rd))]
    };
    if let Some(spare) = (free & LOW).first().or(free.first()) {
        return compare(spare).into();
    }
    let borrowed = if rn == r(0) { r(1) } else { r(0) };
    let regs = RegSet::of(borrowed);
    [Op::Push(regs)].into_iter().chain(compare(borrowed)).chain([Op::Pop(regs)]).collect()
}

/// The greatest immediate that is no more than the limit.
pub fn nearest_immediate(limit: u32) -> Operand {
    Operand::Imm(limit & (0xff00_0000 >> limit.leading_zeros()))
}
