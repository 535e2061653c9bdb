//! Instruction selection, from legalized SSA to instructions on virtual registers.
//! The halves of an i64, and a float that the core has no unit for, are just names for core registers.

mod call;
mod condition;
mod control;
mod float;
mod integer;
mod memory;
pub mod operand;

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, FuncId, Function, Program, Space, Symbol, Terminator, Type, Value};
use planish_mach::select::{Select, View};
use planish_mach::{Class, Code, MachEdge, Reg, Remat};
use rustc_hash::FxHashMap;

use crate::abi::Abi;
use crate::fuel::Gauge;
use crate::inst::{Area, FuelOp, Inst, Op, Precision, float_immediate};
use crate::regs::{CONTEXT, SP};
use crate::{Cause, Cpu};

pub struct Selected {
    pub code: Code<Inst>,
    pub outgoing_bytes: u32,
    /// Whether float registers are allocated as whole doubles.
    pub has_doubles: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Made {
    Constant(Class, u64),
    Symbol(Symbol),
    Frame,
    /// The context plus an offset.
    Anchor(u32),
}

struct Selector<'a> {
    program: &'a Program,
    view: View<'a>,
    id: FuncId,
    cpu: &'a Cpu,
    abi: &'a Abi,
    gauge: Option<Gauge>,
    for_size: bool,
    has_doubles: bool,
    /// The registers that users have asked for: the whole value or its low half, and its high half.
    wanted: SecondaryMap<Value, [Option<Reg>; 2]>,
    made: FxHashMap<Made, Reg>,
    code: Code<Inst>,
    /// The instructions for the one in hand, in order.
    out: Vec<Inst>,
    outgoing_bytes: u32,
}

pub fn select(
    program: &Program,
    id: FuncId,
    function: &Function,
    abi: &Abi,
    gauge: Option<Gauge>,
    for_size: bool,
) -> Result<Selected, Cause> {
    let cpu = &abi.cpu;
    let mut selector = Selector {
        program,
        view: View::new(function),
        id,
        cpu,
        abi,
        gauge,
        for_size,
        has_doubles: function.values.values().any(|inst| cpu.class_of(inst.ty) == Class::Double),
        wanted: SecondaryMap::new(),
        made: FxHashMap::default(),
        code: Code::default(),
        out: Vec::new(),
        outgoing_bytes: 0,
    };
    selector.run()?;
    Ok(Selected { code: selector.code, outgoing_bytes: selector.outgoing_bytes, has_doubles: selector.has_doubles })
}

impl<'a> std::ops::Deref for Selector<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl<'a> Select<'a> for Selector<'a> {
    type Inst = Inst;
    type Error = Cause;

    fn parts(&mut self) -> (&mut View<'a>, &mut Code<Inst>, &mut Vec<Inst>) {
        (&mut self.view, &mut self.code, &mut self.out)
    }

    fn is_wanted(&self, value: Value) -> bool {
        self.wanted[value] != [None, None]
    }

    fn param_regs(&mut self, params: &[Value]) -> Vec<Reg> {
        params.iter().flat_map(|&param| self.regs(param)).collect()
    }

    fn entry(&mut self) {
        self.take_parameters();
    }

    fn call(&mut self, call: Value, following: &[Value]) {
        self.make_call(call, following);
    }

    fn terminator(&mut self, term: &Terminator, edges: Vec<MachEdge>) -> Vec<MachEdge> {
        self.end_block(term, edges)
    }

    fn inst(&mut self, value: Value) -> Result<(), Cause> {
        let inst = &self.function.values[value];
        let in_fpu = |value: Value| self.cpu.class_of(self.function.ty(value)) != Class::Int;
        let done = match inst.op {
            // The call, or the entry, has defined it.
            ir::Op::Result(_) | ir::Op::ReturnAddress => true,
            ir::Op::Charge => self.fuel(FuelOp::Charge),
            ir::Op::Store(access)
                if access.space == Space::Field && self.gauge.is_some_and(|it| it.slice() == access.offset) =>
            {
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
        };
        if done { Ok(()) } else { Err(Cause::NotLegal(inst.op, inst.ty)) }
    }
}

impl Selector<'_> {
    fn emit(&mut self, op: Op) {
        self.out.push(op.into());
    }

    /// Emits the operation, and says so, if the program has its fuel in a register.
    fn fuel(&mut self, op: FuelOp) -> bool {
        self.out.extend(self.gauge.map(|_| Inst::from(Op::Fuel(op))));
        self.gauge.is_some()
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

    /// The register of a value that takes one.
    fn reg(&mut self, value: Value) -> Reg {
        self.part(value, 0)
    }

    /// The one or two registers of a value.
    fn regs(&mut self, value: Value) -> impl Iterator<Item = Reg> + use<> {
        let is_pair = self.class(value) == Class::Int && self.function.ty(value).bits() == 64;
        [Some(self.part(value, 0)), is_pair.then(|| self.part(value, 1))].into_iter().flatten()
    }

    /// Looks through the operations that only rename registers.
    fn resolve(&self, mut value: Value, mut half: usize) -> (Value, usize) {
        loop {
            (value, half) = match self.def(value) {
                (ir::Op::Pair, args) => (args[half], 0),
                (ir::Op::Low, &[whole]) => (whole, 0),
                (ir::Op::High, &[whole]) => (whole, 1),
                (ir::Op::Bitcast, &[arg]) if self.class(arg) == self.class(value) => (arg, half),
                _ => return (value, half),
            }
        }
    }

    fn part(&mut self, value: Value, half: usize) -> Reg {
        let (value, half) = self.resolve(value, half);
        let class = self.class(value);
        match self.def(value) {
            (ir::Op::Const(bits), _) if class == Class::Int => self.constant((bits >> (32 * half)) as u32),
            (ir::Op::Const(bits), _) => self.remade(Made::Constant(class, bits)),
            (ir::Op::Address(symbol), _) => self.remade(Made::Symbol(symbol)),
            (ir::Op::Frame, _) => self.remade(Made::Frame),
            (ir::Op::Context, _) => self.remade(Made::Anchor(0)),
            _ => match self.anchor_of(value) {
                Some(offset) => self.remade(Made::Anchor(offset)),
                None => *self.wanted[value][half].get_or_insert_with(|| self.code.new_reg(class)),
            },
        }
    }

    /// Like [`Selector::reg`], for an operand that is only read and so may be a reserved register.
    fn base(&mut self, value: Value) -> Reg {
        if self.function.op(value) == ir::Op::Context { CONTEXT } else { self.reg(value) }
    }

    /// The left operand of a comparison with a register, which may be the stack pointer.
    fn compared(&mut self, value: Value) -> Reg {
        if self.function.op(value) == ir::Op::StackPointer { SP } else { self.base(value) }
    }

    fn constant(&mut self, bits: u32) -> Reg {
        self.remade(Made::Constant(Class::Int, bits.into()))
    }

    fn remade(&mut self, made: Made) -> Reg {
        if let Some(&reg) = self.made.get(&made) {
            return reg;
        }
        let rd = self.code.new_reg(if let Made::Constant(class, _) = made { class } else { Class::Int });
        let float = |precision, bits, literal| match float_immediate(precision, bits) {
            Some(_) => (Op::FloatImm { precision, rd, bits }, true),
            None => (literal, false),
        };
        let (op, cheap) = match made {
            Made::Constant(Class::Int, bits) => {
                let bits = bits as u32;
                (Op::Constant { rd, bits }, if self.for_size { bits < 256 } else { operand::one_move_makes(bits) })
            }
            Made::Constant(Class::Single, bits) => {
                float(Precision::Single, bits, Op::Literal { rd, bits: bits as u32 })
            }
            Made::Constant(Class::Double, bits) => float(Precision::Double, bits, Op::DoubleLiteral { rd, bits }),
            Made::Constant(Class::Vector, _) => unreachable!("vectors are split into scalars"),
            Made::Symbol(symbol) => (Op::Address { rd, symbol, offset: 0 }, false),
            Made::Frame => (Op::StackAddress { rd, area: Area::Locals, offset: 0 }, true),
            Made::Anchor(0) => (Op::mov(rd, CONTEXT), true),
            Made::Anchor(offset) => (Op::Anchor { rd, offset }, false),
        };
        self.code.set_remat(rd, Remat { inst: op.into(), cheap });
        self.made.insert(made, rd);
        rd
    }
}
