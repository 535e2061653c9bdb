//! What kind of function each is, and what it needs of its callers.

use planish_check::certificate::flag;
use planish_ir::{CallGraph, ContextSource, Exit, FuncId, Function, Linkage, Op, Pointee};
use planish_wasm::Interface;
use planish_wasm::fixed::Routine;
use rustc_hash::FxHashSet;

use super::Compiled;
use crate::isolation::architecture::Architecture;

fn all(flags: &[(bool, u32)]) -> u32 {
    flags.iter().fold(0, |all, &(holds, flag)| if holds { all | flag } else { all })
}

impl<'a> Compiled<'a> {
    /// The flags of each function that has a contract. Any other code is checked as a part of its callers.
    pub(super) fn flags(self, architecture: Architecture) -> impl Fn(FuncId) -> Option<u32> + use<'a> {
        let Compiled { program, outline, sandbox, assumptions, interface, .. } = self;
        let graph = CallGraph::new(program);
        let is_entry = move |id: FuncId| program.declarations[id].context != ContextSource::Caller;
        let needs = |of: &dyn Fn(&Function) -> bool| graph.spread_to_callers(program, of, |id| !is_entry(id));
        let traps = needs(&Function::may_trap);
        let (suspension, suspends) = (program.runtime.suspension.as_ref(), program.suspending_functions(&graph));
        // The frames that are restored may be any function's.
        let limited_restore = suspension.filter(|_| program.runtime.stack.limit.is_some()).map(|it| it.restore);
        let needs_limit = |op| op == Op::StackCheck || self.calls_host(op) || Some(op) == limited_restore.map(Op::Call);
        let limited = needs(&|body| body.ops().any(needs_limit));
        let aligned = needs(&|body| body.ops().any(|op| self.calls_host(op)));
        let resumes = needs(&|body| suspension.is_some_and(|it| body.ops().any(|op| op == Op::Call(it.restore))));
        let entry_bodies = FxHashSet::from_iter(suspension.iter().flat_map(|it| it.entry_bodies.iter().copied()));
        let has_base = architecture == Architecture::Aarch64 && program.runtime.memories.guarded.is_some();
        let base = program.runtime.memories.guarded.map(|field| field.offset);
        let loads_base = |op| matches!(op, Op::Load(access) if Some(access.offset) == base);
        let uses_base = needs(&|body| has_base && body.ops().any(loads_base));
        move |id| {
            let (unwinds, fuel) = (outline.unwinds_by.is_some(), program.runtime.fuel);
            let needs_context = outline.calls[id].needs_context;
            let Some(body) = &program.bodies[id] else {
                if let Some(it) = suspension.filter(|it| id == it.capture || id == it.restore) {
                    let role = if id == it.capture { flag::CAPTURE } else { flag::RESTORE | flag::RESUMES };
                    let needs = flag::SUSPENDS | flag::TRAPS | flag::CONTEXT | flag::RETURNS;
                    return Some(role | needs | all(&[(limited_restore == Some(id), flag::LIMITED)]));
                }
                let is_refill = outline.refill == Some(id);
                let flags = all(&[
                    (needs_context, flag::CONTEXT),
                    (unwinds, flag::TRAPS),
                    (is_refill, flag::REFILL | flag::RETURNS),
                    (is_refill && suspension.is_some(), flag::SUSPENDS),
                ]);
                return (is_refill || outline.stubs.contains(&id)).then_some(flags);
            };
            let is_guest = (sandbox.imported_functions..interface.internals.functions).contains(&id.as_u32());
            let is_default = program.declarations[id].linkage == Linkage::Weak;
            let is_handler = is_default && program.declarations[id].name == Interface::TRAP_HANDLER;
            let runs_guest = (is_entry(id) && id != sandbox.init && !is_default) || entry_bodies.contains(&id);
            let is_metered = fuel.is_some() && (is_guest || runs_guest);
            let returns = body.blocks.values().any(|block| matches!(block.term.exit, Exit::Return | Exit::TailCall));
            Some(match is_entry(id) {
                true => all(&[
                    (true, flag::ENTRY),
                    (!is_handler, flag::RETURNS),
                    (id == sandbox.init, flag::INIT),
                    (id == sandbox.deinit, flag::DEINIT),
                    (
                        body.ops().any(|op| matches!(op, Op::Call(callee) if entry_bodies.contains(&callee))),
                        flag::SUSPENDABLE,
                    ),
                    (is_metered, flag::METERED),
                    (resumes[id], flag::RESUMES),
                    (!limited[id], flag::UNCHECKED),
                ]),
                false => all(&[
                    (returns, flag::RETURNS),
                    (needs_context, flag::CONTEXT),
                    (uses_base[id] && needs_context, flag::MEMORY),
                    (outline.limit.is_some() && outline.calls[id].needs_base, flag::MEMORY),
                    (unwinds && traps[id], flag::TRAPS | flag::CONTEXT),
                    (limited[id], flag::LIMITED | flag::CONTEXT),
                    (aligned[id], flag::ALIGNED | flag::CONTEXT),
                    (limited[id] && !body.ops().any(|op| op == Op::StackCheck), flag::UNCHECKED),
                    (
                        assumptions.use_stack_pointer[id] && program.runtime.traps.cleanup != Some(id),
                        flag::GUEST_STACK | flag::CONTEXT,
                    ),
                    (is_metered, flag::METERED),
                    // A loop that retries an import takes no fuel, but goes by way of the host's own loop.
                    (fuel.is_some_and(|it| it.refill == id || program.runtime.saves_all_registers(id)), flag::REFILL),
                    (suspends[id], flag::SUSPENDS | flag::TRAPS | flag::CONTEXT),
                    (resumes[id], flag::RESUMES),
                    (entry_bodies.contains(&id), flag::ENTRY_BODY),
                ]),
            })
        }
    }

    /// Besides WASI's hooks, only the C library's copy and fill take a buffer with a count.
    fn calls_host(self, op: Op) -> bool {
        let Compiled { program, interface, .. } = self;
        let is_bulk = |id: FuncId| {
            program.pointers[id].iter().any(|it| matches!(it.to, Pointee::Buffer { count: Some(_), .. }))
                && !interface.hooks().any(|hook| hook.c_name(&interface.name) == program.declarations[id].name)
        };
        self.program.leaves_by(op) && !matches!(op, Op::Call(id) if is_bulk(id))
    }

    pub(super) fn import_flags(self, id: FuncId) -> u32 {
        use Routine::{CallForeign, EnterHost, Grow, IsStopped, LeaveHost, PostCall, SettleLoans, Trampoline};
        let routine = self.routines.get(&id).map(|it| it.routine);
        all(&[
            (true, flag::IMPORT),
            // The only weak function that is called is the trap handler.
            (self.program.declarations[id].linkage != Linkage::Weak, flag::RETURNS),
            (self.program.declarations[id].linkage.is_external() && !self.calls_host(Op::Call(id)), flag::LIBRARY),
            (
                matches!(
                    routine,
                    Some(Grow | CallForeign | IsStopped | EnterHost | LeaveHost | SettleLoans | PostCall | Trampoline)
                ),
                flag::FIELDS,
            ),
        ])
    }
}
