//! Instruction selection, from legalized SSA to instructions on virtual registers.
//! The words of an i64, and a float that the core has no unit for, are just names for general registers.

mod condition;
mod float;
mod integer;
mod memory;
mod shared;

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Block, FuncId, Function, Symbol, Type, Value};
use planish_mach::convention::{Binding, Location};
use planish_mach::select::{Control, Incoming, Regs, Select, View};
use planish_mach::{Cause, Class, Code, MachEdge, MachFunction, Reg, RegSet, Remat, Unit};
use rustc_hash::FxHashMap;

use crate::abi::Abi;
use crate::backend::Riscv;
use crate::inst::{Area, CallOperands, Inst};
use crate::millicode::Millicode;
use crate::op::{Alu, Cond, FloatUnary, Op, Test};
use crate::pinned::Pinned;
use crate::regs::{CONTEXT, FLOAT, SP, T2, T3, ZERO};
use crate::{effects, immediate};

/// A value that can be rematerialized.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RematKey {
    Constant(Class, i32),
    Symbol(Symbol),
    Frame,
    /// The context plus an offset.
    Anchor(i32),
}

struct Selector<'a> {
    view: View<'a>,
    abi: &'a Abi,
    for_speed: bool,
    for_size: bool,
    pinned: Pinned,
    shared: shared::Sharing,
    /// The blocks that are not worth bytes.
    rare: SecondaryMap<Block, bool>,
    /// The registers that already selected instructions use: for the value or its low word, and for its high word.
    wanted: SecondaryMap<Value, [Option<Reg>; 2]>,
    remats: FxHashMap<RematKey, Reg>,
    code: Code<Inst>,
    /// The machine instructions for the current IR instruction, in order.
    out: Vec<Inst>,
}

pub fn select(
    abi: &Abi,
    pinned: Pinned,
    unit: Unit,
    id: FuncId,
    function: &Function,
) -> Result<MachFunction<Riscv>, Cause> {
    let mut selector = Selector {
        view: View::new(unit.program, id, function),
        abi,
        for_speed: unit.options.optimize && !unit.options.for_size,
        for_size: unit.options.for_size,
        pinned,
        shared: if unit.options.for_size { shared::Sharing::of(function) } else { Default::default() },
        rare: function.rare_blocks(),
        wanted: SecondaryMap::new(),
        remats: FxHashMap::default(),
        code: Code::default(),
        out: Vec::new(),
    };
    selector.run()?;
    Ok(MachFunction::new(&selector.view, selector.code, Default::default()))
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
        self.abi
    }

    fn is_wanted(&self, value: Value) -> bool {
        self.wanted[value] != [None, None]
    }

    fn regs(&mut self, value: Value) -> Regs {
        (0..self.function.ty(value).bytes() as usize / 4).map(|word| self.part(value, word)).collect()
    }

    fn branch(&mut self, condition: Value) {
        let test = self.test(condition);
        self.emit(Inst::Branch(test));
    }

    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, length) = (self.reg(index), self.temp());
        self.emit(Inst::TableLength { rd: length, value: table.len() as i32 });
        self.emit(Inst::Branch(Test::new(Cond::Geu, index, length)));
        self.behind_range_test(vec![Inst::Switch { index, table: table.to_vec() }], edges)
    }

    fn control(&mut self, control: Control) {
        self.emit(match control {
            Control::Entry(operands) => Inst::Entry(operands),
            Control::Call(_, callee, operands) => Inst::Call(callee, operands),
            Control::TailCall(callee, operands) => Inst::ReturnCall(callee, operands),
            Control::Return(operands) => Inst::Return(operands),
            Control::Raise(operands) => Inst::Raise(operands),
            Control::Trap(trap) => Inst::Trap(None, trap),
            Control::Unreachable => Op::Unimp.into(),
        });
    }

    fn store_on_stack(&mut self, value: Value, area: Area, offset: u32) {
        for (reg, at) in self.regs(value).into_iter().zip([offset, offset + 4]) {
            self.emit(effects::store(self.class(value), reg, area, at));
        }
    }

    fn loads_from_stack(&mut self, value: Value, area: Area, offset: u32) -> Vec<(Reg, Inst)> {
        let words = self.regs(value).into_iter().zip([offset, offset + 4]);
        words.map(|(reg, at)| (reg, effects::load(self.class(value), reg, area, at))).collect()
    }

    fn pass_in_registers(&mut self, value: Value, location: Location, uses: &mut Vec<Binding>) {
        let mut bindings = self.bindings(value, location);
        match location {
            Location::Reg(at) if self.class(value) != Class::Int && !FLOAT.contains(at) => {
                let (rd, rs) = (self.temp(), bindings[0].value);
                self.emit(Op::FloatUnary { op: FloatUnary::ToBits, rd, rs });
                bindings[0].value = rd;
            }
            Location::Split(_, offset) => {
                let high = self.part(value, 1);
                self.emit(effects::store(Class::Int, high, Area::Outgoing, offset));
            }
            Location::Reg(_) | Location::Pair(..) | Location::Stack(_) => {}
        }
        uses.extend(bindings);
    }

    fn receive_in_registers(&mut self, value: Value, location: Location, incoming: &mut Incoming<Inst>) {
        let mut bindings = self.bindings(value, location);
        match location {
            Location::Reg(at) if self.class(value) != Class::Int && !FLOAT.contains(at) => {
                let (rd, rs) = (bindings[0].value, self.temp());
                incoming.after.push(Op::FloatUnary { op: FloatUnary::FromBits, rd, rs }.into());
                bindings[0].value = rs;
            }
            // Only a parameter is ever split.
            Location::Split(_, offset) => {
                incoming.after.push(effects::load(Class::Int, self.part(value, 1), Area::Incoming, offset));
            }
            Location::Reg(_) | Location::Pair(..) | Location::Stack(_) => {}
        }
        incoming.defs.extend(bindings);
    }

    fn inst(&mut self, value: Value) -> bool {
        let ((op, args), ty) = (self.def(value), self.function.ty(value));
        match op {
            ir::Op::Load(access) | ir::Op::Store(access) if self.shared_access(value, access) => {}
            ir::Op::TrapIf(_) if self.shared.latest_check == Some(value) => {}
            ir::Op::Load(access) => return self.load(value, args[0], access),
            ir::Op::Store(access) => return self.store(args[0], args[1], access),
            ir::Op::TableEntry(table) => self.table_entry(value, table),
            ir::Op::TrapIf(trap) => self.trap_if(args[0], trap),
            ir::Op::Select if ty.bits() == 32 => self.select(value),
            _ if [value].iter().chain(args).any(|&it| self.class(it) != Class::Int) => return self.float(value),
            _ if ty == Type::I64 => return self.wide(value),
            _ => return ty == Type::I32 && self.integer(value),
        }
        true
    }
}

impl Selector<'_> {
    fn emit(&mut self, inst: impl Into<Inst>) {
        self.out.push(inst.into());
    }

    fn constant_of(&self, value: Value) -> Option<i32> {
        let (value, word) = self.resolve(value, 0);
        self.function.as_constant(value).map(|bits| (bits >> (32 * word)) as i32)
    }

    fn class(&self, value: Value) -> Class {
        self.abi.0.class_of(self.function.ty(value))
    }

    fn temp(&mut self) -> Reg {
        self.code.new_reg(Class::Int)
    }

    /// Emits an instruction that writes a new general register.
    fn computed(&mut self, op: impl FnOnce(Reg) -> Op) -> Reg {
        let rd = self.temp();
        self.emit(op(rd));
        rd
    }

    fn millicode(&mut self, routine: Millicode, operands: &[Reg], result: Option<Reg>) {
        let bind = |(&value, at)| Binding { value, at, ty: Type::I32 };
        let (uses, defs) =
            (operands.iter().zip([T2, T3]).map(bind).collect(), result.iter().zip([T2]).map(bind).collect());
        let clobbers = RegSet::of(T2) | RegSet::of(T3);
        self.emit(Inst::Millicode(routine, Box::new(CallOperands { uses, defs, clobbers, gives_pointer: false })));
    }

    /// The register of a value that fits in one, or of its low word.
    fn reg(&mut self, value: Value) -> Reg {
        self.part(value, 0)
    }

    /// Looks through the operations that only rename registers.
    fn resolve(&self, mut value: Value, mut word: usize) -> (Value, usize) {
        loop {
            (value, word) = match self.def(value) {
                (ir::Op::Pair, args) => (args[word], 0),
                (ir::Op::Low, &[whole]) => (whole, 0),
                (ir::Op::High, &[whole]) => (whole, 1),
                (ir::Op::Bitcast, &[arg]) if self.class(arg) == self.class(value) => (arg, word),
                _ => return (value, word),
            }
        }
    }

    fn part(&mut self, value: Value, word: usize) -> Reg {
        let (value, word) = self.resolve(value, word);
        let class = self.class(value);
        let key = match self.function.op(value) {
            ir::Op::Const(bits) => RematKey::Constant(class, (bits >> (32 * word)) as i32),
            ir::Op::Address(symbol) => RematKey::Symbol(symbol),
            ir::Op::Frame => RematKey::Frame,
            _ if let Some(offset) = self.anchor_of(value) => RematKey::Anchor(offset),
            _ => return *self.wanted[value][word].get_or_insert_with(|| self.code.new_reg(class)),
        };
        self.rematerialized(key)
    }

    /// Like [`Selector::reg`], for an integer operand that is only read and so may be a reserved register.
    fn source(&mut self, value: Value) -> Reg {
        match self.function.op(value) {
            ir::Op::Context => CONTEXT,
            ir::Op::StackPointer => SP,
            _ if self.constant_of(value) == Some(0) => ZERO,
            _ if let Some(reg) = self.constant_of(value).and_then(|it| self.pinned.holding(it)) => reg,
            _ => self.reg(value),
        }
    }

    /// The offset of a value that is the context plus a constant.
    fn anchor_of(&self, value: Value) -> Option<i32> {
        match self.def(value) {
            (ir::Op::Context, _) => Some(0),
            (ir::Op::Add, &[base, offset]) if self.function.op(base) == ir::Op::Context => self.constant_of(offset),
            _ => None,
        }
    }

    fn constant(&mut self, value: i32) -> Reg {
        self.rematerialized(RematKey::Constant(Class::Int, value))
    }

    fn rematerialized(&mut self, key: RematKey) -> Reg {
        if let Some(&reg) = self.remats.get(&key) {
            return reg;
        }
        let rd = self.code.new_reg(if let RematKey::Constant(class, _) = key { class } else { Class::Int });
        let (inst, cheap) = match key {
            RematKey::Constant(Class::Int, value)
                if let Some((base, distance)) = self.pinned.near(value)
                    && immediate::constant(rd, value).len() > 1 =>
            {
                (Op::imm(Alu::Add, rd, base, distance).into(), self.for_speed)
            }
            RematKey::Anchor(offset) if let Some(held) = self.pinned.holding(offset) => {
                (Op::reg(Alu::Add, rd, CONTEXT, held).into(), self.for_speed)
            }
            RematKey::Constant(Class::Int, value) => {
                let is_short =
                    if self.for_speed { immediate::constant(rd, value).len() == 1 } else { (-32..32).contains(&value) };
                (Inst::Constant { rd, value }, is_short)
            }
            RematKey::Constant(_, bits) => (Inst::FloatConstant { rd, bits }, bits == 0),
            RematKey::Symbol(symbol) => (Inst::Locate { rd, symbol, addend: 0 }, false),
            RematKey::Frame => (Inst::Framed(Area::Locals, Op::imm(Alu::Add, rd, SP, 0)), true),
            RematKey::Anchor(offset) => (Inst::Anchor { rd, offset }, immediate::fits(offset)),
        };
        self.code.set_remat(rd, Remat { inst, cheap });
        self.remats.insert(key, rd);
        rd
    }
}
