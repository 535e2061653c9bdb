//! Turns each parameter of a block that lies in core registers into i32s, so that a half can be seen through,
//! and can die, on its own.

use planish_ir::{Args, Builder, Function, Op, Type, Value};

use super::operations::{bits_of, cast, halves};
use crate::Machine;
use crate::edit::Replacements;

pub fn split_parameters(function: &mut Function, machine: Machine) {
    let splits =
        |function: &Function, value: Value| function.ty(value) == Type::I64 || !machine.computes(function.ty(value));
    let mut replacements = Replacements::default();
    for block in function.blocks.keys() {
        let mut builder = Builder::new(function, block);
        let mut term = std::mem::take(&mut builder.function.blocks[block].term);
        for edge in &mut term.edges {
            for arg in std::mem::take(&mut edge.args) {
                let words: Args = match (splits(builder.function, arg), builder.function.ty(arg).bits()) {
                    (false, _) => [arg][..].into(),
                    (true, 32) => [bits_of(&mut builder, arg)][..].into(),
                    (true, _) => {
                        let bits = bits_of(&mut builder, arg);
                        halves(&mut builder, bits)[..].into()
                    }
                };
                edge.args.extend(words);
            }
        }
        builder.end(term);
        if block == Function::ENTRY {
            continue;
        }
        let insts = std::mem::take(&mut builder.function.blocks[block].insts);
        for param in std::mem::take(&mut builder.function.blocks[block].params) {
            if !splits(builder.function, param) {
                builder.function.blocks[block].params.push(param);
                continue;
            }
            let (ty, mut bits) = (builder.function.ty(param), builder.function.add_param(block, Type::I32));
            if ty.bits() == 64 {
                let high = builder.function.add_param(block, Type::I32);
                bits = builder.inst(Op::Pair, Type::I64, &[bits, high]);
            }
            replacements.insert(param, cast(&mut builder, bits, ty));
        }
        function.blocks[block].insts.extend(insts);
    }
    replacements.apply(function);
}
