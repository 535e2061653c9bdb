//! What a lifter for an instruction set does, and the machine that it works on.

use core::marker::PhantomData;

use crate::{Fault, Image, Integer, Interval, Operation, Section};

/// What instructions act on. The check implements it with symbols, and the lifters' tests with numbers.
pub trait Machine {
    type Word: Integer;
    type Value: Copy;

    fn get(&mut self, register: u32) -> Self::Value;
    fn set(&mut self, register: u32, value: Self::Value) -> Result<(), Fault>;
    /// Gives the register a value of which nothing is known. That may be its old one, or any other register's.
    fn forget(&mut self, register: u32) -> Result<(), Fault>;
    fn set_flags(&mut self, flags: Flags<Self::Value>);

    /// These four serve [`crate::secrecy`], so only a lifter for images needs them. This one names the units that the
    /// instruction depends on, beyond those that it gets.
    fn reads(&mut self, _units: u64) {}
    /// Says that these units now depend on nothing else, as a register that is set does.
    fn defines(&mut self, _units: u64) {}
    /// `get` and `set`, for one of [`Isa::SCRATCH`].
    fn get_scratch(&mut self, _unit: u32) -> Self::Value {
        self.any(Interval::ANY)
    }
    fn set_scratch(&mut self, _unit: u32, _: Self::Value) {}

    fn constant(&mut self, bits: Self::Word) -> Self::Value;
    fn code_address(&mut self, offset: u32) -> Self::Value;
    /// The address that the linker will give to an offset in a section.
    fn address(&mut self, section: Section, offset: Self::Word) -> Result<Self::Value, Fault>;
    /// Some member of the range.
    fn any(&mut self, range: Interval<Self::Word>) -> Self::Value;
    /// `a + factor * b`
    fn sum(&mut self, a: Self::Value, b: Self::Value, factor: Self::Word) -> Self::Value;
    /// The low 32 bits of that sum, extended with zeros.
    fn low_sum(&mut self, a: Self::Value, b: Self::Value, factor: Self::Word) -> Self::Value;
    fn apply(&mut self, operation: Operation, a: Self::Value, b: Self::Value) -> Self::Value;

    /// Loads up to a word, and extends it with zeros.
    fn load(&mut self, address: Self::Value, bytes: u32) -> Result<Self::Value, Fault>;
    /// Stores the value's lowest bytes, up to a word.
    fn store(&mut self, address: Self::Value, bytes: u32, value: Self::Value) -> Result<(), Fault>;
    /// Reads or writes any number of bytes, whose contents are not followed.
    fn touch(&mut self, address: Self::Value, bytes: u32, writes: bool) -> Result<(), Fault>;
}

/// Flags are those of an operation on whole words. A narrower one is given with its operands shifted to the top.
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
    /// Says nothing of the operands, like a test of overflow or parity.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test<V> {
    Flags(Comparison),
    IsZero(V),
    IsNegative(V),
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
    /// A jump after the return address has been put in its place.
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

/// A lifter. Its state is only a cache. Where a register is absent, [`crate::certificate::NONE`] says so.
pub trait Isa: Default {
    type Word: Integer;
    /// The number by which a certificate names it.
    const ID: u32;
    /// How many registers are followed, up to 64. A mask of registers has a bit for each.
    const REGISTERS: u32;
    const STACK: u32;
    /// Holds the return address. If a call pushes that instead, no instruction uses this number.
    const LINK: u32;
    /// What a call pushes.
    const RETURN_BYTES: u32;
    /// The stack pointer is a multiple of this at the call of a C function.
    const CALL_ALIGNMENT: u32 = 2 * Self::Word::BYTES;
    /// So many bytes below the stack pointer are safe from interrupts and signals.
    const RED_ZONE: u32;
    /// Holds a C function's result.
    const RESULT: u32;
    const CONTEXT: u32;
    /// May hold the address of a memory that has guard pages, or a limit for bounds checks.
    const MEMORY: u32;
    /// Beside such a limit, may hold one more number.
    const BIAS: u32 = crate::certificate::NONE;
    /// The register that host code may rely on at all times.
    const PLATFORM: u32;
    /// May hold the fuel.
    const FUEL: u32;
    /// What a C function may change.
    const C_CLOBBERS: u64;
    /// The units of the float registers that are not followed. They are adjacent, and 32 or above.
    const SCRATCH: u64 = 0;
    /// Each instruction's offset is a multiple of this.
    const INSTRUCTION_ALIGNMENT: u32;
    /// Added to an instruction's offset to make its address.
    const CODE_BIT: u32;
    /// The two routines of [`crate::suspension`].
    const CAPTURE: &'static [u8];
    const RESTORE: &'static [u8];
    /// The stack that each of them takes.
    const SUSPENSION_FRAME: u32 = 2 * Self::Word::BYTES;

    /// Executes the instruction at `pc`. Refuses any that is not in the allowed set.
    fn step<M: Machine<Word = Self::Word>>(
        &mut self,
        image: &Image,
        pc: Pc,
        machine: &mut M,
    ) -> Result<Flow<M::Value>, Fault>;

    /// Where an entry of the table at `table` leads.
    fn table_target(table: u32, entry: u32) -> u32;

    fn register_name(register: u32) -> &'static str;
}

/// A machine that computes nothing, and notes which registers are used.
pub type Inert<W> = Idle<W, true>;

/// One that notes nothing takes less code.
#[derive(Clone, Default)]
pub struct Idle<W, const NOTES: bool> {
    /// A mask of those that are read before they are written.
    pub reads: u64,
    pub writes: u64,
    /// Likewise, the other units that must be owned.
    pub needs: u64,
    /// The last that was taken with [`Machine::code_address`].
    pub code_address: Option<u32>,
    word: PhantomData<W>,
}

impl<W: Integer, const NOTES: bool> Machine for Idle<W, NOTES> {
    type Word = W;
    type Value = ();

    fn get(&mut self, register: u32) {
        if NOTES {
            self.reads |= 1 << register & !self.writes;
        }
    }

    fn set(&mut self, register: u32, (): ()) -> Result<(), Fault> {
        self.forget(register)
    }

    fn forget(&mut self, register: u32) -> Result<(), Fault> {
        if NOTES {
            self.writes |= 1 << register;
        }
        Ok(())
    }

    fn reads(&mut self, units: u64) {
        if NOTES {
            self.needs |= units & !self.writes;
        }
    }

    fn defines(&mut self, units: u64) {
        if NOTES {
            self.writes |= units;
        }
    }

    fn get_scratch(&mut self, unit: u32) {
        self.reads(1 << unit);
    }

    fn set_scratch(&mut self, unit: u32, (): ()) {
        self.defines(1 << unit);
    }

    fn code_address(&mut self, offset: u32) {
        self.code_address = Some(offset);
    }

    fn set_flags(&mut self, _: Flags<()>) {}
    fn constant(&mut self, _: W) {}
    fn any(&mut self, _: Interval<W>) {}
    fn sum(&mut self, (): (), (): (), _: W) {}
    fn low_sum(&mut self, (): (), (): (), _: W) {}
    fn apply(&mut self, _: Operation, (): (), (): ()) {}

    fn address(&mut self, _: Section, _: W) -> Result<(), Fault> {
        Ok(())
    }

    fn load(&mut self, (): (), _: u32) -> Result<(), Fault> {
        Ok(())
    }

    fn store(&mut self, (): (), _: u32, (): ()) -> Result<(), Fault> {
        Ok(())
    }

    fn touch(&mut self, (): (), _: u32, _: bool) -> Result<(), Fault> {
        Ok(())
    }
}
