//! Folds a reload into the instruction that is its only use, as a memory operand.

use planish_mach::{At, Reg, RegSet};

use crate::inst::{Alu, Base, Inst, Mem, Operand, Shape, Simd, VectorInst};

/// `live` is what is live after the block.
pub fn fold_reloads(insts: &mut Vec<At<Inst>>, mut live: RegSet) {
    let mut reversed = Vec::with_capacity(insts.len());
    while let Some(mut inst) = insts.pop() {
        let mut touched = inst.touched();
        // Of the reloads right before the instruction, any one will do: they change no memory.
        let reloads = insts.iter().enumerate().rev().map_while(|(at, before)| Some((at, as_reload(before)?))).take(3);
        let mut later = RegSet::EMPTY;
        let mut folded = None;
        for (at, (size, reg, slot)) in reloads {
            let is_spent =
                touched.reads.contains(reg) && !(live - touched.writes).contains(reg) && !later.contains(reg);
            if let Some(other) = is_spent.then(|| with_memory(&inst, reg, slot, size)).flatten() {
                folded = Some((at, other));
                break;
            }
            later.insert(reg);
        }
        if let Some((at, other)) = folded {
            insts.remove(at);
            (touched, inst.inst) = (other.touched(), other);
        }
        live = touched.live_before(live);
        reversed.push(inst);
    }
    insts.extend(reversed.into_iter().rev());
}

fn as_reload(inst: &Inst) -> Option<(u8, Reg, Mem)> {
    let (size, dst, mem) = match *inst {
        Inst::Move { size, dst, src: Operand::Mem(mem) } => (size as u8, dst, mem),
        Inst::FloatMove { precision, dst, src: Operand::Mem(mem) } => (precision.size() as u8, dst, mem),
        Inst::Vector(VectorInst::Unary { op: Simd::Movups, dst, src: Operand::Mem(mem), .. }) => (16, dst, mem),
        _ => return None,
    };
    (matches!(mem.base, Base::Stack(_) | Base::Rip(_)) && mem.index.is_none()).then_some((size, dst, mem))
}

/// The instruction with `slot`, which holds `held` bytes, in place of its one use of `reg`.
fn with_memory(inst: &Inst, reg: Reg, slot: Mem, held: u8) -> Option<Inst> {
    let mut inst = inst.clone();
    let (bytes, operand) = match &mut inst {
        Inst::Vector(inst) => vector_operand(inst, reg)?,
        inst => scalar_operand(inst, reg)?,
    };
    let was_the_register = std::mem::replace(operand, slot.into()) == reg.into();
    (was_the_register && bytes <= held && !inst.touched().reads.contains(reg)).then_some(inst)
}

/// The operand that may be memory, and how many bytes of it are read. Commutes the operands to put `reg` there.
fn scalar_operand(inst: &mut Inst, reg: Reg) -> Option<(u8, &mut Operand)> {
    match inst {
        Inst::Alu { op: Alu::Sub, .. } => {}
        Inst::Alu { a, b: Operand::Reg(b), .. } | Inst::Mul { a, b: Operand::Reg(b), .. } if *a == reg => {
            std::mem::swap(a, b);
        }
        _ => {}
    }
    let (size, operand) = match inst {
        Inst::Alu { size, b: operand, .. }
        | Inst::Mul { size, b: operand, .. }
        | Inst::Extend { from: size, src: operand, .. }
        | Inst::MulImm { size, src: operand, .. }
        | Inst::Bits { size, src: operand, .. }
        | Inst::AndNot { size, src: operand, .. }
        | Inst::ShiftBy { size, src: operand, .. }
        | Inst::RotateRight { size, src: operand, .. }
        | Inst::Select { size, then: operand, .. } => (*size, operand),
        Inst::Compare { size, a, b } if !a.is_memory() && !b.is_memory() => {
            (*size, if *a == reg.into() { a } else { b })
        }
        Inst::Test { size, a, b } if !b.is_memory() && a != b => (*size, a),
        Inst::FloatAlu { precision, b, .. } | Inst::FloatCompare { precision, b, .. } => (precision.size(), b),
        _ => return None,
    };
    Some((size as u8, operand))
}

/// Like [`scalar_operand`].
fn vector_operand(inst: &mut VectorInst, reg: Reg) -> Option<(u8, &mut Operand)> {
    match inst {
        VectorInst::Binary { op, a, b: Operand::Reg(b), .. } if op.shape() == Shape::Commutative && *a == reg => {
            std::mem::swap(a, b);
        }
        VectorInst::MulAdd { a, b: Operand::Reg(b), .. } if *a == reg => std::mem::swap(a, b),
        _ => {}
    }
    match inst {
        // With a memory operand, `vinsertps` ignores the source lane.
        VectorInst::Binary { op: Simd::Insertps, imm: 0x40.., .. } => None,
        VectorInst::Binary { op, b, .. } => Some((op.bytes(), b)),
        VectorInst::Unary { op, src, .. } => {
            matches!(op.shape(), Shape::Unary | Shape::UnaryImm).then_some((op.bytes(), src))
        }
        VectorInst::Blend { then: b, .. } | VectorInst::MulAdd { b, .. } | VectorInst::Test { b, .. } => Some((16, b)),
        VectorInst::Out { .. } | VectorInst::Ones(_) | VectorInst::Recast { .. } => None,
    }
}
