//! Lowers each bounds check to comparisons and conditional traps, and drops each [`Op::Opaque`].

use planish_ir::{Builder, Function, Op, Trap, Value};

use crate::edit::{Expansion, expand};
use crate::merge_checks::least_size;

pub fn lower_checks(function: &mut Function) {
    // The two ranges of a copy share their length, and so its test and the limit that it leaves.
    let mut latest = None;
    expand(function, |builder, inst| {
        if builder.function.op(inst) == Op::Opaque {
            return Expansion::Into(builder.function.args(inst)[0]);
        }
        let (Op::Bounds { .. }, &[address, extent, size]) = (builder.function.op(inst), builder.function.args(inst))
        else {
            return Expansion::Keep;
        };
        // `address + extent <= size` is symmetric in its terms, so subtract whichever is constant from the size.
        let (varying, fixed) =
            if builder.function.as_constant(address).is_some() { (extent, address) } else { (address, extent) };
        let bytes = builder.function.as_constant(fixed);
        let key = (builder.block, size, fixed);
        if let Some((_, limit)) = latest.filter(|&(earlier, _)| earlier == key) {
            trap_above(builder, limit, varying);
            return Expansion::Drop;
        }
        if bytes.is_none_or(|bytes| bytes > least_size(builder.function, inst)) {
            trap_above(builder, size, fixed);
        }
        let limit = match (builder.function.as_constant(size), bytes) {
            (Some(size), Some(bytes)) => builder.constant(builder.function.ty(address), size.wrapping_sub(bytes)),
            (None, Some(bytes)) => builder.binary_with(Op::Add, size, bytes.wrapping_neg()),
            _ => builder.binary(Op::Sub, size, fixed),
        };
        latest = bytes.is_none().then_some((key, limit));
        trap_above(builder, limit, varying);
        Expansion::Drop
    });
}

fn trap_above(builder: &mut Builder, limit: Value, value: Value) {
    let beyond = builder.binary(Op::LtU, limit, value);
    builder.trap_if(beyond, Trap::MemoryOutOfBounds);
}
