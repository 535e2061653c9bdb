//! How these cores differ from a Cortex-M3, for the front end and the optimizer. Millicode makes up for the arithmetic.

use planish_target::{MemoryAccess, TargetSpec, Tuning, Unaligned};

use super::limit::LIMIT_BITS;

pub fn spec(thumb2: TargetSpec) -> TargetSpec {
    TargetSpec {
        // Those are a word's offsets. Selection puts what a narrower access cannot reach in a register.
        memory: MemoryAccess {
            unaligned: Unaligned::EmulatedWithHalfwords,
            short_offsets: Some(0..=127),
            ..thumb2.memory
        },
        immediate_span: Some(LIMIT_BITS),
        borrows_host_registers: false,
        // A test takes 4 bytes and 2 cycles; a table takes 14 bytes and its entries, and 8 cycles.
        tuning: Tuning {
            add_immediate: 256,
            spare_registers: 4,
            tests_per_table: 4,
            entries_per_test: 4,
            has_cheap_branches: true,
            pointer_reach: 64,
            shares_accesses: false,
            pins_first_address: false,
        },
        ..thumb2
    }
}
