//! The scalar expansion of each vector operation. A relaxed operation expands like its exact counterpart.

use planish_ir::{Builder, Lanes, Op, Type, Value, VectorOp};

use super::parts::Sign::{self, Signed, Unsigned};
use super::parts::{Parts, Splitter, extend};

/// The integer lanes that are `bits` wide.
fn integers(bits: u32) -> Lanes {
    Lanes::of_bits(bits).expect("the operation exists only where such lanes do")
}

fn lesser(builder: &mut Builder, less: Op, a: Value, b: Value) -> Value {
    let holds = builder.binary(less, b, a);
    builder.select(holds, b, a)
}

fn greater(builder: &mut Builder, less: Op, a: Value, b: Value) -> Value {
    let holds = builder.binary(less, a, b);
    builder.select(holds, b, a)
}

/// Brings a signed i32 into the range of a narrow lane.
fn saturate(builder: &mut Builder, value: Value, lanes: Lanes, sign: Sign) -> Value {
    let range = if sign == Signed { [!(lanes.mask() >> 1), lanes.mask() >> 1] } else { [0, lanes.mask()] };
    let [least, most] = range.map(|bits| builder.constant(Type::I32, bits));
    let raised = greater(builder, Op::LtS, value, least);
    lesser(builder, Op::LtS, raised, most)
}

fn negate(builder: &mut Builder, value: Value) -> Value {
    let zero = builder.constant(builder.function.ty(value), 0);
    builder.binary(Op::Sub, zero, value)
}

/// Counts the bits of each byte of a word: of pairs, then of nibbles, then of bytes.
fn count_bits(builder: &mut Builder, mut word: Value) -> Value {
    for (shift, mask) in [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f)] {
        let upper = builder.binary_with(Op::ShrU, word, shift);
        let [lower, upper] = [word, upper].map(|bits| builder.binary_with(Op::And, bits, mask));
        word = builder.binary(Op::Add, lower, upper);
    }
    word
}

impl Splitter<'_> {
    /// An operation that gives a vector.
    pub fn arithmetic(&mut self, op: VectorOp, lanes: Lanes, args: &[Value]) -> (Lanes, Parts) {
        use VectorOp::*;
        let (a, b, c) = (args[0], args[args.len() / 2], args[args.len() - 1]);
        let unary = |this: &mut Self, op| this.map([a], lanes, None, |to, x| to.inst(op, lanes.scalar(), &x));
        let binary = |this: &mut Self, op| this.map([a, b], lanes, None, |to, [x, y]| to.binary(op, x, y));
        let saturating = |this: &mut Self, op, sign| {
            this.map([a, b], lanes, Some(sign), |to, [x, y]| {
                let exact = to.binary(op, x, y);
                saturate(to, exact, lanes, sign)
            })
        };
        let parts = match op {
            Not | And | AndNot | Or | Xor | Popcnt => return (Lanes::I32, self.on_words(op, a, b)),
            Blend | RelaxedBlend => return self.blend(a, b, c),
            Shuffle => return self.shuffle(a, b, c),
            Swizzle | RelaxedSwizzle => self.swizzle(a, b),
            Splat => (0..lanes.count()).map(|_| a).collect(),
            Insert => {
                let mut parts = self.lanes(a, lanes);
                parts[self.lane_number(b)] = c;
                parts
            }
            Shl => self.shift(Op::Shl, lanes, None, a, b),
            ShrS => self.shift(Op::ShrS, lanes, Some(Signed), a, b),
            ShrU => self.shift(Op::ShrU, lanes, Some(Unsigned), a, b),
            Add => binary(self, Op::Add),
            Sub => binary(self, Op::Sub),
            Mul => binary(self, Op::Mul),
            Neg => self.map([a], lanes, None, |to, [x]| negate(to, x)),
            Abs => self.map([a], lanes, Some(Signed), |to, [x]| {
                let (is_negative, negated) = (to.binary_with(Op::LtS, x, 0), negate(to, x));
                to.select(is_negative, negated, x)
            }),
            AddSatS => saturating(self, Op::Add, Signed),
            AddSatU => saturating(self, Op::Add, Unsigned),
            SubSatS => saturating(self, Op::Sub, Signed),
            SubSatU => saturating(self, Op::Sub, Unsigned),
            MinS => self.map([a, b], lanes, Some(Signed), |to, [x, y]| lesser(to, Op::LtS, x, y)),
            MinU => self.map([a, b], lanes, Some(Unsigned), |to, [x, y]| lesser(to, Op::LtU, x, y)),
            MaxS => self.map([a, b], lanes, Some(Signed), |to, [x, y]| greater(to, Op::LtS, x, y)),
            MaxU => self.map([a, b], lanes, Some(Unsigned), |to, [x, y]| greater(to, Op::LtU, x, y)),
            Average => self.map([a, b], lanes, Some(Unsigned), |to, [x, y]| {
                let sum = to.binary(Op::Add, x, y);
                let rounded = to.binary_with(Op::Add, sum, 1);
                to.binary_with(Op::ShrU, rounded, 1)
            }),
            MulQ15 | RelaxedMulQ15 => self.map([a, b], lanes, Some(Signed), |to, [x, y]| {
                let product = to.binary(Op::Mul, x, y);
                let rounded = to.binary_with(Op::Add, product, 0x4000);
                let scaled = to.binary_with(Op::ShrS, rounded, 15);
                saturate(to, scaled, lanes, Signed)
            }),
            Eq => return self.compare(Op::Eq, lanes, Unsigned, [a, b]),
            Ne => return self.compare(Op::Ne, lanes, Unsigned, [a, b]),
            LtS => return self.compare(Op::LtS, lanes, Signed, [a, b]),
            LeS => return self.compare(Op::LeS, lanes, Signed, [a, b]),
            LtU => return self.compare(Op::LtU, lanes, Unsigned, [a, b]),
            LeU => return self.compare(Op::LeU, lanes, Unsigned, [a, b]),
            FEq => return self.compare(Op::FEq, lanes, Signed, [a, b]),
            FNe => return self.compare(Op::FNe, lanes, Signed, [a, b]),
            FLt => return self.compare(Op::FLt, lanes, Signed, [a, b]),
            FLe => return self.compare(Op::FLe, lanes, Signed, [a, b]),
            ExtendLowS => self.widen(a, lanes, Signed, false),
            ExtendLowU => self.widen(a, lanes, Unsigned, false),
            ExtendHighS => self.widen(a, lanes, Signed, true),
            ExtendHighU => self.widen(a, lanes, Unsigned, true),
            WideMulLowS => self.wide_products([a, b], lanes, Signed, false),
            WideMulLowU => self.wide_products([a, b], lanes, Unsigned, false),
            WideMulHighS => self.wide_products([a, b], lanes, Signed, true),
            WideMulHighU => self.wide_products([a, b], lanes, Unsigned, true),
            AddPairsS | AddPairsU => {
                let sign = if op == AddPairsS { Signed } else { Unsigned };
                let terms = self.extended_lanes(a, integers(lanes.bits() / 2), Some(sign));
                self.add_pairs(&terms)
            }
            Dot => self.dot([a, b], Lanes::I16),
            RelaxedDot => {
                self.dot([a, b], Lanes::I8).into_iter().map(|sum| saturate(self, sum, lanes, Signed)).collect()
            }
            NarrowS | NarrowU => {
                let sign = if op == NarrowS { Signed } else { Unsigned };
                let wide = [a, b].map(|operand| self.extended_lanes(operand, integers(2 * lanes.bits()), Some(Signed)));
                wide.into_iter().flatten().map(|part| saturate(self, part, lanes, sign)).collect()
            }
            FAdd => binary(self, Op::FAdd),
            FSub => binary(self, Op::FSub),
            FMul => binary(self, Op::FMul),
            FDiv => binary(self, Op::FDiv),
            FMin | RelaxedMin => binary(self, Op::FMin),
            FMax | RelaxedMax => binary(self, Op::FMax),
            PseudoMin => self.map([a, b], lanes, None, |to, [x, y]| lesser(to, Op::FLt, x, y)),
            PseudoMax => self.map([a, b], lanes, None, |to, [x, y]| greater(to, Op::FLt, x, y)),
            FAbs => unary(self, Op::FAbs),
            FNeg => unary(self, Op::FNeg),
            FSqrt => unary(self, Op::FSqrt),
            FCeil => unary(self, Op::FCeil),
            FFloor => unary(self, Op::FFloor),
            FTrunc => unary(self, Op::FTrunc),
            FNearest => unary(self, Op::FNearest),
            RelaxedMulAdd | RelaxedMulSub => self.map([a, b, c], lanes, None, |to, [x, y, z]| {
                let product = to.binary(Op::FMul, x, y);
                to.binary(if op == RelaxedMulAdd { Op::FAdd } else { Op::FSub }, z, product)
            }),
            ToIntS | RelaxedToIntS => return self.convert(Op::ToIntS, a, lanes, Lanes::I32),
            ToIntU => return self.convert(Op::ToIntU, a, lanes, Lanes::I32),
            ToFloatS => return self.convert(Op::ToFloatS, a, Lanes::I32, lanes),
            ToFloatU => return self.convert(Op::ToFloatU, a, Lanes::I32, lanes),
            Promote => return self.convert(Op::Promote, a, Lanes::F32, lanes),
            Demote => return self.convert(Op::Demote, a, Lanes::F64, lanes),
            ToF16 | FromF16 => unreachable!("only the optimizer makes these, and only for a machine with vectors"),
            Extract | ExtractS | AnyTrue | AllTrue | Bitmask => unreachable!("{op:?} gives a scalar"),
        };
        (lanes, parts)
    }

    /// An operation that gives a scalar.
    pub fn reduction(&mut self, op: VectorOp, lanes: Lanes, args: &[Value]) -> Value {
        let (terms, join) = match op {
            VectorOp::Extract | VectorOp::ExtractS => {
                let part = self.lanes(args[0], lanes)[self.lane_number(args[1])];
                return extend(self, part, lanes, if op == VectorOp::Extract { Unsigned } else { Signed });
            }
            VectorOp::AnyTrue => (self.lanes(args[0], Lanes::I32), Op::Or),
            VectorOp::AllTrue => {
                (self.map([args[0]], lanes, Some(Unsigned), |to, [x]| to.binary_with(Op::Ne, x, 0)), Op::And)
            }
            _ => {
                let mut at = 0..;
                let signs = self.map([args[0]], lanes, None, |to, [x]| {
                    let top = to.binary_with(Op::ShrU, x, (lanes.bits() - 1).into());
                    let top = if lanes == Lanes::I64 { to.inst(Op::Low, Type::I32, &[top]) } else { top };
                    let sign = to.binary_with(Op::And, top, 1);
                    to.binary_with(Op::Shl, sign, at.next().expect("the range has no end"))
                });
                (signs, Op::Or)
            }
        };
        let joined = terms[1..].iter().fold(terms[0], |sum, &term| self.binary(join, sum, term));
        if op == VectorOp::AnyTrue { self.binary_with(Op::Ne, joined, 0) } else { joined }
    }

    fn lane_number(&self, lane: Value) -> usize {
        self.function.as_constant(lane).expect("a lane is picked by a constant") as usize
    }

    fn on_words(&mut self, op: VectorOp, a: Value, b: Value) -> Parts {
        self.map([a, b], Lanes::I32, None, |to, [x, y]| match op {
            VectorOp::Not => to.binary_with(Op::Xor, x, u64::MAX),
            VectorOp::And => to.binary(Op::And, x, y),
            VectorOp::Or => to.binary(Op::Or, x, y),
            VectorOp::Xor => to.binary(Op::Xor, x, y),
            VectorOp::AndNot => {
                let kept = to.binary_with(Op::Xor, y, u64::MAX);
                to.binary(Op::And, x, kept)
            }
            _ => count_bits(to, x),
        })
    }

    fn shift(&mut self, op: Op, lanes: Lanes, sign: Option<Sign>, vector: Value, count: Value) -> Parts {
        let count = match lanes {
            Lanes::I64 => self.inst(Op::ExtendU, Type::I64, &[count]),
            _ => self.binary_with(Op::And, count, (lanes.bits() - 1).into()),
        };
        self.map([vector], lanes, sign, |to, [x]| to.binary(op, x, count))
    }

    /// Each lane is a select between two constants, so that [`Splitter::blend`] can find its condition.
    fn compare(&mut self, op: Op, lanes: Lanes, sign: Sign, operands: [Value; 2]) -> (Lanes, Parts) {
        let masks = self.map(operands, lanes, Some(sign), |to, [x, y]| {
            let [ones, zeros] = [u64::MAX, 0].map(|bits| to.constant(lanes.scalar().as_int(), bits));
            let holds = to.binary(op, x, y);
            to.select(holds, ones, zeros)
        });
        (integers(lanes.bits()), masks)
    }

    fn blend(&mut self, mask: Value, ones: Value, zeros: Value) -> (Lanes, Parts) {
        use VectorOp::{Eq, FEq, FLe, FLt, FNe, LeS, LeU, LtS, LtU, Ne};
        let Op::Vector(Eq | Ne | LtS | LeS | LtU | LeU | FEq | FNe | FLt | FLe, compared) = self.function.op(mask)
        else {
            let words = self.map([mask, ones, zeros], Lanes::I32, None, |to, [mask, ones, zeros]| {
                let differing = to.binary(Op::Xor, ones, zeros);
                let flipped = to.binary(Op::And, differing, mask);
                to.binary(Op::Xor, zeros, flipped)
            });
            return (Lanes::I32, words);
        };
        let natural = self.natural_lanes(ones).or(self.natural_lanes(zeros));
        let lanes = natural.filter(|lanes| lanes.bits() == compared.bits()).unwrap_or(integers(compared.bits()));
        let mut choices = self.vectors[&mask].1.clone().into_iter();
        let parts = self.map([ones, zeros], lanes, None, |to, [ones, zeros]| {
            let holds = to.function.args(choices.next().expect("the lanes are as many"))[0];
            to.select(holds, ones, zeros)
        });
        (lanes, parts)
    }

    /// Shuffles in the widest lanes that the shuffle keeps intact.
    fn shuffle(&mut self, a: Value, b: Value, picks: Value) -> (Lanes, Parts) {
        let picks = self.function.as_vector_constant(picks).expect("a shuffle's picks are constant").to_le_bytes();
        let stays_whole = |lanes: &Lanes| {
            let bytes = lanes.bits() as u8 / 8;
            picks.chunks(bytes.into()).all(|lane| lane[0] % bytes == 0 && (lane[0]..).zip(lane).all(|(x, &y)| x == y))
        };
        let natural = self.natural_lanes(a).filter(|lanes| lanes.bits() >= 32);
        let lanes = natural.into_iter().chain([Lanes::I32, Lanes::I16]).find(stays_whole).unwrap_or(Lanes::I8);
        let (sources, bytes) = ([a, b].map(|source| self.lanes(source, lanes)).concat(), lanes.bits() as usize / 8);
        (lanes, picks.iter().step_by(bytes).map(|&pick| sources[usize::from(pick) / bytes]).collect())
    }

    fn swizzle(&mut self, table: Value, indices: Value) -> Parts {
        let words = self.lanes(table, Lanes::I32);
        self.map([indices], Lanes::I8, None, |to, [index]| {
            let [odd, upper, outside] = [4, 8, 0xf0].map(|bits| to.binary_with(Op::And, index, bits));
            let [low, high] = [0, 2].map(|first| to.select(odd, words[first + 1], words[first]));
            let (word, count) = (to.select(upper, high, low), to.binary_with(Op::Shl, index, 3));
            let (byte, zero) = (to.binary(Op::ShrU, word, count), to.constant(Type::I32, 0));
            to.select(outside, zero, byte)
        })
    }

    fn widen(&mut self, vector: Value, lanes: Lanes, sign: Sign, high: bool) -> Parts {
        let (narrow, count) =
            (self.extended_lanes(vector, integers(lanes.bits() / 2), Some(sign)), lanes.count() as usize);
        let op = if sign == Signed { Op::ExtendS } else { Op::ExtendU };
        let widen = |&part: &Value| if lanes == Lanes::I64 { self.inst(op, Type::I64, &[part]) } else { part };
        narrow[usize::from(high) * count..][..count].iter().map(widen).collect()
    }

    fn wide_products(&mut self, factors: [Value; 2], lanes: Lanes, sign: Sign, high: bool) -> Parts {
        let [a, b] = factors.map(|factor| self.widen(factor, lanes, sign, high));
        a.into_iter().zip(b).map(|(x, y)| self.binary(Op::Mul, x, y)).collect()
    }

    fn add_pairs(&mut self, terms: &[Value]) -> Parts {
        terms.chunks(2).map(|pair| self.binary(Op::Add, pair[0], pair[1])).collect()
    }

    fn dot(&mut self, factors: [Value; 2], narrow: Lanes) -> Parts {
        let products = self.map(factors, narrow, Some(Signed), |to, [x, y]| to.binary(Op::Mul, x, y));
        self.add_pairs(&products)
    }

    /// Converts as many lanes as both sides have, and makes the rest zero.
    fn convert(&mut self, op: Op, vector: Value, from: Lanes, to: Lanes) -> (Lanes, Parts) {
        let sources = self.lanes(vector, from);
        let convert = |lane| match sources.get(lane) {
            Some(&source) => self.inst(op, to.scalar(), &[source]),
            None => self.constant(to.scalar(), 0),
        };
        (to, (0..to.count() as usize).map(convert).collect())
    }
}
