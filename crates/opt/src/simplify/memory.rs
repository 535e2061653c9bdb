//! Store-to-load forwarding and redundant-load elimination. Also folds loads of constant data.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Block, DataContents, DataId, Function, LoopId, Loops, Op, Space, Symbol, Type, Value};

use super::{Simplifier, key};
use crate::Context;
use crate::alias::{Place, Writes};
use crate::facts::Facts;
use crate::rules::Rewriter;

/// How many locations are tracked. Bounds both the work and the register pressure that forwarding adds.
const MAX_TRACKED: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Available {
    place: Place,
    /// The location holds the low bytes of this value.
    value: Value,
}

pub struct Memory {
    known: Vec<Available>,
    /// What is known at each block's end, and how many of its forward edges have yet to use that.
    at_exit: SecondaryMap<Block, (Vec<Available>, usize)>,
    spare: Vec<Vec<Available>>,
    loop_writes: SecondaryMap<LoopId, Writes>,
}

impl Memory {
    pub fn new(function: &Function, context: &Context, loops: &Loops) -> Memory {
        let mut at_exit = SecondaryMap::new();
        at_exit.resize(function.blocks.len());
        Memory {
            known: Vec::new(),
            at_exit,
            spare: Vec::new(),
            loop_writes: Writes::of_loops(function, context, loops),
        }
    }

    pub fn enter(&mut self, preds: impl Iterator<Item = Block>, header: Option<LoopId>) {
        for (index, pred) in preds.enumerate() {
            let (before, edges) = &mut self.at_exit[pred];
            *edges -= 1;
            match (index, *edges) {
                (0, 0) => std::mem::swap(&mut self.known, before),
                (0, _) => self.known.clone_from(before),
                _ => self.known.retain(|known| before.contains(known)),
            }
            if *edges == 0 {
                self.spare.push(std::mem::take(before));
            }
        }
        if let Some(id) = header {
            self.forget(self.loop_writes[id]);
        }
    }

    pub fn leave(&mut self, block: Block, forward_edges: usize) {
        if forward_edges > 0 {
            let known = std::mem::replace(&mut self.known, self.spare.pop().unwrap_or_default());
            self.at_exit[block] = (known, forward_edges);
        }
    }

    fn forget(&mut self, writes: Writes) {
        self.known.retain(|known| !writes.may_change(&known.place));
    }

    fn remember(&mut self, place: Place, value: Value) {
        if self.known.len() == MAX_TRACKED {
            self.known.remove(0);
        }
        self.known.push(Available { place, value });
    }

    fn value_at(&self, place: Place) -> Option<Value> {
        self.known.iter().rev().find(|known| known.place == place).map(|known| known.value)
    }
}

impl Simplifier<'_> {
    pub(super) fn load(&mut self, inst: Value, access: Access) -> Value {
        let (ty, pointer) = (self.function.ty(inst), self.function.args(inst)[0]);
        let place = self.context.place(self.function, pointer, access);
        if access.space == Space::Constant {
            if let Some(bits) = self.constant_data(place) {
                if ty == Type::V128 {
                    return self.function.vector_constant(bits);
                }
                let bits = self.function.constant(ty.as_int(), bits as u64);
                return self.as_loaded(bits, ty, access).expect("the widths are the same");
            }
            return self.numbered_load(inst, Facts::of_load(ty, access));
        }
        if let Some(value) = self.memory.value_at(place).and_then(|value| self.as_loaded(value, ty, access)) {
            return value;
        }
        self.memory.remember(place, inst);
        self.knowledge.define(inst, self.context.facts_of_load(ty, access));
        self.insts.push(inst);
        inst
    }

    fn numbered_load(&mut self, inst: Value, facts: Facts) -> Value {
        let key = key(self.function.op(inst), self.function.ty(inst), self.function.args(inst));
        if let Some(&(value, _)) =
            self.numbered.get(&key).filter(|&&(_, home)| self.dominators.dominates(home, self.block))
        {
            return value;
        }
        self.numbered.insert(key, (inst, self.block));
        self.knowledge.define(inst, facts);
        self.insts.push(inst);
        inst
    }

    fn constant_data(&self, place: Place) -> Option<u128> {
        let ([Some(base), None], Ok(start)) = (place.terms, usize::try_from(place.offset)) else { return None };
        let Op::Address(Symbol::Data(data)) = self.function.op(base) else { return None };
        let (DataContents::Table(bytes) | DataContents::Guest(bytes)) = &self.context.scope.data[data].contents else {
            return None;
        };
        let bytes = bytes.get(start..start.checked_add(place.bytes.into())?)?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
    }

    /// What a load of type `ty` gives from the low bytes of `value`.
    fn as_loaded(&mut self, value: Value, ty: Type, access: Access) -> Option<Value> {
        let own = self.function.ty(value);
        match (access.bytes, access.signed) {
            _ if own.bits() != ty.bits() => None,
            _ if u32::from(access.bytes) == ty.bytes() => {
                Some(if own == ty { value } else { self.build(Op::Bitcast, ty, &[value]) })
            }
            _ if ty == Type::V128 => None,
            (1, true) => Some(self.build(Op::Extend8, ty, &[value])),
            (2, true) => Some(self.build(Op::Extend16, ty, &[value])),
            (_, true) => {
                let low = self.build(Op::Low, Type::I32, &[value]);
                Some(self.build(Op::ExtendS, ty, &[low]))
            }
            (bytes, false) => {
                let mask = self.function.constant(ty, (1 << (8 * bytes)) - 1);
                Some(self.build(Op::And, ty, &[value, mask]))
            }
        }
    }

    pub(super) fn table_entry(&mut self, inst: Value, table: DataId) -> Value {
        // Whatever folds the test of the entry's type must fold this too, or the isolation check would miss that test.
        let index = self.knowledge.recomputed(self.function, self.function.args(inst)[0], 0).constant();
        if let (Some(index), DataContents::Functions(entries)) = (index, &self.context.scope.data[table].contents)
            && let Some(&Some(entry)) = entries.get(index as usize)
        {
            return self.function.floating(Op::Address(Symbol::Func(entry)), self.function.ty(inst));
        }
        self.numbered_load(inst, Facts::unknown(self.function.ty(inst)))
    }

    /// Any instruction that is neither arithmetic, a check nor a load.
    pub(super) fn effect(&mut self, inst: Value) {
        let args = self.function.args(inst);
        match self.function.op(inst) {
            Op::Store(access) => {
                let (place, value) = (self.context.place(self.function, args[0], access), args[1]);
                if self.memory.value_at(place) == Some(value) {
                    return;
                }
                self.memory.known.retain(|known| !known.place.may_overlap(&place));
                self.memory.remember(place, value);
                return self.insts.push(inst);
            }
            Op::CallIndirect(signature) => {
                if let Op::Address(Symbol::Func(callee)) = self.function.op(args[0])
                    && self.context.scope.declarations[callee].signature == self.context.scope.signatures[signature]
                {
                    self.function.values[inst].op = Op::Call(callee);
                    self.function.values[inst].args.remove(0);
                }
            }
            Op::Result(index) => {
                if let Op::Call(callee) = self.function.op(args[0])
                    && let Some(&facts) = self.context.summaries[callee].results.get(index as usize)
                {
                    self.knowledge.define(inst, facts);
                }
            }
            _ => {}
        }
        let op = self.function.op(inst);
        if let Op::Call(callee) = op {
            let args = self.function.args(inst).iter().map(|&arg| self.knowledge.recomputed(self.function, arg, 0));
            self.found.calls.push((callee, args.collect()));
        }
        // Keeping a value across a call costs a register or a spill, which is no better than loading it again.
        let writes = Writes::of(op, self.context);
        self.memory.forget(if op.is_call() { writes.with_linear() } else { writes });
        self.insts.push(inst);
    }
}
