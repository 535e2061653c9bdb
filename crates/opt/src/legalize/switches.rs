//! Turns a switch with few cases into comparisons, and splits one whose table is too long for a jump. With a
//! profile, the likeliest cases are tested first.

use cranelift_entity::SecondaryMap;
use planish_ir::{Builder, Edge, Exit, Function, Op, Origin, Terminator, Type, Value, Weight};
use planish_target::Tuning;
use rustc_hash::FxHashMap;

use crate::edit::split_edge;
use crate::{Context, Level};

/// A case with this share of a hot switch's runs is tested before the jump through the table.
const DOMINANT_SHARE: f64 = 0.55;

pub fn lower_switches(function: &mut Function, context: &Context) {
    let cold = function.cold_blocks();
    let has_switch = || function.blocks.values().any(|block| matches!(block.term.exit, Exit::Switch(_)));
    let rare = if function.heat.is_some() && has_switch() { function.rare_blocks() } else { SecondaryMap::new() };
    let mut pending: Vec<_> = function.blocks.keys().collect();
    while let Some(block) = pending.pop() {
        if !matches!(function.blocks[block].term.exit, Exit::Switch(_)) {
            continue;
        }
        let for_speed = context.level == Level::Speed && !rare[block];
        let Terminator { exit: Exit::Switch(table), args, mut edges, origin } =
            std::mem::take(&mut function.blocks[block].term)
        else {
            continue;
        };
        function.origin = origin;
        let mut builder = Builder::new(function, block);
        let runs = runs(&table, &edges);
        let Tuning { tests_per_table, entries_per_test, .. } = context.target.tuning;
        let most_tests = if for_speed { tests_per_table } else { 2 + table.len().min(64) / entries_per_test };
        if runs.len() <= most_tests {
            test_runs(&mut builder, args[0], &table, &edges, Weight::cold_if(cold[block]));
        } else if table.len() <= context.target.longest_jump_table {
            if let Some(run @ &Run { count: Some(count), edge, is_whole: true, .. }) = runs.first()
                && for_speed
                && f64::from(count) >= DOMINANT_SHARE * total_count(&edges) as f64
            {
                test_run(&mut builder, args[0], run, &edges, weight_of(total_count(&edges) - u64::from(count)));
                edges[edge].weight = weight_of(0);
            }
            builder.end(switch(args[0], &table, &edges));
        } else {
            let (low, high) = table.split_at(table.len() / 2);
            share_arguments(builder.function, &mut edges, [low, high]);
            let parts = [(); 2].map(|()| builder.function.add_block(&[]));
            let is_low = builder.binary_with(Op::LtU, args[0], low.len() as u64);
            builder.end(Terminator::branch(is_low, Edge::new(parts[0], &[]), Edge::new(parts[1], &[])));
            function.blocks[parts[0]].term = switch(args[0], low, &edges);
            let mut builder = Builder::new(function, parts[1]);
            let index = builder.binary_with(Op::Add, args[0], (low.len() as u64).wrapping_neg());
            builder.end(switch(index, high, &edges));
            pending.extend(parts);
        }
    }
    function.origin = Origin::NONE;
}

/// Lowers each switch on the result of a three-way comparison, early enough for rules to simplify its tests.
pub fn lower_three_way_switches(function: &mut Function) {
    for block in function.blocks.keys() {
        let term = &function.blocks[block].term;
        if matches!(&term.exit, Exit::Switch(table) if table.len() <= 3) && is_three_way(function, term.args[0]) {
            let term = std::mem::take(&mut function.blocks[block].term);
            let Exit::Switch(table) = &term.exit else { continue };
            function.origin = term.origin;
            test_runs(&mut Builder::new(function, block), term.args[0], table, &term.edges, Weight::UNKNOWN);
        }
    }
    function.origin = Origin::NONE;
}

fn is_three_way(function: &Function, value: Value) -> bool {
    let difference = if function.op(value) == Op::And { function.args(value)[0] } else { value };
    function.op(difference) == Op::Sub
        && function.args(difference).iter().all(|&it| function.op(it).is_int_comparison())
}

/// Splits each edge that has arguments and is used by both parts of a split table, so that the arguments are not
/// duplicated.
fn share_arguments(function: &mut Function, edges: &mut [Edge], parts: [&[u32]; 2]) {
    let mut named = vec![[false; 2]; edges.len()];
    named[0] = [true; 2];
    for (part, entries) in parts.into_iter().enumerate() {
        entries.iter().for_each(|&edge| named[edge as usize][part] = true);
    }
    for (edge, _) in edges.iter_mut().zip(named).filter(|(edge, named)| *named == [true; 2] && !edge.args.is_empty()) {
        split_edge(function, edge);
    }
}

/// A switch with only the edges that `table` names.
fn switch(index: Value, table: &[u32], edges: &[Edge]) -> Terminator {
    let mut kept = vec![edges[0].clone()];
    let mut numbers = FxHashMap::from_iter([(0, 0)]);
    let mut renumber = |edge: u32| {
        *numbers.entry(edge).or_insert_with(|| {
            kept.push(edges[edge as usize].clone());
            kept.len() as u32 - 1
        })
    };
    let table = table.iter().map(|&edge| renumber(edge)).collect();
    Terminator::new(Exit::Switch(table), &[index], kept)
}

/// Neighbouring entries of a table that name the same edge.
struct Run {
    first: u64,
    length: u64,
    edge: usize,
    /// Whether no other run has its edge.
    is_whole: bool,
    /// Its even share of the edge's count.
    count: Option<u32>,
}

/// The runs that do not go to the default, the likeliest first.
fn runs(table: &[u32], edges: &[Edge]) -> Vec<Run> {
    let is_counted = Edge::are_counted(edges);
    let chunks = || table.chunk_by(|a, b| a == b).map(|chunk| (chunk[0] as usize, chunk.len() as u64));
    let mut sharers = vec![0; edges.len()];
    chunks().for_each(|(edge, _)| sharers[edge] += 1);
    let (mut runs, mut first) = (Vec::new(), 0);
    for (edge, length) in chunks() {
        let count = edges[edge].weight.count().filter(|_| is_counted).map(|count| count.div_ceil(sharers[edge]));
        runs.extend((edge != 0).then_some(Run { first, length, edge, is_whole: sharers[edge] == 1, count }));
        first += length;
    }
    runs.sort_by_key(|run| std::cmp::Reverse(run.count));
    runs
}

fn total_count(edges: &[Edge]) -> u64 {
    edges.iter().filter_map(|edge| edge.weight.count()).map(u64::from).sum()
}

/// A count of 0 would make the edge cold.
fn weight_of(count: u64) -> Weight {
    Weight::of_count(count.clamp(1, u32::MAX.into()) as u32)
}

/// Emits one test for each run of equal table entries. Without counts, `weight` is for the edges from one test to the next.
fn test_runs(builder: &mut Builder, index: Value, table: &[u32], edges: &[Edge], weight: Weight) {
    let mut left = total_count(edges);
    for run in runs(table, edges) {
        left = left.saturating_sub(run.count.unwrap_or(0).into());
        test_run(builder, index, &run, edges, run.count.map_or(weight, |_| weight_of(left)));
    }
    builder.end(Terminator::jump(edges[0].clone()));
}

/// Takes the run's edge if the index is in it, and otherwise goes on by an edge of weight `onward`.
fn test_run(builder: &mut Builder, index: Value, run: &Run, edges: &[Edge], onward: Weight) {
    let hits = if run.length == 1 {
        builder.binary_with(Op::Eq, index, run.first)
    } else {
        let distance =
            if run.first == 0 { index } else { builder.binary_with(Op::Add, index, run.first.wrapping_neg()) };
        let length = builder.constant(Type::I32, run.length);
        builder.binary(Op::LtU, distance, length)
    };
    let (edge, next) = (&edges[run.edge], builder.function.add_block(&[]));
    let taken = Edge { weight: run.count.map_or(edge.weight, Weight::of_count), ..edge.clone() };
    builder.end(Terminator::branch(hits, taken, Edge::weighted(next, &[], onward)));
    builder.block = next;
}
