//! The order of the passes. A step runs its passes if all its conditions hold.

use super::conditions::Condition::{self, *};
use super::passes::*;
use Order::*;
use Stage::{Program, Walk};

pub type Step = (&'static [Condition], &'static [FunctionPass]);

pub enum Stage {
    /// Passes over the program as a whole.
    Program(&'static [Condition], &'static [ProgramPass]),
    /// Passes over each function: a function goes through all the steps at once, in parallel with other functions. The
    /// number is the walk's estimated percentage of the remaining compile time, for the progress display.
    Walk(&'static [Condition], Order, u64, &'static [Step]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// A function can inline its callees, and knows what they write and return.
    CalleesFirst,
    /// Like `CalleesFirst`, for the support routines alone.
    RoutinesOnly,
    /// A function knows what holds of its arguments at every call.
    CallersFirst,
    Unordered,
}

#[rustfmt::skip]
pub const PIPELINE: &[Stage] = &[
    Program(&[],                  &[UNREFERENCED]),
    Program(&[NoVectors],         &[SCALARIZE]),
    Program(&[],                  &[TAIL_CALLS]),
    Walk(&[Optimizing], CalleesFirst, 25, BOTTOM_UP),
    Program(&[Optimizing],        &[UNREFERENCED, GUEST_STACK]),
    Walk(&[Optimizing, Pairs], CallersFirst, 25, &[
        (&[],                     &[SIMPLIFY, SHORT_COPIES, FLOW]),
        (&[Speed],                &[RECIPROCALS, WIDEN_COUNTERS]),
        (&[],                     &[HOIST]),
        (&[Speed, DropsChecks, Flat, Did(HOIST)], &[VERSION_LOOPS, FLOW]),
        (&[],                     &[COMPACT]),
    ]),
    Walk(&[Optimizing, Word64], CallersFirst, 25, &[
        (&[Vectors],              &[PACK_F16]),
        (&[Did(PACK_F16)],        &[SIMPLIFY, FLOW, JOIN_LANES]),
        (&[Speed],                &[RECIPROCALS, DEMANDED_BITS, RETIRE_COUNTERS]),
        (&[Size],                 &[DEMANDED_BITS, HOIST]),
        (&[Did(HOIST)],           &[FLOW]),
        (&[Did(RETIRE_COUNTERS)], &[FLOW, LOWER_OFFSETS]),
        (&[DidNot(RETIRE_COUNTERS)], &[LOWER]),
        (&[],                     &[SHORT_COPIES, FLOW, COMPACT]),
    ]),
    Program(&[Optimizing],        &[UNUSED_PARAMETERS]),
    Program(&[Sparse, Speed],     &[SPARSE_VARIABLES]),
    Walk(&[Sparse], Unordered, 0, &[
        (&[Speed, DropsChecks],   &[SPARSE_LOOPS, FLOW, SPARSE_REGIONS, FLOW, SHORT_COPIES]),
        (&[],                     &[SPARSE_CALLS, COMPACT]),
    ]),
    Program(&[Sparse],            &[SPARSE_LOWERED]),
    Program(&[],                  &[ROUTINES]),
    Walk(&[], RoutinesOnly, 0, BOTTOM_UP),
    Program(&[],                  &[UNREFERENCED]),
    Program(&[Optimizing, StrictAlignment], &[LOW_BITS]),
    Walk(&[], Unordered, 30, &[
        (&[Pairs],                &[DEAD_CODE, OPERATIONS, SPLIT_PARAMETERS, LOWER, FLOW]),
        (&[Pairs, Optimizing],    &[DEMANDED_BITS]),
        (&[Did(DEMANDED_BITS)],   &[LOWER, FLOW]),
        (&[Pairs, Speed, DropsChecks], &[STEP_POINTERS]),
        (&[Did(STEP_POINTERS)],   &[RETIRE_COUNTERS, FLOW, COMPACT, LOWER_OFFSETS, FLOW]),
        (&[Did(STEP_POINTERS)],   &[UNROLL_LOOPS]),
        (&[Did(UNROLL_LOOPS)],    &[FLOW, COMPACT, LOWER_OFFSETS, FLOW]),
        (&[Word64],               &[OPERATIONS]),
        (&[Word64, Either(&[Did(OPERATIONS), Unoptimized])], &[LOWER, FLOW]),
        (&[Optimizing, ShortOffsets], &[REBASE]),
        (&[Optimizing, DropsChecks], &[MERGE_CHECKS]),
        (&[Optimizing, DropsChecks, PackedProducts], &[DOT_PRODUCTS]),
        (&[Optimizing, ShortOffsets], &[DEAD_CODE, ADDRESSES]),
        (&[Optimizing, StrictAlignment], &[KNOWN_ALIGNMENT, FLOW]),
        (&[StrictAlignment],      &[ALIGNMENT]),
        (&[Guarded],              &[GUARDS]),
        (&[],                     &[CHECKS, SWITCHES, DEAD_CODE]),
        (&[Optimizing, CheapBranches], &[SHORT_CIRCUITS]),
        (&[Did(SHORT_CIRCUITS)],  &[DEAD_CODE]),
        (&[Optimizing],           &[RECOMPUTE, SINK]),
        (&[],                     &[COMPACT]),
    ]),
    Program(&[],                  &[UNUSED_ROUTINES, STACK_CHECKS, CATCHING, CENSUS]),
    Walk(&[], Unordered, 0, &[
        (&[FuelInField],          &[CHARGES]),
        (&[LocatesTraps],         &[TRAP_SITES]),
    ]),
];

#[rustfmt::skip]
pub const BOTTOM_UP: &[Step] = &[
    (&[],                         &[SHORT_SWITCHES, INLINE, FLOW, SHORT_COPIES]),
    (&[Either(&[Pairs, Inlinable, MayConvertF16])], &[SIMPLIFY, FLOW]),
    (&[MayConvertF16],            &[RECOGNIZE_F16]),
    (&[Did(RECOGNIZE_F16)],       &[SIMPLIFY, FLOW]),
    (&[],                         &[COMPACT]),
];
