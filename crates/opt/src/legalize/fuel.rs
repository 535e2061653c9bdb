//! Lowers each fuel charge to a decrement of a field of the instance, when the fuel is not kept in a register.

use planish_ir::{Builder, Edge, Exit, Fuel, Function, Op, Terminator, Type};

use crate::edit::{Expansion, expand};

pub fn lower_charges(function: &mut Function, fuel: Fuel, pointer: Type) {
    expand(function, |builder, inst| {
        if builder.function.op(inst) != Op::Charge {
            return Expansion::Keep;
        }
        let before = fuel.slice.load(builder, pointer);
        let after = builder.binary_with(Op::Add, before, u64::MAX);
        fuel.slice.store(builder, pointer, after);
        let is_spent = builder.binary_with(Op::LtS, after, 0);

        let [onward, refill, raise] = [(); 3].map(|()| builder.function.add_block(&[]));
        builder.end(Terminator::branch(is_spent, Edge::cold(refill, &[]), Edge::new(onward, &[])));
        let mut cold = Builder::new(builder.function, refill);
        let code = cold.call(Op::Call(fuel.refill), &[], &[Type::I32])[0];
        cold.end(Terminator::branch(code, Edge::new(raise, &[]), Edge::new(onward, &[])));
        cold.block = raise;
        cold.end(Terminator::new(Exit::Raise, &[code], []));
        builder.block = onward;
        Expansion::Drop
    });
}
