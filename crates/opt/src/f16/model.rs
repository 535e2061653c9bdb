//! Models values bit for bit as functions of a few inputs, so that a conversion is recognized by what its integer code
//! computes and not by its form. A vector is modelled by one representative 32-bit lane.

use planish_ir::{Access, Block, Cfg, Dominators, Exit, Function, Lanes, Op, Type, Value, VectorOp};
use rustc_hash::FxHashMap;

use super::bdd::{self, Bit, Diagrams, FALSE, TRUE, Word};
use super::before_bitcast;

/// The maximum depth of operands between a value and the model's inputs.
const MAX_DEPTH: u32 = 16;
/// How many dominators are searched for branch conditions.
const MAX_DOMINATORS: usize = 4;

/// A function, with the analyses that a model needs.
pub struct Analyses<'a> {
    pub function: &'a Function,
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub homes: cranelift_entity::SecondaryMap<Value, Option<Block>>,
}

/// A model's input: bits that different instructions may read with different extensions or types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Whole(Value),
    Lane {
        vector: Value,
        bits: u32,
        lane: Value,
    },
    /// Four 16-bit lanes, each extended to 32 bits.
    ExtendedLanes {
        vector: Value,
        high: bool,
    },
}

/// The source that a value reads and, for a 16-bit source, whether the value sign-extends it.
pub fn source_of(function: &Function, value: Value) -> (Source, Option<bool>) {
    use VectorOp::{ExtendHighS, ExtendHighU, ExtendLowS, ExtendLowU, Extract, ExtractS};
    let value = before_bitcast(function, value);
    match (function.op(value), function.args(value)) {
        (Op::Load(Access { bytes: 2, signed, .. }), _) => (Source::Whole(value), Some(signed)),
        (Op::Vector(op @ (Extract | ExtractS), lanes), &[vector, lane]) if lanes.bits() > 8 => {
            (Source::Lane { vector, bits: lanes.bits(), lane }, (lanes == Lanes::I16).then_some(op == ExtractS))
        }
        (Op::Vector(op @ (ExtendLowS | ExtendLowU | ExtendHighS | ExtendHighU), Lanes::I32), &[vector]) => {
            let high = matches!(op, ExtendHighS | ExtendHighU);
            (Source::ExtendedLanes { vector, high }, Some(matches!(op, ExtendLowS | ExtendHighS)))
        }
        _ => (Source::Whole(value), None),
    }
}

/// The scalar operation that an instruction does, to its operands or to each of their 32-bit lanes.
pub fn lane_op(op: Op) -> Op {
    let Op::Vector(vector, lanes) = op else { return op };
    match (vector, lanes.bits()) {
        (VectorOp::And, _) => Op::And,
        (VectorOp::Or, _) => Op::Or,
        (VectorOp::Xor, _) => Op::Xor,
        (VectorOp::Add, 32) => Op::Add,
        (VectorOp::Sub, 32) => Op::Sub,
        (VectorOp::Shl, 32) => Op::Shl,
        (VectorOp::ShrS, 32) => Op::ShrS,
        (VectorOp::ShrU, 32) => Op::ShrU,
        (VectorOp::Eq, 32) => Op::Eq,
        (VectorOp::Ne, 32) => Op::Ne,
        (VectorOp::LtS, 32) => Op::LtS,
        (VectorOp::LeS, 32) => Op::LeS,
        (VectorOp::LtU, 32) => Op::LtU,
        (VectorOp::LeU, 32) => Op::LeU,
        (VectorOp::FAdd, 32) => Op::FAdd,
        (VectorOp::FSub, 32) => Op::FSub,
        (VectorOp::FMul, 32) => Op::FMul,
        (VectorOp::FAbs, 32) => Op::FAbs,
        (VectorOp::FNeg, 32) => Op::FNeg,
        (VectorOp::FEq, 32) => Op::FEq,
        (VectorOp::FNe, 32) => Op::FNe,
        _ => op,
    }
}

/// The bits of a 32-bit constant, or of each lane of a constant vector.
pub fn lane_constant(function: &Function, value: Value) -> Option<u32> {
    match function.op(value) {
        Op::Const(bits) if function.ty(value).bits() == 32 => Some(bits as u32),
        _ => function
            .as_vector_constant(value)
            .filter(|&bits| bits == Lanes::I32.splat(bits as u64))
            .map(|bits| bits as u32),
    }
}

pub struct Model<'a> {
    analyses: &'a Analyses<'a>,
    pub logic: Diagrams,
    source: Source,
    /// The bits of the source.
    pub input: Word,
    words: FxHashMap<Value, Option<Word>>,
}

impl<'a> Model<'a> {
    pub fn new(analyses: &'a Analyses<'a>, source: Source) -> Model<'a> {
        let mut logic = Diagrams::new();
        Model { analyses, input: logic.unknown(), logic, source, words: FxHashMap::default() }
    }

    /// Treats `value` as an additional unconstrained input.
    pub fn free(&mut self, value: Value) -> Word {
        let word = self.logic.unknown();
        self.words.insert(value, Some(word));
        word
    }

    /// The value's bits, if they depend on nothing but the inputs.
    pub fn word(&mut self, value: Value) -> Option<Word> {
        self.within(value, MAX_DEPTH)
    }

    fn within(&mut self, value: Value, depth: u32) -> Option<Word> {
        if let Some(&word) = self.words.get(&value) {
            return word;
        }
        let word = self.compute(value, depth.checked_sub(1)?);
        self.words.insert(value, word);
        word
    }

    pub fn is_nan(&mut self, float: Word) -> Bit {
        self.logic.is_below(bdd::constant(0x7f80_0000), bdd::mask(float, 0x7fff_ffff))
    }

    fn compute(&mut self, value: Value, depth: u32) -> Option<Word> {
        let function = self.analyses.function;
        let (op, ty, args) = (lane_op(function.op(value)), function.ty(value), function.args(value));
        if !matches!(ty, Type::I32 | Type::F32 | Type::V128) {
            return None;
        }
        if let Some(bits) = lane_constant(function, value) {
            return Some(bdd::constant(bits));
        }
        let extend =
            |word: Word, signed| bdd::shift_right(bdd::shift_left(word, 16), 16, if signed { word[15] } else { FALSE });
        match source_of(function, value) {
            (source, None) if source == self.source => return Some(self.input),
            (source, Some(signed)) if source == self.source => return Some(extend(self.input, signed)),
            _ if op == Op::Param => return self.merged(value, depth),
            _ if !op.is_arithmetic() => return None,
            _ => {}
        }
        let mut operands = [bdd::constant(0); 3];
        for (operand, &arg) in operands.iter_mut().zip(args) {
            *operand = self.within(arg, depth)?;
        }
        let [a, b, c] = operands;
        let count = args.get(1).and_then(|&count| function.as_constant(count)).map(|count| count as usize % 32);
        let truth = |holds| if ty == Type::V128 { [holds; 32] } else { bdd::mask([holds; 32], 1) };
        let logic = &mut self.logic;
        Some(match op {
            Op::Bitcast => a,
            Op::And => logic.each(a, b, Diagrams::and),
            Op::Or => logic.each(a, b, Diagrams::or),
            Op::Xor => logic.each(a, b, Diagrams::xor),
            Op::Add => logic.add(a, b, FALSE),
            Op::Sub => {
                let inverse = b.map(|bit| logic.not(bit));
                logic.add(a, inverse, TRUE)
            }
            Op::Shl => bdd::shift_left(a, count?),
            Op::ShrU => bdd::shift_right(a, count?, FALSE),
            Op::ShrS => bdd::shift_right(a, count?, a[31]),
            Op::Extend16 => extend(a, true),
            Op::FAbs => bdd::mask(a, 0x7fff_ffff),
            Op::FNeg => logic.each(a, bdd::constant(1 << 31), Diagrams::xor),
            Op::FCopysign => std::array::from_fn(|at| if at == 31 { b[at] } else { a[at] }),
            Op::Select => {
                let holds = logic.any(a);
                logic.select(holds, b, c)
            }
            Op::FNe if a == b => truth(self.is_nan(a)),
            Op::FEq if a == b => {
                let is_nan = self.is_nan(a);
                truth(self.logic.not(is_nan))
            }
            _ if op.is_int_comparison() => truth(self.compare(op, a, b)),
            Op::Vector(VectorOp::Not, _) => a.map(|bit| logic.not(bit)),
            Op::Vector(VectorOp::AndNot, _) => std::array::from_fn(|at| logic.choose(b[at], FALSE, a[at])),
            Op::Vector(VectorOp::Blend, _) => std::array::from_fn(|at| logic.choose(a[at], b[at], c[at])),
            Op::Vector(op @ (VectorOp::MinU | VectorOp::MaxU), Lanes::I32) => {
                let (below, [x, y]) = (logic.is_below(a, b), if op == VectorOp::MinU { [a, b] } else { [b, a] });
                logic.select(below, x, y)
            }
            _ => return None,
        })
    }

    fn compare(&mut self, op: Op, mut a: Word, mut b: Word) -> Bit {
        let logic = &mut self.logic;
        if matches!(op, Op::LtS | Op::LeS) {
            (a[31], b[31]) = (logic.not(a[31]), logic.not(b[31]));
        }
        let (holds, inverted) = match op {
            Op::LtS | Op::LtU => (logic.is_below(a, b), false),
            Op::LeS | Op::LeU => (logic.is_below(b, a), true),
            _ => {
                let differing = logic.each(a, b, Diagrams::xor);
                (logic.any(differing), op == Op::Eq)
            }
        };
        if inverted { logic.not(holds) } else { holds }
    }

    /// Models a parameter of the block where the two arms of a branch join, as a select.
    fn merged(&mut self, param: Value, depth: u32) -> Option<Word> {
        let Analyses { function, cfg, dominators, homes } = self.analyses;
        let block = homes[param]?;
        let (fork, index) =
            (dominators.parent(block)?, function.blocks[block].params.iter().position(|&own| own == param)?);
        let term = &function.blocks[fork].term;
        // A vector parameter is refused, since a scalar condition cannot be modelled per lane.
        if term.exit != Exit::Branch || cfg.preds(block).len() != 2 || function.ty(param) == Type::V128 {
            return None;
        }
        let mut arms = [None; 2];
        for (arm, edge) in arms.iter_mut().zip(&term.edges) {
            let arriving = match &function.blocks[edge.to].term.edges[..] {
                _ if edge.to == block => edge,
                [onward] if onward.to == block && cfg.preds(edge.to).len() == 1 => onward,
                _ => return None,
            };
            *arm = self.within(arriving.args[index], depth);
        }
        let condition = self.within(term.args[0], depth)?;
        let holds = self.logic.any(condition);
        Some(self.logic.select(holds, arms[0]?, arms[1]?))
    }

    /// A condition on the inputs that holds whenever `block` runs, derived from the nearest dominating branches.
    pub fn path_condition(&mut self, block: Block) -> Bit {
        let Analyses { function, cfg, dominators, .. } = self.analyses;
        let mut given = TRUE;
        for block in std::iter::successors(Some(block), |&block| dominators.parent(block)).take(MAX_DOMINATORS) {
            let &[fork] = cfg.preds(block) else { continue };
            let term = &function.blocks[fork].term;
            if let Some(condition) = (term.exit == Exit::Branch).then(|| self.word(term.args[0])).flatten() {
                let holds = self.logic.any(condition);
                let taken = if term.edges[0].to == block { holds } else { self.logic.not(holds) };
                given = self.logic.and(given, taken);
            }
        }
        given
    }
}
