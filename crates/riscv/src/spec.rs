//! Describes an RV32 core to the front end and the optimizer.

use planish_ir::{Op, Type};
use planish_target::{Action, CConvention, Division, MemoryAccess, PrivateConvention, StructPassing};
use planish_target::{TargetSpec, Tuning, Unaligned, rules};

use crate::abi::ARGUMENT_REGISTERS;
use crate::{Cpu, FloatAbi};

/// Limits are rounded down to so many significant bits, so that one register serves the checks of many extents.
pub const LIMIT_BITS: u32 = 6;

pub fn spec(cpu: Cpu) -> TargetSpec {
    TargetSpec {
        word: Type::I32,
        register_types: if cpu.has_fpu() { &[Type::F32] } else { &[] },
        actions: action,
        rules: &[rules::PAIRS, rules::MODULAR_SHIFTS, include_str!("../rules/riscv.rules")],
        division: Division::NeverFaults,
        memory: MemoryAccess {
            unaligned: Unaligned::Emulated,
            short_offsets: Some(-2048..=2047),
            extended_index_offsets: None,
            stores_tear: false,
        },
        immediate_span: Some(LIMIT_BITS),
        longest_jump_table: 4096,
        c: CConvention {
            integer_registers: ARGUMENT_REGISTERS.into(),
            aligns_pairs: false,
            hard_float: cpu.float_abi == FloatAbi::Hard,
            structs: StructPassing::ByReference,
        },
        private: PrivateConvention { words: ARGUMENT_REGISTERS.into(), floats: ARGUMENT_REGISTERS.into() },
        // Within the call, however long that is.
        return_address_bias: 2,
        // Each instruction names its rounding mode, and there is no other mode.
        float_modes: None,
        has_packed_products: false,
        has_fuel_register: false,
        borrows_host_registers: false,
        // A test takes two instructions and 6 bytes; a table takes eight, and 26 bytes besides its entries.
        tuning: Tuning {
            add_immediate: 2048,
            spare_registers: 16,
            tests_per_table: 4,
            entries_per_test: 2,
            has_cheap_branches: true,
            pointer_reach: 1000,
            shares_accesses: true,
            pins_first_address: true,
        },
    }
}

fn action(op: Op, operand: Type, result: Type) -> Action {
    let is_long = operand == Type::I64 || result == Type::I64;
    match op {
        Op::Popcnt | Op::FCeil | Op::FFloor | Op::FTrunc | Op::FNearest | Op::ToF16 | Op::FromF16 => Action::Routine,
        Op::DivS | Op::DivU | Op::RemS | Op::RemU if is_long => Action::Routine,
        Op::ToIntS | Op::ToIntU | Op::ToFloatS | Op::ToFloatU if is_long => Action::Routine,
        // `fmin.s` and `fmax.s` give the other operand for a NaN, where WebAssembly wants the NaN.
        Op::FMin | Op::FMax => Action::Expand,
        _ => Action::Native,
    }
}
