//! Global register allocation, with spilling decoupled from colouring.
//!
//! 1. [`next_use`] finds how far each value is from its next use.
//! 2. [`residency`] decides by those distances which values are in registers where, so that there are always
//!    enough registers.
//! 3. [`spills`] trims that plan to what is used, and places the stores; [`slots`] gives them room, with [`spans`]
//!    where live sets would be too large.
//! 4. [`graph`] and [`color`] choose a register for each live range.
//! 5. [`assign`] follows those choices where it can, and adds the moves that make the code right.
//! 6. [`check`] proves the result right, trusting none of the above.

mod apply;
mod assign;
mod check;
mod color;
mod graph;
mod leases;
mod lists;
mod moves;
mod next_use;
mod problem;
mod residency;
mod slots;
mod spans;
mod spills;
#[cfg(test)]
mod tests;

pub use check::CheckError;

use crate::{Class, Code, MachInst, Reg, RegSet};
use next_use::Budget;
use problem::Problem;

/// A target's allocatable registers, and whether to optimize for size.
#[derive(Clone, Copy, Debug)]
pub struct RegisterFile {
    /// The allocatable integer registers and float registers. No two registers may alias. A bank must have room for the
    /// uses of any one instruction, with each tied use counted twice.
    pub banks: [RegSet; 2],
    /// The registers with shorter encodings: see [`crate::RegisterHints::cheap`].
    pub cheap: RegSet,
    /// The callee-saved registers.
    pub saved: RegSet,
    pub int_bytes: u32,
    /// Whether the core renames registers, so that a move takes almost no time.
    pub has_cheap_moves: bool,
    /// Whether there are registers to spare for constants, so that they stay longer, and across preserving calls.
    pub keeps_constants: bool,
    /// The widest class that a float register may hold.
    pub widest_float: Class,
    pub for_size: bool,
}

impl RegisterFile {
    fn bank(&self, class: Class) -> RegSet {
        self.banks[bank_of(class)]
    }

    /// The class whose moves copy a whole register of the same bank as `class`.
    fn widest(&self, class: Class) -> Class {
        if class == Class::Int { class } else { self.widest_float }
    }

    fn bytes(&self, class: Class) -> u32 {
        match class {
            Class::Int => self.int_bytes,
            Class::Single => 4,
            Class::Double => 8,
            Class::Vector => 16,
        }
    }

    /// The cost of two bytes of code. Executing one instruction once per call costs about 1.
    fn size_cost(&self) -> f32 {
        if self.for_size { 1.0 } else { 0.03 }
    }

    /// The least gain that is worth a search for better colours.
    fn least_gain(&self) -> f32 {
        if self.has_cheap_moves && !self.for_size { 0.75 } else { 0.0 }
    }

    /// The cost of one instruction that executes `frequency` times per call.
    fn inst_cost(&self, frequency: f32) -> f32 {
        self.size_cost() + if self.for_size { frequency.sqrt().min(32.0) / 32.0 } else { frequency }
    }
}

fn bank_of(class: Class) -> usize {
    usize::from(class != Class::Int)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Place {
    Reg(Reg),
    /// A byte offset in the spill area.
    Slot(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    At(Place),
    Remat(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Move {
    class: Class,
    from: Source,
    to: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// The block's next instruction.
    Inst,
    Move(Move),
}

#[derive(Clone, Debug, Default)]
struct BlockAllocation {
    /// The locations of values at the start of the block, which the checker verifies.
    claims: Vec<(Reg, Place)>,
    steps: Vec<Step>,
    edge_moves: Vec<Vec<Move>>,
}

/// A claim for many blocks at once: `value` is in its slot when `from` ends, and stays there up to the start of the
/// block at position `last` in reverse postorder. The claim holds only in the blocks that `from` dominates.
#[derive(Clone, Copy, Debug)]
struct Lease {
    value: Reg,
    offset: u32,
    from: planish_ir::Block,
    last: u32,
}

#[derive(Clone, Debug)]
struct Allocation {
    /// The register of each of [`Problem::operands`].
    operands: Vec<Reg>,
    blocks: cranelift_entity::SecondaryMap<planish_ir::Block, BlockAllocation>,
    leases: Vec<Lease>,
    spill_bytes: u32,
}

fn solve(problem: &Problem, budget: Budget) -> Allocation {
    let next_uses = next_use::analyze(problem, budget);
    let mut plan = residency::plan(problem, &next_uses);
    let spills = spills::place(problem, &next_uses, &mut plan);
    let slots = slots::assign(problem, &next_uses, &spills);
    let graph = graph::build(problem, &plan, &spills);
    let colors = color::color(&problem.registers, &graph);
    assign::assign(problem, &next_uses, &plan, &spills, &slots, &graph, &colors)
}

/// Replaces every virtual register and block parameter of `code`, and returns the bytes of its spill area.
pub fn allocate<I: MachInst>(code: &mut Code<I>, registers: &RegisterFile) -> Result<u32, CheckError> {
    let problem = Problem::new(code, registers)?;
    let allocation = solve(&problem, Budget::for_size_of(&problem));
    check::check(&problem, &allocation)?;
    apply::apply(code, &problem, &allocation);
    code.forget_virtual_regs();
    Ok(allocation.spill_bytes)
}
