//! Follows lanes through the operations that only move them.

use planish_ir::{Function, Lanes, Op, Type, Value, VectorOp};

use super::Simplifier;
use crate::facts::Facts;
use crate::rules::Rewriter;

/// How many operations a byte is followed through.
const MAX_DEPTH: usize = 4;

/// What holds of the integer that a vector operation gives.
pub fn facts_of_vector(op: VectorOp, lanes: Lanes, ty: Type) -> Facts {
    match op {
        VectorOp::Extract => Facts::unsigned(ty, 0, lanes.mask()),
        VectorOp::ExtractS => Facts::signed(ty, !(lanes.mask() >> 1) as i64, (lanes.mask() >> 1) as i64),
        VectorOp::AnyTrue | VectorOp::AllTrue => Facts::unsigned(ty, 0, 1),
        _ => Facts::unknown(ty),
    }
}

/// The source vector and byte index of a byte of `vector`, if the operation that defines `vector` only moves that byte.
fn byte_source(function: &Function, vector: Value, byte: u32) -> Option<(Value, u32)> {
    use VectorOp::{ExtendHighS, ExtendHighU, ExtendLowS, ExtendLowU, Insert, Shuffle};
    let (Op::Vector(op, lanes), args) = (function.op(vector), function.args(vector)) else { return None };
    let bytes = lanes.bits() / 8;
    match op {
        Shuffle => {
            let pick = Lanes::I8.lane(function.as_vector_constant(args[2])?, byte) as u32;
            Some((args[pick as usize / 16], pick % 16))
        }
        Insert => (function.as_constant(args[1])? != u64::from(byte / bytes)).then_some((args[0], byte)),
        ExtendLowS | ExtendLowU | ExtendHighS | ExtendHighU if byte % bytes < bytes / 2 => {
            let first = if matches!(op, ExtendHighS | ExtendHighU) { 8 } else { 0 };
            Some((args[0], first + byte / bytes * (bytes / 2) + byte % bytes))
        }
        _ => None,
    }
}

/// The source vector and lane of a lane of `vector`, if the operation that defines `vector` moves that lane intact.
fn lane_source(function: &Function, vector: Value, lanes: Lanes, lane: u32) -> Option<(Value, u32)> {
    let bytes = lanes.bits() / 8;
    let (source, first) = byte_source(function, vector, lane * bytes)?;
    let is_whole =
        (0..bytes).all(|byte| byte_source(function, vector, lane * bytes + byte) == Some((source, first + byte)));
    (is_whole && first % bytes == 0).then_some((source, first / bytes))
}

impl Simplifier<'_> {
    /// A simpler value for a vector operation.
    pub(super) fn vector(&mut self, op: VectorOp, lanes: Lanes, args: &[Value]) -> Option<Value> {
        match op {
            VectorOp::Splat => {
                let bits = self.function.as_constant(args[0])?;
                Some(self.function.vector_constant(lanes.splat(bits)))
            }
            VectorOp::Insert => {
                let (old, new) = (self.function.as_vector_constant(args[0])?, self.function.as_constant(args[2])?);
                let lane = u128::from(lanes.mask()) << (self.function.as_constant(args[1])? as u32 * lanes.bits());
                Some(self.function.vector_constant(old & !lane | lanes.splat(new) & lane))
            }
            VectorOp::Extract => self.extract(lanes, args[0], self.function.as_constant(args[1])? as u32),
            VectorOp::Shuffle => self.shuffle(args),
            VectorOp::Swizzle | VectorOp::RelaxedSwizzle => {
                let is_inside = self.function.as_vector_constant(args[1])? & Lanes::I8.splat(0xf0) == 0;
                is_inside.then(|| self.build_vector(VectorOp::Shuffle, Lanes::I8, &[args[0], args[0], args[1]]))
            }
            _ => None,
        }
    }

    fn build_vector(&mut self, op: VectorOp, lanes: Lanes, args: &[Value]) -> Value {
        self.build(Op::Vector(op, lanes), op.result(lanes), args)
    }

    fn extract(&mut self, lanes: Lanes, vector: Value, lane: u32) -> Option<Value> {
        if let Some(bits) = self.function.as_vector_constant(vector) {
            return Some(self.function.constant(lanes.scalar(), lanes.lane(bits, lane)));
        }
        let earlier = |&(vector, lane): &(Value, u32)| lane_source(self.function, vector, lanes, lane);
        let (source, lane) = std::iter::successors(Some((vector, lane)), earlier).take(MAX_DEPTH + 1).last()?;
        let scalar = match (self.function.op(source), self.function.args(source)) {
            (Op::Vector(VectorOp::Splat, own), &[scalar]) if own == lanes => scalar,
            (Op::Vector(VectorOp::Insert, own), &[_, at, scalar])
                if own == lanes && self.function.as_constant(at) == Some(lane.into()) =>
            {
                scalar
            }
            _ if source == vector => return None,
            _ => {
                let lane = self.function.constant(Type::I32, lane.into());
                return Some(self.build_vector(VectorOp::Extract, lanes, &[source, lane]));
            }
        };
        let mask = self.function.constant(Type::I32, lanes.mask());
        Some(if lanes.bits() < 32 { self.build(Op::And, Type::I32, &[scalar, mask]) } else { scalar })
    }

    /// Drops an identity shuffle, and picks bytes directly from the operand of an extension.
    fn shuffle(&mut self, args: &[Value]) -> Option<Value> {
        let picks = self.function.as_vector_constant(args[2])?.to_le_bytes();
        let mut bytes = picks.map(|pick| (args[usize::from(pick / 16)], u32::from(pick % 16)));
        if (0..).zip(bytes).all(|(byte, picked)| picked == (bytes[0].0, byte)) {
            return Some(bytes[0].0);
        }
        let mut sources = [args[0], args[1]];
        let is_extension = |&source: &Value| self.function.args(source).len() == 1;
        for source in sources.iter_mut().filter(|source| is_extension(source)) {
            let extension = *source;
            let earlier = bytes
                .map(|byte| if byte.0 == extension { byte_source(self.function, byte.0, byte.1) } else { Some(byte) });
            if earlier.iter().all(Option::is_some) && earlier != bytes.map(Some) {
                (bytes, *source) = (earlier.map(Option::unwrap), self.function.args(extension)[0]);
            }
        }
        if sources == args[..2] {
            return None;
        }
        let picks = bytes.map(|(source, byte)| byte as u8 + if source == sources[0] { 0 } else { 16 });
        let picks = self.function.vector_constant(u128::from_le_bytes(picks));
        Some(self.build_vector(VectorOp::Shuffle, Lanes::I8, &[sources[0], sources[1], picks]))
    }
}
