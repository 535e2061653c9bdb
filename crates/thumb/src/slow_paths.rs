//! The cold stubs to which bounds checks and charges of fuel branch, and from which they come back.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Trap};
use planish_mach::{At, Flow};

use crate::checks::{compare_exactly, nearest_immediate};
use crate::fuel::FuelRegister;
use crate::inst::{Cond, FuelOp, Inst, Op};
use crate::regs::PC;

/// Gives each hot check and each fuel charge a stub, placed after the next instruction that does not fall through.
/// Returns the new labels at which the hot code resumes.
pub fn add(insts: &mut Vec<At<Inst>>) -> Vec<Block> {
    let next_label = insts.iter().filter_map(|inst| inst.as_label()).map(|label| label.index() + 1).max().unwrap_or(0);
    let mut fresh = (next_label..).map(Block::new);
    let (mut stubs, mut resumed) = (Vec::new(), Vec::new());
    for inst in std::mem::take(insts) {
        let parts = match inst.op {
            Op::Check { rn, offset, limit, free, hot: true } => {
                let test = Op::cmp(rn, nearest_immediate(limit - u32::from(offset)));
                Some((test, Cond::Hi, Op::Check { rn, offset, limit, free, hot: false }))
            }
            Op::Fuel(FuelOp::Charge) => Some((Op::Fuel(FuelOp::Charge), Cond::Mi, Op::Fuel(FuelOp::Refill))),
            _ => None,
        };
        if let Some((test, cond, slow)) = parts {
            let [stub, back] = std::array::from_fn(|_| fresh.next().expect("the range has no end"));
            insts.extend(At::all([test, Op::JumpIf(cond, stub), Op::Label(back)], inst.origin));
            stubs.extend(At::all([Op::Label(stub), slow, Op::Jump(back)], inst.origin));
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

/// Expands checks and fuel operations. Runs after outlining, which treats each as one instruction.
pub fn expand(insts: &mut Vec<At<Inst>>, fuel: Option<FuelRegister>) {
    for inst in std::mem::take(insts) {
        match inst.op {
            Op::Check { rn, offset, limit, free, .. } => {
                let trap = Op::Trap(Some(Cond::Hi), Trap::MemoryOutOfBounds);
                insts.extend(At::all(compare_exactly(rn, offset, limit, free).into_iter().chain([trap]), inst.origin));
            }
            Op::Fuel(op) if let Some(fuel) = fuel => insts.extend(At::all(fuel.expand(op), inst.origin)),
            _ => insts.push(inst),
        }
    }
}
