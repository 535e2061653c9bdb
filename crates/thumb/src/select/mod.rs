//! Instruction selection, from legalized SSA to instructions on virtual registers.
//! The words of an i64, and a float that the core has no unit for, are just names for core registers.

pub mod condition;
mod convert;
mod float;
mod integer;
mod memory;
pub mod operand;
mod saturate;

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Convention, FuncId, Function, Program, Symbol, Type, Value};
use planish_mach::convention::{Binding, Location};
use planish_mach::select::{Control, Incoming, Regs, Select, View};
use planish_mach::{Cause, Class, Code, MachEdge, MachFunction, Reg, Remat};
use rustc_hash::FxHashMap;

use crate::abi::Abi;
use crate::backend::{Details, Thumb};
use crate::fuel::FuelRegister;
use crate::inst::{Address, Area, Cond, FuelOp, Inst, Op, Operand, Precision, float_immediate};
use crate::regs::{CONTEXT, PLATFORM};
use crate::{Cpu, effects};

/// A value that can be rematerialized.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RematKey {
    Constant(Class, u64),
    Symbol(Symbol),
    Frame,
    /// The context plus an offset.
    Anchor(u32),
}

struct Selector<'a> {
    view: View<'a>,
    cpu: &'a Cpu,
    abi: &'a Abi,
    fuel: Option<FuelRegister>,
    for_size: bool,
    has_doubles: bool,
    /// The registers that already selected instructions use: for the value or its low word, and for its high word.
    wanted: SecondaryMap<Value, [Option<Reg>; 2]>,
    remats: FxHashMap<RematKey, Reg>,
    code: Code<Inst>,
    /// The machine instructions for the current IR instruction, in order.
    out: Vec<Inst>,
}

pub fn select(thumb: &Thumb, program: &Program, id: FuncId, function: &Function) -> Result<MachFunction<Thumb>, Cause> {
    let cpu = &thumb.abi.cpu;
    let mut selector = Selector {
        view: View::new(program, id, function),
        cpu,
        abi: &thumb.abi,
        fuel: thumb.fuel,
        for_size: thumb.options.of(program, id).for_size,
        has_doubles: function.values.values().any(|inst| cpu.class_of(inst.ty) == Class::Double),
        wanted: SecondaryMap::new(),
        remats: FxHashMap::default(),
        code: Code::default(),
        out: Vec::new(),
    };
    selector.run()?;
    let Selector { view, code, has_doubles, .. } = selector;
    Ok(MachFunction::new(&view, code, Details { has_doubles, ..Details::default() }))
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
        let is_pair = self.class(value) == Class::Int && self.function.ty(value).bits() == 64;
        (0..1 + usize::from(is_pair)).map(|word| self.part(value, word)).collect()
    }

    fn branch(&mut self, condition: Value) {
        let cond = self.condition(condition);
        self.emit(Op::Branch(cond));
    }

    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, length) = (self.reg(index), table.len() as u32);
        let src =
            if operand::is_immediate(length) { Operand::Imm(length) } else { Operand::Reg(self.constant(length)) };
        self.emit(Op::cmp(index, src));
        self.emit(Op::Branch(Cond::Hs));
        self.behind_range_test(vec![Op::Switch { index, table: table.to_vec() }.into()], edges)
    }

    fn control(&mut self, control: Control) {
        let op = match control {
            Control::Call(op, callee, mut operands) => {
                // Frame layout may have to load the host's r9 before the call.
                if self.program.leaves_by(op) {
                    operands.clobbers.insert(PLATFORM);
                }
                let lends_fuel = self.program.signature_of(op).convention == Convention::C && self.fuel(FuelOp::Store);
                self.emit(Op::Call(callee, operands));
                return self.out.extend(lends_fuel.then(|| Inst::from(Op::Fuel(FuelOp::Load))));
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
        for (reg, at) in self.regs(value).into_iter().zip([offset, offset + 4]) {
            self.emit(effects::store(self.class(value), reg, Address::Stack(area, at)));
        }
    }

    fn loads_from_stack(&mut self, value: Value, area: Area, offset: u32) -> Vec<(Reg, Inst)> {
        let words = self.regs(value).into_iter().zip([offset, offset + 4]);
        words.map(|(reg, at)| (reg, effects::load(self.class(value), reg, Address::Stack(area, at)).into())).collect()
    }

    fn pass_in_registers(&mut self, value: Value, location: Location, uses: &mut Vec<Binding>) {
        self.pass_converted(value, location, uses);
    }

    fn receive_in_registers(&mut self, value: Value, location: Location, incoming: &mut Incoming<Inst>) {
        self.receive_converted(value, location, incoming);
    }

    fn inst(&mut self, value: Value) -> bool {
        let inst = &self.function.values[value];
        let in_fpu = |value: Value| self.cpu.class_of(self.function.ty(value)) != Class::Int;
        match inst.op {
            ir::Op::Charge => self.fuel(FuelOp::Charge),
            ir::Op::Store(access) if self.fuel.is_some_and(|it| it.slice().access() == access) => {
                let units = self.reg(inst.args[1]);
                self.fuel(FuelOp::Set(units))
            }
            ir::Op::FloatModes => {
                let rd = self.reg(value);
                self.emit(Op::ReadFloatModes(rd));
                true
            }
            ir::Op::SetFloatModes => {
                let modes = self.reg(inst.args[0]);
                self.emit(Op::WriteFloatModes(modes));
                true
            }
            ir::Op::Load(access) => self.load(value, access),
            ir::Op::Store(access) => self.store(value, access),
            ir::Op::TableEntry(table) => self.table_entry(value, table),
            ir::Op::TrapIf(trap) => self.trap_if(inst.args[0], trap),
            op if op.is_int_comparison() || op.is_float_comparison() => self.comparison(value),
            _ if in_fpu(value) || inst.args.iter().any(|&arg| in_fpu(arg)) => self.float(value),
            _ if inst.ty == Type::I64 => self.wide(value),
            _ if inst.ty == Type::I32 => self.integer(value),
            _ => false,
        }
    }
}

impl Selector<'_> {
    fn emit(&mut self, op: Op) {
        self.out.push(op.into());
    }

    /// Emits the operation and returns true, if the program keeps its fuel in a register.
    fn fuel(&mut self, op: FuelOp) -> bool {
        self.out.extend(self.fuel.map(|_| Inst::from(Op::Fuel(op))));
        self.fuel.is_some()
    }

    fn constant_of(&self, value: Value) -> Option<u32> {
        self.function.as_constant(value).map(|bits| bits as u32)
    }

    fn class(&self, value: Value) -> Class {
        self.cpu.class_of(self.function.ty(value))
    }

    fn temp(&mut self) -> Reg {
        self.code.new_reg(Class::Int)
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
        match self.def(value) {
            (ir::Op::Const(bits), _) if class == Class::Int => self.constant((bits >> (32 * word)) as u32),
            (ir::Op::Const(bits), _) => self.rematerialized(RematKey::Constant(class, bits)),
            (ir::Op::Address(symbol), _) => self.rematerialized(RematKey::Symbol(symbol)),
            (ir::Op::Frame, _) => self.rematerialized(RematKey::Frame),
            (ir::Op::Context, _) => self.rematerialized(RematKey::Anchor(0)),
            _ => match self.anchor_of(value) {
                Some(offset) => self.rematerialized(RematKey::Anchor(offset)),
                None => *self.wanted[value][word].get_or_insert_with(|| self.code.new_reg(class)),
            },
        }
    }

    /// Like [`Selector::reg`], for an operand that is only read and so may be a reserved register.
    fn base(&mut self, value: Value) -> Reg {
        if self.function.op(value) == ir::Op::Context { CONTEXT } else { self.reg(value) }
    }

    fn constant(&mut self, bits: u32) -> Reg {
        self.rematerialized(RematKey::Constant(Class::Int, bits.into()))
    }

    fn rematerialized(&mut self, key: RematKey) -> Reg {
        if let Some(&reg) = self.remats.get(&key) {
            return reg;
        }
        let rd = self.code.new_reg(if let RematKey::Constant(class, _) = key { class } else { Class::Int });
        let float = |precision, bits, literal| match float_immediate(precision, bits) {
            Some(_) => (Op::FloatImm { precision, rd, bits }, true),
            None => (literal, false),
        };
        let (op, cheap) = match key {
            RematKey::Constant(Class::Int, bits) => {
                let bits = bits as u32;
                (Op::Constant { rd, bits }, if self.for_size { bits < 256 } else { operand::one_move_makes(bits) })
            }
            RematKey::Constant(Class::Single, bits) => {
                float(Precision::Single, bits, Op::Literal { rd, bits: bits as u32 })
            }
            RematKey::Constant(Class::Double, bits) => float(Precision::Double, bits, Op::DoubleLiteral { rd, bits }),
            RematKey::Constant(Class::Vector, _) => unreachable!("vectors are split into scalars"),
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
