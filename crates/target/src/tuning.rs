//! Costs and sizes that steer heuristics. No value here can make code wrong.

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A constant of smaller magnitude is added in one instruction.
    pub add_immediate: u64,
    /// How many integer values a loop or an inline copy can expect to keep in registers.
    pub spare_registers: u32,
    /// How many comparisons take less time than a jump through a table.
    pub tests_per_table: usize,
    /// How many entries of a jump table take as many bytes as a comparison and its branch.
    pub entries_per_test: usize,
    /// Whether a branch costs less than making a comparison's result a number, even if it cannot be predicted.
    pub has_cheap_branches: bool,
    /// Accesses that are closer than this can share a pointer that a loop steps.
    pub pointer_reach: i64,
    /// Whether code for size makes a guest's access, of any alignment, and its bounds check one call of shared code.
    pub shares_accesses: bool,
    /// Whether a register holds what takes the first address off a pointer, so that even a lone field should use that.
    pub pins_first_address: bool,
}
