//! Finds products of neighbouring signed halves or bytes in a sum, and has packed operations compute two at a time.
//!
//! The factors may be narrow loads, which then become one load of a word, or the parts of a word, as a split vector has.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Block, Builder, Cfg, Function, LoopId, Loops, Op, Origin, PackedOp, Space, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Context;
use crate::alias::Place;
use crate::edit::{Replacements, homes, use_counts};

/// Where a factor's bytes lie.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    /// At the sum of these terms, after so many of the block's instructions that may write memory.
    Memory([Option<Value>; 2], u32),
    Word(Value),
    /// Anywhere, before the block's loop. Any two such halves can be put into a word there.
    Invariant,
}

/// A signed byte or half.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Lane {
    source: Source,
    offset: u32,
    bytes: u8,
}

impl Lane {
    fn next(self, lanes: i32) -> Lane {
        let lanes = if self.source == Source::Invariant { 0 } else { lanes };
        Lane { offset: self.offset.wrapping_add_signed(lanes * i32::from(self.bytes)), ..self }
    }
}

/// A term of a sum.
#[derive(Clone, Copy)]
struct Product {
    value: Value,
    factors: [(Value, Lane); 2],
}

struct Packer<'a> {
    function: &'a mut Function,
    context: &'a Context<'a>,
    uses: SecondaryMap<Value, u32>,
    homes: SecondaryMap<Value, Option<Block>>,
    cfg: &'a Cfg,
    loops: Loops,
    /// The innermost loop that this block is in.
    own_loop: Option<LoopId>,
    /// For each instruction of this block: its position, and how many before it may write memory.
    points: FxHashMap<Value, (usize, u32)>,
    /// The addition that is the only user of a value.
    parents: FxHashMap<Value, Value>,
    /// The word that starts at a lane, and its even or odd bytes.
    words: FxHashMap<Lane, Value>,
    spreads: FxHashMap<(Value, PackedOp), Value>,
    /// The new instructions, each with the position that it comes before.
    added: Vec<(usize, Value)>,
}

pub fn pack_products(function: &mut Function, context: &Context) {
    if function.ops().filter(|op| matches!(op, Op::Mul | Op::MulWideS)).nth(1).is_none() {
        return;
    }
    let (uses, (points, parents, words, spreads, added)) = (use_counts(function), Default::default());
    let cfg = Cfg::new(function);
    let (homes, loops) = (homes(function), Loops::new(&cfg));
    let mut packer = Packer {
        function,
        context,
        uses,
        homes,
        cfg: &cfg,
        loops,
        own_loop: None,
        points,
        parents,
        words,
        spreads,
        added,
    };
    cfg.order.iter().for_each(|&block| packer.block(block));
    packer.function.origin = Origin::NONE;
    drop_zero_terms(function, &cfg);
}

/// A product that has been packed leaves a zero in its place.
fn drop_zero_terms(function: &mut Function, cfg: &Cfg) {
    let mut replacements = Replacements::default();
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        if let (Op::Add, &[a, b]) = (function.op(inst), function.args(inst)) {
            match [a, b].map(|term| function.as_constant(replacements.resolve(term)) == Some(0)) {
                [true, _] => replacements.insert(inst, b),
                [_, true] => replacements.insert(inst, a),
                _ => {}
            }
        }
    }
    replacements.apply(function);
}

impl Packer<'_> {
    fn block(&mut self, block: Block) {
        let insts = self.function.blocks[block].insts.clone();
        if insts.iter().filter(|&&inst| matches!(self.function.op(inst), Op::Mul | Op::MulWideS)).nth(1).is_none() {
            return;
        }
        (self.points, self.parents, self.words, self.spreads) = Default::default();
        self.own_loop = self.loops.innermost(block);
        let mut writes = 0;
        for (position, &inst) in insts.iter().enumerate() {
            let op = self.function.op(inst);
            writes += u32::from(op.has_effect() && !matches!(op, Op::Bounds { .. } | Op::TrapIf(_)));
            self.points.insert(inst, (position, writes));
            let is_term = |arg: &&Value| op == Op::Add && self.uses[**arg] == 1 && self.points.contains_key(arg);
            self.parents.extend(self.function.args(inst).iter().filter(is_term).map(|&arg| (arg, inst)));
        }
        for &root in &insts {
            if self.function.op(root) == Op::Add && !self.parents.contains_key(&root) {
                self.sum(root);
            }
        }
        self.added.sort_by_key(|&(position, _)| position);
        let (mut added, merged) = (self.added.drain(..).peekable(), &mut self.function.blocks[block].insts);
        merged.clear();
        for (position, inst) in insts.into_iter().enumerate() {
            merged.extend(std::iter::from_fn(|| added.next_if(|it| it.0 == position)).map(|it| it.1));
            merged.push(inst);
        }
    }

    fn lane(&self, factor: Value) -> Option<Lane> {
        let function = &*self.function;
        let shifted = |value: Value| match (function.op(value), function.args(value)) {
            (Op::ShrS | Op::ShrU, &[word, count]) if let Some(count @ (8 | 16 | 24)) = function.as_constant(count) => {
                (word, count as u32 / 8)
            }
            _ => (value, 0),
        };
        let is_invariant =
            self.own_loop.zip(self.homes[factor]).is_some_and(|(id, home)| !self.loops.contains(id, home));
        let ((word, offset), bytes) = match function.op(factor) {
            Op::Load(Access { bytes: 2, signed: true, .. }) | Op::Extend16 if is_invariant => {
                return Some(Lane { source: Source::Invariant, offset: 0, bytes: 2 });
            }
            Op::Load(access @ Access { space: Space::Linear, bytes: bytes @ (1 | 2), signed: true, .. }) => {
                let Place { terms, offset, .. } = self.context.place(function, function.args(factor)[0], access);
                return Some(Lane {
                    source: Source::Memory(terms, self.points.get(&factor)?.1),
                    offset: offset as u32,
                    bytes,
                });
            }
            Op::Extend8 => (shifted(function.args(factor)[0]), 1),
            Op::Extend16 => (shifted(function.args(factor)[0]), 2),
            Op::ShrS if let part @ (_, offset @ (2 | 3)) = shifted(factor) => (part, 4 - offset as u8),
            _ => return None,
        };
        (offset + u32::from(bytes) <= 4).then_some(Lane { source: Source::Word(word), offset, bytes })
    }

    fn product(&self, value: Value) -> Option<Product> {
        let function = &*self.function;
        let factors = match (function.op(value), function.args(value)) {
            (Op::Mul, factors) if function.ty(value) == Type::I32 => factors,
            (Op::MulWideS, factors) => factors,
            // A product of halves always fits in a word, so extending that loses nothing.
            (Op::Pair, &[low, high])
                if function.op(low) == Op::Mul
                    && matches!((function.op(high), function.args(high)), (Op::ShrS, &[of, count]) if of == low && function.as_constant(count) == Some(31)) =>
            {
                function.args(low)
            }
            _ => return None,
        };
        let [a, b] = [self.lane(factors[0])?, self.lane(factors[1])?];
        (a.bytes == b.bytes).then_some(Product { value, factors: [(factors[0], a), (factors[1], b)] })
    }

    fn sum(&mut self, root: Value) {
        let (mut pending, mut products) = (vec![root], Vec::new());
        while let Some(sum) = pending.pop() {
            for &term in self.function.args(sum).iter().filter(|&term| self.parents.contains_key(term)) {
                match self.function.op(term) {
                    Op::Add => pending.push(term),
                    _ => products.extend(self.product(term)),
                }
            }
        }
        // Each product is listed with its factors in both orders.
        let swapped = |it: &Product| Product { factors: [it.factors[1], it.factors[0]], ..*it };
        let mut products = Vec::from_iter(products.iter().flat_map(|it| [*it, swapped(it)]));
        products.sort_by_key(|it| it.factors[0].1.offset as i32);
        let mut left = FxHashMap::from_iter(products.iter().map(|it| (it.factors.map(|factor| factor.1), *it)));
        for first in products {
            let [a, b] = first.factors.map(|factor| factor.1);
            let lanes = 4 / i32::from(a.bytes);
            let is_left = a.source != Source::Invariant && left.get(&[a, b]).is_some_and(|it| it.value == first.value);
            let row = |direction: i32| -> Option<SmallVec<[Product; 4]>> {
                let row: SmallVec<[Product; 4]> = (0..lanes)
                    .map(|at| left.get(&[a.next(at), b.next(direction * at)]).copied())
                    .collect::<Option<_>>()?;
                // The two halves of one word may be each other's factors, and a term counts only once.
                let are_distinct = (1..row.len()).all(|at| row[..at].iter().all(|it| it.value != row[at].value));
                // The parts of a word must fill it.
                let starts = [a, b.next(direction.min(0) * (lanes - 1))];
                let are_whole = starts.iter().all(|it| it.offset == 0 || matches!(it.source, Source::Memory(..)));
                (are_distinct && are_whole).then_some(row)
            };
            let Some((row, is_crossed)) =
                [1, -1].into_iter().filter(|_| is_left).find_map(|it| Some((row(it)?, it < 0)))
            else {
                continue;
            };
            for [a, b] in row.iter().map(|it| it.factors.map(|factor| factor.1)) {
                left.remove(&[a, b]);
                left.remove(&[b, a]);
            }
            self.pack(&row, is_crossed);
        }
    }

    /// Makes an instruction that comes just before the one at `position`.
    fn add(&mut self, position: usize, op: Op, ty: Type, args: &[Value]) -> Value {
        let inst = self.function.create(op, ty, args);
        self.added.push((position, inst));
        inst
    }

    /// The word that holds these factors, of which the first is the lowest. It is there before the instruction at `position`.
    fn word(&mut self, (lowest, lane): (Value, Lane), position: usize) -> Value {
        let (Source::Memory(..), Op::Load(access)) = (lane.source, self.function.op(lowest)) else {
            let Source::Word(word) = lane.source else { unreachable!("a lane in memory is a load's") };
            return word;
        };
        if let Some(&word) = self.words.get(&lane).filter(|word| self.points[word].0 <= position) {
            return word;
        }
        let (wide, pointer) = (Access { bytes: 4, signed: false, ..access }, self.function.args(lowest)[0]);
        let word = self.add(position, Op::Load(wide), Type::I32, &[pointer]);
        self.points.insert(word, (position, 0));
        self.words.insert(lane, word);
        word
    }

    /// Packs two halves where the later is computed.
    fn invariant_word(&mut self, [low, high]: [Value; 2]) -> Value {
        let homes = [low, high].map(|half| self.homes[half].expect("it is an instruction"));
        let mut builder =
            Builder::new(self.function, std::cmp::max_by_key(homes[0], homes[1], |&it| self.cfg.position(it)));
        let (low, high) = (builder.binary_with(Op::And, low, 0xffff), builder.binary_with(Op::Shl, high, 16));
        builder.binary(Op::Or, low, high)
    }

    fn spread(&mut self, word: Value, op: PackedOp, position: usize) -> Value {
        if let Some(&halves) = self.spreads.get(&(word, op)).filter(|halves| self.points[halves].0 <= position) {
            return halves;
        }
        let halves = self.add(position, Op::Packed(op), Type::I32, &[word]);
        self.points.insert(halves, (position, 0));
        self.spreads.insert((word, op), halves);
        halves
    }

    /// Replaces the products of a row. The first factors ascend, and the second do too unless they are crossed.
    fn pack(&mut self, row: &[Product], is_crossed: bool) {
        let last = row.iter().map(|it| it.value).max_by_key(|it| self.points[it].0).expect("a row has products");
        let (position, ty) = (self.points[&self.parents[&last]].0, self.function.ty(last));
        self.function.origin = self.function.values[last].origin;
        let [a, b] = [(0, 0), (1, if is_crossed { row.len() - 1 } else { 0 })].map(|(side, lowest)| {
            if row[0].factors[side].1.source == Source::Invariant {
                return self.invariant_word([0, 1].map(|at| row[at].factors[side].0));
            }
            // After the last of the narrow loads, each byte has been checked, and none has changed since the first.
            let loaded = row.iter().filter_map(|it| self.points.get(&it.factors[side].0)).map(|it| it.0 + 1).max();
            self.word(row[lowest].factors[side], loaded.unwrap_or(position))
        });
        let dot = Op::Packed(if is_crossed { PackedOp::CrossDot } else { PackedOp::Dot });
        let mut pairs = SmallVec::<[[Value; 2]; 2]>::from_slice(&[[a, b]]);
        if row.len() == 4 {
            let (even, odd) = (PackedOp::EvenBytes, PackedOp::OddBytes);
            let orders = if is_crossed { [[even, odd], [odd, even]] } else { [[even, even], [odd, odd]] };
            pairs = orders
                .map(|[first, second]| [self.spread(a, first, position), self.spread(b, second, position)])
                .into();
        }
        let zero = self.function.constant(ty, 0);
        for product in row {
            let parent = self.parents[&product.value];
            self.function.values[parent]
                .args
                .iter_mut()
                .filter(|arg| **arg == product.value)
                .for_each(|arg| *arg = zero);
        }
        let parent = self.parents[&last];
        let rest = self.function.args(parent).iter().copied().find(|&arg| arg != zero).unwrap_or(zero);
        let dots = SmallVec::<[Value; 2]>::from_iter(pairs.iter().map(|pair| self.add(position, dot, ty, pair)));
        let terms = match dots[..] {
            // A product that may yet be packed must keep its parent.
            [even, odd] if self.product(rest).is_some() => [rest, self.add(position, Op::Add, ty, &[even, odd])],
            [even, odd] => [self.add(position, Op::Add, ty, &[rest, even]), odd],
            _ => [rest, dots[0]],
        };
        self.function.values[parent].args = terms[..].into();
    }
}
