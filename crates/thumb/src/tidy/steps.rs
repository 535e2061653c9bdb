//! Folds the step of a pointer into a load or store through it: `ldr r0, [r1], #4`.

use planish_mach::{At, Reg};

use crate::emit;
use crate::inst::{Address, Alu, Flags, Inst, Op, Operand};
use crate::regs::SP;

const WINDOW: usize = 48;

pub fn fold_steps(insts: &mut Vec<At<Inst>>, for_size: bool) {
    let mut dropped = vec![false; insts.len()];
    for at in 0..insts.len() {
        let Some((pointer, step)) = as_step(&insts[at]) else { continue };
        let earlier = (at.saturating_sub(WINDOW)..at).rev();
        let later = at + 1..insts.len().min(at + WINDOW);
        let candidates = [(earlier.collect::<Vec<_>>(), true), (later.collect(), false)];
        let changes = candidates.into_iter().find_map(|(path, is_earlier)| {
            let path = path.into_iter().filter(|&other| !dropped[other]);
            carry_step(insts, path, pointer, step, is_earlier)
        });
        let Some(changes) = changes else { continue };
        let growth: i32 = changes.iter().map(|(other, op)| size(op) - size(&insts[*other].op)).sum();
        if !for_size || growth <= 2 {
            dropped[at] = true;
            for (other, op) in changes {
                insts[other].op = op;
            }
        }
    }
    let mut dropped = dropped.into_iter();
    insts.retain(|_| dropped.next() == Some(false));
}

fn size(op: &Op) -> i32 {
    emit::size(op, false) as i32
}

fn as_step(inst: &Inst) -> Option<(Reg, i32)> {
    let Op::Alu { op, flags: Flags::Keep, rd, rn, src: Operand::Imm(step @ 1..256) } = inst.op else { return None };
    let sign = match op {
        Alu::Add => 1,
        Alu::Sub => -1,
        _ => return None,
    };
    (rd == rn && rd != SP && inst.when.is_none()).then_some((rd, sign * step as i32))
}

/// Moves the step along `path` to an access that can take it, and returns the instructions that change.
/// The accesses that it passes have their offsets corrected.
fn carry_step(
    insts: &[At<Inst>],
    path: impl Iterator<Item = usize>,
    pointer: Reg,
    step: i32,
    is_earlier: bool,
) -> Option<Vec<(usize, Op)>> {
    let mut changes = Vec::new();
    for at in path {
        let touched = insts[at].touched();
        if !(touched.reads | touched.writes).contains(pointer) {
            continue;
        }
        let mut op = insts[at].op.clone();
        let (Op::Load { rt, address, .. } | Op::Store { rt, address, .. }) = &mut op else { return None };
        let Address::Offset(base, offset) = *address else { return None };
        if *rt == pointer {
            return None;
        }
        // The access's distance from the pointer before the step.
        let distance = if is_earlier { offset } else { offset + step };
        let folded = match distance {
            _ if insts[at].when.is_some() => None,
            0 => Some(Address::PostStep { base, updated: base, step }),
            _ => (distance == step).then_some(Address::PreStep { base, updated: base, step }),
        };
        *address = folded.unwrap_or(Address::Offset(base, if is_earlier { distance - step } else { distance }));
        emit::encode(&op, false).ok()?;
        changes.push((at, op));
        if folded.is_some() {
            return Some(changes);
        }
    }
    None
}
