//! Describes x86-64 to the front end and the optimizer.

use planish_ir::{Op, Type};
use planish_target::{Action, CConvention, Division, FloatModes, LinuxPort, MemoryAccess, PrivateConvention};
use planish_target::{StructPassing, TargetSpec, Tuning, Unaligned, rules};

pub const SPEC: TargetSpec = TargetSpec {
    word: Type::I64,
    register_types: &[Type::F32, Type::F64, Type::V128],
    actions: |op, _, _| if matches!(op, Op::FCopysign) { Action::Expand } else { Action::Native },
    rules: &[rules::MODULAR_SHIFTS, rules::WORD64],
    division: Division::Faults,
    memory: MemoryAccess {
        unaligned: Unaligned::All,
        short_offsets: None,
        extended_index_offsets: None,
        stores_tear: false,
    },
    immediate_span: None,
    longest_jump_table: 4096,
    c: CConvention {
        integer_registers: 6,
        aligns_pairs: false,
        hard_float: true,
        structs: StructPassing::WholeOrStack { backfills: true },
    },
    private: PrivateConvention { words: 8, floats: 8 },
    return_address_bias: 5,
    // In MXCSR: DAZ, the masks of the exceptions, the rounding mode and FTZ.
    float_modes: Some(FloatModes { mask: 0xffc0, standard: 0x1f80 }),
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

/// The context is in r15.
pub const LINUX: LinuxPort = LinuxPort { largest_page: 4 << 10, saved_pc: 168, saved_context: 96 };
