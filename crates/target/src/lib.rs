//! All that the front end and the optimizer know of a target.
//!
//! Each back end supplies a [`TargetSpec`]. The operating system is a separate axis, [`Os`]. No field has a default, so
//! a new back end must state every fact.

mod conventions;
mod os;
pub mod rules;
mod tuning;

use std::ops::RangeInclusive;

use planish_ir::{Op, Type};

pub use conventions::{CConvention, PrivateConvention, StructPassing};
pub use os::{LinuxPort, Os};
pub use tuning::Tuning;

#[derive(Clone, Debug)]
pub struct TargetSpec {
    /// The type of a pointer and of an integer register. If it is [`Type::I32`], an i64 is a pair of words.
    pub word: Type,
    /// The float and vector types that have registers. Any other is computed in integer registers.
    pub register_types: &'static [Type],
    /// The action for a scalar operation on integers or `register_types`, given the types of its first operand and its
    /// result. Callers use [`TargetSpec::action`], which covers all types.
    pub actions: fn(Op, Type, Type) -> Action,
    /// The source of the rewrite rules that legalize operations which instruction selection lacks. Earlier rules win.
    pub rules: &'static [&'static str],
    pub division: Division,
    pub memory: MemoryAccess,
    /// A comparison is cheaper with a constant whose set bits span at most this many bits, at any shift: it is an
    /// immediate, or many checks share it. Limits are rounded down to such constants. `None` if rounding gains nothing.
    pub immediate_span: Option<u32>,
    /// The most entries in a jump table. A longer switch is split.
    pub longest_jump_table: usize,
    pub c: CConvention,
    pub private: PrivateConvention,
    /// What to subtract from a return address to get the address of its call.
    pub return_address_bias: u32,
    /// `None` if no register holds modes that affect results.
    pub float_modes: Option<FloatModes>,
    /// Whether instruction selection handles [`Op::Packed`].
    pub has_packed_products: bool,
    /// Whether the back end can count fuel in a register.
    pub has_fuel_register: bool,
    /// Whether generated code uses registers that must hold the host's values again in an import or a trap handler. The
    /// values are saved in the entry's frame, so the instance records that frame under every ABI.
    pub borrows_host_registers: bool,
    pub tuning: Tuning,
}

/// How an operation is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Instruction selection handles it, or one of [`TargetSpec::rules`] rewrites it.
    Native,
    /// The optimizer expands it in line. It can do so for remainders, `fmin`, `fmax` and `fcopysign`.
    Expand,
    /// It becomes a call of a routine from `planish-support`.
    Routine,
}

/// When the divide instruction faults. The IR's division never does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    NeverFaults,
    /// The host can have it fault on a zero divisor.
    MayFaultOnZero,
    /// It faults on a zero divisor and on overflow.
    Faults,
}

#[derive(Clone, Debug)]
pub struct MemoryAccess {
    pub unaligned: Unaligned,
    /// The range of immediate offsets of a load or a store, if it is so small that the optimizer should rebase pointers
    /// to fit it. The end is one less than a power of two.
    pub short_offsets: Option<RangeInclusive<i32>>,
    /// Present if an address can take a 32-bit index, signed or not, at no cost. It is the range of immediate offsets of
    /// a load or a store, whose end is one less than a power of two.
    pub extended_index_offsets: Option<RangeInclusive<i32>>,
    /// Whether a store that faults partway may have written its first bytes.
    pub stores_tear: bool,
}

/// Which accesses work at any address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unaligned {
    None,
    /// None does, but instruction selection takes a load or a store of a word at any address, and makes it a short call.
    Emulated,
    /// Likewise, and in code for size it takes a halfword too.
    EmulatedWithHalfwords,
    Integers,
    All,
}

impl Unaligned {
    /// Whether the machine may fault on any access that is not aligned.
    pub fn is_strict(self) -> bool {
        matches!(self, Unaligned::None | Unaligned::Emulated | Unaligned::EmulatedWithHalfwords)
    }
}

/// The bits of the FPU's control register that affect results, and the value of those bits that WebAssembly needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatModes {
    pub mask: u32,
    pub standard: u32,
}

impl TargetSpec {
    /// Whether an i64 is a pair of words.
    pub fn has_pairs(&self) -> bool {
        self.word == Type::I32
    }

    /// Whether the target has registers and arithmetic for the type. Always true of integers.
    pub fn computes(&self, ty: Type) -> bool {
        ty.is_int() || ty == Type::Void || self.register_types.contains(&ty)
    }

    pub fn has_vectors(&self) -> bool {
        self.computes(Type::V128)
    }

    /// Whether it converts between f32 and f16.
    pub fn converts_f16(&self) -> bool {
        self.action(Op::ToF16, Type::F32, Type::I32) == Action::Native
    }

    /// How a scalar arithmetic operation is done. A float type with no registers needs a routine, except for operations
    /// that only manipulate its bits.
    #[inline]
    pub fn action(&self, op: Op, operand: Type, result: Type) -> Action {
        match op {
            _ if self.computes(operand) && self.computes(result) => (self.actions)(op, operand, result),
            Op::Bitcast => Action::Native,
            Op::FAbs | Op::FNeg | Op::FCopysign | Op::Select => Action::Expand,
            _ => Action::Routine,
        }
    }
}
