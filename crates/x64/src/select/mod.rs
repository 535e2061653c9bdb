//! Instruction selection, from legalized SSA to instructions on virtual registers.

mod address;
mod call;
mod condition;
mod control;
mod convert;
mod float;
mod integer;
mod memory;
mod vector;

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, FuncId, Function, Program, Space, Terminator, Type, Value};
use planish_mach::select::{Select, View};
use planish_mach::{Class, Code, MachEdge, Reg, Remat};
use rustc_hash::FxHashMap;

use crate::inst::{Area, Inst, Mem, Operand, Precision, Size, Target, VectorInst};
use crate::regs::CONTEXT;
use crate::verify::Widths;
use crate::{Cause, effects};
use memory::Moment;
use vector::Demand;

pub struct Selected {
    pub code: Code<Inst>,
    pub widths: Widths,
    pub outgoing_bytes: u32,
    /// The constants, by the numbers of [`Target::Vector`].
    pub vectors: Vec<u128>,
}

/// A value that can be made wherever it is needed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Made {
    Constant(u64),
    Vector([u8; 16]),
    Context,
    Address(Mem),
    /// The contents of memory that never changes.
    Load(Mem),
}

struct Selector<'a> {
    program: &'a Program,
    view: View<'a>,
    id: FuncId,
    /// The routine behind [`ir::Op::CpuIsSupported`].
    cpu_test: FuncId,
    for_size: bool,
    wanted: SecondaryMap<Value, Option<Reg>>,
    made: FxHashMap<(Made, Type), Reg>,
    /// How often each value is the pointer of an access.
    address_uses: SecondaryMap<Value, u32>,
    moments: SecondaryMap<Value, Moment>,
    /// The moment of the instruction in hand, unless its operands may be computed elsewhere too.
    now: Option<Moment>,
    /// The loads that have become another instruction's operand.
    absorbed: SecondaryMap<Value, bool>,
    /// How often each vector is read by what could take half of it from memory.
    half_uses: SecondaryMap<Value, u32>,
    demands: SecondaryMap<Value, Demand>,
    vectors: Vec<u128>,
    code: Code<Inst>,
    widths: Widths,
    /// The instructions for the one in hand, in order.
    out: Vec<Inst>,
    outgoing_bytes: u32,
    tables: u32,
    /// Whether every tail call so far can be a jump.
    tail_calls_fit: bool,
}

pub fn select(
    program: &Program,
    id: FuncId,
    function: &Function,
    cpu_test: FuncId,
    for_size: bool,
) -> Result<Selected, Cause> {
    let mut selector = Selector {
        program,
        view: View::new(function),
        id,
        cpu_test,
        for_size,
        wanted: SecondaryMap::with_capacity(function.values.len()),
        made: FxHashMap::default(),
        address_uses: SecondaryMap::with_capacity(function.values.len()),
        moments: SecondaryMap::with_capacity(function.values.len()),
        now: None,
        absorbed: SecondaryMap::new(),
        half_uses: SecondaryMap::new(),
        demands: SecondaryMap::new(),
        vectors: Vec::new(),
        code: Code::default(),
        widths: Widths::default(),
        out: Vec::new(),
        outgoing_bytes: 0,
        tables: 0,
        tail_calls_fit: true,
    };
    selector.survey_accesses();
    selector.run()?;
    let Selector { code, widths, outgoing_bytes, vectors, tail_calls_fit, .. } = selector;
    tail_calls_fit.then_some(Selected { code, widths, outgoing_bytes, vectors }).ok_or(Cause::TailCall)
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
        self.wanted[value].is_some()
    }

    fn param_regs(&mut self, params: &[Value]) -> Vec<Reg> {
        params.iter().map(|&param| self.reg(param)).collect()
    }

    fn entry(&mut self) {
        self.take_parameters();
    }

    fn call(&mut self, call: Value, following: &[Value]) {
        self.make_call(call, following);
    }

    fn terminator(&mut self, term: &Terminator, edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let last = self.function.blocks[self.block].insts.last();
        self.now = last.map(|&last| self.moments[last].after(self.program, self.function, last));
        self.end_block(term, edges)
    }

    fn inst(&mut self, value: Value) -> Result<(), Cause> {
        let inst = &self.function.values[value];
        self.now = Some(self.moments[value]);
        let done = match inst.op {
            // The call has defined it.
            ir::Op::Result(_) => true,
            ir::Op::Load(_) if self.absorbed[value] && !self.is_wanted(value) => true,
            ir::Op::Load(access) => self.load(value, access),
            ir::Op::Store(access) => self.store(value, access),
            ir::Op::TableEntry(table) => self.table_entry(value, table),
            ir::Op::TrapIf(trap) => self.trap_if(inst.args[0], trap),
            ir::Op::CpuIsSupported => self.test_cpu(value),
            ir::Op::FloatModes => {
                let dst = self.reg(value);
                self.emit(Inst::ReadFloatModes(dst));
                true
            }
            ir::Op::SetFloatModes => {
                let modes = self.reg(inst.args[0]);
                self.emit(Inst::WriteFloatModes(modes));
                true
            }
            ir::Op::Vector(..) => self.vector(value),
            op if op.is_int_comparison() || op.is_float_comparison() => self.comparison(value),
            ir::Op::ToIntS | ir::Op::ToIntU | ir::Op::ToFloatS | ir::Op::ToFloatU | ir::Op::Bitcast => {
                self.convert(value)
            }
            _ if inst.ty.is_float() => self.float(value),
            _ if inst.ty.is_int() => self.integer(value),
            _ if inst.ty == Type::V128 => self.vector(value),
            _ => false,
        };
        if done { Ok(()) } else { Err(Cause::NotLegal(inst.op, inst.ty)) }
    }
}

fn class_of(ty: Type) -> Class {
    match ty {
        Type::I32 | Type::I64 | Type::Void => Class::Int,
        Type::F32 | Type::F64 => Precision::of(ty).class(),
        Type::V128 => Class::Vector,
    }
}

impl Selector<'_> {
    fn emit(&mut self, inst: Inst) {
        self.out.push(inst);
    }

    fn ty(&self, value: Value) -> Type {
        self.function.ty(value)
    }

    fn size(&self, value: Value) -> Size {
        Size::of(self.ty(value))
    }

    fn temp(&mut self, ty: Type) -> Reg {
        let reg = self.code.new_reg(class_of(ty));
        self.widths.set(reg, Size::of(ty));
        reg
    }

    /// Emits an instruction that defines a new register, and returns that.
    fn compute(&mut self, ty: Type, inst: impl FnOnce(Reg) -> Inst) -> Reg {
        let dst = self.temp(ty);
        self.emit(inst(dst));
        dst
    }

    /// A constant that fits in an immediate of its own size.
    fn immediate(&self, value: Value) -> Option<i32> {
        let bits = self.function.as_constant(value).filter(|_| self.ty(value).is_int())?;
        self.ty(value).signed(bits).try_into().ok()
    }

    fn how_made(&self, value: Value) -> Option<Made> {
        Some(match self.def(value) {
            (ir::Op::Const(bits), _) => Made::Constant(bits),
            (ir::Op::VectorConst(bytes), _) => Made::Vector(bytes),
            (ir::Op::Context, _) => Made::Context,
            (ir::Op::Frame, _) => Made::Address(Mem::stack(Area::Locals, 0)),
            (ir::Op::Landmark(landmark), _) => Made::Address(Mem::rip(Target::Landmark(landmark))),
            (ir::Op::Address(symbol), _) => Made::Address(Mem::rip(Target::Symbol(symbol))),
            (ir::Op::Load(access), &[pointer])
                if access.space == Space::Constant
                    && self.function.op(pointer) == ir::Op::Context
                    && u32::from(access.bytes) == self.ty(value).bytes() =>
            {
                Made::Load(Mem::at(CONTEXT, access.offset))
            }
            _ => return None,
        })
    }

    /// The register of a value, which has the value's own width.
    fn reg(&mut self, value: Value) -> Reg {
        if let Some(reg) = self.wanted[value] {
            return reg;
        }
        let ty = self.ty(value);
        if let Some(made) = self.how_made(value) {
            return self.remade(made, ty);
        }
        let reg = self.temp(ty);
        *self.wanted[value].insert(reg)
    }

    /// A register for an instruction that reads no more than the value's width, and need not have that width.
    fn source(&mut self, value: Value) -> Reg {
        match self.def(value) {
            (ir::Op::ExtendU, &[narrow]) => self.reg(narrow),
            (ir::Op::Low, &[wide]) if self.is_near(value) => self.source(wide),
            _ => self.reg(value),
        }
    }

    /// A register, or memory of exactly the value's width.
    fn rm(&mut self, value: Value) -> Operand {
        match self.absorb_load(value, self.size(value)) {
            Some(mem) => mem.into(),
            None => self.source(value).into(),
        }
    }

    /// An immediate, or else [`Selector::rm`].
    fn operand(&mut self, value: Value) -> Operand {
        self.immediate(value).map_or_else(|| self.rm(value), Operand::Imm)
    }

    /// The operands of a commutative operation, the second of which is the better immediate or memory operand.
    fn commuted(&self, a: Value, b: Value) -> (Value, Value) {
        let rank = |value| match self.immediate(value) {
            Some(_) => 2,
            None => u8::from(self.absorbable(value).is_some_and(|access| access.bytes == self.size(value) as u8)),
        };
        if rank(a) > rank(b) { (b, a) } else { (a, b) }
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Reg {
        self.remade(Made::Constant(bits & ty.mask()), ty)
    }

    fn remade(&mut self, made: Made, ty: Type) -> Reg {
        if let Some(&reg) = self.made.get(&(made, ty)) {
            return reg;
        }
        let dst = self.temp(ty);
        let load = |from: Mem| effects::load(class_of(ty), Size::of(ty), dst, from.into());
        let (inst, cheap) = match made {
            Made::Constant(0) if ty.is_float() => (Inst::FloatZero { precision: Precision::of(ty), dst }, true),
            Made::Constant(bits) if ty.is_float() => (load(Mem::rip(Target::Literal(bits))), false),
            Made::Constant(bits) => {
                (Inst::Constant { dst, bits }, if self.for_size { bits == 0 } else { bits >> 32 == 0 })
            }
            Made::Vector(bytes) => match u128::from_le_bytes(bytes) {
                0 => (Inst::FloatZero { precision: Precision::Double, dst }, true),
                // Unlike a zero, this takes an execution unit.
                u128::MAX => (VectorInst::Ones(dst).into(), false),
                bits => {
                    self.vectors.push(bits);
                    (load(Mem::rip(Target::Vector(self.vectors.len() as u32 - 1))), false)
                }
            },
            Made::Context => (Inst::move_whole(dst, CONTEXT), true),
            Made::Address(address) => (Inst::Lea { size: Size::Qword, dst, address }, false),
            Made::Load(from) => (load(from), false),
        };
        self.code.set_remat(dst, Remat { inst, cheap });
        self.made.insert((made, ty), dst);
        dst
    }
}
