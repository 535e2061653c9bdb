//! Instruction selection. The words of an i64 or of a float are just names for registers.

mod condition;
mod integer;
mod memory;

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Convention, FuncId, Function, Symbol, Type, Value};
use planish_mach::convention::{Binding, Location};
use planish_mach::select::{Control, Incoming, Regs, Select, View};
use planish_mach::{Cause, Class, Code, MachEdge, MachFunction, Reg, Remat, Unit};
use rustc_hash::FxHashMap;

use super::abi::Abi;
use super::backend::Thumb1;
use super::inst::{Inst, alu};
use super::millicode::Millicode;
use super::routes::Routes;
use crate::inst::{Address, Alu, Area, CallOperands, Callee, Cond, Flags, FuelOp, Op, Operand, Width};
use crate::regs::{CONTEXT, FUEL, LR, r};

/// A value that can be rematerialized.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RematKey {
    Constant(u32),
    Symbol(Symbol),
    Frame,
    /// The context plus an offset.
    Anchor(u32),
}

struct Selector<'a> {
    view: View<'a>,
    thumb: &'a Thumb1,
    for_size: bool,
    routes: &'a Routes,
    /// What the limit register holds, if this function may use it.
    limit: Option<u32>,
    /// The registers that already selected instructions use: for the value or its low word, and for its high word.
    wanted: SecondaryMap<Value, [Option<Reg>; 2]>,
    remats: FxHashMap<RematKey, Reg>,
    code: Code<Inst>,
    /// The machine instructions for the current IR instruction, in order.
    out: Vec<Inst>,
}

pub fn select(thumb: &Thumb1, unit: Unit, id: FuncId, function: &Function) -> Result<MachFunction<Thumb1>, Cause> {
    let mut selector = Selector {
        view: View::new(unit.program, id, function),
        thumb,
        for_size: unit.options.for_size,
        routes: &thumb.accessors.routes[id],
        limit: thumb.limit.filter(|_| unit.requirements.base[id]),
        wanted: SecondaryMap::new(),
        remats: FxHashMap::default(),
        code: Code::default(),
        out: Vec::new(),
    };
    selector.run()?;
    Ok(MachFunction::new(&selector.view, selector.code, SecondaryMap::new()))
}

impl<'a> std::ops::Deref for Selector<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl<'a> Select<'a> for Selector<'a> {
    type Inst = Inst;
    type Abi = Abi;

    fn parts(&mut self) -> (&mut View<'a>, &mut Code<Inst>, &mut Vec<Inst>) {
        (&mut self.view, &mut self.code, &mut self.out)
    }

    fn abi(&self) -> &Abi {
        &self.thumb.abi
    }

    /// An accessor may stand in for a check, so even a load that nothing uses must be made.
    fn is_wanted(&self, value: Value) -> bool {
        self.wanted[value] != [None, None] || self.routes.accesses.contains_key(&value)
    }

    fn regs(&mut self, value: Value) -> Regs {
        (0..self.function.ty(value).bits() as usize / 32).map(|word| self.part(value, word)).collect()
    }

    fn branch(&mut self, condition: Value) {
        let cond = self.condition(condition);
        self.emit(Op::Branch(cond));
    }

    /// The jump destroys its index, so it is given a copy.
    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, length, copy) = (self.reg(index), self.byte_or_reg(table.len() as u32), self.temp());
        self.emit(Op::cmp(index, length));
        self.emit(Op::Branch(Cond::Hs));
        let jump = [Op::mov(copy, index), Op::Switch { index: copy, table: table.to_vec() }];
        self.behind_range_test(jump.map(Inst::from).into(), edges)
    }

    fn control(&mut self, control: Control) {
        let op = match control {
            Control::Call(op, callee, operands) => {
                let is_to_c = self.program.signature_of(op).convention == Convention::C;
                let Some(fuel) = self.thumb.fuel.filter(|_| is_to_c) else {
                    return self.emit(Op::Call(callee, operands));
                };
                let (width, address) = (Width::Word, self.field(fuel.fuel.slice.offset, 4));
                let (lent, left) = (self.define(|rd| Op::mov(rd, FUEL)), self.temp());
                self.emit(Op::Store { width, rt: lent, address });
                self.emit(Op::Call(callee, operands));
                self.emit(Op::Load { width, rt: left, address });
                Op::mov(FUEL, left)
            }
            Control::Entry(operands) => Op::Entry(operands),
            Control::TailCall(callee, operands) => Op::ReturnCall(callee, operands),
            Control::Return(operands) => Op::Return(operands),
            Control::Raise(operands) => Op::Raise(operands),
            Control::Trap(trap) => Op::Trap(None, trap),
            Control::Unreachable => Op::Undefined,
        };
        self.emit(op);
    }

    fn store_on_stack(&mut self, value: Value, area: Area, offset: u32) {
        for (rt, at) in self.regs(value).into_iter().zip([offset, offset + 4]) {
            self.emit(Op::Store { width: Width::Word, rt, address: Address::Stack(area, at) });
        }
    }

    fn loads_from_stack(&mut self, value: Value, area: Area, offset: u32) -> Vec<(Reg, Inst)> {
        let load = |(rt, at)| (rt, Op::Load { width: Width::Word, rt, address: Address::Stack(area, at) }.into());
        self.regs(value).into_iter().zip([offset, offset + 4]).map(load).collect()
    }

    /// The allocator has no say over lr.
    fn receive_in_registers(&mut self, value: Value, location: Location, incoming: &mut Incoming<Inst>) {
        match location {
            Location::Reg(LR) => incoming.after.push(Op::mov(self.reg(value), LR).into()),
            _ => incoming.defs.extend(self.bindings(value, location)),
        }
    }

    fn inst(&mut self, value: Value) -> bool {
        let inst = &self.function.values[value];
        match inst.op {
            ir::Op::Charge if self.thumb.fuel.is_some() => {
                let rn = self.define(|rd| Op::mov(rd, FUEL));
                let left = self.define(|rd| Op::Alu { op: Alu::Sub, flags: Flags::Set, rd, rn, src: Operand::Imm(1) });
                self.emit(Op::mov(FUEL, left));
                self.emit(Op::Fuel(FuelOp::Charge));
            }
            ir::Op::Store(access) if self.thumb.fuel.is_some_and(|it| it.fuel.slice.access() == access) => {
                let units = self.reg(inst.args[1]);
                self.emit(Op::mov(FUEL, units));
            }
            ir::Op::Load(access) | ir::Op::Store(access) if let Some(&route) = self.routes.accesses.get(&value) => {
                self.call_accessor(value, access, route)
            }
            ir::Op::TrapIf(_) if self.routes.idle_checks.contains(&value) => {}
            ir::Op::Load(access) => return self.load(value, access),
            ir::Op::Store(access) => return self.store(value, access),
            ir::Op::TableEntry(table) => self.table_entry(value, table),
            ir::Op::TrapIf(trap) => self.trap_if(value, trap),
            op if op.is_int_comparison() => self.comparison(value),
            _ if inst.ty == Type::I64 => return self.wide(value),
            _ => return inst.ty == Type::I32 && self.integer(value),
        }
        true
    }
}

impl Selector<'_> {
    fn emit(&mut self, op: Op) {
        self.out.push(op.into());
    }

    fn temp(&mut self) -> Reg {
        self.code.new_reg(Class::Int)
    }

    /// Emits an instruction whose result is a new register.
    fn define(&mut self, op: impl FnOnce(Reg) -> Op) -> Reg {
        let rd = self.temp();
        self.emit(op(rd));
        rd
    }

    fn compute(&mut self, op: Alu, rn: Reg, rm: Reg) -> Reg {
        self.define(|rd| alu(op, rd, rn, Operand::Reg(rm)))
    }

    fn millicode(&self, routine: Millicode, args: &[Reg], results: &[Reg]) -> Op {
        let bind =
            |regs: &[Reg]| (0..).zip(regs).map(|(at, &value)| Binding { value, at: r(at), ty: Type::I32 }).collect();
        let operands =
            CallOperands { uses: bind(args), defs: bind(results), clobbers: routine.clobbers(), gives_pointer: false };
        Op::Call(Callee::Direct(self.thumb.library.function(routine)), Box::new(operands))
    }

    /// Looks through the operations that only rename registers.
    fn resolve(&self, mut value: Value, mut word: usize) -> (Value, usize) {
        loop {
            (value, word) = match self.def(value) {
                (ir::Op::Pair, args) => (args[word], 0),
                (ir::Op::Low, &[whole]) => (whole, 0),
                (ir::Op::High, &[whole]) => (whole, 1),
                (ir::Op::Bitcast, &[arg]) => (arg, word),
                _ => return (value, word),
            }
        }
    }

    fn constant_word(&self, value: Value, word: usize) -> Option<u32> {
        let (value, word) = self.resolve(value, word);
        self.function.as_constant(value).map(|bits| (bits >> (32 * word)) as u32)
    }

    fn constant_of(&self, value: Value) -> Option<u32> {
        self.constant_word(value, 0)
    }

    /// The offset of a value that is the context plus a constant.
    fn anchor_of(&self, value: Value) -> Option<u32> {
        match self.def(value) {
            (ir::Op::Context, _) => Some(0),
            (ir::Op::Add, &[base, offset]) if self.function.op(base) == ir::Op::Context => self.constant_of(offset),
            _ => None,
        }
    }

    /// The register of a value that fits in one, or of its low word.
    fn reg(&mut self, value: Value) -> Reg {
        self.part(value, 0)
    }

    fn part(&mut self, value: Value, word: usize) -> Reg {
        let (value, word) = self.resolve(value, word);
        match self.function.op(value) {
            ir::Op::Const(bits) => self.constant((bits >> (32 * word)) as u32),
            ir::Op::Address(symbol) => self.rematerialized(RematKey::Symbol(symbol)),
            ir::Op::Frame => self.rematerialized(RematKey::Frame),
            _ if let Some(offset) = self.anchor_of(value) => self.rematerialized(RematKey::Anchor(offset)),
            _ => *self.wanted[value][word].get_or_insert_with(|| self.code.new_reg(Class::Int)),
        }
    }

    /// Like [`Selector::reg`], for an operand that is only read and so may be a reserved register.
    fn base(&mut self, value: Value) -> Reg {
        if self.function.op(value) == ir::Op::Context { CONTEXT } else { self.reg(value) }
    }

    fn constant(&mut self, bits: u32) -> Reg {
        self.rematerialized(RematKey::Constant(bits))
    }

    fn byte_or_reg(&mut self, bits: u32) -> Operand {
        if bits < 256 { Operand::Imm(bits) } else { Operand::Reg(self.constant(bits)) }
    }

    /// The arguments of a commutative operation, with a constant last.
    fn commuted(&self, a: Value, b: Value) -> (Value, Value) {
        if self.constant_of(a).is_some() && self.constant_of(b).is_none() { (b, a) } else { (a, b) }
    }

    fn rematerialized(&mut self, key: RematKey) -> Reg {
        if let Some(&reg) = self.remats.get(&key) {
            return reg;
        }
        let rd = self.temp();
        let (op, cheap) = match key {
            RematKey::Constant(bits) => (Op::Constant { rd, bits }, bits < 256),
            RematKey::Symbol(symbol) => (Op::Address { rd, symbol, offset: 0 }, false),
            RematKey::Frame => (Op::StackAddress { rd, area: Area::Locals, offset: 0 }, true),
            RematKey::Anchor(0) => (Op::mov(rd, CONTEXT), true),
            RematKey::Anchor(offset) => (Op::Anchor { rd, offset }, false),
        };
        self.code.set_remat(rd, Remat { inst: op.into(), cheap });
        self.remats.insert(key, rd);
        rd
    }
}
