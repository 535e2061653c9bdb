//! What the assembler makes of a branch, a jump table or a load that is out of a 16-bit instruction's reach.
//!
//! Thumb-1 has no `it` and no wide conditional branch. It skips an unconditional one by the opposite condition, in as many
//! bytes as Thumb-2's forms take. Its literals all lie within 1 KiB after their loads.

use planish_mach::Reg;
use planish_object::RelocationKind;

use super::encode::relative::{self, Reach};
use super::encode::{EncodeError, Encoding, encode};
use crate::Architecture;
use crate::inst::{Address, Flags, Op, Operand, Shift, Width};
use crate::regs::{FLOAT, PC, r};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Thumb2,
    /// Armv8-M Baseline, which has `b.w`.
    Baseline,
    /// A long jump is a `bl`, and so destroys lr.
    V6M,
}

impl Dialect {
    pub fn of(architecture: Architecture) -> Dialect {
        match architecture {
            Architecture::V6M => Dialect::V6M,
            Architecture::V8MBase => Dialect::Baseline,
            Architecture::V7M | Architecture::V7EM | Architecture::V8MMain | Architecture::V81MMain => Dialect::Thumb2,
        }
    }

    pub fn is_thumb1(self) -> bool {
        self != Dialect::Thumb2
    }

    /// What assemblers pad with: `nop`, or for Thumb-1 `mov r8, r8`.
    pub fn nop(self) -> &'static [u8] {
        if self.is_thumb1() { &[0xc0, 0x46] } else { &[0x00, 0xbf] }
    }

    /// That of a conditional branch of four bytes.
    pub fn wide_if(self) -> Reach {
        if self.is_thumb1() { Reach::NARROW.after(2) } else { Reach::WIDE_IF }
    }

    /// That of the longest load of a literal.
    pub fn load(self, rt: Reg) -> Reach {
        match self {
            Dialect::Thumb2 if FLOAT.contains(rt) => Reach::FLOAT_LOAD,
            Dialect::Thumb2 => Reach::WIDE_LOAD,
            Dialect::Baseline | Dialect::V6M => Reach::NARROW_LOAD,
        }
    }

    /// The relocation and the mnemonic of an unconditional branch of four bytes.
    pub fn long_jump(self) -> (RelocationKind, &'static str) {
        if self == Dialect::V6M { (RelocationKind::ThumbCall, "bl") } else { (RelocationKind::ThumbJump, "b.w") }
    }

    pub fn encode_long_jump(self, distance: i64) -> Result<Encoding, EncodeError> {
        if self == Dialect::V6M { relative::call(distance) } else { relative::wide_branch(None, distance) }
    }

    /// The bytes of code before a jump table's entries.
    pub fn table_head_bytes(self, halfwords: bool) -> u32 {
        if self.is_thumb1() { 10 + 2 * u32::from(halfwords) } else { 4 }
    }

    /// That of a jump table's entries, from the start of its code.
    pub fn table(self, halfwords: bool) -> Reach {
        if halfwords { Reach::HALFWORD_TABLE } else { Reach::BYTE_TABLE }.after(self.table_head_bytes(halfwords) - 4)
    }

    /// The code before a jump table's entries. Thumb-1's destroys the index, and ends in a `nop` that never runs, so that
    /// its entries count from the table as those of `tbb` do.
    pub fn table_head(self, halfwords: bool, index: Reg) -> Result<Vec<Encoding>, EncodeError> {
        if !self.is_thumb1() {
            return Ok(vec![relative::table_branch(halfwords, index)?]);
        }
        let double =
            encode(&Op::Mov { flags: Flags::Any, rd: index, src: Operand::Shifted(index, Shift::Lsl, 1) }, false)?;
        let width = if halfwords { Width::U16 } else { Width::U8 };
        let load = encode(&Op::Load { width, rt: index, address: Address::Offset(index, 6) }, false)?;
        let jump = Encoding::Narrow(0x4480 | (index.index() as u16) << 3 | PC.index() as u16 & 7);
        let rest = [relative::add_pc(index)?, load, double, jump, encode(&Op::mov(r(8), r(8)), false)?];
        Ok(halfwords.then_some(double).into_iter().chain(rest).collect())
    }
}
