//! What is known at the current point of a walk down the dominator tree.

use cranelift_entity::SecondaryMap;
use planish_ir::{Function, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::vector::facts_of_vector;
use crate::facts::{Facts, negated};

/// How many operations deep new facts are propagated to a value's operands, and operands' newer facts are looked for.
const DEPTH: u32 = 3;

type Relation = (Op, Value, Value);

enum Undo {
    Facts(Value, u32),
    Relation(Relation),
    Extent(Value, Option<u64>),
}

#[derive(Clone, Copy, Default)]
struct Slots {
    defined: u32,
    refined: u32,
}

#[derive(Default)]
pub struct Knowledge {
    /// Whether nothing is learned, so that every check stays.
    is_deaf: bool,
    /// Whether an i64 is compared a word at a time. The isolation check learns nothing from that, so neither does this.
    has_pairs: bool,
    /// For each value, the indices of its facts in `defined` and `refined`, counting from 1. An index of 0 means none.
    slots: SecondaryMap<Value, Slots>,
    defined: Vec<Facts>,
    /// A stack of facts as refined by the dominating branches and checks.
    refined: Vec<Facts>,
    /// Comparisons that hold.
    relations: FxHashSet<Relation>,
    /// For each address, how many bytes from it are known to be in bounds.
    extents: FxHashMap<Value, u64>,
    log: Vec<Undo>,
    /// The length of the log at the start of each dominator of the current block.
    scopes: Vec<usize>,
}

impl Knowledge {
    pub fn new(function: &Function, has_pairs: bool) -> Knowledge {
        let mut knowledge = Knowledge { defined: Vec::with_capacity(function.values.len()), ..Knowledge::default() };
        (knowledge.is_deaf, knowledge.has_pairs) = (function.keeps_checks, has_pairs);
        knowledge.slots.resize(function.values.len());
        knowledge
    }

    /// Forgets what was learned in blocks that do not dominate the next block, whose dominator-tree depth is `depth`.
    pub fn enter(&mut self, depth: u32) {
        if let Some(&mark) = self.scopes.get(depth as usize) {
            self.undo(mark);
            self.scopes.truncate(depth as usize);
        }
        self.scopes.push(self.mark());
    }

    pub fn mark(&self) -> usize {
        self.log.len()
    }

    pub fn undo(&mut self, mark: usize) {
        for undo in self.log.drain(mark..).rev() {
            match undo {
                Undo::Facts(value, old) => {
                    self.slots[value].refined = old;
                    self.refined.pop();
                }
                Undo::Relation(relation) => _ = self.relations.remove(&relation),
                Undo::Extent(value, Some(old)) => _ = self.extents.insert(value, old),
                Undo::Extent(value, None) => _ = self.extents.remove(&value),
            }
        }
    }

    pub fn define(&mut self, value: Value, facts: Facts) {
        if self.is_deaf {
            return;
        }
        self.defined.push(facts);
        self.slots[value].defined = self.defined.len() as u32;
    }

    pub fn at_definition(&self, value: Value) -> Option<&Facts> {
        self.defined.get((self.slots[value].defined as usize).wrapping_sub(1))
    }

    pub fn of(&self, function: &Function, value: Value) -> Facts {
        let refined = self.refined.get((self.slots[value].refined as usize).wrapping_sub(1));
        if let Some(&facts) = refined.or_else(|| self.at_definition(value)) {
            return facts;
        }
        let inst = &function.values[value];
        match inst.op {
            Op::Const(bits) if inst.ty.is_int() => Facts::exactly(inst.ty, bits),
            _ => Facts::unknown(inst.ty),
        }
    }

    /// [`Knowledge::of`], with what has been learned of the value's operands since it was computed.
    pub fn recomputed(&self, function: &Function, value: Value, depth: u32) -> Facts {
        let (inst, facts) = (&function.values[value], self.of(function, value));
        if self.is_deaf
            || depth >= DEPTH
            || inst.op.arithmetic().is_none()
            || inst.op == Op::Select
            || !inst.ty.is_int()
        {
            return facts;
        }
        let args = of_each(&inst.args, |arg| self.recomputed(function, arg, depth + 1));
        facts.and(inst.ty, Facts::of_op(inst.op, inst.ty, function.ty(inst.args[0]), &args))
    }

    pub fn of_op(&self, function: &Function, op: Op, ty: Type, args: &[Value]) -> Facts {
        if self.is_deaf || !ty.is_int() {
            return Facts::unknown(ty);
        }
        if let Op::Vector(op, lanes) = op {
            return facts_of_vector(op, lanes, ty);
        }
        let facts = of_each(args, |arg| self.of(function, arg));
        match (op, args) {
            (Op::Pair, &[low, high]) if is_sign_of(function, high, low) => {
                Facts::of_op(Op::ExtendS, ty, Type::I32, &facts[..1])
            }
            // The isolation check does not follow carries, nor a sign that is shifted from one word into the other.
            (Op::High | Op::ShrS | Op::ShrU, &[pair, ..])
                if self.has_pairs
                    && function.ty(pair) == Type::I64
                    && (matches!(function.op(pair), Op::Add | Op::Sub | Op::Mul)
                        || (op != Op::High && facts[0].smin < 0)) =>
            {
                Some(Facts::of_op(op, ty, Type::I64, &facts))
                    .filter(|it| it.constant().is_some())
                    .unwrap_or_else(|| Facts::of_op(op, ty, Type::I64, &[Facts::unknown(Type::I64), facts[1]]))
            }
            // Nor does it bound the high word of a signed product.
            (Op::Mul, _) if self.has_pairs && ty == Type::I64 && facts[..2].iter().any(|it| it.smin < 0) => {
                Facts::unknown(ty)
                    .and(ty, Facts { zeros: Facts::of_op(op, ty, ty, &facts).zeros, ..Facts::unknown(ty) })
            }
            // With `b <= a` the subtraction cannot wrap.
            (Op::Sub, &[a, b]) if self.outcome(Op::LeU, &[b, a]) == Some(true) => {
                Facts::of_op(op, ty, ty, &facts).and(ty, Facts::of_difference(ty, facts[0], facts[1]))
            }
            (Op::Select, &[condition, a, b]) if self.is_informative(function, condition) => {
                let arm = |value, holds| self.given(function, condition, holds, value);
                arm(a, true).or(arm(b, false))
            }
            _ => Facts::of_op(op, ty, function.ty(args[0]), &facts),
        }
    }

    /// Whether the value is a comparison from whose outcome something may be learned.
    fn is_informative(&self, function: &Function, value: Value) -> bool {
        function.op(value).is_int_comparison() && self.follows(function.ty(function.args(value)[0]))
    }

    /// Whether comparisons of the type are followed.
    pub fn follows(&self, ty: Type) -> bool {
        ty == Type::I32 || !self.has_pairs
    }

    /// The facts of `value`, given that `comparison`, of which it may be an operand, evaluates to `holds`.
    fn given(&self, function: &Function, comparison: Value, holds: bool, value: Value) -> Facts {
        let (op, a, b) = relation(function, comparison, holds);
        if value != a && value != b {
            return self.of(function, value);
        }
        let (of_a, of_b) = Facts::given(op, function.ty(a), self.of(function, a), self.of(function, b));
        if value == a { of_a } else { of_b }
    }

    /// The result of a comparison, if a dominating comparison implies it.
    pub fn outcome(&self, op: Op, args: &[Value]) -> Option<bool> {
        if !op.is_int_comparison() || self.relations.is_empty() {
            return None;
        }
        let holds = |relation| self.relations.contains(&relation);
        holds((op, args[0], args[1])).then_some(true).or_else(|| holds(negated(op, args[0], args[1])).then_some(false))
    }

    /// Whether an i32 is known to be other than zero, or known to be zero.
    pub fn truth(&self, function: &Function, value: Value) -> Option<bool> {
        let facts = self.recomputed(function, value, DEPTH - 1);
        let by_range = (facts.umin > 0).then_some(true).or((facts.umax == 0).then_some(false));
        by_range.or_else(|| self.outcome(function.op(value), function.args(value)))
    }

    pub fn refine(&mut self, function: &Function, value: Value, facts: Facts) {
        self.refine_within(function, value, facts, DEPTH);
    }

    fn refine_within(&mut self, function: &Function, value: Value, facts: Facts, depth: u32) {
        let (inst, old) = (&function.values[value], self.of(function, value));
        if self.is_deaf || !inst.ty.is_int() || inst.op.is_floating() {
            return;
        }
        let new = old.and(inst.ty, facts);
        if new == old {
            return;
        }
        self.refined.push(new);
        self.log.push(Undo::Facts(value, std::mem::replace(&mut self.slots[value].refined, self.refined.len() as u32)));
        if let (Op::ExtendU, &[narrow], 1..) = (inst.op, &inst.args[..], depth) {
            self.refine_within(function, narrow, Facts::of_op(Op::Low, Type::I32, Type::I64, &[new]), depth - 1);
        }
        // The isolation check does not work back from a sum of two variables, whose code may be a choice or a product.
        if let (Op::Add, &[term, addend], 1..) = (inst.op, &inst.args[..], depth)
            && function.as_constant(addend).is_some()
        {
            let rest = Facts::of_op(Op::Sub, inst.ty, inst.ty, &[new, self.of(function, addend)]);
            self.refine_within(function, term, rest, depth - 1);
        }
    }

    /// Records that the i32 `condition` is nonzero if `holds`, and otherwise zero. Nothing is learned of comparisons that
    /// it only combines, since the isolation check sees those as mere bits.
    pub fn assume(&mut self, function: &Function, condition: Value, holds: bool) {
        let facts = if holds { Facts::unsigned(Type::I32, 1, u32::MAX.into()) } else { Facts::exactly(Type::I32, 0) };
        self.refine(function, condition, facts);
        if self.is_informative(function, condition) {
            let (op, a, b) = relation(function, condition, holds);
            let (of_a, of_b) = Facts::given(op, function.ty(a), self.of(function, a), self.of(function, b));
            // With 64-bit words, the isolation check does not carry known bits from one variable to an equal one.
            let passes_bits = op == Op::Eq && [of_a, of_b].iter().all(|it| it.constant().is_none());
            if self.has_pairs || !passes_bits {
                self.refine(function, a, of_a);
                self.refine(function, b, of_b);
            }
            self.relate((op, a, b));
            match op {
                Op::Eq | Op::Ne => self.relate((op, b, a)),
                Op::LtU => self.relate((Op::LeU, a, b)),
                Op::LtS => self.relate((Op::LeS, a, b)),
                _ => {}
            }
        }
    }

    fn relate(&mut self, relation: Relation) {
        if !self.is_deaf && self.relations.insert(relation) {
            self.log.push(Undo::Relation(relation));
        }
    }

    pub fn extent(&self, address: Value) -> Option<u64> {
        self.extents.get(&address).copied()
    }

    pub fn set_extent(&mut self, address: Value, bytes: u64) {
        self.log.push(Undo::Extent(address, self.extents.insert(address, bytes)));
    }
}

/// The facts of the arguments of arithmetic. The last repeats to fill the array.
#[inline]
fn of_each(args: &[Value], of: impl Fn(Value) -> Facts) -> [Facts; 3] {
    let first = of(args[0]);
    let second = args.get(1).map_or(first, |&arg| of(arg));
    [first, second, args.get(2).map_or(second, |&arg| of(arg))]
}

fn relation(function: &Function, comparison: Value, holds: bool) -> Relation {
    let (op, args) = (function.op(comparison), function.args(comparison));
    if holds { (op, args[0], args[1]) } else { negated(op, args[0], args[1]) }
}

fn is_sign_of(function: &Function, high: Value, low: Value) -> bool {
    let (Op::ShrS, &[of, count]) = (function.op(high), function.args(high)) else { return false };
    of == low && function.as_constant(count) == Some(31)
}
