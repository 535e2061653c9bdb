//! Spells each charge out as a count in the instance, for a machine that keeps no register for it.

use planish_ir::{Access, Builder, Edge, Exit, Fuel, Function, Op, Space, Terminator, Type};

use crate::edit::{Expansion, expand};

pub fn lower_charges(function: &mut Function, fuel: Fuel, pointer: Type) {
    expand(function, |builder, inst| {
        if builder.function.op(inst) != Op::Charge {
            return Expansion::Keep;
        }
        let (context, slice) =
            (builder.function.floating(Op::Context, pointer), Access::whole(Space::Field, Type::I32, fuel.slice));
        let before = builder.load(Type::I32, slice, context);
        let after = builder.binary_with(Op::Add, before, u64::MAX);
        builder.store(slice, context, after);
        let is_spent = builder.binary_with(Op::LtS, after, 0);

        let [onward, refill, raise] = [(); 3].map(|()| builder.function.add_block(&[]));
        builder.end(Terminator::branch(is_spent, Edge::new(refill, &[]), Edge::new(onward, &[])));
        let mut cold = Builder::new(builder.function, refill);
        let code = cold.call(Op::Call(fuel.refill), &[], &[Type::I32])[0];
        cold.end(Terminator::branch(code, Edge::new(raise, &[]), Edge::new(onward, &[])));
        cold.block = raise;
        cold.end(Terminator::new(Exit::Raise, &[code], []));
        builder.function.blocks[refill].cold = true;
        builder.block = onward;
        Expansion::Drop
    });
}
