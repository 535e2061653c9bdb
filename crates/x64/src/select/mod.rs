//! Instruction selection, from legalized SSA to instructions on virtual registers.

mod address;
mod condition;
mod convert;
mod float;
mod integer;
mod memory;
mod vector;

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Convention, FuncId, Function, Program, Space, Type, Value};
use planish_mach::convention::{Binding, Location};
use planish_mach::select::{Control, Incoming, Regs, Select, View};
use planish_mach::{Cause, Class, Code, MachEdge, MachFunction, Reg, Remat};
use rustc_hash::FxHashMap;

use crate::abi::{Abi, CLOBBERED};
use crate::backend::{Details, X64, has_vectors};
use crate::effects;
use crate::inst::{Area, CallOperands, Callee, Cond, Inst, Mem, Operand, Precision, Size, Target, VectorInst};
use crate::regs::{CONTEXT, RAX};
use crate::verify::Widths;
use memory::Epoch;
use vector::Demand;

/// A value that can be rematerialized.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RematKey {
    Constant(u64),
    Vector([u8; 16]),
    Context,
    Address(Mem),
    /// The contents of memory that never changes.
    Load(Mem),
}

struct Selector<'a> {
    view: View<'a>,
    /// The routine behind [`ir::Op::CpuIsSupported`].
    cpu_test: FuncId,
    for_size: bool,
    wanted: SecondaryMap<Value, Option<Reg>>,
    remats: FxHashMap<(RematKey, Type), Reg>,
    /// How often each value is the pointer of an access.
    address_uses: SecondaryMap<Value, u32>,
    epochs: SecondaryMap<Value, Epoch>,
    /// The side effects before the current instruction. `None` forbids folding loads.
    now: Option<Epoch>,
    /// The loads that have become another instruction's operand.
    absorbed: SecondaryMap<Value, bool>,
    /// How many uses of each vector could read just one half of it from memory.
    half_uses: SecondaryMap<Value, u32>,
    demands: SecondaryMap<Value, Demand>,
    vectors: Vec<u128>,
    code: Code<Inst>,
    widths: Widths,
    /// The machine instructions for the current IR instruction, in order.
    out: Vec<Inst>,
    tables: u32,
}

pub fn select(
    program: &Program,
    id: FuncId,
    function: &Function,
    cpu_test: FuncId,
    for_size: bool,
) -> Result<MachFunction<X64>, Cause> {
    let mut selector = Selector {
        view: View::new(program, id, function),
        cpu_test,
        for_size,
        wanted: SecondaryMap::with_capacity(function.values.len()),
        remats: FxHashMap::default(),
        address_uses: SecondaryMap::with_capacity(function.values.len()),
        epochs: SecondaryMap::with_capacity(function.values.len()),
        now: None,
        absorbed: SecondaryMap::new(),
        half_uses: SecondaryMap::new(),
        demands: SecondaryMap::new(),
        vectors: Vec::new(),
        code: Code::default(),
        widths: Widths::default(),
        out: Vec::new(),
        tables: 0,
    };
    selector.scan_accesses();
    selector.run()?;
    let Selector { view, code, widths, vectors, .. } = selector;
    Ok(MachFunction::new(&view, code, Details { widths, has_vectors: has_vectors(function), vectors }))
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
        &Abi
    }

    fn is_wanted(&self, value: Value) -> bool {
        self.wanted[value].is_some()
    }

    fn regs(&mut self, value: Value) -> Regs {
        Regs::from_slice(&[self.reg(value)])
    }

    fn branch(&mut self, condition: Value) {
        self.reach_end_of_block();
        let cond = self.condition(condition);
        self.emit(Inst::Branch(cond));
    }

    fn switch(&mut self, value: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, number) = (self.reg(value), self.tables);
        self.tables += 1;
        self.emit(Inst::Switch { index, number, table: table.to_vec() });
        if self.bound(value, 2) < table.len() as u64 {
            return edges;
        }
        let jump = std::mem::take(&mut self.out);
        self.emit(Inst::Compare { size: Size::Dword, a: index.into(), b: Operand::Imm(table.len() as i32) });
        self.emit(Inst::Branch(Cond::Ae));
        self.behind_range_test(jump, edges)
    }

    fn control(&mut self, control: Control) {
        self.emit(match control {
            Control::Entry(operands) => Inst::Entry(operands),
            Control::Call(_, callee, operands) => Inst::Call(callee, operands),
            Control::TailCall(callee, operands) => Inst::ReturnCall(callee, operands),
            Control::Return(operands) => Inst::Return(operands),
            Control::Raise(operands) => Inst::Raise(operands),
            Control::Trap(trap) => Inst::Trap(None, trap),
            Control::Unreachable => Inst::Undefined,
        });
    }

    fn store_on_stack(&mut self, value: Value, area: Area, offset: u32) {
        let (size, to) = (self.size(value), Mem::stack(area, offset));
        let store = match self.immediate(value) {
            Some(constant) => Inst::Store { size, to, src: Operand::Imm(constant) },
            None => effects::store(class_of(self.ty(value)), size, to, self.reg(value)),
        };
        self.emit(store);
    }

    fn loads_from_stack(&mut self, value: Value, area: Area, offset: u32) -> Vec<(Reg, Inst)> {
        let dst = self.reg(value);
        vec![(dst, effects::load(class_of(self.ty(value)), self.size(value), dst, Mem::stack(area, offset).into()))]
    }

    fn receive_in_registers(&mut self, value: Value, location: Location, incoming: &mut Incoming<Inst>) {
        match (location, incoming.convention, self.ty(value)) {
            // C leaves the upper 32 bits undefined.
            (Location::Reg(at), Convention::C, Type::I32) => {
                let (dst, whole, size) = (self.reg(value), self.temp(Type::I64), Size::Dword);
                incoming.defs.push(Binding { value: whole, at, ty: Type::I64 });
                incoming.after.push(Inst::Extend { signed: false, from: size, size, dst, src: whole.into() });
            }
            _ => incoming.defs.extend(self.bindings(value, location)),
        }
    }

    fn inst(&mut self, value: Value) -> bool {
        let inst = &self.function.values[value];
        self.now = Some(self.epochs[value]);
        match inst.op {
            ir::Op::Load(_) if self.absorbed[value] && !self.is_wanted(value) => true,
            ir::Op::Load(access) => self.load(value, access),
            ir::Op::Store(access) => self.store(value, access),
            ir::Op::TableEntry(table) => self.table_entry(value, table),
            ir::Op::TrapIf(trap) => self.trap_if(inst.args[0], trap),
            ir::Op::CpuIsSupported => {
                let defs = self.bindings(value, Location::Reg(RAX)).into_vec();
                let operands = CallOperands { defs, clobbers: CLOBBERED, ..CallOperands::default() };
                self.emit(Inst::Call(Callee::Direct(self.cpu_test), Box::new(operands)));
                true
            }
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
        }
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

    /// Advances `now` to the block's terminator.
    fn reach_end_of_block(&mut self) {
        let last = self.function.blocks[self.block].insts.last();
        self.now = last.map(|&last| self.epochs[last].after(self.program, self.function, last));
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

    fn remat_key(&self, value: Value) -> Option<RematKey> {
        Some(match self.def(value) {
            (ir::Op::Const(bits), _) => RematKey::Constant(bits),
            (ir::Op::VectorConst(bytes), _) => RematKey::Vector(bytes),
            (ir::Op::Context, _) => RematKey::Context,
            (ir::Op::Frame, _) => RematKey::Address(Mem::stack(Area::Locals, 0)),
            (ir::Op::Landmark(landmark), _) => RematKey::Address(Mem::rip(Target::Landmark(landmark))),
            (ir::Op::Address(symbol), _) => RematKey::Address(Mem::rip(Target::Symbol(symbol))),
            (ir::Op::Load(access), &[pointer])
                if access.space == Space::Constant
                    && self.function.op(pointer) == ir::Op::Context
                    && u32::from(access.bytes) == self.ty(value).bytes() =>
            {
                RematKey::Load(Mem::at(CONTEXT, access.offset))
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
        if let Some(key) = self.remat_key(value) {
            return self.rematerialized(key, ty);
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
        self.rematerialized(RematKey::Constant(bits & ty.mask()), ty)
    }

    fn rematerialized(&mut self, key: RematKey, ty: Type) -> Reg {
        if let Some(&reg) = self.remats.get(&(key, ty)) {
            return reg;
        }
        let dst = self.temp(ty);
        let load = |from: Mem| effects::load(class_of(ty), Size::of(ty), dst, from.into());
        let (inst, cheap) = match key {
            RematKey::Constant(0) if ty.is_float() => (Inst::FloatZero { precision: Precision::of(ty), dst }, true),
            RematKey::Constant(bits) if ty.is_float() => (load(Mem::rip(Target::Literal(bits))), false),
            RematKey::Constant(bits) => {
                (Inst::Constant { dst, bits }, if self.for_size { bits == 0 } else { bits >> 32 == 0 })
            }
            RematKey::Vector(bytes) => match u128::from_le_bytes(bytes) {
                0 => (Inst::FloatZero { precision: Precision::Double, dst }, true),
                // Unlike zeroing, this needs an execution unit, so it is not cheap.
                u128::MAX => (VectorInst::Ones(dst).into(), false),
                bits => {
                    self.vectors.push(bits);
                    (load(Mem::rip(Target::Vector(self.vectors.len() as u32 - 1))), false)
                }
            },
            RematKey::Context => (Inst::move_whole(dst, CONTEXT), true),
            RematKey::Address(address) => (Inst::Lea { size: Size::Qword, dst, address }, false),
            RematKey::Load(from) => (load(from), false),
        };
        self.code.set_remat(dst, Remat { inst, cheap });
        self.remats.insert((key, ty), dst);
        dst
    }
}
