//! Comparisons, and what reads them. The flags are set right before each instruction that needs them.

use planish_ir::{Op, Value};
use planish_mach::Reg;

use super::Selector;
use super::operand::with_immediate;
use crate::inst::{Alu, Choice, Cond, Extend, Inst, Operand, Shift, Size, Test};
use crate::regs::{SP, ZR};

/// The most conditional comparisons in a row.
const LONGEST_CHAIN: u32 = 4;

/// The condition of an integer comparison, and that with its operands swapped.
fn conds(op: Op) -> Option<[Cond; 2]> {
    Some(match op {
        Op::Eq => [Cond::Eq, Cond::Eq],
        Op::Ne => [Cond::Ne, Cond::Ne],
        Op::LtS => [Cond::Lt, Cond::Gt],
        Op::LeS => [Cond::Le, Cond::Ge],
        Op::LtU => [Cond::Lo, Cond::Hi],
        Op::LeU => [Cond::Ls, Cond::Hs],
        _ => return None,
    })
}

/// An equivalent comparison with the adjacent constant: `x < 5` is `x <= 4`.
fn neighbour(cond: Cond, size: Size, bits: u64) -> Option<(Cond, u64)> {
    let (other, step, wraps_at) = match cond {
        Cond::Lo => (Cond::Ls, -1, 0),
        Cond::Hs => (Cond::Hi, -1, 0),
        Cond::Ls => (Cond::Lo, 1, size.mask()),
        Cond::Hi => (Cond::Hs, 1, size.mask()),
        Cond::Lt => (Cond::Le, -1, size.mask() / 2 + 1),
        Cond::Ge => (Cond::Gt, -1, size.mask() / 2 + 1),
        Cond::Le => (Cond::Lt, 1, size.mask() / 2),
        Cond::Gt => (Cond::Ge, 1, size.mask() / 2),
        Cond::Eq | Cond::Ne | Cond::Mi | Cond::Pl | Cond::Vs | Cond::Vc => return None,
    };
    (bits != wraps_at).then_some((other, bits.wrapping_add_signed(step) & size.mask()))
}

/// Flags under which the condition holds.
fn flags_for(cond: Cond) -> u8 {
    const N: u8 = 8;
    const Z: u8 = 4;
    const C: u8 = 2;
    const V: u8 = 1;
    match cond {
        Cond::Eq | Cond::Le => Z,
        Cond::Hs | Cond::Hi => C,
        Cond::Mi | Cond::Lt => N,
        Cond::Vs => V,
        Cond::Ne | Cond::Lo | Cond::Pl | Cond::Vc | Cond::Ls | Cond::Ge | Cond::Gt => 0,
    }
}

impl Selector<'_> {
    /// An integer comparison's condition and operands, with the more foldable operand second.
    fn as_comparison(&self, value: Value) -> Option<(Cond, Value, Value)> {
        let (op, &[a, b]) = self.def(value) else { return None };
        let (conds, (left, right)) = (conds(op)?, self.commuted(Alu::Subs, a, b));
        Some((conds[usize::from(left != a)], left, right))
    }

    /// The branch test that holds when the i32 `value` is not zero.
    pub(super) fn test(&mut self, value: Value) -> Test {
        let (cond, tested) = match self.as_comparison(value) {
            Some((cond, left, right)) if self.constant_of(right) == Some(0) => (cond, left),
            Some(_) => return Test::Flags(self.condition(value)),
            None if let (Op::StackCheck, &[limit]) = self.def(value) => {
                let limit = Operand::Extended(self.source(limit), Extend::Uxtx, 0);
                self.emit(Inst::alu(Alu::Subs, Size::X, ZR, SP, limit));
                return Test::Flags(Cond::Lo);
            }
            None => (Cond::Ne, value),
        };
        let (size, is_zero) = (self.size(tested), matches!(cond, Cond::Eq | Cond::Ge));
        if matches!(cond, Cond::Eq | Cond::Ne)
            && let Some((rn, holds_if_zero)) = self.sole_def(tested).and_then(|_| self.reduce_test(tested))
        {
            return Test::Zero { size: Size::X, rn, is_zero: is_zero != holds_if_zero };
        }
        let is_condition = self.def(tested).0.is_float_comparison() || self.is_sole_chain(tested, 0);
        let (source, bit) = match (cond, self.sole_def(tested)) {
            (Cond::Lt | Cond::Ge, Some((Op::Extend8, &[source]))) => (source, 7),
            (Cond::Lt | Cond::Ge, Some((Op::Extend16, &[source]))) => (source, 15),
            (Cond::Lt | Cond::Ge, _) => (tested, size.bits() - 1),
            (Cond::Eq | Cond::Ne, Some((Op::And, &[source, mask])))
                if let Some(mask) = self.constant_of(mask).filter(|mask| mask.is_power_of_two()) =>
            {
                let bit = mask.ilog2() as u8;
                match self.sole_def(source).and(self.as_shift(source)) {
                    Some((whole, Shift::Lsr | Shift::Asr, count)) if bit + count < size.bits() => (whole, bit + count),
                    _ => (source, bit),
                }
            }
            (Cond::Eq | Cond::Ne, _) if !is_condition => return Test::Zero { size, rn: self.source(tested), is_zero },
            _ => return Test::Flags(self.condition(value)),
        };
        Test::Bit { size, rn: self.source(source), bit, is_zero }
    }

    /// Sets the flags, and returns the condition under which the i32 `value` is not zero.
    pub(super) fn condition(&mut self, value: Value) -> Cond {
        match self.as_comparison(value) {
            Some((Cond::Eq, left, right)) if self.constant_of(right) == Some(0) => self.nonzero(left).inverse(),
            Some((Cond::Ne, left, right)) if self.constant_of(right) == Some(0) => self.nonzero(left),
            Some((cond, left, right)) => self.compare(cond, left, right),
            None => self.nonzero(value),
        }
    }

    fn nonzero(&mut self, value: Value) -> Cond {
        if let Some(cond) =
            self.compare_floats(value).or_else(|| self.sole_def(value).and_then(|_| self.compare_reduced(value)))
        {
            return cond;
        }
        let inst = match self.sole_def(value) {
            Some((op, &[a, b])) if self.is_sole_chain(value, 0) => return self.chain(op == Op::And, a, b, 0),
            Some((Op::And, &[a, b])) => self.logic([Alu::Ands, Alu::Bics], ZR, a, b),
            _ => Inst::alu(Alu::Subs, self.size(value), ZR, self.base(value), Operand::Imm(0)),
        };
        self.emit(inst);
        Cond::Ne
    }

    fn compare(&mut self, cond: Cond, left: Value, right: Value) -> Cond {
        let size = self.size(left);
        let forms =
            self.constant_of(right).into_iter().flat_map(|bits| [Some((cond, bits)), neighbour(cond, size, bits)]);
        let immediate = forms.flatten().find_map(|(cond, bits)| Some((cond, with_immediate(Alu::Subs, size, bits)?)));
        let (cond, inst) = match immediate {
            // Testing only N lets `reuse-flags` take the flags from the instruction that computed the operand.
            Some((cond @ (Cond::Lt | Cond::Ge), (op, src @ Operand::Imm(0)))) => {
                (if cond == Cond::Lt { Cond::Mi } else { Cond::Pl }, Inst::alu(op, size, ZR, self.base(left), src))
            }
            Some((cond, (op, src))) => (cond, Inst::alu(op, size, ZR, self.base(left), src)),
            None => (cond, self.alu(Alu::Subs, ZR, left, right)),
        };
        self.emit(inst);
        cond
    }

    /// Whether the value is a single-use comparison, or a single-use `and` or `or` chain of comparisons.
    fn is_chainable(&self, value: Value, depth: u32) -> bool {
        let is_comparison = |(op, _): (Op, _)| op.is_int_comparison() || op.is_float_comparison();
        self.sole_def(value).is_some_and(is_comparison) || self.is_sole_chain(value, depth)
    }

    fn is_sole_chain(&self, value: Value, depth: u32) -> bool {
        matches!(self.sole_def(value), Some((Op::And | Op::Or, &[a, b])) if self.chained(a, b, depth).is_some())
    }

    /// Orders `a` and `b` for a `ccmp` chain: the condition to evaluate first, and the conditional comparison.
    pub(super) fn chained(&self, a: Value, b: Value, depth: u32) -> Option<(Value, Value)> {
        let is_last = |value| self.sole_def(value).is_some_and(|(op, _)| op.is_int_comparison());
        // A conditional comparison has fewer forms of operand.
        let is_plain = |value| {
            let small = |bits| (-31..32).contains(&self.function.ty(self.def(value).1[0]).signed(bits));
            self.def(value).1.iter().all(|&arg| self.constant_of(arg).is_none_or(small))
        };
        let (first, last) = if is_last(b) && (is_plain(b) || !is_last(a)) { (a, b) } else { (b, a) };
        (depth < LONGEST_CHAIN && is_last(last) && self.is_chainable(first, depth + 1)).then_some((first, last))
    }

    /// Sets the flags for the `and`, or else the `or`, of two values that are [`Selector::chained`].
    pub(super) fn chain(&mut self, is_and: bool, a: Value, b: Value, depth: u32) -> Cond {
        let (first, last) = self.chained(a, b, depth).expect("the caller has asked");
        let before = match self.def(first) {
            (op @ (Op::And | Op::Or), &[a, b]) => self.chain(op == Op::And, a, b, depth + 1),
            _ => self.condition(first),
        };
        let (after, left, right) = self.as_comparison(last).expect("a chain ends in a comparison");
        let (negated, src) = match self.constant_of(right).map(|bits| self.function.ty(right).signed(bits)) {
            Some(small @ -31..32) => (small < 0, Operand::Imm(small.unsigned_abs())),
            _ => (false, Operand::reg(self.source(right))),
        };
        let (cond, settled) = if is_and { (before, after.inverse()) } else { (before.inverse(), after) };
        let (size, rn) = (self.size(left), self.source(left));
        self.emit(Inst::CompareIf { negated, size, rn, src, otherwise: flags_for(settled), cond });
        after
    }

    /// A comparison whose 0 or 1 is needed in a register.
    pub(super) fn boolean(&mut self, rd: Reg, value: Value) -> Inst {
        Inst::Choose { op: Choice::Csinc, size: Size::W, cond: self.condition(value).inverse(), rd, rn: ZR, rm: ZR }
    }

    /// Matches an arm that `csinc`, `csinv` or `csneg` computes from its last operand. `None` is the zero register.
    fn as_arm(&self, value: Value) -> Option<(Choice, Option<Value>)> {
        match (self.constant_of(value), self.sole_def(value)) {
            (Some(1), _) => Some((Choice::Csinc, None)),
            (Some(bits), _) if bits == self.size(value).mask() => Some((Choice::Csinv, None)),
            (_, Some((Op::Add, &[source, one]))) if self.constant_of(one) == Some(1) => {
                Some((Choice::Csinc, Some(source)))
            }
            (_, Some((Op::Sub, &[zero, source]))) if self.constant_of(zero) == Some(0) => {
                Some((Choice::Csneg, Some(source)))
            }
            (_, Some(_)) => self.as_not(value).map(|source| (Choice::Csinv, Some(source))),
            _ => None,
        }
    }

    pub(super) fn choose(&mut self, rd: Reg, condition: Value, then: Value, otherwise: Value) -> Inst {
        let size = self.size(then);
        let made_from = |kept: Value, other: Value| match (self.constant_of(kept), self.constant_of(other)) {
            (Some(kept_bits @ 1..), Some(bits)) if bits == kept_bits.wrapping_add(1) & size.mask() => {
                Some((Choice::Csinc, Some(kept)))
            }
            _ => self.as_arm(other),
        };
        let (flips, kept, (op, other)) = match (made_from(then, otherwise), made_from(otherwise, then)) {
            (Some(arm), _) => (false, then, arm),
            (None, Some(arm)) => (true, otherwise, arm),
            (None, None) => (false, then, (Choice::Csel, Some(otherwise))),
        };
        let (rn, rm, cond) =
            (self.source(kept), other.map_or(ZR, |other| self.source(other)), self.condition(condition));
        Inst::Choose { op, size, cond: if flips { cond.inverse() } else { cond }, rd, rn, rm }
    }
}
