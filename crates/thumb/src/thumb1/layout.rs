//! Lays the blocks end to end, and expands what needs labels of its own: choices, bounds checks and charges of fuel.

use cranelift_entity::{EntityRef, SecondaryMap};
use planish_ir::{Block, FuncId, Trap};
use planish_mach::{At, Code, Flow, Options, Reg, RegSet, liveness};

use super::expand::constant;
use super::inst::{Inst, alu, movs};
use super::limit::LIMIT;
use crate::inst::{Alu, Callee, Cond, FuelOp, Op, Operand, Test};
use crate::outline::Temperature;
use crate::regs::{IP, PC, r};

/// Tells each check whether it is hot, and which of the `usable` registers are free there.
pub fn prepare_checks(code: &mut Code<Inst>, usable: RegSet, options: Options) {
    let exits = liveness::at_exits(code, Inst::touched);
    for (block, data) in code.blocks.iter_mut() {
        let mut live = exits[block];
        for inst in data.insts.iter_mut().rev() {
            live = inst.touched().live_before(live);
            if let Op::Check { free, hot, .. } = &mut inst.op {
                (*free, *hot) = (usable - live, crate::checks::is_hot(data.frequency, options));
            }
        }
    }
}

fn check_exactly(rn: Reg, offset: u16, limit: u32, free: RegSet) -> Vec<Op> {
    if offset != 0 {
        let step = |op| vec![alu(op, rn, rn, Operand::Imm(offset.into()))];
        return [step(Alu::Add), check_exactly(rn, 0, limit, free), step(Alu::Sub)].concat();
    }
    let compare = |spare| [constant(spare, limit), vec![Op::cmp(rn, Operand::Reg(spare))]].concat();
    let borrowed = if rn == r(0) { r(1) } else { r(0) };
    let borrowing = || [vec![Op::mov(IP, borrowed)], compare(borrowed), vec![Op::mov(borrowed, IP)]].concat();
    [free.first().map_or_else(borrowing, compare), vec![Op::Trap(Some(Cond::Hi), Trap::MemoryOutOfBounds)]].concat()
}

/// `otherwise` is a register, so that moving it keeps the flags.
fn choose(cond: Cond, rd: Reg, then: Operand, otherwise: Operand, done: Block) -> Vec<Op> {
    let set = |src| if let Operand::Reg(rm) = src { Op::mov(rd, rm) } else { movs(rd, src) };
    let (cond, then, otherwise) =
        if then == Operand::Reg(rd) { (cond.inverse(), otherwise, then) } else { (cond, then, otherwise) };
    let first = (otherwise != Operand::Reg(rd)).then(|| set(otherwise));
    first.into_iter().chain([Op::JumpIf(cond.inverse(), done), set(then), Op::Label(done)]).collect()
}

pub struct Layout {
    pub for_size: bool,
    pub has_branch_on_zero: bool,
    /// The shim that refills the fuel.
    pub refill: Option<FuncId>,
}

impl Layout {
    /// A cold stub goes after the next instruction that does not fall through. Each new label is given a temperature.
    pub fn run(&self, code: Code<Inst>, temperatures: &mut SecondaryMap<Block, Temperature>) -> Vec<At<Inst>> {
        let mut fresh = (code.blocks.len()..).map(Block::new);
        let (mut insts, mut stubs, mut temperature) = (Vec::new(), Vec::new(), Temperature::Cold);
        for inst in planish_mach::linearize(code, self.for_size) {
            temperature = inst.as_label().map_or(temperature, |label| temperatures[label]);
            let At { inst, origin } = inst;
            let mut label = |temperature| {
                let label = fresh.next().expect("the range has no end");
                temperatures[label] = temperature;
                label
            };
            let mut detour = |cond, slow: Vec<Op>| {
                let (stub, back) = (label(Temperature::Cold), label(temperature));
                stubs.extend(At::all([vec![Op::Label(stub)], slow, vec![Op::Jump(back)]].concat(), origin));
                vec![Op::JumpIf(cond, stub), Op::Label(back)]
            };
            let ops = match inst.0.op {
                Op::Check { rn, offset, limit, free, hot: true } => {
                    [vec![Op::cmp(rn, Operand::Reg(LIMIT))], detour(Cond::Hi, check_exactly(rn, offset, limit, free))]
                        .concat()
                }
                Op::Check { rn, offset, limit, free, .. } => check_exactly(rn, offset, limit, free),
                Op::Fuel(FuelOp::Charge) if let Some(shim) = self.refill => {
                    detour(Cond::Mi, vec![Op::Call(Callee::Direct(shim), Box::default())])
                }
                Op::Select { cond, rd, then, otherwise } => choose(cond, rd, then, otherwise, label(temperature)),
                op => vec![op],
            };
            for op in ops {
                let leaves = matches!(op, Op::Jump(_) | Op::JumpTo(_) | Op::TailCall(_) | Op::Trap(None, _))
                    || matches!(op, Op::Pop(regs) if regs.contains(PC));
                self.push(&mut insts, At::new(op, origin));
                if leaves {
                    insts.append(&mut stubs);
                }
            }
        }
        insts.append(&mut stubs);
        insts
    }

    fn push(&self, insts: &mut Vec<At<Inst>>, inst: At<Inst>) {
        if let Op::JumpIf(cond @ (Cond::Eq | Cond::Ne), to) = inst.op
            && let Some(last) = insts.last_mut().filter(|_| self.has_branch_on_zero)
            && let Op::Test { op: Test::Cmp, rn, src: Operand::Imm(0) } = last.op
        {
            last.op = Op::JumpIfZero { zero: cond == Cond::Eq, rn, to };
        } else {
            insts.push(inst);
        }
    }
}
