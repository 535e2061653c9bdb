//! Splits i64 and soft-float block parameters into i32 words, so that later passes can track each word and drop an
//! unused word.

use planish_ir::{Args, Builder, Function, Op, Type, Value};
use planish_target::TargetSpec;

use super::operations::{bits_of, cast, words};
use crate::edit::Replacements;

pub fn split_parameters(function: &mut Function, target: &TargetSpec) {
    let splits =
        |function: &Function, value: Value| function.ty(value) == Type::I64 || !target.computes(function.ty(value));
    let mut replacements = Replacements::default();
    for block in function.blocks.keys() {
        let mut builder = Builder::new(function, block);
        let mut term = std::mem::take(&mut builder.function.blocks[block].term);
        for edge in &mut term.edges {
            for arg in std::mem::take(&mut edge.args) {
                let parts: Args = match (splits(builder.function, arg), builder.function.ty(arg).bits()) {
                    (false, _) => [arg][..].into(),
                    (true, 32) => [bits_of(&mut builder, arg)][..].into(),
                    (true, _) => {
                        let bits = bits_of(&mut builder, arg);
                        words(&mut builder, bits)[..].into()
                    }
                };
                edge.args.extend(parts);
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
