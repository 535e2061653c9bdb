//! Turns a switch with few cases into comparisons, and splits one whose table is too long for a jump.

use planish_ir::{Builder, Edge, Exit, Function, Op, Origin, Terminator, Type, Value, Weight};
use planish_target::Tuning;
use rustc_hash::FxHashMap;

use crate::edit::split_edge;
use crate::{Context, Level};

pub fn lower_switches(function: &mut Function, context: &Context) {
    let cold = function.cold_blocks();
    let mut pending: Vec<_> = function.blocks.keys().collect();
    while let Some(block) = pending.pop() {
        if !matches!(function.blocks[block].term.exit, Exit::Switch(_)) {
            continue;
        }
        let Terminator { exit: Exit::Switch(table), args, mut edges, origin } =
            std::mem::take(&mut function.blocks[block].term)
        else {
            continue;
        };
        function.origin = origin;
        let mut builder = Builder::new(function, block);
        let runs = table.chunk_by(|a, b| a == b).filter(|run| run[0] != 0).count();
        let Tuning { tests_per_table, entries_per_test, .. } = context.target.tuning;
        let most_tests =
            if context.level == Level::Speed { tests_per_table } else { 2 + table.len().min(64) / entries_per_test };
        if runs <= most_tests {
            test_runs(&mut builder, args[0], &table, &edges, Weight::cold_if(cold[block]));
        } else if table.len() <= context.target.longest_jump_table {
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

/// Emits one test for each run of equal table entries. `weight` is for the edges from one test to the next.
fn test_runs(builder: &mut Builder, index: Value, table: &[u32], edges: &[Edge], weight: Weight) {
    let mut first: u64 = 0;
    for run in table.chunk_by(|a, b| a == b) {
        if run[0] != 0 {
            let hits = if run.len() == 1 {
                builder.binary_with(Op::Eq, index, first)
            } else {
                let distance =
                    if first == 0 { index } else { builder.binary_with(Op::Add, index, first.wrapping_neg()) };
                let length = builder.constant(Type::I32, run.len() as u64);
                builder.binary(Op::LtU, distance, length)
            };
            let onward = builder.function.add_block(&[]);
            builder.end(Terminator::branch(hits, edges[run[0] as usize].clone(), Edge::weighted(onward, &[], weight)));
            builder.block = onward;
        }
        first += run.len() as u64;
    }
    builder.end(Terminator::jump(edges[0].clone()));
}
