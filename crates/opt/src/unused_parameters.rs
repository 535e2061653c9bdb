//! Removes the parameters that a function does not use, and its results if no caller uses any.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Exit, FuncId, Function, Op, Program, References};

use crate::Summary;
use crate::calls::{called, is_called_only_directly};
use crate::edit::use_counts;

/// Returns which parameters each function keeps.
pub fn remove_unused_parameters(
    program: &mut Program,
    references: &References,
    summaries: &mut SecondaryMap<FuncId, Summary>,
) -> SecondaryMap<FuncId, Option<Vec<bool>>> {
    let graph = CallGraph::of(program, references);
    let mut gives_results: SecondaryMap<FuncId, bool> = SecondaryMap::new();
    let mut kept: SecondaryMap<FuncId, Option<Vec<bool>>> = SecondaryMap::new();
    for (id, body) in program.functions() {
        for &inst in body.blocks.values().flat_map(|block| &block.insts) {
            if let Op::Result(_) = body.op(inst)
                && let Op::Call(callee) = body.op(body.args(inst)[0])
            {
                gives_results[callee] = true;
            }
        }
        // A tail call ties the caller's results to the callee's.
        for call in body.tail_calls() {
            gives_results[id] = true;
            if let Op::Call(callee) = call {
                gives_results[callee] = true;
            }
        }
        if is_called_only_directly(program, &graph, id) && program.pointers[id].is_empty() {
            let uses = use_counts(body);
            kept[id] = Some(body.blocks[Function::ENTRY].params.iter().map(|&param| uses[param] > 0).collect());
        }
    }
    fn keep<T>(kept: &[bool]) -> impl FnMut(&mut T) -> bool {
        let mut kept = kept.iter();
        move |_| kept.next() == Some(&true)
    }
    let loses_any = |callee: FuncId| kept[callee].as_ref().is_some_and(|kept| kept.contains(&false));
    for (id, body) in program.bodies.iter_mut().filter_map(|(id, body)| Some((id, body.as_mut()?))) {
        if called(&references[id]).any(loses_any) {
            for &inst in body.blocks.values().flat_map(|block| &block.insts) {
                if let Op::Call(callee) = body.values[inst].op
                    && let Some(kept) = &kept[callee]
                {
                    body.values[inst].args.retain(keep(kept));
                }
            }
        }
        let Some(kept) = &kept[id] else { continue };
        let signature = &mut program.declarations[id].signature;
        signature.params.retain_mut(keep(kept));
        program.funcrefs[id].params.retain_mut(keep(kept));
        body.blocks[Function::ENTRY].params.retain_mut(keep(kept));
        if !gives_results[id] {
            signature.results.clear();
            program.funcrefs[id].results.clear();
            summaries[id].results.clear();
            body.blocks
                .values_mut()
                .filter(|block| block.term.exit == Exit::Return)
                .for_each(|block| block.term.args.clear());
        }
    }
    kept
}
