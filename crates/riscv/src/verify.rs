//! The machine-code verifier. It runs on every compile, and only reports.
//!
//! What the encoder refuses, such as a bad immediate or a virtual register, is not checked again here.

#[cfg(test)]
mod tests;

use std::borrow::Borrow;

use planish_mach::verify::{self, Fault, FrameContract, Successor};
use planish_mach::{Class, Code, Flow, Reg, RegSet, Role};

use crate::frame::STACK_ALIGNMENT;
use crate::inst::{Callee, Inst};
use crate::op::{Op, Width};
use crate::regs::{FLOAT, PLATFORM, SP};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("`{0}` has an operand of the wrong class")]
    Class(String),
    #[error("`{0}` writes a register that is not the allocator's to give")]
    Reserved(String),
    #[error("`{0}` writes a register that the caller keeps, and that is not saved")]
    Unsaved(String),
    #[error(transparent)]
    Shape(#[from] Fault),
}

/// Checks code on virtual registers. The allocator checks the SSA form.
pub fn selected(code: &Code<Inst>) -> Result<(), VerifyError> {
    verify::blocks(code)?;
    let insts = code.cfg().order.into_iter().flat_map(|block| &code.blocks[block].insts).map(|inst| &inst.inst);
    let remats = (0..code.reg_count()).filter_map(|index| Some(&code.remat(Reg::from_index(index))?.inst));
    insts.chain(remats).try_for_each(|inst| operands(code, inst))
}

fn operands(code: &Code<Inst>, inst: &Inst) -> Result<(), VerifyError> {
    let mut fault: Option<fn(String) -> VerifyError> = None;
    inst.clone().visit(|&mut reg, role, class| {
        let wanted = match role {
            Role::FixedUse(at) | Role::FixedDef(at) => {
                Some(if FLOAT.contains(at) { Class::Single } else { Class::Int })
            }
            _ => class,
        };
        if role.is_def() && !reg.is_virtual() {
            fault = Some(VerifyError::Reserved);
        } else if wanted != Some(code.class(reg)) {
            fault = Some(VerifyError::Class);
        }
    });
    fault.map_or(Ok(()), |fault| Err(fault(inst.to_string())))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Stack {
    depth: i64,
    /// The preserved registers that have been stored, and not yet loaded again.
    saved: RegSet,
}

/// Follows every path of a finished function, to see that it keeps its promise.
pub fn finished(insts: &[impl Borrow<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
    let slots = save_slots(insts, contract);
    verify::paths(insts, |inst: &Inst, mut stack: Stack, onward| {
        let is_slot = |reg: Reg, offset: i32, depth: i64| slots.contains(&(reg, depth - i64::from(offset)));
        let mut writes = inst.writes();
        match *inst {
            Inst::MoveStack(bytes) => stack.depth -= i64::from(bytes),
            Inst::Op(Op::Store { rs, base: SP, offset, .. }) if is_slot(rs, offset, stack.depth) => {
                stack.saved.insert(rs)
            }
            Inst::Op(Op::Load { rd, base: SP, offset, .. }) if is_slot(rd, offset, stack.depth) => {
                writes -= stack.saved;
                stack.saved.remove(rd);
            }
            _ => {}
        }
        if !((writes & (contract.preserved | PLATFORM)) - stack.saved).is_empty() {
            return Err(VerifyError::Unsaved(inst.to_string()));
        }
        let returns = match *inst {
            Inst::TailCall(Callee::Direct(to)) => !contract.unwinds_by.contains(&to),
            _ => matches!(inst, Inst::Ret(_) | Inst::RetPointer(_) | Inst::TailCall(_)),
        };
        let is_framed =
            (0..=contract.stack_bytes.into()).contains(&stack.depth) && stack.depth % i64::from(STACK_ALIGNMENT) == 0;
        if !is_framed || writes.contains(SP) || (returns && stack != Stack::default()) {
            return Err(Fault::Stack(inst.to_string()).into());
        }
        let (targets, goes_on) = match inst {
            Inst::Jump(to) => (std::slice::from_ref(to), false),
            Inst::JumpIf(_, to) => (std::slice::from_ref(to), true),
            Inst::JumpTable { targets, .. } => (&targets[..], false),
            _ => (&[][..], inst.ending().is_none()),
        };
        onward.extend(targets.iter().map(|&to| (Successor::Label(to), stack)));
        onward.extend(goes_on.then_some((Successor::Next, stack)));
        Ok(())
    })
}

/// Each callee-saved register that the prologue stores, and how far below the caller's frame. A later store of one is a
/// spill.
fn save_slots(insts: &[impl Borrow<Inst>], contract: FrameContract) -> Vec<(Reg, i64)> {
    let mut prologue = insts.iter().map(Borrow::borrow).skip_while(|inst| inst.as_label().is_some());
    let Some(&Inst::MoveStack(bytes)) = prologue.next() else { return Vec::new() };
    let mut unsaved = contract.preserved;
    let slot = |inst: &Inst| match *inst {
        Inst::Op(Op::Store { width: Width::Word | Width::Float, rs, base: SP, offset }) if unsaved.contains(rs) => {
            unsaved.remove(rs);
            Some((rs, -i64::from(bytes) - i64::from(offset)))
        }
        _ => None,
    };
    let slots = Vec::from_iter(prologue.map_while(slot));
    // They fill the top of the frame with no gap.
    slots.into_iter().zip(1..).take_while(|&((_, depth), rank)| depth == 4 * rank).map(|(slot, _)| slot).collect()
}
