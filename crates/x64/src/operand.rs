//! The parts of instructions: sizes, conditions and addresses.

use planish_ir::{Block, Landmark, Symbol, Trap, Type};
use planish_mach::convention::Area;
use planish_mach::{Class, Reg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Size {
    Byte = 1,
    Word = 2,
    Dword = 4,
    Qword = 8,
}

impl Size {
    pub const ALL: [Size; 4] = [Size::Byte, Size::Word, Size::Dword, Size::Qword];

    pub fn of(ty: Type) -> Size {
        if ty.bits() == 64 { Size::Qword } else { Size::Dword }
    }

    pub fn from_bytes(bytes: u8) -> Option<Size> {
        Size::ALL.into_iter().find(|&size| size as u8 == bytes)
    }

    pub fn bits(self) -> u32 {
        8 * self as u32
    }

    /// The low bits of `value` that this size has, as a signed number.
    pub fn signed(self, value: u64) -> i64 {
        (value as i64) << (64 - self.bits()) >> (64 - self.bits())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Single,
    Double,
}

impl Precision {
    /// That of the float as wide as `ty`.
    pub fn of(ty: Type) -> Precision {
        if ty.bits() == 64 { Precision::Double } else { Precision::Single }
    }

    pub fn class(self) -> Class {
        if self == Precision::Double { Class::Double } else { Class::Single }
    }

    pub fn size(self) -> Size {
        if self == Precision::Double { Size::Qword } else { Size::Dword }
    }

    pub fn other(self) -> Precision {
        if self == Precision::Double { Precision::Single } else { Precision::Double }
    }
}

/// In the order of their encodings, in which each stands beside its inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    O,
    No,
    B,
    Ae,
    E,
    Ne,
    Be,
    A,
    S,
    Ns,
    P,
    Np,
    L,
    Ge,
    Le,
    G,
}

impl Cond {
    pub const ALL: [Cond; 16] = {
        use Cond::*;
        [O, No, B, Ae, E, Ne, Be, A, S, Ns, P, Np, L, Ge, Le, G]
    };

    pub fn inverse(self) -> Cond {
        Cond::ALL[self as usize ^ 1]
    }
}

/// What lies at a fixed distance from the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Symbol(Symbol),
    /// A trap's stub.
    Trap(Trap),
    Block(Block),
    Landmark(Landmark),
    /// Eight bytes that follow the function.
    Literal(u64),
    /// The function's constant vector with this number, until it has its place in the program's pool.
    Vector(u32),
    /// The table of the function's [`crate::inst::Inst::JumpTable`] with this number.
    Table(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    None,
    Reg(Reg),
    Stack(Area),
    /// It allows no index.
    Rip(Target),
}

/// `base + (index << shift) + offset`, in 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mem {
    pub base: Base,
    pub index: Option<(Reg, u8)>,
    pub offset: i32,
}

impl Mem {
    pub fn at(base: Reg, offset: i32) -> Mem {
        Mem { base: Base::Reg(base), index: None, offset }
    }

    pub fn indexed(base: Reg, index: Reg, shift: u8) -> Mem {
        Mem { base: Base::Reg(base), index: Some((index, shift)), offset: 0 }
    }

    /// `index << shift`. With no base, an address takes 32 bits of offset.
    pub fn scaled(index: Reg, shift: u8) -> Mem {
        match shift {
            0 => Mem::at(index, 0),
            1 => Mem::indexed(index, index, 0),
            _ => Mem { base: Base::None, index: Some((index, shift)), offset: 0 },
        }
    }

    pub fn stack(area: Area, offset: u32) -> Mem {
        Mem { base: Base::Stack(area), index: None, offset: offset as i32 }
    }

    pub fn rip(target: Target) -> Mem {
        Mem { base: Base::Rip(target), index: None, offset: 0 }
    }

    pub fn is_from(self, landmark: Landmark) -> bool {
        self.base == Base::Rip(Target::Landmark(landmark))
    }

    pub fn mentions(self, reg: Reg) -> bool {
        self.base == Base::Reg(reg) || self.index.is_some_and(|(index, _)| index == reg)
    }
}

/// The encoder refuses a kind of operand that its instruction does not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(Reg),
    Mem(Mem),
    /// Its sign is extended to the instruction's size.
    Imm(i32),
}

impl Operand {
    pub fn as_reg(self) -> Option<Reg> {
        if let Operand::Reg(reg) = self { Some(reg) } else { None }
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Operand::Mem(_))
    }

    pub fn mentions(self, reg: Reg) -> bool {
        match self {
            Operand::Reg(own) => own == reg,
            Operand::Mem(mem) => mem.mentions(reg),
            Operand::Imm(_) => false,
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Operand {
        Operand::Reg(reg)
    }
}

impl From<Mem> for Operand {
    fn from(mem: Mem) -> Operand {
        Operand::Mem(mem)
    }
}
