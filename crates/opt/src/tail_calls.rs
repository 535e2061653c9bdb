//! Prepares tail calls for the back ends, which support only tail calls that pass nothing on the stack.
//!
//! A self tail call becomes a loop. For any other tail call, values that do not fit in registers go through the
//! instance's overflow fields. That changes every function of the signature, since any may be the target of an indirect
//! call. The pass runs before optimization, so the fields' loads and stores are optimized like any others.

use planish_ir::{Args, BlockData, Builder, Convention, Edge, Exit, Field, FuncId, Function, Op, Program};
use planish_ir::{SharedFuncrefs, Signature, Terminator, Type, Value};
use planish_target::TargetSpec;
use rustc_hash::FxHashSet;

use crate::edit::{Expansion, Replacements, expand};

/// Returns whether the program has tail calls.
pub fn prepare_tail_calls(program: &mut Program, target: &TargetSpec) -> bool {
    let Some(overflow) = program.runtime.overflow else { return false };
    for (id, body) in program.bodies.iter_mut() {
        body.iter_mut().for_each(|body| loop_self_calls(body, id));
    }
    let called: FxHashSet<Signature> = program
        .functions()
        .flat_map(|(_, body)| body.tail_calls())
        .map(|op| program.signature_of(op).clone())
        .collect();
    let results = called.iter().map(|signature| signature.results.clone()).collect();
    let plan = Plan { target, overflow, funcref_overflow: program.runtime.funcref_overflow, called, results };
    let mut bodies = std::mem::take(&mut program.bodies);
    for (id, body) in bodies.iter_mut().filter_map(|(id, body)| Some((id, body.as_mut()?))) {
        plan.rewrite_calls(body, program);
        if !has_pointers(program, Op::Call(id)) {
            plan.rewrite_ends(body, &program.declarations[id].signature, &program.funcrefs[id]);
        }
    }
    program.bodies = bodies;
    let kept = program.declarations.iter().filter(|&(id, _)| has_pointers(program, Op::Call(id)));
    let kept = Vec::from_iter(kept.map(|(id, it)| (id, it.signature.clone(), program.funcrefs[id].clone())));
    program.change_signatures(|signature, funcrefs| {
        let (params, results) = plan.in_registers(signature);
        signature.params.truncate(params);
        signature.results.truncate(results);
        funcrefs.params.truncate(params);
        funcrefs.results.truncate(results);
    });
    for (id, signature, funcrefs) in kept {
        (program.declarations[id].signature, program.funcrefs[id]) = (signature, funcrefs);
    }
    true
}

/// A callee that takes native pointers is the runtime's, so it is in no tail call, and keeps its parameters.
fn has_pointers(program: &Program, call: Op) -> bool {
    matches!(call, Op::Call(callee) if !program.pointers[callee].is_empty())
}

fn funcrefs_of(program: &Program, call: Op) -> &SharedFuncrefs {
    match call {
        Op::Call(callee) => &program.funcrefs[callee],
        Op::CallIndirect(signature) => &program.signature_funcrefs[signature],
        _ => unreachable!("{call:?} is no call"),
    }
}

fn loop_self_calls(function: &mut Function, id: FuncId) {
    if !function.tail_calls().any(|op| op == Op::Call(id)) {
        return;
    }
    let body = std::mem::take(&mut function.blocks[Function::ENTRY]);
    let types: Vec<Type> = body.params.iter().map(|&param| function.ty(param)).collect();
    let params: Args = types.into_iter().map(|ty| function.add_param(Function::ENTRY, ty)).collect();
    let header = function.blocks.push(body);
    function.blocks[Function::ENTRY].term = Terminator::jump(Edge::new(header, &params));
    for block in function.blocks.values_mut() {
        if let Some(call) = block.tail_call().map(|call| &function.values[call]).filter(|call| call.op == Op::Call(id))
        {
            block.insts.pop();
            block.term = Terminator::jump(Edge::new(header, &call.args));
        }
    }
}

struct Plan<'a> {
    target: &'a TargetSpec,
    overflow: Field,
    funcref_overflow: Option<Field>,
    /// The signatures of tail calls, and their lists of results.
    called: FxHashSet<Signature>,
    results: FxHashSet<Vec<Type>>,
}

impl Plan<'_> {
    /// How many of the parameters, and how many of the results, are still passed directly.
    fn in_registers(&self, signature: &Signature) -> (usize, usize) {
        let returns_through = signature.convention == Convention::Private && self.results.contains(&signature.results);
        let count = |types: &[Type], limited: bool| if limited { self.fitting(types) } else { types.len() };
        (count(&signature.params, self.called.contains(signature)), count(&signature.results, returns_through))
    }

    fn fitting(&self, types: &[Type]) -> usize {
        let (mut words, mut floats) = (0, 0);
        let fits = |&&ty: &&Type| {
            match !ty.is_int() && self.target.computes(ty) {
                true => floats += 1,
                false => words += ty.bits().div_ceil(self.target.word.bits()),
            }
            floats <= self.target.private.floats && words <= self.target.private.words
        };
        types.iter().take_while(fits).count()
    }

    /// The overflow fields for the values of a list from `first` on. `funcrefs` says which of the list are such.
    fn fields(&self, types: &[Type], funcrefs: &[bool], first: usize) -> Vec<Field> {
        let place = |[plain, funcref]: &mut [i32; 2], (index, &ty): (usize, &Type)| {
            let next = if funcrefs.get(index) == Some(&true) { funcref } else { plain };
            // Align to at most 8, so that a split vector's words take no more room than the vector. Offsets can be
            // negative.
            let offset = *next + (-*next).rem_euclid(ty.bytes().min(8) as i32);
            *next = offset + ty.bytes() as i32;
            Some(Field::new(offset, ty))
        };
        let starts = [self.overflow, self.funcref_overflow.unwrap_or(self.overflow)].map(|field| field.offset);
        types.iter().enumerate().skip(first).scan(starts, place).collect()
    }

    fn store(&self, builder: &mut Builder, fields: Vec<Field>, values: &[Value]) {
        fields.into_iter().zip(values).for_each(|(field, &value)| field.store(builder, self.target.word, value));
    }

    fn load(&self, builder: &mut Builder, fields: Vec<Field>) -> Vec<Value> {
        fields.into_iter().map(|field| field.load(builder, self.target.word)).collect()
    }

    fn rewrite_calls(&self, function: &mut Function, program: &Program) {
        expand(function, |builder, inst| {
            let op = builder.function.op(inst);
            if op.is_call() && !has_pointers(program, op) {
                let signature = program.signature_of(op);
                let fields =
                    self.fields(&signature.params, &funcrefs_of(program, op).params, self.in_registers(signature).0);
                let args = &mut builder.function.values[inst].args;
                let excess: Args = args.drain(args.len() - fields.len()..).collect();
                self.store(builder, fields, &excess);
            }
            Expansion::Keep
        });
        // A call's results are in order, so the loads come after the results that are still returned directly.
        let mut loaded: Option<(Value, Vec<Value>)> = None;
        expand(function, |builder, inst| {
            let (Op::Result(index), &[call]) = (builder.function.op(inst), builder.function.args(inst)) else {
                return Expansion::Keep;
            };
            let signature = program.signature_of(builder.function.op(call));
            let kept = self.in_registers(signature).1;
            let Some(position) = (index as usize).checked_sub(kept) else { return Expansion::Keep };
            loaded.take_if(|(of, _)| *of != call);
            let funcrefs = &funcrefs_of(program, builder.function.op(call)).results;
            let (_, values) = loaded
                .get_or_insert_with(|| (call, self.load(builder, self.fields(&signature.results, funcrefs, kept))));
            Expansion::Into(values[position])
        });
    }

    fn rewrite_ends(&self, function: &mut Function, signature: &Signature, funcrefs: &SharedFuncrefs) {
        let (params, results) = self.in_registers(signature);
        for block in function.blocks.keys() {
            let term = &mut function.blocks[block].term;
            if term.exit == Exit::Return {
                let excess: Args = term.args.drain(results..).collect();
                self.store(
                    &mut Builder::new(function, block),
                    self.fields(&signature.results, &funcrefs.results, results),
                    &excess,
                );
            }
        }
        let BlockData { params: all, insts, .. } = &mut function.blocks[Function::ENTRY];
        let (excess, insts) = (all.split_off(params), std::mem::take(insts));
        let loads = self.load(
            &mut Builder::new(function, Function::ENTRY),
            self.fields(&signature.params, &funcrefs.params, params),
        );
        function.blocks[Function::ENTRY].insts.extend(insts);
        let mut replacements = Replacements::default();
        excess.into_iter().zip(loads).for_each(|(param, load)| replacements.insert(param, load));
        replacements.apply(function);
    }
}
