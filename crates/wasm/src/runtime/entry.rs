//! The ways into an instance.

use planish_ir::{Args, Declaration, FuncId, Linkage, Op, Pointer, Program, Space, Terminator, Trap, Type, Value};

use super::c_form::CForm;
use super::stack_limit::{check_room, set_stack_limit, thread_limit};
use super::{c_declaration, c_signature, instance_params, suspension};
use crate::emit::Emitter;
use crate::plan::recursion::Recursion;
use crate::plan::{Helper, Plan, function_id};
use crate::{Abi, Suspension, ValueType};

/// What an entry must prepare for the code that it calls.
#[derive(Clone, Copy)]
struct Demands {
    is_deep: bool,
    is_unbounded: bool,
    needs_float_modes: bool,
}

impl Demands {
    fn of(plan: &Plan, functions: &[u32]) -> Demands {
        let any = |holds: fn(&Recursion, u32) -> bool| functions.iter().any(|&it| holds(&plan.recursion, it));
        Demands {
            is_deep: any(Recursion::is_deep),
            is_unbounded: any(Recursion::is_unbounded),
            needs_float_modes: any(Recursion::needs_float_modes),
        }
    }
}

/// Who calls an entry. Another instance could not resume the call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    Host,
    Instance,
}

/// Defines the C function through which the host calls `function`.
pub fn define_plain(plan: &Plan, program: &mut Program, function: u32, name: String, linkage: Linkage) -> FuncId {
    let (form, ty) = (CForm::new(plan, function), plan.module.function_type(function));
    let catches = plan.config.abi == Abi::Instance;
    let work = |emit: &mut Emitter, pointers: &[Value], args: &[Value]| {
        emit.refuse_nulls(ty.refinements()[0], args);
        let mut results = emit.call_from_entry(function, args);
        if form.result_pointers {
            for (&pointer, result) in pointers.iter().zip(results.drain(..)) {
                // A `planish_v128` is bytes, so it may lie at any address, as guest data does.
                let space = if emit.function.ty(result) == Type::V128 { Space::Linear } else { Space::Indirect };
                emit.store_at(space, pointer, 0, result);
            }
        }
        results
    };
    let apart = define_body(plan, program, &[function], &name, &form.buffers, &ty.params, work);
    let body = plan.function(&form.signature.params, |emit, params| {
        let params = form.receive(emit, params);
        let (args, pointers) = params[instance_params(plan).len()..].split_at(ty.params.len());
        let mut results = match apart {
            Some(body) => {
                enter_body(emit, Demands::of(plan, &[function]), Caller::Host, body, &[pointers, args].concat())
            }
            None => enter(emit, function, |emit| work(emit, pointers, args)),
        };
        results.extend(catches.then(|| emit.i32(0)));
        emit.ret(&results);
    });
    let pointers = form.pointers(Pointer::reads);
    let id = program.define(Declaration { catches, ..c_declaration(plan, name, form.signature, linkage) }, body);
    (program.pointers[id], program.funcrefs[id]) = (pointers, form.funcrefs);
    id
}

/// Defines the entry through which another instance, or a host that knows no signatures, calls `function`. The first is
/// the one with [`Linkage::Local`].
pub fn define_boxed(plan: &Plan, program: &mut Program, function: u32, name: String, linkage: Linkage) -> FuncId {
    let signature = c_signature(vec![plan.config.target.word; 2], vec![Type::I32]);
    let ty = plan.module.functions[function as usize];
    let (layout, buffers) = (plan.slots(ty), vec![plan.slots_pointer(ty, 1)]);
    let load = |emit: &mut Emitter, slots| {
        emit.load_slots(slots, &layout.params, &plan.config.lower_all(&plan.module.ty(ty).params))
    };
    let work = |emit: &mut Emitter, slots, args: &[Value]| {
        if linkage == Linkage::Exported {
            emit.refuse_nulls(plan.module.ty(ty).refinements()[0], args);
        }
        let results = emit.call_from_entry(function, args);
        emit.store_slots(slots, &layout.results, &results);
        Args::new()
    };
    let apart = define_body(plan, program, &[function], &name, &buffers, &[], |emit, slots, _| {
        let args = load(emit, slots[0]);
        work(emit, slots[0], &args)
    });
    let body = plan.function(&signature.params, |emit, params| {
        let caller = if linkage == Linkage::Local { Caller::Instance } else { Caller::Host };
        if let Some(body) = apart {
            enter_body(emit, Demands::of(plan, &[function]), caller, body, &params[1..]);
        } else {
            let args = load(emit, params[1]);
            enter(emit, function, |emit| work(emit, params[1], &args));
        }
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    let catches = plan.config.abi == Abi::Instance;
    let id = program.define(Declaration { catches, ..c_declaration(plan, name, signature, linkage) }, body);
    program.pointers[id] = buffers;
    id
}

/// Defines the entries that `NAME_init` calls in turn, for the start function and the constructors. If their calls may be
/// suspended there is one, since `NAME_init` itself cannot be resumed.
pub fn define_initializers(plan: &Plan, program: &mut Program) -> Vec<FuncId> {
    let start = plan.module.start.map(|function| ("start", function));
    let all = Vec::from_iter(start.into_iter().chain(plan.module.initializer().map(|(_, it)| ("initialize", it))));
    let (functions, name) = (Vec::from_iter(all.iter().map(|it| it.1)), plan.config.local_name("initialize"));
    let call_each = |emit: &mut Emitter, _: &[Value], _: &[Value]| {
        functions.iter().flat_map(|&function| emit.call_from_entry(function, &[])).collect()
    };
    let Some(apart) = define_body(plan, program, &functions, &name, &[], &[], call_each) else {
        let define = |(name, it)| define_plain(plan, program, it, plan.config.local_name(name), Linkage::Local);
        return all.into_iter().map(define).collect();
    };
    let signature = c_signature(instance_params(plan), vec![Type::I32]);
    let body = plan.function(&signature.params, |emit, _| {
        enter_body(emit, Demands::of(plan, &functions), Caller::Host, apart, &[]);
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    vec![program.define(Declaration { catches: true, ..c_declaration(plan, name, signature, Linkage::Local) }, body)]
}

/// Defines `NAME_resume`, if calls can be suspended. It prepares for the code of any entry.
pub fn define_resume(plan: &Plan, program: &mut Program) {
    let Some(restore) = program.runtime.suspension.as_ref().map(|it| it.restore) else { return };
    let name = Suspension::resume_name(&plan.config.name);
    let apart = plan.function(&[], |emit, _| {
        emit.call(Op::Call(restore), &[], &[]);
        emit.end(Terminator::trap(Trap::NotSuspended));
    });
    let apart = suspension::define_entry_body(program, format!("{name}.body"), vec![], apart);
    let signature = c_signature(instance_params(plan), vec![Type::I32]);
    let body = plan.function(&signature.params, |emit, _| {
        emit.save_guest_stack();
        suspension::note_outermost(emit, true);
        let thread = thread_limit(emit, true);
        thread.into_iter().for_each(|limit| check_room(emit, limit));
        set_stack_limit(emit, thread, true);
        emit.switch_float_modes(Helper::EnterFloatModes);
        emit.call(Op::Call(apart), &[], &[]);
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    program.define(Declaration { catches: true, ..c_declaration(plan, name, signature, Linkage::Exported) }, body);
}

/// Defines a no-op entry for the initializer export, which `NAME_init` has already run.
pub fn define_no_op(plan: &Plan, program: &mut Program, name: String) {
    let signature = c_signature(instance_params(plan), vec![Type::I32]);
    let body = plan.function(&signature.params, |emit, _| {
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    program.define(c_declaration(plan, name, signature, Linkage::Exported), body);
}

/// If a call of the functions may be suspended, defines a private function that does an entry's `work`. That is given
/// the pointers to the `buffers`, and then the arguments.
fn define_body(
    plan: &Plan,
    program: &mut Program,
    functions: &[u32],
    entry: &str,
    buffers: &[Pointer],
    args: &[ValueType],
    work: impl FnOnce(&mut Emitter, &[Value], &[Value]) -> Args,
) -> Option<FuncId> {
    if !functions.iter().any(|&function| suspension::may_suspend(plan, function)) {
        functions.iter().for_each(|&function| keep_out_of_entry(plan, program, function));
        return None;
    }
    let params = [vec![plan.config.target.word; buffers.len()], plan.config.lower_all(args)].concat();
    let body = plan.function(&params, |emit, params| {
        work(emit, &params[..buffers.len()], &params[buffers.len()..]);
        // `NAME_resume` sets the modes, even if the entry has not.
        emit.switch_float_modes(Helper::LeaveFloatModes);
        emit.ret(&[]);
    });
    let id = suspension::define_entry_body(program, format!("{entry}.body"), params, body);
    program.pointers[id] = buffers.iter().enumerate().map(|(param, &buffer)| Pointer { param, ..buffer }).collect();
    let pointers_and_args = [&vec![ValueType::I32; buffers.len()], args].concat();
    program.funcrefs[id].params = plan.funcrefs.mask(&pointers_and_args);
    Some(id)
}

/// An entry allocates its frame before it checks the thread's stack, so `function` must not be inlined into it.
fn keep_out_of_entry(plan: &Plan, program: &mut Program, function: u32) {
    if let Some(body) = &mut program.bodies[function_id(function)] {
        body.is_never_inlined |= plan.layout.thread.is_some() && plan.recursion.is_deep(function);
    }
}

/// Comes first in every entry that runs the guest.
fn admit(emit: &mut Emitter) {
    emit.save_guest_stack();
    suspension::is_suspended(emit).into_iter().for_each(|is_busy| emit.trap_if(is_busy, Trap::Busy));
    emit.forget_abandoned_pins();
    emit.poll_stop();
}

/// Gives the stack limit to put back afterward.
fn prepare(emit: &mut Emitter, demands: Demands) -> Option<Value> {
    let thread = thread_limit(emit, demands.is_deep);
    let found = set_stack_limit(emit, thread, demands.is_unbounded);
    if demands.needs_float_modes {
        emit.switch_float_modes(Helper::EnterFloatModes);
    }
    found
}

/// Runs `work`, which calls `function` from outside. It stores the results that go through memory while the guest's float
/// modes are still in force.
fn enter(emit: &mut Emitter, function: u32, work: impl FnOnce(&mut Emitter) -> Args) -> Args {
    let (plan, demands) = (emit.plan, Demands::of(emit.plan, &[function]));
    admit(emit);
    let found = prepare(emit, demands);
    let results = work(emit);
    if demands.needs_float_modes {
        emit.switch_float_modes(Helper::LeaveFloatModes);
    }
    // Under the instance ABI the entry catches traps, and so restores the limit without this.
    if let (Some((field, found)), Abi::Direct) = (plan.layout.stack_limit.zip(found), plan.config.abi) {
        emit.store_field(field, found);
    }
    results
}

/// Calls what [`define_body`] has defined. The entry may only return after that.
fn enter_body(emit: &mut Emitter, demands: Demands, caller: Caller, body: FuncId, args: &[Value]) -> Args {
    admit(emit);
    suspension::note_outermost(emit, caller == Caller::Host);
    prepare(emit, demands);
    emit.call(Op::Call(body), args, &[])
}
