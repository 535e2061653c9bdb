//! The C form of an imported or an exported function.
//!
//! Back ends pass only scalars to and from C. A `planish_v128` is a structure, so it becomes the scalars that land
//! where the target's convention puts that structure: its words, with padding for any register that it skips, or a
//! pointer.

use planish_ir::{Args, Lanes, Op, Pointer, SharedFuncrefs, Signature, Space, Type, Value, VectorOp};
use planish_target::{StructPassing, TargetSpec};

use super::{c_signature, instance_params};
use crate::emit::Emitter;
use crate::plan::Plan;
use crate::plan::funcrefs::ElementKind;
use crate::{Abi, ValueType};

pub struct CForm {
    pub signature: Signature,
    /// Whether the results go through pointers, which follow the parameters.
    pub result_pointers: bool,
    /// Those pointers.
    pub buffers: Vec<Pointer>,
    /// The parameters that point to vectors.
    copies: Vec<usize>,
    pub funcrefs: SharedFuncrefs,
    /// For each parameter that C sees, its type and the first of the scalars that stand for it.
    places: Vec<(Type, usize)>,
}

impl CForm {
    pub fn new(plan: &Plan, function: u32) -> CForm {
        let (config, ty) = (plan.config, plan.module.function_type(function));
        let (returned, stored) = config.abi.split_results(ty);
        let params =
            [instance_params(plan), config.lower_all(&ty.params), vec![config.target.word; stored.len()]].concat();
        let results = match config.abi {
            Abi::Instance => vec![Type::I32],
            Abi::Direct => config.lower_all(returned.as_slice()),
        };
        let mut assigner = ArgumentAssigner::new(&config.target);
        let places: Vec<_> = params.into_iter().map(|ty| (ty, assigner.place(ty))).collect();
        let buffer = |(&(_, param), &ty): (&(Type, usize), &ValueType)| {
            let bytes = config.lower(ty).bytes();
            let holds_reference = plan.funcrefs.kind_of(ty) == ElementKind::Shared;
            Pointer::writes(param, bytes, None).with_references(if holds_reference { bytes } else { 0 })
        };
        let buffers = places[places.len() - stored.len()..].iter().zip(stored).map(buffer).collect();
        let copies =
            places.iter().filter(|it| it.0 == Type::V128 && config.target.c.structs == StructPassing::ByReference);
        let copies = copies.map(|&(_, param)| param).collect();
        let mut funcrefs = SharedFuncrefs {
            params: vec![false; assigner.scalars.len()],
            results: plan.funcrefs.mask(returned.as_slice()),
        };
        for (&(_, param), is_shared) in places[instance_params(plan).len()..].iter().zip(plan.funcrefs.mask(&ty.params))
        {
            funcrefs.params[param] = is_shared;
        }
        CForm {
            signature: c_signature(assigner.scalars, results),
            result_pointers: !stored.is_empty(),
            buffers,
            copies,
            funcrefs,
            places,
        }
    }

    /// Every pointer among the parameters but the instance, in order. A C function may change its copy of a vector, but an
    /// entry only reads it, so `copy` says which.
    pub fn pointers(&self, copy: fn(usize, u32, Option<usize>) -> Pointer) -> Vec<Pointer> {
        let copies = self.copies.iter().map(|&param| copy(param, Type::V128.bytes(), None));
        copies.chain(self.buffers.iter().copied()).collect()
    }

    /// What the copies of vectors take at the start of a caller's frame. The isolation check wants buffers in their order.
    pub fn copy_bytes(&self) -> u32 {
        self.copies.len() as u32 * Type::V128.bytes()
    }

    /// The values that C passed, from the parameters of a function with the signature.
    pub fn receive(&self, emit: &mut Emitter, params: &[Value]) -> Args {
        let lanes = word_lanes(emit.pointer);
        let receive = |&(ty, first): &(Type, usize)| {
            if ty != Type::V128 {
                return params[first];
            }
            if emit.plan.config.target.c.structs == StructPassing::ByReference {
                // The structure is bytes, so it may lie at any address, as guest data does.
                return emit.load_at(Space::Linear, ty, params[first], 0);
            }
            let mut vector = emit.constant(ty, 0);
            for (lane, &word) in (0..lanes.count()).zip(&params[first..]) {
                vector = emit.insert_lane(lanes, vector, lane, word);
            }
            vector
        };
        self.places.iter().map(receive).collect()
    }

    /// The arguments with which a function of the signature is given these values.
    pub fn send(&self, emit: &mut Emitter, values: &[Value]) -> Args {
        let lanes = word_lanes(emit.pointer);
        let mut args = vec![None; self.signature.params.len()];
        for (&(ty, first), &value) in self.places.iter().zip(values) {
            if ty != Type::V128 {
                args[first] = Some(value);
                continue;
            }
            if emit.plan.config.target.c.structs == StructPassing::ByReference {
                let offset = self.copies.partition_point(|&copy| copy < first) as u32 * ty.bytes();
                let frame = emit.frame(self.copy_bytes());
                let copy = emit.binary_with(Op::Add, frame, offset.into());
                emit.store_at(Space::Indirect, copy, 0, value);
                args[first] = Some(copy);
                continue;
            }
            for (lane, arg) in (0..lanes.count()).zip(&mut args[first..]) {
                let lane = emit.i32(lane);
                *arg = Some(emit.vector(VectorOp::Extract, lanes, &[value, lane]));
            }
        }
        args.into_iter().map(|arg| arg.unwrap_or_else(|| emit.word(0))).collect()
    }
}

fn word_lanes(pointer: Type) -> Lanes {
    if pointer == Type::I32 { Lanes::I32 } else { Lanes::I64 }
}

/// Follows the C convention's assignment of registers, as far as it decides where a structure goes.
struct ArgumentAssigner<'a> {
    target: &'a TargetSpec,
    scalars: Vec<Type>,
    /// The integer registers that are left.
    registers: u32,
    /// How many 32-bit words of float registers the arguments so far take. Back-filling leaves no usable gaps.
    float_words: u32,
    /// The position of padding that the next integer is to replace.
    vacancy: Option<usize>,
}

impl ArgumentAssigner<'_> {
    fn new(target: &TargetSpec) -> ArgumentAssigner<'_> {
        let registers = target.c.integer_registers;
        ArgumentAssigner { target, scalars: Vec::new(), registers, float_words: 0, vacancy: None }
    }

    fn push(&mut self, ty: Type) -> usize {
        if ty.is_float() && self.target.c.hard_float {
            self.float_words += ty.bytes() / 4;
        } else if ty.bytes() > self.target.word.bytes() {
            self.registers = (self.registers & !u32::from(self.target.c.aligns_pairs)).saturating_sub(2);
        } else {
            self.registers = self.registers.saturating_sub(1);
        }
        self.scalars.push(ty);
        self.scalars.len() - 1
    }

    /// Gives the position of the first scalar for a parameter.
    fn place(&mut self, ty: Type) -> usize {
        if let Some(vacancy) = self.vacancy.take_if(|_| ty.is_int()) {
            self.scalars[vacancy] = ty;
            return vacancy;
        }
        if ty != Type::V128 {
            return self.push(ty);
        }
        let (word, words) = (self.target.word, word_lanes(self.target.word).count());
        let (splits, backfills) = match self.target.c.structs {
            StructPassing::Split { float_words } => (self.float_words <= float_words, false),
            StructPassing::WholeOrStack { backfills } => (false, backfills),
            StructPassing::ByReference => return self.push(word),
        };
        if self.registers < words && !splits {
            for _ in 0..self.registers {
                let padding = self.push(word);
                self.vacancy = backfills.then_some(padding);
            }
        }
        let first = self.scalars.len();
        (0..words).for_each(|_| _ = self.push(word));
        first
    }
}
