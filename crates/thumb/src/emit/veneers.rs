//! A conditional branch reaches 1 MiB. Where one to another function might not, it goes to a veneer: a `b.w` that lies
//! between two functions, and serves all that follow within reach.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{Declaration, FuncId, Program, Symbol};
use planish_mach::link::{Assembled, Reference, Target};
use planish_object::RelocationKind;
use rustc_hash::FxHashMap;

use super::encode::relative::Reach;
use super::write;

/// Describes one of the functions that [`add`] returns.
pub enum Item {
    /// The input function with this index, and the veneer that it uses for each target.
    Function {
        index: usize,
        veneers: BTreeMap<FuncId, FuncId>,
    },
    Veneer(FuncId),
}

pub fn add(program: &mut Program, functions: Vec<Assembled>) -> (Vec<Assembled>, Vec<Item>) {
    let targets_of = |function: &Assembled| function.references.iter().filter_map(conditional_target).collect();
    let targets: Vec<BTreeSet<FuncId>> = functions.iter().map(targets_of).collect();
    // Where each function would start and end if all had padding, and veneers for every target.
    let (mut extents, mut bound) = (FxHashMap::default(), 0);
    for (function, targets) in functions.iter().zip(&targets) {
        let start = bound;
        bound += (4 * targets.len() + 2 + function.bytes.len()) as i64;
        extents.insert(function.id, (start, bound));
    }

    let reach = Reach::WIDE_IF.backward();
    let (mut all, mut offset) = ((Vec::new(), Vec::new()), 0);
    let mut latest_veneer: FxHashMap<FuncId, (FuncId, i64)> = FxHashMap::default();
    for (index, (mut function, targets)) in functions.into_iter().zip(targets).enumerate() {
        let (start, end) = extents[&function.id];
        let (latest_end, mut veneers) = (offset + end - start, BTreeMap::new());
        for target in targets {
            if extents.get(&target).is_some_and(|&(from, to)| end.max(to) - start.min(from) <= reach) {
                continue;
            }
            if latest_veneer.get(&target).is_none_or(|&(_, place)| latest_end - place > reach) {
                let name = format!("{}.veneer", program.declarations[target].name);
                let id = program.declarations.push(Declaration::private(name, Vec::new(), Vec::new()));
                latest_veneer.insert(target, (id, offset));
                all.extend([(write::jump(id, target), Item::Veneer(target))]);
                offset += 4;
            }
            veneers.insert(target, latest_veneer[&target].0);
        }
        for reference in &mut function.references {
            if let Some(&veneer) = conditional_target(reference).and_then(|target| veneers.get(&target)) {
                reference.target = Target::Symbol(Symbol::Func(veneer));
            }
        }
        offset = ((offset as usize).next_multiple_of(function.align as usize) + function.bytes.len()) as i64;
        all.extend([(function, Item::Function { index, veneers })]);
    }
    all
}

fn conditional_target(reference: &Reference) -> Option<FuncId> {
    match (reference.kind, reference.target) {
        (RelocationKind::ThumbJumpIf, Target::Symbol(Symbol::Func(to))) => Some(to),
        _ => None,
    }
}
