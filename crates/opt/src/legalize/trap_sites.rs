//! Turns every trap into a call of the program's trap recorder, whose return address identifies the trap's site.

use planish_ir::{Builder, Edge, Exit, FuncId, Function, Op, Origin, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use crate::edit::{Expansion, expand};

pub fn call_recorder_at_traps(function: &mut Function, recorder: FuncId) {
    let mut sites = FxHashMap::default();
    expand(function, |builder, inst| {
        let Op::TrapIf(trap) = builder.function.op(inst) else { return Expansion::Keep };
        let site = *sites.entry((trap, builder.function.origin)).or_insert_with(|| {
            let site = builder.function.add_block(&[]);
            Builder::new(builder.function, site).end(Terminator::trap(trap));
            site
        });
        let (condition, onward) = (builder.function.args(inst)[0], builder.function.add_block(&[]));
        builder.end(Terminator::branch(condition, Edge::new(site, &[]), Edge::new(onward, &[])));
        builder.block = onward;
        Expansion::Drop
    });
    for block in function.blocks.keys() {
        let Terminator { ref exit, ref args, origin, .. } = function.blocks[block].term;
        let code: Value = match *exit {
            Exit::Trap(trap) => function.constant(Type::I32, trap.code().into()),
            Exit::Raise => args[0],
            _ => continue,
        };
        function.origin = origin;
        let mut builder = Builder::new(function, block);
        builder.call(Op::Call(recorder), &[code], &[]);
        builder.end(Terminator::new(Exit::Unreachable, &[], []));
    }
    function.origin = Origin::NONE;
}
