//! The C form of an imported or an exported function.
//!
//! Back ends pass only scalars to and from C. A `planish_v128` is a structure, so it is spelled as the words that
//! land where the platform puts that structure, with padding for any register that it must leave out.

use planish_ir::{Args, Lanes, Signature, Type, Value, VectorOp};

use super::{c_signature, instance_params};
use crate::emit::Emitter;
use crate::plan::Plan;
use crate::{Abi, Architecture, Config, Platform};

pub struct CForm {
    pub signature: Signature,
    /// Whether the results go through pointers, which follow the parameters.
    pub result_pointers: bool,
    /// For each parameter that C sees, its type and the first of those that spell it.
    places: Vec<(Type, usize)>,
}

impl CForm {
    pub fn new(plan: &Plan, function: u32) -> CForm {
        let (config, ty) = (plan.config, plan.module.function_type(function));
        let (returned, stored) = config.abi.split_results(ty);
        let params = [instance_params(plan), config.lower_all(&ty.params), vec![config.pointer; stored.len()]].concat();
        let results = match config.abi {
            Abi::Instance => vec![Type::I32],
            Abi::Direct => config.lower_all(returned.as_slice()),
        };
        let mut speller = Speller::new(config);
        let places = params.into_iter().map(|ty| (ty, speller.place(ty))).collect();
        CForm { signature: c_signature(speller.spelling, results), result_pointers: !stored.is_empty(), places }
    }

    /// The values that C passed, from the parameters of a function with the signature.
    pub fn receive(&self, emit: &mut Emitter, params: &[Value]) -> Args {
        let lanes = word_lanes(emit.pointer);
        let receive = |&(ty, first): &(Type, usize)| {
            if ty != Type::V128 {
                return params[first];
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

/// Follows the platform's assignment of registers, as far as it decides where a structure goes.
struct Speller<'a> {
    config: &'a Config,
    spelling: Vec<Type>,
    /// The integer registers that are left.
    registers: u32,
    /// Under the hard-float AAPCS: how many singles the floats so far take. Back-filling wastes none that could serve.
    singles: u32,
    /// Under System V: padding in the last register, which the next integer takes.
    vacancy: Option<usize>,
}

impl Speller<'_> {
    fn new(config: &Config) -> Speller<'_> {
        let registers = match config.platform {
            Platform::BareMetal => 4,
            Platform::Linux(Architecture::Aarch64) => 8,
            Platform::Linux(Architecture::X64) => 6,
        };
        Speller { config, spelling: Vec::new(), registers, singles: 0, vacancy: None }
    }

    fn push(&mut self, ty: Type) -> usize {
        if ty.is_float() && self.config.hard_float {
            self.singles += ty.bytes() / 4;
        } else if ty.bytes() > self.config.pointer.bytes() {
            self.registers = (self.registers & !1).saturating_sub(2);
        } else {
            self.registers = self.registers.saturating_sub(1);
        }
        self.spelling.push(ty);
        self.spelling.len() - 1
    }

    fn place(&mut self, ty: Type) -> usize {
        if let Some(vacancy) = self.vacancy.take_if(|_| ty.is_int()) {
            self.spelling[vacancy] = ty;
            return vacancy;
        }
        if ty != Type::V128 {
            return self.push(ty);
        }
        let (word, words) = (self.config.pointer, word_lanes(self.config.pointer).count());
        // Only the AAPCS of 32 bits splits a structure, and only while nothing is on the stack (rule C.5).
        let splits = self.config.platform == Platform::BareMetal && self.singles <= 16;
        if self.registers < words && !splits {
            for _ in 0..self.registers {
                let padding = self.push(word);
                self.vacancy = (self.config.platform == Platform::Linux(Architecture::X64)).then_some(padding);
            }
        }
        let first = self.spelling.len();
        (0..words).for_each(|_| _ = self.push(word));
        first
    }
}
