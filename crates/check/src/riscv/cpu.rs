//! One instruction's view of the machine; loads, stores, branches and jumps.

use super::{
    AUIPC, BRANCH, Instruction, JAL, JALR, LOAD, LOAD_FP, LUI, OP, OP_FP, OP_IMM, RA, STORE, STORE_FP, ZERO, allow,
};
use crate::fault::ensure;
use crate::isa::{Comparison, Flags, Flow, Machine, Pc, Target, Test};
use crate::{Fault, Floats, Image, Operation, Range, Reference};

/// The host's code and its interrupt handlers rely on these at all times.
const GP: u32 = 3;
const TP: u32 = 4;

pub struct Cpu<'a, M: Machine<Word = u32>> {
    pub machine: &'a mut M,
    pub image: &'a Image<'a>,
    pub offset: u32,
    /// The end of the instruction, or of the run of them that is taken as one step.
    pub next: u32,
    pub flow: Option<Flow<M::Value>>,
}

pub type Done = Result<(), Fault>;

impl<'a, M: Machine<Word = u32>> Cpu<'a, M> {
    pub fn new(machine: &'a mut M, image: &'a Image<'a>, offset: u32, size: u32) -> Self {
        Cpu { machine, image, offset, next: offset + size, flow: None }
    }

    #[inline]
    pub fn execute(mut self, it: Instruction, reference: Option<Reference>) -> Result<Flow<M::Value>, Fault> {
        match (reference, it.opcode) {
            (Some(reference), _) => self.relocated(it, reference),
            (_, OP_IMM) => self.with_immediate(it),
            (_, OP) => self.with_registers(it),
            (_, LUI) => {
                let value = self.constant(it.imm);
                self.result(it.rd, value)
            }
            (_, AUIPC) => self.relative(it),
            (_, LOAD) => self.load(it),
            (_, STORE) => self.store(it),
            (_, LOAD_FP | STORE_FP | OP_FP) if self.image.floats == Floats::Absent => Err(Fault::Instruction),
            (_, LOAD_FP | STORE_FP) => self.float_access(it),
            (_, OP_FP) => self.float(it),
            (_, BRANCH) => self.branch(it),
            (_, JAL) => self.jump(it.rd, self.offset.wrapping_add(it.imm)),
            // The machine clears the target's lowest bit. No address that the check accepts has that set.
            (_, JALR) if (it.funct3, it.imm) == (0, 0) => {
                let address = self.operand(it.rs1);
                self.go(it.rd, Target::Computed(address))
            }
            _ => Err(Fault::Instruction),
        }?;
        Ok(self.flow.unwrap_or(Flow::To(Target::Next(Pc::at(self.next)))))
    }

    pub fn operand(&mut self, register: u32) -> M::Value {
        if register == ZERO { self.constant(0) } else { self.machine.get(register) }
    }

    /// This is the only way to write a general register that an encoding names.
    pub fn result(&mut self, register: u32, value: M::Value) -> Done {
        allow(register != ZERO)?;
        ensure(register != GP && register != TP, Fault::Register(register as u8))?;
        self.machine.set(register, value)
    }

    pub fn constant(&mut self, bits: u32) -> M::Value {
        self.machine.constant(bits)
    }

    pub fn unknown(&mut self) -> M::Value {
        self.machine.any(Range::ANY)
    }

    /// 0 or 1.
    pub fn flag(&mut self) -> M::Value {
        self.machine.any(Range::masked(1))
    }

    pub fn plus(&mut self, value: M::Value, amount: u32) -> M::Value {
        let amount = self.constant(amount);
        self.machine.sum(value, amount, 1)
    }

    pub fn with(&mut self, operation: Operation, value: M::Value, bits: u32) -> M::Value {
        let operand = self.constant(bits);
        self.machine.apply(operation, value, operand)
    }

    pub fn address(&mut self, it: Instruction) -> M::Value {
        let base = self.operand(it.rs1);
        self.plus(base, it.imm)
    }

    fn load(&mut self, it: Instruction) -> Done {
        allow(matches!(it.funct3, 0 | 1 | 2 | 4 | 5))?;
        let (address, bytes) = (self.address(it), 1 << (it.funct3 & 3));
        let mut value = self.machine.load(address, bytes)?;
        if it.funct3 < 2 {
            value = self.signed_field(value, 0, 8 * bytes);
        }
        self.result(it.rd, value)
    }

    fn store(&mut self, it: Instruction) -> Done {
        allow(it.funct3 <= 2)?;
        let (address, value) = (self.address(it), self.operand(it.rs2));
        self.machine.store(address, 1 << it.funct3, value)
    }

    /// The machine has no flags. A branch sets the check's, and tests them at once.
    fn branch(&mut self, it: Instruction) -> Done {
        let (a, b) = (self.operand(it.rs1), self.operand(it.rs2));
        let test = match it.funct3 >> 1 {
            0 => Test::Flags(Comparison::Equal),
            2 if it.rs2 == ZERO => Test::IsNegative(a),
            2 => Test::Flags(Comparison::Less),
            3 => Test::Flags(Comparison::Below),
            _ => return Err(Fault::Instruction),
        };
        self.machine.set_flags(Flags::Compared(a, b));
        let (then, otherwise) = (Target::Jump(self.offset.wrapping_add(it.imm)), Pc::at(self.next));
        self.flow = Some(Flow::Branch { test, wanted: it.funct3 & 1 == 0, then, otherwise });
        Ok(())
    }

    /// Jumps to an offset in the code.
    pub fn jump(&mut self, link: u32, offset: u32) -> Done {
        match link {
            ZERO | RA if self.word_access(link, offset)? => Ok(()),
            ZERO => self.go(link, Target::Jump(offset)),
            _ if self.millicode(link, offset)? => Ok(()),
            _ => self.go(link, Target::Call(offset)),
        }
    }

    pub fn go(&mut self, link: u32, target: Target<M::Value>) -> Done {
        self.flow = Some(Flow::To(target));
        if link == ZERO {
            return Ok(());
        }
        let address = self.machine.code_address(self.next);
        self.result(link, address)
    }
}
