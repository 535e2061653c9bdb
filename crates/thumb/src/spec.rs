//! Describes a Cortex-M to the front end and the optimizer.

use planish_ir::{Op, Type};
use planish_target::{Action, CConvention, Division, FloatModes, MemoryAccess, PrivateConvention, StructPassing};
use planish_target::{TargetSpec, Tuning, Unaligned, rules};

use crate::emit::MAX_TABLE_ENTRIES;
use crate::{Cpu, FloatAbi, Fpu, abi};

/// The rounding mode, FZ, DN and AHP.
const FPSCR: FloatModes = FloatModes { mask: 0x07c0_0000, standard: 0 };

pub fn spec(cpu: &Cpu) -> TargetSpec {
    if cpu.architecture.is_thumb1() { crate::thumb1::spec(thumb2_spec(cpu)) } else { thumb2_spec(cpu) }
}

fn thumb2_spec(cpu: &Cpu) -> TargetSpec {
    TargetSpec {
        word: Type::I32,
        register_types: match cpu.fpu {
            Fpu::None => &[],
            Fpu::V4Single | Fpu::V5Single => &[Type::F32],
            Fpu::V5Double => &[Type::F32, Type::F64],
        },
        actions: if cpu.fpu >= Fpu::V5Single { action } else { action_before_fpv5 },
        rules: &[rules::PAIRS, include_str!("../rules/thumb.rules")],
        // Division by zero faults if the firmware sets `CCR.DIV_0_TRP`.
        division: Division::MayFaultOnZero,
        memory: MemoryAccess {
            unaligned: if cpu.strict_align { Unaligned::None } else { Unaligned::Integers },
            short_offsets: Some(-255..=4095),
            extended_index_offsets: None,
            stores_tear: false,
        },
        immediate_span: Some(8),
        longest_jump_table: MAX_TABLE_ENTRIES,
        c: CConvention {
            integer_registers: abi::C_WORDS.into(),
            aligns_pairs: true,
            hard_float: cpu.float_abi == FloatAbi::Hard,
            // Rule C.5 of the AAPCS.
            structs: StructPassing::Split { float_words: 16 },
        },
        private: PrivateConvention { words: cpu.private_words().into(), floats: 8 },
        // A `bl`, and the Thumb bit.
        return_address_bias: 5,
        float_modes: (cpu.fpu != Fpu::None).then_some(FPSCR),
        has_packed_products: cpu.dsp,
        has_fuel_register: true,
        borrows_host_registers: true,
        // A test takes 4 bytes and 2 cycles; a table takes 8 bytes and its entries, and 6 cycles.
        tuning: Tuning {
            add_immediate: 4096,
            spare_registers: 10,
            tests_per_table: 3,
            entries_per_test: 5,
            has_cheap_branches: true,
            pointer_reach: 2000,
            shares_accesses: false,
            pins_first_address: false,
        },
    }
}

fn action(op: Op, operand: Type, result: Type) -> Action {
    let is_long = operand == Type::I64 || result == Type::I64;
    match op {
        Op::Popcnt => Action::Routine,
        Op::DivS | Op::DivU | Op::RemS | Op::RemU if is_long => Action::Routine,
        Op::ToIntS | Op::ToIntU | Op::ToFloatS | Op::ToFloatU if is_long => Action::Routine,
        Op::RemS | Op::RemU | Op::FMin | Op::FMax | Op::FCopysign => Action::Expand,
        _ => Action::Native,
    }
}

fn action_before_fpv5(op: Op, operand: Type, result: Type) -> Action {
    match op {
        Op::FCeil | Op::FFloor | Op::FTrunc | Op::FNearest => Action::Routine,
        _ => action(op, operand, result),
    }
}
