//! What a lifter for an instruction set does, and the machine that it works on.

use crate::{Fault, Image, Operation, Range};

/// What instructions act on. The check implements it with symbols, and the lifters' tests with numbers.
pub trait Machine {
    type Value: Copy;

    fn get(&mut self, register: u32) -> Self::Value;
    fn set(&mut self, register: u32, value: Self::Value) -> Result<(), Fault>;
    /// Gives the register a value of which nothing is known.
    fn forget(&mut self, register: u32) -> Result<(), Fault>;
    fn set_flags(&mut self, flags: Flags<Self::Value>);

    fn constant(&mut self, bits: u32) -> Self::Value;
    fn code_address(&mut self, offset: u32) -> Self::Value;
    /// Some member of the range.
    fn any(&mut self, range: Range) -> Self::Value;
    /// `a + factor * b`
    fn sum(&mut self, a: Self::Value, b: Self::Value, factor: u32) -> Self::Value;
    fn apply(&mut self, operation: Operation, a: Self::Value, b: Self::Value) -> Self::Value;

    /// The word at this offset in the code.
    fn literal(&mut self, offset: u32) -> Result<Self::Value, Fault>;
    /// Loads 1, 2 or 4 bytes, and extends them with zeros.
    fn load(&mut self, address: Self::Value, bytes: u32) -> Result<Self::Value, Fault>;
    fn store(&mut self, address: Self::Value, bytes: u32, value: Self::Value) -> Result<(), Fault>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flags<V> {
    #[default]
    Unknown,
    /// Only [`Comparison::Equal`] and [`Comparison::Negative`] are known: they compare this value with 0.
    Result(V),
    Compared(V, V),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    /// The difference has its top bit set.
    Negative,
    Below,
    BelowOrEqual,
    Less,
    LessOrEqual,
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test<V> {
    Flags(Comparison),
    IsZero(V),
}

/// A place in the code, and any state that decides how the instruction there runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pc {
    pub offset: u32,
    /// It is 0 wherever a jump can arrive.
    pub mode: u32,
}

impl Pc {
    pub fn at(offset: u32) -> Pc {
        Pc { offset, mode: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<V> {
    Next(Pc),
    Jump(u32),
    /// A jump after the link register has been set.
    Call(u32),
    Import(u32),
    Computed(V),
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow<V> {
    To(Target<V>),
    /// To `then` if the test's outcome is `wanted`.
    Branch {
        test: Test<V>,
        wanted: bool,
        then: Target<V>,
        otherwise: Pc,
    },
    /// The table at `table` has entries of `bytes` bytes. See [`Isa::table_target`].
    Table {
        index: V,
        table: u32,
        bytes: u32,
    },
}

/// A lifter. Its state is only a cache.
pub trait Isa: Default {
    /// The number by which a certificate names it.
    const ID: u32;
    /// How many registers are followed. A mask of registers has a bit for each.
    const REGISTERS: u32;
    const STACK: u32;
    const LINK: u32;
    const CONTEXT: u32;
    /// The register that host code may rely on at all times.
    const PLATFORM: u32;
    /// Holds the fuel, if a register does.
    const FUEL: u32;
    /// What a C function may change.
    const C_CLOBBERS: u32;
    /// Added to an instruction's offset to make its address.
    const CODE_BIT: u32;

    /// Executes the instruction at `pc`. Refuses any that is not in the allowed set.
    fn step<M: Machine>(&mut self, image: &Image, pc: Pc, machine: &mut M) -> Result<Flow<M::Value>, Fault>;

    /// Where an entry of the table at `table` leads.
    fn table_target(table: u32, entry: u32) -> u32;
}

/// A machine that computes nothing, and notes which registers are used.
#[derive(Default)]
pub struct Inert {
    /// A mask of those that are read before they are written.
    pub reads: u32,
    pub writes: u32,
    /// The last that was taken.
    pub code_address: Option<u32>,
}

impl Machine for Inert {
    type Value = ();

    fn get(&mut self, register: u32) {
        self.reads |= 1 << register & !self.writes;
    }

    fn set(&mut self, register: u32, (): ()) -> Result<(), Fault> {
        self.forget(register)
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        self.writes |= 1 << register;
        Ok(())
    }

    fn code_address(&mut self, offset: u32) {
        self.code_address = Some(offset);
    }

    fn set_flags(&mut self, _: Flags<()>) {}
    fn constant(&mut self, _: u32) {}
    fn any(&mut self, _: Range) {}
    fn sum(&mut self, (): (), (): (), _: u32) {}
    fn apply(&mut self, _: Operation, (): (), (): ()) {}

    fn literal(&mut self, _: u32) -> Result<(), Fault> {
        Ok(())
    }

    fn load(&mut self, (): (), _: u32) -> Result<(), Fault> {
        Ok(())
    }

    fn store(&mut self, (): (), _: u32, (): ()) -> Result<(), Fault> {
        Ok(())
    }
}
