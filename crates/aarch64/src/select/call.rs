//! Calls, entries and returns: moving values to and from where the convention puts them.

use planish_ir::{BlockData, Convention, FuncId, Function, Op, Signature, Type, Value};
use planish_mach::{Class, Code, Reg, Remat};

use super::Selector;
use crate::Cause;
use crate::abi::{self, Layout, Location};
use crate::inst::{Address, Area, Direction, Inst, Linkage, Passed, View, Width};
use crate::regs::{LR, TAIL_TARGET};

/// Whether the code has vectors, which each of its calls is then told.
pub fn mind_vectors(code: &mut Code<Inst>) -> bool {
    let has_vectors = (0..code.reg_count()).any(|index| code.class(Reg::from_index(index)) == Class::Vector);
    for block in code.blocks.values_mut().filter(|_| has_vectors) {
        for inst in &mut block.insts {
            if let Inst::Call(_, linkage) = &mut inst.inst {
                linkage.among_vectors = true;
            }
        }
    }
    has_vectors
}

impl<'a> Selector<'a> {
    fn own_layout(&self) -> Layout {
        abi::layout(&self.program.declarations[self.id].signature)
    }

    pub(super) fn take_parameters(&mut self) {
        let params = self.function.blocks[Function::ENTRY].params.iter().copied();
        let return_address = self.function.return_address().map(|value| (value, Location::Reg(LR)));
        let (defs, loads) = self.receive(params.zip(self.own_layout().params).chain(return_address), Area::Incoming);
        self.emit(Inst::Entry(Box::new(Linkage { defs, ..Linkage::default() })));
        // Nothing overwrites a parameter, so it can be loaded wherever it is needed.
        for (value, inst) in loads {
            let reg = self.reg(value);
            self.code.set_remat(reg, Remat { inst, cheap: false });
        }
    }

    pub(super) fn ret(&mut self, results: &[Value]) {
        let uses = self.send(results, &self.own_layout().results, Area::Incoming);
        self.emit(Inst::Return(Box::new(Linkage { uses, ..Linkage::default() })));
    }

    /// The function or else its address, its signature, and the arguments.
    fn called(&self, call: Value) -> (Option<FuncId>, &'a [Value], &'a Signature, &'a [Value]) {
        let program = self.program;
        match self.def(call) {
            (Op::Call(id), args) => (Some(id), &[][..], &program.declarations[id].signature, args),
            (Op::CallIndirect(signature), args) => (None, &args[..1], &program.signatures[signature], &args[1..]),
            _ => unreachable!("only calls come here"),
        }
    }

    /// A tail call has no frame to pass anything in, and cannot restore what an entry from the host has set.
    pub(super) fn check_tail_calls(&self) -> Result<(), Cause> {
        let declaration = &self.program.declarations[self.id];
        let is_entry = declaration.catches || declaration.signature.convention != Convention::Private;
        for (callee, _, signature, _) in
            self.function.blocks.values().filter_map(BlockData::tail_call).map(|call| self.called(call))
        {
            let layout = abi::layout(signature);
            let takes_target = callee.is_none() && layout.params.contains(&Location::Reg(TAIL_TARGET));
            if is_entry || layout.stack_bytes > 0 || takes_target {
                return Err(Cause::TailCall);
            }
        }
        Ok(())
    }

    /// `following` are the instructions after the call, which start with its results.
    pub(super) fn make_call(&mut self, call: Value, following: &[Value]) {
        let (function, (callee, code, signature, args)) = (self.function, self.called(call));
        let layout = abi::layout(signature);
        self.outgoing_bytes = self.outgoing_bytes.max(layout.stack_bytes);
        let mut uses = self.send(args, &layout.params, Area::Outgoing);
        if function.blocks[self.block].tail_call() == Some(call) {
            uses.extend(self.send(code, &[Location::Reg(TAIL_TARGET)], Area::Outgoing));
            return self.emit(Inst::ReturnThrough(callee, Box::new(Linkage { uses, ..Linkage::default() })));
        }
        uses.extend(self.send(code, &[Location::Reg(LR)], Area::Outgoing));
        let result = |&value: &Value| {
            let Op::Result(index) = function.op(value) else { return None };
            Some((value, layout.results[index as usize]))
        };
        let (defs, loads) = self.receive(following.iter().map_while(result), Area::Outgoing);
        self.emit(Inst::Call(callee, Box::new(Linkage { uses, defs, among_vectors: false })));
        self.out.extend(loads.into_iter().map(|(_, load)| load));
    }

    fn on_stack(&mut self, direction: Direction, value: Value, address: Address) -> Inst {
        let size = self.size(value);
        let width = match self.function.ty(value) {
            Type::V128 => Width::Vector,
            ty if ty.is_float() => Width::Float(size),
            _ => Width::Int(size),
        };
        Inst::transfer(direction, width, self.reg(value), address)
    }

    /// Stores what goes on the stack, and returns what must be in which register.
    pub(super) fn send(&mut self, values: &[Value], locations: &[Location], area: Area) -> Vec<Passed> {
        let mut uses = Vec::new();
        for (&value, &location) in values.iter().zip(locations) {
            match location {
                Location::Reg(at) => {
                    uses.push(Passed { value: self.reg(value), at, view: View::of(self.function.ty(value)) })
                }
                Location::Stack(offset) => {
                    let store = self.on_stack(Direction::Store, value, Address::Stack(area, offset));
                    self.emit(store);
                }
            }
        }
        uses
    }

    /// Of the values that are wanted, those that arrive in registers, and the loads of the others.
    fn receive(
        &mut self,
        values: impl Iterator<Item = (Value, Location)>,
        area: Area,
    ) -> (Vec<Passed>, Vec<(Value, Inst)>) {
        let (mut defs, mut loads) = (Vec::new(), Vec::new());
        for (value, location) in values {
            match (self.wanted[value], location) {
                (None, _) => {}
                (Some(reg), Location::Reg(at)) => {
                    defs.push(Passed { value: reg, at, view: View::of(self.function.ty(value)) })
                }
                (Some(_), Location::Stack(offset)) => {
                    loads.push((value, self.on_stack(Direction::Load, value, Address::Stack(area, offset))));
                }
            }
        }
        (defs, loads)
    }
}
