//! Reads the blocks of a function. Values and blocks may have any name, and be used before they are defined.

use rustc_hash::FxHashMap;

use super::lex::{Line, ParseError, Parsed};
use super::parse::Globals;
use super::{SPACES, implied_type, space_name};
use crate::{
    Access, Block, Edge, Exit, Function, Inst, Landmark, Op, PackedOp, Space, Terminator, Trap, Type, Value, Weight,
};

/// The names of values, or of blocks.
struct Labels<'a, T> {
    all: FxHashMap<&'a str, T>,
    /// The first line that uses each name that has no definition yet.
    undefined: FxHashMap<&'a str, usize>,
}

impl<'a, T: Copy> Labels<'a, T> {
    fn new() -> Self {
        Labels { all: FxHashMap::default(), undefined: FxHashMap::default() }
    }

    fn refer(&mut self, line: &Line, name: &'a str, create: impl FnOnce() -> T) -> T {
        *self.all.entry(name).or_insert_with(|| {
            self.undefined.insert(name, line.number);
            create()
        })
    }

    fn define(&mut self, line: &Line, name: &'a str, create: impl FnOnce() -> T) -> Parsed<T> {
        let item = self.refer(line, name, create);
        self.undefined.remove(name).map(|_| item).ok_or_else(|| line.error(format!("`{name}` is defined twice")))
    }

    fn finish(&self) -> Parsed<()> {
        match self.undefined.iter().map(|(name, &line)| (line, name)).min() {
            Some((line, name)) => Err(ParseError { line, message: format!("`{name}` is not defined") }),
            None => Ok(()),
        }
    }
}

pub(super) struct BodyParser<'a, 'g> {
    pub function: Function,
    globals: &'g Globals,
    values: Labels<'a, Value>,
    blocks: Labels<'a, Block>,
}

impl<'a, 'g> BodyParser<'a, 'g> {
    pub fn new(globals: &'g Globals) -> Self {
        BodyParser { function: Function::new(&[]), globals, values: Labels::new(), blocks: Labels::new() }
    }

    /// Reads up to the brace that closes the one on `header`.
    pub fn blocks(mut self, header: &Line, lines: &mut impl Iterator<Item = Line<'a>>) -> Parsed<Function> {
        let mut open = Some(Function::ENTRY);
        for mut line in lines {
            open = match open {
                Some(block) => self.statement(&mut line, block)?,
                None if line.eat("}") => {
                    line.finish()?;
                    self.values.finish()?;
                    self.blocks.finish()?;
                    return Ok(self.function);
                }
                None => Some(self.label(&mut line)?),
            };
            line.finish()?;
        }
        Err(header.error("the function does not end"))
    }

    fn label(&mut self, line: &mut Line<'a>) -> Parsed<Block> {
        let name = line.word("a label or `}`")?;
        let block = self.blocks.define(line, name, || self.function.add_block(&[]))?;
        if line.at("(") {
            line.enclosed("()", |line| self.param(line, block))?;
        }
        line.expect(":")?;
        Ok(block)
    }

    /// Reads `name: type`.
    pub fn param(&mut self, line: &mut Line<'a>, block: Block) -> Parsed<Type> {
        let name = line.word("a parameter")?;
        line.expect(":")?;
        let ty = line.ty()?;
        let param = self.define(line, name, Inst::new(Op::Param, ty, &[]))?;
        self.function.blocks[block].params.push(param);
        Ok(ty)
    }

    fn define(&mut self, line: &Line, name: &'a str, inst: Inst) -> Parsed<Value> {
        if matches!(name, "ctx" | "frame") {
            return Err(line.error(format!("`{name}` cannot be defined")));
        }
        let value = self.values.define(line, name, || self.function.create(Op::Param, Type::Void, &[]))?;
        self.function.values[value] = inst;
        Ok(value)
    }

    /// Reads an instruction or a terminator. Returns the block, unless this has terminated it.
    fn statement(&mut self, line: &mut Line<'a>, block: Block) -> Parsed<Option<Block>> {
        let word = line.word("an instruction or a terminator")?;
        let value = if line.eat("=") {
            let mnemonic = line.word("an operation")?;
            let inst = self.inst(line, mnemonic)?;
            self.define(line, word, inst)?
        } else if let Some(terminator) = self.terminator(line, word)? {
            self.function.blocks[block].term = terminator;
            return Ok(None);
        } else {
            let inst = self.inst(line, word)?;
            self.function.values.push(inst)
        };
        self.function.blocks[block].insts.push(value);
        Ok(Some(block))
    }

    fn typed_operand(&mut self, line: &mut Line<'a>, implied: Type) -> Parsed<Value> {
        let floating = if line.eat("ctx") {
            Op::Context
        } else if line.eat("frame") {
            Op::Frame
        } else if let Some(landmark) = Landmark::ALL.into_iter().find(|landmark| line.eat(landmark.name())) {
            Op::Landmark(landmark)
        } else if line.eat("&") {
            Op::Address(self.globals.symbol(line)?)
        } else if line.at_word() {
            let name = line.word("a value")?;
            return Ok(self.values.refer(line, name, || self.function.create(Op::Param, Type::Void, &[])));
        } else {
            let (ty, bits) = line.constant(implied)?;
            return Ok(match ty {
                Type::V128 => self.function.vector_constant(bits),
                _ => self.function.constant(ty, bits as u64),
            });
        };
        Ok(self.function.floating(floating, self.globals.pointer))
    }

    fn operand(&mut self, line: &mut Line<'a>) -> Parsed<Value> {
        self.typed_operand(line, Type::I32)
    }

    /// An operand and the comma after it.
    fn leading_operand(&mut self, line: &mut Line<'a>) -> Parsed<Value> {
        let value = self.operand(line)?;
        line.expect(",")?;
        Ok(value)
    }

    fn operands(&mut self, line: &mut Line<'a>) -> Parsed<Vec<Value>> {
        if line.is_done() { Ok(Vec::new()) } else { line.series(|line| self.operand(line)) }
    }

    fn arguments(&mut self, line: &mut Line<'a>) -> Parsed<Vec<Value>> {
        line.enclosed("()", |line| self.operand(line))
    }

    /// Reads `space [pointer+offset]`, and any alignment.
    fn place(&mut self, line: &mut Line<'a>, bytes: u8, signed: bool) -> Parsed<(Access, Value)> {
        let space = space(line)?;
        line.expect("[")?;
        let pointer = self.operand(line)?;
        let offset = if line.at("+") || line.at("-") { line.integer()? } else { 0 };
        line.expect("]")?;
        let align = if line.eat("align") { line.integer()? } else { space.alignment(bytes) };
        Ok((Access { space, bytes, signed, offset, align, is_packed: line.eat("packed") }, pointer))
    }

    fn inst(&mut self, line: &mut Line<'a>, mnemonic: &str) -> Parsed<Inst> {
        let unknown = |line: &Line| line.error(format!("`{mnemonic}` is no operation"));
        let (name, ty) = match mnemonic.split_once('.') {
            Some((name, ty)) => (name, Type::from_name(ty).ok_or_else(|| unknown(line))?),
            None => (mnemonic, Type::Void),
        };
        let narrow = |bits: &str| [1, 2, 4, 8, 16].into_iter().find(|bytes: &u8| (bytes * 8).to_string() == bits);
        let (op, args) = match name {
            "copy" => (Op::Copy(space(line)?), self.operands(line)?),
            "fill" => (Op::Fill(space(line)?), self.operands(line)?),
            "bounds" => {
                let args = self.operands(line)?;
                let least = if line.eat("least") { line.integer()? } else { 0 };
                (Op::Bounds { memory: if line.eat("memory") { line.integer()? } else { 0 }, least }, args)
            }
            "trap_if" => {
                let condition = self.leading_operand(line)?;
                (Op::TrapIf(trap(line)?), vec![condition])
            }
            "call" => (Op::Call(self.globals.function(line)?), self.arguments(line)?),
            "call_indirect" => (
                Op::CallIndirect(self.globals.signature(line)?),
                [vec![self.operand(line)?], self.arguments(line)?].concat(),
            ),
            "result" => {
                let call = self.leading_operand(line)?;
                (Op::Result(line.integer()?), vec![call])
            }
            "table_entry" => {
                (Op::TableEntry(self.globals.data(line)?), line.enclosed("[]", |line| self.operand(line))?)
            }
            "cpu_is_supported" => (Op::CpuIsSupported, Vec::new()),
            "float_modes" => (Op::FloatModes, Vec::new()),
            "set_float_modes" => (Op::SetFloatModes, self.operands(line)?),
            name if let Some(op) = PackedOp::ALL.into_iter().find(|op| op.name() == name) => {
                (Op::Packed(op), self.operands(line)?)
            }
            "opaque" => (Op::Opaque, self.operands(line)?),
            "charge" => (Op::Charge, Vec::new()),
            "return_address" => (Op::ReturnAddress, Vec::new()),
            "stack_check" => (Op::StackCheck, self.operands(line)?),
            "stack_pointer" => (Op::StackPointer, Vec::new()),
            _ if let Some(width) = name.strip_prefix("load") => {
                let (bytes, signed) = match width.split_once('_') {
                    Some((bits, sign @ ("s" | "u"))) => (narrow(bits), sign == "s"),
                    _ => (width.is_empty().then_some(ty.bytes() as u8), false),
                };
                let (access, pointer) = self.place(line, bytes.ok_or_else(|| unknown(line))?, signed)?;
                (Op::Load(access), vec![pointer])
            }
            _ if let Some(bytes) = name.strip_prefix("store").and_then(narrow) => {
                let (access, pointer) = self.place(line, bytes, false)?;
                line.expect(",")?;
                (Op::Store(access), vec![pointer, self.operand(line)?])
            }
            _ => {
                let op = Op::from_arithmetic_name(name).ok_or_else(|| unknown(line))?;
                let mut count = 0;
                let args = line.series(|line| {
                    count += 1;
                    self.typed_operand(line, implied_type(op, ty, count - 1))
                })?;
                (op, args)
            }
        };
        Ok(Inst::new(op, ty, &args))
    }

    fn edges(&mut self, line: &mut Line<'a>) -> Parsed<Vec<Edge>> {
        line.series(|line| {
            let name = line.word("a label")?;
            let to = self.blocks.refer(line, name, || self.function.add_block(&[]));
            let args = if line.at("(") { self.arguments(line)? } else { Vec::new() };
            let is_counted = line.eat("weight");
            let weight = if is_counted { Weight::of_count(line.integer()?) } else { Weight::cold_if(line.eat("cold")) };
            Ok(Edge::weighted(to, &args, weight))
        })
    }

    fn terminator(&mut self, line: &mut Line<'a>, word: &str) -> Parsed<Option<Terminator>> {
        Ok(Some(match word {
            "jump" => Terminator::new(Exit::Jump, &[], self.edges(line)?),
            "branch" => Terminator::new(Exit::Branch, &[self.leading_operand(line)?], self.edges(line)?),
            "switch" => {
                let (index, edges) = (self.leading_operand(line)?, self.edges(line)?);
                Terminator::new(Exit::Switch(line.enclosed("[]", Line::integer)?), &[index], edges)
            }
            "return" => Terminator::new(Exit::Return, &self.operands(line)?, []),
            "tail_call" => Terminator::new(Exit::TailCall, &[], []),
            "raise" => Terminator::new(Exit::Raise, &self.operands(line)?, []),
            "trap" => Terminator::trap(trap(line)?),
            "unreachable" => Terminator::default(),
            _ => return Ok(None),
        }))
    }
}

fn space(line: &mut Line) -> Parsed<Space> {
    line.one_of("a space", &SPACES, space_name)
}

fn trap(line: &mut Line) -> Parsed<Trap> {
    line.one_of("a trap", &Trap::ALL, Trap::name)
}
