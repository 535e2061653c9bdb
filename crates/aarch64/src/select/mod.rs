//! Instruction selection, from legalized SSA to instructions on virtual registers.
//!
//! An instruction that writes 32 bits clears the other 32, so the register of most i32s is also that of their
//! extension. The exceptions are what arrives through a call, and the low half of an i64, which shares its register.

mod bits;
mod call;
mod condition;
mod control;
mod float;
mod integer;
mod memory;
mod operand;
mod vector;

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, FuncId, Function, Op, Program, Space, Terminator, Type, Value};
use planish_mach::select::{Select, View as Scope};
use planish_mach::{Class, Code, MachEdge, Reg, Remat};
use rustc_hash::FxHashMap;

use crate::Cause;
use crate::immediate;
use crate::inst::{Address, Area, Direction, Inst, Place, Size, View, Width};
use crate::regs::{CONTEXT, MEMORY, ZR};
use crate::verify::Upper;

pub struct Selected {
    pub code: Code<Inst>,
    /// By register.
    pub halves: Vec<Upper>,
    pub outgoing_bytes: u32,
    pub has_vectors: bool,
}

/// What can be made wherever it is needed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Made {
    Constant(Class, u64),
    Vector([u8; 16]),
    Place(Place),
    Frame,
    /// A reserved register plus a constant.
    Anchor(Reg, i64),
    /// The pointer that never changes at this offset from the context.
    Field(i32),
}

struct Selector<'a> {
    program: &'a Program,
    scope: Scope<'a>,
    id: FuncId,
    /// The registers that users have asked for.
    wanted: SecondaryMap<Value, Option<Reg>>,
    /// The i32s whose registers may hold anything in their upper half.
    loose: SecondaryMap<Value, bool>,
    /// The loads that are to extend the sign to 64 bits, and so define their extension's register.
    widened: SecondaryMap<Value, bool>,
    /// The splat or the insertion that a load is to make, and whose register it so defines.
    absorbed: SecondaryMap<Value, Option<Value>>,
    /// How many of a vector's low bytes its users read.
    needed: SecondaryMap<Value, u8>,
    survey: vector::Survey,
    pointers: SecondaryMap<Value, memory::Accesses>,
    made: FxHashMap<Made, Reg>,
    code: Code<Inst>,
    halves: Vec<Upper>,
    /// The instructions for the one in hand, in order.
    out: Vec<Inst>,
    outgoing_bytes: u32,
}

pub fn select(program: &Program, id: FuncId, function: &Function) -> Result<Selected, Cause> {
    let mut selector = Selector {
        program,
        scope: Scope::new(function),
        id,
        wanted: SecondaryMap::new(),
        loose: loose_values(function),
        widened: SecondaryMap::new(),
        absorbed: SecondaryMap::new(),
        needed: SecondaryMap::new(),
        survey: vector::Survey::of(function),
        pointers: memory::accesses(function),
        made: FxHashMap::default(),
        code: Code::default(),
        halves: vec![Upper::Narrowed; Reg::PHYSICAL],
        out: Vec::new(),
        outgoing_bytes: 0,
    };
    selector.check_tail_calls()?;
    selector.run()?;
    let Selector { mut code, halves, outgoing_bytes, .. } = selector;
    let has_vectors = call::mind_vectors(&mut code);
    Ok(Selected { code, halves, outgoing_bytes, has_vectors })
}

fn loose_values(function: &Function) -> SecondaryMap<Value, bool> {
    let mut passed_to: SecondaryMap<Value, Vec<Value>> = SecondaryMap::new();
    let mut pending = function.blocks[Function::ENTRY].params.clone();
    for block in function.blocks.values() {
        pending.extend(block.insts.iter().filter(|&&inst| matches!(function.op(inst), Op::Low | Op::Result(_))));
        for edge in &block.term.edges {
            let passings = edge.args.iter().zip(&function.blocks[edge.to].params);
            passings.for_each(|(&arg, &param)| passed_to[arg].push(param));
        }
    }
    let mut loose = SecondaryMap::new();
    while let Some(value) = pending.pop() {
        loose[value] = function.ty(value) == Type::I32;
        pending.append(&mut passed_to[value]);
    }
    loose
}

impl<'a> std::ops::Deref for Selector<'a> {
    type Target = Scope<'a>;

    fn deref(&self) -> &Scope<'a> {
        &self.scope
    }
}

impl<'a> Select<'a> for Selector<'a> {
    type Inst = Inst;
    type Error = Cause;

    fn parts(&mut self) -> (&mut Scope<'a>, &mut Code<Inst>, &mut Vec<Inst>) {
        (&mut self.scope, &mut self.code, &mut self.out)
    }

    fn is_wanted(&self, value: Value) -> bool {
        self.wanted[value].is_some()
    }

    fn param_regs(&mut self, params: &[Value]) -> Vec<Reg> {
        params.iter().map(|&param| self.reg(param)).collect()
    }

    fn argument_regs(&mut self, args: &[Value]) -> Vec<Reg> {
        args.iter().map(|&arg| self.unshared(arg)).collect()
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
        let (op, args) = self.def(value);
        let ty = self.function.ty(value);
        match op {
            // The call, or the entry, has defined it.
            Op::Result(_) | Op::ReturnAddress => {}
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
                let modes = self.computed(View::Int(Size::W), |rd| Inst::mov(Size::W, rd, narrow));
                self.emit(Inst::WriteFloatModes(modes));
            }
            Op::ExtendS if self.widen_load(value) => {}
            Op::Vector(..) if self.leave_to_load(value) => {}
            Op::Vector(vector, lanes) => {
                let rd = self.low_bytes(value, 0);
                let inst = self.vector(rd, value, vector, lanes);
                self.emit(inst.ok_or(Cause::NotLegal(op, ty))?);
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
                self.emit(inst.ok_or(Cause::NotLegal(op, ty))?);
            }
        }
        Ok(())
    }
}

impl Selector<'_> {
    fn emit(&mut self, inst: Inst) {
        self.out.push(inst);
    }

    fn constant_of(&self, value: Value) -> Option<u64> {
        self.function.as_constant(value)
    }

    fn size(&self, value: Value) -> Size {
        Size::of(self.function.ty(value))
    }

    fn new_reg(&mut self, class: Class, upper: Upper) -> Reg {
        self.halves.push(upper);
        self.code.new_reg(class)
    }

    /// A register for an instruction to write.
    fn temp(&mut self, view: View) -> Reg {
        self.new_reg(view.class(), if view == View::Int(Size::W) { Upper::Zero } else { Upper::Value })
    }

    /// Emits an instruction that writes a new register.
    fn computed(&mut self, view: View, inst: impl FnOnce(Reg) -> Inst) -> Reg {
        let rd = self.temp(view);
        self.emit(inst(rd));
        rd
    }

    /// The virtual register of a value.
    fn reg(&mut self, value: Value) -> Reg {
        self.low_bytes(value, vector::WHOLE)
    }

    /// The same, for a user that reads only so many bytes if it is a vector.
    fn low_bytes(&mut self, value: Value, bytes: u8) -> Reg {
        let ty = self.function.ty(value);
        let class = if self.only_fills(value) { View::Float(Size::of(ty)) } else { View::of(ty) }.class();
        if ty == Type::V128 {
            self.needed[value] = self.needed[value].max(bytes);
        }
        if let Some((base, offset)) = self.anchor_of(value) {
            return self.remade(Made::Anchor(base, offset));
        }
        let upper = match self.def(value) {
            (Op::Const(bits), _) => return self.remade(Made::Constant(class, bits)),
            (Op::VectorConst(bytes), _) => return self.remade(Made::Vector(bytes)),
            (Op::Vector(..), _) if let Some(reg) = self.shared_with_vector(value) => return reg,
            (Op::CpuIsSupported, _) => return self.constant(1),
            (Op::Address(symbol), _) => return self.remade(Made::Place(Place::Symbol(symbol))),
            (Op::Landmark(landmark), _) => return self.remade(Made::Place(Place::Landmark(landmark))),
            (Op::Frame, _) => return self.remade(Made::Frame),
            _ if let Some(offset) = self.constant_field(value)
                && immediate::is_offset(Width::Int(Size::X), offset.into()) =>
            {
                return self.remade(Made::Field(offset));
            }
            (Op::Low, &[whole]) => return self.low_half(whole),
            (Op::ExtendU, &[narrow]) if !self.loose[narrow] => return self.reg(narrow),
            _ if self.loose[value] => Upper::Unknown,
            (Op::ExtendU | Op::Popcnt | Op::Load(Access { bytes: ..8, signed: false, .. }), _) => Upper::Zero,
            _ if ty == Type::I32 => Upper::Zero,
            _ => Upper::Value,
        };
        let reg = self.wanted[value].unwrap_or_else(|| self.new_reg(class, upper));
        self.wanted[value] = Some(reg);
        reg
    }

    /// The register of an integer of either type, to be read as 32 bits.
    fn low_half(&mut self, value: Value) -> Reg {
        let reg = self.reg(value);
        if self.halves[reg.index()] == Upper::Value {
            self.halves[reg.index()] = Upper::Narrowed;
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
        self.remade(Made::Constant(Class::Int, bits))
    }

    /// The offset of the field, if the value is a pointer that is loaded from one that never changes.
    fn constant_field(&self, value: Value) -> Option<i32> {
        let (Op::Load(Access { space: Space::Constant, bytes: 8, offset, .. }), &[pointer]) = self.def(value) else {
            return None;
        };
        (self.function.op(pointer) == Op::Context && self.function.ty(value) == Type::I64).then_some(offset)
    }

    /// The reserved register and the constant of which the value is the sum.
    fn anchor_of(&self, value: Value) -> Option<(Reg, i64)> {
        let reserved = |value: Value| match self.constant_field(value) {
            Some(offset) => (Some(offset) == self.program.guarded).then_some(MEMORY),
            None => (self.function.op(value) == Op::Context).then_some(CONTEXT),
        };
        match self.def(value) {
            (Op::Add, &[a, b]) => {
                [(a, b), (b, a)].into_iter().find_map(|(a, b)| Some((reserved(a)?, self.constant_of(b)? as i64)))
            }
            _ => Some((reserved(value)?, 0)),
        }
    }

    fn remade(&mut self, made: Made) -> Reg {
        if let Some(&reg) = self.made.get(&made) {
            return reg;
        }
        let rd = match made {
            Made::Constant(class, ..=0xffff_ffff) => self.new_reg(class, Upper::Zero),
            Made::Constant(class, _) => self.new_reg(class, Upper::Value),
            Made::Vector(_) => self.temp(View::Vector),
            Made::Place(_) | Made::Frame | Made::Anchor(..) | Made::Field(_) => self.temp(View::Int(Size::X)),
        };
        let (inst, cheap) = match made {
            Made::Constant(Class::Int, bits) => match immediate::moves(rd, bits).len() {
                count @ ..=2 => (Inst::Constant { rd, bits }, count == 1),
                _ => (Inst::Literal { view: View::Int(Size::X), rd, bits }, false),
            },
            Made::Constant(class, bits) => {
                let size = if class == Class::Single { Size::W } else { Size::X };
                match bits == 0 || immediate::float(size, bits).is_some() {
                    true => (Inst::FloatImm { size, rd, bits }, true),
                    false => (Inst::Literal { view: View::Float(size), rd, bits }, false),
                }
            }
            Made::Vector(bytes) => vector::constant(rd, u128::from_le_bytes(bytes)),
            Made::Place(place) => (Inst::Locate { rd, place }, false),
            Made::Frame => (Inst::StackAddress { rd, area: Area::Locals, offset: 0 }, true),
            Made::Anchor(base, offset) => (Inst::Anchor { rd, base, offset }, offset == 0),
            Made::Field(offset) => {
                (Inst::transfer(Direction::Load, Width::Int(Size::X), rd, Address::Offset(CONTEXT, offset)), false)
            }
        };
        self.code.set_remat(rd, Remat { inst, cheap });
        self.made.insert(made, rd);
        rd
    }
}
