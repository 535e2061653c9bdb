//! Executes one instruction: those that direct control or use the stack here, and the rest by way of `arithmetic`.

use super::cpu::{Cpu, Done};
use super::decode::{Address, Instruction, Operand, Place};
use super::form::Op;
use super::{RAX, RBX, RCX, RDX, RSP};
use crate::isa::{Comparison, Flow, Machine, Pc, Target, Test};
use crate::{Fault, Operation};

// The modes of a `cmov`'s second step.
const MOVES: u32 = 1;
const KEEPS: u32 = 2;

fn branch<V>(condition: u8, then: Target<V>, otherwise: Pc) -> Flow<V> {
    use Comparison::*;
    // An odd condition is the opposite of the even one before it.
    let comparisons = [Other, Below, Equal, BelowOrEqual, Negative, Other, Less, LessOrEqual];
    let test = Test::Flags(comparisons[usize::from(condition >> 1 & 7)]);
    Flow::Branch { test, wanted: condition & 1 == 0, then, otherwise }
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    pub fn execute(&mut self, instruction: &Instruction, pc: Pc) -> Result<Flow<M::Value>, Fault> {
        let &Instruction { op, operands, end } = instruction;
        let target = match op {
            Op::Jump => self.target(operands[0])?,
            Op::JumpIf(condition) => return Ok(branch(condition, self.target(operands[0])?, Pc::at(end))),
            Op::MoveIf(condition) if pc.mode == 0 => {
                return Ok(branch(condition, Target::Next(Pc { mode: MOVES, ..pc }), Pc { mode: KEEPS, ..pc }));
            }
            Op::MoveIf(_) => self.move_if(pc.mode == MOVES, operands).map(|()| Target::Next(Pc::at(end)))?,
            Op::Call => {
                let (target, link) = (self.target(operands[0])?, self.machine.code_address(end));
                self.push(link)?;
                if let Target::Jump(offset) = target { Target::Call(offset) } else { target }
            }
            Op::Return => Target::Computed(self.pop()?),
            _ => self.straight(op, operands).map(|()| Target::Next(Pc::at(end)))?,
        };
        Ok(Flow::To(target))
    }

    fn straight(&mut self, op: Op, operands: [Operand; 4]) -> Done {
        let [first, second, ..] = operands;
        match op {
            Op::Nop => {}
            // An address that uses rsp is that before a push, but that after a pop.
            Op::Push => self.read(first).and_then(|value| self.push(value))?,
            // One that faults in guard pages would not have raised rsp. The context's register points to none.
            Op::Pop
                if !matches!(
                    first.place,
                    Place::Register(_) | Place::Memory(Address::Sum { base: Some(15 | RSP), index: None, .. })
                ) =>
            {
                return Err(Fault::Instruction);
            }
            Op::Pop => self.pop().and_then(|value| self.write(first, value))?,
            Op::Compare => {
                let (a, b) = (self.read(first)?, self.read(second)?);
                self.compare(a, b, first.bytes);
            }
            Op::Test if first == second => {
                let (value, zero) = (self.read(first)?, self.constant(0));
                self.compare(value, zero, first.bytes);
            }
            Op::Test => self.bitwise(Operation::And, first, second).map(|it| self.flag_result(it, first.bytes))?,
            Op::MultiplyWide { keeps_flags } => {
                self.multiply_wide(operands)?;
                if !keeps_flags {
                    self.forget_flags();
                }
            }
            Op::Divide | Op::SignedWide => {
                self.touch(first, false)?;
                self.forget_flags();
                self.clobber_all(&[RAX, RDX], first.bytes)?;
            }
            Op::Opaque(mask) => {
                operands[1..].iter().try_for_each(|&source| self.touch(source, false))?;
                self.clobber(first, mask)?;
            }
            Op::OpaqueTest => {
                operands.iter().try_for_each(|&source| self.touch(source, false))?;
                self.forget_flags();
            }
            Op::Cpuid => self.clobber_all(&[RAX, RCX, RDX, RBX], 4)?,
            Op::Xgetbv => self.clobber_all(&[RAX, RDX], 4)?,
            _ => self.compute(op, operands)?,
        }
        Ok(())
    }

    fn clobber_all(&mut self, registers: &[u32], bytes: u32) -> Done {
        registers.iter().try_for_each(|&register| self.clobber(Operand::register(register, bytes), u64::MAX))
    }

    /// Whatever the condition, the source is loaded, and a destination of 32 bits is extended with zeros.
    fn move_if(&mut self, moves: bool, [to, from, ..]: [Operand; 4]) -> Done {
        if !moves && matches!(from.place, Place::Memory(_)) {
            self.read(from)?;
        }
        let value = self.unsigned(if moves { from } else { to })?;
        self.write(to, value)
    }

    fn target(&mut self, operand: Operand) -> Result<Target<M::Value>, Fault> {
        Ok(match operand.place {
            Place::Label(offset) => Target::Jump(offset),
            Place::Import(import) => Target::Import(import),
            _ => Target::Computed(self.read(operand)?),
        })
    }

    /// Returns the new stack pointer.
    pub fn move_stack(&mut self, amount: u64) -> Result<M::Value, Fault> {
        let old = self.machine.get(RSP);
        let new = self.offset(old, amount, 8);
        self.machine.set(RSP, new).map(|()| new)
    }

    fn push(&mut self, value: M::Value) -> Done {
        let top = self.move_stack(8u64.wrapping_neg())?;
        self.machine.store(top, 8, value)
    }

    fn pop(&mut self) -> Result<M::Value, Fault> {
        let top = self.machine.get(RSP);
        let value = self.machine.load(top, 8)?;
        self.move_stack(8).map(|_| value)
    }
}
