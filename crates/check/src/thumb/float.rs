//! The FPU. Its arithmetic only makes registers unknown, but words that it loads and stores are followed.

use super::cpu::{Cpu, Done};
use super::memory::signed;
use super::{FLOAT_FLAGS, NZCV, PC, allow, bit, field, general};
use crate::Fault;
use crate::isa::{Flags, Machine};

/// The first single that calls preserve. Lower ones are not followed.
const FIRST_FOLLOWED: u32 = 16;

/// The singles of the register whose number is at bit `four`, with one more bit at `one`. There is no d16 or above.
fn singles(bits: u32, four: u32, one: u32, is_double: bool) -> Result<core::ops::Range<u32>, Fault> {
    let first = field(bits, four, 4) << 1 | field(bits, one, 1);
    allow(!is_double || first.is_multiple_of(2)).map(|()| first..first + 1 + u32::from(is_double))
}

fn unit(single: u32) -> u32 {
    if single >= FIRST_FOLLOWED { single } else { single + 32 }
}

fn units(singles: core::ops::Range<u32>) -> u64 {
    singles.fold(0, |all, single| all | 1 << unit(single))
}

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    fn overwrite_singles(&mut self, singles: core::ops::Range<u32>) -> Done {
        singles.clone().filter(|&it| it >= FIRST_FOLLOWED).try_for_each(|single| self.machine.forget(single))?;
        self.machine.defines(units(singles));
        Ok(())
    }

    /// Notes the register that [`singles`] gives as an operand.
    fn float_operand(&mut self, bits: u32, four: u32, one: u32, is_double: bool) -> Done {
        singles(bits, four, one, is_double).map(|singles| self.machine.reads(units(singles)))
    }

    fn load_single(&mut self, single: u32, address: M::Value) -> Done {
        let value = self.machine.load(address, 4)?;
        if single >= FIRST_FOLLOWED {
            return self.machine.set(single, value);
        }
        self.machine.set_scratch(unit(single), value);
        Ok(())
    }

    fn store_single(&mut self, single: u32, address: M::Value) -> Done {
        let value =
            if single >= FIRST_FOLLOWED { self.machine.get(single) } else { self.machine.get_scratch(unit(single)) };
        self.machine.store(address, 4, value)
    }

    pub fn float(&mut self, bits: u32) -> Done {
        allow(field(bits, 9, 3) == 0b101)?;
        match bits >> 24 {
            0xec | 0xed => self.float_access(bits),
            0xee if bit(bits, 4) => self.float_transfer(bits),
            0xee => self.float_arithmetic(bits),
            // vrintn, vrintp, vrintm
            0xfe if bits & 0x00bc_00d0 == 0x00b8_0040 && field(bits, 16, 2) != 0 && !self.in_it_block() => {
                self.float_operand(bits, 0, 5, bit(bits, 8))?;
                self.overwrite_singles(singles(bits, 12, 22, bit(bits, 8))?)
            }
            _ => Err(Fault::Instruction),
        }
    }

    fn float_access(&mut self, bits: u32) -> Done {
        let (loads, rn, count) = (bit(bits, 20), field(bits, 16, 4), field(bits, 0, 8));
        if bits & 0xffe0_0fd0 == 0xec40_0b10 {
            let (rt, double) = (general(field(bits, 12, 4))?, singles(bits, 0, 5, true)?);
            allow(general(rn)? != rt || !loads)?;
            self.machine.reads(if loads { units(double.clone()) } else { 1 << rt | 1 << rn });
            return if loads { self.overwrite(rt).and(self.overwrite(rn)) } else { self.overwrite_singles(double) };
        }
        let registers = singles(bits, 12, 22, bit(bits, 8))?;
        let list = Some(registers.start..registers.start + count);
        let list = list.filter(|list| bit(bits, 8) && count > 0 && count.is_multiple_of(2) && list.end <= 32);
        match (bits >> 16 & !0x40, list) {
            (0xed2d, Some(list)) => self.push_with(count, list, Self::store_single),
            (0xecbd, Some(list)) => self.pop_with(list, Self::load_single),
            (first, _) if first & 0xff20 == 0xed00 => {
                let distance = signed(4 * count, bit(bits, 23));
                if rn == PC && loads {
                    (0..registers.len() as u32)
                        .try_for_each(|word| self.literal(distance.wrapping_add(4 * word)).map(drop))?;
                    return self.overwrite_singles(registers);
                }
                let base = self.get(rn)?;
                let address = self.offset(base, distance);
                // A call through a pointer would hide the bound on the checker's stack.
                let access = |cpu: &mut Self, single, address| match loads {
                    true => cpu.load_single(single, address),
                    false => cpu.store_single(single, address),
                };
                self.each_word(address, registers, access).map(drop)
            }
            _ => Err(Fault::Instruction),
        }
    }

    /// `vmov` between a core register and a single, and `vmrs` and `vmsr` of the FPSCR. An image may take only the flags
    /// from that: the rest is the host's.
    fn float_transfer(&mut self, bits: u32) -> Done {
        let (to_core, rt, is_status) = (bit(bits, 20), field(bits, 12, 4), bits & 0x00ef_0fff == 0x00e1_0a10);
        allow(is_status || bits & 0x00e0_0f7f == 0x0000_0a10)?;
        match (to_core, is_status) {
            (true, true) if rt == PC => {
                self.machine.reads(FLOAT_FLAGS);
                self.set_flags(Flags::Unknown).map(|()| self.machine.defines(NZCV))
            }
            (_, true) if self.image.veneers.is_some() => Err(Fault::Instruction),
            (true, true) => self.machine.forget(general(rt)?),
            (false, true) => general(rt).map(drop),
            (true, false) => self.float_operand(bits, 16, 7, false).and_then(|()| self.overwrite(rt)),
            (false, false) => {
                self.machine.reads(1 << general(rt)?);
                self.overwrite_singles(singles(bits, 16, 7, false)?)
            }
        }
    }

    fn float_arithmetic(&mut self, bits: u32) -> Done {
        let (size, high) = (bit(bits, 8), bit(bits, 7));
        // Whether the result and the last operand are doubles, if there are those.
        let (result, operand) = match (field(bits, 20, 4) & 0b1011, bit(bits, 6), field(bits, 16, 4)) {
            // vmul, vadd, vsub, vdiv
            (0b0010 | 0b1000, false, _) | (0b0011, _, _) => {
                self.float_operand(bits, 16, 7, size).map(|()| (Some(size), Some(size)))?
            }
            // vmov of an immediate
            (0b1011, false, _) if field(bits, 4, 4) == 0 => (Some(size), None),
            // vmov, vabs, vneg, vsqrt
            (0b1011, true, 0 | 1) => (Some(size), Some(size)),
            // vcvtb from a half, and to one, which keeps the rest of its register
            (0b1011, true, 2) if !size && !high => (Some(false), Some(false)),
            (0b1011, true, 3) if !size && !high => {
                self.float_operand(bits, 12, 22, false).map(|()| (Some(false), Some(false)))?
            }
            // vcmp
            (0b1011, true, op @ (4 | 5)) if !high && (op == 4 || field(bits, 0, 6) == 0) => {
                self.float_operand(bits, 12, 22, size).map(|()| (None, (op == 4).then_some(size)))?
            }
            // vrintz
            (0b1011, true, 6) if high => (Some(size), Some(size)),
            // vcvt to the other size, from an integer, and to one
            (0b1011, true, 7) if high => (Some(!size), Some(size)),
            (0b1011, true, 8) => (Some(size), Some(false)),
            (0b1011, true, 12 | 13) if high => (Some(false), Some(size)),
            _ => return Err(Fault::Instruction),
        };
        operand.map_or(Ok(()), |is_double| self.float_operand(bits, 0, 5, is_double))?;
        let Some(is_double) = result else {
            self.machine.defines(FLOAT_FLAGS);
            return Ok(());
        };
        self.overwrite_singles(singles(bits, 12, 22, is_double)?)
    }
}
