//! Instruction selection, from legalized SSA to instructions on virtual registers.
//!
//! Writing a W register clears the upper 32 bits, so most i32s share a register with their zero extension. The
//! exceptions are parameters, call results, and truncations of an i64, which share the i64's register.

mod bits;
mod condition;
mod float;
mod integer;
mod memory;
mod operand;
mod vector;

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, FuncId, Function, Op, Program, Space, Type, Value};
use planish_mach::convention::Callee;
use planish_mach::select::{Control, Regs, Select, View};
use planish_mach::{Cause, Class, Code, MachEdge, MachFunction, Reg, Remat};
use rustc_hash::FxHashMap;

use crate::abi::Abi;
use crate::backend::{Aarch64, Details};
use crate::immediate;
use crate::inst::{Address, Alu, Area, Cond, Direction, Inst, Operand, Place, RegView, Size, Test, Width};
use crate::regs::{CLOBBERED_WITH_VECTORS, CONTEXT, MEMORY, ZR};
use crate::verify::Upper;

/// A value that can be rematerialized.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RematKey {
    Constant(Class, u64),
    Vector([u8; 16]),
    Place(Place),
    Frame,
    /// A reserved register plus a constant.
    Anchor(Reg, i64),
    /// The immutable pointer stored at this offset from the context.
    Field(i32),
}

struct Selector<'a> {
    view: View<'a>,
    /// The register of each value that an already selected instruction uses.
    wanted: SecondaryMap<Value, Option<Reg>>,
    /// The i32s whose registers have undefined upper bits.
    dirty: SecondaryMap<Value, bool>,
    /// The loads into which a sign extension to 64 bits is folded. Each defines the extension's register.
    widened: SecondaryMap<Value, bool>,
    /// The splat or lane insertion that is folded into each load. The load defines its register.
    absorbed: SecondaryMap<Value, Option<Value>>,
    /// How many of a vector's low bytes its users read.
    needed: SecondaryMap<Value, u8>,
    loads: vector::LaneLoads,
    pointers: SecondaryMap<Value, memory::Accesses>,
    remats: FxHashMap<RematKey, Reg>,
    code: Code<Inst>,
    upper_bits: Vec<Upper>,
    /// The machine instructions for the current IR instruction, in order.
    out: Vec<Inst>,
}

pub fn select(program: &Program, id: FuncId, function: &Function) -> Result<MachFunction<Aarch64>, Cause> {
    let mut selector = Selector {
        view: View::new(program, id, function),
        wanted: SecondaryMap::new(),
        dirty: dirty_values(function),
        widened: SecondaryMap::new(),
        absorbed: SecondaryMap::new(),
        needed: SecondaryMap::new(),
        loads: vector::LaneLoads::of(function),
        pointers: memory::accesses(function),
        remats: FxHashMap::default(),
        code: Code::default(),
        upper_bits: vec![Upper::Narrowed; Reg::PHYSICAL],
        out: Vec::new(),
    };
    selector.run()?;
    let Selector { view, mut code, upper_bits, .. } = selector;
    let has_vectors = (0..code.reg_count()).any(|index| code.class(Reg::from_index(index)) == Class::Vector);
    for inst in code.blocks.values_mut().filter(|_| has_vectors).flat_map(|block| &mut block.insts) {
        if let Inst::Call(_, operands) = &mut inst.inst {
            operands.clobbers = CLOBBERED_WITH_VECTORS;
        }
    }
    Ok(MachFunction::new(&view, code, Details { upper_bits, has_vectors }))
}

fn dirty_values(function: &Function) -> SecondaryMap<Value, bool> {
    let mut passed_to: SecondaryMap<Value, Vec<Value>> = SecondaryMap::new();
    let mut pending = function.blocks[Function::ENTRY].params.clone();
    for block in function.blocks.values() {
        pending.extend(block.insts.iter().filter(|&&inst| matches!(function.op(inst), Op::Low | Op::Result(_))));
        for edge in &block.term.edges {
            let passings = edge.args.iter().zip(&function.blocks[edge.to].params);
            passings.for_each(|(&arg, &param)| passed_to[arg].push(param));
        }
    }
    let mut dirty = SecondaryMap::new();
    while let Some(value) = pending.pop() {
        dirty[value] = function.ty(value) == Type::I32;
        pending.append(&mut passed_to[value]);
    }
    dirty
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

    fn edge_regs(&mut self, value: Value) -> Regs {
        Regs::from_slice(&[self.unshared(value)])
    }

    fn branch(&mut self, condition: Value) {
        let test = self.test(condition);
        self.emit(Inst::Branch(test));
    }

    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, length) = (self.reg(index), table.len() as u64);
        let (op, src) = operand::with_immediate(Alu::Subs, Size::W, length)
            .unwrap_or_else(|| (Alu::Subs, Operand::reg(self.constant(length))));
        self.out.extend([Inst::alu(op, Size::W, ZR, index, src), Inst::Branch(Test::Flags(Cond::Hs))]);
        self.behind_range_test(vec![Inst::Switch { index, table: table.to_vec() }], edges)
    }

    fn control(&mut self, control: Control) {
        let direct = |callee| if let Callee::Direct(id) = callee { Some(id) } else { None };
        self.emit(match control {
            Control::Entry(operands) => Inst::Entry(operands),
            Control::Call(_, callee, operands) => Inst::Call(direct(callee), operands),
            Control::TailCall(callee, operands) => Inst::ReturnCall(direct(callee), operands),
            Control::Return(operands) => Inst::Return(operands),
            Control::Raise(operands) => Inst::Raise(operands),
            Control::Trap(trap) => Inst::Trap(None, trap),
            Control::Unreachable => Inst::Undefined,
        });
    }

    fn store_on_stack(&mut self, value: Value, area: Area, offset: u32) {
        let store = self.on_stack(Direction::Store, value, Address::Stack(area, offset));
        self.emit(store);
    }

    fn loads_from_stack(&mut self, value: Value, area: Area, offset: u32) -> Vec<(Reg, Inst)> {
        vec![(self.reg(value), self.on_stack(Direction::Load, value, Address::Stack(area, offset)))]
    }

    fn inst(&mut self, value: Value) -> bool {
        let (op, args) = self.def(value);
        let ty = self.function.ty(value);
        match op {
            Op::Load(access) => self.load(value, access),
            Op::Store(access) => self.store(args[0], args[1], access),
            Op::TableEntry(table) => self.table_entry(value, table),
            Op::TrapIf(trap) => {
                let test = self.test(args[0]);
                self.emit(Inst::Trap(Some(test), trap));
            }
            Op::FloatModes => {
                let rd = self.reg(value);
                self.emit(Inst::ReadFloatModes(rd));
            }
            Op::SetFloatModes => {
                let narrow = self.reg(args[0]);
                let modes = self.computed(RegView::Int(Size::W), |rd| Inst::mov(Size::W, rd, narrow));
                self.emit(Inst::WriteFloatModes(modes));
            }
            Op::ExtendS if self.widen_load(value) => {}
            Op::Vector(..) if self.fold_into_load(value) => {}
            Op::Vector(vector, lanes) => {
                let rd = self.low_bytes(value, 0);
                let inst = self.vector(rd, value, vector, lanes);
                return inst.map(|inst| self.emit(inst)).is_some();
            }
            Op::Select if ty == Type::V128 => {
                let rd = self.reg(value);
                let inst = self.choose_vector(rd, args[0], args[1], args[2]);
                self.emit(inst);
            }
            _ => {
                let rd = self.reg(value);
                let is_float = ty.is_float() || args.iter().any(|&arg| self.function.ty(arg).is_float());
                let inst = if is_float { self.float(rd, value) } else { self.integer(rd, value) };
                return inst.map(|inst| self.emit(inst)).is_some();
            }
        }
        true
    }
}

impl Selector<'_> {
    fn emit(&mut self, inst: Inst) {
        self.out.push(inst);
    }

    fn on_stack(&mut self, direction: Direction, value: Value, address: Address) -> Inst {
        let width = match self.function.ty(value) {
            Type::V128 => Width::Vector,
            ty if ty.is_float() => Width::Float(Size::of(ty)),
            ty => Width::Int(Size::of(ty)),
        };
        Inst::transfer(direction, width, self.reg(value), address)
    }

    fn constant_of(&self, value: Value) -> Option<u64> {
        self.function.as_constant(value)
    }

    fn size(&self, value: Value) -> Size {
        Size::of(self.function.ty(value))
    }

    fn new_reg(&mut self, class: Class, upper: Upper) -> Reg {
        self.upper_bits.push(upper);
        self.code.new_reg(class)
    }

    fn temp(&mut self, view: RegView) -> Reg {
        self.new_reg(view.class(), if view == RegView::Int(Size::W) { Upper::Zero } else { Upper::Value })
    }

    /// Emits an instruction that writes a new register.
    fn computed(&mut self, view: RegView, inst: impl FnOnce(Reg) -> Inst) -> Reg {
        let rd = self.temp(view);
        self.emit(inst(rd));
        rd
    }

    fn reg(&mut self, value: Value) -> Reg {
        self.low_bytes(value, vector::WHOLE)
    }

    /// Like [`Selector::reg`], but if the value is a vector, records that this use reads only its low `bytes`.
    fn low_bytes(&mut self, value: Value, bytes: u8) -> Reg {
        let ty = self.function.ty(value);
        let class = if self.only_fills(value) { RegView::Float(Size::of(ty)) } else { RegView::of(ty) }.class();
        if ty == Type::V128 {
            self.needed[value] = self.needed[value].max(bytes);
        }
        if let Some((base, offset)) = self.anchor_of(value) {
            return self.rematerialized(RematKey::Anchor(base, offset));
        }
        let upper = match self.def(value) {
            (Op::Const(bits), _) => return self.rematerialized(RematKey::Constant(class, bits)),
            (Op::VectorConst(bytes), _) => return self.rematerialized(RematKey::Vector(bytes)),
            (Op::Vector(..), _) if let Some(reg) = self.shared_with_vector(value) => return reg,
            (Op::CpuIsSupported, _) => return self.constant(1),
            (Op::Address(symbol), _) => return self.rematerialized(RematKey::Place(Place::Symbol(symbol))),
            (Op::Landmark(landmark), _) => return self.rematerialized(RematKey::Place(Place::Landmark(landmark))),
            (Op::Frame, _) => return self.rematerialized(RematKey::Frame),
            _ if let Some(offset) = self.constant_field(value)
                && immediate::is_offset(Width::Int(Size::X), offset.into()) =>
            {
                return self.rematerialized(RematKey::Field(offset));
            }
            (Op::Low, &[whole]) => return self.low32(whole),
            (Op::ExtendU, &[narrow]) if !self.dirty[narrow] => return self.reg(narrow),
            _ if self.dirty[value] => Upper::Unknown,
            (Op::ExtendU | Op::Popcnt | Op::Load(Access { bytes: ..8, signed: false, .. }), _) => Upper::Zero,
            _ if ty == Type::I32 => Upper::Zero,
            _ => Upper::Value,
        };
        let reg = self.wanted[value].unwrap_or_else(|| self.new_reg(class, upper));
        self.wanted[value] = Some(reg);
        reg
    }

    /// The register of an integer of either type, to be read as 32 bits.
    fn low32(&mut self, value: Value) -> Reg {
        let reg = self.reg(value);
        if self.upper_bits[reg.index()] == Upper::Value {
            self.upper_bits[reg.index()] = Upper::Narrowed;
        }
        reg
    }

    /// Like [`Selector::reg`], for an operand that is only read and so may be a reserved register.
    fn base(&mut self, value: Value) -> Reg {
        if let Some((base, 0)) = self.anchor_of(value) { base } else { self.reg(value) }
    }

    /// Like [`Selector::base`], for an operand that may also be the zero register.
    fn source(&mut self, value: Value) -> Reg {
        if self.constant_of(value) == Some(0) { ZR } else { self.base(value) }
    }

    fn constant(&mut self, bits: u64) -> Reg {
        self.rematerialized(RematKey::Constant(Class::Int, bits))
    }

    /// The field's offset, if the value is a 64-bit load of an immutable field of the context.
    fn constant_field(&self, value: Value) -> Option<i32> {
        let (Op::Load(Access { space: Space::Constant, bytes: 8, offset, .. }), &[pointer]) = self.def(value) else {
            return None;
        };
        (self.function.op(pointer) == Op::Context && self.function.ty(value) == Type::I64).then_some(offset)
    }

    /// Whether [`MEMORY`] caches the field at this offset.
    fn is_guarded_base(&self, offset: i32) -> bool {
        self.program.runtime.memories.guarded.is_some_and(|field| field.offset == offset)
    }

    /// Matches a reserved register plus a constant.
    fn anchor_of(&self, value: Value) -> Option<(Reg, i64)> {
        let reserved = |value: Value| match self.constant_field(value) {
            Some(offset) => self.is_guarded_base(offset).then_some(MEMORY),
            None => (self.function.op(value) == Op::Context).then_some(CONTEXT),
        };
        match self.def(value) {
            (Op::Add, &[a, b]) => {
                [(a, b), (b, a)].into_iter().find_map(|(a, b)| Some((reserved(a)?, self.constant_of(b)? as i64)))
            }
            _ => Some((reserved(value)?, 0)),
        }
    }

    fn rematerialized(&mut self, key: RematKey) -> Reg {
        if let Some(&reg) = self.remats.get(&key) {
            return reg;
        }
        let rd = match key {
            RematKey::Constant(class, ..=0xffff_ffff) => self.new_reg(class, Upper::Zero),
            RematKey::Constant(class, _) => self.new_reg(class, Upper::Value),
            RematKey::Vector(_) => self.temp(RegView::Vector),
            RematKey::Place(_) | RematKey::Frame | RematKey::Anchor(..) | RematKey::Field(_) => {
                self.temp(RegView::Int(Size::X))
            }
        };
        let (inst, cheap) = match key {
            RematKey::Constant(Class::Int, bits) => match immediate::moves(rd, bits).len() {
                count @ ..=2 => (Inst::Constant { rd, bits }, count == 1),
                _ => (Inst::Literal { view: RegView::Int(Size::X), rd, bits }, false),
            },
            RematKey::Constant(class, bits) => {
                let size = if class == Class::Single { Size::W } else { Size::X };
                match bits == 0 || immediate::float(size, bits).is_some() {
                    true => (Inst::FloatImm { size, rd, bits }, true),
                    false => (Inst::Literal { view: RegView::Float(size), rd, bits }, false),
                }
            }
            RematKey::Vector(bytes) => vector::constant(rd, u128::from_le_bytes(bytes)),
            RematKey::Place(place) => (Inst::Locate { rd, place }, false),
            RematKey::Frame => (Inst::StackAddress { rd, area: Area::Locals, offset: 0 }, true),
            RematKey::Anchor(base, offset) => (Inst::Anchor { rd, base, offset }, offset == 0),
            RematKey::Field(offset) => {
                (Inst::transfer(Direction::Load, Width::Int(Size::X), rd, Address::Offset(CONTEXT, offset)), false)
            }
        };
        self.code.set_remat(rd, Remat { inst, cheap });
        self.remats.insert(key, rd);
        rd
    }
}
