//! The routines of [`Suspension`]. Each copies from the highest word down, and uses only what Armv6-M has.

use cranelift_entity::EntityRef;
use planish_ir::{Block, Suspension, Type};
use planish_mach::{Reg, RegSet};

use crate::inst::{Address, Alu, Cond, Flags, Inst, Op, Operand, Width};
use crate::regs::{CONTEXT, LR, PC, SP, r};

const LENGTH: Reg = r(0);
const ROOM: Reg = r(1);
const FRAMES: Reg = r(2);

/// Points at the lowest field, until a copy needs the register.
const FIELDS: Reg = r(3);

/// The code that sets [`FIELDS`], and then the addresses of the fields.
fn fields() -> ([Op; 2], [Address; 3]) {
    let offsets @ [.., lowest] = Suspension::fields(Type::I32);
    let point = [Op::mov(FIELDS, CONTEXT), subtract(FIELDS, Operand::Imm(lowest.unsigned_abs()))];
    (point, offsets.map(|offset| Address::Offset(FIELDS, offset - lowest)))
}

fn load(rt: Reg, address: Address) -> Op {
    Op::Load { width: Width::Word, rt, address }
}

fn store(rt: Reg, address: Address) -> Op {
    Op::Store { width: Width::Word, rt, address }
}

fn subtract(reg: Reg, src: Operand) -> Op {
    Op::Alu { op: Alu::Sub, flags: Flags::Set, rd: reg, rn: reg, src }
}

fn constant(rd: Reg, bits: u32) -> Op {
    Op::Mov { flags: Flags::Set, rd, src: Operand::Imm(bits) }
}

/// Leaves 0 in [`LENGTH`].
fn copy(to: Reg, from: Reg) -> [Op; 5] {
    let (again, width) = (Block::new(0), Width::Word);
    [
        Op::Label(again),
        subtract(LENGTH, Operand::Imm(4)),
        Op::Load { width, rt: r(3), address: Address::Indexed(from, LENGTH, 0) },
        Op::Store { width, rt: r(3), address: Address::Indexed(to, LENGTH, 0) },
        Op::JumpIf(Cond::Ne, again),
    ]
}

pub fn capture() -> Vec<Inst> {
    let (point, [unwind, length, room]) = fields();
    let mut ops = vec![Op::Push(RegSet::of(LR)), Op::mov(FRAMES, SP)];
    ops.extend(point);
    ops.extend([load(LENGTH, unwind), subtract(LENGTH, Operand::Reg(FRAMES)), store(LENGTH, length), load(ROOM, room)]);
    ops.extend(copy(ROOM, FRAMES));
    ops.extend([constant(r(0), 1), Op::Pop(RegSet::of(PC))]);
    ops.into_iter().map(Inst::from).collect()
}

pub fn restore() -> Vec<Inst> {
    let ((point, [unwind, length, room]), done) = (fields(), Block::new(1));
    let mut ops = vec![Op::Push(RegSet::of(LR))];
    ops.extend(point);
    ops.extend([load(LENGTH, length), Op::cmp(LENGTH, Operand::Imm(0))]);
    ops.extend([Op::JumpIf(Cond::Eq, done), constant(ROOM, 0), store(ROOM, length), load(FRAMES, unwind)]);
    ops.extend([subtract(FRAMES, Operand::Reg(LENGTH)), Op::mov(SP, FRAMES), load(ROOM, room)]);
    ops.extend(copy(FRAMES, ROOM));
    ops.extend([Op::Label(done), Op::Pop(RegSet::of(PC))]);
    ops.into_iter().map(Inst::from).collect()
}
