//! Registers, and their roles as operands.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

/// A register of the machine, or a virtual one that the allocator has yet to place.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);

impl Reg {
    /// A target numbers its registers below this.
    pub const PHYSICAL: usize = 64;

    #[inline]
    pub const fn physical(number: u8) -> Reg {
        assert!((number as usize) < Reg::PHYSICAL);
        Reg(number as u32)
    }

    pub fn from_index(index: usize) -> Reg {
        Reg(index as u32)
    }

    /// Dense over physical and virtual registers together.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    pub const fn is_virtual(self) -> bool {
        self.index() >= Reg::PHYSICAL
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_virtual() { '%' } else { '$' }, self.0)
    }
}

/// What a virtual register holds. Floats and vectors share one bank of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Int,
    Single,
    Double,
    Vector,
}

/// What an instruction does with a register operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Use,
    /// Written after every use is read.
    Def,
    /// A use whose register is overwritten: the nth `TiedUse` shares its register with the nth `TiedDef`.
    TiedUse,
    TiedDef,
    /// A use that must be in this register. If one operand is fixed, so are all of the instruction's.
    FixedUse(Reg),
    FixedDef(Reg),
}

impl Role {
    pub fn is_def(self) -> bool {
        matches!(self, Role::Def | Role::TiedDef | Role::FixedDef(_))
    }
}

/// A set of physical registers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegSet(pub u64);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);

    pub const fn of(reg: Reg) -> RegSet {
        RegSet(1 << reg.0)
    }

    /// The registers from `first` to `last`, both included.
    pub const fn range(first: Reg, last: Reg) -> RegSet {
        RegSet((u64::MAX >> (63 - last.0)) & (u64::MAX << first.0))
    }

    pub const fn union(self, other: RegSet) -> RegSet {
        RegSet(self.0 | other.0)
    }

    pub const fn contains(self, reg: Reg) -> bool {
        !reg.is_virtual() && self.0 >> reg.0 & 1 != 0
    }

    pub fn insert(&mut self, reg: Reg) {
        self.0 |= 1 << reg.0;
    }

    pub fn remove(&mut self, reg: Reg) {
        self.0 &= !(1 << reg.0);
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn first(self) -> Option<Reg> {
        (self.0 != 0).then(|| Reg(self.0.trailing_zeros()))
    }

    pub fn last(self) -> Option<Reg> {
        self.0.checked_ilog2().map(Reg)
    }

    /// In ascending order.
    pub fn iter(mut self) -> impl Iterator<Item = Reg> {
        std::iter::from_fn(move || {
            let reg = self.first()?;
            self.0 &= self.0 - 1;
            Some(reg)
        })
    }
}

impl fmt::Debug for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

impl FromIterator<Reg> for RegSet {
    fn from_iter<T: IntoIterator<Item = Reg>>(regs: T) -> RegSet {
        regs.into_iter().fold(RegSet::EMPTY, |set, reg| set | RegSet::of(reg))
    }
}

impl BitOr for RegSet {
    type Output = RegSet;
    fn bitor(self, other: RegSet) -> RegSet {
        self.union(other)
    }
}

impl BitOrAssign for RegSet {
    fn bitor_assign(&mut self, other: RegSet) {
        self.0 |= other.0;
    }
}

impl BitAnd for RegSet {
    type Output = RegSet;
    fn bitand(self, other: RegSet) -> RegSet {
        RegSet(self.0 & other.0)
    }
}

impl Sub for RegSet {
    type Output = RegSet;
    fn sub(self, other: RegSet) -> RegSet {
        RegSet(self.0 & !other.0)
    }
}

impl SubAssign for RegSet {
    fn sub_assign(&mut self, other: RegSet) {
        self.0 &= !other.0;
    }
}
