//! Calls, entries and returns: moves values to and from where the target's [`Abi`] puts them.

use planish_ir::{Convention, Function, Op, Pointee, Pointer, Value};

use super::{Control, Incoming, Select};
use crate::convention::{Abi, Area, Binding, CallOperands, Callee, Location};
use crate::{Cause, Remat};

/// Whether a call or the entry defines the values of this operation.
pub fn is_received<A: Abi>(op: Op) -> bool {
    matches!(op, Op::Result(_)) || (op == Op::ReturnAddress && A::RETURN_ADDRESS.is_some())
}

pub fn entry<'a, S: Select<'a>>(selector: &mut S) {
    let view = selector.view();
    let (function, signature) = (view.function, &view.program.declarations[view.id].signature);
    let params = function.blocks[Function::ENTRY].params.iter().copied().zip(selector.abi().layout(signature).params);
    let return_address = function.return_address().zip(S::Abi::RETURN_ADDRESS.map(Location::Reg));
    let Incoming { defs, after, .. } =
        receive(selector, signature.convention, params.chain(return_address), Area::Incoming);
    selector.control(Control::Entry(Box::new(CallOperands { defs, ..CallOperands::default() })));
    selector.parts().2.extend(after);
}

pub fn ret<'a>(selector: &mut impl Select<'a>, results: &[Value]) {
    let (program, id) = (selector.view().program, selector.view().id);
    let layout = selector.abi().layout(&program.declarations[id].signature);
    let uses = pass(selector, results, &layout.results, Area::Incoming);
    selector.control(Control::Return(only_using(uses)));
}

pub fn raise<'a, S: Select<'a>>(selector: &mut S, code: Value) {
    let uses = pass(selector, &[code], &[Location::Reg(S::Abi::TRAP_CODE)], Area::Outgoing);
    selector.control(Control::Raise(only_using(uses)));
}

/// `following` are the instructions after the call, which start with its results.
pub fn call<'a, S: Select<'a>>(selector: &mut S, call: Value, following: &[Value]) -> Result<(), Cause> {
    let view = selector.view();
    let (program, function, own) = (view.program, view.function, &view.program.declarations[view.id]);
    let is_tail_call = function.blocks[view.block].tail_call() == Some(call);
    let target = if is_tail_call { S::Abi::TAIL_CALL_TARGET } else { S::Abi::CALL_TARGET };
    let (op, signature) = (function.op(call), program.signature_of(function.op(call)));
    let (callee, (code, args)) = match op {
        Op::Call(id) => (Callee::Direct(id), function.args(call).split_at(0)),
        _ => (Callee::Indirect(target), function.args(call).split_at(1)),
    };
    let layout = selector.abi().layout(signature);
    selector.view().outgoing_bytes = selector.view().outgoing_bytes.max(layout.stack_bytes);
    let mut uses = pass(selector, args, &layout.params, Area::Outgoing);
    let is_target_free = code.is_empty() || uses.iter().all(|used| used.at != target);
    uses.extend(pass(selector, code, &[Location::Reg(target)], Area::Outgoing));

    if is_tail_call {
        // A tail call has no frame for stack arguments, and cannot undo what a C function's prologue has set up.
        if layout.stack_bytes > 0 || own.signature.convention != Convention::Private || !is_target_free {
            return Err(Cause::TailCall);
        }
        selector.control(Control::TailCall(callee, only_using(uses)));
        return Ok(());
    }
    let results = following.iter().map_while(|&value| match function.op(value) {
        Op::Result(index) => Some((value, layout.results[index as usize])),
        _ => None,
    });
    let Incoming { defs, after, .. } = receive(selector, signature.convention, results, Area::Outgoing);
    let is_result = |pointer: &Pointer| matches!(pointer.to, Pointee::Readable { .. });
    let gives_pointer = matches!(op, Op::Call(id) if program.pointers[id].iter().any(is_result));
    let operands = CallOperands { uses, defs, clobbers: layout.clobbers, gives_pointer };
    selector.control(Control::Call(op, callee, Box::new(operands)));
    selector.parts().2.extend(after);
    Ok(())
}

fn only_using(uses: Vec<Binding>) -> Box<CallOperands> {
    Box::new(CallOperands { uses, ..CallOperands::default() })
}

/// Stores what goes on the stack, and returns what must be in which register.
fn pass<'a>(selector: &mut impl Select<'a>, values: &[Value], locations: &[Location], area: Area) -> Vec<Binding> {
    let mut uses = Vec::new();
    for (&value, &location) in values.iter().zip(locations) {
        match location {
            Location::Stack(offset) => selector.store_on_stack(value, area, offset),
            Location::Reg(_) | Location::Pair(..) | Location::Split(..) => {
                selector.pass_in_registers(value, location, &mut uses)
            }
        }
    }
    uses
}

fn receive<'a, S: Select<'a>>(
    selector: &mut S,
    convention: Convention,
    values: impl Iterator<Item = (Value, Location)>,
    area: Area,
) -> Incoming<S::Inst> {
    let values = values.filter(|&(value, _)| selector.is_wanted(value)).collect();
    let mut incoming = Incoming { convention, values, defs: Vec::new(), after: Vec::new() };
    for index in 0..incoming.values.len() {
        let (value, location) = incoming.values[index];
        let Location::Stack(offset) = location else {
            selector.receive_in_registers(value, location, &mut incoming);
            continue;
        };
        for (reg, inst) in selector.loads_from_stack(value, area, offset) {
            match area {
                // Nothing overwrites a stack parameter, so it can be rematerialized by a load at each use.
                Area::Incoming => selector.code().set_remat(reg, Remat { inst, cheap: false }),
                Area::Outgoing | Area::Spills | Area::Locals => incoming.after.push(inst),
            }
        }
    }
    incoming
}
