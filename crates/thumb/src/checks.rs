//! Bounds checks against a limit that no immediate holds.
//!
//! A hot check compares with the nearest immediate below the limit, which costs two cycles and no register.
//! The few addresses above that go to a cold stub, which compares exactly and comes back. Any other check
//! loads its limit into a free register.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Trap};
use planish_mach::{At, Code, Flow, Reg, RegSet, liveness};

use crate::Options;
use crate::fuel::Gauge;
use crate::inst::{Cond, Flags, FuelOp, Inst, Op, Operand};
use crate::regs::{LOW, LR, PC, r};

/// Runs for each call, above which a check is hot.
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
fn compare_exactly(rn: Reg, limit: u32, free: RegSet) -> Vec<Op> {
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

/// Gives each hot check, and each charge, its stub, at the next place that control does not fall into. Returns the new labels at
/// which the hot code goes on.
pub fn add_stubs(insts: &mut Vec<At<Inst>>) -> Vec<Block> {
    let next_label = insts.iter().filter_map(|inst| inst.as_label()).map(|label| label.index() + 1).max().unwrap_or(0);
    let mut fresh = (next_label..).map(Block::new);
    let (mut stubs, mut resumed) = (Vec::new(), Vec::new());
    for inst in std::mem::take(insts) {
        let parts = match inst.op {
            Op::Check { rn, limit, free, hot: true } => {
                let near = limit & (0xff00_0000 >> limit.leading_zeros());
                Some((Op::cmp(rn, Operand::Imm(near)), Cond::Hi, Op::Check { rn, limit, free, hot: false }))
            }
            Op::Fuel(FuelOp::Charge) => Some((Op::Fuel(FuelOp::Charge), Cond::Mi, Op::Fuel(FuelOp::Refill))),
            _ => None,
        };
        if let Some((test, cond, seldom)) = parts {
            let [stub, back] = std::array::from_fn(|_| fresh.next().expect("the range has no end"));
            insts.extend(At::all([test, Op::JumpIf(cond, stub), Op::Label(back)], inst.origin));
            stubs.extend(At::all([Op::Label(stub), seldom, Op::Jump(back)], inst.origin));
            resumed.push(back);
            continue;
        }
        let leaves = matches!(inst.op, Op::Jump(_) | Op::JumpTo(_) | Op::TailCall(_) | Op::Trap(None, _))
            || matches!(inst.op, Op::Pop(regs) if regs.contains(PC));
        insts.push(inst);
        if leaves {
            insts.append(&mut stubs);
        }
    }
    insts.append(&mut stubs);
    resumed
}

pub fn expand(insts: &mut Vec<At<Inst>>, gauge: Option<Gauge>) {
    for inst in std::mem::take(insts) {
        match inst.op {
            Op::Check { rn, limit, free, .. } => {
                let trap = Op::Trap(Some(Cond::Hi), Trap::MemoryOutOfBounds);
                insts.extend(At::all(compare_exactly(rn, limit, free).into_iter().chain([trap]), inst.origin));
            }
            Op::Fuel(op) if let Some(gauge) = gauge => insts.extend(At::all(gauge.expand(op), inst.origin)),
            _ => insts.push(inst),
        }
    }
}
