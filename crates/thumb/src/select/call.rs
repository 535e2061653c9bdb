//! Calls, entries and returns: moving values to and from where the convention puts them.

use planish_ir::{self as ir, Convention, Function, Value};
use planish_mach::{Class, Reg, Remat};

use super::Selector;
use crate::abi::{Layout, Location};
use crate::effects;
use crate::inst::{Address, Area, Callee, FuelOp, Inst, Linkage, Op};
use crate::regs::{FLOAT, IP, LR, PLATFORM};

fn next(reg: Reg) -> Reg {
    Reg::from_index(reg.index() + 1)
}

/// The even single of the double register that holds `reg`.
fn double_of(reg: Reg) -> Reg {
    Reg::from_index(reg.index() & !1)
}

impl Selector<'_> {
    fn own_layout(&self) -> Layout {
        self.abi.layout(&self.program.declarations[self.id].signature)
    }

    pub(super) fn take_parameters(&mut self) {
        let params = self.function.blocks[Function::ENTRY].params.iter().copied();
        let mut defs = Vec::new();
        let return_address = self.function.return_address().map(|value| (value, Location::Core(LR, None)));
        let ops = self.receive(params.zip(self.own_layout().params).chain(return_address), Area::Incoming, &mut defs);
        self.emit(Op::Entry(Box::new(Linkage { defs, ..Linkage::default() })));
        self.out.extend(ops.into_iter().map(Into::into));
    }

    pub(super) fn ret(&mut self, results: &[Value]) {
        let uses = self.send(results, &self.own_layout().results, Area::Incoming);
        self.emit(Op::Return(Box::new(Linkage { uses, ..Linkage::default() })));
    }

    /// `following` are the instructions after the call, which start with its results.
    pub(super) fn make_call(&mut self, call: Value, following: &[Value]) {
        let (callee, signature, code, args) = match self.def(call) {
            (ir::Op::CallIndirect(signature), [code, args @ ..]) => {
                (Callee::Indirect(IP), &self.program.signatures[signature], Some(*code), args)
            }
            (ir::Op::Call(id), args) => (Callee::Direct(id), &self.program.declarations[id].signature, None, args),
            _ => unreachable!("only calls come here"),
        };
        let layout = self.abi.layout(signature);
        self.outgoing_bytes = self.outgoing_bytes.max(layout.stack_bytes);
        let mut uses = self.send(args, &layout.params, Area::Outgoing);
        uses.extend(code.map(|code| (self.reg(code), IP)));
        let function = self.function;
        if function.blocks[self.block].tail_call() == Some(call) {
            assert_eq!(layout.stack_bytes, 0, "the optimizer leaves a tail call nothing on the stack");
            return self.emit(Op::ReturnCall(callee, Box::new(Linkage { uses, ..Linkage::default() })));
        }
        let results = following.iter().map_while(|&value| match function.op(value) {
            ir::Op::Result(index) => Some((value, layout.results[index as usize])),
            _ => None,
        });
        let mut defs = Vec::new();
        let ops = self.receive(results, Area::Outgoing, &mut defs);
        let lends_fuel = signature.convention == Convention::C && self.fuel(FuelOp::Store);
        let mut clobbers = layout.clobbers;
        // The frame may have to put the host's value there.
        if self.program.leaves_by(function.op(call)) {
            clobbers.insert(PLATFORM);
        }
        self.emit(Op::Call(callee, Box::new(Linkage { uses, defs, clobbers })));
        self.out.extend(lends_fuel.then(|| Inst::from(Op::Fuel(FuelOp::Load))));
        self.out.extend(ops.into_iter().map(Into::into));
    }

    /// Stores what goes on the stack, and returns what must be in which register.
    fn send(&mut self, values: &[Value], locations: &[Location], area: Area) -> Vec<(Reg, Reg)> {
        let mut uses = Vec::new();
        for (&value, &location) in values.iter().zip(locations) {
            let (class, regs) = (self.class(value), self.regs(value));
            match (location, class) {
                (Location::Stack(offset), _) => {
                    for (reg, at) in regs.zip([offset, offset + 4]) {
                        self.emit(effects::store(class, reg, Address::Stack(area, at)));
                    }
                }
                (Location::Core(low, high), Class::Int) => uses.extend(regs.zip([low].into_iter().chain(high))),
                (Location::Core(to, None), _) => {
                    let single = self.reg(value);
                    uses.push((self.transfer(Class::Int, single), to));
                }
                (Location::Core(low, Some(high)), _) => {
                    let (lo, hi, rm) = (self.temp(), self.temp(), self.reg(value));
                    self.emit(Op::FromDouble { lo, hi, rm });
                    uses.extend([(lo, low), (hi, high)]);
                }
                (Location::Float(first), Class::Int) => {
                    for (word, to) in regs.zip([first, next(first)]) {
                        uses.push((self.transfer(Class::Single, word), to));
                    }
                }
                (Location::Float(to), _) if self.has_doubles && double_of(to) != to => {
                    // The convention fills singles upward, so the one below is an argument too.
                    let (low, _) =
                        uses.iter_mut().find(|(_, reg)| *reg == double_of(to)).expect("it was placed before");
                    let (rd, high) = (self.code.new_reg(Class::Double), self.reg(value));
                    self.emit(Op::JoinSingles { rd, tied: std::mem::replace(low, rd), high });
                }
                (Location::Float(to), _) => uses.push((self.reg(value), to)),
            }
        }
        uses
    }

    /// Fills `defs` with what arrives in registers, and returns the instructions that must follow.
    fn receive(
        &mut self,
        values: impl Iterator<Item = (Value, Location)>,
        area: Area,
        defs: &mut Vec<(Reg, Reg)>,
    ) -> Vec<Op> {
        let mut ops = Vec::new();
        let values: Vec<(Value, Location)> = values.filter(|&(value, _)| self.wanted[value] != [None, None]).collect();
        let shares_double = |reg: Reg| {
            let is_odd_half = |&(_, location): &(Value, Location)| location == Location::Float(next(double_of(reg)));
            FLOAT.contains(reg) && values.iter().any(is_odd_half)
        };
        for &(value, location) in &values {
            let (class, regs) = (self.class(value), self.regs(value));
            let rd = self.reg(value);
            let mut arrives = |class, at: Reg| match defs.iter().find(|&&(_, reg)| reg == at) {
                Some(&(value, _)) => value,
                None => {
                    defs.push((self.code.new_reg(class), at));
                    defs[defs.len() - 1].0
                }
            };
            match (location, class) {
                (Location::Stack(offset), _) => {
                    for (reg, at) in regs.zip([offset, offset + 4]) {
                        let load = effects::load(class, reg, Address::Stack(area, at));
                        match area {
                            // Nothing overwrites a parameter, so it can be loaded wherever it is needed.
                            Area::Incoming => self.code.set_remat(reg, Remat { inst: load.into(), cheap: false }),
                            _ => ops.push(load),
                        }
                    }
                }
                (Location::Core(low, high), Class::Int) => defs.extend(regs.zip([low].into_iter().chain(high))),
                (Location::Core(from, None), _) => ops.push(Op::Transfer { rd, rm: arrives(Class::Int, from) }),
                (Location::Core(low, Some(high)), _) => {
                    ops.push(Op::ToDouble { rd, lo: arrives(Class::Int, low), hi: arrives(Class::Int, high) });
                }
                (Location::Float(first), Class::Int) => {
                    let words = regs.zip([first, next(first)]);
                    ops.extend(words.map(|(rd, from)| Op::Transfer { rd, rm: arrives(Class::Single, from) }));
                }
                (Location::Float(from), _) if self.has_doubles && shares_double(from) => {
                    let rm = arrives(Class::Double, double_of(from));
                    ops.push(Op::HalfOfDouble { rd, rm, high: from != double_of(from) });
                }
                (Location::Float(from), _) => defs.push((rd, from)),
            }
        }
        ops
    }
}
