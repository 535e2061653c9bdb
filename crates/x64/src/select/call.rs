//! Calls, entries and returns: moving values to and from where the convention puts them.

use planish_ir::{ContextSource, Convention, Exit, Function, Op, Type, Value};
use planish_mach::{Reg, Remat};

use super::{Selector, class_of};
use crate::abi::{self, CLOBBERED, Layout, Location};
use crate::effects;
use crate::inst::{Area, Callee, Inst, Linkage, Mem, Operand, Size};
use crate::regs::{RAX, SCRATCH};

impl Selector<'_> {
    fn own_layout(&self) -> Layout {
        abi::layout(&self.program.declarations[self.id].signature)
    }

    pub(super) fn take_parameters(&mut self) {
        let (params, layout) = (self.function.blocks[Function::ENTRY].params.iter().copied(), self.own_layout());
        // Results on the stack lie beyond the parameters, so nothing overwrites those.
        let (defs, after) = self.receive(params.zip(layout.params), layout.convention, Area::Incoming);
        self.emit(Inst::Entry(Box::new(Linkage { defs, ..Linkage::default() })));
        self.out.extend(after);
    }

    pub(super) fn ret(&mut self, results: &[Value]) {
        let uses = self.send(results, &self.own_layout().results, Area::Incoming);
        self.emit(Inst::Return(Box::new(Linkage { uses, ..Linkage::default() })));
    }

    /// `following` are the instructions after the call, which start with its results.
    pub(super) fn make_call(&mut self, call: Value, following: &[Value]) {
        let (callee, signature, code, args) = match self.def(call) {
            (Op::CallIndirect(signature), [code, args @ ..]) => {
                (Callee::Indirect(SCRATCH), &self.program.signatures[signature], Some(*code), args)
            }
            (Op::Call(id), args) => (Callee::Direct(id), &self.program.declarations[id].signature, None, args),
            _ => unreachable!("only calls come here"),
        };
        let layout = abi::layout(signature);
        self.outgoing_bytes = self.outgoing_bytes.max(layout.stack_bytes);
        let mut uses = self.send(args, &layout.params, Area::Outgoing);
        uses.extend(code.map(|code| (self.reg(code), SCRATCH)));
        let function = self.function;
        if following.is_empty() && function.blocks[self.block].term.exit == Exit::TailCall {
            let own = &self.program.declarations[self.id];
            self.tail_calls_fit &= layout.stack_bytes == 0 && own.context == ContextSource::Caller && !own.catches;
            return self.emit(Inst::ReturnCall(callee, Box::new(Linkage { uses, ..Linkage::default() })));
        }
        let results = following.iter().map_while(|&value| match function.op(value) {
            Op::Result(index) => Some((value, layout.results[index as usize])),
            _ => None,
        });
        let (defs, after) = self.receive(results, layout.convention, Area::Outgoing);
        self.emit(Inst::Call(callee, Box::new(Linkage { uses, defs, clobbers: CLOBBERED })));
        self.out.extend(after);
    }

    pub(super) fn test_cpu(&mut self, value: Value) -> bool {
        let linkage = Linkage { uses: Vec::new(), defs: vec![(self.reg(value), RAX)], clobbers: CLOBBERED };
        self.emit(Inst::Call(Callee::Direct(self.cpu_test), Box::new(linkage)));
        true
    }

    /// Stores what goes on the stack, and returns what must be in which register.
    fn send(&mut self, values: &[Value], locations: &[Location], area: Area) -> Vec<(Reg, Reg)> {
        let mut uses = Vec::new();
        for (&value, &location) in values.iter().zip(locations) {
            let size = self.size(value);
            let store = match (location, self.immediate(value)) {
                (Location::Reg(to), _) => {
                    uses.push((self.reg(value), to));
                    continue;
                }
                (Location::Stack(at), Some(value)) => {
                    Inst::Store { size, to: Mem::stack(area, at), src: Operand::Imm(value) }
                }
                (Location::Stack(at), None) => {
                    effects::store(class_of(self.ty(value)), size, Mem::stack(area, at), self.reg(value))
                }
            };
            self.emit(store);
        }
        uses
    }

    /// What arrives in registers, and the instructions that must follow.
    fn receive(
        &mut self,
        values: impl Iterator<Item = (Value, Location)>,
        convention: Convention,
        area: Area,
    ) -> (Vec<(Reg, Reg)>, Vec<Inst>) {
        let (mut defs, mut after) = (Vec::new(), Vec::new());
        for (value, location) in values {
            let Some(dst) = self.wanted[value] else { continue };
            let (ty, size) = (self.ty(value), self.size(value));
            match location {
                // C leaves anything in the upper half.
                Location::Reg(from) if convention == Convention::C && ty == Type::I32 => {
                    let whole = self.temp(Type::I64);
                    defs.push((whole, from));
                    after.push(Inst::Extend { signed: false, from: Size::Dword, size, dst, src: whole.into() });
                }
                Location::Reg(from) => defs.push((dst, from)),
                Location::Stack(at) => {
                    let inst = effects::load(class_of(ty), size, dst, Mem::stack(area, at).into());
                    match area {
                        Area::Incoming => self.code.set_remat(dst, Remat { inst, cheap: false }),
                        _ => after.push(inst),
                    }
                }
            }
        }
        (defs, after)
    }
}
