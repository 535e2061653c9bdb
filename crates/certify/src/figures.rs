//! Works out the figures that bound the native stack, callees first.

use planish_check::budget::{Figure, needs};
use planish_check::certificate::{Contract, flag};
use planish_check::isa::Isa;
use planish_check::{Checker, Fault, StackUse};
use rustc_hash::FxHashMap;

use crate::Draft;
use crate::function::Proved;

pub fn fill_in<I: Isa>(checker: &Checker<I>, proved: &[Proved], draft: &mut Draft) -> Result<(), Fault> {
    let key = |contract: &Contract| (contract.flags & (flag::IMPORT | flag::TYPE), contract.offset);
    let index_of: FxHashMap<_, usize> = draft.contracts.iter().map(key).zip(0..).collect();
    let mut uses: Vec<Vec<StackUse>> = proved.iter().map(|function| function.stack_uses.clone()).collect();
    uses.resize(draft.contracts.len(), Vec::new());
    // A type's contract is like that of a function which goes straight to any member of the type.
    for table in &draft.tables {
        for index in 0..table.length {
            if let Some((general, member)) = checker.member(table, index)? {
                uses[general as usize].push(StackUse { depth: 0, checked_at: None, callee: Some(member) });
            }
        }
    }

    let (mut callers, mut waits) = (vec![Vec::new(); uses.len()], vec![0; uses.len()]);
    for (caller, used) in uses.iter().enumerate().flat_map(|(caller, uses)| uses.iter().map(move |used| (caller, used)))
    {
        if let Some(callee) =
            used.callee.filter(|_| used.checked_at.is_none() || draft.contracts[caller].has(flag::ENTRY))
        {
            callers[index_of[&key(&callee)]].push(caller);
            waits[caller] += 1;
        }
    }
    let mut order = Vec::from_iter((0..uses.len()).filter(|&function| waits[function] == 0));
    for next in 0..uses.len() {
        for &caller in &callers[*order.get(next).ok_or(Fault::StackBound)?] {
            waits[caller] -= 1;
            order.extend((waits[caller] == 0).then_some(caller));
        }
    }
    // The second round is for the calls after a check, whose callees may come later.
    for &function in order.iter().chain(&order) {
        for used in &uses[function] {
            let callee = used.callee.map(|callee| draft.contracts[index_of[&key(&callee)]]);
            for (figure, bytes) in needs(&draft.policy, &draft.contracts[function], StackUse { callee, ..*used }) {
                let stated = match figure {
                    Figure::Stack => &mut draft.contracts[function].stack,
                    Figure::StackToImport => &mut draft.contracts[function].stack_to_import,
                    Figure::PastCheck => &mut draft.policy.past_check,
                    Figure::PastCheckToImport => &mut draft.policy.past_check_to_import,
                    Figure::BeforeCheck => &mut draft.policy.before_check,
                    Figure::Lead => &mut draft.policy.lead,
                    // The instance has its room already, and the check will hold the code to that.
                    Figure::Suspended => continue,
                };
                *stated = u32::try_from(bytes).map_err(|_| Fault::StackBound)?.max(*stated);
            }
        }
    }
    Ok(())
}
