//! Bounds checks against a limit that no immediate holds.
//!
//! A hot check compares with the nearest immediate below the limit, which costs two cycles and no register.
//! The few addresses above that go to a cold stub, which compares exactly and comes back. Any other check
//! loads its limit into a free register. Code for size has no such checks.

use planish_mach::{Code, Reg, RegSet, liveness};

use crate::Options;
use crate::inst::{Alu, Flags, Inst, Op, Operand};
use crate::regs::{LOW, LR, r};
use crate::select::operand::is_immediate;

/// A check that runs more often than this per call is hot.
const HOT: f32 = 0.03;
/// The same with a profile. A stub takes many bytes to save a cycle, so its block must be more than just hot.
const HOT_BY_PROFILE: f32 = 8.0 * planish_mach::HOT_FREQUENCY;

pub fn is_hot(frequency: f32, options: Options) -> bool {
    options.optimize && frequency > if options.is_counted { HOT_BY_PROFILE } else { HOT }
}

/// Tells each check whether it is hot, and which of the `usable` registers are free there.
pub fn prepare(code: &mut Code<Inst>, usable: RegSet, options: Options) {
    let exits = liveness::at_exits(code, Inst::touched);
    for (block, data) in code.blocks.iter_mut() {
        let mut live = exits[block];
        for inst in data.insts.iter_mut().rev() {
            live = inst.touched().live_before(live);
            if let Op::Check { free, hot, .. } = &mut inst.op {
                *free = usable - live - RegSet::of(LR);
                *hot = is_hot(data.frequency, options);
            }
        }
    }
}

/// Sets the flags as a comparison of `rn + offset` with `limit` would.
pub fn compare_exactly(rn: Reg, offset: u16, limit: u32, free: RegSet) -> Vec<Op> {
    let spare = (free & LOW).first().or(free.first());
    if offset != 0 {
        let add = |op, flags, rd| Op::Alu { op, flags, rd, rn, src: Operand::Imm(offset.into()) };
        return match spare.filter(|_| free.len() > 1 || is_immediate(limit)) {
            Some(sum) => {
                [vec![add(Alu::Add, Flags::Any, sum)], compare_exactly(sum, 0, limit, free - RegSet::of(sum))].concat()
            }
            None => {
                let compare = compare_exactly(rn, 0, limit, free);
                [vec![add(Alu::Add, Flags::Any, rn)], compare, vec![add(Alu::Sub, Flags::Keep, rn)]].concat()
            }
        };
    }
    let compare = |rd: Reg| {
        let load = match limit {
            ..=0xffff => Op::Mov { flags: Flags::Any, rd, src: Operand::Imm(limit) },
            _ => Op::Literal { rd, bits: limit },
        };
        [load, Op::cmp(rn, Operand::Reg(rd))]
    };
    match spare {
        _ if is_immediate(limit) => vec![Op::cmp(rn, Operand::Imm(limit))],
        Some(spare) => compare(spare).into(),
        None => {
            let borrowed = if rn == r(0) { r(1) } else { r(0) };
            let regs = RegSet::of(borrowed);
            [Op::Push(regs)].into_iter().chain(compare(borrowed)).chain([Op::Pop(regs)]).collect()
        }
    }
}

/// The greatest immediate that is no more than the limit.
pub fn nearest_immediate(limit: u32) -> Operand {
    Operand::Imm(limit & (0xff00_0000 >> limit.leading_zeros()))
}
