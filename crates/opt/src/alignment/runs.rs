//! Tests the alignment of a run of accesses in a block at once. If that fails, a cold copy of the run takes any address,
//! and then joins the quick one.

use cranelift_entity::SecondaryMap;
use planish_ir::{Args, Block, Builder, Cfg, Edge, Function, Op, Origin, Terminator, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{doubtful, set_alignment};
use crate::edit::{Copier, use_counts};

/// How many instructions may be copied to spare one more access a test of its own.
const MAX_GAP: usize = 10;
const MAX_LENGTH: usize = 128;
/// How many outcomes of tests may wait in registers for a later run.
const MAX_OUTCOMES: usize = 2;
/// How many additions are looked through for the part of an address that decides its alignment.
const MAX_DEPTH: usize = 4;

/// The bits of `root + skew` that `mask` has must be zero.
#[derive(Clone, Copy)]
struct Test {
    root: Value,
    skew: u64,
    mask: u64,
    /// A value with the same low bits as that sum, if one is computed anyway.
    sum: Option<Value>,
}

/// The instructions from the first access to the last, by their positions in the block.
struct Run {
    start: usize,
    end: usize,
    tests: SmallVec<[Test; 4]>,
    accesses: Vec<Value>,
    /// Whether the guest expects its accesses to be misaligned, so that the other copy is not cold.
    is_packed: bool,
}

/// A pointer as a root plus a constant, apart from multiples of 4.
pub fn root_of(function: &Function, mut pointer: Value) -> (Value, u64) {
    let low_bits = |value: Value| match (function.op(value), function.args(value)) {
        (Op::Const(bits), _) => Some(bits),
        (Op::Context, _) => Some(0),
        (Op::Add, &[a, b]) if function.op(a) == Op::Context => function.as_constant(b),
        (Op::Shl, &[_, count]) => function.as_constant(count).filter(|count| count % 32 >= 2).map(|_| 0),
        (Op::Mul | Op::And, &[_, bits]) => function.as_constant(bits).filter(|bits| bits % 4 == 0).map(|_| 0),
        _ => None,
    };
    let mut skew = 0u64;
    for _ in 0..MAX_DEPTH {
        let (Op::Add, &[a, b]) = (function.op(pointer), function.args(pointer)) else { break };
        let Some((rest, bits)) = low_bits(b).map(|bits| (a, bits)).or(low_bits(a).map(|bits| (b, bits))) else { break };
        (pointer, skew) = (rest, skew.wrapping_add(bits));
    }
    (pointer, skew)
}

fn find_runs(function: &Function, insts: &[Value]) -> Vec<Run> {
    let positions: FxHashMap<Value, usize> = insts.iter().copied().zip(0..).collect();
    let (mut runs, mut is_open) = (Vec::<Run>::new(), false);
    for (at, &inst) in insts.iter().enumerate() {
        is_open &= !function.op(inst).is_call() && function.op(inst) != Op::Charge;
        let Some(access) = doubtful(function, inst).filter(|it| !it.is_packed || it.bytes > 2) else { continue };
        let (pointer, mask) = (function.args(inst)[0], u64::from(access.bytes.min(4)) - 1);
        let (root, skew) = root_of(function, pointer);
        let mut test = Test { root, skew: skew.wrapping_add(access.offset as u64) & mask, mask, sum: None };
        let is_before = |value: Value, start: usize| positions.get(&value).is_none_or(|&own| own < start);
        if !runs.last().is_some_and(|run| {
            is_open
                && run.is_packed == access.is_packed
                && at - run.end <= MAX_GAP
                && at - run.start < MAX_LENGTH
                && is_before(root, run.start)
        }) {
            runs.push(Run {
                start: at,
                end: at,
                tests: SmallVec::new(),
                accesses: Vec::new(),
                is_packed: access.is_packed,
            });
        }
        let run = runs.last_mut().expect("there is one now");
        test.sum = Some(pointer).filter(|&it| access.offset as u64 & mask == 0 && is_before(it, run.start));
        match run.tests.iter_mut().find(|other| other.root == root) {
            // Both cannot be aligned, so this one stays as it is.
            Some(other) if (other.skew ^ test.skew) & mask.min(other.mask) != 0 => continue,
            Some(other) if other.mask < mask => *other = test,
            Some(_) => {}
            None => run.tests.push(test),
        }
        run.accesses.push(inst);
        (run.end, is_open) = (at + 1, true);
    }
    // Two bytes cost hardly more than a test and a half.
    runs.retain(|run| run.accesses.len() > run.tests.len() || run.tests.iter().any(|test| test.mask == 3));
    runs
}

/// The latest outcomes of lone tests, by root, skew and mask, with no call or join since. A branch on one needs no `and`.
type Outcomes = SmallVec<[((Value, u64, u64), Value); MAX_OUTCOMES]>;

pub fn test_runs(function: &mut Function) {
    let (rare, mut uses, cfg) = (function.rare_blocks(), use_counts(function), Cfg::new(function));
    let mut at_end: SecondaryMap<Block, Outcomes> = SecondaryMap::new();
    for &block in cfg.order.iter().filter(|&&block| !rare[block]) {
        let mut outcomes = if let [only] = cfg.preds(block) { at_end[*only].clone() } else { Outcomes::new() };
        let (insts, term) =
            (std::mem::take(&mut function.blocks[block].insts), std::mem::take(&mut function.blocks[block].term));
        let has_doubts = insts.iter().any(|&inst| doubtful(function, inst).is_some());
        let runs = if has_doubts { find_runs(function, &insts) } else { Vec::new() };
        let (mut builder, mut done) = (Builder::new(function, block), 0);
        let keep = |builder: &mut Builder, outcomes: &mut Outcomes, insts: &[Value]| {
            outcomes.truncate(if insts.iter().any(|&inst| builder.function.op(inst).is_call()) {
                0
            } else {
                MAX_OUTCOMES
            });
            builder.function.blocks[builder.block].insts.extend(insts);
        };
        // A test may use a value that an earlier run defines.
        runs.iter().flat_map(|run| &run.tests).for_each(|test| uses[test.sum.unwrap_or(test.root)] += 1);
        for run in runs {
            keep(&mut builder, &mut outcomes, &insts[done..run.start]);
            builder.function.origin = builder.function.values[insts[run.start]].origin;
            let key = if let [test] = run.tests[..] { Some((test.root, test.skew, test.mask)) } else { None };
            let known = outcomes.iter().find(|outcome| Some(outcome.0) == key).map(|outcome| outcome.1);
            let is_misaligned = known.unwrap_or_else(|| misalignment(&mut builder, &run.tests));
            outcomes.insert_many(0, key.filter(|_| known.is_none()).map(|key| (key, is_misaligned)));
            split(&mut builder, &insts[run.start..run.end], &run, is_misaligned, &uses);
            done = run.end;
        }
        keep(&mut builder, &mut outcomes, &insts[done..]);
        builder.function.blocks[builder.block].term = term;
        at_end[block] = outcomes;
    }
    function.origin = Origin::NONE;
}

/// An i32 that is zero if all the tests pass.
fn misalignment(builder: &mut Builder, tests: &[Test]) -> Value {
    let parts = [3, 1].map(|mask| {
        let sum = |test: &Test| match test.sum {
            Some(sum) => sum,
            None if test.skew == 0 => test.root,
            None => builder.binary_with(Op::Add, test.root, test.skew),
        };
        let sums = Vec::from_iter(tests.iter().filter(|test| test.mask == mask).map(sum));
        let all = sums.into_iter().reduce(|a, b| builder.binary(Op::Or, a, b))?;
        Some(builder.binary_with(Op::And, all, mask))
    });
    parts.into_iter().flatten().reduce(|a, b| builder.binary(Op::Or, a, b)).expect("a run has a test")
}

fn is_recomputed(function: &Function, inst: Value) -> bool {
    function.ty(inst).bits() > 32 || function.op(inst).is_int_comparison()
}

/// Emits the branch and both copies of `insts`, and leaves the builder at their join.
fn split(builder: &mut Builder, insts: &[Value], run: &Run, is_misaligned: Value, uses: &SecondaryMap<Value, u32>) {
    let [quick, cold, join]: [Block; 3] = std::array::from_fn(|_| builder.function.add_block(&[]));
    let detour = if run.is_packed { Edge::new(cold, &[]) } else { Edge::cold(cold, &[]) };
    builder.end(Terminator::branch(is_misaligned, detour, Edge::new(quick, &[])));

    // Arithmetic that the run's effects do not need moves after the join, and so is not copied.
    let function = &mut *builder.function;
    let (mut inner_uses, mut copied, mut moved) = (FxHashMap::<Value, u32>::default(), Vec::new(), Vec::new());
    for &inst in insts.iter().rev() {
        if function.op(inst).is_arithmetic() && !inner_uses.contains_key(&inst) {
            moved.push(inst);
            continue;
        }
        // A pair or a comparison cannot pass through the join, so a later user computes it again.
        if function.op(inst).is_arithmetic() && uses[inst] > inner_uses[&inst] && is_recomputed(function, inst) {
            moved.push(inst);
            function.args(inst).iter().for_each(|&arg| _ = inner_uses.entry(arg).or_default());
            copied.push(inst);
        } else {
            function.args(inst).iter().for_each(|&arg| *inner_uses.entry(arg).or_default() += 1);
            copied.push(inst);
        }
    }
    copied.reverse();
    moved.reverse();
    let outlives = |it: &Value| uses[*it] > inner_uses.get(it).copied().unwrap_or(0) && !moved.contains(it);
    let results = Vec::from_iter(copied.iter().copied().filter(outlives));
    for block in [quick, cold] {
        let mut copier = Copier::default();
        function.blocks[block].insts = copied.iter().map(|&inst| copier.inst(function, inst)).collect();
        run.accesses.iter().filter(|_| block == quick).for_each(|&inst| set_alignment(function, copier.value(inst), 4));
        Builder::new(function, block).jump(join, &Args::from_iter(results.iter().map(|&it| copier.value(it))));
    }
    // The original values become the parameters of the join, so their later uses stay as they are.
    for &result in &results {
        let inst = &mut function.values[result];
        (inst.op, inst.args) = (Op::Param, Args::new());
    }
    (function.blocks[join].params, function.blocks[join].insts) = (results, moved);
    builder.block = join;
}
