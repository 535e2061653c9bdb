//! Fixed-width and relaxed SIMD. An extending, splatting or single-lane access becomes a plain access and a vector
//! operation, which the back ends fuse again.

use planish_ir::Lanes::{self, F32, F64, I8, I16, I32, I64};
use planish_ir::{Form, Type, Value, VectorOp};
use wasmparser::{MemArg, Operator};

use super::Translator;
use crate::Error;

/// Defines a function that gives the operation of each operator in its rows.
macro_rules! operators {
    ($(#[$doc:meta])* $name:ident { $($op:ident: $($operator:ident $lanes:ident),*;)* }) => {
        $(#[$doc])*
        fn $name(operator: &Operator) -> Option<(VectorOp, Lanes)> {
            match operator {
                $($(Operator::$operator => Some((VectorOp::$op, $lanes)),)*)*
                _ => None,
            }
        }
    };
}

operators! {
    /// The operators whose operands are in the same order as the IR operation's.
    direct {
        Splat: I8x16Splat I8, I16x8Splat I16, I32x4Splat I32, I64x2Splat I64, F32x4Splat F32, F64x2Splat F64;
        Swizzle: I8x16Swizzle I8;
        Not: V128Not I8;
        And: V128And I8;
        AndNot: V128AndNot I8;
        Or: V128Or I8;
        Xor: V128Xor I8;
        AnyTrue: V128AnyTrue I8;
        AllTrue: I8x16AllTrue I8, I16x8AllTrue I16, I32x4AllTrue I32, I64x2AllTrue I64;
        Bitmask: I8x16Bitmask I8, I16x8Bitmask I16, I32x4Bitmask I32, I64x2Bitmask I64;
        Shl: I8x16Shl I8, I16x8Shl I16, I32x4Shl I32, I64x2Shl I64;
        ShrS: I8x16ShrS I8, I16x8ShrS I16, I32x4ShrS I32, I64x2ShrS I64;
        ShrU: I8x16ShrU I8, I16x8ShrU I16, I32x4ShrU I32, I64x2ShrU I64;
        Add: I8x16Add I8, I16x8Add I16, I32x4Add I32, I64x2Add I64;
        Sub: I8x16Sub I8, I16x8Sub I16, I32x4Sub I32, I64x2Sub I64;
        Mul: I16x8Mul I16, I32x4Mul I32, I64x2Mul I64;
        Neg: I8x16Neg I8, I16x8Neg I16, I32x4Neg I32, I64x2Neg I64;
        Abs: I8x16Abs I8, I16x8Abs I16, I32x4Abs I32, I64x2Abs I64;
        Popcnt: I8x16Popcnt I8;
        AddSatS: I8x16AddSatS I8, I16x8AddSatS I16;
        AddSatU: I8x16AddSatU I8, I16x8AddSatU I16;
        SubSatS: I8x16SubSatS I8, I16x8SubSatS I16;
        SubSatU: I8x16SubSatU I8, I16x8SubSatU I16;
        MinS: I8x16MinS I8, I16x8MinS I16, I32x4MinS I32;
        MinU: I8x16MinU I8, I16x8MinU I16, I32x4MinU I32;
        MaxS: I8x16MaxS I8, I16x8MaxS I16, I32x4MaxS I32;
        MaxU: I8x16MaxU I8, I16x8MaxU I16, I32x4MaxU I32;
        Average: I8x16AvgrU I8, I16x8AvgrU I16;
        MulQ15: I16x8Q15MulrSatS I16;
        Eq: I8x16Eq I8, I16x8Eq I16, I32x4Eq I32, I64x2Eq I64;
        Ne: I8x16Ne I8, I16x8Ne I16, I32x4Ne I32, I64x2Ne I64;
        LtS: I8x16LtS I8, I16x8LtS I16, I32x4LtS I32, I64x2LtS I64;
        LeS: I8x16LeS I8, I16x8LeS I16, I32x4LeS I32, I64x2LeS I64;
        LtU: I8x16LtU I8, I16x8LtU I16, I32x4LtU I32;
        LeU: I8x16LeU I8, I16x8LeU I16, I32x4LeU I32;
        ExtendLowS: I16x8ExtendLowI8x16S I16, I32x4ExtendLowI16x8S I32, I64x2ExtendLowI32x4S I64;
        ExtendLowU: I16x8ExtendLowI8x16U I16, I32x4ExtendLowI16x8U I32, I64x2ExtendLowI32x4U I64;
        ExtendHighS: I16x8ExtendHighI8x16S I16, I32x4ExtendHighI16x8S I32, I64x2ExtendHighI32x4S I64;
        ExtendHighU: I16x8ExtendHighI8x16U I16, I32x4ExtendHighI16x8U I32, I64x2ExtendHighI32x4U I64;
        WideMulLowS: I16x8ExtMulLowI8x16S I16, I32x4ExtMulLowI16x8S I32, I64x2ExtMulLowI32x4S I64;
        WideMulLowU: I16x8ExtMulLowI8x16U I16, I32x4ExtMulLowI16x8U I32, I64x2ExtMulLowI32x4U I64;
        WideMulHighS: I16x8ExtMulHighI8x16S I16, I32x4ExtMulHighI16x8S I32, I64x2ExtMulHighI32x4S I64;
        WideMulHighU: I16x8ExtMulHighI8x16U I16, I32x4ExtMulHighI16x8U I32, I64x2ExtMulHighI32x4U I64;
        AddPairsS: I16x8ExtAddPairwiseI8x16S I16, I32x4ExtAddPairwiseI16x8S I32;
        AddPairsU: I16x8ExtAddPairwiseI8x16U I16, I32x4ExtAddPairwiseI16x8U I32;
        Dot: I32x4DotI16x8S I32;
        NarrowS: I8x16NarrowI16x8S I8, I16x8NarrowI32x4S I16;
        NarrowU: I8x16NarrowI16x8U I8, I16x8NarrowI32x4U I16;
        FAdd: F32x4Add F32, F64x2Add F64;
        FSub: F32x4Sub F32, F64x2Sub F64;
        FMul: F32x4Mul F32, F64x2Mul F64;
        FDiv: F32x4Div F32, F64x2Div F64;
        FMin: F32x4Min F32, F64x2Min F64;
        FMax: F32x4Max F32, F64x2Max F64;
        PseudoMin: F32x4PMin F32, F64x2PMin F64;
        PseudoMax: F32x4PMax F32, F64x2PMax F64;
        FAbs: F32x4Abs F32, F64x2Abs F64;
        FNeg: F32x4Neg F32, F64x2Neg F64;
        FSqrt: F32x4Sqrt F32, F64x2Sqrt F64;
        FCeil: F32x4Ceil F32, F64x2Ceil F64;
        FFloor: F32x4Floor F32, F64x2Floor F64;
        FTrunc: F32x4Trunc F32, F64x2Trunc F64;
        FNearest: F32x4Nearest F32, F64x2Nearest F64;
        FEq: F32x4Eq F32, F64x2Eq F64;
        FNe: F32x4Ne F32, F64x2Ne F64;
        FLt: F32x4Lt F32, F64x2Lt F64;
        FLe: F32x4Le F32, F64x2Le F64;
        ToIntS: I32x4TruncSatF32x4S F32, I32x4TruncSatF64x2SZero F64;
        ToIntU: I32x4TruncSatF32x4U F32, I32x4TruncSatF64x2UZero F64;
        ToFloatS: F32x4ConvertI32x4S F32, F64x2ConvertLowI32x4S F64;
        ToFloatU: F32x4ConvertI32x4U F32, F64x2ConvertLowI32x4U F64;
        Promote: F64x2PromoteLowF32x4 F64;
        Demote: F32x4DemoteF64x2Zero F32;
        RelaxedSwizzle: I8x16RelaxedSwizzle I8;
        RelaxedMin: F32x4RelaxedMin F32, F64x2RelaxedMin F64;
        RelaxedMax: F32x4RelaxedMax F32, F64x2RelaxedMax F64;
        RelaxedMulAdd: F32x4RelaxedMadd F32, F64x2RelaxedMadd F64;
        RelaxedMulSub: F32x4RelaxedNmadd F32, F64x2RelaxedNmadd F64;
        RelaxedToIntS: I32x4RelaxedTruncF32x4S F32, I32x4RelaxedTruncF64x2SZero F64;
        ToIntU: I32x4RelaxedTruncF32x4U F32, I32x4RelaxedTruncF64x2UZero F64;
        RelaxedMulQ15: I16x8RelaxedQ15mulrS I16;
        RelaxedDot: I16x8RelaxedDotI8x16I7x16S I16;
    }
}

operators! {
    /// The operators whose last operand is the IR operation's first.
    rotated {
        LtS: I8x16GtS I8, I16x8GtS I16, I32x4GtS I32, I64x2GtS I64;
        LeS: I8x16GeS I8, I16x8GeS I16, I32x4GeS I32, I64x2GeS I64;
        LtU: I8x16GtU I8, I16x8GtU I16, I32x4GtU I32;
        LeU: I8x16GeU I8, I16x8GeU I16, I32x4GeU I32;
        FLt: F32x4Gt F32, F64x2Gt F64;
        FLe: F32x4Ge F32, F64x2Ge F64;
        Blend: V128Bitselect I8;
        RelaxedBlend: I8x16RelaxedLaneselect I8, I16x8RelaxedLaneselect I16;
        RelaxedBlend: I32x4RelaxedLaneselect I32, I64x2RelaxedLaneselect I64;
    }
}

fn lane_bytes(lanes: Lanes) -> u8 {
    (lanes.bits() / 8) as u8
}

impl Translator<'_> {
    /// Applies an operation to the top of the stack, with so many of its last operands moved to the front.
    fn operate(&mut self, op: VectorOp, lanes: Lanes, rotation: usize) {
        let mut operands = self.pop_many(match op.form() {
            Form::Vectors(count) => count,
            Form::Test | Form::Splat => 1,
            Form::Shift | Form::Extract => 2,
            Form::Insert => 3,
        });
        operands.rotate_right(rotation);
        self.stack.push(self.emit.vector(op, lanes, &operands));
    }

    fn extract(&mut self, op: VectorOp, lanes: Lanes, lane: u8) {
        self.stack.push(self.emit.i32(lane.into()));
        self.operate(op, lanes, 0);
    }

    fn insert(&mut self, lanes: Lanes, lane: u8) {
        self.apply(|emit, [vector, scalar]| emit.insert_lane(lanes, vector, lane.into(), scalar));
    }

    fn load_extended(&mut self, memarg: MemArg, op: VectorOp, lanes: Lanes) {
        self.load(memarg, Type::V128, 8, false);
        self.operate(op, lanes, 0);
    }

    fn load_splat(&mut self, memarg: MemArg, lanes: Lanes) {
        self.load(memarg, lanes.scalar(), lane_bytes(lanes), false);
        self.operate(VectorOp::Splat, lanes, 0);
    }

    fn load_lane(&mut self, memarg: MemArg, lanes: Lanes, lane: u8) {
        let vector = self.pop();
        self.load(memarg, lanes.scalar(), lane_bytes(lanes), false);
        self.apply(|emit, [scalar]| emit.insert_lane(lanes, vector, lane.into(), scalar));
    }

    fn store_lane(&mut self, memarg: MemArg, lanes: Lanes, lane: u8) {
        self.extract(VectorOp::Extract, lanes, lane);
        self.store(memarg, lane_bytes(lanes));
    }

    fn vector_constant(&mut self, bytes: [u8; 16]) {
        self.stack.push(self.emit.function.vector_constant(u128::from_le_bytes(bytes)));
    }

    pub(super) fn vector(&mut self, operator: &Operator, offset: u64) -> Result<(), Error> {
        use Operator as O;
        use VectorOp::{ExtendLowS, ExtendLowU, Extract, ExtractS};
        match *operator {
            _ if let Some((op, lanes)) = direct(operator) => self.operate(op, lanes, 0),
            _ if let Some((op, lanes)) = rotated(operator) => self.operate(op, lanes, 1),
            O::V128Const { value } => self.vector_constant(*value.bytes()),
            O::I8x16Shuffle { lanes } => {
                self.vector_constant(lanes);
                self.operate(VectorOp::Shuffle, I8, 0);
            }
            O::I32x4RelaxedDotI8x16I7x16AddS => self.apply(|emit, [left, right, addend]: [Value; 3]| {
                let pairs = emit.vector(VectorOp::RelaxedDot, I16, &[left, right]);
                let sums = emit.vector(VectorOp::AddPairsS, I32, &[pairs]);
                emit.vector(VectorOp::Add, I32, &[sums, addend])
            }),

            O::I8x16ExtractLaneS { lane } => self.extract(ExtractS, I8, lane),
            O::I8x16ExtractLaneU { lane } => self.extract(Extract, I8, lane),
            O::I16x8ExtractLaneS { lane } => self.extract(ExtractS, I16, lane),
            O::I16x8ExtractLaneU { lane } => self.extract(Extract, I16, lane),
            O::I32x4ExtractLane { lane } => self.extract(Extract, I32, lane),
            O::I64x2ExtractLane { lane } => self.extract(Extract, I64, lane),
            O::F32x4ExtractLane { lane } => self.extract(Extract, F32, lane),
            O::F64x2ExtractLane { lane } => self.extract(Extract, F64, lane),
            O::I8x16ReplaceLane { lane } => self.insert(I8, lane),
            O::I16x8ReplaceLane { lane } => self.insert(I16, lane),
            O::I32x4ReplaceLane { lane } => self.insert(I32, lane),
            O::I64x2ReplaceLane { lane } => self.insert(I64, lane),
            O::F32x4ReplaceLane { lane } => self.insert(F32, lane),
            O::F64x2ReplaceLane { lane } => self.insert(F64, lane),

            O::V128Load { memarg } => self.load(memarg, Type::V128, 16, false),
            O::V128Load32Zero { memarg } => self.load(memarg, Type::V128, 4, false),
            O::V128Load64Zero { memarg } => self.load(memarg, Type::V128, 8, false),
            O::V128Load8x8S { memarg } => self.load_extended(memarg, ExtendLowS, I16),
            O::V128Load8x8U { memarg } => self.load_extended(memarg, ExtendLowU, I16),
            O::V128Load16x4S { memarg } => self.load_extended(memarg, ExtendLowS, I32),
            O::V128Load16x4U { memarg } => self.load_extended(memarg, ExtendLowU, I32),
            O::V128Load32x2S { memarg } => self.load_extended(memarg, ExtendLowS, I64),
            O::V128Load32x2U { memarg } => self.load_extended(memarg, ExtendLowU, I64),
            O::V128Load8Splat { memarg } => self.load_splat(memarg, I8),
            O::V128Load16Splat { memarg } => self.load_splat(memarg, I16),
            O::V128Load32Splat { memarg } => self.load_splat(memarg, I32),
            O::V128Load64Splat { memarg } => self.load_splat(memarg, I64),
            O::V128Load8Lane { memarg, lane } => self.load_lane(memarg, I8, lane),
            O::V128Load16Lane { memarg, lane } => self.load_lane(memarg, I16, lane),
            O::V128Load32Lane { memarg, lane } => self.load_lane(memarg, I32, lane),
            O::V128Load64Lane { memarg, lane } => self.load_lane(memarg, I64, lane),
            O::V128Store { memarg } => self.store(memarg, 16),
            O::V128Store8Lane { memarg, lane } => self.store_lane(memarg, I8, lane),
            O::V128Store16Lane { memarg, lane } => self.store_lane(memarg, I16, lane),
            O::V128Store32Lane { memarg, lane } => self.store_lane(memarg, I32, lane),
            O::V128Store64Lane { memarg, lane } => self.store_lane(memarg, I64, lane),

            _ => return Err(Error::unsupported(format!("the operator {operator:?}"), offset)),
        }
        Ok(())
    }
}
