//! The routines of [`Suspension`]. Each copies from the highest word down, so that it cannot step over a stack's guard.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Suspension, Type};
use planish_mach::Reg;

use crate::inst::{Alu, Cond, Inst, Mem, Operand, Size};
use crate::regs::{CONTEXT, RAX, RCX, RDX, RSP};

const LENGTH: Reg = RAX;
const ROOM: Reg = RDX;

fn store(to: Mem, src: Operand) -> Inst {
    Inst::Store { size: Size::Qword, to, src }
}

fn subtract(reg: Reg, src: Operand) -> Inst {
    Inst::in_place(Alu::Sub, Size::Qword, reg, src)
}

fn fields() -> [Mem; 3] {
    Suspension::fields(Type::I64).map(|offset| Mem::at(CONTEXT, offset))
}

/// Leaves 0 in [`LENGTH`].
fn copy(to: Reg, from: Reg) -> [Inst; 5] {
    let again = Block::new(0);
    [
        Inst::Label(again),
        subtract(LENGTH, Operand::Imm(8)),
        Inst::move_whole(RCX, Mem::indexed(from, LENGTH, 0)),
        store(Mem::indexed(to, LENGTH, 0), RCX.into()),
        Inst::Jump(Some(Cond::Ne), again),
    ]
}

pub fn capture() -> Vec<Inst> {
    let [unwind, length, room] = fields();
    let mut insts = vec![Inst::move_whole(LENGTH, unwind), subtract(LENGTH, RSP.into()), store(length, LENGTH.into())];
    insts.extend([Inst::move_whole(ROOM, room)].into_iter().chain(copy(ROOM, RSP)));
    [insts, vec![Inst::Constant { dst: RAX, bits: 1 }, Inst::Ret]].concat()
}

pub fn restore() -> Vec<Inst> {
    let ([unwind, length, room], done) = (fields(), Block::new(1));
    let mut insts = vec![Inst::move_whole(LENGTH, length), Inst::test(Size::Qword, LENGTH)];
    insts.extend([Inst::Jump(Some(Cond::E), done), store(length, Operand::Imm(0)), Inst::move_whole(RCX, unwind)]);
    insts.extend([subtract(RCX, LENGTH.into()), Inst::move_whole(RSP, RCX), Inst::move_whole(ROOM, room)]);
    [insts, copy(RSP, ROOM).into(), vec![Inst::Label(done), Inst::Ret]].concat()
}
