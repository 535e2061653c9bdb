//! Replaces constants, sums with the context, and operations with three registers by what the cores have.
//!
//! The allocator may have put a constant between a comparison and its reader. It then moves above the comparison, or else
//! comes from a literal pool, which keeps the flags.

use planish_mach::{At, FlagEffect, MachInst, Reg};

use super::accessors::ADDRESS;
use super::inst::{Inst, alu, movs};
use crate::inst::{Alu, Flags, Op, Operand, Shift};
use crate::regs::CONTEXT;

/// Destroys the flags. Two instructions take as many cycles as a literal, and fewer bytes.
pub fn constant(rd: Reg, bits: u32) -> Vec<Op> {
    let (first, shift) = (|byte| movs(rd, Operand::Imm(byte)), bits.trailing_zeros());
    match bits {
        0..256 => vec![first(bits)],
        _ if bits >> shift < 256 => vec![first(bits >> shift), movs(rd, Operand::Shifted(rd, Shift::Lsl, shift as u8))],
        256..511 => vec![first(255), alu(Alu::Add, rd, rd, Operand::Imm(bits - 255))],
        _ if bits.wrapping_neg() < 256 => vec![first(bits.wrapping_neg()), alu(Alu::Rsb, rd, rd, Operand::Imm(0))],
        _ => vec![Op::Literal { rd, bits }],
    }
}

/// `rd = rn + amount`, for two different registers. Destroys the flags.
pub fn sum(rd: Reg, rn: Reg, amount: u32) -> Vec<Op> {
    let (op, magnitude) = if amount.cast_signed() < 0 { (Alu::Sub, amount.wrapping_neg()) } else { (Alu::Add, amount) };
    match magnitude {
        0 => vec![Op::mov(rd, rn)],
        1..8 => vec![alu(op, rd, rn, Operand::Imm(magnitude))],
        _ => [constant(rd, magnitude), vec![alu(op, rd, rn, Operand::Reg(rd))]].concat(),
    }
}

/// Which flags are read before they are next set.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Live {
    None,
    Carry,
    All,
}

fn live_after_each(insts: &[At<Inst>]) -> Vec<Live> {
    let (mut all, mut live) = (vec![Live::None; insts.len()], Live::None);
    for (inst, after) in insts.iter().zip(&mut all).rev() {
        *after = live;
        live = match inst.op {
            Op::Alu { op: Alu::Adc | Alu::Sbc, .. } => Live::Carry,
            _ if inst.reads_flags() => Live::All,
            _ if inst.flag_effect() == FlagEffect::Keeps => live,
            _ => Live::None,
        };
    }
    all
}

/// The position of the instruction that has set the flags, if a write of `rd` may go before it.
fn before_comparison(insts: &[At<Inst>], rd: Reg) -> Option<usize> {
    /// How many instructions a constant may pass.
    const WINDOW: usize = 8;
    let can_pass = |(_, inst): &(usize, &At<Inst>)| {
        let touched = inst.touched();
        !inst.reads_flags() && !(touched.reads | touched.writes).contains(rd)
    };
    let mut passed = insts.iter().enumerate().rev().take(WINDOW).take_while(can_pass);
    // A constant that only keeps the carry is no comparison.
    let compares = |inst: &Inst| {
        inst.flag_effect() == FlagEffect::Sets && !matches!(inst.op, Op::Mov { src: Operand::Imm(_), .. })
    };
    passed.find(|(_, inst)| compares(inst)).map(|(at, _)| at)
}

pub fn expand(insts: &mut Vec<At<Inst>>, for_size: bool) {
    let lives = live_after_each(insts);
    for (At { mut inst, origin }, live) in std::mem::take(insts).into_iter().zip(lives) {
        if let (Some(flags @ Flags::Set), Live::None) = (inst.op.flags_mut(), live) {
            *flags = Flags::Any;
        }
        let (rd, bits, mut quick, careful) = match inst.op {
            // This `movs` leaves the carry as it is.
            Op::Constant { rd, bits: bits @ 0..256 } if live == Live::Carry => {
                insts.push(At::new(Op::Mov { flags: Flags::Set, rd, src: Operand::Imm(bits) }, origin));
                continue;
            }
            Op::Constant { rd, bits } => (rd, bits, constant(rd, bits), vec![Op::Literal { rd, bits }]),
            Op::Anchor { rd, offset } => {
                let add = Op::alu(Alu::Add, rd, rd, Operand::Reg(CONTEXT));
                (
                    rd,
                    offset.cast_signed().unsigned_abs(),
                    sum(rd, CONTEXT, offset),
                    vec![Op::Literal { rd, bits: offset }, add],
                )
            }
            // With the offset first, one thunk of an accessor serves all the fields that a register points to.
            Op::Alu { op: Alu::Add, flags: Flags::Any, rd: ADDRESS, rn, src: src @ Operand::Imm(8..) }
                if rn != ADDRESS =>
            {
                insts.extend(At::all([movs(ADDRESS, src), alu(Alu::Add, ADDRESS, rn, Operand::Reg(ADDRESS))], origin));
                continue;
            }
            _ => {
                let (first, op) = with_two_registers(inst.0.op);
                let is_needed = |op: &Op| !matches!(*op, Op::Mov { rd, src: Operand::Reg(rm), .. } if rd == rm);
                insts.extend(At::all(first.into_iter().chain([op]).filter(is_needed), origin));
                continue;
            }
        };
        // The choice between these two instructions and a literal is left to `constants`.
        if for_size && constant(rd, bits).len() == 2 {
            quick.splice(..2, [movs(rd, Operand::Imm(bits))]);
        }
        match if live == Live::None { Some(insts.len()) } else { before_comparison(insts, rd) } {
            Some(at) => _ = insts.splice(at..at, At::all(quick, origin)),
            None => insts.extend(At::all(careful, origin)),
        }
    }
}

/// The operation with its result in the register of an operand, if it needs that, and the move that must come first.
fn with_two_registers(mut op: Op) -> (Option<Op>, Op) {
    let (rd, rn) = match &mut op {
        Op::Alu { op: Alu::Add | Alu::Sub, rd, rn, src: Operand::Imm(8..), .. } => (*rd, rn),
        Op::Alu { op: Alu::And | Alu::Orr | Alu::Eor | Alu::Adc, rd, rn, src: Operand::Reg(rm), .. }
        | Op::Mul { rd, rn, rm, .. }
            if rd != rm =>
        {
            (*rd, rn)
        }
        _ => return (None, op),
    };
    (Some(Op::mov(rd, std::mem::replace(rn, rd))), op)
}
