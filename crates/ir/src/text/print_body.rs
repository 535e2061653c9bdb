//! Prints the blocks of a function. It accepts broken code, which the verifier quotes.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::print::list;
use super::{Names, implied_type, space_name};
use crate::{Access, Block, Cfg, Edge, Exit, Function, Inst, Op, Symbol, Terminator, Type, Value, Weight};

pub(crate) struct BodyPrinter<'a> {
    names: &'a Names,
    function: &'a Function,
    cfg: Cfg,
    /// In order of definition. A void value has a number only if something uses it.
    numbers: SecondaryMap<Value, Option<u32>>,
}

impl<'a> BodyPrinter<'a> {
    pub fn new(names: &'a Names, function: &'a Function) -> BodyPrinter<'a> {
        let cfg = Cfg::of_unverified(function);
        let blocks = || cfg.order.iter().map(|&block| &function.blocks[block]);
        let exists = |value: &&Value| function.values.is_valid(**value);
        let mut used = SecondaryMap::new();
        let insts = blocks().flat_map(|block| &block.insts).filter(exists);
        for &arg in insts.flat_map(|&inst| function.args(inst)).filter(exists) {
            used[arg] = true;
        }
        let mut numbers = SecondaryMap::new();
        let placed = blocks().flat_map(|block| block.params.iter().chain(&block.insts)).filter(exists);
        for (number, &value) in (0..).zip(placed.filter(|&&value| used[value] || function.ty(value) != Type::Void)) {
            numbers[value] = Some(number);
        }
        BodyPrinter { names, function, cfg, numbers }
    }

    pub fn blocks(&self) -> String {
        let mut text = String::new();
        for &block in &self.cfg.order {
            let data = &self.function.blocks[block];
            if block != Function::ENTRY {
                let params = if data.params.is_empty() { String::new() } else { format!("({})", self.params(block)) };
                text += &format!("{}{params}:\n", self.label(block));
            }
            for &value in &data.insts {
                text += &format!("  {}\n", self.inst(value));
            }
            text += &format!("  {}\n", self.terminator(&data.term));
        }
        text
    }

    pub fn label(&self, block: Block) -> String {
        let reached = self.function.blocks.is_valid(block) && self.cfg.reaches(block);
        if reached { format!("b{}", self.cfg.position(block)) } else { format!("<missing {block}>") }
    }

    pub fn params(&self, block: Block) -> String {
        let param = |&value: &Value| format!("{}: {}", self.name(value), self.function.ty(value).name());
        list(self.function.blocks[block].params.iter().map(param))
    }

    fn name(&self, value: Value) -> String {
        self.numbers[value].map_or_else(|| format!("<unplaced {}>", value.index()), |number| format!("v{number}"))
    }

    fn operand(&self, value: Value, implied: Type) -> String {
        match self.function.values.get(value) {
            Some(&Inst { op: Op::Const(bits), ty, .. }) if ty == implied => constant(ty, bits),
            Some(&Inst { op: Op::Const(bits), ty, .. }) => format!("{}:{}", constant(ty, bits), ty.name()),
            Some(&Inst { op: Op::VectorConst(bytes), .. }) => format!("{:#x}:v128", u128::from_le_bytes(bytes)),
            Some(Inst { op: Op::Context, .. }) => "ctx".into(),
            Some(Inst { op: Op::Frame, .. }) => "frame".into(),
            Some(Inst { op: Op::Landmark(landmark), .. }) => landmark.name().into(),
            Some(&Inst { op: Op::Address(symbol), .. }) => format!("&{}", self.names.of(symbol)),
            _ => self.name(value),
        }
    }

    fn operands(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.operand(value, Type::I32)))
    }

    pub fn inst(&self, value: Value) -> String {
        let Inst { op, ty, ref args, .. } = self.function.values[value];
        let (first, rest) = args.split_at(args.len().min(1));
        let (first, rest) = (|| self.operands(first), || self.operands(rest));
        let all = list(args.iter().enumerate().map(|(index, &arg)| self.operand(arg, implied_type(op, ty, index))));
        let place = |access: Access| {
            let offset = if access.offset == 0 { String::new() } else { format!("{:+}", access.offset) };
            let comma = if args.len() > 1 { ", " } else { "" };
            let is_usual = access.align == access.space.alignment(access.bytes);
            let align = if is_usual { String::new() } else { format!(" align {}", access.align) };
            let packed = if access.is_packed { " packed" } else { "" };
            format!("{} [{}{offset}]{align}{packed}{comma}{}", space_name(access.space), first(), rest())
        };
        let bits = |access: Access| u32::from(access.bytes) * 8;
        let (mnemonic, operands) = match op {
            Op::Load(access) if bits(access) == ty.bits() && !access.signed => ("load".into(), place(access)),
            Op::Load(access) => {
                (format!("load{}_{}", bits(access), if access.signed { 's' } else { 'u' }), place(access))
            }
            Op::Store(access) => (format!("store{}", bits(access)), place(access)),
            Op::Copy(space) => ("copy".into(), format!("{} {all}", space_name(space))),
            Op::Fill(space) => ("fill".into(), format!("{} {all}", space_name(space))),
            Op::Bounds { memory: 0, least } => ("bounds".into(), format!("{all} least {least}")),
            Op::Bounds { memory, least } => ("bounds".into(), format!("{all} least {least} memory {memory}")),
            Op::Vector(op, lanes) => (format!("{}_{}", lanes.name(), op.name()), all),
            Op::TrapIf(trap) => ("trap_if".into(), format!("{all}, {}", trap.name())),
            Op::Call(id) => ("call".into(), format!("{}({all})", self.names.of(Symbol::Func(id)))),
            Op::CallIndirect(id) => ("call_indirect".into(), format!("{id} {}({})", first(), rest())),
            Op::Result(index) => ("result".into(), format!("{all}, {index}")),
            Op::TableEntry(id) => ("table_entry".into(), format!("{}[{all}]", self.names.of(Symbol::Data(id)))),
            Op::CpuIsSupported => ("cpu_is_supported".into(), all),
            Op::FloatModes => ("float_modes".into(), all),
            Op::SetFloatModes => ("set_float_modes".into(), all),
            Op::Charge => ("charge".into(), all),
            Op::Packed(op) => (op.name().into(), all),
            Op::Opaque => ("opaque".into(), all),
            Op::ReturnAddress => ("return_address".into(), all),
            Op::StackCheck => ("stack_check".into(), all),
            Op::StackPointer => ("stack_pointer".into(), all),
            // Anything here but arithmetic is a floating value or a parameter, which only invalid code has in a block.
            _ => (op.arithmetic().map_or_else(|| format!("<{op:?}>"), |(name, _)| name.into()), all),
        };
        let target = if self.numbers[value].is_some() { format!("{} = ", self.name(value)) } else { String::new() };
        let suffix = if ty == Type::Void { String::new() } else { format!(".{}", ty.name()) };
        format!("{target}{mnemonic}{suffix} {operands}").trim_end().into()
    }

    fn edge(&self, edge: &Edge) -> String {
        let args = if edge.args.is_empty() { String::new() } else { format!("({})", self.operands(&edge.args)) };
        format!("{}{args}{}", self.label(edge.to), weight(edge.weight))
    }

    pub fn terminator(&self, term: &Terminator) -> String {
        let args = term.args.iter().map(|&arg| self.operand(arg, Type::I32));
        let operands = list(args.chain(term.edges.iter().map(|edge| self.edge(edge))));
        let text = match &term.exit {
            Exit::Jump => format!("jump {operands}"),
            Exit::Branch => format!("branch {operands}"),
            Exit::Switch(table) => format!("switch {operands} [{}]", list(table.iter().map(u32::to_string))),
            Exit::Return => format!("return {operands}"),
            Exit::TailCall => format!("tail_call {operands}"),
            Exit::Trap(trap) => format!("trap {} {operands}", trap.name()),
            Exit::Raise => format!("raise {operands}"),
            Exit::Unreachable => format!("unreachable {operands}"),
        };
        text.trim_end().into()
    }
}

pub(super) fn weight(weight: Weight) -> String {
    match weight.count() {
        None => String::new(),
        Some(0) => " cold".to_owned(),
        Some(count) => format!(" weight {count}"),
    }
}

/// Small integers are decimal, and so are the floats that have a short decimal form. The rest are bits.
fn constant(ty: Type, bits: u64) -> String {
    let decimal = match ty {
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        Type::I32 | Type::I64 | Type::V128 | Type::Void => ty.signed(bits).to_string(),
    };
    let readable = if ty.is_float() {
        decimal.chars().all(|c| c.is_ascii_digit() || c == '.' || c == '-')
    } else {
        ty.signed(bits).unsigned_abs() < 0xffff
    };
    if readable && bits <= ty.mask() { decimal } else { format!("{bits:#x}") }
}
