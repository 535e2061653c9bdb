//! Describes AArch64 to the front end and the optimizer.

use planish_ir::{Op, Type};
use planish_target::{Action, CConvention, Division, FloatModes, LinuxPort, MemoryAccess, PrivateConvention};
use planish_target::{StructPassing, TargetSpec, Tuning, Unaligned, rules};

pub const SPEC: TargetSpec = TargetSpec {
    word: Type::I64,
    register_types: &[Type::F32, Type::F64, Type::V128],
    actions: |op, _, _| if matches!(op, Op::RemS | Op::RemU | Op::FCopysign) { Action::Expand } else { Action::Native },
    rules: &[rules::MODULAR_SHIFTS, rules::WORD64],
    division: Division::NeverFaults,
    memory: MemoryAccess {
        unaligned: Unaligned::All,
        short_offsets: None,
        extended_index_offsets: Some(-256..=4095),
        stores_tear: true,
    },
    immediate_span: None,
    longest_jump_table: 4096,
    c: CConvention {
        integer_registers: 8,
        aligns_pairs: false,
        hard_float: true,
        structs: StructPassing::WholeOrStack { backfills: false },
    },
    private: PrivateConvention { words: 8, floats: 8 },
    return_address_bias: 4,
    // FPCR holds no flags, so every bit is a mode.
    float_modes: Some(FloatModes { mask: u32::MAX, standard: 0 }),
    has_packed_products: false,
    has_fuel_register: false,
    borrows_host_registers: false,
    tuning: Tuning {
        add_immediate: 4096,
        spare_registers: 10,
        tests_per_table: 3,
        entries_per_test: 5,
        has_cheap_branches: false,
        pointer_reach: 2000,
        shares_accesses: false,
        pins_first_address: false,
    },
};

/// The context is in x28.
pub const LINUX: LinuxPort = LinuxPort { largest_page: 64 << 10, saved_pc: 440, saved_context: 408 };
