//! The body of a function: instructions in blocks.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Heat, Op, Origin, Sites, Trap, Type, Weight};

/// An instruction, and the one value that it defines.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "b");

pub type Args = SmallVec<[Value; 4]>;

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub args: Args,
    pub origin: Origin,
}

impl Inst {
    pub fn new(op: Op, ty: Type, args: &[Value]) -> Inst {
        Inst { op, ty, args: Args::from_slice(args), origin: Origin::NONE }
    }
}

/// A transfer of control, with a value for each parameter of its target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub to: Block,
    pub args: Args,
    pub weight: Weight,
}

impl Edge {
    pub fn new(to: Block, args: &[Value]) -> Edge {
        Edge::weighted(to, args, Weight::UNKNOWN)
    }

    pub fn cold(to: Block, args: &[Value]) -> Edge {
        Edge::weighted(to, args, Weight::COLD)
    }

    pub fn weighted(to: Block, args: &[Value], weight: Weight) -> Edge {
        Edge { to, args: Args::from_slice(args), weight }
    }
}

/// How a block ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Exit {
    /// Takes its one edge.
    Jump,
    /// `[condition]`: takes edge 0 if the i32 is not zero, and otherwise edge 1.
    Branch,
    /// `[index]`: takes the edge that the table names at that i32, or edge 0 past the table's end.
    Switch(Vec<u32>),
    /// `[results..]`
    Return,
    /// The block's last instruction is a call of the private convention, whose results are the function's. The caller's
    /// frame is released before the callee runs.
    TailCall,
    Trap(Trap),
    /// `[code]`: traps with an i32 that came from the host or from another instance.
    Raise,
    /// Control never gets here.
    #[default]
    Unreachable,
}

#[derive(Clone, Debug, Default)]
pub struct Terminator {
    pub exit: Exit,
    pub args: Args,
    pub edges: SmallVec<[Edge; 2]>,
    pub origin: Origin,
}

impl Terminator {
    pub fn new(exit: Exit, args: &[Value], edges: impl IntoIterator<Item = Edge>) -> Terminator {
        Terminator { exit, args: Args::from_slice(args), edges: edges.into_iter().collect(), origin: Origin::NONE }
    }

    pub fn jump(edge: Edge) -> Terminator {
        Terminator::new(Exit::Jump, &[], [edge])
    }

    pub fn branch(condition: Value, then: Edge, otherwise: Edge) -> Terminator {
        Terminator::new(Exit::Branch, &[condition], [then, otherwise])
    }

    pub fn trap(trap: Trap) -> Terminator {
        Terminator::new(Exit::Trap(trap), &[], [])
    }

    /// Every value that it reads, the arguments of its edges included.
    #[inline]
    pub fn uses(&self) -> impl Iterator<Item = Value> + '_ {
        self.args.iter().chain(self.edges.iter().flat_map(|edge| &edge.args)).copied()
    }

    #[inline]
    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.args.iter_mut().chain(self.edges.iter_mut().flat_map(|edge| &mut edge.args))
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Value>,
    pub term: Terminator,
}

impl BlockData {
    /// The call with which it ends, if that is an [`Exit::TailCall`].
    #[inline]
    pub fn tail_call(&self) -> Option<Value> {
        self.insts.last().copied().filter(|_| self.term.exit == Exit::TailCall)
    }
}

/// A function's code. An instruction that no block lists is garbage, and so is a block that the entry
/// cannot reach. No edge leads to the entry.
#[derive(Clone, Debug)]
pub struct Function {
    pub values: PrimaryMap<Value, Inst>,
    pub blocks: PrimaryMap<Block, BlockData>,
    /// How often the entry block runs.
    pub entry_weight: Weight,
    /// Present if the function is compiled by a profile.
    pub heat: Option<Heat>,
    /// Bytes of stack behind [`Op::Frame`].
    pub frame_bytes: u32,
    /// Whether the inliner must not inline this function.
    pub is_never_inlined: bool,
    /// Whether the optimizer must draw no conclusion that could remove one of its checks, nor inline anything in it.
    pub keeps_checks: bool,
    pub sites: Sites,
    /// The origin that new instructions get. A pass that sets it must restore it.
    pub origin: Origin,
    pub(crate) floating: FxHashMap<(Op, Type), Value>,
}

impl Function {
    pub const ENTRY: Block = Block(0);

    /// A function of one empty block, which has these parameters.
    pub fn new(params: &[Type]) -> Function {
        let mut function = Function {
            values: PrimaryMap::new(),
            blocks: PrimaryMap::new(),
            entry_weight: Weight::UNKNOWN,
            heat: None,
            frame_bytes: 0,
            is_never_inlined: false,
            keeps_checks: false,
            sites: Sites::default(),
            origin: Origin::NONE,
            floating: FxHashMap::default(),
        };
        function.add_block(params);
        function
    }

    pub fn add_block(&mut self, params: &[Type]) -> Block {
        let block = self.blocks.push(BlockData::default());
        for &ty in params {
            self.add_param(block, ty);
        }
        block
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.create(Op::Param, ty, &[]);
        self.blocks[block].params.push(param);
        param
    }

    /// Makes an instruction that is in no block yet.
    pub fn create(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.values.push(Inst { origin: self.origin, ..Inst::new(op, ty, args) })
    }

    /// Makes an instruction at the end of `block`.
    pub fn append(&mut self, block: Block, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.create(op, ty, args);
        self.blocks[block].insts.push(value);
        value
    }

    /// The function's one value for a floating operation.
    pub fn floating(&mut self, op: Op, ty: Type) -> Value {
        let values = &mut self.values;
        *self.floating.entry((op, ty)).or_insert_with(|| values.push(Inst::new(op, ty, &[])))
    }

    /// A constant, from as many low bits of `bits` as `ty` has.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        match ty {
            Type::V128 => self.vector_constant(bits.into()),
            _ => self.floating(Op::Const(bits & ty.mask()), ty),
        }
    }

    pub fn vector_constant(&mut self, bits: u128) -> Value {
        self.floating(Op::VectorConst(bits.to_le_bytes()), Type::V128)
    }

    #[inline]
    pub fn as_vector_constant(&self, value: Value) -> Option<u128> {
        if let Op::VectorConst(bytes) = self.op(value) { Some(u128::from_le_bytes(bytes)) } else { None }
    }

    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self.op(value) { Some(bits) } else { None }
    }

    #[inline]
    pub fn op(&self, value: Value) -> Op {
        self.values[value].op
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    #[inline]
    pub fn args(&self, value: Value) -> &[Value] {
        &self.values[value].args
    }
}
