//! Brings instructions whose result has a register of its own into the machine's two-operand form.
//!
//! The selector never reads the flags of arithmetic, so an addition may become a `lea` here.

use planish_mach::{At, Reg};

use crate::inst::{Alu, Base, Inst, Mem, Operand, Precision, Shape, Shift, Size, VectorInst};
use crate::regs::{LOW, RBP, r};

pub fn expand(insts: &mut Vec<At<Inst>>) {
    for At { mut inst, origin } in std::mem::replace(insts, Vec::with_capacity(insts.len())) {
        let copy = match &mut inst {
            Inst::Widen { dst, src } => {
                insts.extend(At::all(copy_into(Size::Dword, *dst, src), origin));
                continue;
            }
            Inst::Vector(VectorInst::Recast { dst, src }) => {
                insts.extend(At::all(copy_vector_into(*dst, src), origin));
                continue;
            }
            Inst::Vector(inst) => tie_vector(inst),
            &mut Inst::Alu { op, size, dst, a, b }
                if dst != a
                    && b != dst.into()
                    && let Some(address) = sum(op, a, b) =>
            {
                inst = Inst::Lea { size, dst, address };
                None
            }
            &mut Inst::Shift { op: Shift::Shl, size, dst, src, count: count @ 1..=3 } if dst != src => {
                inst = Inst::Lea { size, dst, address: Mem::scaled(src, count) };
                None
            }
            // The allocator has tied a subtraction's operands, and the others commute.
            Inst::Alu { size, dst, a, b, .. } | Inst::Mul { size, dst, a, b } => tie_first(*size, *dst, a, b).0,
            Inst::Select { cond, size, dst, then, otherwise } => {
                let (copy, swapped) = tie_first(*size, *dst, otherwise, then);
                *cond = if swapped { cond.inverse() } else { *cond };
                copy
            }
            Inst::Unary { size, dst, src, .. } | Inst::Shift { size, dst, src, .. } => copy_into(*size, *dst, src),
            Inst::FloatSelect { cond, dst, then, otherwise, .. } => {
                if then == dst {
                    (*cond, *then, *otherwise) = (cond.inverse(), *otherwise, *then);
                }
                copy_vector_into(*dst, otherwise)
            }
            _ => None,
        };
        insts.extend(At::all(copy, origin));
        insts.push(At { inst, origin });
    }
    insts.iter_mut().filter_map(|inst| inst.address_mut()).for_each(shorten);
}

fn copy_vector_into(dst: Reg, operand: &mut Reg) -> Option<Inst> {
    let src = std::mem::replace(operand, dst);
    (src != dst).then_some(Inst::FloatMove { precision: Precision::Double, dst, src: src.into() })
}

/// Returns the copy that must come first.
fn tie_vector(inst: &mut VectorInst) -> Option<Inst> {
    match inst {
        // The two-byte VEX prefix cannot name a high register as the last operand.
        VectorInst::Binary { op, a, b: Operand::Reg(b), .. }
            if op.shape() == Shape::Commutative && LOW.contains(*a) && !LOW.contains(*b) =>
        {
            std::mem::swap(a, b)
        }
        VectorInst::MulAdd { dst, a, b: Operand::Reg(b), .. } if b == dst => std::mem::swap(a, b),
        VectorInst::MulAdd { dst, a, addend, .. } if a != dst => return copy_vector_into(*dst, addend),
        _ => {}
    }
    None
}

/// As a base, rbp and r13 need a displacement even if it is zero.
fn shorten(mem: &mut Mem) {
    if let (Base::Reg(base), Some((index, 0)), 0) = (mem.base, mem.index, mem.offset)
        && [RBP, r(13)].contains(&base)
    {
        *mem = Mem::indexed(index, base, 0);
    }
}

fn sum(op: Alu, a: Reg, b: Operand) -> Option<Mem> {
    match (op, b) {
        (Alu::Add, Operand::Reg(b)) => Some(Mem::indexed(a, b, 0)),
        (Alu::Add, Operand::Imm(offset)) => Some(Mem::at(a, offset)),
        _ => None,
    }
}

/// Makes `dst` the operand, and returns the copy that this needs.
fn copy_into(size: Size, dst: Reg, operand: &mut Reg) -> Option<Inst> {
    let src = std::mem::replace(operand, dst);
    (src != dst).then_some(Inst::Move { size, dst, src: src.into() })
}

/// Makes `dst` the first operand. If a copy would destroy the second, they change places, which this reports.
fn tie_first(size: Size, dst: Reg, first: &mut Reg, second: &mut Operand) -> (Option<Inst>, bool) {
    // If `second` is memory, loading it into `dst` replaces the copy and saves a micro-op.
    if *first == dst || !(second.mentions(dst) || second.is_memory()) {
        return (copy_into(size, dst, first), false);
    }
    let src = std::mem::replace(second, std::mem::replace(first, dst).into());
    ((src != dst.into()).then_some(Inst::Move { size, dst, src }), true)
}
