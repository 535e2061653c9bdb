//! The registers, and what each is for. No code touches gp or tp.

use planish_mach::{Reg, RegSet};

pub const fn x(number: u8) -> Reg {
    assert!(number < 32);
    Reg::physical(number)
}

pub const fn f(number: u8) -> Reg {
    assert!(number < 32);
    Reg::physical(32 + number)
}

pub const ZERO: Reg = x(0);
pub const RA: Reg = x(1);
pub const SP: Reg = x(2);
/// Never allocated, like [`T1`], so any expansion may use both. It holds the return address of millicode.
pub const T0: Reg = x(5);
pub const T1: Reg = x(6);
/// Holds the target of an indirect call. Millicode takes its operands in this and [`T3`].
pub const T2: Reg = x(7);
pub const T3: Reg = x(28);
pub const A0: Reg = x(10);
/// What a [`crate::access::SharedAccess`] loads or stores.
pub const A5: Reg = x(15);
/// s9 and s10: see [`crate::pinned`].
pub const BIAS: Reg = x(25);
pub const LIMIT: Reg = x(26);
/// s11. Few accesses through it could be compressed, so it leaves the registers that can be to others.
pub const CONTEXT: Reg = x(27);

pub const GENERAL: RegSet = RegSet::range(x(0), x(31));
pub const FLOAT: RegSet = RegSet::range(f(0), f(31));
pub const SCRATCH: RegSet = RegSet::range(T0, T1);
/// gp and tp
pub const PLATFORM: RegSet = RegSet::range(x(3), x(4));
/// What every compressed instruction can name.
pub const COMPRESSIBLE: RegSet = RegSet::range(x(8), x(15)).union(RegSet::range(f(8), f(15)));
/// fs0 to fs11, which C preserves only under `ilp32f`.
pub const SAVED_FLOATS: RegSet = RegSet::range(f(8), f(9)).union(RegSet::range(f(18), f(27)));
/// The callee-saved registers.
pub const SAVED: RegSet = RegSet::range(x(8), x(9)).union(RegSet::range(x(18), x(27))).union(SAVED_FLOATS);
/// The caller-saved registers.
pub const CLOBBERED: RegSet = RegSet(!(SAVED.0 | PLATFORM.0 | RegSet::of(ZERO).0 | RegSet::of(SP).0));
/// The general registers that the allocator may give.
pub const ALLOCATABLE: RegSet = RegSet::of(RA).union(RegSet::range(T2, x(26))).union(RegSet::range(T3, x(31)));

/// The name that the psABI gives a register.
pub fn name(reg: Reg) -> String {
    const NAMES: &str = "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6 \
        ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 fs2 fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11 \
        ft8 ft9 ft10 ft11";
    NAMES.split(' ').nth(reg.index()).map_or_else(|| format!("{reg:?}"), str::to_owned)
}
