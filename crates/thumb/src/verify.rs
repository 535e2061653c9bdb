//! The machine-code verifier. It runs on every compile, and only reports.
//!
//! What the encoder refuses, such as a bad immediate or a virtual register, is not checked again here.

use std::borrow::Borrow;

use planish_mach::verify::{self, Fault, FrameContract, Successor};
use planish_mach::{Class, Code, RegSet};

use crate::inst::{Alu, Inst, Op, Operand};
use crate::regs::{LR, PC, SP};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error("`{0}` has an operand of the wrong class")]
    Class(String),
    #[error("`{0}` writes a register that is not the allocator's to give")]
    Reserved(String),
    #[error("`{0}` writes a register that the caller keeps, and that is not saved")]
    Unsaved(String),
    #[error(transparent)]
    Common(#[from] Fault),
}

/// Checks code on virtual registers. The allocator checks that it is in SSA form.
pub fn selected(code: &Code<Inst>) -> Result<(), VerifyError> {
    verify::blocks(code)?;
    code.cfg().order.iter().flat_map(|&block| &code.blocks[block].insts).try_for_each(|inst| operands(code, inst))
}

fn operands(code: &Code<Inst>, inst: &Inst) -> Result<(), VerifyError> {
    let mut fault: Option<fn(String) -> VerifyError> = None;
    inst.op.clone().visit(|&mut reg, role, expected| {
        if !reg.is_virtual() && role.is_def() {
            fault = Some(VerifyError::Reserved);
        } else if expected.is_some_and(|class| class != code.class(reg)) {
            fault = Some(VerifyError::Class);
        }
    });
    if let Op::Transfer { rd, rm } = inst.op
        && !matches!((code.class(rd), code.class(rm)), (Class::Int, Class::Single) | (Class::Single, Class::Int))
    {
        fault = Some(VerifyError::Class);
    }
    fault.map_or(Ok(()), |fault| Err(fault(inst.to_string())))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Stack {
    depth: u32,
    saved: RegSet,
}

/// Follows every path of a finished function, to see that it keeps its promise and reads no stale flags.
pub fn finished(insts: &[impl Borrow<Inst>], contract: FrameContract) -> Result<(), VerifyError> {
    verify::flags::<Inst>(insts)?;
    verify::paths(insts, |inst: &Inst, before: Stack, onward| {
        let mut stack = before;
        let returns = step(inst, &mut stack, contract)?;
        if stack.depth > contract.stack_bytes || (returns && stack != Stack::default()) {
            return Err(VerifyError::from(Fault::Stack(inst.to_string())));
        }
        let (targets, goes_on) = match &inst.op {
            Op::Jump(to) => (std::slice::from_ref(to), false),
            Op::JumpIf(_, to) | Op::JumpIfZero { to, .. } => (std::slice::from_ref(to), true),
            Op::JumpTable { targets, .. } => (&targets[..], false),
            Op::Trap(None, _) | Op::Undefined | Op::TailCall(_) => (&[][..], false),
            _ => (&[][..], !returns),
        };
        onward.extend(targets.iter().map(|&to| (Successor::Label(to), stack)));
        onward.extend(goes_on.then_some((Successor::Next, stack)));
        onward.extend(inst.when.map(|_| (Successor::Next, before)));
        Ok(())
    })
}

/// Applies one instruction to the stack, and says whether it returns to the caller.
fn step(inst: &Inst, stack: &mut Stack, contract: FrameContract) -> Result<bool, VerifyError> {
    let unbalanced = || VerifyError::from(Fault::Stack(inst.to_string()));
    match inst.op {
        Op::Push(regs) => *stack = Stack { depth: stack.depth + 4 * regs.len() as u32, saved: stack.saved | regs },
        Op::Pop(regs) => {
            let restored = if regs.contains(PC) { (regs - RegSet::of(PC)) | RegSet::of(LR) } else { regs };
            if !((restored & contract.preserved) - stack.saved).is_empty() {
                return Err(unbalanced());
            }
            stack.depth = stack.depth.checked_sub(4 * regs.len() as u32).ok_or_else(unbalanced)?;
            stack.saved = (stack.saved & contract.preserved) - restored;
            return Ok(regs.contains(PC));
        }
        Op::Alu { op: Alu::Sub, rd: SP, rn: SP, src: Operand::Imm(bytes), .. } => stack.depth += bytes,
        Op::Alu { op: Alu::Add, rd: SP, rn: SP, src: Operand::Imm(bytes), .. } => {
            stack.depth = stack.depth.checked_sub(bytes).ok_or_else(unbalanced)?;
        }
        Op::JumpTo(_) => return Ok(true),
        Op::TailCall(to) => return Ok(!contract.unwinds_by.contains(&to)),
        _ => {
            let writes = if let Op::Check { free, .. } = inst.op { free } else { inst.touched().writes };
            if writes.contains(SP) {
                return Err(unbalanced());
            }
            if !((writes & contract.preserved) - stack.saved).is_empty() {
                return Err(VerifyError::Unsaved(inst.to_string()));
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests;
