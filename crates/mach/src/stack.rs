//! The most native stack that a call from the host can take.
//!
//! Every cycle in the call graph has a function with an [`Op::StackCheck`] between its prologue and any call. So stack
//! use is at most the limit, plus the longest chain of frames from one check to the next.
//!
//! An import at the end of such a chain may re-enter the instance. An entry that can recurse or call an import then
//! allocates its frame and checks the limit. Any other entry has no check, so its whole chain adds to the bound.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, DataContents, FuncId, Function, Linkage, NativeStack, Op, Program};

/// A call chain: each function with its frame size in bytes.
pub type Calls = Vec<(FuncId, u32)>;

#[derive(Clone, Debug)]
pub struct StackUse {
    pub most: u32,
    /// The bound if no import calls back into the instance.
    pub without_reentry: u32,
    /// The bound before any function has checked the limit.
    pub unchecked: u32,
    /// The bound at any point where a call may be suspended.
    pub suspended: u32,
    /// The deepest chain from the host, up to the first function that checks the limit.
    pub from_host: Calls,
    /// The deepest chain that can start just within the limit. Empty if nothing recurses.
    pub past_limit: Calls,
}

impl StackUse {
    /// `allowance` is what code may use below its frame.
    pub fn of(program: &Program, graph: &CallGraph, frames: &SecondaryMap<FuncId, u32>, allowance: u32) -> StackUse {
        let NativeStack { budget, is_reentrant, .. } = program.runtime.stack;
        let has_check: SecondaryMap<FuncId, bool> =
            program.functions().map(|(id, body)| (id, body.ops().any(|op| op == Op::StackCheck))).collect();
        // An entry checks only the limit that an outer call has set, so its check does not end a chain.
        let is_private = |id: FuncId| program.declarations[id].signature.convention == Convention::Private;
        let checks: SecondaryMap<FuncId, bool> =
            has_check.iter().map(|(id, &has)| (id, has && is_private(id))).collect();
        let chains = graph.longest_chains(|id| frames[id], |id| checks[id]);
        let ids = || program.functions().map(|(id, _)| id);
        let from_host = |&id: &FuncId| {
            let declaration = &program.declarations[id];
            declaration.linkage != Linkage::Local || declaration.signature.convention == Convention::C
        };
        let weight = |&id: &FuncId| chains[id].weight;
        let (deepest_entry, deepest_check) =
            (ids().filter(from_host).max_by_key(weight), ids().filter(|&id| checks[id]).max_by_key(weight));

        let entry = deepest_entry.as_ref().map_or(0, weight);
        // The limit is counted from below the frames of the entry.
        let entry_frames = ids().filter(from_host).map(|id| frames[id]).max();
        let past_limit = |chain: u32| (2 * entry_frames.unwrap_or(0)).saturating_add(budget).saturating_add(chain);
        // Resuming a call may take it to the limit, for all that the isolation check knows, even if no check of that is left.
        let may_resume = program.runtime.suspension.is_some() && program.runtime.stack.limit.is_some() && !is_reentrant;
        let past_check = deepest_check.as_ref().map(weight).or(may_resume.then_some(0));
        let alone = past_check.map_or(entry, |chain| entry.max(past_limit(chain)));
        // An entry may call the runtime to find the limit, before it can check that.
        let before_check = |id: FuncId| {
            let callees = program.bodies[id].iter().flat_map(calls_before_check);
            frames[id] + callees.map(|callee| weight(&callee).max(frames[callee])).max().unwrap_or(0)
        };
        let inner = |id: FuncId| if has_check[id] { before_check(id) } else { weight(&id) };
        let reentered = match is_reentrant {
            true => alone.max(past_limit(entry)).saturating_add(ids().filter(from_host).map(inner).max().unwrap_or(0)),
            false => alone,
        };
        // The runtime's implicit callees may run on top of any chain, even before the limit is checked.
        let below: u32 = program.runtime.implicit_callees().map(|id| weight(&id)).sum();
        let calls = |first: Option<FuncId>| {
            let next = |&(depth, id): &(usize, FuncId)| {
                Some((depth + 1, chains[id].next.filter(|_| depth == 0 || !checks[id])?))
            };
            std::iter::successors(first.map(|id| (0, id)), next).map(|(_, id)| (id, frames[id])).collect()
        };
        let suspends = program.suspending_functions(graph);
        let suspended = match ids().any(|id| checks[id] && suspends[id]) {
            true => Some(alone),
            false => ids().filter(|id| from_host(id) && suspends[*id]).map(|id| weight(&id)).max(),
        };
        StackUse {
            suspended: suspended.map_or(0, |bytes| bytes.saturating_add(below + allowance)),
            most: reentered.saturating_add(below + allowance),
            without_reentry: alone.saturating_add(below + allowance),
            unchecked: entry.saturating_add(below + allowance),
            from_host: calls(deepest_entry),
            past_limit: calls(deepest_check),
        }
    }

    /// Fills in [`NativeStack::figures`].
    pub fn publish(&self, program: &mut Program) {
        if let Some(table) = program.runtime.stack.figures {
            let figures = [self.most.saturating_sub(program.runtime.stack.budget), self.unchecked];
            program.data[table].contents = DataContents::Table(figures.map(u32::to_le_bytes).concat());
        }
    }
}

/// The functions that may be called before the first [`Op::StackCheck`].
fn calls_before_check(body: &Function) -> Vec<FuncId> {
    let (mut callees, mut pending, mut seen) = (Vec::new(), vec![Function::ENTRY], SecondaryMap::<_, bool>::new());
    'blocks: while let Some(block) = pending.pop() {
        for &inst in &body.blocks[block].insts {
            match body.op(inst) {
                Op::StackCheck => continue 'blocks,
                Op::Call(callee) => callees.push(callee),
                _ => {}
            }
        }
        let successors = body.blocks[block].term.edges.iter().map(|edge| edge.to);
        pending.extend(successors.filter(|&next| !std::mem::replace(&mut seen[next], true)));
    }
    callees
}
