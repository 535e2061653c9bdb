//! The routines of [`Suspension`]. Each copies from the highest word down, so that it cannot step over a stack's guard.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Suspension, Type};
use planish_mach::{Reg, RegSet};

use crate::frame::{field, save};
use crate::immediate;
use crate::inst::{Address, Alu, Direction, Extend, Inst, Operand, Size, Test, Width};
use crate::regs::{LR, SP, ZR, x};

const LENGTH: Reg = x(0);
const ROOM: Reg = x(1);
const FRAMES: Reg = x(2);

fn link(direction: Direction) -> Vec<Inst> {
    save(direction, RegSet::of(LR), 16)
}

fn subtract(reg: Reg, src: Operand) -> Inst {
    Inst::alu(Alu::Sub, Size::X, reg, reg, src)
}

fn jump_if_length(is_zero: bool, to: Block) -> Inst {
    Inst::JumpIf(Test::Zero { size: Size::X, rn: LENGTH, is_zero }, to)
}

/// Leaves 0 in [`LENGTH`].
fn copy(to: Reg, from: Reg) -> [Inst; 5] {
    let word = |direction, base| {
        let address = Address::Indexed { base, index: LENGTH, extend: Extend::Uxtx, scaled: false };
        Inst::transfer(direction, Width::Int(Size::X), x(3), address)
    };
    let (again, step) = (Block::new(0), subtract(LENGTH, Operand::Imm(8)));
    [Inst::Label(again), step, word(Direction::Load, from), word(Direction::Store, to), jump_if_length(false, again)]
}

pub fn capture() -> Vec<Inst> {
    let ([unwind, length, room], mut insts) = (Suspension::fields(Type::I64), link(Direction::Store));
    insts.extend(immediate::add(FRAMES, SP, 0).into_iter().chain(field(Direction::Load, LENGTH, unwind)));
    insts.push(subtract(LENGTH, Operand::reg(FRAMES)));
    insts.extend(field(Direction::Store, LENGTH, length).into_iter().chain(field(Direction::Load, ROOM, room)));
    insts.extend(copy(ROOM, FRAMES).into_iter().chain(immediate::moves(x(0), 1)));
    [insts, link(Direction::Load), vec![Inst::Ret]].concat()
}

pub fn restore() -> Vec<Inst> {
    let ([unwind, length, room], done) = (Suspension::fields(Type::I64), Block::new(1));
    let mut insts = link(Direction::Store);
    insts.extend(field(Direction::Load, LENGTH, length).into_iter().chain([jump_if_length(true, done)]));
    insts.extend(field(Direction::Store, ZR, length).into_iter().chain(field(Direction::Load, FRAMES, unwind)));
    insts.push(subtract(FRAMES, Operand::reg(LENGTH)));
    insts.extend(immediate::add(SP, FRAMES, 0).into_iter().chain(field(Direction::Load, ROOM, room)));
    insts.extend(copy(FRAMES, ROOM).into_iter().chain([Inst::Label(done)]));
    [insts, link(Direction::Load), vec![Inst::Ret]].concat()
}
