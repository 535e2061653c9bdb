//! Where arguments and results lie, under the psABI's `ilp32` and `ilp32f` and under the private convention.
//!
//! The private convention has a0 to a7 and fa0 to fa7 for arguments and for results, and never splits a pair.

use planish_ir::{Convention, Signature, Type};
use planish_mach::convention::{self, CallLayout, Location};
use planish_mach::{Class, Reg, RegSet};

use crate::regs::{A0, CLOBBERED, FLOAT, RA, SCRATCH, T2, f, x};
use crate::{Cpu, FloatAbi};

/// How many registers of each bank take arguments.
pub const ARGUMENT_REGISTERS: u8 = 8;

pub struct Abi(pub Cpu);

impl convention::Abi for Abi {
    const CALL_TARGET: Reg = T2;
    const TAIL_CALL_TARGET: Reg = T2;
    const RETURN_ADDRESS: Option<Reg> = Some(RA);
    const TRAP_CODE: Reg = A0;

    fn layout(&self, signature: &Signature) -> CallLayout {
        let (is_c, mut stack_bytes, mut carriers) = (signature.convention == Convention::C, 0, RegSet::EMPTY);
        let [params, results] = [&signature.params, &signature.results].map(|types| {
            let mut free = Free { words: 0, floats: 0, stack: stack_bytes };
            let place = |&ty: &Type| if is_c { free.c(ty, self.0) } else { free.private(ty, self.0) };
            let locations = types.iter().map(place).collect();
            carriers |= (0..free.words).map(word).collect();
            stack_bytes = free.stack;
            locations
        });
        let clobbers = match signature.convention {
            Convention::Preserving => carriers | SCRATCH | RegSet::of(RA) | (CLOBBERED & FLOAT),
            Convention::Private | Convention::C => CLOBBERED,
        };
        CallLayout { params, results, stack_bytes, clobbers }
    }
}

fn word(index: u8) -> Reg {
    x(10 + index)
}

/// How many registers of each bank, and how many bytes of stack, are taken.
struct Free {
    words: u8,
    floats: u8,
    stack: u32,
}

impl Free {
    fn private(&mut self, ty: Type, cpu: Cpu) -> Location {
        let found = if cpu.class_of(ty) == Class::Int { self.words(ty) } else { self.float() };
        found.unwrap_or_else(|| self.stack(ty, 4))
    }

    /// A float that finds no register of its own bank is passed as an integer.
    fn c(&mut self, ty: Type, cpu: Cpu) -> Location {
        let float = if ty == Type::F32 && cpu.float_abi == FloatAbi::Hard { self.float() } else { None };
        float.or_else(|| self.words(ty)).unwrap_or_else(|| match self.words(Type::I32) {
            Some(Location::Reg(low)) => {
                self.stack += 4;
                Location::Split(low, self.stack - 4)
            }
            _ => self.stack(ty, ty.bytes()),
        })
    }

    fn words(&mut self, ty: Type) -> Option<Location> {
        let (first, count) = (self.words, (ty.bytes() / 4) as u8);
        (first + count <= ARGUMENT_REGISTERS).then(|| {
            self.words += count;
            if count == 2 { Location::Pair(word(first), word(first + 1)) } else { Location::Reg(word(first)) }
        })
    }

    fn float(&mut self) -> Option<Location> {
        (self.floats < ARGUMENT_REGISTERS).then(|| {
            self.floats += 1;
            Location::Reg(f(9 + self.floats))
        })
    }

    fn stack(&mut self, ty: Type, align: u32) -> Location {
        let offset = self.stack.next_multiple_of(align);
        self.stack = offset + ty.bytes();
        Location::Stack(offset)
    }
}
