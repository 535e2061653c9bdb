//! The lines that state a program's [`Runtime`]. A field is written as its offset.

use super::Names;
use super::lex::{Line, Parsed};
use super::parse::Globals;
use super::print::list;
use crate::{
    Field, Fuel, FuelCounter, GuestStack, PrivateStackPointer, Runtime, SparseConstants, SparseMemory, Suspension,
    Symbol, TrapExit, Type,
};

/// Prints only what differs from [`Runtime::new`] with a frame field at offset 0.
pub(super) fn lines(runtime: &Runtime, names: &Names) -> Vec<String> {
    let Runtime { traps, stack, guest_stack, memories, fuel, suspension, overflow, funcref_overflow } = runtime;
    let function = |id| names.of(Symbol::Func(id));
    let optional = |text: Option<String>| text.unwrap_or_default();
    let exit = match traps.exit {
        TrapExit::Unwind { frame } => (frame.offset != 0).then(|| format!("trap unwind {}", frame.offset)),
        TrapExit::Call { handler, frame } => Some(format!(
            "trap call {}{}",
            function(handler),
            optional(frame.map(|it| format!(" frame {}", it.offset)))
        )),
    };
    let private = |PrivateStackPointer { field, first, initializer }| {
        format!(" private {} {first}{}", field.offset, optional(initializer.map(|id| format!(" by {}", function(id)))))
    };
    let register = |fuel: Fuel| if fuel.counter == FuelCounter::Register { " in_register" } else { "" };
    let lines = [
        exit,
        traps.cleanup.map(|id| format!("trap_cleanup {}", function(id))),
        traps.recorder.map(|id| format!("trap_recorder {}", function(id))),
        (stack.budget != 0).then(|| format!("stack_budget {}", stack.budget)),
        stack.limit.map(|field| format!("stack_limit {}", field.offset)),
        stack.is_reentrant.then(|| "reentrant".to_owned()),
        stack.figures.map(|id| format!("stack_figures {}", names.of(Symbol::Data(id)))),
        guest_stack.map(|GuestStack { at_entry, private: it }| {
            let wide = if at_entry.ty == Type::I64 { " wide" } else { "" };
            format!("guest_stack{wide} {}{}", at_entry.offset, optional(it.map(private)))
        }),
        overflow.map(|field| format!("overflow {}", field.offset)),
        funcref_overflow.map(|field| format!("funcref_overflow {}", field.offset)),
        fuel.map(|fuel| format!("fuel {} {}{}", fuel.slice.offset, function(fuel.refill), register(fuel))),
        suspension.as_ref().map(|Suspension { suspend, capture, restore, entry_bodies, shared_fields }| {
            let routines = [*suspend, *capture, *restore].map(function).join(" ");
            let bodies = list(entry_bodies.iter().map(|&id| function(id).to_owned()));
            let fields = list(shared_fields.iter().map(|field| format!("{} {}", field.ty.name(), field.offset)));
            format!("suspension {routines} [{bodies}] [{fields}]")
        }),
        memories.may_be_large.then(|| "large_memory".to_owned()),
        (memories.first_address != 0).then(|| format!("first_address {}", memories.first_address)),
        memories.guarded.map(|field| format!("guarded {}", field.offset)),
        memories.sparse.map(|SparseMemory { slots, ram_bytes, routines, .. }| {
            format!("sparse {slots} {ram_bytes} {}", routines.map(function).join(" "))
        }),
        memories.sparse.and_then(|it| it.constants).map(|SparseConstants { start, end, flash, offset, window }| {
            format!("sparse_constants {start} {end} {} {offset} {window}", names.of(Symbol::Data(flash)))
        }),
    ];
    lines.into_iter().flatten().collect()
}

/// Parses a line about the runtime. Returns false if the line is of another kind.
pub(super) fn parse_line(globals: &Globals, runtime: &mut Runtime, line: &mut Line) -> Parsed<bool> {
    let field = |line: &mut Line, ty| line.integer().map(|offset| Field::new(offset, ty));
    let pointer = globals.pointer;
    if line.eat("trap") {
        runtime.traps.exit = if line.eat("call") {
            let handler = globals.function(line)?;
            TrapExit::Call { handler, frame: line.eat("frame").then(|| field(line, pointer)).transpose()? }
        } else {
            line.expect("unwind")?;
            TrapExit::Unwind { frame: field(line, pointer)? }
        };
    } else if line.eat("trap_cleanup") {
        runtime.traps.cleanup = Some(globals.function(line)?);
    } else if line.eat("trap_recorder") {
        runtime.traps.recorder = Some(globals.function(line)?);
    } else if line.eat("stack_budget") {
        runtime.stack.budget = line.integer()?;
    } else if line.eat("stack_limit") {
        runtime.stack.limit = Some(field(line, pointer)?);
    } else if line.eat("reentrant") {
        runtime.stack.is_reentrant = true;
    } else if line.eat("stack_figures") {
        runtime.stack.figures = Some(globals.data(line)?);
    } else if line.eat("guest_stack") {
        let ty = if line.eat("wide") { Type::I64 } else { Type::I32 };
        let (at_entry, mut private) = (field(line, ty)?, None);
        if line.eat("private") {
            let (field, first) = (field(line, Type::I32)?, line.integer()?);
            let initializer = line.eat("by").then(|| globals.function(line)).transpose()?;
            private = Some(PrivateStackPointer { field, first, initializer });
        }
        runtime.guest_stack = Some(GuestStack { at_entry, private });
    } else if line.eat("overflow") {
        runtime.overflow = Some(field(line, Type::I64)?);
    } else if line.eat("funcref_overflow") {
        runtime.funcref_overflow = Some(field(line, pointer)?);
    } else if line.eat("fuel") {
        let (slice, refill) = (field(line, Type::I32)?, globals.function(line)?);
        let counter = if line.eat("in_register") { FuelCounter::Register } else { FuelCounter::Field };
        runtime.fuel = Some(Fuel { slice, counter, refill });
    } else if line.eat("suspension") {
        runtime.suspension = Some(Suspension {
            suspend: globals.function(line)?,
            capture: globals.function(line)?,
            restore: globals.function(line)?,
            entry_bodies: line.enclosed("[]", |line| globals.function(line))?,
            shared_fields: line.enclosed("[]", |line| line.ty().and_then(|ty| field(line, ty)))?,
        });
    } else if line.eat("large_memory") {
        runtime.memories.may_be_large = true;
    } else if line.eat("first_address") {
        runtime.memories.first_address = line.integer()?;
    } else if line.eat("guarded") {
        runtime.memories.guarded = Some(field(line, pointer)?);
    } else if line.eat("sparse") {
        let (slots, ram_bytes) = (line.integer()?, line.integer()?);
        let mut routines = [globals.function(line)?; _];
        for routine in &mut routines[1..] {
            *routine = globals.function(line)?;
        }
        runtime.memories.sparse = Some(SparseMemory { slots, ram_bytes, routines, constants: None });
    } else if let Some(memory) = &mut runtime.memories.sparse
        && line.eat("sparse_constants")
    {
        let (start, end, flash) = (line.integer()?, line.integer()?, globals.data(line)?);
        let (offset, window) = (line.integer()?, line.integer()?);
        memory.constants = Some(SparseConstants { start, end, flash, offset, window });
    } else {
        return Ok(false);
    }
    Ok(true)
}
