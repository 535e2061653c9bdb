//! Bounds checks against a limit that no immediate holds.
//!
//! A hot check compares with the nearest immediate below the limit, which costs two cycles and no register.
//! The few addresses above that go to a cold stub, which compares exactly and comes back. Any other check
//! loads its limit into a free register.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Trap};
use planish_mach::{Code, Reg, RegSet, liveness};

use crate::Options;
use crate::inst::{Cond, Flags, Inst, Op, Operand};
use crate::regs::{LOW, r};

/// Runs for each call, above which a check is hot when optimizing for speed, and for size.
const HOT_FOR_SPEED: f32 = 0.03;
const HOT_FOR_SIZE: f32 = 2.0;

/// Tells each check whether it is hot, and which of the `usable` registers are free there.
pub fn prepare(code: &mut Code<Inst>, usable: RegSet, options: Options) {
    let exits = liveness::at_exits(code, Inst::touched);
    for (block, data) in code.blocks.iter_mut() {
        let threshold = if options.for_size { HOT_FOR_SIZE } else { HOT_FOR_SPEED };
        let mut live = exits[block];
        for inst in data.insts.iter_mut().rev() {
            live = inst.touched().live_before(live);
            if let Op::Check { free, hot, .. } = &mut inst.op {
                *free = usable - live;
                *hot = options.optimize && data.frequency > threshold && !options.for_size;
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

pub fn expand(insts: &mut Vec<Inst>) {
    let label = |inst: &Inst| if let Op::Label(block) = inst.op { Some(block.index()) } else { None };
    let mut fresh = (insts.iter().filter_map(label).max().map_or(0, |last| last + 1)..).map(Block::new);
    let mut stubs = Vec::new();
    for inst in std::mem::take(insts) {
        let Op::Check { rn, limit, free, hot } = inst.op else {
            insts.push(inst);
            continue;
        };
        let trap = Op::Trap(Some(Cond::Hi), Trap::MemoryOutOfBounds);
        let exact = compare_exactly(rn, limit, free).into_iter().chain([trap]);
        if hot {
            let near = limit & (0xff00_0000 >> limit.leading_zeros());
            let [stub, back] = std::array::from_fn(|_| fresh.next().expect("the range has no end"));
            insts
                .extend([Op::cmp(rn, Operand::Imm(near)), Op::JumpIf(Cond::Hi, stub), Op::Label(back)].map(Inst::from));
            stubs.extend([Op::Label(stub)].into_iter().chain(exact).chain([Op::Jump(back)]));
        } else {
            insts.extend(exact.map(Inst::from));
        }
    }
    insts.extend(stubs.into_iter().map(Inst::from));
}
