//! The routines of [`Suspension`]. Each copies from the highest word down, so that it cannot step over a stack's guard.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Suspension, Type};
use planish_mach::{Reg, RegSet};

use crate::frame::{self, STACK_ALIGNMENT};
use crate::inst::{Inst, is_set};
use crate::op::{Alu, Op, Width};
use crate::regs::{A0, CONTEXT, RA, SP, ZERO, x};

const LENGTH: Reg = A0;
const ROOM: Reg = x(11);
const ADDRESS: Reg = x(12);
const WORD: Reg = x(13);

fn load(rd: Reg, base: Reg, offset: i32) -> Inst {
    Op::Load { width: Width::Word, rd, base, offset }.into()
}

fn store(rs: Reg, base: Reg, offset: i32) -> Inst {
    Op::Store { width: Width::Word, rs, base, offset }.into()
}

/// Leaves 0 in [`LENGTH`].
fn copy(to: Reg, from: Reg) -> Vec<Inst> {
    let (again, locate) = (Block::new(0), |base| Op::reg(Alu::Add, ADDRESS, base, LENGTH).into());
    vec![
        Inst::Label(again),
        Op::imm(Alu::Add, LENGTH, LENGTH, -4).into(),
        locate(from),
        load(WORD, ADDRESS, 0),
        locate(to),
        store(WORD, ADDRESS, 0),
        Inst::JumpIf(is_set(LENGTH), again),
    ]
}

fn framed(insts: Vec<Inst>) -> Vec<Inst> {
    let (regs, bytes) = (RegSet::of(RA), STACK_ALIGNMENT);
    frame::save(regs, bytes).chain(insts).chain(frame::restore(regs, bytes)).chain([Inst::Ret(RA)]).collect()
}

pub fn capture() -> Vec<Inst> {
    let [unwind, length, room] = Suspension::fields(Type::I32);
    let measure = vec![load(LENGTH, CONTEXT, unwind), Op::reg(Alu::Sub, LENGTH, LENGTH, SP).into()];
    let note = vec![store(LENGTH, CONTEXT, length), load(ROOM, CONTEXT, room)];
    framed([measure, note, copy(ROOM, SP), vec![Op::li(A0, 1).into()]].concat())
}

pub fn restore() -> Vec<Inst> {
    let ([unwind, length, room], done) = (Suspension::fields(Type::I32), Block::new(1));
    let start = vec![
        load(LENGTH, CONTEXT, length),
        Inst::JumpIf(is_set(LENGTH).inverse(), done),
        store(ZERO, CONTEXT, length),
        load(ADDRESS, CONTEXT, unwind),
        Op::reg(Alu::Sub, SP, ADDRESS, LENGTH).into(),
        load(ROOM, CONTEXT, room),
    ];
    framed([start, copy(SP, ROOM), vec![Inst::Label(done)]].concat())
}
