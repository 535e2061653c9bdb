//! Sequences that run as one step, because the check could not follow their parts.
//!
//! A sequence that differs in any way runs as single instructions, and so does one that is entered in the middle.

use super::cpu::{Cpu, Done, MINUS_ONE};
use super::decode::Place::{Memory, Register};
use super::decode::{Address, Instruction, Operand, Place, decode};
use super::form::Op;
use super::{R11, RAX, RDX, RSP};
use crate::isa::{Flow, Machine, Pc, Target};
use crate::{Fault, Image, Operation, Section};

const PAGE_BYTES: u64 = 4096;

/// `sub rsp, 4096; test [rsp], eax; cmp rsp, r11; jne` back to the `sub`.
const PROBE_LOOP: [u8; 15] = [0x48, 0x81, 0xec, 0, 0x10, 0, 0, 0x85, 0x04, 0x24, 0x4c, 0x39, 0xdc, 0x75, 0xf1];

impl Instruction {
    /// The first two operands, if it does `op` on 64 bits.
    fn whole(&self, op: Op) -> Option<(Place, Place)> {
        (self.op == op && self.operands[0].bytes == 8).then_some((self.operands[0].place, self.operands[1].place))
    }
}

/// `lea start, [table]; movsxd entry, [start + 4 * index]; add start, entry; jmp start`. The sum may go to `entry`.
struct JumpTable {
    table: u32,
    start: u32,
    index: u32,
    entry: u32,
    target: u32,
}

fn jump_table(image: &Image, first: &Instruction) -> Option<JumpTable> {
    let (Register(start), Memory(Address::Code(table))) = first.whole(Op::Lea)? else { return None };
    let load = decode(image, first.end).ok().filter(|load| load.operands[1].bytes == 4)?;
    let (Register(entry), Memory(Address::Sum { base, index: Some((index, 4)), displacement: 0 })) =
        load.whole(Op::MoveSigned)?
    else {
        return None;
    };
    let add = decode(image, load.end).ok()?;
    let (Register(target), Register(other)) = add.whole(Op::Add)? else { return None };
    let is_exact = base == Some(start)
        && ![index, entry, RSP].contains(&start)
        && entry != RSP
// A tail call may use the same instructions, but without `notrack`.
&& image.number(add.end, 1) == Some(0x3e)
        && [(start, entry), (entry, start)].contains(&(target, other))
        && decode(image, add.end).ok()?.whole(Op::Jump)?.0 == Register(target);
    is_exact.then_some(JumpTable { table: table.try_into().ok()?, start, index, entry, target })
}

/// `lea r11, [rsp - pages]` and the loop. Gives the change in rsp, and the loop's end.
fn probe(image: &Image, first: &Instruction) -> Option<(u64, u32)> {
    let (Register(R11), Memory(Address::Sum { base: Some(RSP), index: None, displacement })) = first.whole(Op::Lea)?
    else {
        return None;
    };
    let end = first.end.checked_add(PROBE_LOOP.len() as u32)?;
    let is_exact = (displacement as i64) < 0
        && displacement.is_multiple_of(PAGE_BYTES)
        && (first.end..end).zip(PROBE_LOOP).all(|(at, byte)| image.number(at, 1) == Some(byte.into()));
    is_exact.then_some((displacement, end))
}

/// `xor edx, edx; div`, by a register other than rdx. Gives the divisor, and the division's end.
fn division(image: &Image, first: &Instruction) -> Option<(Operand, u32)> {
    if first.op != Op::Xor || first.operands[..2] != [Operand::register(RDX, 4); 2] {
        return None;
    }
    let Instruction { op, operands: [divisor, ..], end } = decode(image, first.end).ok()?;
    (op == Op::Divide && matches!(divisor.place, Register(register) if register != RDX)).then_some((divisor, end))
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    /// Executes the sequence that starts with this instruction, if one does.
    pub fn idiom(&mut self, first: &Instruction) -> Result<Option<Flow<M::Value>>, Fault> {
        let flow = if let Some(table) = jump_table(self.image, first) {
            self.jump_by(table)?
        } else if let Some((amount, end)) = probe(self.image, first) {
            self.move_stack(amount)?;
            self.machine.forget(R11)?;
            Flow::To(Target::Next(Pc::at(end)))
        } else if let Some((divisor, end)) = division(self.image, first) {
            self.divide(divisor)?;
            Flow::To(Target::Next(Pc::at(end)))
        } else {
            return Ok(None);
        };
        self.forget_flags();
        Ok(Some(flow))
    }

    fn jump_by(
        &mut self,
        JumpTable { table, start, index, entry, target }: JumpTable,
    ) -> Result<Flow<M::Value>, Fault> {
        let index = self.machine.get(index);
        self.machine.forget(entry)?;
        if target == start {
            self.machine.forget(start)?;
        } else {
            let address = self.machine.address(Section::Code, table.into())?;
            self.machine.set(start, address)?;
        }
        Ok(Flow::Table { index, table, bytes: 4 })
    }

    fn divide(&mut self, divisor: Operand) -> Done {
        let (a, b) = (self.unsigned(Operand::register(RAX, divisor.bytes))?, self.unsigned(divisor)?);
        let quotient = self.machine.apply(Operation::Divide, a, b);
        let product = self.machine.apply(Operation::Multiply, quotient, b);
        let subtract = if divisor.bytes == 4 { M::low_sum } else { M::sum };
        let remainder = subtract(self.machine, a, product, MINUS_ONE);
        self.machine.set(RAX, quotient)?;
        self.machine.set(RDX, remainder)
    }
}
