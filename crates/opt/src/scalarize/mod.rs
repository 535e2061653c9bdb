//! Turns vectors into scalars, for targets without vectors. Runs before optimization, which then sees only scalars.
//!
//! A vector keeps the lane shape of the operation that produced it. A user that needs another shape repacks it, and the
//! simplifier removes duplicate repacking. In memory and in signatures a vector is four i32s.

mod arithmetic;
mod parts;

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Args, Block, Builder, Cfg, Function, Lanes, Op, Program, Signature, Type, Value, VectorOp};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::dead::remove_dead_code;
use crate::edit::Replacements;
use parts::{Parts, Splitter};

pub fn split_vectors(program: &mut Program) {
    let Program { declarations, signatures, bodies, .. } = program;
    let results_of = |op| match op {
        Op::Call(callee) => &declarations[callee].signature.results[..],
        Op::CallIndirect(signature) => &signatures[signature].results[..],
        _ => unreachable!("a result is a call's"),
    };
    let functions: Vec<&mut Function> = bodies.values_mut().flatten().collect();
    let has_vectors = |function: &&mut Function| {
        let gives_vector = |op: Op| op.is_call() && results_of(op).contains(&Type::V128);
        function.values.values().any(|inst| inst.ty == Type::V128 || gives_vector(inst.op))
    };
    functions.into_par_iter().filter(has_vectors).for_each(|function| split_function(function, &results_of));
    program.change_signatures(|Signature { params, results, .. }, funcrefs| {
        (funcrefs.params, funcrefs.results) =
            (split_mask(&funcrefs.params, params), split_mask(&funcrefs.results, results));
        (*params, *results) = (split_types(params), split_types(results));
    });
}

fn split_types(types: &[Type]) -> Vec<Type> {
    let parts = |ty| if ty == Type::V128 { std::iter::repeat_n(Type::I32, 4) } else { std::iter::repeat_n(ty, 1) };
    types.iter().copied().flat_map(parts).collect()
}

/// Repeats the flag of each vector for its parts.
fn split_mask(mask: &[bool], types: &[Type]) -> Vec<bool> {
    mask.iter()
        .zip(types)
        .flat_map(|(&flag, &ty)| std::iter::repeat_n(flag, if ty == Type::V128 { 4 } else { 1 }))
        .collect()
}

fn split_function<'a>(function: &mut Function, results_of: &impl Fn(Op) -> &'a [Type]) {
    remove_dead_code(function);
    let order = Cfg::new(function).order;
    let float_lanes = float_parameters(function, &order);
    let old_params: SecondaryMap<Block, Vec<Value>> =
        function.blocks.iter_mut().map(|(block, data)| (block, std::mem::take(&mut data.params))).collect();
    let mut splitter = Splitter { builder: Builder::new(function, Function::ENTRY), vectors: FxHashMap::default() };
    let mut replacements = Replacements::default();
    for block in order {
        splitter.builder.block = block;
        for &param in &old_params[block] {
            splitter.param(param, float_lanes[param].unwrap_or(Lanes::I32));
        }
        for inst in std::mem::take(&mut splitter.function.blocks[block].insts) {
            if let Some(scalar) = splitter.split(inst, results_of) {
                replacements.insert(inst, scalar);
            }
        }
        let mut term = std::mem::take(&mut splitter.function.blocks[block].term);
        term.args = splitter.flatten(term.args.iter().map(|&arg| (arg, Lanes::I32)));
        for edge in &mut term.edges {
            let lanes = old_params[edge.to].iter().map(|&param| float_lanes[param].unwrap_or(Lanes::I32));
            edge.args = splitter.flatten(edge.args.iter().copied().zip(lanes));
        }
        splitter.end(term);
    }
    replacements.apply(function);
}

/// The parameters that are passed the results of float arithmetic, and so are best kept as floats.
fn float_parameters(function: &Function, order: &[Block]) -> SecondaryMap<Value, Option<Lanes>> {
    use VectorOp::{FEq, FLe, FLt, FNe, RelaxedToIntS, ToIntS, ToIntU};
    let mut found: SecondaryMap<Value, Option<Lanes>> = SecondaryMap::new();
    // The second round carries what an inner loop passes to an outer one.
    for &block in order.iter().chain(order) {
        for edge in &function.blocks[block].term.edges {
            for (&param, &arg) in function.blocks[edge.to].params.iter().zip(&edge.args) {
                let given = match function.op(arg) {
                    Op::Vector(FEq | FNe | FLt | FLe | ToIntS | ToIntU | RelaxedToIntS, _) => None,
                    Op::Vector(_, lanes) => lanes.scalar().is_float().then_some(lanes),
                    _ => found[arg],
                };
                found[param] = found[param].or(given);
            }
        }
    }
    found
}

fn word(access: Access, index: usize) -> Access {
    access.piece(4, index as u8)
}

impl Splitter<'_> {
    fn param(&mut self, param: Value, lanes: Lanes) {
        let block = self.block;
        if self.function.ty(param) != Type::V128 {
            return self.function.blocks[block].params.push(param);
        }
        let parts = (0..lanes.count()).map(|_| self.function.add_param(block, lanes.scalar())).collect();
        self.vectors.insert(param, (lanes, parts));
    }

    /// The values, with each vector in the lanes given.
    fn flatten(&mut self, values: impl Iterator<Item = (Value, Lanes)>) -> Args {
        let mut flat = Args::new();
        for (value, lanes) in values {
            match self.function.ty(value) {
                Type::V128 => flat.extend(self.lanes(value, lanes)),
                _ => flat.push(value),
            }
        }
        flat
    }

    /// Emits `inst` or its scalar expansion. Returns the scalar that replaces `inst`, if there is one.
    fn split<'a>(&mut self, inst: Value, results_of: &impl Fn(Op) -> &'a [Type]) -> Option<Value> {
        let (op, args) = (self.function.op(inst), self.function.values[inst].args.clone());
        let is_vector = self.function.ty(inst) == Type::V128;
        let vector: (Lanes, Parts) = match op {
            Op::Vector(op, lanes) if is_vector => self.arithmetic(op, lanes, &args),
            Op::Vector(op, lanes) => return Some(self.reduction(op, lanes, &args)),
            Op::Select if is_vector => {
                let lanes = self.natural_lanes(args[1]).filter(|lanes| lanes.bits() >= 32).unwrap_or(Lanes::I32);
                (lanes, self.map([args[1], args[2]], lanes, None, |b, [then, other]| b.select(args[0], then, other)))
            }
            Op::Load(access) if is_vector => {
                let load = |index| match 4 * index < usize::from(access.bytes) {
                    true => self.load(Type::I32, word(access, index), args[0]),
                    false => self.constant(Type::I32, 0),
                };
                (Lanes::I32, (0..4).map(load).collect())
            }
            Op::Store(access) if self.function.ty(args[1]) == Type::V128 => {
                let words = self.lanes(args[1], Lanes::I32).into_iter().take(usize::from(access.bytes / 4));
                words.enumerate().for_each(|(index, value)| self.store(word(access, index), args[0], value));
                return None;
            }
            Op::Result(index) => {
                let first = split_types(&results_of(self.function.op(args[0]))[..index as usize]).len() as u32;
                if !is_vector {
                    self.function.values[inst].op = Op::Result(first);
                    return self.keep(inst);
                }
                (Lanes::I32, (first..first + 4).map(|index| self.inst(Op::Result(index), Type::I32, &args)).collect())
            }
            _ => {
                self.function.values[inst].args = self.flatten(args.iter().map(|&arg| (arg, Lanes::I32)));
                return self.keep(inst);
            }
        };
        self.vectors.insert(inst, vector);
        None
    }

    fn keep(&mut self, inst: Value) -> Option<Value> {
        let block = self.block;
        self.function.blocks[block].insts.push(inst);
        None
    }
}
