//! Numeric operators. The IR's are total, so each trap is a test ahead of the operation.

use planish_ir::{Op, Trap, Type, Value};
use wasmparser::Operator;

use super::Translator;
use crate::Error;
use crate::emit::Emitter;

impl Translator<'_> {
    fn constant(&mut self, ty: Type, bits: u64) {
        self.apply(|emit, []| emit.constant(ty, bits));
    }

    fn convert(&mut self, op: Op, ty: Type) {
        self.apply(|emit, [operand]| emit.inst(op, ty, &[operand]));
    }

    fn unary(&mut self, op: Op) {
        self.apply(|emit, [operand]| {
            let ty = emit.function.ty(operand);
            emit.inst(op, ty, &[operand])
        });
    }

    fn binary(&mut self, op: Op) {
        self.apply(|emit, [left, right]| emit.binary(op, left, right));
    }

    fn swapped(&mut self, op: Op) {
        self.apply(|emit, [left, right]| emit.binary(op, right, left));
    }

    fn divide(&mut self, op: Op) {
        self.apply(|emit, [dividend, divisor]| divide(emit, op, dividend, divisor));
    }

    fn truncate(&mut self, op: Op, ty: Type) {
        self.apply(|emit, [float]| truncate(emit, op, ty, float));
    }

    fn add_or_subtract_wide(&mut self, op: Op) {
        let [left_low, left_high, right_low, right_high] = self.pop_array();
        let emit = &mut self.emit;
        let low = emit.binary(op, left_low, right_low);
        let (less, greater) = if op == Op::Add { (low, left_low) } else { (left_low, right_low) };
        let carries = emit.binary(Op::LtU, less, greater);
        let (carry, high) = (emit.inst(Op::ExtendU, Type::I64, &[carries]), emit.binary(op, left_high, right_high));
        self.stack.extend([low, emit.binary(op, high, carry)]);
    }

    fn multiply_wide(&mut self, high: Op) {
        let [left, right] = self.pop_array();
        self.stack.extend([Op::Mul, high].map(|op| self.emit.binary(op, left, right)));
    }

    pub(super) fn numeric(&mut self, operator: &Operator, offset: u64) -> Result<(), Error> {
        use Operator as O;
        use Type::{F32, F64, I32, I64};
        match *operator {
            O::I32Const { value } => self.constant(I32, value as u64),
            O::I64Const { value } => self.constant(I64, value as u64),
            O::F32Const { value } => self.constant(F32, value.bits().into()),
            O::F64Const { value } => self.constant(F64, value.bits()),

            O::I32Eqz | O::I64Eqz => self.apply(|emit, [operand]| emit.binary_with(Op::Eq, operand, 0)),
            O::I32Eq | O::I64Eq => self.binary(Op::Eq),
            O::I32Ne | O::I64Ne => self.binary(Op::Ne),
            O::I32LtS | O::I64LtS => self.binary(Op::LtS),
            O::I32LtU | O::I64LtU => self.binary(Op::LtU),
            O::I32LeS | O::I64LeS => self.binary(Op::LeS),
            O::I32LeU | O::I64LeU => self.binary(Op::LeU),
            O::I32GtS | O::I64GtS => self.swapped(Op::LtS),
            O::I32GtU | O::I64GtU => self.swapped(Op::LtU),
            O::I32GeS | O::I64GeS => self.swapped(Op::LeS),
            O::I32GeU | O::I64GeU => self.swapped(Op::LeU),
            O::F32Eq | O::F64Eq => self.binary(Op::FEq),
            O::F32Ne | O::F64Ne => self.binary(Op::FNe),
            O::F32Lt | O::F64Lt => self.binary(Op::FLt),
            O::F32Le | O::F64Le => self.binary(Op::FLe),
            O::F32Gt | O::F64Gt => self.swapped(Op::FLt),
            O::F32Ge | O::F64Ge => self.swapped(Op::FLe),

            O::I32Clz | O::I64Clz => self.unary(Op::Clz),
            O::I32Ctz | O::I64Ctz => self.unary(Op::Ctz),
            O::I32Popcnt | O::I64Popcnt => self.unary(Op::Popcnt),
            O::I32Add | O::I64Add => self.binary(Op::Add),
            O::I32Sub | O::I64Sub => self.binary(Op::Sub),
            O::I32Mul | O::I64Mul => self.binary(Op::Mul),
            O::I32DivS | O::I64DivS => self.divide(Op::DivS),
            O::I32DivU | O::I64DivU => self.divide(Op::DivU),
            O::I32RemS | O::I64RemS => self.divide(Op::RemS),
            O::I32RemU | O::I64RemU => self.divide(Op::RemU),
            O::I32And | O::I64And => self.binary(Op::And),
            O::I32Or | O::I64Or => self.binary(Op::Or),
            O::I32Xor | O::I64Xor => self.binary(Op::Xor),
            O::I32Shl | O::I64Shl => self.binary(Op::Shl),
            O::I32ShrS | O::I64ShrS => self.binary(Op::ShrS),
            O::I32ShrU | O::I64ShrU => self.binary(Op::ShrU),
            O::I32Rotr | O::I64Rotr => self.binary(Op::Rotr),
            O::I32Rotl | O::I64Rotl => self.apply(|emit, [value, count]| rotate_left(emit, value, count)),

            O::F32Abs | O::F64Abs => self.unary(Op::FAbs),
            O::F32Neg | O::F64Neg => self.unary(Op::FNeg),
            O::F32Ceil | O::F64Ceil => self.unary(Op::FCeil),
            O::F32Floor | O::F64Floor => self.unary(Op::FFloor),
            O::F32Trunc | O::F64Trunc => self.unary(Op::FTrunc),
            O::F32Nearest | O::F64Nearest => self.unary(Op::FNearest),
            O::F32Sqrt | O::F64Sqrt => self.unary(Op::FSqrt),
            O::F32Add | O::F64Add => self.binary(Op::FAdd),
            O::F32Sub | O::F64Sub => self.binary(Op::FSub),
            O::F32Mul | O::F64Mul => self.binary(Op::FMul),
            O::F32Div | O::F64Div => self.binary(Op::FDiv),
            O::F32Min | O::F64Min => self.binary(Op::FMin),
            O::F32Max | O::F64Max => self.binary(Op::FMax),
            O::F32Copysign | O::F64Copysign => self.binary(Op::FCopysign),

            O::I32WrapI64 => self.convert(Op::Low, I32),
            O::I64ExtendI32S => self.convert(Op::ExtendS, I64),
            O::I64ExtendI32U => self.convert(Op::ExtendU, I64),
            O::I32Extend8S | O::I64Extend8S => self.unary(Op::Extend8),
            O::I32Extend16S | O::I64Extend16S => self.unary(Op::Extend16),
            O::I64Extend32S => {
                self.convert(Op::Low, I32);
                self.convert(Op::ExtendS, I64);
            }
            O::I32TruncF32S | O::I32TruncF64S => self.truncate(Op::ToIntS, I32),
            O::I32TruncF32U | O::I32TruncF64U => self.truncate(Op::ToIntU, I32),
            O::I64TruncF32S | O::I64TruncF64S => self.truncate(Op::ToIntS, I64),
            O::I64TruncF32U | O::I64TruncF64U => self.truncate(Op::ToIntU, I64),
            O::I32TruncSatF32S | O::I32TruncSatF64S => self.convert(Op::ToIntS, I32),
            O::I32TruncSatF32U | O::I32TruncSatF64U => self.convert(Op::ToIntU, I32),
            O::I64TruncSatF32S | O::I64TruncSatF64S => self.convert(Op::ToIntS, I64),
            O::I64TruncSatF32U | O::I64TruncSatF64U => self.convert(Op::ToIntU, I64),
            O::F32ConvertI32S | O::F32ConvertI64S => self.convert(Op::ToFloatS, F32),
            O::F32ConvertI32U | O::F32ConvertI64U => self.convert(Op::ToFloatU, F32),
            O::F64ConvertI32S | O::F64ConvertI64S => self.convert(Op::ToFloatS, F64),
            O::F64ConvertI32U | O::F64ConvertI64U => self.convert(Op::ToFloatU, F64),
            O::F32DemoteF64 => self.convert(Op::Demote, F32),
            O::F64PromoteF32 => self.convert(Op::Promote, F64),
            O::I32ReinterpretF32 => self.convert(Op::Bitcast, I32),
            O::I64ReinterpretF64 => self.convert(Op::Bitcast, I64),
            O::F32ReinterpretI32 => self.convert(Op::Bitcast, F32),
            O::F64ReinterpretI64 => self.convert(Op::Bitcast, F64),

            O::I64Add128 => self.add_or_subtract_wide(Op::Add),
            O::I64Sub128 => self.add_or_subtract_wide(Op::Sub),
            O::I64MulWideS => self.multiply_wide(Op::MulHighS),
            O::I64MulWideU => self.multiply_wide(Op::MulHighU),

            _ => self.vector(operator, offset)?,
        }
        Ok(())
    }
}

fn rotate_left(emit: &mut Emitter, value: Value, count: Value) -> Value {
    let ty = emit.function.ty(count);
    let zero = emit.constant(ty, 0);
    let negated = emit.binary(Op::Sub, zero, count);
    emit.binary(Op::Rotr, value, negated)
}

fn divide(emit: &mut Emitter, op: Op, dividend: Value, divisor: Value) -> Value {
    let by_zero = emit.binary_with(Op::Eq, divisor, 0);
    emit.trap_if(by_zero, Trap::DivideByZero);
    if op == Op::DivS {
        let least = emit.function.ty(dividend).sign_bit();
        let of_least = emit.binary_with(Op::Eq, dividend, least);
        let by_minus_one = emit.binary_with(Op::Eq, divisor, u64::MAX);
        let overflows = emit.binary(Op::And, of_least, by_minus_one);
        emit.trap_if(overflows, Trap::IntegerOverflow);
    }
    emit.binary(op, dividend, divisor)
}

fn truncate(emit: &mut Emitter, op: Op, ty: Type, float: Value) -> Value {
    let is_nan = emit.binary(Op::FNe, float, float);
    emit.trap_if(is_nan, Trap::InvalidConversion);

    let float_type = emit.function.ty(float);
    let half_range = ty.sign_bit() as f64;
    // Every bound is exact in its float type. Only an f64 has values between -2^31 - 1 and -2^31.
    let (is_below, low, high) = match (op, float_type, ty) {
        (Op::ToIntU, _, _) => (Op::FLe, -1.0, 2.0 * half_range),
        (_, Type::F64, Type::I32) => (Op::FLe, -half_range - 1.0, half_range),
        _ => (Op::FLt, -half_range, half_range),
    };
    let [low, high] = [low, high].map(|bound: f64| {
        emit.constant(
            float_type,
            if float_type == Type::F32 { (bound as f32).to_bits().into() } else { bound.to_bits() },
        )
    });
    for (comparison, left, right) in [(is_below, float, low), (Op::FLe, high, float)] {
        let outside = emit.binary(comparison, left, right);
        emit.trap_if(outside, Trap::IntegerOverflow);
    }
    emit.inst(op, ty, &[float])
}
