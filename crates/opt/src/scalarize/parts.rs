//! A vector as one scalar per lane, and conversions between lane shapes.

use std::ops::{Deref, DerefMut};

use planish_ir::{Builder, Lanes, Op, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::legalize::{bits_of, cast, words};

/// One scalar per lane. The upper bits of the i32 that holds a narrow lane are unspecified.
pub type Parts = SmallVec<[Value; 4]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

pub struct Splitter<'a> {
    pub builder: Builder<'a>,
    pub vectors: FxHashMap<Value, (Lanes, Parts)>,
}

impl<'a> Deref for Splitter<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl DerefMut for Splitter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

/// Sign-extends or zero-extends a narrow lane to its whole i32.
pub fn extend(builder: &mut Builder, part: Value, lanes: Lanes, sign: Sign) -> Value {
    match (lanes, sign) {
        (Lanes::I8, Sign::Signed) => builder.inst(Op::Extend8, Type::I32, &[part]),
        (Lanes::I16, Sign::Signed) => builder.inst(Op::Extend16, Type::I32, &[part]),
        (Lanes::I8 | Lanes::I16, Sign::Unsigned) => builder.binary_with(Op::And, part, lanes.mask()),
        (Lanes::I32 | Lanes::I64 | Lanes::F32 | Lanes::F64, _) => part,
    }
}

impl Splitter<'_> {
    /// The lane shape in which a vector was produced. `None` for a constant, which is free in any shape.
    pub fn natural_lanes(&self, vector: Value) -> Option<Lanes> {
        self.vectors.get(&vector).map(|&(lanes, _)| lanes)
    }

    pub fn lanes(&mut self, vector: Value, lanes: Lanes) -> Parts {
        if let Some(bits) = self.function.as_vector_constant(vector) {
            return (0..lanes.count()).map(|lane| self.constant(lanes.scalar(), lanes.lane(bits, lane))).collect();
        }
        let (own, parts) = self.vectors[&vector].clone();
        self.repack(own, parts, lanes)
    }

    /// [`Splitter::lanes`], each extended if there is a sign.
    pub fn extended_lanes(&mut self, vector: Value, lanes: Lanes, sign: Option<Sign>) -> Parts {
        let parts = self.lanes(vector, lanes).into_iter();
        parts.map(|part| sign.map_or(part, |sign| extend(self, part, lanes, sign))).collect()
    }

    /// Computes each lane from the same lane of each operand.
    pub fn map<const N: usize>(
        &mut self,
        vectors: [Value; N],
        lanes: Lanes,
        sign: Option<Sign>,
        mut compute: impl FnMut(&mut Builder, [Value; N]) -> Value,
    ) -> Parts {
        let operands = vectors.map(|vector| self.lanes(vector, lanes));
        let lane = |lane| {
            let extended = |parts: &Parts| sign.map_or(parts[lane], |sign| extend(self, parts[lane], lanes, sign));
            let scalars = operands.each_ref().map(extended);
            compute(self, scalars)
        };
        (0..lanes.count() as usize).map(lane).collect()
    }

    pub fn repack(&mut self, from: Lanes, parts: Parts, to: Lanes) -> Parts {
        if from.bits() == to.bits() {
            return parts.into_iter().map(|part| cast(self, part, to.scalar())).collect();
        }
        let words = self.words(from, parts);
        let mut parts = Parts::new();
        match to.bits() {
            64 => {
                for pair in words.chunks(2) {
                    let bits = self.inst(Op::Pair, Type::I64, pair);
                    parts.push(cast(self, bits, to.scalar()));
                }
            }
            bits => {
                for word in words {
                    parts.push(cast(self, word, to.scalar()));
                    parts.extend(
                        (bits..32).step_by(bits as usize).map(|at| self.binary_with(Op::ShrU, word, at.into())),
                    );
                }
            }
        }
        parts
    }

    fn words(&mut self, from: Lanes, parts: Parts) -> Parts {
        let parts: Parts = parts.into_iter().map(|part| bits_of(self, part)).collect();
        if from.bits() == 64 {
            return parts.into_iter().flat_map(|part| words(self, part)).collect();
        }
        let pack = |group: &[Value]| {
            let mut word = extend(self, group[0], from, Sign::Unsigned);
            for (at, &part) in (0..).step_by(from.bits() as usize).zip(group).skip(1) {
                let bits = extend(self, part, from, Sign::Unsigned);
                let placed = self.binary_with(Op::Shl, bits, at);
                word = self.binary(Op::Or, word, placed);
            }
            word
        };
        parts.chunks(32 / from.bits() as usize).map(pack).collect()
    }
}
